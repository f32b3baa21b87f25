"""Adaptation of a recipe's windows and steps to a set of recordings.

Only metadata and signal-quality flags are used, so nothing is learned from the sample values.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import median

from faultsift.errors import RecipeError
from faultsift.features.extractor import SignalFeatureExtractor
from faultsift.features.planner import Planner, RecordingInfo, get_common_value, match_channels
from faultsift.features.steps.base import Step
from faultsift.features.windows import WindowSettings, compute_window_size
from faultsift.text import format_list

#: The maximum window length if all channels are slow.
_MAX_SLOW_WINDOW_SAMPLES = 30
_DEFAULT_SAMPLES = 2048
#: The minimum number of recordings per class for features that give one row per recording.
_MIN_POOLED_RECORDINGS = 3


@dataclass(frozen=True)
class ExtractionPlan:
    """A feature extractor, and the mapping of each recording's channels to its inputs."""

    extractor: SignalFeatureExtractor
    #: By index of each usable recording: its channel indices, in the order of the inputs.
    channel_indices: dict[int, tuple[int, ...]]
    #: Messages for the user about what was adapted or excluded.
    warnings: list[str]
    notes: list[str]
    #: The steps that were not applicable to at least one channel.
    skipped_steps: tuple[Step, ...]


def plan_extraction(
    recordings: Sequence[RecordingInfo],
    windows: WindowSettings,
    steps: Sequence[Step],
    *,
    seed: int,
    optional_steps: bool,
    time_blocks: bool,
) -> ExtractionPlan:
    """Choose the channels, rates, window length and steps for `recordings`.

    With `optional_steps`, inapplicable steps are skipped; otherwise they raise `RecipeError`.
    With `time_blocks`, windows are short enough to split each recording into time blocks.
    """
    warnings: list[str] = []
    if windows.skip_seconds:
        recordings = [_subtract_seconds(item, windows.skip_seconds) for item in recordings]
    planner = Planner(recordings, *match_channels(recordings, warnings), warnings)
    if windows.skip_seconds:
        reason = f"not longer than windows.skip_seconds, {windows.skip_seconds:g} s"
        durations = planner.get_durations(range(len(planner.channel_names)))
        planner.exclude_recordings({index: reason for index in durations if not durations[index]})
    channels = range(len(planner.channel_names))
    has_speeds = all(recording.metadata.rpm for recording in recordings)
    has_cycles = not (time_blocks or has_speeds) and planner.has_cycles(windows)

    def reads_slow_channels(step: Step) -> bool:
        return step.is_for_slow_channels or (has_cycles and step.accepts_process_signals)

    has_slow_step = any(map(reads_slow_channels, steps))
    is_slow = planner.find_slow_channels(has_cycles and has_slow_step)
    if all(is_slow) and not has_slow_step:  # There is no other input, so treat them as waveforms.
        is_slow = [False] * len(channels)
    slow_channels = [channel for channel in channels if is_slow[channel]]
    waveforms = planner.exclude_bad_waveforms([index for index in channels if not is_slow[index]])
    active_channels = waveforms + (slow_channels if has_slow_step else [])

    rates = [planner.choose_common_rate(channel, is_slow[channel]) for channel in channels]
    max_rate_hz = max(rates[channel] for channel in active_channels)
    usable = [recordings[index] for index in planner.channel_indices]
    speeds = [recording.metadata.rpm for recording in usable]
    known_speeds = [rpm for rpm in speeds if rpm] if all(speeds) else []
    cycle_range = None
    if has_cycles:
        max_seconds = 2 * windows.cycle_samples / max_rate_hz
        seconds, cycle_range = planner.choose_cycle_range(active_channels, max_seconds)
        planner.notes.append("The recordings are short, so each was read whole, as one cycle.")
    else:
        requested_seconds = _get_requested_seconds(
            windows, max_rate_hz, min(known_speeds, default=None), bool(waveforms)
        )
        seconds = planner.choose_window_seconds(
            active_channels, requested_seconds, max_rate_hz, time_blocks
        )

    if optional_steps:
        steps = _drop_redundant_steps(steps, usable, has_cycles, seconds)
    if time_blocks:
        steps = _drop_pooled_steps(steps, optional_steps)

    def accepts_channel(step: Step, channel: int) -> bool:
        return reads_slow_channels(step) if is_slow[channel] else not step.is_for_slow_channels

    active_rates = {channel: rates[channel] for channel in active_channels}
    candidates, skipped = _assign_steps(steps, active_rates, seconds, accepts_channel)
    inputs, min_seconds = [], cycle_range[0] if cycle_range else seconds
    for channel in channels:
        spec, problems = planner.make_channel_spec(
            channel,
            rates[channel],
            min_seconds,
            candidates.get(channel, []),
            has_cycles and is_slow[channel],
        )
        inputs.append(spec)
        skipped += problems
    if optional_steps and any(spec.steps for spec in inputs):
        skipped = [(step, problem) for step, problem in skipped if not step.is_supplementary]
    reasons = {step.kind: problem for step, problem in skipped}
    if not any(spec.steps for spec in inputs) or (reasons and not optional_steps):
        description = " ".join(f"'{kind}': {reason}" for kind, reason in reasons.items())
        raise RecipeError(
            "The recipe's features do not fit these recordings. "
            + (description or "It has no step for channels at this rate. Try the recipe 'auto'.")
        )
    for reason in dict.fromkeys(reasons.values()):
        kinds = format_list(repr(kind) for kind in reasons if reasons[kind] == reason)
        planner.notes.append(f"Features skipped ({kinds}): {reason}")
    if slow_channels and not has_slow_step:
        planner.notes.append(
            f"This recipe does not read slow channels: {planner.format_channels(slow_channels)}."
        )

    training_rates = {
        metadata.rate_hz
        for channel in active_channels
        for metadata in planner.get_channels(channel).values()
    }
    orders = [recordings[index].metadata.orders for index in planner.channel_indices]
    extractor = SignalFeatureExtractor(
        inputs=tuple(inputs),
        seconds=seconds,
        overlap=windows.overlap,
        cover=windows.cover,
        skip_seconds=windows.skip_seconds,
        cycle_range=cycle_range,
        seed=seed,
        rates_seen=tuple(sorted(training_rates)),
        rpm_range=(min(known_speeds), max(known_speeds)) if known_speeds else None,
        orders=get_common_value(orders),
    )
    skipped_steps = tuple(step for step, _ in skipped)
    return ExtractionPlan(
        extractor, planner.channel_indices, warnings, planner.notes, skipped_steps
    )


