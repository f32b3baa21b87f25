"""Splitting of tables that contain several time series, in column groups or in long format."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from faultsift.data.problems import ProblemKind
from faultsift.io import limits, names
from faultsift.io.labels import unify_labels
from faultsift.io.options import ReadOptions
from faultsift.io.tables.table import Table
from faultsift.io.tables.time_columns import find_time_column
from faultsift.io.timing.sequences import is_integer_valued
from faultsift.text import format_list, normalize_keyword

#: A column with one distinct value per this many rows, or more, does not identify sensors.
_MIN_ROWS_PER_SENSOR = 4


def split_series(table: Table, options: ReadOptions) -> list[Table]:
    """Return one table per time series in `table`. Most tables contain one."""
    groups = [] if options.time_column else _split_column_groups(table, options.time_unit)
    return groups or _split_long_format(table) or [table]


def _split_column_groups(table: Table, time_unit: str | None) -> list[Table]:
    """Split ``time, a, time, b``, the export format of plotting programs and historians."""
    columns = [name for name in table.series if name not in table.counter_columns]
    is_time = [names.is_time_name(name) or names.is_possible_time_name(name) for name in columns]
    group_starts = [
        index
        for index, flag in enumerate(is_time)
        if flag == is_time[0] and flag != is_time[index - 1]
    ]
    groups = [columns[start:stop] for start, stop in pairwise([*group_starts, len(columns)])]
    if len(groups) < 2 or group_starts[0]:
        return []
    # A measurement column such as "run time" does not start a new series.
    stems = {re.sub(r"[\W\d_]+", "", group[0 if is_time[0] else -1]) for group in groups}
    if len(stems) > 1 and len(set(map(len, groups))) > 1:
        return []
    parts = []
    for group in groups:
        frame = table.frame[group].loc[: table.frame[group].last_valid_index()]
        times = find_time_column(dict(frame.items()), table.physical_units, time_unit)
        if times.seconds is None:
            return []
        parts.append(
            replace(
                table,
                frame=frame,
                time_column=times.column,
                time_axis=times.axis,
                counter_columns=(),
            )
        )
    note = "Each group of columns has its own times."
    problems = tuple(item for item in table.problems if item.kind is not ProblemKind.RATE_CONFLICT)
    return [replace(part, notes=(*table.notes, note), problems=problems) for part in parts]


def _split_long_format(table: Table) -> list[Table]:
    """Split ``time, sensor, value`` into one table per sensor, whether interleaved or stacked."""
    keys = [
        name
        for name, column in table.series.items()
        if (column.dtype.kind == "O" or names.is_sensor_key_name(name) or name in ("1", "2", "3"))
        and name not in (table.time_column, *table.counter_columns)
        and _is_sensor_key_column(table, name)
    ]
    if not keys:
        return []
    # Keep only the keys that divide the rows further: a tag's description does not.
    keys.sort(key=lambda name: not names.is_sensor_key_name(name))
    sensors = pd.DataFrame({name: _unify_spellings(table.frame[name]) for name in keys})
    counts = [sensors.groupby(keys[: stop + 1]).ngroups for stop in range(len(keys))]
    if not (
        keys := [
            key for key, pair in zip(keys, pairwise([1, *counts]), strict=True) if pair[1] > pair[0]
        ]
    ):
        return []
    groups = sensors.groupby(keys, sort=False).indices
    description = f"sensors in column {format_list(map(repr, keys))}"
    limits.check_limit(table.path, len(groups), limits.MAX_CHANNELS, description)
    frame = table.frame.drop(columns=[*keys, *table.counter_columns], errors="ignore")
    values = [
        name
        for name in frame.select_dtypes("number")
        if name != table.time_column
        and not (names.is_quality_name(name) or names.is_label_name(name))
    ]
    note = f"Column {format_list(map(repr, keys))} identifies the sensor of each row."
    # Loggers mark events such as their shutdown with a row under another tag.
    min_rows = min(_MIN_ROWS_PER_SENSOR, max(map(len, groups.values())) // 20)
    if markers := [key for key, rows in groups.items() if len(rows) < min_rows]:
        note += f" Skipped, with fewer than {min_rows} rows: {format_list(markers)}."
        groups = {key: rows for key, rows in groups.items() if len(rows) >= min_rows}
    parts = []
    for key, rows in sorted(groups.items(), key=lambda group: group[1][0]):
        sensor = ".".join(key) if isinstance(key, tuple) else key
        if sensor in frame or (sensor.isdecimal() and not table.has_header):
            sensor = f"sensor {sensor}"
        new_names = {name: f"{sensor}.{name}" if len(values) > 1 else sensor for name in values}
        axis = table.time_axis
        parts.append(
            replace(
                table,
                frame=frame.iloc[rows].rename(columns=new_names),
                time_axis=axis and replace(axis, elapsed=axis.elapsed[rows]),
                notes=(*table.notes, note),
                counter_columns=(),
                physical_units={
                    new_names.get(name, name): unit for name, unit in table.physical_units.items()
                },
            )
        )
    return parts


def _unify_spellings(column: pd.Series) -> np.ndarray:
    """Return each cell as text in its most frequent spelling, or ``None`` if it is empty."""
    codes, spellings = pd.factorize(column)
    sample = column.iloc[:: max(1, len(column) // 1000)]
    return np.array([*unify_labels([*spellings, *sample])[: len(spellings)], None], object)[codes]


def _is_sensor_key_column(table: Table, name: str) -> bool:
    """Return whether the column `name` says which sensor each row belongs to."""
    column, has_key_name = table.series[name], names.is_sensor_key_name(name)
    if names.is_label_name(name) or names.is_quality_name(name):
        return False
    is_text = column.dtype.kind == "O"
    if not (is_text or is_integer_valued(column.to_numpy())):
        return False
    codes, sensors = pd.factorize(column)
    if not 1 < len(sensors) <= len(column) / _MIN_ROWS_PER_SENSOR:
        return False
    if not (is_text or has_key_name) and (
        table.has_header or len(sensors) > 8 or table.frame.shape[1] < 3
    ):
        return False
    if is_text and has_key_name:
        return True
    changes = np.diff(codes) != 0
    repeats = codes[len(sensors) :] == codes[: -len(sensors)]
    if has_key_name and normalize_keyword(name).endswith(("id", "index")) and changes.mean() > 0.2:
        return True
    if (changes[: len(repeats)] & repeats).mean() > (0.7 if is_text else 0.95):
        return True
    if table.time_axis is None:
        return False
    steps = np.diff(table.time_axis.elapsed)
    is_simultaneous = is_text and (steps == 0).mean() > 0.3 and changes[steps == 0].mean() > 0.95
    # Elapsed times that restart may be consecutive runs, but dates that restart are simultaneous.
    is_stacked = (steps[changes] < 0).all() and (has_key_name or table.time_axis.start_time)
    return bool(is_simultaneous or is_stacked)
