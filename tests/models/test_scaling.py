import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from faultsift.models.fitted.scaling import PeakRelativeWeighting
from faultsift.models.scaling import (
    fit_min_max_scaler,
    fit_quantile_scaler,
    fit_standard_scaler,
    sample_balanced_rows,
)


@pytest.mark.parametrize(
    ("fit", "reference"),
    [(fit_standard_scaler, StandardScaler), (fit_min_max_scaler, MinMaxScaler)],
)
def test_linear_scalers_match_scikit_learn(fit, reference):
    values, test_values = np.random.default_rng(0).lognormal(size=(2, 30, 4))
    assert fit(values).apply(test_values) == pytest.approx(
        reference().fit(values).transform(test_values)
    )


def test_shared_scale_columns_keep_relative_scale():
    values = np.random.default_rng(0).normal(size=(50, 1)) * [1, 7, 100]
    deviations = (
        fit_standard_scaler(values, shared_scale_columns=np.arange(2)).apply(values).std(axis=0)
    )
    assert deviations == pytest.approx([0.2, 1.4, 1])


def test_peak_relative_weighting_damps_only_values_below_peak():
    weighting = PeakRelativeWeighting(columns=np.arange(3), leaders=np.arange(2), width=0.5)
    damped = weighting.apply(np.array([[2.0, 1.0, 3.0, 0.5]]))
    assert damped[0] == pytest.approx([2, np.exp(-2), 3, 0.5])


def test_quantile_scaler_removes_skew():
    values = np.random.default_rng(0).lognormal(0, 2, size=(2000, 1))
    expected = stats.norm.ppf(stats.rankdata(values) / 2001)
    assert np.abs(fit_quantile_scaler(values).apply(values)[:, 0] - expected).mean() < 0.05


@pytest.mark.parametrize("fit", [fit_standard_scaler, fit_min_max_scaler, fit_quantile_scaler])
def test_scalers_handle_missing_values_and_constant_columns(fit):
    values = np.array([[np.nan, 5, 0, 1], [np.nan, 5, 0, np.nan], [np.nan, 5, 1, 3]])
    scaled = fit(values).apply(np.vstack([values, [7, 7, np.nan, 7]]))
    assert not scaled[:, :2].any()
    assert scaled[0, 2] < scaled[3, 2] < scaled[2, 2]
    assert scaled[0, 3] < scaled[1, 3] < scaled[2, 3]


@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.integers(1, 100))
def test_sample_balanced_rows_is_even_across_classes(sizes, max_rows):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    rows = sample_balanced_rows(labels, max_rows)
    class_counts = np.bincount(labels[rows], minlength=len(sizes))
    assert len(set(rows)) == min(max(max_rows, len(sizes)), len(labels))
    assert (class_counts >= np.minimum(sizes, max(class_counts.max() - 1, 1))).all()
