"""Dispatch of a DATA path to the reader for directories, manifests, recordings or tables."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from faultsift.checks import check_choice
from faultsift.data import Recording
from faultsift.data.problems import Problem, ProblemKind
from faultsift.errors import InputError
from faultsift.files import PathLike
from faultsift.io.annotations import apply_labels, apply_pattern, find_labels_file, join_labels
from faultsift.io.bearing_catalog import apply_bearing_catalog
from faultsift.io.directory import read_directory
from faultsift.io.formats import is_recording_format
from faultsift.io.manifest import MissingFilesError, is_manifest, read_manifest
from faultsift.io.options import DataOptions, ReadOptions
from faultsift.io.read_errors import translate_read_errors
from faultsift.io.source import FileSource, SourceList

if TYPE_CHECKING:
    from faultsift.io.tables.table import Table

#: A recording, on disk or in memory.
type RecordingSource = FileSource | Recording

#: A table with a ``file`` column and this many non-integer columns is a feature table.
_MIN_FEATURE_COLUMNS = 5


def parse_read_options(options: DataOptions) -> ReadOptions:
    """Validate the keyword arguments `options` and convert them to `ReadOptions`."""
    arguments: dict[str, Any] = dict(options)
    for name in arguments:
        check_choice("An option", name, DataOptions.__annotations__)
    parsed = ReadOptions(rate_hz=arguments.pop("rate", None), **arguments)
    if parsed.bearing and parsed.bearing_catalog:
        bearing = apply_bearing_catalog(parsed.bearing, parsed.bearing_catalog, parsed.encoding)
        return replace(parsed, bearing=bearing)
    return parsed


def read(path: PathLike, **options: Unpack[DataOptions]) -> Recording:
    """Read a recording from a file.

    Parameters
    ----------
    path : path
        Audio, MAT, HDF5, TDMS, MDF, UFF, LVM, NumPy, JSON, Parquet, a workbook or delimited text.
    rate : float, optional
        The sampling rate in Hz. If the file has none either, the channels' rate is ``None``.
    rpm : float, optional
        The shaft speed in revolutions per minute.
    channel : str, optional
        Case-insensitive names or globs, separated by ``;``. The default is every signal.
    bearing : str, optional
        A catalogue number such as ``6205``, or orders such as ``bpfo=3.585;bpfi=5.415``.
    encoding : str
        The encoding of a text file.
    time_column, time_unit : str, optional
        The column or variable with the sample times, and their unit, such as ``ms``.
    **options
        The other options of `train` that apply to one file, such as ``tacho`` or ``pattern``.

    Raises
    ------
    ReadError
        If the file is missing, damaged or ambiguous, exceeds a limit, or contradicts `rate`.
    UnusableSignalError
        If the file has no such `channel`.
    """
    read_options = parse_read_options(options)
    if read_options.layout == "rows":
        raise InputError("read returns one recording, but layout='rows' has one in each row.")
    return open_file(path, read_options).read()


def open_file(path: PathLike, options: ReadOptions, name: str | None = None) -> FileSource:
    """Return the source of one recording file, with the metadata from `options.pattern`."""
    source = FileSource(Path(path).absolute(), name or str(path), options=options)
    return apply_pattern([source], options.pattern)[0] if options.pattern else source


def open_data(
    path: PathLike, options: ReadOptions | None = None
) -> SourceList[RecordingSource] | Table:
    """Return the sources of a directory, manifest or recording file; otherwise return a table.

    Delimited text, a workbook or Parquet can contain either a recording or features, and is
    returned as a table unless `options.layout` is ``rows``. To read it as a recording, use
    `open_file`.
    """
    options = options or ReadOptions()
    labels_path = find_labels_file(path, options)
    if options.layout == "rows":
        from faultsift.io.row_layout import read_rows

        return read_rows(Path(path), options, labels_path)
    # With a table of labels, `label` and `unit` name its columns.
    own_options = replace(options, label=None, unit=None) if labels_path else options
    if os.path.isdir(path):  # noqa: PTH112 (never raises)
        sources = read_directory(Path(path), own_options, labels_path)
        return annotate_sources(sources, path, options, Path(path))
    if is_recording_format(Path(path)):
        with translate_read_errors(Path(path), "a recording"):
            opened: list[FileSource] | Table = [FileSource.from_path(path, options)]
    else:
        opened = _open_table_or_manifest(Path(path), own_options)
    if isinstance(opened, list):
        return annotate_sources(SourceList(opened), path, options)
    return annotate_table(opened, options)


def annotate_sources(
    sources: SourceList[FileSource],
    data: object,
    options: ReadOptions,
    directory: Path | None = None,
) -> SourceList[RecordingSource]:
    """Apply the ``pattern`` and ``labels`` options to `sources`, which were listed from `data`."""
    stages = [sources]
    if options.pattern:
        stages.append(apply_pattern(stages[-1], options.pattern, directory))
    if labels_path := find_labels_file(data, options):
        stages.append(apply_labels(stages[-1], labels_path, options))
    return SourceList(
        stages[-1],
        (warning for stage in stages for warning in stage.warnings),
        (path for stage in stages for path in stage.extra_paths),
    )


def annotate_table(table: Table, options: ReadOptions) -> Table:
    """Apply the ``labels`` option to a feature table, and report an ambiguous layout."""
    from faultsift.io.row_layout import has_samples_in_rows

    if options.layout is None and has_samples_in_rows(table):
        message = (
            "Each row was read as one case, and each column as a feature. If a row has consecutive "
            "samples of one sensor, use --layout rows; otherwise confirm with --layout columns."
        )
        problem = Problem(ProblemKind.AMBIGUOUS_LAYOUT, message)
        table = replace(table, problems=(*table.problems, problem))
    labels_path = find_labels_file(table.path, options)
    return join_labels(table, labels_path, options) if labels_path else table


def _open_table_or_manifest(path: Path, options: ReadOptions) -> list[FileSource] | Table:
    has_file_column = is_manifest(path, options.encoding)
    if has_file_column and options.label is None:
        return read_manifest(path, options)
    from faultsift.io.tables.table import load_table

    table = load_table(path, options)
    if not has_file_column:
        return table
    # With `options.label` set, this may be a feature table that records each row's source file.
    float_column_count = (table.frame.select_dtypes("float") % 1 > 0).any().sum()
    if float_column_count >= _MIN_FEATURE_COLUMNS:
        return table
    try:
        return read_manifest(path, options)
    except MissingFilesError:
        if float_column_count:
            return table
        raise
