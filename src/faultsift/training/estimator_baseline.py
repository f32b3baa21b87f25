"""An adapter that lets `compare` cross-validate any scikit-learn classifier."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from faultsift.data import FeatureTable, Floats
from faultsift.errors import InputError
from faultsift.models.fitted.base import Fitted
from faultsift.tuning.learners import Learner, TuningProblem
from faultsift.tuning.result import FitFunction

#: Keeps the logarithm of a zero probability finite.
_MIN_PROBABILITY = 1e-6


class EstimatorLearner(Learner):
    """The ``model`` of a recipe that fits a clone of `estimator` to each training set."""

    estimator: Any

    def tune_classifier(
        self, values: Floats, problem: TuningProblem
    ) -> tuple[FitFunction, dict[str, Any]]:
        def fit(table: FeatureTable) -> Fitted:
            estimator = clone(self.estimator)
            seeds = {
                name: problem.seed
                for name, value in estimator.get_params().items()
                if name.rpartition("__")[2] == "random_state" and value is None
            }
            with _convert_estimator_errors(estimator):
                estimator.set_params(**seeds).fit(table.values, table.labels)
            return _FittedEstimator(estimator=estimator, class_count=len(table.classes))

        return fit, {}


class _FittedEstimator(Fitted):
    """Class scores from a fitted estimator. It has no ``kind``, so no model file can store it."""

    estimator: Any
    class_count: int

    def apply(self, values: Floats) -> Floats:
        with _convert_estimator_errors(self.estimator):
            if hasattr(self.estimator, "predict_proba"):
                return np.log(np.maximum(self.estimator.predict_proba(values), _MIN_PROBABILITY))
            if hasattr(self.estimator, "decision_function") and not self._has_pairwise_scores():
                scores = self.estimator.decision_function(values)
                return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
            return np.eye(self.class_count)[self.estimator.predict(values)]

    def _has_pairwise_scores(self) -> bool:
        return any(
            name.endswith("decision_function_shape") and value == "ovo"
            for name, value in self.estimator.get_params().items()
        )


def check_classifier(estimator: Any) -> None:
    """Raise `InputError` unless `estimator` is an instance of a scikit-learn classifier."""
    if isinstance(estimator, type):
        raise InputError(f"A baseline must be an instance: write {estimator.__name__}().")
    if not (hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator)):
        raise InputError(
            "A baseline must be a name or a scikit-learn classifier (derived from ClassifierMixin "
            f"and BaseEstimator), got {type(estimator).__name__}."
        )


@contextmanager
def _convert_estimator_errors(estimator: Any) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(
            f"The baseline {type(estimator).__name__} failed on the features: {error} Change its "
            "parameters, or put it in a Pipeline with the preprocessing that it needs."
        ) from error
