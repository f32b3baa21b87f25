"""The ``[model]`` of a recipe: its settings, and how it is tuned on one training set."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from faultsift.checks import check_choice
from faultsift.data import FeatureTable, Floats
from faultsift.evaluation.aggregation import Vote
from faultsift.evaluation.metrics import compute_balanced_weights
from faultsift.evaluation.splits import Folds
from faultsift.models.fitted.base import FeatureUnion, Fitted, Pipeline
from faultsift.models.fitted.kernel import KernelName
from faultsift.optimize import METHODS, Log, minimize
from faultsift.settings import Settings
from faultsift.tuning.result import FitFunction, TuningResult, predict_out_of_fold
from faultsift.tuning.transforms import Transform, fit_transforms

Optimizer = Annotated[
    str, AfterValidator(lambda name: check_choice("it", name, [*METHODS, "none"]))
]

#: Maximum number of points of a search's convergence curve that are stored.
_HISTORY_POINTS = 200
#: The search ranges. With a larger C or a smaller ridge, a twin ELM converges slowly.
_ELM_SPACES = {
    "elm": {"C": Log(2.0**-6, 2.0**16)},
    "twin-elm": {"C": Log(2.0**-8, 2.0**4), "ridge": Log(2.0**-12, 2.0**4)},
}


@dataclass(frozen=True)
class TuningProblem:
    """One training set, with its inner folds, seed and deadline."""

    table: FeatureTable
    folds: Folds
    seed: int
    #: A `time.monotonic` value.
    deadline: float | None

    @property
    def time_limit(self) -> float | None:
        return None if self.deadline is None else max(self.deadline - time.monotonic(), 1e-3)


class Learner(Settings):
    """A classifier that reads every column, after the recipe's transforms."""

    #: How window scores are aggregated for a recording: ``mean`` or ``majority`` vote.
    vote: Vote = "majority"

    def tune_pipeline(
        self, problem: TuningProblem, transforms: Sequence[Transform]
    ) -> TuningResult:
        """Tune on the inner folds of `problem`, and return the pipeline's fit function."""
        fit_model, details = self.tune_classifier(
            fit_transforms(transforms, problem.table.values)[1], problem
        )

        def fit(table: FeatureTable) -> Fitted:
            preprocessing, values = fit_transforms(transforms, table.values)
            return Pipeline(links=(*preprocessing.links, fit_model(replace(table, values=values))))

        return TuningResult(fit, np.arange(len(problem.table.names)), details)

    def tune_classifier(
        self, values: Floats, problem: TuningProblem
    ) -> tuple[FitFunction, dict[str, Any]]:
        """Return a fit function with the tuned parameters, and the tuning details."""
        raise NotImplementedError


class Auto(Learner):
    """Selects feature families and an ensemble of models on the inner folds."""

    kind: Literal["auto"]
    vote: Literal["mean"] = "mean"

    def tune_pipeline(
        self, problem: TuningProblem, transforms: Sequence[Transform]
    ) -> TuningResult:
        from faultsift.tuning.auto.selection import select_model

        return select_model(
            problem.table, problem.folds, seed=problem.seed, deadline=problem.deadline
        )


class TunedLearner(Learner):
    """A model whose parameters are tuned by `optimizer`, unless that is ``none``."""

    optimizer: Optimizer = "acd-de"
    population: int | None = Field(None, ge=4, le=10_000)
    #: Number of evaluations of the cross-validated error.
    budget: int = Field(200, ge=1, le=10**6)

    def needs_sequential_folds(self, row_counts: Sequence[int]) -> bool:
        """Return whether training sets of these sizes should be tuned one at a time."""
        return False

    def describe_search(self, parameters: Mapping[str, float], history: Floats) -> dict[str, Any]:
        """Return the tuning details, given the best error after each evaluation."""
        sampled_indices = np.unique(np.linspace(0, len(history) - 1, _HISTORY_POINTS).astype(int))
        sampled_indices = sampled_indices[np.isfinite(history[sampled_indices])]
        return {
            "optimizer": self.optimizer,
            "parameters": {name: float(value) for name, value in parameters.items()},
            "convergence": {
                "evaluations": (sampled_indices + 1).tolist(),
                "error": history[sampled_indices].tolist(),
            },
        }


