"""The base of predictors, which map one recording or table to verdicts."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from faultsift.diagnoser.decision import DecisionModel
from faultsift.diagnoser.predictions import Predictions
from faultsift.diagnoser.verdict import Verdict


@dataclass(frozen=True, eq=False)
class Predictor[Extractor](ABC):
    """A feature extractor with the decision model that reads its columns."""

    is_tabular: ClassVar[bool]

    extractor: Extractor
    decision_model: DecisionModel
    classes: tuple[str, ...]
    healthy_index: int | None
    model_id: str

    @abstractmethod
    def diagnose(self, data: Any, *, spectra: bool = False) -> Verdict | list[Verdict]:
        """Return the verdicts for `data`, or raise `InputError` if it has the wrong type."""

    def make_refusal(self, file: str, reason: str, **fields: Any) -> Verdict:
        """Return a verdict with the status ``refused``. `fields` are those of `Verdict`."""
        if reason.partition(" ")[0].isalpha():  # Not a path, whose case must stay.
            reason = reason[:1].upper() + reason[1:]
        decision = None if self.healthy_index is None else "review"
        fields |= {"decision": decision, "model_id": self.model_id}
        return Verdict(file, "refused", None, {}, reason, **fields)

    def _make_verdict(
        self, file: str, predictions: Predictions, case: int, reason: str, **fields: Any
    ) -> Verdict:
        """Return the verdict for `case`. The sentences of its violations precede `reason`."""
        probabilities = predictions.probabilities[case].tolist()
        novelty, status = float(predictions.novelty[case]), predictions.get_status(case)
        sentences = [
            violation.describe(case)
            for violation in predictions.get_violations(case)
            if violation.status == status
        ]
        if not np.isfinite([*probabilities, novelty]).all():
            status, sentences = (
                "refused",
                ["Its values are too large: the model's scores overflow."],
            )
        if status == "refused":
            fields |= {"vote_share": None, "timeline": ()}
            return self.make_refusal(file, " ".join(sentences), **fields)
        ranked = sorted(zip(self.classes, probabilities, strict=False), key=lambda item: -item[1])
        return Verdict(
            file,
            status,
            self.classes[predictions.labels[case]],
            dict(ranked),
            " ".join([*sentences, reason]).strip(),
            novelty=novelty,
            decision=predictions.get_decision(case, self.healthy_index),
            model_id=self.model_id,
            **fields,
        )
