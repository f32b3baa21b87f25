"""Classification metrics, and confidence intervals that treat groups as the independent samples."""

import numpy as np

from faultsift.data import Floats, Indices

_TAIL_PROBABILITY = 0.025
_RESAMPLE_COUNT = 2000
#: In cross-validation, two cases each help to predict the other, so their errors are correlated.
#: That doubles the variance of the score for uninformative features, and a bootstrap misses it.
_CROSS_VALIDATION_VARIANCE_FACTOR = 2.0


def compute_confusion_matrix(y_true: Indices, y_pred: Indices, n_classes: int) -> Indices:
    """Count cases by true class (rows) and predicted class (columns)."""
    counts = np.bincount(y_true * n_classes + y_pred, minlength=n_classes**2)
    return counts.reshape(n_classes, n_classes)


def compute_class_scores(confusion: Indices) -> tuple[Floats, Floats, Floats]:
    """Return the precision, recall and F1 of each class. An undefined score is 0."""
    true_positives, predicted_counts, true_counts = (
        np.diag(confusion),
        confusion.sum(axis=0),
        confusion.sum(axis=1),
    )
    precision, recall = (
        true_positives / np.maximum(predicted_counts, 1),
        true_positives / np.maximum(true_counts, 1),
    )
    return precision, recall, 2 * true_positives / np.maximum(predicted_counts + true_counts, 1)


def compute_balanced_weights(y_true: Indices) -> Floats:
    """Return case weights that sum to 1 and give each class the same total weight."""
    counts = np.bincount(y_true)
    return 1 / (counts[y_true] * np.count_nonzero(counts))


def compute_accuracy_interval(
    y_true: Indices,
    is_correct: np.ndarray,
    groups: Indices,
    seed: int = 0,
    *,
    is_cross_validated: bool = False,
) -> tuple[float, float]:
    """Return a 95% interval for balanced accuracy, from a bootstrap over `groups`.

    A plain bootstrap is too narrow with few groups, so it is widened in three ways. Its width gets
    Student's t correction. G groups cannot exclude that a fraction ``1 - 0.025**(1/G)`` of
    the population behaves differently, so the interval covers that too: six groups without an
    error give 0.54 to 1, not 1 to 1. The same holds for the groups of each class. And with
    `is_cross_validated`, the variance is multiplied by `_CROSS_VALIDATION_VARIANCE_FACTOR`, and
    each class's group count is divided by it.
    """
    from scipy.special import ndtri, stdtrit

    classes, y_true = np.unique(y_true, return_inverse=True)
    groups = np.unique(groups, return_inverse=True)[1]
    n_classes, n_groups = len(classes), groups.max() + 1
    group_counts = np.zeros((n_groups, 2, n_classes))
    np.add.at(group_counts[:, 0], (groups, y_true), is_correct)
    np.add.at(group_counts[:, 1], (groups, y_true), 1)
    # Groups with equal counts are drawn together, so the cost does not grow with their number.
    unique_counts, counts = np.unique(
        group_counts.reshape(n_groups, -1), axis=0, return_counts=True
    )
    draws = np.random.default_rng(seed).multinomial(n_groups, counts / n_groups, _RESAMPLE_COUNT)
    true_positives, totals = np.hsplit(draws @ unique_counts, 2)
    resampled = (true_positives / np.maximum(totals, 1)).sum(axis=1) / (totals > 0).sum(axis=1)

    score = float(compute_balanced_weights(y_true) @ is_correct)
    degrees_of_freedom = max(float(n_groups - n_classes), n_groups / 2, 1)
    correction = (
        np.sqrt(n_groups / degrees_of_freedom)
        * stdtrit(degrees_of_freedom, _TAIL_PROBABILITY)
        / ndtri(_TAIL_PROBABILITY)
    )
    variance_factor = _CROSS_VALIDATION_VARIANCE_FACTOR if is_cross_validated else 1.0
    correction *= np.sqrt(variance_factor)
    low, high = score + correction * (
        np.quantile(resampled, [_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY]) - score
    )
    min_coverage = _TAIL_PROBABILITY ** (1 / n_groups)
    low, high = min(low, score * min_coverage), max(high, 1 - (1 - score) * min_coverage)
    correct_counts, case_counts = group_counts.sum(axis=0)
    recalls = correct_counts / case_counts
    effective_counts = (group_counts[:, 1] > 0).sum(axis=0) / variance_factor
    unseen_fractions = (1 - _TAIL_PROBABILITY ** (1 / effective_counts)) / n_classes
    low = min(low, score - (unseen_fractions * recalls).max())
    high = max(high, score + (unseen_fractions * (1 - recalls)).max())
    return float(np.clip(low, 0, 1)), float(np.clip(high, 0, 1))


def compute_binomial_interval(count: int, total: int) -> tuple[float, float]:
    """Return the exact (Clopper-Pearson) 95% interval for `count` out of `total`."""
    from scipy.special import betaincinv

    low = betaincinv(count, total - count + 1, _TAIL_PROBABILITY) if count else 0.0
    high = betaincinv(count + 1, total - count, 1 - _TAIL_PROBABILITY) if count < total else 1.0
    return float(low), float(high)


def compute_permutation_p_value(
    y_true: Indices,
    is_correct: np.ndarray,
    is_other_correct: np.ndarray,
    groups: Indices,
    seed: int = 0,
) -> float:
    """Return the two-sided p-value of the difference in balanced accuracy between two methods.

    Both predicted the same cases. The test swaps their results at random, one group at a time.
    """
    differences = np.bincount(
        groups, compute_balanced_weights(y_true) * (is_correct.astype(float) - is_other_correct)
    )
    magnitudes, counts = np.unique(np.abs(differences).round(12), return_counts=True)
    positive_counts = np.random.default_rng(seed).binomial(
        counts, 0.5, (5 * _RESAMPLE_COUNT, len(counts))
    )
    is_as_extreme = (
        np.abs((2 * positive_counts - counts) @ magnitudes) >= abs(differences.sum()) - 1e-9
    )
    return float((is_as_extreme.sum() + 1) / (len(is_as_extreme) + 1))
