"""Summaries of recordings and tables: channels, classes and data problems."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from faultsift.data import Channel, Recording
from faultsift.data.channel_matching import is_matched_by_position, normalize_channel_name
from faultsift.data.duplicates import compute_fingerprint, find_duplicates
from faultsift.data.quality import (
    MAX_LOG_RATE_HZ,
    find_quality_problem,
    iter_chunks,
)
from faultsift.data.rates import is_same_rate
from faultsift.errors import FaultsiftError
from faultsift.io.dispatch import RecordingSource
from faultsift.io.labels import unify_labels
from faultsift.io.options import ReadOptions
from faultsift.parallel import parallel_map
from faultsift.text import format_list

if TYPE_CHECKING:
    from faultsift.io.tables.table import Table

#: Relative deviation from the median rate above which a waveform, or a slow log, is reported.
#: Logger clocks drift far more than recorder clocks.
_RATE_TOLERANCE, _LOG_RATE_TOLERANCE = 0.001, 0.15


@dataclass(frozen=True)
class ChannelSummary:
    """Statistics of a channel or table column. `mean`, `rms` and `peak` ignore missing samples."""

    name: str
    #: In Hz.
    rate: float | None
    samples: int
    physical_unit: str | None
    mean: float | None
    rms: float | None
    peak: float | None
    missing: int


@dataclass(frozen=True)
class FileSummary:
    """The channels, metadata and problems of one recording or table."""

    file: str
    label: str | None = None
    unit: str | None = None
    rpm: float | None = None
    channels: list[ChannelSummary] = field(default_factory=list)
    #: How the file was parsed.
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    #: When the recording was made: an ISO 8601 date and time, or a number.
    time: str | float | None = None


@dataclass(frozen=True)
class ClassSummary:
    """One class, with its number of recordings or rows."""

    label: str
    count: int
    units: list[str]


@dataclass(frozen=True)
class Inspection:
    """The result of `inspect`."""

    #: ``recording``, ``recordings`` (a directory or manifest) or ``table``.
    kind: str
    files: list[FileSummary]
    classes: list[ClassSummary] = field(default_factory=list)
    #: Problems of the data set that belong to no single file.
    warnings: list[str] = field(default_factory=list)
    #: Groups of files that contain the same recording.
    copies: list[list[str]] = field(default_factory=list)

    @property
    def channels(self) -> list[ChannelSummary]:
        """The channels of the first file."""
        return self.files[0].channels

    @property
    def problems(self) -> list[str]:
        """The problems of all files, each prefixed with its file name, followed by `warnings`."""
        file_problems = [
            f"{summary.file}: {problem}" for summary in self.files for problem in summary.problems
        ]
        return file_problems + self.warnings

    def to_dict(self) -> dict[str, Any]:
        """Return JSON-compatible data. The fields of a single file are at the top level."""
        document = asdict(self)
        if self.kind == "recordings":
            return document | {"problems": self.problems}
        return document.pop("files")[0] | document


def inspect_recording(source: RecordingSource) -> Inspection:
    """Inspect one recording. Read errors are raised."""
    return Inspection("recording", [_summarize_recording(source)[0]])


def inspect_recordings(sources: list[RecordingSource], warnings: list[str]) -> Inspection:
    """Inspect `sources` as one data set, extending `warnings`. Read errors become problems."""
    # A recording in memory may refer to an open file, and costs more to send than to summarise.
    has_only_files = not any(isinstance(source, Recording) for source in sources)
    results = parallel_map(_try_summarize, sources, stage="Reading", picklable=has_only_files)
    files = [summary for summary, _ in results]
    groups, _ = find_duplicates(
        [fingerprint for _, fingerprint in results], lambda index: _read_source(sources[index])
    )
    for group in ([files[index] for index in indices] for indices in groups):
        label_note = ", under different labels" * (len({summary.label for summary in group}) > 1)
        warnings.append(
            f"The same recording{label_note}: {format_list(summary.file for summary in group)}."
        )
    readable = [
        (file, source) for file, source in zip(files, sources, strict=True) if file.channels
    ]
    warnings += _warn_channel_mismatch(readable) + _warn_rate_mismatch(
        [file for file, _ in readable]
    )
    classes = _summarize_classes(
        [summary.label or "" for summary in files], [summary.unit or "" for summary in files]
    )
    if not classes:
        warnings.append("No recording has a label. Use one subdirectory per label, or a manifest.")
    elif unlabelled := [summary.file for summary in files if not summary.label]:
        warnings.append(f"Without a label: {format_list(unlabelled)}.")
    copies = [[files[index].file for index in indices] for indices in groups]
    return Inspection(
        "recordings", files, classes, warnings + _warn_small_classes(classes, "recording"), copies
    )


def inspect_table(table: Table, options: ReadOptions) -> Inspection:
    """Inspect a feature table."""
    frame = table.frame
    label_key = options.label or (options.labels and "label")
    label, unit = (
        table.find_column(str(key)) if key else None for key in (label_key, options.unit)
    )
    metadata_columns = (label, unit, table.time_column, *table.counter_columns)
    values = frame.select_dtypes("number").drop(columns=list(metadata_columns), errors="ignore")
    columns = [
        _summarize_channel(Channel(name, column.to_numpy(), None, table.physical_units.get(name)))
        for name, column in values.items()
    ]
    problems: list[str] = [*table.problems]
    if incomplete := [f"{column.name} ({column.missing})" for column in columns if column.missing]:
        problems.append(f"Columns with empty cells: {format_list(incomplete)}.")
    if constant := [name for name, column in values.items() if column.nunique() < 2]:
        problems.append(f"Constant columns: {format_list(constant)}.")
    if duplicate_count := int(values.duplicated().sum()):
        problems.append(f"{duplicate_count:,} rows duplicate the values of an earlier row.")
    labels, units = (
        unify_labels(frame[name]) if name else [""] * len(frame) for name in (label, unit)
    )
    if unlabelled_count := labels.count(""):
        problems.append(f"{unlabelled_count:,} rows have no label.")
    notes = [*table.notes, f"The labels are in column {label!r}."]
    notes += [f"Times are from {table.time_axis.source}."] if table.time_axis else []
    if ignored := [name for name in frame if name not in values and name not in (label, unit)]:
        notes.append(f"Not measurements: {format_list(ignored)}.")
    classes = _summarize_classes(labels, units)
    summary = FileSummary(str(table.path), channels=columns, notes=notes, problems=problems)
    return Inspection("table", [summary], classes, _warn_small_classes(classes, "row"))


def _read_source(source: RecordingSource) -> Recording:
    return source if isinstance(source, Recording) else source.read(allow_ambiguous=True)


def _try_summarize(source: RecordingSource) -> tuple[FileSummary, list[float]]:
    try:
        return _summarize_recording(source)
    except FaultsiftError as error:
        return FileSummary(source.name, source.label, source.unit, problems=[str(error)]), []


def _summarize_recording(source: RecordingSource) -> tuple[FileSummary, list[float]]:
    """Read `source` and return its summary and fingerprint."""
    recording = _read_source(source)
    summary = FileSummary(
        source.name,
        source.label,
        source.unit,
        recording.rpm,
        [_summarize_channel(channel) for channel in recording.channels],
        [*recording.notes],
        [*recording.problems],
        recording.time.isoformat() if isinstance(recording.time, datetime) else recording.time,
    )
    for channel, statistics in zip(recording.channels, summary.channels, strict=True):
        if problem := find_quality_problem(channel):
            summary.problems.append(f"Channel {channel.name!r} is unusable: {problem}.")
        elif statistics.missing:
            summary.problems.append(
                f"Channel {channel.name!r} has {statistics.missing:,} missing samples."
            )
    if any(channel.rate_hz is None for channel in recording.channels):
        summary.problems.append(
            "The sampling rate is not known. Give it with --rate or in a manifest's 'rate' column, "
            "or describe the times with --time-column and --time-unit."
        )
    return summary, compute_fingerprint(recording)


def _summarize_channel(channel: Channel) -> ChannelSummary:
    # Sums are scaled by the running peak, so that squares neither overflow nor underflow.
    count, peak, total, energy = 0, 0.0, 0.0, 0.0
    for chunk in iter_chunks(channel.samples):
        finite = chunk[np.isfinite(chunk)]
        count += len(finite)
        if new_peak := max(peak, float(np.abs(finite).max(initial=0))):
            scaled, rescale_factor, peak = finite / new_peak, peak / new_peak, new_peak
            total = total * rescale_factor + float(scaled.sum())
            energy = energy * rescale_factor**2 + float(scaled @ scaled)
    mean, rms = (total / count * peak, math.sqrt(energy / count) * peak) if count else (None, None)
    length = len(channel.samples)
    description = channel.name, channel.rate_hz, length, channel.physical_unit
    return ChannelSummary(*description, mean, rms, peak if count else None, length - count)


def _warn_channel_mismatch(readable: list[tuple[FileSummary, RecordingSource]]) -> list[str]:
    """Return a warning that names the files whose channels do not match the majority's."""
    by_position = all(
        is_matched_by_position(
            len(file.channels),
            channels_selected=source.channels_selected
            if isinstance(source, Recording)
            else bool(source.options.channel),
        )
        for file, source in readable
    )
    files = [file for file, _ in readable]
    keys = [
        len(file.channels)
        if by_position
        else frozenset(normalize_channel_name(channel.name) for channel in file.channels)
        for file in files
    ]
    if len(counts := Counter(keys)) < 2:
        return []
    majority_key = counts.most_common(1)[0][0]
    mismatched = [file.file for file, key in zip(files, keys, strict=True) if key != majority_key]
    example = files[keys.index(majority_key)]
    channel_names = format_list(channel.name for channel in example.channels)
    return [
        f"{example.file} has the channels {channel_names}, but these files have different ones: "
        f"{format_list(mismatched, 4)}. Select channels with --channel, by name or glob."
    ]


