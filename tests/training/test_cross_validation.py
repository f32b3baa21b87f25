"""Tests that cross-validation does not leak, and of the audit."""

import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import faultsift as fs
from faultsift.io import ReadOptions
from faultsift.models.serialization import encode_model
from faultsift.training import cross_validation
from faultsift.training.preparation import prepare_dataset


def replace_samples(recording, samples, **changes):
    channels = (replace(recording.channels[0], samples=samples, **changes),)
    return replace(recording, channels=channels)


def make_random_units(seed, n_units=24):
    """Return units of distinct level and frequency, with labels independent of both."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(["a", "b"] * (n_units // 2))
    time = np.arange(3072) / 2000
    recordings = []
    for unit, level in enumerate(1.15 ** rng.permutation(n_units)):
        tone = np.sin(2 * np.pi * rng.uniform(50, 950) * time)
        samples = level * (tone + 0.2 * rng.standard_normal(len(time)))
        channels = (fs.Channel("x", samples, 2000),)
        recordings.append(fs.Recording(channels, f"r{unit}", labels[unit], f"u{unit}"))
    return recordings


def test_random_labels_score_near_chance_unless_windows_are_shuffled(quick_recipe):
    results = [fs.train(make_random_units(seed), quick_recipe).evaluation for seed in range(4)]
    assert {result.split for result in results} == {"unit"}
    assert 0.3 < np.mean([result.balanced_accuracy for result in results]) < 0.65
    assert min(result.shuffled_balanced_accuracy for result in results) > 0.85


def test_auto_scores_near_chance_on_random_labels():
    scores = [fs.train(make_random_units(seed)).evaluation.balanced_accuracy for seed in range(4)]
    assert 0.3 < np.mean(scores) < 0.65


@pytest.mark.parametrize("name", ["auto", "classic", "check-valve", "flow-meter"])
def test_fold_model_is_independent_of_held_out_unit(name, make_tones, monkeypatch):
    is_tuned = name in ("classic", "flow-meter")
    recipe = fs.load_recipe(name, {"model.budget": 35} if is_tuned else {})
    fit_decision_model = cross_validation.fit_decision_model

    def fit_fold_models(recordings):
        fitted = []

        def record_fit(*arguments):
            model, details = fit_decision_model(*arguments)
            arrays = []
            fitted.append((encode_model(model, arrays), [array.tobytes() for array in arrays]))
            return model, details

        monkeypatch.setattr(cross_validation, "fit_decision_model", record_fit)
        dataset = prepare_dataset(recordings, recordings, ReadOptions(), recipe, seed=0)
        folds = cross_validation.make_outer_folds(dataset, 3, 0, None)
        with fs.parallel.use_jobs(1):
            cross_validation.cross_validate(dataset, recipe, folds, seed=0, final=False)
        return fitted, [0 in dataset.items[test] for _, test in folds.pairs]

    recordings = make_tones(n_units=4, seconds=4.2)
    before, is_held_out = fit_fold_models(recordings)
    noise = 1e3 * np.random.default_rng(1).standard_normal(len(recordings[0].channels[0].samples))
    after, _ = fit_fold_models([replace_samples(recordings[0], noise), *recordings[1:]])
    assert [first == second for first, second in zip(before, after, strict=True)] == is_held_out


@pytest.mark.parametrize(
    ("n_units", "n_recordings", "has_units", "split"),
    [
        (3, 1, True, "unit"),
        (3, 1, False, "recording"),
        (1, 3, True, "recording"),
        (1, 1, True, "time"),
    ],
)
def test_split_uses_coarsest_possible_grouping(
    make_tones, quick_recipe, n_units, n_recordings, has_units, split
):
    recordings = [
        recording if has_units else replace(recording, unit=None)
        for recording in make_tones(n_units, n_recordings, seconds=4)
    ]
    model = fs.train(recordings, quick_recipe)
    assert model.evaluation.split == split
    assert model.evaluation.balanced_accuracy == 1
    assert any("machine" in warning for warning in model.warnings) == (split != "unit")


def test_class_with_one_unit_is_reported_and_not_scored(make_tones, quick_recipe):
    recordings = make_tones(pitches=(100, 700, 400))[:7]
    model = fs.train(recordings, quick_recipe)
    assert any("only one unit" in warning and "other" in warning for warning in model.warnings)
    assert {score.label for score in model.evaluation.per_class} == {"low", "high"}
    assert model.diagnose(recordings[6]).label == "other"
    assert "Record 4 more units of the class 'other'." in model.advice


def test_duplicate_recordings_are_reported_and_share_fold(make_tones, quick_recipe):
    recordings = make_tones(n_units=4)
    recordings.append(replace(recordings[0], name="copy", unit="another"))
    recipe = fs.load_recipe(quick_recipe)
    dataset = prepare_dataset(recordings, recordings, ReadOptions(), recipe, seed=0)
    assert "low-0-0 = copy" in dataset.warnings[0]
    for seed in range(5):
        for _, test in cross_validation.make_outer_folds(dataset, 5, seed, None).pairs:
            assert (0 in dataset.items[test]) == (8 in dataset.items[test])


@pytest.mark.parametrize("condition", ["speed", "load", "rate", "length"])
def test_audit_reports_confounded_condition(make_tones, quick_recipe, condition):
    low, high = make_tones()[:3], make_tones()[3:]
    confounded = {
        "speed": [replace(recording, rpm=1797) for recording in low]
        + [replace(recording, rpm=1772) for recording in high],
        "load": [
            replace(recording, conditions={"load": str(len(recording.label))})
            for recording in low + high
        ],
        "rate": low + make_tones(rate_hz=4000)[3:],
        "length": low + make_tones(seconds=3)[3:],
    }[condition]
    messages = [
        text for text in fs.train(confounded, quick_recipe).warnings if "told apart" in text
    ]
    assert len(messages) == 1
    assert f"Class and {condition} coincide" in messages[0]


def test_audit_ignores_balanced_conditions(make_tones, quick_recipe):
    mixed = [
        replace(
            recording,
            rpm=1000 + 300 * (index % 3) + index,
            conditions={"load": str(index % 3), "n": str(index)},
        )
        for index, recording in enumerate(make_tones())
    ]
    assert not [
        warning for warning in fs.train(mixed, quick_recipe).warnings if "told apart" in warning
    ]


@pytest.mark.parametrize("name", ["length", "Length", "rate"])
def test_user_condition_is_not_overwritten_by_measured_one(make_tones, quick_recipe, name):
    recordings = [
        replace(recording, conditions={name: ("short", "long")[index % 2]})
        for index, recording in enumerate(make_tones(4))
    ]
    evaluation = fs.train(recordings, quick_recipe, hold_out=name).evaluation
    assert evaluation.cases.conditions[name] == ("short", "long") * 4
    measured = {"length": "2", "rate": "2000"}[name.lower()]
    assert evaluation.cases.conditions[f"recording {name.lower()}"] == (measured,) * 8


def test_bearing_recommendation_requires_skipped_fault_order_step(make_tones, quick_recipe):
    assert any("'bearing'" in text for text in fs.train(make_tones()).advice)
    assert not any("'bearing'" in text for text in fs.train(make_tones(), quick_recipe).advice)


def test_resampling_hides_original_rate(quick_recipe):
    """Both classes are the same noise below 450 Hz; only the faster one has any above 500 Hz."""
    rng = np.random.default_rng(0)

    def make_noise(rate_hz, number):
        samples = rng.standard_normal(4 * rate_hz) * np.sqrt(rate_hz)
        channels = (fs.Channel("x", samples, rate_hz),)
        return fs.Recording(channels, f"{rate_hz}-{number}", f"at {rate_hz}", f"{rate_hz}-{number}")

    model = fs.train(
        [make_noise(rate, n) for rate in (1000, 4000) for n in range(12)], quick_recipe
    )
    assert any("mixed rates" in warning for warning in model.warnings)
    assert model.evaluation.shuffled_balanced_accuracy < 0.62


def test_hold_out_splits_by_condition(make_tones, quick_recipe):
    recordings = [
        replace(recording, conditions={"Site": "ab"[index % 2]})
        for index, recording in enumerate(make_tones(4))
    ]
    dataset = prepare_dataset(
        recordings, recordings, ReadOptions(), fs.load_recipe(quick_recipe), seed=0
    )
    folds = cross_validation.make_outer_folds(dataset, 5, 0, "site")
    assert [set(dataset.items[test] % 2) for _, test in folds.pairs] == [{0}, {1}]
    with pytest.raises(fs.FaultsiftError, match="Did you mean 'site'"):
        fs.train(recordings, quick_recipe, hold_out="sight")


def test_table_is_split_by_inferred_unit_column(quick_recipe):
    rng = np.random.default_rng(0)
    machines = np.repeat(np.arange(20), 10)
    values = rng.normal(size=(20, 3))[machines] + rng.normal(0, 0.01, (200, 3))
    frame = pd.DataFrame(values, columns=list("xyz")).assign(
        machine_id=machines, label=machines % 2
    )
    result = fs.train(frame, quick_recipe).evaluation
    assert result.split == "unit"
    assert result.balanced_accuracy < 0.8 < result.shuffled_balanced_accuracy


def test_log_is_split_into_time_blocks(quick_recipe):
    rng = np.random.default_rng(0)
    labels = np.repeat(["ok", "leak"], 100)
    frame = pd.DataFrame({"time": np.arange(200.0), "flow": rng.normal(size=200), "label": labels})
    model = fs.train(frame, quick_recipe)
    assert model.evaluation.split == "time"
    assert model.layout.names() == ("flow",)


@pytest.mark.parametrize("recipe", ["auto", "classic"])
def test_model_file_is_independent_of_job_count(make_tones, tmp_path, monkeypatch, recipe):
    monkeypatch.setenv("FAULTSIFT_CACHE", "off")
    for jobs in (1, 3):
        fs.train(make_tones(seconds=4.2), recipe, jobs=jobs, out=tmp_path / f"{jobs}.fsm")
    assert (tmp_path / "1.fsm").read_bytes() == (tmp_path / "3.fsm").read_bytes()


def test_folds_run_sequentially_if_distances_exceed_memory_limit(monkeypatch):
    from faultsift.models._svm import dual

    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 3))).add_prefix("x")
    frame["label"] = np.where(frame["x0"] + rng.normal(size=300) > 0, "good", "bad")
    recipe = fs.Recipe(name="svm", model={"kind": "svm", "budget": 10})
    unconstrained = fs.train(frame, recipe, jobs=2)

    calls, compute_distances = [], dual.DualProblem._compute_all_distances
    monkeypatch.setattr(dual, "MAX_SHARED_BYTES", 4 * 300**2)
    monkeypatch.setattr(
        dual.DualProblem,
        "_compute_all_distances",
        lambda self: (
            calls.append((len(self.order), threading.current_thread())) or compute_distances(self)
        ),
    )
    constrained = fs.train(frame, recipe, jobs=2)
    assert calls == [(n_rows, threading.current_thread()) for n_rows in [300] + [240] * 5]
    assert constrained.tuning == unconstrained.tuning
    assert constrained.evaluation.balanced_accuracy == unconstrained.evaluation.balanced_accuracy
