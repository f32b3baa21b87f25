"""Plots of a comparison's sweeps, conditions, repeats and tuning curves."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from faultsift.report.style import add_legend, escape_label, get_line_style, get_marker_style
from faultsift.training.comparison_result import RecipeResult
from faultsift.training.sweep import format_value

#: More lines in one plot cannot be told apart.
MAX_SERIES = 14
_MAX_TICK_LABELS = 24


def plot_sweep(axes: Axes, series: Mapping[str, Sequence[RecipeResult]], key: str) -> Axes:
    """Plot the mean score against the evenly spaced values of `key`, with its 95% interval."""
    values = {
        format_value(result.sweep[key]): result.sweep[key]
        for results in series.values()
        for result in results
    }
    labels = sorted(values, key=lambda label: _get_sort_key(values[label]))
    points = {
        name: {format_value(result.sweep[key]): result for result in results}
        for name, results in series.items()
    }
    is_numeric = all(type(value) in (int, float) for value in values.values())
    return _plot_intervals(axes, points, labels, key, connect=is_numeric)


def plot_conditions(axes: Axes, series: Mapping[str, Sequence[RecipeResult]]) -> Axes:
    """Plot the mean score for each combination of condition values, with its 95% interval."""
    points = {
        name: {", ".join(result.conditions.values()): result for result in results}
        for name, results in series.items()
    }
    labels = list(dict.fromkeys(chain.from_iterable(points.values())))
    condition_names = next(iter(series.values()))[0].conditions
    return _plot_intervals(axes, points, labels, ", ".join(condition_names), connect=False)


def plot_repeats(axes: Axes, results: Mapping[str, RecipeResult]) -> Axes:
    """Plot each result's balanced accuracy in each repeat."""
    for index, (name, result) in enumerate(results.items()):
        style = get_marker_style(index) | get_line_style(index)
        x = np.arange(1, len(result.scores) + 1) + _compute_offset(index, len(results))
        axes.plot(x, result.scores, **style, ms=4, linewidth=0.8, label=escape_label(name, 48))
    axes.set(xlabel="Repeat")
    axes.xaxis.set_major_locator(MaxNLocator(10, integer=True))
    return _format_score_axis(axes)


def plot_tuning_curves(axes: Axes, curves: Mapping[str, Mapping[str, Sequence[float]]]) -> Axes:
    """Overlay the `RecipeResult.convergence` of several results, whose budgets may differ."""
    for index, (name, curve) in enumerate(curves.items()):
        style, label = get_line_style(index), escape_label(name, 48)
        axes.step(curve["evaluations"], curve["error"], where="post", **style, lw=1.4, label=label)
    axes.set(xlabel="Evaluations", ylabel="Inner cross-validated error")
    add_legend(axes)
    return axes


def _plot_intervals(
    axes: Axes,
    points: Mapping[str, Mapping[str, RecipeResult]],
    labels: Sequence[str],
    axis_label: str,
    *,
    connect: bool,
) -> Axes:
    """Plot each series of `points`, whose results are keyed by the tick `labels`."""
    for index, (name, by_label) in enumerate(points.items()):
        positions = [position for position, label in enumerate(labels) if label in by_label]
        results = [by_label[labels[position]] for position in positions]
        x = np.array(positions) + _compute_offset(index, len(points))
        style = get_marker_style(index)
        style["linestyle"] = "-" if connect else "none"
        intervals = [result.average_repeats().interval or (np.nan,) * 2 for result in results]
        axes.vlines(x, *np.array(intervals).T, color=style["color"], alpha=0.3, linewidth=3)
        means = [result.mean for result in results]
        axes.plot(x, means, **style, ms=4.5, linewidth=1.2, label=escape_label(name, 48))
    step = -(-len(labels) // _MAX_TICK_LABELS)
    ticks = [escape_label(label, 20) for label in labels[::step]]
    axes.set_xticks(range(0, len(labels), step), ticks)
    width_characters = 12 * axes.bbox.width / axes.figure.dpi
    if len(ticks) * (max(map(len, ticks)) + 1) > width_characters:
        axes.tick_params(axis="x", labelrotation=90)
    axes.set(xlabel=escape_label(axis_label, 60), xlim=(-0.5, len(labels) - 0.5))
    return _format_score_axis(axes)


def _compute_offset(index: int, series_count: int) -> float:
    """Return the horizontal offset that keeps equal scores of different series visible."""
    return min(0.1 * series_count, 0.4) * ((index + 0.5) / series_count - 0.5)


def _get_sort_key(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (np.inf, format_value(value))


def _format_score_axis(axes: Axes) -> Axes:
    axes.set(ylabel="Balanced accuracy")
    # A minimum range of 10 points keeps a negligible difference from filling the plot.
    bottom, top = axes.get_ylim()
    top = min(top, 1.0 + 0.03 * (top - bottom))
    axes.set_ylim(min(bottom, max(top - 0.1, 0.0)), top)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    add_legend(axes)
    return axes
