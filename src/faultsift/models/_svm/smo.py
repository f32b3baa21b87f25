"""The compiled SVM solver: sequential minimal optimisation (SMO).

Classification and regression are one problem. With ``K`` the kernel matrix,

    minimise ``w'Kw / 2 - t'w``   subject to   ``sum(w) = 0`` and ``low <= w <= high``,

where the variables correspond to the rows of two contiguous blocks: those of the first lie in
``[0, C]``, those of the second in ``[-C, 0]``. Two classes are two blocks with targets ``t`` of
+1 and -1. A regression uses its one block twice, with targets ``y - epsilon`` and
``y + epsilon``. A held-out row has ``C = 0``, so every fold reads the same blocks, and the
gradient gives the held-out predictions at no extra cost.

Each outer iteration selects a working set of the variables that most violate the optimality
conditions, optimises it in float32 with the second-order steps of [1]_, and then updates all
gradients in float64. A kernel matrix that fits the CPU cache is filled on demand, and shared by all
folds and pairs of classes. Otherwise, kernel values are cached for one iteration only: recomputing
them from the shared distances is faster than loading them from main memory.

With a large C, the problem is ill-conditioned and those steps converge slowly. An iteration that
reaches its step limit therefore ends with Newton steps on the free variables, if they are few.

All folds of a cross-validation are fitted and scored in one call, because a small fit takes less
time than a call from Python. The routines call each other, so they must stay in one file.

References
----------
.. [1] R.-E. Fan, P.-H. Chen and C.-J. Lin, JMLR 6 (2005), pp. 1889-1918.
"""

from typing import Any

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.jit import NO_ALLOCATION_OPTIONS, jit_kernel, jit_routine
from faultsift.jit.simd import (
    FLOAT32_WIDTH,
    WIDTH,
    absolute,
    count_bits,
    fma,
    load,
    load_as_float64,
    mask_greater,
    maximum,
    minimum,
    pack_indices,
    reduce_max,
    reduce_sum,
    select_greater,
    splat,
    store,
)
from faultsift.models._svm.structures import (
    DualSolution,
    Float32Array,
    Folds,
    KernelCoefficients,
    PairProblems,
    TrainingRows,
    Workspace,
)

#: Maximum size of a working set. A power of two, because an index is packed into the low bits.
WORKING_SET_SIZE = 512
#: Status codes of `solve_folds`.
SOLVED, UNFINISHED, OVERFLOWED = range(3)
#: The number of weight changes that one pass over the gradients applies.
UPDATE_GROUP_SIZE = 16
#: The number of distances that are computed at once, and so the padding of `TrainingRows.columns`.
DISTANCE_STEP = 4 * WIDTH
#: The maximum number of variables in a Newton step, whose cost is cubic in it.
MAX_NEWTON_SIZE = 128
#: A decision value is a row's target minus its gradient, so its rounding error depends on the row's
#: label. The sign of a value below this would leak a held-out label into the prediction.
_MIN_DECISION_MARGIN = 1e-7
#: Added to the diagonal, relative to it. It exceeds the rounding errors of float32 kernel values.
_NEWTON_RIDGE = 1e-6
_LANE_INDICES = np.arange(WIDTH, dtype=np.float64)
_Float32 = np.float32
_Int32 = np.int32
# Routines inherit the fastmath flags of the kernel that calls them.
_FMA_ONLY = {"contract"}


# Distances and kernel values


@jit_kernel(**NO_ALLOCATION_OPTIONS, fastmath=False)
def fill_distances(
    columns: Floats,
    first: int,
    last: int,
    start: int,
    stop: int,
    distances: Float32Array,
    sums: Floats,
) -> None:
    """Write the squared distances from rows `first:last` to rows `start:stop` to their slots.

    The order of each sum is fixed, so a distance does not depend on when it was computed. The
    length of the working memory `sums` is a multiple of `DISTANCE_STEP`.
    """
    stride = columns.shape[1]
    for left in range(start, stop, len(sums)):
        size = min(len(sums), stop - left)
        for row in range(first, last):
            for k in range(0, size, DISTANCE_STEP):
                a = b = c = d = splat(0.0)
                for feature in range(len(columns)):
                    index, value = feature * stride + left + k, columns[feature, np.uint64(row)]
                    w, x = load(columns, index) - value, load(columns, index + WIDTH) - value
                    y = load(columns, index + 2 * WIDTH) - value
                    z = load(columns, index + 3 * WIDTH) - value
                    a, b, c, d = fma(w, w, a), fma(x, x, b), fma(y, y, c), fma(z, z, d)
                store(sums, k, a)
                store(sums, k + WIDTH, b)
                store(sums, k + 2 * WIDTH, c)
                store(sums, k + 3 * WIDTH, d)
            out = distances[row % len(distances), left : left + size]
            for k in range(size):
                out[k] = sums[k]


