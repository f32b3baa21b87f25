"""Resolution of the ``cv`` parameter of the search estimators."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold, check_cv

from faultsift.checks import check_integer
from faultsift.data import Indices
from faultsift.errors import InputError

#: The training and test row indices of each fold.
FoldIndices = Sequence[tuple[Indices, Indices]]


def make_fold_indices(cv: Any, X: Any, y: Any, groups: Any, *, is_classifier: bool) -> FoldIndices:
    """Return validated folds from `cv`: an integer, a splitter or a list of (train, test).

    An integer gives the folds of ``cross_val_score``, or group-wise folds if there are `groups`.
    """
    is_fold_count = cv is None or isinstance(cv, int | float | np.number)
    if is_fold_count:
        cv = check_integer("cv", 5 if cv is None else cv, 2)
    try:
        splitter = check_cv(cv, y, classifier=is_classifier)
        if is_fold_count and groups is not None:
            is_stratified = isinstance(splitter, StratifiedKFold)
            splitter = StratifiedGroupKFold(cv) if is_stratified else GroupKFold(cv)
        folds = list(splitter.split(X, y, groups))
    except ValueError as error:
        raise InputError(f"The rows cannot be split into folds. {error}") from error
    if not folds:
        raise InputError("cv produced no folds. Pass an integer, a splitter or a list of splits.")
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    return [(_validate_rows(train, n_rows), _validate_rows(test, n_rows)) for train, test in folds]


def _validate_rows(selection: ArrayLike, n_rows: int) -> Indices:
    """Return `selection`, a list of indices or a mask, as a non-empty array of row indices."""
    try:
        rows = np.arange(n_rows)[np.asarray(selection) if np.size(selection) else slice(0)]
    except IndexError as error:
        raise InputError(f"A fold of cv does not fit the {n_rows} rows: {error}.") from error
    if rows.ndim != 1 or not rows.size:
        raise InputError("Each fold of cv needs a list of training rows and one of test rows.")
    return rows
