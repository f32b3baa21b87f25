from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import faultsift as fs
from faultsift.errors import InputError

run_forecast = partial(fs.forecast, budget=4, jobs=1)


def make_noise(n_samples, seed=0):
    return np.random.default_rng(seed).normal(size=n_samples)


def make_log(values):
    times = pd.date_range("2024-01-01", periods=len(values), freq="h")
    return pd.DataFrame({"time": times, "temperature": values})


@pytest.fixture
def temperature_csv(tmp_path):
    make_log(60 + 0.1 * np.arange(150) + 0.2 * make_noise(150)).to_csv(
        tmp_path / "log.csv", index=False
    )
    return tmp_path / "log.csv"


def test_forecast_json_extrapolates_trend_to_limit(cli, temperature_csv):
    options = "--column", "Temperature", "--steps", 30, "--limit", 77, "--budget", 20, "--json"
    actual = cli("forecast", temperature_csv, *options).json
    expected = 60 + 0.1 * np.arange(150, 180)
    assert actual["forecast"] == pytest.approx(expected, abs=0.3)
    assert (actual["lower"] < expected).all()
    assert (expected < actual["upper"]).all()
    assert actual["crossing"]["earliest"] < actual["crossing"]["step"] == pytest.approx(21, abs=2)
    assert actual["step_seconds"] == pytest.approx(3600)
    methods = [entry["method"] for entry in actual["backtest"]]
    assert set(methods) == {"last", "smoothing", "ar", "trend", "svr", "ga-svr"}
    assert (methods[0], methods[-1], actual["metric"]) == (actual["winner"], "last", "rmsre")


def test_forecast_text_reports_crossing(cli, temperature_csv):
    run = cli("forecast", temperature_csv, "--steps", 30, "--limit", 77, "--budget", 4)
    assert "It goes above 77 in 2" in run.out
    assert "(used)" in run.out


def test_forecast_writes_report_without_overwriting_input(cli, temperature_csv, tmp_path):
    assert (
        cli("forecast", temperature_csv, "--budget", 4, "--report", tmp_path / "f.html").status == 0
    )
    assert "ga-svr" in (tmp_path / "f.html").read_text().lower()
    assert "one of the inputs" in cli("forecast", temperature_csv, "--report", temperature_csv).err


def test_backtest_scores_match_backtest_forecasts():
    values = 30 + make_noise(80).cumsum()
    result = run_forecast(values, steps=1)
    expected = values[np.array(result.origins) + 1]
    for score in result.backtest:
        errors = score.nearest - expected
        assert score.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
        assert score.rmsre == pytest.approx(np.sqrt(np.mean((errors / expected) ** 2)))
    [last] = [score for score in result.backtest if score.method == "last"]
    assert last.nearest == tuple(values[list(result.origins)])


@pytest.mark.parametrize("ar_coefficient", [0.5, 1.0])
def test_forecast_interval_has_nominal_coverage(ar_coefficient):
    is_covered = []
    for seed in range(40):
        history, future = np.split(lfilter([1], [1, -ar_coefficient], make_noise(104, seed)), [100])
        result = fs.forecast(history, steps=4, budget=1, jobs=1)
        is_covered.append((result.lower <= future) & (future <= result.upper))
    # The union with the trend's interval is conservative for a stationary series.
    assert 0.84 <= np.mean(is_covered) <= 0.98


def test_forecast_scores_series_with_zeros_by_rmse():
    result = run_forecast(np.tile([0, 0, 5.0], 30), steps=6)
    assert result.forecast == pytest.approx([0, 0, 5] * 2, abs=0.01)
    assert (result.metric, result.backtest[0].rmsre) == ("rmse", None)


@pytest.mark.parametrize("value", [0.0, 0.1, 7.0])
def test_forecast_of_constant_is_constant_with_warning(value):
    result = run_forecast(np.full(20, value), steps=3)
    assert result.forecast == result.lower == result.upper == (value,) * 3
    assert "is constant" in result.warnings[0]


@pytest.mark.parametrize("factor", [2.0**-30, 2.0**30])
def test_forecast_is_scale_equivariant(factor):
    values = 30 + make_noise(60).cumsum()
    unscaled, scaled = run_forecast(values), run_forecast(values * factor)
    assert np.divide(scaled.upper, factor) == pytest.approx(unscaled.upper)
    for first, second in zip(unscaled.backtest, scaled.backtest, strict=True):
        assert first.rmsre == pytest.approx(second.rmsre, rel=1e-3)


def test_forecast_is_independent_of_job_count():
    values = make_noise(80).cumsum()
    assert fs.forecast(values, budget=30, jobs=1) == fs.forecast(values, budget=30, jobs=2)


