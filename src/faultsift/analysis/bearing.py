"""Bearing defects, from harmonic series in the envelope spectrum.

Explanations compete for the peaks. The strongest one is accepted and its harmonics and sidebands
are removed, then the search is repeated. So two defects can be found at once, but the sidebands
of one cannot pass for another.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import attrgetter

import numpy as np

from faultsift.analysis.harmonic_search import PRESENT_DB, HarmonicSearch, Series
from faultsift.analysis.measurement import STATED_SPEED_TOLERANCE, Measurement
from faultsift.analysis.results import BEARING_FAULTS, Finding
from faultsift.data import FaultOrders
from faultsift.signal.demodulation import (
    LINE_FREQUENCIES_HZ,
    LINE_FREQUENCY_TOLERANCE,
    is_mains_harmonic,
)

#: Scores in dB. The best series of Gaussian noise scores about 6, and one of a healthy bearing up
#: to 12. So a lower score confirms a defect only with more peaks, and with still more if its band
#: is not impulsive.
_NOISE_DB, SUSPECTED_DB = 6.5, 9.0
#: Rows of: the score, and the harmonics and sidebands needed in an impulsive and in another band.
_CONFIRMATION_RULES = ((12.5, 2, 2), (10.0, 3, 7), (SUSPECTED_DB, 5, 7))
#: From this level, a series counts as if its band were impulsive.
_DISTINCT_DB = 15.0
#: The deviation from a nominal order that slip and tolerances of the geometry can cause.
SLIP_TOLERANCE = 0.025
#: Extra score needed. Healthy cages modulate weakly, and a wide search finds more by chance.
_EXTRA_DB = {"rolling-element": 1.0, "cage": 5.0, "bearing": 1.5, "electrical": 7.0}
#: Added to the scores to rank explanations of the same peaks, by their prior probability.
_PRIORITY_DB = {"rolling-element": -3.0, "cage": -3.0, "bearing": -6.0, "electrical": 3.0}
_SYNCHRONOUS_PENALTY_DB = 5.0
#: The level from which a harmonic or sideband counts as clear.
_CLEAR_DB = 10.0
_REFERENCE_REVOLUTIONS, _MAX_SHORT_SEGMENT_BONUS_DB = 30, 2.0
#: The modulation index that an unidentified series needs if its band is not impulsive.
_MIN_MODULATION_INDEX = 0.15
_MIN_UNKNOWN_ORDER, _MIN_RACE_ORDER = 1.5, 2.2
_CAGE_ORDERS = (0.33, 0.48)
_MAX_SERIES_COUNT = 5
_SIDEBAND_NAMES = {"outer-race": "shaft", "inner-race": "shaft", "rolling-element": "cage"}


@dataclass(frozen=True)
class _Candidate:
    fault: str
    series: Series
    is_synchronous: bool
    is_at_mains: bool = False

    @property
    def rank_db(self) -> float:
        rank_db = self.series.score_db + _PRIORITY_DB.get(self.fault, 0)
        if self.is_synchronous and self.fault != "electrical":
            return (
                min(rank_db, self.series.score_db + _PRIORITY_DB["bearing"] / 2)
                - _SYNCHRONOUS_PENALTY_DB
            )
        return rank_db

    @property
    def margin_db(self) -> float:
        return self.series.score_db - _EXTRA_DB.get(self.fault, 0)


@lru_cache(maxsize=64)
def get_defect_orders(orders: FaultOrders) -> Mapping[str, float]:
    """Return the order at which each part's defect shows, for the parts whose order is known."""
    known = orders.with_derived_orders()
    values = (known.bpfo, known.bpfi, known.bsf and 2 * known.bsf, known.ftf)
    return {fault: order for fault, order in zip(BEARING_FAULTS, values, strict=False) if order}


def get_order_tolerance(measurement: Measurement) -> float:
    """Return the relative deviation from a nominal order within which a series matches it."""
    uncertainty = measurement.segment.speed_uncertainty
    return SLIP_TOLERANCE + (STATED_SPEED_TOLERANCE if uncertainty is None else uncertainty) / 1.5


def discount_shaft_modulation(measurement: Measurement, search: HarmonicSearch) -> None:
    """Remove from `search` what a modulation at the measured shaft speed explains."""
    if measurement.shaft_hz and measurement.is_speed_measured:
        tolerance = get_order_tolerance(measurement)
        races = [order for order in (measurement.orders.bpfo, measurement.orders.bpfi) if order]
        integers = [round(order) for order in races if abs(round(order) / order - 1) < tolerance]
        search.discount_shaft_harmonics(
            measurement.shaft_hz, [order for order in integers if order > 2]
        )