def _warn_rate_mismatch(files: list[FileSummary]) -> list[str]:
    """Return a warning that names the files whose highest rate deviates from the median."""
    max_rates = [(file.file, max(channel.rate or 0 for channel in file.channels)) for file in files]
    if not (rates := sorted(rate for _, rate in max_rates if rate)):
        return []
    median_rate = rates[len(rates) // 2]
    tolerance = _RATE_TOLERANCE if median_rate > MAX_LOG_RATE_HZ else _LOG_RATE_TOLERANCE
    mismatched = [
        f"{name} ({rate:g} Hz)"
        for name, rate in max_rates
        if rate and not is_same_rate(rate, median_rate, tolerance)
    ]
    if not mismatched:
        return []
    return [
        f"The median rate is {median_rate:g} Hz, but these differ: {format_list(mismatched, 4)}."
    ]


def _summarize_classes(labels: Sequence[str], units: Sequence[str]) -> list[ClassSummary]:
    units_by_label: dict[str, list[str]] = {}
    for label, unit in zip(labels, units, strict=True):
        units_by_label.setdefault(label, []).append(unit)
    units_by_label.pop("", None)
    return [
        ClassSummary(label, len(class_units), sorted(set(class_units) - {""}))
        for label, class_units in sorted(units_by_label.items())
    ]


def _warn_small_classes(classes: list[ClassSummary], item_name: str) -> list[str]:
    """Return warnings for classes with too few items or units to validate on unseen machines."""
    warnings = []
    if len(classes) == 1:
        warnings.append(f"There is one class, {classes[0].label!r}: only 'healthy-only' can train.")
    if small_classes := [summary.label for summary in classes if summary.count == 1]:
        warnings.append(f"Classes with only one {item_name}: {format_list(small_classes)}.")
    if small_classes := [summary.label for summary in classes if len(summary.units) == 1]:
        warnings.append(
            f"Classes with only one unit, so none to test on: {format_list(small_classes)}."
        )
    return warnings
