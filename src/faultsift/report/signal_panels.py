"""The row of waveform, spectrum and envelope spectrum plots for one recording."""

from dataclasses import dataclass
from functools import partial

from faultsift.report.data import SignalExcerpt
from faultsift.report.figures import (
    FULL_WIDTH,
    PlotFunction,
    RenderedFigure,
    render_figure,
    render_panel,
)
from faultsift.report.signal_plots import plot_envelope_spectrum, plot_spectrum, plot_waveform


@dataclass(frozen=True)
class SignalPanels:
    """An excerpt and its rendered figures."""

    excerpt: SignalExcerpt
    figures: list[RenderedFigure]


def render_signal_panels(excerpt: SignalExcerpt) -> SignalPanels:
    """Render the waveform of `excerpt`, and its spectra if it has them."""
    unit, rpm, orders = excerpt.physical_unit, excerpt.rpm, excerpt.orders
    waveform = partial(plot_waveform, x=excerpt.samples, rate_hz=excerpt.rate_hz, unit=unit)
    if not ((spectrum := excerpt.spectrum) and (envelope := excerpt.envelope)):
        return SignalPanels(
            excerpt, [render_figure("Waveform", waveform, width=FULL_WIDTH, height=1.9)]
        )
    plots: dict[str, PlotFunction] = {
        "Waveform": waveform,
        "Spectrum": lambda axes: plot_spectrum(axes, *spectrum, unit=unit, rpm=rpm, orders=orders),
        "Envelope spectrum": lambda axes: plot_envelope_spectrum(
            axes, *envelope, rpm=rpm, orders=orders
        ),
    }
    return SignalPanels(excerpt, [render_panel(title, draw) for title, draw in plots.items()])
