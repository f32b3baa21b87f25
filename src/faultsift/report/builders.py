"""Report builders that read the recordings behind a result, and then render it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from faultsift.data import Recording
from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.diagnoser.matching import match_recording
from faultsift.diagnoser.verdict import Verdict
from faultsift.errors import InputError
from faultsift.features.extractor import SignalFeatureExtractor
from faultsift.io.inputs import RecordingSource
from faultsift.parallel import limit_blas_threads
from faultsift.report.comparison import render_comparison_report
from faultsift.report.data import SignalExcerpt
from faultsift.report.diagnosis import (
    MAX_PLOTTED_VERDICTS,
    rank_by_urgency,
    render_diagnosis_report,
    render_verdict_report,
)
from faultsift.report.document import Report
from faultsift.report.signal_excerpt import extract_excerpt
from faultsift.report.training import render_training_report
from faultsift.training.comparison_result import RecipeResult
from faultsift.training.fit import TrainingRun


def build_training_report(training: TrainingRun) -> Report:
    """Return the report for `training`, with plots of its training data."""
    from faultsift.report.training_data import collect_report_data

    with limit_blas_threads():
        data = collect_report_data(training.model, training.recipe, training.dataset)
    return render_training_report(training.model, data)


def build_diagnosis_report(
    model: Diagnoser, verdicts: Sequence[Verdict], sources: Sequence[RecordingSource | None]
) -> Report:
    """Return the report for `verdicts`. The `sources` of the most urgent are read again."""
    plottable = [
        index for index in rank_by_urgency(verdicts, model.healthy) if verdicts[index].timeline
    ]
    excerpts = {
        index: _extract_verdict_excerpt(model, verdicts[index], sources[index])
        for index in plottable[:MAX_PLOTTED_VERDICTS]
    }
    return render_diagnosis_report(model, verdicts, excerpts)


def build_verdict_report(
    model: Diagnoser, verdict: Verdict, source: RecordingSource | None = None
) -> Report:
    """Return the report for one `verdict`, with plots of `source`. Thread-safe."""
    return render_verdict_report(model, verdict, _extract_verdict_excerpt(model, verdict, source))


def build_comparison_report(results: Sequence[RecipeResult]) -> Report:
    """Return the report for `results`, which are sorted best first."""
    return render_comparison_report(results)


def _extract_verdict_excerpt(
    model: Diagnoser, verdict: Verdict, source: RecordingSource | None
) -> SignalExcerpt | None:
    """Extract from the longest segment with the verdict's label, on the first fast channel."""
    extractor = model.layout
    if source is None or not verdict.timeline or not isinstance(extractor, SignalFeatureExtractor):
        return None
    longest = max(
        verdict.timeline,
        key=lambda segment: (segment.label == verdict.label, segment.stop - segment.start),
    )
    channel_index = min(
        (step.is_for_slow_channels, channel_index)
        for channel_index, step, _ in extractor.iter_steps()
    )[1]
    with suppress(InputError):
        recording = match_recording(
            source if isinstance(source, Recording) else source.read(), extractor
        )
        recording = replace(recording, rpm=verdict.rpm or recording.rpm)
        return extract_excerpt(recording, channel_index, (longest.start + longest.stop) / 2)
    return None
