import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import faultsift as fs
from faultsift.datasets.saving import save_recordings
from faultsift.diagnoser.escape_limit import fit_escape_limit
from faultsift.errors import InputError
from faultsift.evaluation.result import Cases, compute_evaluation
from faultsift.signal.level_steps import find_level_step

LDA = {"recipe": "classic", "changes": {"model.kind": "lda"}}


def make_table(row_count, seed):
    rng = np.random.default_rng(seed)
    is_faulty = rng.random(row_count) < 0.5
    table = pd.DataFrame(
        rng.normal(1.3 * is_faulty[:, None], 1, (row_count, 2)), columns=["a", "b"]
    )
    return table.assign(label=np.where(is_faulty, "bad", "good"))


@pytest.mark.parametrize(("count", "min_coverage"), [(40, 0.85), (150, 0.92), (1000, 0.92)])
def test_escape_threshold_bounds_the_true_rate(count, min_coverage):
    rng = np.random.default_rng(0)
    arguments = np.ones(count, dtype=bool), np.full(count, -1), 0, 0.02
    limits = [fit_escape_limit(rng.exponential(size=count), *arguments) for _ in range(400)]
    true_rates = np.exp([-limit.threshold for limit in limits])
    assert np.mean(true_rates <= 0.02) >= min_coverage
    assert 0.002 < np.median(true_rates) < 0.02


def test_max_escape_rate_holds_on_new_rows():
    training, test = make_table(800, 0), make_table(4000, 1)
    is_faulty = (test["label"] == "bad").to_numpy()

    def compute_pass_rates(model):
        passed = np.array([verdict.decision == "pass" for verdict in model.diagnose(test)])
        return passed[is_faulty].mean(), passed[~is_faulty].mean()

    assert compute_pass_rates(fs.train(training, healthy="good", **LDA))[0] > 0.08
    model = fs.train(training, healthy="good", max_escape_rate=0.02, **LDA)
    escape_rate, healthy_pass_rate = compute_pass_rates(model)
    assert escape_rate <= 0.025
    assert healthy_pass_rate > 0.2
    assert model.evaluation.escape_rate.rate <= 0.025
    assert not any("Too few faulty" in warning for warning in model.warnings)


def test_too_few_faults_for_the_escape_rate_are_reported():
    model = fs.train(make_table(60, 0), healthy="good", max_escape_rate=0.02, **LDA)
    assert any("--max-escape-rate 0.02" in text and "149" in text for text in model.warnings)
    assert "Escapes against false rejects" in fs.make_report(model).html


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_escape_rate": 0.02}, "--healthy"),
        ({"max_escape_rate": 2, "healthy": "good"}, "below 1"),
        ({"max_escape_rate": 0, "healthy": "good"}, "max_escape_rate"),
    ],
)
def test_invalid_escape_rate_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        fs.train(make_table(60, 0), **options, **LDA)


@given(
    st.lists(
        st.tuples(st.sampled_from("ab"), st.sampled_from(["ok", "unknown", "refused"])), min_size=1
    )
)
def test_headline_shares_add_up(outcomes):
    count, (predicted, status) = len(outcomes), zip(*outcomes, strict=True)
    cases = Cases(
        name=("",) * count,
        unit=(None,) * count,
        group=(0,) * count,
        truth=("a",) * count,
        predicted=predicted,
        status=status,
        probability=(None,) * count,
    )
    evaluation = compute_evaluation(cases, "ab", "row", healthy="a")
    shares = evaluation.right_and_ok_share, evaluation.unknown_share, evaluation.wrong_and_ok_share
    assert shares[0] == pytest.approx(outcomes.count(("a", "ok")) / count)
    assert sum(shares) == pytest.approx(1)
    assert sum(evaluation.round_shares()) == 100
    assert evaluation.round_shares() == pytest.approx(100 * np.array(shares), abs=1)


@pytest.mark.parametrize("seed", range(5))
def test_level_step_ignores_ramps_beats_and_single_impacts(seed):
    noise, times = np.random.default_rng(seed).standard_normal(48_000), np.linspace(0, 1, 48_000)
    beat = noise + 9 * (np.sin(3000 * times) + np.sin((3004 + 3 * seed) * times))
    impact = noise + 300 * (np.arange(48_000) == 9000 * seed + 500)
    for samples in (noise * (1 + 3 * times), beat, impact):
        assert find_level_step(samples) is None
    tone = noise + 0.6 * np.sin(3000 * times) * (times > 0.85)
    assert find_level_step(tone) == (0.85, 1.0)
    assert find_level_step(noise * np.where(times > 0.8, 0.1, 1)) == (0.8, 1.0)


@pytest.fixture(scope="module")
def stand_directory(bearing_model, simulate_rig, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stand")
    bearing_model.save(directory / "model.fsm")
    for recording in simulate_rig(("healthy", "outer", "ball")):
        save_recordings([recording], directory / f"{recording.label}.csv")
    return directory


@pytest.mark.parametrize(
    ("label", "fail_on", "expected"),
    [("healthy", "review", 0), ("outer", "fail", 1), ("ball", "fail", 0), ("ball", "review", 1)],
)
def test_fail_on_sets_the_exit_status(cli, stand_directory, label, fail_on, expected):
    arguments = stand_directory / "model.fsm", stand_directory / f"{label}.csv"
    assert cli("diagnose", *arguments, "--fail-on", fail_on).status == expected


def test_every_output_has_the_decision_and_findings(cli, bearing_model, stand_directory, tmp_path):
    arguments = "diagnose", stand_directory / "model.fsm", stand_directory / "outer.csv"
    text = cli(*arguments, "--out", tmp_path / "v.csv", "--report", tmp_path / "v.html").out
    [record] = cli(*arguments, "--json").json
    [row] = csv.DictReader((tmp_path / "v.csv").read_text().splitlines())
    expected = {"decision": "fail", "unit": "outer-01", "model_id": bearing_model.model_id}
    assert expected.items() <= record.items()
    assert expected.items() <= row.items()
    assert record["findings"][0]["fault"] == row["findings"].split()[0] == "outer-race"
    for output in (text, (tmp_path / "v.html").read_text()):
        assert "Decision: fail. Unit: outer-01. Findings: outer-race" in output
        assert bearing_model.model_id in output
