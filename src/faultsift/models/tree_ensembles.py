"""Extremely randomised trees and gradient-boosted trees.

Model selection grows thousands of small trees. These kernels release the GIL and are several
times faster than scikit-learn on small tables (see docs/models.md). Both models take finite
values and labels 0..k-1 that all occur, and use balanced class weights.
"""

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.jit import NO_ALLOCATION_OPTIONS, jit_kernel, jit_routine
from faultsift.jit.simd import WIDTH, fma, gather, load, maximum, select_greater, splat, store
from faultsift.models.fitted.base import Fitted, Pipeline
from faultsift.models.fitted.linear import LogVoteFractions, make_output_layers
from faultsift.models.fitted.trees import Trees
from faultsift.models.scaling import compute_balanced_row_weights
from faultsift.models.trees import TreeNodes, pack_trees

#: Above this row count, the extra trees are halved in number and have at most about this many
#: splits each, and the boosted trees are deeper and have a higher learning rate.
_LARGE_ROW_COUNT = 5000
#: A split is selected on a subsample of about this many rows of the node, then applied to all.
_EXTRA_TREE_SPLIT_ROWS, _BOOSTED_SPLIT_ROWS = 200, 5000
#: Extra trees enlarge the subsample until it is expected to hold this many rows of every class.
_MIN_RARE_CLASS_ROWS = 40
#: Cap on the third of the columns that an extra tree evaluates for one split.
_MAX_SPLIT_COLUMNS = 50
_MAX_BINS = 255
_BOOSTING_ROUNDS = 100
#: L2 penalty on the value of a boosted leaf, in units of row weight.
_L2_PENALTY = 1.0
#: A histogram bin is one integer, so that adding a row is one addition. From the lowest bit, its
#: fields are the row count and the fixed-point sums of the Hessians and of the signed gradients.
_COUNT_BITS, _HESSIAN_BITS = 13, 25
_GRADIENT_SHIFT = _COUNT_BITS + _HESSIAN_BITS
#: The fixed-point value of a node's sum of magnitudes. It leaves room for rounding each row up.
_FIXED_POINT_SUM = 2.0**_HESSIAN_BITS - 2.0**_COUNT_BITS

type _TreeCopy = tuple[Indices, Floats, Indices, Floats]


