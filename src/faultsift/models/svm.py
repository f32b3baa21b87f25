"""Support vector machines as scikit-learn estimators, using the solver in `models._svm`."""

import warnings
from typing import Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning

from faultsift.checks import check_choice, check_float, check_integer, check_positive
from faultsift.data import Floats, Indices
from faultsift.errors import InputError
from faultsift.models._svm.dual import DualProblem, SolverResult
from faultsift.models.fitted.kernel import KERNELS, Kernel, KernelName
from faultsift.models.fitted.svm import SupportVectorClassifier, SupportVectorRegressor
from faultsift.models.validation import (
    ClassWeight,
    compute_class_weights,
    validate_prediction_data,
    validate_training_data,
)

#: The default of ``tol``, which is also libsvm's.
TOLERANCE = 1e-3
#: One-vs-one training is quadratic in the number of classes.
MAX_CLASSES = 500
#: Ten times the step limit of a search candidate, which has a warm start.
_BASE_STEP_LIMIT = 2_000_000


def make_kernel(name: object, gamma: object, degree: object, coef0: object, mix: object) -> Kernel:
    """Validate the kernel parameters and return the kernel."""
    return Kernel(
        name=cast(KernelName, check_choice("kernel", name, KERNELS)),
        gamma=check_positive("gamma", gamma),
        degree=check_integer("degree", degree, 1, 20),
        coef0=check_float("coef0", coef0, -1e100, 1e100),
        mix=check_float("mix", mix, 0, 1),
    )


def compute_default_gamma(values: Floats) -> float:
    """Return the value of ``gamma="scale"``: 1 / (n_features * variance)."""
    variance = float(values.var())
    return 1 / (values.shape[1] * variance) if 1e-300 < variance < 1e300 else 1.0


def encode_classes(y: np.ndarray) -> tuple[np.ndarray, Indices]:
    """Return the classes in `y`, and the class index of each row."""
    classes, labels = np.unique(y, return_inverse=True)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"An SVM needs from 2 to {MAX_CLASSES} classes, but y has {len(classes)} class(es). "
            "Check that y holds the labels."
        )
    return classes, labels


def compute_target_scale(targets: Floats) -> float:
    """Return the standard deviation of `targets` (1 if constant), which scales the tolerance."""
    return float(targets.std()) or 1.0


