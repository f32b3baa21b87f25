"""The result of a cross-validation or evaluation, as plain data."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from faultsift.data import Indices
from faultsift.evaluation import metrics
from faultsift.evaluation.splits import Split
from faultsift.settings import Settings

Status = Literal["ok", "unknown", "refused"]


class Cases(Settings):
    """The verdict on each tested recording, block or row, as columns of equal length."""

    name: tuple[str, ...]
    unit: tuple[str | None, ...]
    #: The index of the unit, recording or block that was held out with the case.
    group: tuple[int, ...]
    truth: tuple[str, ...]
    #: ``None`` for a refused case, which counts as incorrect.
    predicted: tuple[str | None, ...]
    status: tuple[Status, ...]
    probability: tuple[float | None, ...]
    #: The probability of the healthy class. Empty if no class is named healthy.
    healthy_probability: tuple[float | None, ...] = ()
    #: For each condition, such as load or speed, its value in each case.
    conditions: dict[str, tuple[str, ...]] = Field({})

    @model_validator(mode="after")
    def _check_column_lengths(self) -> Self:
        columns = [*self._get_columns().values(), *self.conditions.values()]
        if len({len(column) for column in columns}) > 1:
            raise ValueError("the columns differ in length")
        return self

    def __len__(self) -> int:
        return len(self.name)

    def is_correct(self) -> np.ndarray:
        """Return a boolean array: whether each case's predicted label equals its true label."""
        pairs = zip(self.truth, self.predicted, strict=True)
        return np.array([expected == predicted for expected, predicted in pairs], bool)

    def to_records(self) -> list[dict[str, Any]]:
        """Return one dict for each case."""
        columns = self._get_columns()
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _get_columns(self) -> dict[str, tuple[Any, ...]]:
        omitted = (
            ("conditions",) if self.healthy_probability else ("conditions", "healthy_probability")
        )
        return {name: column for name, column in self if name not in omitted}


class Proportion(Settings):
    """A `count` of units out of `total`, with the 95% interval of their ratio `rate`."""

    rate: float
    count: int
    total: int
    interval: tuple[float, float]


class ClassScore(Settings):
    """The scores of one class, and its numbers of cases and groups."""

    label: str
    precision: float
    recall: float
    f1: float
    cases: int
    groups: int


