"""The feature tables of the SVM tuning benchmarks, and the reference search with Optuna."""

import numpy as np
from common import DATA
from sklearn.datasets import make_classification
from sklearn.preprocessing import minmax_scale, scale

from faultsift.datasets import simulate_grinders
from faultsift.models.fitted.kernel import Kernel
from faultsift.signal.packets import packet_energies
from faultsift.signal.statistics import time_statistics
from faultsift.tuning.svm_folds import prepare_classification


def compute_window_features(windows):
    """Return the nine statistics and eight packet energies of each window."""
    return np.hstack([time_statistics(windows), packet_energies(windows)])


def load_flow_meter(name):
    table = np.loadtxt(DATA / "flowmeter" / f"Meter {name}")
    return scale(table[:, :-1]), table[:, -1].astype(int) - 1


def make_clusters(n_rows, n_columns, n_classes, separation):
    """Return one simulated Gaussian cluster for each class."""
    values, labels = make_classification(
        n_rows,
        n_columns,
        n_informative=min(n_columns, 20),
        n_redundant=0,
        n_classes=n_classes,
        n_clusters_per_class=1,
        class_sep=separation,
        random_state=0,
    )
    return scale(values), labels


def make_grinder_table(n_rows):
    """Return the grinder paper's 62 features of simulated grinders, 50 rows for each."""
    rows, labels = [], []
    for recording in simulate_grinders(units_per_class=n_rows // 250, seconds=50):
        vibration_features = [
            compute_window_features(axis.samples.reshape(50, -1)) for axis in recording.channels[:3]
        ]
        rows.append(
            np.column_stack(
                [*vibration_features, *(channel.samples for channel in recording.channels[3:])]
            )
        )
        labels += [recording.label] * 50
    return minmax_scale(np.vstack(rows)), np.unique(labels, return_inverse=True)[1]


def run_optuna_search(score, budget, seed):
    """Maximise ``score(C=..., gamma=...)`` with Optuna's default sampler, in TunedSVC's bounds."""
    import optuna

    def evaluate_trial(trial):
        names = ("C", "gamma")
        return score(**{name: trial.suggest_float(name, 2**-10, 2**10, log=True) for name in names})

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(evaluate_trial, budget)
    return study


def run_optuna_with_faultsift_solver(values, labels, pairs, budget, seed):
    """Run Optuna on exact scores, without pruning, from a solver faster than scikit-learn's."""
    dual, folds = prepare_classification(values, labels, np.unique(labels), pairs, None)

    def compute_score(**parameters):
        weights = np.zeros((len(pairs), *dual.weight_shape))
        *_, results = dual.cross_validate(Kernel(), parameters, folds, weights, 1, (np.inf, np.inf))
        return 1 - results.cumulative_losses[-1] / len(pairs)

    with dual.share_distances():
        return run_optuna_search(compute_score, budget, seed)
