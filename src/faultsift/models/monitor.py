"""Fitting of a `Monitor` to healthy data, with thresholds calibrated on held-out rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from faultsift.checks import check_float
from faultsift.data import Floats, Indices
from faultsift.errors import InputError
from faultsift.models.fitted.monitor import (
    LONG_SPAN,
    SHORT_SPAN,
    STATISTIC_SPANS,
    STRIDE,
    DriftCompensator,
    Monitor,
    MonitorChannels,
    RegimeScaler,
    compress_range,
    compute_trailing_mean,
)
from faultsift.models.regimes import find_regimes, fit_regime_scaler
from faultsift.parallel import limit_blas_threads

MIN_ROWS = 5
_FOLD_COUNT = 5
#: Minimum length of a stream from which the moving-average statistics are estimated.
_MIN_LOG_ROWS = 100
#: Lower bounds on the scale of a log's moving averages, in standard deviations of the channel.
#: A machine's mean level always varies more than a short healthy log shows.
_STATIONARY_MIN_STD, _RANDOM_WALK_MIN_STD = 0.35, 0.5
#: Allowed drift as a multiple of the drift observed in training. Above `_DRIFT_REFERENCE_ROWS`
#: training rows, the factor decreases with the square root of the row count.
_DRIFT_FACTOR, _DRIFT_REFERENCE_ROWS = 5.0, 400
#: Standard errors at which a trend is significant. Block means are correlated, so 3 is too low.
_TREND_Z_THRESHOLD = 6.0
#: Allowed drift rate of a random-walk channel, as a multiple of its mean rate in training.
_RANDOM_WALK_RATE_FACTOR = 6.0
#: A level is tracked up to this many standard deviations of its training levels from their mean.
#: For a linear trend, that is 1.5 times the training range beyond either end of it.
_MAX_DRIFT_DEVIATIONS = 7.0


def fit_monitor(
    values: Floats,
    streams: Indices,
    *,
    groups: Indices | None = None,
    false_alarm_rate: float = 0.01,
    tabular: bool,
    has_time_column: bool = False,
) -> Monitor:
    """Fit an anomaly detector to healthy rows, and calibrate its thresholds.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
        Healthy data. NaN marks a missing value.
    streams : ndarray of shape (n_rows,)
        Each row's recording or log. The rows of a stream are consecutive and in time order.
    groups : ndarray of shape (n_rows,), optional
        Each row's unit, where known.
    false_alarm_rate : float
        Target fraction of new healthy rows that score above 1. With little data the thresholds
        are conservative. Any change in a table column that was constant in training is an alarm.
    tabular : bool
        Whether the rows are a user's table and not features of windows. A table is treated as a
        log (a time series) if its rows are autocorrelated; other rows are scored independently.
    has_time_column : bool
        Whether to treat the table as a log without the autocorrelation test.

    Raises
    ------
    InputError
        If there are fewer than five rows, or no column has two finite values.
    """
    rate = check_float("false_alarm_rate", false_alarm_rate, 1e-6, 0.5)
    values = np.where(np.isfinite(values), values, np.nan)
    if len(values) < MIN_ROWS or not ((~np.isnan(values)).sum(axis=0) > 1).any():
        raise InputError(
            f"Healthy-only training requires at least {MIN_ROWS} rows or windows with numeric "
            f"values, got {(~np.isnan(values)).any(axis=1).sum()}. Provide more healthy data, "
            "or longer recordings."
        )
    # Statistics of an all-NaN column are NaN, which every step below handles.
    with np.errstate(invalid="ignore"), limit_blas_threads():
        data = _TrainingData.from_rows(
            values, np.asarray(streams), groups, tabular, has_time_column
        )
        knees = np.zeros(values.shape[1]) if data.is_log else _compute_knees(values)
        data = replace(data, values=compress_range(values, knees))
        regimes = find_regimes(
            data.values, None if tabular else data.runs, groups, is_log=data.is_log
        )
        monitor = _fit_calibrated_monitor(data, regimes, rate)
    return monitor.model_copy(update={"knees": knees})


@dataclass(frozen=True)
class _TrainingData:
    """The training rows, with their segmentation and folds."""

    values: Floats
    #: For each row, the index of its contiguous run of one stream and unit.
    runs: Indices
    #: For each row, the fold in which it is held out.
    folds: Indices
    is_log: bool
    tabular: bool
    #: Number of independent sources: units, recordings or rows.
    n_sources: int

    @classmethod
    def from_rows(
        cls,
        values: Floats,
        streams: Indices,
        groups: Indices | None,
        tabular: bool,
        has_time_column: bool,
    ) -> _TrainingData:
        units = np.zeros(len(values)) if groups is None else np.asarray(groups)
        breaks = (streams[1:] != streams[:-1]) | (units[1:] != units[:-1])
        runs = np.concatenate([[0], np.cumsum(breaks)])
        is_long_enough = np.bincount(runs).max() >= _MIN_LOG_ROWS
        is_log = bool(
            tabular and is_long_enough and (has_time_column or _is_autocorrelated(values, runs))
        )
        sources = np.unique(units, return_inverse=True)[1]
        if not sources.any() and (is_log or not tabular):
            sources = runs
        if sources.any():
            folds = sources % (2 * _FOLD_COUNT)
        else:
            folds = np.arange(len(values)) * _FOLD_COUNT // len(values)
        n_sources = len(values) if tabular and not sources.any() else int(sources.max()) + 1
        return cls(values, runs, folds, is_log, tabular, n_sources)

    def split_segments(self, is_selected: np.ndarray) -> list[Floats]:
        """Return the selected rows; for a log, split into segments that are contiguous in time."""
        rows = np.flatnonzero(is_selected)
        if not self.is_log:
            return [self.values[rows]]
        breaks = (np.diff(rows) > 1) | (np.diff(self.runs[rows]) != 0)
        return np.split(self.values[rows], np.flatnonzero(breaks) + 1)


def _is_autocorrelated(values: Floats, runs: Indices) -> bool:
    """Return whether a non-monotonic column has a significant lag-1 autocorrelation."""
    segments = np.split(values, np.flatnonzero(np.diff(runs)) + 1)
    differences = np.concatenate([np.diff(segment, axis=0) for segment in segments])
    is_unsorted = (differences > 0).any(axis=0) & (differences < 0).any(axis=0)
    # Signs about each run's median are robust to outliers and to offsets between runs.
    signs = [np.sign(segment - _compute_nanquantile(segment, 0.5)) for segment in segments]
    signs = [sign - _compute_nanmean(sign) for sign in signs]
    products = np.concatenate([sign[1:] * sign[:-1] for sign in signs])
    z_scores = np.nansum(products, axis=0) / (np.sqrt(np.nansum(products**2, axis=0)) + 1e-12)
    return bool((is_unsorted & (z_scores > -ndtri(1e-3 / values.shape[1]))).any())


def _compute_knees(values: Floats) -> Floats:
    """Return the minimum of each positive, right-skewed column that spans a decade; else 0."""
    minimum, median, maximum = (
        _compute_nanquantile(values, quantile) for quantile in (0.0, 0.5, 1.0)
    )
    is_wide_range = (
        (minimum > 0) & (maximum > 10 * minimum) & (maximum - median > 2 * (median - minimum))
    )
    return np.where(is_wide_range, minimum, 0.0)


def _fit_calibrated_monitor(unscaled: _TrainingData, regimes: Indices, rate: float) -> Monitor:
    """Fit to all rows, and set the thresholds from the out-of-fold statistics."""
    fold_masks = [unscaled.folds == fold for fold in np.unique(unscaled.folds)]
    data, scaler = unscaled, None
    fold_scalers: list[RegimeScaler | None] = [None] * len(fold_masks)
    if regimes.any():
        scaler = fit_regime_scaler(unscaled.values, regimes)
        data = replace(unscaled, values=scaler.apply(unscaled.values))
        fold_scalers = [
            fit_regime_scaler(unscaled.values[~is_held_out], regimes[~is_held_out], scaler)
            for is_held_out in fold_masks
        ]
    explained = _find_predictable_columns(data, fold_masks)
    full_model = _fit_channels(data.values, explained, data.tabular)
    fold_models = [
        _fit_channels(data.values[~is_held_out], explained, data.tabular, full_model)
        for is_held_out in fold_masks
    ]
    n_channels = len(full_model.get_source_columns())
    drift, activity, min_scales = None, np.zeros(n_channels), np.ones((1, n_channels))
    if data.is_log:
        all_rows = np.ones(len(data.values), dtype=bool)
        logs = [full_model.apply(segment) for segment in data.split_segments(all_rows)]
        steps = np.concatenate([np.abs(np.diff(log, axis=0)) for log in logs])
        activity = np.nan_to_num(_compute_nanmean(steps))
        drift = _fit_drift(logs)
        min_scales = _compute_min_scales(drift, activity, _estimate_unobserved_drift(logs))
    uncalibrated = Monitor(
        knees=np.zeros(len(full_model.centre)),
        channels=full_model,
        drift=drift,
        activity=activity,
        limits=min_scales,
        false_alarm_rate=rate,
        regimes=scaler,
    )
    held_out_statistics = []
    for is_held_out, channels, fold_scaler in zip(
        fold_masks, fold_models, fold_scalers, strict=True
    ):
        monitor = uncalibrated.model_copy(update={"channels": channels, "regimes": fold_scaler})
        held_out_statistics += [
            list(monitor.compute_statistics(segment)[0])
            for segment in unscaled.split_segments(is_held_out)
        ]
    statistics = [np.concatenate(statistic) for statistic in zip(*held_out_statistics, strict=True)]
    return uncalibrated.model_copy(
        update={"limits": _compute_thresholds(data, statistics, min_scales, rate)}
    )


def _compute_thresholds(
    data: _TrainingData, statistics: list[Floats], min_scales: Floats, rate: float
) -> Floats:
    """Return thresholds that `rate` of the held-out rows exceed, raised for small samples."""
    # A heavy-tailed channel gets a larger scale, so that it does not raise all the thresholds.
    tail_scales = np.array(
        [_compute_nanquantile(statistic, 0.99) / ndtri(0.995) for statistic in statistics]
    )
    scales = np.fmax(
        np.fmax([_compute_rms(statistic) for statistic in statistics], tail_scales), min_scales
    )
    max_ratios = np.zeros(len(data.values))
    for statistic, scale in zip(statistics, scales, strict=True):
        max_ratios = np.fmax(max_ratios, np.fmax.reduce(statistic / scale, axis=1))
    thresholds = scales * np.quantile(max_ratios, 1 - rate, method="higher")

    n_samples = (
        len(max_ratios) / np.array(STATISTIC_SPANS) if data.is_log else np.array([data.n_sources])
    )
    if n_samples.min() * rate >= 5:
        return np.maximum(thresholds, min_scales)
    # The sample is too small for that quantile, so apply a Bonferroni-corrected Student's t
    # bound. Moving averages overlap, so their effective count is slightly above length / span.
    degrees_of_freedom = n_samples + 2.0
    if not data.is_log:  # Below five degrees of freedom, thresholds would hide even gross faults.
        degrees_of_freedom = np.maximum(n_samples - 1.0, np.minimum(degrees_of_freedom, 5.0))
    t_quantiles = -stdtrit(degrees_of_freedom, rate / 2 / scales.size)
    return np.maximum(thresholds, scales * t_quantiles[:, None])


def _fit_channels(
    values: Floats, explained: Indices, tabular: bool, full_model: MonitorChannels | None = None
) -> MonitorChannels:
    """Standardise, and regress each of `explained` on the other columns.

    A fold's model uses the scales of `full_model`, so that its thresholds are valid for that.
    """
    centre = np.nan_to_num(_compute_nanmean(values))
    if full_model is None:
        min_scale = np.maximum(np.abs(centre) * 1e-9, 1e-150)
        has_variance = (~np.isnan(values)).sum(axis=0) > 1
        scale = np.where(has_variance, np.fmax(_compute_rms(values - centre), min_scale), 0.0)
    else:
        scale = full_model.scale
        centre = np.where(np.isnan(values).all(axis=0), full_model.centre, centre)
    weights = np.zeros((len(centre), 0))
    if explained.size:
        standardized = (values - centre) / np.where(scale > 0, scale, np.nan)
        missing_fractions = np.isnan(standardized).mean(axis=0)
        complete = standardized[~np.isnan(standardized[:, missing_fractions < 0.5]).any(axis=1)]
        rows = np.nan_to_num(complete if len(complete) >= 5 * len(centre) else standardized)
        ridge = 1e-4 + (len(centre) / len(rows)) ** 2
        precision = np.linalg.inv(rows.T @ rows / len(rows) + ridge * np.eye(len(centre)))
        if full_model is None:
            residual_gains = 1 / np.maximum(
                (rows @ precision[:, explained]).std(axis=0), 1e-2 / ridge**0.5
            )
            weights = precision[:, explained] * residual_gains
        else:
            residual_gains = full_model.weights[explained, np.arange(len(explained))]
            weights = precision[:, explained] * residual_gains / precision[explained, explained]
    return MonitorChannels(centre=centre, scale=scale, weights=weights, explained=explained)


def _find_predictable_columns(data: _TrainingData, fold_masks: list[np.ndarray]) -> Indices:
    """Return the table columns that are well predicted by the others on held-out rows."""
    n_rows, n_columns = data.values.shape
    columns = np.arange(n_columns)
    if not data.tabular or n_columns < 2 or n_rows < 5 * n_columns:
        return columns[:0]
    full_model = _fit_channels(data.values, columns, data.tabular)
    held_out_channels = np.concatenate(
        [
            _fit_channels(data.values[~is_held_out], columns, data.tabular, full_model).apply(
                data.values[is_held_out]
            )
            for is_held_out in fold_masks
        ]
    )
    residual_fractions = _compute_rms(held_out_channels[:, n_columns:]) / np.diag(
        full_model.weights
    )
    return columns[
        (residual_fractions < 0.7) & (_compute_rms(held_out_channels[:, :n_columns]) > 0.5)
    ]


def _fit_drift(logs: list[Floats]) -> DriftCompensator:
    """Estimate the allowed drift rate of each channel from the healthy `logs`."""
    n_rows = max(map(len, logs))
    means = [_compute_block_means(log, max(STRIDE, n_rows // 25)) for log in logs]
    # Variance between consecutive blocks is noise, and the excess total variance is drift. For
    # pure noise, their ratio (von Neumann's) is 1 with a standard error of 1 / sqrt(n_blocks).
    short_term_std, total_std = (
        _compute_rms_difference(means) / 2**0.5,
        np.nan_to_num(_compute_rms(np.concatenate(means))),
    )
    critical_ratio = 1 + ndtri(0.01) / np.sqrt(sum(map(len, means)))
    drift_std = np.sqrt(
        np.where(
            short_term_std**2 < total_std**2 * min(0.6, critical_ratio),
            total_std**2 - short_term_std**2,
            0.0,
        )
    )
    stride_rms = _compute_rms_difference([_compute_block_means(log, STRIDE) for log in logs])
    noise = np.maximum(np.hypot(_compute_rms_difference(logs) / 2**0.5, stride_rms), 1e-6)
    is_random_walk = drift_std > noise

    # Rates are in standard deviations per training length.
    oscillation_rate = (
        8
        * _compute_rms_difference([_compute_block_means(log, n_rows // 8) for log in logs])
        * (drift_std > 0)
    )
    trend, trend_error = _fit_trend(max(means, key=len))
    significant_trend = np.where(trend > _TREND_Z_THRESHOLD * trend_error, trend, 0.0)
    # A stationary channel may have a trend that is too small to be significant.
    max_drift_rate = np.maximum(oscillation_rate, trend + 2 * trend_error)
    # Oscillation about a constant level does not accumulate, so it does not widen the band.
    band_growth_rate = np.where(
        is_random_walk,
        _RANDOM_WALK_RATE_FACTOR * np.maximum(oscillation_rate, significant_trend / 2),
        significant_trend,
    )
    long_mean_rms = _compute_rms(
        np.concatenate([compute_trailing_mean(log, LONG_SPAN) for log in logs])
    )
    jump = np.where(
        is_random_walk,
        np.maximum(4 * stride_rms, total_std),
        4 * np.fmax(long_mean_rms, _STATIONARY_MIN_STD),
    )
    return DriftCompensator(
        free=is_random_walk.astype(np.intp),
        reach=total_std
        * np.select([is_random_walk, oscillation_rate + significant_trend > 0], [10.0, 2.0]),
        jump=jump,
        slew=np.where(is_random_walk, jump, max_drift_rate * STRIDE / n_rows),
        pace=band_growth_rate * STRIDE / n_rows,
        bound=_MAX_DRIFT_DEVIATIONS * total_std,
    )


def _fit_trend(means: Floats) -> tuple[Floats, Floats]:
    """Return the absolute linear change of each channel over `means`, and its standard error."""
    time = (np.arange(len(means))[:, None] - (len(means) - 1) / 2) / len(means)
    centred = np.nan_to_num(means - _compute_nanmean(means))
    slope = (time * centred).sum(axis=0) / (time**2).sum()
    return np.abs(slope), _compute_rms(centred - slope * time) / np.sqrt((time**2).sum())


def _estimate_unobserved_drift(logs: list[Floats]) -> Floats:
    """Return an allowance for drift on time scales longer than `logs`, for each channel.

    The variance of a mean of white noise is inversely proportional to its span. Excess variance
    of means over a quarter of the log indicates low-frequency drift, which in real sensors grows
    with the time scale. The allowance is capped at 1 standard deviation, to detect large jumps.
    """

    def compute_mean_variance(span: int) -> Floats:
        return _compute_nanmean(
            np.concatenate([compute_trailing_mean(log, span)[span - 1 :] for log in logs]) ** 2
        )

    def compute_excess_variance(long_span: int, short_span: int) -> Floats:
        return np.fmax(
            compute_mean_variance(long_span)
            - compute_mean_variance(short_span) * short_span / long_span,
            0.0,
        )

    quarter = max(map(len, logs)) // 4
    # Four quarters also differ by chance, so short-span means must show excess variance too.
    excess = np.sqrt(
        np.minimum(
            compute_excess_variance(quarter, quarter // 6), compute_excess_variance(SHORT_SPAN, 1)
        )
    )
    factor = _DRIFT_FACTOR * min(1.0, (_DRIFT_REFERENCE_ROWS / sum(map(len, logs))) ** 0.5)
    return np.minimum(factor * excess, 1.0)


def _compute_min_scales(drift: DriftCompensator, activity: Floats, drift_std: Floats) -> Floats:
    """Return the lower bound on the scale of each statistic of a log."""
    means = np.maximum(np.where(drift.free, _RANDOM_WALK_MIN_STD, _STATIONARY_MIN_STD), drift_std)
    steps = np.maximum(activity, 1e-3)
    return np.array([np.hypot(1, drift_std), means, means, steps, steps / LONG_SPAN**0.5])


def _compute_nanmean(values: Floats) -> Floats:
    """Like ``np.nanmean``, without its all-NaN warning, which no thread-local setting disables."""
    return np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0)


def _compute_nanquantile(values: Floats, quantile: float) -> Floats:
    has_values, quantiles = ~np.isnan(values).all(axis=0), np.full(values.shape[1], np.nan)
    if has_values.any():
        quantiles[has_values] = np.nanquantile(values[:, has_values], quantile, axis=0)
    return quantiles


def _compute_rms(values: Floats) -> Floats:
    return np.sqrt(_compute_nanmean(values**2))


def _compute_rms_difference(parts: list[Floats]) -> Floats:
    return np.nan_to_num(_compute_rms(np.concatenate([np.diff(part, axis=0) for part in parts])))


def _compute_block_means(values: Floats, length: int) -> Floats:
    return compute_trailing_mean(values, length, 1)[length - 1 :: length]
