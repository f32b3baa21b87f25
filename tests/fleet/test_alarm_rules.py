"""When a unit's state changes. States are written as one letter for each measurement."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faultsift.fleet import Limit
from faultsift.fleet.baseline import Baseline, get_speed_index
from faultsift.fleet.monitor import Monitor
from faultsift.fleet.observation import Observation
from faultsift.fleet.rules import Criteria

HEALTHY = [1.0] * 20


def evaluate(measurements, **criteria):
    """Return the letters of the states, and the final summary."""
    monitor, letters = Monitor(), ""
    for item in measurements:
        names = ("time", "status", "reason", "rpm", "channels", "findings", "verdict")
        observation = Observation(**{name: getattr(item, name) for name in names})
        monitor.update(observation, Criteria(**criteria))
        letters += {"normal": ".", "warning": "w", "alarm": "A"}[monitor.get_state()]
    return letters, monitor.summarize()


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        pytest.param([1.9] * 8, "........", id="below-warning"),
        pytest.param([2.2] * 5, "..www", id="warning-needs-three"),
        pytest.param([3] * 4, "wwAA", id="alarm-needs-three"),
        pytest.param([3, 6], "wA", id="abrupt-rise-needs-two"),
        pytest.param([100, 1, 1], "w..", id="spike"),
        pytest.param([3, 1, 3, 1, 3], "w.w.A", id="three-of-five"),
        pytest.param([3, 1, 1] * 3, "w..w..w..", id="one-in-three"),
        pytest.param([3] * 3 + [2.1] * 8, "ww" + "A" * 9, id="hysteresis"),
        pytest.param([3] * 3 + [1.8] * 6, "wwAAAAAww", id="falls-to-warning"),
        pytest.param([3] * 3 + [1] * 6, "wwAAAAA..", id="clears-after-five"),
        pytest.param([0.1] * 6, "......", id="fall"),
    ],
)
def test_persistence_and_hysteresis(make_series, levels, expected):
    assert evaluate(make_series(HEALTHY + levels))[0] == "." * 20 + expected


@pytest.mark.parametrize("sigma", [0.02, 0.2, 0.4])
def test_stationary_scatter_raises_no_alarm(make_series, sigma):
    rng = np.random.default_rng(0)
    lives = [evaluate(make_series(rng.lognormal(0, sigma, 200)))[0] for _ in range(20)]
    assert not any("A" in life for life in lives)
    assert "".join(lives).count("w") < 0.01 * 20 * 200


def test_slow_drift_is_not_absorbed_by_the_baseline(make_series):
    letters, _ = evaluate(make_series(np.geomspace(1, 3, 500)))
    assert letters.endswith("A")


def test_thresholds_do_not_follow_an_early_rise(make_series):
    letters, summary = evaluate(make_series([1] * 6 + [1.9] * 30 + [2.7] * 3))
    assert letters.endswith(".wwA")
    assert "its baseline of 1 g" in summary["reason"]


def test_baseline_excludes_a_rise_during_learning(make_series):
    assert evaluate(make_series([1] * 6 + [3] * 40))[0].endswith("A" * 38)


@given(st.floats(1e-6, 1e6), st.lists(st.floats(0.5, 8), min_size=8, max_size=40))
def test_states_do_not_depend_on_the_gain(make_series, gain, levels):
    levels = np.array(levels) * np.random.default_rng(0).lognormal(0, 0.01, len(levels))
    assert evaluate(make_series(levels))[0] == evaluate(make_series(gain * levels))[0]


def test_thresholds_follow_the_standard_deviation():
    sigmas = []
    for seed in range(300):
        baseline = Baseline()
        for value in np.random.default_rng(seed).lognormal(0, 0.5, 20):
            baseline.speed_indices.append(None)
            baseline.log_values.append(np.log(value))
        reference = baseline.get_reference(get_speed_index(1500))
        sigmas.append(np.log(reference.alarm / reference.level) / 4.5)
    assert np.mean(sigmas) == pytest.approx(0.5 * np.sqrt(1 + np.pi / 40), rel=0.06)


@given(st.floats(0.3, 3), st.floats(0, 3))
def test_change_of_speed_is_no_alarm(make_series, ratio, exponent):
    changed = make_series([ratio**exponent] * 25, start=20, rpm=1500 * ratio)
    assert set(evaluate(make_series(HEALTHY) + changed + make_series(HEALTHY, 45))[0]) == {"."}


def test_rise_is_found_among_varying_speeds(make_measurement):
    rng = np.random.default_rng(0)
    rpms = rng.uniform(600, 1800, 220)
    levels = (rpms / 1000) ** 2 * rng.lognormal(0, 0.1, 220) * np.repeat([1, 4], [200, 20])
    letters, _ = evaluate(
        make_measurement(time, levels[time], rpm=rpms[time]) for time in range(220)
    )
    assert letters[:200] == "." * 200
    assert letters[205:] == "A" * 15


def test_new_speed_gets_its_own_baseline(make_series):
    faster = make_series([2] * 10 + [6] * 3, start=20, rpm=3000)
    assert evaluate(make_series(HEALTHY) + faster)[0] == "." * 30 + "wwA"


def test_slowing_down_does_not_clear_an_alarm(make_series):
    slower = make_series([1.2] * 10, start=23, rpm=750)
    assert evaluate(make_series([*HEALTHY, 5, 5, 5]) + slower)[0].endswith("A" * 11)


@pytest.mark.parametrize("state", ["stopped", "noise-only"])
def test_standstill_is_neither_a_baseline_nor_a_recovery(make_series, state):
    history = make_series([0.01] * 8, state=state) + make_series([*HEALTHY, 4, 4, 4], 8)
    letters, summary = evaluate(history + make_series([0.01] * 8, 31, state=state))
    assert letters == "w" * 8 + "." * 20 + "ww" + "A" * 9
    assert "says nothing about its health" in summary["reason"]


def test_dead_sensor_warns(make_series):
    letters, summary = evaluate(make_series(HEALTHY) + make_series([None] * 4, 20, state="dead"))
    assert letters.endswith(".wwww")
    assert summary["reason"] == "Channel x is not usable: it is dead."


def test_clipped_signal_can_raise_an_alarm_but_not_clear_it(make_series):
    clipped = make_series([4] * 3 + [1] * 6, 20, state="unusable")
    assert evaluate(make_series(HEALTHY) + clipped)[0].endswith(".wwAAAAAAA")


def test_physical_units_are_converted(make_series):
    converted = make_series([9.81] * 5 + [40] * 3, 20, physical_unit="m/s^2")
    assert evaluate(make_series(HEALTHY) + converted)[0] == "." * 25 + "wwA"


@pytest.mark.parametrize(
    ("amplitude", "finding", "expected"),
    [
        (1, {"confidence": "suspected"}, "...."),
        (4, {"confidence": "suspected"}, "wwww"),
        (1, {"confidence": "confirmed"}, "wwww"),
        (4, {"confidence": "confirmed"}, "wwAA"),
        (1, {"level_db": 25.0}, "wwAA"),
        (4, None, "...."),
    ],
)
def test_finding_needs_confirmation_and_growth(make_series, amplitude, finding, expected):
    history = make_series(HEALTHY, indicators={"outer-race": 1})
    history += make_series([1] * 4, 20, indicators={"outer-race": amplitude}, finding=finding)
    letters, summary = evaluate(history)
    assert letters == "." * 20 + expected
    assert summary["fault"] == (None if expected == "...." else "outer-race")


def test_defect_present_from_the_start_is_an_alarm(make_series):
    assert evaluate(make_series([1] * 30, finding={"level_db": 25.0}))[0] == "ww" + "A" * 28


def test_finding_without_geometry_has_its_own_baseline(make_series):
    history = make_series([1] * 6, finding={"fault": "bearing"})
    history += make_series([1] * 3, 6, finding={"fault": "bearing", "amplitude": 3.0})
    assert evaluate(history + make_series([1] * 5, 9))[0] == "w" * 8 + "AAAAA."


@pytest.mark.parametrize(("velocity", "expected"), [(2.7, "..."), (2.9, "www"), (4.6, "wwA")])
def test_iso_zones_need_no_baseline(make_series, velocity, expected):
    history = make_series([1] * 3, indicators={"velocity_rms_mm_s": velocity})
    assert evaluate(history, machine_class="group2-rigid")[0] == expected
    assert evaluate(history)[0] == "..."


@pytest.mark.parametrize(("velocity", "expected"), [(0.7, "."), (2.0, "w"), (3.0, "A")])
def test_small_velocities_may_multiply(make_series, velocity, expected):
    history = make_series(HEALTHY, indicators={"velocity_rms_mm_s": 0.1})
    history += make_series([1] * 4, 20, indicators={"velocity_rms_mm_s": velocity})
    assert evaluate(history)[0][-1] == expected


def test_channel_limit_replaces_the_general_one(make_series):
    general, specific = Limit("rms", alarm=0.8), Limit("rms", warning=0.9, channel="X")
    assert evaluate(make_series([1] * 3), limits=[general])[0] == "wwA"
    letters, summary = evaluate(make_series([1] * 3), limits=[specific, general])
    assert letters == "www"
    assert summary["reason"] == "The RMS level on channel x is 1 g, and its warning limit is 0.9 g."


@pytest.mark.parametrize(
    ("baseline", "novelty", "decision", "expected"),
    [
        (0.5, 0.5, "fail", "wwA"),
        (0.5, 0.5, "review", "..."),
        (0.5, 2.0, "review", "..w"),
        (0.1, 0.9, "pass", "..."),
        (3.0, 3.5, "review", "..."),
    ],
)
def test_model_decision_and_novelty(make_series, baseline, novelty, decision, expected):
    verdict = {"model_id": "a", "status": "ok", "label": "worn", "decision": "pass"}
    history = make_series(HEALTHY, verdict=verdict | {"novelty": baseline})
    history += make_series(
        [1] * 3, 20, verdict=verdict | {"novelty": novelty, "decision": decision}
    )
    assert evaluate(history)[0] == "." * 20 + expected
