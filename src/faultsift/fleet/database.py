"""`FleetDatabase`: every operation on a fleet, each in one transaction.

Modules that only writes or replays need are imported by those methods, so that reading the status
starts quickly.
"""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import sqlalchemy as sa

from faultsift.checks import check_integer, check_positive
from faultsift.errors import InputError
from faultsift.files import PathLike
from faultsift.fleet import queries, schema
from faultsift.fleet.connection import Connector
from faultsift.fleet.facts import apply_facts, check_fact, combine_facts
from faultsift.fleet.observation import Observation
from faultsift.fleet.ranking import rank_units
from faultsift.fleet.records import (
    AddOutcome,
    Alarm,
    HistoryEntry,
    Limit,
    Repair,
    Trend,
    Unit,
    UnitStatus,
    Waterfall,
)
from faultsift.fleet.text import check_name, get_unit_key, sanitize_document
from faultsift.fleet.times import TimeValue, get_current_timestamp
from faultsift.fleet.waterfall import load_waterfall

if TYPE_CHECKING:
    from faultsift.data import Recording
    from faultsift.diagnoser.diagnoser import Diagnoser
    from faultsift.diagnoser.verdict import Verdict
    from faultsift.fleet.measurement import Measurement

_alarms, _measurements = schema.alarms.c, schema.measurements.c