@jit_routine()
def _load_distance_slot(rows: TrainingRows, row: int, block: int, sums: Floats) -> int:
    """Return the cache slot of the distances from `row` to `block`, computing them on a miss."""
    slot = row if row < len(rows.slot_rows) else row % len(rows.slot_rows)
    if rows.slot_rows[slot, block] != row:
        start, stop = rows.starts[block], rows.starts[block + 1]
        fill_distances(rows.columns, row, row + 1, start, stop, rows.distances, sums)
        rows.slot_rows[slot, block] = row
    return slot


@jit_routine()
def _exp_negative(x: np.float32) -> np.float32:
    """Return ``exp(-x)`` for ``x >= 0`` in a form that vectorises, or 0 for ``x >= 60``."""
    clipped = min(x, _Float32(60.0))
    # Adding 1.5 * 2**23 rounds to an integer, and leaves that integer in the low bits.
    shifted = _Float32(12582912.0) - clipped * _Float32(1.442695041)
    exponent = shifted - _Float32(12582912.0)
    r = (-clipped - exponent * _Float32(0.693359375)) + exponent * _Float32(2.12194440e-4)
    series = _Float32(1 / 720) + r * _Float32(1 / 5040)
    series = _Float32(1 / 6) + r * (_Float32(1 / 24) + r * (_Float32(1 / 120) + r * series))
    series = _Float32(1.0) + r * (_Float32(1.0) + r * (_Float32(0.5) + r * series))
    value = _Int32(_Float32(series).view(_Int32) + (_Float32(shifted).view(_Int32) << 23)).view(
        _Float32
    )
    return value if x < _Float32(60.0) else _Float32(0.0)


@jit_routine()
def _compute_kernel_values(
    coefficients: KernelCoefficients,
    squared_distances: Float32Array,
    norm: float,
    norms: Floats,
    out: Float32Array,
) -> None:
    """Convert one row's squared distances to kernel values, in `out`."""
    gamma, radial = _Float32(coefficients.gamma), _Float32(coefficients.radial_weight)
    if coefficients.is_laplacian:
        for k in range(len(squared_distances)):
            out[k] = _exp_negative(gamma * np.sqrt(squared_distances[k]))
    elif coefficients.radial_weight:
        for k in range(len(squared_distances)):
            out[k] = radial * _exp_negative(gamma * squared_distances[k])
    if not coefficients.dot_weight:
        return
    if not coefficients.degree:
        for k in range(len(squared_distances)):
            base = _Float32(
                coefficients.slope * (norm + norms[k] - 0.5 * squared_distances[k])
                + coefficients.offset
            )
            decay = _exp_negative(_Float32(2.0) * abs(base))
            out[k] = np.copysign((_Float32(1.0) - decay) / (_Float32(1.0) + decay), base)
        return
    for k in range(len(squared_distances)):
        factor = (
            coefficients.slope * (norm + norms[k] - 0.5 * squared_distances[k])
            + coefficients.offset
        )
        power = coefficients.dot_weight
        for bit in range(5):
            power *= factor if coefficients.degree >> bit & 1 else 1.0
            factor *= factor
        out[k] = power + out[k] if coefficients.radial_weight else power


@jit_routine()
def _compute_kernel_row(
    rows: TrainingRows,
    coefficients: KernelCoefficients,
    row: int,
    block: int,
    is_whole_row: bool,
    sums: Floats,
    out: Float32Array,
) -> None:
    """Write the kernel values between `row` and `block` to `out`. `sums` is working memory.

    With `is_whole_row`, which requires all distances to be cached, write those of every block.
    """
    start = 0 if is_whole_row else rows.starts[block]
    stop = rows.starts[-1 if is_whole_row else block + 1]
    squared_distances = rows.distances[_load_distance_slot(rows, row, block, sums), start:stop]
    _compute_kernel_values(
        coefficients, squared_distances, rows.half_norms[row], rows.half_norms[start:stop], out
    )


@jit_routine(inline=True)
def _load_kernel_row(
    rows: TrainingRows,
    coefficients: KernelCoefficients,
    row: int,
    block: int,
    slot: int,
    workspace: Workspace,
) -> int:
    """Return the offset in `kernel_matrix` of the kernel values between `row` and `block`.

    Without a full matrix, they are computed into its row `slot`.
    """
    n_rows = len(workspace.is_in_matrix)
    offset = row * n_rows if n_rows else slot * len(workspace.kernel_row)
    if not n_rows or not workspace.is_in_matrix[np.uint64(row)]:
        sums, out = workspace.float64_state[1], workspace.kernel_matrix[offset:]
        _compute_kernel_row(rows, coefficients, row, block, n_rows > 0, sums, out)
        if n_rows:
            workspace.is_in_matrix[row] = True
    return offset + rows.starts[np.uint64(block)] if n_rows else offset


