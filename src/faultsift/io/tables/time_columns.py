"""Detection of a table's time axis and row number columns."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from faultsift.data import Floats
from faultsift.data.problems import Problem, ProblemKind
from faultsift.io import names
from faultsift.io.tables.cells import AFTER_DAY, DATE, TIME_OF_DAY
from faultsift.io.tables.clock_parts import Columns, add_subsecond_column, combine_clock_parts
from faultsift.io.tables.timestamps import (
    is_mostly_matching,
    parse_compact_clock,
    parse_compact_dates,
    parse_timestamps,
)
from faultsift.io.timing.axis import TimeAxis, interpret_times, is_unix_time
from faultsift.io.timing.sequences import (
    is_counter,
    is_integer_valued,
    is_mostly_increasing,
    is_ramp,
    is_steady_clock,
)
from faultsift.io.timing.time_base import Evidence

#: Names of measured durations, which need not advance with the clock.
_OPERATING_TIME = re.compile(r"run|operat|engine|service|cycle|up ?time", re.IGNORECASE)
_DISAGREEMENT = (
    "The times in column {!r} disagree with {}, which were used. To select the column, use "
    "--time-column."
)


class TimeColumn(NamedTuple):
    """A table's time column."""

    column: str | None = None
    axis: TimeAxis | None = None
    #: Columns with other parts of the same time, such as its minutes.
    part_columns: tuple[str, ...] = ()
    note: str | None = None
    problems: tuple[Problem, ...] = ()

    @property
    def seconds(self) -> Floats | None:
        """Seconds since the first row. ``None`` if the unit or the day/month order is unknown."""
        return self.axis.seconds if self.axis else None


def find_time_column(
    columns: Columns, physical_units: Mapping[str, str], time_unit: str | None = None
) -> TimeColumn:
    """Return the time column of `columns`. `time_unit` is the unit of numeric times."""
    timestamps = _find_timestamps(columns)
    if not timestamps.axis and (parts := combine_clock_parts(columns, time_unit)):
        timestamps = TimeColumn(parts[0][0], parts[1], parts[0][1:])
    candidates = [
        read_time_column(columns, name, physical_units, time_unit)
        for position, (name, column) in enumerate(columns.items())
        if column.dtype.kind in "iuf"
        and name not in (timestamps.column, *timestamps.part_columns)
        and _is_numeric_time(columns, name, position, physical_units.get(name))
    ]
    numeric = _choose_numeric_time(candidates)
    if (
        timestamps.axis
        and timestamps.column
        and (fraction := add_subsecond_column(columns, timestamps.axis))
    ):
        return timestamps._replace(
            axis=fraction[1], part_columns=(*timestamps.part_columns, fraction[0])
        )
    return _choose_time_column(timestamps, numeric)


def read_time_column(
    columns: Columns, name: str, physical_units: Mapping[str, str], time_unit: str | None
) -> TimeColumn:
    """Return the times in the column `name`."""
    if columns[name].dtype.kind not in "iuf":
        return _read_timestamps(name, columns[name])
    values, unit = columns[name].to_numpy(), physical_units.get(name)
    has_unit = names.parse_time_unit(time_unit or unit) or names.find_time_unit_in_name(name)
    if not has_unit and (dates := parse_compact_dates(values)):
        axis = TimeAxis(dates[0], f"the dates in column {name!r}", start_time=dates[1])
    elif not has_unit and len(values) > 2 and (seconds := parse_compact_clock(values)) is not None:
        axis = TimeAxis(seconds, f"column {name!r} (taken as HHMMSS)", Evidence.ASSUMED)
    else:
        axis = interpret_times(values, f"column {name!r}", unit, time_unit, name)
    return TimeColumn(name, axis)


def find_counter_columns(columns: Columns, time_column: str | None) -> tuple[str, ...]:
    """Return the names of the row number columns."""
    counters = []
    for position, (name, column) in enumerate(columns.items()):
        if name == time_column or column.dtype.kind not in "iuf" or len(columns) == 1:
            continue
        has_role_name = names.is_counter_name(name)
        if has_role_name or position < 2:
            values = column.to_numpy()[:2000]
            if not is_integer_valued(values):
                continue
            has_unit_steps = len(values) > 7 and (np.diff(values) == 1).mean() > 0.95
            is_unique = has_role_name and len(np.unique(values)) == len(values)
            if is_unique or (has_unit_steps and (position == 0 or name.isdecimal())):
                counters.append(name)
    return tuple(counters)


def is_named_time_column(name: str, values: Floats) -> bool:
    """Return whether `name` denotes time. For ``min``, ``NS`` or ``US``, `values` decide."""
    if names.parse_time_unit(names.split_unit(name)[0]) and len(values) > 3:
        is_count = is_integer_valued(values) and not (values[:2000] < 0).any()
        return names.is_time_name(name) and (is_count or is_mostly_increasing(values))
    return names.is_time_name(name)


