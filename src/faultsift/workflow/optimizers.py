"""``compare_optimizers``: optimisers at equal budgets, with shifted optima and a baseline."""

from collections.abc import Sequence

from faultsift.checks import check_choice, check_integer
from faultsift.optimize import METHODS
from faultsift.optimize.comparison import (
    BASELINE_METHOD,
    PROTOCOLS,
    OptimizerComparison,
    Protocol,
    run_protocol,
)
from faultsift.optimize.functions import NAMES_BY_PAPER_ID, PROBLEMS
from faultsift.parallel import use_jobs


def compare_optimizers(
    protocol: str = "quick",
    *,
    functions: Sequence[str] | None = None,
    methods: Sequence[str] | None = None,
    runs: int | None = None,
    budget: int | None = None,
    population: int | None = None,
    dimensions: int | None = None,
    seed: int = 0,
    jobs: int = 1,
) -> OptimizerComparison:
    """Run optimisers on test functions, both as published and with the optimum shifted.

    Parameters
    ----------
    protocol : {"quick", "valve", "grinder"}
        Supplies the defaults of the next six arguments.
    functions : sequence of str, optional
        Names such as ``"sphere"``, or the papers' identifiers such as ``"f1"`` and ``"F3"``.
    methods : sequence of str, optional
        Random search is always added, as the baseline.
    runs, budget, population, dimensions : int, optional
        `budget` is the number of evaluations in one run.
    seed : int
        Seed of the searches and the shifts.
    jobs : int
        Number of threads. The searches mostly hold the GIL, so more threads gain little.

    Examples
    --------
    >>> comparison = compare_optimizers(functions=["sphere"], methods=["de", "woa"], runs=3)
    >>> [summary.method for summary in comparison.standings if summary.needs_origin]
    ['woa']
    """
    defaults = PROTOCOLS[check_choice("protocol", protocol, PROTOCOLS)]

    def resolve_setting(name: str, value: int | None, low: int, high: int) -> int:
        return check_integer(name, getattr(defaults, name) if value is None else value, low, high)

    function_names = [NAMES_BY_PAPER_ID.get(name, name) for name in functions or defaults.functions]
    resolved = Protocol(
        functions=_check_choices("function", function_names, tuple(PROBLEMS)),
        methods=_check_choices(
            "method", [*(methods or defaults.methods), BASELINE_METHOD], METHODS
        ),
        runs=resolve_setting("runs", runs, 1, 1000),
        budget=resolve_setting("budget", budget, 1, 10**7),
        population=resolve_setting("population", population, 4, 10_000),
        dimensions=resolve_setting("dimensions", dimensions, 2, 100),
    )
    with use_jobs(jobs):
        return run_protocol(resolved, check_integer("seed", seed, 0))


def _check_choices(kind: str, names: Sequence[str], choices: Sequence[str]) -> tuple[str, ...]:
    """Return `names` without duplicates. Raise `InputError` for one that is not in `choices`."""
    return tuple(dict.fromkeys(check_choice(f"Each {kind}", name, choices) for name in names))
