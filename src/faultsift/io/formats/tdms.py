"""National Instruments TDMS files, read with npTDMS. The file's scaling is applied to samples."""

import threading
import weakref
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultsift.data import Channel
from faultsift.data.problems import Problem, ProblemKind
from faultsift.extras import import_extra
from faultsift.io import limits, names
from faultsift.io.formats.contents import (
    MAX_EAGER_SAMPLES,
    FileContents,
    FileSamples,
    to_native_array,
)
from faultsift.io.library_output import capture_log_warnings
from faultsift.io.options import ReadOptions
from faultsift.io.timing.axis import (
    TimeAxis,
    check_time_column,
    detect_time_vector,
    is_requested_time_column,
)
from faultsift.io.timing.time_base import Evidence, Segment, TimeBase, declare_step, join_segments

#: Relative error of a time step that was stored in single precision.
_STEP_ERROR = 1e-7
#: Size of a segment's lead-in, which contains its byte order and length.
_LEAD_IN_BYTES = 28
#: Software that takes each segment's start from the computer's clock is off by up to this.
_START_JITTER_SECONDS = 0.05
_TIMING_PROPERTIES = ("wf_increment", "wf_start_time", "wf_start_offset")
_UNIT_PROPERTIES = ("unit_string", "NI_UnitDescription", "Unit", "unit")


class _OpenFile:
    """A TDMS file kept open while its samples are in use: opening parses every segment header."""

    def __init__(self, path: Path) -> None:
        nptdms = import_extra("nptdms", extra="tdms", purpose=f"Reading {path}")
        self.loggers = tuple(nptdms.log.log_manager.loggers.values())
        #: For each channel path, the timing properties that change at each sample index.
        self.timing_changes: dict[str, dict[int, dict[str, Any]]] = {}
        record_timing = self._record_timing

        class TdmsFile(nptdms.TdmsFile):  # type: ignore[name-defined]
            # npTDMS keeps only the last value of a property, and has no public access to others.
            def _read_file(self, reader: Any, *arguments: Any, **keywords: Any) -> None:
                read = reader._read_segment_metadata
                reader._read_segment_metadata = partial(record_timing, reader, read, {})
                super()._read_file(reader, *arguments, **keywords)
                del reader._read_segment_metadata

        stream = path.open("rb")  # Given a path, npTDMS would trust a stale index file.
        weakref.finalize(self, stream.close)
        with capture_log_warnings(self.loggers) as self.warnings:
            self.file = TdmsFile(stream, read_metadata_only=True, keep_open=True)
        self._lock = threading.Lock()

    def read_slice(self, channel: Any, path: Path, start: int, stop: int) -> NDArray[Any]:
        with self._lock, capture_log_warnings(self.loggers):
            return to_native_array(channel.read_data(start, stop - start))

    def _record_timing(self, reader: Any, read: Any, latest: dict, *arguments: Any) -> Any:
        segment, properties = read(*arguments)
        for object_path, pairs in (properties or {}).items():
            timing = {
                name: value.as_datetime64() if hasattr(value, "as_datetime64") else value
                for name, value in pairs
                if name in _TIMING_PROPERTIES
            }
            previous = latest.get(object_path, {})
            if (current := previous | timing) != previous:
                metadata = reader.object_metadata.get(object_path)
                index = metadata.num_values if metadata and previous else 0
                self.timing_changes.setdefault(object_path, {})[index] = current
                latest[object_path] = current
        return segment, properties


def load(path: Path, options: ReadOptions) -> FileContents:
    """Return the waveforms, named ``group/channel`` if more than one group has any."""
    open_file = _OpenFile(path)
    channels = [channel for group in open_file.file.groups() for channel in group.channels()]
    limits.check_limit(path, len(channels), limits.MAX_CHANNELS, "channels")
    check_time_column(path, list(map(_get_full_name, channels)), options)
    contents = FileContents()
    signals, axes = _sort_channels(open_file, channels, contents, options)
    codes = [channel for channel in signals if _has_quality_codes(channel)]
    signals = [channel for channel in signals if channel not in codes]
    contents.non_signals += map(_get_full_name, codes)
    signal_groups = {channel.group_name for channel in signals}
    is_large = sum(map(len, signals)) > MAX_EAGER_SAMPLES
    for channel in (*signals, *codes):
        # A time channel applies to its own group, or to all if its group has no signal.
        time_bases = [
            time_base
            for (group, length), time_base in axes.items()
            if length == len(channel)
            and (group == channel.group_name or group not in signal_groups)
        ]
        declared = _read_declared_timing(
            open_file, channel, None if time_bases else options.time_unit
        )
        if (
            time_bases
            and declared
            and declared.rate_hz
            and time_bases[0].contradicts_rate(declared.rate_hz)
        ):
            message = (
                f"The file declares a rate of {declared.rate_hz:g} Hz, but its times give "
                f"{time_bases[0].rate_hz:g} Hz, which was used. See --time-column."
            )
            contents.problems += [Problem(ProblemKind.RATE_CONFLICT, message)] * (
                declared.rate_hz != 1
            )
            declared = None
        samples = FileSamples(path.absolute(), len(channel), partial(open_file.read_slice, channel))
        name = _get_full_name(channel) if len(signal_groups) > 1 else channel.name
        time_bases += filter(None, [declared])
        if channel in codes:
            contents.add_auxiliary_channel(Channel(name, samples, None), time_bases)
            continue
        contents.add_channel(
            name, samples if is_large else samples[:], time_bases, _get_unit(channel)
        )
        first_timing = open_file.timing_changes.get(channel.path, {}).get(0, {})
        if not contents.start_time and (seconds := _get_start_seconds(first_timing)) > 0:
            contents.start_time = datetime.fromtimestamp(seconds, UTC)
    if _is_truncated(path):
        contents.record_truncation(max(map(len, signals), default=0))
    else:
        contents.record_library_warnings("npTDMS", open_file.warnings)
    return contents


