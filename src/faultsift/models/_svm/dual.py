"""A training set prepared for the solver, reusable for any kernel, C and subset of rows."""

import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import combinations
from typing import NamedTuple

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.errors import InputError
from faultsift.jit.simd import allocate_aligned_zeros
from faultsift.models._svm import smo
from faultsift.models._svm.structures import (
    DualSolution,
    Folds,
    KernelCoefficients,
    PairProblems,
    TrainingRows,
    Workspace,
)
from faultsift.models._svm.workspace import make_workspace
from faultsift.models.fitted.kernel import Kernel
from faultsift.parallel import get_job_count, parallel_map

#: Memory limit for all shared distance matrices of a process. One matrix can have 27,000 rows.
MAX_SHARED_BYTES = 11 * 2**28
#: Size of each thread's distance cache where there is no shared matrix.
CACHE_BYTES = 2**28

#: Up to this row count, each thread of a search keeps the kernel matrix of its current candidate.
_MAX_MATRIX_ROWS = 1500
#: One call of the solver fits folds with about this many rows in total, and cannot be interrupted.
_ROWS_PER_CALL = 5000
#: The step limit of a pair of classes in a search, before the 100 steps per variable.
_SEARCH_STEP_LIMIT = 200_000
# A larger gamma would overflow float32.
_MAX_GAMMA = 1e38

_shared_bytes_lock = threading.Lock()
_shared_bytes = 0


class SolverResult(NamedTuple):
    """The return value of `DualProblem.solve`."""

    #: (n_weight_rows, n_rows): each weight divided by its C.
    relative_weights: Floats
    #: (n_pairs,)
    biases: Floats
    step_count: int
    #: False if the step limit was reached first.
    converged: bool


class FoldResults(NamedTuple):
    """The folds that `DualProblem.cross_validate` has fitted."""

    #: The summed loss up to and including each fold.
    cumulative_losses: list[float]
    #: Whether no fit reached the step limit.
    converged: bool


