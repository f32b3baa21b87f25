"""The early level of one indicator as a function of speed, and the thresholds that follow from it.

Vibration levels scatter multiplicatively, so all statistics are of logarithms. As in a control
chart for individual values, the centre is the median and the standard deviation comes from the
median moving range, which neither outliers nor a slow drift inflate.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from statistics import median

#: The number of values at similar speeds from which thresholds exist, and at which learning ends.
MIN_BASELINE_COUNT, MAX_BASELINE_COUNT = 5, 20
#: A rise must be large enough to matter: 6 dB for a warning, and 8 dB for an alarm. The second is
#: the width of a severity zone in ISO 2372.
WARNING_RATIO, ALARM_RATIO = 2.0, 2.5
#: It must also exceed the scatter of the baseline by this many standard deviations.
WARNING_SIGMAS, ALARM_SIGMAS = 3.0, 4.5
#: A value this far above the level, and beyond the scatter, is not learned: otherwise the
#: thresholds would follow an early rise.
_MAX_LEARNED_RATIO = math.sqrt(2)
#: Speeds are rounded to steps of 2%, and those within two steps count as similar.
_SPEED_STEP, _SIMILAR_STEP_COUNT = 0.02, 2
#: A healthy level is assumed to change with between the zeroth and this power of the speed.
_MAX_SPEED_EXPONENT = 3
#: Extra room for resonances, at a speed that the baseline does not cover.
_EXTRAPOLATION_MARGIN = 1.5
#: The standard deviation of a normal distribution over the median of its moving ranges.
_SIGMA_PER_MEDIAN_RANGE = 1.048


def get_speed_index(rpm: float | None) -> int | None:
    """Return the step of a speed on a logarithmic scale."""
    return round(math.log(rpm) / _SPEED_STEP) if rpm else None


def count_speed_steps(first: int | None, second: int | None) -> int:
    """Return `first` minus `second`. An unknown speed equals every other."""
    return 0 if first is None or second is None else first - second


def is_similar_speed(first: int | None, second: int | None) -> bool:
    """Return whether two speed indices share a baseline."""
    return abs(count_speed_steps(first, second)) <= _SIMILAR_STEP_COUNT


@dataclass(frozen=True, slots=True)
class Reference:
    """The healthy level of an indicator at one speed, with its thresholds."""

    level: float
    warning: float
    alarm: float
    #: The value from which a measurement does not enter the baseline.
    learning_limit: float
    #: The lowest level that the baseline can imply at this speed, as a fraction of `level`.
    #: Below 1, a value under a threshold does not prove that a rise has ended.
    lower_fraction: float
    #: The number of baseline values at similar speeds.
    count: int

    @property
    def is_extrapolated(self) -> bool:
        return self.count < MIN_BASELINE_COUNT


@dataclass
class Baseline:
    """The first values of an indicator at each speed, in time order."""

    speed_indices: list[int | None] = field(default_factory=list)
    log_values: list[float] = field(default_factory=list)
    #: Whether the indicator grows with a power of the speed. If not, each speed starts afresh.
    is_extrapolable: bool = True

    @property
    def median(self) -> float:
        """The median over all speeds, or 0 without any value."""
        return math.exp(median(self.log_values)) if self.log_values else 0.0

    def get_reference(self, speed_index: int | None) -> Reference | None:
        """Return the reference at a speed, or ``None`` if there are too few values."""
        if len(self.log_values) < MIN_BASELINE_COUNT:
            return None
        if speed_index not in self._references:
            self._references[speed_index] = self._compute_reference(speed_index)
        reference = self._references[speed_index]
        return reference if self.is_extrapolable or not reference.is_extrapolated else None

    def learn(self, value: float, speed_index: int | None) -> None:
        """Add `value`, unless the baseline is complete at this speed or `value` exceeds it."""
        reference = self.get_reference(speed_index)
        if reference and (
            reference.count >= MAX_BASELINE_COUNT or value >= reference.learning_limit
        ):
            return
        if value > 0:
            self.speed_indices.append(speed_index)
            self.log_values.append(round(math.log(value), 4))
            self._references.clear()

    @cached_property
    def _references(self) -> dict[int | None, Reference]:
        return {}

    def _compute_reference(self, speed_index: int | None) -> Reference:
        steps = [count_speed_steps(speed_index, other) for other in self.speed_indices]
        count = sum(abs(step) <= _SIMILAR_STEP_COUNT for step in steps)
        by_distance = sorted(range(len(steps)), key=lambda index: abs(steps[index]))
        nearest = sorted(by_distance[: max(count, MIN_BASELINE_COUNT)])
        logs = [self.log_values[index] for index in nearest]
        shifts = [_MAX_SPEED_EXPONENT * _SPEED_STEP * steps[index] for index in nearest]
        upper = median(log + max(shift, 0) for log, shift in zip(logs, shifts, strict=True))
        lower = median(log + min(shift, 0) for log, shift in zip(logs, shifts, strict=True))
        margin = 1.0 if count >= MIN_BASELINE_COUNT else _EXTRAPOLATION_MARGIN
        sigma = _SIGMA_PER_MEDIAN_RANGE * median(abs(b - a) for a, b in pairwise(logs))
        # A new value also differs from the centre by the error of a median of so few values.
        sigma = min(sigma * math.sqrt(1 + math.pi / 2 / len(logs)), 10.0)
        level = math.exp(upper)
        warning = level * margin * max(WARNING_RATIO, math.exp(WARNING_SIGMAS * sigma))
        learning_limit = level * max(_MAX_LEARNED_RATIO, math.exp(WARNING_SIGMAS * sigma))
        return Reference(
            level=level,
            warning=warning,
            learning_limit=learning_limit if margin == 1 else warning,
            alarm=level * margin * max(ALARM_RATIO, math.exp(ALARM_SIGMAS * sigma)),
            lower_fraction=1.0 if margin == 1 else math.exp(lower - upper) / margin,
            count=count,
        )