class KernelLearner(TunedLearner):
    """A support vector machine."""

    #: C and gamma apply only if there is no search.
    C: float = Field(1.0, gt=0)
    gamma: Annotated[float, Field(gt=0)] | Literal["scale"] = "scale"

    def needs_sequential_folds(self, row_counts: Sequence[int]) -> bool:
        from faultsift.models._svm.dual import exceeds_shared_memory

        return self.optimizer != "none" and exceeds_shared_memory(row_counts)

    def search_parameters(
        self,
        tuner_class: Any,
        values: Floats,
        targets: np.ndarray,
        problem: TuningProblem,
        **fixed_parameters: Any,
    ) -> dict[str, Any]:
        """Run a tuner such as `TunedSVC`, and return its best parameters and convergence."""
        if self.optimizer == "none" or not problem.folds.pairs:
            return {"parameters": {"C": self.C, "gamma": self.gamma}}
        tuner = tuner_class(
            method=self.optimizer,
            budget=self.budget,
            population=self.population,
            cv=problem.folds.pairs,
            random_state=problem.seed,
            time_limit=problem.time_limit,
            refit=False,
            **fixed_parameters,
        ).fit(values, targets)
        if tuner.interrupted_:
            raise KeyboardInterrupt
        return self.describe_search(tuner.best_params_, np.asarray(tuner.history_))


class Svm(KernelLearner):
    """A one-vs-one support vector classifier."""

    kind: Literal["svm"]
    kernel: KernelName = "rbf"
    degree: int = Field(3, ge=1, le=10)
    #: Whether to weight classes inversely to their row counts.
    balanced: bool = True

    def tune_classifier(
        self, values: Floats, problem: TuningProblem
    ) -> tuple[FitFunction, dict[str, Any]]:
        from faultsift.models import SVC
        from faultsift.tuning import TunedSVC

        class_weight = "balanced" if self.balanced else None
        fixed_parameters: dict[str, Any] = {
            "kernel": self.kernel,
            "degree": self.degree,
            "class_weight": class_weight,
        }
        details = self.search_parameters(
            TunedSVC, values, problem.table.labels, problem, **fixed_parameters
        )
        settings = fixed_parameters | details["parameters"]
        return lambda table: _fit_svm(SVC(**settings), table.values, table.labels, details), details


class SvrPerClass(KernelLearner):
    """One support vector regressor for each class, with target 1 for it and 0 for the others."""

    kind: Literal["svr-per-class"]
    vote: Vote = "mean"
    epsilon: float = Field(0.05, ge=0)

    def tune_classifier(
        self, values: Floats, problem: TuningProblem
    ) -> tuple[FitFunction, dict[str, Any]]:
        from faultsift.models import SVR
        from faultsift.tuning import TunedSVR

        labels = problem.table.labels
        class_results = {
            name: self.search_parameters(TunedSVR, values, 1.0 * (labels == class_index), problem)
            for class_index, name in enumerate(problem.table.classes)
        }

        details = {"classes": class_results}

        def fit(table: FeatureTable) -> Fitted:
            parts = []
            for class_index, name in enumerate(table.classes):
                regressor = SVR(**{"epsilon": self.epsilon, **class_results[name]["parameters"]})
                parts.append(
                    _fit_svm(regressor, table.values, 1.0 * (table.labels == class_index), details)
                )
            return FeatureUnion(parts=tuple(parts))

        return fit, details


