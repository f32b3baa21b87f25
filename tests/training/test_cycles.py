"""Training on cycles, unsteady sounds and arrays. All data is simulated."""

import numpy as np
import pytest

import faultsift as fs
from faultsift.errors import InputError, RecipeError
from faultsift.training.fit import get_training_run

FEW_FOLDS = {"validation.folds": 2, "validation.inner_folds": 3}


def make_strokes(count, seed=0):
    """Return strokes of unequal length: a force that saturates, and a constant set point."""
    rng, cases = np.random.default_rng(seed), []
    labels = np.array(["early", "late"])[np.arange(count) % 2]
    for label in labels:
        phase = np.linspace(0, 1, rng.integers(80, 120))
        force = 2 * np.exp(-(((phase - (0.4 if label == "early" else 0.6)) / 0.15) ** 2))
        force = np.minimum(force + rng.normal(0, 0.05, len(phase)), 1)
        cases.append(np.array([force, np.full(len(phase), 5.0)]))
    return cases, labels


def make_sounds(count, seed=0):
    """Return 4 s of noise with a loud phase. In every second case, it lasts longer."""
    rng, labels = np.random.default_rng(seed), np.array(["good", "bad"])[np.arange(count) % 2]
    cases = rng.standard_normal((count, 1, 32_768))
    for case, label in zip(cases, labels, strict=True):
        start = rng.integers(12_000)
        case[:, start : start + (7000 if label == "good" else 18_000)] *= 8
    return cases, labels


