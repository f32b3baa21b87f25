"""Shape features of cycles and transients: interval quantiles and dilated convolutions."""

from functools import lru_cache
from itertools import combinations
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from faultsift.data import Floats, Indices

_MAX_QUANTILES = 5
#: Multiples of this irrational number fill the unit interval evenly, without a random generator.
_GOLDEN_RATIO = (5**0.5 - 1) / 2
#: The number of positions in a cycle at which `compute_local_responses` pools.
POSITION_COUNT = 6
_KERNEL_LENGTH = 9
#: The standard deviation of the convolution thresholds, relative to the RMS response.
_THRESHOLD_SPREAD = 0.7


class IntervalLevel(NamedTuple):
    """Half-overlapping intervals of one length, and the quantiles that are taken of each."""

    #: The sample indices of each interval, of shape (n_intervals, length).
    indices: Indices
    quantiles: Floats
    #: Maps a sorted interval to its features. Shape (length, n_quantiles).
    weights: Floats


def fill_missing_samples(rows: Floats) -> Floats:
    """Interpolate non-finite samples linearly. A row without finite samples becomes zeros.

    >>> fill_missing_samples(np.array([[np.nan, 1, np.nan, 3]]))
    array([[1., 1., 2., 3.]])
    """
    is_finite = np.isfinite(rows)
    if is_finite.all():
        return rows
    rows = np.where(is_finite, rows, 0.0)
    for row in np.flatnonzero(is_finite.any(axis=1) & ~is_finite.all(axis=1)):
        known = np.flatnonzero(is_finite[row])
        rows[row] = np.interp(np.arange(rows.shape[1]), known, rows[row, known])
    return rows


def resize_rows(rows: Floats, n_points: int) -> Floats:
    """Stretch each row to `n_points`: by linear interpolation, or by block means if it shrinks 2×.

    >>> resize_rows(np.array([[0.0, 2, 4, 6]]), 2), resize_rows(np.array([[0.0, 2]]), 3)
    (array([[1., 5.]]), array([[0., 1., 2.]]))
    """
    n_samples = rows.shape[1]
    if n_samples == n_points:
        return rows
    if n_samples >= 2 * n_points:
        edges = np.arange(n_points + 1) * n_samples // n_points
        return np.add.reduceat(rows, edges[:-1], axis=1) / np.diff(edges)
    positions = np.arange(n_points) * ((n_samples - 1) / max(n_points - 1, 1))
    left = positions.astype(np.intp)
    right = np.minimum(left + 1, n_samples - 1)
    return rows[:, left] + (positions - left) * (rows[:, right] - rows[:, left])


