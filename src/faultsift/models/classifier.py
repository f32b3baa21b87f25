"""Base class of the scikit-learn classifiers that store their fitted state as a `Fitted`."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin

from faultsift.data import Floats, Indices
from faultsift.errors import InputError
from faultsift.models.fitted.base import Fitted
from faultsift.models.validation import (
    compute_class_weights,
    validate_prediction_data,
    validate_training_data,
)
from faultsift.parallel import limit_blas_threads


class FittedClassifier(ClassifierMixin, BaseEstimator):
    """Validates the input and `class_weight`. Subclasses implement `_fit_model`."""

    class_weight: Any

    def _fit_model(self, values: Floats, labels: Indices, class_weights: Floats) -> Fitted:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to `X` of shape (n_rows, n_columns) and the class labels `y`."""
        return self.fit_without_warning(X, y)

    def fit_without_warning(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit without the `ConvergenceWarning` that an iterative subclass adds in `fit`."""
        values, targets = validate_training_data(self, X, y)
        classes, labels = np.unique(targets, return_inverse=True)
        if len(classes) < 2:
            raise InputError("y contains only one class. Provide rows of at least two classes.")
        weights = compute_class_weights(self.class_weight, classes, np.bincount(labels))
        with limit_blas_threads():
            self.fitted_ = self._fit_model(np.ascontiguousarray(values), labels, weights)
        self.classes_ = classes
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return a score for each class; for two classes, the second minus the first."""
        scores = self._compute_scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the class with the highest score for each row."""
        class_indices = self._compute_scores(X).argmax(axis=1)
        return self.classes_[class_indices]

    def _compute_scores(self, X: ArrayLike) -> Floats:
        values = np.ascontiguousarray(validate_prediction_data(self, X))
        with limit_blas_threads():
            return self.fitted_.apply(values)
