"""The recordings that planning still uses, and the decisions about their channels and lengths."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median, median_low

from faultsift.data.channel_matching import (
    find_channel_indices,
    is_matched_by_position,
    normalize_channel_name,
)
from faultsift.data.quality import MAX_LOG_RATE_HZ
from faultsift.data.rates import is_same_rate
from faultsift.errors import InputError
from faultsift.features.extractor import ChannelSpec
from faultsift.features.metadata import ChannelMetadata, RecordingMetadata
from faultsift.features.steps.base import Step, StepContext
from faultsift.features.windows import MAX_WINDOW_SAMPLES, WindowSettings, compute_window_size
from faultsift.text import format_list

#: Mixed rates are resampled to this fraction of the lowest. That removes the roll-off band of the
#: slowest recorder's anti-alias filter, from which a model could identify the original rate.
_MIXED_RATE_FRACTION = 0.8
#: The minimum number of windows in a recording that must be split into time blocks.
_MIN_TIME_BLOCK_WINDOWS = 15
#: Fewer recordings than this are too few training cases, so they are divided into windows.
_MIN_CYCLE_COUNT = 12
#: Below this rate, a cycle's channel is neither vibration nor sound, so it may be flat.
_MIN_VIBRATION_RATE_HZ = 1000.0
#: A faster channel is flat or saturated by nature if it is so in this count and fraction of cycles.
_MIN_SATURATED_COUNT, _MIN_SATURATED_FRACTION = 3, 0.05


@dataclass(frozen=True)
class RecordingInfo:
    """The name, label and metadata of a recording."""

    name: str
    label: str | None
    metadata: RecordingMetadata


@dataclass
class Planner:
    """The recordings that are still usable, and the messages that planning has produced."""

    recordings: Sequence[RecordingInfo]
    channel_names: list[str]
    channel_indices: dict[int, tuple[int, ...]]
    warnings: list[str]
    notes: list[str] = field(default_factory=list)

    def get_channels(self, channel: int) -> dict[int, ChannelMetadata]:
        """Return the metadata of the input `channel`, by index of each usable recording."""
        return {
            index: self.recordings[index].metadata.channels[indices[channel]]
            for index, indices in self.channel_indices.items()
        }

    def format_channels(self, channels: list[int]) -> str:
        return format_list(self.channel_names[channel] for channel in channels)

    def exclude_recordings(self, reasons: dict[int, str]) -> None:
        """Remove the recordings whose indices are the keys of `reasons`, with a warning."""
        description = format_list(
            (f"{self.recordings[index].name} ({reason})" for index, reason in reasons.items()), 4
        )
        if len(reasons) == len(self.channel_indices):
            raise InputError(
                f"No recording is usable: {description}. Check them with 'faultsift inspect'."
            )
        if reasons:
            self.warnings.append(f"Excluded from training as unusable: {description}.")
        for index in reasons:
            del self.channel_indices[index]

    def get_durations(self, channels: Sequence[int]) -> dict[int, float]:
        """Return the longest contiguous duration of `channels`, by index of each recording."""
        return {
            index: min(
                self.recordings[index].metadata.channels[indices[channel]].longest_seconds
                for channel in channels
            )
            for index, indices in self.channel_indices.items()
        }

    def has_cycles(self, windows: WindowSettings) -> bool:
        """Return whether there are many recordings, and nine in ten are short enough for cycles."""
        if len(self.recordings) < _MIN_CYCLE_COUNT:
            return False
        short_count = 0
        for recording in self.recordings:
            fastest = max(recording.metadata.channels, key=lambda channel: channel.rate_hz)
            size = windows.samples or (windows.seconds or math.inf) * fastest.rate_hz
            n_samples = round(fastest.seconds * fastest.rate_hz)
            short_count += n_samples <= min(windows.cycle_samples, 2 * size)
        return short_count > 0.9 * len(self.recordings)

    def find_slow_channels(self, include_saturated: bool) -> list[bool]:
        """Return for each channel whether it is a process signal instead of a waveform."""
        channels = range(len(self.channel_names))
        is_slow = [
            min(metadata.rate_hz for metadata in self.get_channels(channel).values())
            <= MAX_LOG_RATE_HZ
            for channel in channels
        ]
        saturated = [
            channel
            for channel in channels
            if include_saturated and not is_slow[channel] and self.is_saturated_by_nature(channel)
        ]
        if saturated:
            self.notes.append(
                "Channels that are flat, saturated or incomplete in some cycles were read as "
                f"process signals, without quality checks: {self.format_channels(saturated)}."
            )
        return [is_slow[channel] or channel in saturated for channel in channels]

    def is_saturated_by_nature(self, channel: int) -> bool:
        """Return whether the quality problems of a cycle's `channel` are part of the process."""
        all_metadata = self.get_channels(channel).values()
        count = sum(bool(metadata.quality_problem) for metadata in all_metadata)
        if max(metadata.rate_hz for metadata in all_metadata) < _MIN_VIBRATION_RATE_HZ:
            return count > 0
        return count >= max(_MIN_SATURATED_COUNT, _MIN_SATURATED_FRACTION * len(all_metadata))

    def choose_cycle_range(
        self, channels: list[int], max_seconds: float
    ) -> tuple[float, tuple[float, float]]:
        """Return the median duration of a cycle and the accepted range, and exclude fragments."""
        durations = self.get_durations(channels)
        self.exclude_short_recordings(
            durations, _find_min_usable_seconds(durations, self.recordings, 0.25)
        )
        cycles = [durations[index] for index in self.channel_indices]
        typical, shortest, longest = median_low(cycles), min(cycles), min(max(cycles), max_seconds)
        # The margins grow with the variation in training.
        low = shortest * min(0.9, shortest / typical)
        return typical, (low, longest * max(1.1, (longest / typical) ** 0.5))

    def exclude_short_recordings(self, durations: dict[int, float], min_seconds: float) -> None:
        self.exclude_recordings(
            {
                index: f"only {duration:.3g} s long"
                for index, duration in durations.items()
                if duration < min_seconds - 1e-9
            }
        )

    def exclude_bad_waveforms(self, channels: list[int]) -> list[int]:
        """Return the `channels` that are usable somewhere, and exclude recordings with problems."""
        unusable = [
            channel
            for channel in channels
            if all(metadata.quality_problem for metadata in self.get_channels(channel).values())
        ]
        if 0 < len(unusable) < len(channels):
            channels = [channel for channel in channels if channel not in unusable]
            self.warnings.append(
                f"Channels unusable in every file were excluded: {self.format_channels(unusable)}."
            )
        self.exclude_recordings(
            {
                index: f"{metadata.name}: {metadata.quality_problem}"
                for channel in channels
                for index, metadata in self.get_channels(channel).items()
                if metadata.quality_problem
            }
        )
        return channels

    def choose_common_rate(self, channel: int, is_slow: bool) -> float:
        """Return the rate to which `channel` is resampled in all recordings."""
        rates = sorted({metadata.rate_hz for metadata in self.get_channels(channel).values()})
        if is_slow or is_same_rate(rates[0], rates[-1]):
            return rates[0]
        common_hz = _MIXED_RATE_FRACTION * rates[0]
        self.warnings.append(
            f"The recordings of {self.channel_names[channel]!r} have mixed rates "
            f"({format_list(f'{rate:g}' for rate in rates)} Hz). All were resampled to "
            f"{common_hz:g} Hz through one anti-alias filter, so that the model cannot learn the "
            "rate."
        )
        return common_hz

    def choose_window_seconds(
        self, channels: list[int], requested_seconds: float, rate_hz: float, time_blocks: bool
    ) -> float:
        """Return a window length that fits the data, and exclude recordings that are shorter."""
        by_channel = [self.get_channels(channel) for channel in channels]
        durations = self.get_durations(channels)
        max_seconds = _find_min_usable_seconds(durations, self.recordings, 0.5)
        if time_blocks:
            total_seconds = min(
                metadata.seconds
                for by_recording in by_channel
                for metadata in by_recording.values()
                if metadata.seconds >= max_seconds
            )
            max_seconds = min(max_seconds, total_seconds / _MIN_TIME_BLOCK_WINDOWS)
        max_seconds = min(max_seconds, (MAX_WINDOW_SAMPLES - 1) / rate_hz)
        seconds = max(int(min(requested_seconds, max_seconds) * rate_hz + 1e-6), 1) / rate_hz
        if requested_seconds > max_seconds:
            self.notes.append(
                f"Windows were shortened from {requested_seconds:.3g} s to {seconds:.3g} s to fit."
            )
        self.exclude_short_recordings(durations, seconds)
        return seconds

    def make_channel_spec(
        self,
        channel: int,
        rate_hz: float,
        seconds: float,
        steps: Sequence[Step],
        is_process_signal: bool,
    ) -> tuple[ChannelSpec, list[tuple[Step, str]]]:
        """Return the input with the applicable `steps`, and the other steps with the reasons."""
        contexts = {}
        for index, metadata in self.get_channels(channel).items():
            recording = self.recordings[index]
            rpm, orders = recording.metadata.rpm, recording.metadata.orders
            contexts[StepContext(rate_hz, rpm, orders, metadata.physical_unit)] = recording.name
        n_samples = compute_window_size(seconds, rate_hz)
        problems = [(step, _check_step_applicability(step, contexts, n_samples)) for step in steps]
        spec = ChannelSpec(
            name=self.channel_names[channel],
            rate_hz=rate_hz,
            steps=tuple(step for step, problem in problems if not problem),
            physical_unit=get_common_value([context.physical_unit for context in contexts]),
            is_process_signal=is_process_signal,
        )
        return spec, [(step, problem) for step, problem in problems if problem]