class FleetDatabase:
    """The units of a fleet with their measurements, alarms and repairs.

    Threads may share an instance, and processes may share a database. A write is durable when its
    method returns. Unit names ignore case and extra whitespace.

    Parameters
    ----------
    location : path or str
        An SQLite file, or a URL such as ``postgresql://user@host/database``.
    create : bool
        Whether to create a fleet that does not exist, instead of raising `ReadError`.
    """

    def __init__(self, location: PathLike, *, create: bool = True) -> None:
        self._connector = Connector(location, create=create)
        #: The location without a password, and the file of an SQLite database.
        self.name, self.path = self._connector.name, self._connector.path

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close all connections."""
        self._connector.close()

    def measure(
        self,
        recording: Recording,
        verdict: Verdict | None = None,
        *,
        model: Diagnoser | None = None,
        unit: str | None = None,
        time: object = None,
    ) -> Measurement:
        """Analyse `recording` with its unit's facts. `unit` and `time` apply if it has none.

        If `model` gave `verdict` with those facts and kept the spectra, its analysis may be reused.
        """
        from faultsift.fleet.measurement import measure_recording

        facts = self.get_facts(recording.unit or unit)
        return measure_recording(recording, facts, verdict, model=model, unit=unit, time=time)

    def apply_facts(self, recording: Recording, unit: str | None = None) -> Recording:
        """Return `recording` with its unit's facts wherever it has no value of its own."""
        return apply_facts(recording, self.get_facts(recording.unit or unit))

    def get_facts(self, unit: str | None) -> dict[str, Any]:
        """Return the facts of `unit`, which are none if it does not exist."""
        with self._connector.read() as connection:
            row = queries.find_unit(connection, unit) if unit else None
        return combine_facts(row.facts, row.remembered_facts) if row else {}

    def get_analysed_keys(self, unit: str, model_id: str | None = None) -> frozenset[str]:
        """Return the `compute_key` of each measurement of `unit` that has a usable analysis.

        With `model_id`, it must have a usable verdict of that model too.
        """
        query = sa.select(_measurements.key).join(schema.units)
        if model_id is not None:
            verdicts = schema.verdicts.c
            query = query.join(schema.verdicts).where(
                verdicts.model_id == model_id, verdicts.status != "refused"
            )
        conditions = (schema.units.c.key == get_unit_key(unit), _measurements.status != "refused")
        with self._connector.read() as connection:
            return frozenset(connection.scalars(query.where(*conditions)))

    def add(
        self, measurements: Iterable[Measurement], *, replace: bool = False
    ) -> list[AddOutcome]:
        """Store `measurements`, in any order, and update their units' alarms.

        One with the unit, time and content of a stored one is a duplicate. With `replace`, its
        results replace the stored ones.
        """
        from faultsift.fleet.writes import add_measurements

        measurements = list(measurements)  # No caller's code may run while the lock is held.
        with self._connector.write() as connection:
            return add_measurements(connection, measurements, replace=replace)

    def remove_measurements(self, measurement_ids: Iterable[int]) -> int:
        """Delete measurements, and a unit that is left with nothing. Return their number."""
        from faultsift.fleet.writes import remove_measurements

        measurement_ids = list(measurement_ids)
        with self._connector.write() as connection:
            return remove_measurements(connection, measurement_ids)

    def set_facts(self, unit: str, **facts: Any) -> Unit:
        """Create or change a unit. A value of ``None`` is ignored, and ``""`` removes its fact."""
        from faultsift.fleet.writes import get_or_create_unit

        changes = {
            name: None if value == "" else check_fact(name, value)
            for name, value in facts.items()
            if value is not None
        }
        with self._connector.write() as connection:
            row = get_or_create_unit(connection, unit)
            return _change_unit(connection, row, facts=row.facts | sanitize_document(changes))

    def set_limit(
        self,
        unit: str,
        indicator: str,
        *,
        warning: float | None = None,
        alarm: float | None = None,
        channel: str | None = None,
    ) -> Unit:
        """Set upper limits on one of `INDICATORS`, or remove them if both are ``None``.

        The unit's whole history is evaluated again.
        """
        from faultsift.fleet.rules import parse_indicator

        indicator = parse_indicator(indicator)
        warning = None if warning is None else check_positive("warning", warning)
        alarm = None if alarm is None else check_positive("alarm", alarm)
        if warning and alarm and warning > alarm:
            raise InputError(f"warning must not exceed alarm, got {warning:g} and {alarm:g}.")
        channel = None if channel is None else check_name("channel", channel)
        new_limit = Limit(indicator, warning, alarm, channel)
        with self._connector.write() as connection:
            row = queries.get_unit(connection, unit)
            if warning or alarm:
                queries.check_limit_applies(connection, row, new_limit)
            limits = [
                limit
                for limit in row.limits
                if limit["indicator"] != indicator
                or not new_limit.matches_channel(limit["channel"])
            ]
            limits += [new_limit.to_dict()] if warning or alarm else []
            return _change_unit(connection, row, limits=limits)

    def acknowledge_alarms(
        self, unit: str, alarm_id: int | None = None, note: str = ""
    ) -> list[Alarm]:
        """Acknowledge one alarm of `unit`, or all its open ones, and return those that changed.

        The unit keeps its state until the alarms clear.
        """
        with self._connector.write() as connection:
            row = queries.get_unit(connection, unit)
            conditions = [_alarms.unit_id == row.id, _alarms.cleared_time.is_(None)]
            if alarm_id is not None:
                conditions[1] = _alarms.id == check_integer("alarm_id", alarm_id, 1, sys.maxsize)
                if not queries.list_alarms(connection, *conditions):
                    raise InputError(
                        f"Unit {row.name!r} has no alarm {alarm_id}. 'faultsift fleet alarms' "
                        "lists the ids."
                    )
            update = schema.alarms.update().where(*conditions, _alarms.acknowledged_at.is_(None))
            values = {"acknowledged_at": get_current_timestamp(), "note": _clean_note(note)}
            ids = connection.scalars(update.values(values).returning(_alarms.id)).all()
            return queries.list_alarms(connection, _alarms.id.in_(ids))

    def record_repair(
        self, unit: str, time: object = None, note: str = "", *, remove: bool = False
    ) -> Repair:
        """Clear the unit's alarms, and start a new baseline with the measurements after `time`.

        The default `time` is that of the latest measurement. With `remove`, the repair at `time`,
        by default the latest, is deleted instead.
        """
        from faultsift.fleet import repairs

        value = None if time is None else TimeValue.parse(time)
        with self._connector.write() as connection:
            row = queries.get_unit(connection, unit)
            if remove:
                return repairs.remove_repair(connection, row, value)
            return repairs.add_repair(connection, row, value, _clean_note(note))

    def record_correction(self, measurement_id: int, label: str, note: str = "") -> HistoryEntry:
        """Record the true label of a measurement. A verdict that it contradicts raises no alarm."""
        from faultsift.fleet.refresh import refresh_unit

        values = {
            "measurement_id": measurement_id,
            "label": check_name("label", label),
            "note": _clean_note(note),
            "recorded_at": get_current_timestamp(),
        }
        with self._connector.write() as connection:
            stored = queries.get_measurement(connection, measurement_id)
            connection.execute(schema.corrections.insert(), values)
            if stored.row.unit_id is not None and stored.verdicts:
                refresh_unit(connection, stored.row.unit_id)
            return queries.get_measurement(connection, measurement_id).to_entry()

    def get_status(self, unit: str | None = None) -> list[UnitStatus]:
        """Return the status of every unit, worst first, or of `unit` alone."""
        with self._connector.read() as connection:
            name = None if unit is None else queries.get_unit(connection, unit).name
            return [status for status in rank_units(connection) if name in (None, status.unit)]

    def get_units(self) -> list[Unit]:
        """Return every unit with its facts and limits, by name."""
        with self._connector.read() as connection:
            return list(
                map(_convert_unit, connection.execute(schema.units.select().order_by("key")))
            )

    def get_history(self, unit: str) -> list[HistoryEntry]:
        """Return the measurements of `unit`, oldest first."""
        from faultsift.fleet.replay import compute_history

        with self._connector.read() as connection:
            return compute_history(connection, queries.get_unit(connection, unit))

    def get_trends(self, unit: str) -> list[Trend]:
        """Return the trends of `unit`, those with an alarm first."""
        from faultsift.fleet.replay import compute_trends

        with self._connector.read() as connection:
            return compute_trends(connection, queries.get_unit(connection, unit))

    def get_observations(self, unit: str) -> list[Observation]:
        """Return the measurements of `unit` since its last repair, oldest first."""
        with self._connector.read() as connection:
            unit_id = queries.get_unit(connection, unit).id
            repairs = queries.list_repairs(connection, unit_id)
            conditions = [_measurements.time > repair.time for repair in repairs[-1:]]
            query = queries.select_measurements(_measurements.unit_id == unit_id, *conditions)
            return [item.to_observation() for item in queries.load_measurements(connection, query)]

    def get_measurement(self, measurement_id: int) -> HistoryEntry:
        """Return one measurement."""
        with self._connector.read() as connection:
            return queries.get_measurement(connection, measurement_id).to_entry()

    def search_measurements(
        self,
        unit: str | None = None,
        start: object = None,
        end: object = None,
        corrected: bool = False,
        limit: int = 100,
        offset: int = 0,
    ) -> list[HistoryEntry]:
        """Return measurements from `start` to `end` inclusive, newest first.

        Without `unit`, those of no unit are included. `corrected` selects those with a correction.
        """
        limit = check_integer("limit", limit, 1, 2**31 - 1)
        offset = check_integer("offset", offset, 0, 2**31 - 1)
        with self._connector.read() as connection:
            conditions = queries.build_search_conditions(connection, unit, start, end, corrected)
            query = queries.select_measurements(*conditions, descending=True)
            measurements = queries.load_measurements(connection, query.limit(limit).offset(offset))
            return [stored.to_entry() for stored in measurements]

    def count_measurements(
        self,
        unit: str | None = None,
        start: object = None,
        end: object = None,
        corrected: bool = False,
    ) -> int:
        """Return how many measurements `search_measurements` finds without a limit."""
        with self._connector.read() as connection:
            conditions = queries.build_search_conditions(connection, unit, start, end, corrected)
            query = sa.select(sa.func.count()).select_from(schema.measurements).where(*conditions)
            return connection.execute(query).scalar_one()

    def get_alarms(self, unit: str | None = None, open_only: bool = False) -> list[Alarm]:
        """Return the alarms of `unit` or of the whole fleet, newest first."""
        with self._connector.read() as connection:
            conditions: list[Any] = [_alarms.cleared_time.is_(None)] if open_only else []
            if unit is not None:
                conditions.append(_alarms.unit_id == queries.get_unit(connection, unit).id)
            return queries.list_alarms(connection, *conditions)

    def get_repairs(self, unit: str) -> list[Repair]:
        """Return the repairs of `unit`, oldest first."""
        with self._connector.read() as connection:
            row = queries.get_unit(connection, unit)
            return [
                Repair(row.name, TimeValue(repair.time, repair.date).to_time(), repair.note)
                for repair in queries.list_repairs(connection, row.id)
            ]

    def get_waterfall(
        self, unit: str, channel: str | None = None, kind: str = "spectrum", max_count: int = 60
    ) -> Waterfall | None:
        """Return up to `max_count` spectra, spread over the history, or ``None`` if there are none.

        `kind` is ``spectrum`` or ``envelope``. The default `channel` is that of the unit's status.
        """
        with self._connector.read() as connection:
            row = queries.get_unit(connection, unit)
            return load_waterfall(connection, row, channel, kind, max_count)


def _change_unit(connection: sa.Connection, row: queries.Row, **values: Any) -> Unit:
    """Update columns of a unit, and evaluate its history again."""
    from faultsift.fleet.refresh import refresh_unit
    from faultsift.fleet.writes import update_unit

    update_unit(connection, row.id, **values)
    refresh_unit(connection, row.id)
    return _convert_unit(queries.get_unit(connection, row.name))


def _convert_unit(row: queries.Row) -> Unit:
    facts = combine_facts(row.facts, row.remembered_facts)
    return Unit(row.name, facts, [Limit(**limit) for limit in row.limits])


def _clean_note(note: object) -> str:
    return sanitize_document(str(note or "").strip())
