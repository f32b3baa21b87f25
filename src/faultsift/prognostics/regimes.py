"""Detection of discrete operating regimes.

A regime column has a few well-separated levels. It is accepted if its level explains the
row-to-row variation of another column and is unrelated to age. The first test rejects quantised
sensors, and the second rejects fault flags, whose correction would remove the degradation.
"""

import numpy as np

from faultsift.data import Floats, Indices

MIN_REGIME_ROWS = 20
_MAX_LEVELS = 24
_QUANTILES = np.linspace(0.005, 0.995, 199)
#: Levels are separated by at least this fraction of the column's range.
_MIN_LEVEL_SEPARATION = 0.03
#: A regime column must reduce another column's row-to-row variance to this fraction.
_MAX_VARIANCE_RATIO = 0.7
#: The largest fraction of the variance of the life fraction that regimes may explain.
_MAX_AGE_DEPENDENCE = 0.1
_MAX_ROW_PAIRS = 3000


def find_regimes(values: Floats, life_fractions: Floats) -> tuple[Indices, Indices]:
    """Return the indices of the regime columns, and each row's regime or -1 for a rare one.

    `values` has the finite rows of all units, one unit after another. `life_fractions` has each
    row's age divided by its unit's last age.
    """
    pair_starts = np.flatnonzero(np.diff(life_fractions) > 0)
    pair_starts = pair_starts[:: len(pair_starts) // _MAX_ROW_PAIRS + 1]
    rows = np.concatenate([pair_starts, pair_starts + 1])
    sample, sample_fractions = values[rows], life_fractions[rows, None]

    def compute_step_variances(labels: Indices) -> Floats:
        first, second = np.split(_subtract_group_means(sample, labels[rows]), 2)
        return np.mean((second - first) ** 2, axis=0)

    candidates = {
        column: levels
        for column in range(values.shape[1])
        if (levels := _split_levels(values[:, column])) is not None
    }
    labels, columns = np.zeros(len(values), np.intp), []
    variances = compute_step_variances(labels)
    tolerance = 1e-9 * variances + 1e-300
    while True:
        accepted = []
        for column, levels in candidates.items():
            refined = np.unique(labels * _MAX_LEVELS + levels, return_inverse=True)[1]
            counts = np.bincount(refined)
            if np.mean(counts[refined] < MIN_REGIME_ROWS) > 0.02:
                continue
            refined_variances = compute_step_variances(refined)
            ratios = (refined_variances + tolerance) / (variances + tolerance)
            unexplained = _subtract_group_means(sample_fractions, refined[rows]).var()
            is_age_dependent = unexplained < (1 - _MAX_AGE_DEPENDENCE) * sample_fractions.var()
            if (
                np.delete(ratios, column).min(initial=1) < _MAX_VARIANCE_RATIO
                and not is_age_dependent
            ):
                # Rounding makes equivalent columns tie, so that the leftmost one is selected.
                accepted.append((np.log(ratios).sum().round(3), column, refined, refined_variances))
        if not accepted:
            break
        _, column, labels, variances = min(accepted, key=lambda candidate: candidate[:2])
        columns.append(column)
        del candidates[column]
    is_frequent = np.bincount(labels) >= min(MIN_REGIME_ROWS, len(labels))
    return np.array(columns, np.intp), np.where(is_frequent, is_frequent.cumsum() - 1, -1)[labels]


def _split_levels(column: Floats) -> Indices | None:
    """Return each row's level, or None if `column` does not have 2 to `_MAX_LEVELS` of them."""
    quantiles = np.quantile(column, _QUANTILES, method="nearest")
    steps = np.diff(quantiles)
    threshold = max(_MIN_LEVEL_SEPARATION * np.ptp(quantiles), 10 * np.median(steps))
    boundaries = np.flatnonzero(steps > threshold)
    if not 0 < len(boundaries) < _MAX_LEVELS:
        return None
    return (quantiles[boundaries] + steps[boundaries] / 2).searchsorted(column)


def _subtract_group_means(values: Floats, labels: Indices) -> Floats:
    membership = labels[:, None] == np.unique(labels)
    return values - membership @ (membership.T @ values / membership.sum(axis=0)[:, None])
