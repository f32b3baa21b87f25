"""A hyperparameter search for any scikit-learn estimator, with any of the optimisers."""

import math
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import (
    cross_validate,
)
from sklearn.utils import Tags, check_random_state, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from faultsift.checks import check_positive
from faultsift.data import Floats
from faultsift.errors import InputError, SearchError
from faultsift.models.validation import convert_value_errors
from faultsift.optimize import Categorical, minimize
from faultsift.parallel import parallel_map
from faultsift.text import format_suggestion
from faultsift.tuning.cv import make_fold_indices


def _make_delegate(name: str) -> Callable[..., Any]:
    """Return a method that delegates to the best estimator, available only if that has `name`."""

    def method(self: PopulationSearchCV, X: Any) -> Any:
        check_is_fitted(self, "best_estimator_")
        return getattr(self.best_estimator_, name)(X)

    def is_available(self: PopulationSearchCV) -> bool:
        return hasattr(getattr(self, "best_estimator_", self.estimator), name)

    method.__name__, method.__doc__ = name, f"Call ``{name}`` on the best estimator."
    return available_if(is_available)(method)


class PopulationSearchCV(MetaEstimatorMixin, BaseEstimator):
    """Tune an estimator by cross-validation, and refit the best on all rows.

    Every candidate is scored on the same folds, and a repeated one is not fitted again. A
    candidate that fails scores NaN, with one warning for the search. If all fail, the first one's
    error is raised.

    Parameters
    ----------
    estimator : estimator
    space : dict
        For each parameter's name: a ``(low, high)`` tuple of reals, a list of choices, or a
        `Log`, `Integer` or other dimension from `faultsift.optimize`.
    method : str
        One of `faultsift.optimize.METHODS`.
    budget : int
        The number of candidates.
    cv : int, splitter or list of (train, test)
        With an integer, the rows of a group share a fold if `fit` is given `groups`.
    scoring : str or callable, optional
        A single metric, where higher is better. The default is the estimator's ``score``.
    population : int, optional
    time_limit : float, optional
        Seconds after which no candidate is started. Running candidates are completed.
    random_state : int, RandomState or None

    Attributes
    ----------
    best_estimator_, best_params_, best_score_, best_index_, n_splits_
        As in scikit-learn's searches. Ties go to the earliest candidate.
    cv_results_ : dict
        Columns with a row for each candidate, in the order tried, named as in scikit-learn.
    interrupted_ : bool
        Whether the search was stopped by Ctrl-C.
    """

    def __init__(
        self,
        estimator: Any,
        space: Mapping[str, Any],
        *,
        method: str = "acd-de",
        budget: int = 100,
        cv: Any = 5,
        scoring: Any = None,
        population: int | None = None,
        time_limit: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.space = space
        self.method = method
        self.budget = budget
        self.cv = cv
        self.scoring = scoring
        self.population = population
        self.time_limit = time_limit
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, groups: Any = None, **params: Any) -> Self:
        """Search and refit. `groups` names each row's unit; `params` go to the estimator's fit."""
        dimensions = self._get_dimensions()
        if isinstance(self.scoring, list | tuple | set | dict):
            raise InputError(f"scoring must be a single metric, got {self.scoring!r}.")
        if y is None and get_tags(self).target_tags.required:
            raise InputError("The estimator requires y to be passed, but the target y is None.")
        with convert_value_errors():
            X, y, groups = indexable(X, y, groups)
            self.scorer_ = check_scoring(self.estimator, self.scoring)
            seed = check_random_state(self.random_state).randint(2**31 - 1)
        folds = make_fold_indices(
            self.cv, X, y, groups, is_classifier=is_classifier(self.estimator)
        )

        def cross_validate_candidate(parameters: dict[str, Any]) -> dict[str, Floats]:
            model = self._make_estimator(parameters)
            options = {"scoring": self.scorer_, "params": params, "error_score": "raise"}
            return cross_validate(model, X, y, cv=folds, **options)

        log = _TrialLog(dimensions, cross_validate_candidate, len(folds))
        self.interrupted_ = self._run_search(log, seed)
        self.cv_results_ = log.to_cv_results()
        self.best_index_ = int(self.cv_results_["rank_test_score"].argmin())
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        self.n_splits_ = len(folds)
        self.best_estimator_ = self._make_estimator(self.best_params_).fit(X, y, **params)
        return self

    predict = _make_delegate("predict")
    predict_proba = _make_delegate("predict_proba")
    predict_log_proba = _make_delegate("predict_log_proba")
    decision_function = _make_delegate("decision_function")
    score_samples = _make_delegate("score_samples")
    transform = _make_delegate("transform")

    def score(self, X: Any, y: Any = None) -> float:
        """Score the best estimator with the scorer of the search."""
        check_is_fitted(self, "best_estimator_")
        return self.scorer_(self.best_estimator_, X, y)

    @property
    def classes_(self) -> np.ndarray:
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return self.best_estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.best_estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags = deepcopy(get_tags(self.estimator))
        tags.array_api_support = False
        return tags

    def _run_search(self, log: _TrialLog, seed: int) -> bool:
        """Fill `log`, and return whether the search was stopped by Ctrl-C."""
        if self.time_limit is not None:
            log.deadline = time.monotonic() + check_positive("time_limit", self.time_limit)
        try:
            stopped = minimize(
                log.evaluate_batch,
                log.get_search_space(),
                self.method,
                self.budget,
                seed,
                population=self.population,
                batch=True,
                time_limit=self.time_limit,
            ).stopped
        except KeyboardInterrupt:  # In the first generation, of which some may have been scored.
            if all(trial.has_failed for trial in log.trials):
                raise
            stopped = "interrupt"
        except SearchError:
            if error := next((trial.error for trial in log.trials if trial.error), None):
                error.add_note("Every candidate of the search failed. This was the first error.")
                raise error from None
            raise
        if failed := [trial for trial in log.trials if trial.has_failed]:
            warnings.warn(
                f"{len(failed)} of {len(log.trials)} candidates failed. The first: "
                f"{failed[0].error or 'its score was not finite.'}",
                FitFailedWarning,
                stacklevel=3,
            )
        return stopped == "interrupt"

    def _get_dimensions(self) -> dict[str, Any]:
        if not isinstance(self.space, Mapping) or not self.space:
            raise InputError(f"space must map parameter names to ranges, got {self.space!r}.")
        valid_names = self.estimator.get_params()
        for name in self.space:
            if name not in valid_names:
                raise InputError(
                    f"{type(self.estimator).__name__} has no parameter {name!r}."
                    f"{format_suggestion(name, valid_names)} Its get_params() lists them."
                )
        return {
            name: Categorical(bounds) if isinstance(bounds, list | range | np.ndarray) else bounds
            for name, bounds in self.space.items()
        }

    def _make_estimator(self, parameters: dict[str, Any]) -> Any:
        return clone(self.estimator).set_params(**clone(parameters, safe=False))


