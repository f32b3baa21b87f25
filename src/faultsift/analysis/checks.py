"""All checks of one channel during one segment."""

from dataclasses import replace

from faultsift.analysis.bearing import (
    discount_shaft_modulation,
    find_envelope_faults,
    find_strongest_series,
)
from faultsift.analysis.gear import find_gear_faults
from faultsift.analysis.harmonic_search import HarmonicSearch
from faultsift.analysis.measurement import MIN_REVOLUTIONS, Measurement
from faultsift.analysis.onset import find_active_span
from faultsift.analysis.results import BEARING_FAULTS, ChannelState, Finding
from faultsift.analysis.shaft import find_electrical_tones, find_shaft_faults
from faultsift.analysis.state import classify_state, is_stopped_by_tacho
from faultsift.signal.segments import crop_segment

#: Added to the thresholds in a span that was chosen for its high level.
_SPAN_PENALTY_DB = 1.0
_TAIL_FRACTION = 0.125
#: Random bursts can look periodic in so short a span, so confirmation needs this level.
_MIN_CONFIRMED_TAIL_DB = 15.0


def run_checks(measurement: Measurement, penalty_db: float) -> tuple[ChannelState, list[Finding]]:
    """Return the channel's state and findings. `penalty_db` raises the bearing thresholds."""
    if is_stopped_by_tacho(measurement):
        return "stopped", []
    if measurement.revolution_count < MIN_REVOLUTIONS:
        return classify_state(measurement), []
    search = HarmonicSearch(measurement.part.envelope_spectra)
    synchronous = find_gear_faults(measurement, search) if measurement.shaft_hz else []
    findings = _find_bearing_faults(measurement, search, penalty_db)
    has_impacts = any(finding.fault != "electrical" for finding in (*findings, *synchronous))
    state = "running" if has_impacts else classify_state(measurement)
    if state != "running":
        return state, []
    # A bearing defect modulates at the shaft speed too.
    if not any(finding.is_confirmed and finding.fault in BEARING_FAULTS for finding in findings):
        findings += synchronous
    else:
        findings += [finding for finding in synchronous if finding.is_confirmed]
    if measurement.shaft_hz:
        findings += find_shaft_faults(measurement)
    return state, findings + find_electrical_tones(measurement)


def _find_bearing_faults(
    measurement: Measurement, search: HarmonicSearch, penalty_db: float
) -> list[Finding]:
    """Search the whole segment, and again the span to which a defect may be confined."""
    discount_shaft_modulation(measurement, search)
    strongest = find_strongest_series(measurement, search)
    findings = find_envelope_faults(measurement, search, penalty_db) if strongest else []
    span_s = strongest and find_active_span(measurement, strongest.frequency_hz, strongest.row)
    if strongest and span_s:
        for local in _search_span(measurement, *span_s, penalty_db):
            overall = next((finding for finding in findings if finding.fault == local.fault), None)
            if overall is None:
                findings.append(local)
            elif _is_related(overall, strongest.frequency_hz):
                best = overall if overall.is_confirmed and not local.is_confirmed else local
                findings[findings.index(overall)] = replace(
                    best, start_s=local.start_s, end_s=local.end_s
                )
    # A defect that begins just before the end hardly shows in the whole segment.
    segment = measurement.segment
    has_long_tail = _TAIL_FRACTION * measurement.revolution_count >= MIN_REVOLUTIONS + 1
    if has_long_tail and not any(finding.is_confirmed for finding in findings):
        start_s = segment.end_s - _TAIL_FRACTION * (segment.end_s - segment.start_s)
        late = {
            item.fault: item
            if item.level_db >= _MIN_CONFIRMED_TAIL_DB
            else replace(item, confidence="suspected")
            for item in _search_span(measurement, start_s, segment.end_s, penalty_db)
        }
        for finding in findings:
            if finding.fault not in late or late[finding.fault].level_db <= finding.level_db:
                late[finding.fault] = finding
        return list(late.values())
    return findings


def _is_related(finding: Finding, frequency_hz: float) -> bool:
    marks_hz = (*finding.harmonics_hz, *finding.sidebands_hz)
    return any(abs(mark_hz / frequency_hz - 1) < 0.02 for mark_hz in marks_hz)


def _search_span(
    measurement: Measurement, start_s: float, end_s: float, penalty_db: float
) -> list[Finding]:
    segment = crop_segment(measurement.segment, measurement.part, start_s, end_s)
    if segment is None:
        return []
    cropped = replace(measurement, segment=segment, part=segment.channels[0])
    search = HarmonicSearch(cropped.part.envelope_spectra)
    discount_shaft_modulation(cropped, search)
    findings = find_envelope_faults(cropped, search, penalty_db + _SPAN_PENALTY_DB)
    return [finding for finding in findings if finding.fault in BEARING_FAULTS]
