"""Causal summaries of a history: each row's features use only that row and earlier ones."""

import numpy as np

from faultsift.data import Floats
from faultsift.jit import jit_kernel

#: Time constants of the exponential means, and the duration of the baseline, as fractions of the
#: typical life. They are times, not row counts, so the measurement interval may vary.
_TIME_CONSTANTS = np.array([0.02, 0.06, 0.175])
_BASELINE_DURATION = 0.15


def compute_history_features(ages: Floats, indicators: Floats, typical_life: float) -> Floats:
    """Return each row's age, then its baseline and its fast, medium and slow exponential means.

    The shape is (n_rows, 1 + 4 * n_indicators). NaN is skipped, and an indicator without a value
    so far is 0, its training mean.
    """
    means = _compute_running_means(
        ages / typical_life, np.ascontiguousarray(indicators), _TIME_CONSTANTS, _BASELINE_DURATION
    )
    return np.column_stack([ages, means.reshape(len(ages), -1)])


def split_history_features(features: Floats) -> tuple[Floats, ...]:
    """Return the ages, the baselines and the fast, medium and slow means within `features`."""
    return features[:, 0], *np.hsplit(features[:, 1:], 1 + len(_TIME_CONSTANTS))


def clip_history_features(features: Floats, minima: Floats, maxima: Floats) -> Floats:
    """Clip all but the age to the training range, so that no model extrapolates a sensor."""
    return np.column_stack([features[:, 0], features.clip(minima, maxima)[:, 1:]])


@jit_kernel()
def _compute_running_means(
    ages: Floats, values: Floats, time_constants: Floats, baseline_duration: float
) -> Floats:
    n_rows, n_columns = values.shape
    n_means = 1 + len(time_constants)
    means, weights = np.zeros((n_rows, n_means, n_columns)), np.zeros((n_means, n_columns))
    for row in range(n_rows):
        previous = max(row - 1, 0)
        for index in range(n_means):
            decay, is_updated = 1.0, ages[row] <= baseline_duration
            if index:
                decay = np.exp((ages[previous] - ages[row]) / time_constants[index - 1])
            for column in range(n_columns):
                mean, value = means[previous, index, column], values[row, column]
                weight = weights[index, column] * decay
                if (index > 0 or is_updated or weight == 0) and not np.isnan(value):
                    weight += 1
                    mean += (value - mean) / weight
                means[row, index, column], weights[index, column] = mean, weight
    return means
