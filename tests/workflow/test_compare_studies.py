"""Sweeps, repeats, per-condition scores and the baselines of the published systems."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeClassifier

import faultsift as fs
from faultsift.errors import InputError
from faultsift.report.comparison import _make_abbreviator
from faultsift.training.baselines import expand_baselines
from faultsift.training.comparison_result import RecipeResult
from faultsift.training.sweep import expand_sweep


@pytest.fixture(scope="module")
def rings():
    """Two classes that are not linearly separable."""
    values = np.random.default_rng(0).normal(size=(120, 2))
    is_inside = np.hypot(*values.T) < 1.15
    return pd.DataFrame(values, columns=["x", "y"]).assign(label=np.where(is_inside, "in", "out"))


@pytest.fixture(scope="module")
def loads():
    """The sign of x gives the class, with the opposite meaning at the other load."""
    rng = np.random.default_rng(0)
    is_worn, load = rng.permutation(120) % 2, rng.choice([2, 10], 120)
    x = (2 * is_worn - 1) * np.where(load == 2, 1, -1) + rng.normal(0, 0.2, 120)
    side = rng.choice(["left", "right"], 120)
    return pd.DataFrame({"x": x, "Load": load, "side": side, "label": np.where(is_worn, "a", "b")})


@pytest.mark.parametrize(
    ("sweep", "expected"),
    [
        ("model.C=1, 0.5,1e2", [1, 0.5, 100.0]),
        (["model.gamma=scale,2,"], ["scale", 2]),
        (["model.balanced=true,false"], [True, False]),
        (['transforms=[],[{kind="min-max"}]'], [[], [{"kind": "min-max"}]]),
        ({"model.degree": np.arange(2, 4)}, [2, 3]),
        ({"model.kernel": "rbf,poly"}, ["rbf", "poly"]),
    ],
)
def test_sweep_values_are_parsed(sweep, expected):
    values = [value for point in expand_sweep(sweep, is_table=True) for value in point.values()]
    assert repr(values) == repr(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sweep": "model.C"}, "write it as KEY=A,B,C"),
        ({"sweep": "model.C="}, "has no values"),
        ({"sweep": ["model.C=1", "model.C=2"]}, "given twice"),
        ({"sweep": {"model.C": 3}}, "sweep must be a mapping"),
        ({"sweep": "validation.folds=3,5"}, "same folds"),
        ({"sweep": "windows.samples=64,128"}, "no effect on a table"),
        ({"sweep": {"model.C": range(1, 1002)}}, "the limit is 1000"),
        ({"sweep": "model.degre=2,3"}, "Did you mean 'degree'"),
        ({"sweep": "model.degree=2,0"}, "model.degree"),
        ({"sweep": "model.C=1,2", "recipes": RidgeClassifier()}, "scikit-learn classifier"),
        ({"repeats": 0}, "repeats"),
        ({"per": "pressure"}, "pressure"),
        ({"per": "label"}, "is the label"),
        ({"per": "x"}, "120 distinct values"),
    ],
)
def test_invalid_study_options_are_rejected(rings, options, message):
    with pytest.raises(InputError, match=message):
        fs.compare(rings, **options)


def test_sweep_equals_separate_comparisons(rings):
    results = fs.compare(rings, "classic/svm", sweep={"model.kernel": ["linear", "rbf"]})
    assert [result.recipe for result in results] == [
        "classic/svm [model.kernel=rbf]",
        "classic/svm [model.kernel=linear]",
    ]
    assert results[1].behind_leader
    for result in results:
        [expected] = fs.compare(rings, f"svm+{result.sweep['model.kernel']}")
        assert result.evaluation.cases == expected.evaluation.cases


def test_sweep_of_a_feature_setting_extracts_each_value(make_tones):
    results = fs.compare(
        make_tones(), "check-valve/lda", sweep=["features.scales=1,3", "features.composite=true"]
    )
    assert sorted(result.sweep["features.scales"] for result in results) == [1, 3]
    assert results[0].evaluation.cases.name == results[1].evaluation.cases.name
    assert not any("features.composite" in text for text in results[0].evaluation.warnings)


def test_sweep_selects_the_default_recipe_that_has_the_key(rings):
    results = fs.compare(rings, sweep="transforms.kernel-pca.components=1,5", budget=4)
    assert [result.recipe for result in results] == [
        f"flow-meter [transforms.kernel-pca.components={count}]" for count in (5, 1)
    ]


def test_swept_or_changed_budget_overrides_the_common_budget(rings):
    results = fs.compare(rings, "classic", sweep="model.budget=5,9", budget=3)
    results += fs.compare(rings, "classic/pso", changes={"model.budget": 7}, budget=3)
    assert sorted(result.convergence["evaluations"][-1] for result in results) == [5, 7, 9]


def test_model_sweep_adds_each_baseline_once_and_warns_of_no_effect(rings):
    results = fs.compare(rings, "classic", sweep="model.C=1,8", baselines=["lda"], budget=4)
    assert sorted(result.recipe for result in results) == [
        "classic [model.C=1]",
        "classic [model.C=8]",
        "classic/lda",
    ]
    assert "Every value of model.C gave identical" in results[0].evaluation.warnings[-1]


def test_repeats_equal_comparisons_with_consecutive_seeds(rings):
    results = fs.compare(rings, ["knn", "tree"], repeats=3, seed=4)
    assert results[0].mean >= results[1].mean
    for result in results:
        expected = [fs.compare(rings, result.recipe, seed=seed)[0].mean for seed in (4, 5, 6)]
        assert result.scores == expected
        assert result.std == pytest.approx(np.std(expected, ddof=1))
        assert result.average_repeats().balanced_accuracy == pytest.approx(np.mean(expected))
    assert results[0].std > 0


def test_identical_repeats_do_not_lower_the_p_value(rings):
    log = rings.assign(time=np.arange(len(rings), dtype=float))  # Time blocks ignore the seed.
    once, repeated = (fs.compare(log, ["knn", "naive-bayes"], repeats=count) for count in (1, 3))
    assert repeated[1].scores == once[1].scores * 3
    assert repeated[1].p_value == once[1].p_value


def test_per_trains_one_model_for_each_value(loads):
    assert fs.compare(loads, "lda")[0].mean < 0.7
    results = fs.compare(loads, ["lda", "knn"], per="load")
    assert [result.conditions["Load"] for result in results] == ["2", "2", "10", "10"]
    assert [result.p_value is None for result in results] == [True, False] * 2
    assert [result.mean for result in results] == [1] * 4
    assert len(results[0].evaluation.cases) == (loads["Load"] == 2).sum()


def test_per_combines_with_other_conditions(loads):
    assert len(fs.compare(loads, "lda", per=["load", "side"])) == 4
    for result in fs.compare(loads, "lda", per="load", hold_out="side"):
        assert (result.evaluation.held_out, result.evaluation.n_groups > 1) == ("side", True)
        assert result.mean == 1


def test_per_reports_values_that_cannot_be_scored(make_tones):
    recordings = [
        replace(recording, conditions={"load": load} if load else {})
        for recording, load in zip(make_tones(n_units=4), [*"1113112", ""], strict=True)
    ]
    [result] = fs.compare(recordings, "angle-grinder/lda", per="load")
    assert result.conditions == {"load": "1"}
    warnings = " ".join(result.evaluation.warnings)
    assert "no value of load: 1 of 8 recordings" in warnings
    assert "load=2 could not be scored. The data has only one class" in warnings


def test_flow_meter_baselines_are_as_published():
    recipes = {
        candidate.recipe.name.removeprefix("flow-meter/"): candidate.recipe
        for candidate in expand_baselines("flow-meter", (), 9, True, {})
    }
    hlo = recipes["hlo+mix+no-kpca"].model
    assert (hlo.optimizer, hlo.kernel, hlo.budget) == ("hlo", "mix", 9)
    assert recipes["no-kpca"].model == recipes["flow-meter"].model
    for name, recipe in recipes.items():
        kinds = [transform.kind for transform in recipe.transforms]
        assert ("kernel-pca" in kinds) != ("no-kpca" in name)
        assert kinds[-1] == "min-max"


@pytest.mark.parametrize(("kind", "expected"), [("twin-elm", {"C", "ridge"}), ("elm", {"C"})])
def test_search_repairs_an_overregularised_elm(rings, kind, expected):
    changes = {"model.kind": kind, "model.hidden_nodes": 20, "model.C": 1e-6}
    changes |= {"validation.folds": 2, "validation.inner_folds": 2}
    untuned = fs.train(rings, "check-valve", changes=changes)
    changes |= {"model.optimizer": "pso", "model.budget": 10}
    tuned = fs.train(rings, "check-valve", changes=changes)
    assert untuned.tuning == {}
    assert set(tuned.tuning["parameters"]) == expected
    assert tuned.evaluation.balanced_accuracy > max(0.85, untuned.evaluation.balanced_accuracy)


def test_command_prints_and_plots_a_study(cli, loads, tmp_path):
    loads.to_csv(data := tmp_path / "loads.csv", index=False)
    command = ("compare", data, "--recipes", "classic", "--budget", 4, "--repeats", 2)
    command += ("--sweep", "model.optimizer=pso,de", "--set", "validation.folds=2")
    entries = cli(*command, "--json").json
    assert {entry["sweep"]["model.optimizer"] for entry in entries} == {"pso", "de"}
    assert [len(entry["scores"]) for entry in entries] == [2, 2]
    output = cli(*command, "--per", "load", "--report", tmp_path / "report.html").out
    assert output.count("classic [model.optimizer=pso]") == 2
    assert "Load=10. Split: by row; mean ± standard deviation of 2 repeats" in output
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Score by condition" in page
    for title, count in (("Score by model.optimizer", 1), ("Tuning curves", 2)):
        assert page.count(f"<b>{title}</b>") == count
    assert page.count("<b>Score and interval</b>") == 3  # All conditions, then each of the two.


@pytest.mark.parametrize(
    ("labels", "swept_keys"),
    [
        ({"a": "a", "a/ssa+no-kpca": "ssa+no-kpca"}, []),
        ({"a": "a", "ab/ssa": "ab/ssa", "a (2)": "a (2)"}, []),
        ({"a [model.C=1]": "C=1", "a/elm [model.C=1]": "elm [C=1]"}, ["model.C"]),
        ({"a [model.C=1]": "a [C=1]", "b [model.C=1]": "b [C=1]"}, ["model.C"]),
        ({"a [x.kernel=1, y.kernel=2]": "x.kernel=1, y.kernel=2"}, ["x.kernel", "y.kernel"]),
    ],
)
def test_plot_labels_keep_what_distinguishes_recipes(labels, swept_keys):
    results = [RecipeResult(name, (), 0.0, sweep=dict.fromkeys(swept_keys)) for name in labels]
    assert list(map(_make_abbreviator(results), labels)) == list(labels.values())


def test_report_names_a_single_leader(rings):
    results = fs.compare(rings, ["lda", "knn"])
    assert "“classic/knn” scored highest" in fs.make_report(results).html
