"""Storing units and measurements. Each function runs in its caller's transaction."""

import math
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

import sqlalchemy as sa

from faultsift.checks import check_integer
from faultsift.errors import InputError
from faultsift.fleet import queries, schema
from faultsift.fleet.facts import remember_facts
from faultsift.fleet.measurement import Measurement, compute_key
from faultsift.fleet.queries import Row
from faultsift.fleet.records import AddOutcome
from faultsift.fleet.refresh import refresh_unit
from faultsift.fleet.text import check_name, get_unit_key, sanitize_document
from faultsift.fleet.times import TimeValue

NO_TIME_REASON = (
    "It has no time, and the file records none. Add a 'time' column to the manifest, or give "
    "--time or a --pattern with {time}."
)
_ANALYSIS_COLUMNS = ("status", "reason", "rpm", "velocity_rms_mm_s", "iso_zone", "channels")
_VERDICT_COLUMNS = ("model_id", "status", "label", "decision", "novelty")
_measurements = schema.measurements.c
#: Keys in one query, well below each database's limit on parameters.
_KEYS_PER_QUERY = 1000


def get_or_create_unit(connection: sa.Connection, name: object) -> Row:
    if (unit := queries.find_unit(connection, name)) is None:
        names = {"key": get_unit_key(name), "name": check_name("unit", name)}
        empty: dict[str, Any] = {"facts": {}, "remembered_facts": {}, "limits": []}
        unit = connection.execute(
            schema.units.insert().returning(schema.units), names | empty
        ).one()
    return unit


def update_unit(connection: sa.Connection, unit_id: int, **values: Any) -> None:
    connection.execute(schema.units.update().where(schema.units.c.id == unit_id), values)


def check_time_kind(name: str, has_dates: bool | None, time: TimeValue) -> None:
    """Raise `InputError` if `time` is a date and the unit's times are numbers, or the reverse."""
    if has_dates is not None and has_dates != time.is_date:
        kind = "dates" if has_dates else "numbers"
        raise InputError(
            f"The times of unit {name!r} are {kind}, but this one is {time}. Give all of them as "
            f"{kind}."
        )


@dataclass
class _UnitChanges:
    """What a batch of measurements changes about one unit."""

    row: Row
    has_dates: bool | None
    remembered_facts: dict[str, Any]
    earliest_time: float = math.inf


@dataclass(frozen=True)
class _Entry:
    """A measurement that has a valid time and unit."""

    measurement: Measurement
    time: TimeValue
    unit: _UnitChanges | None
    key: str


def add_measurements(
    connection: sa.Connection, measurements: Iterable[Measurement], *, replace: bool
) -> list[AddOutcome]:
    """Store `measurements`, and update the alarms and the status of their units."""
    units: dict[str, _UnitChanges] = {}
    entries = [_make_entry(connection, measurement, units) for measurement in measurements]
    new_ids = _insert_new_entries(
        connection, [item for item in entries if isinstance(item, _Entry)]
    )
    outcomes = []
    for entry in entries:
        if isinstance(entry, AddOutcome):
            outcomes.append(entry)
            continue
        measurement, unit = entry.measurement, entry.unit
        if entry.key in new_ids:
            measurement_id, is_new, is_changed = new_ids.pop(entry.key), True, True
        else:
            measurement_id, is_new, is_changed = _update_duplicate(connection, entry, replace)
        if measurement.is_refused:
            outcome = AddOutcome(measurement.file, "refused", measurement_id, measurement.reason)
        else:
            verdict = measurement.verdict or {}
            reason = verdict["reason"] if verdict.get("status") == "refused" else ""
            outcome = AddOutcome(
                measurement.file, "added" if is_new else "duplicate", measurement_id, reason
            )
        outcomes.append(outcome)
        if unit and is_changed:
            unit.earliest_time = min(unit.earliest_time, entry.time.number)
            if outcome.outcome == "added":
                unit.remembered_facts = remember_facts(unit.remembered_facts, measurement.facts)
    for unit in units.values():
        if unit.earliest_time < math.inf:
            _apply_changes(connection, unit)
    return outcomes


