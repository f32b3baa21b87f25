"""TunedSVC against Optuna with scikit-learn: 200 candidates, the same bounds and five folds.

The tables are unlike each other, and the last line names the worst one.

On the large tables, the reference search would take minutes to hours. There, Optuna selects its
candidates using faultsift's solver and pruning, and scikit-learn is timed on one fold of a sample.
"""

import argparse
import resource
from itertools import tee

import numpy as np
from common import DATA, TINY, measure_cpu_time, measure_time, print_table
from sklearn.datasets import make_classification
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from svm_tables import (
    load_flow_meter,
    make_clusters,
    make_grinder_table,
    run_optuna_search,
    run_optuna_with_faultsift_solver,
)

from faultsift.models.fitted.kernel import Kernel
from faultsift.parallel import use_jobs
from faultsift.tuning import TunedSVC
from faultsift.tuning.svm_folds import prepare_classification
from faultsift.tuning.svm_pruning import PruningObjective

BUDGET = 8 if TINY else 200


def compute_reference_score(values, labels, pairs, **parameters):
    return cross_val_score(SVC(**parameters), values, labels, cv=pairs).mean()


def measure_reference_search(values, labels, pairs):
    """Return the CPU seconds and the best score of the reference search."""
    seconds, study = measure_cpu_time(
        run_optuna_search,
        lambda **point: compute_reference_score(values, labels, pairs, **point),
        BUDGET,
        0,
    )
    return seconds, study.best_value


def compare_scores(name, values, labels, n_seeds):
    """Return the mean best score of each search over seeds, and their difference."""
    pairs = list(StratifiedKFold(5).split(values, labels))
    scores = [
        (
            TunedSVC(budget=BUDGET, cv=pairs, random_state=seed).fit(values, labels).best_score_,
            run_optuna_with_faultsift_solver(values, labels, pairs, BUDGET, seed).best_value,
        )
        for seed in range(n_seeds)
    ]
    score, reference_score = np.mean(scores, axis=0)
    return name, *(f"{value:.4f}" for value in (score, reference_score, score - reference_score))


def estimate_reference_search(values, labels, pairs, n_samples):
    """Return the CPU seconds of the reference search, estimated from a sample, and its score."""
    validation = prepare_classification(values, labels, np.unique(labels), pairs, None)
    objective = PruningObjective(validation, Kernel(), ["C", "gamma"], {"C": 1.0, "gamma": 1.0})
    with validation.dual.share_distances():
        study = run_optuna_search(
            lambda C, gamma: 1 - objective(np.array([[C, gamma]]))[0], BUDGET, 0
        )
    step = BUDGET // n_samples
    seconds = [
        measure_cpu_time(
            compute_reference_score, values, labels, [pairs[k % len(pairs)]], **trial.params
        )[0]
        for k, trial in enumerate(study.trials[step // 2 :: step])
    ]
    return np.mean(seconds) * len(pairs) * BUDGET, study.best_value


def measure_table(name, values, labels, n_samples=None):
    pairs = list(StratifiedKFold(5).split(values, labels))
    seconds_one_thread, tuned = measure_cpu_time(
        TunedSVC(budget=BUDGET, cv=pairs).fit, values, labels
    )
    peak_gib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    with use_jobs(2):
        seconds_two_threads, _ = measure_time(tuned.fit, values, labels)
    if TINY:  # Optuna is not in the `dev` extra.
        reference_seconds = reference_score = np.nan
    elif n_samples:
        reference_seconds, reference_score = estimate_reference_search(
            values, labels, pairs, n_samples
        )
    else:
        reference_seconds, reference_score = measure_reference_search(values, labels, pairs)
    verified_score = compute_reference_score(values, labels, pairs, **tuned.best_params_)
    return [
        f"{name}, {len(values)} × {values.shape[1]}",
        seconds_one_thread,
        seconds_two_threads,
        f"{reference_seconds:.0f} (from {n_samples} fits)" if n_samples else reference_seconds,
        f"{reference_seconds / seconds_one_thread:.0f}×",
        *(f"{score:.4f}" for score in (tuned.best_score_, verified_score, reference_score)),
        f"{peak_gib:.2f}",
    ]


def iter_tables(full):
    if TINY:
        yield "Simulated grinders", *make_grinder_table(250)
        return
    if DATA.is_dir():
        for name in "ABCD":
            yield f"Meter {name}", *load_flow_meter(name)
    yield "Simulated clusters", *make_clusters(800, 5, 6, separation=2.0)
    yield "Simulated overlapping clusters", *make_clusters(800, 5, 6, separation=1.0)
    values, labels = make_classification(
        800, 7, n_informative=6, n_redundant=0, n_classes=5, class_sep=1.3, random_state=0
    )
    yield "Simulated pairs of clusters", scale(values), labels
    yield "Simulated grinders", *make_grinder_table(5000), 20
    if full:
        yield "Simulated grinders", *make_grinder_table(25_000), 8


def print_table_and_worst(header, rows, column_name):
    """Print the table, then the row with the lowest number in the column `column_name`."""
    rows, printed_rows = tee(rows)
    print_table(header, printed_rows)
    column = header.index(column_name)
    worst = min(rows, key=lambda row: float(row[column].rstrip("×")))
    print(f"\nWorst {column_name.lower()}: {worst[column]} ({worst[0]})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="add the table of 25,000 rows")
    parser.add_argument(
        "--only", default="", help="keep the tables whose 'name, rows' contains this"
    )
    parser.add_argument("--seeds", type=int, help="compare only the scores, over this many seeds")
    options = parser.parse_args()
    tables = (
        table
        for table in iter_tables(options.full)
        if options.only in f"{table[0]}, {len(table[1])}"
    )
    if options.seeds:
        rows = (compare_scores(*table[:3], options.seeds) for table in tables)
        header = ["Table", "Mean score", "Optuna's mean score", "Difference"]
        print_table_and_worst(header, rows, "Difference")
        return
    warm_up = make_clusters(100, 5, 3, separation=1.0)
    TunedSVC(budget=10).fit(*warm_up)
    if not TINY:
        run_optuna_search(lambda **point: compute_reference_score(*warm_up, 5, **point), 12, 0)
    print("CPU seconds for one thread; wall-clock seconds for two.")
    header = ["Table", "One thread", "Two threads", "Reference", "Ratio", "Score"]
    header += ["Score in scikit-learn", "Reference score", "Peak GiB"]
    print_table_and_worst(header, (measure_table(*table) for table in tables), "Ratio")


if __name__ == "__main__":
    with use_jobs(1):
        main()