@jit_routine()
def _update_gradients(
    rows: TrainingRows,
    coefficients: KernelCoefficients,
    a: int,
    b: int,
    n_changes: int,
    workspace: Workspace,
) -> None:
    """Update every gradient for the first `n_changes` of the workspace's weight changes."""
    gradient, matrix = workspace.variables[4], workspace.kernel_matrix
    lanes = load(_LANE_INDICES, 0)
    for first in range(0, n_changes, UPDATE_GROUP_SIZE):
        count, start = min(UPDATE_GROUP_SIZE, n_changes - first), 0
        changed_rows, offsets = workspace.changed_rows[0, first:], workspace.changed_rows[1]
        changes = workspace.weight_changes[first:]
        for side in range(2):
            block = b if side else a
            for i in range(0 if side and a == b else count):
                row = changed_rows[i]
                offsets[i] = _load_kernel_row(rows, coefficients, row, block, i, workspace)
            length = rows.starts[block + 1] - rows.starts[block]
            for k in range(0, length, 2 * WIDTH):
                left = right = splat(0.0)
                for i in range(count):
                    left = fma(load_as_float64(matrix, offsets[i] + k), changes[i], left)
                    right = fma(load_as_float64(matrix, offsets[i] + k + WIDTH), changes[i], right)
                left = select_greater(length - k, lanes, left, 0.0)
                right = select_greater(length - k - WIDTH, lanes, right, 0.0)
                store(gradient, start + k, load(gradient, start + k) - left)
                store(gradient, start + k + WIDTH, load(gradient, start + k + WIDTH) - right)
            start = length


# One outer iteration


@jit_routine(inline=True)
def _find_gradient_extremes(variables: Floats, size: int) -> tuple[float, float, int]:
    """Return the extreme gradients that can increase and decrease, and the free variable count."""
    weights, low, high, gradient = variables[0], variables[1], variables[2], variables[4]
    max_gradients, min_gradients, n_free = splat(-np.inf), splat(np.inf), 0
    for k in range(0, size, WIDTH):
        weight, lower, upper = load(weights, k), load(low, k), load(high, k)
        increasing = select_greater(upper, weight, load(gradient, k), -np.inf)
        decreasing = select_greater(weight, lower, load(gradient, k), np.inf)
        max_gradients = maximum(increasing, max_gradients)
        min_gradients = minimum(decreasing, min_gradients)
        n_free += count_bits(mask_greater(upper, weight) & mask_greater(weight, lower))
    return reduce_max(max_gradients), -reduce_max(0.0 - min_gradients), n_free


@jit_routine()
def _select_working_set(
    workspace: Workspace, size: int, max_gradient: float, min_gradient: float, n_free: int
) -> int:
    """Select the working set, and return its size.

    A variable at a bound is excluded if it is in no violating pair. If too many remain, the free
    variables are selected first, if they fit, and then the largest violations in each direction.
    """
    variables, working_set, violations = (
        workspace.variables,
        workspace.working_set,
        workspace.kernel_row,
    )
    weights, low, high, gradient = variables[0], variables[1], variables[2], variables[4]
    count = 0
    for k in range(size):
        working_set[np.uint64(count)] = k
        can_increase, can_decrease = weights[k] < high[k], weights[k] > low[k]
        count += (can_increase & (gradient[k] >= min_gradient)) | (
            can_decrease & (gradient[k] <= max_gradient)
        )
    if count <= WORKING_SET_SIZE:
        return count
    count = 0
    keep_free = n_free <= WORKING_SET_SIZE * 3 // 4
    if keep_free:
        for k in range(size):
            working_set[count] = k
            count += (weights[k] < high[k]) & (weights[k] > low[k])
    capacity = (WORKING_SET_SIZE - count) // 2
    midpoint = 0.5 * (max_gradient + min_gradient)
    for side in range(2):
        for k in range(size):
            can_increase, can_decrease = weights[k] < high[k], weights[k] > low[k]
            if can_increase & can_decrease:
                can_increase = (not keep_free) & (gradient[k] > midpoint)
                can_decrease = (not keep_free) & (gradient[k] <= midpoint)
            violation = max_gradient - gradient[k] if side else gradient[k] - min_gradient
            violations[k] = (
                violation / (max_gradient - min_gradient)
                if (can_decrease if side else can_increase)
                else -1.0
            )
        # Bisect for the threshold that admits `capacity` variables. Ties are added last.
        lower, upper = _Float32(0.0), _Float32(1.0)
        for _ in range(12):
            threshold, count_above = _Float32(0.5) * (lower + upper), 0
            for k in range(size):
                count_above += violations[k] > threshold
            lower, upper = (threshold, upper) if count_above > capacity else (lower, threshold)
        max_count = count + capacity
        for k in range(size):
            if violations[k] > upper and count < max_count:
                working_set[count] = k
                count += 1
        for k in range(size):
            if lower < violations[k] <= upper and count < max_count:
                working_set[count] = k
                count += 1
    return count


