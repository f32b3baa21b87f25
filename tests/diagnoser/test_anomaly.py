"""Healthy-only models: bounded drift, baselines of units and regimes, and resumable logs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import faultsift as fs
from faultsift.diagnoser.input_checks import make_default_input_checks
from faultsift.diagnoser.log_state import LogState
from faultsift.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def make_log(row_count, seed, first_second=0, offsets=0.0, **columns):
    values = np.random.default_rng(seed).normal([60, 32, 5], [0.3, 0.4, 0.1], (row_count, 3))
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(first_second + np.arange(row_count), "s")
    log = pd.DataFrame(values + offsets, columns=["temperature", "flow", "current"])
    return log.assign(time=times, **columns)


def train_monitor(data):
    return fs.train(data, "healthy-only", jobs=1)


def get_alarms(verdicts):
    return np.array([verdict.status != "ok" for verdict in verdicts])


@pytest.fixture(scope="module")
def warming_model():
    """A model of a log whose temperature rises from 60 to 66."""
    return train_monitor(make_log(600, 0, offsets=np.outer(np.linspace(0, 6, 600), [1, 0, 0])))


@pytest.mark.parametrize("is_format_1", [False, True])
@pytest.mark.parametrize("last_temperature", [120, 0])
def test_drift_is_followed_only_within_bounds(warming_model, is_format_1, last_temperature):
    model, judge = warming_model, warming_model.judge
    if is_format_1:
        drift = judge.monitor.drift.model_copy(update={"bound": None})
        monitor = judge.monitor.model_copy(update={"drift": drift})
        checks = make_default_input_checks(judge, tabular=True)
        judge = judge.model_copy(update={"monitor": monitor, "checks": checks})
        model = model.model_copy(update={"judge": judge})
    temperatures = np.linspace(66, last_temperature, 5400)
    verdicts = model.diagnose(make_log(5400, 1, 600, np.outer(temperatures - 60, [1, 0, 0])))
    alarms, distances = get_alarms(verdicts), np.abs(temperatures - 63)
    assert alarms[distances < 12].mean() < 0.02
    assert alarms[distances > 22].all()
    assert "temperature" in verdicts[-1].reason
    assert verdicts[-1].label == ("healthy" if is_format_1 else "anomaly")


def test_missing_sensor_stops_ok(warming_model):
    [*_, verdict] = warming_model.diagnose(make_log(50, 1, flow=np.nan))
    assert (verdict.status, verdict.decision) == ("unknown", "review")
    assert "No value for flow" in verdict.reason


def test_counters_of_a_log_are_not_monitored():
    log = make_log(300, 0, **{"run hours": 0.1 * np.arange(300), "q": np.arange(300) % 100})
    assert train_monitor(log).layout.names() == ("temperature", "flow", "current")


#: The offsets of a second pump, or of a second load. A fault is a flow that is 3 lower.
LARGE_PUMP, LOW_FLOW = np.array([25, 40, 6]), np.array([0, -3, 0])


@pytest.fixture(scope="module")
def two_pump_model():
    logs = [make_log(300, 0, pump="small"), make_log(300, 1, offsets=LARGE_PUMP, pump="large")]
    return train_monitor(pd.concat(logs))


@pytest.mark.parametrize("columns", [{"pump": "LARGE"}, {"pump": "new"}, {}])
def test_each_unit_has_its_own_baseline(two_pump_model, tmp_path, columns):
    two_pump_model.save(tmp_path / "model.fsm")
    model = fs.load(tmp_path / "model.fsm")
    assert get_alarms(model.diagnose(make_log(200, 2, 0, LARGE_PUMP, **columns))).mean() < 0.03
    verdicts = model.diagnose(make_log(200, 2, 0, LARGE_PUMP + LOW_FLOW, **columns))
    assert get_alarms(verdicts).mean() > 0.95
    assert "of unit large, led by flow" in verdicts[-1].reason
    assert verdicts[-1].unit == columns.get("pump")


def test_named_unit_is_not_excused_by_another_baseline(two_pump_model):
    assert get_alarms(two_pump_model.diagnose(make_log(50, 2, 0, LARGE_PUMP, pump="small"))).all()


def test_few_units_are_validated_within_each_unit(two_pump_model):
    evaluation = two_pump_model.evaluation
    assert (evaluation.split, evaluation.unknown_share < 0.03) == ("time", True)


def test_known_unit_of_a_fleet_has_its_own_baseline():
    offsets = np.random.default_rng(0).normal(0, 4, (12, 3))
    logs = [make_log(60, unit, 0, offsets[unit], unit=unit) for unit in range(11)]
    model = train_monitor(pd.concat(logs))
    assert not get_alarms(model.diagnose(make_log(60, 11, 0, offsets[11], unit=11))).any()
    assert get_alarms(model.diagnose(make_log(60, 12, 0, offsets[3], unit=3))).mean() < 0.05
    assert get_alarms(model.diagnose(make_log(60, 12, 0, offsets[3] + LOW_FLOW, unit=3))).all()


@pytest.mark.parametrize("is_log", [False, True])
def test_each_regime_has_its_own_baseline(is_log):
    def make_rows(seed, offsets=0.0):
        loads = np.arange(900) // 75 % 3 if is_log else np.random.default_rng(9).integers(0, 3, 900)
        levels = np.array([[0, 0, 0], [25, 10, 1], [10, 40, 6]])[loads]
        rows = make_log(900, seed, offsets=levels + offsets)
        return rows if is_log else rows.drop(columns="time")

    model = train_monitor(make_rows(0))
    assert get_alarms(model.diagnose(make_rows(1))).mean() < 0.025
    verdicts = model.diagnose(make_rows(1, LOW_FLOW))
    assert get_alarms(verdicts).mean() > 0.97
    median = float(verdicts[-1].reason.split("against ")[1].split()[0])
    assert median == pytest.approx(make_rows(1)["flow"].iloc[-1], abs=1.5)


@pytest.mark.parametrize("has_units", [True, False])
def test_recordings_of_two_unlike_machines_keep_their_sensitivity(has_units):
    def record_machine(machine, seed, gain=1.0):
        time = np.arange(40_960) / 8000
        noise = np.random.default_rng([machine, seed]).normal(size=len(time))
        samples = [0.2, 3.0][machine] * (np.sin(2 * np.pi * [90, 700][machine] * time) + noise)
        recording = fs.Recording((fs.Channel("vibration", gain * samples, 8000),))
        return replace(recording, unit=f"M{machine}" if has_units else None)

    model = train_monitor(
        [record_machine(machine, seed) for machine in (0, 1) for seed in range(6)]
    )
    for machine in (0, 1):
        assert model.diagnose(record_machine(machine, 7)).status == "ok"
        assert model.diagnose(record_machine(machine, 7, gain=1.5)).status == "unknown"


@settings(max_examples=10, deadline=None)
@given(st.sets(st.integers(1, 299), max_size=6))
def test_log_in_parts_gets_the_scores_of_the_whole(two_pump_model, boundaries):
    log = pd.concat([make_log(150, 2, pump="small"), make_log(150, 3, 0, LARGE_PUMP, pump="large")])
    log = log.sort_values("time", kind="stable", ignore_index=True)
    log.loc[140:, "flow"] -= 1
    log.loc[::17, "current"] = np.nan
    state, verdicts = LogState(), []
    for rows in np.split(np.arange(300), sorted(boundaries)):
        stored_state = LogState.model_validate_json(state.model_dump_json())
        part, state = two_pump_model.diagnose_log(log.iloc[rows], stored_state)
        verdicts += part
    expected = two_pump_model.diagnose(log)
    assert [verdict.novelty for verdict in verdicts] == pytest.approx(
        [verdict.novelty for verdict in expected]
    )


def test_single_rows_with_state_detect_a_small_shift(warming_model):
    log, state = make_log(40, 1, offsets=[6, -0.7, 0]), None
    for row in range(40):
        [verdict], state = warming_model.diagnose_log(log[row : row + 1], state)
    assert warming_model.has_log_state
    assert (verdict.status, verdict.time) == ("unknown", log["time"].iloc[-1])
    assert np.mean([warming_model.diagnose(log[row : row + 1])[0].novelty for row in range(9)]) < 1


def test_state_is_ignored_for_resent_rows_and_for_another_model(warming_model):
    log, later_log = make_log(45, 1), make_log(45, 2, 45)
    verdicts, state = warming_model.diagnose_log(log)
    assert warming_model.diagnose_log(log, state) == (verdicts, state)
    foreign_state = state.model_copy(update={"model_id": "other"})
    fresh = warming_model.diagnose_log(later_log)
    assert warming_model.diagnose_log(later_log, foreign_state) == fresh
    assert warming_model.diagnose_log(later_log, state) != fresh


def test_corrupt_state_is_rejected(warming_model):
    document = warming_model.diagnose_log(make_log(45, 1))[1].model_dump()
    document["units"][""]["monitors"][0]["level"].pop()
    with pytest.raises(InputError, match="corrupt"):
        warming_model.diagnose_log(make_log(5, 2, 45), LogState.model_validate(document))


def test_log_with_the_newest_row_first_is_scored_in_time_order(warming_model):
    log = make_log(100, 1)
    scores = [verdict.novelty for verdict in warming_model.diagnose(log)]
    assert [verdict.novelty for verdict in warming_model.diagnose(log[::-1])] == scores[::-1]
