"""Compare optimisers for tuning an RBF SVM on the public data, at equal budgets.

Each seed draws a held-out fifth, and five folds of the remaining rows. Every optimiser gets the
same rows, folds, bounds and solver.
"""

import argparse
import csv
import time

import numpy as np
from common import DATA, TINY, print_table
from scipy.stats import sem
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.preprocessing import scale
from svm_tables import (
    compute_window_features,
    load_flow_meter,
    make_clusters,
    run_optuna_with_faultsift_solver,
)

from faultsift.io import read
from faultsift.models import SVC
from faultsift.optimize import METHODS
from faultsift.parallel import use_jobs
from faultsift.tuning import TunedSVC

WINDOW_LENGTH = 2048


def load_window_table(manifest, n_windows, n_blocks=1):
    """Return window features, grouped by recording or by `n_blocks` segments of each."""
    rows, labels, groups = [], [], []
    with (DATA / manifest).open() as lines:
        for recording_index, row in enumerate(csv.DictReader(lines)):
            recording = read((DATA / manifest).parent / row["file"], channel=row.get("channel"))
            samples = recording.channels[0].samples[: n_windows * WINDOW_LENGTH]
            rows.append(compute_window_features(np.reshape(samples, (n_windows, WINDOW_LENGTH))))
            labels += [row["label"]] * n_windows
            groups += [
                recording_index * n_blocks + k * n_blocks // n_windows for k in range(n_windows)
            ]
    return scale(np.vstack(rows)), np.unique(labels, return_inverse=True)[1], np.array(groups)


def iter_tables():
    if TINY:
        yield "Simulated", (*make_clusters(60, 4, 2, separation=1.0), np.arange(60))
        return
    for name in "ABCD":
        values, labels = load_flow_meter(name)
        yield f"Meter {name}", (values, labels, np.arange(len(labels)))
    yield "CWRU", load_window_table("cwru/bearings.csv", 3)
    yield "UESTC", load_window_table("uestc/speeds.csv", 6)
    yield "Pipe leak", load_window_table("pipe-leak/leaks.csv", 50, n_blocks=10)


def tune_svc(method, values, labels, pairs, budget, seed):
    """Return the best cross-validated accuracy, and that candidate fitted to all rows."""
    if method != "Optuna":
        tuned = TunedSVC(method, budget, pairs, seed).fit(values, labels)
        return tuned.best_score_, tuned.best_estimator_
    study = run_optuna_with_faultsift_solver(values, labels, pairs, budget, seed)
    return study.best_value, SVC(**study.best_params).fit(values, labels)


def run_trial(methods, table, budget, seed):
    """Return each method's cross-validated accuracy, held-out accuracy and seconds."""
    values, labels, groups = table
    splitter = StratifiedGroupKFold(5, shuffle=True, random_state=seed)
    train, test = next(splitter.split(*table))
    pairs = list(splitter.split(values[train], labels[train], groups[train]))
    results = []
    for method in methods:
        start = time.process_time()
        score, model = tune_svc(method, values[train], labels[train], pairs, budget, seed)
        seconds = time.process_time() - start
        results.append((score, model.score(values[test], labels[test]), seconds))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="use 20 seeds instead of 5")
    parser.add_argument("--budget", type=int, default=8 if TINY else 200)
    options = parser.parse_args()
    methods, data = [*METHODS] if TINY else [*METHODS, "Optuna"], dict(iter_tables())
    seeds = range(2 if TINY else 20 if options.full else 5)
    TunedSVC(budget=1).fit(*make_clusters(60, 4, 2, separation=1.0))  # Compile the solver.
    runs = [
        [run_trial(methods, table, options.budget, seed) for seed in seeds]
        for table in data.values()
    ]
    scores, held_out, seconds = np.transpose(runs, (3, 2, 0, 1))  # Each (method, table, seed).
    shortfalls = 100 * (scores.max(axis=0) - scores).reshape(len(methods), -1)
    rows = [
        [
            methods[k],
            *(f"{100 * score:.1f}" for score in scores[k].mean(axis=1)),
            f"{shortfalls[k].mean():.2f} ± {sem(shortfalls[k]):.2f}",
            f"{100 * held_out[k].mean():.1f}",
            f"{seconds[k].mean():.2f}",
        ]
        for k in shortfalls.mean(axis=1).argsort(kind="stable")
    ]
    print(f"{options.budget} candidates, {len(seeds)} seeds; accuracies in percent.")
    print_table(["Optimiser", *data, "Shortfall", "Held out", "Seconds"], rows)


if __name__ == "__main__":
    with use_jobs(1):
        main()
