import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import faultsift as fs
from faultsift.datasets import simulate_fleet
from faultsift.errors import InputError
from faultsift.models.fitted.monitor import compute_trailing_mean
from faultsift.models.monitor import fit_monitor

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def simulate_log(n_rows, seed=0):
    """Return four AR(1) sensors, of which the last two are strongly correlated."""
    log = lfilter([0.87], [1, -0.5], np.random.default_rng(seed).normal(size=(n_rows, 4)), axis=0)
    log[:, 3] = 0.98 * log[:, 2] + 0.2 * log[:, 3]
    return log


def fit_single_stream(values, **options):
    return fit_monitor(values, np.zeros(len(values), int), **{"tabular": True, **options})


def compute_alarms(monitor, values):
    return monitor.apply(values)[:, 0] > 1


@pytest.fixture(scope="module")
def monitor():
    return fit_single_stream(simulate_log(1000))


@given(st.integers(1, 40), st.integers(0, 99))
def test_trailing_mean_matches_pandas(span, seed):
    values = simulate_log(30, seed)
    values[values > 1] = np.nan
    expected = pd.DataFrame(values).rolling(span, min_periods=span // 2 + 1).mean()
    np.testing.assert_allclose(compute_trailing_mean(values, span), expected, atol=1e-12)


@pytest.mark.parametrize("rate", [0.01, 0.05])
@pytest.mark.parametrize("skewed", [False, True])
def test_monitor_matches_false_alarm_rate_on_independent_rows(rate, skewed):
    values = np.random.default_rng(0).normal(size=(25_000, 5))
    healthy, test_data = np.split(np.exp(values) if skewed else values, [5000])
    fitted = fit_single_stream(healthy, false_alarm_rate=rate)
    assert fitted.drift is None
    assert compute_alarms(fitted, test_data).mean() == pytest.approx(rate, rel=0.35)


@pytest.mark.parametrize("slope", [0, 0.001, 0.02])
def test_monitor_keeps_false_alarm_rate_under_drift(slope):
    alarm_rates = []
    for seed in range(6):
        log = simulate_log(3000, seed)
        log[:, 0] += slope * np.arange(3000)
        alarm_rates.append(compute_alarms(fit_single_stream(log[:1000]), log[1000:]).mean())
    assert 0 < np.mean(alarm_rates) < 0.012


@pytest.mark.parametrize(
    ("column", "inject_fault", "cause"),
    [
        (0, lambda segment: segment + 20, "level"),
        (1, lambda segment: segment - 3, "level"),
        (1, lambda segment: segment * 0, "activity"),
        (3, lambda segment: segment[::-1], "relation"),
    ],
)
def test_monitor_detects_and_attributes_fault(monitor, column, inject_fault, cause):
    log = simulate_log(700, seed=1)
    log[200:500, column] = inject_fault(log[200:500, column].copy())
    result = monitor.score_rows(log)
    alarms, columns, causes = result.scores > 1, result.columns, result.causes
    assert alarms[240:500].mean() > 0.9
    assert np.r_[alarms[:200], alarms[540:]].mean() < 0.03
    assert np.bincount(columns[240:500]).argmax() in ({2, 3} if cause == "relation" else {column})
    assert causes[240:500].count(cause) > 130


def test_monitor_detects_jump_in_drifting_column():
    log = simulate_log(6000)
    log[:, 0] += 0.001 * np.arange(6000)
    log[5000:, 0] += 10
    alarms = compute_alarms(fit_single_stream(log[:4000]), log[4000:])
    assert alarms[:1000].mean() < 0.02
    assert alarms[1000:1300].all()


def test_monitor_keeps_alarm_after_jump_in_oscillating_column():
    log = simulate_log(3000)
    log[:, 0] += 1.2 * np.sin(np.arange(3000) / 30)
    log[800:, 0] += 12
    assert compute_alarms(fit_single_stream(log[:600]), log[600:])[220:].all()


@given(st.integers(1, 150))
def test_monitor_scores_are_causal(monitor, n_rows):
    log = simulate_log(150, seed=2) * 2
    assert monitor.apply(log[:n_rows]) == pytest.approx(monitor.apply(log)[:n_rows])


def test_monitor_is_invariant_to_gain_and_offset(monitor):
    gains, offsets = np.array([1e-9, 1, 1e9, 5]), np.array([0, 1e4, 0, -70])
    test_data = simulate_log(300, seed=3)
    rescaled = fit_single_stream(simulate_log(1000) * gains + offsets)
    assert rescaled.apply(test_data * gains + offsets) == pytest.approx(
        monitor.apply(test_data), rel=1e-5
    )


@pytest.mark.parametrize("options", [{}, {"has_time_column": True}, {"tabular": False}])
@pytest.mark.parametrize("n_rows", [5, 100, 400])
def test_monitor_handles_missing_values_and_constant_columns(n_rows, options):
    log = np.column_stack([simulate_log(n_rows + 200), np.full((n_rows + 200, 2), [0.1, np.nan])])
    log[::7, 0] = np.nan
    fitted, test_data = fit_single_stream(log[:n_rows], **options), log[n_rows:]
    test_data[5], test_data[9, 1] = np.nan, 1e308
    assert np.isfinite(fitted.apply(test_data)).all()
    assert compute_alarms(fitted, test_data)[9]
    assert compute_alarms(fitted, test_data[10:]).mean() < 0.1
    test_data[100:, 4] = 0.2
    assert compute_alarms(fitted, test_data)[100:].all()


def test_fit_monitor_rejects_too_few_rows():
    with pytest.raises(InputError, match="at least 5 rows"):
        fit_single_stream(simulate_log(4))


def test_healthy_only_cli_ignores_label_columns(cli, tmp_path):
    values = np.random.default_rng(0).normal(size=(900, 2))
    values[600:800, 1] += 3
    log = pd.DataFrame(values, pd.date_range("2024-01-01", periods=900, freq="s"), ["amps", "flow"])
    log["anomaly"] = np.repeat([0, 1, 0], [600, 200, 100])
    log[:400].to_csv(healthy := tmp_path / "healthy.csv", sep=";", index_label="datetime")
    log[400:].to_csv(test_data := tmp_path / "new.csv", sep=";", index_label="datetime")
    model = tmp_path / "pump.fsm"
    assert cli("train", healthy, "--recipe", "healthy-only", "--out", model).status == 0
    verdicts = cli("diagnose", model, test_data, "--json").json
    is_unknown = np.array([verdict["status"] == "unknown" for verdict in verdicts])
    assert is_unknown[230:400].mean() > 0.95
    assert is_unknown[:200].mean() < 0.03
    assert "led by flow" in verdicts[300]["reason"]
    assert "anomaly" not in fs.load(model).layout.names()


def test_healthy_only_timeline_locates_onset_of_impacts():
    *healthy, test_data = simulate_fleet(
        units_per_class=1, recordings_per_unit=7, seconds=8, faults=["healthy"]
    )
    model = fs.train(healthy, "healthy-only", jobs=1)
    assert (model.diagnose(test_data).status, model.diagnose(test_data).label) == ("ok", "healthy")
    samples = test_data.channels[0].samples.copy()
    samples[48_000::400] += 15 * samples.std()
    verdict = model.diagnose(
        fs.Recording((fs.Channel("vibration", samples, 12_000),), rpm=test_data.rpm)
    )
    assert verdict.status == "unknown"
    assert verdict.timeline[-1].label == "anomaly"
    window_seconds = 20 * 60 / test_data.rpm
    assert verdict.timeline[-1].start == pytest.approx(4, abs=window_seconds)
