"""The verdict for one recording."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from faultsift import io
from faultsift.data import Recording
from faultsift.diagnoser.decision import DecisionModel
from faultsift.diagnoser.evidence import RecordingContext
from faultsift.diagnoser.matching import match_recording
from faultsift.diagnoser.measurement import MeasuredRecording, is_speed_required, measure_recording
from faultsift.diagnoser.physics_check import PhysicsCheck, format_finding
from faultsift.diagnoser.predictions import NOT_RUNNING, Predictions, Violation
from faultsift.diagnoser.predictors import Predictor
from faultsift.diagnoser.recording_reason import (
    ChannelContexts,
    describe_classes,
    describe_coverage,
    describe_features,
    describe_speed,
    describe_step_findings,
)
from faultsift.diagnoser.verdict import TimelineSegment, Verdict
from faultsift.errors import InputError, UnusableSignalError
from faultsift.features.extractor import SignalFeatureExtractor, WindowFeatures
from faultsift.parallel import limit_blas_threads


class RecordingPredictor(Predictor[SignalFeatureExtractor]):
    """Returns one verdict for a recording, aggregated over its windows."""

    is_tabular = False

    @cached_property
    def _feature_names(self) -> tuple[str, ...]:
        return self.extractor.names()

    @cached_property
    def _describe_features(self) -> Callable[[ChannelContexts], list[str]]:
        return lru_cache(maxsize=1)(partial(describe_features, self.extractor))

    def diagnose(self, data: Any, *, spectra: bool = False) -> Verdict:
        if isinstance(data, str | os.PathLike):
            data = io.read(data)
        elif not isinstance(data, Recording):
            raise InputError(
                f"data must be a Recording or its file, got {type(data).__name__}. Wrap samples "
                "as in Recording([Channel('vibration', samples, rate_hz)])."
            )
        identity: dict[str, Any] = {"unit": data.unit, "time": data.time}
        try:
            recording = match_recording(data, self.extractor)
            measured = measure_recording(recording, self.extractor, spectra=spectra)
        except UnusableSignalError as error:
            return self.make_refusal(data.name, str(error), **identity)
        windows, analysis = measured.windows, measured.analysis
        context = RecordingContext(
            [measured.evidence], windows.starts, windows.starts + windows.seconds
        )
        model = self.decision_model.select_unit(data.unit)
        with limit_blas_threads():
            cases = np.zeros(len(windows.values), dtype=np.intp)
            predictions = model.predict_checked(
                windows.values, cases, self._feature_names, self.classes, context
            )
        predictions = predictions.with_violations(self._check_input(recording, measured))
        sentences = self._explain_prediction(model, measured, predictions)
        violated = {violation.check for violation in predictions.get_violations(0)}
        if analysis and analysis.is_running and "assumed-speed" not in violated:
            sentences.append(describe_speed(analysis, data.rpm))
        if analysis and recording.orders and not data.orders:
            sentences.append("Taken from training, as none was given: the fault orders.")
        span_s = predictions.spans.get(0)
        timeline = self._build_timeline(windows, predictions)
        if span_s and measured.evidence and measured.evidence.span_s == span_s:
            novelty = float(predictions.novelty[0])
            segment = TimelineSegment(*span_s, self.classes[predictions.labels[0]], novelty)
            timeline = _overlay_segment(timeline, segment)
        return self._make_verdict(
            recording.name,
            predictions,
            0,
            " ".join(filter(None, [*sentences, *recording.problems])),
            vote_share=float(np.mean(predictions.row_labels == predictions.labels[0])),
            timeline=timeline,
            findings=measured.evidence.findings if measured.evidence else (),
            rpm=analysis.speed.rpm if analysis and analysis.speed else None,
            fault_start_s=span_s[0] if span_s else None,
            analysis=analysis,
            **identity,
        )

    def _check_input(
        self, recording: Recording, measured: MeasuredRecording
    ) -> Iterator[Violation]:
        """Yield a violation for each unverified assumption that the features rest on."""
        mask = np.ones(1, dtype=bool)
        if names := [channel.name for channel in recording.channels if channel.mixes_sensors]:
            mixed = f"The column {names[0]!r} mixes several sensors. Select one with --channel."
            yield Violation("mixed-sensors", mask, lambda _: mixed)
        is_confirmed = measured.evidence and measured.evidence.is_speed_confirmed
        if is_speed_required(self.extractor) and not (
            recording.rpm or recording.tacho or is_confirmed
        ):
            assumed = "The speed is taken from training, and is not confirmed. Give it with --rpm."
            yield Violation("assumed-speed", mask, lambda _: assumed)

    def _explain_prediction(
        self, model: DecisionModel, measured: MeasuredRecording, predictions: Predictions
    ) -> list[str]:
        """Return the sentences that support the label, and those on what it does not exclude."""
        evidence, windows = measured.evidence, measured.windows
        physics = next((check for check in model.checks if isinstance(check, PhysicsCheck)), None)
        label, is_ok = int(predictions.labels[0]), predictions.get_status(0) == "ok"
        violated = {violation.check for violation in predictions.get_violations(0)}
        if NOT_RUNNING in violated:
            return []
        findings = evidence.findings if evidence else ()
        if evidence and physics and (is_ok or "unexplained-finding" in violated):
            # A tolerated finding is no evidence for the label, and a violation names its own.
            findings = tuple(physics.find_supporting(evidence, label))
        sentences = [format_finding(finding, evidence) for finding in findings[:1] if evidence]
        values = windows.values
        if span_s := predictions.spans.get(0):
            is_inside = (windows.starts >= span_s[0]) & (windows.starts < span_s[1])
            if evidence and evidence.span_s == span_s and evidence.span_values is not None:
                values = evidence.span_values
            elif is_inside.any():
                values = values[is_inside]
            if not sentences:
                sentences.append(f"It shows from {span_s[0]:.3g} to {span_s[1]:.3g} s.")
        # Where the features measure what the analysis does, its findings say the same better.
        steps = [step for _, step, _ in self.extractor.iter_steps()]
        is_explained = violated or all(
            step.is_machine_invariant if findings else step.measures_bearing_faults
            for step in steps
        )
        if model.is_healthy_only or predictions.is_uncertain(0) or not is_explained:
            contexts = tuple(
                self.extractor.make_context(measured.recording, index) if spec.steps else None
                for index, spec in enumerate(self.extractor.inputs)
            )
            sentences += model.explain_predictions(
                predictions,
                model.select_representative_row(values, predictions),
                self._describe_features(contexts),
                self.classes,
            )
        if model.cites_step_findings:
            sentences.append(describe_step_findings(self.extractor, measured.recording, values))
        if measured.analysis and is_ok and not findings:
            sentences.append(describe_coverage(measured.analysis))
        if physics and self.healthy_index is None and physics.needs_finding.all():
            sentences.append(describe_classes(self.classes))
        return sentences

    def _build_timeline(
        self, windows: WindowFeatures, predictions: Predictions
    ) -> tuple[TimelineSegment, ...]:
        """Merge consecutive windows with one label, splitting at time discontinuities."""
        labels = predictions.row_labels
        follows_discontinuity = np.diff(windows.starts) > 1.01 * windows.seconds
        first_rows = np.flatnonzero(np.r_[True, (np.diff(labels) != 0) | follows_discontinuity])
        last_rows = np.r_[first_rows[1:], len(labels)] - 1
        segments = zip(
            windows.starts[first_rows].tolist(),
            (windows.starts[last_rows] + windows.seconds).tolist(),
            [self.classes[label] for label in labels[first_rows]],
            np.maximum.reduceat(predictions.row_novelty, first_rows).tolist(),
            strict=True,
        )
        return tuple(TimelineSegment(*fields) for fields in segments)


def _overlay_segment(
    timeline: tuple[TimelineSegment, ...], segment: TimelineSegment
) -> tuple[TimelineSegment, ...]:
    """Return `timeline` with `segment` in place of what it covers."""
    before = [
        replace(item, stop=min(item.stop, segment.start))
        for item in timeline
        if item.start < segment.start
    ]
    after = [
        replace(item, start=max(item.start, segment.stop))
        for item in timeline
        if item.stop > segment.stop
    ]
    return (*before, segment, *after)
