"""The absolute shaft speed, from its harmonics in the spectrum and the envelope spectrum.

Each candidate speed gets a likelihood ratio: its harmonics are peaks, against the null hypothesis
that the spectrum's peaks lie at random frequencies. The speed counts as measured when nearly all
of the posterior probability lies at one candidate.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faultsift.data import FaultOrders, Floats
from faultsift.signal.demodulation import RelativeSpectrum, is_mains_harmonic
from faultsift.signal.spectra import Float32Array

HARMONIC_COUNT = 10
#: The true speed is searched within these multiples of the stated one.
SEARCH_RANGE = (0.7, 1.4)
#: The shaft frequencies that are searched when no speed is stated.
UNSTATED_RANGE_HZ = (4.0, 65.0)
MIN_MEASURED_REVOLUTIONS = 8

_HARMONICS = np.arange(1, HARMONIC_COUNT + 1)
#: The probability that each harmonic is a peak, for a sparse and for a rich harmonic series.
_PEAK_PROBABILITIES = np.array(
    [
        [0.9, 0.4, 0.25, 0.1, 0.05, 0.05, 0.02, 0.02, 0.02, 0.02],
        [0.9, 0.8, 0.7, 0.6, 0.5, 0.5, 0.4, 0.4, 0.3, 0.3],
    ],
    np.float32,
)[..., None]
#: The prior probability that a spectrum shows none of a series.
_ABSENT_PROBABILITY = 0.3
#: Each row selects the multiples of one harmonic, which a bearing or the mains could also cause.
_SUBSERIES = (_HARMONICS % np.arange(2, 9)[:, None] == 0).astype(np.float32)
#: The most that a subseries adds to the log-likelihood ratio, as a multiple of the rest.
_MAX_SUBSERIES_RATIO = 0.5
#: The mean power of a weak peak, as a multiple of the noise floor.
_PEAK_POWER = 20.0
#: The stated speed is right within this relative standard deviation, with this probability.
_STATED_DEVIATION, _STATED_PROBABILITY = 0.02, 0.8
_MIN_POSTERIOR = 0.95
#: The log-likelihood ratio against absent harmonics: needed near the stated speed, and elsewhere.
_MIN_NEAR_LOG_RATIO, _MIN_FAR_LOG_RATIO = 5.5, 9.5
_CONCLUSIVE_LOG_RATIO = 14.0
#: A candidate with this fraction of the best one's evidence is a rival.
_RIVAL_FRACTION = 0.65
#: The largest penalty, in log odds, for a 1x peak that is lower than another peak in the range.
_MAX_PROMINENCE_PENALTY = 8.0
#: The log-likelihood ratio above which that of an envelope spectrum is compressed.
_ENVELOPE_SCALE = 8.0
_MAX_HEIGHT_RATIO = 1000.0
#: A harmonic above 2x refines the speed only if the lower ones predict it within this many bins.
_MAX_PREDICTION_BINS = 0.7
_MIN_UNCERTAINTY, _MAX_REFINEMENT = 0.0005, 0.025
_SLIPS = np.array([0.992, 1.0, 1.008])


class ShaftFrequency(NamedTuple):
    hz: float
    relative_uncertainty: float
    #: Whether the harmonics alone prove that the shaft turns.
    is_conclusive: bool = False


def find_shaft_frequency(
    spectra: Sequence[RelativeSpectrum],
    envelope_spectra: Sequence[RelativeSpectrum],
    stated_hz: float | None,
    orders: FaultOrders | None = None,
) -> ShaftFrequency | None:
    """Return the shaft frequency that the 1-D spectra show, or ``None`` if it is not clear.

    Peaks at the bearing's `orders` help to choose between candidates, but cannot confirm one.
    """
    bin_hz = min(spectrum.bin_hz for spectrum in spectra)
    low_hz, high_hz = np.multiply(SEARCH_RANGE, stated_hz) if stated_hz else UNSTATED_RANGE_HZ
    low_hz = max(low_hz, SEARCH_RANGE[0] * MIN_MEASURED_REVOLUTIONS * bin_hz)
    candidates_hz = np.arange(low_hz, high_hz, bin_hz / HARMONIC_COUNT)
    if len(candidates_hz) < 2:
        return None
    candidates = _Candidates(candidates_hz, spectra, envelope_spectra, stated_hz)
    if candidates.log_ratios.max() < _MIN_NEAR_LOG_RATIO:
        return None
    best = candidates.select_best(orders)
    if best is None:
        return None
    measured = _refine_frequency(spectra, envelope_spectra, float(candidates_hz[best]))
    # If the lowest peaks contradict the series, one of the two belongs to a bearing's sidebands.
    if abs(measured.hz - candidates_hz[best]) > max(_MAX_REFINEMENT * measured.hz, 0.4 * bin_hz):
        return None
    if not candidates.is_near_stated[best] and is_mains_harmonic(measured.hz, 0.15 * bin_hz):
        return None
    is_conclusive = bool(candidates.log_ratios[best] > _CONCLUSIVE_LOG_RATIO)
    # A coarse measurement that agrees with the stated speed cannot improve on it.
    if stated_hz and 0.005 < measured.relative_uncertainty > abs(stated_hz / measured.hz - 1):
        measured = measured._replace(hz=stated_hz)
    return measured._replace(is_conclusive=is_conclusive)


class _Candidates:
    """The evidence for each candidate shaft frequency."""

    def __init__(
        self,
        frequencies_hz: Floats,
        spectra: Sequence[RelativeSpectrum],
        envelope_spectra: Sequence[RelativeSpectrum],
        stated_hz: float | None,
    ) -> None:
        self._frequencies_hz, self._stated_hz = frequencies_hz, stated_hz
        self._bin_hz = spectra[0].bin_hz
        max_hz = frequencies_hz[-1] * HARMONIC_COUNT
        self._models = [_PeakModel(spectrum, max_hz) for spectrum in (*spectra, *envelope_spectra)]
        power, self._penalties = _measure_prominence(spectra, frequencies_hz)
        # The likelihoods saturate, so the height of the highest peak in the range counts as well.
        heights = np.clip(power / _PEAK_POWER, 1, _MAX_HEIGHT_RATIO)
        self.log_ratios = np.log(heights) * (self._penalties < 1)
        for model in self._models[: len(spectra)]:
            self.log_ratios += model.score_shaft_series(frequencies_hz)
        # A cage can fill an envelope spectrum with its own series, so that counts for less.
        for model in self._models[len(spectra) :]:
            scores = model.score_shaft_series(frequencies_hz)
            self.log_ratios += _ENVELOPE_SCALE * np.log1p(scores / _ENVELOPE_SCALE)
        if not stated_hz:  # A shaft has no strong peak far below it, but a bearing's series has.
            running_maxima = np.maximum.accumulate(power)
            lower_power = np.interp(0.32 * frequencies_hz, frequencies_hz, running_maxima, left=0)
            self._penalties[lower_power > 5 * _PEAK_POWER] = 3 * _MAX_PROMINENCE_PENALTY
        self._has_fundamental = (power > 2 * _PEAK_POWER) & (self._penalties < 3)
        deviations = np.abs(frequencies_hz / (stated_hz or math.inf) - 1)
        self.is_near_stated = deviations < 2 * _STATED_DEVIATION

    def select_best(self, orders: FaultOrders | None) -> int | None:
        """Return the index of the candidate that is clearly right, if there is one."""
        frequencies_hz, bearing_scores = self._frequencies_hz, self._score_bearing(orders)
        log_posterior = self.log_ratios + bearing_scores - self._penalties
        log_posterior += _compute_log_prior(frequencies_hz, self._stated_hz)
        best = int(log_posterior.argmax())
        posterior = np.exp(log_posterior - log_posterior[best])
        radius_hz = max(0.02 * frequencies_hz[best], 1.5 * self._bin_hz)
        is_near_best = np.abs(frequencies_hz - frequencies_hz[best]) <= radius_hz
        is_unique = posterior[is_near_best].sum() >= _MIN_POSTERIOR * posterior.sum()
        if is_unique and self._is_sufficient(best, bearing_scores):
            return best
        # A rival series that is not accepted does not outweigh clear harmonics at the stated speed.
        fallback_ratios = self.log_ratios * (self.is_near_stated & self._has_fundamental)
        return (
            int(fallback_ratios.argmax()) if fallback_ratios.max() > _CONCLUSIVE_LOG_RATIO else None
        )

    def _is_sufficient(self, index: int, bearing_scores: Floats) -> bool:
        if self.is_near_stated[index]:
            return bool(self.log_ratios[index] >= _MIN_NEAR_LOG_RATIO)
        if self.log_ratios[index] < _MIN_FAR_LOG_RATIO:
            return False
        # Without a clear 1x peak or a matching bearing, the series could be that of a cage.
        if self._stated_hz:
            return bool(self._has_fundamental[index] or bearing_scores[index] > _MIN_NEAR_LOG_RATIO)
        # With no speed to start from, a second series that is no harmonic makes the choice unsafe.
        evidence = self.log_ratios + bearing_scores
        is_rival = (self.log_ratios >= _MIN_FAR_LOG_RATIO) & (
            evidence >= _RIVAL_FRACTION * evidence[index]
        )
        ratios = self._frequencies_hz[is_rival] / self._frequencies_hz[index]
        deviations = np.abs(ratios / np.maximum(np.rint(ratios), 1) - 1)
        tolerance = 0.03 + self._bin_hz / self._frequencies_hz[index]
        return bool(self._has_fundamental[index] and (deviations < tolerance).all())

    def _score_bearing(self, orders: FaultOrders | None) -> Floats:
        scores = np.zeros(len(self._frequencies_hz))
        if orders and (defect_orders := orders.get_defect_orders()):
            outer, inner, _, cage = defect_orders
            sidebands = [inner - 1, inner + 1, 2 * inner - 1, 2 * inner + 1]
            series = np.column_stack([np.outer(_HARMONICS[:4], [outer, inner, cage]), sidebands])
            for model in self._models:
                scores += model.score_bearing_series(self._frequencies_hz, series)
        return scores


class _PeakModel:
    """For each bin up to `max_hz`, the likelihood of a peak and of noise, relative to the null."""

    def __init__(self, spectrum: RelativeSpectrum, max_hz: float) -> None:
        power = spectrum.power[: int(max_hz / spectrum.bin_hz) + 2]
        # Averaged bins of a real spectrum are not independent, so they count for less.
        shape = math.sqrt(spectrum.averaged_count)
        exponents = shape * (power * (1 - 1 / _PEAK_POWER) - math.log(_PEAK_POWER))
        peak_ratios = np.exp(np.minimum(exponents, 30))
        # A peak is better evidence the fewer bins are about as high.
        max_count = max(int(np.count_nonzero(peak_ratios > 10)), 0.01 * len(power))
        highest = np.sort(power)[-math.ceil(max_count) :]
        is_high = power / 2 > highest[0]
        densities = np.full(len(power), max_count / len(power))
        counts = len(highest) - highest.searchsorted(power[is_high] / 2)
        densities[is_high] = counts / len(power)
        null = densities * peak_ratios + 1 - densities
        self._bin_hz = spectrum.bin_hz
        # The extra bin stands for all frequencies above the bandwidth: no evidence either way.
        self._likelihoods = np.ones((2, len(power) + 1), np.float32)
        self._likelihoods[:, :-1] = peak_ratios / null, 1 / null

    def score_shaft_series(self, candidates_hz: Floats) -> Floats:
        """Return the log-likelihood ratio of a harmonic series at each candidate."""
        present, absent = self._get_likelihoods(_HARMONICS[:, None] * candidates_hz)
        terms = np.log(absent + _PEAK_PROBABILITIES * (present - absent))
        support = np.maximum(terms, 0)
        subseries = (_SUBSERIES @ support).max(axis=1)
        allowed = _MAX_SUBSERIES_RATIO * (support.sum(axis=1) - subseries)
        sparse, rich = np.exp(terms.sum(axis=1) - np.maximum(subseries - allowed, 0))
        return np.log1p((1 / _ABSENT_PROBABILITY - 1) / 2 * (sparse + rich))

    def score_bearing_series(self, candidates_hz: Floats, orders: Floats) -> Floats:
        """Return the log-likelihood ratio of each column of `orders` as a series, with slip."""
        coarse_hz = candidates_hz[::2]
        multiples = orders[:, None] * _SLIPS[:, None]
        present, absent = self._get_likelihoods(np.multiply.outer(multiples, coarse_hz))
        ratios = (0.5 * (present + absent)).prod(axis=0).mean(axis=0)
        return np.interp(candidates_hz, coarse_hz, np.log(0.5 + 0.5 * ratios).sum(axis=0))

    def _get_likelihoods(self, frequencies_hz: Floats) -> Float32Array:
        bins = (frequencies_hz * (1 / self._bin_hz) + 0.5).astype(np.intp)
        return self._likelihoods.take(bins, axis=1, mode="clip")


def _compute_log_prior(candidates_hz: Floats, stated_hz: float | None) -> Floats:
    prior = 1 / (candidates_hz * math.log(candidates_hz[-1] / candidates_hz[0]))
    if stated_hz:
        deviation_hz = _STATED_DEVIATION * stated_hz
        normal = np.exp(-0.5 * ((candidates_hz - stated_hz) / deviation_hz) ** 2)
        normal /= deviation_hz * math.sqrt(math.tau)
        prior = _STATED_PROBABILITY * normal + (1 - _STATED_PROBABILITY) * prior
    return np.log(prior)


def _measure_prominence(
    spectra: Sequence[RelativeSpectrum], candidates_hz: Floats
) -> tuple[Floats, Floats]:
    """Return the relative power at each candidate, and its log ratio to the highest such peak."""
    power = np.array([spectrum.get_power(candidates_hz) for spectrum in spectra]).max(axis=0)
    is_mains = is_mains_harmonic(candidates_hz, 2 * spectra[0].bin_hz)
    highest = power.max(initial=0, where=~is_mains)
    ratios = np.maximum(highest / np.maximum(power, _PEAK_POWER), 1)
    return power.astype(np.float64), np.minimum(np.log(ratios), _MAX_PROMINENCE_PENALTY)


def _refine_frequency(
    spectra: Sequence[RelativeSpectrum],
    envelope_spectra: Sequence[RelativeSpectrum],
    shaft_hz: float,
) -> ShaftFrequency:
    """Refine `shaft_hz` harmonic by harmonic, from the lowest, like a Kalman filter.

    A bearing at a nearly integer order has peaks close to the higher harmonics. The lowest ones
    have no such neighbours, so a higher peak is used only if it agrees with them.
    """
    variance = (0.01 * shaft_hz) ** 2 + (0.5 * spectra[0].bin_hz) ** 2
    for harmonic in range(1, HARMONIC_COUNT + 1):
        for index, spectrum in enumerate([*spectra, *envelope_spectra]):
            position = harmonic * shaft_hz / spectrum.bin_hz
            deviation = harmonic * math.sqrt(variance) / spectrum.bin_hz
            if harmonic > 2 and deviation > _MAX_PREDICTION_BINS:
                break
            peak = _locate_peak(spectrum, position, 1 + int(2 * deviation), index < len(spectra))
            if peak is None:
                continue
            error, total_variance = peak[0] - position, deviation**2 + peak[1]
            if error**2 < 6 * total_variance:
                gain = deviation**2 / total_variance
                shaft_hz += gain * error * spectrum.bin_hz / harmonic
                variance *= 1 - gain
    return ShaftFrequency(shaft_hz, max(2 * math.sqrt(variance) / shaft_hz, _MIN_UNCERTAINTY))


def _locate_peak(
    spectrum: RelativeSpectrum, position: float, radius: int, is_hann: bool
) -> tuple[float, float] | None:
    """Return the fractional bin of the highest peak near `position` and its variance, if any."""
    first = round(position) - radius - 1
    power = spectrum.power[max(first, 0) : first + 2 * radius + 3].tolist()
    if len(power) < 2 * radius + 3:
        return None
    index = max(range(1, len(power) - 1), key=power.__getitem__)
    left, center, right = power[index - 1 : index + 2]
    if center < max(_PEAK_POWER / 2, left, right):
        return None
    if is_hann or spectrum.averaged_count > 1:
        offset = (right - left) / (left + center + right)
    else:  # Under a nearly rectangular window, amplitudes fall inversely with the distance.
        offset = (math.sqrt(right) - math.sqrt(left)) / math.sqrt(center)
        offset /= 1 + abs(offset)
    return first + index + offset, (0.01 if is_hann else 0.04) + 2 / center
