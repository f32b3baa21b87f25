"""Linear classifiers with balanced class weights.

Model selection fits these hundreds of times on small tables, where scikit-learn's input
validation would take longer than the fits. The tests compare the results with scikit-learn's.
"""

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.models.fitted.base import Fitted, Pipeline
from faultsift.models.fitted.linear import make_output_layers
from faultsift.models.scaling import compute_balanced_row_weights


def fit_logistic_regression(values: Floats, labels: Indices, c: float = 1.0) -> Fitted:
    """Fit multinomial logistic regression, with the penalty ``|weights|**2 / (2 * c)``."""
    from scipy.optimize import minimize

    counts = np.bincount(labels)
    row_weights = compute_balanced_row_weights(labels)
    penalty = 1 / (c * len(values))
    # Rows are on the last axis, because reductions over a short last axis are slow.
    design = np.vstack([values.T, np.ones(len(values))])
    target_sums = design @ (np.eye(len(counts))[labels] * row_weights[:, None])

    def compute_loss(flat_weights: Floats) -> tuple[float, Floats]:
        weights = flat_weights.reshape(-1, len(counts))
        logits = weights.T @ design
        largest = logits.max(axis=0)
        odds = np.exp(logits - largest)
        totals = odds.sum(axis=0)
        gradient = design @ (odds * (row_weights / totals)).T - target_sums
        gradient[:-1] += penalty * weights[:-1]
        log_loss = row_weights @ (np.log(totals) + largest) - np.vdot(weights, target_sums)
        return log_loss + penalty / 2 * np.vdot(weights[:-1], weights[:-1]), gradient.ravel()

    initial_weights = np.zeros(target_sums.size)
    result = minimize(
        compute_loss, initial_weights, jac=True, method="L-BFGS-B", options={"maxiter": 200}
    )
    weights = result.x.reshape(-1, len(counts))
    return Pipeline(links=make_output_layers(weights[:-1], weights[-1]))


def fit_lda(values: Floats, labels: Indices, shrinkage: float | None = None) -> Fitted:
    """Fit linear discriminant analysis, with the covariance shrunk towards a scaled identity.

    `shrinkage` ranges from 0 (empirical covariance) to 1 (nearest-centroid classifier). The
    default is the Ledoit-Wolf estimate.
    """
    scale = np.abs(values).max() or 1.0  # Fourth powers of unscaled values could overflow.
    values, one_hot = values / scale, np.eye(labels.max() + 1)[labels]
    means = one_hot.T @ values / one_hot.sum(axis=0)[:, None]
    residuals = values - means[labels]
    n_rows, n_columns = values.shape
    # The Gram matrix has the covariance's nonzero eigenvalues, and is smaller for a wide table.
    is_wide = n_columns > n_rows
    scatter = (residuals @ residuals.T if is_wide else residuals.T @ residuals) / n_rows
    mean_variance = max(np.trace(scatter) / n_columns, 1e-12)
    if shrinkage is None:
        squared_norm = (scatter**2).sum()
        estimation_variance = (((residuals**2).sum(axis=1) ** 2).mean() - squared_norm) / n_rows
        shrinkage = estimation_variance / max(squared_norm - n_columns * mean_variance**2, 1e-300)
    shrinkage = float(np.clip(shrinkage, 1e-9, 1))
    system = (1 - shrinkage) * scatter + shrinkage * mean_variance * np.eye(len(scatter))
    if is_wide:
        correction = residuals.T @ np.linalg.solve(system, residuals @ means.T) / n_rows
        weights = (means.T - (1 - shrinkage) * correction) / (shrinkage * mean_variance)
    else:
        weights = np.linalg.solve(system, means.T)
    return Pipeline(
        links=make_output_layers(weights / scale, -0.5 * (means.T * weights).sum(axis=0))
    )