def find_strongest_series(measurement: Measurement, search: HarmonicSearch) -> Series | None:
    """Return the strongest series at any order, unless even that is no more than noise."""
    base_hz = measurement.shaft_hz or measurement.part.nominal_hz
    return search.find_series(_MIN_UNKNOWN_ORDER * base_hz, search.max_hz / 2, _NOISE_DB)


def find_envelope_faults(
    measurement: Measurement, search: HarmonicSearch, penalty_db: float = 0.0
) -> list[Finding]:
    """Return the bearing defects and electrical modulation that `search` shows.

    The explained peaks are removed from `search`. `penalty_db` raises both thresholds.
    """
    # A healthy bearing's peaks are lower in a short segment, and so are the thresholds.
    shortfall = max(_REFERENCE_REVOLUTIONS / measurement.revolution_count, 1)
    penalty_db -= min(5 * math.log10(shortfall), _MAX_SHORT_SEGMENT_BONUS_DB)
    findings: list[Finding] = []
    explained: set[str] = set()
    mirror_level_db = 0.0
    for _ in range(_MAX_SERIES_COUNT):
        candidates = _list_candidates(measurement, search, explained, SUSPECTED_DB + penalty_db)
        if not candidates:
            break
        best = _resolve_mains_coincidence(
            max(candidates, key=attrgetter("rank_db")), candidates, search
        )
        doubt = _find_doubt(measurement, search, best, penalty_db)
        # The residue of a strong defect is no evidence of a second one.
        is_residue = any(finding.is_confirmed for finding in findings) and (
            best.fault in ("bearing", "cage", "electrical")
            or best.is_synchronous
            or best.series.harmonic_levels_db[0] < mirror_level_db
        )
        # The cage modulates a race's impacts, and those sidebands resemble a rolling element's.
        top_level_db = max((finding.level_db for finding in findings), default=0)
        if best.fault == "rolling-element" and best.series.level_db < top_level_db - 6:
            doubt = doubt or "weak"
        if not best.is_synchronous or not (is_residue or doubt == "synchronous"):
            explained.add(best.fault)
        # Weak electrical modulation is normal. It explains its peaks, but is no finding.
        is_weak = best.margin_db < SUSPECTED_DB + penalty_db
        if not (is_residue or is_weak or doubt == "synchronous"):
            findings.append(_make_finding(measurement, search, best, doubt))
            mirror_level_db = max(mirror_level_db, _measure_mirror_level(search, best.series))
        _remove_series(measurement, search, best)
    return findings


def _measure_mirror_level(search: HarmonicSearch, series: Series) -> float:
    """Return the level below which peaks may be sidebands of `series` that fold back at 0 Hz.

    BPFO + BPFI is an integer, so those of one race land on the order of the other.
    """
    if not series.spacing_hz:
        return 0.0
    lowest_hz = series.frequency_hz % series.spacing_hz + np.arange(2) * series.spacing_hz
    return min(
        float(search.get_peak_levels(lowest_hz)[series.row].mean()) - 6,
        series.harmonic_levels_db[0] - 10,
    )


def _list_candidates(
    measurement: Measurement, search: HarmonicSearch, explained: set[str], min_margin_db: float
) -> list[_Candidate]:
    shaft_hz = measurement.shaft_hz
    base_hz = shaft_hz or measurement.part.nominal_hz
    detections: list[tuple[str, Series]] = []
    if shaft_hz:
        orders = get_defect_orders(measurement.orders)
        # An inner race and a rolling element pass through the load zone. An outer race has shaft
        # sidebands only if the load rotates.
        spacings = {"outer-race": 1, "inner-race": 1, "rolling-element": orders.get("cage", 0)}
        tolerance = get_order_tolerance(measurement)
        for fault, order in orders.items():
            if fault in explained:
                continue
            min_score_db = min_margin_db + _EXTRA_DB.get(fault, 0)
            spacing_hz = spacings.get(fault, 0) * shaft_hz
            series = search.find_series_near(order * shaft_hz, tolerance, min_score_db, spacing_hz)
            if series and _is_part_plausible(measurement, search, fault, series):
                detections.append((fault, series))
    variation = measurement.part.speed_variation
    if "electrical" not in explained and (variation is None or variation.is_constant):
        for line_hz in LINE_FREQUENCIES_HZ:
            if series := search.find_series_near(
                2 * line_hz, 2 * LINE_FREQUENCY_TOLERANCE, min_margin_db - 2
            ):
                detections.append(("electrical", series))
    if "bearing" not in explained:
        min_score_db = min_margin_db + _EXTRA_DB["bearing"]
        series = search.find_series(_MIN_UNKNOWN_ORDER * base_hz, search.max_hz / 2, min_score_db)
        if series and sorted(series.harmonic_levels_db)[1] >= PRESENT_DB:
            detections.append(("bearing", _find_fundamental(search, series, base_hz)))
    return [
        _Candidate(fault, series, _is_synchronous(measurement, search, series.frequency_hz))
        for fault, series in detections
    ]


