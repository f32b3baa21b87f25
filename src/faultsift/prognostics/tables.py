"""Histories from a table with a unit column, a time column and sensor columns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from faultsift.data import Floats
from faultsift.errors import InputError
from faultsift.features.tabular.extractor import normalize_categories, parse_numeric_column
from faultsift.io import Table, unify_labels
from faultsift.io.tables.time_columns import find_time_column
from faultsift.prognostics.histories import (
    SECONDS_PER_HOUR,
    DataKind,
    History,
    HistorySet,
    TimeUnit,
)
from faultsift.prognostics.model import RulModel
from faultsift.text import format_list, normalize_keyword, normalize_label

#: Column names that need no option, most specific first, as `normalize_keyword` returns them.
_UNIT_NAMES = [
    noun + suffix
    for noun in ("unit", "engine", "machine", "asset", "bearing", "device", "serial", "")
    for suffix in ("", "id", "number", "nr", "no")
    if noun + suffix not in ("", "number", "nr", "no")
]
_TIME_NAMES = (
    *("time", "cycle", "cycles", "timecycles", "timeincycles", "age", "operatinghours", "hours"),
    *("timestamp", "datetime", "date"),
)
_FAILED_NAMES = ("failed", "failure", "event")
_CENSORED_NAME = "censored"
_TRUE_WORDS, _FALSE_WORDS = (
    ("1", "true", "yes", "y", "failed"),
    ("", "0", "false", "no", "n", "running"),
)
#: A column with a number in a smaller fraction of the rows is no indicator.
_MIN_VALID_FRACTION = 0.8


@dataclass(frozen=True)
class HistoryOptions:
    """The roles of a table's columns. ``None`` selects a column by its name."""

    unit: str | int | None = None
    time: str | int | None = None
    failed: str | int | None = None
    #: Units that have not failed.
    running: Collection[str | int] = ()
    conditions: Sequence[str | int] = ()
    exclude: Sequence[str | int] = ()


def read_training_histories(table: Table, kind: DataKind, options: HistoryOptions) -> HistorySet:
    """Return the histories of `table`, with every usable numeric column as an indicator."""
    unit_column = _find_role(table, "unit", options.unit)
    time_column = _find_role(table, "time", options.time)
    rows_by_unit, times, time_unit = _group_rows(table, unit_column, time_column)
    failed_column = _find_failed_column(table, options.failed)
    failed_units, warnings = _apply_failure_flags(table, failed_column, rows_by_unit)
    units_by_key = {normalize_label(unit): unit for unit in rows_by_unit}
    for unit in options.running:
        if normalize_label(unit) not in units_by_key:
            raise InputError(
                f"{table.path}: running names unit {unit!r}, but the units are "
                f"{format_list(rows_by_unit)}."
            )
        failed_units.discard(units_by_key[normalize_label(unit)])

    conditions = tuple(dict.fromkeys(map(table.find_column, options.conditions)))
    reserved = {unit_column, time_column, failed_column, *map(table.find_column, options.exclude)}
    columns, unusable, leaking = {}, [], []
    for name in table.frame.columns:
        if name in reserved or (name in table.counter_columns and name not in conditions):
            continue
        values = parse_numeric_column(table.frame[name])[0]
        is_date = table.frame[name].dtype.kind in "Mm"
        if is_date or np.mean(~np.isnan(values)) < _MIN_VALID_FRACTION:
            unusable.append(name)
        elif _is_derived_from_life(values, times, [rows_by_unit[unit] for unit in failed_units]):
            leaking.append(name)
        elif np.nanmax(values) > np.nanmin(values) or name in conditions:
            columns[name] = values
    if invalid_conditions := [name for name in conditions if name not in columns]:
        raise InputError(
            f"{table.path}: condition {format_list(invalid_conditions)} must be a numeric column "
            "that has no other role."
        )
    if len(columns) == len(conditions):
        raise InputError(
            f"{table.path} has no numeric column that varies, besides {unit_column!r} and "
            f"{time_column!r}. Add sensor columns, or give a manifest of recordings."
        )
    if unusable and kind == "table":
        warnings.append(
            f"Column {format_list(unusable)} is ignored: fewer than {_MIN_VALID_FRACTION:.0%} of "
            "its cells are numbers."
        )
    if leaking:
        warnings.append(
            f"Column {format_list(leaking)} is ignored: it states the life or the remaining life, "
            "which is unknown for a running unit."
        )
    matrix = np.column_stack(list(columns.values()))
    histories = _make_histories(
        table.frame[time_column], times, time_unit, matrix, rows_by_unit, failed_units
    )
    return HistorySet(
        str(table.path),
        kind,
        histories,
        tuple(columns),
        conditions,
        unit_column,
        time_column,
        time_unit,
        tuple(warnings),
    )