@jit_routine()
def _compute_working_set_row(
    rows: TrainingRows,
    coefficients: KernelCoefficients,
    a: int,
    b: int,
    row: int,
    members: np.ndarray,
    squared_distances: Float32Array,
    norms: Floats,
    out: Float32Array,
) -> None:
    """Write the kernel values between `row` and the rows in `members` to `out`."""
    _load_distance_slot(rows, row, a, norms)
    distances = rows.distances[_load_distance_slot(rows, row, b, norms)]
    for k in range(len(squared_distances)):
        squared_distances[k] = distances[members[k]]
    if coefficients.dot_weight:
        for k in range(len(squared_distances)):
            norms[k] = rows.half_norms[members[k]]
    _compute_kernel_values(coefficients, squared_distances, rows.half_norms[row], norms, out)


@jit_routine(inline=True)
def _cache_kernel_row(
    rows: TrainingRows,
    coefficients: KernelCoefficients,
    a: int,
    b: int,
    member: int,
    start: int,
    width: int,
    workspace: Workspace,
) -> None:
    """Cache the kernel values between `member` and the working set, at offset `start`."""
    members, cached_row = workspace.indices[0], workspace.kernel_cache[start:]
    row: Any = np.intp(members[member])
    workspace.indices[1, member] = start + 1
    if len(workspace.is_in_matrix):
        offset = _load_kernel_row(rows, coefficients, row, a, a, workspace) - rows.starts[a]
        matrix_row = workspace.kernel_matrix[offset:]
        for k in range(0, width, 8):
            for lane in range(8):  # Unrolled: LLVM would vectorise with slow gather instructions.
                index = np.uint64(k + lane)
                cached_row[index] = matrix_row[members[index]]
    else:
        distances, norms = workspace.kernel_row[:width], workspace.float64_state[1]
        _compute_working_set_row(
            rows, coefficients, a, b, row, members, distances, norms, cached_row
        )


@jit_routine(inline=True)
def _find_packed_maximum(lanes: Any) -> int:
    """Return the bits of the largest lane, the lowest of which are its index."""
    return int(np.intp(_Float32(reduce_max(lanes)).view(_Int32)))


@jit_routine()
def _optimize_working_set(
    rows: TrainingRows,
    coefficients: KernelCoefficients,
    a: int,
    b: int,
    count: int,
    midpoint: float,
    target_gap: float,
    max_steps: int,
    workspace: Workspace,
) -> int:
    """Run SMO steps until the optimality gap is below `target_gap`. Return the step count."""
    variables, working_set, kernel_cache = (
        workspace.variables,
        workspace.working_set,
        workspace.kernel_cache,
    )
    members, cache_offsets, weights = (
        workspace.indices[0],
        workspace.indices[1],
        workspace.float64_state[0],
    )
    gradient, increase_mask = workspace.float32_state[0], workspace.float32_state[1]
    decrease_mask, diagonal = workspace.float32_state[2], workspace.float32_state[3]
    low, high = variables[1], variables[2]
    width = (count + FLOAT32_WIDTH - 1) // FLOAT32_WIDTH * FLOAT32_WIDTH
    n_first = rows.starts[a + 1] - rows.starts[a]
    for k in range(width):
        v = working_set[np.uint64(min(k, count - 1))]
        row = v + (rows.starts[a] if v < n_first else rows.starts[b] - n_first)
        index = np.uint64(v)
        members[k], cache_offsets[k], weights[k] = row, 0, variables[0, index]
        gradient[k] = variables[4, index] - midpoint
        increase_mask[k] = 0.0 if (k < count) & (weights[k] < high[index]) else np.inf
        decrease_mask[k] = 0.0 if (k < count) & (weights[k] > low[index]) else np.inf
        diagonal[k] = 1.0
        if coefficients.dot_weight:
            workspace.kernel_row[0] = 0.0
            norm = rows.half_norms[row]
            _compute_kernel_values(
                coefficients, workspace.kernel_row[:1], norm, rows.half_norms[row:], diagonal[k:]
            )
    best = splat(_Float32(-np.inf))
    for k in range(0, width, FLOAT32_WIDTH):
        candidates = load(gradient, k) - load(increase_mask, k)
        best = maximum(pack_indices(candidates, k, WORKING_SET_SIZE), best)
    cache_size: Any = np.intp(0)  # A literal 0 would compile `_cache_kernel_row` twice.
    for step in range(max_steps):
        i: Any = _find_packed_maximum(best) & (WORKING_SET_SIZE - 1)
        if increase_mask[i]:
            return step
        if not cache_offsets[i]:
            _cache_kernel_row(rows, coefficients, a, b, i, cache_size, width, workspace)
            cache_size += width
        offset_i = np.intp(cache_offsets[i]) - 1
        max_gradient, diagonal_i = gradient[i], diagonal[i]
        gaps = best = splat(_Float32(0.0))
        for k in range(0, width, FLOAT32_WIDTH):
            slopes = maximum(max_gradient - load(gradient, k) - load(decrease_mask, k), 0.0)
            curvatures = fma(load(kernel_cache, offset_i + k), -2.0, load(diagonal, k) + diagonal_i)
            gains = minimum(slopes * slopes / maximum(curvatures, 1e-20), 1e38)
            gaps = maximum(slopes, gaps)
            best = maximum(pack_indices(gains, k, WORKING_SET_SIZE), best)
        packed_partner = _find_packed_maximum(best)
        if not reduce_max(gaps) >= target_gap or packed_partner < WORKING_SET_SIZE:
            return step
        j: Any = packed_partner & (WORKING_SET_SIZE - 1)
        if not cache_offsets[j]:
            _cache_kernel_row(rows, coefficients, a, b, j, cache_size, width, workspace)
            cache_size += width
        offset_j = np.intp(cache_offsets[j]) - 1
        kernel_ij = kernel_cache[np.uint64(offset_i + j)]
        curvature = max(diagonal_i + diagonal[j] - _Float32(2.0) * kernel_ij, _Float32(1e-20))
        upper_i, lower_j = high[np.uint64(working_set[i])], low[np.uint64(working_set[j])]
        slack_i, slack_j = upper_i - weights[i], weights[j] - lower_j
        step_size = min(float((max_gradient - gradient[j]) / curvature), min(slack_i, slack_j))
        weights[i] = upper_i if step_size >= slack_i * (1 - 1e-12) else weights[i] + step_size
        weights[j] = lower_j if step_size >= slack_j * (1 - 1e-12) else weights[j] - step_size
        increase_mask[i], decrease_mask[i] = 0.0 if weights[i] < upper_i else np.inf, 0.0
        increase_mask[j], decrease_mask[j] = 0.0, 0.0 if weights[j] > lower_j else np.inf
        best = splat(_Float32(-np.inf))
        for k in range(0, width, FLOAT32_WIDTH):
            differences = load(kernel_cache, offset_j + k) - load(kernel_cache, offset_i + k)
            updated = fma(differences, step_size, load(gradient, k))
            store(gradient, k, updated)
            candidates = updated - load(increase_mask, k)
            best = maximum(pack_indices(candidates, k, WORKING_SET_SIZE), best)
    return max_steps