def _is_part_plausible(
    measurement: Measurement, search: HarmonicSearch, fault: str, series: Series
) -> bool:
    """Return whether `series` can be attributed to the part whose order it matches."""
    if series.harmonic_levels_db[0] < max(series.harmonic_levels_db) / 3:
        return False
    # At a wrong stated speed, an outer-race series can land on another part's order. Sidebands
    # tell them apart.
    if fault in ("inner-race", "rolling-element") and not measurement.is_speed_measured:
        return series.sideband_level_db >= PRESENT_DB
    if fault == "rolling-element":  # Its series may include the odd multiples of the spin rate.
        return True
    # The series must not be every second or third harmonic of a lower one.
    halves = search.get_levels(np.array([0.5, 1.5, 2.5]) * series.frequency_hz)[series.row]
    thirds = search.get_levels(np.array([1, 2, 4]) / 3 * series.frequency_hz)[series.row]
    return bool(max(halves.min(), thirds.min()) < max(series.level_db - 1, _CLEAR_DB))


def _find_fundamental(search: HarmonicSearch, series: Series, base_hz: float) -> Series:
    """Return the series at a half or a third of the frequency if that is about as strong."""
    for divisor in (3, 2):
        if series.frequency_hz / divisor >= _MIN_UNKNOWN_ORDER * base_hz:
            lower = search.find_series_near(series.frequency_hz / divisor, 0, series.score_db - 8)
            if lower and min(lower.harmonic_levels_db) >= max(series.level_db - 6, PRESENT_DB):
                return replace(lower, score_db=series.score_db)
    return series


def _resolve_mains_coincidence(
    best: _Candidate, candidates: list[_Candidate], search: HarmonicSearch
) -> _Candidate:
    """Prefer a bearing to electrical modulation at nearly the same frequency, given a reason."""
    if best.fault != "electrical":
        return best
    for candidate in candidates:
        series = candidate.series
        if candidate is best or abs(series.frequency_hz / best.series.frequency_hz - 1) > 0.01:
            continue
        has_sidebands = series.sideband_level_db >= max(_CLEAR_DB, series.level_db - 10)
        if has_sidebands or not is_mains_harmonic(series.frequency_hz, search.bin_hz / 4):
            return candidate
        if candidate.fault != "bearing" and min(series.harmonic_levels_db) >= PRESENT_DB:
            return replace(candidate, is_at_mains=True)
    return best


def _find_doubt(
    measurement: Measurement, search: HarmonicSearch, candidate: _Candidate, penalty_db: float
) -> str | None:
    """Return why a series does not confirm a bearing defect, or ``None`` if it does."""
    series, shaft_hz = candidate.series, measurement.shaft_hz
    if candidate.fault == "electrical":
        return "electrical"
    if not shaft_hz:
        return "no speed"
    if candidate.is_at_mains:
        return "mains"
    is_impulsive = measurement.part.demodulation.is_impulsive(series.row)
    # A damaged bearing can lock to a shaft harmonic. Vanes and couplings modulate more smoothly.
    is_locked = is_impulsive and min(series.harmonic_levels_db) >= _CLEAR_DB
    # That needs no explanation if the part's nominal order cannot be told from the harmonic.
    nominal_order = get_defect_orders(measurement.orders).get(candidate.fault)
    is_expected = nominal_order and _is_synchronous(
        measurement, search, nominal_order * shaft_hz, 2
    )
    if candidate.is_synchronous and not is_expected:
        # A speed far from the stated one may itself have been read from a cage's harmonics.
        if (
            candidate.fault != "bearing" or measurement.segment.is_speed_unexpected
        ) and not is_locked:
            return "integer order"
        if not is_locked or series.frequency_hz < _MIN_RACE_ORDER * shaft_hz:
            return "synchronous"
    levels_db = (*series.harmonic_levels_db, *series.sideband_levels_db)
    is_distinct = is_impulsive or series.level_db >= _DISTINCT_DB
    peak_count = sum(level_db >= PRESENT_DB for level_db in levels_db)
    if not any(
        candidate.margin_db - penalty_db >= min_score_db
        and peak_count >= (impulsive_count if is_distinct else smooth_count)
        for min_score_db, impulsive_count, smooth_count in _CONFIRMATION_RULES
    ):
        return "weak"
    if candidate.fault == "bearing" and not is_impulsive:
        # The level of a peak is its squared modulation index times a quarter of the sample count.
        excess = max(10 ** (series.level_db / 10) - 2, 0)
        power = excess * measurement.part.envelope_spectra.averaged_count
        envelopes = measurement.part.demodulation.get_band_envelopes(series.row)
        if 2 * math.sqrt(power / envelopes.size) < _MIN_MODULATION_INDEX:
            return "smooth"
    if candidate.fault == "cage" and not measurement.is_speed_measured:
        return "no speed"
    if candidate.fault == "bearing":
        if series.frequency_hz < _MIN_RACE_ORDER * shaft_hz:
            return "low order"
        low_hz, high_hz = np.multiply(_CAGE_ORDERS, shaft_hz)
        cage = search.find_series(low_hz, high_hz, _NOISE_DB)
        if cage and cage.level_db >= max(series.level_db - 3, _CLEAR_DB):
            return "cage"
    return None


