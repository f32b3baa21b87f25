"""Levels of shaft and gear harmonics in a power spectrum, at the estimated shaft speed."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from faultsift.data import Floats
from faultsift.signal.envelope_analysis import (
    MAX_ORDER_ERROR,
    REFERENCE_BINS_PER_ORDER,
    make_speed_grid,
)
from faultsift.signal.spectra import POWER_EPSILON, Float32Array, estimate_noise_floor, to_decibels

#: The relative speed variation that is tolerated within a window.
_MAX_SPEED_DRIFT = 0.001


class OrderSpectra:
    """The power spectra of a batch of windows, up to `max_order`.

    `bins_per_order` applies at the nominal speed. Each window's speed is estimated as the one
    within `MAX_ORDER_ERROR` that maximises the mean level of `reference_orders`, minus a penalty
    for deviating from the nominal speed.
    """

    def __init__(
        self,
        power: Float32Array,
        bins_per_order: float,
        max_order: float,
        reference_orders: Sequence[float],
    ) -> None:
        self._total_power = power.sum(axis=1, keepdims=True, dtype=np.float64) + POWER_EPSILON
        n_bins = math.ceil((max_order * (1 + MAX_ORDER_ERROR) + 2) * bins_per_order)
        self._power = power[:, :n_bins]
        self._noise_floor = estimate_noise_floor(self._power, max(16, round(bins_per_order)))
        self._bins_per_order = bins_per_order
        speed_ratios, penalties = make_speed_grid(2 * max(reference_orders) * bins_per_order)
        bins = np.rint(np.outer(reference_orders, speed_ratios) * bins_per_order).astype(np.intp)
        levels = to_decibels(1 + self._power / self._noise_floor).take(bins, axis=1, mode="clip")
        #: The estimated speed divided by the nominal speed, of shape (n_windows, 1).
        self.speed_ratio: Floats = speed_ratios[
            (levels.mean(axis=1) - penalties).argmax(axis=1), None
        ]

    def measure_levels(self, orders: Sequence[float]) -> Floats:
        """Return each order's level in dB above the noise floor, normalised to 75 revolutions."""
        excess, floor = self._measure_excess_power(orders)
        return to_decibels(
            1 + excess / floor * REFERENCE_BINS_PER_ORDER / self._bins_per_order / 1.5
        )

    def measure_power_fractions(self, orders: Sequence[float]) -> Floats:
        """Return each order's fraction of the window's power in dB, at least -70."""
        return to_decibels(1e-7 + self._measure_excess_power(orders)[0] / self._total_power)

    def measure_band_peaks(self, edges: Sequence[float]) -> Floats:
        """Return the highest level, in dB above the noise floor, between adjacent order `edges`.

        The level is at least 0.
        """
        ratios = self._power / self._noise_floor
        edge_bins = np.rint(np.array(edges) * self._bins_per_order).astype(np.intp)
        bands = (ratios[:, low:high] for low, high in pairwise(edge_bins))
        return to_decibels(np.column_stack([band.max(axis=1, initial=1) for band in bands]))

    def _measure_excess_power(self, orders: Sequence[float]) -> tuple[Floats, Floats]:
        """Return each order's power in excess of the noise floor, and the noise floor there."""
        centre_bins = np.rint(np.array(orders) * self._bins_per_order * self.speed_ratio).astype(
            np.intp
        )
        half_widths = 2 + np.floor(np.array(orders) * self._bins_per_order * _MAX_SPEED_DRIFT)
        offsets = np.arange(-half_widths.max(), half_widths.max() + 1, dtype=np.intp)
        rows, last_bin = np.arange(len(centre_bins))[:, None, None], self._power.shape[1] - 1
        bins = np.clip(centre_bins[..., None] + offsets, 0, last_bin)
        excess = self._power[rows, bins].astype(np.float64) - self._noise_floor[rows, bins]
        excess = excess.sum(axis=-1, where=np.abs(offsets) <= half_widths[:, None])
        return np.maximum(excess, 0), self._noise_floor[rows, bins][..., len(offsets) // 2].astype(
            float
        )
