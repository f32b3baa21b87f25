"""Faults that show in only a part of a recording, which a vote of its windows would hide."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import ClassVar

import numpy as np

from faultsift.analysis.results import FAULTS
from faultsift.data import Floats, Indices
from faultsift.diagnoser.calibration import has_low_margin
from faultsift.diagnoser.evidence import Evidence, RecordingContext
from faultsift.diagnoser.predictions import Predictions, Violation
from faultsift.models.fitted.base import Fitted, FloatArray

type PredictFunction = Callable[[Floats, Indices], Predictions]

#: A run of windows counts if it covers this fraction of the recording, and this multiple of the
#: 95th percentile of the runs in correctly labelled held-out recordings.
MIN_RUN_FRACTION, _RUN_MARGIN = 0.04, 1.25
#: The novelty from which a run of windows is a condition that the model does not know.
_MIN_RUN_NOVELTY = 2.0
#: A run takes over the label at this fraction of its class's median held-out probability.
_MIN_PROBABILITY_RATIO = 0.9
#: The fraction of the training recordings from which steps in level are usual.
_USUAL_STEP_RATE = 0.1
#: Impacts of an unidentified part do not tell classes of bearing defects apart.
_LOCATED_FAULTS = tuple(fault for fault in FAULTS if fault != "bearing")


class FaultLocator(Fitted):
    """Replaces the prediction for a recording by that for its faulty part."""

    kind = "fault-locator"
    index_axes: ClassVar = {"healthy": "classes"}
    shapes: ClassVar = {
        "max_run_fractions": "classes",
        "min_probabilities": "classes",
        "finding_probabilities": "faults classes",
    }
    #: For each class, the longest run of windows with another label that its recordings have.
    max_run_fractions: FloatArray
    #: For each class, the probability from which a run takes over the label of a healthy recording.
    min_probabilities: FloatArray
    #: The probability of each class, given a confirmed finding of each of `faults`.
    faults: tuple[str, ...]
    finding_probabilities: FloatArray
    healthy: int | None
    #: Whether steps in level were usual in training, as in machining cycles.
    allows_steps: bool = False
    min_run_windows: int = 1

    def check_fields(self) -> None:
        if len(self.faults) != len(self.finding_probabilities):
            raise ValueError("faults must name the rows of finding_probabilities")

    def locate_faults(
        self,
        predict: PredictFunction,
        predictions: Predictions,
        values: Floats,
        cases: Indices,
        context: RecordingContext,
        classes: Sequence[str],
    ) -> Predictions:
        """Return `predictions` with the label and span of each fault that is confined to a part.

        A recording whose parts disagree in another way gets a violation.
        """
        sentences: dict[int, str] = {}
        for case, rows in enumerate(_split_by_case(np.arange(len(cases)), cases)):
            evidence, label = context.evidence[case], int(predictions.labels[case])
            is_confirmed = bool(evidence and evidence.has_confirmed_finding)
            if evidence and evidence.span_s and (is_confirmed or not self.allows_steps):
                span_s, part_values = evidence.span_s, evidence.span_values
            elif not is_confirmed and len(run := self._find_run(predictions, rows, label)):
                span_s = float(context.starts[run[0]]), float(context.stops[run[-1]])
                part_values = values[run]
            else:
                continue
            part = None
            if part_values is not None:
                part = predict(part_values, np.zeros(len(part_values), np.intp))
            if evidence and is_confirmed:
                part = self._predict_from_finding(evidence, part, predictions.novelty[case]) or part
            is_step = bool(evidence and evidence.span_s == span_s)
            if part and self._is_part_decisive(part, label, is_confirmed):
                if part.labels[0] != label or predictions.is_uncertain(case):
                    predictions = predictions.with_case(case, part)
            elif not is_confirmed:
                is_clear = part and part.labels[0] != label and not part.is_uncertain(0)
                comparison = f", and is like {classes[part.labels[0]]}" if part and is_clear else ""
                if is_step or is_clear or (part and part.novelty[0] > _MIN_RUN_NOVELTY):
                    sentences[case] = (
                        f"From {span_s[0]:.3g} to {span_s[1]:.3g} s it differs from the rest"
                        f"{comparison}."
                    )
                continue
            predictions = replace(predictions, spans=predictions.spans | {case: span_s})
        mask = np.isin(np.arange(len(predictions.labels)), list(sentences))
        return predictions.with_violations([Violation("mixed-parts", mask, sentences.__getitem__)])

    def _predict_from_finding(
        self, evidence: Evidence, part: Predictions | None, novelty: float
    ) -> Predictions | None:
        """Return the class that showed the leading finding in training, unless `part` has it.

        A span that is much shorter than the training windows gives unreliable features.
        """
        if (fault := evidence.findings[0].fault) not in self.faults:
            return None
        probabilities = self.finding_probabilities[[self.faults.index(fault)]]
        labels, low_margin = probabilities.argmax(axis=1), has_low_margin(probabilities)
        if low_margin[0] or (part and part.labels[0] == labels[0] and not part.is_uncertain(0)):
            return None
        novelties = np.array([min(novelty, part.novelty[0]) if part else novelty])
        return Predictions(
            labels, probabilities, novelties, low_margin, low_margin, labels, novelties
        )

    def _find_run(self, predictions: Predictions, rows: Indices, label: int) -> Indices:
        """Return an unusually long run of `rows` with a fault or a high novelty, if any."""
        if len(rows) == 1:
            return rows[:0]
        base = label if self.healthy is None else self.healthy
        row_labels = predictions.row_labels[rows]
        if label != base and not self._is_long(np.sum(row_labels == base), len(rows), label):
            return rows[:0]
        is_novel = predictions.row_novelty[rows] > _MIN_RUN_NOVELTY
        for run in (find_longest_run(row_labels, base), find_longest_run(is_novel, False)):
            if len(rows[run]) < len(rows) and self._is_long(len(rows[run]), len(rows), base):
                return rows[run]
        return rows[:0]

    def _is_long(self, run_length: int, window_count: int, label: int) -> bool:
        is_unusual = run_length > self.max_run_fractions[label] * window_count
        return bool(is_unusual and run_length >= self.min_run_windows)

    def _is_part_decisive(self, part: Predictions, label: int, is_confirmed: bool) -> bool:
        """Return whether the prediction for a `part` stands for a recording labelled `label`."""
        part_label = part.labels[0]
        if part_label == self.healthy or is_confirmed:
            return bool(part_label != self.healthy)
        if part.is_uncertain(0):
            return False
        if part_label == label:
            return self.healthy is not None
        # Without a healthy class, nothing shows which of two parts is the fault.
        is_typical = part.probabilities.max() >= self.min_probabilities[part_label]
        return bool(label == self.healthy and is_typical)


def fit_fault_locator(
    row_labels: Indices,
    cases: Indices,
    probabilities: Floats,
    y_true: Indices,
    healthy: int | None,
    evidence: Sequence[tuple[Evidence, int]],
) -> FaultLocator:
    """Fit to held-out `row_labels`, and the `probabilities` and `y_true` of their `cases`.

    `evidence` has that of each analysed training recording, with its label.
    """
    case_labels = _split_by_case(row_labels, cases)
    run_fractions = np.array(
        [
            len(labels[find_longest_run(labels, label)]) / len(labels)
            for labels, label in zip(case_labels, y_true, strict=True)
        ]
    )
    class_count = probabilities.shape[1]
    max_run_fractions, min_probabilities = np.ones(class_count), np.ones(class_count)
    for label in range(class_count):
        if (is_correct := (y_true == label) & (probabilities.argmax(axis=1) == label)).any():
            usual_fraction = np.quantile(run_fractions[is_correct], 0.95, method="higher")
            max_run_fractions[label] = max(_RUN_MARGIN * usual_fraction, MIN_RUN_FRACTION)
            median = np.median(probabilities[is_correct, label])
            min_probabilities[label] = _MIN_PROBABILITY_RATIO * median
    step_count = sum(bool(item.span_s) and not item.has_confirmed_finding for item, _ in evidence)
    counts = np.zeros((len(_LOCATED_FAULTS), class_count))
    for item, label in evidence:
        counts[:, label] += [
            item.has_confirmed_finding and item.findings[0].fault == fault
            for fault in _LOCATED_FAULTS
        ]
    # Two pseudo-counts keep the probabilities from a few recordings moderate.
    counts += 2 / class_count
    return FaultLocator(
        faults=_LOCATED_FAULTS,
        finding_probabilities=counts / counts.sum(axis=1, keepdims=True),
        max_run_fractions=max_run_fractions,
        min_probabilities=min_probabilities,
        healthy=healthy,
        allows_steps=bool(step_count >= _USUAL_STEP_RATE * len(evidence)),
    )


def make_default_fault_locator(
    class_count: int, healthy: int | None, *, allows_steps: bool
) -> FaultLocator:
    """Return a locator for a stored model. Only a confirmed finding changes one of its labels."""
    return FaultLocator(
        max_run_fractions=np.full(class_count, 2 * MIN_RUN_FRACTION),
        min_probabilities=np.full(class_count, 2.0),
        faults=(),
        finding_probabilities=np.empty((0, class_count)),
        healthy=healthy,
        allows_steps=allows_steps,
        min_run_windows=2,
    )


def find_longest_run(labels: np.ndarray, excluded: object) -> slice:
    """Return the longest run of equal `labels` other than `excluded`. It may be empty.

    >>> find_longest_run(np.array([0, 0, 0, 1, 2, 2]), 0)
    slice(4, 6, None)
    """
    if len(labels) == 1:
        return slice(0, int(labels[0] != excluded))
    edges = np.flatnonzero(np.concatenate([[True], labels[1:] != labels[:-1], [True]]))
    lengths = np.diff(edges) * (labels[edges[:-1]] != excluded)
    start = int(edges[lengths.argmax()])
    return slice(start, start + int(lengths.max()))


def _split_by_case(values: Indices, cases: Indices) -> list[Indices]:
    ordered, stops = values[np.argsort(cases, kind="stable")], np.cumsum(np.bincount(cases))
    return [ordered[start:stop] for start, stop in pairwise([0, *stops.tolist()])]
