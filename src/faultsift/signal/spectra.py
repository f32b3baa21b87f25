"""Amplitude and power spectra, window functions and noise floor estimation."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy import fft
from numpy.typing import ArrayLike, NDArray

from faultsift.checks import check_positive
from faultsift.data import Floats

Float32Array = NDArray[np.float32]
Complex64Array = NDArray[np.complex64]

#: Far below the rounding noise of a window scaled to a peak of 1. It keeps logarithms finite.
POWER_EPSILON = np.float32(1e-20)
#: The factor from a natural logarithm to dB. NumPy's ``log`` is four times as fast as ``log10``.
DECIBELS_PER_LOG = 10 / math.log(10)
_MIN_SPLIT_SAMPLES = 2**14


def amplitude_spectrum(x: ArrayLike, rate_hz: float) -> tuple[Floats, Floats]:
    """Return the one-sided, Hann-windowed amplitude spectrum of `x` with its mean removed.

    Parameters
    ----------
    x : array_like of shape (..., n_samples)
        At least 4 finite samples.
    rate_hz : float
        The sampling rate.

    Returns
    -------
    frequencies_hz : ndarray of shape (n_samples // 2 + 1,)
    amplitudes : ndarray of shape (..., n_samples // 2 + 1)
        In the physical unit of `x`. A sine centred on a frequency bin gives its peak amplitude; one
        between two bins gives up to 15% less. A constant signal gives zeros.

    Examples
    --------
    >>> hz, amplitudes = amplitude_spectrum(3 * np.sin(np.arange(1000) * np.pi / 10), 1000)
    >>> print(hz[amplitudes.argmax()], amplitudes.max().round(6))
    50.0 3.0
    """
    rate_hz = check_positive("rate_hz", rate_hz)
    signals = check_signals(x, 4, "a spectrum")
    n_samples = signals.shape[-1]
    hann = np.sin(np.pi * np.arange(n_samples) / n_samples) ** 2
    spectrum = fft.rfft((signals - signals.mean(axis=-1, keepdims=True)) * hann)
    return np.arange(spectrum.shape[-1]) * (rate_hz / n_samples), np.abs(spectrum) * (4 / n_samples)


def check_signals(x: ArrayLike, min_samples: int, purpose: str) -> Floats:
    """Return `x` as finite float64 with at least `min_samples` samples on the last axis."""
    from faultsift.signal.batch import Batch

    batch = Batch.from_array(x, min_samples, purpose)
    rows = batch.rows.astype(np.float64)
    batch.check_finite(rows, 0)
    return batch.join_results([rows])


@lru_cache(maxsize=64)
def find_fast_length(max_length: int) -> int:
    """Return the largest length up to `max_length` whose only prime factors are 2, 3 and 5.

    Equals ``scipy.fft.prev_fast_len``, but importing `scipy.fft` takes longer than a diagnosis.

    >>> find_fast_length(31_377)
    31250
    """
    exponents = range(max_length.bit_length())
    odd_factors = (3**threes * 5**fives for threes in exponents for fives in exponents)
    return max(
        factor << (max_length // factor).bit_length() - 1
        for factor in odd_factors
        if factor <= max_length
    )


@lru_cache(maxsize=8)
def make_tukey_window(n_samples: int, taper_fraction: float) -> Float32Array:
    """Return a Tukey window whose two cosine tapers together cover `taper_fraction` of it."""
    edge_distance = 0.5 - np.abs((np.arange(n_samples) + 0.5) / n_samples - 0.5)
    window = (np.sin(np.pi * np.minimum(edge_distance / taper_fraction, 0.5)) ** 2).astype(
        np.float32
    )
    window.flags.writeable = False
    return window


def compute_rfft(signals: Float32Array) -> Complex64Array:
    """Return the one-sided Fourier transform, scaled to preserve the power of white noise."""
    if signals.ndim == 1 and signals.dtype == np.float32 and len(signals) >= _MIN_SPLIT_SAMPLES:
        return _compute_split_rfft(signals)
    # Without a `norm`, NumPy works in double precision, which is several times slower.
    return fft.rfft(signals, norm="ortho").astype(np.complex64, copy=False)


def _compute_split_rfft(signal: Float32Array) -> Complex64Array:
    """Transform one long signal as two batches of short ones, with one Cooley-Tukey step.

    That takes under half the time, because NumPy uses SIMD instructions only across a batch.
    """
    twiddles = _make_twiddle_factors(len(signal))
    n_rows, n_bins = twiddles.shape
    n_columns = len(signal) // n_rows
    rows = fft.rfft(signal.reshape(-1, n_rows).T, norm="ortho", out=np.empty_like(twiddles))
    rows *= twiddles
    fft.fft(rows, axis=0, norm="ortho", out=rows)
    spectrum = np.empty((n_rows // 2 + 1, n_columns), np.complex64)
    spectrum[:, :n_bins] = rows[: len(spectrum)]
    # The other columns follow from the symmetry of a real signal's transform.
    np.conjugate(rows[::-1][: len(spectrum), n_columns - n_bins : 0 : -1], out=spectrum[:, n_bins:])
    return spectrum.ravel()[: len(signal) // 2 + 1]


@lru_cache(maxsize=4)
def _make_twiddle_factors(n_samples: int) -> Complex64Array:
    n_rows = next(count for count in range(math.isqrt(n_samples), 0, -1) if n_samples % count == 0)
    exponents = np.outer(np.arange(n_rows), np.arange(n_samples // n_rows // 2 + 1))
    angles = (exponents * (-math.tau / n_samples)).astype(np.float32)
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1).view(np.complex64)[..., 0]


def compute_power(spectrum: NDArray[Any]) -> Float32Array:
    """Return the squared magnitudes."""
    power = np.abs(spectrum)
    return np.square(power, out=power)


def estimate_noise_floor(power: Float32Array, width: int, n_averaged: int = 1) -> Float32Array:
    """Return the noise power at each bin of `power`, of shape (..., n_bins).

    The medians of blocks of `width` bins are interpolated linearly, and scaled from median to mean
    for bins that each average `n_averaged` noise bins (a gamma distribution).
    """
    n_bins = power.shape[-1]
    width = min(width, n_bins)
    n_blocks = n_bins // width
    blocks = power[..., : n_blocks * width].reshape(*power.shape[:-1], n_blocks, width)
    median_to_mean = np.float32((1 - 1 / (9 * n_averaged)) ** 3)  # Wilson and Hilferty, 1931.
    medians = np.sort(blocks)[..., width // 2] / median_to_mean + POWER_EPSILON
    last = medians[..., -1:]
    knots = np.concatenate([medians[..., :1], medians, last, last], axis=-1)
    steps = knots[..., 1:, None] - knots[..., :-1, None]
    floor = steps * (np.arange(width, dtype=np.float32) / width)
    floor += knots[..., :-1, None]
    first = width - width // 2
    floor = floor.reshape(*power.shape[:-1], -1)[..., first : first + n_bins]
    return floor.astype(np.float32, copy=False)


def to_decibels(ratio: NDArray[Any]) -> NDArray[Any]:
    """Convert a power ratio to dB."""
    return DECIBELS_PER_LOG * np.log(ratio + POWER_EPSILON)
