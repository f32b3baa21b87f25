"""The analysis report: findings, severity and the plots that support them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from faultsift.analysis.results import Analysis, ChannelAnalysis, Finding
from faultsift.analysis.summary import count_skipped_reasons, format_speed, rank_finding
from faultsift.report import analysis_plots as plots
from faultsift.report.document import Report, has_simulated_paths, render_report
from faultsift.report.figures import FULL_WIDTH, RenderedFigure, render_figure

_STATUS_ORDER = ("fault", "suspected", "normal", "refused")
_MAX_DETAILED_RECORDINGS = 6
#: Channels without findings are plotted only if no channel has one.
_MAX_PLOTTED_CHANNELS = 3


@dataclass(frozen=True)
class _Details:
    analysis: Analysis
    #: The figures of each plotted channel.
    figures: dict[str, list[RenderedFigure]]


def rank_analyses(analyses: Sequence[Analysis]) -> list[int]:
    """Return the indices of `analyses`, most urgent first."""

    def get_urgency(index: int) -> tuple[float, ...]:
        analysis = analyses[index]
        severity = rank_finding(analysis.findings[0]) if analysis.findings else ()
        return -_STATUS_ORDER.index(analysis.status), *severity, analysis.velocity_rms_mm_s or 0

    return sorted(range(len(analyses)), key=get_urgency, reverse=True)


def render_analysis_report(analyses: Sequence[Analysis]) -> Report:
    """Render the report. Plots are drawn for the most urgent analyses that have spectra."""
    ranked = [analyses[index] for index in rank_analyses(analyses)]
    return render_report(
        "analysis.html",
        "Analysis report",
        simulated=has_simulated_paths(analysis.file for analysis in analyses),
        analyses=ranked,
        statuses=Counter(analysis.status for analysis in ranked),
        details=[_render_details(analysis) for analysis in ranked[:_MAX_DETAILED_RECORDINGS]],
        skipped_reasons=count_skipped_reasons(analyses),
        format_speed=format_speed,
    )


def _render_details(analysis: Analysis) -> _Details:
    channels = {channel.name: channel for channel in analysis.channels if channel.spectra}
    names = [finding.channel for finding in analysis.findings if finding.channel in channels]
    names = names or [name for name, channel in channels.items() if channel.state == "running"][:1]
    figures = {
        name: _render_channel(analysis, channels[name])
        for name in list(dict.fromkeys(names or channels))[:_MAX_PLOTTED_CHANNELS]
    }
    return _Details(analysis, figures)


def _render_channel(analysis: Analysis, channel: ChannelAnalysis) -> list[RenderedFigure]:
    spectra, speed = channel.spectra, analysis.speed
    assert spectra
    findings = [finding for finding in analysis.findings if finding.channel == channel.name]
    resampling = " Resampled to the mean speed." if speed and not speed.is_constant else ""
    figures = []
    for band_hz, curve in spectra.envelopes.items():
        shown = [finding for finding in findings if finding.band_hz == band_hz]
        figures.append(
            render_figure(
                f"Envelope spectrum of {band_hz[0]:,.0f} to {band_hz[1]:,.0f} Hz",
                partial(plots.plot_envelope_findings, curve=curve, spectra=spectra, findings=shown),
                caption=_describe_marks(shown) + resampling,
                width=FULL_WIDTH,
            )
        )
    tones = [finding for finding in findings if finding.spectrum == "spectrum"]
    spectrum_figure = render_figure(
        "Velocity spectrum" if channel.velocity_rms_mm_s is not None else "Spectrum",
        partial(plots.plot_low_orders, spectra=spectra, findings=tones),
        caption=(_describe_marks(tones) if tones else "") + resampling,
        width=FULL_WIDTH,
        height=2.8,
    )
    is_tone_first = bool(findings) and findings[0].spectrum == "spectrum"
    figures.insert(0 if is_tone_first else len(figures), spectrum_figure)
    low_hz, high_hz = spectra.kurtogram.best_band_hz
    partial_findings = [finding for finding in findings if analysis.format_span(finding)]
    draw_waveform = partial(
        plots.plot_finding_spans, curve=spectra.waveform, findings=partial_findings
    )
    draw_detail = partial(plots.plot_finding_spans, curve=spectra.waveform_detail)
    figures += [
        render_figure("Waveform, in detail", draw_detail, width=FULL_WIDTH, height=1.9),
        render_figure("Waveform", draw_waveform, height=2.6),
        render_figure(
            "Kurtogram",
            partial(plots.plot_kurtogram, kurtogram=spectra.kurtogram),
            caption=f"The most impulsive band, outlined, is {low_hz:,.0f} to {high_hz:,.0f} Hz.",
            height=2.4,
        ),
    ]
    if speed and not speed.is_constant:
        figures.append(render_figure("Speed", partial(plots.plot_speed, speed=speed), height=2.6))
    if spectra.order_map:
        draw = partial(plots.plot_order_map, order_map=spectra.order_map)
        caption = "What follows the shaft is a horizontal line."
        figures.append(
            render_figure("Order map of the envelope", draw, caption=caption, height=2.4)
        )
    return figures


def _describe_marks(findings: Sequence[Finding]) -> str:
    if not findings:
        return "Dotted lines mark where defects would show."
    has_sidebands = any(finding.sidebands_hz for finding in findings)
    return f"Triangles mark harmonics{', and circles sidebands' if has_sidebands else ''}."
