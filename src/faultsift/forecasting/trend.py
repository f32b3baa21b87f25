"""Trend extrapolation by Bayesian averaging of constant, linear and exponential curves.

Each curve is ``a + b * (exp(k * u) - 1) / k``, where ``u`` runs from -1 at the first time to 0 at
the last. A growth rate ``k`` of 0 is a line, a positive one accelerates and a negative one
saturates. For a fixed ``k`` the fit is a linear regression, so the posterior has a closed form on
a grid of rates.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from faultsift.data import Floats
from faultsift.forecasting.result import Direction

MIN_TREND_POINTS = 6
#: `estimate_time_to_limit` extrapolates up to this multiple of the history's time span.
MAX_EXTRAPOLATION = 3.0

#: The line and the saturating curves, and their prior probabilities. The line has a rate just
#: above 0, so that one formula serves all curves.
_FIXED_RATES, _FIXED_PRIORS = np.array([1e-6, -2, -5, -12]), np.array([0.2, 0.013, 0.013, 0.013])
#: The prior of accelerating curves: their total probability and log-normal distribution of rates.
_GROWTH_PRIOR, _MEDIAN_GROWTH_RATE, _LOG_GROWTH_RATE_SCALE = 0.76, 4.2, 0.8
_MIN_GROWTH_RATE, _MAX_GROWTH_RATE, _GRID_SIZE = 0.3, 60.0, 14
#: A curve must span at least this many points in the time constant ``1 / |k|``.
_MIN_POINTS_PER_TIME_CONSTANT = 3
#: Bounds ``k * u``, so that a distant extrapolation stays finite.
_MAX_EXPONENT = 12.0


@dataclass(frozen=True)
class TimeToLimit:
    """Durations after the last time: 0 if the limit is reached, ``None`` if it is out of range."""

    #: The posterior median.
    expected: float | None
    earliest: float | None
    latest: float | None


@dataclass(frozen=True, eq=False)
class TrendPosterior:
    """Samples of the trend curve. Each array has one value for each sample."""

    #: The duration of the history, which is the unit of ``u``.
    span: float
    growth_rates: Floats
    #: The value of the curve at the last time, and its derivative there with respect to ``u``.
    intercepts: Floats
    slopes: Floats
    #: One draw of the measurement noise.
    noise: Floats

    @classmethod
    def fit(
        cls,
        times: Floats,
        values: Floats,
        *,
        allow_constant: bool = True,
        n_samples: int = 1000,
        n_refinements: int = 2,
    ) -> Self:
        """Sample the posterior, given 3 or more finite `values` at ascending `times`.

        Autocorrelated residuals reduce the effective sample size. `n_samples` must be even.
        The result is deterministic.
        """
        span, n_points = float(times[-1] - times[0]), len(times)
        positions = (times - times[-1]) / span
        mean = values[0] + (values - values[0]).mean()
        centered = values - mean
        max_rate = min(_MAX_GROWTH_RATE, n_points / _MIN_POINTS_PER_TIME_CONSTANT)
        grid = np.geomspace(_MIN_GROWTH_RATE, max_rate, _GRID_SIZE)
        # With little noise the posterior is narrower than the grid, so refine it at the best rate.
        for _ in range(n_refinements):
            best = int(_fit_curves(grid, positions, centered).squared_errors.argmin())
            neighbors = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
            grid = np.union1d(grid, np.linspace(*neighbors, _GRID_SIZE))
        log_grid = np.log(grid / _MEDIAN_GROWTH_RATE)
        densities = np.exp(-((log_grid / _LOG_GROWTH_RATE_SCALE) ** 2) / 2) * np.gradient(log_grid)
        is_resolved = np.abs(_FIXED_RATES) <= max_rate
        rates = np.append(_FIXED_RATES[is_resolved], grid)
        priors = np.append(_FIXED_PRIORS[is_resolved], _GROWTH_PRIOR * densities / densities.sum())
        slopes, basis_means, basis_squares, residuals, squared_errors = _fit_curves(
            rates, positions, centered
        )
        n_effective = _estimate_effective_size(residuals[squared_errors.argmin()])

        total_squares = centered @ centered
        unexplained = np.maximum(squared_errors / (total_squares or 1.0), 1e-20)
        log_weights = np.log(priors / priors.sum()) - (n_effective - 1) / 2 * np.log(unexplained)
        # The constant curve has one parameter less, which BIC rewards by half of log(n).
        constant_weight = np.log(n_effective) / 2 if allow_constant else -np.inf
        log_weights = np.append(log_weights, constant_weight)
        cumulative = np.cumsum(np.exp(log_weights - log_weights.max()))
        curves = cumulative.searchsorted((np.arange(n_samples) + 0.5) / n_samples * cumulative[-1])
        rates, slopes = np.append(rates, rates[0]), np.append(slopes, 0.0)
        basis_means, basis_squares = np.append(basis_means, 0.0), np.append(basis_squares, np.inf)
        squared_errors = np.append(squared_errors, total_squares)

        # Adjacent samples are antithetic pairs, so the median of a single curve is its estimate.
        rng, n_pairs = np.random.default_rng(0), n_samples // 2
        normal = np.repeat(rng.standard_normal((3, n_pairs)), 2, axis=1) * np.tile([1, -1], n_pairs)
        chi_squares = np.repeat(rng.chisquare(n_effective - 2, n_pairs), 2)
        sigmas = np.sqrt(squared_errors[curves] * n_effective / n_points / chi_squares)
        standard_errors = sigmas * np.sqrt(n_points / n_effective)
        slope_samples = slopes[curves] + normal[0] * standard_errors / basis_squares[curves] ** 0.5
        mean_samples = mean + normal[1] * standard_errors / np.sqrt(n_points)
        intercepts = mean_samples - slope_samples * basis_means[curves]
        return cls(span, rates[curves], intercepts, slope_samples, normal[2] * sigmas)

    def predict(self, durations: Floats) -> Floats:
        """Return the median of the curves at `durations` after the last time."""
        return np.median(self._evaluate_curves(durations), axis=1)

    def predict_interval(self, durations: Floats, level: float) -> tuple[Floats, Floats]:
        """Return the `level` prediction interval of a reading at `durations` after the last."""
        readings = self._evaluate_curves(durations) + self.noise
        lower, upper = np.quantile(readings, [(1 - level) / 2, (1 + level) / 2], axis=1)
        return lower, upper

    def _evaluate_curves(self, durations: Floats) -> Floats:
        basis = _evaluate_basis(self.growth_rates, durations[:, None] / self.span)
        return self.intercepts + self.slopes * basis

    def compute_crossing_times(self, limit: float) -> Floats:
        """Return the duration until each sampled curve rises to `limit`; infinity for never."""
        distances = limit - self.intercepts
        with np.errstate(divide="ignore", invalid="ignore"):
            durations = np.log1p(self.growth_rates * distances / self.slopes) / self.growth_rates
        durations = np.where((self.slopes > 0) & ~np.isnan(durations), durations, np.inf)
        return np.where(distances <= 0, 0.0, durations * self.span)


def estimate_time_to_limit(
    times: ArrayLike,
    values: ArrayLike,
    limit: float,
    direction: Direction = "above",
    level: float = 0.9,
) -> TimeToLimit:
    """Return the duration after the last of `times` until the trend of `values` reaches `limit`.

    `times` may be unsorted and unevenly spaced, and NaN is ignored. A duration is ``None`` beyond
    `MAX_EXTRAPOLATION` times the span of `times`, or with fewer than `MIN_TREND_POINTS` times.

    Examples
    --------
    >>> round(estimate_time_to_limit(range(10), range(0, 20, 2), limit=30).expected, 3)
    6.0
    """
    times, values = np.asarray(times, float), np.asarray(values, float)
    rows = np.flatnonzero(np.isfinite(times) & np.isfinite(values))
    rows = rows[times[rows].argsort(kind="stable")]
    if np.count_nonzero(np.diff(times[rows])) + 1 < MIN_TREND_POINTS:
        return TimeToLimit(None, None, None)
    sign = 1 if direction == "above" else -1
    posterior = TrendPosterior.fit(times[rows], sign * values[rows])
    durations = np.sort(posterior.compute_crossing_times(sign * limit))
    ranks = (np.array([1, 1 - level, 1 + level]) / 2 * (len(durations) - 1)).round().astype(int)
    max_duration = MAX_EXTRAPOLATION * posterior.span
    return TimeToLimit(
        *(time if time <= max_duration else None for time in durations[ranks].tolist())
    )


class _CurveFits(NamedTuple):
    """Least-squares fits, with an entry for each growth rate."""

    slopes: Floats
    #: The mean of the basis function, and its sum of squares about that mean.
    basis_means: Floats
    basis_squares: Floats
    residuals: Floats
    squared_errors: Floats


def _fit_curves(rates: Floats, positions: Floats, centered_values: Floats) -> _CurveFits:
    basis = _evaluate_basis(rates[:, None], positions)
    basis_means = basis.mean(axis=1)
    basis -= basis_means[:, None]
    basis_squares = np.vecdot(basis, basis)
    slopes = basis @ centered_values / basis_squares
    residuals = centered_values - slopes[:, None] * basis
    return _CurveFits(
        slopes, basis_means, basis_squares, residuals, np.vecdot(residuals, residuals)
    )


def _evaluate_basis(rates: Floats, positions: Floats) -> Floats:
    return np.expm1(np.minimum(rates * positions, _MAX_EXPONENT)) / rates


def _estimate_effective_size(residuals: Floats) -> float:
    """Return the sample size of independent errors equivalent to AR(1) `residuals`, at least 5."""
    autocorrelation = max(
        float(residuals[1:] @ residuals[:-1] / (residuals @ residuals or 1.0)), 0.0
    )
    return max(len(residuals) * (1 - autocorrelation) / (1 + autocorrelation), 5.0)
