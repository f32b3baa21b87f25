"""Interval quantiles, convolutions, log-mel bands and three-phase features against references."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faultsift.signal import shapes
from faultsift.signal.mel import compute_log_mel
from faultsift.signal.three_phase import compute_three_phase_features


def make_noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 200), st.integers(1, 6))
def test_interval_quantiles_match_numpy(n_samples, depth):
    [row] = rows = make_noise(1, n_samples)
    expected = [
        np.quantile(row[interval], quantile) - index % 2 * row[interval].mean()
        for level in shapes.plan_intervals(n_samples, depth)
        for interval in level.indices
        for index, quantile in enumerate(level.quantiles)
    ]
    assert shapes.compute_interval_quantiles(rows, depth)[0] == pytest.approx(expected)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(8, 300), st.integers(1, 20))
def test_local_responses_match_direct_convolution(n_samples, n_kernels):
    row, expected = make_noise(n_samples) + 100, []
    for dilation, taps, _ in zip(*shapes.plan_kernels(n_samples, n_kernels), strict=True):
        kernel = np.zeros(8 * dilation + 1)
        kernel[::dilation] = np.where(np.isin(np.arange(9), taps), 2, -1)
        response = np.abs(np.correlate(np.pad(row, 4 * dilation, "edge"), kernel))
        for heights in np.eye(6):
            weights = np.interp(np.linspace(0, 5, n_samples), np.arange(6), heights)
            expected.append(np.average(response, weights=weights))
    assert shapes.compute_local_responses(row[None], n_kernels)[0] == pytest.approx(expected)


@given(st.integers(1, 500))
def test_each_interval_level_covers_every_sample(n_samples):
    for level in shapes.plan_intervals(n_samples, 5):
        assert set(level.indices.ravel()) == set(range(n_samples))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(7, 300), st.integers(1, 20))
def test_convolution_features_match_direct_convolution(n_samples, n_kernels):
    row = 5 * make_noise(n_samples) + 100
    expected = []
    plan = zip(*shapes.plan_kernels(n_samples, n_kernels), strict=True)
    for index, (dilation, taps, thresholds) in enumerate(plan):
        padded = np.pad(row - row.mean(), 4 * dilation)
        spans = np.array([padded[tap * dilation :][:n_samples] for tap in range(9)])
        response = np.where(np.isin(range(9), taps), 2, -1) @ spans
        if index % 2 and 16 * dilation <= n_samples:
            response = response[4 * dilation : -4 * dilation]
        all_taps = shapes.plan_kernels(9, 84)[1]
        all_responses = [np.where(np.isin(range(9), item), 2, -1) @ spans for item in all_taps]
        scale, positive = np.sqrt(np.mean(np.square(all_responses))), np.maximum(response, 0)
        expected += [np.mean(response > threshold * scale) for threshold in thresholds]
        expected += [np.sqrt(positive).mean(), np.mean(positive**4) ** (1 / 8)]
    actual = shapes.compute_convolution_features(row[None], n_kernels)[0]
    assert actual == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_convolution_features_of_constant_row_are_zero():
    assert not shapes.compute_convolution_features(np.full((1, 50), 0.1), 8).any()


@pytest.mark.parametrize("n_samples", [20, 49, 51, 1000])
def test_resize_rows_preserves_a_ramp(n_samples):
    resized = shapes.resize_rows(np.linspace(0, 1, n_samples)[None], 50)
    assert resized[0] == pytest.approx(np.linspace(0, 1, 50), abs=0.011)


def test_log_mel_bands_sum_to_the_power_of_a_tone():
    tone = 3 * np.sin(2 * np.pi * 1000 * np.arange(4096) / 8000)
    [levels] = compute_log_mel(tone[None] + 50, 8000, 40, 512)
    assert (10 ** (levels / 10)).sum(axis=1) == pytest.approx(4.5, rel=0.01)
    mel_fraction = np.log1p(1000 / 700) / np.log1p(4000 / 700)
    assert set(levels.argmax(axis=1)) == {round(41 * mel_fraction) - 1}


def test_log_mel_covers_the_last_samples_and_is_nan_for_a_constant():
    rows = np.vstack([1e-3 * make_noise(1000), np.full(1000, 0.3)])
    rows[0, -40] = 1
    levels = compute_log_mel(rows, 8000, 16, 128)
    assert levels[0, -1].mean() > levels[0, 0].mean() + 20
    assert np.isnan(levels[1]).all()


@pytest.mark.parametrize("order", [1, -1])
def test_three_phase_features_recover_the_components(order):
    angle, shifts = 2 * np.pi * 50.3 * np.arange(8000) / 2000, order * np.c_[0:3] * 2 * np.pi / 3
    phases = np.cos(angle - shifts) + 0.1 * np.cos(angle + shifts + 0.5) + 0.02 * np.cos(angle)
    phases += 0.01 * np.cos(5 * (angle - shifts)) + 0.001 * np.cos(0.94 * angle - shifts)
    first = compute_three_phase_features(phases[None])[0, 0]
    negative = 0.1 * np.exp(0.5j)
    assert first[:5] == pytest.approx([negative.real, negative.imag, 0.02, 0, 0.1], abs=1e-3)
    assert first[[6, 8]] == pytest.approx([-41, -61], abs=1.5)
    assert first[[5, 7, 11]].max() < -80


def test_three_phase_features_are_nan_for_other_signals():
    noise = make_noise(1, 3, 1000)
    in_phase = noise + 10 * np.sin(np.arange(1000) / 3)
    windows = np.vstack([noise, noise - noise.mean(axis=1), in_phase, 0 * noise])
    assert np.isnan(compute_three_phase_features(windows)).all()
