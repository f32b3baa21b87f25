"""Fitting of a `RecordingMonitor`, with its threshold calibrated on held-out recordings."""

import math

import numpy as np
from scipy.special import stdtrit

from faultsift.data import Floats, Indices
from faultsift.models.fitted.recording_monitor import RecordingMonitor
from faultsift.models.scaling import fit_standard_scaler

MIN_RECORDINGS = 6
_FOLD_COUNT = 10
#: The covariance is estimated from at most this many rows, and has at most this many axes.
_MAX_ROWS, _MAX_COMPONENTS = 300, 64
#: Added to each eigenvalue of the correlation matrix, which is singular with few recordings.
_REGULARIZATION = 1.0
#: A lower bound on the standard deviation of the log score, for nearly identical recordings.
_MIN_LOG_STD = 0.1
#: The accepted number of windows exceeds the range in training by this factor.
_DURATION_MARGIN = 2.0


def fit_recording_monitor(
    values: Floats, window_counts: Indices, groups: Indices | None, false_alarm_rate: float
) -> RecordingMonitor:
    """Fit to one row of `values` for each of `MIN_RECORDINGS` or more healthy recordings.

    The threshold is calibrated on held-out `groups` if there are several, and otherwise on held-out
    runs of consecutive recordings. It is the larger of the empirical quantile and a log-normal
    prediction bound for `false_alarm_rate`.
    """
    folds = np.arange(len(values)) * _FOLD_COUNT // len(values)
    if groups is not None:
        _, group_ids, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        if len(values) - sizes.max() >= MIN_RECORDINGS / 2:
            folds = group_ids % _FOLD_COUNT
    scores = np.concatenate(
        [
            _fit_distance(values[folds != fold]).apply(values[folds == fold])[:, 0]
            for fold in np.unique(folds)
        ]
    )
    log_scores = np.log(np.maximum(scores, 1.0))
    t_quantile = -stdtrit(len(scores) - 1, false_alarm_rate) * math.sqrt(1 + 1 / len(scores))
    log_threshold = max(
        log_scores.mean() + t_quantile * max(log_scores.std(ddof=1), _MIN_LOG_STD),
        np.quantile(log_scores, 1 - false_alarm_rate, method="higher"),
    )
    return _fit_distance(values).model_copy(
        update={
            "threshold": math.exp(min(log_threshold, 100.0)),
            "min_windows": math.ceil(window_counts.min() / _DURATION_MARGIN),
            "max_windows": math.floor(window_counts.max() * _DURATION_MARGIN),
        }
    )


def _fit_distance(values: Floats) -> RecordingMonitor:
    """Return a monitor with the threshold 1."""
    sample = values[:: -(-len(values) // _MAX_ROWS)]
    scaler = fit_standard_scaler(sample)
    scaled = scaler.apply(sample) / math.sqrt(len(sample))
    variances, vectors = np.linalg.eigh(scaled @ scaled.T)
    kept = np.flatnonzero(variances > 1e-6)[-_MAX_COMPONENTS:]
    return RecordingMonitor(
        scaler=scaler,
        components=scaled.T @ vectors[:, kept] / np.sqrt(variances[kept]),
        damping=1 - np.sqrt(_REGULARIZATION / (variances[kept] + _REGULARIZATION)),
        threshold=1.0,
    )
