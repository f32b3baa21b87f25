"""Input validation shared by the scikit-learn estimators."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from faultsift.checks import check_choice, check_positive
from faultsift.data import Floats
from faultsift.errors import InputError
from faultsift.text import format_list

ClassWeight = str | Mapping[Any, float] | None


@contextmanager
def convert_value_errors() -> Iterator[None]:
    """Re-raise a `ValueError` from scikit-learn's validation as a one-line `InputError`."""
    try:
        yield
    except ValueError as error:
        raise InputError(" ".join(str(error).split())) from None


def validate_training_data(
    estimator: BaseEstimator, X: ArrayLike, y: ArrayLike
) -> tuple[Floats, np.ndarray]:
    """Return `X` as a finite float64 matrix, and `y` as class labels or regression targets."""
    is_regressor = isinstance(estimator, RegressorMixin)
    with convert_value_errors():
        # `check_array` enters `warnings.catch_warnings`, which is not thread-safe. Folds are
        # fitted in threads, on arrays that need no conversion, so those bypass it.
        if (
            _is_finite_array(X, np.float64, ndim=2)
            and _is_finite_array(y, np.float64 if is_regressor else np.intp, ndim=1)
            and np.shape(X)[0] == np.size(y)
        ):
            return validate_data(estimator, X, y, skip_check_array=True)
        values, targets = validate_data(estimator, X, y, dtype=np.float64)
        if is_regressor:
            return values, check_array(targets, dtype=np.float64, ensure_2d=False, input_name="y")
        check_classification_targets(targets)
    return values, targets


def validate_prediction_data(estimator: BaseEstimator, X: ArrayLike) -> Floats:
    """Check that `estimator` is fitted, and return `X` as a finite float64 matrix."""
    check_is_fitted(estimator, "fitted_")
    is_valid = _is_finite_array(X, np.float64, ndim=2)
    with convert_value_errors():
        return validate_data(estimator, X, dtype=np.float64, reset=False, skip_check_array=is_valid)


def compute_class_weights(
    class_weight: ClassWeight, classes: np.ndarray, counts: np.ndarray
) -> Floats:
    """Return the weight of each of `classes`, whose training row counts are `counts`."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, Mapping):
        names = classes.tolist()
        unknown = [name for name in class_weight if name not in names]
        if unknown and any(name not in class_weight for name in names):
            raise InputError(
                f"class_weight names {format_list(unknown)}, "
                f"but the classes are {format_list(names)}."
            )
        return np.array(
            [check_positive(f"class_weight[{name!r}]", class_weight.get(name, 1)) for name in names]
        )
    check_choice("class_weight", class_weight, ["balanced"])
    return counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))


def _is_finite_array(array: object, dtype: type, *, ndim: int) -> bool:
    return (
        type(array) is np.ndarray
        and (array.dtype, array.ndim) == (dtype, ndim)
        and array.size > 0
        and bool(np.isfinite(array).all())
    )
