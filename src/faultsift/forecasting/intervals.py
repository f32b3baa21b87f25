"""Prediction intervals from backtest errors, and the steps at which they cross a limit."""

import numpy as np
from scipy.special import ndtri, stdtrit

from faultsift.data import Floats
from faultsift.forecasting.result import Crossing, Direction
from faultsift.forecasting.series import compute_rms


def compute_margins(errors: Floats, n_steps: int, level: float) -> tuple[Floats, Floats]:
    """Return the interval's margins below and above the forecast at each step.

    `errors` are forecasts minus observations. A method with a backtest bias, as under
    accelerating degradation, is assumed to keep it: the mean error is added to that side.
    """
    widths, n_tested = compute_half_widths(errors, n_steps, level), errors.shape[1]
    means = np.nansum(errors, axis=0) / np.maximum((~np.isnan(errors)).sum(axis=0), 1)
    means = np.append(means, means[-1] * np.arange(n_tested + 1, n_steps + 1) / n_tested)
    below, above = (widths + np.maximum.accumulate((sign * means).clip(0)) for sign in (1, -1))
    return below, above


def compute_half_widths(errors: Floats, n_steps: int, level: float) -> Floats:
    """Return the half width of the `level` prediction interval at each step.

    `errors` has a row for each origin, in time order, and a column for each tested step. Each
    step has a separate scale, and all steps pool their standardised errors. Errors of adjacent
    origins are correlated, so Student's t uses the effective sample size as degrees of freedom.
    Past the tested steps, the width grows at least with the square root of the step.
    """
    step_rmse = np.array([compute_rms(column) for column in errors.T])
    if not step_rmse.any():
        return np.zeros(n_steps)
    standardized_errors = errors / np.where(step_rmse > 0, step_rmse, np.nan)
    tail = (1 + level) / 2
    # The empirical quantile captures heavy tails, but is too small with few errors or with a
    # coarsely quantised sensor, so it can only widen the Student's t interval.
    factor = max(np.nanquantile(np.abs(standardized_errors), level) / ndtri(tail), 1.0)
    widths = step_rmse * factor * stdtrit(_compute_effective_sample_size(standardized_errors), tail)
    # A step without any observed target takes the width of the next scored step.
    scored_steps = np.flatnonzero(~np.isnan(errors).all(axis=0))
    widths[: scored_steps[-1]] = widths[
        scored_steps[scored_steps.searchsorted(np.arange(scored_steps[-1]))]
    ]
    widths = np.maximum.accumulate(widths)
    n_tested = len(widths)
    midpoint_width = widths[(n_tested - 1) // 2]
    exponent = np.clip(np.log2(widths[-1] / midpoint_width), 0.5, 1.5) if midpoint_width else 1.0
    extrapolated_widths = widths[-1] * (np.arange(n_tested + 1, n_steps + 1) / n_tested) ** exponent
    return np.concatenate([widths, extrapolated_widths])


def _compute_effective_sample_size(standardized_errors: Floats) -> Floats:
    """Return each step's effective sample size for a variance estimate, assuming AR(1) errors."""
    counts = (~np.isnan(standardized_errors)).sum(axis=0)
    autocorrelation = np.nansum(
        standardized_errors[1:] * standardized_errors[:-1], axis=0
    ) / np.maximum(counts - 1, 1)
    squared_autocorrelation = np.minimum(autocorrelation**2, 1.0)
    return np.maximum(counts * (1 - squared_autocorrelation) / (1 + squared_autocorrelation), 3.0)


def compute_random_walk_interval(
    times: Floats, values: Floats, steps: Floats, level: float
) -> tuple[Floats, Floats]:
    """Return the `level` prediction interval of a random walk with drift, `steps` ahead."""
    span, durations = times[-1] - times[0], np.diff(times)
    drift = (values[-1] - values[0]) / span
    degrees_of_freedom = len(durations) - 1
    variance = np.sum((np.diff(values) - drift * durations) ** 2 / durations) / degrees_of_freedom
    standard_errors = np.sqrt(variance * steps * (1 + steps / span))
    half_widths = stdtrit(degrees_of_freedom, (1 + level) / 2) * standard_errors
    center = values[-1] + drift * steps
    return center - half_widths, center + half_widths


def find_crossing(
    readings: Floats,
    forecast: Floats,
    bounds: tuple[Floats, Floats],
    limit: float,
    direction: Direction | None,
) -> Crossing:
    """Return the steps at which `forecast` and its lower and upper `bounds` reach `limit`.

    If `direction` is None, the side of `limit` on which `readings` start is the acceptable one.
    """
    if direction is None:
        start = np.median(readings[: max(5, len(readings) // 10)])
        direction = "above" if start <= limit else "below"
    sign = 1 if direction == "above" else -1

    def find_first_step(path: Floats) -> int | None:
        reached = np.flatnonzero(sign * (np.append(readings[-1], path) - limit) >= 0)
        return int(reached[0]) if reached.size else None

    far_bound, near_bound = bounds[::sign]
    return Crossing(
        limit,
        direction,
        find_first_step(forecast),
        find_first_step(near_bound),
        find_first_step(far_bound),
    )