def test_forecast_warns_about_untested_steps():
    result = run_forecast(make_noise(40), steps=500)
    assert (len(result.forecast), result.tested_steps) == (500, 10)
    assert "extrapolated" in result.warnings[0]


@pytest.mark.parametrize(
    "observed_rows", [slice(None, None, 2), slice(None, None, 9), np.r_[5:30, 199]]
)
def test_forecast_is_finite_with_missing_values(observed_rows):
    values = np.full(200, np.nan)
    values[observed_rows] = 10 + make_noise(200)[observed_rows]
    result = run_forecast(values, steps=12)
    assert np.abs(np.subtract(result.forecast, 10)).max() < 4
    assert np.subtract(result.upper, result.lower).min() > 1
    assert None in result.history
    assert "no number in data row" in result.warnings[0]


def test_forecast_reverses_descending_times():
    result = run_forecast(make_log(np.arange(50.0))[::-1], steps=2)
    assert result.forecast == pytest.approx([50, 51])
    assert "reversed" in result.warnings[0]


@pytest.mark.parametrize(
    ("hours", "n_before", "n_used", "message"),
    [
        (-500, 100, 200, "backwards at data row 101"),
        (500, 100, 200, "before data row 101, so earlier rows are excluded"),
        (500, 280, 300, "before data row 281. Fewer than 200"),
    ],
)
def test_forecast_warns_about_time_discontinuity(hours, n_before, n_used, message):
    log = make_log(make_noise(300))
    log.loc[n_before:, "time"] += pd.Timedelta(hours=hours)
    result = run_forecast(log, steps=1)
    assert len(result.history) == n_used
    assert message in result.warnings[0]


def test_forecast_filters_rows_by_where(cli, tmp_path):
    cycles = np.tile(np.arange(1, 41), 2)
    wear = cycles * np.repeat([1.5, -2.5], 40)
    table = pd.DataFrame({"engine": np.repeat([1, 2], 40), "cycle": cycles, "wear": wear})
    table.to_csv(path := tmp_path / "fleet.csv", index=False)
    options = "forecast", path, "--column", "wear", "--steps", 1, "--budget", 4, "--json"
    assert cli(*options, "--where", "engine=1").json["forecast"] == pytest.approx([61.5])
    assert "--where" in cli(*options).json["warnings"][0]


def test_forecast_warns_about_outlier_and_process_change():
    values = make_noise(100)
    values[-1] = -9999
    warnings = " ".join(run_forecast(values).warnings)
    assert "data row 100 is an outlier" in warnings
    assert "process has changed" in warnings


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--column", "temperatur"], "Did you mean 'temperature'"),
        (["--column", "time"], "is the time"),
        (["--steps", 0], "steps must be"),
        (["--steps", 10**9], "steps must be"),
        (["--limit", "nan"], "limit must be"),
        (["--level", 90], "level must be"),
        (["--direction", "above"], "direction requires limit"),
        (["--where", "engine"], "COLUMN=VALUE"),
        (["--where", "temperature=x"], "no row has 'x'"),
    ],
)
def test_forecast_rejects_invalid_options(cli, temperature_csv, options, message):
    run = cli("forecast", temperature_csv, *options)
    assert run.status == 2
    assert message in run.err


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (make_noise(5), "at least 6 numbers"),
        (pd.DataFrame({"state": ["on", "off"] * 20}), "at least 6 numbers"),
        (make_noise((30, 2)), "1-D sequence of numbers"),
        (None, "1-D sequence of numbers"),
        (pd.DataFrame({"a": make_noise(30), "b": make_noise(30)}), "which column"),
        (np.tile([1.0] + [np.nan] * 15, 30), "mostly empty"),
    ],
)
def test_forecast_rejects_invalid_data(data, message):
    with pytest.raises(InputError, match=message):
        run_forecast(data)


def test_forecast_beats_naive_on_degrading_engine(real_data):
    table = np.loadtxt(real_data / "cmapss" / "train_FD001.txt", max_rows=192)
    history, future = np.split(table[:, 8], [172])
    result = run_forecast(history, steps=20)
    assert np.abs(result.forecast - future).mean() < np.abs(history[-1] - future).mean()


def test_forecast_starts_at_last_observed_reading():
    result = run_forecast(np.r_[np.arange(100) + 0.1 * make_noise(100), [np.nan] * 30], steps=5)
    np.testing.assert_allclose(result.forecast, np.arange(100, 105), atol=0.5)
    assert "last reading is in data row 100" in result.warnings[0]


def test_forecast_treats_huge_value_as_missing():
    result = run_forecast(np.r_[make_noise(30), 1e300, make_noise(9)])
    assert result.history[30] is None
    assert np.abs(result.upper).max() < 10


def test_recording_is_refused_as_such(tone_files):
    with pytest.raises(InputError, match="is a recording"):
        run_forecast(next(tone_files.parent.rglob("*.wav")))
