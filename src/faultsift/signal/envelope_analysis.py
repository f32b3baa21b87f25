"""Detection of periodic impacts in the envelope spectra of a filter bank.

The resonance that a defect excites is unknown, so every band is demodulated and each repetition
frequency is measured in the band where its level is highest. Each band has two variants. In the
*whitened* one all frequency bins have unit magnitude, so that beating between spectral peaks cannot
mimic a defect. In the *raw* one only the highest peaks are clipped, which preserves the strictly
periodic impacts that whitening would suppress.

Frequencies are *orders*: multiples of a base frequency, such as the shaft's. Levels are in dB above
the noise floor of the envelope spectrum, and so depend on neither gain nor sampling rate.
"""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from numpy import fft

from faultsift.data import Floats
from faultsift.signal.spectra import (
    DECIBELS_PER_LOG,
    POWER_EPSILON,
    Complex64Array,
    Float32Array,
    compute_power,
    compute_rfft,
    estimate_noise_floor,
    find_fast_length,
    make_tukey_window,
)

#: The maximum relative deviation of a peak from its nominal order, due to speed error and slip.
MAX_ORDER_ERROR = 0.06
#: Adjacent bins of longer windows are averaged down to about this resolution, so that levels do not
#: depend on the window length.
REFERENCE_BINS_PER_ORDER = 75

#: The maximum level over all bands and speeds for pure noise, in dB: typical, and seldom exceeded.
_TYPICAL_NOISE_DB, _HIGH_NOISE_DB = 5.0, 5.5
#: The penalty for a deviation of `MAX_ORDER_ERROR`. It is quadratic in the deviation.
_MAX_SPEED_PENALTY_DB = 3.0
#: Slip broadens the third harmonic the most, so it has the lowest weight.
_HARMONIC_WEIGHTS = np.array([0.4, 0.4, 0.2], np.float32)
_MAX_BANDS = 32
#: Raw bands are clipped at this multiple of their median magnitude, so that no peak dominates.
_MAX_MAGNITUDE_RATIO = 10
#: Envelopes are clipped at this multiple of their mean, so that one transient cannot raise the
#: noise floor.
_MAX_ENVELOPE_RATIO = 20
#: A notch applies from this bin up, where its four bins span under 3% of its frequency. It clips to
#: this multiple of the noise floor: too low for a detection alone, but enough to complete a series.
_MIN_NOTCH_BIN, _MAX_NOTCH_POWER = 140, 7
#: The orders at which a raw band's clutter (its level away from any fault) is measured: non-integer
#: orders that span the usual fault orders.
_CLUTTER_ORDERS = (2.2, 2.7, 3.3, 4.4, 5.7, 6.6)
#: The penalty on raw levels per dB of clutter. It is limited, because a severe defect also raises
#: the clutter.
_CLUTTER_PENALTY_SLOPE, _MAX_CLUTTER_PENALTY_DB = 4.0, 10.0


