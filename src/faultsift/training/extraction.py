"""Cached metadata scans and feature extraction, in tasks that cluster workers can run."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from faultsift.data import Recording
from faultsift.data.duplicates import FINGERPRINT_VERSION
from faultsift.diagnoser.evidence import EVIDENCE_VERSION, Evidence
from faultsift.diagnoser.measurement import (
    convert_inputs,
    measure_recording,
    needs_analysis,
    split_tacho,
)
from faultsift.errors import ReadError, UnusableSignalError
from faultsift.features.cache import CacheEntry, FeatureCache
from faultsift.features.computation import WindowLayout
from faultsift.features.extractor import SignalFeatureExtractor, WindowFeatures
from faultsift.features.metadata import RecordingMetadata, collect_metadata, take_channels
from faultsift.io.digests import compute_source_digests
from faultsift.io.inputs import RecordingSource
from faultsift.io.read_errors import translate_read_errors

#: The extractor fields that affect only new recordings, so they are not part of the cache key.
_INFERENCE_ONLY_FIELDS = {"elastic", "rates_seen", "rpm_range", "orders", "selections"}
#: Short recordings are processed and cached together, in batches of about this many samples.
_BATCH_SAMPLES = 2**18
#: A longer recording, and each of fewer files, is a batch of its own. Its cache entry then stays
#: valid when other recordings change.
_MAX_BATCHED_SAMPLES, _MIN_BATCHED_FILES = 2**15, 200


@dataclass(frozen=True)
class RecordingReader:
    """Reads a recording on demand, unless its scan has retained it in memory."""

    source: RecordingSource
    #: The scan retains the recording if its samples take at most this much memory.
    max_retained_bytes: float = 0.0
    retained_recording: Recording | None = None

    def read(self) -> Recording:
        if isinstance(self.source, Recording):
            return self.source
        return self.retained_recording or self.source.read()

    def stat_files(self) -> list[tuple[int, int]]:
        """Return the size and modification time of each file."""
        file_states = []
        for path in () if isinstance(self.source, Recording) else self.source.paths:
            with translate_read_errors(path, "a recording"):
                stat_result = path.stat()
            file_states.append((stat_result.st_size, stat_result.st_mtime_ns))
        return file_states

    def check_unchanged(self, file_states: list[tuple[int, int]]) -> None:
        if self.stat_files() != file_states:
            raise ReadError(
                f"{self.source.name} changed while it was being read. "
                "Wait until it is fully written, and run again."
            )


@dataclass(frozen=True)
class ScanResult:
    """The metadata of a recording, and the identity of the content that it was read from."""

    metadata: RecordingMetadata
    #: The SHA-256 of each file, or of the samples of a recording in memory.
    digests: tuple[str, ...]
    file_states: list[tuple[int, int]]
    #: The recording, if it was read and is within ``RecordingReader.max_retained_bytes``.
    retained_recording: Recording | None = None


def scan_recording(reader: RecordingReader, skip_seconds: float = 0.0) -> ScanResult:
    """Return the metadata of a recording, from the cache if possible."""
    file_states, digests = reader.stat_files(), compute_source_digests(reader.source)
    if isinstance(reader.source, Recording):  # A scan in memory is faster than the cache.
        metadata = collect_metadata(_replace_tacho_by_speed(reader.source), skip_seconds)
        return ScanResult(metadata, digests, file_states)
    cache = FeatureCache.from_environment()
    key = ("metadata", FINGERPRINT_VERSION, skip_seconds, _make_content_key(reader.source, digests))
    if entry := cache.get(*key):
        metadata = RecordingMetadata.model_validate_json(str(entry["metadata"]))
        return ScanResult(metadata, digests, file_states)
    recording = reader.read()
    metadata = collect_metadata(_replace_tacho_by_speed(recording), skip_seconds)
    reader.check_unchanged(file_states)
    if cache.directory:
        cache.put({"metadata": np.array(metadata.model_dump_json())}, *key)
    channels = (*recording.channels, *recording.auxiliary_channels)
    # A lazy view of a file has no `nbytes`, and holds no samples.
    byte_count = sum(getattr(channel.samples, "nbytes", 0) for channel in channels)
    is_retained = byte_count <= reader.max_retained_bytes
    return ScanResult(metadata, digests, file_states, recording if is_retained else None)


#: A recording's reader, its scan, and its channel indices in the order of the extractor's inputs.
type ExtractionTask = tuple[RecordingReader, ScanResult, tuple[int, ...]]


def batch_tasks(tasks: Sequence[ExtractionTask]) -> list[list[ExtractionTask]]:
    """Divide `tasks` into consecutive batches, which do not depend on the number of jobs."""
    batches: list[list[ExtractionTask]] = []
    free_samples = 0.0
    for task in tasks:
        n_samples = sum(channel.seconds * channel.rate_hz for channel in task[1].metadata.channels)
        can_batch = isinstance(task[0].source, Recording) or len(tasks) >= _MIN_BATCHED_FILES
        if n_samples > _MAX_BATCHED_SAMPLES or not can_batch:
            n_samples = _BATCH_SAMPLES
        if n_samples > free_samples:
            batches.append([])
            free_samples = _BATCH_SAMPLES
        batches[-1].append(task)
        free_samples -= n_samples
    return batches


def extract_batch_features(
    extractor: SignalFeatureExtractor, max_windows: int | None, tasks: Sequence[ExtractionTask]
) -> list[tuple[WindowFeatures, Evidence | None]]:
    """Return the features and evidence of each recording of a batch, cached if possible."""
    steps = [step for _, step, _ in extractor.iter_steps()]
    is_cacheable = all(step.is_cacheable for step in steps)
    cache = FeatureCache.from_environment() if is_cacheable else FeatureCache(None, 0)
    key = (
        [
            (_make_content_key(reader.source, scan.digests), channel_indices)
            for reader, scan, channel_indices in tasks
        ],
        extractor.model_dump_json(exclude=_INFERENCE_ONLY_FIELDS),
        [EVIDENCE_VERSION, *(step.version for step in steps)],
        max_windows,
        extractor.rpm_range and extractor.rpm_range[0],
    )
    if entry := cache.get(*key):
        return _unpack_entry(entry)
    results: dict[int, tuple[WindowFeatures, Evidence | None]] = {}
    layouts: dict[int, WindowLayout] = {}
    layouts_by_key: dict[object, WindowLayout] = {}
    for index, (reader, _, channel_indices) in enumerate(tasks):
        recording = select_inputs(reader.read(), channel_indices)
        try:
            if needs_analysis(recording, extractor):
                measured = measure_recording(
                    recording, extractor, max_windows=max_windows, training=True
                )
                results[index] = measured.windows, measured.evidence
            else:
                recording = convert_inputs(recording, extractor)
                # Cycles mostly have equal lengths and rates, and therefore equal windows.
                layout_key = recording.rpm, recording.orders, _make_channel_keys(recording)
                if layout_key not in layouts_by_key:
                    layouts_by_key[layout_key] = extractor.position_windows(recording, max_windows)
                layouts[index] = replace(layouts_by_key[layout_key], recording=recording)
        except UnusableSignalError as error:
            raise UnusableSignalError(f"{reader.source.name}: {error}") from error
    parts = extractor.compute_features(list(layouts.values()))
    results |= {index: (part, None) for index, part in zip(layouts, parts, strict=True)}
    for reader, scan, _ in tasks:
        reader.check_unchanged(scan.file_states)
    ordered = [results[index] for index in range(len(tasks))]
    if cache.directory:
        cache.put(_pack_entry(ordered), *key)
    return ordered


def _pack_entry(results: Sequence[tuple[WindowFeatures, Evidence | None]]) -> CacheEntry:
    parts = [part for part, _ in results]
    return {
        "values": np.vstack([part.values for part in parts]),
        "starts": np.concatenate([part.starts for part in parts]),
        "seconds": np.array([part.seconds for part in parts]),
        "offsets": np.cumsum([len(part.starts) for part in parts])[:-1],
        "evidence": np.array([evidence.to_json() if evidence else "" for _, evidence in results]),
    } | {
        f"span_{index}": evidence.span_values
        for index, (_, evidence) in enumerate(results)
        if evidence and evidence.span_values is not None
    }


def _unpack_entry(entry: CacheEntry) -> list[tuple[WindowFeatures, Evidence | None]]:
    values, starts = (np.split(entry[name], entry["offsets"]) for name in ("values", "starts"))
    parts = map(WindowFeatures, values, starts, entry["seconds"].tolist(), strict=True)
    return [
        (part, Evidence.from_json(text, entry.get(f"span_{index}")) if text else None)
        for index, (part, text) in enumerate(zip(parts, entry["evidence"].tolist(), strict=True))
    ]


def select_inputs(recording: Recording, channel_indices: tuple[int, ...]) -> Recording:
    """Return the signals of `recording` at `channel_indices`, followed by its tacho channel."""
    signals, tacho = split_tacho(recording)
    if not tacho and channel_indices == tuple(range(len(signals.channels))):
        return recording
    selected = take_channels(signals, channel_indices).channels
    return replace(recording, channels=(*selected, *tacho))


def _replace_tacho_by_speed(recording: Recording) -> Recording:
    """Return `recording` without its tacho channel, whose mean speed fills a missing ``rpm``."""
    signals, tacho = split_tacho(recording)
    if tacho and not recording.rpm:
        from faultsift.signal.tachometer import measure_tacho_speed

        with suppress(UnusableSignalError):
            speed = measure_tacho_speed(tacho[0], recording.pulses_per_revolution)
            return replace(signals, rpm=speed.rpm or None)
    return signals


def _make_channel_keys(recording: Recording) -> tuple[object, ...]:
    """Return the properties of each channel other than its sample values."""
    return tuple(
        (channel.name, len(channel.samples), channel.rate_hz, channel.physical_unit, *channel.gaps)
        for channel in recording.channels
    )


def _make_content_key(source: RecordingSource, digests: Iterable[str]) -> tuple[object, ...]:
    """Return everything that determines the samples and metadata of `source`, without its path."""
    if isinstance(source, Recording):
        return (
            *digests,
            _make_channel_keys(source),
            source.rpm,
            source.orders,
            source.channels_selected,
            source.problems,
            source.tacho,
            source.machine_class,
            source.pulses_per_revolution,
        )
    return *digests, source.get_cache_key()
