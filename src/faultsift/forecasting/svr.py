"""Support vector regression forecaster, with hyperparameters tuned by a genetic algorithm."""

from dataclasses import dataclass
from typing import NamedTuple, Self, cast

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.forecasting.series import Series, compute_rms
from faultsift.models.fitted.svm import SupportVectorRegressor
from faultsift.models.svm import SVR
from faultsift.optimize import Integer, Log, minimize
from faultsift.parallel import parallel_map

#: Steps up to this one have a direct SVR each. Later steps are forecast recursively.
_MAX_DIRECT_STEPS = 12
#: Maximum training rows of one SVR, which bounds its fit time for any series length.
_MAX_TRAINING_ROWS = 400
_POPULATION_SIZE = 20


class SvrParams(NamedTuple):
    """Hyperparameters for standardised values. The defaults are those of the untuned SVR."""

    C: float = 1.0
    gamma: float = 0.2
    epsilon: float = 0.1
    lags: int = 5


@dataclass(frozen=True, eq=False)
class _StepRegressor:
    """Direct forecaster of one step: the mean of the lags plus a change predicted by an SVR.

    An RBF kernel decays to zero far from the training rows, so an SVR of raw readings cannot
    extrapolate. The inputs here are the lags minus their mean, which is invariant to a trend, and
    the mean itself clipped to its training range.
    """

    regressor: SupportVectorRegressor
    drift: float
    scale: float

    def apply(self, lags: Floats, inputs: Floats) -> Floats:
        return lags.mean(axis=1) + self.drift + self.scale * self.regressor.apply(inputs)[:, 0]


@dataclass(frozen=True, eq=False)
class _LagScaler:
    low: float
    high: float
    scale: float

    @classmethod
    def from_lags(cls, lags: Floats) -> Self:
        levels = lags.mean(axis=1, keepdims=True)
        return cls(levels.min(), levels.max(), compute_rms(lags - levels) or 1.0)

    def apply(self, lags: Floats) -> Floats:
        levels = lags.mean(axis=1, keepdims=True)
        position = (levels.clip(self.low, self.high) - self.low) / (self.high - self.low or 1.0)
        return np.hstack([(lags - levels) / self.scale, 4 * position])


@dataclass(frozen=True, eq=False)
class SvrForecaster:
    """One SVR for each forecast step, on the last `params.lags` readings."""

    params: SvrParams
    scaling: _LagScaler
    steps: tuple[_StepRegressor, ...]

    @classmethod
    def fit(cls, series: Series, params: SvrParams, steps: Indices) -> Self:
        """Fit an SVR for each of `steps`. `predict` requires those of `get_direct_steps`."""
        origins = series.select_origins(params.lags - 1, len(series) - 1, _MAX_TRAINING_ROWS)
        lags = series.get_lags(origins if origins.size else np.zeros(1, np.intp), params.lags)
        scaling = _LagScaler.from_lags(lags)
        inputs = scaling.apply(lags)
        changes = series.get_targets(origins, steps) - lags.mean(axis=1, keepdims=True)

        def fit_step(change: Floats) -> _StepRegressor:
            is_observed = ~np.isnan(change)
            rows, change = (
                (inputs[is_observed], change[is_observed])
                if is_observed.any()
                else (inputs[:1], _ZERO_CHANGE)
            )
            drift, scale = float(change.mean()), float(change.std())
            model = SVR(params.C, gamma=params.gamma, epsilon=params.epsilon)
            model.fit(rows, (change - drift) / (scale or 1.0))
            return _StepRegressor(cast(SupportVectorRegressor, model.fitted_), drift, scale)

        return cls(params, scaling, tuple(parallel_map(fit_step, changes.T)))

    def predict(self, series: Series, origins: Indices, n_steps: int) -> Floats:
        lags, blocks = series.get_lags(origins, self.params.lags), []
        for _ in range(0, n_steps, len(self.steps)):
            inputs = self.scaling.apply(lags)
            blocks.append(np.column_stack([step.apply(lags, inputs) for step in self.steps]))
            lags = np.hstack([lags, blocks[-1]])[:, -self.params.lags :]
        return np.hstack(blocks)[:, :n_steps]

    def get_params(self) -> dict[str, float]:
        return self.params._asdict()


#: The target of a step that missing values leave without a training row.
_ZERO_CHANGE = np.zeros(1)


def get_direct_steps(series: Series, n_steps: int) -> Indices:
    """Return the steps that have a direct SVR."""
    return np.arange(1, min(n_steps, _MAX_DIRECT_STEPS, max(1, len(series) // 6)) + 1)


def get_default_params(series: Series) -> SvrParams:
    """Return the default hyperparameters, with fewer lags if `series` is short."""
    return SvrParams(lags=min(SvrParams().lags, series.get_max_lags()))


def tune_params(series: Series, n_steps: int, budget: int, seed: int) -> SvrParams:
    """Return the hyperparameters with the lowest error on the last quarter of `series`.

    The error is the RMSRE, or the RMSE for readings that come near zero, at the first and the
    last direct step.
    """
    training_series = series.head(len(series) * 3 // 4)
    steps = np.unique(get_direct_steps(series, n_steps)[[0, -1]])
    origins = series.select_origins(len(training_series) - 1, len(series) - 1, _MAX_TRAINING_ROWS)
    y_true = series.get_targets(origins, steps)
    denominator = y_true if series.is_bounded_away_from_zero() else 1.0

    def compute_error(point: np.ndarray) -> float:
        fitted = SvrForecaster.fit(training_series, _decode_params(point), steps)
        return compute_rms((fitted.predict(series, origins, len(steps)) - y_true) / denominator)

    bounds = [Log(0.01, 100), Log(1e-3, 10), Log(1e-4, 0.2), Integer(1, series.get_max_lags())]
    result = minimize(
        lambda points: parallel_map(compute_error, points),
        bounds,
        "ga",
        budget,
        seed,
        population=_POPULATION_SIZE,
        batch=True,
        stage="Tuning the SVR",
    )
    if result.stopped == "interrupt":
        raise KeyboardInterrupt
    return _decode_params(result.x)


def _decode_params(point: np.ndarray) -> SvrParams:
    return SvrParams(float(point[0]), float(point[1]), float(point[2]), int(point[3]))
