"""`Table`, read from delimited text, a workbook, Parquet or a data frame."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from faultsift.csv_output import unescape_formula
from faultsift.data import Floats
from faultsift.data.problems import Problem
from faultsift.errors import InputError, ReadError
from faultsift.extras import import_extra
from faultsift.files import PathLike
from faultsift.io import limits, names
from faultsift.io.options import DEFAULT_ENCODING, ReadOptions
from faultsift.io.read_errors import translate_read_errors
from faultsift.io.tables.clock_parts import Columns
from faultsift.io.tables.columns import (
    SkippedRow,
    infer_column_type,
    make_row_width_error,
    parse_rows,
)
from faultsift.io.tables.dialect import SETTINGS_ROWS, TableDialect
from faultsift.io.tables.text_stream import PARQUET_SUFFIXES, open_table
from faultsift.io.tables.time_columns import (
    TimeColumn,
    find_counter_columns,
    find_time_column,
    read_time_column,
)
from faultsift.io.timing.axis import TimeAxis
from faultsift.io.timing.sequences import is_counter, is_mostly_increasing
from faultsift.io.timing.time_base import TimeBase
from faultsift.text import clean_text, format_list, format_suggestion

_DATA_FRAME_PATH = Path("the data frame")


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns, with the metadata inferred while parsing them."""

    path: Path
    #: Numeric and text columns, with NaN for missing values. Unnamed columns are "1", "2", ...
    frame: pd.DataFrame
    has_header: bool
    time_column: str | None = None
    time_axis: TimeAxis | None = None
    #: How the file was parsed.
    notes: tuple[str, ...] = ()
    #: Defects of the file, such as text in a numeric column.
    problems: tuple[Problem, ...] = ()
    #: Row numbers and further parts of the time. Like the time column, they are no measurements.
    counter_columns: tuple[str, ...] = ()
    physical_units: Mapping[str, str] = field(default_factory=dict)
    #: The sampling rate and the start time that the preamble declares.
    declared_rate: TimeBase | None = None
    declared_time: datetime | None = None
    skipped_rows: tuple[SkippedRow, ...] = ()
    #: Other keys for columns, such as the ``label`` option for a column of the ``labels`` table.
    column_aliases: Mapping[str, str] = field(default_factory=dict)
    #: Other files that columns were joined from.
    extra_paths: tuple[Path, ...] = ()

    @cached_property
    def series(self) -> Columns:
        """The columns by name. Each access through `frame` would construct a new series."""
        return dict(self.frame.items())

    @property
    def times(self) -> Floats | None:
        """Seconds since the first row. ``None`` without a time column or its unit."""
        return self.time_axis.seconds if self.time_axis else None

    def find_column(self, key: str | int) -> str:
        """Resolve `key`, a case-insensitive name, 1-based number or ``last``, to a column name."""
        if str(key) in self.column_aliases:
            return self.column_aliases[str(key)]
        columns: list[str] = list(self.frame.columns)
        requested = clean_text(key)
        for normalize in (str, str.casefold, lambda name: names.split_unit(name)[0].casefold()):
            matches = [name for name in columns if normalize(name) == normalize(requested)]
            if len(matches) == 1:
                return matches[0]
            if matches:
                raise InputError(
                    f"{self.path}: {key!r} may mean {format_list(matches)}. Give the exact name."
                )
        if requested.casefold() == "last":
            return columns[-1]
        if requested.isdecimal() and len(requested) < 10 and 1 <= int(requested) <= len(columns):
            return columns[int(requested) - 1]
        hint = " It has no header. Give"
        if self.has_header:
            suggestion = format_suggestion(key, columns)
            hint = f"{suggestion} Its columns are {format_list(columns, 20)}. Give a name,"
        raise InputError(
            f"{self.path} has no column {key!r}.{hint} a number from 1 to {len(columns)} or 'last'."
        )


def read_table(path: PathLike, *, encoding: str = DEFAULT_ENCODING) -> Table:
    """Read the table in delimited text, a workbook or a Parquet file.

    Raises
    ------
    ReadError
        If the file is missing, damaged or ambiguous, exceeds a limit, or has no rows.
    """
    return load_table(Path(path), ReadOptions(encoding=encoding))


def load_table(path: Path, options: ReadOptions) -> Table:
    """Do as `read_table`, with the encoding, time column and time unit of `options`."""
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return table_from_frame(_read_parquet(path), path, options)
    with open_table(path, options.encoding) as (stream, dialect):
        frame, skipped_rows = parse_rows(path, stream, dialect)
        _check_rows(path, frame)
        frame, titles = _name_columns(path, frame, dialect)
        return _build_table(path, frame, titles, dialect, skipped_rows, options)


def table_from_frame(
    frame: pd.DataFrame, path: Path = _DATA_FRAME_PATH, options: ReadOptions | None = None
) -> Table:
    """Convert `frame` to a `Table`. A time index or a named index becomes a column."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Expected a pandas DataFrame, got {type(frame).__name__}.")
    has_time_index = frame.index.dtype.kind in "Mm"
    if has_time_index and frame.index.name is None:
        frame = frame.rename_axis("time")
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    has_default_names = list(frame.columns) == list(range(frame.shape[1]))
    header = None if has_default_names else tuple(map(clean_text, frame.columns))
    columns = {
        index: column.astype(float)
        if column.dtype.kind in "iuf" and pd.api.types.is_extension_array_dtype(column)
        else column
        for index, (_, column) in enumerate(frame.items())
    }
    dialect = TableDialect("", ".", 0, len(columns), header)
    return _build_table(
        path, pd.DataFrame(columns, copy=False), header or (), dialect, [], options or ReadOptions()
    )


def read_parquet_column_names(path: Path) -> list[str]:
    """Return the names of a Parquet file's columns, without reading its rows."""
    with _open_parquet(path) as file:
        return list(file.schema_arrow.names)


