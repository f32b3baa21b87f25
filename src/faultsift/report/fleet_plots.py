"""Plots of a unit's history: the trend of an indicator, and its spectra over time."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from faultsift.fleet.records import Time, Trend, Waterfall
from faultsift.report.style import (
    BLUE,
    COLORS,
    GREY,
    VERMILION,
    add_legend,
    escape_label,
    find_extrema_indices,
)

_AMBER = COLORS[4]
#: Longer trends are decimated to the minimum and maximum of this many bins.
_BIN_COUNT = 300
_MAX_MARKER_COUNT = 60
#: Values that span more than this ratio get a logarithmic axis.
_MAX_LINEAR_RATIO = 12
_DYNAMIC_RANGE_DB = 50
_MAX_COLUMN_COUNT = 170


def plot_trend(axes: Axes, trend: Trend, repair_times: Sequence[Time] = ()) -> Axes:
    """Plot an indicator with its baseline and thresholds, and a vertical line at each repair."""
    values = np.array(trend.values)
    indices = find_extrema_indices(values, _BIN_COUNT)
    times = _convert_times(trend.times)[indices]
    marker = "." if len(indices) <= _MAX_MARKER_COUNT else ""
    axes.plot(times, values[indices], color=BLUE, marker=marker, linewidth=1.2, zorder=3)
    for name, color, style in (
        ("baseline", GREY, ":"),
        ("warning", _AMBER, "--"),
        ("alarm", VERMILION, "-"),
    ):
        bounds = np.array(getattr(trend, name), dtype=float)[indices]
        if np.isfinite(bounds).any():
            axes.step(times, bounds, style, where="mid", color=color, linewidth=1.1, label=name)
    for index, time in enumerate(_convert_times(repair_times)):
        axes.axvline(time, color=COLORS[2], linewidth=1.1, label=None if index else "repair")
    if values.min() > 0 and values.max() > _MAX_LINEAR_RATIO * values.min():
        axes.set_yscale("log")
        is_wide = values.max() > 300 * values.min()
        axes.yaxis.set_major_locator(LogLocator(subs=(1,) if is_wide else (1, 3)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.yaxis.set_minor_locator(NullLocator())
    else:
        axes.set_ylim(bottom=0)
    if isinstance(trend.times[0], datetime):
        locator = AutoDateLocator(minticks=2, maxticks=6)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        axes.set_xlabel("Time")
    axes.set_ylabel(escape_label(trend.physical_unit or ""))
    if axes.get_legend_handles_labels()[0]:
        add_legend(axes)
    return axes


def plot_waterfall(axes: Axes, waterfall: Waterfall) -> Axes:
    """Plot spectra as the rows of an image, with the latest on top."""
    levels_db, frequencies_hz, times = (
        waterfall.levels_db,
        waterfall.frequencies_hz,
        waterfall.times,
    )
    # A browser drops columns that are narrower than a pixel, and a peak may be only one wide.
    bin_count = levels_db.shape[1]
    starts = np.linspace(0, bin_count, min(bin_count, _MAX_COLUMN_COUNT), endpoint=False)
    levels_db = np.maximum.reduceat(levels_db, starts.astype(int), axis=1)
    max_db = levels_db.max()
    image = axes.imshow(
        levels_db,
        aspect="auto",
        origin="lower",
        interpolation="none",
        cmap="Blues",
        extent=(0, frequencies_hz[-1] + frequencies_hz[0], -0.5, len(times) - 0.5),
        vmin=max(np.percentile(levels_db, 70), max_db - _DYNAMIC_RANGE_DB),
        # Without a minimum range, the scatter of noise would look like peaks.
        vmax=max(max_db, np.median(levels_db) + 15),
    )
    rows = np.unique(np.linspace(0, len(times) - 1, 4).round().astype(int))
    axes.set_yticks(rows, [_format_tick(times[row], times) for row in rows])
    axes.set_xlabel("Frequency (Hz)")
    axes.grid(False)
    colorbar = axes.figure.colorbar(image, ax=axes, fraction=0.04, pad=0.02)
    colorbar.set_label(escape_label(waterfall.unit_label))
    colorbar.ax.spines["outline"].set_visible(False)
    return axes


def _convert_times(times: Sequence[Time]) -> np.ndarray:
    """Return numbers as they are, and dates in their own local time."""
    return np.array(
        [
            np.datetime64(time.replace(tzinfo=None)) if isinstance(time, datetime) else time
            for time in times
        ]
    )


def _format_tick(time: Time, times: Sequence[Time]) -> str:
    if not isinstance(time, datetime):
        return f"{time:.6g}"
    span_days = np.ptp(_convert_times(times)) / np.timedelta64(1, "D")
    return f"{time:%d %b %H:%M}" if span_days < 4 else f"{time:%d %b %Y}"
