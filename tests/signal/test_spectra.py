import numpy as np
import pytest
import scipy.fft
import scipy.signal
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from faultsift.errors import InputError
from faultsift.signal import amplitude_spectrum, envelope_spectrum
from faultsift.signal.spectra import (
    compute_rfft,
    estimate_noise_floor,
    find_fast_length,
    make_tukey_window,
)
from faultsift.signal.window_spectra import WindowBatch


def make_noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


@pytest.mark.parametrize("n_samples", [64, 101])
def test_amplitude_spectrum_matches_scipy(n_samples):
    x = 5 + make_noise(2, 3, n_samples)
    hz, power = scipy.signal.periodogram(x, 800, "hann", scaling="spectrum")
    actual_hz, amplitudes = amplitude_spectrum(x, 800)
    assert actual_hz == pytest.approx(hz)
    assert amplitudes[..., 1:-1] == pytest.approx(np.sqrt(2 * power[..., 1:-1]))


@pytest.mark.parametrize("whiten", [False, True])
def test_envelope_spectrum_matches_hilbert_transform(whiten):
    x = make_noise(2, 1000)
    bins = np.fft.rfft(x)
    bins /= np.abs(bins) if whiten else 1
    bins[:, :100] = bins[:, 301:] = 0
    envelope = np.abs(scipy.signal.hilbert(np.fft.irfft(bins))) ** 2
    _, expected = amplitude_spectrum(envelope / envelope.mean(axis=1, keepdims=True), 1000)
    _, amplitudes = envelope_spectrum(x, 1000, band_hz=(100, 300), whiten=whiten)
    assert amplitudes == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("gain", [1e-200, 1e-9, 1e9, 1e200])
def test_gain_scales_amplitude_spectrum_but_not_envelope_spectrum(gain):
    x = make_noise(256)
    assert amplitude_spectrum(gain * x, 1)[1] / gain == pytest.approx(amplitude_spectrum(x, 1)[1])
    assert envelope_spectrum(gain * x, 1)[1] == pytest.approx(envelope_spectrum(x, 1)[1], abs=1e-12)


@pytest.mark.parametrize("spectrum", [amplitude_spectrum, envelope_spectrum])
def test_spectrum_of_constant_is_zero(spectrum):
    assert not spectrum(np.full(100, 7, np.int16), 100)[1].any()


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (make_noise(8), {}, "too short"),
        (np.r_[make_noise(40), np.nan], {}, r"x\[40\] is nan"),
        (make_noise(64), {"rate_hz": 0}, "rate_hz"),
        (make_noise(64), {"band_hz": (30, 20)}, "band_hz"),
        (make_noise(64), {"band_hz": 30}, "band_hz"),
        (make_noise(64), {"band_hz": (20, 20.1)}, "fewer than two frequency bins"),
    ],
)
def test_envelope_spectrum_rejects_invalid_input(x, options, message):
    with pytest.raises(InputError, match=message):
        envelope_spectrum(x, **{"rate_hz": 100} | options)


@given(st.integers(1, 10**8))
def test_fast_length_matches_scipy(max_length):
    assert find_fast_length(max_length) == scipy.fft.prev_fast_len(max_length, real=True)


def test_tukey_window_matches_scipy():
    assert make_tukey_window(500, 0.3) == pytest.approx(
        scipy.signal.windows.tukey(1001, 0.3)[1::2], abs=1e-6
    )


@pytest.mark.parametrize("averaged", [1, 4])
def test_noise_floor_follows_slope_and_ignores_peaks(averaged):
    slope = np.linspace(1, 5, 5000)
    power = slope * scipy.stats.gamma(averaged, scale=1 / averaged).rvs((60, 5000), 0)
    power[:, ::200] = 1e6
    floor = estimate_noise_floor(power.astype(np.float32), 151, averaged).mean(axis=0)
    assert floor == pytest.approx(slope, rel=0.1)


def test_window_spectra_power_matches_hann_periodogram():
    x = 3 + 20 * make_noise(2, 4000)
    spectra = WindowBatch(x).spectra
    density = scipy.signal.periodogram(x, 2, "hann")[1]
    assert (spectra.power * spectra.scales**2)[:, 5:-1] == pytest.approx(
        density[:, 5:-1], rel=0.01, abs=1
    )


def test_window_batch_computes_spectra_once():
    x = make_noise(1, 100)
    batch = WindowBatch(x)
    assert batch.spectra is batch.spectra is not WindowBatch(x).spectra


@pytest.mark.parametrize("n_samples", [2**14, 3**9, 5**7, 16411, 2 * 16411, 20250, 121_500])
def test_long_rfft_matches_double_precision(n_samples):
    signal = np.random.default_rng(n_samples).standard_normal(n_samples, np.float32)
    expected = np.fft.rfft(signal.astype(np.float64), norm="ortho")
    np.testing.assert_allclose(compute_rfft(signal), expected, atol=1e-5)
