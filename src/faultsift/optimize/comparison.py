"""Comparison of optimisers on test functions: protocols, runs, ranks and significance tests."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import mannwhitneyu, rankdata

from faultsift.data import Floats
from faultsift.optimize.driver import minimize
from faultsift.optimize.functions import NAMES_BY_PAPER_ID, PROBLEMS
from faultsift.optimize.rules import METHODS
from faultsift.parallel import parallel_map

BASELINE_METHOD = "random"
#: An error below this counts as solved. Floats are far denser near the origin than elsewhere,
#: so smaller errors would measure rounding and not the method.
SOLVED_TOLERANCE = 1e-8
SIGNIFICANCE_LEVEL = 0.05
_CURVE_POINTS = 200


@dataclass(frozen=True)
class Protocol:
    """The test functions, methods and search settings of a comparison."""

    functions: tuple[str, ...]
    methods: tuple[str, ...]
    runs: int
    budget: int
    population: int
    dimensions: int = 30

    @property
    def evaluations(self) -> list[int]:
        """The evaluation counts at which convergence curves are sampled."""
        checkpoints = np.linspace(self.budget, 1, min(self.budget, _CURVE_POINTS))
        return checkpoints.round().astype(int)[::-1].tolist()


@dataclass(frozen=True)
class MethodResult:
    """One method's result on one function. The statistics are over the runs' best values."""

    function: str
    shifted: bool
    method: str
    mean: float
    std: float
    median: float
    best: float
    #: Rank by mean, from 1. Methods that tie, or that solved the function, get their average rank.
    rank: float
    #: The p-value of being better than random search; ``None`` for random search.
    p_beats_random: float | None
    #: The p-value of differing from the method of the lowest mean; ``None`` for that method.
    p_differs_from_leader: float | None
    #: The median error (value minus the true minimum) at each of `Protocol.evaluations`.
    curve: list[float] = field(repr=False)

    @property
    def title(self) -> str:
        """The function name, with the suffix ``-shifted`` if its optimum was shifted."""
        return f"{self.function}-shifted" if self.shifted else self.function


@dataclass(frozen=True)
class MethodSummary:
    """One method's summary over the functions that were run both unshifted and shifted."""

    method: str
    plain_rank: float
    shifted_rank: float
    #: The median, over the functions, of the ratio of shifted to unshifted median error.
    error_growth: float
    #: The number of shifted functions on which it is significantly better than random search.
    beats_random: int

    @property
    def needs_origin(self) -> bool:
        """Whether the method is centre-biased: `error_growth` is at least 1000.

        A shift also moves the optimum nearer the bounds, which alone can multiply PSO's error
        by 100.
        """
        return self.error_growth >= 1000


def run_protocol(protocol: Protocol, seed: int) -> OptimizerComparison:
    """Run every method of `protocol` on every function, unshifted and, if possible, shifted."""
    cases = [
        (function, shifted)
        for function in protocol.functions
        for shifted in (False, True)
        if not shifted or PROBLEMS[function].optimum_coordinate is not None
    ]
    jobs = [(*case, method) for case in cases for method in protocol.methods]
    run_job = partial(_run_method, protocol, seed)
    curves = np.array(parallel_map(run_job, jobs, stage="Searching", picklable=True))
    results = [
        result
        for case, case_curves in zip(cases, np.split(curves, len(cases)), strict=True)
        for result in rank_methods(protocol, *case, case_curves)
    ]
    return OptimizerComparison(protocol, results, summarize_methods(results))


def _run_method(protocol: Protocol, seed: int, job: tuple[str, bool, str]) -> Floats:
    """Return the convergence curves, shape (runs, evaluations), of a (function, shifted, method).

    Each run has a different shift, which is the same for every method.
    """
    function, shifted, method = job
    problem = PROBLEMS[function]
    n_dims = problem.n_dims or protocol.dimensions
    checkpoints = np.array(protocol.evaluations) - 1
    curves = []
    for run in range(protocol.runs):
        # With one seed for both, the first point of a search would be collinear with the shift.
        search_seed, shift_seed = np.random.SeedSequence([seed, run]).generate_state(2).tolist()
        result = minimize(
            problem.make_objective(n_dims, np.random.default_rng(shift_seed), shifted=shifted),
            [(-problem.bound, problem.bound)] * n_dims,
            method,
            protocol.budget,
            search_seed,
            population=protocol.population,
            batch=True,
        )
        if result.stopped == "interrupt":
            raise KeyboardInterrupt
        curves.append(result.history[checkpoints])
    return np.array(curves)