def _is_synchronous(
    measurement: Measurement, search: HarmonicSearch, frequency_hz: float, margin: float = 1.0
) -> bool:
    """Return whether a frequency is within `margin` times the resolution of a shaft harmonic."""
    shaft_hz, uncertainty = measurement.shaft_hz, measurement.segment.speed_uncertainty
    if not shaft_hz or uncertainty is None:
        return False
    resolution_hz = (uncertainty + 0.001) * frequency_hz + search.bin_hz / 3
    return abs(frequency_hz - round(frequency_hz / shaft_hz) * shaft_hz) <= margin * resolution_hz


def _remove_series(measurement: Measurement, search: HarmonicSearch, candidate: _Candidate) -> None:
    series, shaft_hz = candidate.series, measurement.shaft_hz or 0.0
    frequency_hz = series.frequency_hz
    harmonics_hz = np.arange(1, search.max_hz / frequency_hz + 2)[:, None] * frequency_hz
    spacing_hz = shaft_hz if candidate.fault == "bearing" else series.spacing_hz
    sideband_count = 3 if candidate.fault == "outer-race" else 5
    offsets_hz = np.arange(-sideband_count, sideband_count + 1) * spacing_hz
    search.remove_peaks(harmonics_hz + offsets_hz, 0.002 * harmonics_hz)


_DOUBT_PHRASES = {
    "no speed": "; without a measured speed it could also be a shaft harmonic",
    "integer order": "; it coincides with a shaft harmonic",
    "mains": "; it coincides with twice the line frequency",
    "low order": "; the order is too low for a race",
    "weak": "; the evidence is weak",
    "smooth": "; the modulation is shallow and not impulsive",
    "cage": "; it may be a harmonic of a cage",
}


def _make_finding(
    measurement: Measurement, search: HarmonicSearch, candidate: _Candidate, doubt: str | None
) -> Finding:
    fault, series, shaft_hz = candidate.fault, candidate.series, measurement.shaft_hz
    frequency_hz = series.frequency_hz
    harmonics_hz = np.arange(1, min(search.max_hz / frequency_hz, 6.5)) * frequency_hz
    sidebands_hz = np.add.outer(
        harmonics_hz[:3], np.array([-2, -1, 1, 2]) * series.spacing_hz
    ).ravel()
    sidebands_hz = sidebands_hz[search.get_peak_levels(sidebands_hz)[series.row] >= PRESENT_DB]
    location = f"{frequency_hz:.1f} Hz"
    if fault == "electrical":
        description = f"electrical modulation at twice the line frequency, {location}"
    else:
        location += f" (order {frequency_hz / shaft_hz:.2f})" if shaft_hz else ""
        subject = "periodic impacts" if fault == "bearing" else f"{fault} impacts"
        subject = "impacts from the cage or a rolling element" if fault == "cage" else subject
        description = f"{subject} at {location}"
    if has_sidebands := bool(series.spacing_hz and len(sidebands_hz) >= 2):
        description += f" with {_SIDEBAND_NAMES[fault]} sidebands"
    description += f", {series.level_db:.0f} dB over the noise floor"
    bands_hz = measurement.part.demodulation.bands_hz
    return measurement.make_finding(
        fault,
        frequency_hz,
        confidence="suspected" if doubt else "confirmed",
        level_db=series.level_db,
        amplitude=measurement.measure_modulation(frequency_hz, 0.003) or 0.0,
        description=description + _DOUBT_PHRASES.get(doubt or "", ""),
        spectrum="envelope",
        band_hz=bands_hz[series.row % len(bands_hz)],
        harmonics_hz=tuple(harmonics_hz.tolist()),
        sidebands_hz=tuple(sidebands_hz.tolist()) if has_sidebands else (),
    )
