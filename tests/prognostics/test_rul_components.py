import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from faultsift.prognostics.fitting import estimate_life_distribution
from faultsift.prognostics.histories import History
from faultsift.prognostics.intervals import fit_calibrator
from faultsift.prognostics.normalization import fit_normalizer
from faultsift.prognostics.regimes import find_regimes
from faultsift.prognostics.regressors import AgeRegressor
from faultsift.prognostics.smoothing import compute_history_features, split_history_features

LIFE_FRACTIONS = np.tile(np.linspace(0, 1, 100), 10)


@given(st.integers(0, 99))
def test_history_features_match_weighted_means_of_earlier_rows(seed):
    rng = np.random.default_rng(seed)
    ages = np.append(0, rng.exponential(3, 29).cumsum())
    values = rng.normal(size=30)
    values[1:][rng.random(29) < 0.2] = np.nan
    _, baseline, *means = split_history_features(
        compute_history_features(ages, values[:, None], 100)
    )
    for row in range(30):
        is_used = (ages <= ages[row]) & ~np.isnan(values)
        assert baseline[row] == pytest.approx(values[is_used & (ages <= 15)].mean())
        for mean, time_constant in zip(means, (2, 6, 17.5), strict=True):
            weights = np.exp(ages[is_used] / time_constant)
            assert mean[row] == pytest.approx(np.average(values[is_used], weights=weights))


@given(st.lists(st.tuples(st.integers(1, 20), st.booleans()), min_size=2, max_size=15))
def test_life_distribution_matches_scipy_kaplan_meier(units):
    lives, has_failed = map(np.array, zip(*units, strict=True))
    sorted_lives, probabilities = estimate_life_distribution(lives.astype(float), has_failed)
    expected = stats.ecdf(stats.CensoredData.right_censored(lives, ~has_failed)).sf
    for age in range(lives.max()):
        assert probabilities[sorted_lives > age].sum() == pytest.approx(expected.evaluate(age))


@pytest.mark.parametrize("age", [0, 15, 25, 39])
def test_age_regressor_returns_capped_mean_residual_life(age):
    lives = np.array([10.0, 20, 30, 40])
    regressor = AgeRegressor(lives=lives, probabilities=np.full(4, 0.25), horizon=22)
    expected = np.minimum(lives[lives > age] - age, 22).mean()
    assert regressor.apply(np.array([[age]])).item() == pytest.approx(expected)


def test_find_regimes_combines_two_settings():
    rng = np.random.default_rng(0)
    speed, load = rng.integers(3, size=1000), rng.integers(2, size=1000)
    sensors = np.column_stack([speed + 2 * load, speed * load]) + rng.normal(0, 0.3, (1000, 2))
    values = np.column_stack([sensors, speed + rng.normal(0, 0.01, 1000), load])
    columns, regimes = find_regimes(values, LIFE_FRACTIONS)
    assert sorted(columns) == [2, 3]
    assert len({*zip(regimes, speed, load, strict=True)}) == len(set(regimes)) == 6


def test_find_regimes_rejects_quantized_sensor_and_fault_flag():
    rng = np.random.default_rng(0)
    flag = LIFE_FRACTIONS > 0.7
    quantized = (3 * LIFE_FRACTIONS + rng.normal(size=1000)).round()
    values = np.column_stack([flag, 50 * flag + rng.normal(size=1000), quantized])
    columns, regimes = find_regimes(values, LIFE_FRACTIONS)
    assert not columns.size
    assert not regimes.any()


def test_normalizer_removes_continuous_condition_and_masks_error_code():
    rng = np.random.default_rng(0)
    load = rng.normal(size=1000)
    values = np.column_stack([load, 5 * load + LIFE_FRACTIONS + rng.normal(0, 0.05, 1000)])
    values[500, 1] = -9999
    histories = [History("", np.arange(100.0), rows, 0, 99) for rows in np.split(values, 10)]
    [scores] = fit_normalizer(histories, np.array([0])).apply(values).T
    assert np.flatnonzero(np.isnan(scores)).tolist() == [500]
    assert np.corrcoef(np.delete(scores, 500), np.delete(LIFE_FRACTIONS, 500))[0, 1] > 0.95


@pytest.mark.parametrize("horizon", [None, 60.0])
def test_calibrator_has_nominal_coverage_on_new_units(horizon):
    rng = np.random.default_rng(0)
    predictions = rng.uniform(0, 100, 20_000)
    targets = (predictions * rng.lognormal(0, 0.2, 20_000)).clip(max=horizon)
    predictions = predictions.clip(max=horizon)
    calibrator = fit_calibrator(
        predictions[:10_000], targets[:10_000], np.arange(10_000) // 50, horizon
    )
    rul, lower, upper = calibrator.apply(predictions[10_000:, None]).T
    assert np.mean((lower <= targets[10_000:]) & (targets[10_000:] <= upper)) == pytest.approx(
        0.92, abs=0.03
    )
    assert ((lower >= 0) & (lower <= rul) & (rul <= upper) & (upper <= (horizon or np.inf))).all()
