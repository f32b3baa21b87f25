import math

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.optimize import rosen

from faultsift.optimize import minimize
from faultsift.optimize.comparison import PROTOCOLS, Protocol, rank_methods, summarize_methods
from faultsift.optimize.functions import NAMES_BY_PAPER_ID, PROBLEMS
from faultsift.report.optimizer_plots import plot_convergence, plot_iho_weight

SMALL_COMMAND = ["optimizers", "--functions", "f1,f12", "--methods", "woa, de", "--dimensions", 10]
SMALL_COMMAND += ["--runs", 5, "--budget", 1500]
MINIMA = {
    "schwefel-2.26": ([420.968746] * 30, -12569.487),
    "kowalik": ([0.192833, 0.190836, 0.123117, 0.135766], 0.0003075),
    "camel": ([0.089842, -0.712656], -1.0316285),
}


def make_objective(name, n_dims, *, shifted=False, seed=0):
    return PROBLEMS[name].make_objective(n_dims, np.random.default_rng(seed), shifted=shifted)


@pytest.mark.parametrize("name", PROBLEMS)
def test_function_has_published_minimum(name):
    point, value = MINIMA.get(name, ([PROBLEMS[name].optimum_coordinate] * 30, 0))
    assert make_objective(name, len(point))(np.array([point]))[0] == pytest.approx(value, rel=1e-4)
    assert PROBLEMS[name].minimum_per_dim * len(point) == pytest.approx(value, rel=1e-4)


@pytest.mark.parametrize(
    ("paper_id", "value"),
    [
        ("f1", 54),
        ("f2", 10 + 14),
        ("f3", 1 + 1 + 36),
        ("f4", 7),
        ("f5", rosen([1, -2, 7])),
        ("f6", 1.5**2 + 1.5**2 + 7.5**2),
        ("f7", -math.sin(1) + 2 * math.sin(2**0.5) - 7 * math.sin(7**0.5)),
        ("f8", 20 - 20 * math.exp(-0.2 * 18**0.5)),
        ("f9", 1 + 54 / 4000 - math.cos(1) * math.cos(2 / 2**0.5) * math.cos(7 / 3**0.5)),
        ("f10", 0.1 * (9 + 36) + 100 * 2**4),
        ("F5", 54 / 4000),
    ],
)
def test_function_value_matches_formula(paper_id, value):
    objective = make_objective(NAMES_BY_PAPER_ID[paper_id], 3)
    assert objective(np.array([[1.0, -2, 7]]))[0] == pytest.approx(value)


def test_noisy_function_has_half_normal_multiplier():
    scores = make_objective(NAMES_BY_PAPER_ID["F3"], 1)(np.ones((5000, 1)))
    assert scores.min() >= 1
    assert scores.mean() == pytest.approx(1 + 0.4 * math.sqrt(2 / math.pi), abs=0.01)


def test_shifted_optimum_is_within_80_percent_of_bounds():
    shifted = make_objective("offset-sphere", 8, shifted=True)
    result = minimize(shifted, [(-100, 100)] * 8, budget=8000, batch=True)
    assert result.fun < 1e-8
    assert 40 < np.abs(result.x).max() <= 80


def test_ranks_p_values_and_summaries_of_synthetic_runs():
    protocol = Protocol(("sphere",), ("woa", "de", "random"), runs=6, budget=1, population=4)
    runs = np.arange(1.0, 7)[:, None]
    unshifted = rank_methods(
        protocol, "sphere", False, np.array([1e-90 * runs, 1e-9 * runs, 100 * runs])
    )
    shifted = rank_methods(
        protocol, "sphere", True, np.array([101 * runs, 1e-9 * runs, 100 * runs])
    )
    assert [result.rank for result in unshifted] == [1.5, 1.5, 3]  # Solved functions tie.
    assert [result.rank for result in shifted] == [3, 1, 2]
    assert shifted[0].p_beats_random > 0.5 > 0.01 > shifted[1].p_beats_random
    assert shifted[2].p_beats_random is shifted[1].p_differs_from_leader is None
    summary = [
        (entry.method, entry.needs_origin, entry.beats_random)
        for entry in summarize_methods(unshifted + shifted)
    ]
    assert summary == [("de", False, 1), ("random", False, 0), ("woa", True, 0)]


def test_paper_protocols_cover_all_functions():
    assert {*PROTOCOLS["valve"].functions, *PROTOCOLS["grinder"].functions} == set(PROBLEMS)


def test_optimizers_json_lists_all_cases_for_any_job_count(cli):
    rows = cli(*SMALL_COMMAND, "--json", "--jobs", 1).json
    assert [(row["function"], row["method"]) for row in rows] == [
        (function, method)
        for function in ("sphere", "sphere-shifted", "camel")
        for method in ("woa", "de", "random")
    ]
    assert all({"mean", "std", "rank"} <= row.keys() for row in rows)
    assert rows == cli(*SMALL_COMMAND, "--json", "--jobs", 3).json
    assert rows != cli(*SMALL_COMMAND, "--json", "--jobs", 1, "--seed", 1).json


def test_optimizers_reports_origin_bias_and_plots_shifted_function(cli, tmp_path):
    result = cli(*SMALL_COMMAND, "--jobs", 1, "--plot", tmp_path / "curves.svg")
    assert "Origin bias: woa." in result.out
    assert "shifted mean" in result.out
    assert "sphere-shifted" in (tmp_path / "curves.svg").read_text()


@pytest.mark.parametrize("method", ["random", "de"])
def test_optimizers_accepts_one_run_of_one_evaluation(cli, method):
    options = ["optimizers", "--methods", method, "--runs", 1, "--budget", 1]
    assert cli(*options).status == 0
    assert cli(*options, "--json").json[0]["std"] == 0


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--functions", "spere", "Did you mean 'sphere'"),
        ("--methods", "cma", "must be one of"),
        ("--protocol", "slow", "must be one of"),
        ("--runs", 0, "runs must be"),
        ("--dimensions", 10**6, "dimensions must be"),
        ("--plot", "curves.txt", ".png"),
    ],
)
def test_optimizers_rejects_invalid_options(cli, option, value, message):
    result = cli("optimizers", option, value)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_convergence_and_weight_plots_draw_input_values():
    left, right = Figure().subplots(2)
    (line,) = plot_convergence(left, {"de": [4, 0]}, log=True).lines
    assert line.get_xydata().tolist() == [[1, 4], [2, 1e-16]]
    assert plot_iho_weight(right).lines[0].get_ydata()[50] == pytest.approx(0.918730, abs=1e-6)