@jit_routine()
def _subtract_outer_product(matrix: Floats, n: int, vector: Floats, divisor: float) -> None:
    """Subtract ``outer(vector, vector) / divisor`` from the first `n` rows of `matrix`."""
    gain = -1 / divisor
    for i in range(n):
        start, factor = i * matrix.shape[1], gain * vector[i]
        for k in range(0, n if factor else 0, WIDTH):
            store(matrix, start + k, fma(load(vector, k), factor, load(matrix, start + k)))


@jit_routine()
def _invert_matrix(matrix: Floats, n: int, vector: Floats) -> bool:
    """Invert the symmetric ``matrix[:n, :n]`` by sweeps. Return whether it is positive definite."""
    for j in range(n):
        for k in range(n):
            vector[k] = matrix[j, k]
        pivot = vector[j]
        if not pivot > 0:
            return False
        _subtract_outer_product(matrix, n, vector, pivot)
        for k in range(n):
            matrix[j, k] = matrix[k, j] = vector[k] * (1 / pivot)
        matrix[j, j] = -1 / pivot
    for i in range(n):
        for k in range(n):
            matrix[i, k] = -matrix[i, k]
    return True


@jit_routine()
def _take_newton_steps(count: int, max_cost: int, workspace: Workspace) -> None:
    """Minimise over the free variables with cached rows, fixing each one that reaches a bound.

    Nothing changes if the cube of their number exceeds `max_cost`.
    """
    members, cache_offsets, n = workspace.newton_members, workspace.indices[1], int(np.intp(0))
    weights, state, variables = (
        workspace.float64_state[0],
        workspace.float32_state,
        workspace.variables,
    )
    for k in range(count):
        members[n] = k
        n += (cache_offsets[k] > 0) & (state[1, k] == 0) & (state[2, k] == 0)
    if n < 3 or n > MAX_NEWTON_SIZE or n * n * n > max_cost:
        return
    matrix = workspace.newton_matrix
    vector, direction = matrix[-2], matrix[-1]
    for i in range(n):
        kernel_row = workspace.kernel_cache[cache_offsets[members[i]] - 1 :]
        for k in range(i + 1):
            matrix[i, k] = matrix[k, i] = kernel_row[members[k]]
        matrix[i, i] *= 1 + _NEWTON_RIDGE
    for k in range(n, n + WIDTH):
        vector[k] = 0.0  # SIMD updates then leave the padding unchanged.
    if not _invert_matrix(matrix, n, vector):
        return
    # Each linear constraint on the step is a rank-one update of the inverse: first the zero sum.
    total = 0.0
    for i in range(n):
        vector[i] = 0.0
        for k in range(n):
            vector[i] += matrix[i, k]
        total += vector[i]
    _subtract_outer_product(matrix, n, vector, total)
    for i in range(n):
        direction[i] = 0.0
        for k in range(n):
            direction[i] += matrix[i, k] * state[0, members[k]]
    for n_free in range(n, 1, -1):
        drift = 0.0
        for i in range(n):
            drift += direction[i]
        if not np.isfinite(drift):
            return
        step, blocking, blocking_bound = 1.0, -1, 0.0
        for i in range(n):
            if members[i] >= 0:
                direction[i] -= drift / n_free
                bound = variables[2 if direction[i] > 0 else 1, workspace.working_set[members[i]]]
                if abs(bound - weights[members[i]]) < step * abs(direction[i]):
                    step = (bound - weights[members[i]]) / direction[i]
                    blocking, blocking_bound = i, bound
        for i in range(n):
            if members[i] >= 0:
                v, weight = workspace.working_set[members[i]], weights[members[i]]
                weight = blocking_bound if i == blocking else weight + step * direction[i]
                weights[members[i]] = min(max(weight, variables[1, v]), variables[2, v])
        if blocking < 0 or not matrix[blocking, blocking] > 0:
            return
        for i in range(n):
            vector[i] = matrix[blocking, i] if members[i] >= 0 else 0.0
        factor = direction[blocking] / vector[blocking]
        for i in range(n):
            direction[i] = (1 - step) * (direction[i] - factor * vector[i])
        _subtract_outer_product(matrix, n, vector, vector[blocking])
        members[blocking], direction[blocking] = -1, 0.0


