"""The twin extreme learning machine: two planes for each pair of classes."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.exceptions import ConvergenceWarning

from faultsift.checks import check_integer, check_positive
from faultsift.data import Floats, Indices
from faultsift.errors import InputError
from faultsift.jit import SAFE_FASTMATH, jit_kernel
from faultsift.models.classifier import FittedClassifier
from faultsift.models.elm import compute_ridge_cholesky, make_random_layer
from faultsift.models.fitted.base import Fitted, Pipeline
from faultsift.models.fitted.elm import TwinElm
from faultsift.models.scaling import fit_standard_scaler
from faultsift.parallel import parallel_map

_MAX_ELEMENTS = 10**8
_TOLERANCE = 1e-3


class TwinELMClassifier(FittedClassifier):
    """A one-vs-one twin extreme learning machine. It standardises its input.

    Each pair of classes has two hyperplanes in the hidden layer. Each passes close to one class
    and at a distance of at least 1 from the other. The pair votes for the class of the nearer
    hyperplane. Ties go to the class with the smaller summed distance.

    Parameters
    ----------
    n_hidden : int
        The number of sigmoid nodes, at most 5000. Their weights are random.
    C : float
        The hinge-loss penalty on rows of the other class that are closer to a plane than 1.
    ridge : float
        The penalty on a plane's squared weights.
    class_weight : dict, "balanced" or None
        The weight of each class's rows, in both the proximity term and the hinge loss.
    max_iter : int
        Maximum number of passes over the other class's rows, for each plane.
    random_state : int, RandomState or None
        The seed of the hidden layer.

    Attributes
    ----------
    fitted_ : Fitted
        The fitted model, as plain arrays.
    n_iter_ : int
        The largest number of passes that any plane required.

    References
    ----------
    .. [1] Y. Wan, S. Song, G. Huang and S. Li, Neurocomputing 260, 2017.
    """

    def __init__(
        self,
        n_hidden: int = 50,
        *,
        C: float = 1.0,
        ridge: float = 0.01,
        class_weight: Any = None,
        max_iter: int = 10_000,
        random_state: Any = 0,
    ) -> None:
        self.n_hidden = n_hidden
        self.C = C
        self.ridge = ridge
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to `X` of shape (n_rows, n_columns) and the class labels `y`."""
        if self.fit_without_warning(X, y).n_iter_ >= self.max_iter:
            message = (
                f"A plane did not converge after {self.max_iter} passes. Raise max_iter or lower C."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _fit_model(self, values: Floats, labels: Indices, class_weights: Floats) -> Fitted:
        costs = check_positive("C", self.C) * class_weights
        ridge = check_positive("ridge", self.ridge)
        max_iter = check_integer("max_iter", self.max_iter, 1, 10**9)
        hidden = make_random_layer(values.shape[1], self.n_hidden, self.random_state)
        n_nodes, n_classes = len(hidden.biases), len(class_weights)
        if n_nodes * max(len(values), n_classes**2) > _MAX_ELEMENTS:
            raise InputError(
                f"A twin ELM of {n_nodes} nodes on {len(values)} rows of {n_classes} classes needs "
                "too much memory. Lower n_hidden, or use ELMClassifier."
            )
        scaler = fit_standard_scaler(values)
        activations = [
            hidden.apply(scaler.apply(values[labels == label])) for label in range(n_classes)
        ]
        planes = np.zeros((n_nodes, n_classes, n_classes))

        def fit_planes(near_class: int) -> int:
            # Whitening by the near class turns each problem into a linear SVM with no bias.
            factor = compute_ridge_cholesky(
                class_weights[near_class] * (activations[near_class].T @ activations[near_class]),
                ridge,
            )
            max_passes = 0
            for far_class in set(range(n_classes)) - {near_class}:
                rows = linalg.solve_triangular(factor, activations[far_class].T, lower=True).T
                plane, passes = _solve_hinge_dual(
                    np.ascontiguousarray(rows), costs[far_class], max_iter
                )
                planes[:, near_class, far_class] = linalg.solve_triangular(
                    factor, plane, lower=True, trans=1
                )
                max_passes = max(max_passes, passes)
            return max_passes

        self.n_iter_ = max(parallel_map(fit_planes, range(n_classes)))
        return Pipeline(links=(scaler, TwinElm(hidden=hidden, planes=planes)))


@jit_kernel(fastmath=SAFE_FASTMATH)
def _solve_hinge_dual(rows: Floats, cost: float, max_iter: int) -> tuple[Floats, int]:
    """Minimise ``|w|**2 / 2 + cost * sum(max(0, 1 - rows @ w))``; return w and the pass count.

    This is dual coordinate descent in shuffled order, with shrinking: a row whose multiplier is
    held at a bound is inactive until the active rows converge (Hsieh et al., ICML 2008).
    """
    n_rows, n_nodes = rows.shape
    plane, alphas, order = np.zeros(n_nodes), np.zeros(n_rows), np.arange(n_rows)
    n_active, visit_count, rng_state, shrink_threshold, reset_threshold = n_rows, 0, 1, np.inf, 0.1
    while visit_count < max_iter * n_rows:
        is_full_pass, max_violation, position = n_active == n_rows, 0.0, 0
        visit_count += n_active
        while position < n_active:
            rng_state = rng_state * 48271 % 2147483647
            swap_position = position + rng_state % (n_active - position)
            order[position], order[swap_position] = order[swap_position], order[position]
            row = order[position]
            gradient, curvature = -1.0, 1e-300
            for node in range(n_nodes):
                gradient += rows[row, node] * plane[node]
                curvature += rows[row, node] * rows[row, node]
            position += 1
            if (alphas[row] == 0 and gradient > 0) or (alphas[row] == cost and gradient < 0):
                if abs(gradient) > shrink_threshold:
                    n_active -= 1
                    position -= 1
                    order[position], order[n_active] = order[n_active], row
                continue
            max_violation = max(max_violation, abs(gradient))
            alpha = min(max(alphas[row] - gradient / curvature, 0.0), cost)
            step = alpha - alphas[row]
            alphas[row] = alpha
            for node in range(n_nodes):
                plane[node] += step * rows[row, node]
        if is_full_pass and max_violation < _TOLERANCE:
            break
        shrink_threshold = max_violation
        if max_violation < reset_threshold:
            n_active, shrink_threshold, reset_threshold = (
                n_rows,
                np.inf,
                max(reset_threshold / 4, _TOLERANCE / 2),
            )
    return plane, -(-visit_count // n_rows)
