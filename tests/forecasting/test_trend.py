import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import faultsift as fs
from faultsift.forecasting.trend import TimeToLimit, estimate_time_to_limit


@given(
    st.floats(0.1, 1e3), st.floats(1, 50), st.sampled_from(["above", "below"]), st.integers(0, 9)
)
def test_time_to_limit_of_line_with_unsorted_uneven_times(slope, duration, direction, seed):
    times = 1e3 + np.random.default_rng(seed).uniform(0, 100, 30)
    slope *= 1 if direction == "above" else -1
    limit = slope * (times.max() + duration)
    result = estimate_time_to_limit(times, slope * times, limit, direction)
    assert (result.earliest, result.expected, result.latest) == pytest.approx(
        [duration] * 3, rel=1e-3
    )


def test_time_to_limit_interval_covers_exponential_degradation():
    rng, times = np.random.default_rng(0), np.arange(150)
    results = [
        estimate_time_to_limit(times, np.exp(times / 50) + rng.normal(0, 1, 150), np.exp(199 / 50))
        for _ in range(100)
    ]
    assert np.median([result.expected for result in results]) == pytest.approx(50, rel=0.1)
    assert np.mean([result.earliest <= 50 <= result.latest for result in results]) >= 0.8


def test_time_to_limit_of_stationary_noise_is_none():
    rng = np.random.default_rng(0)
    results = [estimate_time_to_limit(range(100), rng.normal(size=100), 6) for _ in range(100)]
    assert np.mean([result.expected is None for result in results]) >= 0.95


@pytest.mark.parametrize(
    ("values", "expected"),
    [([1] * 8, None), ([9] * 8, 0.0), ([1, 2, 3, np.nan, np.nan, np.nan, 4, 4.5], None)],
)
def test_time_to_limit_of_constant_or_short_history(values, expected):
    assert estimate_time_to_limit(range(8), values, 5) == TimeToLimit(*[expected] * 3)


def test_forecast_earliest_crossing_precedes_accelerating_failure():
    rng, crossings = np.random.default_rng(0), []
    for _ in range(30):
        readings = 10 * np.exp(4 * (np.arange(150) / 200 - 1)) + rng.normal(size=150)
        crossings.append(fs.forecast(readings, steps=60, limit=10, budget=1, jobs=1).crossing)
    assert sum(crossing.earliest is None or crossing.earliest > 50 for crossing in crossings) <= 3


@pytest.mark.parametrize("n_readings", [6, 12, 19])
@pytest.mark.parametrize("is_random_walk", [False, True])
def test_forecast_of_short_history_covers_continuation(n_readings, is_random_walk):
    rng, is_covered, errors = np.random.default_rng(0), [], []
    for _ in range(100):
        noise = rng.normal(size=n_readings + 3)
        values = 2 * np.arange(n_readings + 3) + (noise.cumsum() if is_random_walk else noise)
        history, future = np.split(values, [n_readings])
        result = fs.forecast(history, steps=3)
        is_covered.append((result.lower <= future) & (future <= result.upper))
        errors.append(np.abs(result.forecast - future).mean() / np.abs(history[-1] - future).mean())
    assert (result.winner, result.backtest, result.tested_steps) == ("trend", (), 0)
    assert np.mean(is_covered) >= 0.85
    assert np.median(errors) < 0.6


def test_forecast_command_reports_short_history(cli, tmp_path):
    (tmp_path / "log.csv").write_text("velocity\n2.1\n2.3\n2.2\n2.6\n2.9\n3.1\n3.6\n")
    result = cli("forecast", tmp_path / "log.csv", "--limit", 4.5, "--report", tmp_path / "f.html")
    assert "It goes above 4.5" in result.out
    assert "cannot be backtested" in result.out
    assert "cannot be backtested" in (tmp_path / "f.html").read_text()