# Complete problems


@jit_routine()
def _enforce_zero_sum(variables: Floats, size: int) -> None:
    """Shrink weights with the sign of their sum until it is 0, starting with the free ones."""
    weights, low, high = variables[0], variables[1], variables[2]
    sums = magnitudes = splat(0.0)
    for k in range(0, size, WIDTH):
        sums, magnitudes = sums + load(weights, k), magnitudes + absolute(load(weights, k))
    excess, total = reduce_sum(sums), reduce_sum(magnitudes)
    for include_bounded in range(2):
        for k in range(size):
            if abs(excess) <= 1e-13 * total:
                return
            if weights[k] * excess > 0 and (include_bounded or low[k] < weights[k] < high[k]):
                reduction = weights[k] if abs(weights[k]) <= abs(excess) * (1 + 1e-12) else excess
                weights[k] -= reduction
                excess -= reduction


@jit_routine()
def _rescale_warm_start(variables: Floats, size: int) -> None:
    """Scale the warm start by the optimal factor, so that it is never worse than zero weights."""
    weights, low, high = variables[0], variables[1], variables[2]
    targets, gradient = variables[3], variables[4]
    gains = curvatures = relative_weights = splat(0.0)
    for k in range(0, size, WIDTH):
        weight, target = load(weights, k), load(targets, k)
        gains = fma(weight, target, gains)
        curvatures = fma(weight, target - load(gradient, k), curvatures)
        relative_weights = maximum(weight / (load(low, k) + load(high, k)), relative_weights)
    curvature, max_relative_weight = reduce_sum(curvatures), reduce_max(relative_weights)
    if not curvature > 0:
        return
    max_factor = 1.0 if max_relative_weight == 1 else 0.999 / max_relative_weight
    factor = max(0.0, min(reduce_sum(gains) / curvature, max_factor))
    for k in range(0, size, WIDTH):
        store(weights, k, load(weights, k) * factor)
        store(gradient, k, fma(load(gradient, k) - load(targets, k), factor, load(targets, k)))


@jit_routine(inline=True)
def _load_problem(
    starts: Indices,
    problem: PairProblems,
    pair: int,
    relative_weights: Floats,
    bounds: Floats,
    variables: Floats,
) -> int:
    """Initialise the variables of one problem, with zero-weight gradients. Return their count.

    They are followed by a vector of variables that are fixed at 0.
    """
    size = 0
    for side in range(2):
        block, weight_row = problem.pairs[pair, side], np.uint64(problem.pairs[pair, 2 + side])
        for k in range(starts[block + 1] - starts[block]):
            v, row = np.uint64(size + k), np.uint64(starts[block] + k)
            bound = bounds[row]
            variables[0, v] = relative_weights[weight_row, row] * bound
            variables[1, v], variables[2, v] = -bound * side, bound * (1 - side)
            variables[3, v] = variables[4, v] = problem.targets[side, row]
        size += starts[block + 1] - starts[block]
    for field in range(5):
        store(variables[field], size, splat(0.0))
    return size


