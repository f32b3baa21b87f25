"""The kurtogram: the impulsiveness of a signal in frequency bands of many widths."""

from dataclasses import dataclass

import numpy as np
from numpy import fft
from numpy.typing import ArrayLike

from faultsift.checks import check_integer, check_positive
from faultsift.data import Floats
from faultsift.signal.angular import check_signal
from faultsift.signal.spectra import compute_power, find_fast_length

_MIN_BAND_BINS = 64


@dataclass(frozen=True, eq=False)
class Kurtogram:
    """Spectral kurtosis, which is 0 for Gaussian noise, -1 for a tone and higher for impacts."""

    #: Into how many equal bands each row divides the range from 0 to `max_hz`.
    band_counts: tuple[int, ...]
    #: One row for each band count. A band's value is repeated over the columns that it covers.
    kurtosis: Floats
    max_hz: float
    #: The band with the highest kurtosis.
    best_band_hz: tuple[float, float]
    max_kurtosis: float


def compute_kurtogram(x: ArrayLike, rate_hz: float, *, max_level: int = 6) -> Kurtogram:
    """Return the spectral kurtosis of `x` in 1, 2, 3, 4, 6, 8... up to ``2**max_level`` bands.

    The bands are those of Antoni's fast kurtogram, but cut from one Fourier transform instead of
    by a tree of filters. Rows whose bands would hold fewer than 64 bins are omitted, and a
    constant signal gives zeros.

    Parameters
    ----------
    x : array_like of shape (n_samples,)
        At least 128 finite samples.
    rate_hz : float
        The sampling rate.
    max_level : int
        From 1 to 10.

    References
    ----------
    .. [1] J. Antoni, Mechanical Systems and Signal Processing 21 (2007), pp. 108-124.

    Examples
    --------
    >>> seconds = np.arange(16_000) / 16_000
    >>> ringing = np.exp(-600 * (seconds % 0.05)) * np.sin(2 * np.pi * 4500 * seconds)
    >>> noise = 0.2 * np.random.default_rng(0).standard_normal(16_000)
    >>> low_hz, high_hz = compute_kurtogram(ringing + noise, 16_000).best_band_hz
    >>> low_hz < 4500 < high_hz
    True
    """
    rate_hz = check_positive("rate_hz", rate_hz)
    max_count = 2 ** check_integer("max_level", max_level, 1, 10)
    signal = check_signal(x, 2 * _MIN_BAND_BINS, "a kurtogram")
    signal = signal[: find_fast_length(len(signal))] - signal[0]
    spectrum = fft.rfft(signal / (np.abs(signal).max() or 1), norm="ortho")[1:].astype(np.complex64)
    max_count = min(max_count, len(spectrum) // _MIN_BAND_BINS)
    counts = sorted(n for level in range(11) for n in (2**level, 3 * 2**level) if n <= max_count)
    n_columns = int(np.lcm.reduce(counts))
    rows = [np.repeat(_compute_band_kurtosis(spectrum, n), n_columns // n) for n in counts]
    kurtosis = np.array(rows)
    row, column = divmod(int(kurtosis.argmax()), n_columns)
    width_hz, low_hz = rate_hz / 2 / counts[row], rate_hz / 2 * column / n_columns
    best_band_hz = (low_hz, low_hz + width_hz)
    return Kurtogram(tuple(counts), kurtosis, rate_hz / 2, best_band_hz, float(kurtosis.max()))


def _compute_band_kurtosis(spectrum: np.ndarray, band_count: int) -> Floats:
    width = find_fast_length(len(spectrum) // band_count)
    starts = np.arange(band_count) * len(spectrum) // band_count
    power = compute_power(fft.ifft(spectrum[starts[:, None] + np.arange(width)], norm="ortho"))
    # The transform joins the signal's ends, and that step would look like an impact.
    margin = max(2, width // 100)
    power = power[:, margin:-margin].astype(np.float64)
    squared_means = power.mean(axis=1) ** 2
    ratios = np.full(band_count, 2.0)
    return np.divide((power**2).mean(axis=1), squared_means, ratios, where=squared_means > 0) - 2
