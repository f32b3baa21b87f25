"""Fitted maps from the rows of `compute_history_features` to the RUL, before the horizon's cap."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from faultsift.data import Floats
from faultsift.models.fitted.base import Fitted, FloatArray
from faultsift.prognostics.smoothing import split_history_features


class AgeRegressor(Fitted):
    """The mean residual life at each age, restricted to `horizon`. It ignores every sensor."""

    kind = "rul-age"
    shapes: ClassVar = {"lives": "lives", "probabilities": "lives"}
    #: The Kaplan-Meier distribution of lives, in ascending order.
    lives: FloatArray
    probabilities: FloatArray
    horizon: float = Field(gt=0)

    def apply(self, values: Floats) -> Floats:
        ages = values[:, 0]
        knots = np.append(0.0, self.lives)
        survival = np.append(self.probabilities[::-1].cumsum()[::-1], 0.0)
        integral = np.append(0.0, np.cumsum(np.diff(knots) * survival[:-1]))
        areas = np.interp(ages + self.horizon, knots, integral) - np.interp(ages, knots, integral)
        at_risk = survival[self.lives.searchsorted(ages, side="right")]
        return (areas / np.maximum(at_risk, 1e-12))[:, None]


class LifeFractionRegressor(Fitted):
    """A model of the consumed fraction of life, which generalises across very different lives."""

    kind = "rul-life-fraction"
    #: Maps `compute_trend_features` to the fraction.
    model: Fitted
    typical_life: float = Field(gt=0)
    min_fraction: float = Field(default=0.55, gt=0, le=1)
    prior_exponent: float = Field(default=6.0, gt=0)

    def apply(self, values: Floats) -> Floats:
        fractions = self.model.apply(compute_trend_features(values)).clip(0, 1)
        # The RUL is age * (1 - fraction) / fraction, but a small divisor amplifies its own error.
        # So it is bounded below, and the typical life stands in for the age of a nearly new unit.
        bounded = np.maximum(fractions, self.min_fraction)
        ages = values[:, :1] + self.typical_life * (1 - fractions) ** self.prior_exponent
        return ages * (1 - bounded) / bounded


class HealthProjection(Fitted):
    """The age, and the baseline, levels and slopes of a few projections of the indicators."""

    kind = "rul-projection"
    shapes: ClassVar = {"directions": "indicators directions"}
    #: The first is a supervised health index, and the others are principal components.
    directions: FloatArray

    def apply(self, values: Floats) -> Floats:
        ages, *means = split_history_features(values)
        baseline, fast, medium, slow = (mean @ self.directions for mean in means)
        changes = [
            fast - baseline,
            medium - baseline,
            slow - baseline,
            fast - medium,
            medium - slow,
        ]
        # A magnitude is independent of the direction, which differs between failure modes.
        magnitudes = [np.linalg.norm(change[:, 1:], axis=1) for change in changes]
        return np.column_stack([ages, baseline, *changes, *magnitudes])


def compute_trend_features(features: Floats) -> Floats:
    """Return each indicator's level, and its change from the baseline and from the slow mean."""
    _, baseline, fast, _, slow = split_history_features(features)
    return np.hstack([fast, fast - baseline, fast - slow])
