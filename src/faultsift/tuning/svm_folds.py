"""The folds and losses of a cross-validation, in the form that the SVM solver takes."""

from typing import NamedTuple

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.models._svm.dual import DualProblem
from faultsift.models._svm.structures import Folds
from faultsift.models.svm import TOLERANCE, compute_target_scale
from faultsift.models.validation import ClassWeight, compute_class_weights
from faultsift.tuning.cv import FoldIndices


class CrossValidation(NamedTuple):
    """A training set and its folds. Its error is the mean of their non-negative losses."""

    dual: DualProblem
    folds: Folds


def prepare_classification(
    values: Floats,
    labels: Indices,
    classes: np.ndarray,
    fold_indices: FoldIndices,
    class_weight: ClassWeight,
) -> CrossValidation:
    """Score by the error rate; with balanced class weights, by the mean per-class error rate."""
    dual, factors, costs = DualProblem(values, labels), [], []
    test_counts = np.array(
        [np.bincount(labels[test], minlength=len(classes)) for _, test in fold_indices]
    )
    for (train, test), fold_counts in zip(fold_indices, test_counts, strict=True):
        counts = np.bincount(labels[train], minlength=len(classes))
        weights = compute_class_weights(class_weight, classes, counts)[labels]
        factors.append((weights * np.bincount(train, minlength=len(labels)))[dual.order])
        # If a fold tests only 2 of 10 classes, per-fold counts would give a constant
        # prediction a score of 0.5, so use the mean counts over the folds.
        class_counts = fold_counts if test_counts.all() else test_counts.mean(axis=0)
        if class_weight == "balanced":
            costs.append(1 / (np.count_nonzero(class_counts) * class_counts[labels[test]]))
        else:
            costs.append(np.full(len(test), 1 / len(test)))
    sorted_positions = np.argsort(dual.order)
    tests = [sorted_positions[test] for _, test in fold_indices]
    return CrossValidation(dual, dual.make_folds(factors, [TOLERANCE] * len(tests), tests, costs))


def prepare_regression(
    values: Floats, targets: Floats, fold_indices: FoldIndices
) -> CrossValidation:
    """Score by the mean squared error."""
    dual = DualProblem(values, targets=targets)
    folds = dual.make_folds(
        [np.bincount(train, minlength=len(targets)).astype(float) for train, _ in fold_indices],
        [TOLERANCE * compute_target_scale(targets[train]) for train, _ in fold_indices],
        [test for _, test in fold_indices],
        [np.full(len(test), 1 / len(test)) for _, test in fold_indices],
    )
    return CrossValidation(dual, folds)
