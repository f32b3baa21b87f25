"""Kernels of sample and fuzzy entropy, which compare all pairs of templates.

Sample entropy works on ranks: the samples within the tolerance of a sample are a range of ranks.
For a block of templates, the bit set of those below each rank is tabulated for every coordinate, so
the matches with the whole block are the intersection of a few differences of bit sets.

Fuzzy entropy stores one template coordinate per row of `table`, and compares one template with many
at once.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.jit import SAFE_FASTMATH, jit_kernel, jit_routine
from faultsift.jit.simd import (
    INT64_WIDTH,
    UINT16_WIDTH,
    WIDTH,
    absolute,
    count_bits,
    load,
    mask_greater,
    maximum,
    reduce_max,
    reduce_sum,
    splat,
    store,
)
from faultsift.signal._kernels.scheduling import map_slices
from faultsift.signal._kernels.simd_math import exp2, log2

_BLOCK_SIZE = 4 * WIDTH
#: The coordinate value of the padding templates in `table`: too distant to match any template.
_PADDING = 1e150
#: Pairs are summed in chunks of about this many templates, independent of the thread count.
_CHUNK_TEMPLATES = 512
#: The number of templates in a block, whose subsets are one vector of bits.
_SET_SIZE = 64 * INT64_WIDTH
#: Row i is the set of the first i templates, and the set of template i alone.
_LOWEST_BITS = np.packbits(np.tri(_SET_SIZE + 1, _SET_SIZE, -1, bool), 1, "little").view("<i8")
_SINGLE_BITS = _LOWEST_BITS[1:] ^ _LOWEST_BITS[:-1]
#: A Gaussian ``exp(-x**2)`` is below rounding beyond this `x`.
_GAUSSIAN_CUTOFF = 6.0


def compute_sample_entropies(
    rows: Floats, scales: int, m: int, delay: int, *, r: float, deviations: Floats | None = None
) -> Floats:
    """Return the sample entropy of each row at each scale; infinity where no templates match.

    `r` is relative to `deviations`, which default to the standard deviations of `rows`.
    """
    out = np.empty((len(rows), scales))
    deviations = _compute_deviations(rows) if deviations is None else deviations
    for scale, means in enumerate(_iter_coarse_grained(rows, scales)):
        n_templates = means.shape[1] - m * delay
        task = partial(_count_matches, means, _argsort_rows(means), m, delay, deviations, r)
        matches = _map_chunks(task, n_templates, len(rows) * (10 + n_templates / 2000))
        _compute_log_ratios(matches, out, scale)
    return out


def compute_fuzzy_entropies(
    rows: Floats,
    scales: int,
    m: int,
    delay: int,
    *,
    r: float,
    exponent: float,
    deviations: Floats | None = None,
) -> Floats:
    """Return the fuzzy entropy of each row at each scale. See `compute_sample_entropies`."""
    out = np.empty((len(rows), scales))
    deviations = _compute_deviations(rows) if deviations is None else deviations
    for scale, means in enumerate(_iter_coarse_grained(rows, scales)):
        n_templates = means.shape[1] - m * delay
        task = partial(_sum_similarities, means, m, delay, deviations, r, exponent)
        log_sum_m, log_sum_m1 = np.logaddexp.reduce(
            _map_chunks(task, n_templates, len(rows) * n_templates / 4)
        ).T
        out[:, scale] = log_sum_m - log_sum_m1
    return out


def _iter_coarse_grained(rows: Floats, scales: int) -> Iterator[Floats]:
    yield rows
    for scale in range(2, scales + 1):
        means = np.empty((len(rows), rows.shape[1] // scale))
        _average_blocks(rows, scale, means)
        means.flags.writeable = False
        yield means


def _argsort_rows(rows: Floats) -> Indices:
    """Return the order of each row. Sorting values that carry their index takes half the time."""
    keys = _pack_indices(rows)
    keys.view(np.float64).sort()
    return keys if _unpack_indices(rows, keys) else rows.argsort()


def _map_chunks(task: Any, n_templates: int, template_cost_ns: float) -> Floats:
    """Run ``task(start, stop, n_chunks)`` in parallel. Return shape (n_chunks, n_rows, 2)."""
    n_chunks = min(64, math.ceil(n_templates / _CHUNK_TEMPLATES))
    parts = map_slices(
        lambda part: task(part.start, part.stop, n_chunks),
        n_chunks,
        template_cost_ns * n_templates / n_chunks,
    )
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


@jit_kernel(fastmath=SAFE_FASTMATH - {"arcp"})
def _compute_deviations(rows: Floats) -> Floats:
    out, n = np.empty(len(rows)), rows.shape[1]
    for row in range(len(rows)):
        total = squared_deviations = 0.0
        for i in range(n):
            total += rows[row, i]
        for i in range(n):
            squared_deviations += (rows[row, i] - total / n) ** 2
        out[row] = math.sqrt(squared_deviations / n)
    return out


@jit_routine(inline=True)
def _compute_index_mask(n: int) -> int:
    return (1 << math.frexp(n)[1]) - 1


@jit_kernel()
def _pack_indices(rows: Floats) -> Indices:
    """Return the bits of each value, with the lowest replaced by its column."""
    keys, bits = np.empty(rows.shape, np.int64), rows.view(np.int64)
    mask = _compute_index_mask(rows.shape[1])
    for row in range(len(rows)):
        for i in range(rows.shape[1]):
            keys[row, i] = bits[row, i] & ~mask | i
    return keys


@jit_kernel()
def _unpack_indices(rows: Floats, keys: Indices) -> bool:
    """Reduce `keys` to their columns. Return whether those sort `rows`, despite the lost bits."""
    mask, is_sorted = _compute_index_mask(rows.shape[1]), True
    for row in range(len(rows)):
        previous = -math.inf
        for i in range(rows.shape[1]):
            keys[row, i] = column = keys[row, i] & mask
            value = rows[row, np.uint64(column)]
            is_sorted, previous = is_sorted & (previous <= value), value
    return is_sorted


@jit_kernel()
def _compute_log_ratios(matches: Floats, out: Floats, column: int) -> None:
    """Write each row's entropy from its chunks' counts. In NumPy this costs as much as a sort."""
    for row in range(len(out)):
        matches_m = matches_m1 = 0.0
        for chunk in range(len(matches)):
            matches_m += matches[chunk, row, 0]
            matches_m1 += matches[chunk, row, 1]
        out[row, column] = math.log(matches_m / matches_m1) if matches_m1 else math.inf


@jit_kernel()
def _average_blocks(rows: Floats, scale: int, means: Floats) -> None:
    for row in range(len(rows)):
        for block in range(means.shape[1]):
            total = 0.0
            for k in range(scale):
                total += rows[row, np.uint64(block * scale + k)]
            means[row, block] = total / scale


@jit_routine(inline=True)
def _update_distances(distances: Any, table: Floats, row: int, i: int, j: int) -> Any:
    """Update the Chebyshev distances from template `i` to 32 from `j` with coordinate `row`."""
    reference, index = table[np.uint64(row), np.uint64(i)], row * table.shape[1] + j
    return (
        maximum(absolute(load(table, index) - reference), distances[0]),
        maximum(absolute(load(table, index + WIDTH) - reference), distances[1]),
        maximum(absolute(load(table, index + 2 * WIDTH) - reference), distances[2]),
        maximum(absolute(load(table, index + 3 * WIDTH) - reference), distances[3]),
    )


@jit_routine()
def _find_rank_ranges(
    x: Floats,
    order: Indices,
    tolerance: float,
    sorted_x: Floats,
    ranks: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
) -> None:
    """Set each sample's rank, and the range of the ranks within `tolerance` of each rank.

    The range of the extra rank ``len(x)`` is empty.
    """
    n = len(x)
    for rank in range(n):
        index = np.uint64(order[rank])
        sorted_x[rank], ranks[index], starts[rank] = x[index], rank, 0
    store(sorted_x, n, splat(math.inf))
    stop = previous_stop = 0
    for rank in range(n):
        # Resuming from the last rank but one makes consecutive searches independent.
        stop, previous_stop, n_within = previous_stop, stop, WIDTH
        while n_within == WIDTH:
            distances = load(sorted_x, stop) - sorted_x[rank]
            n_within = WIDTH - count_bits(mask_greater(distances, tolerance))
            stop += n_within
        stops[rank] = stop
        starts[np.uint64(stop)] = rank + 1  # By symmetry, no rank from `stop` matches `rank`.
    start = starts[0]
    for rank in range(n):
        starts[rank] = start = max(start, starts[rank])
    starts[n] = stops[n] = 0


@jit_routine()
def _sort_blocks_by_coordinate(
    order: Indices,
    ranks: np.ndarray,
    lag: int,
    n_templates: int,
    coordinates: np.ndarray,
    members: np.ndarray,
    block_stops: np.ndarray,
) -> None:
    """Rank the coordinate that lies `lag` samples after the start of each template.

    Set `coordinates` to those ranks, or to the number of samples where no template starts. List
    each block's templates by increasing rank in `members`, from its start to `block_stops`.
    """
    n = len(order)
    for block in range(len(block_stops)):
        block_stops[block] = block * _SET_SIZE
    for index in range(n_templates, n):
        coordinates[ranks[index]] = n
    for rank in range(n):
        start = np.uint64(order[rank] - lag)  # A negative start wraps around.
        if start < np.uint64(n_templates):
            template = ranks[start]
            block = template // np.uint32(_SET_SIZE)
            position = block_stops[block]
            coordinates[template], members[position], block_stops[block] = (
                rank,
                template,
                position + 1,
            )


@jit_routine()
def _tabulate_bit_sets(
    members: np.ndarray, coordinates: np.ndarray, offsets: np.ndarray, bit_sets: Indices
) -> None:
    """Tabulate the set of `members` with `coordinates` below each rank, at ``offsets[rank]``."""
    start, bits = 0, load(_LOWEST_BITS, 0)
    for count in range(len(members)):
        template, offset = members[count], count * INT64_WIDTH
        store(bit_sets, offset, bits)
        bits = bits ^ load(_SINGLE_BITS, (template & _SET_SIZE - 1) * INT64_WIDTH)
        stop = int(np.intp(coordinates[template])) + 1
        _fill_run(offsets, start, stop, offset)
        start = stop
    store(bit_sets, len(members) * INT64_WIDTH, bits)
    _fill_run(offsets, start, len(coordinates) + 1, len(members) * INT64_WIDTH)


@jit_routine(inline=True)
def _fill_run(array: np.ndarray, start: int, stop: int, value: int) -> None:
    """Set ``array[start:stop]``, and up to one vector beyond it."""
    store(array, start, splat(np.uint16(value)))
    while (start := start + UINT16_WIDTH) < stop:
        store(array, start, splat(np.uint16(value)))


@jit_routine()
def _match_first_coordinate(
    earliest: int,
    first: int,
    coordinates: np.ndarray,
    stops: np.ndarray,
    members: Indices,
    matches: Indices,
) -> None:
    """For each template from `earliest`, set `matches` to the later ones within the tolerance.

    They are taken from the bit set `members` of the block that starts at template `first`.
    """
    member_bits, no_template = load(members, 0), len(stops) - 1
    for i in range(len(coordinates)):
        start = max(earliest + i + 1 - first, 0)
        stop = min(int(np.intp(stops[np.uint64(earliest + i)])) - first, _SET_SIZE)
        stop = start if coordinates[i] == no_template else stop
        in_range = load(_LOWEST_BITS, start * INT64_WIDTH) ^ load(_LOWEST_BITS, stop * INT64_WIDTH)
        store(matches, i * INT64_WIDTH, member_bits & in_range)


@jit_routine()
def _match_coordinate(
    coordinates: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    offsets: np.ndarray,
    bit_sets: Indices,
    matches: Indices,
) -> None:
    """Remove from each template's `matches` those whose coordinate is beyond the tolerance."""
    for i in range(len(coordinates)):
        low, high = offsets[starts[coordinates[i]]], offsets[stops[coordinates[i]]]
        in_range = load(bit_sets, low) ^ load(bit_sets, high)
        store(matches, i * INT64_WIDTH, load(matches, i * INT64_WIDTH) & in_range)