def read_prediction_histories(table: Table, model: RulModel, options: HistoryOptions) -> HistorySet:
    """Return the histories of `table`, with the columns that `model` reads."""
    unit_column = _find_role(table, "unit", options.unit, model.unit_column)
    time_column = _find_role(table, "time", options.time, model.time_column)
    rows_by_unit, times, time_unit = _group_rows(table, unit_column, time_column)
    matrix = np.column_stack(
        [parse_numeric_column(table.frame[table.find_column(name)])[0] for name in model.columns]
    )
    histories = _make_histories(
        table.frame[time_column], times, time_unit, matrix, rows_by_unit, ()
    )
    return HistorySet(
        str(table.path),
        model.data_kind,
        histories,
        model.columns,
        (),
        unit_column,
        time_column,
        time_unit,
    )


def _find_role(table: Table, role: str, key: str | int | None, default: str | None = None) -> str:
    """Return the column for `role`: `key`, else `default`, else one with a conventional name."""
    if key is not None:
        return table.find_column(key)
    if default and default in table.frame.columns:
        return default
    if not table.has_header:
        return table.find_column(1 if role == "unit" else 2)
    names = {normalize_keyword(name): name for name in reversed(table.frame.columns)}
    for keyword in (
        normalize_keyword(default or ""),
        *(_UNIT_NAMES if role == "unit" else _TIME_NAMES),
    ):
        if keyword and keyword in names:
            return names[keyword]
    if role == "time" and table.time_column:
        return table.time_column
    raise InputError(
        f"{table.path} has no {role} column: add a column named {role!r}, or select one with "
        f"--{role}. The columns are {format_list(table.frame.columns, 20)}."
    )


def _group_rows(
    table: Table, unit_column: str, time_column: str
) -> tuple[dict[str, np.ndarray], Floats, TimeUnit]:
    """Return each unit's row indices in time order, every row's time, and the unit of time."""
    if unit_column == time_column:
        raise InputError(f"{table.path}: unit and time are both column {unit_column!r}.")
    times, time_unit = _parse_times(table, time_column)
    codes, spellings = pd.factorize(table.frame[unit_column], use_na_sentinel=False)
    labels = np.array(unify_labels(None if pd.isna(cell) else cell for cell in spellings))
    for name, is_missing in ((unit_column, (labels == "")[codes]), (time_column, np.isnan(times))):
        if is_missing.any():
            raise InputError(
                f"{table.path}: column {name!r} has no valid value in data row "
                f"{format_list(np.flatnonzero(is_missing) + 1, 5)}. Fill it in, or remove the row."
            )
    label_codes, units = pd.factorize(labels)
    codes = label_codes[codes]
    groups = np.split(np.lexsort([times, codes]), np.bincount(codes).cumsum()[:-1])
    rows_by_unit = dict(zip(units.tolist(), groups, strict=True))
    for unit, rows in rows_by_unit.items():
        if len(rows) > 4 and np.mean(np.diff(times[rows]) == 0) > 0.3:
            raise InputError(
                f"{table.path}: unit {unit!r} has many rows with equal times in column "
                f"{time_column!r}. Give one row for each unit and time, and a separate unit name "
                "to each life of a machine."
            )
    return rows_by_unit, times, time_unit


