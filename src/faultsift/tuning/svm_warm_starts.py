"""The solutions of recent candidates of an SVM search, from which later fits start."""

import math

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.jit import NO_ALLOCATION_OPTIONS, jit_kernel

#: Limits on the number of candidates whose solutions are kept, and on their memory.
_MAX_CANDIDATES, _MAX_BYTES = 256, 2**27


class WarmStarts:
    """A ring buffer of the weights of each fold, for the most recent candidates."""

    def __init__(self, n_folds: int, weight_shape: tuple[int, int], n_dims: int) -> None:
        self._shape = (n_folds, *weight_shape)
        self._capacity = min(_MAX_CANDIDATES, _MAX_BYTES // (8 * math.prod(self._shape)))
        self._weights = np.zeros((self._capacity, *self._shape))
        self._coordinates = np.zeros((self._capacity, n_dims))
        self._fold_counts = np.zeros(self._capacity, np.intp)
        self._n_added = 0

    def add(self, coordinates: Floats, weights: Floats) -> None:
        """Store the `weights` of a candidate's first folds, in place of the oldest candidate."""
        if self._capacity:
            slot, self._n_added = self._n_added % self._capacity, self._n_added + 1
            self._coordinates[slot], self._fold_counts[slot] = coordinates, len(weights)
            self._weights[slot, : len(weights)] = weights

    def find_nearest(self, coordinates: Floats) -> tuple[Floats, int]:
        """Return each fold's weights from the nearest candidate that fitted it, as a new array.

        Also return the number of leading folds that have such weights. Without any, the first
        fold starts from zeros.
        """
        weights = np.zeros(self._shape)
        stored = self._coordinates, self._fold_counts, self._weights
        return weights, max(1, _copy_nearest_weights(*stored, coordinates, weights))


@jit_kernel(**NO_ALLOCATION_OPTIONS)
def _copy_nearest_weights(
    points: Floats, fold_counts: Indices, weights: Floats, point: Floats, out: Floats
) -> int:
    """Fill the folds of `out` that any of `points` has fitted, and return their number."""
    n_filled = 0
    while n_filled < len(out):
        nearest, min_distance = -1, math.inf
        for slot in range(len(points)):
            distance = 0.0 if fold_counts[slot] > n_filled else math.inf
            for axis in range(len(point)):
                distance += (points[slot, axis] - point[axis]) ** 2
            if distance < min_distance:
                nearest, min_distance = slot, distance
        if nearest < 0:
            break
        for fold in range(n_filled, fold_counts[nearest]):
            for row in range(out.shape[1]):
                source, target = weights[nearest, fold, row], out[fold, row]
                for k in range(len(target)):
                    target[k] = source[k]
        n_filled = fold_counts[nearest]
    return n_filled
