"""The feature extractor for recordings, which is stored in a model file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from faultsift.data import Channel, FaultOrders, Floats, Indices, Recording
from faultsift.data.rates import RATE_TOLERANCE, is_same_rate
from faultsift.errors import UnusableSignalError
from faultsift.features.computation import ChannelWindow, WindowLayout, compute_features
from faultsift.features.registry import AnyStep
from faultsift.features.steps.base import Step, StepContext
from faultsift.features.windows import (
    MAX_WINDOW_SAMPLES,
    compute_window_size,
    compute_window_starts,
    find_contiguous_segments,
)
from faultsift.io.names import deduplicate_names
from faultsift.settings import Settings

#: The minimum recording length that an `elastic` extractor accepts, as a fraction of a window.
_MIN_WINDOW_FRACTION = 0.25


class ChannelSpec(Settings):
    """One channel that a model reads, and the steps applied to it."""

    name: str
    rate_hz: float = Field(gt=0)
    steps: tuple[AnyStep, ...]
    physical_unit: str | None = None
    #: Whether the channel may be constant, saturated or incomplete within a cycle.
    is_process_signal: bool = False

    @property
    def requires_waveform(self) -> bool:
        """Whether the steps need a signal that passes the quality checks."""
        return not (self.is_process_signal or all(step.is_for_slow_channels for step in self.steps))


@dataclass(frozen=True, eq=False)
class WindowFeatures:
    """The features of one recording."""

    values: Floats
    #: The start of each window, and the window length, in seconds.
    starts: Floats
    seconds: float


class SignalFeatureExtractor(Settings):
    """The channels, rates, window length and steps that map a recording to feature rows."""

    kind: Literal["signals"] = "signals"
    #: In the order of the training files. A channel without steps is a positional placeholder.
    inputs: tuple[ChannelSpec, ...] = Field(min_length=1)
    seconds: float = Field(gt=0)
    overlap: float = Field(0.0, ge=0, le=0.95)
    cover: bool = False
    #: The duration at the start of every recording that has no windows.
    skip_seconds: float = Field(0.0, ge=0)
    #: Whether a new recording that is shorter than `seconds` is accepted as a single window.
    elastic: bool = False
    #: If each training recording was one window: the durations, in seconds, that count as one.
    cycle_range: tuple[float, float] | None = None
    seed: int = Field(0, ge=0)
    #: The rates of the training files. Recordings at these rates are resampled as in training.
    rates_seen: tuple[float, ...] = ()
    #: The minimum and maximum shaft speed in training.
    rpm_range: tuple[float, float] | None = None
    #: If set, the steps get the stated speed, or else the single training speed, unless the
    #: measured speed leaves this relative range around it. Training then used no measured speeds.
    nominal_speed_tolerance: float | None = Field(None, gt=0)
    #: The fault orders, if they were equal in all training recordings.
    orders: FaultOrders | None = None
    #: The names or globs that selected the channels of the training files.
    selections: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check_window_size(self) -> Self:
        rates = [spec.rate_hz for spec in self.inputs if spec.steps]
        if not 0.5 <= self.seconds * max(rates, default=0) <= MAX_WINDOW_SAMPLES:
            raise ValueError(f"a window must hold 1 to {MAX_WINDOW_SAMPLES} samples")
        return self

    def iter_steps(self) -> Iterator[tuple[int, Step, slice]]:
        """Yield (channel index, step, slice of the step's feature columns) for each step."""
        start = 0
        for channel_index, spec in enumerate(self.inputs):
            for step in spec.steps:
                yield (
                    channel_index,
                    step,
                    slice(start, start := start + len(step.get_feature_names())),
                )

    def names(self) -> tuple[str, ...]:
        """Return unique column names, prefixed by the channel name if there are several inputs."""
        names = [
            name for index, step, _ in self.iter_steps() for name in self._name_columns(index, step)
        ]
        return tuple(deduplicate_names(names))

    def get_families(self) -> tuple[str, ...]:
        """Return, for each column, the kind of the step that computes it."""
        return tuple(
            step.kind for _, step, _ in self.iter_steps() for _ in step.get_feature_names()
        )

    def get_step_versions(self) -> dict[str, int]:
        """Return the algorithm version of each step kind."""
        return {step.kind: step.version for _, step, _ in self.iter_steps()}

    def select_columns(self, columns: Indices) -> tuple[Self, Indices]:
        """Return an extractor without the steps that `columns` do not need, and their new indices.

        A step with the same column names as a needed step is kept, so that the suffixes that
        `names` adds to repeated names do not change.
        """
        required_names = {
            name
            for channel_index, step, block in self.iter_steps()
            if ((columns >= block.start) & (columns < block.stop)).any()
            for name in self._name_columns(channel_index, step)
        }
        steps: list[list[Step]] = [[] for _ in self.inputs]
        kept_columns: list[int] = []
        for channel_index, step, block in self.iter_steps():
            if not required_names.isdisjoint(self._name_columns(channel_index, step)):
                steps[channel_index].append(step)
                kept_columns += range(block.start, block.stop)
        inputs = tuple(
            spec.model_copy(update={"steps": tuple(channel_steps)})
            for spec, channel_steps in zip(self.inputs, steps, strict=True)
        )
        return self.model_copy(update={"inputs": inputs}), np.searchsorted(kept_columns, columns)

    @property
    def is_rate_invariant(self) -> bool:
        """Whether the features are comparable across sampling rates and window lengths."""
        return all(
            step.is_rate_invariant or step.is_for_slow_channels for _, step, _ in self.iter_steps()
        )

    def make_context(self, recording: Recording, channel_index: int) -> StepContext:
        """Return the step context of one channel. `recording` has one channel for each input."""
        spec, channel = self.inputs[channel_index], recording.channels[channel_index]
        rate_hz = channel.rate_hz or spec.rate_hz
        is_training_rate = any(
            is_same_rate(rate_hz, training_hz) for training_hz in self.rates_seen
        )
        # At a 1000 times lower rate no feature is comparable, and windows would outnumber samples.
        if is_training_rate or not self.is_rate_invariant or rate_hz < spec.rate_hz / 1000:
            if rate_hz < spec.rate_hz * (1 - RATE_TOLERANCE):
                raise UnusableSignalError(
                    f"channel {channel.name!r} is sampled at {rate_hz:g} Hz, too slowly for the "
                    f"bands that this model uses. Record at {spec.rate_hz:g} Hz or more."
                )
            rate_hz = spec.rate_hz
        physical_unit = channel.physical_unit or spec.physical_unit
        return StepContext(rate_hz, recording.rpm, recording.orders, physical_unit, self.seed)

    def extract(self, recording: Recording, max_windows: int | None = None) -> WindowFeatures:
        """Compute the features of a recording that has one channel for each input, in order."""
        return self.compute_features([self.position_windows(recording, max_windows)])[0]

    def compute_features(self, layouts: Sequence[WindowLayout]) -> list[WindowFeatures]:
        """Compute the features of several results of `position_windows` together."""
        blocks = compute_features(list(self.iter_steps()), layouts)
        return [
            WindowFeatures(values, layout.starts, layout.seconds)
            for values, layout in zip(blocks, layouts, strict=True)
        ]

    def position_windows(
        self, recording: Recording, max_windows: int | None = None
    ) -> WindowLayout:
        """Return the windows of `recording`, or raise `UnusableSignalError` if it has none."""
        contexts = {
            channel_index: self.make_context(recording, channel_index)
            for channel_index, spec in enumerate(self.inputs)
            if spec.steps
        }
        segments = find_contiguous_segments([recording.channels[index] for index in contexts])
        segments = [
            (max(start, self.skip_seconds), max(stop, self.skip_seconds))
            for start, stop in segments
        ]
        if not (longest_seconds := max(stop - start for start, stop in segments)):
            raise UnusableSignalError(
                f"it is too short: it has no samples after the first {self.skip_seconds:g} s, "
                "which this model skips. Record for longer."
            )
        seconds = self._compute_window_seconds(recording, longest_seconds)
        starts = compute_window_starts(
            segments, seconds, overlap=self.overlap, cover=self.cover, max_windows=max_windows
        )
        if not len(starts):
            raise UnusableSignalError(
                f"it is too short: its longest contiguous segment is {longest_seconds:.3g} s, and "
                f"one window takes {seconds:.3g} s. Record for longer."
            )
        channels = tuple(
            _size_window(recording.channels[index], spec, contexts[index], seconds)
            if spec.steps
            else None
            for index, spec in enumerate(self.inputs)
        )
        return WindowLayout(recording, starts, seconds, channels)

    def _name_columns(self, channel_index: int, step: Step) -> list[str]:
        prefix = f"{self.inputs[channel_index].name}: " if len(self.inputs) > 1 else ""
        return [prefix + name for name in step.get_feature_names()]

    def _compute_window_seconds(self, recording: Recording, longest_seconds: float) -> float:
        """Return the window length, which rate-invariant features adapt to speed and duration."""
        if self.cycle_range:
            if self.cycle_range[0] <= longest_seconds <= self.cycle_range[1]:
                return longest_seconds
            if any(step.is_for_cycles for _, step, _ in self.iter_steps()):
                return self.seconds  # A fragment must not be stretched to a whole cycle.
        if self.is_rate_invariant and self.rpm_range and recording.rpm:
            return min(self.seconds * max(1.0, self.rpm_range[0] / recording.rpm), longest_seconds)
        if self.elastic and longest_seconds >= _MIN_WINDOW_FRACTION * self.seconds:
            return min(self.seconds, longest_seconds)
        return self.seconds


def _size_window(
    channel: Channel, spec: ChannelSpec, context: StepContext, seconds: float
) -> ChannelWindow:
    """Return the window sizes of `channel`, after checking that its steps support them."""
    size = compute_window_size(seconds, context.rate_hz)
    for step in spec.steps:
        if problem := step.check_applicability(context, size):
            raise UnusableSignalError(problem)
    native_hz = channel.rate_hz or context.rate_hz
    if is_same_rate(native_hz, context.rate_hz):
        size = min(size, len(channel.samples))
        return ChannelWindow(context, size, size)
    native_size = min(compute_window_size(seconds, native_hz), len(channel.samples))
    # Slow channels need no anti-alias filter, and may contain NaN.
    if all(step.is_for_slow_channels for step in spec.steps):
        return ChannelWindow(replace(context, rate_hz=native_hz), native_size, native_size)
    return ChannelWindow(context, native_size, size)
