"""Column scalers and class balancing.

Every scaler imputes NaN with the column mean and maps a constant column to 0.
"""

from statistics import NormalDist

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.models.fitted.base import AffineScaler, Fitted, Pipeline
from faultsift.models.fitted.scaling import PiecewiseLinearMap

#: Standard normal deviates at which `fit_quantile_scaler` places its knots.
_DEVIATES = np.linspace(-3, 3, 13)
_QUANTILES = [NormalDist().cdf(deviate) for deviate in _DEVIATES]


def fit_mean_imputer(values: Floats) -> AffineScaler:
    """Fit a transform that only replaces NaN with the column mean."""
    mean = _compute_means(values)[0]
    return AffineScaler(fill=mean, centre=np.zeros_like(mean), gain=np.ones_like(mean))


def fit_standard_scaler(
    values: Floats, shared_scale_columns: Indices | None = None
) -> AffineScaler:
    """Fit standardisation. The `shared_scale_columns` are all divided by their RMS deviation."""
    mean, imputed = _impute_mean(values)
    std = imputed.std(axis=0)
    if shared_scale_columns is not None and len(shared_scale_columns):
        std[shared_scale_columns] = np.sqrt(np.mean(std[shared_scale_columns] ** 2))
    return AffineScaler(fill=mean, centre=mean, gain=_compute_gain(std, mean))


def fit_min_max_scaler(values: Floats) -> AffineScaler:
    """Fit the map of each column's range to 0..1. New values are not clipped."""
    mean, imputed = _impute_mean(values)
    return AffineScaler(
        fill=mean, centre=imputed.min(axis=0), gain=_compute_gain(np.ptp(imputed, axis=0), mean)
    )


def fit_quantile_scaler(values: Floats) -> Fitted:
    """Fit a quantile transform of each column to an approximately standard normal distribution."""
    sorted_values = np.sort(values, axis=0)  # NaN sorts last.
    last_indices = np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)
    ranks = np.outer(_QUANTILES, last_indices).round().astype(np.intp)
    knots = np.nan_to_num(np.take_along_axis(sorted_values, ranks, axis=0)).T
    is_tied = knots[:, :, None] == knots[:, None, :]
    quantile_map = PiecewiseLinearMap(
        knots=knots, heights=is_tied @ _DEVIATES / is_tied.sum(axis=2)
    )
    return Pipeline(links=(quantile_map, fit_standard_scaler(quantile_map.apply(values))))


def compute_balanced_row_weights(labels: Indices) -> Floats:
    """Return row weights that sum to ``1 / n_classes`` in each class. Every class must occur."""
    counts = np.bincount(labels)
    return 1 / (counts[labels] * len(counts))


def sample_balanced_rows(labels: Indices, max_rows: int) -> Indices:
    """Return about `max_rows` sorted row indices, as evenly over the classes as their sizes allow.

    >>> np.bincount((labels := np.repeat([0, 1], [1000, 3]))[sample_balanced_rows(labels, 10)])
    array([7, 3])
    """
    order = np.random.default_rng(0).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    rank_in_class = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return np.sort(
        order[np.argsort(rank_in_class, kind="stable")[: max(max_rows, labels.max() + 1)]]
    )


def _compute_means(values: Floats) -> tuple[Floats, bool]:
    """Return the column means, ignoring NaN (0 if all are), and whether `values` has NaN."""
    mean = values.sum(axis=0) / max(len(values), 1)
    if len(columns := np.flatnonzero(np.isnan(mean))):
        incomplete = values.take(columns, axis=1)
        counts = (~np.isnan(incomplete)).sum(axis=0)
        mean[columns] = np.nansum(incomplete, axis=0) / np.maximum(counts, 1)
    return mean, bool(len(columns))


def _impute_mean(values: Floats) -> tuple[Floats, Floats]:
    mean, has_missing = _compute_means(values)
    return mean, np.where(np.isnan(values), mean, values) if has_missing else values


def _compute_gain(scale: Floats, mean: Floats) -> Floats:
    is_variable = scale > 1e-12 * np.abs(mean)
    return np.divide(1.0, scale, out=np.zeros_like(scale), where=is_variable)
