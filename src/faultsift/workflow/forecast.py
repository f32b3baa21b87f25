"""The ``forecast`` command as a function."""

import os
from collections.abc import Mapping
from typing import Any, cast, get_args

from faultsift.checks import check_choice, check_float, check_integer
from faultsift.errors import InputError
from faultsift.files import PathLike, check_outputs
from faultsift.forecasting.readings import load_table, select_readings
from faultsift.forecasting.result import Direction, Forecast
from faultsift.forecasting.selection import forecast_readings
from faultsift.io.options import DEFAULT_ENCODING, ReadOptions
from faultsift.parallel import use_jobs

MAX_STEPS = 10_000
#: Only the latest ``max(_MAX_HISTORY_ROWS, _HISTORY_ROWS_PER_STEP * steps)`` rows are used.
_MAX_HISTORY_ROWS, _HISTORY_ROWS_PER_STEP = 2000, 10


def forecast(
    data: Any,
    column: str | int | None = None,
    steps: int = 10,
    *,
    limit: float | None = None,
    direction: str | None = None,
    level: float = 0.9,
    where: Mapping[str, object] | None = None,
    report: PathLike | None = None,
    budget: int = 100,
    seed: int = 0,
    jobs: int | None = None,
    encoding: str = DEFAULT_ENCODING,
    time_column: str | None = None,
    time_unit: str | None = None,
) -> Forecast:
    """Forecast a reading, with a prediction interval and the time until it reaches a limit.

    A GA-tuned SVR, an untuned one, autoregression, exponential smoothing, a trend curve and a
    naive forecast are backtested on the second half of the history. The method with the lowest
    error makes the forecast, and its errors give the interval. Fewer than 20 readings get the trend
    curve, without a backtest.

    Parameters
    ----------
    data : path, DataFrame, Series or array_like of shape (n_readings,)
        One row for each step in time.
    column : str or int, optional
        A name, a 1-based number or ``"last"``. Needed if there are several readings.
    steps : int
        The number of rows to forecast, up to 10,000.
    limit : float, optional
        A threshold, for `Forecast.crossing`.
    direction : {"above", "below"}, optional
        The alarm side of `limit`. By default, the side opposite to the start of the history.
    level : float
        Nominal coverage of the interval, from 0.5 to 0.99.
    where : dict, optional
        Use only the rows with these values in these columns, such as ``{"engine": 7}``.
    report : path, optional
        Output path of the HTML report.
    budget : int
        The number of hyperparameter candidates that the genetic algorithm evaluates.
    encoding, time_column, time_unit
        As for `read`.

    Raises
    ------
    InputError
        If the table cannot be read, or has fewer than 6 numbers in the column.

    Examples
    --------
    >>> result = forecast(range(0, 80, 2), steps=5, limit=83)
    >>> [round(value) for value in result.forecast], result.crossing.step
    ([80, 82, 84, 86, 88], 3)
    """
    steps = check_integer("steps", steps, 1, MAX_STEPS)
    level = check_float("level", level, 0.5, 0.99)
    budget, seed = check_integer("budget", budget, 1, 100_000), check_integer("seed", seed, 0)
    if limit is not None:
        limit = check_float("limit", limit, -1e100, 1e100)
    if direction is not None:
        check_choice("direction", direction, get_args(Direction))
        if limit is None:
            raise InputError("direction requires limit. Give a limit, or omit direction.")
    if not isinstance(where, Mapping | None):
        raise InputError(f"where must map columns to values, as in {{'engine': 7}}; got {where!r}.")
    check_outputs([report], [data] if isinstance(data, str | os.PathLike) else [])
    max_rows = max(_MAX_HISTORY_ROWS, _HISTORY_ROWS_PER_STEP * steps)
    options = ReadOptions(encoding=encoding, time_column=time_column, time_unit=time_unit)
    readings = select_readings(load_table(data, options), column, where or {}, max_rows)
    with use_jobs(jobs):
        result = forecast_readings(
            readings,
            steps,
            level=level,
            limit=limit,
            direction=cast(Direction | None, direction),
            budget=budget,
            seed=seed,
        )
    if report is not None:
        from faultsift.report.forecast import render_forecast_report

        render_forecast_report(result).save(report)
    return result
