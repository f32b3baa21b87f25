"""The solver's Newton steps, against the optimality conditions solved by NumPy."""

import numba
import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from faultsift.models._svm import smo
from faultsift.models._svm.workspace import make_workspace

SIZE = 13
take_newton_steps = numba.njit(lambda *arguments: smo._take_newton_steps(*arguments))


def make_problem(seed):
    """Return a kernel matrix, targets, and initial weights of zero sum with the targets' signs."""
    values = np.random.default_rng(seed).standard_normal((SIZE, 3))
    is_first_block = np.arange(SIZE) < 5
    weights = np.where(is_first_block, 0.08, -0.05)
    return rbf_kernel(values, gamma=0.5).astype(np.float32), np.sign(weights), weights


def run_newton_steps(matrix, targets, weights, low, high, max_cost=10**9):
    workspace = make_workspace(SIZE, 1, SIZE, has_matrix=False)
    workspace.variables[1:3, :SIZE] = low, high
    workspace.working_set[:SIZE] = np.arange(SIZE)
    workspace.indices[1, :SIZE] = 1 + SIZE * np.arange(SIZE)
    workspace.kernel_cache[: SIZE**2] = matrix.ravel()
    workspace.float32_state[0, :SIZE] = targets - matrix @ weights
    workspace.float32_state[1:3, :SIZE] = np.where([weights < high, weights > low], 0, np.inf)
    workspace.float64_state[0, :SIZE] = weights
    take_newton_steps(SIZE, max_cost, workspace)
    return workspace.float64_state[0, :SIZE]


@pytest.mark.parametrize("seed", range(5))
def test_newton_step_reaches_optimum_without_active_bounds(seed):
    matrix, targets, weights = make_problem(seed)
    system = np.block([[matrix, np.ones((SIZE, 1))], [np.ones(SIZE), 0]])
    expected = np.linalg.solve(system, [*targets, 0])[:SIZE]
    limit = np.full(SIZE, 1e6)
    actual = run_newton_steps(matrix, targets, weights, -limit, limit)
    np.testing.assert_allclose(actual, expected, atol=1e-3 * abs(expected).max())


@pytest.mark.parametrize("seed", range(20))
def test_newton_steps_fix_variables_at_bounds_and_optimize_the_rest(seed):
    matrix, targets, weights = make_problem(seed)
    low, high = np.minimum(2 * targets, 0), np.maximum(2 * targets, 0)
    high[0] = weights[0]  # A variable that starts at a bound is excluded.
    actual = run_newton_steps(matrix, targets, weights, low, high)
    is_free = (low < actual) & (actual < high)
    assert actual[0] == weights[0]
    assert np.all((low <= actual) & (actual <= high))
    assert 1 < is_free.sum() < SIZE - 1
    assert actual.sum() == pytest.approx(0, abs=1e-12)
    assert np.ptp((targets - matrix @ actual)[is_free]) < 1e-4
    before, after = (w @ matrix @ w / 2 - targets @ w for w in (weights, actual))
    assert after < before


def test_newton_steps_skip_costly_or_indefinite_problems():
    matrix, targets, weights = make_problem(0)
    bounds = np.full(SIZE, -9.0), np.full(SIZE, 9.0)
    for actual in (
        run_newton_steps(matrix, targets, weights, *bounds, max_cost=SIZE**3 - 1),
        run_newton_steps(2 - matrix, targets, weights, *bounds),
    ):
        np.testing.assert_array_equal(actual, weights)