@pytest.fixture(scope="module")
def stroke_model():
    cases, labels = make_strokes(24)
    return fs.train(cases, labels=labels, groups=np.arange(24) // 4, rate=200, changes=FEW_FOLDS)


def test_cycles_with_saturated_and_constant_channels_are_classified(stroke_model, tmp_path):
    cases, labels = make_strokes(12, seed=1)
    stroke_model.save(tmp_path / "model.fsm")
    verdicts = fs.diagnose(tmp_path / "model.fsm", cases, rate=200)
    assert [verdict.label for verdict in verdicts] == list(labels)
    assert sum(verdict.status == "ok" for verdict in verdicts) >= 9
    assert (stroke_model.evaluation.split, stroke_model.evaluation.n_groups) == ("unit", 6)
    assert fs.evaluate(stroke_model, cases, labels=labels, rate=200).balanced_accuracy == 1


def test_fragment_of_a_cycle_is_refused(stroke_model):
    [verdict] = fs.diagnose(stroke_model, [make_strokes(1)[0][0][:, :45]], rate=200)
    assert verdict.status == "refused"
    assert "too short" in verdict.reason


@pytest.mark.parametrize("level", [0, 1])
def test_dead_sensor_in_a_cycle_is_not_ok(stroke_model, level):
    [case] = make_strokes(1)[0]
    case[0] = level
    assert fs.diagnose(stroke_model, [case], rate=200)[0].status != "ok"


def test_batched_features_equal_those_of_single_recordings(stroke_model):
    dataset = get_training_run(stroke_model).dataset
    singles = [dataset.extractor.extract(dataset.read_recording(item)) for item in range(24)]
    expected = np.vstack([part.values for part in singles])
    assert dataset.table.values == pytest.approx(expected, nan_ok=True)


def test_cycles_of_15_samples_with_missing_values_train_without_a_rate():
    rng, labels = np.random.default_rng(0), np.arange(30) % 2
    cases = rng.normal(0, 0.2, (30, 2, 15))
    cases[np.arange(30), 0, 4 + 6 * labels] += 3
    cases[::3, 1, 7] = np.nan
    assert fs.train(cases, labels=labels, changes=FEW_FOLDS).evaluation.balanced_accuracy > 0.9


def test_random_labels_score_near_chance():
    cases = np.random.default_rng(0).standard_normal((60, 1, 40))
    model = fs.train(cases, labels=np.arange(60) % 2, changes=FEW_FOLDS)
    assert model.evaluation.balanced_accuracy < 0.7


def test_unsteady_sounds_are_classified_as_whole_recordings():
    cases, labels = make_sounds(16)
    model = fs.train(cases, labels=labels, rate=8000, changes=FEW_FOLDS)
    assert set(model.tuning["families"]) <= {"recording-mel-bands", "recording-statistics"}
    cases, labels = make_sounds(8, seed=1)
    assert [verdict.label for verdict in fs.diagnose(model, cases, rate=8000)] == list(labels)


def test_pooled_features_are_not_split_by_time():
    cases, labels = make_sounds(2)
    frame = fs.extract_features(fs.make_recordings(cases, labels, rate=8000))
    assert not frame.filter(like="across windows").size
    changes = {"features": [{"kind": "recording-statistics"}], "model.kind": "lda"}
    with pytest.raises(RecipeError, match="leak between time blocks"):
        fs.train(cases, labels=labels, rate=8000, changes=changes)


def test_healthy_only_detects_a_changed_course_at_familiar_levels():
    cases, labels = make_sounds(40)
    model = fs.train(cases[labels == "good"], "healthy-only", rate=8000, changes=FEW_FOLDS)
    cases, labels = make_sounds(8, seed=1)
    verdicts = fs.diagnose(model, cases, rate=8000)
    assert [verdict.label for verdict in verdicts] == ["healthy", "anomaly"] * 4
    assert "over the recording" in verdicts[1].reason


def test_healthy_only_detects_a_shifted_cycle():
    cases, _ = make_strokes(60)
    model = fs.train(cases[::2], "healthy-only", rate=200, changes=FEW_FOLDS)
    verdicts = fs.diagnose(model, make_strokes(8, seed=1)[0], rate=200)
    assert [verdict.label for verdict in verdicts] == ["healthy", "anomaly"] * 4


def test_shape_features_hold_no_rounding_noise():
    cases = np.random.default_rng(0).standard_normal((1, 2, 60))
    cases[0, 1] = 0.1
    steps = [{"kind": "interval-quantiles"}, {"kind": "convolutions"}]
    noisy, constant = np.split(fs.FeatureExtractor(steps, 1).fit_transform(cases)[0], 2)
    assert not ((noisy != 0) & (np.abs(noisy) < 1e-6)).any()
    assert set(constant.round(12)) == {0, 0.1}
    assert not ((constant != 0) & (constant < 0.09)).any()


def test_correlations_match_numpy():
    cases = np.random.default_rng(0).standard_normal((2, 3, 50)) * np.c_[[1, 10, 1]]
    values = fs.FeatureExtractor([{"kind": "correlations"}], 100).fit_transform(cases)[1]
    assert values[::2] == pytest.approx(np.corrcoef(cases[1])[[0, 1, 2], [1, 2, 0]])
    assert values[1] == pytest.approx(20 * np.log10(cases[1, 0].std() / cases[1, 1].std()))


def test_trailing_nan_is_padding():
    cases = np.ones((2, 2, 20))
    cases[0, :, 12:] = cases[1, 0, 12:] = np.nan
    assert [len(item.channels[0].samples) for item in fs.make_recordings(cases)] == [12, 20]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.zeros((4, 1, 20)), {"labels": [1, 2]}, "one value for each of the 4 cases"),
        (np.zeros((4, 1, 20)), {"groups": "unit"}, "groups must have one value"),
        (np.zeros((4, 1, 2, 20)), {}, "X has shape"),
        (np.full((4, 1, 20), "x"), {}, "must be real numbers"),
        ([np.zeros((1, 20)), np.zeros((2, 20))], {}, r"\[1, 2\] channels"),
        ("table.csv", {"groups": [1]}, "groups applies to an array"),
    ],
)
def test_invalid_array_input_is_rejected(data, options, message):
    with pytest.raises(InputError, match=message):
        fs.train(data, **options)
