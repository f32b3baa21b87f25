"""Diagnosis and evaluation of new recordings and table rows with a trained model."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

import faultsift as fs
from faultsift.datasets.saving import save_recordings
from faultsift.training.fit import get_training_run


def make_recording(samples, rate_hz=2000, name="new"):
    return fs.Recording((fs.Channel("anything", np.asarray(samples), rate_hz),), name)


def test_new_process_reproduces_the_verdict(tone_files, quick_recipe, tmp_path):
    model = fs.train(tone_files, quick_recipe, out=tmp_path / "m.fsm")
    file = tone_files.parent / "tones" / "high-1-0.wav"
    command = [sys.executable, "-m", "faultsift", "diagnose", tmp_path / "m.fsm", file, "--json"]
    [verdict] = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert verdict == model.diagnose(file).to_dict()
    assert (verdict["status"], verdict["label"]) == ("ok", "high")


def test_label_has_the_highest_probability(tone_model, make_tones):
    recordings = [
        recording
        for pitch in range(150, 900, 70)
        for recording in make_tones(1, pitches=(pitch,), seed=pitch)
    ]
    for verdict in fs.diagnose(tone_model, recordings):
        assert verdict.label == max(verdict.probabilities, key=verdict.probabilities.get)
        assert sum(verdict.probabilities.values()) == pytest.approx(1)


def test_higher_rate_is_resampled_and_lower_rate_is_refused(tone_model, make_tones):
    fast = fs.diagnose(tone_model, make_tones(1, rate_hz=5000, seed=5))
    assert [verdict.label for verdict in fast] == ["low", "high"]
    [slow] = fs.diagnose(tone_model, make_tones(1, rate_hz=1000)[0])
    assert slow.status == "refused"
    assert "2000 Hz or more" in slow.reason


def test_rate_invariant_model_refuses_a_thousandfold_lower_rate(make_tones):
    recipe = fs.Recipe(name="any rate", features=[{"kind": "modulation"}], model={"kind": "lda"})
    model = fs.train(make_tones(3), recipe)
    assert model.layout.is_rate_invariant
    verdict = model.diagnose(make_recording(make_tones(1)[0].channels[0].samples, rate_hz=1.5))
    assert verdict.status == "refused"
    assert "sampled at 1.5 Hz, too slowly" in verdict.reason


def test_channels_are_matched_by_name(make_tones, quick_recipe):
    def add_noise_channel(recording):
        noise = np.random.default_rng(len(recording.name) + int(recording.name[-3])).normal(
            size=4000
        )
        return replace(recording, channels=(*recording.channels, fs.Channel("Hiss", noise, 2000)))

    model = fs.train([add_noise_channel(recording) for recording in make_tones()], quick_recipe)
    new = add_noise_channel(make_tones(seed=9)[0])
    swapped = (replace(new.channels[1], name="HISS"), new.channels[0])
    assert model.diagnose(replace(new, channels=swapped)) == model.diagnose(new)
    incomplete = model.diagnose(replace(new, channels=new.channels[:1]))
    assert incomplete.status == "refused"
    assert "Hiss" in incomplete.reason


def test_unusable_recordings_are_refused_individually(tone_model, make_tones, tmp_path):
    good = make_tones(1, seed=3)[0].channels[0].samples
    with_nan = good.copy()
    with_nan[50] = np.nan
    bad = {
        "flat": np.full(4000, 0.5),
        "zero": np.zeros(4000),
        "clipped": np.clip(good, -0.05, 0.05),
        "short": good[:100],
        "nan": with_nan,
    }
    recordings = [
        make_recording(samples, name=name) for name, samples in {**bad, "good": good}.items()
    ]
    save_recordings(recordings, tmp_path / "new.csv")
    (tmp_path / "broken.wav").write_bytes(b"not sound")
    verdicts = fs.diagnose(tone_model, [tmp_path / "new.csv", tmp_path / "broken.wav"])
    assert [verdict.status for verdict in verdicts] == ["refused"] * 5 + ["ok", "refused"]
    assert [verdict.label for verdict in verdicts] == [None] * 5 + ["low", None]
    for verdict, word in zip(verdicts, ["flat", "zero", "clipped", "short", "nan"], strict=False):
        assert word in verdict.reason.lower()


def test_train_excludes_and_names_unusable_recordings(make_tones, quick_recipe):
    dead = replace(make_recording(np.zeros(4000), name="dead"), label="low", unit="dead")
    model = fs.train([*make_tones(), dead], quick_recipe)
    assert "dead" in next(warning for warning in model.warnings if "unusable" in warning)
    assert len(model.evaluation.cases) == 6


def test_timeline_splits_where_the_label_changes(tone_model, make_tones):
    low, high = (recording.channels[0].samples[:2560] for recording in make_tones(1, seed=4))
    timeline = fs.load(tone_model).diagnose(make_recording(np.r_[low, high])).timeline
    assert [segment.label for segment in timeline] == ["low", "high"]
    assert [segment.stop for segment in timeline] == pytest.approx([1.28, 2.56])


def test_label_spellings_are_merged_into_one_class(make_tones, quick_recipe):
    spellings = ["Inner", "inner ", "INNER", "outer", "Outer", "outer"]
    recordings = [
        replace(recording, label=label)
        for recording, label in zip(make_tones(), spellings, strict=True)
    ]
    assert fs.train(recordings, quick_recipe).classes == ("inner", "outer")


@pytest.fixture(scope="module")
def messy_table():
    rng = np.random.default_rng(0)
    worn = rng.random(160) < 0.4
    return pd.DataFrame(
        {
            "id": np.argsort(np.argsort(worn, kind="stable")),  # Leaks the label.
            "Oil": np.where(rng.random(160) < 0.1, np.nan, rng.lognormal(3 * worn, 0.3)),
            "site": rng.choice(["North", "south"], 160),
            "noise": rng.normal(size=160),
            "state": np.where(worn, "worn", "good"),
        }
    )


def test_table_model_handles_ids_missing_values_and_categories(messy_table):
    model = fs.train(messy_table, label="state")
    assert model.layout.names() == ("Oil", "site = north", "site = south", "noise")
    new = pd.DataFrame({"noise": [0, 0, 0], "SITE": "NORTH", "oil": [1.0, 20.0, "high"]})
    verdicts = model.diagnose(new)
    assert [(verdict.row, verdict.label) for verdict in verdicts] == [
        (1, "good"),
        (2, "worn"),
        (3, None),
    ]
    with pytest.raises(fs.FaultsiftError, match=r"lacks columns.*Oil"):
        model.diagnose(new.drop(columns="oil"))


def test_train_rejects_a_continuous_label_column(messy_table):
    with pytest.raises(fs.FaultsiftError, match="Check which column is the label"):
        fs.train(messy_table, label="noise")


def test_evaluate_scores_new_data_and_detects_training_files(tone_model, tone_files, make_tones):
    new = make_tones(2, seed=8)
    new[0] = replace(new[0], label="HIGH")
    result = fs.evaluate(tone_model, new, healthy="low")
    assert result.confusion == ((2, 1), (0, 1))
    assert result.balanced_accuracy == pytest.approx((2 / 3 + 1) / 2)
    assert (result.escape_rate.count, result.escape_rate.total) == (1, 3)
    assert not result.warnings
    assert "trained on these files" in fs.evaluate(tone_model, tone_files).warnings[0]


def test_exported_feature_table_is_split_by_unit(tone_files, quick_recipe, tmp_path):
    frame = fs.extract_features(tone_files, quick_recipe, out=tmp_path / "features.csv")
    assert len(frame) == 6 * (4000 // 256)
    model = fs.train(tmp_path / "features.csv", quick_recipe)
    assert model.evaluation.split == "unit"
    assert list(model.layout.names()) == frame.attrs["features"]


def test_healthy_only_needs_no_labels(make_tones):
    healthy = [
        replace(recording, label=None) for recording in make_tones(6, seconds=20, pitches=(100,))
    ]
    model = fs.train(healthy, "healthy-only")
    same, other = fs.diagnose(model, make_tones(1, seconds=20, seed=7))
    assert (same.status, same.label, other.status) == ("ok", "healthy", "unknown")


def test_channel_accepts_array_list_and_series(tone_model, make_tones):
    samples = make_tones(1, seed=2)[0].channels[0].samples
    sample_containers = [
        samples,
        samples.tolist(),
        pd.Series(samples, index=np.arange(4000) / 2000),
    ]
    recordings = [
        fs.Recording([fs.Channel("x", container, 2000)], orders="6205")
        for container in sample_containers
    ]
    assert (
        len({verdict.probabilities["low"] for verdict in fs.diagnose(tone_model, recordings)}) == 1
    )
    assert recordings[0].orders.bpfo == pytest.approx(3.585, abs=1e-3)


@pytest.mark.parametrize(
    ("samples", "rate_hz"), [(np.ones((9, 2)), 1), (["a"], 1), ([1j], 1), ([1.0], 0), ([1.0], "9")]
)
def test_channel_rejects_invalid_samples_or_rate(samples, rate_hz):
    with pytest.raises(fs.FaultsiftError):
        fs.Channel("x", samples, rate_hz)


@pytest.mark.parametrize("sentinel", [9.9e37, -1.79e308])
def test_logger_sentinel_is_a_missing_value(messy_table, quick_recipe, sentinel):
    with_sentinels = messy_table.fillna({"Oil": sentinel})
    expected, actual = (
        fs.train(table, quick_recipe, label="state") for table in (messy_table, with_sentinels)
    )
    assert expected.evaluation == actual.evaluation


def test_blockwise_diagnosis_matches_separate_calls():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(9000, 2)), columns=["a", "b"])
    training_table = frame[:200].assign(label=np.where(frame["a"][:200] > 0, "high", "low"))
    model = fs.train(training_table, fs.Recipe(name="lda", model={"kind": "lda"}))
    split_verdicts = [*fs.diagnose(model, frame[:4500]), *fs.diagnose(model, frame[4500:])]
    unsplit = fs.diagnose(model, frame, jobs=2)
    assert [verdict.label for verdict in unsplit] == [verdict.label for verdict in split_verdicts]
    assert [verdict.novelty for verdict in unsplit] == pytest.approx(
        [verdict.novelty for verdict in split_verdicts]
    )


def test_evaluate_and_train_convert_names_and_conditions_to_strings(
    tone_model, make_tones, quick_recipe
):
    recordings = [
        replace(recording, name=Path(recording.name), conditions={"load": index % 2, 7: None})
        for index, recording in enumerate(make_tones(seed=3))
    ]
    trained = fs.train(recordings, quick_recipe).evaluation
    for cases in (fs.evaluate(tone_model, recordings).cases, trained.cases):
        assert cases.conditions["load"] == ("0", "1") * 3
        assert cases.name[0] == "low-0-0"


@pytest.mark.parametrize("arguments", [{"conditions": ["load"]}, {"orders": {"bpfo": 3.6}}])
def test_recording_rejects_metadata_of_the_wrong_type(make_tones, arguments):
    with pytest.raises(fs.FaultsiftError, match=f"{next(iter(arguments))} must be"):
        replace(make_tones(1)[0], **arguments)


@pytest.mark.parametrize("seed", [-1, 2**31, 0.5, None])
@pytest.mark.parametrize("function", ["evaluate", "train", "compare", "extract_features"])
def test_workflows_reject_an_invalid_seed(tone_model, tone_files, function, seed):
    arguments = (tone_model, tone_files) if function == "evaluate" else (tone_files,)
    with pytest.raises(fs.FaultsiftError, match="seed must be an integer from 0 to 2147483647"):
        getattr(fs, function)(*arguments, seed=seed)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: fs.train(data, SVC()), r"got SVC.*compare\(data, \[estimator\]\)"),
        (lambda data: fs.extract_features(data, SVC()), "recipe must be"),
        (lambda data: fs.diagnose(SVC(), data), "model must be"),
        (lambda data: fs.evaluate(None, data), "model must be"),
        (lambda data: fs.train(data, report=True), "output path must be"),
        (lambda data: fs.demo(3), "out must be"),
    ],
)
def test_workflows_reject_arguments_of_the_wrong_type(tone_files, call, message):
    with pytest.raises(fs.FaultsiftError, match=message):
        call(tone_files)


def test_evaluate_detects_training_data_among_recordings_with_one_name(make_tones, quick_recipe):
    recordings = make_tones()
    model = fs.train(recordings, quick_recipe)
    mixed = [replace(item, name="same") for item in (recordings[0], make_tones(seed=5)[-1])]
    assert "trained on these files" in fs.evaluate(model, mixed).warnings[0]


def test_training_data_is_neither_pickled_nor_copied(make_tones, quick_recipe):
    model = fs.train(make_tones(), quick_recipe)
    assert get_training_run(model).recipe.name == "quick"
    assert get_training_run(model.model_copy()) is None
    assert get_training_run(pickle.loads(pickle.dumps(model))) is None


def test_verdict_sources_follow_sorting_and_pickling(tone_model, make_tones):
    recordings = [replace(recording, name="same") for recording in make_tones(2, seed=6)]
    verdicts = fs.diagnose(tone_model, recordings)
    verdicts.reverse()
    expected = [recording.unit for recording in reversed(recordings)]
    for verdict_list in (verdicts, pickle.loads(pickle.dumps(verdicts))):
        assert [source.unit for source in verdict_list.get_sources()] == expected
