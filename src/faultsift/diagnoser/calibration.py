"""Temperature scaling: class probabilities from scores, fitted to out-of-fold scores.

All classes share one temperature, so the most probable class is always the highest-scored one.
"""

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.evaluation.metrics import compute_balanced_weights
from faultsift.models.fitted.base import UNSEEN_CLASS_SCORE

#: The minimum difference between the two highest probabilities for the status ``ok``.
MIN_PROBABILITY_MARGIN = 0.25


def compute_probabilities(scores: Floats, inverse_temperature: float) -> Floats:
    """Return the softmax of each row of `scores` times `inverse_temperature`."""
    odds = np.exp(inverse_temperature * (scores - scores.max(axis=1, keepdims=True)))
    return odds / odds.sum(axis=1, keepdims=True)


def compute_log_odds(probabilities: Floats, label: int) -> Floats:
    """Return for each row the finite log odds of the class `label` against all others."""
    others = np.delete(probabilities, label, axis=1).sum(axis=1)
    return np.log(probabilities[:, label] + 1e-300) - np.log(others + 1e-300)


def has_low_margin(probabilities: Floats) -> np.ndarray:
    """Return for each row whether its top two differ by less than `MIN_PROBABILITY_MARGIN`."""
    ranked = np.sort(probabilities, axis=1)
    return ranked[:, -1] - ranked[:, -2] < MIN_PROBABILITY_MARGIN


def fit_inverse_temperature(scores: Floats, y_true: Indices, n_groups: int) -> float:
    """Return the inverse temperature that minimises the class-balanced log loss.

    As in Platt scaling, the targets are smoothed by ``1 / (n_groups + 2)``, so that a few
    independent groups classified without error do not give probabilities near 1.
    """
    is_seen = scores > UNSEEN_CLASS_SCORE / 100
    is_scorable = is_seen[np.arange(len(y_true)), y_true] & (is_seen.sum(axis=1) > 1)
    scores, y_true, is_seen = scores[is_scorable], y_true[is_scorable], is_seen[is_scorable]
    if not len(y_true):
        return 1.0
    smoothing = 1 / (n_groups + 2)
    targets = is_seen * smoothing / (is_seen.sum(axis=1, keepdims=True) - 1)
    targets[np.arange(len(y_true)), y_true] = 1 - smoothing
    # With smoothed targets, one extreme margin would flatten every probability, so clip them.
    margins = np.where(is_seen, scores - scores.max(axis=1, keepdims=True), 0.0)
    margin_scale = float(np.median(-margins.min(axis=1))) or 1.0
    margins = np.maximum(margins / margin_scale, -3.0)
    masked_margins = np.where(is_seen, margins, UNSEEN_CLASS_SCORE)
    weights = compute_balanced_weights(y_true)
    # The loss is convex in the inverse temperature, so bisect on the sign of its derivative.
    log_low, log_high = -3.0, 6.0
    for _ in range(30):
        log_middle = (log_low + log_high) / 2
        probabilities = compute_probabilities(masked_margins, np.exp(log_middle))
        slope = weights @ ((probabilities - targets) * margins).sum(axis=1)
        log_low, log_high = (log_middle, log_high) if slope < 0 else (log_low, log_middle)
    return float(np.exp(log_low) / margin_scale)
