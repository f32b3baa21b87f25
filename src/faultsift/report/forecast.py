"""The forecast report."""

from functools import partial

import numpy as np

from faultsift.forecasting.result import Forecast, format_reading
from faultsift.report.document import Report, render_report
from faultsift.report.figures import FULL_WIDTH, render_figure
from faultsift.report.time_plots import plot_backtest, plot_forecast
from faultsift.text import format_count

_MAX_TABLE_ROWS = 12
_METHOD_DESCRIPTIONS = {
    "last": "the naive (persistence) forecast",
    "smoothing": "exponential smoothing",
    "ar": "autoregression",
    "trend": "an average of linear and exponential trend curves",
    "svr": "support vector regression, untuned",
    "ga-svr": "support vector regression, tuned by a genetic algorithm",
}


def render_forecast_report(forecast: Forecast) -> Report:
    """Render the report for `forecast`."""
    steps = np.unique(np.linspace(1, len(forecast.forecast), _MAX_TABLE_ROWS).round().astype(int))
    paths = forecast.forecast, forecast.lower, forecast.upper
    return render_report(
        "forecast.html",
        "Forecast report",
        forecast=forecast,
        methods=_METHOD_DESCRIPTIONS,
        rows=[
            (step, *(format_reading(path[step - 1]) for path in paths)) for step in steps.tolist()
        ],
        forecast_figure=render_figure(
            "Readings and forecast", partial(plot_forecast, forecast=forecast), width=FULL_WIDTH
        ),
        backtest_figures=[
            render_figure(
                f"{format_count(n_steps, 'step')} ahead",
                partial(plot_backtest, forecast=forecast, farthest=n_steps > 1),
            )
            for n_steps in sorted({1, forecast.tested_steps})
            if forecast.backtest
        ],
    )
