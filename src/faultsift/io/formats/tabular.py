"""Tables read as recordings, with one channel per numeric column."""

import re
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from faultsift.data import Channel, Floats
from faultsift.data.problems import Problem, ProblemKind
from faultsift.data.units import parse_physical_unit
from faultsift.errors import ReadError
from faultsift.io import names
from faultsift.io.formats.contents import FileContents, to_native_array
from faultsift.io.options import ReadOptions
from faultsift.io.tables.columns import has_lists
from faultsift.io.tables.preamble import find_declared_rate
from faultsift.io.tables.series import split_series
from faultsift.io.tables.signal_columns import (
    describe_unparsed_readings,
    find_sparse_rows,
    is_auxiliary,
    is_signal,
    parse_quantities,
    parse_rate_column,
)
from faultsift.io.tables.table import Table, assign_time_column, load_table
from faultsift.io.timing import sequences
from faultsift.io.timing.axis import TimeAxis
from faultsift.io.timing.time_base import (
    Evidence,
    Segment,
    TimeBase,
    join_segments,
    merge_time_bases,
)
from faultsift.text import format_count, normalize_keyword

#: A headerless table within this row count and columns-per-row ratio has one channel per row.
_MAX_ROW_CHANNELS, _MIN_COLUMNS_PER_ROW = 16, 64
#: Numbers that replace a reading: SCPI's infinity and NaN, and loggers' -999, -6999, 9999.9 etc.
_MARKER = re.compile(r"-?(9\.91?e\+37|[67]?9{3,}(\.9+)?)")
_UNIT_COLUMNS = ("unit", "units", "uom", "engunits", "engineeringunits", "unitofmeasurement")


def load(path: Path, options: ReadOptions) -> FileContents:
    """Return the signals in delimited text, a workbook or a Parquet file."""
    table = parse_quantities(load_table(path, options), options)
    _check_time_signal(table, options)
    start_time = (table.time_axis and table.time_axis.start_time) or table.declared_time
    contents = FileContents(start_time=start_time)
    if options.layout is None and _has_channels_in_rows(table):
        contents.notes.append(
            "Each row was read as a channel. Use --layout rows if each is a recording, or "
            "--layout columns if each column is a channel."
        )
        frame = pd.DataFrame(table.frame.to_numpy(np.float64).T).rename(
            columns=lambda row: str(row + 1)
        )
        table = replace(table, frame=frame, physical_units={})
        table = assign_time_column(table, options)
    all_series = split_series(table, options)
    for series in all_series:
        contents.notes += series.notes
        contents.problems += series.problems
        _add_channels(contents, _sort_oldest_first(contents, series), options)
    _add_unsplit_columns(contents, table, all_series)
    contents.rpm = contents.find_steady_speed()
    return contents


def _add_unsplit_columns(contents: FileContents, table: Table, all_series: list[Table]) -> None:
    """Add the value columns that were split by sensor as auxiliary channels."""
    split_names = {name for part in all_series for name in part.series}
    unsplit = [
        Channel(name, column.to_numpy(np.float64), None, mixes_sensors=True)
        for name, column in table.series.items()
        if name not in split_names and is_auxiliary(table, name, column)
    ]
    axis = table.time_axis if unsplit else None
    time_bases = [axis.measure_time_base()] if axis else []
    time_bases += filter(None, [table.declared_rate])
    for channel in unsplit:
        contents.add_auxiliary_channel(channel, time_bases)


def _check_time_signal(table: Table, options: ReadOptions) -> None:
    """Raise `ReadError` if the rows of `table` are not the samples of a time signal."""
    for position, (name, column) in enumerate(table.series.items()):
        if has_lists(column):
            raise ReadError(
                f"{table.path}: each cell of column {name!r} is a list of numbers. If each is a "
                "recording, use --layout rows and --rate."
            )
        is_first = position == 0 or (
            position == 1 and table.frame.columns[0] in table.counter_columns
        )
        if (
            is_first
            and not options.time_column
            and column.dtype.kind in "iuf"
            and names.is_frequency_name(name, table.physical_units.get(name))
            and len(column) > 3
            and (np.diff(column.to_numpy()[:2000]) > 0).all()
        ):
            raise ReadError(
                f"{table.path} contains a spectrum: its axis is the column {name!r}. "
                "Export the time signal instead."
            )


def _sort_oldest_first(contents: FileContents, table: Table) -> Table:
    """Reverse the rows of `table` if its newest row comes first, as in many historians' exports."""
    axis = table.time_axis
    if not (axis and axis.elapsed[-1] < 0 and sequences.is_mostly_increasing(-axis.elapsed[:2000])):
        return table
    contents.notes.append("The newest row comes first, so the row order was reversed.")
    if axis.start_time:
        contents.start_time = axis.start_time + timedelta(seconds=axis.elapsed[-1])
    return replace(
        table, frame=table.frame[::-1], time_axis=replace(axis, elapsed=axis.elapsed[::-1])
    )