class _Trial(NamedTuple):
    parameters: dict[str, Any]
    #: Each fold's ``test_score``, ``fit_time`` and ``score_time``.
    folds: dict[str, Floats]
    error: Exception | None = None

    @property
    def score(self) -> float:
        return float(self.folds["test_score"].mean())

    @property
    def has_failed(self) -> bool:
        return not math.isfinite(self.score)


@dataclass(eq=False)
class _TrialLog:
    """The objective function of a search, and the record of its trials."""

    dimensions: dict[str, Any]
    cross_validate: Callable[[dict[str, Any]], dict[str, Floats]]
    n_folds: int
    deadline: float = math.inf
    trials: list[_Trial] = field(default_factory=list)
    cache: dict[tuple[float, ...], _Trial] = field(default_factory=dict)

    def get_search_space(self) -> list[Any]:
        """Return the dimensions with indices in place of choices, which may be unhashable."""
        return [
            Categorical(range(len(dimension.choices))) if _has_choices(dimension) else dimension
            for dimension in self.dimensions.values()
        ]

    def evaluate_batch(self, batch: np.ndarray) -> list[float]:
        """Return each point's loss. Points skipped by the deadline or Ctrl-C are not recorded."""
        points = [tuple(point) for point in batch.tolist()]

        def evaluate_point(point: tuple[float, ...]) -> None:
            if point == points[0] or time.monotonic() < self.deadline:
                self.cache[point] = self._run_trial(point)

        try:
            parallel_map(evaluate_point, [p for p in dict.fromkeys(points) if p not in self.cache])
        finally:
            self.trials.extend(self.cache[point] for point in points if point in self.cache)
        return [-self.cache[point].score if point in self.cache else math.nan for point in points]

    def _run_trial(self, point: tuple[float, ...]) -> _Trial:
        parameters = {
            name: dimension.choices[int(value)] if _has_choices(dimension) else value
            for (name, dimension), value in zip(self.dimensions.items(), point, strict=True)
        }
        try:
            return _Trial(parameters, self.cross_validate(parameters))
        except Exception as error:
            missing = np.full(self.n_folds, np.nan)
            folds = dict.fromkeys(("test_score", "fit_time", "score_time"), missing)
            # A traceback would keep the failed fit's arrays alive.
            return _Trial(parameters, folds, error.with_traceback(None))

    def to_cv_results(self) -> dict[str, Any]:
        """Return the trials in the format of scikit-learn's ``cv_results_``."""
        table: dict[str, Any] = {"params": [trial.parameters for trial in self.trials]}
        for name in self.dimensions:
            table[f"param_{name}"] = np.fromiter((row[name] for row in table["params"]), object)
        for name in ("fit_time", "score_time", "test_score"):
            values = np.array([trial.folds[name] for trial in self.trials])
            table[f"mean_{name}"], table[f"std_{name}"] = values.mean(axis=1), values.std(axis=1)
        table |= {f"split{fold}_test_score": scores for fold, scores in enumerate(values.T)}
        losses = np.where(np.isfinite(means := table["mean_test_score"]), -means, np.inf)
        table["rank_test_score"] = rankdata(losses, method="min").astype(int)
        return table


def _has_choices(dimension: object) -> bool:
    """Return whether `dimension` is a valid `Categorical`. `minimize` reports an invalid one."""
    return (
        isinstance(dimension, Categorical)
        and isinstance(dimension.choices, Sequence | np.ndarray)
        and not isinstance(dimension.choices, str)
    )