def _parse_times(table: Table, column: str) -> tuple[Floats, TimeUnit]:
    cells = table.frame[column]
    values, is_text = parse_numeric_column(cells)
    if cells.dtype.kind not in "Mm" and is_text.mean() < 0.5:
        return values, None
    parsed = find_time_column({column: table.frame[column]}, {})
    seconds = table.times if column == table.time_column else parsed.seconds
    if seconds is None:
        raise InputError(
            f"{table.path}: time column {column!r} must contain numbers, or dates such as "
            f"2024-01-31 08:00. {parsed.note or ''}".strip()
        )
    return seconds / SECONDS_PER_HOUR, "hours"


def _find_failed_column(table: Table, key: str | int | None) -> str | None:
    if key is not None:
        return table.find_column(key)
    keywords = (*_FAILED_NAMES, _CENSORED_NAME)
    return next((name for name in table.frame if normalize_keyword(name) in keywords), None)


def _apply_failure_flags(
    table: Table, column: str | None, rows_by_unit: dict[str, np.ndarray]
) -> tuple[set[str], list[str]]:
    """Return the failed units and warnings, and drop rows after a failure from `rows_by_unit`."""
    if column is None:
        return set(rows_by_unit), []
    words = normalize_categories(table.frame[column])
    if (is_invalid := ~words.isin(_TRUE_WORDS + _FALSE_WORDS)).any():
        raise InputError(
            f"{table.path}: column {column!r} must state whether the unit failed, as 1 or 0, true "
            f"or false, or yes or no; data row {is_invalid.argmax() + 1} has "
            f"{words[is_invalid].iloc[0]!r}. Correct it, or rename the column."
        )
    flags = words.isin(_TRUE_WORDS).to_numpy()
    flagged_units = {unit for unit, rows in rows_by_unit.items() if flags[rows].any()}
    if normalize_keyword(column) == _CENSORED_NAME:
        return set(rows_by_unit) - flagged_units, []
    truncated_units = []
    for unit, rows in rows_by_unit.items():
        # A flag on the first row describes the entire history. A later one marks the failure.
        if 0 < (failure_index := flags[rows].argmax()) < len(rows) - 1:
            rows_by_unit[unit] = rows[: failure_index + 1]
            truncated_units.append(unit)
    warning = (
        f"Unit {format_list(truncated_units)} has rows after its first failure in column "
        f"{column!r}, which are ignored. Give each life of a machine a separate unit name."
    )
    return flagged_units, [warning] if truncated_units else []


def _is_derived_from_life(values: Floats, times: Floats, failed_rows: list[np.ndarray]) -> bool:
    """Return whether `values` is a countdown to failure, a life fraction, or each unit's life."""
    tails = np.array([rows[-4:] for rows in failed_rows if len(rows) >= 4])
    if len(tails) < 2:
        return False
    ends, tail_values = times[tails[:, -1:]], values[tails]
    with np.errstate(divide="ignore", invalid="ignore"):
        rates = np.diff(tail_values) / np.diff(times[tails])
    is_linear = np.allclose(rates, rates[:, :1], rtol=1e-3, atol=0) and rates.all()
    has_common_end = np.allclose(tail_values[:, -1], tail_values[0, -1])
    return bool((is_linear and has_common_end) or np.allclose(tail_values, ends))


def _make_histories(
    time_cells: pd.Series,
    times: Floats,
    time_unit: TimeUnit,
    values: Floats,
    rows_by_unit: dict[str, np.ndarray],
    failed_units: Collection[str],
) -> tuple[History, ...]:
    def get_time(row: int) -> float | str:
        if time_unit is None:
            return int(times[row]) if times[row].is_integer() else float(times[row])
        cell = time_cells.iloc[row]
        return cell.isoformat() if hasattr(cell, "isoformat") else str(cell)

    return tuple(
        History(
            unit,
            times[rows] - times[rows[0]],
            values[rows],
            get_time(rows[0]),
            get_time(rows[-1]),
            unit in failed_units,
        )
        for unit, rows in rows_by_unit.items()
    )
