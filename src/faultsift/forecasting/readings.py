"""Selection of the readings to forecast from a table: one column, one machine, in time order."""

import os
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from faultsift.data import Floats, Indices
from faultsift.errors import InputError
from faultsift.features.tabular.extractor import (
    normalize_categories,
    parse_numeric_column,
)
from faultsift.forecasting.trend import MIN_TREND_POINTS
from faultsift.io import ReadOptions, Table, table_from_frame
from faultsift.io.formats import is_recording_format
from faultsift.io.tables import table as table_reader
from faultsift.io.timing.inference import infer_time_base
from faultsift.text import format_list, normalize_label

#: Rows before a time discontinuity are excluded if at least this many rows follow it.
_MIN_ROWS_AFTER_DISCONTINUITY = 200


class Readings(NamedTuple):
    """One column, oldest first. NaN marks a missing value, never the first or the last."""

    column: str
    values: Floats
    step_seconds: float | None
    warnings: list[str]


def load_table(data: Any, options: ReadOptions) -> Table:
    """Return `data`, a path, DataFrame, Series or sequence of numbers, as a `Table`."""
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        if is_recording_format(Path(data)):
            raise InputError(
                f"{data} is a recording, but a forecast needs a table with one reading in each "
                "row. For the trend of a machine's recordings, use 'faultsift fleet'."
            )
        return table_reader.load_table(Path(data), options)
    if isinstance(data, pd.DataFrame):
        return table_from_frame(data, options=options)
    try:
        readings = data if isinstance(data, pd.Series) else pd.Series(np.asarray(data, float)[:])
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            "data must be the path of a table, a DataFrame or a 1-D sequence of numbers, "
            f"got {type(data).__name__}."
        ) from error
    name = "reading" if readings.name is None else readings.name
    return table_from_frame(readings.to_frame(name), Path("the series"))


def select_readings(
    table: Table, column: str | int | None, where: Mapping[str, object], max_rows: int
) -> Readings:
    """Return the latest `max_rows` readings of `column`, in the rows that match `where`.

    Raises
    ------
    InputError
        If `column` is ambiguous or absent, no row matches, or fewer than `MIN_TREND_POINTS` remain.
    """
    name = _infer_column(table) if column is None else table.find_column(column)
    if name == table.time_column and column is not None and table.frame.shape[1] > 1:
        raise InputError(f"{table.path}: column {name!r} is the time. Select a sensor column.")
    values, is_text = parse_numeric_column(table.frame[name])
    rows, step_seconds, warnings = _select_contiguous_rows(
        table, _filter_rows(table, where), max_rows
    )
    is_observed = ~np.isnan(values[rows])
    if is_observed.sum() < MIN_TREND_POINTS:
        raise InputError(
            f"{table.path}: a forecast requires at least {MIN_TREND_POINTS} numbers, and column "
            f"{name!r} has {is_observed.sum()}. {' '.join([*warnings, ''])}Give a longer history, "
            "or another column."
        )
    trailing_rows = rows[len(rows) - is_observed[::-1].argmax() :]
    rows = rows[is_observed.argmax() : len(rows) - len(trailing_rows)]
    warnings += _check_values(values[rows], is_text[rows], rows) + _check_counter_resets(
        table, rows, name
    )
    if trailing_rows.size:
        warnings.append(
            f"The last reading is in data row {rows[-1] + 1}. Steps count from there, and not from "
            f"row {trailing_rows[-1] + 1}."
        )
    return Readings(
        name if table.has_header else f"column {name}", values[rows], step_seconds, warnings
    )


def _infer_column(table: Table) -> str:
    excluded_columns = (table.time_column, *table.counter_columns)
    names = [name for name in table.frame.select_dtypes("number") if name not in excluded_columns]
    if len(names) == 1:
        return names[0]
    if table.frame.shape[1] == 1:
        return table.frame.columns[0]
    raise InputError(
        f"{table.path}: specify which column to forecast with --column. "
        f"Its columns are {format_list(names or table.frame.columns, 20)}."
    )