class _BaseSVM(BaseEstimator):
    C: float
    kernel: str
    gamma: float | str
    degree: int
    coef0: float
    mix: float
    tol: float
    max_iter: int | None
    fitted_: SupportVectorClassifier | SupportVectorRegressor

    def _make_kernel(self, values: Floats) -> Kernel:
        gamma = compute_default_gamma(values) if self.gamma == "scale" else self.gamma
        return make_kernel(self.kernel, gamma, self.degree, self.coef0, self.mix)

    def _solve(
        self,
        dual: DualProblem,
        kernel: Kernel,
        bounds: Floats,
        tolerance_scale: float = 1.0,
        epsilon: float = 0.0,
    ) -> SolverResult:
        max_steps = (
            None if self.max_iter is None else check_integer("max_iter", self.max_iter, 1, 2**62)
        )
        tolerance = check_positive("tol", self.tol) * tolerance_scale
        result = dual.solve(
            kernel,
            bounds,
            tolerance=tolerance,
            max_steps=max_steps,
            base_step_limit=_BASE_STEP_LIMIT,
            epsilon=epsilon,
        )
        self.converged_ = result.converged
        self.n_iter_ = result.step_count
        return result

    def fit_without_warning(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit without a `ConvergenceWarning`. The caller must check `converged_`."""
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to rows `X` of shape (n_rows, n_features) and their classes or targets `y`."""
        if not self.fit_without_warning(X, y).converged_:
            warnings.warn(
                "The SVM was stopped before it converged. Scale the columns, lower C or raise "
                "max_iter.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _compute_outputs(self, X: ArrayLike) -> Floats:
        values = validate_prediction_data(self, X)
        return self.fitted_.apply(values)


class SVC(ClassifierMixin, _BaseSVM):
    """A support vector classifier, one-vs-one for several classes. It does no scaling.

    Parameters
    ----------
    C : float
        The penalty on margin violations.
    kernel : {"linear", "poly", "rbf", "laplace", "sigmoid", "mix"}
        See `faultsift.models.fitted.kernel.Kernel`, also for `degree`, `coef0` and `mix`.
    gamma : float or "scale"
        ``"scale"`` is ``1 / (n_features * X.var())``.
    class_weight : dict, "balanced" or None
        A factor on C for each class. ``"balanced"`` gives each class the same total weight.
    tol : float
        Stopping tolerance on the largest violation of the optimality conditions.
    max_iter : int, optional
        Maximum step count for each pair of classes. The default is 2 million plus 100 per row.

    Attributes
    ----------
    fitted_ : SupportVectorClassifier
        The fitted model, as plain arrays.
    support_ : ndarray
        The row index of each support vector.
    converged_ : bool
        False, with a warning, if the fit stopped at `max_iter`.

    Examples
    --------
    >>> SVC().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"]).predict([[3.5]]).tolist()
    ['high']
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        mix: float = 0.5,
        class_weight: ClassWeight = None,
        tol: float = TOLERANCE,
        max_iter: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.mix = mix
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter

    def fit_without_warning(self, X: ArrayLike, y: ArrayLike) -> Self:
        values, targets = validate_training_data(self, X, y)
        self.classes_, labels = encode_classes(targets)
        n_classes = len(self.classes_)
        kernel, dual = self._make_kernel(values), DualProblem(values, labels)
        class_weights = compute_class_weights(self.class_weight, self.classes_, np.bincount(labels))
        bounds = check_positive("C", self.C) * class_weights[labels[dual.order]]
        solution = self._solve(dual, kernel, bounds)
        is_support = solution.relative_weights.any(axis=0)
        self.support_ = dual.order[is_support]
        biases = np.zeros((n_classes, n_classes))
        biases[np.triu_indices(n_classes, 1)] = solution.biases
        self.fitted_ = SupportVectorClassifier(
            kernel=kernel,
            support=values[self.support_],
            counts=np.bincount(labels[self.support_], minlength=n_classes),
            weights=(solution.relative_weights * bounds).T[is_support],
            biases=biases,
        )
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return each class's minimum pairwise margin; for two classes, that of the second."""
        scores = self._compute_outputs(X)
        return scores[:, 1] if scores.shape[1] == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the class with the most one-vs-one votes."""
        class_indices = self._compute_outputs(X).argmax(axis=1)
        return self.classes_[class_indices]


class SVR(RegressorMixin, _BaseSVM):
    """A support vector regressor. It does no scaling.

    Errors smaller than `epsilon` have no loss. `tol` is relative to the standard deviation of the
    targets, so it is independent of their scale. The other parameters are those of `SVC`.

    Examples
    --------
    >>> model = SVR(C=100, epsilon=0, kernel="linear").fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[3]]).round(2).tolist()
    [7.0]
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        epsilon: float = 0.1,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        mix: float = 0.5,
        tol: float = TOLERANCE,
        max_iter: int | None = None,
    ) -> None:
        self.C = C
        self.epsilon = epsilon
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.mix = mix
        self.tol = tol
        self.max_iter = max_iter

    def fit_without_warning(self, X: ArrayLike, y: ArrayLike) -> Self:
        values, targets = validate_training_data(self, X, y)
        kernel, cost = self._make_kernel(values), check_positive("C", self.C)
        solution = self._solve(
            DualProblem(values, targets=targets),
            kernel,
            np.full(len(values), cost),
            compute_target_scale(targets),
            epsilon=check_float("epsilon", self.epsilon),
        )
        weights = cost * solution.relative_weights.sum(axis=0)
        self.support_ = np.flatnonzero(weights)
        self.fitted_ = SupportVectorRegressor(
            kernel=kernel,
            support=values[self.support_],
            weights=weights[self.support_],
            bias=float(solution.biases[0]),
        )
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Return the predicted target of each row."""
        return self._compute_outputs(X)[:, 0]
