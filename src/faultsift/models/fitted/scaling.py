"""Nonlinear column transforms."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from faultsift.data import Floats
from faultsift.models.fitted.base import Fitted, FloatArray, IntArray


class PiecewiseLinearMap(Fitted):
    """Linear interpolation of each column through (`knots`, `heights`), constant outside them."""

    kind = "warp"
    shapes: ClassVar = {"knots": "inputs knots", "heights": "inputs knots"}
    knots: FloatArray
    heights: FloatArray

    def check_fields(self) -> None:
        if not self.knots.size:
            raise ValueError("knots must not be empty")

    def apply(self, values: Floats) -> Floats:
        columns = zip(values.T, self.knots, self.heights, strict=True)
        return np.column_stack([np.interp(*column) for column in columns])


class Clipper(Fitted):
    """Limits each value to the range from ``-limit`` to `limit`."""

    kind = "clip"
    limit: float = Field(gt=0)

    def apply(self, values: Floats) -> Floats:
        return np.clip(values, -self.limit, self.limit)


class MissingIndicator(Fitted):
    """Appends an indicator for each of `columns`: 1 where it is NaN, else 0."""

    kind = "flag-gaps"
    shapes: ClassVar = {"columns": "flags"}
    columns: IntArray

    def apply(self, values: Floats) -> Floats:
        return np.hstack([values, np.isnan(values[:, self.columns])])


class PeakRelativeWeighting(Fitted):
    """Scales `columns` by ``exp(min(value - peak, 0) / width)``; peak is the max of `leaders`."""

    kind = "emphasis"
    shapes: ClassVar = {"columns": "damped", "leaders": "leaders"}
    columns: IntArray
    leaders: IntArray
    width: float = Field(gt=0)

    def apply(self, values: Floats) -> Floats:
        peak = np.fmax.reduce(values[:, self.leaders], axis=1, keepdims=True, initial=0.0)
        damped = values.copy()
        damped[:, self.columns] *= np.exp(
            np.minimum(values[:, self.columns] - peak, 0) / self.width
        )
        return damped