@jit_routine(inline=True)
def _compute_bias(variables: Floats, size: int, n_free: int, midpoint: float) -> tuple[float, bool]:
    """Return the mean gradient of the free variables, and whether all gradients are finite."""
    weights, low, high, gradient = variables[0], variables[1], variables[2], variables[4]
    checksums = free_sums = splat(0.0)
    for k in range(0, size, WIDTH):
        weight, value = load(weights, k), load(gradient, k)
        checksums = checksums + value
        value = select_greater(weight, load(low, k), value, 0.0)
        free_sums = free_sums + select_greater(load(high, k), weight, value, 0.0)
    # If one block has no training row, the bias is infinite and the other is always predicted.
    bias = reduce_sum(free_sums) / n_free if n_free else midpoint
    return bias, np.isfinite(reduce_sum(checksums))


@jit_routine(inline=True)
def _store_solution(
    starts: Indices,
    pairs: Indices,
    pair: int,
    variables: Floats,
    bias: float,
    relative_weights: Floats,
    decisions: Floats,
) -> None:
    """Write one problem's weights and decision values. This overwrites rows of `variables`."""
    weights, low, high = variables[0], variables[1], variables[2]
    targets, gradient = variables[3], variables[4]
    start = 0
    for side in range(2):
        start += starts[pairs[pair, side] + 1] - starts[pairs[pair, side]]
    for k in range(0, start, WIDTH):
        bound = load(high, k) - load(low, k)
        store(weights, k, select_greater(bound, 0.0, load(weights, k) / bound, 0.0))
        store(targets, k, load(targets, k) - load(gradient, k) + bias)
    start = 0
    for side in range(2):
        block, weight_row = pairs[pair, side], np.uint64(pairs[pair, 2 + side])
        for k in range(starts[block + 1] - starts[block]):
            v, row = np.uint64(start + k), np.uint64(starts[block] + k)
            relative_weights[weight_row, row], decisions[weight_row, row] = weights[v], targets[v]
        start = starts[block + 1] - starts[block]


@jit_routine(inline=True)
def _compute_weighted_sum(
    relative_weights: Floats, bounds: Floats, kernel_row: Float32Array
) -> float:
    sums, n_vectorized = splat(0.0), len(bounds) & -WIDTH
    for k in range(0, n_vectorized, WIDTH):
        weights = load(relative_weights, k) * load(bounds, k)
        sums = fma(weights, load_as_float64(kernel_row, k), sums)
    total = reduce_sum(sums)
    for k in range(np.uint64(n_vectorized), np.uint64(len(bounds))):
        total += relative_weights[k] * bounds[k] * kernel_row[k]
    return total


@jit_routine()
def _is_misclassified(
    rows: TrainingRows,
    coefficients: KernelCoefficients,
    pairs: Indices,
    relative_weights: Floats,
    biases: Floats,
    row: int,
    true_class: int,
    known_class: int,
    workspace: Workspace,
) -> bool:
    """Return whether the one-vs-one vote of all pairs assigns `row` to another class.

    The pairs of `known_class`, which is `true_class` or -1, use the stored decision values.
    """
    n_classes, sums, bounds = len(rows.starts) - 1, workspace.class_sums, workspace.row_values[-1]
    for block in range(n_classes):
        sums[block, -1] = 0.0  # The last column counts the votes.
        if block == known_class:
            continue
        start, stop = rows.starts[block], rows.starts[block + 1]
        offset = _load_kernel_row(rows, coefficients, row, block, int(np.intp(0)), workspace)
        for weight_row in range(n_classes - 1):
            if weight_row + (weight_row >= block) != known_class:
                sums[block, weight_row] = _compute_weighted_sum(
                    relative_weights[weight_row][start:stop],
                    bounds[start:stop],
                    workspace.kernel_matrix[offset:],
                )
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        if known_class in (a, b):
            decision = workspace.row_values[b - 1 if a == known_class else a, row]
        else:
            decision = sums[a, b - 1] + sums[b, a] + biases[pair]
        sums[a if decision > 0 else b, -1] += 1.0
    best_class = 0
    for block in range(n_classes):
        best_class = block if sums[block, -1] > sums[best_class, -1] else best_class
    return best_class != true_class


@jit_routine()
def _compute_loss(
    rows: TrainingRows,
    coefficients: KernelCoefficients,
    problem: PairProblems,
    folds: Folds,
    fold: int,
    solution: DualSolution,
    workspace: Workspace,
) -> float:
    """Return the loss on the test rows of `fold`, which must be the last one fitted."""
    n_classes, decisions, loss = len(rows.starts) - 1, workspace.row_values, 0.0
    for position in range(folds.test_starts[fold], folds.test_starts[fold + 1]):
        row, cost = folds.test_indices[position], folds.test_costs[position]
        if n_classes == 1:
            y_true = 0.5 * (problem.targets[0, row] + problem.targets[1, row])
            loss += cost * (decisions[0, row] - y_true) ** 2
            continue
        true_class, wins, defeats = int(np.intp(0)), 0, 0
        while row >= rows.starts[true_class + 1]:
            true_class += 1
        for weight_row in range(n_classes - 1):
            margin = decisions[weight_row, row] * (1 if weight_row >= true_class else -1)
            wins += margin > _MIN_DECISION_MARGIN
            defeats += margin < -_MIN_DECISION_MARGIN
        if wins == n_classes - 1:
            continue
        weights, biases = solution.relative_weights[fold], solution.biases
        known_class = true_class if wins + defeats == n_classes - 1 else -1
        # A class that loses most of its pairs has fewer votes than the mean, so it cannot win.
        if 2 * defeats > n_classes - 1 or _is_misclassified(
            rows,
            coefficients,
            problem.pairs,
            weights,
            biases,
            row,
            true_class,
            known_class,
            workspace,
        ):
            loss += cost
    return loss


