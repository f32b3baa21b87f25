"""The diagnosis report, for a list of verdicts or a single verdict."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.diagnoser.verdict import Verdict, group_verdict_runs
from faultsift.report.data import SignalExcerpt
from faultsift.report.document import Report, has_simulated_paths, render_report
from faultsift.report.figures import FULL_WIDTH, RenderedFigure, render_figure
from faultsift.report.formatting import truncate_middle
from faultsift.report.signal_panels import SignalPanels, render_signal_panels
from faultsift.report.time_plots import plot_alarm_level, plot_timeline

#: Maximum number of verdicts whose signals are plotted.
MAX_PLOTTED_VERDICTS = 8
_MAX_PLOTTED_LOGS = 6


@dataclass(frozen=True)
class VerdictFigures:
    """A verdict with its rendered figures."""

    verdict: Verdict
    panels: SignalPanels | None
    timeline: RenderedFigure | None


def rank_by_urgency(verdicts: Sequence[Verdict], healthy: str | None) -> list[int]:
    """Return indices ordered as faults, unknown, refused, healthy. Labels are interleaved."""
    label_counts: Counter[tuple[str, str | None]] = Counter()
    keys = []
    for verdict in verdicts:
        label_counts[verdict.status, verdict.label] += 1
        rank = {"ok": 3 * (verdict.label == healthy), "unknown": 1, "refused": 2}[verdict.status]
        keys.append((rank, label_counts[verdict.status, verdict.label]))
    return sorted(range(len(verdicts)), key=keys.__getitem__)


def render_diagnosis_report(
    model: Diagnoser | None,
    verdicts: Sequence[Verdict],
    excerpts: Mapping[int, SignalExcerpt | None],
) -> Report:
    """Render the report. `excerpts` maps the indices of the verdicts to plot to their signals."""
    healthy = model.healthy if model else None
    diagnosed = [verdict for verdict in verdicts if verdict.status != "refused"]
    named_verdicts = list(group_verdict_runs(verdicts))
    order = rank_by_urgency([verdict for _, verdict in named_verdicts], healthy)
    return render_report(
        "diagnosis.html",
        "Diagnosis report",
        model=model,
        healthy=healthy,
        simulated=has_simulated_paths(verdict.file for verdict in verdicts),
        is_anomaly_detector=bool(diagnosed) and not diagnosed[0].probabilities,
        noun="row" if verdicts[0].row else "recording",
        total=len(verdicts),
        statuses=Counter(verdict.status for verdict in verdicts),
        labels=Counter(verdict.label for verdict in verdicts if verdict.status == "ok"),
        named_verdicts=[named_verdicts[index] for index in order],
        verdict_figures=[
            _render_verdict_figures(verdicts[index], excerpt) for index, excerpt in excerpts.items()
        ],
        log_figures=_render_log_scores(diagnosed),
    )


def render_verdict_report(
    model: Diagnoser | None, verdict: Verdict, excerpt: SignalExcerpt | None
) -> Report:
    """Render one `verdict` with the plots of `excerpt`."""
    healthy = model.healthy if model else None
    return render_report(
        "verdict.html",
        "Verdict",
        rendered=_render_verdict_figures(verdict, excerpt),
        healthy=healthy,
    )


def _render_verdict_figures(verdict: Verdict, excerpt: SignalExcerpt | None) -> VerdictFigures:
    return VerdictFigures(
        verdict, render_signal_panels(excerpt) if excerpt else None, _render_timeline(verdict)
    )


def _render_timeline(verdict: Verdict) -> RenderedFigure | None:
    segments = verdict.timeline
    if len(segments) < 2:
        return None
    if verdict.probabilities:
        n_lanes = len({segment.label for segment in segments})
        draw = partial(plot_timeline, verdict=verdict)
        return render_figure(
            "Predicted label by window", draw, width=FULL_WIDTH, height=0.8 + 0.24 * n_lanes
        )
    times = np.maximum.accumulate(np.ravel([(segment.start, segment.stop) for segment in segments]))
    levels = np.repeat([segment.novelty for segment in segments], 2)
    draw = partial(plot_alarm_level, levels=levels, positions=times, label="Time (s)")
    return render_figure("Maximum anomaly score by segment", draw, width=FULL_WIDTH, height=2.2)


def _render_log_scores(diagnosed: Sequence[Verdict]) -> list[RenderedFigure]:
    """Plot a healthy-only model's anomaly score against row number, one figure per table."""
    logs: dict[str, dict[int, float]] = {}
    for verdict in diagnosed:
        if verdict.row and verdict.novelty is not None and not verdict.probabilities:
            logs.setdefault(verdict.file, {})[verdict.row] = verdict.novelty
    return [
        render_figure(
            truncate_middle(file),
            partial(plot_alarm_level, levels=list(levels.values()), positions=list(levels)),
            width=FULL_WIDTH,
            height=2.6,
        )
        for file, levels in list(logs.items())[:_MAX_PLOTTED_LOGS]
    ]