class Elm(TunedLearner):
    """An extreme learning machine, or its twin form."""

    kind: Literal["elm", "twin-elm"]
    hidden_nodes: int = Field(50, ge=1, le=5000)
    optimizer: Optimizer = "none"
    #: C and ridge apply only if there is no search. The defaults are those of the estimator.
    C: float | None = Field(None, gt=0)
    ridge: float | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _check_ridge(self) -> Self:
        if self.kind == "elm" and self.ridge is not None:
            raise ValueError("'ridge' applies only to twin-elm; the ridge of an elm is 1 / C")
        return self

    def tune_classifier(
        self, values: Floats, problem: TuningProblem
    ) -> tuple[FitFunction, dict[str, Any]]:
        from faultsift.models import ELMClassifier, TwinELMClassifier

        make_estimator = partial(
            ELMClassifier if self.kind == "elm" else TwinELMClassifier,
            n_hidden=self.hidden_nodes,
            random_state=problem.seed,
            class_weight="balanced",
        )
        details: dict[str, Any] = {}
        parameters = self.model_dump(include={"C", "ridge"}, exclude_none=True)
        if self.optimizer != "none" and problem.folds.pairs:
            details = self._search_parameters(make_estimator, values, problem)
            parameters = details["parameters"]
        return _make_fit_function(make_estimator, **parameters), details

    def _search_parameters(
        self, make_estimator: Callable[..., Any], values: Floats, problem: TuningProblem
    ) -> dict[str, Any]:
        """Minimise the balanced error of the out-of-fold predictions."""
        space, table = _ELM_SPACES[self.kind], replace(problem.table, values=values)
        weights = compute_balanced_weights(table.labels)

        def compute_error(point: Floats) -> float:
            def fit(rows: FeatureTable) -> Fitted:
                estimator = make_estimator(**dict(zip(space, point.tolist(), strict=True)))
                return estimator.fit_without_warning(rows.values, rows.labels).fitted_

            scores = predict_out_of_fold(fit, table, problem.folds)
            return float(weights @ (scores.argmax(axis=1) != table.labels))

        result = minimize(
            compute_error,
            space.values(),
            self.optimizer,
            self.budget,
            problem.seed,
            population=self.population,
            time_limit=problem.time_limit,
        )
        if result.stopped == "interrupt":
            raise KeyboardInterrupt
        return self.describe_search(dict(zip(space, result.x, strict=True)), result.history)


BaselineName = Literal[
    "logistic", "lda", "knn", "naive-bayes", "tree", "forest", "extra-trees", "boosting", "mlp"
]


class Baseline(Learner):
    """A standard classifier with fixed default settings."""

    kind: BaselineName

    def tune_classifier(
        self, values: Floats, problem: TuningProblem
    ) -> tuple[FitFunction, dict[str, Any]]:
        from faultsift.models.baselines import BASELINES

        return lambda table: BASELINES[self.kind](table.values, table.labels, problem.seed), {}


class HealthyOnly(Settings):
    """An anomaly detector that is fitted to healthy data only."""

    kind: Literal["healthy-only"]
    false_alarm_rate: float = Field(0.01, gt=0, lt=0.5)


Model = Annotated[
    Auto | Svm | SvrPerClass | Elm | Baseline | HealthyOnly, Field(discriminator="kind")
]


def _fit_svm(
    estimator: Any, values: Floats, targets: np.ndarray, details: dict[str, Any]
) -> Fitted:
    """Fit an SVM, and add a warning to `details` if it did not converge."""
    if not estimator.fit_without_warning(values, targets).converged_:
        details["warnings"] = [
            "An SVM was stopped before it converged, which may reduce its accuracy. Add a "
            "scaling transform to the recipe, lower model.C or use the rbf kernel."
        ]
    return estimator.fitted_


def _make_fit_function(estimator_class: Any, **parameters: Any) -> FitFunction:
    return lambda table: estimator_class(**parameters).fit(table.values, table.labels).fitted_
