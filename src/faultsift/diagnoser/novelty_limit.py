"""A lower novelty threshold for the label that means no fault.

The model's own threshold allows most of the distance between classes, so that a fault is still
recognised at a new load or speed. A mild new fault lies within that distance of the healthy class.
"""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from faultsift.data import FeatureTable, Indices
from faultsift.diagnoser.checks import Check, CheckInput
from faultsift.diagnoser.predictions import Violation
from faultsift.evaluation.aggregation import compute_group_medians
from faultsift.evaluation.splits import Folds
from faultsift.models.fitted.base import Fitted, FloatArray, Pipeline
from faultsift.models.fitted.novelty import NearestNeighbourDistance

#: A limit is this multiple of the class's highest held-out novelty, and at least `_MIN_LIMIT`.
_MARGIN, _MIN_LIMIT = 1.5, 0.5
_MIN_CASE_COUNT, _MAX_ROWS = 4, 2000


class NoveltyLimit(Check):
    """Limits the novelty of each label to a value of at most 1."""

    kind = "novelty-limit"
    shapes: ClassVar = {"limits": "classes"}
    limits: FloatArray

    def find_violations(self, inputs: CheckInput) -> Iterator[Violation]:
        novelty, labels = inputs.predictions.novelty, inputs.predictions.labels

        def describe(case: int) -> str:
            name = inputs.classes[labels[case]]
            return (
                f"The nearest class is {name}, but its novelty of {novelty[case]:.2f} exceeds the "
                f"{self.limits[labels[case]]:.2f} that held-out recordings of {name} stay within."
            )

        # Above 1, the model's own reason names the outlying features.
        yield Violation("novelty-limit", (novelty > self.limits[labels]) & (novelty <= 1), describe)


def fit_novelty_limit(
    novelty: Fitted, table: FeatureTable, folds: Folds, checked_labels: Indices
) -> NoveltyLimit:
    """Fit the limits of `checked_labels`. `table` has the columns that `novelty` reads."""
    links = _flatten_pipeline(novelty)
    index = next(i for i, link in enumerate(links) if isinstance(link, NearestNeighbourDistance))
    scaler, normalizer = Pipeline(links=links[:index]), Pipeline(links=links[index + 1 :])
    limits = np.ones(len(table.classes))
    for label in checked_labels:
        medians: list[float] = []
        for pair in folds.pairs:
            train, test = (rows[table.labels[rows] == label] for rows in pair)
            if len(train) and len(test):
                train, test = (rows[:: len(rows) // _MAX_ROWS + 1] for rows in (train, test))
                distance = NearestNeighbourDistance(rows=scaler.apply(table.values[train]))
                scores = normalizer.apply(distance.apply(scaler.apply(table.values[test])))[:, 0]
                cases = np.unique(folds.cases[test], return_inverse=True)[1]
                medians.extend(compute_group_medians(scores, cases))
        if len(medians) >= _MIN_CASE_COUNT:
            limits[label] = np.clip(_MARGIN * max(medians), _MIN_LIMIT, 1)
    return NoveltyLimit(limits=limits)


def _flatten_pipeline(model: Fitted) -> tuple[Fitted, ...]:
    if not isinstance(model, Pipeline):
        return (model,)
    return tuple(leaf for link in model.links for leaf in _flatten_pipeline(link))
