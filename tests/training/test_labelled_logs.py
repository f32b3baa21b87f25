"""Training on logs whose label column changes over time. All data is simulated."""

import numpy as np
import pandas as pd
import pytest

import faultsift as fs
from faultsift.diagnoser.log_state import LogState
from faultsift.diagnoser.verdict import Verdict, group_verdict_runs
from faultsift.features.tabular.history import compute_history_features

FEW_FOLDS = {"validation.folds": 2, "validation.inner_folds": 2}


def make_log(seed, run_rows=150):
    """Return a log in which a leak shifts the flow by less than its noise."""
    rng, states = np.random.default_rng(seed), np.repeat(["normal", "leak", "normal"], run_rows)
    flow = rng.normal(size=len(states)) + 1.5 * (states == "leak")
    times = pd.date_range("2024-01-01", periods=len(states), freq="s")
    return pd.DataFrame(
        {"time": times, "flow": flow, "voltage": rng.normal(size=len(states))}
    ).assign(state=states)


@pytest.fixture(scope="module")
def log_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("logs")
    for seed in range(4):
        make_log(seed).to_csv(directory / f"{seed}.csv", index=False)
    return directory


@pytest.fixture(scope="module")
def log_model(log_directory):
    return fs.train(log_directory, label="state", changes=FEW_FOLDS)


def test_history_features_match_pandas():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)))
    frame.iloc[40:52, 0] = np.nan
    short, long = (frame.rolling(span, min_periods=1).mean() for span in (8, 32))
    expected = np.hstack([short, frame.rolling(32, min_periods=4).std(ddof=0), short - long])
    assert compute_history_features(frame.to_numpy()) == pytest.approx(expected, nan_ok=True)


def test_directory_of_logs_is_split_by_log_and_beats_single_rows(log_model, log_directory):
    assert (log_model.evaluation.split, log_model.evaluation.n_groups) == ("unit", 4)
    # A single row allows at most 0.77.
    assert fs.evaluate(log_model, make_log(9)).balanced_accuracy > 0.88
    assert len(fs.diagnose(log_model, log_directory)) == 4 * 450


def test_single_log_is_split_by_time():
    log = pd.concat([make_log(0), make_log(1), make_log(2)]).assign(time=np.arange(1350.0))
    model = fs.train(log, label="state", changes=FEW_FOLDS)
    assert (model.evaluation.split, model.layout.has_history) == ("time", True)


def test_parts_tested_in_one_batch_per_class_get_no_history():
    log = make_log(0, run_rows=200)[:400]
    changes = FEW_FOLDS | {"model.kind": "auto"}
    assert not fs.train(log, label="state", changes=changes, time_limit=0.01).layout.has_history


def test_log_in_pieces_gives_the_verdicts_of_the_whole(log_model):
    log, state, verdicts = make_log(9)[120:190], None, []
    for rows in (slice(0, 1), slice(1, 45), slice(45, None)):
        part, state = log_model.diagnose_log(log[rows], state)
        state = LogState.model_validate_json(state.model_dump_json())
        verdicts += part
    expected = [verdict.probabilities["leak"] for verdict in log_model.diagnose(log)]
    assert [verdict.probabilities["leak"] for verdict in verdicts] == pytest.approx(expected)


def test_log_without_the_label_column_is_excluded_with_a_warning(tmp_path):
    for seed in range(2):
        make_log(seed, 40).to_csv(tmp_path / f"{seed}.csv", index=False)
    make_log(2, 40).drop(columns="state").to_csv(tmp_path / "unlabelled.csv", index=False)
    model = fs.train(tmp_path, "classic", label="state", changes={"model.kind": "lda"})
    assert any("unlabelled.csv" in warning for warning in model.warnings)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("aaabb", ["rows 1 to 3", "rows 4 to 5"]),
        ("aAaaBAb", ["row 1", "rows 2 to 6", "row 7"]),
        ("AbA", ["row 1", "row 2", "row 3"]),
    ],
)
def test_verdicts_are_grouped_into_runs(rows, expected):
    """A capital letter is a row with the status unknown."""
    verdicts = [
        Verdict(
            "log", "unknown" if key.isupper() else "ok", key.lower(), {"a": 1}, "", row, time=row
        )
        for row, key in enumerate(rows, 1)
    ]
    assert [location[5:] for location, _ in group_verdict_runs(verdicts)] == expected
