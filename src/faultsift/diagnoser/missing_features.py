"""The check that a recording has a value for each feature that training recordings had."""

from collections.abc import Iterator
from itertools import compress
from typing import ClassVar

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.diagnoser.checks import Check, CheckInput
from faultsift.diagnoser.predictions import Violation
from faultsift.models.fitted.base import IntArray
from faultsift.text import format_list


class MissingFeatureCheck(Check):
    """Rejects a recording in which a required column is missing from most windows."""

    kind = "missing-feature"
    shapes: ClassVar = {"is_required": "used"}
    is_required: IntArray

    def find_violations(self, inputs: CheckInput) -> Iterator[Violation]:
        is_missing = _find_missing_columns(inputs.values, inputs.cases) & (self.is_required > 0)

        def describe(case: int) -> str:
            names = compress(inputs.feature_names, is_missing[case])
            return f"No value for {format_list(names, 3)}, which the model requires."

        yield Violation(self.kind, is_missing.any(axis=1), describe)


def fit_missing_feature_check(values: Floats, recordings: Indices) -> MissingFeatureCheck:
    """Require the columns of `values` that none of the training `recordings` lacked."""
    cases = np.unique(recordings, return_inverse=True)[1]
    return MissingFeatureCheck(is_required=1 * ~_find_missing_columns(values, cases).any(axis=0))


def _find_missing_columns(values: Floats, cases: Indices) -> np.ndarray:
    """Return a mask of shape (n_cases, n_columns): whether most rows of the case are NaN."""
    row_counts = np.bincount(cases)
    is_nan = np.isnan(values)
    incomplete_columns = np.flatnonzero(is_nan.any(axis=0))
    missing_counts = np.zeros((len(row_counts), len(incomplete_columns)), np.intp)
    rows, columns = np.nonzero(is_nan[:, incomplete_columns])
    np.add.at(missing_counts, (cases[rows], columns), 1)
    is_missing = np.zeros((len(row_counts), values.shape[1]), dtype=bool)
    is_missing[:, incomplete_columns] = 2 * missing_counts > row_counts[:, None]
    return is_missing