@contextmanager
def _open_parquet(path: Path) -> Iterator[Any]:
    parquet = import_extra("pyarrow.parquet", extra="parquet", purpose=f"Reading {path}")
    with translate_read_errors(path, "a Parquet file"), parquet.ParquetFile(path) as file:
        yield file


def _read_parquet(path: Path) -> pd.DataFrame:
    with _open_parquet(path) as file:
        limits.check_limit(path, file.metadata.num_columns, limits.MAX_COLUMNS, "columns")
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        row_group_bytes = sum(group.total_byte_size for group in groups)
        cell_count = file.metadata.num_rows * file.metadata.num_columns
        limits.check_unpacked_size(path, max(row_group_bytes, 8 * cell_count))
        return file.read().to_pandas()


def _check_rows(path: Path, frame: pd.DataFrame) -> None:
    if frame.empty:
        raise ReadError(f"{path} has no rows of data. Check that it is the right file.")


def _name_columns(
    path: Path, frame: pd.DataFrame, dialect: TableDialect
) -> tuple[pd.DataFrame, Sequence[str]]:
    """Drop empty columns caused by extra separators, and reject rows wider than the header."""
    titles = dict(enumerate(dialect.header or ()))
    kept_indices = [
        index
        for index in range(frame.shape[1])
        if titles.get(index) or not pd.isna(frame.iat[-1, index]) or frame[index].notna().any()
    ]
    if not dialect.header and kept_indices:  # An empty inner column keeps its number.
        if len(frame) > 2 * SETTINGS_ROWS and pd.isna(frame.iat[-1, kept_indices[0]]):
            is_filled = frame.iloc[SETTINGS_ROWS:].notna().any()
            if not is_filled[kept_indices[0]] and is_filled.any():
                kept_indices = list(frame.columns[is_filled])
                frame = frame[kept_indices].reindex(columns=frame.columns)
        kept_indices = list(range(kept_indices[0], kept_indices[-1] + 1))
    for index in kept_indices:
        if titles and index >= len(titles) and frame[index].isna().mean() > 0.5:
            raise make_row_width_error(path, f"data row {frame[index].notna().argmax() + 1}")
    frame = frame[kept_indices] if len(kept_indices) < frame.shape[1] else frame
    return frame, [titles.get(index, "") for index in kept_indices]


def _build_table(
    path: Path,
    frame: pd.DataFrame,
    titles: Sequence[str],
    dialect: TableDialect,
    skipped_rows: list[SkippedRow],
    options: ReadOptions,
) -> Table:
    _check_rows(path, frame)
    limits.check_limit(path, frame.shape[1], limits.MAX_COLUMNS, "columns")
    titles = titles or [""] * frame.shape[1]
    prefix = "column " * any(title.isdecimal() for title in titles)
    column_names = names.deduplicate_names(
        [unescape_formula(title) or f"{prefix}{index + 1}" for index, title in enumerate(titles)]
    )
    columns, units, problems, is_converted = {}, {}, [], False
    for name, title, (index, column) in zip(column_names, titles, frame.items(), strict=True):
        columns[name], problem = infer_column_type(path, name, column, dialect)
        is_converted |= columns[name] is not column
        problems += [problem] if problem else []
        unit = "".join(dialect.physical_units[index : index + 1]).strip("-")
        unit = unit or names.split_unit(title)[1] or ""
        if dialect.axis_unit and name == column_names[0] and column.dtype.kind in "iuf":
            values = column.to_numpy()
            is_row_number = names.parse_time_unit(dialect.axis_unit) and is_counter(values)
            unit = unit or dialect.axis_unit * (is_mostly_increasing(values) and not is_row_number)
        if unit and ": " not in unit:  # Brackets may hold a note, such as "S/N: 12".
            units[name] = unit
    examples = format_list(repr(cell) for row in skipped_rows[:3] for cell in row.cells[:1])
    notes = [f"{len(skipped_rows)} non-data rows were skipped: {examples}."] * bool(skipped_rows)
    table = Table(
        path=path,
        frame=pd.DataFrame(columns, copy=False)
        if is_converted
        else frame.set_axis(column_names, axis=1),
        has_header=dialect.header is not None,
        notes=(*dialect.notes, *notes),
        problems=tuple(problems),
        physical_units=units,
        declared_rate=dialect.declared_rate,
        declared_time=dialect.declared_time,
        skipped_rows=tuple(skipped_rows),
    )
    return assign_time_column(_cache_series(table, columns), options)


def _cache_series(table: Table, columns: Columns) -> Table:
    """Return `table` with its `columns` as the cached value of `Table.series`."""
    vars(table)["series"] = columns
    return table


def assign_time_column(table: Table, options: ReadOptions) -> Table:
    """Return `table` with the time column that `options` names, or else the detected one."""
    columns, units = table.series, table.physical_units
    if options.time_column is None:
        times = find_time_column(columns, units, options.time_unit)
    elif options.time_column.casefold() == "none":
        times = TimeColumn()
    else:
        name = table.find_column(options.time_column)
        times = read_time_column(columns, name, units, options.time_unit)
        if times.axis is None:
            raise ReadError(f"{table.path}: {times.note}")
    table = replace(
        table,
        time_column=times.column,
        time_axis=times.axis,
        notes=(*table.notes, *filter(None, [times.note])),
        problems=(*table.problems, *times.problems),
        counter_columns=(*find_counter_columns(columns, times.column), *times.part_columns),
    )
    return _cache_series(table, columns)
