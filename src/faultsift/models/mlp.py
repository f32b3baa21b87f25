"""A neural network with one hidden layer of rectified linear units, trained by Adam.

The settings and random draws are those of scikit-learn's `MLPClassifier`, with which the tests
compare it. On the small batches used here, most of that class's time is Python overhead.
"""

import math

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.jit import jit_kernel, jit_routine
from faultsift.models.fitted.base import Fitted, Pipeline
from faultsift.models.fitted.linear import Linear, ReLU, make_output_layers

_N_HIDDEN, _MAX_EPOCHS, _MAX_BATCH_SIZE, _L2_PENALTY = 100, 200, 200, 1e-4
_LEARNING_RATE, _MEAN_DECAY, _SQUARE_DECAY, _ADAM_EPSILON = 1e-3, 0.9, 0.999, 1e-8
#: Training stops after more than this many consecutive epochs that lower the best loss by less.
_MAX_STALLED_EPOCHS, _MIN_IMPROVEMENT = 10, 1e-4


def fit_mlp(values: Floats, labels: Indices, seed: int) -> Fitted:
    """Fit the network to the log loss. The model outputs log probabilities."""
    n_rows, n_classes = len(values), int(labels.max()) + 1
    rng, layers = np.random.RandomState(seed), []
    for shape in (values.shape[1], _N_HIDDEN), (_N_HIDDEN, 1 if n_classes == 2 else n_classes):
        # The weights with the biases as their last row, then Adam's two moments.
        layers.append(np.zeros((3, shape[0] + 1, shape[1])))
        limit = math.sqrt(6 / sum(shape))
        layers[-1][0] = rng.uniform(-limit, limit, layers[-1].shape[1:])
    design = np.ascontiguousarray(np.column_stack([values, np.ones(n_rows)]))
    batch_size, order = int(np.clip(n_rows // 8, 1, _MAX_BATCH_SIZE)), np.arange(n_rows)
    best_loss, n_stalled = math.inf, 0
    for epoch in range(_MAX_EPOCHS):
        order, step = order[rng.permutation(n_rows)], epoch * math.ceil(n_rows / batch_size)
        loss = _run_epoch(design[order], labels[order], batch_size, step, layers[0], layers[1])
        n_stalled = n_stalled + 1 if loss > best_loss - _MIN_IMPROVEMENT else 0
        best_loss = min(best_loss, loss)
        if n_stalled > _MAX_STALLED_EPOCHS:
            break
    hidden, output = (layer[0] for layer in layers)
    hidden_layer = Linear(weights=hidden[:-1], bias=hidden[-1])
    return Pipeline(links=(hidden_layer, ReLU(), *make_output_layers(output[:-1], output[-1])))


@jit_routine()
def _convert_to_errors(logits: Floats, label: int) -> float:
    """Replace one row's `logits` by the gradient of its log loss, and return that loss."""
    # A single logit is that of class 1, relative to an implicit logit of 0 for class 0.
    is_binary = len(logits) == 1
    largest = 0.0 if is_binary else -math.inf
    for k in range(len(logits)):
        largest = max(largest, logits[k])
    total = math.exp(-largest) if is_binary else 0.0
    for k in range(len(logits)):
        total += math.exp(logits[k] - largest)
    true_index = label - is_binary
    loss = math.log(total) + largest - (logits[true_index] if true_index >= 0 else 0.0)
    for k in range(len(logits)):
        logits[k] = math.exp(logits[k] - largest) / total - (k == true_index)
    return loss


@jit_routine()
def _take_adam_step(layer: Floats, gradient: Floats, n_rows: int, rate: float) -> None:
    """Update `layer` with `gradient`, the sum over `n_rows` rows, and the penalty on weights."""
    for i in range(len(gradient)):
        penalty = _L2_PENALTY if i < len(gradient) - 1 else 0.0
        weights, means, squares = layer[0, i], layer[1, i], layer[2, i]
        for k in range(len(weights)):
            slope = (gradient[i, k] + penalty * weights[k]) * (1 / n_rows)
            means[k] = _MEAN_DECAY * means[k] + (1 - _MEAN_DECAY) * slope
            squares[k] = _SQUARE_DECAY * squares[k] + (1 - _SQUARE_DECAY) * slope * slope
            weights[k] -= rate * means[k] / (math.sqrt(squares[k]) + _ADAM_EPSILON)


@jit_kernel()
def _run_epoch(
    design: Floats, labels: Indices, batch_size: int, step: int, hidden: Floats, output: Floats
) -> float:
    """Take one step for each batch, after `step` earlier ones. Return the mean penalised loss."""
    loss = 0.0
    for start in range(0, len(design), batch_size):
        inputs = design[start : start + batch_size]
        sums, activations = np.dot(inputs, hidden[0]), np.empty((len(inputs), _N_HIDDEN + 1))
        for row in range(len(inputs)):
            for k in range(_N_HIDDEN):
                activations[row, k] = max(sums[row, k], 0.0)
            activations[row, _N_HIDDEN] = 1.0
        errors = np.dot(activations, output[0])
        for row in range(len(inputs)):
            loss += _convert_to_errors(errors[row], labels[start + row])
        hidden_errors = np.dot(errors, output[0][:-1].T)
        for row in range(len(inputs)):
            for k in range(_N_HIDDEN):
                hidden_errors[row, k] *= sums[row, k] > 0
        step += 1
        rate = _LEARNING_RATE * math.sqrt(1 - _SQUARE_DECAY**step) / (1 - _MEAN_DECAY**step)
        gradients = np.dot(inputs.T, hidden_errors), np.dot(activations.T, errors)
        for index, layer in enumerate((hidden, output)):
            weights = layer[0][:-1].ravel()
            loss += 0.5 * _L2_PENALTY * np.dot(weights, weights)
            _take_adam_step(layer, gradients[index], len(inputs), rate)
    return loss / len(design)
