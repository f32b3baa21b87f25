"""The spectrum of a segment and the envelopes of its frequency bands.

A defect excites resonances that are not known in advance, so the envelope is computed in every
band of a filter bank, in two variants. In the *whitened* variant all bins have one magnitude, so
tones cannot beat against each other. In the *limited* variant only the highest tones are reduced,
which keeps the strictly periodic impacts that whitening weakens.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
from numpy import fft
from numpy.typing import ArrayLike, NDArray

from faultsift.data import Floats
from faultsift.data.speed import SpeedProfile
from faultsift.signal.interpolation import remove_speed_variation
from faultsift.signal.spectra import (
    POWER_EPSILON,
    Complex64Array,
    Float32Array,
    compute_power,
    compute_rfft,
    estimate_noise_floor,
    find_fast_length,
    make_tukey_window,
)

LINE_FREQUENCIES_HZ = (50.0, 60.0)
#: The relative deviation of a power grid from its nominal frequency that is allowed for.
LINE_FREQUENCY_TOLERANCE = 0.002
#: Longer segments are averaged down to about this resolution, so that a level in dB measures the
#: strength of a modulation and does not grow with the duration.
BINS_PER_ORDER = 150

_MAX_BAND_COUNT = 16
#: Demodulation starts at this frequency, or at 1/16 of the bandwidth if that is lower.
_LOWEST_CARRIER_HZ = 500.0
#: In the limited variant, the largest magnitude as a multiple of the band's median.
_MAX_TONE_RATIO = 10
#: The largest squared envelope as a multiple of its mean, so one transient cannot raise the floor.
_MAX_ENVELOPE_RATIO = 20
_TAPER_FRACTION = 0.1
#: The kurtosis of a complex band signal, which is 2 for noise, from which it counts as impulsive.
_IMPULSIVE_KURTOSIS = 3.2


@dataclass(frozen=True)
class RelativeSpectrum:
    """Power as a multiple of the local noise floor, of shape (..., n_bins)."""

    power: Float32Array
    bin_hz: float
    #: How many bins of the Fourier transform were averaged into each bin.
    averaged_count: int

    @classmethod
    def from_power(cls, power: Float32Array, bin_hz: float, shaft_hz: float) -> RelativeSpectrum:
        """Average `power` down to `BINS_PER_ORDER` and divide it by its running median."""
        count = max(1, min(round(shaft_hz / bin_hz / BINS_PER_ORDER), power.shape[-1] // 16))
        power = _average_bins(power, count)
        width = max(24, round(2 * shaft_hz / (bin_hz * count)))
        return cls(power / estimate_noise_floor(power, width, count), bin_hz * count, count)

    @property
    def max_hz(self) -> float:
        return (self.power.shape[-1] - 1) * self.bin_hz

    def get_power(self, frequencies_hz: Floats) -> Float32Array:
        """Return the power in the bins nearest to `frequencies_hz`."""
        bins = np.rint(frequencies_hz / self.bin_hz).astype(np.intp)
        return self.power.take(bins, axis=-1, mode="clip")


def is_mains_harmonic(frequencies_hz: ArrayLike, tolerance_hz: float) -> NDArray[np.bool_]:
    """Return whether each frequency is a multiple of 50 or 60 Hz, allowing for the grid's drift."""
    multiples = np.divide.outer(frequencies_hz, LINE_FREQUENCIES_HZ)
    nearest = np.maximum(np.rint(multiples), 1)
    limits = LINE_FREQUENCY_TOLERANCE * nearest + np.divide(tolerance_hz, LINE_FREQUENCIES_HZ)
    return (np.abs(multiples - nearest) <= limits).any(axis=-1)


