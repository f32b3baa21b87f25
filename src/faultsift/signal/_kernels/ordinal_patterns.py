"""Kernels of permutation entropy."""

import math

import numpy as np

from faultsift.data import Floats
from faultsift.jit import jit_kernel, jit_routine
from faultsift.jit.simd import (
    WIDTH,
    absolute,
    allocate_aligned_zeros,
    fma,
    load,
    reduce_sum,
    select_greater,
    splat,
    store,
)
from faultsift.signal._kernels.simd_math import log2

_EPSILON = 2.0**-52


def compute_permutation_entropies(
    rows: Floats, scales: int, m: int, delay: int, *, weighted: bool, composite: bool = False
) -> Floats:
    """Return the normalised permutation entropy of each row at each scale.

    With `composite`, it is the mean over every offset of the first block.
    """
    out = np.zeros((len(rows), scales))
    if m > 1:
        workspace = allocate_aligned_zeros(7, rows.shape[1] + 2 * WIDTH)
        _permutation_entropy_kernel(
            rows, m, delay, weighted, composite, workspace, np.zeros(math.factorial(m)), out
        )
    return out


@jit_kernel()
def _permutation_entropy_kernel(
    rows: Floats,
    m: int,
    delay: int,
    weighted: bool,
    composite: bool,
    workspace: Floats,
    histogram: Floats,
    out: Floats,
) -> None:
    n = rows.shape[1]
    x, sums, absolute_sums, lower_bounds, upper_bounds = (
        workspace[0],
        workspace[1],
        workspace[2],
        workspace[3],
        workspace[4],
    )
    codes, weights, max_entropy = workspace[5], workspace[6], math.log2(histogram.size)
    for row in range(len(rows)):
        for i in range(n):
            x[i] = sums[i] = lower_bounds[i] = upper_bounds[i] = rows[row, i]
            absolute_sums[i] = abs(x[i])
        for scale in range(1, out.shape[1] + 1):
            if scale > 1:
                # Each moving sum gains one sample per scale. Unlike a difference of cumulative
                # sums, its rounding error depends only on its block, so it can be bounded.
                for i in range(0, n - scale + 1, WIDTH):
                    sample = load(x, i + scale - 1)
                    store(sums, i, load(sums, i) + sample)
                    store(absolute_sums, i, load(absolute_sums, i) + absolute(sample))
            n_offsets = scale if composite else 1
            n_blocks = (n - n_offsets + 1) // scale
            n_patterns, entropy_sum = n_blocks - (m - 1) * delay, 0.0
            for offset in range(n_offsets):
                for block in range(n_blocks if scale > 1 else 0):
                    start = np.uint64(offset + block * scale)
                    error = absolute_sums[start] * (scale * _EPSILON)
                    lower_bounds[block], upper_bounds[block] = (
                        sums[start] - error,
                        sums[start] + error,
                    )
                _encode_patterns(lower_bounds, upper_bounds, n_patterns, m, delay, codes)
                if weighted:
                    _compute_weights(lower_bounds, n_patterns, m, delay, weights)
                    for i in range(n_patterns):
                        histogram[np.uint32(codes[i])] += weights[i]
                else:
                    for i in range(n_patterns):
                        histogram[np.uint32(codes[i])] += 1.0
                entropy_sum += _compute_entropy_and_reset(histogram, codes, n_patterns, weights)
            out[row, scale - 1] = min(1.0, entropy_sum / (n_offsets * max_entropy))


@jit_routine()
def _encode_patterns(
    lower_bounds: Floats, upper_bounds: Floats, n_patterns: int, m: int, delay: int, codes: Floats
) -> None:
    """Write each pattern's Lehmer code, whose digits count the later samples that are smaller.

    A sample is smaller only if its upper bound is below the other sample's lower bound.
    """
    for i in range(0, n_patterns, 2 * WIDTH):
        low_codes = high_codes = splat(0.0)
        for position in range(m - 1):
            low_codes, high_codes = low_codes * (m - position), high_codes * (m - position)
            index = i + position * delay
            first, second = load(lower_bounds, index), load(lower_bounds, index + WIDTH)
            for _ in range(position + 1, m):
                index += delay
                low_codes = select_greater(
                    first, load(upper_bounds, index), low_codes + 1.0, low_codes
                )
                high_codes = select_greater(
                    second, load(upper_bounds, index + WIDTH), high_codes + 1.0, high_codes
                )
        store(codes, i, low_codes)
        store(codes, i + WIDTH, high_codes)


@jit_routine()
def _compute_weights(x: Floats, n_patterns: int, m: int, delay: int, weights: Floats) -> None:
    """Write `m` times each pattern's variance. Subtracting its first sample cancels an offset."""
    for i in range(0, n_patterns, WIDTH):
        first = load(x, i)
        difference_sum = square_sum = splat(0.0)
        for k in range(1, m):
            difference = load(x, i + k * delay) - first
            difference_sum, square_sum = (
                difference_sum + difference,
                fma(difference, difference, square_sum),
            )
        store(weights, i, fma(difference_sum * (-1 / m), difference_sum, square_sum))


@jit_routine()
def _compute_entropy_and_reset(
    histogram: Floats, codes: Floats, n_patterns: int, nonzero_counts: Floats
) -> float:
    """Return the entropy of `histogram` in bits, and reset it to zeros.

    Iterates over `codes` or over `histogram`, whichever is shorter. `nonzero_counts` is scratch.
    """
    n_nonzero, total = 0, 0.0
    for i in range(min(n_patterns, histogram.size)):
        code = np.uint32(codes[i] if n_patterns < histogram.size else i)
        nonzero_counts[np.uint64(n_nonzero)] = histogram[code]
        total += histogram[code]
        n_nonzero += histogram[code] > 0
        histogram[code] = 0.0
    entropy = splat(0.0)
    store(nonzero_counts, n_nonzero, entropy)
    for i in range(0, n_nonzero, WIDTH):
        probability = load(nonzero_counts, i) / total
        entropy = entropy - probability * log2(probability)
    return reduce_sum(entropy)
