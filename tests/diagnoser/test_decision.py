from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import faultsift as fs
from faultsift.datasets import simulate_fleet
from faultsift.diagnoser.calibration import compute_probabilities, fit_inverse_temperature
from faultsift.diagnoser.fitting import fit_decision_model
from faultsift.io import open_data
from faultsift.recipes import load_recipe

AUTO = load_recipe("auto")


def fit_and_predict(table, values):
    predictions = fit_decision_model(table, AUTO, 0)[0].predict(values, np.arange(len(values)))
    return predictions, [predictions.get_status(case) for case in range(len(values))]


def make_blobs(centres, n_rows, seed):
    labels = np.arange(n_rows) % len(centres)
    noise = np.random.default_rng(seed).normal(size=(n_rows, len(centres[0])))
    return np.array(centres)[labels] + noise, labels


def make_fleet(faults, **rig):
    defaults = {"units_per_class": 3, "recordings_per_unit": 1, "seconds": 3, "severity": (0.5, 1)}
    return simulate_fleet(faults=faults, **(defaults | rig))


@pytest.fixture(scope="module")
def race_model():
    return fs.train(make_fleet(("inner", "outer"), bearings=("6205",), rpm=(1700, 1800)))


def test_inverse_temperature_recovers_true_log_odds():
    rng = np.random.default_rng(0)
    y_true = np.arange(20_000) % 2
    scores = np.column_stack([0 * y_true, rng.normal(2 * y_true - 1, 2.0)])  # Log odds of 0.5 x.
    assert fit_inverse_temperature(scores, y_true, len(y_true)) == pytest.approx(0.5, rel=0.05)


@pytest.mark.parametrize("n_groups", [4, 100])
def test_probability_is_capped_by_group_count(n_groups):
    scores = 50 * np.eye(2)
    max_probability = compute_probabilities(
        scores, fit_inverse_temperature(scores, np.arange(2), n_groups)
    ).max()
    assert max_probability == pytest.approx((n_groups + 1) / (n_groups + 2))


@given(arrays(float, (9, 3), elements=st.integers(-1000, 1000)))
def test_most_probable_class_has_the_highest_score(scores):
    probabilities = compute_probabilities(
        scores, fit_inverse_temperature(scores, np.arange(9) % 3, 9)
    )
    assert probabilities.argmax(axis=1).tolist() == scores.argmax(axis=1).tolist()
    assert probabilities.sum(axis=1) == pytest.approx(1)


def test_probabilities_are_calibrated(make_feature_table):
    centres = [[0, 0], [1.5, 0], [0, 1.5]]
    values, labels = make_blobs(centres, 3000, 1)
    predictions, status = fit_and_predict(make_feature_table(*make_blobs(centres, 240, 0)), values)
    is_correct, is_ok = predictions.labels == labels, np.array(status) == "ok"
    assert predictions.probabilities.max(axis=1).mean() == pytest.approx(
        is_correct.mean(), abs=0.05
    )
    assert is_correct[is_ok].mean() > is_correct[~is_ok].mean() + 0.15


def test_only_out_of_distribution_rows_are_unknown(make_feature_table):
    table = make_feature_table(*make_blobs([[0, 0, 0], [8, 0, 0]], 100, 0))
    values, clusters = make_blobs([[0, 0, 0], [8, 0, 0], [8, 8, 0]], 600, 1)
    is_unknown = np.array(fit_and_predict(table, values)[1]) == "unknown"
    assert is_unknown[clusters == 2].mean() > 0.95
    assert is_unknown[clusters < 2].mean() < 0.05


@pytest.mark.parametrize("labels", [[0, 1], [0, 0, 1], [0, 0, 1, 1], [0, 0, 0, 1, 1, 1, 2]])
def test_tiny_classes_get_moderate_probabilities(make_feature_table, labels):
    values = np.eye(3)[labels] + 0.01 * np.arange(len(labels))[:, None]
    predictions, _ = fit_and_predict(make_feature_table(values, np.array(labels)), values)
    assert predictions.labels.tolist() == labels
    assert predictions.probabilities.max() < 0.95


def test_class_absent_from_training_has_zero_probability(make_feature_table):
    table = make_feature_table(*make_blobs([[0, 0], [9, 0], [0, 9]], 60, 0))
    predictions, _ = fit_and_predict(
        table.take_rows(np.flatnonzero(table.labels != 1)), table.values
    )
    assert not predictions.probabilities[:, 1].any()
    assert (predictions.labels == table.labels)[table.labels != 1].all()


def test_model_generalises_to_another_rate_speed_and_bearing(race_model):
    rig = {"rate_hz": 20_000, "rpm": (600, 700), "seconds": 8, "bearings": ("6203",), "seed": 1}
    other_machines = make_fleet(("inner", "outer"), **rig)
    verdicts = fs.diagnose(race_model, other_machines)
    assert [(verdict.label, verdict.status) for verdict in verdicts] == [
        (recording.label, "ok") for recording in other_machines
    ]


@pytest.mark.parametrize("fault", ["healthy", "ball"])
def test_untrained_condition_is_unknown(race_model, fault):
    verdicts = fs.diagnose(race_model, make_fleet((fault,), rpm=(1700, 1800), seed=1))
    assert {verdict.status for verdict in verdicts} == {"unknown"}


def test_random_unit_labels_score_near_chance():
    fleet = make_fleet(("healthy",), units_per_class=48, seconds=1, rate_hz=4000, rpm=(2400, 3000))
    relabelled = [
        replace(recording, label="ab"[index % 2], orders=None)
        for index, recording in enumerate(fleet)
    ]
    changes = {"windows.revolutions": 20}
    evaluation = fs.train(relabelled, changes=changes).evaluation
    assert evaluation.balanced_accuracy < 0.7
    assert evaluation.shuffled_balanced_accuracy > evaluation.balanced_accuracy + 0.15


def test_accuracy_on_held_out_cwru_bearings(real_data):
    evaluation = fs.train(real_data / "cwru" / "bearings.csv", hold_out="size").evaluation
    assert evaluation.balanced_accuracy >= 0.9
    assert evaluation.wrong_and_ok_share <= 0.05


def test_untrained_uestc_fault_at_unseen_speed_is_unknown(real_data):
    recordings = [source.read() for source in open_data(real_data / "uestc" / "speeds.csv")]
    model = fs.train(
        [
            recording
            for recording in recordings
            if recording.label != "ball" and recording.rpm != 1200
        ]
    )
    held_out = [recording for recording in recordings if recording.rpm == 1200]
    for recording, verdict in zip(held_out, fs.diagnose(model, held_out), strict=True):
        if recording.label == "ball":
            assert verdict.status == "unknown"
        else:
            assert (verdict.label, verdict.status) == (recording.label, "ok")
