"""Time-series plots: a recording's timeline, anomaly scores, forecasts and backtests."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullLocator
from numpy.typing import ArrayLike

from faultsift.diagnoser.verdict import Verdict
from faultsift.errors import InputError
from faultsift.forecasting.result import Forecast
from faultsift.report.style import (
    BLUE,
    GREY,
    VERMILION,
    add_legend,
    check_array,
    escape_label,
    find_extrema_indices,
    get_line_style,
    label_rows,
)

#: Long lines are decimated to the minimum and maximum of this many bins.
_BIN_COUNT = 700
#: Anomaly scores are clipped to this range for the logarithmic axis.
_MIN_SCORE, _MAX_SCORE = 0.01, 1e4


def plot_timeline(axes: Axes, verdict: Verdict) -> Axes:
    """Plot the predicted label of each segment of a recording, with one row per label."""
    if not (segments := verdict.timeline):
        raise InputError(f"{verdict.file} has no timeline: only a diagnosed recording has one.")
    labels = list(dict.fromkeys(segment.label for segment in segments))
    end = segments[-1].stop
    for row, label in enumerate(labels):
        spans = [(segment.start, segment.stop) for segment in segments if segment.label == label]
        _draw_spans(axes, np.array(spans), end / _BIN_COUNT, (row - 0.3, 0.6), color=BLUE)
    label_rows(axes, labels, 18)
    axes.set(xlabel="Time (s)", xlim=(0, end))
    return axes


def plot_alarm_level(
    axes: Axes,
    levels: ArrayLike,
    positions: ArrayLike | None = None,
    *,
    label: str = "Row",
    faulty: ArrayLike | None = None,
) -> Axes:
    """Plot a healthy-only model's anomaly scores `levels`. The alarm threshold is 1.

    `positions` are the x values, by default 1, 2, ..., and `label` is the x axis label. Scores
    where the boolean mask `faulty` is true are shaded.
    """
    scores = np.clip(check_array("levels", levels), _MIN_SCORE, _MAX_SCORE)
    x = (
        np.arange(1.0, len(scores) + 1)
        if positions is None
        else check_array("positions", positions)
    )
    if faulty is not None and len(fault_positions := x[np.asarray(faulty, bool)]):
        half_step = np.ptp(x) / max(len(x) - 1, 1) / 2
        spans, transform = (
            fault_positions[:, None] + [-half_step, half_step],
            axes.get_xaxis_transform(),
        )
        fault_style = {
            "color": VERMILION,
            "alpha": 0.15,
            "transform": transform,
            "label": "true fault",
        }
        _draw_spans(axes, spans, max(np.ptp(x) / _BIN_COUNT, half_step), (0, 1), **fault_style)
    indices = find_extrema_indices(scores, _BIN_COUNT)
    axes.plot(x[indices], scores[indices], color=BLUE, linewidth=0.9, label="score")
    axes.axhline(1, color=VERMILION, linestyle="--", linewidth=1.1, label="alarm threshold")
    axes.set(xlabel=escape_label(label, 60), ylabel="Score (× alarm threshold)", yscale="log")
    axes.set_ylim(min(0.09, 0.8 * np.nanmin(scores)), max(11, 1.3 * np.nanmax(scores)))
    axes.yaxis.set(
        major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_locator=NullLocator()
    )
    axes.margins(x=0)
    add_legend(axes)
    return axes


def plot_forecast(axes: Axes, forecast: Forecast) -> Axes:
    """Plot the latest readings, the forecast with its interval, and the limit."""
    n_steps = len(forecast.forecast)
    history = np.array(forecast.history, float)[-max(6 * n_steps, 100) :]
    indices = find_extrema_indices(history, _BIN_COUNT)
    axes.plot(
        indices - len(history) + 1, history[indices], color=GREY, linewidth=1, label="readings"
    )
    steps = np.unique(np.linspace(0, n_steps, _BIN_COUNT).astype(int))
    predicted, low, high = (
        np.r_[history[-1], path][steps]
        for path in (forecast.forecast, forecast.lower, forecast.upper)
    )
    axes.plot(steps, predicted, color=BLUE, linewidth=2, label="forecast")
    name = f"{forecast.level * 100:g}% interval"
    axes.fill_between(steps, low, high, color=BLUE, alpha=0.18, linewidth=0, label=name)
    if crossing := forecast.crossing:
        axes.axhline(crossing.limit, color=VERMILION, linestyle="--", linewidth=1.1, label="limit")
    return _format_forecast_axes(axes, forecast)


def plot_backtest(axes: Axes, forecast: Forecast, *, farthest: bool = False) -> Axes:
    """Plot observed values and each method's 1-step forecasts (`tested_steps` with `farthest`)."""
    history = np.array(forecast.history, float)
    targets = np.array(forecast.origins) + (forecast.tested_steps if farthest else 1)
    observed_count = np.count_nonzero(targets < len(history))
    indices = np.unique(np.linspace(0, observed_count - 1, _BIN_COUNT // 2).astype(int))
    steps = targets[indices] - len(history) + 1
    axes.plot(
        steps, history[targets[indices]], color=GREY, linewidth=3, alpha=0.4, label="readings"
    )
    for index, result in enumerate(forecast.backtest):
        values = np.array(result.farthest if farthest else result.nearest)[indices]
        width, zorder = (0.8, 2) if index else (1.6, 3)
        axes.plot(
            steps,
            values,
            **get_line_style(index),
            linewidth=width,
            zorder=zorder,
            label=result.method,
        )
    return _format_forecast_axes(axes, forecast)


def _format_forecast_axes(axes: Axes, forecast: Forecast) -> Axes:
    step_suffix = f" ({forecast.step_seconds:.4g} s each)" if forecast.step_seconds else ""
    axes.set(
        xlabel=f"Steps from the last reading{step_suffix}", ylabel=escape_label(forecast.column, 32)
    )
    axes.margins(x=0)
    add_legend(axes)
    return axes


def _draw_spans(
    axes: Axes, spans: np.ndarray, resolution: float, y_range: tuple[float, float], **style: Any
) -> None:
    """Fill the (n, 2) `spans`, merging and widening them to at least `resolution`."""
    breaks = np.flatnonzero(spans[1:, 0] - spans[:-1, 1] > resolution)
    starts, stops = spans[np.r_[0, breaks + 1], 0], spans[np.r_[breaks, -1], 1]
    bars = list(zip(starts, np.maximum(stops - starts, resolution), strict=True))
    axes.broken_barh(bars, y_range, linewidth=0, **style)
