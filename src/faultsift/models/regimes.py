"""Detection of operating regimes: groups of rows that a gap in some column separates."""

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.models.fitted.monitor import RegimeScaler

_MAX_REGIMES = 32
#: The smallest regime, in table rows and in recordings. Units count like recordings.
_MIN_ROWS, _MIN_RECORDINGS = 20, 3
#: The fraction of table rows that may lie within a gap, in transition between two regimes.
_TRANSITION_FRACTION = 0.02
#: The probability of a gap in data that has one regime.
_FALSE_GAP_PROBABILITY = 1e-3
#: A gap spans at least this many quantisation steps of its column.
_MIN_GAP_STEPS = 5
#: The minimum mean duration of a log's regime that shows in only one column.
_MIN_DWELL_ROWS = 16
#: A gap that a log crosses fewer times must be this many times as wide as the values beside it.
_MIN_CROSSINGS, _MIN_RARE_GAP_RATIO = 4, 4.0
#: Lower bound on a column's scale in one regime, relative to its RMS scale over all regimes.
_MIN_RELATIVE_SCALE = 0.25


def find_regimes(
    values: Floats, recordings: Indices | None, units: Indices | None, *, is_log: bool
) -> Indices:
    """Return the index of each row's regime, by splitting at the widest gap recursively.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
    recordings : ndarray of shape (n_rows,), optional
        For windows: their recording, numbered 0, 1, ... in row order. A recording has one regime.
    units : ndarray of shape (n_rows,), optional
        With several units, a regime must occur in several: one unit's offset is not a regime.
    is_log : bool
        Whether the rows are a time series, in which gaps also arise by chance.
    """
    points, point_of_row, min_size = values, np.arange(len(values)), _MIN_ROWS
    if recordings is not None:
        first_rows = np.flatnonzero(np.diff(recordings, prepend=-1))
        points = np.array([_compute_medians(part) for part in np.split(values, first_rows[1:])])
        point_of_row, min_size = recordings, _MIN_RECORDINGS
        units = None if units is None else units[first_rows]
    if units is None or len(np.unique(units)) == 1:
        units = np.arange(len(points))
    regimes, pending = np.zeros(len(points), dtype=np.intp), [0]
    while pending and regimes.max() + 1 < _MAX_REGIMES:
        members = np.flatnonzero(regimes == (regime := pending.pop(0)))
        is_upper = _split_at_widest_gap(points[members], units[members], min_size, is_log)
        if is_upper is not None:
            regimes[members[is_upper]] = new_regime = int(regimes.max()) + 1
            pending += [regime, new_regime]
    return regimes[point_of_row]


def fit_regime_scaler(
    values: Floats, regimes: Indices, full_model: RegimeScaler | None = None
) -> RegimeScaler:
    """Fit the median and the scale of each regime.

    A fold's model has the scales of `full_model`, and its medians where the fold has no values.
    """
    if full_model is not None:
        centres = np.array(
            [_compute_medians(values[regimes == index]) for index in range(len(full_model.centres))]
        )
        centres = np.where(np.isnan(centres), full_model.centres, centres)
        return RegimeScaler(centres=centres, scales=full_model.scales)
    parts = [values[regimes == index] for index in range(regimes.max() + 1)]
    centres = np.array([_compute_medians(part) for part in parts])
    centres = np.where(np.isnan(centres), np.nan_to_num(_compute_medians(values)), centres)
    # The mean absolute deviation is little affected by transitions, and is not 0 if quantised.
    scales = np.sqrt(np.pi / 2) * np.array(
        [
            np.nansum(np.abs(part - centre), axis=0) / np.maximum((~np.isnan(part)).sum(axis=0), 1)
            for part, centre in zip(parts, centres, strict=True)
        ]
    )
    min_scales = np.maximum(
        _MIN_RELATIVE_SCALE * np.sqrt(np.mean(scales**2, axis=0)),
        np.maximum(1e-9 * np.abs(centres).max(axis=0), 1e-100),
    )
    return RegimeScaler(centres=centres, scales=np.maximum(scales, min_scales))


def _split_at_widest_gap(
    points: Floats, units: Indices, min_size: int, is_log: bool
) -> np.ndarray | None:
    """Return the mask of the `points` above the widest significant gap, or ``None``."""
    # Without a gap, one spacing exceeds r times the sum of k others with probability (1 + r)**-k.
    log_odds = np.log(points.size / _FALSE_GAP_PROBABILITY)
    min_ratio = max(1.0, np.expm1(log_odds / (2 * min_size - 2)))
    gaps = sorted((*_find_gap(column, min_size), index) for index, column in enumerate(points.T))
    for ratio, threshold, index in reversed(gaps):
        if ratio <= min_ratio:
            break
        is_upper = points[:, index] > threshold
        if min(len(np.unique(units[side])) for side in (is_upper, ~is_upper)) < _MIN_RECORDINGS:
            continue
        if not (is_log and _is_artefact(points, is_upper, ratio)):
            return is_upper
    return None


def _is_artefact(points: Floats, is_upper: np.ndarray, ratio: float) -> bool:
    """Return whether a gap in a log may be due to a random walk, or to a coarse sensor."""
    if (crossing_count := np.diff(is_upper).sum()) < _MIN_CROSSINGS:
        return ratio < _MIN_RARE_GAP_RATIO
    if min(is_upper.sum(), (~is_upper).sum()) >= _MIN_DWELL_ROWS * crossing_count / 2:
        return False
    scaler = fit_regime_scaler(points, is_upper.astype(np.intp))
    distances = np.abs(scaler.centres[1] - scaler.centres[0])
    return int(np.count_nonzero(distances > 2 * scaler.scales.sum(axis=0))) < 2


def _find_gap(column: Floats, min_size: int) -> tuple[float, float]:
    """Return the largest ratio of a gap to the extent of the values beside it, and its middle."""
    ordered = np.sort(column[~np.isnan(column)])
    width = 1 + int(_TRANSITION_FRACTION * len(ordered))
    side = max(min_size - 1, 2 * width)
    lower = np.arange(side, len(ordered) - width - side)
    steps = np.diff(ordered)
    if not len(lower) or not steps.any():
        return 0.0, 0.0
    upper = lower + width
    extents = ordered[lower] - ordered[lower - side] + ordered[upper + side] - ordered[upper]
    ratios = (ordered[upper] - ordered[lower]) / np.maximum(
        extents, _MIN_GAP_STEPS * steps[steps > 0].min()
    )
    best = ratios.argmax()
    return float(ratios[best]), float(ordered[lower[best]] + ordered[upper[best]]) / 2


def _compute_medians(values: Floats) -> Floats:
    """Like ``np.nanmedian`` over rows, without its warning for a column that has no value."""
    if not len(values):
        return np.full(values.shape[1], np.nan)
    ordered, counts = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
    columns = np.arange(values.shape[1])
    return (ordered[(counts - 1) // 2, columns] + ordered[counts // 2, columns]) / 2
