"""Support vector machines with built-in hyperparameter search by cross-validation."""

import math
import time
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from faultsift.checks import check_integer, check_positive
from faultsift.data import Floats
from faultsift.errors import SearchError
from faultsift.models.svm import (
    SVC,
    SVR,
    compute_default_gamma,
    compute_target_scale,
    encode_classes,
    make_kernel,
)
from faultsift.models.validation import (
    ClassWeight,
    validate_prediction_data,
    validate_training_data,
)
from faultsift.optimize import Linear, Log, minimize
from faultsift.optimize.space import Dimension
from faultsift.parallel import use_jobs
from faultsift.tuning.cv import make_fold_indices
from faultsift.tuning.svm_folds import CrossValidation, prepare_classification, prepare_regression
from faultsift.tuning.svm_pruning import PruningObjective

#: One of the best optimisers in the comparison in docs/svm.md.
DEFAULT_METHOD = "acd-de"

_LOWER_BOUND, _UPPER_BOUND = 2.0**-10, 2.0**10
#: Below this row count, fits are so short that threads would only contend for the GIL.
_MIN_PARALLEL_ROWS = 250


class _BaseTunedSVM(BaseEstimator):
    method: str
    budget: int
    cv: Any
    random_state: int | None
    kernel: str
    degree: int
    coef0: float
    population: int | None
    time_limit: float | None
    refit: bool
    best_estimator_: SVC | SVR

    def _run_search(
        self,
        values: Floats,
        validation: CrossValidation,
        space: dict[str, Dimension],
        target_scale: float = 1.0,
    ) -> float:
        """Search C (times `target_scale`), kernel parameters and `space`. Return the best error."""
        space = {"C": Log(_LOWER_BOUND * target_scale, _UPPER_BOUND * target_scale), **space}
        kernel = make_kernel(self.kernel, 1.0, self.degree, self.coef0, 0.5)
        default_gamma = compute_default_gamma(values)
        if kernel.name != "linear":
            space["gamma"] = Log(_LOWER_BOUND, _UPPER_BOUND)
            if not _LOWER_BOUND / 8 <= default_gamma <= _UPPER_BOUND * 8:
                warnings.warn(
                    f"The scale of X implies a gamma near {default_gamma:.1g}, but the search "
                    "range is 2**-10 to 2**10. Scale the columns first.",
                    stacklevel=3,
                )
        if kernel.name == "mix":
            space["mix"] = Linear(0, 1)
        time_limit, seed = self.time_limit, self.random_state
        seconds = math.inf if time_limit is None else check_positive("time_limit", time_limit)
        if seed is None:
            seed = int(np.random.default_rng().integers(2**32))
        default_parameters = {"C": 8.0 * target_scale, "gamma": default_gamma}
        objective = PruningObjective(
            validation, kernel, list(space), default_parameters, time.monotonic() + seconds
        )
        try:
            with (
                use_jobs(1 if len(values) < _MIN_PARALLEL_ROWS else None),
                validation.dual.share_distances(),
            ):
                stopped = minimize(
                    objective,
                    space.values(),
                    self.method,
                    self.budget,
                    check_integer("random_state", seed, 0),
                    population=self.population,
                    batch=True,
                    time_limit=time_limit,
                ).stopped
        except KeyboardInterrupt:
            if objective.best is None:
                raise
            stopped = "interrupt"
        except SearchError as error:
            if objective.failure is None:
                raise
            raise SearchError(
                f"Every candidate of the search failed. {objective.failure}"
            ) from error
        assert objective.best is not None
        self.interrupted_ = stopped == "interrupt"
        self.best_params_ = dict(objective.best.parameters)
        self.history_ = np.array(objective.history)
        self.candidates_ = {
            **{
                name: np.array([trial.parameters[name] for trial in objective.trials])
                for name in space
            },
            "error": np.array([trial.error for trial in objective.trials]),
            "n_folds": np.array([len(trial.cumulative_losses) for trial in objective.trials]),
        }
        return objective.best.error

    def _refit_best(self, model: SVC | SVR, values: Floats, y: np.ndarray) -> None:
        if not self.refit:
            return
        kernel_parameters = {"kernel": self.kernel, "degree": self.degree, "coef0": self.coef0}
        self.best_estimator_ = model.set_params(**kernel_parameters, **self.best_params_).fit(
            values, y
        )
        self.fitted_ = self.best_estimator_.fitted_

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict with `best_estimator_`."""
        values = validate_prediction_data(self, X)
        return self.best_estimator_.predict(values)


class TunedSVC(ClassifierMixin, _BaseTunedSVM):
    """A support vector classifier whose C and gamma are chosen by a population optimiser.

    Both are searched from 2**-10 to 2**10, which assumes scaled columns: the estimator does no
    scaling. Ties go to the smoothest model: the one with the lowest ``C * gamma``, or
    ``C * gamma ** degree`` for a polynomial kernel.

    Parameters
    ----------
    method : str
        One of `faultsift.optimize.METHODS`.
    budget : int
        The number of candidates.
    cv : int, splitter or list of (train, test) rows
        An integer gives the folds of ``cross_val_score``, or group-wise folds with `groups`.
    random_state : int or None
        The optimiser's seed. The result does not depend on the number of threads.
    kernel, degree, coef0
        As in `SVC`. For ``"mix"`` the mixing weight is tuned too, and ``"linear"`` has no gamma.
    population : int, optional
        The optimiser's population size.
    class_weight : dict, "balanced" or None
        As in `SVC`. With ``"balanced"``, the score is balanced accuracy: over all
        test rows together if a fold lacks a class.
    time_limit : float, optional
        Seconds after which the search stops with its best candidate. Excludes the final fit.
    refit : bool
        Whether to fit the best candidate to all rows, which `predict` requires.

    Attributes
    ----------
    best_params_ : dict
    best_score_ : float
        The mean accuracy over the folds. As a maximum, it is optimistically biased.
    best_estimator_ : SVC
        Fitted to all rows. `fitted_` is the same model as plain arrays.
    history_ : ndarray
        The best error so far, after each candidate.
    candidates_ : dict of ndarray
        For each candidate its parameters, the ``"n_folds"`` that it ran, and its ``"error"``,
        which is an estimate if it was pruned before the last fold.
    interrupted_ : bool
        Whether Ctrl-C ended the search.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> TunedSVC(budget=50).fit(*load_iris(return_X_y=True)).best_score_ > 0.96
    True
    """

    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        budget: int = 200,
        cv: Any = 5,
        random_state: int | None = 0,
        kernel: str = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        population: int | None = None,
        class_weight: ClassWeight = None,
        time_limit: float | None = None,
        refit: bool = True,
    ) -> None:
        self.method = method
        self.budget = budget
        self.cv = cv
        self.random_state = random_state
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.population = population
        self.class_weight = class_weight
        self.time_limit = time_limit
        self.refit = refit

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Search, then fit the best candidate to all rows. Rows of a group share a fold."""
        values, targets = validate_training_data(self, X, y)
        self.classes_, labels = encode_classes(targets)
        fold_indices = make_fold_indices(self.cv, values, targets, groups, is_classifier=True)
        validation = prepare_classification(
            values, labels, self.classes_, fold_indices, self.class_weight
        )
        self.best_score_ = 1 - self._run_search(values, validation, {})
        self._refit_best(SVC(class_weight=self.class_weight), values, targets)
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the scores of `best_estimator_`: see `SVC.decision_function`."""
        values = validate_prediction_data(self, X)
        return self.best_estimator_.decision_function(values)


class TunedSVR(RegressorMixin, _BaseTunedSVM):
    """A support vector regressor whose C, gamma and epsilon are chosen by an optimiser.

    Parameters and attributes are those of `TunedSVC`. `best_score_` is minus the mean squared
    error. C and epsilon are in the unit of the targets, so their ranges (2**-10 to 2**10, and
    0.0001 to 1) are multiplied by the targets' standard deviation.
    """

    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        budget: int = 200,
        cv: Any = 5,
        random_state: int | None = 0,
        kernel: str = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        population: int | None = None,
        time_limit: float | None = None,
        refit: bool = True,
    ) -> None:
        self.method = method
        self.budget = budget
        self.cv = cv
        self.random_state = random_state
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.population = population
        self.time_limit = time_limit
        self.refit = refit

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Search, then fit the best candidate to all rows. Rows of a group share a fold."""
        values, targets = validate_training_data(self, X, y)
        fold_indices = make_fold_indices(self.cv, values, targets, groups, is_classifier=False)
        validation = prepare_regression(values, targets, fold_indices)
        target_scale = compute_target_scale(targets)
        self.best_score_ = -self._run_search(
            values, validation, {"epsilon": Log(1e-4 * target_scale, target_scale)}, target_scale
        )
        self._refit_best(SVR(), values, targets)
        return self
