"""Class-balanced ridge classifiers for tables with more columns than rows.

They are solved in the dual form, so all inner folds and penalties share one Gram matrix.
The inner folds are solved in single precision, which is twice as fast, and the final fit in double.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg.lapack import dposv, sposv

from faultsift.data import Floats, Indices
from faultsift.models.fitted.base import UNSEEN_CLASS_SCORE, AffineScaler, Fitted, Pipeline
from faultsift.models.fitted.linear import Linear, LogSoftmax, ProbabilityFloor
from faultsift.models.fitted.scaling import Clipper
from faultsift.models.scaling import (
    compute_balanced_row_weights,
    fit_mean_imputer,
    sample_balanced_rows,
)

#: Candidate penalties, relative to the mean squared norm of a standardised row.
PENALTIES = (0.01, 0.1, 1.0)
_MAX_ROWS = 2500
#: Once this many rows, of all classes, have been scored, later folds use only the best penalty.
_PENALTY_SELECTION_ROWS = 250
#: Standardised values are clipped here, because a column may be nearly constant in training.
_MAX_Z_SCORE = 3.0
#: Converts regression outputs, whose targets are 0 and 1, to approximate log odds.
_LOGIT_SCALE = 8.0
_OUTPUT_LAYERS = Pipeline(links=(LogSoftmax(), ProbabilityFloor()))


def fit_ridge(values: Floats, labels: Indices, penalty: float) -> Fitted:
    """Fit scaling and ridge regression on one-hot labels. The model outputs log probabilities."""
    if len(values) > _MAX_ROWS:
        rows = sample_balanced_rows(labels, _MAX_ROWS)
        values, labels = values[rows], labels[rows]
    scaler, scaled, n_columns = _fit_scaler(values)
    gram = _compute_gram(scaled, scaled, n_columns)
    return Pipeline(links=(scaler, *_fit_layers(scaled, n_columns, gram, labels, penalty)))


def tune_ridge(
    values: Floats, labels: Indices, pairs: list[tuple[Indices, Indices]]
) -> tuple[Callable[[Floats, Indices], Fitted], Floats]:
    """Return `fit_ridge` with the penalty of least out-of-fold squared error, and those scores.

    `pairs` holds the training and test rows of each fold. The scaler, which does not read
    `labels`, is fitted once to all rows.
    """
    n_classes = int(labels.max()) + 1
    scaler, scaled, n_columns = _fit_scaler(values)
    is_sampled = np.zeros(len(values), dtype=bool)
    is_sampled[sample_balanced_rows(labels, _MAX_ROWS)] = True
    gram = _compute_gram(scaled, scaled if is_sampled.all() else scaled[is_sampled], n_columns)
    gram_columns = np.cumsum(is_sampled) - 1
    outputs = np.zeros((len(PENALTIES), len(values), n_classes))
    is_scored = np.zeros(outputs.shape[1:], dtype=bool)
    targets, row_weights = np.eye(n_classes)[labels], compute_balanced_row_weights(labels)
    best, candidates = 0, np.arange(len(PENALTIES))
    for all_train, test in pairs:
        if not len(train := all_train[is_sampled[all_train]]):
            continue
        similarities = gram.take(gram_columns[train], axis=1)
        penalties = [PENALTIES[index] for index in candidates]
        duals = _solve_duals(similarities[train], labels[train], n_classes, penalties)
        outputs[candidates[:, None], test] = similarities[test] @ duals.astype(np.float32)
        is_scored[test] = np.bincount(labels[train], minlength=n_classes) > 0
        errors = ((outputs[candidates] - targets) ** 2 * is_scored).sum(axis=2)
        best = int(candidates[(errors @ row_weights).argmin()])
        scored_counts = (targets * is_scored).sum(axis=0)
        if scored_counts.all() and scored_counts.sum() >= _PENALTY_SELECTION_ROWS:
            candidates = np.array([best])
    scores = _OUTPUT_LAYERS.apply(_LOGIT_SCALE * outputs[best])

    def fit(new_values: Floats, new_labels: Indices) -> Fitted:
        if len(values) > _MAX_ROWS or not np.array_equal(new_values, values):
            return fit_ridge(new_values, new_labels, PENALTIES[best])
        layers = _fit_layers(scaled, n_columns, gram, new_labels, PENALTIES[best])
        return Pipeline(links=(scaler, *layers))

    return fit, np.where(is_scored, scores, UNSEEN_CLASS_SCORE)


def _fit_layers(
    scaled: np.ndarray, n_columns: int, gram: np.ndarray, labels: Indices, penalty: float
) -> tuple[Fitted, Fitted]:
    """Return the layers that map `scaled`, whose Gram matrix is `gram`, to log probabilities."""
    n_classes = int(labels.max()) + 1
    dual = _LOGIT_SCALE * _solve_duals(gram.astype(np.float64), labels, n_classes, (penalty,))[0]
    weights = scaled.T @ dual.astype(np.float32) / n_columns
    return Linear(weights=weights, bias=dual.sum(axis=0)), _OUTPUT_LAYERS


def _fit_scaler(values: Floats) -> tuple[Fitted, np.ndarray, int]:
    """Return the scaler, its single-precision output, and the number of non-constant columns."""
    means = fit_mean_imputer(values).fill
    centred = values - means
    centred[np.isnan(centred)] = 0
    deviations = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(values))
    gains = 1 / np.where(deviations > 1e-12 * np.abs(means), deviations, np.inf)
    standardizer = AffineScaler(fill=means, centre=means, gain=gains)
    scaled = np.multiply(centred, gains, out=np.empty(values.shape, np.float32))
    np.clip(scaled, -_MAX_Z_SCORE, _MAX_Z_SCORE, out=scaled)
    scaler = Pipeline(links=(standardizer, Clipper(limit=_MAX_Z_SCORE)))
    return scaler, scaled, max(int(np.count_nonzero(standardizer.gain)), 1)


def _compute_gram(rows: np.ndarray, references: np.ndarray, n_columns: int) -> np.ndarray:
    """Return the mean products of the rows. The added 1 provides the intercept."""
    gram = rows @ references.T
    gram /= n_columns
    gram += 1
    return gram


def _solve_duals(
    gram: np.ndarray, labels: Indices, n_classes: int, penalties: Sequence[float]
) -> Floats:
    """Return the dual coefficients, of shape (n_penalties, n_rows, n_classes)."""
    solve = sposv if gram.dtype == np.float32 else dposv
    counts = np.bincount(labels)
    inverse_weights = counts[labels] * np.count_nonzero(counts) / len(labels)
    targets, duals = np.eye(n_classes)[labels], np.empty((len(penalties), len(labels), n_classes))
    for index, penalty in enumerate(penalties):
        system = gram.copy()
        system.ravel()[:: len(gram) + 1] += penalty * inverse_weights
        # The transpose of the symmetric matrix is in Fortran order, so LAPACK needs no copy.
        _, duals[index], status = solve(system.T, targets, lower=True, overwrite_a=True)
        if status and solve is sposv:  # Rounding errors can exceed a very rare class's penalty.
            duals[index] = _solve_duals(gram.astype(np.float64), labels, n_classes, [penalty])[0]
        elif status:
            duals[index] = np.linalg.lstsq(gram + np.diag(penalty * inverse_weights), targets)[0]
    return duals
