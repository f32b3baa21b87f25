"""Inputs, outputs and working memory of the compiled solver, as tuples of arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faultsift.data import Floats, Indices

Float32Array = NDArray[np.float32]


class TrainingRows(NamedTuple):
    """The training rows in class blocks, with a full or partial cache of squared distances."""

    #: (n_features, n_rows + padding)
    columns: Floats
    #: Half of each row's squared norm.
    half_norms: Floats
    #: The first row of each block, then the number of rows.
    starts: Indices
    #: (n_slots, n_rows). Row ``i`` belongs in slot ``i % n_slots``.
    distances: Float32Array
    #: (n_slots, n_blocks): the row whose distances to that block are in the slot.
    slot_rows: Indices


class KernelCoefficients(NamedTuple):
    """``radial_weight * exp(-gamma * d) + dot_weight * link(slope * x.z + offset)``."""

    radial_weight: float
    gamma: float
    #: Whether ``d`` is the distance, not its square.
    is_laplacian: bool
    dot_weight: float
    slope: float
    offset: float
    #: The link is this power, or tanh if it is 0.
    degree: int


class PairProblems(NamedTuple):
    """One quadratic problem for each pair of blocks."""

    #: (n_pairs, 4): the two blocks, then the row of `relative_weights` that each of them uses.
    pairs: Indices
    #: (2, n_rows): each row's target in a first block, and in a second.
    targets: Floats
    #: C, which `Folds.factors` multiplies.
    cost: float
    max_steps: int
    #: No further fold is fitted once the summed loss exceeds this: the first limit applies while
    #: every fit has converged, and the second otherwise.
    converged_loss_limit: float
    unconverged_loss_limit: float


class Folds(NamedTuple):
    """The training and test rows of each fold. A plain fit is one fold without test rows."""

    #: (n_folds, n_rows): the factor on C of each row; 0 outside the training set.
    factors: Floats
    #: (n_folds,): the optimality gap at which a fit has converged.
    tolerances: Floats
    #: (n_folds + 1,): the range of each fold in the next two arrays.
    test_starts: Indices
    test_indices: Indices
    #: The loss of a wrong class, or the factor on a squared error.
    test_costs: Floats


class DualSolution(NamedTuple):
    """The solution of each fold. A row has one weight for each problem that includes it."""

    #: (n_folds, n_weight_rows, n_rows): each weight divided by its C. On input, the warm starts.
    relative_weights: Floats
    #: The number of folds that have a warm start. Each later fold starts from the previous one.
    n_warm_starts: int
    #: (n_folds,): the summed loss up to and including each fold.
    cumulative_losses: Floats
    #: (n_pairs,), of the last fold that was fitted.
    biases: Floats


class Workspace(NamedTuple):
    """Working memory for one thread."""

    #: (5, n_variables + padding): weights, low and high bounds, targets and gradients.
    variables: Floats
    #: (n_weight_rows + 1, n_rows): the decision values of the current fold, then each row's C.
    row_values: Floats
    #: (n_classes, n_classes): partial decision values and votes of one test row.
    class_sums: Floats
    #: (2, n_variables): the rows whose weights have changed, and their `kernel_matrix` offsets.
    changed_rows: Indices
    weight_changes: Floats
    #: Kernel values of one row.
    kernel_row: Float32Array
    #: Indices of the variables in the working set.
    working_set: Indices
    #: (2, WORKING_SET_SIZE): their rows, and their 1-based offsets in `kernel_cache` (0: absent).
    indices: NDArray[np.uint32]
    #: (4, WORKING_SET_SIZE): their gradients, masks (0 or inf) on increasing and on decreasing,
    #: and kernel diagonal.
    float32_state: Float32Array
    #: (2, WORKING_SET_SIZE): their weights, and half squared norms.
    float64_state: Floats
    kernel_cache: Float32Array
    #: The flattened (n_rows, n_rows) matrix of the current kernel or, without one, a few rows of
    #: the length of `kernel_row`.
    kernel_matrix: Float32Array
    #: (n_rows,): whether a row of the matrix has been computed. Empty if there is no matrix.
    is_in_matrix: NDArray[np.bool_]
    #: The positions in the working set of the variables of a Newton step.
    newton_members: Indices
    #: Their inverse kernel matrix, followed by two vectors.
    newton_matrix: Floats