class Evaluation(Settings):
    """The performance of a model on cases that it was not trained on."""

    #: The kind of group that was held out.
    split: Split
    #: The condition whose values were held out in turn, if the user named one.
    held_out: str | None = None
    #: The mean recall of the classes. The scores are ``None`` if there was only healthy data.
    balanced_accuracy: float | None = None
    #: The 95% interval of `balanced_accuracy`, from a bootstrap over the held-out groups.
    interval: tuple[float, float] | None = None
    #: The balanced accuracy of a random split of windows, which shows the bias from leakage.
    shuffled_balanced_accuracy: float | None = None
    accuracy: float
    macro_precision: float | None = None
    macro_recall: float | None = None
    macro_f1: float | None = None
    #: The fractions of cases that were ``unknown`` or ``refused``, and incorrect but ``ok``.
    #: With `right_and_ok_share`, they add up to 1.
    unknown_share: float
    wrong_and_ok_share: float
    #: Faulty units passed as healthy, and healthy units not passed, if a healthy class is named.
    escape_rate: Proportion | None = None
    false_reject_rate: Proportion | None = None
    #: The escape rate that the threshold for passing was set for, if any.
    max_escape_rate: float | None = None
    classes: tuple[str, ...]
    #: Rows are true classes and columns predicted ones, both in the order of `classes`.
    confusion: tuple[tuple[int, ...], ...]
    per_class: tuple[ClassScore, ...]
    n_groups: int
    cases: Cases = Field(repr=False)
    #: The limitations of the scores, and the data that was excluded.
    warnings: tuple[str, ...] = ()

    @property
    def right_and_ok_share(self) -> float:
        """The fraction of cases that were correct with status ``ok``."""
        return float(np.mean(self.cases.is_correct() & (np.array(self.cases.status) == "ok")))

    def round_shares(self, total: int = 100) -> tuple[int, int, int]:
        """Return the right, unknown and wrong shares as integers that add up to `total`."""
        right, wrong = self.right_and_ok_share, self.wrong_and_ok_share
        exact = total * np.array([right, 1 - right - wrong, wrong])
        rounded = np.floor(exact + 1e-9).astype(int)
        rounded[np.argsort(rounded - exact)[: total - rounded.sum()]] += 1
        return int(rounded[0]), int(rounded[1]), int(rounded[2])

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON values, with one record for each case."""
        return {
            **self.model_dump(mode="json", exclude={"cases"}),
            "right_and_ok_share": self.right_and_ok_share,
            "cases": self.cases.to_records(),
        }


def compute_evaluation(
    cases: Cases,
    classes: Sequence[str],
    split: Split,
    *,
    healthy: str | None = None,
    held_out: str | None = None,
    shuffled_accuracy: float | None = None,
    warnings: Sequence[str] = (),
    max_escape_rate: float | None = None,
    seed: int = 0,
    is_cross_validated: bool = False,
) -> Evaluation:
    """Score `cases`. Macro averages include only the classes that were tested."""
    classes = list(dict.fromkeys([*classes, *cases.truth]))
    n_classes = len(classes)
    class_indices: dict[str | None, int] = {
        label: class_index for class_index, label in enumerate([*classes, None])
    }
    y_true = np.array([class_indices[label] for label in cases.truth])
    y_pred = np.array([class_indices[label] for label in cases.predicted])
    groups, status, is_correct = np.array(cases.group), np.array(cases.status), y_true == y_pred
    confusion = metrics.compute_confusion_matrix(y_true, y_pred, n_classes + 1)
    precision, recall, f1 = metrics.compute_class_scores(confusion)
    tested = np.unique(y_true)
    scores: dict[str, Any] = {}
    if len(tested) > 1 or classes[tested[0]] != healthy:
        scores |= {
            "balanced_accuracy": recall[tested].mean(),
            "interval": metrics.compute_accuracy_interval(
                y_true, is_correct, groups, seed, is_cross_validated=is_cross_validated
            ),
            "macro_precision": precision[tested].mean(),
            "macro_recall": recall[tested].mean(),
            "macro_f1": f1[tested].mean(),
        }
    if healthy is not None:
        passed = (y_pred == class_indices[healthy]) & (status == "ok")
        is_healthy = y_true == class_indices[healthy]
        scores["escape_rate"] = _compute_unit_error_rate(groups, y_true, passed, ~is_healthy)
        scores["false_reject_rate"] = _compute_unit_error_rate(groups, y_true, ~passed, is_healthy)
    return Evaluation(
        split=split,
        held_out=held_out,
        max_escape_rate=max_escape_rate,
        shuffled_balanced_accuracy=shuffled_accuracy,
        accuracy=is_correct.mean(),
        unknown_share=np.mean(status != "ok"),
        wrong_and_ok_share=np.mean(~is_correct & (status == "ok")),
        classes=tuple(classes),
        confusion=confusion[:n_classes, :n_classes].tolist(),
        per_class=tuple(
            ClassScore(
                label=classes[class_index],
                precision=precision[class_index],
                recall=recall[class_index],
                f1=f1[class_index],
                cases=confusion[class_index].sum(),
                groups=len(np.unique(groups[y_true == class_index])),
            )
            for class_index in tested
        ),
        n_groups=len(np.unique(groups)),
        cases=cases,
        warnings=tuple(warnings),
        **scores,
    )


def _compute_unit_error_rate(
    groups: Indices, y_true: Indices, is_error: np.ndarray, mask: np.ndarray
) -> Proportion | None:
    """Return the proportion of (group, class) pairs in `mask` with errors in half their cases."""
    units = defaultdict(list)
    for group, label, error in zip(groups[mask], y_true[mask], is_error[mask], strict=True):
        units[group, label].append(bool(error))
    if not units:
        return None
    count, total = sum(2 * sum(errors) >= len(errors) for errors in units.values()), len(units)
    interval = metrics.compute_binomial_interval(count, total)
    return Proportion(rate=count / total, count=count, total=total, interval=interval)
