"""Rolling-origin backtest of every forecasting method on the second half of a series."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from faultsift import progress
from faultsift.data import Floats, Indices
from faultsift.errors import InputError
from faultsift.forecasting.baselines import (
    Autoregression,
    Forecaster,
    HoltSmoothing,
    NaiveForecaster,
    TrendForecaster,
)
from faultsift.forecasting.series import Series
from faultsift.forecasting.svr import (
    SvrForecaster,
    get_default_params,
    get_direct_steps,
    tune_params,
)
from faultsift.parallel import limit_blas_threads

#: Number of times that each method is refitted during the backtest.
_REFIT_COUNT = 4
#: The origin count decreases with the step count, to keep their product near `_MAX_FORECASTS`.
_MIN_ORIGINS, _MAX_ORIGINS, _MAX_FORECASTS = 40, 500, 100_000


class MethodForecasts(NamedTuple):
    """Backtest forecasts and the final forecast of one method."""

    #: Shape (n_origins, n_tested_steps).
    past: Floats
    #: Shape (n_steps,): from the last reading, by a model fitted to the entire series.
    future: Floats
    params: dict[str, float]


@dataclass(frozen=True, eq=False)
class Backtest:
    """Forecasts from each origin, and their targets."""

    origins: Indices
    #: Shape (n_origins, n_tested_steps); NaN for a missing value, and past the last reading.
    y_true: Floats
    #: Keyed by method name, simplest method first.
    forecasts: dict[str, MethodForecasts]


def run_backtest(series: Series, n_steps: int, budget: int, seed: int) -> Backtest:
    """Tune on the first half of `series`, then forecast from origins in the second half.

    A forecast, with its model, scaling and hyperparameters, uses only readings up to its origin.
    """
    observed_rows = np.flatnonzero(~np.isnan(series.observed))
    tuning_series = series.head(observed_rows[len(observed_rows) // 2])
    n_tested_steps = min(n_steps, (len(series) - len(tuning_series)) // 2)
    n_origins = min(max(_MAX_FORECASTS // n_tested_steps, _MIN_ORIGINS), _MAX_ORIGINS)
    origins = series.select_origins(len(tuning_series), len(series) - 1, n_origins)
    y_true = series.get_targets(origins, np.arange(1, n_tested_steps + 1))
    if np.isnan(y_true).all():
        raise InputError(
            f"The column is mostly empty: no reading has another within {n_tested_steps} rows, so "
            "no forecast can be backtested. Increase steps, or remove the empty rows."
        )
    forecasts = {}
    with warnings.catch_warnings(), limit_blas_threads():
        # A fit that did not converge is scored by its forecast errors like any other.
        warnings.simplefilter("ignore", ConvergenceWarning)
        default_params, tuned_params = (
            get_default_params(tuning_series),
            tune_params(tuning_series, n_steps, budget, seed),
        )
        steps = get_direct_steps(tuning_series, n_steps)
        methods: dict[str, Callable[[Series], Forecaster]] = {
            "last": lambda _: NaiveForecaster(),
            "smoothing": lambda history: HoltSmoothing.fit(history, n_steps),
            "ar": Autoregression.fit,
            "trend": lambda _: TrendForecaster(),
            "svr": lambda history: SvrForecaster.fit(history, default_params, steps),
            "ga-svr": lambda history: SvrForecaster.fit(history, tuned_params, steps),
        }
        for name, fit in methods.items():
            past = [
                fit(series.head(block[0] + 1)).predict(series, block, n_tested_steps)
                for block in np.array_split(origins, _REFIT_COUNT)
            ]
            final_model = fit(series)
            [future] = final_model.predict(series, np.array([len(series) - 1]), n_steps)
            forecasts[name] = MethodForecasts(np.vstack(past), future, final_model.get_params())
            progress.report_progress("Backtest", len(forecasts), len(methods))
    return Backtest(origins, y_true, forecasts)
