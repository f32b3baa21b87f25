"""Baseline forecasters: naive (persistence), exponential smoothing, autoregression and trend."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.forecasting.series import Series, compute_rms
from faultsift.forecasting.trend import TrendPosterior
from faultsift.jit import jit_kernel


class Forecaster(Protocol):
    """A fitted forecasting method."""

    def predict(self, series: Series, origins: Indices, n_steps: int) -> Floats:
        """Return (n_origins, n_steps) forecasts, each from the readings up to its origin."""

    def get_params(self) -> dict[str, float]:
        """Return the fitted hyperparameters."""


class NaiveForecaster:
    """Persistence forecast: every step equals the last reading."""

    def predict(self, series: Series, origins: Indices, n_steps: int) -> Floats:
        return np.repeat(series.get_lags(origins, 1), n_steps, axis=1)

    def get_params(self) -> dict[str, float]:
        return {}


@dataclass(frozen=True)
class HoltSmoothing:
    """Holt's exponential smoothing of a level and, unless `beta` is 0, a slope.

    It detects a slow trend under more noise than an autoregression with `MAX_LAGS` lags.
    """

    alpha: float
    beta: float
    #: Intercept and slope of the initial trend line.
    start: float
    slope: float

    @classmethod
    def fit(cls, series: Series, n_steps: int) -> Self:
        """Select `alpha` and `beta` by the in-sample RMSE up to `n_steps` ahead."""
        origins = series.select_origins(len(series) // 5, len(series) - 1, 300)
        steps = np.unique(np.linspace(1, min(n_steps, len(series) // 4), 4).astype(np.intp))
        y_true = series.get_targets(origins, steps)
        candidates = [
            cls._from_weights(series, alpha, beta)
            for alpha in np.geomspace(1, 4 / len(series), 12).tolist()
            for beta in (0.0, alpha / 32, alpha / 8, alpha / 2)
        ]
        return min(
            candidates,
            key=lambda candidate: compute_rms(
                candidate._predict_steps(series, origins, steps) - y_true
            ),
        )

    @classmethod
    def _from_weights(cls, series: Series, alpha: float, beta: float) -> Self:
        # The initial line uses the first fifth only, because `fit` scores the origins after it.
        initial_values = series.values[: max(2, len(series) // 5)]
        time = np.arange(len(initial_values)) - (len(initial_values) - 1) / 2
        slope = float(time @ (initial_values - initial_values[0]) / (time @ time)) if beta else 0.0
        return cls(alpha, beta, float(initial_values.mean() + slope * time[0]), slope)

    def predict(self, series: Series, origins: Indices, n_steps: int) -> Floats:
        return self._predict_steps(series, origins, np.arange(1, n_steps + 1))

    def get_params(self) -> dict[str, float]:
        return {"alpha": self.alpha, "beta": self.beta}

    def _predict_steps(self, series: Series, origins: Indices, steps: Indices) -> Floats:
        alpha, gain = self.alpha, self.alpha * self.beta
        offsets = series.values - self.start - self.slope * np.arange(len(series))
        innovations = _compute_holt_errors(offsets, alpha, gain)
        levels = series.values - (1 - alpha) * innovations
        slopes = self.slope + gain * np.cumsum(innovations)
        return levels[origins, None] + slopes[origins, None] * steps


@jit_kernel()
def _compute_holt_errors(values: Floats, alpha: float, gain: float) -> Floats:
    """Return the one-step errors of Holt's recursions, from a level and a slope of 0.

    `scipy.signal.lfilter` could compute them, but its import takes longer than a forecast.
    """
    errors, level, slope = values.copy(), 0.0, 0.0
    for index in range(len(values)):
        errors[index] -= level + slope
        level += slope + alpha * errors[index]
        slope += gain * errors[index]
    return errors


@dataclass(frozen=True, eq=False)
class Autoregression:
    """``y[t] = c + sum(a[j] * y[t - j])`` by least squares, of the order with the lowest AIC."""

    mean: float
    intercept: float
    #: Oldest lag first.
    coefficients: Floats

    @classmethod
    def fit(cls, series: Series) -> Self:
        """Fit each order to the same targets, and return the model with the lowest AIC."""
        max_order, mean = series.get_max_lags(), float(series.values.mean())
        rows = series.select_origins(max_order, len(series), len(series))
        fits = [(np.inf, cls(mean, 0.0, np.ones(1)))]
        lags, targets = series.get_lags(rows - 1, max_order) - mean, series.values[rows] - mean
        if scale := compute_rms(targets):
            for order in range(1, min(max_order, len(rows) // 3) + 1):
                design = np.column_stack([np.full(len(rows), scale), lags[:, -order:]])
                solution = np.linalg.lstsq(design, targets, rcond=1e-10)[0]
                relative_residual = max(compute_rms(design @ solution - targets) / scale, 1e-9)
                aic = 2 * len(rows) * np.log(relative_residual) + 2 * order
                fits.append((aic, cls(mean, scale * solution[0], solution[1:])))
        return min(fits, key=lambda fit: fit[0])[1]

    def predict(self, series: Series, origins: Indices, n_steps: int) -> Floats:
        order = len(self.coefficients)
        path = np.empty((len(origins), order + n_steps))
        path[:, :order] = series.get_lags(origins, order) - self.mean
        # Without a bound, a non-stationary fit overflows for large `n_steps`.
        bound = 1e6 * np.abs(path[:, :order]).max(axis=1) + 1e6 * abs(self.intercept)
        for step in range(n_steps):
            value = self.intercept + path[:, step : step + order] @ self.coefficients
            path[:, order + step] = value.clip(-bound, bound)
        return path[:, order:] + self.mean

    def get_params(self) -> dict[str, float]:
        return {"lags": len(self.coefficients)}


class TrendForecaster:
    """The posterior median of `TrendPosterior`, refitted at every origin."""

    def predict(self, series: Series, origins: Indices, n_steps: int) -> Floats:
        steps = np.arange(1.0, n_steps + 1)
        # A median needs far fewer samples and a coarser grid than the bounds of an interval.
        posteriors = (
            TrendPosterior.fit(
                *series.head(origin + 1).get_observations(), n_samples=100, n_refinements=0
            )
            for origin in origins
        )
        return np.array([posterior.predict(steps) for posterior in posteriors]).reshape(-1, n_steps)

    def get_params(self) -> dict[str, float]:
        return {}
