"""Fitting of the out-of-distribution score: a scaled distance to the nearest training row."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from faultsift.data import Floats, Indices
from faultsift.models.fitted.base import ColumnSelector, Fitted, Pipeline
from faultsift.models.fitted.kernel import compute_squared_distances
from faultsift.models.fitted.linear import Linear, ReLU
from faultsift.models.fitted.novelty import NearestNeighbourDistance, NormClipper
from faultsift.models.scaling import fit_mean_imputer, fit_standard_scaler, sample_balanced_rows

#: Maximum number of training rows that a model stores as references.
_MAX_REFERENCE_ROWS = 2000
#: Wider rows are compared on a random sample of their columns, which preserves mean distances.
_MAX_COLUMNS = 512
#: The threshold is `_MARGIN` times the ``1 - _OUTLIER_FRACTION`` quantile of held-out distances.
_MARGIN, _OUTLIER_FRACTION = 1.1, 0.02
#: Lower bound on the threshold, as a fraction of the median distance between classes.
_CLASS_DISTANCE_FRACTION = 0.75
#: Threshold with ``compare_patterns``, relative to the upper quartile of the row norms. It is
#: constant because the units of one rig do not show how other bearings change the pattern.
_PATTERN_THRESHOLD = 0.6


def fit_novelty(
    values: Floats,
    labels: Indices,
    fold_indices: Sequence[tuple[Indices, Indices]],
    cases: Indices,
    *,
    compare_patterns: bool = False,
) -> Fitted:
    """Fit the distance to the nearest training row, scaled so that 1 is the novelty threshold.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
    labels : ndarray of shape (n_rows,)
    fold_indices : sequence of (train, test)
        Row indices of the folds on which the threshold is calibrated.
    cases : ndarray of shape (n_rows,)
        Case index of each row. The distance of a case is the median over its rows.
    compare_patterns : bool
        Set this if all columns are evidence values on one scale, with 0 for noise. Rows with a
        large norm are then compared by direction, so a more severe known fault is not novel.
    """
    if values.shape[1] > _MAX_COLUMNS:
        columns = np.random.default_rng(0).permutation(values.shape[1])[:_MAX_COLUMNS]
        selector = ColumnSelector(columns=np.sort(columns))
        distance = fit_novelty(
            selector.apply(values), labels, fold_indices, cases, compare_patterns=compare_patterns
        )
        return Pipeline(links=(selector, distance))
    sampled_rows = sample_balanced_rows(labels, _MAX_REFERENCE_ROWS)
    scaler = _fit_pattern_scaler(values) if compare_patterns else fit_standard_scaler(values)
    references = scaler.apply(values[sampled_rows])
    if compare_patterns:
        threshold = _PATTERN_THRESHOLD
    else:
        fold_masks = [
            (np.isin(sampled_rows, train), np.isin(sampled_rows, test))
            for train, test in fold_indices
        ]
        threshold = _compute_threshold(
            references, labels[sampled_rows], cases[sampled_rows], fold_masks
        )
    normalizer = Linear(weights=np.array([[1 / threshold]]), bias=np.zeros(1))
    return Pipeline(links=(scaler, NearestNeighbourDistance(rows=references), normalizer))


def _compute_threshold(
    rows: Floats, labels: Indices, cases: Indices, fold_masks: list[tuple[np.ndarray, np.ndarray]]
) -> float:
    """Return the larger of the thresholds from held-out distances and between-class distances.

    The second allows for operating conditions that no fold contains.
    """
    squared_distances = compute_squared_distances(rows, rows)

    def find_distances(is_query: np.ndarray, is_reference: np.ndarray) -> Floats:
        return np.sqrt(squared_distances[is_query].compress(is_reference, axis=1).min(axis=1))

    held_out_distances: list[float] = []
    for is_train, is_test in fold_masks:
        is_query = is_test & np.isin(labels, labels[is_train])
        if is_query.any():
            distances, query_cases = find_distances(is_query, is_train), cases[is_query]
            if len(distinct_cases := np.unique(query_cases)) < len(query_cases):
                distances = ndimage.median(distances, query_cases, distinct_cases)
            held_out_distances.extend(distances)
    threshold = _MARGIN * float(np.quantile(held_out_distances or [0.0], 1 - _OUTLIER_FRACTION))
    if len(classes := np.unique(labels)) > 1:
        class_distances = np.concatenate(
            [find_distances(labels == label, labels != label) for label in classes]
        )
        threshold = max(threshold, _CLASS_DISTANCE_FRACTION * float(np.median(class_distances)))
    return max(threshold, 1e-3)


def _fit_pattern_scaler(values: Floats) -> Fitted:
    """Fit a map that sets negative values to 0 and clips row norms at their upper quartile."""
    rectifier = Pipeline(links=(fit_mean_imputer(values), ReLU()))
    radius = np.quantile(np.linalg.norm(rectifier.apply(values), axis=1), 0.75)
    return Pipeline(links=(*rectifier.links, NormClipper(radius=float(radius) or 1.0)))