def remove_measurements(connection: sa.Connection, measurement_ids: Iterable[int]) -> int:
    """Delete measurements with all that refers to them, and return their number."""
    ids = {check_integer("measurement_id", id_, 1, sys.maxsize) for id_ in measurement_ids}
    counts: Counter[str | None] = Counter()
    for chunk in batched(sorted(ids), _KEYS_PER_QUERY, strict=False):
        literals = [sa.literal(id_, sa.BigInteger) for id_ in chunk]  # An id may exceed 32 bits.
        query = queries.select_measurements(_measurements.id.in_(literals))
        units = {row.id: row.unit for row in connection.execute(query)}
        for missing_id in set(chunk) - units.keys():
            queries.get_measurement(connection, missing_id)  # Raises.
        counts.update(units.values())
        for table in (schema.findings, schema.verdicts, schema.corrections, schema.spectra):
            connection.execute(table.delete().where(table.c.measurement_id.in_(chunk)))
        connection.execute(schema.measurements.delete().where(_measurements.id.in_(chunk)))
    for name in filter(None, counts):
        unit = queries.get_unit(connection, name)
        if unit.status["measurement_count"] > counts[name]:
            refresh_unit(connection, unit.id)
        elif unit.facts or unit.limits or queries.list_repairs(connection, unit.id):
            update_unit(connection, unit.id, remembered_facts={})
            refresh_unit(connection, unit.id)
        else:  # The unit existed only through these measurements, as after a mistyped name.
            for table in (schema.alarms, schema.monitors):
                connection.execute(table.delete().where(table.c.unit_id == unit.id))
            connection.execute(schema.units.delete().where(schema.units.c.id == unit.id))
    return len(ids)


def _apply_changes(connection: sa.Connection, unit: _UnitChanges) -> None:
    row, facts = unit.row, unit.remembered_facts
    update_unit(connection, row.id, has_dates=unit.has_dates, remembered_facts=facts)
    has_new_zones = facts.get("machine_class") != row.remembered_facts.get("machine_class")
    refresh_unit(connection, row.id, -math.inf if has_new_zones else unit.earliest_time)


def _make_entry(
    connection: sa.Connection, measurement: Measurement, units: dict[str, _UnitChanges]
) -> _Entry | AddOutcome:
    """Validate `measurement` and add its unit to `units`, or return its refusal."""
    time, unit = measurement.time, None
    try:
        if time is None:
            raise InputError(NO_TIME_REASON)
        if measurement.unit is not None:
            if (unit := units.get(get_unit_key(measurement.unit))) is None:
                row = get_or_create_unit(connection, measurement.unit)
                unit = units[row.key] = _UnitChanges(row, row.has_dates, row.remembered_facts)
            check_time_kind(unit.row.name, unit.has_dates, time)
            unit.has_dates = time.is_date
    except InputError as error:
        return AddOutcome(measurement.file, "refused", reason=str(error))
    return _Entry(
        measurement, time, unit, compute_key(measurement.unit, time, measurement.content_id)
    )


def _insert_new_entries(connection: sa.Connection, entries: Sequence[_Entry]) -> dict[str, int]:
    """Insert the first entry of each key that is not stored yet, and return their ids by key."""
    new_entries: dict[str, _Entry] = {}
    for entry in entries:
        new_entries.setdefault(entry.key, entry)
    for key in _find_ids(connection, list(new_entries)):
        del new_entries[key]
    rows = [
        {
            "key": key,
            "unit_id": entry.unit.row.id if entry.unit else None,
            "time": entry.time.number,
            "date": entry.time.iso_date,
            "file": entry.measurement.file,
            "row_number": entry.measurement.row,
            **_get_analysis_columns(entry.measurement),
        }
        for key, entry in new_entries.items()
    ]
    _insert_rows(connection, schema.measurements, rows)
    ids = _find_ids(connection, list(new_entries))
    measurements = {ids[key]: entry.measurement for key, entry in new_entries.items()}
    _insert_analysis_rows(connection, measurements)
    _insert_verdicts(connection, measurements)
    return ids


