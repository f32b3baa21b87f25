"""The check of a label against the analysis of its recording."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from faultsift.analysis.results import BEARING_FAULTS, Finding
from faultsift.diagnoser.checks import Check, CheckInput
from faultsift.diagnoser.evidence import Evidence
from faultsift.diagnoser.predictions import NOT_RUNNING, Violation
from faultsift.models.fitted.base import IntArray


class PhysicsCheck(Check):
    """Requires a running machine, a confirmed speed, and findings that agree with the label.

    Each array holds flags by class. They come from the findings of the class's training
    recordings, never from its name.
    """

    kind = "physics"
    shapes: ClassVar = {
        "explains": "classes faults",
        "tolerates": "classes faults",
        "typical": "classes faults",
        "needs_finding": "classes",
        "needs_speed": "classes",
        "needs_running": "classes inputs",
    }
    faults: tuple[str, ...]
    #: Whether the class accounts for a confirmed finding, and for a suspected one.
    explains: IntArray
    tolerates: IntArray
    #: Whether the class shows the fault so often that a suspected finding supports the label.
    typical: IntArray
    #: Whether the label requires a finding that the class explains.
    needs_finding: IntArray
    #: Whether the label requires a confirmed speed, unless a confirmed finding supports it.
    needs_speed: IntArray
    #: Whether the label requires the input to show a running machine.
    needs_running: IntArray

    def check_fields(self) -> None:
        if len(self.faults) != self.explains.shape[1]:
            raise ValueError(f"faults must name the {self.explains.shape[1]} columns of explains")

    def find_violations(self, inputs: CheckInput) -> Iterator[Violation]:
        labels = inputs.predictions.labels
        problems: dict[str, dict[int, str]] = {}
        for case, evidence in enumerate(inputs.evidence):
            is_alarm = not inputs.predictions.probabilities.shape[1] and labels[case] > 0
            if evidence and (
                problem := self._find_problem(evidence, labels[case], inputs.classes, is_alarm)
            ):
                problems.setdefault(problem[0], {})[case] = problem[1]
        for check, sentences in problems.items():
            mask = np.isin(np.arange(len(labels)), list(sentences))
            yield Violation(check, mask, sentences.__getitem__)

    def find_supporting(self, evidence: Evidence, label: int) -> list[Finding]:
        """Return the findings of `evidence` that are evidence for the class `label`."""
        return [
            finding
            for finding in evidence.findings
            if self._is_listed(
                (self.explains if finding.is_confirmed else self.typical)[label], finding, evidence
            )
        ]

    def _find_problem(
        self, evidence: Evidence, label: int, classes: Sequence[str], is_alarm: bool
    ) -> tuple[str, str] | None:
        """Return the name and the sentence of the first condition that `label` violates."""
        name = classes[label]
        for reason, is_needed in zip(
            evidence.idle_reasons, self.needs_running[label], strict=False
        ):
            if reason and is_needed:
                return NOT_RUNNING, reason
        if is_alarm:  # It claims no particular fault.
            return None
        supporting = self.find_supporting(evidence, label)
        is_confirmed = any(finding.is_confirmed for finding in supporting)
        for finding in evidence.findings:
            is_tolerated = not finding.is_confirmed and (
                is_confirmed or self._is_listed(self.tolerates[label], finding, evidence)
            )
            if finding not in supporting and not is_tolerated:
                sentence = f"{format_finding(finding, evidence)} The nearest class, {name}, "
                sentence += "does not explain it."
                if finding.fault == "bearing" and evidence.has_geometry:
                    sentence += " It matches no order of the bearing: check the bearing and rpm."
                return "unexplained-finding", sentence
        if self.needs_finding[label] and not supporting:
            return "unsupported-label", (
                f"The nearest class is {name}, but no finding supports it. The absence of other "
                "faults is no evidence of this one."
            )
        if self.needs_speed[label] and not (evidence.is_speed_confirmed or is_confirmed):
            return "unconfirmed-speed", (
                f"The nearest class is {name}, but the vibration does not confirm the stated "
                "speed. Record for longer, or add a tacho channel."
            )
        return None

    def _is_listed(self, flags: IntArray, finding: Finding, evidence: Evidence) -> bool:
        listed = {fault for fault, flag in zip(self.faults, flags, strict=True) if flag}
        if finding.fault == "bearing" and not evidence.has_geometry:  # It may be any part.
            return not listed.isdisjoint(BEARING_FAULTS)
        return finding.fault in listed


def format_finding(finding: Finding, evidence: Evidence) -> str:
    """Return a sentence with the fault, measurements, channel and time span of `finding`."""
    fault = "" if finding.description.startswith(finding.fault) else f"{finding.fault}: "
    sentence = f"{finding.confidence.capitalize()} {fault}{finding.description}"
    if len(evidence.idle_reasons) > 1:
        sentence += f", on {finding.channel}"
    if (
        evidence.span_s
        and finding.end_s - finding.start_s <= evidence.span_s[1] - evidence.span_s[0]
    ):
        sentence += f", from {finding.start_s:.1f} to {finding.end_s:.1f} s"
    return f"{sentence}."