class EnvelopeSpectra:
    """The envelope spectra of a batch of windows, up to `max_order`.

    `spectra` are the windows' Fourier transforms, with `bins_per_order` bins per order. Peaks at
    `notch_orders` are clipped if the frequency resolution separates them from nearby orders.
    """

    def __init__(
        self,
        spectra: Complex64Array,
        bins_per_order: float,
        max_order: float,
        notch_orders: Sequence[float] = (),
    ) -> None:
        n_bins = math.ceil(max_order * bins_per_order) + 2
        pool_size = max(1, round(bins_per_order / REFERENCE_BINS_PER_ORDER))
        # At finer resolution a peak is higher above the median, so the clipping ratio scales too.
        band_spectra, kurtosis = _compute_band_envelope_spectra(
            spectra, n_bins, _MAX_MAGNITUDE_RATIO * math.sqrt(pool_size)
        )
        #: The kurtosis of each raw band, shape (n_windows, n_bands): 2 for noise, more for impacts.
        self.kurtosis = kurtosis
        power = _pool_bins(_compute_merged_band_power(band_spectra), pool_size)
        del band_spectra
        self._bins_per_order = bins_per_order / pool_size
        power /= estimate_noise_floor(power, max(16, round(2 * self._bins_per_order)), pool_size)
        for notch_bin in (int(order * self._bins_per_order) for order in notch_orders):
            if notch_bin >= _MIN_NOTCH_BIN:
                np.minimum(
                    notch := power[..., notch_bin - 1 : notch_bin + 3], _MAX_NOTCH_POWER, out=notch
                )
        # Smoothing over adjacent bins reduces the scalloping loss of a peak between two bins.
        power[..., 1:-1] += np.float32(0.3) * (power[..., 2:] + power[..., :-2])
        power /= np.float32(1.6)
        power += 1
        #: Shape (n_windows, 2, n_bands, n_bins): the whitened variant, then the raw one.
        self._levels: Float32Array = np.log(power, out=power)
        self._levels *= DECIBELS_PER_LOG
        # Correct the selection bias of a maximum over many bands: 0.25 dB per doubling.
        self._levels -= np.float32(0.25 * math.log2(max(power.shape[2] / 7, 1)))
        #: For the harmonic series whose third harmonic is at each bin, its level in the best band.
        self._comb_levels = self._compute_comb_levels()
        clutter = np.median(self._search_harmonics(_CLUTTER_ORDERS)[:, 1], axis=-1, keepdims=True)
        self._clutter_penalty = np.clip(
            _CLUTTER_PENALTY_SLOPE * (clutter - _TYPICAL_NOISE_DB), 0, _MAX_CLUTTER_PENALTY_DB
        )

    def measure_harmonics(self, orders: Sequence[float]) -> Floats:
        """Return the mean level of three harmonics near each order: (n_windows, n_orders)."""
        return self._combine_variants(self._search_harmonics(orders))

    def measure_sidebands(self, order: float, spacing: float) -> Floats:
        """Return the mean level of two harmonics of `order` and a sideband on each side of both."""
        sideband_orders = np.add.outer([order, 2 * order], [-spacing, 0, spacing]).ravel()
        speed_ratios, penalties = make_speed_grid(sideband_orders[-1] * self._bins_per_order)
        bins = np.abs(np.outer(sideband_orders, speed_ratios)) * self._bins_per_order
        levels = self._levels.take(np.rint(bins).astype(np.intp), axis=-1, mode="clip")
        best = (levels.mean(axis=-2).max(axis=2) - penalties).max(axis=-1)
        return self._combine_variants(best[..., None])[:, 0]

    def _compute_comb_levels(self) -> Float32Array:
        levels, n_bins = self._levels, self._levels.shape[-1]
        best = np.empty((*levels.shape[:2], n_bins), np.float32)
        first, second = (
            levels[..., : harmonic * n_bins // 3 + 2] * _HARMONIC_WEIGHTS[harmonic - 1]
            for harmonic in (1, 2)
        )
        # The nearest bins to 1/3 and 2/3 of every third bin are slices, which need no gather.
        for phase in range(3):
            comb = levels[..., phase::3] * _HARMONIC_WEIGHTS[2]
            count = comb.shape[-1]
            comb += first[..., (phase + 1) // 3 :][..., :count]
            comb += second[..., (2 * phase + 1) // 3 :: 2][..., :count]
            best[..., phase::3] = comb.max(axis=2)
        return best

    def _search_harmonics(self, orders: Sequence[float]) -> Floats:
        centre_bins = 3 * self._bins_per_order * np.array(orders)[:, None]
        speed_ratios, penalties = make_speed_grid(centre_bins.max())
        bins = np.rint(centre_bins * speed_ratios).astype(np.intp)
        return (self._comb_levels.take(bins, axis=-1, mode="clip") - penalties).max(axis=-1)

    def _combine_variants(self, levels: Floats) -> Floats:
        return np.maximum(levels[:, 0], levels[:, 1] - self._clutter_penalty)


def make_speed_grid(max_bin: float) -> tuple[Floats, Floats]:
    """Return speed ratios that step `max_bin` by at most one bin, and their penalties in dB."""
    errors = np.linspace(-1, 1, 2 * math.ceil(MAX_ORDER_ERROR * max_bin) + 1)
    return 1 + MAX_ORDER_ERROR * errors, _MAX_SPEED_PENALTY_DB * errors**2


def from_evidence(evidence: Floats) -> Floats:
    """Invert `to_evidence`, returning levels in dB."""
    return _HIGH_NOISE_DB * np.exp(np.minimum(evidence, 4 * evidence))


def to_evidence(level_db: Floats) -> Floats:
    """Map `level_db` to a logarithmic scale on which noise is about 0 and high levels compress.

    Differences below the noise level are random, so they are divided by 4. They are not clipped,
    because an anomaly detector would flag any change in a constant feature.
    """
    logarithm = np.log(np.maximum(level_db, 1) / _HIGH_NOISE_DB)
    return np.maximum(logarithm, logarithm / 4)


def _compute_band_envelope_spectra(
    spectra: Complex64Array, n_bins: int, max_magnitude_ratio: float
) -> tuple[Complex64Array, Float32Array]:
    """Return `n_bins` of each band's squared-envelope spectrum, and each raw band's kurtosis.

    A band's inverse FFT has the length of the band, so the filter bank costs about one FFT of the
    signal. Bands are aligned to the Nyquist frequency, so the unused bins are the lowest ones,
    which contain the shaft harmonics.
    """
    n_windows, n_available = len(spectra), spectra.shape[1] - 1
    n_bands = min(max(1, int(n_available / (2.1 * n_bins))), _MAX_BANDS)
    width = find_fast_length(n_available // n_bands)
    # If the bandwidth is too small for one band, the spectrum is zero-padded.
    fft_length = width if width >= 2 * n_bins else find_fast_length(round(2.2 * n_bins))
    raw_bands = spectra[:, -n_bands * width :].reshape(n_windows, n_bands, width)
    bands = np.empty((n_windows, 2, n_bands, width), np.complex64)
    magnitudes = np.abs(raw_bands)
    np.multiply(raw_bands, 1 / (magnitudes + POWER_EPSILON), out=bands[:, 0])
    sorted_subsample = np.sort(magnitudes[..., :: 1 + width // 256])
    np.minimum(
        magnitudes,
        max_magnitude_ratio * sorted_subsample[..., sorted_subsample.shape[-1] // 2, None],
        out=magnitudes,
    )
    np.multiply(bands[:, 0], magnitudes, out=bands[:, 1])
    del magnitudes
    out = bands if fft_length == width else None
    envelopes = compute_power(fft.ifft(bands, fft_length, norm="ortho", out=out))
    del bands, out  # The next transform reuses their memory.
    means = envelopes.mean(axis=-1, keepdims=True)
    kurtosis = (
        np.vecdot(envelopes[:, 1], envelopes[:, 1])
        / fft_length
        / (means[:, 1, :, 0] ** 2 + POWER_EPSILON)
    )
    np.minimum(envelopes, _MAX_ENVELOPE_RATIO * means, out=envelopes)
    envelopes -= envelopes.mean(axis=-1, keepdims=True)
    envelopes *= make_tukey_window(fft_length, 0.3)
    return compute_rfft(envelopes)[..., :n_bins], np.maximum(kurtosis, 1)


def _compute_merged_band_power(spectra: Complex64Array) -> Float32Array:
    """Return the power of the bands, then of their sums, recursively in pairs.

    The bands are phase-coherent.
    """
    counts = [spectra.shape[2] >> shift for shift in range(spectra.shape[2].bit_length())]
    power = np.empty((*spectra.shape[:2], sum(counts), spectra.shape[3]), np.float32)
    for n_bands, stop in zip(counts, accumulate(counts), strict=True):
        np.abs(spectra, out=power[:, :, stop - n_bands : stop])
        pairs = spectra[:, :, : n_bands - 1 : 2] + spectra[:, :, 1::2]
        if n_bands % 2 and n_bands > 1:
            pairs[:, :, -1] += spectra[:, :, -1]
        spectra = pairs
    return np.square(power, out=power)


def _pool_bins(power: Float32Array, pool_size: int) -> Float32Array:
    """Average groups of `pool_size` bins, each centred on a multiple of `pool_size`."""
    if pool_size == 1:
        return power
    n_pooled_bins = (power.shape[-1] - pool_size // 2) // pool_size
    first = pool_size - pool_size // 2
    pooled_power = np.zeros((*power.shape[:-1], n_pooled_bins), np.float32)
    for offset in range(first, first + pool_size):
        pooled_power[..., 1:] += power[..., offset::pool_size][..., : n_pooled_bins - 1]
    pooled_power /= pool_size
    return pooled_power