def fit_extra_trees(values: Floats, labels: Indices, seed: int, *, n_trees: int = 100) -> Fitted:
    """Fit extremely randomised trees (Geurts et al., 2006) that output log vote fractions.

    Each split is the best of one random threshold in each of `max_features` columns: a third of
    the columns, or the square root of their number if that is larger. Columns are evaluated eight
    at a time, so a count above eight is rounded to a multiple.
    """
    n_rows, n_columns = values.shape
    n_classes, weights = int(labels.max()) + 1, compute_balanced_row_weights(labels)
    max_features = max(round(n_columns**0.5), min(round(n_columns / 3), _MAX_SPLIT_COLUMNS))
    if max_features > WIDTH:
        max_features = WIDTH * round(max_features / WIDTH)
    n_trees, min_samples_split = (
        n_trees // 2 if n_rows > _LARGE_ROW_COUNT else n_trees,
        max(2, n_rows // _LARGE_ROW_COUNT),
    )
    split_row_count = max(
        _EXTRA_TREE_SPLIT_ROWS, _MIN_RARE_CLASS_ROWS * n_rows // np.bincount(labels).min()
    )
    shared_arguments = (
        np.require(values, np.float64, ["C", "W"]),
        labels,
        weights,
        max_features,
        min_samples_split,
        split_row_count,
    )
    nodes, thresholds, class_fractions = _allocate_tree(2 * n_rows, n_classes)
    workspace = (
        np.empty(n_rows, np.uint64),
        np.empty(n_columns + WIDTH, np.intp),
        np.empty((min(split_row_count, n_rows), WIDTH)),
        np.empty((n_classes, 2, WIDTH)),
        np.zeros((3, WIDTH)),
    )
    trees = []
    for rng_state in np.random.default_rng(seed).integers(
        2**63, size=(n_trees, 1), dtype=np.uint64
    ):
        node_count = _grow_extra_tree(
            *shared_arguments, rng_state, *workspace, nodes, thresholds, class_fractions
        )
        trees.append(_copy_tree(nodes, thresholds, class_fractions, node_count))
    return Pipeline(links=(_pack_copies(trees, 1, 1 / n_trees), LogVoteFractions()))


def fit_boosted_trees(values: Floats, labels: Indices, seed: int, *, max_depth: int = 8) -> Fitted:
    """Fit histogram-based Newton boosting on the log loss. The model outputs log probabilities.

    Each tree uses a random half of the columns. `max_depth` caps the default depth, which is 6,
    or 8 above `_LARGE_ROW_COUNT` rows.
    """
    n_rows, n_columns = values.shape
    n_classes, weights = int(labels.max()) + 1, n_rows * compute_balanced_row_weights(labels)
    n_outputs = 1 if n_classes == 2 else n_classes
    one_hot = np.eye(n_classes)[-n_outputs:].take(labels, axis=1)
    depth, learning_rate = (8, 0.15) if n_rows > _LARGE_ROW_COUNT else (6, 0.1)
    depth = min(depth, max_depth)
    edges, codes = _bin_columns(values)
    shared_arguments = edges, codes, int(np.clip(n_rows // 20, 1, 20)), depth, learning_rate
    columns_per_tree = min(max(min(round(n_columns / 2), 4 * _MAX_SPLIT_COLUMNS), 4), n_columns)
    nodes, thresholds, leaf_values = _allocate_tree(2 ** (depth + 1), 1)
    workspace = (
        np.empty((2, n_rows), np.uint64),
        np.empty((depth + 1, 2), np.intp),
        np.empty((depth + 1, columns_per_tree, edges.shape[1] + 1), np.uint64),
    )
    rng, scores, trees = np.random.default_rng(seed), np.zeros((n_classes, n_rows)), []
    for _ in range(_BOOSTING_ROUNDS):
        odds = np.exp(scores - scores.max(axis=0))
        probabilities = odds[-n_outputs:] / odds.sum(axis=0)
        gradients, hessians = (
            weights * (one_hot - probabilities),
            weights * probabilities * (1 - probabilities),
        )
        for output_arrays in zip(gradients, hessians, scores[-n_outputs:], strict=True):
            columns = rng.permutation(n_columns)[:columns_per_tree]
            node_count = _grow_boosted_tree(
                *shared_arguments,
                *output_arrays,
                columns,
                *workspace,
                nodes,
                thresholds,
                leaf_values,
            )
            trees.append(_copy_tree(nodes, thresholds, leaf_values, node_count))
    output_layers = make_output_layers(np.eye(n_outputs), np.zeros(n_outputs))
    return Pipeline(links=(_pack_copies(trees, n_outputs, 1.0), *output_layers))


def _bin_columns(values: Floats) -> tuple[Floats, np.ndarray]:
    """Return the bin edges of each column, which lie between values, and each value's bin code."""
    # Beyond 64 bins, each has about as many rows as the smallest leaf.
    n_edges = int(np.clip(max(min(len(values) // 3, 63), len(values) // 20), 16, _MAX_BINS))
    edges = np.full((values.shape[1], n_edges), np.inf)
    codes = np.empty(values.shape[::-1], dtype=np.uint8)
    for column_index, column in enumerate(values.T):
        unique_values, counts = np.unique(column, return_counts=True)
        midpoints = unique_values[:-1] / 2 + unique_values[1:] / 2
        if len(midpoints) > n_edges:
            ranks = np.arange(1, n_edges + 1) * len(values) / (n_edges + 1)
            midpoints = midpoints[np.unique(np.searchsorted(np.cumsum(counts)[:-2], ranks))]
        edges[column_index, : len(midpoints)] = midpoints
        codes[column_index] = np.searchsorted(midpoints, column)
    return edges, codes


def _allocate_tree(n_nodes: int, width: int) -> tuple[Indices, Floats, Floats]:
    """Allocate a tree. A row of the node array is (start, stop, depth, column, first child)."""
    return np.empty((n_nodes, 5), dtype=np.intp), np.empty(n_nodes), np.zeros((n_nodes, width))


@jit_kernel()
def _copy_tree(nodes: Indices, thresholds: Floats, values: Floats, node_count: int) -> _TreeCopy:
    """Return each node's column, threshold and children, and the values of the leaves."""
    columns, node_thresholds = np.empty(node_count, np.intp), np.empty(node_count)
    children, n_leaves = np.empty((node_count, 2), np.intp), 0
    leaves = np.empty((node_count // 2 + 1, values.shape[1]))
    for node in range(node_count):
        columns[node], node_thresholds[node] = nodes[node, 3], thresholds[node]
        children[node, 0], children[node, 1] = nodes[node, 4], nodes[node, 4] + 1
        if columns[node] < 0:
            for k in range(values.shape[1]):
                leaves[n_leaves, k] = values[node, k]
            n_leaves += 1
    return columns, node_thresholds, children, leaves


def _pack_copies(trees: list[_TreeCopy], trees_per_round: int, leaf_scale: float) -> Trees:
    columns, thresholds, children, leaves = map(np.concatenate, zip(*trees, strict=True))
    leaves *= leaf_scale
    nodes = TreeNodes(columns < 0, columns, thresholds, children, leaves)
    return pack_trees(nodes, [len(tree[0]) for tree in trees], trees_per_round)


@jit_routine(inline=True)
def _init_node(nodes: Indices, node: int, start: int, stop: int, depth: int) -> None:
    nodes[node, 0], nodes[node, 1], nodes[node, 2], nodes[node, 3], nodes[node, 4] = (
        start,
        stop,
        depth,
        -1,
        0,
    )


@jit_routine(inline=True)
def _draw_uniform(rng_state: np.ndarray) -> float:
    """Draw from [0, 1) with Knuth's 64-bit linear congruential generator."""
    rng_state[0] = rng_state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(rng_state[0] >> np.uint64(11)) * 2.0**-53


@jit_routine()
def _split_node(
    nodes: Indices, node: int, node_count: int, rows: Indices, column: np.ndarray, threshold: float
) -> None:
    """Partition the rows of `node` and add two children: the first for values <= `threshold`."""
    middle = nodes[node, 0]
    for i in range(nodes[node, 0], nodes[node, 1]):
        # Unsigned indices skip Numba's check for negative ones.
        row = rows[np.uint64(i)]
        rows[np.uint64(i)], rows[np.uint64(middle)] = rows[np.uint64(middle)], row
        middle += column[np.uint64(row)] <= threshold
    nodes[node, 4] = node_count
    _init_node(nodes, node_count, nodes[node, 0], middle, nodes[node, 2] + 1)
    _init_node(nodes, node_count + 1, middle, nodes[node, 1], nodes[node, 2] + 1)


@jit_routine(inline=True)
def _evaluate_random_splits(
    values: Floats,
    labels: Indices,
    weights: Floats,
    sample: np.ndarray,
    columns: Indices,
    sample_values: Floats,
    class_sums: Floats,
    splits: Floats,
) -> None:
    """Evaluate one threshold in each of the first eight `columns`, on the rows in `sample`.

    The rows of `splits` are each threshold as a fraction of its column's range (the input), the
    threshold, and its Gini purity weighted by the size of each side: NaN if a side is empty.
    """
    low, high = splat(np.inf), splat(-np.inf)
    for i in range(len(sample)):
        row_values = gather(values, np.intp(sample[i]) * values.shape[1], columns)
        low, high = select_greater(low, row_values, row_values, low), maximum(high, row_values)
        store(sample_values, i * WIDTH, row_values)
    thresholds, zero = fma(load(splits, 0), high - low, low), splat(0.0)
    for k in range(2 * len(class_sums)):
        store(class_sums, k * WIDTH, zero)
    for i in range(len(sample)):
        weight, left = weights[sample[i]], 2 * WIDTH * labels[sample[i]]
        right_weights = select_greater(load(sample_values, i * WIDTH), thresholds, weight, zero)
        store(class_sums, left, load(class_sums, left) + (weight - right_weights))
        store(class_sums, left + WIDTH, load(class_sums, left + WIDTH) + right_weights)
    purities = zero
    for side in range(2):
        totals = squares = zero
        for k in range(len(class_sums)):
            sums = load(class_sums, (2 * k + side) * WIDTH)
            totals, squares = totals + sums, fma(sums, sums, squares)
        purities = purities + squares / totals
    store(splits, WIDTH, thresholds)
    store(splits, 2 * WIDTH, purities)


@jit_kernel(**NO_ALLOCATION_OPTIONS)
def _grow_extra_tree(
    values: Floats,
    labels: Indices,
    weights: Floats,
    max_features: int,
    min_samples_split: int,
    split_row_count: int,
    rng_state: np.ndarray,
    rows: np.ndarray,
    columns: Indices,
    sample_values: Floats,
    class_sums: Floats,
    splits: Floats,
    nodes: Indices,
    thresholds: Floats,
    class_fractions: Floats,
) -> int:
    """Grow one tree, and return its number of nodes. Only leaves get `class_fractions`."""
    n_columns = values.shape[1]
    for i in range(len(rows)):
        rows[i] = i
    for i in range(len(columns)):
        columns[i] = i % n_columns  # The last eight only pad a vector.
    node, node_count = int(np.intp(0)), int(np.intp(1))  # Literals would compile routines twice.
    _init_node(nodes, node, node, len(rows), node)
    while node < node_count:
        node_rows = rows[nodes[node, 0] : nodes[node, 1]]
        first_label, pure_count = labels[node_rows[0]], 1
        while pure_count < len(node_rows) and labels[node_rows[pure_count]] == first_label:
            pure_count += 1
        is_pure = pure_count == len(node_rows)
        remaining_features = 0 if is_pure or len(node_rows) < min_samples_split else max_features
        best_purity, best_column, best_threshold, first = -1.0, -1, 0.0, 0
        stride = 1 + len(node_rows) // split_row_count
        sample = node_rows[int(_draw_uniform(rng_state) * stride) :: stride]
        while remaining_features and first < n_columns:
            n_lanes = min(WIDTH, n_columns - first)
            for position in range(first, first + n_lanes):
                other = position + int(_draw_uniform(rng_state) * (n_columns - position))
                columns[position], columns[other] = columns[other], columns[position]
                splits[0, position - first] = _draw_uniform(rng_state)
            _evaluate_random_splits(
                values, labels, weights, sample, columns[first:], sample_values, class_sums, splits
            )
            best_lane = -1
            for lane in range(n_lanes):
                purity = splits[2, lane] if remaining_features else np.nan
                remaining_features -= purity > 0
                best_lane = lane if purity > best_purity else best_lane
                best_purity = purity if purity > best_purity else best_purity
            if best_lane >= 0:
                best_column, best_threshold = columns[first + best_lane], splits[1, best_lane]
            first += WIDTH
        if best_column >= 0:
            nodes[node, 3], thresholds[node] = best_column, best_threshold
            _split_node(nodes, node, node_count, rows, values[:, best_column], best_threshold)
            node_count += 2
        else:
            fractions, total = class_fractions[node], 0.0
            for k in range(len(fractions)):
                fractions[k] = is_pure and k == first_label
            if not is_pure:
                for i in range(len(node_rows)):
                    fractions[labels[node_rows[i]]] += weights[node_rows[i]]
                    total += weights[node_rows[i]]
                for k in range(len(fractions)):
                    fractions[k] /= total
        node += 1
    return node_count


@jit_routine()
def _pack_derivatives(
    gradients: Floats, hessians: Floats, sample: np.ndarray, packed: np.ndarray
) -> tuple[float, float]:
    """Set `packed` for the rows in `sample`. Return the units of its gradients and Hessians."""
    gradient_unit = hessian_unit = 1e-20
    for i in range(len(sample)):
        gradient_unit += abs(gradients[sample[i]])
        hessian_unit += hessians[sample[i]]
    gradient_gain, hessian_gain = _FIXED_POINT_SUM / gradient_unit, _FIXED_POINT_SUM / hessian_unit
    for i in range(len(sample)):
        row = sample[i]
        gradient = np.int64(np.rint(gradients[row] * gradient_gain))
        hessian = np.int64(np.rint(hessians[row] * hessian_gain))
        packed[row] = (gradient << _GRADIENT_SHIFT) + (hessian << _COUNT_BITS) + 1
    return 1 / gradient_gain, 1 / hessian_gain


@jit_routine()
def _fill_histogram(
    codes: np.ndarray, columns: Indices, sample: np.ndarray, packed: np.ndarray, out: np.ndarray
) -> None:
    """Set ``out[k, code]`` to the packed sum of the rows of `sample` up to `code` in column `k`."""
    for k in range(len(columns)):
        for code in range(out.shape[1]):
            out[k, code] = 0
    for k in range(0, len(columns) - 1, 2):
        first_codes, second_codes = codes[columns[k]], codes[columns[k + 1]]
        first_bins, second_bins = out[k], out[k + 1]
        for i in range(len(sample)):
            row = sample[i]
            first_code, second_code, value = first_codes[row], second_codes[row], packed[row]
            first_bins[first_code] += value
            second_bins[second_code] += value
    for i in range(len(sample) * (len(columns) % 2)):
        out[-1, codes[columns[-1], sample[i]]] += packed[sample[i]]
    for k in range(len(columns)):
        total, bins = np.uint64(0), out[k]
        for code in range(len(bins)):
            total += bins[code]
            bins[code] = total


@jit_routine(inline=True)
def _compute_gain_terms(packed: np.uint64, penalty: np.float32) -> tuple[np.float32, np.float32]:
    """Return the squared gradient and the penalised Hessian of `packed`, in fixed-point units."""
    gradient = np.float32(np.int32(np.int32(np.int64(packed) >> 32) >> _GRADIENT_SHIFT - 32))
    hessian = np.float32(np.int32(np.int64(packed) >> _COUNT_BITS & 2**_HESSIAN_BITS - 1))
    return gradient * gradient, hessian + penalty


@jit_routine(inline=True)
def _compute_gain_bits(
    left: np.uint64, total: np.uint64, penalty: np.float32, min_samples_leaf: int
) -> np.int32:
    """Return the bits of a split's float32 gain, whose integer maximum vectorises; 0 if invalid."""
    left_square, left_hessian = _compute_gain_terms(left, penalty)
    right_square, right_hessian = _compute_gain_terms(total - left, penalty)
    gain = left_square / left_hessian + right_square / right_hessian
    count_mask = 2**_COUNT_BITS - 1
    left_count = np.int32(np.int64(left) & count_mask)
    right_count = np.int32(np.int32(np.int64(total) & count_mask) - left_count)
    is_valid = min(left_count, right_count) >= np.int32(min_samples_leaf)
    return np.float32(gain).view(np.int32) if is_valid else np.int32(0)


@jit_routine()
def _find_best_split(
    histogram: np.ndarray, gradient_unit: float, hessian_unit: float, min_samples_leaf: int
) -> tuple[int, int]:
    """Return the row of `histogram` and the code of the best split, or -1 if none gains."""
    total, penalty = histogram[0, -1], np.float32(_L2_PENALTY / hessian_unit)
    square, hessian = _compute_gain_terms(total, penalty)
    min_gain = square / hessian * (1 + 1e-6) + 1e-6 * hessian_unit / gradient_unit**2
    best_bits, best_index = np.float32(min_gain).view(np.int32), -1
    for k in range(len(histogram)):
        bits, bins = np.int32(0), histogram[k]
        for code in range(len(bins)):
            bits = max(bits, _compute_gain_bits(bins[code], total, penalty, min_samples_leaf))
        if bits > best_bits:
            best_bits, best_index = bits, k
    best_code, bins = np.int32(_MAX_BINS), histogram[best_index]
    for code in range(len(bins)):
        is_best = _compute_gain_bits(bins[code], total, penalty, min_samples_leaf) == best_bits
        best_code = min(best_code, np.int32(code if is_best else _MAX_BINS))
    return best_index, int(np.intp(best_code))


@jit_kernel(**NO_ALLOCATION_OPTIONS)
def _grow_boosted_tree(
    edges: Floats,
    codes: np.ndarray,
    min_samples_leaf: int,
    max_depth: int,
    learning_rate: float,
    gradients: Floats,
    hessians: Floats,
    scores: Floats,
    columns: Indices,
    row_arrays: np.ndarray,
    stack: Indices,
    histograms: np.ndarray,
    nodes: Indices,
    thresholds: Floats,
    leaf_values: Floats,
) -> int:
    """Grow one tree depth first, add its leaf values to `scores`, and return its number of nodes.

    A row of `stack` is a pending node, and whether the same row of `histograms` holds its
    histogram. The histogram of a larger child is that of its parent minus that of its sibling.
    """
    rows, packed = row_arrays[0], row_arrays[1]
    for i in range(len(rows)):
        rows[i] = i
    top, node_count = int(np.intp(0)), int(np.intp(1))  # Literals would compile routines twice.
    _init_node(nodes, top, top, len(rows), top)
    stack[0, 0] = stack[0, 1] = 0
    gradient_unit = hessian_unit = 1.0
    while top >= 0:
        node, index, code = stack[top, 0], -1, 0
        start, stop, depth = nodes[node, 0], nodes[node, 1], nodes[node, 2]
        stride = 1 + (stop - start) // _BOOSTED_SPLIT_ROWS
        if depth < max_depth and stop - start >= 2 * min_samples_leaf:
            if not stack[top, 1]:
                sample = rows[start + columns[0] % stride : stop : stride]
                gradient_unit, hessian_unit = _pack_derivatives(gradients, hessians, sample, packed)
                _fill_histogram(codes, columns, sample, packed, histograms[top])
            index, code = _find_best_split(
                histograms[top], gradient_unit, hessian_unit, min_samples_leaf
            )
        if index < 0:
            leaf_rows, gradient_sum, hessian_sum = rows[start:stop], 0.0, _L2_PENALTY
            for i in range(len(leaf_rows)):
                gradient_sum += gradients[leaf_rows[i]]
                hessian_sum += hessians[leaf_rows[i]]
            leaf_values[node, 0] = value = learning_rate * gradient_sum / hessian_sum
            for i in range(len(leaf_rows)):
                scores[leaf_rows[i]] += value
            top -= 1
            continue
        nodes[node, 3], thresholds[node] = columns[index], edges[columns[index], code]
        _split_node(nodes, node, node_count, rows, codes[columns[index]], code)
        smaller = node_count + (2 * nodes[node_count, 1] > start + stop)
        larger = 2 * node_count + 1 - smaller
        stack[top, 0], stack[top + 1, 0] = larger, smaller
        stack[top, 1] = stack[top + 1, 1] = stride == 1
        is_splittable = nodes[larger, 1] - nodes[larger, 0] >= 2 * min_samples_leaf
        if stride == 1 and depth + 1 < max_depth and is_splittable:
            sample = rows[nodes[smaller, 0] : nodes[smaller, 1] : stride]
            _fill_histogram(codes, columns, sample, packed, histograms[top + 1])
            for k in range(len(columns)):
                parent_bins, sibling_bins = histograms[top, k], histograms[top + 1, k]
                for code in range(len(parent_bins)):
                    parent_bins[code] -= sibling_bins[code]
        top, node_count = top + 1, node_count + 2
    return node_count
