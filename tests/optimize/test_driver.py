import math
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faultsift import progress
from faultsift.errors import InputError, SearchError
from faultsift.optimize import METHODS, Categorical, Integer, Log, driver, minimize

BOUNDS = [(-5, 5), (-5, 5)]
parametrize_methods = pytest.mark.parametrize("method", METHODS)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def evaluate_sphere(x):
    return ((x - 2) ** 2).sum(axis=-1)


def record_calls(f):
    points = []
    return points, lambda x: points.append(x.copy()) or f(x)


@parametrize_methods
@given(
    budget=st.integers(1, 150),
    population=st.integers(4, 13),
    bounds=st.lists(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=2), min_size=1, max_size=3),
)
def test_minimize_respects_budget_and_bounds(method, budget, population, bounds):
    bounds = np.sort(bounds)
    points, f = record_calls(evaluate_sphere)
    result = minimize(f, bounds, method, budget, population=population)
    scores = evaluate_sphere(np.array(points))
    assert len(points) == result.nfev == budget
    assert ((bounds[:, 0] <= points) & (points <= bounds[:, 1])).all()
    assert result.fun == scores.min()
    np.testing.assert_array_equal(result.x, points[scores.argmin()])
    np.testing.assert_array_equal(result.history, np.minimum.accumulate(scores))


@parametrize_methods
def test_minimize_is_deterministic_for_seed(method):
    history = minimize(evaluate_sphere, BOUNDS, method, 123, seed=1).history
    assert np.array_equal(
        history, minimize(evaluate_sphere, BOUNDS, method, 123, seed=1, batch=True).history
    )
    assert not np.array_equal(
        history, minimize(evaluate_sphere, BOUNDS, method, 123, seed=2).history
    )


@parametrize_methods
def test_minimize_records_failures_and_continues(method):
    def fail_in_regions(x):
        if len(points) <= 25 or x[0] < -3:  # The first generations fail entirely.
            raise ZeroDivisionError("undefined")
        return math.nan if x[1] < -3 else -math.inf if x[1] > 4 else evaluate_sphere(x)

    points, f = record_calls(fail_in_regions)
    result = minimize(f, BOUNDS, method, 300)
    failed_indices = [i for i, (a, b) in enumerate(points) if i < 25 or a < -3 or not -3 <= b <= 4]
    assert [failure.evaluation for failure in result.failures] == failed_indices
    assert result.failures[0].reason == "ZeroDivisionError: undefined"
    assert (result.nfev, result.fun) == (300, evaluate_sphere(result.x))


@parametrize_methods
def test_minimize_handles_constant_objective_and_extreme_bounds(method):
    points, f = record_calls(lambda x: 1.0)
    result = minimize(f, [(-1e100, 1e100), (3, 3)], method, 200)
    assert np.isfinite(points).all()
    np.testing.assert_array_equal(result.x, points[0])


@pytest.mark.parametrize("batch", [False, True])
def test_minimize_raises_if_all_evaluations_fail(batch):
    with pytest.raises(SearchError, match=r"All 30 .* ZeroDivisionError") as exc_info:
        minimize(lambda x: 1 / 0, BOUNDS, budget=30, batch=batch)
    assert isinstance(exc_info.value.__cause__, ZeroDivisionError)


def test_minimize_propagates_faultsift_errors():
    def raise_input_error(x):
        raise InputError("bad table")

    points, f = record_calls(raise_input_error)
    with pytest.raises(InputError, match="bad table"):
        minimize(f, BOUNDS)
    assert len(points) == 1


def test_minimize_is_unaffected_by_objective_that_mutates_argument():
    def overwrite_argument(x):
        score, x[...] = evaluate_sphere(x), 0
        return score

    assert (
        minimize(overwrite_argument, BOUNDS, budget=99).fun
        == minimize(evaluate_sphere, BOUNDS, budget=99).fun
    )


