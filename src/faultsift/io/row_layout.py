"""The ``rows`` layout: each row of a table is a recording, and each file is a channel."""

import re
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from faultsift.data import Channel, Floats, Recording
from faultsift.errors import InputError, ReadError
from faultsift.io import limits, names
from faultsift.io.annotations import parse_annotations, read_row_labels
from faultsift.io.channel_selection import match_channel_names
from faultsift.io.directory import list_files
from faultsift.io.formats import is_recording_format, load_matrix
from faultsift.io.manifest import get_role
from faultsift.io.options import ReadOptions
from faultsift.io.source import FileSource, SourceList
from faultsift.io.tables.columns import has_lists
from faultsift.io.tables.table import Table, read_table
from faultsift.text import format_count, format_list

#: The shortest row that is a recording.
MIN_ROW_SAMPLES = 15
_DEFAULT_RATE_NOTE = (
    "No rate is given, so time is counted in samples, as at 1 Hz. Set it with --rate."
)


class _RowFile(NamedTuple):
    """One channel of several recordings."""

    name: str
    #: Shape (n_recordings, n_samples). Shorter rows are padded with NaN.
    samples: Floats
    #: The columns that are not samples. ``None`` for an array file.
    metadata: Table | None


def read_rows(
    data: Path | Table, options: ReadOptions, labels_path: Path | None
) -> SourceList[FileSource | Recording]:
    """Return one recording per row of a table, or of the tables in a directory.

    The files of one directory are channels that cover the same time span, so `options.rate_hz` is
    the rate of the longest rows. Subdirectories give the label and the unit.
    """
    if options.pattern:
        raise InputError("--pattern reads file names, but --layout rows has a recording per row.")
    own_options = replace(options, label=None, unit=None) if labels_path else options
    root = data if isinstance(data, Path) else data.path
    paths, groups = [], []
    if isinstance(data, Path) and data.is_dir():
        if not (paths := list_files(data, labels_path)):
            raise ReadError(f"{data} contains no tables. Add one file per channel.")
        for directory, group in groupby(
            sorted(paths, key=lambda path: path.parent), lambda path: path.parent
        ):
            label, unit = (*directory.relative_to(root).parts, None, None)[:2]
            source = FileSource(directory, str(directory), label, unit, options=options)
            groups.append((source, _read_channel_files(directory, list(group), own_options)))
    else:
        groups.append((FileSource.from_path(root, options), [_read_row_file(data, own_options)]))
    counts = [len(files[0].samples) for _, files in groups]
    labels = iter(read_row_labels(labels_path, sum(counts), options) if labels_path else ())
    recordings = []
    for (source, files), count in zip(groups, counts, strict=True):
        tables = (file.metadata for file in files if file.metadata and file.metadata.frame.shape[1])
        table = next(tables, None)
        own_annotations = (
            parse_annotations(table, replace(own_options, labels=None)) if table else []
        )
        for index in range(count):
            row_source = replace(source, name=f"{source.name}:{index + 1}")
            for annotation in filter(
                None, (*own_annotations[index : index + 1], next(labels, None))
            ):
                row_source = row_source.override_metadata(annotation)
            recordings.append(_build_recording(row_source, files, index))
    warnings = [_DEFAULT_RATE_NOTE] * any(_DEFAULT_RATE_NOTE in item.notes for item in recordings)
    warnings += [
        f"{file.metadata.path}: {problem}"
        for _, files in groups
        for file in files
        if file.metadata
        for problem in file.metadata.problems
    ]
    return SourceList(recordings, warnings, [*paths, *filter(None, [labels_path])])


def has_samples_in_rows(table: Table) -> bool:
    """Return whether the numeric columns of `table` look like consecutive samples of one sensor."""
    frame = table.frame.iloc[:500].select_dtypes("number")
    stems = [name.rstrip("0123456789. ") for name in frame]
    stem = max(set(stems[:50]), key=stems.count, default="")
    if stems.count(stem) < max(MIN_ROW_SAMPLES, len(stems) - 3):
        return False
    levels = frame.abs().mean().to_numpy()
    return bool(np.mean(np.abs(np.diff(levels)) < 0.2 * levels[1:]) > 0.8)


