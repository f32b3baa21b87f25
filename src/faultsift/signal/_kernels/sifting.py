"""Kernels of empirical mode decomposition (EMD), which extract a signal's highest-frequency mode.

Sifting processes blocks of eight samples. Each envelope has a row of knots (`times` and `values`),
and a row of `envelopes` that holds its value at every sample.
"""

import math
from typing import Any

import numpy as np

from faultsift.data import Floats
from faultsift.jit import jit_kernel, jit_routine
from faultsift.jit.simd import (
    WIDTH,
    allocate_aligned_zeros,
    count_bits,
    fma,
    load,
    mask_greater,
    reduce_sum,
    select_greater,
    splat,
    store,
)

#: A signal with fewer extrema has no intrinsic mode function (IMF).
MIN_EXTREMA = 3
_MAX_ADAPTIVE_SIFTS = 50
#: Sifting has converged when the envelope mean has less than this fraction of the energy.
_CONVERGENCE_THRESHOLD = 0.2

_UPPER, _LOWER = 0, 1
#: The number of knots mirrored at each end.
_N_MIRRORED = 2
#: The index of the first true extremum: after the mirrored knots and one padding element.
_FIRST_KNOT = _N_MIRRORED + 1
_FULL_MASK = 2**WIDTH - 1
_BITS = np.arange(_FULL_MASK + 1)[:, None] >> np.arange(WIDTH) & 1
#: For each mask: the lanes of its set bits.
_SET_LANES = np.argsort(1 - _BITS, axis=1, kind="stable").astype(np.float64)
_LANE_INDICES = np.arange(WIDTH, dtype=np.float64)

#: Splines are solved in tiles of this many knots, so that long signals stay in the CPU cache.
_TILE_KNOTS = 384
#: A knot's influence decays about fourfold per knot, so at this distance it is below rounding.
_HALO_KNOTS = 32
#: The mean segment length, in samples, above which a spline is evaluated two vectors at a time.
_LONG_SEGMENT = 6
_ROW_LENGTH = _TILE_KNOTS + 3 * _HALO_KNOTS + WIDTH
# Row offsets in `scratch`: two tridiagonal systems, then the spline coefficients.
_SUBDIAGONAL, _SUPERDIAGONAL, _RHS = (
    _HALO_KNOTS,
    _HALO_KNOTS + _ROW_LENGTH,
    _HALO_KNOTS + 2 * _ROW_LENGTH,
)
_SECOND_SYSTEM = 3 * _ROW_LENGTH
_LINEAR, _QUADRATIC, _CUBIC = (
    _HALO_KNOTS + 6 * _ROW_LENGTH,
    _HALO_KNOTS + 7 * _ROW_LENGTH,
    _HALO_KNOTS + 8 * _ROW_LENGTH,
)
_SCRATCH_SIZE = _HALO_KNOTS + 9 * _ROW_LENGTH


def extract_imf(residues: Floats, tolerances: Floats, sifts: int, modes: Floats) -> bool:
    """Subtract the first IMF from each row of `residues`, and write it (or zeros) to `modes`.

    Samples that differ by at most the row's `tolerances` are equal. ``sifts=0`` selects the
    adaptive stopping criterion. Return whether any row had an IMF.
    """
    return _extract_imf_kernel(
        residues, tolerances, sifts, modes, *_allocate_workspace(residues.shape[1])
    )


def sum_noisy_modes(
    x: Floats, tolerance: float, sifts: int, noises: Floats, gain: float, edges: np.ndarray
) -> Floats:
    """Sum the first IMFs of ``x + gain * noise`` over each group of `noises` between `edges`."""
    sums = np.zeros((len(edges) - 1, x.size))
    _sum_noisy_modes_kernel(
        x, tolerance, sifts, noises, gain, edges, sums, *_allocate_workspace(x.size)
    )
    return sums


def has_enough_extrema(rows: Floats, tolerances: Floats) -> np.ndarray:
    """Return, for each row, whether it has at least `MIN_EXTREMA` extrema."""
    out = np.empty(len(rows), np.bool_)
    _has_enough_extrema_kernel(rows, tolerances, out, *_allocate_workspace(rows.shape[1])[:3])
    return out


