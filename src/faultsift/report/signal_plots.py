"""Signal plots: waveform, spectrum, envelope spectrum and decomposition modes."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from faultsift.checks import check_positive
from faultsift.data import FaultOrders, Floats
from faultsift.report.style import (
    BLUE,
    GREY,
    check_array,
    escape_label,
    find_extrema_indices,
    get_color,
    label_rows,
)

#: Lines are decimated to the minimum and maximum of this many bins per inch.
_BINS_PER_INCH = 90
#: Upper x limit of the envelope spectrum. It is extended to include higher fault orders.
_MAX_ENVELOPE_ORDER, _MAX_ENVELOPE_HZ = 12.0, 500.0
_HARMONIC_COUNT = 3


def plot_waveform(axes: Axes, x: ArrayLike, rate_hz: float, *, unit: str | None = None) -> Axes:
    """Plot the samples `x` against time. `unit` is their physical unit, such as ``g``."""
    samples = check_array("x", x)
    seconds = np.arange(len(samples)) / check_positive("rate_hz", rate_hz)
    in_seconds = seconds[-1] >= 1
    _plot_line(axes, seconds if in_seconds else 1000 * seconds, samples)
    axes.set(
        xlabel=f"Time ({'s' if in_seconds else 'ms'})", ylabel=f"Signal ({_format_unit(unit)})"
    )
    return axes


def plot_spectrum(
    axes: Axes,
    frequencies_hz: ArrayLike,
    amplitudes: ArrayLike,
    *,
    unit: str | None = None,
    rpm: float | None = None,
    orders: FaultOrders | None = None,
) -> Axes:
    """Plot an `amplitude_spectrum` in dB. With `rpm`, mark the shaft and gear mesh frequencies."""
    hz, magnitudes = (
        check_array("frequencies_hz", frequencies_hz),
        check_array("amplitudes", amplitudes),
    )
    levels = 20 * np.log10(np.maximum(magnitudes, 1e-6 * magnitudes.max() or 1.0))
    scale, name = (1e-3, "kHz") if hz[-1] >= 2000 else (1.0, "Hz")
    _plot_line(axes, hz * scale, levels, include_minima=False)
    level_unit = f"dB re 1 {escape_label(unit, 8)}" if unit else "dB"
    axes.set(xlabel=f"Frequency ({name})", ylabel=f"Amplitude ({level_unit})")
    if rpm:
        markers = {"1×": 1.0} | ({"mesh": orders.mesh} if orders and orders.mesh else {})
        _draw_markers(axes, {name: order * rpm / 60 * scale for name, order in markers.items()})
    return axes


def plot_envelope_spectrum(
    axes: Axes,
    frequencies_hz: ArrayLike,
    amplitudes: ArrayLike,
    *,
    rpm: float | None = None,
    orders: FaultOrders | None = None,
) -> Axes:
    """Plot the low frequencies of an `envelope_spectrum`: with `rpm`, by order, marking `orders`.

    Thinner markers are harmonics. The y limit is at least 10 times the median, so that the noise
    floor is not mistaken for peaks.
    """
    hz, magnitudes = (
        check_array("frequencies_hz", frequencies_hz),
        check_array("amplitudes", amplitudes),
    )
    markers = _get_bearing_markers(orders) if rpm else {}
    positions = hz / (check_positive("rpm", rpm) / 60) if rpm else hz
    x_max = (
        max(_MAX_ENVELOPE_ORDER, 2.2 * max(markers.values(), default=0))
        if rpm
        else _MAX_ENVELOPE_HZ
    )
    visible = slice(max(np.searchsorted(positions, x_max), 16))
    modulation = 100 * magnitudes[visible]
    _plot_line(axes, positions[visible], modulation, color="#1B2531")
    axes.set(
        xlabel="Order (× shaft speed)" if rpm else "Frequency (Hz)",
        ylabel="Modulation (%)",
        ylim=(0, max(1.08 * modulation.max(), 10 * np.median(modulation)) or 1),
    )
    if rpm:
        _draw_markers(axes, {"1×": 1.0} | markers, _HARMONIC_COUNT)
    return axes


def plot_modes(axes: Axes, modes: ArrayLike, rate_hz: float) -> Axes:
    """Plot `modes`, whose last row is the residue. Each row is scaled independently."""
    rows = check_array("modes", modes, 2)
    times = 1000 * np.arange(rows.shape[1]) / check_positive("rate_hz", rate_hz)
    for index, row in enumerate(rows - rows.mean(axis=1, keepdims=True)):
        _plot_line(axes, times, index - 0.45 * row / (np.abs(row).max() or 1.0))
    label_rows(axes, [*(f"Mode {number}" for number in range(1, len(rows))), "Residue"])
    axes.set(xlabel="Time (ms)")
    return axes


def plot_mode_correlations(axes: Axes, correlations: ArrayLike, count: int = 5) -> Axes:
    """Plot each mode's correlation with the signal. The `count` strongest have filled bars."""
    values = check_array("correlations", correlations)
    is_selected = np.argsort(np.argsort(-np.abs(values), kind="stable")) < count
    colors = [BLUE if selected else "white" for selected in is_selected]
    axes.barh(range(len(values)), values, 0.6, color=colors, edgecolor=BLUE)
    label_rows(axes, [f"Mode {index + 1}" for index in range(len(values))])
    axes.set(xlabel="Correlation with the signal (Pearson)", xlim=(min(values.min(), 0), 1))
    return axes