@jit_routine()
def _count_set_bits(words: Indices) -> int:
    count = 0
    for i in range(len(words)):
        count += count_bits(words[i])
    return count


@jit_kernel()
def _count_matches(
    rows: Floats,
    order: Indices,
    m: int,
    delay: int,
    deviations: Floats,
    r: float,
    start: int,
    stop: int,
    n_chunks: int,
) -> Floats:
    """Count the pairs that match at lengths `m` and ``m + 1``, in chunks `start` to `stop`.

    `order` sorts each row. A template is identified by the rank of its first sample, so those that
    can match a block are consecutive. `coordinates` holds the ranks of its other samples.
    """
    n = rows.shape[1]
    n_templates, n_blocks = n - m * delay, -(-n // _SET_SIZE)
    out, sorted_x = np.empty((stop - start, len(rows), 2)), np.empty(n + WIDTH)
    tables = np.empty((3 + 3 * m, n + 1), np.uint32)
    ranks, starts, stops = tables[0], tables[1], tables[2]
    coordinates, members, block_stops = tables[3 : 3 + m], tables[3 + m :], tables[3 + 2 * m :]
    offsets = np.empty(n + 1 + UINT16_WIDTH, np.uint16)
    bit_sets, matches = (
        np.empty((_SET_SIZE + 1) * INT64_WIDTH, np.int64),
        np.empty(n * INT64_WIDTH, np.int64),
    )
    for row in range(len(rows)):
        tolerance = min(r * deviations[row], _PADDING)
        _find_rank_ranges(rows[row], order[row], tolerance, sorted_x, ranks, starts, stops)
        for k in range(m):
            lag, ends = (k + 1) * delay, block_stops[k][:n_blocks]
            _sort_blocks_by_coordinate(
                order[row], ranks, lag, n_templates, coordinates[k], members[k], ends
            )
        for chunk in range(start, stop):
            matches_m = matches_m1 = 0
            for block in range(n_blocks * chunk // n_chunks, n_blocks * (chunk + 1) // n_chunks):
                first = block * _SET_SIZE
                earliest, last = int(np.intp(starts[first])), min(first + _SET_SIZE, n)
                words = matches[: (last - earliest) * INT64_WIDTH]
                for k in range(m):
                    block_members = members[k][first : block_stops[k, block]]
                    _tabulate_bit_sets(block_members, coordinates[k][:n], offsets, bit_sets)
                    queries = coordinates[k][earliest:last]
                    if k == 0:
                        complete = bit_sets[offsets[n] :]
                        _match_first_coordinate(earliest, first, queries, stops, complete, words)
                    if k == m - 1:
                        matches_m += _count_set_bits(words)
                    _match_coordinate(queries, starts, stops, offsets, bit_sets, words)
                matches_m1 += _count_set_bits(words)
            out[chunk - start, row, 0], out[chunk - start, row, 1] = matches_m, matches_m1
    return out


@jit_kernel()
def _sum_similarities(
    rows: Floats,
    m: int,
    delay: int,
    deviations: Floats,
    r: float,
    exponent: float,
    start: int,
    stop: int,
    n_chunks: int,
) -> Floats:
    """Return the log similarity sums at lengths `m` and ``m + 1``, in chunks `start` to `stop`."""
    n_templates = rows.shape[1] - m * delay
    out = np.empty((stop - start, len(rows), 2))
    table = np.empty((m + 1, n_templates + _BLOCK_SIZE))
    powers = np.empty(n_templates + _BLOCK_SIZE)
    rate = -1 / (r * math.log(2))
    for row in range(len(rows)):
        gain = 1 / deviations[row] if deviations[row] > 0 else 0.0
        for length in range(m, m + 2):
            _centre_templates(rows[row], length, delay, gain, table)
            # The two coordinates of a centred pair differ only in sign, so one is enough.
            n_coordinates = 1 if length == 2 else length
            coordinates = table[0][:n_templates]
            n_harmonics = _count_harmonics(coordinates, r) if length == 2 == exponent else math.inf
            for chunk in range(start, stop):
                # With few harmonics, the pairs also outweigh the diagonal that is subtracted.
                if n_harmonics < n_templates / 16:
                    total = 0.0 if chunk else _sum_gaussians(coordinates, r, n_harmonics)
                    out[chunk - start, row, length - m] = np.log(total)
                    continue
                # The sum is `similarity * 2**shift`, so that it cannot underflow for a small r.
                similarity, shift = 0.0, -math.inf
                for i in range(chunk, n_templates - 1, n_chunks):
                    n = _compute_distance_powers(table, n_coordinates, i, exponent, powers)
                    # No similarity exceeds 1, so a shift near 0 needs no further update.
                    max_log_similarity = rate * _find_minimum(powers, n) if shift < -20 else shift
                    if max_log_similarity > shift:
                        similarity, shift = (
                            similarity * 2.0 ** (shift - max_log_similarity),
                            max_log_similarity,
                        )
                    similarity += _sum_exp2(powers, n, rate, shift)
                out[chunk - start, row, length - m] = math.log(similarity) + shift * math.log(2)
    return out


@jit_routine()
def _count_harmonics(x: Floats, r: float) -> float:
    """Return the length of the Fourier series that `_sum_gaussians` needs."""
    low = high = x[0]
    for i in range(len(x)):
        low, high = min(low, x[i]), max(high, x[i])
    return np.ceil(((high - low) / math.sqrt(r) + _GAUSSIAN_CUTOFF) * _GAUSSIAN_CUTOFF / math.pi)


@jit_kernel(fastmath=SAFE_FASTMATH)
def _sum_gaussians(x: Floats, r: float, n_harmonics: float) -> float:
    """Return the sum of ``exp(-(x[i] - x[j])**2 / r)`` over all pairs, in linear time.

    The Gaussian is expanded in a Fourier series whose period exceeds the range of `x`. Summed over
    all i and j, each harmonic is then the squared magnitude of one sum over i.
    """
    frequency = 2 * _GAUSSIAN_CUTOFF / n_harmonics  # In units of 1 / sqrt(r).
    cosines, sines, real, imaginary = (
        np.empty(len(x)),
        np.empty(len(x)),
        np.empty(len(x)),
        np.empty(len(x)),
    )
    for i in range(len(x)):
        phase = (x[i] - x[0]) * (frequency / math.sqrt(r))
        cosines[i], sines[i], real[i], imaginary[i] = math.cos(phase), math.sin(phase), 1.0, 0.0
    total = 0.5 * len(x) ** 2
    for harmonic in range(1, int(n_harmonics) + 1):
        real_sum = imaginary_sum = 0.0
        for i in range(len(x)):
            a, b = real[i], imaginary[i]
            real[i], imaginary[i] = a * cosines[i] - b * sines[i], a * sines[i] + b * cosines[i]
            real_sum, imaginary_sum = real_sum + real[i], imaginary_sum + imaginary[i]
        total += math.exp(-((harmonic * frequency) ** 2) / 4) * (real_sum**2 + imaginary_sum**2)
    return total * frequency / (2 * math.sqrt(math.pi)) - len(x) / 2


@jit_routine()
def _centre_templates(x: Floats, length: int, delay: int, gain: float, table: Floats) -> None:
    """Fill `table` with mean-centred templates, using differences so that an offset cancels."""
    for i in range(table.shape[1] - _BLOCK_SIZE):
        total = 0.0
        for k in range(length):
            total += x[i + k * delay] - x[i]
        for k in range(length):
            table[k, i] = (x[i + k * delay] - x[i] - total / length) * gain
    for k in range(length):
        for i in range(table.shape[1] - _BLOCK_SIZE, table.shape[1]):
            table[k, i] = _PADDING


@jit_routine(inline=True)
def _compute_distance_powers(
    table: Floats, n_coordinates: int, i: int, exponent: float, powers: Floats
) -> int:
    """Fill `powers` with ``distance**exponent`` to each template after `i`. Return their count."""
    n = table.shape[1] - _BLOCK_SIZE - i - 1
    zero = splat(0.0)
    for j in range(0, n, _BLOCK_SIZE):
        distances = _update_distances((zero, zero, zero, zero), table, 0, i, i + 1 + j)
        for k in range(1, n_coordinates):
            distances = _update_distances(distances, table, k, i, i + 1 + j)
        a, b, c, d = distances
        if exponent == 2:
            a, b, c, d = a * a, b * b, c * c, d * d
        store(powers, j, a)
        store(powers, j + WIDTH, b)
        store(powers, j + 2 * WIDTH, c)
        store(powers, j + 3 * WIDTH, d)
    if exponent != 1 and exponent != 2:
        for j in range(0, n, WIDTH):
            store(powers, j, log2(load(powers, j)) * exponent)
        for j in range(0, n, WIDTH):
            store(powers, j, exp2(0.0 - maximum(0.0 - load(powers, j), -900.0)))
        store(powers, n, splat(math.inf))
    return n


@jit_routine(inline=True)
def _find_minimum(values: Floats, n: int) -> float:
    negated_minimum = splat(-math.inf)
    for j in range(0, n, WIDTH):
        negated_minimum = maximum(0.0 - load(values, j), negated_minimum)
    return -reduce_max(negated_minimum)


@jit_routine(inline=True)
def _sum_exp2(powers: Floats, n: int, rate: float, shift: float) -> float:
    similarity = splat(0.0)
    for j in range(0, n, WIDTH):
        similarity = similarity + exp2(load(powers, j) * rate - shift)
    return reduce_sum(similarity)
