"""Tests of whether a vector is an axis or a counter instead of a signal."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

#: Number of leading values that are tested.
_SAMPLE_SIZE = 20_000
#: A shorter run of increasing values may be part of a signal.
MIN_AXIS_LENGTH = 50


def compute_lower_median(values: NDArray[Any]) -> float:
    """Return the lower median of `values`. With many ties, sorting is faster than selection."""
    return float(np.sort(values)[(len(values) - 1) // 2])


def is_ramp(values: NDArray[Any]) -> bool:
    """Return whether the leading `values` increase uniformly, as times and row numbers do."""
    head = np.asarray(values[:2000], dtype=np.float64)
    if len(head) < 4 or not np.isfinite(head).all() or np.abs(head).max() > 1e30:
        return False
    steps = np.diff(head)
    step = compute_lower_median(steps)
    if step > 0 and (np.abs(steps - step) <= 0.02 * step).mean() >= 0.9:
        return True
    # Rounded times have unequal steps, but stay close to a straight line.
    line = np.linspace(head[0], head[-1], len(head))
    total_increase = head[-1] - head[0]
    return bool(
        len(head) >= MIN_AXIS_LENGTH
        and steps.min() >= 0
        and np.abs(head - line).max() < total_increase / 200
    )


def is_mostly_increasing(values: NDArray[Any]) -> bool:
    """Return whether the leading `values` increase over four times as often as they decrease."""
    head = np.asarray(values[:_SAMPLE_SIZE], dtype=np.float64)
    steps = np.diff(head[np.isfinite(head)])
    return bool((steps > 0).sum() > 4 * (steps < 0).sum())


def is_integer_valued(values: NDArray[Any]) -> bool:
    """Return whether the leading finite `values` are all integers."""
    if values.dtype.kind == "f" and len(values) and float(values[:8][-1]) % 1 > 0:
        return False
    head = np.asarray(values[:_SAMPLE_SIZE], dtype=np.float64)
    return bool((head == np.round(head))[np.isfinite(head)].all())


def is_steady_clock(values: NDArray[Any]) -> bool:
    """Return whether the leading `values` increase in similar steps, despite jitter and pauses."""
    steps = np.diff(np.asarray(values[:_SAMPLE_SIZE], dtype=np.float64))
    if len(steps) < MIN_AXIS_LENGTH or not (step := compute_lower_median(steps)) > 0:
        return False
    return bool((steps >= 0).mean() >= 0.995 and (np.abs(steps - step) <= step / 2).mean() >= 0.9)


def is_counter(values: NDArray[Any]) -> bool:
    """Return whether the leading `values` are integers that count samples, and may wrap."""
    head = np.asarray(values[:2000], dtype=np.float64)
    if len(head) < MIN_AXIS_LENGTH or not is_integer_valued(head):
        return False
    return bool((np.diff(head) == 1).mean() > 0.9)


def unwrap_counter(values: NDArray[Any]) -> NDArray[np.float64]:
    """Return `values` without the overflows of an unsigned integer of 4 or more bits."""
    counts = np.asarray(values, dtype=np.float64)
    if not (maximum := np.nanmax(counts)) >= 15 or not np.isfinite(maximum):
        return counts
    period = 2.0 ** np.ceil(np.log2(maximum + 1))
    if len(overflows := np.flatnonzero(np.diff(counts) == 1 - period)):
        counts = counts + period * np.searchsorted(overflows, np.arange(len(counts)))
    return counts
