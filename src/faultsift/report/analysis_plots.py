"""Plots of an analysis: spectra with their findings marked, the kurtogram and the speed."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from faultsift.analysis.results import ChannelSpectra, Curve, Finding, OrderMap
from faultsift.data import SpeedProfile
from faultsift.report.style import (
    BLUE,
    COLORS,
    GREY,
    VERMILION,
    add_legend,
    escape_label,
    find_extrema_indices,
)
from faultsift.signal.kurtogram import Kurtogram

_MAX_LINE_BINS = 900
_FAULT_ABBREVIATIONS = {
    "outer-race": "BPFO",
    "inner-race": "BPFI",
    "rolling-element": "2×BSF",
    "cage": "FTF",
}


def plot_envelope_findings(
    axes: Axes, curve: Curve, spectra: ChannelSpectra, findings: Sequence[Finding]
) -> Axes:
    """Plot an envelope spectrum with the expected fault frequencies and the findings' peaks."""
    _plot_spectrum(axes, curve, spectra.rpm, findings, "Level over noise floor (dB)", min_top=20)
    for fault, name in _FAULT_ABBREVIATIONS.items():
        frequency_hz = spectra.fault_frequencies_hz.get(fault)
        if frequency_hz and frequency_hz < curve.x[-1]:
            axes.axvline(frequency_hz, color=GREY, linestyle=":", linewidth=0.9, zorder=1)
            axes.annotate(
                name,
                (frequency_hz, 1),
                (-1, -2),
                xycoords=("data", "axes fraction"),
                textcoords="offset points",
                rotation=90,
                ha="right",
                va="top",
                fontsize=7.5,
                color=GREY,
            )
    return axes


def plot_low_orders(axes: Axes, spectra: ChannelSpectra, findings: Sequence[Finding]) -> Axes:
    """Plot the velocity spectrum, or that of the recorded quantity, with the findings' peaks."""
    unit = spectra.spectrum.unit
    label = f"Amplitude ({escape_label(unit, 10)})" if unit else "Amplitude"
    _plot_spectrum(axes, spectra.spectrum, spectra.rpm, findings, label)
    return axes


def plot_finding_spans(axes: Axes, curve: Curve, findings: Sequence[Finding] = ()) -> Axes:
    """Plot a waveform, and shade the span of each of `findings`."""
    indices = find_extrema_indices(curve.y, _MAX_LINE_BINS // 2)
    axes.plot(curve.x[indices], curve.y[indices], color=BLUE, linewidth=0.5)
    for finding, color in zip(findings, COLORS[1:], strict=False):
        axes.axvspan(finding.start_s, finding.end_s, color=color, alpha=0.15, label=finding.fault)
    if findings:
        add_legend(axes)
    label = f"Signal ({escape_label(curve.unit, 10)})" if curve.unit else "Signal"
    axes.set(xlabel="Time (s)", ylabel=label, xlim=curve.x[[0, -1]])
    return axes


def plot_kurtogram(axes: Axes, kurtogram: Kurtogram) -> Axes:
    """Plot the result of `compute_kurtogram`, with its best band outlined."""
    counts = kurtogram.band_counts
    image = axes.imshow(
        kurtogram.kurtosis,
        aspect="auto",
        interpolation="nearest",
        extent=(0, kurtogram.max_hz, len(counts) - 0.5, -0.5),
        cmap="Blues",
        vmin=0,
        vmax=max(kurtogram.max_kurtosis, 2),
    )
    low_hz, high_hz = kurtogram.best_band_hz
    row = counts.index(round(kurtogram.max_hz / (high_hz - low_hz)))
    axes.add_patch(
        Rectangle(
            (low_hz, row - 0.5), high_hz - low_hz, 1, fill=False, color=VERMILION, linewidth=1.5
        )
    )
    axes.set_yticks(range(0, len(counts), 2), [str(count) for count in counts[::2]])
    axes.set(xlabel="Frequency (Hz)", ylabel="Number of bands")
    axes.grid(False)
    axes.figure.colorbar(image, ax=axes, label="Kurtosis")
    return axes


def plot_speed(axes: Axes, speed: SpeedProfile) -> Axes:
    """Plot the shaft speed against time."""
    indices = find_extrema_indices(speed.rpms, _MAX_LINE_BINS // 2)
    axes.plot(speed.times_s[indices], speed.rpms[indices], color=BLUE, linewidth=1.3)
    axes.set(xlabel="Time (s)", ylabel="Speed (rpm)", xlim=speed.times_s[[0, -1]])
    return axes


def plot_order_map(axes: Axes, order_map: OrderMap) -> Axes:
    """Plot the level of each order against time."""
    mesh = axes.pcolormesh(
        order_map.times_s,
        order_map.orders,
        order_map.levels_db,
        cmap="Blues",
        vmin=3,
        vmax=max(order_map.levels_db.max(), 15),
        rasterized=True,
    )
    axes.set(xlabel="Time (s)", ylabel="Order")
    axes.grid(False)
    axes.figure.colorbar(mesh, ax=axes, label="dB")
    return axes


def _plot_spectrum(
    axes: Axes,
    curve: Curve,
    rpm: float | None,
    findings: Sequence[Finding],
    label: str,
    min_top: float = 0.0,
) -> None:
    axes.set(xlabel="Frequency (Hz)", ylabel=label)
    if len(curve.x) < 2:
        return
    indices = find_extrema_indices(curve.y, _MAX_LINE_BINS)
    axes.plot(curve.x[indices], curve.y[indices], color=BLUE, linewidth=0.6)
    top = 1.25 * max(curve.y.max(), min_top) or 1.0
    for finding, color in zip(findings, COLORS[1:], strict=False):
        name = f"{finding.fault}, {finding.frequency_hz:.1f} Hz"
        for frequencies_hz, marker, text in (
            (finding.harmonics_hz, "v", name),
            (finding.sidebands_hz, "o", None),
        ):
            heights = [_get_peak_height(curve, hz) + 0.04 * top for hz in frequencies_hz]
            size = 6 if text else 3.5
            axes.plot(frequencies_hz, heights, marker, color=color, markersize=size, label=text)
    axes.set(xlim=(0, curve.x[-1]), ylim=(0, top))
    if findings:
        axes.legend(loc="upper right", frameon=False, handletextpad=0.2, borderaxespad=0.2)
    if rpm:
        shaft_hz = rpm / 60
        orders = axes.secondary_xaxis(
            "top", (lambda hz: np.divide(hz, shaft_hz), lambda order: np.multiply(order, shaft_hz))
        )
        orders.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        orders.set_xlabel(f"Order (1× = {shaft_hz:.2f} Hz)")


def _get_peak_height(curve: Curve, frequency_hz: float) -> float:
    index = int(np.searchsorted(curve.x, frequency_hz))
    return float(curve.y[max(index - 3, 0) : index + 3].max(initial=0))
