"""Decision trees as flat arrays: one tree, a forest, or rounds of boosting."""

from typing import ClassVar

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.models.fitted.base import Fitted, FloatArray, IntArray

#: Maximum number of (row, tree, output) values in memory at a time.
_MAX_BLOCK_ELEMENTS = 2**16


class Trees(Fitted):
    """The sum of the leaf values of an ensemble of trees.

    A link, in `roots` or `children`, is the index of a split, or ``~i`` for row i of `leaves`.
    A row goes to a split's second child if its value is above the threshold. The outputs of one
    round are concatenated, and the rounds are summed: a forest has one tree per round with class
    fractions in each leaf, and boosting has one tree per class with a scalar in each leaf.
    """

    kind = "trees"
    shapes: ClassVar = {
        "roots": "rounds trees",
        "columns": "splits",
        "thresholds": "splits",
        "children": "splits sides",
        "leaves": "leaves width",
    }
    roots: IntArray
    columns: IntArray
    thresholds: FloatArray
    children: IntArray
    leaves: FloatArray

    def check_fields(self) -> None:
        if self.children.shape[1] != 2 or not self.roots.size or not self.leaves.size:
            raise ValueError("there must be a tree, a leaf, and two children for each split")
        links = np.concatenate([self.roots.ravel(), self.children.ravel()])
        if links.min() < -len(self.leaves) or (self.columns < 0).any():
            raise ValueError("a leaf index or a column index is out of range")
        # Exactly one link to each split excludes cycles that are reachable from a root.
        splits, n_splits = links.compress(links >= 0), len(self.columns)
        if links.max() >= n_splits or (np.bincount(splits, minlength=n_splits) != 1).any():
            raise ValueError("each split must be reached in exactly one way")

    def apply(self, values: Floats) -> Floats:
        if self.columns.max(initial=-1) >= values.shape[1]:
            raise IndexError(f"a split reads a column beyond the {values.shape[1]} inputs")
        n_rounds, n_trees = self.roots.shape
        sums = np.empty((len(values), n_trees * self.leaves.shape[1]))
        step = max(1, _MAX_BLOCK_ELEMENTS // (n_rounds * sums.shape[1]))
        for start in range(0, len(values), step):
            rows = values[start : start + step]
            leaf_values = self.leaves.take(self._find_leaves(rows), axis=0)
            sums[start : start + step] = leaf_values.reshape(len(rows), n_rounds, -1).sum(axis=1)
        return sums

    def _find_leaves(self, rows: Floats) -> Indices:
        """Return the leaf that each row reaches in each tree, row by row."""
        links = np.tile(self.roots.ravel(), len(rows))
        active = np.flatnonzero(links >= 0)
        offsets, splits = active // self.roots.size * rows.shape[1], links[active]
        values, children = rows.ravel(), self.children.ravel()
        while active.size:
            is_above = values.take(offsets + self.columns.take(splits)) > self.thresholds.take(
                splits
            )
            splits = children.take(2 * splits + is_above)
            if splits.min() < 0:
                links[active] = splits
                remaining = np.flatnonzero(splits >= 0)
                active, offsets, splits = (a.take(remaining) for a in (active, offsets, splits))
        return ~links
