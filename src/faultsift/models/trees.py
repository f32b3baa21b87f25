"""Conversion of decision trees, from `tree_ensembles` or scikit-learn, to flat arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.models.fitted.base import Fitted, Pipeline
from faultsift.models.fitted.linear import LogVoteFractions
from faultsift.models.fitted.trees import Trees


class TreeNodes(NamedTuple):
    """Trees with one array entry for each node. Each tree numbers its nodes from its root."""

    is_leaf: np.ndarray
    columns: Indices
    thresholds: Floats
    children: Indices
    #: One row for each leaf only.
    values: Floats


def from_forest(trees: Sequence[Any]) -> Fitted:
    """Convert fitted scikit-learn decision trees to a model of their log mean vote."""
    return Pipeline(links=(pack_forest(trees), LogVoteFractions()))


def pack_forest(trees: Sequence[Any]) -> Trees:
    """Convert fitted scikit-learn decision trees to a model of their mean output."""
    nodes = [
        TreeNodes(
            tree.children_left < 0,
            tree.feature,
            _convert_float32_thresholds(tree.threshold),
            np.column_stack([tree.children_left, tree.children_right]),
            tree.value[tree.children_left < 0, 0] / len(trees),
        )
        for tree in (estimator.tree_ for estimator in trees)
    ]
    sizes = [len(tree.is_leaf) for tree in nodes]
    return pack_trees(TreeNodes(*map(np.concatenate, zip(*nodes, strict=True))), sizes, 1)


def _convert_float32_thresholds(thresholds: Floats) -> Floats:
    """Return thresholds that split float64 values as scikit-learn splits their float32 casts."""
    below = thresholds.astype(np.float32)
    below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
    return (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2


def pack_trees(nodes: TreeNodes, sizes: Sequence[int], trees_per_round: int) -> Trees:
    """Pack consecutive trees of `sizes` nodes into one model, in rounds of `trees_per_round`."""
    is_leaf, columns, thresholds, children, values = nodes
    root_indices = np.cumsum(sizes) - sizes
    leaves, leaf_indices = _deduplicate_rows(values)
    splits = np.flatnonzero(~is_leaf)
    links = np.empty(len(is_leaf), np.intp)
    links[splits], links[np.flatnonzero(is_leaf)] = np.arange(len(splits)), ~leaf_indices
    offsets = np.repeat(root_indices, sizes).take(splits)
    return Trees(
        roots=links[root_indices].reshape(-1, trees_per_round),
        columns=columns.take(splits),
        thresholds=thresholds.take(splits),
        children=links.take(children.take(splits, axis=0) + offsets[:, None]),
        leaves=leaves,
    )


def _deduplicate_rows(rows: Floats) -> tuple[Floats, Indices]:
    """Return the distinct rows, and the index of each row in them. Pure leaves are often equal."""
    # Sorting one projection of the rows is many times faster than sorting the rows.
    keys = np.einsum("ij,j->i", rows, np.exp(np.linspace(0, 1, rows.shape[1], endpoint=False)))
    unique_keys, indices = np.unique(keys, return_inverse=True)
    representatives = np.empty(len(unique_keys), np.intp)
    representatives[indices] = np.arange(len(rows))
    distinct = rows.take(representatives, axis=0)
    if np.array_equal(distinct.take(indices, axis=0), rows):
        return distinct, indices
    return np.unique(rows, axis=0, return_inverse=True)
