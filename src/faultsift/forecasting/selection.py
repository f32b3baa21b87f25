"""Selection of the forecasting method by backtest error, and assembly of its `Forecast`."""

import numpy as np

from faultsift.data import Floats
from faultsift.forecasting.backtest import Backtest, run_backtest
from faultsift.forecasting.intervals import (
    compute_margins,
    compute_random_walk_interval,
    find_crossing,
)
from faultsift.forecasting.readings import Readings
from faultsift.forecasting.result import BacktestScore, Direction, Forecast
from faultsift.forecasting.series import Series, compute_rms
from faultsift.forecasting.trend import TrendPosterior

#: A shorter history is not backtested, and gets a trend forecast.
MIN_BACKTEST_READINGS = 20
#: The interval includes that of the trend if the trend's one-step error is within this factor of
#: the winner's. A backtest alone cannot show acceleration that is still too small to measure.
_MAX_TREND_ERROR_RATIO = 1.3


def forecast_readings(
    readings: Readings,
    n_steps: int,
    *,
    level: float,
    limit: float | None,
    direction: Direction | None,
    budget: int,
    seed: int,
) -> Forecast:
    """Forecast `n_steps` of `readings` with the method that has the lowest backtest error."""
    series = Series.from_readings(readings.values)
    is_relative = series.is_bounded_away_from_zero()
    scores: list[BacktestScore] = []
    if np.count_nonzero(~np.isnan(series.observed)) < MIN_BACKTEST_READINGS:
        future, lower, upper = _forecast_short_series(series, n_steps, level)
        origins, n_tested_steps = [], 0
        warnings = [
            f"A history of fewer than {MIN_BACKTEST_READINGS} readings cannot be backtested. The "
            "forecast extrapolates its trend, and the interval is wide and untested."
        ]
    else:
        backtest = run_backtest(series, n_steps, budget, seed)
        scores = [_score_method(backtest, method, is_relative) for method in backtest.forecasts]
        scores.sort(key=lambda score: score.rmsre or score.rmse)
        past, future, _ = backtest.forecasts[scores[0].method]
        errors = past - backtest.y_true
        below, above = compute_margins(errors, n_steps, level)
        lower, upper = future - below, future + above
        trend_errors = backtest.forecasts["trend"].past - backtest.y_true
        if compute_rms(trend_errors[:, 0]) <= _MAX_TREND_ERROR_RATIO * compute_rms(errors[:, 0]):
            # The constant curve would dominate until a degradation is significant.
            trend = TrendPosterior.fit(*series.get_observations(), allow_constant=False)
            trend_lower, trend_upper = trend.predict_interval(np.arange(1.0, n_steps + 1), level)
            lower, upper = np.minimum(lower, trend_lower), np.maximum(upper, trend_upper)
        origins, n_tested_steps = backtest.origins.tolist(), errors.shape[1]
        warnings = _check_backtest(errors, n_steps)
    if not np.ptp(series.values):
        warnings.append("The reading is constant. Check that its sensor works.")
    return Forecast(
        column=readings.column,
        history=tuple(None if np.isnan(value) else value for value in series.observed.tolist()),
        forecast=tuple(future.tolist()),
        lower=tuple(lower.tolist()),
        upper=tuple(upper.tolist()),
        level=level,
        winner=scores[0].method if scores else "trend",
        metric="rmsre" if is_relative else "rmse",
        backtest=tuple(scores),
        origins=tuple(origins),
        tested_steps=n_tested_steps,
        crossing=None
        if limit is None
        else find_crossing(series.values, future, (lower, upper), limit, direction),
        step_seconds=readings.step_seconds,
        warnings=(*readings.warnings, *warnings),
    )


def _forecast_short_series(
    series: Series, n_steps: int, level: float
) -> tuple[Floats, Floats, Floats]:
    """Return the trend forecast and its lower and upper bounds.

    So few readings cannot distinguish a trend with noise from a random walk with drift, so the
    interval contains the prediction intervals of both.
    """
    times, values = series.get_observations()
    steps = np.arange(1.0, n_steps + 1)
    trend = TrendPosterior.fit(times, values, allow_constant=False)
    trend_lower, trend_upper = trend.predict_interval(steps, level)
    walk_lower, walk_upper = compute_random_walk_interval(times, values, steps, level)
    return (
        trend.predict(steps),
        np.minimum(trend_lower, walk_lower),
        np.maximum(trend_upper, walk_upper),
    )


def _score_method(backtest: Backtest, method: str, is_relative: bool) -> BacktestScore:
    past, _, params = backtest.forecasts[method]
    errors = past - backtest.y_true
    return BacktestScore(
        method=method,
        rmse=compute_rms(errors),
        rmsre=compute_rms(errors / backtest.y_true) if is_relative else None,
        settings=params,
        nearest=tuple(past[:, 0].tolist()),
        farthest=tuple(past[:, -1].tolist()),
    )


def _check_backtest(errors: Floats, n_steps: int) -> list[str]:
    """Return a warning for each reason why `errors` may not represent the next `n_steps`."""
    warnings, n_tested_steps = [], errors.shape[1]
    if n_tested_steps < n_steps:
        warnings.append(
            f"The history is long enough to backtest {n_tested_steps} steps, and the interval "
            f"beyond that is extrapolated. Testing all {n_steps} requires {4 * n_steps} readings."
        )
    if compute_rms(errors[-5:, 0]) > 4 * compute_rms(errors[:-5, 0]):
        warnings.append(
            "The last 5 one-step errors are over 4 times the earlier ones. The process has "
            "changed, and the interval may be too narrow."
        )
    return warnings