def _find_ids(connection: sa.Connection, keys: Sequence[str]) -> dict[str, int]:
    query = sa.select(_measurements.key, _measurements.id)
    return {
        key: measurement_id
        for chunk in batched(keys, _KEYS_PER_QUERY, strict=False)
        for key, measurement_id in connection.execute(query.where(_measurements.key.in_(chunk)))
    }


def _update_duplicate(
    connection: sa.Connection, entry: _Entry, replace: bool
) -> tuple[int, bool, bool]:
    """Store what is new in `entry`. Return (id, whether the analysis was, whether anything was)."""
    measurement = entry.measurement
    query = sa.select(_measurements.id, _measurements.status).where(_measurements.key == entry.key)
    stored = connection.execute(query).one()
    # An analysis replaces a missing or refused one, as when the rate was forgotten at first.
    is_better = stored.status in (None, "refused") and measurement.status != stored.status
    is_new = measurement.status is not None and (replace or is_better)
    if is_new:
        update = schema.measurements.update().where(_measurements.id == stored.id)
        connection.execute(update, _get_analysis_columns(measurement))
        for table in (schema.findings, schema.spectra):
            connection.execute(table.delete().where(table.c.measurement_id == stored.id))
        _insert_analysis_rows(connection, {stored.id: measurement})
    has_new_verdict = _update_verdict(connection, stored.id, measurement, replace=is_new)
    return stored.id, is_new, is_new or has_new_verdict


def _update_verdict(
    connection: sa.Connection, measurement_id: int, measurement: Measurement, *, replace: bool
) -> bool:
    """Store the verdict unless its model has given one already, and return whether it was."""
    if (verdict := measurement.verdict) is None:
        return False
    columns = schema.verdicts.c
    same_model = (
        columns.measurement_id == measurement_id,
        columns.model_id.is_not_distinct_from(verdict.get("model_id")),
    )
    status = connection.scalar(sa.select(columns.status).where(*same_model))
    if status and not replace and (status != "refused" or verdict["status"] == status):
        return False
    connection.execute(schema.verdicts.delete().where(*same_model))
    _insert_verdicts(connection, {measurement_id: measurement})
    return True


def _get_analysis_columns(measurement: Measurement) -> dict[str, Any]:
    return {name: getattr(measurement, name) for name in _ANALYSIS_COLUMNS}


def _insert_analysis_rows(
    connection: sa.Connection, measurements: Mapping[int, Measurement]
) -> None:
    findings = [
        {**finding, "position": index, "measurement_id": measurement_id}
        for measurement_id, measurement in measurements.items()
        for index, finding in enumerate(measurement.findings)
    ]
    spectra = [
        sanitize_document(spectrum._asdict()) | {"measurement_id": measurement_id}
        for measurement_id, measurement in measurements.items()
        for spectrum in measurement.spectra
    ]
    _insert_rows(connection, schema.findings, findings)
    _insert_rows(connection, schema.spectra, spectra)


def _insert_verdicts(connection: sa.Connection, measurements: Mapping[int, Measurement]) -> None:
    rows = [
        {name: verdict.get(name) for name in _VERDICT_COLUMNS}
        | {"measurement_id": measurement_id, "document": verdict}
        for measurement_id, measurement in measurements.items()
        if (verdict := measurement.verdict) is not None
    ]
    _insert_rows(connection, schema.verdicts, rows)


def _insert_rows(connection: sa.Connection, table: sa.Table, rows: list[dict[str, Any]]) -> None:
    if rows:  # With an empty list, SQLAlchemy would insert one row of defaults.
        connection.execute(table.insert(), rows)
