"""Optimiser overhead compared with mealpy, and the results that the papers report.

Overhead is the CPU time of a search minus that of its objective, per evaluation: population 30,
the evaluations of 300 iterations, the 30-dimensional sphere. faultsift gets a batch objective;
mealpy takes one point per call. mealpy is not in the `bench` extra because it pins an old NumPy:
install it with ``pip install --no-deps mealpy``. ``--full`` uses the grinder paper's 20 runs.
``--tiny`` is a smoke test without mealpy.
"""

import os
import sys
import time
from functools import partial

import numpy as np
from common import TINY, measure_best_time, print_table

from faultsift.optimize import METHODS, minimize
from faultsift.workflow.optimizers import compare_optimizers

AGENTS, ITERATIONS, DIMENSIONS = 30, 3 if TINY else 300, 30
PEERS = {}
if not TINY:
    os.environ["TQDM_DISABLE"] = "1"  # mealpy's progress bar would count as its overhead.
    from mealpy import DE, GA, GWO, PSO, SSA, WOA, FloatVar

    PEERS = {
        "ga": GA.BaseGA,
        "pso": PSO.OriginalPSO,
        "gwo": GWO.OriginalGWO,
        "woa": WOA.OriginalWOA,
        "ssa": SSA.OriginalSSA,
        "de": DE.OriginalDE,
        "sade": DE.SADE,
        "acd-de": DE.JADE,  # mealpy's closest method: it has the same parameter adaptation.
    }
measure_cpu_time = partial(measure_best_time, clock=time.process_time)


def evaluate_sphere(x):
    return np.vecdot(x, x)


def run_faultsift(method, objective):
    bounds, budget = [(-100, 100)] * DIMENSIONS, AGENTS * (ITERATIONS + 1)
    minimize(objective, bounds, method, budget, population=AGENTS, batch=True)


def run_mealpy(method, objective):
    bounds = FloatVar(lb=[-100.0] * DIMENSIONS, ub=[100.0] * DIMENSIONS)
    problem = {"obj_func": objective, "bounds": bounds, "minmax": "min", "log_to": None}
    PEERS[method](epoch=ITERATIONS, pop_size=AGENTS).solve(problem, seed=0)


def measure_overhead(search, method):
    """Return the microseconds per evaluation, excluding the objective."""
    calls = []
    search(method, lambda x: calls.append(x.copy()) or evaluate_sphere(x))
    total_seconds = measure_cpu_time(lambda: search(method, evaluate_sphere))
    objective = measure_cpu_time(lambda: [evaluate_sphere(x) for x in calls])
    return 1e6 * (total_seconds - objective) / (sum(x.size for x in calls) / DIMENSIONS)


def measure_method(method):
    overhead_us = measure_overhead(run_faultsift, method)
    if method not in PEERS:
        return method, overhead_us, "none", "-", "-"
    peer_overhead_us = measure_overhead(run_mealpy, method)
    return (
        method,
        overhead_us,
        PEERS[method].__name__,
        peer_overhead_us,
        peer_overhead_us / overhead_us,
    )


print_table(
    ["Method", "faultsift, µs per evaluation", "mealpy's class", "mealpy, µs", "Ratio"],
    map(measure_method, METHODS),
)
runs = 20 if "--full" in sys.argv else 1
comparison = compare_optimizers(
    "grinder", functions=["F1"], runs=runs, budget=300 if TINY else None
)
print_table(
    ["Function", "Method", f"Mean after {comparison.protocol.budget:,} evaluations (runs: {runs})"],
    ((result.title, result.method, result.mean) for result in comparison.outcomes),
)
