"""The input types that the public functions accept, and their conversion to sources or tables."""

import logging
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faultsift.data import Recording
from faultsift.data.quality import MAX_LOG_RATE_HZ
from faultsift.errors import InputError, ReadError
from faultsift.files import PathLike
from faultsift.io.annotations import find_labels_file
from faultsift.io.channel_selection import select_channels
from faultsift.io.dispatch import RecordingSource as RecordingSource
from faultsift.io.dispatch import annotate_sources, annotate_table, open_data
from faultsift.io.dispatch import parse_read_options as parse_read_options
from faultsift.io.formats import is_recording_format
from faultsift.io.formats.contents import FileContents
from faultsift.io.manifest import is_manifest
from faultsift.io.names import is_label_name
from faultsift.io.options import DataOptions as DataOptions
from faultsift.io.options import ReadOptions
from faultsift.io.source import FileSource, SourceList
from faultsift.io.timing.time_base import TimeBase

if TYPE_CHECKING:
    from pandas import DataFrame

    from faultsift.io.tables.table import Table

type DataInput = (
    PathLike | DataFrame | Table | RecordingSource | Iterable[RecordingSource | PathLike]
)
type OpenedInput = list[RecordingSource] | Table


def open_input(data: DataInput, options: ReadOptions) -> SourceList[RecordingSource] | Table:
    """Resolve `data` to a `SourceList` of recordings, or to a table."""
    if isinstance(data, str | os.PathLike):
        opened = open_data(data, options)
        if isinstance(opened, list) or not _is_waveform(opened, options):
            return opened
        data = [data]
    if isinstance(data, FileSource | Recording):
        data = [data]
    elif hasattr(data, "columns") or hasattr(data, "frame"):
        if options.layout != "rows":
            return open_table_input(data, options)
        from faultsift.io.row_layout import read_rows

        table = open_table_input(data, replace(options, labels=None))
        return read_rows(table, options, find_labels_file(None, options))
    items = data if isinstance(data, Iterable) else ()
    sources = [
        FileSource.from_path(item, options) if isinstance(item, str | os.PathLike) else item
        for item in items
    ]
    if not sources or not all(isinstance(source, FileSource | Recording) for source in sources):
        raise InputError(
            "data must be a directory, a manifest, a table, a data frame, or a list of paths or "
            "Recording objects."
        )
    if len(files := [item for item in sources if isinstance(item, FileSource)]) == len(sources):
        return annotate_sources(SourceList(files), None, options)
    if options.labels or options.pattern:
        raise InputError("labels and pattern apply to files. Set the fields of a Recording.")
    return SourceList(
        apply_read_options(source, options) if isinstance(source, Recording) else source
        for source in sources
    )


def list_sources(data: Any, options: ReadOptions) -> SourceList[RecordingSource]:
    """Return the recordings of `data`, or of each item of a list. A table file is a recording.

    The warnings about the input as a whole are logged.
    """
    inputs: list[Any] = []
    for item in data if isinstance(data, list | tuple) else [data]:
        is_path = isinstance(item, str | os.PathLike)
        if is_path and not os.path.exists(item):  # noqa: PTH110 (never raises)
            raise ReadError(f"{item}: there is no such file or directory. Check the path.")
        if not is_path or is_data_set(item, options):
            inputs.append(item)
        elif inputs and type(inputs[-1]) is SourceList:  # Consecutive files share one labels table.
            inputs[-1].append(item)
        else:
            inputs.append(SourceList([item]))
    sources: SourceList[RecordingSource] = SourceList([])
    for item in inputs:
        opened = open_input(item, options)
        if not isinstance(opened, list):
            raise InputError(f"{opened.path} is a table of features, but recordings are expected.")
        sources += opened
        sources.warnings += opened.warnings
        sources.extra_paths += opened.extra_paths
    for warning in sources.warnings:
        logging.getLogger("faultsift").warning("Warning: %s", warning)
    return sources


def is_data_set(path: PathLike, options: ReadOptions) -> bool:
    """Return whether `path` has several recordings: a directory, a manifest or a table of rows."""
    return options.layout == "rows" or Path(path).is_dir() or is_manifest(path, options.encoding)


def open_table_input(data: Any, options: ReadOptions) -> Table:
    """Convert `data`, a path, data frame or table, to a `Table`."""
    from faultsift.io.tables.table import Table, load_table, table_from_frame

    if isinstance(data, str | os.PathLike):
        if is_recording_format(Path(data)):
            raise InputError(f"{data} is a recording, but this model reads the rows of a table.")
        data = load_table(Path(data), options)
    return annotate_table(
        data if isinstance(data, Table) else table_from_frame(data, options=options), options
    )


def apply_read_options(recording: Recording, options: ReadOptions) -> Recording:
    """Select the channels of an in-memory `recording`, and fill in its missing metadata."""
    if options == ReadOptions() and not recording.tacho:
        return recording
    if options.channel:
        tacho = recording.tacho or options.tacho
        recording = select_channels(recording, ";".join(filter(None, (options.channel, tacho))))
    source = FileSource(
        Path(recording.name),
        recording.name,
        recording.label,
        recording.unit,
        recording.conditions,
        options,
    )
    contents = FileContents()
    for channel in recording.channels:
        time_base = TimeBase(channel.rate_hz, gaps=channel.gaps, source="its rate_hz")
        contents.add_channel(channel.name, channel.samples, [time_base], channel.physical_unit)
    channels = contents.resolve_rates(source.path, contents.channels, options.rate_hz)
    return source.attach_metadata(replace(recording, channels=tuple(channels)))


def get_input_warnings(opened: OpenedInput) -> list[str]:
    """Return the warnings about a set of recordings as a whole, such as skipped files."""
    return opened.warnings if isinstance(opened, SourceList) else []


def list_input_files(data: DataInput, opened: OpenedInput) -> list[Path]:
    """Return every input file, so that callers can refuse to overwrite one."""
    input_paths = [Path(data)] if isinstance(data, str | os.PathLike) else []
    if not isinstance(opened, list):
        return input_paths + list(opened.extra_paths)
    input_paths += opened.extra_paths if isinstance(opened, SourceList) else ()
    return input_paths + [
        path for source in opened if isinstance(source, FileSource) for path in source.paths
    ]


def _is_waveform(table: Table, options: ReadOptions) -> bool:
    """Return whether `table` is one recording: unlabelled, with a rate above `MAX_LOG_RATE_HZ`."""
    if options.label or any(map(is_label_name, table.frame.columns)):
        return False
    rate_hz = options.rate_hz or (table.declared_rate and table.declared_rate.rate_hz)
    if not rate_hz and table.times is not None and table.times[-1] > 0:
        rate_hz = (len(table.times) - 1) / table.times[-1]
    return bool(rate_hz and rate_hz > MAX_LOG_RATE_HZ)