def _plot_line(
    axes: Axes, x: Floats, y: Floats, *, include_minima: bool = True, color: str = BLUE
) -> None:
    width_inches = axes.bbox.width / axes.figure.dpi
    visible = find_extrema_indices(
        y, max(int(_BINS_PER_INCH * width_inches), 100), include_minima=include_minima
    )
    axes.plot(x[visible], y[visible], color=color, linewidth=0.6)
    axes.set_xlim(x[0], x[-1] if len(x) > 1 else None)


def _get_bearing_markers(orders: FaultOrders | None) -> dict[str, float]:
    derived = (orders or FaultOrders()).with_derived_orders()
    markers = {
        "outer": derived.bpfo,
        "inner": derived.bpfi,
        "ball": derived.bsf and 2 * derived.bsf,
    }
    return {name: order for name, order in (markers | {"cage": derived.ftf}).items() if order}


def _draw_markers(axes: Axes, positions: dict[str, float], harmonics: int = 1) -> None:
    """Draw labelled vertical lines. A label that would overlap another moves to a second row."""
    x_max, transform = axes.get_xlim()[1], axes.get_xaxis_transform()
    character_width = 0.065 * x_max * axes.figure.dpi / axes.bbox.width
    row_ends = [-np.inf, -np.inf]
    axes.grid(False, axis="x")
    for name, position in sorted(positions.items(), key=lambda pair: pair[1]):
        if position > x_max:
            continue
        color = GREY if name == "1×" else get_color(list(positions).index(name))
        multiples = position * np.arange(1, (1 if name in ("1×", "cage") else harmonics) + 1)
        multiples = multiples[multiples <= x_max]
        half_width = character_width * (len(name) + 0.8) / 2
        row = 0 if position - half_width > row_ends[0] else int(np.argmin(row_ends))
        row_ends[row] = position + half_width
        lines = axes.vlines(
            multiples, 0, 1, transform=transform, colors=color, zorder=1, label=name
        )
        lines.set(linewidth=[3.5, *[1.8] * (len(multiples) - 1)], alpha=0.33)
        offset = (0, 2 + 8 * row)
        axes.annotate(
            name, (position, 1), offset, transform, "offset points", ha="center", fontsize=8
        )


def _format_unit(unit: str | None) -> str:
    return escape_label(unit, 10) if unit else "file's unit"
