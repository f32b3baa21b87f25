"""Checks: conditions that a prediction must meet for the status ``ok``.

A check can only make a status stricter. `DecisionModel.predict_checked` runs the checks of a model
for new inputs and for held-out cases alike.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from faultsift.data import Floats, Indices
from faultsift.diagnoser.evidence import Evidence
from faultsift.diagnoser.predictions import Predictions, Violation
from faultsift.models.fitted.base import Fitted


@dataclass(frozen=True, eq=False, kw_only=True)
class CheckInput:
    """The cases to check, with their predictions."""

    #: Shape (n_rows, n_used_columns): only the columns that the model reads, with NaN if missing.
    values: Floats
    feature_names: Sequence[str]
    #: The median and the standard deviation of each class in training, by column of `values`.
    centres: Floats
    spreads: Floats
    #: For each row of `values`, the index of its case.
    cases: Indices
    classes: Sequence[str]
    predictions: Predictions
    #: Maps other rows like those of `values`, each one case, to their labels.
    predict_labels: Callable[[Floats], Indices]
    #: For each case that is a recording, what its analysis found. Empty for table rows.
    evidence: Sequence[Evidence | None] = ()


class Check(Fitted):
    """The base of checks. Its fields are learned in training and stored in the model file."""

    def find_violations(self, inputs: CheckInput) -> Iterable[Violation]:
        """Yield a `Violation` for each condition that some cases do not meet."""
        raise NotImplementedError