def _read_channel_files(directory: Path, paths: list[Path], options: ReadOptions) -> list[_RowFile]:
    limits.check_limit(directory, len(paths), limits.MAX_CHANNELS, "channels")
    if options.channel and len(paths) > 1:
        stems = list(map(_get_channel_name, paths))
        selection = ";".join(filter(None, (options.channel, options.tacho)))
        paths = [paths[index] for index in match_channel_names(directory, stems, selection)]
    files = [_read_row_file(path, options, is_only_file=len(paths) == 1) for path in paths]
    if len({len(file.samples) for file in files}) > 1:
        counts = (f"{file.name} has {len(file.samples):,}" for file in files)
        raise ReadError(
            f"{directory}: with --layout rows each file is a channel, with one row per recording, "
            f"but the row counts differ: {format_list(counts, 20)}. Select files with --channel."
        )
    return files


def _read_row_file(data: Path | Table, options: ReadOptions, is_only_file: bool = True) -> _RowFile:
    path = data if isinstance(data, Path) else data.path
    if isinstance(data, Path) and is_recording_format(data):
        samples, metadata = load_matrix(data, options), None
    else:
        table = read_table(data, encoding=options.encoding) if isinstance(data, Path) else data
        aliases = {str(key): table.find_column(key) for key in (options.label, options.unit) if key}
        other_columns = [
            name
            for name, dtype in table.frame.dtypes.items()
            if dtype.kind not in "iuf"
            or name in aliases.values()
            or (table.has_header and _is_metadata_column(table, name))
        ]
        samples = table.frame.drop(columns=other_columns).to_numpy(np.float64)
        if list_columns := [name for name in other_columns if has_lists(table.frame[name])]:
            name = table.find_column(options.channel or list_columns[0])
            samples = _stack_lists(table.frame[name])
            other_columns = [name for name in table.frame if name not in list_columns]
            if len(list_columns) > 1 and not options.channel:
                raise ReadError(
                    f"{path} has waveforms in {format_list(list_columns)}. Use --channel."
                )
        metadata = replace(table, frame=table.frame[other_columns], column_aliases=aliases)
    if samples.shape[1] < MIN_ROW_SAMPLES:
        raise ReadError(
            f"{path} has {format_count(samples.shape[1], 'sample')} per row, but --layout rows "
            f"needs at least {MIN_ROW_SAMPLES}. "
            + ("Omit --layout." if is_only_file else "If it has the labels, pass it as --labels.")
        )
    return _RowFile(_get_channel_name(path), np.ascontiguousarray(samples), metadata)


def _stack_lists(column: pd.Series) -> Floats:
    rows = [
        re.findall(r"[^\s,;|()\[\]{}]+", cell) if isinstance(cell, str) else np.atleast_1d(cell)
        for cell in column
    ]
    return pd.DataFrame(rows).apply(pd.to_numeric, errors="coerce").to_numpy(np.float64)


def _is_metadata_column(table: Table, name: str) -> bool:
    is_named = get_role(name) or names.is_label_name(name) or names.is_time_name(name)
    return bool(is_named) or name in table.counter_columns


def _get_channel_name(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def _build_recording(source: FileSource, files: list[_RowFile], index: int) -> Recording:
    widths = [file.samples.shape[1] for file in files]
    rate_hz = source.options.rate_hz
    duration = max(widths) / rate_hz if rate_hz else max(widths)
    channels = []
    for file, width in zip(files, widths, strict=True):
        row = file.samples[index]
        if np.isnan(row[-1]):
            row = row[: np.flatnonzero(~np.isnan(row)).max(initial=0) + 1]
        channels.append(Channel(file.name, row, float(f"{width / duration:.12g}")))
    notes = ("Each row is a recording.", *(() if rate_hz else (_DEFAULT_RATE_NOTE,)))
    recording = Recording(
        tuple(channels), notes=notes, channels_selected=bool(source.options.channel)
    )
    return source.attach_metadata(recording)