def _allocate_workspace(n: int) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Return the buffers `h`, `times`, `values`, `envelopes` and `scratch` for `n` samples."""
    n_blocks = math.ceil(n / WIDTH)
    length, max_knots = (n_blocks + 3) * WIDTH, (n_blocks // 2 + 4) * WIDTH
    knots_end = 3 * length + 4 * max_knots
    buffer = allocate_aligned_zeros(1, knots_end + _SCRATCH_SIZE)[0]
    times, values = buffer[3 * length : knots_end].reshape(2, 2, max_knots)
    envelopes = buffer[length : 3 * length].reshape(2, length)
    return buffer[:length], times, values, envelopes, buffer[knots_end:]


@jit_kernel()
def _extract_imf_kernel(
    residues: Floats,
    tolerances: Floats,
    sifts: int,
    modes: Floats,
    h: Floats,
    times: Floats,
    values: Floats,
    envelopes: Floats,
    scratch: Floats,
) -> bool:
    n, any_has_mode = residues.shape[1], False
    for row in range(len(residues)):
        for i in range(n):
            h[i] = residues[row, i]
        has_mode = _sift_mode(h, n, tolerances[row], sifts, times, values, envelopes, scratch)
        for i in range(n):
            modes[row, i] = h[i] if has_mode else 0.0
            residues[row, i] -= modes[row, i]
        any_has_mode |= has_mode
    return any_has_mode


@jit_kernel()
def _sum_noisy_modes_kernel(
    x: Floats,
    tolerance: float,
    sifts: int,
    noises: Floats,
    gain: float,
    edges: np.ndarray,
    sums: Floats,
    h: Floats,
    times: Floats,
    values: Floats,
    envelopes: Floats,
    scratch: Floats,
) -> None:
    for group in range(len(sums)):
        for trial in range(edges[group], edges[group + 1]):
            for i in range(x.size):
                h[i] = x[i] + gain * noises[trial, i]
            if _sift_mode(h, x.size, tolerance, sifts, times, values, envelopes, scratch):
                for i in range(x.size):
                    sums[group, i] += h[i]


@jit_kernel()
def _has_enough_extrema_kernel(
    rows: Floats,
    tolerances: Floats,
    out: np.ndarray,
    h: Floats,
    times: Floats,
    values: Floats,
) -> None:
    for row in range(len(rows)):
        for i in range(rows.shape[1]):
            h[i] = rows[row, i]
        peaks, troughs = _find_extrema(h, rows.shape[1], tolerances[row], times, values)
        out[row] = peaks + troughs >= MIN_EXTREMA


@jit_routine()
def _sift_mode(
    h: Floats,
    n: int,
    tolerance: float,
    sifts: int,
    times: Floats,
    values: Floats,
    envelopes: Floats,
    scratch: Floats,
) -> bool:
    """Replace `h` by its first IMF. Return whether it has one."""
    is_converged = False
    for sift_index in range(sifts if sifts else _MAX_ADAPTIVE_SIFTS):
        counts = _find_extrema(h, n, tolerance, times, values)
        n_extrema = counts[_UPPER] + counts[_LOWER]
        if n_extrema < MIN_EXTREMA:
            return sift_index > 0
        if is_converged and abs(n_extrema - _count_crossings(h, n, tolerance)) <= 1:
            break
        first_knots = _mirror_extrema(h, n, tolerance, -1, counts, times, values)
        last_knots = _mirror_extrema(h, n, tolerance, 1, counts, times, values)
        energy_ratio = _subtract_envelopes(
            h, n, first_knots, last_knots, times, values, envelopes, scratch
        )
        is_converged = sifts == 0 and energy_ratio < _CONVERGENCE_THRESHOLD
    return True


@jit_routine()
def _find_extrema(
    h: Floats, n: int, tolerance: float, times: Floats, values: Floats
) -> tuple[int, int]:
    """Record and count the maxima and minima. A plateau is one extremum, at its middle."""
    first_trough = times.shape[1] + _FIRST_KNOT
    peak, trough = _FIRST_KNOT, first_trough
    rising = -1  # 1 or 0: whether the last step above `tolerance` went up. -1 before the first.
    plateau_start = -1  # The sample at which that step ended.
    index = 0
    while index < n:
        rises, falls = _compute_slope_masks(h, index, tolerance)
        if plateau_start == index:
            while rises | falls == _FULL_MASK and index + WIDTH < n:
                extremum_mask = (rises ^ (rises << 1 | rising)) & _FULL_MASK
                peaks, troughs = extremum_mask & falls, extremum_mask & rises
                store(times, peak, load(_SET_LANES, peaks * WIDTH) + index)
                store(times, trough, load(_SET_LANES, troughs * WIDTH) + index)
                peak, trough = peak + count_bits(peaks), trough + count_bits(troughs)
                rising, index = rises >> (WIDTH - 1), index + WIDTH
                rises, falls = _compute_slope_masks(h, index, tolerance)
            plateau_start = index
        # Scalar path, for a block that contains equal neighbours or an end of the signal.
        for lane in range(min(WIDTH, n - 1 - index)):
            if (rises | falls) >> lane & 1:
                rise = rises >> lane & 1
                if rising == 1 - rise:
                    twice_middle, knot = plateau_start + index + lane, trough if rise else peak
                    times.flat[knot] = twice_middle / 2
                    peak, trough = peak + 1 - rise, trough + rise
                rising, plateau_start = rise, index + lane + 1
        index += WIDTH
    counts = peak - _FIRST_KNOT, trough - first_trough
    for envelope in range(2):
        knot_times, knot_values = times[envelope, _FIRST_KNOT:], values[envelope, _FIRST_KNOT:]
        for knot in range(counts[envelope]):
            knot_values[knot] = h[np.uint64(np.int64(knot_times[knot]))]
    return counts


@jit_routine(inline=True)
def _compute_slope_masks(h: Floats, index: int, tolerance: float) -> tuple[int, int]:
    """Return the bit masks of a block's samples that are followed by a rise, and by a fall."""
    step = load(h, index + 1) - load(h, index)
    return mask_greater(step, tolerance), mask_greater(-tolerance, step)


