"""Reading units, measurements and alarms. Each function runs in its caller's transaction."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from faultsift.checks import check_integer
from faultsift.errors import InputError
from faultsift.fleet import schema
from faultsift.fleet.observation import Observation
from faultsift.fleet.records import Alarm, HistoryEntry, Limit, State
from faultsift.fleet.text import get_unit_key
from faultsift.fleet.times import TimeValue
from faultsift.text import format_list, format_suggestion

type Row = sa.Row[Any]

#: Measurements that are held in memory at once, and the most values in one IN clause.
_BATCH_SIZE = 2000
_measurements = schema.measurements.c
#: The key orders equal times, so that the order of insertion has no effect.
_TIME_ORDER = (_measurements.time, _measurements.row_number, _measurements.key)


def find_unit(connection: sa.Connection, name: object) -> Row | None:
    query = schema.units.select().where(schema.units.c.key == get_unit_key(name))
    return connection.execute(query).first()


def get_unit(connection: sa.Connection, name: object) -> Row:
    """Return the row of a unit, or raise `InputError` with the names that exist."""
    if unit := find_unit(connection, name):
        return unit
    names = connection.scalars(sa.select(schema.units.c.name).order_by("name")).all()
    choices = f"Its units are: {format_list(names)}." if names else "It has no units yet."
    raise InputError(f"The fleet has no unit {name!r}.{format_suggestion(name, names)} {choices}")


def list_repairs(connection: sa.Connection, unit_id: int) -> Sequence[Row]:
    query = schema.repairs.select().where(schema.repairs.c.unit_id == unit_id)
    return connection.execute(query.order_by("time", "id")).all()


def select_measurements(*conditions: Any, descending: bool = False) -> sa.Select[Any]:
    """Return the query for measurements in time order, with the name of their unit."""
    order = [column.desc() if descending else column for column in _TIME_ORDER]
    columns = (schema.measurements, schema.units.c.name.label("unit"))
    return sa.select(*columns).outerjoin(schema.units).where(*conditions).order_by(*order)


def build_search_conditions(
    connection: sa.Connection, unit: str | None, start: object, end: object, corrected: bool
) -> list[Any]:
    """Return the conditions of a search. A date matches only dates, and a number only numbers."""
    conditions = [] if unit is None else [_measurements.unit_id == get_unit(connection, unit).id]
    for name, bound in (("start", start), ("end", end)):
        if bound is not None:
            time, column = TimeValue.parse(bound, name), _measurements.time
            conditions.append(column >= time.number if name == "start" else column <= time.number)
            conditions.append(_measurements.date.is_not(None) == sa.literal(time.is_date))
    if corrected:
        conditions.append(_measurements.id.in_(sa.select(schema.corrections.c.measurement_id)))
    return conditions


class StoredMeasurement:
    """The row of a measurement with the rows that refer to it."""

    def __init__(
        self, row: Row, findings: list[Row], verdicts: list[Row], corrections: list[Row]
    ) -> None:
        self.row, self.verdicts = row, verdicts
        self.findings = [_convert_finding(finding) for finding in findings]
        self.correction = corrections[-1].label if corrections else None

    def to_observation(self) -> Observation:
        row = self.row
        return Observation(
            time=TimeValue(row.time, row.date),
            file=row.file,
            status=row.status,
            reason=row.reason,
            rpm=row.rpm,
            channels=row.channels,
            findings=self.findings,
            verdict=self.verdicts[-1]._asdict() if self.verdicts else None,
            correction=self.correction,
        )

    def to_entry(self, state: State | None = None) -> HistoryEntry:
        row = self.row
        return HistoryEntry(
            id=row.id,
            unit=row.unit,
            time=TimeValue(row.time, row.date).to_time(),
            file=row.file,
            row=row.row_number,
            status=row.status or self.verdicts[-1].status,
            reason=row.reason,
            state=state,
            rpm=row.rpm,
            velocity_rms_mm_s=row.velocity_rms_mm_s,
            iso_zone=row.iso_zone,
            indicators={name: channel["indicators"] for name, channel in row.channels.items()},
            findings=self.findings,
            verdicts=[verdict.document for verdict in self.verdicts],
            correction=self.correction,
        )


def load_measurements(
    connection: sa.Connection, query: sa.Select[Any]
) -> Iterator[StoredMeasurement]:
    """Yield the results of a query from `select_measurements`."""
    for rows in connection.execute(query).partitions(_BATCH_SIZE):
        ids = [row.id for row in rows]
        related = [
            _group_by_measurement(connection, table, ids)
            for table in (schema.findings, schema.verdicts, schema.corrections)
        ]
        for row in rows:
            yield StoredMeasurement(row, *(groups[row.id] for groups in related))


def get_measurement(connection: sa.Connection, measurement_id: int) -> StoredMeasurement:
    measurement_id = check_integer("measurement_id", measurement_id, 1, sys.maxsize)
    query = select_measurements(_measurements.id == sa.literal(measurement_id, sa.BigInteger))
    if measurements := list(load_measurements(connection, query)):
        return measurements[0]
    raise InputError(
        f"The fleet has no measurement {measurement_id}. 'faultsift fleet history' lists the ids."
    )


def check_limit_applies(connection: sa.Connection, unit: Row, limit: Limit) -> None:
    """Raise `InputError` if `limit` names a channel that the unit's recent measurements lack."""
    if limit.channel is None:
        return
    query = select_measurements(_measurements.unit_id == unit.id, descending=True).limit(100)
    names = sorted({name for row in connection.execute(query) for name in row.channels})
    if names and not any(map(limit.matches_channel, names)):
        raise InputError(
            f"Unit {unit.name!r} has no channel {limit.channel!r}. Its channels are: "
            f"{format_list(names)}."
        )


def list_alarms(connection: sa.Connection, *conditions: Any) -> list[Alarm]:
    """Return the alarms that meet `conditions`, newest first."""
    columns = schema.alarms.c
    query = sa.select(schema.alarms, schema.units.c.name).join(schema.units).where(*conditions)
    return [
        Alarm(
            **{name: getattr(row, name) for name in ("id", "level", "channel", "indicator")},
            unit=row.name,
            basis=row.basis,
            reason=row.reason,
            raised=TimeValue(row.raised_time, row.raised_date).to_time(),
            cleared=None
            if row.cleared_time is None
            else TimeValue(row.cleared_time, row.cleared_date).to_time(),
            acknowledged_at=row.acknowledged_at and datetime.fromisoformat(row.acknowledged_at),
            note=row.note,
        )
        for row in connection.execute(query.order_by(columns.raised_time.desc(), columns.id.desc()))
    ]


def _group_by_measurement(
    connection: sa.Connection, table: sa.Table, ids: list[int]
) -> defaultdict[int, list[Row]]:
    groups = defaultdict(list)
    query = table.select().where(table.c.measurement_id.in_(ids)).order_by(*table.primary_key)
    for row in connection.execute(query):
        groups[row.measurement_id].append(row)
    return groups


def _convert_finding(row: Row) -> dict[str, Any]:
    finding = row._asdict()
    del finding["measurement_id"], finding["position"]
    finding["order"] = finding.pop("shaft_order")
    return finding
