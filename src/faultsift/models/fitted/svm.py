"""Fitted support vector machines."""

from itertools import pairwise
from typing import ClassVar

import numpy as np

from faultsift.data import Floats
from faultsift.models.fitted.base import Fitted, FloatArray, IntArray
from faultsift.models.fitted.kernel import Kernel

#: Maximum number of decision values in memory at a time.
_MAX_BLOCK_ELEMENTS = 2**20


class SupportVectorClassifier(Fitted):
    """A one-vs-one support vector classifier.

    A class's score is its minimum margin against any other class, so it is positive only for a
    class that wins all its pairs. If none does, the class with the most votes (the first, in a
    tie) is raised just above the maximum. The argmax is thus always the one-vs-one prediction.
    """

    kind = "svc"
    shapes: ClassVar = {
        "support": "vectors inputs",
        "counts": "classes",
        "weights": "vectors other_classes",
        "biases": "classes classes",
    }
    kernel: Kernel
    #: The support vectors, sorted by class, and their count in each class.
    support: FloatArray
    counts: IntArray
    #: Each vector's weight against each other class, in order. Positive favours the earlier.
    weights: FloatArray
    #: The bias of classes ``a < b`` at ``[a, b]``.
    biases: FloatArray

    def check_fields(self) -> None:
        if len(self.counts) < 2 or self.weights.shape[1] != len(self.counts) - 1:
            raise ValueError("each vector needs one weight for each other class")
        if self.counts.min() < 0 or sum(self.counts.tolist()) != len(self.support):
            raise ValueError("the counts do not add up to the number of support vectors")

    def apply(self, values: Floats) -> Floats:
        scores = np.empty((len(values), len(self.counts)))
        step = max(1, _MAX_BLOCK_ELEMENTS // self.biases.size)
        for start in range(0, len(values), step):
            scores[start : start + step] = _compute_class_scores(
                self.compute_margins(values[start : start + step])
            )
        return scores

    def compute_margins(self, values: Floats) -> Floats:
        """Return the margin of class ``a`` over class ``b`` for each row, at ``[row, a, b]``."""
        n_classes = len(self.counts)
        sums = np.zeros((len(values), n_classes, n_classes))
        for class_index, (start, stop) in enumerate(pairwise([0, *np.cumsum(self.counts)])):
            part = self.kernel.compute_product(
                values, self.support[start:stop], self.weights[start:stop]
            )
            sums[:, class_index, np.arange(n_classes) != class_index] = part
        upper = np.triu(sums + sums.transpose(0, 2, 1) + self.biases, 1)
        return upper - upper.transpose(0, 2, 1)


def _compute_class_scores(margins: Floats) -> Floats:
    n_classes = margins.shape[1]
    is_later_class = np.tri(
        n_classes, k=-1, dtype=bool
    )  # A margin of exactly 0 goes to the later class.
    predictions = ((margins > 0) | ((margins == 0) & is_later_class)).sum(axis=2).argmax(axis=1)
    scores = np.where(np.eye(n_classes, dtype=bool), np.inf, margins).min(axis=2)
    max_scores = scores.max(axis=1)
    scores[np.arange(len(scores)), predictions] = np.where(
        max_scores > 0, max_scores, max_scores + 1e-6 * (1 - max_scores)
    )
    return scores


class SupportVectorRegressor(Fitted):
    """``sum(weight * kernel(vector, row)) + bias``, as one column."""

    kind = "svr"
    shapes: ClassVar = {"support": "vectors inputs", "weights": "vectors"}
    kernel: Kernel
    support: FloatArray
    weights: FloatArray
    bias: float

    def apply(self, values: Floats) -> Floats:
        return self.kernel.compute_product(values, self.support, self.weights[:, None]) + self.bias
