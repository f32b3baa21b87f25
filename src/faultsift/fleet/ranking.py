"""The status of every unit, from what each write stored. No measurement is read."""

import math
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, NamedTuple

import sqlalchemy as sa

from faultsift.data.units import get_conversion_factor
from faultsift.fleet import schema
from faultsift.fleet.records import STATES, UnitStatus
from faultsift.fleet.times import TimeValue

#: Two findings in one file have a common source if their frequencies differ by less than this
#: fraction, and one of them is stronger by at least this ratio.
_FREQUENCY_TOLERANCE, _MIN_SOURCE_RATIO = 0.005, 1.5
_STATUS_FIELDS = {item.name for item in fields(UnitStatus)} - {"time"}


class _Source(NamedTuple):
    unit: str
    severity: float
    finding: Mapping[str, Any]


def rank_units(connection: sa.Connection) -> list[UnitStatus]:
    """Return the status of each unit: by state, then by severity, then by name."""
    alarms, units = schema.alarms.c, schema.units.c
    acknowledged_ids = set(
        connection.scalars(
            sa.select(alarms.unit_id)
            .where(alarms.cleared_time.is_(None))
            .group_by(alarms.unit_id)
            .having(sa.func.count() == sa.func.count(alarms.acknowledged_at))
        )
    )
    rows = connection.execute(sa.select(units.id, units.name, units.status)).all()
    # The strongest finding of each fault in each recording, whose channels may be several units.
    sources: dict[tuple[Any, ...], _Source] = {}
    for _, name, stored in rows:
        for finding in stored["findings"]:
            key = (stored["file"], stored["time"][0], finding["fault"])
            if key not in sources or _get_ratio(finding, sources[key].finding) > 1:
                sources[key] = _Source(name, stored["severity"], finding)
    statuses = []
    for unit_id, name, stored in rows:
        status = UnitStatus(
            **{key: value for key, value in stored.items() if key in _STATUS_FIELDS},
            unit=name,
            time=stored["time"] and TimeValue(*stored["time"]).to_time(),
            acknowledged=unit_id in acknowledged_ids,
        )
        if unit_finding := next(
            (item for item in stored["findings"] if item["fault"] == status.fault), None
        ):
            source = sources[stored["file"], stored["time"][0], status.fault]
            status = _attribute_fault(status, unit_finding, source)
        statuses.append(status)
    return sorted(statuses, key=lambda item: (-STATES.index(item.state), -item.severity, item.unit))


def _get_ratio(finding: Mapping[str, Any], other: Mapping[str, Any]) -> float:
    """Return the amplitude of `finding` over that of `other`, or 0 if they are not comparable."""
    factor = get_conversion_factor(finding["amplitude_unit"], other["amplitude_unit"])
    if not (factor and finding["amplitude"] and other["amplitude"]):
        return 0.0
    return finding["amplitude"] * factor / other["amplitude"]


def _attribute_fault(
    status: UnitStatus, unit_finding: Mapping[str, Any], source: _Source
) -> UnitStatus:
    """Name `source` if it is another unit where the defect frequency of `unit_finding` is stronger.

    The unit keeps its state, because it may be damaged too, but it ranks after that unit.
    """
    ratio = _get_ratio(source.finding, unit_finding)
    frequencies_hz = (
        finding["frequency_hz"] or math.nan for finding in (unit_finding, source.finding)
    )
    is_same_frequency = math.isclose(*frequencies_hz, rel_tol=_FREQUENCY_TOLERANCE)
    if source.unit == status.unit or ratio < _MIN_SOURCE_RATIO or not is_same_frequency:
        return status
    return replace(
        status,
        reason=f"{status.reason} It may be transmitted from {source.unit}, where the same "
        f"frequency is {ratio:.1f} times stronger in the same recording.",
        severity=min(status.severity, round(source.severity / ratio, 3)),
    )
