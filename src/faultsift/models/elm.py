"""The extreme learning machine: a random hidden layer and a ridge regression."""

from typing import Any

import numpy as np
from scipy import linalg
from sklearn.utils import check_random_state

from faultsift.checks import check_integer, check_positive
from faultsift.data import Floats, Indices
from faultsift.models.classifier import FittedClassifier
from faultsift.models.fitted.base import Fitted, Pipeline
from faultsift.models.fitted.elm import Elm, HiddenLayer, iter_row_blocks
from faultsift.models.scaling import fit_standard_scaler
from faultsift.models.validation import convert_value_errors

_MAX_HIDDEN_NODES = 5000


class ELMClassifier(FittedClassifier):
    """An extreme learning machine. It standardises its input.

    Parameters
    ----------
    n_hidden : int
        The number of sigmoid nodes, at most 5000. Their weights are random.
    C : float
        The inverse of the ridge penalty: higher fits the training rows more closely.
    class_weight : dict, "balanced" or None
        The weight of each class's rows.
    random_state : int, RandomState or None
        The seed of the hidden layer.

    Attributes
    ----------
    fitted_ : Fitted
        The fitted model, as plain arrays.

    References
    ----------
    .. [1] G.-B. Huang, H. Zhou, X. Ding and R. Zhang, IEEE Trans. SMC-B 42(2), 2012.

    Examples
    --------
    >>> ELMClassifier().fit([[0], [1], [5], [6]], ["ok", "ok", "worn", "worn"]).predict([[5.5]])[0]
    np.str_('worn')
    """

    def __init__(
        self,
        n_hidden: int = 50,
        *,
        C: float = 100.0,
        class_weight: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.n_hidden = n_hidden
        self.C = C
        self.class_weight = class_weight
        self.random_state = random_state

    def _fit_model(self, values: Floats, labels: Indices, class_weights: Floats) -> Fitted:
        ridge = 1 / check_positive("C", self.C)
        hidden = make_random_layer(values.shape[1], self.n_hidden, self.random_state)
        scaler = fit_standard_scaler(values)
        values = scaler.apply(values)
        sqrt_weights = np.sqrt(class_weights)
        targets, n_nodes = np.diag(sqrt_weights), len(hidden.biases)
        if len(values) < n_nodes:  # The dual form has the same solution and a smaller system.
            activations = hidden.apply(values) * sqrt_weights[labels, None]
            factor = compute_ridge_cholesky(activations @ activations.T, ridge)
            readout = activations.T @ linalg.cho_solve((factor, True), targets[labels])
        else:
            gram, moments = np.zeros((n_nodes, n_nodes)), np.zeros((n_nodes, len(sqrt_weights)))
            for rows in iter_row_blocks(len(values), n_nodes):
                activations = hidden.apply(values[rows]) * sqrt_weights[labels[rows], None]
                gram += activations.T @ activations
                moments += activations.T @ targets[labels[rows]]
            readout = linalg.cho_solve((compute_ridge_cholesky(gram, ridge), True), moments)
        return Pipeline(links=(scaler, Elm(hidden=hidden, readout=readout)))


def make_random_layer(n_inputs: int, n_hidden: object, random_state: Any) -> HiddenLayer:
    """Draw a hidden layer whose weights and biases are uniform on [-1, 1].

    For `n_inputs` > 3 the weights are scaled down, so that a node's pre-activation has unit
    variance on standardised inputs. Otherwise most sigmoids would saturate.
    """
    n_nodes = check_integer("n_hidden", n_hidden, 1, _MAX_HIDDEN_NODES)
    with convert_value_errors():
        parameters = check_random_state(random_state).uniform(-1, 1, (n_inputs + 1, n_nodes))
    return HiddenLayer(
        weights=parameters[:-1] * min(1, np.sqrt(3 / n_inputs)), biases=parameters[-1]
    )


def compute_ridge_cholesky(gram: Floats, ridge: float) -> Floats:
    """Return the lower Cholesky factor of ``gram + ridge * I``, overwriting `gram`.

    `ridge` is raised to at least the rounding error of `gram`, so that the factor always exists.
    """
    gram[np.diag_indices_from(gram)] += max(ridge, 1e-14 * gram.trace())
    return linalg.cholesky(gram, lower=True, overwrite_a=True)
