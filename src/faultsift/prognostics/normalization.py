"""Conversion of raw columns to health indicators that are comparable across operating regimes."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.errors import InputError
from faultsift.models.fitted.base import Fitted, FloatArray, IntArray
from faultsift.prognostics.histories import History
from faultsift.prognostics.regimes import find_regimes

#: A positive column is log-transformed if its values span at least this ratio.
_MIN_LOG_RATIO = 2.0
#: A value this many central ranges (1st to 99th percentile) from the median is invalid.
_MAX_RANGE_MULTIPLE = 20
_MAX_Z_SCORE = 10.0


class IndicatorNormalizer(Fitted):
    """Z-scores within each row's operating regime. NaN marks an invalid value or unknown regime."""

    kind = "rul-normalizer"
    shapes: ClassVar = {
        "is_log": "inputs",
        "lower_bounds": "inputs",
        "upper_bounds": "inputs",
        "regime_columns": "settings",
        "regime_minima": "regimes settings",
        "regime_maxima": "regimes settings",
        "means": "regimes inputs",
        "gains": "regimes inputs",
        "condition_columns": "conditions",
        "condition_slopes": "conditions inputs",
        "output_columns": "outputs",
    }
    is_log: IntArray
    lower_bounds: FloatArray
    upper_bounds: FloatArray
    #: A row belongs to the regime whose range contains its `regime_columns`.
    regime_columns: IntArray
    regime_minima: FloatArray
    regime_maxima: FloatArray
    means: FloatArray
    gains: FloatArray
    #: The linear effect of each stated condition on every column, which is subtracted.
    condition_columns: IntArray
    condition_slopes: FloatArray
    output_columns: IntArray

    def apply(self, values: Floats) -> Floats:
        values = _transform(values, self.is_log)
        values[(values < self.lower_bounds) | (values > self.upper_bounds)] = np.nan
        settings = values[:, None, self.regime_columns]
        is_member = ((settings >= self.regime_minima) & (settings <= self.regime_maxima)).all(2)
        regimes = is_member.argmax(axis=1)
        centered = values - self.means[regimes]
        centered -= np.nan_to_num(centered[:, self.condition_columns]) @ self.condition_slopes
        centered[~is_member.any(axis=1)] = np.nan
        scores = (centered * self.gains[regimes])[:, self.output_columns]
        return scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)


def fit_normalizer(histories: Sequence[History], condition_columns: Indices) -> IndicatorNormalizer:
    """Find the operating regimes of `histories`, and each column's mean and scale within them."""
    raw_values = np.vstack([history.values for history in histories])
    raw_values[:, np.isnan(raw_values).all(axis=0)] = 0.0
    fractions = np.concatenate([history.ages / (history.duration or 1) for history in histories])
    low, high = np.nanquantile(raw_values, [0.01, 0.99], axis=0, method="nearest")
    is_log = ((low > 0) & (high > _MIN_LOG_RATIO * low)).astype(np.intp)
    is_log[condition_columns] = 0
    values = _transform(raw_values, is_log)
    low, median, high = np.nanquantile(values, [0.01, 0.5, 0.99], axis=0, method="nearest")
    full_range = np.nanmax(values, axis=0) - np.nanmin(values, axis=0)
    margin = _MAX_RANGE_MULTIPLE * np.where(high > low, high - low, full_range)
    values[np.abs(values - median) > margin] = np.nan

    filled = _fill_forward(values, median)
    regime_columns, regimes = find_regimes(filled, fractions)
    regimes[np.isnan(values[:, regime_columns]).any(axis=1)] = -1
    masks = [regimes == regime for regime in range(regimes.max() + 1)]
    minima, maxima = _compute_regime_ranges(filled[:, regime_columns], masks)
    means = np.array([_compute_column_means(values[mask]) for mask in masks])
    centered = np.where(regimes[:, None] < 0, np.nan, values - means[regimes])
    slopes = _fit_condition_slopes(centered, condition_columns, fractions)
    centered -= np.nan_to_num(centered[:, condition_columns]) @ slopes
    scales = np.array([_compute_column_means(centered[mask] ** 2) for mask in masks]) ** 0.5
    gains = 1 / np.where(scales > 1e-9 * np.abs(means), scales, np.inf)
    output_columns = np.setdiff1d(np.flatnonzero(gains.any(axis=0)), condition_columns)
    if not output_columns.size:
        raise InputError(
            "No sensor column varies within the training units. Add a column that measures health."
        )
    return IndicatorNormalizer(
        is_log=is_log,
        lower_bounds=median - margin,
        upper_bounds=median + margin,
        regime_columns=regime_columns,
        regime_minima=minima,
        regime_maxima=maxima,
        means=means,
        gains=gains,
        condition_columns=condition_columns,
        condition_slopes=slopes,
        output_columns=output_columns,
    )


def _transform(values: Floats, is_log: Indices) -> Floats:
    """Return a copy of `values` with logarithms where `is_log`; NaN where undefined."""
    transformed = np.log(np.where(values > 0, values, np.nan))
    return np.where(is_log.astype(bool), transformed, values)


def _fill_forward(values: Floats, defaults: Floats) -> Floats:
    rows = np.where(np.isnan(values), 0, np.arange(len(values))[:, None])
    filled = np.take_along_axis(values, np.maximum.accumulate(rows), axis=0)
    return np.where(np.isnan(filled), defaults, filled)


def _compute_column_means(values: Floats) -> Floats:
    """Return the mean of each column without its NaN; 0 for a column of NaN."""
    return np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)


def _compute_regime_ranges(settings: Floats, masks: list[np.ndarray]) -> tuple[Floats, Floats]:
    """Return each regime's range of `settings`, widened by 1% of the range over all regimes."""
    margin = 0.01 * np.ptp(settings, axis=0)
    minima = np.array([settings[mask].min(axis=0) for mask in masks])
    maxima = np.array([settings[mask].max(axis=0) for mask in masks])
    return minima - margin, maxima + margin


def _fit_condition_slopes(centered: Floats, columns: Indices, fractions: Floats) -> Floats:
    """Regress row-to-row differences, which degradation and unit offsets do not confound."""
    differences = np.nan_to_num(np.diff(centered, axis=0)[np.diff(fractions) > 0])
    conditions = differences[:, columns]
    # The penalty gives a slope of 0 to a condition that varies between units but hardly within.
    penalties = 1e-3 * len(conditions) * _compute_column_means(centered[:, columns] ** 2)
    gram = conditions.T @ conditions + np.diag(np.where(penalties > 0, penalties, 1.0))
    return np.linalg.solve(gram, conditions.T @ differences)