@lru_cache(maxsize=256)
def plan_intervals(n_samples: int, depth: int) -> tuple[IntervalLevel, ...]:
    """Return up to `depth` levels: the whole signal, its halves, its quarters and so on."""
    levels = []
    for level in range(min(depth, max(n_samples.bit_length() - 1, 1))):
        length = -(-n_samples // 2**level)
        starts = np.linspace(0, n_samples - length, 2 ** (level + 1) - 1).round().astype(np.intp)
        n_quantiles = min(_MAX_QUANTILES, length // 4 + 1)
        quantiles = np.linspace(0, 1, n_quantiles) if n_quantiles > 1 else np.array([0.5])
        ranks = np.arange(length)[:, None]
        weights = np.maximum(1 - np.abs(ranks - quantiles * (length - 1)), 0)
        weights[:, 1::2] -= 1 / length
        levels.append(IntervalLevel(starts[:, None] + ranks.T, quantiles, weights))
    return tuple(levels)


def compute_interval_quantiles(rows: Floats, depth: int) -> Floats:
    """Return quantiles of the intervals of `plan_intervals`, ordered by level, interval, quantile.

    Every second quantile has the interval's mean subtracted, which makes it offset-invariant. This
    follows QUANT (Dempster, Schmidt and Webb, 2024), but with at most five quantiles per interval.

    >>> compute_interval_quantiles(np.array([[0.0, 1, 2, 9]]), 2)
    array([[0. , 6. , 0.5, 1.5, 5.5]])
    """
    blocks = []
    for level in plan_intervals(rows.shape[1], depth):
        intervals = np.take(rows, level.indices, axis=1)
        intervals.sort(axis=2)
        blocks.append((intervals @ level.weights).reshape(len(rows), -1))
    return np.hstack(blocks)


@lru_cache(maxsize=256)
def plan_kernels(n_samples: int, n_kernels: int) -> tuple[Indices, Indices, Floats]:
    """Return each kernel's dilation, its three positive taps and its two relative thresholds.

    Dilations are spaced by half octaves, up to the one at which a kernel spans the signal.
    """
    max_exponent = int(2 * np.log2(max((n_samples - 1) / 8, 1)))
    choices = np.unique((2 ** (np.arange(max_exponent + 1) / 2)).astype(np.intp))
    kernels = np.arange(n_kernels)
    all_taps = np.array(list(combinations(range(_KERNEL_LENGTH), 3)), dtype=np.intp)
    fractions = (kernels[:, None] + 1) * _GOLDEN_RATIO % 1 / 2 + [0, 0.5]
    thresholds = np.vectorize(NormalDist(0, _THRESHOLD_SPREAD).inv_cdf)(fractions)
    # 37 and 84 are coprime, so 84 consecutive kernels are all different.
    return choices[kernels * len(choices) // n_kernels], all_taps[kernels * 37 % 84], thresholds


def compute_convolution_features(rows: Floats, n_kernels: int) -> Floats:
    """Return four statistics of each kernel's response, of shape (n_rows, 4 * n_kernels).

    They are the fractions of the response above a negative and above a positive threshold, and the
    mean and the 4-norm of its positive part, both on a square-root scale. Every second kernel omits
    the zero-padded ends if they are at most half of the signal. A constant row gives zeros.

    The kernels are those of MiniRocket (Dempster, Schmidt and Webb, 2021). Its thresholds are
    quantiles of the training data; these are relative to the row's own RMS response, so that
    nothing is learned and the features can be computed once for all folds.
    """
    from faultsift.signal._kernels.convolutions import pool_convolutions

    centred = rows - rows.mean(axis=1, keepdims=True)
    scales = np.abs(centred).max(axis=1, keepdims=True)
    is_constant = scales <= 1e-12 * np.abs(rows[:, :1])
    scaled = (centred / np.where(is_constant, np.inf, scales)).astype(np.float32, order="C")
    output = np.empty((len(rows), n_kernels, 4))
    pool_convolutions(scaled, *plan_kernels(rows.shape[1], n_kernels), output)
    output[:, :, 2:] *= np.sqrt(scales)[:, None]
    return output.reshape(len(rows), -1)


def compute_local_responses(rows: Floats, n_kernels: int) -> Floats:
    """Return each kernel's mean absolute response near `POSITION_COUNT` evenly spaced positions.

    The shape is (n_rows, n_kernels * POSITION_COUNT). The kernels are those of `plan_kernels`, the
    means have triangular weights, and the first and last samples pad the ends. A constant row
    gives zeros.
    """
    from faultsift.signal._kernels.convolutions import pool_local_responses

    dilations, taps, _ = plan_kernels(rows.shape[1], n_kernels)
    output = np.empty((len(rows), n_kernels, POSITION_COUNT))
    rows = np.array(rows, np.float64, order="C")
    pool_local_responses(rows, dilations, taps, *_plan_positions(rows.shape[1]), output)
    return output.reshape(len(rows), -1)


@lru_cache(maxsize=64)
def _plan_positions(n_samples: int) -> tuple[Floats, Indices]:
    """Return each position's triangular weights, and the start and stop of the nonzero ones."""
    positions = np.linspace(0, POSITION_COUNT - 1, n_samples)
    weights = np.maximum(1 - np.abs(positions - np.arange(POSITION_COUNT)[:, None]), 0)
    spans = np.array([np.flatnonzero(row)[[0, -1]] + (0, 1) for row in weights])
    return weights / weights.sum(axis=1, keepdims=True), spans
