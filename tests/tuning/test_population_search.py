from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import make_classification
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from faultsift.errors import InputError, SearchError
from faultsift.optimize import Integer, Log, driver
from faultsift.parallel import use_jobs
from faultsift.tuning import PopulationSearchCV, search

X, Y = make_classification(60, 5, flip_y=0.2, random_state=0)
GROUPS = np.arange(60) // 10


@pytest.fixture(autouse=True)
def use_one_job():
    with use_jobs(1):
        yield


@pytest.fixture
def probe():
    """An estimator that scores `level`, records its fits, and can raise `KeyboardInterrupt`."""

    class Probe(RegressorMixin, BaseEstimator):
        fits, interrupt_at = [], None

        def __init__(self, level=0.0):
            self.level = level

        def fit(self, X, y):
            self.fits.append(self.level)
            if len(self.fits) == self.interrupt_at:
                raise KeyboardInterrupt
            return self

        def score(self, X, y):
            return self.level

    return Probe


@parametrize_with_checks(
    [
        PopulationSearchCV(GaussianNB(), {"var_smoothing": Log(1e-9, 1e-3)}, budget=2, cv=2),
        PopulationSearchCV(Ridge(), {"alpha": Log(0.01, 1)}, budget=2, cv=2),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_search_matches_grid_search_of_same_candidates():
    model = make_pipeline(StandardScaler(), KNeighborsClassifier())
    space = {
        "standardscaler": [StandardScaler(), MinMaxScaler()],
        "kneighborsclassifier__n_neighbors": Integer(1, 15),
    }
    tuner = PopulationSearchCV(model, space, budget=12, cv=3, scoring="f1").fit(X, Y)
    grid = [
        {name: [value] for name, value in parameters.items()}
        for parameters in tuner.cv_results_["params"]
    ]
    reference = GridSearchCV(model, grid, cv=3, scoring="f1").fit(X, Y)
    assert tuner.cv_results_.keys() == reference.cv_results_.keys()
    assert len(pd.DataFrame(tuner.cv_results_)) == 12
    for name in (name for name in reference.cv_results_ if name.endswith("test_score")):
        np.testing.assert_allclose(tuner.cv_results_[name], reference.cv_results_[name])
    assert (tuner.best_index_, tuner.best_score_) == (reference.best_index_, reference.best_score_)
    assert tuner.score(X, Y) == reference.score(X, Y)
    np.testing.assert_array_equal(tuner.predict_proba(X), reference.predict_proba(X))
    assert not hasattr(tuner, "decision_function")


@pytest.mark.parametrize("cv", [3, LeaveOneGroupOut()])
def test_search_does_not_split_groups(cv):
    # A row encodes only its group, so only leakage can score above chance.
    rows, labels = np.eye(6)[GROUPS], GROUPS % 2
    tuner = PopulationSearchCV(KNeighborsClassifier(), {"n_neighbors": [1]}, budget=1, cv=cv)
    assert tuner.fit(rows, labels, groups=GROUPS).best_score_ <= 0.5
    shuffled = np.random.default_rng(0).permutation(60)
    assert tuner.set_params(cv=3).fit(rows[shuffled], labels[shuffled]).best_score_ == 1


def test_search_forwards_fit_parameters():
    weights = np.arange(1.0, 61)
    tuner = PopulationSearchCV(Ridge(), {"alpha": [2.0]}, budget=1).fit(X, Y, sample_weight=weights)
    np.testing.assert_allclose(tuner.predict(X), Ridge(2.0).fit(X, Y, weights).predict(X))


def test_search_is_independent_of_job_count():
    def run_search(jobs):
        with use_jobs(jobs):
            tuner = PopulationSearchCV(Ridge(), {"alpha": Log(0.1, 1e3)}, budget=25, cv=2)
            table = tuner.fit(X, Y).cv_results_
        return table["params"], table["mean_test_score"].tolist()

    assert run_search(1) == run_search(3)


def test_search_caches_repeated_candidates(probe):
    tuner = PopulationSearchCV(probe(), {"level": np.arange(3)}, budget=40, cv=2).fit(X, Y)
    assert len(tuner.cv_results_["params"]) == 40
    assert sorted(probe.fits) == [0, 0, 1, 1, 2, 2, 2]


def test_search_caches_unhashable_choices(probe):
    choices = [[1.0], [2.0]]
    tuner = PopulationSearchCV(probe(), {"level": choices}, budget=20, cv=2)
    tuner.set_params(scoring=lambda estimator, X, y: estimator.level[0]).fit(X, Y)
    assert tuner.best_params_["level"] is choices[1]
    assert sorted(probe.fits) == [[1.0]] * 2 + [[2.0]] * 3


def test_search_scores_failed_candidates_nan_with_one_warning():
    with pytest.warns(FitFailedWarning, match="of 10 candidates failed.*alpha") as caught:
        tuner = PopulationSearchCV(Ridge(), {"alpha": (-1, 1)}, budget=10, cv=2).fit(X, Y)
    table = tuner.cv_results_
    assert len(caught) == 1
    np.testing.assert_array_equal(np.isnan(table["mean_test_score"]), table["param_alpha"] < 0)
    assert tuner.best_score_ == np.nanmax(table["mean_test_score"])


def test_search_raises_if_all_candidates_fail(probe):
    with pytest.raises(ValueError, match="alpha"):
        PopulationSearchCV(Ridge(), {"alpha": (-2, -1)}, budget=4).fit(X, Y)
    with pytest.raises(SearchError, match="nan"):
        PopulationSearchCV(probe(), {"level": [np.nan]}, budget=4).fit(X, Y)


@pytest.mark.parametrize("n_scored", [3, 14])
def test_search_keeps_finished_candidates_on_interrupt(probe, n_scored):
    probe.interrupt_at = 2 * n_scored + 1
    tuner = PopulationSearchCV(probe(), {"level": (0, 1)}, method="random", cv=2).fit(X, Y)
    assert tuner.interrupted_
    assert len(tuner.cv_results_["params"]) == n_scored
    assert tuner.best_estimator_.level == max(probe.fits[: 2 * n_scored])


def test_search_reraises_interrupt_before_first_score(probe):
    probe.interrupt_at = 1
    with pytest.raises(KeyboardInterrupt):
        PopulationSearchCV(probe(), {"level": (0, 1)}).fit(X, Y)


@pytest.mark.filterwarnings("error")
def test_search_time_limit_applies_within_generation(probe, monkeypatch):
    for module in (search, driver):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: len(probe.fits)))
    tuner = PopulationSearchCV(probe(), {"level": (0, 1)}, cv=2, time_limit=5).fit(X, Y)
    assert len(tuner.cv_results_["params"]) == 3
    assert tuner.best_score_ == max(probe.fits)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": {}}, "space must map"),
        ({"space": {"alfa": (0, 1)}}, "Did you mean 'alpha'"),
        ({"space": {"alpha": (2, 1)}}, "high must be"),
        ({"scoring": ["r2", "max_error"]}, "single metric"),
        ({"cv": []}, "no folds"),
        ({"cv": 100}, "n_splits"),
        ({"time_limit": "1"}, "time_limit must be"),
    ],
)
def test_search_rejects_invalid_parameters(options, message):
    with pytest.raises(InputError, match=message):
        PopulationSearchCV(Ridge(), **{"space": {"alpha": (0, 1)}, **options}).fit(X, Y)
