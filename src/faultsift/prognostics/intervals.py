"""Prediction intervals, calibrated on the errors of held-out units."""

from itertools import pairwise
from typing import ClassVar

import numpy as np
from pydantic import Field

from faultsift.data import Floats, Indices
from faultsift.models.fitted.base import Fitted, FloatArray

LEVEL = 0.9
#: Quantiles beyond `_MAX_LEVEL` rest on too few units. Below `_MIN_CONFORMAL_UNITS`, the interval
#: is widened parametrically instead.
_MAX_LEVEL, _MIN_CONFORMAL_UNITS = 0.95, 12
_UNITS_PER_KNOT, _MAX_KNOTS = 5, 20
#: A value within this fraction of the horizon is reported as the horizon, meaning "at least".
_HORIZON_TOLERANCE = 0.02


class IntervalCalibrator(Fitted):
    """Maps an uncapped prediction to the columns RUL, lower bound and upper bound.

    The bounds are quantiles of ``(true + offset) / (predicted + offset)`` among held-out rows
    with similar predictions, interpolated between `knots`.
    """

    kind = "rul-intervals"
    shapes: ClassVar = {"knots": "knots", "lower_ratios": "knots", "upper_ratios": "knots"}
    knots: FloatArray
    lower_ratios: FloatArray
    upper_ratios: FloatArray
    offset: float = Field(gt=0)
    horizon: float | None = Field(gt=0)

    def apply(self, values: Floats) -> Floats:
        horizon = self.horizon or np.inf
        predictions = values[:, 0].clip(0, horizon)
        lower, upper = (
            (predictions + self.offset) * np.interp(predictions, self.knots, ratios) - self.offset
            for ratios in (self.lower_ratios, self.upper_ratios)
        )
        estimates = np.column_stack([predictions, np.maximum(upper, predictions)])
        estimates[estimates > (1 - _HORIZON_TOLERANCE) * horizon] = horizon
        return np.insert(estimates, 1, lower.clip(0, predictions), axis=1)


def fit_calibrator(
    predictions: Floats, targets: Floats, units: Indices, horizon: float | None
) -> IntervalCalibrator:
    """Calibrate on out-of-fold `predictions` of `targets`, with equal weight for each unit.

    Rows of one unit are dependent, so the finite-sample correction of conformal prediction uses
    the unit count. The level also has a margin of half the standard error of the coverage.
    """
    from scipy.special import stdtrit

    n_units = len(np.unique(units))
    standard_error = np.sqrt(LEVEL * (1 - LEVEL) / n_units)
    level = min(LEVEL * (n_units + 1) / n_units + standard_error / 2, _MAX_LEVEL)
    offset = 0.1 * float(targets.mean())
    ratios = (targets + offset) / (predictions + offset)
    weights = 1 / np.bincount(units)[units]
    n_knots = int(np.clip(n_units // _UNITS_PER_KNOT, 1, _MAX_KNOTS))
    # Each knot takes two adjacent slices of the sorted rows, so that windows overlap by half.
    slices = np.array_split(predictions.argsort(kind="stable"), n_knots + 1)
    windows = [np.concatenate(pair) for pair in pairwise(slices)]
    knots = np.array([np.median(predictions[rows]) for rows in windows])
    tails = [(1 - level) / 2, (1 + level) / 2]
    bounds = np.array(
        [
            np.quantile(ratios[rows], tails, weights=weights[rows], method="inverted_cdf")
            for rows in windows
        ]
    )
    if n_units < _MIN_CONFORMAL_UNITS:
        # The extremes of so few units understate a new one's error: widen as Student's t does.
        counts = np.array([n_units, _MIN_CONFORMAL_UNITS]).clip(3)
        factors = stdtrit(counts - 1, (1 + LEVEL) / 2) * np.sqrt(1 + 1 / counts)
        bounds **= factors[0] / factors[1]
    return IntervalCalibrator(
        knots=knots,
        lower_ratios=bounds[:, 0],
        upper_ratios=bounds[:, 1],
        offset=offset,
        horizon=horizon,
    )
