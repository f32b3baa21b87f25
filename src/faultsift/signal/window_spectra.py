"""A batch of windows, with spectra that are computed once and shared by all feature steps."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from faultsift.data import Floats
from faultsift.signal.envelope_analysis import EnvelopeSpectra
from faultsift.signal.spectra import (
    Float32Array,
    compute_power,
    compute_rfft,
    find_fast_length,
    make_tukey_window,
)


class WindowSpectra:
    """The single-precision spectra of finite windows of shape (n_windows, n_samples).

    Each window is scaled to a peak-to-peak range of 2, and truncated to a fast FFT length.
    """

    def __init__(self, windows: Floats) -> None:
        self.n_samples: int = find_fast_length(windows.shape[1])
        truncated = windows[:, : self.n_samples]
        high, low = (
            truncated.max(axis=1, keepdims=True) / 2,
            truncated.min(axis=1, keepdims=True) / 2,
        )
        #: The divisor of each window, of shape (n_windows, 1).
        self.scales: Floats = np.maximum(high - low, 1e-300)
        scaled = np.empty(truncated.shape, np.float32)
        np.multiply(truncated - (high + low), 1 / self.scales, out=scaled)
        scaled -= scaled.mean(axis=1, keepdims=True)
        # Without a taper, the discontinuity between the ends would act as a broadband impulse.
        scaled *= make_tukey_window(self.n_samples, 0.05)
        self._rfft = compute_rfft(scaled)
        self._envelope_spectra: dict[object, EnvelopeSpectra] = {}

    @cached_property
    def power(self) -> Float32Array:
        """The Hann-windowed power spectrum. Its mean is the variance of the scaled window."""
        hann = np.zeros_like(self._rfft)
        np.add(self._rfft[:, 2:], self._rfft[:, :-2], out=hann[:, 1:-1])
        hann *= np.float32(-0.5)
        hann += self._rfft
        return compute_power(hann) / np.float32(1.5)

    def hz_to_bins(self, hz: float, rate_hz: float) -> float:
        """Return the number of frequency bins that span `hz`."""
        return hz / rate_hz * self.n_samples

    def get_envelope_spectra(
        self, bins_per_order: float, max_order: float, notch_orders: tuple[float, ...] = ()
    ) -> EnvelopeSpectra:
        """Return the `EnvelopeSpectra` for these arguments, computing them on the first call."""
        if (key := (bins_per_order, max_order, notch_orders)) not in self._envelope_spectra:
            self._envelope_spectra[key] = EnvelopeSpectra(self._rfft, *key)
        return self._envelope_spectra[key]


@dataclass(frozen=True, eq=False)
class WindowBatch:
    """Windows of equal length, which the extractor passes to each feature step in turn."""

    #: The float64 samples, of shape (n_windows, n_samples). Steps must not modify them.
    samples: Floats
    #: Each `n_channels` consecutive rows are simultaneous windows of different channels.
    n_channels: int = 1
    #: Intermediate results that several steps use, under keys of their choice.
    shared: dict[object, Floats] = field(default_factory=dict)

    @cached_property
    def spectra(self) -> WindowSpectra:
        """The spectra of `samples`, computed on first access."""
        return WindowSpectra(self.samples)