def _add_channels(contents: FileContents, table: Table, options: ReadOptions) -> None:
    """Add the signals that share the times of `table`."""
    signals: dict[str, Floats] = {}
    declared_rates, shared_unit = [table.declared_rate] if table.declared_rate else [], None
    for name, column in table.series.items():
        if name == table.time_column:
            continue
        if rate := parse_rate_column(name, column):
            declared_rates.append(rate)
        elif is_signal(table, name, column, options):
            signals[name] = _mask_markers(contents, name, column.to_numpy(dtype=np.float64))
            continue
        elif normalize_keyword(name) in _UNIT_COLUMNS and column.nunique() == 1:
            shared_unit = str(column.iloc[0]) if parse_physical_unit(str(column.iloc[0])) else None
        elif message := describe_unparsed_readings(name, column):
            contents.problems.append(Problem(ProblemKind.NON_NUMERIC_CELLS, message))
        contents.non_signals.append(name)
    if not signals:
        return
    # If only the last row lacks its last cell, its other cells may be truncated too.
    last = signals[next(reversed(signals))]
    is_truncated = len(last) > 1 and np.isnan(last[-1]) and not np.isnan(last[:-1]).any()
    row_count = len(last) - is_truncated
    axis = table.time_axis or _get_counter_axis(table)
    time_bases = (
        [replace(axis, elapsed=axis.elapsed[:row_count]).measure_time_base()] if axis else []
    )
    if table.skipped_rows:
        declared_rates = [
            *declared_rates[bool(table.declared_rate) :],
            _join_runs(table, row_count, has_times=bool(table.time_axis)),
        ]
    for name, samples in signals.items():
        unit = table.physical_units.get(name) or (shared_unit if len(signals) == 1 else None)
        if axis and (rows := find_sparse_rows(samples)) is not None:
            time_base = replace(axis, elapsed=axis.elapsed[rows]).measure_time_base()
            contents.add_channel(name, samples[rows], [time_base], unit)
        else:
            contents.add_channel(
                name, to_native_array(samples[:row_count]), time_bases + declared_rates, unit
            )
    for name, column in table.series.items():
        if name not in signals and is_auxiliary(table, name, column):
            samples, unit = column.to_numpy(np.float64)[:row_count], table.physical_units.get(name)
            channel = Channel(name, samples, None, unit)
            contents.add_auxiliary_channel(channel, time_bases + declared_rates)
    if is_truncated:
        contents.record_truncation(row_count)


def _join_runs(table: Table, row_count: int, *, has_times: bool) -> TimeBase:
    """Return the declared timing of a table in which each appended run repeats the header."""
    declared = table.declared_rate or merge_time_bases([])
    starts, rates = {0: declared}, {}
    for position, cells in table.skipped_rows:
        if rate := find_declared_rate([" ".join(cells)], None):
            rates[position] = rate
        is_header = cells[:1] == [table.frame.columns[0]]
        if 0 < position < row_count and (is_header or position in rates):
            starts[position] = rates.get(position, declared)
    spans = pairwise([*starts, row_count])
    joined = join_segments([Segment(stop - start, starts[start], ()) for start, stop in spans])
    # Times show whether the runs adjoin.
    return replace(joined, gaps=(), problems=()) if has_times else joined


def _mask_markers(contents: FileContents, name: str, samples: Floats) -> Floats:
    """Return `samples` with NaN for each marker that is far outside the range of the others."""
    markers, others = [], samples
    while len(others) and (
        extremes := [
            value
            for value in (np.fmin.reduce(others), np.fmax.reduce(others))
            if _MARKER.fullmatch(f"{value:.6g}")
        ]
    ):
        markers += extremes
        others = others[~np.isin(others, extremes)]
    if not markers:
        return samples
    others = np.abs(others[np.isfinite(others)])
    limit = 10 * others.max() if len(np.unique(others[:1000])) > 2 else 1e37
    if not (is_marker := np.isin(samples, markers) & (np.abs(samples) > limit)).any():
        return samples
    message = (
        f"Column {name!r} has {format_count(int(is_marker.sum()), 'overrange marker')}, read as "
        f"missing. The first is in data row {is_marker.argmax() + 1}: {samples[is_marker][0]:g}."
    )
    contents.problems.append(Problem(ProblemKind.NON_NUMERIC_CELLS, message))
    return np.where(is_marker, np.nan, samples)


def _get_counter_axis(table: Table) -> TimeAxis | None:
    """Return the first column of sample numbers, whose jumps show lost samples."""
    for name in table.counter_columns:
        counts = sequences.unwrap_counter(table.frame[name].to_numpy())
        source = f"the sample numbers in column {name!r} (see --time-column)"
        return TimeAxis(counts, source, Evidence.PLACEHOLDER)
    return None


def _has_channels_in_rows(table: Table) -> bool:
    n_rows, n_columns = table.frame.shape
    is_wide = (
        not table.has_header
        and n_rows <= _MAX_ROW_CHANNELS
        and n_columns >= _MIN_COLUMNS_PER_ROW * n_rows
    )
    return is_wide and all(dtype.kind in "iuf" for dtype in table.frame.dtypes)