def match_channels(
    recordings: Sequence[RecordingInfo], warnings: list[str]
) -> tuple[list[str], dict[int, tuple[int, ...]]]:
    """Return the common channel names, and each recording's indices of those channels.

    Channels are matched by position if they were selected or are the only one, otherwise by name.
    """
    all_metadata = [recording.metadata for recording in recordings]
    name_lists = [[channel.name for channel in metadata.channels] for metadata in all_metadata]
    if all(
        is_matched_by_position(len(metadata.channels), channels_selected=metadata.channels_selected)
        for metadata in all_metadata
    ):
        n_channels = Counter(map(len, name_lists)).most_common(1)[0][0]
        for recording, names in zip(recordings, name_lists, strict=True):
            if len(names) != n_channels:
                raise InputError(
                    f"{recording.name}: 'channel' selects {len(names)} channels "
                    f"({format_list(names)}), but {n_channels} in the other recordings. "
                    "Select the same number in each."
                )
        common_names = [
            get_common_value(names) or f"channel {index + 1}"
            for index, names in enumerate(zip(*name_lists, strict=True))
        ]
        return common_names, dict.fromkeys(range(len(recordings)), tuple(range(n_channels)))

    lookups = [find_channel_indices(names, name_lists[0]) for names in name_lists]
    common_names = [name for name in name_lists[0] if all(name in lookup for lookup in lookups)]
    if not common_names:
        first_name = name_lists[0][0]
        other = next(index for index, lookup in enumerate(lookups) if first_name not in lookup)
        raise InputError(
            f"The recordings share no channel name: {recordings[0].name} has "
            f"{format_list(name_lists[0])}, and {recordings[other].name} has "
            f"{format_list(name_lists[other])}. Select the channels with --channel or a "
            "manifest's 'channel' column; globs such as '*_DE_time' work."
        )
    common_keys = {normalize_channel_name(name) for name in common_names}
    excluded = dict.fromkeys(
        name
        for names in name_lists
        for name in names
        if normalize_channel_name(name) not in common_keys
    )
    if excluded:
        warnings.append(
            f"Channels that some recordings lack were excluded: {format_list(excluded)}."
        )
    indices = [tuple(lookup[name] for name in common_names) for lookup in lookups]
    return common_names, dict(enumerate(indices))


def _find_min_usable_seconds(
    durations: dict[int, float], recordings: Sequence[RecordingInfo], fraction: float
) -> float:
    """Return the shortest duration that is at least `fraction` of the lowest median of a class.

    One very short file then cannot shorten every window, and no class is excluded as too short.
    """
    by_class: dict[str | None, list[float]] = {}
    for index, duration in durations.items():
        by_class.setdefault(recordings[index].label, []).append(duration)
    threshold = fraction * min(map(median, by_class.values()))
    return min(duration for duration in durations.values() if duration >= threshold)


def _check_step_applicability(
    step: Step, contexts: dict[StepContext, str], n_samples: int
) -> str | None:
    """Return the first problem of `step`, prefixed by a recording name unless all have it."""
    problems = {
        name: step.check_applicability(context, n_samples) for context, name in contexts.items()
    }
    prefixed = (f"{name}: {problem}" for name, problem in problems.items() if problem)
    return get_common_value(list(problems.values())) or next(prefixed, None)


def get_common_value[Value](values: Sequence[Value]) -> Value | None:
    return values[0] if len(set(values)) == 1 else None
