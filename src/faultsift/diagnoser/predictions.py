"""The numeric output of a decision model, and the status and decision that follow from it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.diagnoser.calibration import compute_log_odds
from faultsift.evaluation.result import Status

type Decision = Literal["pass", "fail", "review"]

#: The violation of an input that shows no running machine.
NOT_RUNNING = "not-running"


@dataclass(frozen=True, eq=False)
class Violation:
    """A condition that some cases do not meet."""

    #: The name of the condition, such as ``missing-input``.
    check: str
    #: For each case, whether it violates the condition.
    mask: np.ndarray
    #: Maps the index of a case in `mask` to the sentence for its reason.
    describe: Callable[[int], str]
    status: Literal["unknown", "refused"] = "unknown"


@dataclass(frozen=True, eq=False)
class Predictions:
    """Arrays indexed by case, except the ``row_`` fields, which are indexed by feature row."""

    labels: Indices
    #: Shape (n_cases, n_classes), or (n_cases, 0) for a healthy-only model.
    probabilities: Floats
    #: Above 1 is out of distribution.
    novelty: Floats
    #: Whether the two highest probabilities differ by less than `MIN_PROBABILITY_MARGIN`.
    low_margin: np.ndarray
    #: Whether the fault-order evidence is inconsistent with the label.
    contradicted: np.ndarray
    row_labels: Indices
    row_novelty: Floats
    violations: tuple[Violation, ...] = ()
    #: By case: the start and end in seconds of a fault that is confined to a part of a recording.
    spans: dict[int, tuple[float, float]] = field(default_factory=dict)

    def with_case(self, case: int, source: Predictions) -> Self:
        """Return a copy in which `case` has the prediction for the only case of `source`."""
        names = ("labels", "probabilities", "novelty", "low_margin", "contradicted")
        arrays = {name: getattr(self, name).copy() for name in names}
        for name, array in arrays.items():
            array[case] = getattr(source, name)[0]
        return replace(self, **arrays)

    def get_health_scores(self, healthy_index: int) -> Floats:
        """Return each case's log odds of being healthy or, without probabilities, -`novelty`."""
        if not self.probabilities.shape[1]:
            return -self.novelty
        return compute_log_odds(self.probabilities, healthy_index)

    def with_violations(self, violations: Iterable[Violation]) -> Self:
        """Return a copy that also has `violations`."""
        return replace(self, violations=(*self.violations, *violations))

    def get_violations(self, case: int) -> list[Violation]:
        """Return the violations that apply to `case`."""
        return [violation for violation in self.violations if violation.mask[case]]

    def get_status(self, case: int) -> Status:
        """Return ``ok`` if `case` passes every check, and otherwise the strictest status."""
        if statuses := {violation.status for violation in self.get_violations(case)}:
            return "refused" if "refused" in statuses else "unknown"
        return "unknown" if self.is_uncertain(case) else "ok"

    def is_uncertain(self, case: int) -> bool:
        """Return whether the model's own scores for `case` rule out the status ``ok``."""
        return bool(self.novelty[case] > 1 or self.low_margin[case] or self.contradicted[case])

    def get_decision(self, case: int, healthy_index: int | None) -> Decision | None:
        """Return the decision for `case`, or ``None`` if no class is healthy."""
        if healthy_index is None:
            return None
        status, is_healthy = self.get_status(case), self.labels[case] == healthy_index
        if status == "ok":
            return "pass" if is_healthy else "fail"
        is_alarm = not self.probabilities.shape[1] and not is_healthy
        is_idle = any(violation.check == NOT_RUNNING for violation in self.get_violations(case))
        return "fail" if is_alarm and status != "refused" and not is_idle else "review"