class Demodulation:
    """One channel's segment, prepared for modulation frequencies up to `max_modulation_hz`.

    `samples` must be finite and not constant. Up to 4% of them are dropped at the end, for a fast
    transform.
    """

    def __init__(self, samples: Floats, rate_hz: float, max_modulation_hz: float) -> None:
        n_samples = find_fast_length(len(samples))
        self.mean = float(samples.mean())
        centered = samples[:n_samples] - self.mean
        peak = float(max(centered.max(), -centered.min())) or 1.0
        self.variance = float(centered @ centered) / n_samples
        self.rate_hz = rate_hz
        self.max_modulation_hz = max_modulation_hz
        self.duration_s = n_samples / rate_hz
        self.bin_hz = rate_hz / n_samples
        #: The one-sided transform. `amplitude_scale` converts a bin to the amplitude of a sine.
        self.spectrum = compute_rfft(
            np.multiply(centered, 1 / peak, out=centered).astype(np.float32)
        )
        self.spectrum[0] = 0
        self.amplitude_scale = 2 * peak / math.sqrt(n_samples)

        n_bins = len(self.spectrum) - 1
        first_bin = max(1, min(n_bins // 16, round(_LOWEST_CARRIER_HZ / self.bin_hz)))
        available = n_bins - first_bin
        modulation_bins = math.ceil(max_modulation_hz / self.bin_hz) + 2
        n_bands = min(max(1, available // (2 * modulation_bins)), _MAX_BAND_COUNT)
        width = find_fast_length(available // n_bands)
        self._modulation_bins = min(modulation_bins, round(0.7 * width))
        # A single band that is too narrow for the modulation frequencies is zero-padded.
        self._envelope_length = width if width >= 1.9 * self._modulation_bins else 2 * width
        self._bands = self.spectrum[first_bin:][: n_bands * width].reshape(n_bands, width)
        self._band_edges_hz = (first_bin + width * np.arange(n_bands + 1)) * self.bin_hz

    @cached_property
    def envelopes(self) -> Float32Array:
        """Squared envelopes over their means, less 1: (2, n_bands, n_times), whitened first."""
        bands = np.empty((2, *self._bands.shape), np.complex64)
        magnitudes = np.abs(self._bands)
        np.multiply(self._bands, 1 / (magnitudes + POWER_EPSILON), out=bands[0])
        subsample = np.sort(magnitudes[:, :: 1 + magnitudes.shape[1] // 256])
        limits = _MAX_TONE_RATIO * subsample[:, subsample.shape[1] // 2, None]
        np.multiply(bands[0], np.minimum(magnitudes, limits, out=magnitudes), out=bands[1])
        envelopes = self._compute_squared_envelopes(bands)
        envelopes *= 1 / (envelopes.mean(axis=-1, keepdims=True) + POWER_EPSILON)
        np.minimum(envelopes, _MAX_ENVELOPE_RATIO, out=envelopes)
        envelopes -= envelopes.mean(axis=-1, keepdims=True)
        return envelopes

    @cached_property
    def bands_hz(self) -> list[tuple[float, float]]:
        """The band of each row of `compute_envelope_spectra`."""
        edges = self._band_edges_hz.tolist()
        return [(edges[first], edges[last]) for first, last in _list_band_ranges(len(edges) - 1)]

    def get_band_envelopes(self, row: int) -> Float32Array:
        """Return the envelopes that make up a row of the flattened envelope spectra."""
        variant, index = divmod(row, len(self.bands_hz))
        first, last = _list_band_ranges(len(self._bands))[index]
        return self.envelopes[variant, first:last]

    def is_impulsive(self, row: int) -> bool:
        """Return whether any band of a row of the envelope spectra has a high kurtosis."""
        first, last = _list_band_ranges(len(self._bands))[row % len(self.bands_hz)]
        envelopes = self.envelopes[:, first:last]
        return bool(
            1 + np.vecdot(envelopes, envelopes).max() / envelopes.shape[-1] > _IMPULSIVE_KURTOSIS
        )

    def compute_envelope_spectra(
        self, speed: SpeedProfile | None, shaft_hz: float
    ) -> RelativeSpectrum:
        """Return spectra of shape (2, len(bands_hz), n_bins), at the mean of a varying `speed`."""
        spectra = self._transform_envelopes(self.envelopes, speed)
        # The squared envelope of a wide band is close to the sum of those of its parts.
        sums = _make_band_sum_matrix(spectra.shape[1]) @ spectra.view(np.float32)
        power = compute_power(sums.view(np.complex64))
        return RelativeSpectrum.from_power(power, self.bin_hz, shaft_hz)

    def compute_envelope_amplitudes(self, speed: SpeedProfile | None) -> Floats:
        """Return the amplitude spectrum of the unweighted envelope of all bands together."""
        envelope = np.sqrt(self._compute_squared_envelopes(self._bands).sum(axis=0))
        envelope -= envelope.mean()
        spectrum = self._transform_envelopes(envelope, speed)
        window_rms = math.sqrt(1 - 5 / 8 * _TAPER_FRACTION)
        return np.abs(spectrum).astype(np.float64) * (2 * self.amplitude_scale / window_rms)

    def compute_windowed_power(self, speed: SpeedProfile | None, max_hz: float) -> Float32Array:
        """Return the Hann-windowed power up to `max_hz`, at the mean of a varying `speed`.

        The bins of a sine sum to ``(amplitude / amplitude_scale) ** 2``.
        """
        n_bins = min(math.ceil(max_hz / self.bin_hz) + 4, len(self.spectrum))
        spectrum = self.spectrum[:n_bins]
        if speed is not None and not speed.is_constant:
            source_bins = math.ceil(n_bins * speed.max_rpm / speed.rpm)
            length = find_fast_length(4 * source_bins)
            baseband = fft.irfft(self.spectrum[:source_bins], length, norm="ortho")
            resampled = remove_speed_variation(baseband, self.duration_s, speed)
            spectrum = compute_rfft(resampled - resampled.mean())[:n_bins]
        windowed = np.zeros(n_bins - 1, np.complex64)
        windowed[1:] = spectrum[1:-1] - np.float32(0.5) * (spectrum[:-2] + spectrum[2:])
        return compute_power(windowed) * np.float32(1 / 1.5)

    def _compute_squared_envelopes(self, bands: Complex64Array) -> Float32Array:
        return compute_power(fft.ifft(bands, self._envelope_length, norm="ortho"))

    def _transform_envelopes(
        self, envelopes: Float32Array, speed: SpeedProfile | None
    ) -> Complex64Array:
        if speed is not None:
            envelopes = remove_speed_variation(envelopes, self.duration_s, speed)
        window = make_tukey_window(self._envelope_length, _TAPER_FRACTION)
        return compute_rfft(envelopes * window)[..., : self._modulation_bins]


def _list_band_ranges(n_bands: int) -> list[tuple[int, int]]:
    """Return the (first, last + 1) bands of each band, each pair, each pair of pairs and so on."""
    ranges, edges = [], list(range(n_bands + 1))
    while True:
        ranges += list(pairwise(edges))
        if len(edges) == 2:
            return ranges
        edges = [*edges[:-2:2], n_bands]


@cache
def _make_band_sum_matrix(n_bands: int) -> Float32Array:
    first, last = np.array(_list_band_ranges(n_bands)).T[..., None]
    return ((first <= np.arange(n_bands)) & (np.arange(n_bands) < last)).astype(np.float32)


def _average_bins(power: Float32Array, count: int) -> Float32Array:
    """Average about `count` bins around every multiple of `count`."""
    if count == 1:
        return power
    n_runs = (power.shape[-1] - 1 - count // 2) // count
    total = np.zeros((*power.shape[:-1], n_runs + 1), np.float32)
    for offset in range(-(count // 2), count // 2 + 1):
        run = power[..., count + offset :: count][..., :n_runs]
        # With an even count, the two outermost bins are shared with the neighbouring runs.
        total[..., 1:] += run * np.float32(0.5) if 2 * abs(offset) == count else run
    total *= np.float32(1 / count)
    return total