class DualProblem:
    """The dual problems of one training set. `solve` and `cross_validate` are thread-safe.

    Rows are sorted by class, and so are all arrays with one entry per row: see `order`.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_features)
    labels : ndarray of shape (n_rows,), optional
        Class indices from 0, for a classification.
    targets : ndarray of shape (n_rows,), optional
        The targets of a regression.
    """

    def __init__(
        self, values: Floats, labels: Indices | None = None, *, targets: Floats | None = None
    ) -> None:
        blocks = np.zeros(len(values), np.intp) if labels is None else labels
        #: The original index of each sorted row.
        self.order = np.argsort(blocks, kind="stable")
        self.starts = np.concatenate([[0], np.cumsum(np.bincount(blocks))]).astype(np.intp)
        if labels is None:
            pairs = [(0, 0, 0, 1)]
        else:
            pairs = [(a, b, b - 1, a) for a, b in combinations(range(len(self.starts) - 1), 2)]
        self.pairs = np.array(pairs, np.intp)
        #: The shape of the weights of one fit: (n_weight_rows, n_rows).
        self.weight_shape = (int(self.pairs[:, 2:].max()) + 1, len(values))
        self._targets = targets
        self._target_scale = 1.0 if targets is None else _compute_scale(targets)
        self._n_variables = int(np.diff(self.starts)[self.pairs[:, :2]].sum(axis=1).max())
        # Distances are stored as float32, so the values are scaled to avoid overflow.
        self._scale = _compute_scale(values)
        self._columns = allocate_aligned_zeros(values.shape[1], len(values) + smo.DISTANCE_STEP)
        columns = np.divide(values[self.order].T, self._scale, out=self._columns[:, : len(values)])
        self._half_norms = 0.5 * np.einsum("ij,ij->j", columns, columns)
        self._max_squared_norm = 2 * float(self._half_norms.max())
        self._signs = np.repeat([[1.0], [-1.0]], len(values), axis=1)
        self._shared: TrainingRows | None = None
        self._local = threading.local()

    @contextmanager
    def share_distances(self) -> Iterator[None]:
        """Precompute all distances for the context, if memory allows. Results are unaffected."""
        global _shared_bytes
        required_bytes = _compute_matrix_bytes(len(self.order))
        with _shared_bytes_lock:
            size = required_bytes if _shared_bytes + required_bytes <= MAX_SHARED_BYTES else 0
            _shared_bytes += size
        try:
            if size:
                self._shared, self._local = self._compute_all_distances(), threading.local()
            yield
        finally:
            self._shared, self._local = None, threading.local()
            with _shared_bytes_lock:
                _shared_bytes -= size

    def solve(
        self,
        kernel: Kernel,
        bounds: Floats,
        *,
        tolerance: float,
        max_steps: int | None,
        base_step_limit: int,
        epsilon: float = 0.0,
    ) -> SolverResult:
        """Solve for each pair of classes, or for the regression. `bounds` is each row's C.

        The default of `max_steps`, which applies to each pair of classes, is `base_step_limit`
        plus 100 per variable.
        """
        max_steps = max_steps or base_step_limit + 100 * self._n_variables
        parameters, no_limits = {"C": 1.0, "epsilon": epsilon}, (math.inf, math.inf)
        coefficients, problem = self._make_problem(kernel, parameters, max_steps, no_limits)
        folds = self.make_folds([bounds], [tolerance], [np.empty(0, np.intp)], [np.empty(0)])
        weights, biases = np.zeros((1, *self.weight_shape)), np.empty(len(self.pairs))
        solution = DualSolution(weights, 1, np.empty(1), biases)
        rows, workspace = self._get_workspace(coefficients)
        _, step_count, status = smo.solve_folds(
            rows, coefficients, problem, folds, solution, workspace, 0, 1, smo.SOLVED
        )
        if status == smo.OVERFLOWED:
            raise _make_overflow_error(kernel)
        biases *= self._target_scale
        return SolverResult(weights[0], biases, step_count, status == smo.SOLVED)

    def make_folds(
        self,
        factors: Sequence[Floats],
        tolerances: Sequence[float],
        test_indices: Sequence[Indices],
        test_costs: Sequence[Floats],
    ) -> Folds:
        """Combine the arrays of each fold, whose rows are in sorted order. See `Folds`."""
        return Folds(
            np.array(factors, float),
            np.array(tolerances) / self._target_scale,
            np.cumsum([0, *map(len, test_indices)]),
            np.concatenate(test_indices).astype(np.intp),
            np.concatenate(test_costs) * self._target_scale**2,
        )

    def cross_validate(
        self,
        kernel: Kernel,
        parameters: Mapping[str, float],
        folds: Folds,
        weights: Floats,
        n_warm_starts: int,
        loss_limits: tuple[float, float],
    ) -> Iterator[FoldResults]:
        """Fit and score `folds` in order, a few at a time, and yield the results so far.

        Parameters
        ----------
        kernel : Kernel
        parameters : dict
            ``C``, the ``epsilon`` of a regression, and any ``gamma`` and ``mix`` that replace
            those of `kernel`.
        folds : Folds
        weights : ndarray of shape (n_folds, *weight_shape)
            Receives the solutions. On input, the first `n_warm_starts` are initial weights.
        n_warm_starts : int
            At least 1. Each later fold starts from the solution of the previous one.
        loss_limits : tuple of float
            The summed loss above which no further fold is fitted: while all fits have converged,
            and otherwise.
        """
        max_steps = _SEARCH_STEP_LIMIT + 100 * self._n_variables
        coefficients, problem = self._make_problem(kernel, parameters, max_steps, loss_limits)
        losses = np.empty(n_folds := len(weights))
        solution = DualSolution(weights, n_warm_starts, losses, np.empty(len(self.pairs)))
        rows, workspace = self._get_workspace(coefficients)
        fold, stop, status = 0, 0, smo.SOLVED
        while fold == stop < n_folds:
            stop = min(fold + max(1, _ROWS_PER_CALL // len(self.order)), n_folds)
            fold, _, status = smo.solve_folds(
                rows, coefficients, problem, folds, solution, workspace, fold, stop, status
            )
            if status == smo.OVERFLOWED:
                raise _make_overflow_error(kernel)
            yield FoldResults(losses[:fold].tolist(), status == smo.SOLVED)

    def _make_problem(
        self,
        kernel: Kernel,
        parameters: Mapping[str, float],
        max_steps: int,
        loss_limits: tuple[float, float],
    ) -> tuple[KernelCoefficients, PairProblems]:
        coefficients, kernel_scale = _normalize_kernel(
            kernel, parameters, self._max_squared_norm, self._scale
        )
        if not math.isfinite(kernel_scale):
            raise _make_overflow_error(kernel)
        targets = self._signs
        if self._targets is not None:
            targets = (self._targets - parameters["epsilon"] * self._signs) / self._target_scale
        cost = parameters["C"] * kernel_scale / self._target_scale
        return coefficients, PairProblems(self.pairs, targets, cost, max_steps, *loss_limits)

    def _get_workspace(self, coefficients: KernelCoefficients) -> tuple[TrainingRows, Workspace]:
        local = self._local
        if not hasattr(local, "workspace"):
            n_weight_rows, n_rows = self.weight_shape
            has_matrix = self._shared is not None and n_rows <= _MAX_MATRIX_ROWS
            local.workspace = make_workspace(
                n_rows, n_weight_rows, self._n_variables, has_matrix=has_matrix
            )
        elif local.coefficients != coefficients:
            local.workspace.is_in_matrix.fill(False)
        local.coefficients = coefficients
        if self._shared is not None:
            return self._shared, local.workspace
        if not hasattr(local, "rows"):
            n_rows = len(self.order)
            local.rows = self._allocate_rows(min(n_rows, max(2, CACHE_BYTES // (4 * n_rows))))
        return local.rows, local.workspace

    def _allocate_rows(self, n_slots: int) -> TrainingRows:
        distances = np.empty((n_slots, len(self.order)), np.float32)
        slot_rows = np.full((n_slots, len(self.starts) - 1), -1, np.intp)
        return TrainingRows(self._columns, self._half_norms, self.starts, distances, slot_rows)

    def _compute_all_distances(self) -> TrainingRows:
        n_rows, step = len(self.order), 512
        rows = self._allocate_rows(n_rows)

        def fill_chunk(first: int) -> None:
            last = min(first + step, n_rows)
            smo.fill_distances(rows.columns, first, last, 0, n_rows, rows.distances, np.empty(step))

        parallel_map(fill_chunk, range(0, n_rows, step))
        rows.slot_rows[:] = np.arange(n_rows)[:, None]
        return rows


def exceeds_shared_memory(row_counts: Sequence[int]) -> bool:
    """Return whether these distance matrices fit `MAX_SHARED_BYTES` singly but not concurrently."""
    sizes = [size for size in map(_compute_matrix_bytes, row_counts) if size <= MAX_SHARED_BYTES]
    return sum(sorted(sizes)[-get_job_count() :]) > MAX_SHARED_BYTES


def _compute_matrix_bytes(n_rows: int) -> int:
    return 4 * n_rows**2


def _make_overflow_error(kernel: Kernel) -> InputError:
    return InputError(
        f"The {kernel.name} kernel overflows on these values. Scale the columns first."
    )


def _compute_scale(values: Floats) -> float:
    """Return a power of two near the largest column range. Division by it is exact."""
    max_range = float(np.ptp(values, axis=0).max())
    if not max_range < 1e150:
        raise InputError("An SVM cannot use values that differ by over 1e150. Scale them first.")
    return 2.0 ** math.frexp(max_range)[1]


def _normalize_kernel(
    kernel: Kernel, parameters: Mapping[str, float], max_squared_norm: float, input_scale: float
) -> tuple[KernelCoefficients, float]:
    """Return the kernel divided by an upper bound on its values, and that bound.

    Multiplying C by the bound gives the same model, and keeps a polynomial kernel of unscaled
    values within float32. `max_squared_norm` refers to the rows divided by `input_scale`.
    """
    is_laplacian = kernel.name == "laplace"
    input_gamma = parameters.get("gamma", kernel.gamma)
    gamma = min(input_gamma * input_scale * (1.0 if is_laplacian else input_scale), _MAX_GAMMA)
    if kernel.name in ("rbf", "laplace"):
        return KernelCoefficients(1.0, gamma, is_laplacian, 0.0, 0.0, 0.0, 0), 1.0
    if kernel.name == "sigmoid":
        return KernelCoefficients(0.0, 0.0, False, 1.0, gamma, kernel.coef0, 0), 1.0
    is_linear = kernel.name == "linear"
    slope, offset, degree = (
        (1.0, 0.0, 1) if is_linear else (input_gamma, kernel.coef0, kernel.degree)
    )
    slope *= input_scale * input_scale
    radial_weight = parameters.get("mix", kernel.mix) if kernel.name == "mix" else 0.0
    max_base = slope * max_squared_norm + abs(offset) or 1.0
    with np.errstate(all="ignore"):  # The caller reports an overflow.
        max_polynomial = (1 - radial_weight) * np.float64(max_base) ** degree
        scale = radial_weight + max_polynomial
        weights = float(radial_weight / scale), float(max_polynomial / scale)
    coefficients = KernelCoefficients(
        weights[0], gamma, False, weights[1], slope / max_base, offset / max_base, degree
    )
    return coefficients, float(scale)
