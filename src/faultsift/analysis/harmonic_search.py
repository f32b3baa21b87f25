"""The search for harmonic series in the envelope spectra of all bands."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from faultsift.data import Floats, Indices
from faultsift.signal.demodulation import RelativeSpectrum
from faultsift.signal.spectra import DECIBELS_PER_LOG, Float32Array

#: Slip smears the third harmonic most, so it has the least weight.
_HARMONIC_WEIGHTS = (0.4, 0.4, 0.2)
_HARMONICS = np.arange(1, 4)
_FAMILY_WEIGHTS = np.full(6, 1 / 6, np.float32)
#: Each bin takes in this fraction of its neighbours, so a peak between two bins loses little.
_NEIGHBOR_WEIGHT = 0.3
#: The penalty for a series at the edge of the tolerance. It grows with the squared deviation.
_EDGE_PENALTY_DB = 3.0
#: Where tones beat against each other, a limited band has more peaks than its whitened twin. Each
#: dB by which its 97th percentile is higher costs this much, up to a limit, since a strong defect
#: has many peaks too.
_CLUTTER_COST, _MAX_CLUTTER_PENALTY_DB = 3.0, 5.0
#: The level from which a harmonic or sideband counts as present.
PRESENT_DB = 7.5
_MAX_SKIRT_ORDERS = 0.15
_MIN_CONTRAST_DB = 5.0
#: A peak is separate if it exceeds the bins two steps away on both sides by this much.
_SEPARATION_DB = 4.0
#: The best of many bands is higher by chance: this much for each doubling beyond 7 bands.
MULTIPLICITY_PENALTY_DB = 0.25


@dataclass(frozen=True)
class Series:
    """A harmonic series in one row of the envelope spectra."""

    frequency_hz: float
    row: int
    #: The weighted mean level of three harmonics, or of two with their sidebands.
    level_db: float
    #: `level_db` less the penalties for its deviation, clutter and the number of bands.
    score_db: float
    harmonic_levels_db: tuple[float, ...]
    #: Of the first sidebands of two harmonics, highest first, if `spacing_hz` is not 0.
    sideband_levels_db: tuple[float, ...]
    spacing_hz: float

    @property
    def sideband_level_db(self) -> float:
        """The level that at least two sidebands reach."""
        return self.sideband_levels_db[1] if self.spacing_hz else 0.0


class HarmonicSearch:
    """Envelope spectra in dB over the noise floor, from which explained peaks can be removed."""

    def __init__(self, spectra: RelativeSpectrum) -> None:
        source = spectra.power.reshape(-1, spectra.power.shape[-1])
        power = np.zeros_like(source)
        np.add(source[:, 2:], source[:, :-2], out=power[:, 1:-1])
        power *= np.float32(_NEIGHBOR_WEIGHT)
        power += source
        power *= np.float32(1 / (1 + 2 * _NEIGHBOR_WEIGHT))
        # The last bin stands for all frequencies above the bandwidth.
        power[:, -1] = 1
        self.bin_hz = spectra.bin_hz
        self.max_hz = spectra.max_hz
        power += 1
        self.levels_db: Float32Array = np.log(power, out=power)
        self.levels_db *= DECIBELS_PER_LOG
        # At a low resolution, the peaks of one defect would fill the top 3% of the bins.
        rank = max(min(int(0.97 * power.shape[1]), power.shape[1] - 40), power.shape[1] // 2)
        whitened, limited = np.sort(self.levels_db)[:, rank].reshape(2, -1)
        clutter_db = np.clip(_CLUTTER_COST * (limited - whitened), 0, _MAX_CLUTTER_PENALTY_DB)
        self._peak_levels = self.levels_db.max(axis=0)
        self._row_penalties_db = np.concatenate([np.zeros_like(clutter_db), clutter_db])
        self._row_penalties_db += MULTIPLICITY_PENALTY_DB * math.log2(max(len(power) / 14, 1))

    def get_levels(self, frequencies_hz: ArrayLike) -> Float32Array:
        """Return the levels at `frequencies_hz`, with a leading axis of rows."""
        return self.levels_db.take(self._to_bins(frequencies_hz), axis=1, mode="clip")

    def get_peak_levels(self, frequencies_hz: ArrayLike) -> Float32Array:
        """Return the highest levels within one bin of `frequencies_hz`."""
        nearby_hz = np.add.outer(np.array([-1, 0, 1]) * self.bin_hz, frequencies_hz)
        return self.get_levels(nearby_hz).max(axis=1)

    def find_series(self, low_hz: float, high_hz: float, min_score_db: float) -> Series | None:
        """Return the strongest series between two frequencies, if it has `min_score_db`."""
        first, last = (round(3 * hz / self.bin_hz) for hz in (low_hz, high_hz))
        scores = self._series_scores[first : last + 1]
        if scores.max(initial=0) < min_score_db:
            return None
        return self._describe_series((first + int(scores.argmax())) * self.bin_hz / 3, 0.0)

    def find_series_near(
        self, frequency_hz: float, tolerance: float, min_score_db: float, spacing_hz: float = 0.0
    ) -> Series | None:
        """Return the strongest series within a relative `tolerance`, if it has `min_score_db`.

        With `spacing_hz`, sidebands at that distance count as evidence too.
        """
        radius = tolerance * frequency_hz + self.bin_hz / 6
        first, last = (round((frequency_hz + offset) / self.bin_hz) for offset in (-radius, radius))
        if self._peak_levels[first : last + 1].max(initial=0) < PRESENT_DB:
            return None
        step_count = math.ceil(3 * radius / self.bin_hz)
        deviations = np.arange(-step_count, step_count + 1) / step_count
        candidates_hz = frequency_hz + radius * deviations
        penalties = _EDGE_PENALTY_DB * deviations**2
        levels = self._series_scores.take(self._to_bins(3 * candidates_hz), mode="clip")
        if spacing_hz:
            family = self._get_family_levels(candidates_hz, spacing_hz)
            family_levels = _FAMILY_WEIGHTS @ family.reshape(len(family), 6, -1)
            levels = np.maximum(
                levels, (family_levels - self._row_penalties_db[:, None]).max(axis=0)
            )
        best = (levels - penalties).argmax()
        if levels[best] - penalties[best] < min_score_db:
            return None
        return self._describe_series(float(candidates_hz[best]), float(penalties[best]), spacing_hz)

    def remove_peaks(self, frequencies_hz: Floats, radii_hz: Floats) -> None:
        """Lower the bins within `radii_hz` of `frequencies_hz` to the noise floor.

        A separate peak within that range is kept, since it may belong to a second defect.
        """
        peaks = self._peak_levels
        is_separate = np.zeros(len(peaks), bool)
        is_separate[2:-2] = peaks[2:-2] > np.maximum(peaks[:-4], peaks[4:]) + _SEPARATION_DB
        is_removed = self._mark_bins(frequencies_hz, radii_hz + 1.5 * self.bin_hz) & ~is_separate
        is_removed |= self._mark_bins(frequencies_hz, 0.3 * radii_hz + 1.5 * self.bin_hz)
        np.minimum(self.levels_db, np.where(is_removed, np.float32(3), np.inf), out=self.levels_db)
        vars(self).pop("_series_scores", None)

    def _mark_bins(self, frequencies_hz: Floats, radii_hz: Floats) -> NDArray[np.bool_]:
        n_bins = self.levels_db.shape[1]
        starts, stops = (
            np.bincount(np.clip(self._to_bins(edges_hz), 0, n_bins).ravel(), minlength=n_bins + 1)
            for edges_hz in (frequencies_hz - radii_hz, frequencies_hz + radii_hz + self.bin_hz)
        )
        return np.cumsum(starts - stops)[:n_bins] > 0

    def discount_shaft_harmonics(self, shaft_hz: float, race_orders: Iterable[int]) -> None:
        """Lower each shaft harmonic by the level of the harmonics on both sides of it.

        What remains is the part that a modulation once per revolution does not explain. A bearing
        series at a nearly integer order keeps its level, since its neighbours are low. If it
        has strong sidebands they are not, so the multiples of each of `race_orders` are also kept
        if they clearly exceed the harmonics halfway between them.
        """
        harmonics_hz = np.arange(1, int(self.max_hz / shaft_hz) + 1) * shaft_hz
        if len(harmonics_hz) < 3:
            return
        peaks = self.get_peak_levels(harmonics_hz)
        padded = np.concatenate([peaks[:, 1::-1], peaks, peaks[:, :-3:-1]], axis=1)
        adjacent = np.minimum(padded[:, 1:-3], padded[:, 3:-1])
        alternate = np.minimum(padded[:, :-4], padded[:, 4:])
        excess = np.maximum(np.maximum(adjacent, alternate) - 5, 0)
        for order in race_orders:
            if 5 * order // 2 <= len(harmonics_hz):
                multiples = peaks[:, [order - 1, 2 * order - 1]].mean(axis=1)
                midpoints = [(order + 1) // 2, 3 * order // 2, (3 * order + 1) // 2, 5 * order // 2]
                contrast = multiples - peaks[:, np.subtract(midpoints, 1)].mean(axis=1)
                if np.average(contrast, weights=multiples**2) >= _MIN_CONTRAST_DB:
                    excess[contrast >= _MIN_CONTRAST_DB, order - 1 :: order] = 0
        radius = max(1, int(_MAX_SKIRT_ORDERS * shaft_hz / self.bin_hz))
        offsets = np.array([[-1], [1]]) * np.arange(radius + 1)
        bins = self._to_bins(harmonics_hz)[:, None, None] + offsets
        bins = np.minimum(bins, self.levels_db.shape[1] - 1)
        levels = self.levels_db.take(bins, axis=1)
        # A peak extends from its centre to the first valley on each side.
        skirts = levels.max(axis=0)[..., 1:]
        is_falling = skirts <= np.minimum.accumulate(skirts, axis=-1) + 2
        is_inside = np.ones(bins.shape, bool)
        is_inside[..., 1:] = np.logical_and.accumulate(is_falling, axis=-1)
        lowered = np.maximum(levels - excess[..., None, None] * is_inside, 3)
        self.levels_db[:, bins] = np.minimum(levels, lowered)
        vars(self).pop("_series_scores", None)

    @cached_property
    def _series_scores(self) -> Float32Array:
        """The best row's score for the series whose third harmonic is at each bin."""
        first, second = _list_harmonic_bins(self.levels_db.shape[1])
        total = self.levels_db.take(first, axis=1, mode="clip")
        total += self.levels_db.take(second, axis=1, mode="clip")
        total *= np.float32(_HARMONIC_WEIGHTS[0])
        remainder = self.levels_db * np.float32(_HARMONIC_WEIGHTS[2])
        remainder -= self._row_penalties_db[:, None]
        n_bins = remainder.shape[1]
        total[:, :n_bins] += remainder
        total[:, n_bins:] += remainder[:, -1:]
        return total.max(axis=0)

    def _get_family_levels(self, frequencies_hz: Floats, spacing_hz: float) -> Float32Array:
        """Return levels of shape (n_rows, 2 harmonics, 3 sidebands, n_frequencies)."""
        offsets_hz = np.array([[-spacing_hz], [0], [spacing_hz]])
        return self.get_levels(_HARMONICS[:2, None, None] * frequencies_hz + offsets_hz)

    def _describe_series(
        self, frequency_hz: float, penalty_db: float, spacing_hz: float = 0.0
    ) -> Series:
        harmonics = self.get_levels(_HARMONICS * frequency_hz)
        levels = harmonics @ _HARMONIC_WEIGHTS
        family = self._get_family_levels(np.array([frequency_hz]), spacing_hz)[..., 0]
        if spacing_hz:
            levels = np.maximum(levels, family.mean(axis=(1, 2)))
        scores = levels - self._row_penalties_db
        row = int(scores.argmax())
        sidebands = sorted(family[row, :, ::2].ravel().tolist(), reverse=True) if spacing_hz else []
        return Series(
            frequency_hz,
            row,
            float(levels[row]),
            float(scores[row]) - penalty_db,
            tuple(harmonics[row].tolist()),
            tuple(sidebands),
            spacing_hz,
        )

    def _to_bins(self, frequencies_hz: ArrayLike) -> Indices:
        return np.rint(np.multiply(frequencies_hz, 1 / self.bin_hz)).astype(np.intp)


@lru_cache(maxsize=8)
def _list_harmonic_bins(n_bins: int) -> Indices:
    """Return the bins of the first two harmonics, for each bin that the third can have."""
    third_bins = np.arange(3 * n_bins // 2)
    return np.minimum((_HARMONICS[:2, None] * third_bins + 1) // 3, n_bins - 1)