def _sort_channels(
    open_file: _OpenFile, channels: list[Any], contents: FileContents, options: ReadOptions
) -> tuple[list[Any], dict[tuple[str, int], TimeBase]]:
    """Return the signals, and the time channels by their group and length."""
    signals = []
    axes: dict[tuple[str, int], TimeBase] = {}
    for channel in channels:
        name = _get_full_name(channel)
        # The first use of `dtype` parses the scales. Without them, npTDMS returns raw counts.
        with capture_log_warnings(open_file.loggers) as scale_warnings:
            is_empty = channel.dtype.kind not in "iufM" or not len(channel)
        if scale_warnings:
            contents.record_library_warnings(
                "npTDMS", [f"{scale_warnings[0]}, so {name} was skipped"]
            )
        elif not is_empty and (axis := _read_time_channel(open_file, channel, options)):
            axes.setdefault((channel.group_name, len(channel)), axis.measure_time_base())
            contents.start_time = contents.start_time or axis.start_time
        elif not is_empty and _is_signal(channel):
            signals.append(channel)
        else:
            contents.non_signals.append(name + " (a spectrum)" * _is_spectrum(channel.properties))
    return signals, axes


def _is_truncated(path: Path) -> bool:
    """Return whether the last segment is incomplete. npTDMS misses truncation in its header."""
    size, offset = path.stat().st_size, 0
    with path.open("rb") as stream:
        while offset + _LEAD_IN_BYTES <= size:
            stream.seek(offset)
            lead_in = stream.read(_LEAD_IN_BYTES)
            offset += _LEAD_IN_BYTES + int.from_bytes(
                lead_in[12:20], "big" if lead_in[4] & 64 else "little"
            )
    return offset != size


def _get_full_name(channel: Any) -> str:
    return f"{channel.group_name}/{channel.name}"


def _get_unit(channel: Any) -> str | None:
    return next(
        filter(None, (str(channel.properties.get(key, "")) for key in _UNIT_PROPERTIES)), None
    )


def _read_time_channel(open_file: _OpenFile, channel: Any, options: ReadOptions) -> TimeAxis | None:
    if options.time_column:
        if not is_requested_time_column(_get_full_name(channel), options):
            return None
        options = replace(options, time_column=channel.name)
    elif (
        channel.dtype.kind != "M"
        and not names.is_possible_time_name(channel.name)
        and not names.is_time_name(channel.name)
    ):
        return None
    with capture_log_warnings(open_file.loggers):
        return detect_time_vector(channel.name, channel[:], _get_unit(channel), options)


def _is_signal(channel: Any) -> bool:
    return (
        channel.dtype.kind in "iuf"
        and not channel.properties.get("DecimationLevel")  # A decimated copy for plotting.
        and not _is_spectrum(channel.properties)
        and not names.is_label_name(channel.name)
        and not names.is_counter_name(channel.name)
    )


def _has_quality_codes(channel: Any) -> bool:
    return channel.dtype.kind != "f" and names.is_quality_name(channel.name)


def _is_spectrum(properties: Mapping[str, Any]) -> bool:
    axis, unit = (str(properties.get(key, "")) for key in ("wf_xname", "wf_xunit_string"))
    return axis.casefold().startswith("freq") or bool(names.parse_rate_unit(unit))


def _get_start_seconds(timing: Mapping[str, Any]) -> float:
    """Return the Unix time of a waveform. It is negative if unset: LabVIEW counts from 1904."""
    start = timing.get("wf_start_time")
    start = start if isinstance(start, np.datetime64) else np.datetime64("1904-01-01")
    offset = timing.get("wf_start_offset")
    seconds = (start - np.datetime64("1970-01-01")) / np.timedelta64(1, "s")
    return float(seconds) + (float(offset) if isinstance(offset, Real) else 0.0)


def _read_declared_timing(
    open_file: _OpenFile, channel: Any, time_unit: str | None
) -> TimeBase | None:
    """Return the waveform timing of `channel`, or else a rate property of it, its group or file."""
    unit = str(channel.properties.get("wf_xunit_string", "")) or None
    changes = open_file.timing_changes.get(channel.path, {})
    segments = []
    for start, stop in pairwise([*changes, len(channel)]):
        if isinstance(step := changes[start].get("wf_increment"), Real) and stop > start:
            time_base = declare_step(float(step), unit, _STEP_ERROR, "wf_increment", time_unit)
            seconds = _get_start_seconds(changes[start])
            if step == 1 and not time_base.rate_hz and seconds > 0:
                source = "wf_increment of 1, which may be the default"
                time_base = TimeBase(1.0, source=source, evidence=Evidence.ASSUMED)
            segments.append(Segment(stop - start, time_base, (seconds,)))
    timing = join_segments(segments, _START_JITTER_SECONDS) if segments else None
    if timing and timing.evidence is Evidence.EXPLICIT:
        return timing
    for scope in (channel, open_file.file[channel.group_name], open_file.file):
        for name, value in scope.properties.items():
            if isinstance(value, Real) and not (name == "wf_increment" and value == 1):
                setting_name = "dt" if name == "wf_increment" else name
                if rate_hz := names.parse_rate_setting(setting_name, float(value)):
                    return TimeBase(rate_hz, _STEP_ERROR, source=f"the property {name!r}")
    return timing
