"""Inference of the sampling rate and discontinuities from a time vector."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from faultsift.data import Floats
from faultsift.data.problems import Problem, ProblemKind
from faultsift.data.quality import MAX_LOG_RATE_HZ
from faultsift.io.timing.sequences import compute_lower_median
from faultsift.io.timing.time_base import Evidence, TimeBase, describe_rate_change, round_rate
from faultsift.text import format_list

#: Number of steps sampled to estimate the median step.
_SAMPLE_SIZE = 20_000
#: Steps per chunk. Allocating an array for all steps would cost more than the arithmetic.
_CHUNK_SIZE = 2**15
#: Ratio to the median step that marks a gap: between rounding (1.5) and one lost sample (2).
_GAP_RATIO = 1.6
#: The gap ratio for a logger that frequently skips samples.
_IRREGULAR_GAP_RATIO = 3.5
#: Samples that arrive in packets: the most rows per packet, and the longest period in seconds.
_MAX_PACKET_ROWS, _MAX_PACKET_SECONDS = 512, 2.0
#: The times are split into at most this many blocks, to detect a change of rate.
_BLOCK_COUNT = 32


@dataclass
class _StepStatistics:
    count: int = 0
    span: float = 0.0
    shortest: float = math.inf
    longest: float = 0.0


def infer_time_base(times: Floats, *, in_seconds: bool = True) -> TimeBase:
    """Return the rate and discontinuities of `times`. The rate is ``None`` unless `in_seconds`.

    `times` may be rounded, even so coarsely that consecutive rows are equal. The rate is rounded to
    the fewest digits that its uncertainty allows, so that files from one instrument agree exactly.

    >>> time_base = infer_time_base(np.delete(np.arange(900) / 12_000, [500, 501]).round(6))
    >>> time_base.rate_hz, time_base.gaps
    (12000.0, (500,))
    """
    time_base = _measure_steps(times, in_seconds)
    if time_base.rate_hz:
        time_base = _measure_packets(times, time_base) or _check_constant_rate(times, time_base)
    source = time_base.source if time_base.evidence is Evidence.ASSUMED else ""
    return replace(time_base, source=source, is_measured=True)


def _measure_packets(times: Floats, time_base: TimeBase) -> TimeBase | None:
    """Return the mean rate if `times` are those at which short packets of samples arrived."""
    starts = np.array(time_base.gaps, dtype=np.intp)
    if len(starts) < 5 or not time_base.rate_hz:
        return None
    sizes, periods = np.diff(starts), np.diff(times[starts])
    size, period = np.median(sizes), np.median(periods)
    is_idle_mostly = size / time_base.rate_hz < period / 4
    if not (is_idle_mostly and size <= _MAX_PACKET_ROWS and period <= _MAX_PACKET_SECONDS):
        return None
    is_regular = (periods > 0) & (periods < _IRREGULAR_GAP_RATIO * period)
    span, gaps = periods[is_regular].sum(), starts[1:][~is_regular]
    jitter = np.abs(periods - sizes * span / sizes[is_regular].sum())[is_regular].max()
    uncertainty = min(0.05, max(1e-9, float(jitter / span) * math.sqrt(len(gaps) + 1)))
    return TimeBase(
        round_rate(float(sizes[is_regular].sum() / span), uncertainty),
        uncertainty,
        tuple(gaps.tolist()),
        _describe_jumps(gaps - 1, times[gaps] - times[gaps - 1], " s"),
        f" (taken as the arrival times of packets of {size:g} samples)",
        Evidence.ASSUMED,
    )


def _check_constant_rate(times: Floats, time_base: TimeBase) -> TimeBase:
    """Return `time_base`, with an error if parts of `times` have different regular steps."""
    if not time_base.gaps and time_base.relative_uncertainty * len(times) < 0.04:
        return time_base  # Every step is within 4% of the mean.
    rates = []
    for block in np.array_split(times, np.clip(len(times) // 25, 1, _BLOCK_COUNT)):
        steps = np.diff(block[:500])
        if len(steps) > 10 and (step := np.median(steps)) > 0:
            rates += [float(1 / step)] * bool(np.mean(np.abs(steps - step) < 0.05 * step) > 0.9)
    if not rates or max(rates) < 1.2 * min(rates):
        return time_base
    change = describe_rate_change(round_rate(min(rates), 1e-3), round_rate(max(rates), 1e-3))
    if max(rates) > MAX_LOG_RATE_HZ:
        return replace(time_base, error=change)
    problem = Problem(ProblemKind.RATE_CONFLICT, f"The rate {change}.")
    return replace(time_base, problems=(*time_base.problems, problem))


def _measure_steps(times: Floats, in_seconds: bool) -> TimeBase:
    n_steps = len(times) - 1
    stride = max(1, n_steps // _SAMPLE_SIZE) | 1
    sampled_steps = times[1::stride] - times[:-1:stride]
    if len(positive_steps := sampled_steps[sampled_steps > 0]) <= 20:
        positive_steps = (steps := np.diff(times))[steps > 0]
    if not len(positive_steps):
        problem = Problem(ProblemKind.TIME_DISCONTINUITY, "The times never advance.")
        return TimeBase(None, problems=(problem,) if n_steps > 0 else ())
    median_step = compute_lower_median(positive_steps)
    max_regular_step = max(
        _GAP_RATIO * median_step,
        median_step + 10 * compute_lower_median(np.abs(positive_steps - median_step)),
    )
    if _is_frequent(
        (positive_steps > max_regular_step) & (positive_steps <= _IRREGULAR_GAP_RATIO * median_step)
    ):
        max_regular_step = max(max_regular_step, _IRREGULAR_GAP_RATIO * median_step)
    has_repeated_times = _is_frequent(sampled_steps == 0)
    jumps, regular = _scan_steps(times, max_regular_step, has_repeated_times)
    jump_sizes, gaps = times[jumps + 1] - times[jumps], tuple((jumps + 1).tolist())
    problems = _describe_jumps(jumps, jump_sizes, " s" if in_seconds else "")
    if np.count_nonzero(jump_sizes < 0) > n_steps / 2:
        message = "The rows run backwards in time. Sort them, oldest first."
        problems = (Problem(ProblemKind.TIME_DISCONTINUITY, message),)
    if has_repeated_times:  # The first and last groups of equal times may be incomplete.
        if len(ticks := np.flatnonzero(times[1:] > times[:-1])) < 2:
            return TimeBase(None, 0.0, gaps, problems)
        _, regular = _scan_steps(
            times[ticks[0] + 1 : ticks[-1] + 2], max_regular_step, has_repeated_times
        )
    if not (in_seconds and 0 < regular.span < math.inf):
        return TimeBase(None, 0.0, gaps, problems)
    mean_step = regular.span / regular.count
    jitter = (
        mean_step
        if has_repeated_times
        else max(regular.longest - mean_step, mean_step - regular.shortest)
    )
    uncertainty = min(0.05, max(1e-9, jitter * math.sqrt(len(jumps) + 1) / regular.span))
    return TimeBase(round_rate(1 / mean_step, uncertainty), uncertainty, gaps, problems)


def _scan_steps(
    times: Floats, max_regular_step: float, has_repeated_times: bool
) -> tuple[NDArray[np.intp], _StepStatistics]:
    """Return the indices at which jumps start, and the statistics of the regular steps."""
    jumps, statistics = [], _StepStatistics()
    for start in range(0, len(times), _CHUNK_SIZE):
        steps = np.diff(times[start : start + _CHUNK_SIZE + 1])
        regular = (steps <= max_regular_step) & (steps >= 0 if has_repeated_times else steps > 0)
        jumps.append(start + np.flatnonzero(~regular))
        regular_steps = steps[regular] if len(jumps[-1]) else steps
        statistics.count += len(regular_steps)
        statistics.span += float(regular_steps.sum())
        statistics.shortest = float(regular_steps.min(initial=statistics.shortest))
        statistics.longest = float(regular_steps.max(initial=statistics.longest))
    return np.concatenate(jumps), statistics


def _is_frequent(mask: NDArray[np.bool_]) -> bool:
    return bool(np.count_nonzero(mask) > max(3, 0.01 * len(mask)))


def _describe_jumps(jumps: NDArray[np.intp], steps: Floats, unit: str) -> tuple[Problem, ...]:
    """Return one problem per type of jump, with the first five row numbers of that type."""
    if not len(jumps):
        return ()
    masks = {
        "There is a gap in time": steps > 0,
        "Time steps backwards": steps < 0,
        "A time is repeated": steps == 0,
        "A time is missing": np.isnan(steps),
    }
    problems = []
    for description, mask in masks.items():
        locations = [
            f"{row + 2}" + (f" ({step:+.6g}{unit})" if abs(step) > 0 else "")
            for row, step in zip(jumps[mask][:5], steps[mask][:5], strict=True)
        ]
        if locations:
            remainder = f" and {mask.sum() - 5} more" if mask.sum() > 5 else ""
            rows = format_list(locations) + remainder
            message = f"{description} at data row {rows}. No window spans it."
            problems.append(Problem(ProblemKind.TIME_DISCONTINUITY, message))
    return tuple(problems)
