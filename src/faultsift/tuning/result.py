"""The result of tuning, and out-of-fold prediction with its fit function."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from faultsift.data import FeatureTable, Floats, Indices
from faultsift.evaluation.splits import Folds
from faultsift.models.fitted.base import (
    UNSEEN_CLASS_SCORE,
    ClassScoreExpander,
    ConstantClassifier,
    Fitted,
    Pipeline,
)
from faultsift.parallel import parallel_map

#: Fits a classifier to a table in which each of two or more classes occurs.
FitFunction = Callable[[FeatureTable], Fitted]


@dataclass(frozen=True, eq=False)
class TuningResult:
    """The outcome of tuning or selection on one training set."""

    #: Takes the table restricted to `columns`.
    fit: FitFunction
    #: The columns that the classifier reads.
    columns: Indices
    #: The selected parameters and the selection scores, as JSON values.
    details: dict[str, Any] = field(default_factory=dict)
    #: Each row's out-of-fold scores, if selection has already computed them.
    scores: Floats | None = None


def fit_present_classes(fit: FitFunction, table: FeatureTable) -> Fitted:
    """Fit to the classes that occur in `table`, and return scores for all of `table.classes`."""
    present, labels = np.unique(table.labels, return_inverse=True)
    if len(present) == len(table.classes):
        return fit(table)
    if len(present) == 1:
        model: Fitted = ConstantClassifier()
    else:
        classes = tuple(table.classes[index] for index in present)
        model = fit(replace(table, labels=labels, classes=classes))
    return Pipeline(
        links=(model, ClassScoreExpander(present=present, n_classes=len(table.classes)))
    )


def predict_out_of_fold(fit: FitFunction, table: FeatureTable, folds: Folds) -> Floats:
    """Score each row with a model that was fitted without its fold."""

    def predict_fold(pair: tuple[Indices, Indices]) -> Floats:
        return fit_present_classes(fit, table.take_rows(pair[0])).apply(table.values[pair[1]])

    scores = np.full((len(table), len(table.classes)), UNSEEN_CLASS_SCORE)
    for (_, test), fold_scores in zip(
        folds.pairs, parallel_map(predict_fold, folds.pairs), strict=True
    ):
        scores[test] = fold_scores
    return scores