@jit_routine()
def _count_crossings(h: Floats, n: int, tolerance: float) -> int:
    count = 0
    for index in range(0, n - 1, WIDTH):
        changes = mask_greater(load(h, index), tolerance) ^ mask_greater(
            load(h, index + 1), tolerance
        )
        count += count_bits(changes & (1 << min(WIDTH, n - 1 - index)) - 1)
    return count


@jit_routine()
def _mirror_extrema(
    h: Floats,
    n: int,
    tolerance: float,
    direction: int,
    counts: tuple[int, int],
    times: Floats,
    values: Floats,
) -> tuple[int, int]:
    """Add knots beyond the start (`direction` -1) or end (1). Return each envelope's outermost.

    As in Rilling's method, reflect about the outermost extremum if the result covers the edge.
    Otherwise reflect about the edge, which is itself a knot if it lies outside the envelopes.
    `near` is the envelope of the outermost extremum, and `far` is the other one.
    """
    edge = n - 1 if direction > 0 else 0
    ends = (
        _FIRST_KNOT + (counts[0] - 1) * (direction > 0),
        _FIRST_KNOT + (counts[1] - 1) * (direction > 0),
    )
    near = np.int64((times[_LOWER, ends[_LOWER]] - times[_UPPER, ends[_UPPER]]) * direction > 0)
    far = 1 - near
    is_inside = (h[edge] - values[far, ends[far]]) * (far - near) > tolerance
    axis = times[near, ends[near]]
    innermost_near = times[near, ends[near] - direction * min(_N_MIRRORED, counts[near] - 1)]
    innermost_far = times[far, ends[far] - direction * (min(_N_MIRRORED, counts[far]) - 1)]
    uncovered_length = max(
        (innermost_near + edge - 2 * axis) * direction,
        (innermost_far + edge - 2 * axis) * direction,
    )
    is_axis_at_edge = not is_inside or uncovered_length > 0
    if is_axis_at_edge:
        axis = edge
    upper = lower = 0
    for envelope in range(2):
        knot = ends[envelope]
        first_depth = int(envelope == near and not is_axis_at_edge) - int(
            envelope == far and not is_inside
        )
        for depth in range(first_depth, min(first_depth + _N_MIRRORED, counts[envelope])):
            knot += direction
            if depth < 0:
                times[envelope, knot], values[envelope, knot] = edge, h[edge]
                continue
            source = ends[envelope] - direction * depth
            times[envelope, knot] = 2 * axis - times[envelope, source]
            values[envelope, knot] = values[envelope, source]
        upper, lower = lower, knot
    return upper, lower


