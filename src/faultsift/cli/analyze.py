"""``faultsift analyze``."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context

import faultsift
from faultsift.cli import options as o
from faultsift.cli.output import print_json, print_list, print_text, show_progress_bars

if TYPE_CHECKING:
    from faultsift.analysis import Analysis


@o.add_read_options(exclude=("label", "labels"))
def command(
    context: Context,
    inputs: Annotated[list[str], Argument(help="Files, directories or manifests.")],
    report: o.Report = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    as_json: o.AsJson = False,
) -> None:
    """Find bearing, shaft and gear faults and their severity, without training."""
    with show_progress_bars():
        analyses = faultsift.analyze(**o.get_forwarded_arguments(context))
    if as_json:
        print_json([analysis.to_dict() for analysis in analyses])
    else:
        print_analyses(analyses)


def print_analyses(analyses: Sequence[Analysis], *, with_skipped_checks: bool = True) -> None:
    """Print each analysis with its findings, and then each skipped check once."""
    from faultsift.analysis.summary import count_skipped_reasons, format_speed

    for analysis in analyses:
        name = f"{analysis.file} ({analysis.unit})" if analysis.unit else analysis.file
        lines = [f"{name}: {analysis.status.upper()}", analysis.reason]
        if len(analysis.findings) > 1:
            lines[1:] = [
                f"{finding.confidence.capitalize()} on channel {finding.channel!r}: "
                f"{finding.description}{analysis.format_span(finding)}."
                for finding in analysis.findings
            ]
        if analysis.is_running:
            lines.append(f"Speed {format_speed(analysis.speed)}.{_format_severity(analysis)}")
        print_text("\n    ".join([*lines, *(f"Warning: {text}" for text in analysis.warnings)]))
    print_text()
    if len(analyses) > 1:
        counts = Counter(analysis.status for analysis in analyses)
        print_text(", ".join(f"{count} {status}" for status, count in counts.most_common()) + ".\n")
    if with_skipped_checks:
        print_list("Skipped checks", count_skipped_reasons(analyses))


def _format_severity(analysis: Analysis) -> str:
    text = ""
    if analysis.findings:
        finding = analysis.findings[0]
        text += f" Amplitude {finding.amplitude:.3g} {finding.amplitude_unit or ''}".rstrip() + "."
    if analysis.velocity_rms_mm_s is not None:
        zone = f", ISO 20816-3 zone {analysis.iso_zone}" if analysis.iso_zone else ""
        text += f" Velocity {analysis.velocity_rms_mm_s:.3g} mm/s RMS{zone}."
    return text