def _assign_steps(
    steps: Sequence[Step],
    rates: dict[int, float],
    seconds: float,
    accepts_channel: Callable[[Step, int], bool],
) -> tuple[dict[int, list[Step]], list[tuple[Step, str]]]:
    """Return the resolved steps of each channel in `rates`, and each other step's problem."""
    assigned: dict[int, list[Step]] = {channel: [] for channel in rates}
    skipped = []
    for step in steps:
        targets = [channel for channel in rates if accepts_channel(step, channel)]
        if step.is_multichannel and targets:
            rate_hz = Counter(rates[channel] for channel in targets).most_common(1)[0][0]
            targets = [channel for channel in targets if rates[channel] == rate_hz]
            if problem := step.check_channel_count(len(targets)):
                skipped.append((step, problem))
                continue
        for channel in targets:
            n_samples = compute_window_size(seconds, rates[channel])
            assigned[channel].append(step.resolve_parameters(n_samples, len(targets)))
    return assigned, skipped


def _drop_pooled_steps(steps: Sequence[Step], optional_steps: bool) -> list[Step]:
    """Return the `steps` that can be split into time blocks, or raise if others are required."""
    if not optional_steps and (pooled := [step.kind for step in steps if step.is_pooled]):
        raise RecipeError(
            f"The steps {format_list(map(repr, pooled))} summarise whole recordings, so they "
            "would leak between time blocks. Provide 2 or more recordings per class."
        )
    return [step for step in steps if not step.is_pooled]


def _subtract_seconds(recording: RecordingInfo, seconds: float) -> RecordingInfo:
    """Return `recording` with the durations that at least remain after its first `seconds`."""
    channels = tuple(
        channel.model_copy(
            update={
                name: max(getattr(channel, name) - seconds, 0.0)
                for name in ("seconds", "longest_seconds")
            }
        )
        for channel in recording.metadata.channels
    )
    return replace(recording, metadata=recording.metadata.model_copy(update={"channels": channels}))


def _drop_redundant_steps(
    steps: Sequence[Step], recordings: Sequence[RecordingInfo], has_cycles: bool, seconds: float
) -> list[Step]:
    """Return the optional `steps` without those that cannot add information on `recordings`."""
    has_speeds = all(recording.metadata.rpm for recording in recordings)
    has_geometry = has_speeds and all(recording.metadata.orders for recording in recordings)
    uses_speed = has_speeds and any(step.requires_speed for step in steps)
    uses_geometry = has_geometry and any(step.requires_geometry for step in steps)
    class_size = median(Counter(recording.label for recording in recordings).values())
    duration = median(recording.metadata.channels[0].seconds for recording in recordings)
    can_pool = class_size >= _MIN_POOLED_RECORDINGS and duration > 1.25 * seconds and not has_cycles
    return [
        step
        for step in steps
        if not (step.is_fallback and uses_speed)
        and not (step.is_supplementary and uses_geometry)
        and (has_cycles or not step.is_for_cycles)
        and (can_pool or not step.is_pooled)
    ]


def _get_requested_seconds(
    windows: WindowSettings, rate_hz: float, rpm: float | None, has_waveforms: bool
) -> float:
    if not has_waveforms:
        n_samples = min(windows.samples or _MAX_SLOW_WINDOW_SAMPLES, _MAX_SLOW_WINDOW_SAMPLES)
        return windows.seconds or n_samples / rate_hz
    if windows.revolutions and rpm:
        return windows.revolutions * 60 / rpm
    return windows.seconds or (windows.samples or _DEFAULT_SAMPLES) / rate_hz