@jit_routine()
def _subtract_envelopes(
    h: Floats,
    n: int,
    first_knots: tuple[int, int],
    last_knots: tuple[int, int],
    times: Floats,
    values: Floats,
    envelopes: Floats,
    scratch: Floats,
) -> float:
    """Subtract the envelope mean from `h`. Return its energy as a fraction of that of `h`."""
    for envelope in range(2):
        knot_times, knot_values = times[envelope], values[envelope]
        first, last = first_knots[envelope], last_knots[envelope]
        first_segment = first + (knot_times[first + 1] <= 0)
        stop_segment = last - (knot_times[last - 1] >= n - 1)
        for segment in range(first_segment, stop_segment, _TILE_KNOTS):
            tile_start = max(first, segment - _HALO_KNOTS)
            count = min(last, segment + _TILE_KNOTS + _HALO_KNOTS) + 1 - tile_start
            _fit_spline(knot_times, knot_values, tile_start, count, scratch)
            stop = min(segment + _TILE_KNOTS, stop_segment)
            _evaluate_spline(
                knot_times[segment : stop + 1],
                knot_values[segment:],
                scratch[segment - tile_start :],
                n,
                envelopes[envelope],
            )
    signal_energy = mean_energy = splat(0.0)
    for envelope in range(2):
        store(envelopes[envelope], n, splat(0.0))
    for index in range(0, n, WIDTH):
        samples = load(h, index)
        mean = (load(envelopes, index) + load(envelopes, envelopes.shape[1] + index)) * 0.5
        store(h, index, samples - mean)
        signal_energy = fma(samples, samples, signal_energy)
        mean_energy = fma(mean, mean, mean_energy)
    return reduce_sum(mean_energy) / reduce_sum(signal_energy)


@jit_routine()
def _evaluate_spline(times: Floats, values: Floats, scratch: Floats, n: int, out: Floats) -> None:
    """Write the spline segments between `times` to `out`, for the samples from 0 to `n`.

    Each segment writes whole vectors, whose excess the next one overwrites.
    """
    lanes, start = load(_LANE_INDICES, 0), max(math.ceil(times[0]), 0)
    # A step that covers most segments makes the loop over it predictable.
    has_long_segments = times[-1] - times[0] > _LONG_SEGMENT * len(times)
    for knot in range(len(times) - 1):
        stop = min(int(times[knot + 1] + 1.5), n)  # A knot is at an integer or halfway between two.
        elapsed, index = lanes + (start - times[knot]), start
        cubic, quadratic = scratch[_CUBIC + knot], scratch[_QUADRATIC + knot]
        linear, constant = scratch[_LINEAR + knot], values[knot]
        while True:
            store(out, index, _evaluate_cubic(elapsed, cubic, quadratic, linear, constant))
            index, elapsed = index + WIDTH, elapsed + WIDTH
            if has_long_segments:
                store(out, index, _evaluate_cubic(elapsed, cubic, quadratic, linear, constant))
                index, elapsed = index + WIDTH, elapsed + WIDTH
            if index >= stop:
                break
        start = stop - 1


@jit_routine(inline=True)
def _evaluate_cubic(x: Any, cubic: float, quadratic: float, linear: float, constant: float) -> Any:
    return fma(fma(fma(x, cubic, quadratic), x, linear), x, constant)


