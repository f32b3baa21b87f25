"""Feature plots. `by_class` maps each class label to its rows of a feature table."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from faultsift.report.score_plots import label_matrix_axes
from faultsift.report.style import (
    BLUE,
    add_legend,
    check_array,
    escape_label,
    get_color,
    get_line_style,
    get_marker_style,
    label_rows,
)


def plot_separations(axes: Axes, separations: Mapping[str, float]) -> Axes:
    """Plot the between-class fraction of variance of each feature in `separations`."""
    axes.barh(range(len(separations)), list(separations.values()), 0.6, color=BLUE)
    label_rows(axes, list(separations), 34)
    axes.set(xlabel="Between-class variance", xlim=(0, 1), xticks=(0, 0.5, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return axes


def plot_feature_spread(axes: Axes, by_class: Mapping[str, ArrayLike], name: str) -> Axes:
    """Plot one feature by class: median, interquartile range and 5th to 95th percentile."""
    percentiles = np.array(
        [_compute_percentiles(values, (5, 25, 50, 75, 95), 1) for values in by_class.values()]
    ).T
    rows = range(len(by_class))
    axes.hlines(rows, percentiles[0], percentiles[4], color=BLUE, linewidth=1)
    axes.hlines(rows, percentiles[1], percentiles[3], color=BLUE, linewidth=7, alpha=0.45)
    axes.plot(percentiles[2], rows, **get_marker_style(0), markersize=4.5)
    label_rows(axes, list(by_class), 18)
    axes.set_xlabel(escape_label(name, 46))
    return axes


def plot_entropy_scales(
    axes: Axes, by_class: Mapping[str, ArrayLike], name: str = "Entropy"
) -> Axes:
    """Plot each class's median and interquartile range from arrays of (n_windows, n_scales)."""
    for index, (label, rows) in enumerate(by_class.items()):
        low, median, high = _compute_percentiles(rows, (25, 50, 75), 2)
        scales = np.arange(1, len(median) + 1)
        axes.fill_between(scales, low, high, color=get_color(index), alpha=0.12, linewidth=0)
        axes.plot(scales, median, **get_line_style(index), label=escape_label(label, 18))
    axes.set(xlabel="Scale (samples averaged)", ylabel=escape_label(name))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    add_legend(axes)
    return axes


def plot_band_energies(axes: Axes, by_class: Mapping[str, ArrayLike], rate_hz: float) -> Axes:
    """Plot each class's median percentage of energy from arrays of (n_windows, n_bands)."""
    for index, (label, rows) in enumerate(by_class.items()):
        [energies] = _compute_percentiles(rows, (50,), 2)
        edges = np.linspace(0, rate_hz / 2, len(energies) + 1)
        name = escape_label(label, 18)
        if len(energies) * len(by_class) > 56:  # Bars would be too thin, and repeat colours.
            axes.stairs(energies, edges, **get_line_style(index), linewidth=1.3, label=name)
        else:
            width = 0.8 * edges[1] / len(by_class)
            left_edges = edges[:-1] + 0.1 * edges[1] + index * width
            axes.bar(left_edges, energies, width, align="edge", color=get_color(index), label=name)
    axes.set(xlabel="Frequency (Hz)", ylabel="Relative energy (%)", xlim=(0, rate_hz / 2))
    axes.set_xticks(np.linspace(0, rate_hz / 2, 5))
    add_legend(axes)
    return axes


def plot_correlations(axes: Axes, matrix: ArrayLike, names: Sequence[str]) -> Axes:
    """Plot the Spearman correlation `matrix` of the columns `names` as a heat map."""
    values = check_array("matrix", matrix, 2)
    image = axes.imshow(values, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto", interpolation="none")
    label_matrix_axes(axes, names)
    bar = axes.figure.colorbar(image, ax=axes, label="Spearman's ρ", ticks=(-1, 0, 1), aspect=30)  # noqa: RUF001
    bar.ax.spines[:].set_visible(False)
    return axes


def plot_embedding(axes: Axes, by_class: Mapping[str, ArrayLike]) -> Axes:
    """Plot a 2-D embedding, such as that of `LargeVis`, from arrays of (n_rows, 2)."""
    for index, (label, rows) in enumerate(by_class.items()):
        points = check_array("each class", rows, 2)
        axes.plot(
            *points.T,
            **get_marker_style(index),
            ms=4,
            mew=0,
            alpha=0.8,
            label=escape_label(label, 18),
        )
    axes.set(xlabel="Embedding axis 1", ylabel="Embedding axis 2", xticks=[], yticks=[])
    add_legend(axes)
    return axes


def _compute_percentiles(rows: ArrayLike, percents: Sequence[float], n_dims: int) -> np.ndarray:
    """Return the percentiles of each column, ignoring NaN. An all-NaN column gives NaN."""
    values = check_array("each class", rows, n_dims)
    is_all_nan = np.isnan(values).all(axis=0)
    return np.where(
        is_all_nan, np.nan, np.nanpercentile(np.where(is_all_nan, 0, values), percents, axis=0)
    )