@pytest.mark.parametrize(("batch", "limit", "nfev"), [(False, 13, 13), (True, 3, 30)])
def test_minimize_returns_best_point_at_time_limit(monkeypatch, batch, limit, nfev):
    points, f = record_calls(evaluate_sphere)
    monkeypatch.setattr(driver, "time", SimpleNamespace(monotonic=lambda: len(points)))
    result = minimize(f, BOUNDS, population=10, batch=batch, time_limit=limit)
    assert (result.stopped, result.nfev) == ("time", nfev)
    assert result.fun == evaluate_sphere(np.array(points)).min()


def make_interrupting_objective(calls):
    def f(x):
        if len(points) > calls:
            raise KeyboardInterrupt
        return evaluate_sphere(x)

    points, objective = record_calls(f)
    return points, objective


@pytest.mark.parametrize(
    ("batch", "calls", "nfev"), [(False, 3, 3), (False, 20, 20), (True, 2, 20)]
)
def test_minimize_returns_best_point_on_keyboard_interrupt(batch, calls, nfev):
    points, f = make_interrupting_objective(calls)
    result = minimize(f, BOUNDS, population=10, batch=batch)
    assert (result.stopped, result.nfev) == ("interrupt", nfev)
    assert result.fun == evaluate_sphere(np.array(points[:-1])).min()


def test_minimize_reraises_keyboard_interrupt_before_first_score():
    with pytest.raises(KeyboardInterrupt):
        minimize(make_interrupting_objective(0)[1], BOUNDS)


def test_minimize_reports_evaluation_count_as_progress():
    events = []
    with progress.listen(lambda *event: events.append(event)):
        minimize(evaluate_sphere, BOUNDS, budget=25, population=10, stage="Tuning")
    assert events == [("Tuning", done, 25) for done in (10, 20, 25)]


def test_random_search_samples_each_dimension_type_uniformly():
    points, f = record_calls(lambda x: 0.0)
    minimize(f, [Log(1e-3, 1e3), Integer(1, 3), Categorical(["a", None, (1, 2)])], "random", 3000)
    scale, count, choice = np.array(points).T
    assert np.mean(scale < 0.1) == pytest.approx(1 / 3, abs=0.03)
    assert {type(value) for value in count} == {int}
    assert Counter(count) == pytest.approx(dict.fromkeys([1, 2, 3], 1000), abs=90)
    assert Counter(choice) == pytest.approx(dict.fromkeys(["a", None, (1, 2)], 1000), abs=90)


def test_minimize_reaches_bounds_of_mixed_dimensions():
    space = [Log(1e-3, 0.7), Integer(-2, 9), Categorical(range(10**12))]
    result = minimize(lambda x: -x[0] - x[1] - x[2] / 1e12, space)
    assert result.x.tolist() == [pytest.approx(0.7), 9, 10**12 - 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"f": 3}, "f must be a function"),
        ({"method": "acdde"}, "Did you mean 'acd-de'"),
        ({"budget": 0}, "budget must be"),
        ({"budget": True}, "budget must be"),
        ({"population": 3}, "population must be"),
        ({"seed": -1}, "seed must be"),
        ({"time_limit": 0}, "time_limit must be"),
        ({"bounds": []}, "bounds must hold"),
        ({"bounds": (-5, 5)}, "Dimension 1 .* pair"),
        ({"bounds": [(0, 1), (2, 1)]}, "Dimension 2 .* high must be"),
        ({"bounds": [(0, math.inf)]}, "high must be"),
        ({"bounds": [Log(0, 1)]}, "above 0"),
        ({"bounds": [Integer(0.5, 2)]}, "an integer"),
        ({"bounds": [Categorical([])]}, "empty"),
        ({"bounds": [Categorical("abc")]}, "must be a list"),
        ({"f": np.sum, "batch": True}, "one number for each"),
    ],
)
def test_minimize_rejects_invalid_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        minimize(**{"f": evaluate_sphere, "bounds": BOUNDS, **arguments})
