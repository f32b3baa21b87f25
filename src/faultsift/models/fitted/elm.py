"""Fitted extreme learning machines."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from faultsift.data import Floats
from faultsift.models.fitted.base import Fitted, FloatArray

#: Maximum number of activations or plane distances in memory at a time.
_MAX_BLOCK_ELEMENTS = 2**20


def iter_row_blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Yield row slices of bounded memory, given `width` values per row."""
    step = max(_MAX_BLOCK_ELEMENTS // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, n_rows, step))


class HiddenLayer(Fitted):
    """Sigmoid nodes with fixed weights."""

    kind = "hidden-layer"
    shapes: ClassVar = {"weights": "inputs nodes", "biases": "nodes"}
    weights: FloatArray
    biases: FloatArray

    def apply(self, values: Floats) -> Floats:
        # The logistic function, in a form that cannot overflow.
        return 0.5 + 0.5 * np.tanh(0.5 * (values @ self.weights + self.biases))


class Elm(Fitted):
    """A hidden layer and a linear score for each class."""

    kind = "elm"
    shapes: ClassVar = {"readout": "nodes classes"}
    hidden: HiddenLayer
    readout: FloatArray

    def check_fields(self) -> None:
        if len(self.readout) != len(self.hidden.biases):
            raise ValueError("readout must have one row for each hidden node")

    def apply(self, values: Floats) -> Floats:
        scores = np.empty((len(values), self.readout.shape[1]))
        for rows in iter_row_blocks(len(values), len(self.readout)):
            scores[rows] = self.hidden.apply(values[rows]) @ self.readout
        return scores


class TwinElm(Fitted):
    """A hidden layer and two planes for each pair of classes; the nearer plane gets the vote.

    ``planes[:, i, j]`` is close to class i and far from class j. A class's score is its vote
    count minus a tie-breaking fraction below 1 that increases with its summed distance.
    """

    kind = "twin-elm"
    shapes: ClassVar = {"planes": "nodes classes classes"}
    hidden: HiddenLayer
    planes: FloatArray

    def check_fields(self) -> None:
        if len(self.planes) != len(self.hidden.biases):
            raise ValueError("planes must have one row for each hidden node")

    def apply(self, values: Floats) -> Floats:
        n_nodes, n_classes, _ = self.planes.shape
        scores = np.empty((len(values), n_classes))
        for rows in iter_row_blocks(len(values), max(n_nodes, n_classes**2)):
            distances = np.abs(np.tensordot(self.hidden.apply(values[rows]), self.planes, 1))
            votes = (distances < distances.swapaxes(1, 2)).sum(axis=2)
            mean_distance = distances.sum(axis=2) / max(n_classes - 1, 1)
            scores[rows] = votes - mean_distance / (1 + mean_distance)
        return scores
