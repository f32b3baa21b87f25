import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import svm as libsvm
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import (
    GroupKFold,
    ShuffleSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from faultsift import train
from faultsift.errors import InputError, SearchError
from faultsift.models import SVC, SVR
from faultsift.models._svm import dual, smo
from faultsift.models.fitted.kernel import KERNELS, Kernel
from faultsift.optimize import METHODS
from faultsift.parallel import use_jobs
from faultsift.tuning import TunedSVC, TunedSVR, svm_pruning, svm_warm_starts
from faultsift.tuning.svm_folds import prepare_classification

X, Y = make_classification(
    260, 5, n_informative=4, n_redundant=0, n_classes=4, weights=[0.5, 0.25, 0.15], random_state=0
)
X = scale(X)
TARGETS = 50 * np.sin(X[:, 0]) + 20 * X[:, 1] + np.random.default_rng(0).normal(0, 5, len(X))
GROUPS = np.arange(len(X)) // 13
#: Solvers stop within a tolerance, so a row on the decision boundary may get either class.
ONE_ROW_TOLERANCE = 1.1 / len(X)


@pytest.fixture
def on_fit(monkeypatch):
    """Return a function that installs a hook, called with the fit count before each fold fit."""

    def install_hook(hook):
        solve_folds, counter = smo.solve_folds, itertools.count(1)

        def solve_folds_with_hook(*arguments):
            hook(next(counter))
            return solve_folds(*arguments)

        monkeypatch.setattr(dual, "_ROWS_PER_CALL", 1)
        monkeypatch.setattr(smo, "solve_folds", solve_folds_with_hook)

    return install_hook


@pytest.mark.parametrize(
    ("options", "groups", "reference_options"),
    [
        ({}, None, {"cv": 5}),
        ({"cv": 4}, GROUPS, {"cv": StratifiedGroupKFold(4)}),
        ({"cv": GroupKFold(3)}, GROUPS, {"cv": GroupKFold(3)}),
        (
            {"cv": (shuffled := list(ShuffleSplit(4, test_size=0.3, random_state=0).split(X)))},
            None,
            {"cv": shuffled},
        ),
        ({"class_weight": "balanced"}, None, {"scoring": "balanced_accuracy"}),
        ({"class_weight": {3: 4.0}}, None, {}),
    ],
)
def test_tuned_svc_score_matches_scikit_learn(options, groups, reference_options):
    tuned = TunedSVC(budget=40, **options).fit(X, Y, groups)
    reference = libsvm.SVC(class_weight=options.get("class_weight"), **tuned.best_params_)
    expected = cross_val_score(reference, X, Y, groups=groups, **reference_options).mean()
    assert tuned.best_score_ == pytest.approx(expected, abs=ONE_ROW_TOLERANCE)
    assert np.mean(tuned.predict(X) == reference.fit(X, Y).predict(X)) >= 0.995


@pytest.mark.parametrize("kernel", KERNELS)
def test_warm_start_scores_match_cold_starts(kernel):
    values, labels, targets = X[:80], Y[:80], TARGETS[:80]
    tuned = TunedSVC(budget=20, cv=3, kernel=kernel).fit(values, labels)
    cold_start_scores = cross_val_score(
        SVC(kernel=kernel, **tuned.best_params_), values, labels, cv=3
    )
    assert tuned.best_score_ == pytest.approx(cold_start_scores.mean(), abs=1e-9)
    assert ("gamma" in tuned.best_params_) == (kernel != "linear")
    assert ("mix" in tuned.best_params_) == (kernel == "mix")
    tuned = TunedSVR(budget=20, cv=3, kernel=kernel).fit(values, targets)
    model = SVR(kernel=kernel, **tuned.best_params_)
    cold_start_scores = cross_val_score(
        model, values, targets, cv=3, scoring="neg_mean_squared_error"
    )
    assert tuned.best_score_ == pytest.approx(cold_start_scores.mean(), rel=0.01)


def test_tuned_svr_group_score_matches_scikit_learn():
    tuned = TunedSVR(budget=60).fit(X, TARGETS, GROUPS)
    options = {"groups": GROUPS, "cv": GroupKFold(5), "scoring": "neg_mean_squared_error"}
    expected = cross_val_score(libsvm.SVR(**tuned.best_params_), X, TARGETS, **options).mean()
    assert tuned.best_score_ == pytest.approx(expected, rel=0.01)
    assert -tuned.best_score_ < 0.1 * TARGETS.var()


@pytest.mark.parametrize("absent", range(4))
def test_tuned_svc_handles_class_absent_from_training_fold(absent):
    rows = np.arange(len(X))
    pairs = [(rows[(rows % 2 == 0) & (absent != Y)], rows[1::2])]
    tuned = TunedSVC(budget=20, cv=pairs, class_weight="balanced").fit(X, Y)
    reference = libsvm.SVC(class_weight="balanced", **tuned.best_params_)
    expected = cross_val_score(reference, X, Y, cv=pairs, scoring="balanced_accuracy").mean()
    assert tuned.best_score_ == pytest.approx(expected)


def test_tuned_svc_pools_balanced_accuracy_if_folds_lack_classes():
    groups = 2 * Y + np.arange(len(Y)) % 2
    pairs = list(GroupKFold(4).split(X, Y, groups))
    tuned = TunedSVC(budget=20, cv=pairs, class_weight="balanced").fit(X, Y)
    reference = libsvm.SVC(class_weight="balanced", **tuned.best_params_)
    pooled = balanced_accuracy_score(Y, cross_val_predict(reference, X, Y, cv=pairs))
    assert tuned.best_score_ == pytest.approx(pooled)


def test_train_reports_unconverged_svm_in_evaluation_warnings(monkeypatch):
    monkeypatch.setattr("faultsift.models.svm._BASE_STEP_LIMIT", 0)
    rng = np.random.default_rng(5)
    frame = pd.DataFrame(rng.normal(1000, 100, (60, 3)), columns=list("abc"))
    frame["fault"] = rng.choice(["leak", "wear"], 60)
    changes = ["transforms=[]", "model.optimizer=none", "model.C=1000", "model.gamma=1"]
    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        model = train(frame, "flow-meter", label="fault", changes=changes, jobs=1)
    assert any("stopped before it converged" in text for text in model.evaluation.warnings)


@pytest.mark.parametrize("method", METHODS)
def test_tuned_svc_uses_exact_budget(method):
    tuned = TunedSVC(method, budget=33, cv=2).fit(X[:60], Y[:60])
    assert len(tuned.history_) == len(tuned.candidates_["C"]) == 33
    assert tuned.history_[-1] == pytest.approx(1 - tuned.best_score_)
    assert tuned.candidates_["error"].min() == pytest.approx(1 - tuned.best_score_)


@pytest.mark.parametrize("method", ["random", "acd-de", "iho"])
def test_pruned_candidates_score_below_best_or_lose_tie(method):
    tuned = TunedSVC(method, budget=40).fit(X, Y)
    candidates = tuned.candidates_
    is_pruned = candidates["n_folds"] < 5
    assert is_pruned.sum() >= 10
    for cost, gamma in zip(candidates["C"][is_pruned], candidates["gamma"][is_pruned], strict=True):
        is_rougher = cost * gamma > tuned.best_params_["C"] * tuned.best_params_["gamma"]
        score = cross_val_score(SVC(cost, gamma=gamma), X, Y).mean()
        assert score < tuned.best_score_ + (1e-12 if is_rougher else 0)


def test_rougher_ties_on_separable_data_are_pruned_without_changing_result(monkeypatch):
    values = X + 30 * (Y[:, None] == Y[0])
    values, labels = values / values.std(), Y[0] == Y
    pruned = TunedSVC("random", budget=60).fit(values, labels)
    monkeypatch.setattr(svm_pruning, "_compute_loss_limits", lambda *_: (np.inf, np.inf))
    unpruned = TunedSVC("random", budget=60).fit(values, labels)
    assert (pruned.best_params_, pruned.best_score_) == (unpruned.best_params_, 1)
    is_tied = unpruned.candidates_["error"] == 0
    assert np.median(pruned.candidates_["n_folds"][is_tied]) == 1


def test_pruning_does_not_change_random_search_result(monkeypatch):
    pruned = TunedSVC("random", budget=60).fit(X, Y)
    monkeypatch.setattr(svm_pruning, "_compute_loss_limits", lambda *_: (np.inf, np.inf))
    unpruned = TunedSVC("random", budget=60).fit(X, Y)
    assert pruned.candidates_["n_folds"].sum() < unpruned.candidates_["n_folds"].sum() == 300
    assert (pruned.best_params_, pruned.best_score_) == (
        unpruned.best_params_,
        unpruned.best_score_,
    )


def test_tuned_svc_breaks_ties_by_smoothness():
    labels = np.arange(60) % 2
    tuned = TunedSVC(budget=60).fit(X[:60] + 8 * labels[:, None], labels)
    candidates = tuned.candidates_
    perfect = (candidates["C"] * candidates["gamma"])[candidates["error"] == 0]
    assert len(set(perfect)) > 5
    assert tuned.best_params_["C"] * tuned.best_params_["gamma"] == perfect.min()


def test_objective_caches_repeated_candidates(on_fit):
    fits = []
    on_fit(fits.append)
    folds = prepare_classification(X, Y, np.unique(Y), list(StratifiedKFold(3).split(X, Y)), None)
    objective = svm_pruning.PruningObjective(
        folds, Kernel(), ["C", "gamma"], {"C": 1.0, "gamma": 1.0}
    )
    errors = [*objective(np.ones((2, 2))), *objective(np.ones((1, 2)))]
    assert len(set(errors)) == 1
    assert len(fits) == 3


@pytest.mark.parametrize(("tuner", "targets"), [(TunedSVC, Y), (TunedSVR, TARGETS)])
def test_tuned_svm_is_independent_of_job_count_and_memory(monkeypatch, tuner, targets):
    def run_search(jobs):
        with use_jobs(jobs):
            tuned = tuner(budget=30).fit(X, targets)
        return tuned.candidates_, tuned.best_params_, tuned.fitted_.weights

    expected = run_search(1)
    np.testing.assert_equal(run_search(3), expected)
    monkeypatch.setattr(dual, "MAX_SHARED_BYTES", 0)
    monkeypatch.setattr(dual, "_ROWS_PER_CALL", 1)
    monkeypatch.setattr(dual, "CACHE_BYTES", 50_000)
    np.testing.assert_equal(run_search(2), expected)


def test_objective_fits_equivalent_polynomial_kernels_once(on_fit):
    fits = []
    on_fit(fits.append)
    folds = prepare_classification(X, Y, np.unique(Y), list(StratifiedKFold(3).split(X, Y)), None)
    objective = svm_pruning.PruningObjective(
        folds, Kernel(name="poly"), ["C", "gamma"], {"C": 1.0, "gamma": 1.0}
    )
    first, second = objective(np.array([[1, 0.5], [8, 0.25]]))
    assert len(fits) == 3
    expected = cross_val_score(libsvm.SVC(kernel="poly", C=8, gamma=0.25), X, Y, cv=3).mean()
    assert first == second == pytest.approx(1 - expected, abs=ONE_ROW_TOLERANCE)


def test_warm_starts_come_from_nearest_candidate_that_fitted_each_fold(monkeypatch):
    monkeypatch.setattr(svm_warm_starts, "_MAX_CANDIDATES", 2)
    warm_starts = svm_warm_starts.WarmStarts(3, (1, 1), 1)

    def find_weights(coordinate):
        weights, n_folds = warm_starts.find_nearest(np.array([coordinate], float))
        return weights[:n_folds].ravel().tolist()

    assert find_weights(0) == [0]
    warm_starts.add([0], np.full((3, 1, 1), 1))
    warm_starts.add([10], np.full((1, 1, 1), 2))
    assert (find_weights(4), find_weights(6)) == ([1, 1, 1], [2, 1, 1])
    warm_starts.add([20], np.full((2, 1, 1), 3))  # Evicts the only candidate with three folds.
    assert find_weights(0) == [2, 3]


@pytest.mark.parametrize("max_bytes", [0, 70_000])
def test_warm_start_eviction_preserves_scores(monkeypatch, max_bytes):
    monkeypatch.setattr(svm_warm_starts, "_MAX_BYTES", max_bytes)
    tuned = TunedSVC(budget=30).fit(X, Y)
    expected = cross_val_score(libsvm.SVC(**tuned.best_params_), X, Y).mean()
    assert tuned.best_score_ == pytest.approx(expected, abs=ONE_ROW_TOLERANCE)


@pytest.mark.parametrize("jobs", [1, 2])
def test_tuned_svc_keeps_best_candidate_on_interrupt(on_fit, jobs):
    def raise_interrupt(fit_count):
        if fit_count == 12:  # Within the first generation.
            raise KeyboardInterrupt

    on_fit(raise_interrupt)
    with use_jobs(jobs):
        tuned = TunedSVC().fit(X, Y)
    assert tuned.interrupted_
    assert len(tuned.history_) < 20
    assert tuned.best_score_ == pytest.approx(cross_val_score(tuned.best_estimator_, X, Y).mean())


def test_tuned_svc_reraises_interrupt_before_first_score(on_fit):
    def raise_interrupt(fit_count):
        raise KeyboardInterrupt

    on_fit(raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        TunedSVC().fit(X, Y)


def test_tuned_svc_scores_one_candidate_despite_time_limit():
    tuned = TunedSVC(budget=10**6, time_limit=1e-9).fit(X, Y)
    assert tuned.candidates_["n_folds"].tolist() == [5]
    assert not tuned.interrupted_
    assert tuned.score(X, Y) > 0.5


def test_tuned_svc_warns_about_unscaled_columns():
    with pytest.warns(UserWarning, match="Scale the columns first"):
        TunedSVC(budget=4).fit(X * 1000, Y)


@pytest.mark.filterwarnings("ignore:The scale of X")
def test_tuned_svc_reports_cause_if_all_candidates_fail():
    with pytest.raises(SearchError, match="overflows"):
        TunedSVC(budget=12, kernel="poly", degree=20).fit(X * 1e20, Y)


@pytest.mark.parametrize(
    ("options", "groups", "message"),
    [
        ({"method": "pos"}, None, "Did you mean 'pso'"),
        ({"budget": 0}, None, "budget must be"),
        ({"cv": 1}, None, "cv must be"),
        ({"cv": "five"}, None, "cannot be split"),
        ({"cv": []}, None, "no folds"),
        ({"cv": [([0, 1], [999])]}, None, "does not fit the 260 rows"),
        ({"cv": [([0, 1], [])]}, None, "needs a list"),
        ({"time_limit": 0}, None, "time_limit must be"),
        ({"random_state": -1}, None, "random_state must be"),
        ({}, GROUPS[:5], "cannot be split"),
        ({}, GROUPS % 2, "cannot be split"),
    ],
)
def test_tuned_svc_rejects_invalid_parameters(options, groups, message):
    with pytest.raises(InputError, match=message):
        TunedSVC(**options).fit(X, Y, groups)


@pytest.mark.parametrize("name", "ABCD")
def test_flow_meter_scores_match_scikit_learn(real_data, name):
    table = np.loadtxt(real_data / "flowmeter" / f"Meter {name}")
    values, labels = scale(table[:, :-1]), table[:, -1]
    tuned = TunedSVC().fit(values, labels)
    expected = cross_val_score(libsvm.SVC(**tuned.best_params_), values, labels).mean()
    assert tuned.best_score_ == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:The scale of X", "ignore:The least populated")
@parametrize_with_checks([TunedSVC(budget=12, cv=2), TunedSVR(budget=12, cv=2)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", ["sigmoid", "rbf"])
def test_rounding_errors_do_not_leak_held_out_labels(kernel, n_classes):
    """A saturated kernel gives decision values near 1e-15, whose rounding depends on the label."""
    rng = np.random.default_rng(0)
    values = rng.uniform(0.3, 0.7, (150, 25))
    labels = rng.choice(
        n_classes, 150, p=np.arange(2, 2 + n_classes) / sum(range(2, 2 + n_classes))
    )
    folds = list(StratifiedKFold(3).split(values, labels))
    validation = prepare_classification(values, labels, np.arange(n_classes), folds, "balanced")
    saturated_kernel, errors = Kernel(name=kernel, gamma=1024.0), []
    for C in np.geomspace(0.01, 100, 40):
        weights = np.zeros((3, *validation.dual.weight_shape))
        *_, results = validation.dual.cross_validate(
            saturated_kernel, {"C": C}, validation.folds, weights, 3, (np.inf, np.inf)
        )
        errors.extend(np.diff([0, *results.cumulative_losses]))
    assert min(errors) > 1 - 1 / n_classes - 0.1
