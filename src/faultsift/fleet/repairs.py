"""Recording and removing repairs. Each function runs in its caller's transaction."""

from datetime import UTC, datetime

import sqlalchemy as sa

from faultsift.errors import InputError
from faultsift.fleet import queries, schema
from faultsift.fleet.queries import Row
from faultsift.fleet.records import Repair
from faultsift.fleet.refresh import refresh_unit
from faultsift.fleet.times import SECONDS_PER_HOUR, TimeValue
from faultsift.fleet.writes import check_time_kind, update_unit
from faultsift.text import format_list

#: Allows for dates without a UTC offset.
_MAX_FUTURE_S = 24 * SECONDS_PER_HOUR


def add_repair(connection: sa.Connection, unit: Row, time: TimeValue | None, note: str) -> Repair:
    latest = unit.status["time"] and TimeValue(*unit.status["time"])
    if (time := time or latest) is None:
        raise InputError(f"Unit {unit.name!r} has no measurements. Give the repair's time.")
    check_time_kind(unit.name, unit.has_dates, time)
    present = max(datetime.now(UTC).timestamp(), latest.number if latest else 0)
    if time.is_date and time.number > present + _MAX_FUTURE_S:
        raise InputError(
            f"time is {time}, in the future, and would suppress the alarms of unit {unit.name!r} "
            "until then. Record a repair after it is done."
        )
    values = {"unit_id": unit.id, "time": time.number, "date": time.iso_date, "note": note}
    connection.execute(schema.repairs.insert(), values)
    update_unit(connection, unit.id, has_dates=time.is_date)
    refresh_unit(connection, unit.id)
    return Repair(unit.name, time.to_time(), note)


def remove_repair(connection: sa.Connection, unit: Row, time: TimeValue | None) -> Repair:
    repairs = queries.list_repairs(connection, unit.id)
    if not (matches := [row for row in repairs if time is None or row.time == time.number]):
        times = format_list(TimeValue(row.time, row.date) for row in repairs) or "none"
        raise InputError(f"Unit {unit.name!r} has no such repair. Its repairs are: {times}.")
    row = matches[-1]
    connection.execute(schema.repairs.delete().where(schema.repairs.c.id == row.id))
    refresh_unit(connection, unit.id)
    return Repair(unit.name, TimeValue(row.time, row.date).to_time(), row.note)
