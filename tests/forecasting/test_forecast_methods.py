import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.stats import norm

from faultsift.forecasting.backtest import run_backtest
from faultsift.forecasting.baselines import Autoregression, HoltSmoothing
from faultsift.forecasting.intervals import compute_half_widths, compute_margins, find_crossing
from faultsift.forecasting.series import Series
from faultsift.forecasting.svr import SvrForecaster, SvrParams, tune_params


def make_noise(n_samples, seed=0):
    return np.random.default_rng(seed).normal(size=n_samples)


def predict_from_end(forecaster, values, n_steps):
    return forecaster.predict(Series.from_readings(values), np.array([len(values) - 1]), n_steps)[0]


def test_series_forward_fills_missing_values_but_not_targets():
    series = Series.from_readings(np.array([1, np.nan, np.nan, 4.0]))
    assert series.values.tolist() == [1, 1, 1, 4]
    assert series.select_origins(0, 4, 10).tolist() == [0, 3]
    ahead = series.get_targets(np.array([0]), np.array([1, 3, 4]))
    np.testing.assert_array_equal(ahead, [[np.nan, 4, np.nan]])


@given(st.floats(0.01, 1), st.floats(0, 0.5), st.integers(0, 99))
def test_smoothing_matches_holts_recursions(alpha, beta, seed):
    values = make_noise(60, seed).cumsum()
    level, slope = 2.0 - 0.3, 0.3
    for value in values:
        before, level = level, alpha * value + (1 - alpha) * (level + slope)
        slope = beta * (level - before) + (1 - beta) * slope
    actual = predict_from_end(HoltSmoothing(alpha, beta, start=2.0, slope=0.3), values, 3)
    assert actual == pytest.approx(level + slope * np.arange(1, 4), abs=1e-8)


def test_autoregression_recovers_coefficients_and_forecasts_recursively():
    values = 50 + lfilter([1], [1, -1.2, 0.5], make_noise(5000, 1))
    model = Autoregression.fit(Series.from_readings(values))
    assert model.coefficients == pytest.approx([-0.5, 1.2], abs=0.03)
    first = 1.2 * (values[-1] - 50) - 0.5 * (values[-2] - 50)
    second = 1.2 * first - 0.5 * (values[-1] - 50)
    assert predict_from_end(model, values, 2) - 50 == pytest.approx([first, second], abs=0.15)


def test_explosive_autoregression_stays_finite():
    values = 1.5 ** np.arange(30.0)
    assert np.isfinite(
        predict_from_end(Autoregression.fit(Series.from_readings(values)), values, 5000)
    ).all()


def test_svr_extrapolates_trend_and_seasonality():
    time = np.arange(260)
    expected = 0.5 * time + 3 * np.sin(2 * np.pi * time / 7)
    values = expected[:200] + 0.05 * make_noise(200)
    model = SvrForecaster.fit(
        Series.from_readings(values), SvrParams(C=10, lags=7), np.arange(1, 8)
    )
    assert predict_from_end(model, values, 60) == pytest.approx(expected[200:], abs=1.5)


def test_tuning_beats_the_untuned_svr_on_a_chaotic_map():
    values = [0.3]
    for _ in range(299):
        values.append(3.9 * values[-1] * (1 - values[-1]))
    series, origins = Series.from_readings(np.array(values)), np.arange(200, 299)

    def compute_error(params):
        model = SvrForecaster.fit(series.head(200), params, np.array([1]))
        return np.abs(model.predict(series, origins, 1)[:, 0] - series.values[origins + 1]).mean()

    assert compute_error(tune_params(series.head(200), 1, 60, 0)) < 0.5 * compute_error(SvrParams())


@pytest.mark.parametrize("last_unchanged_row", [62, 90, 110])
def test_backtest_forecasts_do_not_depend_on_later_readings(last_unchanged_row):
    values = 20 + make_noise(120).cumsum()
    changed = values.copy()
    changed[last_unchanged_row + 1 :] = -1000 * np.abs(make_noise(119 - last_unchanged_row, 1))
    values[[30, 89, 90]] = changed[[30, 89, 90]] = np.nan
    first, second = (
        run_backtest(Series.from_readings(entry), 5, 20, 0) for entry in (values, changed)
    )
    before = first.origins <= last_unchanged_row
    assert before.any()
    for method, forecasts in first.forecasts.items():
        past = second.forecasts[method].past
        assert past[before] == pytest.approx(forecasts.past[before], rel=1e-12), method
        assert not np.allclose(past[~before], forecasts.past[~before])


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_half_widths_match_normal_quantiles(level):
    errors = make_noise((20_000, 3)) * [1, 2, 3]
    expected = norm.ppf((1 + level) / 2) * np.array([1, 2, 3])
    assert compute_half_widths(errors, 3, level) == pytest.approx(expected, rel=0.03)


def test_half_widths_grow_with_autocorrelation_and_untested_steps():
    errors = make_noise((200, 1))
    correlated_errors = np.sort(errors, axis=0)
    assert compute_half_widths(correlated_errors, 1, 0.9) > 1.2 * compute_half_widths(
        errors, 1, 0.9
    )
    widths = compute_half_widths(errors, 9, 0.9)
    assert widths[-1] == pytest.approx(3 * widths[0])


@pytest.mark.parametrize(
    ("limit", "direction", "expected"),
    [
        (12.5, None, ("above", 3, 2, 4)),
        (14.5, None, ("above", None, 4, None)),
        (99, None, ("above", None, None, None)),
        (8, None, ("above", 0, 0, 0)),
        (8, "below", ("below", None, None, None)),
    ],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_find_crossing_returns_steps_and_direction(limit, direction, expected, sign):
    mirror = {"above": "below", "below": "above", None: None}
    if sign < 0:
        direction, expected = mirror[direction], (mirror[expected[0]], *expected[1:])
    history, path = sign * np.arange(11.0), sign * np.arange(11.0, 15)
    crossing = find_crossing(history, path, (path - 1, path + 1), sign * limit, direction)
    assert (crossing.direction, crossing.step, crossing.earliest, crossing.latest) == expected


def test_margins_add_bias_on_one_side():
    errors = np.random.default_rng(0).normal([-1, -2], 1, (4000, 2))
    below, above = compute_margins(errors, 4, 0.9)
    np.testing.assert_array_equal(below, compute_half_widths(errors, 4, 0.9))
    assert above - below == pytest.approx([1, 2, 3, 4], rel=0.05)
    np.testing.assert_array_equal(compute_margins(-errors, 4, 0.9), [above, below])
