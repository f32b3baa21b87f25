"""ASAM MDF files of versions 2 to 4, read with asammdf. The file's conversions are applied."""

import logging
import traceback
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from faultsift.extras import import_extra
from faultsift.io import limits, names
from faultsift.io.formats.contents import FileContents, to_native_array
from faultsift.io.library_output import capture_log_warnings
from faultsift.io.options import ReadOptions
from faultsift.io.timing.axis import interpret_times
from faultsift.io.timing.time_base import Evidence, TimeBase

#: The ``sync_type`` of a master channel in seconds. The others are angle, distance and index.
_SYNC_TYPE_TIME = 1


def load(path: Path, options: ReadOptions) -> FileContents:
    """Return the numeric channels, each with the times of its group. Invalid samples are NaN."""
    asammdf = import_extra("asammdf", extra="mdf", purpose=f"Reading {path}")
    contents = FileContents()
    with (
        capture_log_warnings([logging.getLogger("asammdf")]) as messages,
        path.open("rb") as stream,
        _open_mdf(asammdf, stream) as file,
    ):
        counts = [(len(group.channels), group.channel_group.cycles_nr) for group in file.groups]
        limits.check_limit(
            path, sum(count - 1 for count, _ in counts), limits.MAX_CHANNELS, "channels"
        )
        limits.check_unpacked_size(path, sum(8 * count * length for count, length in counts))
        for group_index in range(len(file.groups)):
            _add_group(contents, file, group_index, options)
        if file.header.start_time.year > 1980:
            contents.start_time = file.header.start_time
    contents.record_library_warnings("asammdf", messages)
    return contents


def _open_mdf(asammdf: Any, stream: BinaryIO) -> Any:
    try:
        return asammdf.MDF(stream, process_bus_logging=False)
    except Exception as error:
        # The finalizer of a partly constructed reader would print a traceback from `close`.
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if type(reader := frame.f_locals.get("self")).__name__ in ("MDF2", "MDF3", "MDF4"):
                vars(reader)["close"] = lambda: None
        raise


def _add_group(contents: FileContents, file: Any, group_index: int, options: ReadOptions) -> None:
    group, master_index = file.groups[group_index], file.masters_db.get(group_index)
    time_base = TimeBase(
        None, source="a master channel that is not time", evidence=Evidence.PLACEHOLDER
    )
    times = file.get_master(group_index)
    if master_index is not None and len(times):
        master = group.channels[master_index]
        if getattr(master, "sync_type", _SYNC_TYPE_TIME) == _SYNC_TYPE_TIME:
            source = f"the master channel {master.name!r}"
            time_base = interpret_times(times, source, "s", options.time_unit).measure_time_base()
    for index, channel in enumerate(group.channels):
        if index == master_index:
            continue
        signal = file.get(group=group_index, index=index, ignore_invalidation_bits=True)
        samples = signal.samples
        is_numeric = samples.ndim == 1 and samples.dtype.kind in "iuf" and len(samples)
        if not is_numeric or names.is_metadata_name(channel.name, samples.dtype.kind != "f"):
            contents.non_signals.append(channel.name)
            continue
        if signal.invalidation_bits is not None:
            samples = np.where(signal.invalidation_bits, np.nan, samples)
        contents.add_channel(channel.name, to_native_array(samples), [time_base], signal.unit)
    if len(times) < group.channel_group.cycles_nr:
        contents.record_truncation(len(times), group.channel_group.cycles_nr)
