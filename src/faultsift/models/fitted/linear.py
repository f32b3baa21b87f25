"""Linear layers and activation functions, for linear classifiers and small neural networks."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from faultsift.data import Floats
from faultsift.models.fitted.base import Fitted, FloatArray


class Linear(Fitted):
    """``values @ weights + bias``."""

    kind = "linear"
    shapes: ClassVar = {"weights": "inputs outputs", "bias": "outputs"}
    weights: FloatArray
    bias: FloatArray

    def apply(self, values: Floats) -> Floats:
        return values @ self.weights + self.bias


class ReLU(Fitted):
    """Negative values set to zero."""

    kind = "rectify"

    def apply(self, values: Floats) -> Floats:
        return np.maximum(values, 0)


class LogSoftmax(Fitted):
    """Scores shifted to be log probabilities."""

    kind = "log-softmax"

    def apply(self, values: Floats) -> Floats:
        shifted = values - values.max(axis=1, keepdims=True)
        return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


class LogVoteFractions(Fitted):
    """``log(fraction + floor)`` of vote fractions, which is finite for a class with no votes."""

    kind = "log-shares"
    floor: float = Field(default=0.01, gt=0)

    def apply(self, values: Floats) -> Floats:
        return np.log(np.maximum(values, 0) + self.floor)


class ProbabilityFloor(Fitted):
    """Adds `floor` to each probability, with log probabilities as input and output."""

    kind = "soften"
    floor: float = Field(default=0.01, gt=0)

    def apply(self, values: Floats) -> Floats:
        # The second term preserves the ranking of classes whose probability is far below `floor`.
        return np.logaddexp(values, np.log(self.floor)) - 1e-6 * np.log1p(np.abs(values))


def make_output_layers(weights: Floats, bias: Floats) -> tuple[Fitted, Fitted]:
    """Return a linear layer and a log-softmax. A single output is treated as binary log odds."""
    if len(bias) == 1:
        weights, bias = weights * [-0.5, 0.5], bias * [-0.5, 0.5]
    return Linear(weights=weights, bias=bias), LogSoftmax()
