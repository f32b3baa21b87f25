"""Classification of the columns of a table that is read as a recording."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from faultsift.data import Floats, Indices
from faultsift.data.units import parse_physical_unit
from faultsift.io import names
from faultsift.io.options import ReadOptions
from faultsift.io.tables.table import Table, assign_time_column
from faultsift.io.tables.time_columns import is_named_time_column
from faultsift.io.timing import sequences
from faultsift.io.timing.time_base import TimeBase

#: A number between brackets or quotes, as a program prints it, or followed by a unit.
_QUANTITY = re.compile(r"(?:[(\[{]|b?')?([-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?) ?([^\d\s.,]\S*)?")
_CLOSING_MARKS = re.compile(r"(?:[)\]}';]|\\[rn])*")
#: A reading with text that varies, such as ``0.5mV`` beside ``1.2V``, or in hexadecimal.
_UNPARSED_READING = re.compile(r"\D{0,8}\d+\.\d+[^\s.]{0,8}|0x[\da-fA-F]+")
#: Fewer distinct values, such as "12 kHz", are settings or labels.
_MIN_DISTINCT_READINGS = 21


def parse_quantities(table: Table, options: ReadOptions) -> Table:
    """Convert each column of cells such as ``0.5 g`` or ``(0.5`` to numbers, with their unit."""
    columns: dict[str, pd.Series] = {}
    units: dict[str, str] = {}
    for name, column in table.series.items():
        if column.dtype.kind != "O" or not (first := _QUANTITY.fullmatch(str(column.iloc[0])[:50])):
            continue
        suffix = first[2] or ""
        is_unit = suffix == "%" or parse_physical_unit(suffix) or names.parse_time_unit(suffix)
        if is_unit or _CLOSING_MARKS.fullmatch(suffix):
            parts = column.astype(str).str.extract(f"^{_QUANTITY.pattern}$").dropna(subset=0)
            numbers = parts[0].str.replace(",", ".").astype(float)
            is_uniform = len(parts) == column.count() and (parts[1].fillna("") == suffix).all()
            if is_uniform and numbers.nunique() >= _MIN_DISTINCT_READINGS:
                columns[name] = numbers
                units |= {name: suffix} if is_unit else {}
    if not columns:
        return table
    table = replace(
        table, frame=table.frame.assign(**columns), physical_units={**table.physical_units, **units}
    )
    return assign_time_column(table, options)


def is_signal(table: Table, name: str, column: pd.Series, options: ReadOptions) -> bool:
    """Return whether `column` is a signal: not times, counters, codes, labels, text or empty."""
    if column.dtype.kind not in "iuf" or name in table.counter_columns:
        return False
    values = column.to_numpy()
    if np.isnan(values[0]) and np.isnan(values).all():
        return False
    if names.is_metadata_name(name, sequences.is_integer_valued(values[:200])):
        return False
    if _is_quality_column(table, name, values) or (
        values[0] > 1e9 and sequences.is_steady_clock(values)
    ):
        return False
    if is_named_time_column(name, values) or (
        len(table.series) > 1 and sequences.is_counter(values)
    ):
        return False
    times = table.series.get(table.time_column or "")
    if times is not None and times.dtype == values.dtype and times.equals(column):
        return False
    is_first_column = (
        name == next(iter(table.series))
        and len(table.series) > 1
        and len(values) >= sequences.MIN_AXIS_LENGTH
        and not (table.time_column or options.time_column)
    )
    may_be_axis = is_first_column or names.is_possible_time_name(name)
    return not (may_be_axis and (sequences.is_ramp(values) or sequences.is_steady_clock(values)))


def describe_unparsed_readings(name: str, column: pd.Series) -> str | None:
    """Return a message if the text `column` has readings that could not be converted."""
    cells = [str(cell) for cell in column.iloc[:200].unique()] if column.dtype.kind == "O" else []
    readings = [cell for cell in cells if _UNPARSED_READING.fullmatch(cell)]
    if len(readings) < max(_MIN_DISTINCT_READINGS, len(cells) / 2) or readings == sorted(readings):
        return None
    return (
        f"Column {name!r} is not read, because its cells, such as {readings[0]!r}, are not plain "
        "numbers. If it is a signal, save it as decimal numbers in one unit."
    )


def is_auxiliary(table: Table, name: str, column: pd.Series) -> bool:
    """Return whether a `column` that is no signal can be selected: not text, labels or the time."""
    is_time = name == table.time_column and names.is_time_name(name)
    return column.dtype.kind in "iuf" and not (is_time or names.is_label_name(name))


def _is_quality_column(table: Table, name: str, values: Floats) -> bool:
    """Return whether `name` has the codes of another column, as ``P1 Quality`` has for ``P1``."""
    match = re.fullmatch(r"(?i)(.+?)[\W_]+(quality|status|validity|flags?|qc)\W?", name)
    has_owner = match and any(other != name and other.startswith(match[1]) for other in table.frame)
    return bool(has_owner) and sequences.is_integer_valued(values)


def parse_rate_column(name: str, column: pd.Series) -> TimeBase | None:
    """Return the rate in a constant column such as ``sample_rate``."""
    if column.dtype.kind not in "iuf" or len(name) < 5 or not names.parse_rate_setting(name, 1):
        return None
    rate_hz = column.nunique() == 1 and names.parse_rate_setting(name, float(column.max()))
    return TimeBase(rate_hz, source=f"column {name!r}") if rate_hz else None


def find_sparse_rows(samples: Floats) -> Indices | None:
    """Return the filled rows of a slower signal, which has a value in every n-th row only."""
    if not np.isnan(samples[:2]).any() or len(rows := np.flatnonzero(~np.isnan(samples))) < 10:
        return None
    strides = np.diff(rows)
    return rows if strides.min() == strides.max() > 1 else None