@jit_kernel(**NO_ALLOCATION_OPTIONS, fastmath=_FMA_ONLY)
def solve_folds(
    rows: TrainingRows,
    coefficients: KernelCoefficients,
    problem: PairProblems,
    folds: Folds,
    solution: DualSolution,
    workspace: Workspace,
    first_fold: int,
    stop_fold: int,
    status: int,
) -> tuple[int, int, int]:
    """Fit and score the folds from `first_fold` to `stop_fold`, or until a loss limit is exceeded.

    `status` is that of the earlier folds. Return the first fold that was not fitted, the step
    count and the worst status.
    """
    # This is one function because each call level recompiles all the routines below it.
    variables, starts, bounds = workspace.variables, rows.starts, workspace.row_values[-1]
    weights, changed_rows, changes = (
        variables[0],
        workspace.changed_rows[0],
        workspace.weight_changes,
    )
    total_steps = 0
    for fold in range(first_fold, stop_fold):
        loss = solution.cumulative_losses[fold - 1] if fold else 0.0
        limit = problem.converged_loss_limit if status == SOLVED else problem.unconverged_loss_limit
        if fold and loss > limit:
            return fold, total_steps, status
        for k in range(len(bounds)):
            bounds[k] = problem.cost * folds.factors[fold, k]
        warm_start = solution.relative_weights[fold - (fold >= solution.n_warm_starts)]
        tolerance = folds.tolerances[fold]
        for pair in range(len(problem.pairs)):
            a, b = problem.pairs[pair, 0], problem.pairs[pair, 1]
            size = _load_problem(starts, problem, pair, warm_start, bounds, variables)
            n_first, n_changes = starts[a + 1] - starts[a], int(np.intp(0))
            _enforce_zero_sum(variables, size)
            for v in range(size):
                change = np.uint64(n_changes)
                changed_rows[change] = v + (starts[a] if v < n_first else starts[b] - n_first)
                changes[change] = weights[v]
                n_changes += weights[v] != 0
            _update_gradients(rows, coefficients, a, b, n_changes, workspace)
            _rescale_warm_start(variables, size)
            remaining_steps, steps = problem.max_steps, 1
            while True:
                max_gradient, min_gradient, n_free = _find_gradient_extremes(variables, size)
                gap, midpoint = max_gradient - min_gradient, 0.5 * (max_gradient + min_gradient)
                if not tolerance <= gap < np.inf or not remaining_steps or not steps:
                    break
                count = _select_working_set(workspace, size, max_gradient, min_gradient, n_free)
                # Use a looser target if the working set is full and so excludes violations.
                reduction = 0.1 if count > WORKING_SET_SIZE - 2 else 0.02
                target_gap = max(0.5 * tolerance, gap * reduction)
                is_small = n_free <= MAX_NEWTON_SIZE // 2 and size <= 2 * WORKING_SET_SIZE
                step_limit = min(remaining_steps, 32 + 2 * count if is_small else 200 + 8 * count)
                steps = _optimize_working_set(
                    rows, coefficients, a, b, count, midpoint, target_gap, step_limit, workspace
                )
                remaining_steps -= steps
                if steps == step_limit:
                    _take_newton_steps(count, 10 * steps * (count + 64), workspace)
                n_changes = int(np.intp(0))
                for k in range(count):
                    index, change = np.uint64(workspace.working_set[k]), np.uint64(n_changes)
                    weight = workspace.float64_state[0, k]
                    changed_rows[change] = workspace.indices[0, k]
                    changes[change] = weight - weights[index]
                    n_changes += weight != weights[index]
                    weights[index] = weight
                _update_gradients(rows, coefficients, a, b, n_changes, workspace)
            total_steps += problem.max_steps - remaining_steps
            bias, is_finite = _compute_bias(variables, size, n_free, midpoint)
            if not is_finite:
                return fold, total_steps, OVERFLOWED
            solution.biases[pair], out = bias, solution.relative_weights[fold]
            _store_solution(starts, problem.pairs, pair, variables, bias, out, workspace.row_values)
            status = UNFINISHED if gap >= tolerance else status
        loss += _compute_loss(rows, coefficients, problem, folds, fold, solution, workspace)
        solution.cumulative_losses[fold] = loss
    return stop_fold, total_steps, status