def rank_methods(
    protocol: Protocol, function: str, shifted: bool, curves: Floats
) -> list[MethodResult]:
    """Rank and test the methods on `function`. `curves` has shape (methods, runs, evaluations)."""
    problem = PROBLEMS[function]
    minimum = problem.minimum_per_dim * (problem.n_dims or protocol.dimensions)
    values = curves[:, :, -1]
    errors = np.maximum(values - minimum, SOLVED_TOLERANCE)
    ranks = rankdata(errors.mean(axis=1))
    p_beats_random = _compute_p_values(errors, protocol.methods.index(BASELINE_METHOD), "less")
    p_differs_from_leader = _compute_p_values(errors, int(ranks.argmin()), "two-sided")
    return [
        MethodResult(
            function,
            shifted,
            method,
            mean=float(values[index].mean()),
            std=float(values[index].std()),
            median=float(np.median(values[index])),
            best=float(values[index].min()),
            rank=float(ranks[index]),
            p_beats_random=p_beats_random[index],
            p_differs_from_leader=p_differs_from_leader[index],
            curve=np.maximum(np.median(curves[index], axis=0) - minimum, 0).tolist(),
        )
        for index, method in enumerate(protocol.methods)
    ]


def summarize_methods(results: Sequence[MethodResult]) -> list[MethodSummary]:
    """Summarise `results` per method, sorted by mean rank on the shifted functions."""
    unshifted = {
        (result.function, result.method): result for result in results if not result.shifted
    }
    pairs: dict[str, list[tuple[MethodResult, MethodResult]]] = {}
    for result in results:
        if result.shifted:
            pairs.setdefault(result.method, []).append(
                (unshifted[result.function, result.method], result)
            )
    summaries = []
    for method, method_pairs in pairs.items():
        ranks = np.mean([[result.rank for result in pair] for pair in method_pairs], axis=0)
        errors = np.log(
            [[max(result.curve[-1], SOLVED_TOLERANCE) for result in pair] for pair in method_pairs]
        )
        growth = np.exp(np.median(errors[:, 1] - errors[:, 0]))
        win_count = sum(
            (shifted.p_beats_random or 1) < SIGNIFICANCE_LEVEL for _, shifted in method_pairs
        )
        summaries.append(
            MethodSummary(method, float(ranks[0]), float(ranks[1]), float(growth), win_count)
        )
    return sorted(summaries, key=lambda summary: summary.shifted_rank)


def apply_holm_correction(p_values: Floats) -> Floats:
    """Adjust `p_values` for multiple comparisons, by Holm's method.

    >>> apply_holm_correction(np.array([0.04, 0.01, 0.03])).tolist()
    [0.06, 0.03, 0.06]
    """
    order = p_values.argsort()
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0)[order.argsort()]


def _compute_p_values(errors: Floats, reference: int, alternative: str) -> list[float | None]:
    """Return Holm-adjusted rank-sum p-values of each row of `errors` against row `reference`."""
    p_values = [
        mannwhitneyu(method_errors, errors[reference], alternative=alternative).pvalue
        for method_errors in np.delete(errors, reference, axis=0)
    ]
    # The p-value is NaN if every run ties.
    corrected = apply_holm_correction(np.nan_to_num(p_values, nan=1.0)).tolist()
    return [*corrected[:reference], None, *corrected[reference:]]


#: The papers count iterations. Each budget is population * (iterations + 1): the cost of a method
#: with one evaluation per agent and iteration.
PROTOCOLS = {
    "quick": Protocol(
        functions=("sphere", "rosenbrock", "ackley", "griewank", "schwefel-2.26"),
        methods=METHODS,
        runs=7,
        budget=30 * 201,
        population=30,
    ),
    "valve": Protocol(
        functions=tuple(NAMES_BY_PAPER_ID[f"f{number}"] for number in range(1, 13)),
        methods=("iho", "ho", "pso", "gwo", "woa", "ssa"),
        runs=30,
        budget=30 * 301,
        population=30,
    ),
    "grinder": Protocol(
        functions=tuple(NAMES_BY_PAPER_ID[f"F{number}"] for number in range(1, 9)),
        methods=("de", "jde", "sade", "acd-de"),
        runs=20,
        budget=100 * 3001,
        population=100,
    ),
}


@dataclass(frozen=True)
class OptimizerComparison:
    """The result of `compare_optimizers`."""

    protocol: Protocol
    #: One per function, variant (unshifted, then shifted) and method.
    outcomes: list[MethodResult]
    #: One per method, sorted by shifted rank. Empty if no function can be shifted.
    standings: list[MethodSummary]

    def rows(self) -> list[dict[str, Any]]:
        """Return `outcomes` as JSON-serialisable dictionaries, without their curves."""
        settings = {"runs": self.protocol.runs, "budget": self.protocol.budget}
        return [
            {name: value for name, value in vars(result).items() if name != "curve"}
            | {
                "function": result.title,
                "numbers": list(PROBLEMS[result.function].paper_ids),
                **settings,
            }
            for result in self.outcomes
        ]