def _filter_rows(table: Table, where: Mapping[str, object]) -> Indices:
    rows = np.arange(len(table.frame))
    for key, value in where.items():
        categories = normalize_categories(table.frame[table.find_column(key)]).to_numpy()[rows]
        rows = rows[categories == normalize_label(value)]
        if not rows.size:
            raise InputError(
                f"{table.path}: no row has {value!r} in column {key!r}. "
                f"Give one of {format_list(dict.fromkeys(categories))}."
            )
    return rows


def _select_contiguous_rows(
    table: Table, rows: Indices, max_rows: int
) -> tuple[Indices, float | None, list[str]]:
    """Return the latest rows that are contiguous in time, the step in seconds, and warnings."""
    times = table.times
    if times is None and table.time_column:
        times = parse_numeric_column(table.frame[table.time_column])[0]
    if times is None or np.isnan(times[rows]).all():
        return rows[-max_rows:], None, []
    warnings = []
    steps = np.diff(times[rows])
    if (steps < 0).sum() > 4 * (steps > 0).sum():
        rows = rows[::-1]
        warnings.append("The newest row comes first, so the row order was reversed.")
    rows = rows[-max_rows:]
    if (reversals := np.flatnonzero(np.diff(times[rows]) < 0) + 1).size:
        rows = rows[reversals[-1] :]
        warnings.append(
            f"Time steps backwards at data row {rows[0] + 1}, so earlier rows are excluded. If "
            "the table holds several machines, select one with --where COLUMN=VALUE."
        )
    time_base, steps = (
        infer_time_base(times[rows], in_seconds=table.times is not None),
        np.diff(times[rows]),
    )
    if discontinuities := [index for index in time_base.gaps if steps[index - 1] > 0]:
        if split_indices := [
            index for index in discontinuities if len(rows) - index >= _MIN_ROWS_AFTER_DISCONTINUITY
        ]:
            warnings.append(
                f"There is a time discontinuity before data row {rows[split_indices[-1]] + 1}, "
                "so earlier rows are excluded."
            )
        if ignored_indices := discontinuities[len(split_indices) :]:
            warnings.append(
                "There is a time discontinuity before data row "
                f"{format_list(rows[ignored_indices] + 1, 5)}. Fewer than "
                f"{_MIN_ROWS_AFTER_DISCONTINUITY} rows follow, so earlier rows are kept and it "
                "counts as one step."
            )
        rows = rows[max(split_indices, default=0) :]
    if len(steps) and (steps == 0).mean() > 0.3:
        warnings.append(
            "Many rows have equal times. If they are of different machines or sensors, select one "
            "with --where COLUMN=VALUE."
        )
    return rows, 1 / time_base.rate_hz if time_base.rate_hz else None, warnings


def _check_values(values: Floats, is_text: np.ndarray, rows: Indices) -> list[str]:
    """Return warnings about missing values, and about outliers that may be error codes."""
    warnings = []
    if (is_missing := np.isnan(values)).any():
        warnings.append(
            f"There is no number{' (but text)' * bool(is_text.any())} in data row "
            f"{format_list(rows[is_missing] + 1, 5)}. Each such row is forward-filled, and is "
            "not scored."
        )
    low, high = np.nanquantile(values, [0.05, 0.95], method="nearest")
    is_outlier = np.maximum(values - high, low - values) > 20 * (high - low)
    if high > low and is_outlier.any():
        warnings.append(
            f"The reading in data row {format_list(rows[is_outlier] + 1, 5)} is an outlier, and "
            "may distort the forecast. If it is an error code, empty the cell."
        )
    return warnings


def _check_counter_resets(table: Table, rows: Indices, column: str) -> list[str]:
    """Return a warning if a leading cycle counter resets where the preceding column changes."""
    names = list(table.frame.columns[:4])
    for unit_column, counter_column in pairwise(names):
        steps = np.diff(parse_numeric_column(table.frame[counter_column].iloc[rows])[0])
        units = table.frame[unit_column].to_numpy()[rows]
        is_unit_change = units[1:] != units[:-1]
        is_counter = (
            counter_column != column
            and (steps[~is_unit_change] == 1).all()
            and is_unit_change.mean() < 0.2
        )
        if is_counter and is_unit_change.any() and (steps[is_unit_change] < 0).all():
            return [
                f"Column {counter_column!r} resets wherever column {unit_column!r} changes. If "
                "those are different machines, select one, as in --where "
                f"'{unit_column}={units[-1]}'."
            ]
    return []
