import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import SVC, LinearSVC

import faultsift as fs
from faultsift.errors import InputError


@pytest.fixture(scope="module")
def rings():
    """Two classes that are not linearly separable."""
    values = np.random.default_rng(0).normal(size=(150, 2))
    is_inside = np.hypot(*values.T) < 1.15
    return pd.DataFrame(values, columns=["x", "y"]).assign(label=np.where(is_inside, "in", "out"))


def test_compare_flags_only_significant_differences(rings):
    results = fs.compare(rings, ["logistic", "classic/pso", "classic/de"], budget=150)
    assert results[-1].recipe == "classic/logistic"
    assert [result.behind_leader for result in results] == [False, False, True]
    assert results[0].p_value is None


def test_compare_uses_same_cases_and_budget(make_tones, monkeypatch):
    from faultsift.tuning import TunedSVC

    budgets, fit = set(), TunedSVC.fit
    monkeypatch.setattr(TunedSVC, "fit", lambda *a: budgets.add(a[0].budget) or fit(*a))
    recipes = ["angle-grinder", "check-valve", "angle-grinder/sade"]
    results = fs.compare(make_tones(seconds=4), recipes, baselines=False, budget=20)
    assert sorted(result.recipe for result in results) == sorted(recipes)
    assert (
        len({(result.evaluation.cases.name, result.evaluation.cases.group) for result in results})
        == 1
    )
    assert budgets == {20}


def test_compare_adds_the_baselines_of_a_recipe(make_tones):
    names = {result.recipe for result in fs.compare(make_tones(seconds=4), "check-valve")}
    assert names == {"check-valve", "check-valve/elm", "check-valve/svm", "check-valve/mlp"}


def test_compare_matches_train(rings):
    [result] = fs.compare(rings, ["auto"], seed=3)
    assert result.evaluation.cases == fs.train(rings, seed=3).evaluation.cases


@pytest.mark.parametrize(
    "changes",
    [
        {"features": [{"kind": "packet-energies"}]},
        {"transforms": [{"kind": "min-max"}]},
        {"windows.samples": 512},
        {"validation.inner_folds": 3},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_compare_keeps_different_recipes_with_the_same_name(make_tones, quick_recipe, changes):
    recipe = fs.load_recipe(quick_recipe, {"name": "mine", "model.kind": "lda"})
    results = fs.compare(make_tones(), [recipe, fs.load_recipe(recipe, changes), recipe])
    assert sorted(result.recipe for result in results) == ["mine", "mine (2)"]


def test_compare_applies_an_iterator_of_changes_to_every_recipe(rings):
    results = fs.compare(rings, ["lda", "knn"], changes=iter(["name=renamed"]))
    assert {result.recipe for result in results} == {"renamed/lda", "renamed/knn"}


def test_compare_accepts_a_single_recipe_or_path(rings, quick_recipe):
    for recipe in (quick_recipe, fs.load_recipe(quick_recipe)):
        assert [result.recipe for result in fs.compare(rings, recipe, budget=4)] == ["quick"]


class PredictOnlyClassifier(ClassifierMixin, BaseEstimator):
    def fit(self, values, labels):
        self.inner_ = SVC().fit(values, labels)
        return self

    def predict(self, values):
        return self.inner_.predict(values)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestClassifier(20),
        SVC(),
        SVC(decision_function_shape="ovo"),
        make_pipeline(PolynomialFeatures(), LinearSVC()),
        PredictOnlyClassifier(),
    ],
    ids=["predict_proba", "decision_function", "ovo", "pipeline", "predict"],
)
def test_compare_scores_a_scikit_learn_classifier(rings, estimator, class_count):
    if class_count == 3:
        is_right = (rings["label"] == "out") & (rings["x"] > 0)
        rings = rings.assign(label=rings["label"].mask(is_right, "right"))
    [result] = fs.compare(rings, estimator)
    assert result.recipe == f"classic/{type(estimator).__name__}"
    assert result.evaluation.balanced_accuracy > 0.8
    assert not hasattr(estimator, "classes_")


def test_compare_seeds_an_estimator_and_numbers_repeated_classes(rings, tmp_path):
    forests = [RandomForestClassifier(3), RandomForestClassifier(3)]
    first, second = fs.compare(rings, forests, report=tmp_path / "report.html")
    assert second.recipe == f"{first.recipe} (2)"
    assert first.evaluation.cases == second.evaluation.cases
    assert second.recipe in (tmp_path / "report.html").read_text()


def test_compare_applies_listed_baselines_to_the_features_of_a_recipe(make_tones, quick_recipe):
    baselines = [RidgeClassifier(), "knn"]
    results = fs.compare(make_tones(), [quick_recipe], baselines=baselines, budget=4)
    scores = {result.recipe: result.evaluation.balanced_accuracy for result in results}
    assert set(scores) == {"quick", "quick/RidgeClassifier", "quick/knn"}
    assert scores["quick/RidgeClassifier"] == 1


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (LinearRegression(), "must be a name or a scikit-learn classifier"),
        (SVC, r"write SVC\(\)"),
        (MultinomialNB(), "MultinomialNB failed on the features: Negative values"),
        (SVC(C=-1), "SVC failed"),
        (3, "got int"),
    ],
)
def test_compare_rejects_an_invalid_entry(rings, entry, message):
    with pytest.raises(InputError, match=message):
        fs.compare(rings, [entry])