def _is_numeric_time(columns: Columns, name: str, position: int, unit: str | None) -> bool:
    has_time_hint = names.is_possible_time_name(name)
    if position > 1 and not (has_time_hint or names.is_time_name(name)):
        return False
    values = columns[name].to_numpy()
    if is_named_time_column(name, values):
        return is_mostly_increasing(values) or (
            len(values) > 2 and is_mostly_increasing(-values[:2000].astype(np.float64))
        )
    if len(columns) == 1:
        return False
    is_unnamed = name.isdecimal() or (position == 0 and name.casefold() == "x")
    if (has_time_hint or is_unnamed) and any(
        is_unix_time(values[0] / 1e3**power) for power in range(4)
    ):
        return (
            is_mostly_increasing(values) and np.nanmax(np.abs(values[:2000] / values[0] - 1)) < 0.1
        )
    is_axis = has_time_hint or names.parse_time_unit(unit)
    # Without a name, integers are row numbers.
    first = next(iter(columns.values()))
    is_leading = (
        is_unnamed and first.dtype.kind in "iuf" and (position == 0 or is_counter(first.to_numpy()))
    )
    is_axis = is_axis or (is_leading and not is_integer_valued(values))
    return bool(is_axis) and (is_ramp(values) or is_steady_clock(values))


def _find_timestamps(columns: Columns) -> TimeColumn:
    """Return the first column of dates or clock times that advances, or else the first one."""
    dates, clocks = [], []
    for name, column in columns.items():
        if column.dtype.kind in "iufb":
            continue
        if column.dtype.kind in "Mm" or is_mostly_matching(column, DATE):
            dates.append(name)
        elif is_mostly_matching(column, TIME_OF_DAY):
            clocks.append(name)
    if len(found := dates + clocks) < 2:
        return _read_timestamps(found[0], columns[found[0]]) if found else TimeColumn()

    def count_values(name: str) -> int:
        return columns[name].iloc[:1000].nunique()

    name = max(dates or clocks, key=count_values)
    column, clock = columns[name], max(clocks, key=count_values, default=name)
    if clock != name and column.dtype.kind != "m" and count_values(clock) > count_values(name):
        days = column.astype(str).str.replace(AFTER_DAY, "", regex=True)
        return _read_timestamps(name, days + " " + columns[clock].astype(str))
    return _read_timestamps(name, column)


def _read_timestamps(name: str, column: pd.Series) -> TimeColumn:
    if timestamps := parse_timestamps(column):
        source = f"the timestamps in column {name!r}"
        return TimeColumn(name, TimeAxis(timestamps[0], source, start_time=timestamps[1]))
    note = (
        f"The dates in {name!r}, such as {column.dropna().iloc[0]!r}, are mixed or do not show "
        "whether the day or the month comes first, so they are not used. Write them as 2024-01-31."
    )
    return TimeColumn(name, note=note)


def _choose_numeric_time(candidates: list[TimeColumn]) -> TimeColumn:
    """Return the first of `candidates` that has a unit, with a problem if a later one disagrees."""
    if not (known := [item for item in candidates if item.seconds is not None]):
        return candidates[0] if candidates else TimeColumn()
    best, *others = known
    for other in others:
        if not (best.axis and other.axis) or _OPERATING_TIME.search(str(other.column)):
            continue
        rate_hz, other_base = best.axis.measure_time_base().rate_hz, other.axis.measure_time_base()
        if not (rate_hz and other_base.contradicts_rate(rate_hz)):
            continue
        if other.axis.evidence > best.axis.evidence:
            best = other
            continue
        message = _DISAGREEMENT.format(other.column, f"those in {best.column!r}")
        return best._replace(problems=(Problem(ProblemKind.RATE_CONFLICT, message),))
    return best


def _choose_time_column(timestamps: TimeColumn, numeric: TimeColumn) -> TimeColumn:
    """Prefer numeric times for their resolution, unless the timestamps contradict them."""
    if not (timestamps.axis and numeric.axis and numeric.seconds is not None):
        return numeric if numeric.seconds is not None or not timestamps.column else timestamps
    axis = replace(numeric.axis, start_time=timestamps.axis.start_time or numeric.axis.start_time)
    parts = (str(timestamps.column), *timestamps.part_columns)
    numeric = numeric._replace(axis=axis, part_columns=parts)
    steps, numeric_steps = np.diff(timestamps.axis.elapsed), np.diff(axis.elapsed)
    # Only the time between two advances of the timestamps is known, and it must have no pause.
    if len(ticks := np.flatnonzero(steps > 0) + 1) < 3:
        return numeric
    is_continuous = np.diff(np.cumsum(np.r_[0, ~(numeric_steps >= 0)])[ticks]) == 0
    ratios = (np.diff(axis.elapsed[ticks]) / np.diff(timestamps.axis.elapsed[ticks]))[is_continuous]
    if not len(ratios) or 1 / 3 < np.median(ratios) < 3:
        return numeric
    message = _DISAGREEMENT.format(numeric.column, timestamps.axis.source)
    timestamps = timestamps._replace(part_columns=(*timestamps.part_columns, str(numeric.column)))
    if axis.evidence is Evidence.EXPLICIT and len(ticks) < len(steps) / 2:
        return timestamps._replace(problems=(Problem(ProblemKind.RATE_CONFLICT, message),))
    return timestamps._replace(note=message)
