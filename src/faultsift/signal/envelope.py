"""The envelope spectrum, whose peaks are the repetition frequencies of impacts."""

import numpy as np
from numpy import fft
from numpy.typing import ArrayLike

from faultsift.checks import check_float, check_positive
from faultsift.data import Floats
from faultsift.errors import InputError
from faultsift.signal.spectra import amplitude_spectrum, check_signals, compute_power


def envelope_spectrum(
    x: ArrayLike,
    rate_hz: float,
    *,
    band_hz: tuple[float, float] | None = None,
    whiten: bool = False,
) -> tuple[Floats, Floats]:
    """Return the spectrum of the squared envelope, relative to that envelope's mean.

    Parameters
    ----------
    x : array_like of shape (..., n_samples)
        At least 16 finite samples.
    rate_hz : float
        The sampling rate.
    band_hz : (float, float), optional
        The demodulation band. The default excludes the lowest eighth of the spectrum, which
        contains the shaft and gear harmonics.
    whiten : bool
        Normalise every frequency bin of the band to unit magnitude first, so that no spectral peak
        or resonance dominates (cepstral pre-whitening).

    Returns
    -------
    frequencies_hz : ndarray of shape (n_samples // 2 + 1,)
    amplitudes : ndarray of shape (..., n_samples // 2 + 1)
        They do not depend on the gain. A constant signal gives zeros.

    Examples
    --------
    >>> seconds = np.arange(8000) / 8000
    >>> x = (1 + 0.1 * np.cos(2 * np.pi * 37 * seconds)) * np.sin(2 * np.pi * 2000 * seconds)
    >>> hz, amplitudes = envelope_spectrum(x, 8000)
    >>> print(hz[amplitudes.argmax()], amplitudes.max().round(2))
    37.0 0.2
    """
    rate_hz = check_positive("rate_hz", rate_hz)
    signals = check_signals(x, 16, "an envelope spectrum")
    n_samples = signals.shape[-1]
    band_hz = (rate_hz / 16, rate_hz / 2) if band_hz is None else band_hz
    if np.shape(band_hz) != (2,):
        raise InputError(f"band_hz must be a pair (low, high), got {band_hz!r}.")
    low_hz = check_float("band_hz[0]", band_hz[0], 0, rate_hz / 2)
    high_hz = check_float("band_hz[1]", band_hz[1], low_hz)
    frequencies_hz = fft.rfftfreq(n_samples, 1 / rate_hz)
    in_band = (frequencies_hz > 0) & (frequencies_hz >= low_hz) & (frequencies_hz <= high_hz)
    if in_band.sum() < 2:
        raise InputError(
            f"band_hz=({low_hz:g}, {high_hz:g}) contains fewer than two frequency bins. "
            "Widen the band, or use a longer signal."
        )
    signals = signals - signals[..., :1]
    spectrum = fft.rfft(_divide_safely(signals, np.abs(signals).max(axis=-1, keepdims=True)))[
        ..., in_band
    ]
    if whiten:
        spectrum = _divide_safely(spectrum, np.abs(spectrum))
    envelope = compute_power(fft.ifft(spectrum, n_samples))
    return amplitude_spectrum(
        _divide_safely(envelope, envelope.mean(axis=-1, keepdims=True)), rate_hz
    )


def _divide_safely(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, 1)