@jit_routine()
def _fit_spline(times: Floats, values: Floats, first: int, count: int, scratch: Floats) -> None:
    """Write the coefficients of the natural cubic spline through `count` knots to `scratch`.

    The quadratic coefficients c satisfy
    ``c[i] = rhs + subdiagonal * c[i - stride] + superdiagonal * c[i + stride]``. Parallel cyclic
    reduction substitutes the neighbouring equations, doubling `stride`, until the off-diagonal
    terms are negligible. Unlike Gaussian elimination, it vectorises.
    """
    for i in range(0, count, WIDTH):
        inverse = 1.0 / (load(times, first + i + 1) - load(times, first + i))
        rise = load(values, first + i + 1) - load(values, first + i)
        store(scratch, _LINEAR + i, rise * inverse)
        store(scratch, _CUBIC + i, inverse)
    knot_indices = load(_LANE_INDICES, 0)
    for i in range(0, count, WIDTH):
        previous_time, time = load(times, first + i - 1), load(times, first + i)
        next_time = load(times, first + i + 1)
        weight = -0.5 / (next_time - previous_time)
        slope_change = load(scratch, _LINEAR + i - 1) - load(scratch, _LINEAR + i)
        interior = knot_indices * ((count - 1) - knot_indices)
        store(
            scratch,
            _SUBDIAGONAL + i,
            select_greater(interior, 0.0, (time - previous_time) * weight, 0.0),
        )
        store(
            scratch,
            _SUPERDIAGONAL + i,
            select_greater(interior, 0.0, (next_time - time) * weight, 0.0),
        )
        store(scratch, _RHS + i, select_greater(interior, 0.0, slope_change * weight * 3.0, 0.0))
        knot_indices = knot_indices + WIDTH
    source, stride = 0, 1
    while stride < min(count - 2, _HALO_KNOTS // 2):
        target = _SECOND_SYSTEM - source
        for i in range(0, count, WIDTH):
            index = source + i
            subdiagonal, superdiagonal = (
                load(scratch, _SUBDIAGONAL + index),
                load(scratch, _SUPERDIAGONAL + index),
            )
            diagonal = fma(subdiagonal, load(scratch, _SUPERDIAGONAL + index - stride), -1.0)
            gain = -1.0 / fma(superdiagonal, load(scratch, _SUBDIAGONAL + index + stride), diagonal)
            rhs = _substitute_neighbours(scratch, index, stride)
            store(
                scratch,
                _SUBDIAGONAL + target + i,
                subdiagonal * load(scratch, _SUBDIAGONAL + index - stride) * gain,
            )
            store(
                scratch,
                _SUPERDIAGONAL + target + i,
                superdiagonal * load(scratch, _SUPERDIAGONAL + index + stride) * gain,
            )
            store(scratch, _RHS + target + i, rhs * gain)
        source, stride = target, 2 * stride
    for i in range(0, count, WIDTH):
        store(scratch, _QUADRATIC + i, _substitute_neighbours(scratch, source + i, stride))
    for i in range(0, count, WIDTH):
        third = (load(times, first + i + 1) - load(times, first + i)) * (-1 / 3)
        quadratic, next_quadratic = (
            load(scratch, _QUADRATIC + i),
            load(scratch, _QUADRATIC + i + 1),
        )
        slope = fma(third, fma(quadratic, 2.0, next_quadratic), load(scratch, _LINEAR + i))
        store(scratch, _LINEAR + i, slope)
        store(
            scratch,
            _CUBIC + i,
            (next_quadratic - quadratic) * load(scratch, _CUBIC + i) * (1 / 3),
        )


@jit_routine(inline=True)
def _substitute_neighbours(scratch: Floats, index: int, stride: int) -> Any:
    rhs = load(scratch, _RHS + index)
    rhs = fma(load(scratch, _SUBDIAGONAL + index), load(scratch, _RHS + index - stride), rhs)
    return fma(load(scratch, _SUPERDIAGONAL + index), load(scratch, _RHS + index + stride), rhs)
