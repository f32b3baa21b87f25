"""Imbalance, misalignment, looseness and electrical tones, from the low orders of the spectrum.

Every rotor shows shaft harmonics, so their pattern only names a fault. Their velocity decides
whether there is one. Without a physical unit, a fault can be no more than suspected.
"""

import numpy as np

from faultsift.analysis.measurement import Measurement
from faultsift.analysis.results import Confidence, Finding
from faultsift.analysis.severity import VELOCITY_UNIT, grade_velocity
from faultsift.data import Floats
from faultsift.signal.demodulation import LINE_FREQUENCIES_HZ

_ORDERS = np.array([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 0.5, 1.5, 2.5, 3.5, 4.5])
#: Each fault's indices in `_ORDERS`, and the fraction of the tones' RMS that they must hold.
_PATTERNS = {
    "imbalance": (np.array([0]), 0.7),
    "misalignment": (np.array([1, 2]), 0.55),
    "looseness": (np.arange(3, len(_ORDERS)), 0.35),
}
#: Looseness has many tones, each at least this fraction of the highest. One is a vane or a gear.
_MIN_LOOSENESS_TONES, _MIN_TONE_FRACTION = 3, 0.1
_MIN_TONE_DB = 10.0
#: Without a unit, a fault is suspected if its tones hold this fraction of the signal's power.
_MIN_POWER_FRACTION = 0.2
_DESCRIPTIONS = {
    "imbalance": "imbalance at 1× shaft speed",
    "misalignment": "misalignment at 2× and 3× shaft speed",
    "looseness": "looseness with many harmonics or half orders",
    "electrical": "electrical vibration at twice the line frequency",
}


def find_shaft_faults(measurement: Measurement) -> list[Finding]:
    """Return the faults that the shaft harmonics show. The speed must be known."""
    frequencies_hz = _ORDERS * measurement.shaft_peak_hz
    amplitudes = _measure_amplitudes(measurement, frequencies_hz)
    if not _grade_amplitude(measurement, float(np.linalg.norm(amplitudes))):
        return []
    levels_db = measurement.measure_levels(frequencies_hz)
    amplitudes *= levels_db >= _MIN_TONE_DB
    total = float(np.linalg.norm(amplitudes))
    findings = []
    for fault, (indices, min_fraction) in _PATTERNS.items():
        indices = indices[amplitudes[indices] > _MIN_TONE_FRACTION * amplitudes.max()]
        if not len(indices) or np.linalg.norm(amplitudes[indices]) < min_fraction * total:
            continue
        if fault == "looseness":
            # Acceleration emphasises high harmonics, so without a unit only half orders count.
            indices = indices[measurement.has_motion_unit | (_ORDERS[indices] % 1 > 0)]
            if len(indices) < _MIN_LOOSENESS_TONES:
                continue
        if fault == "misalignment" and 1 not in indices:  # 3x alone could be a bearing or vanes.
            continue
        tones = frequencies_hz[indices], amplitudes[indices], levels_db[indices]
        findings += _grade_tones(measurement, fault, total, *tones)
    return findings


def find_electrical_tones(measurement: Measurement) -> list[Finding]:
    """Return a finding for a severe tone at twice the line frequency that is no shaft harmonic."""
    speed, shaft_hz = measurement.segment.speed, measurement.shaft_hz
    if speed and not speed.is_constant:
        return []
    findings = []
    for line_hz in LINE_FREQUENCIES_HZ:
        amplitudes = _measure_amplitudes(measurement, np.array([2 * line_hz]))
        if not _grade_amplitude(measurement, float(amplitudes[0])):
            continue
        peak_hz = measurement.find_peak(2 * line_hz, 0.01)
        resolution_hz = 0.004 * line_hz + 0.5 * measurement.bin_hz
        if abs(peak_hz - 2 * line_hz) > resolution_hz:
            continue
        if shaft_hz and abs(peak_hz - round(peak_hz / shaft_hz) * shaft_hz) < resolution_hz:
            continue
        frequencies_hz = np.array([peak_hz])
        levels_db = measurement.measure_levels(frequencies_hz)
        if levels_db[0] >= _MIN_TONE_DB:
            tones = frequencies_hz, amplitudes, levels_db
            findings += _grade_tones(measurement, "electrical", float(amplitudes[0]), *tones)
    return findings


def _measure_amplitudes(measurement: Measurement, frequencies_hz: Floats) -> Floats:
    """Return the tones' RMS velocity in mm/s, or without a unit of motion their peak amplitude."""
    amplitudes = measurement.measure_tones(frequencies_hz)
    if measurement.has_motion_unit:
        amplitudes *= measurement.get_velocity_gains(frequencies_hz)
    return amplitudes


def _grade_amplitude(measurement: Measurement, amplitude: float) -> Confidence | None:
    if measurement.has_motion_unit:
        return grade_velocity(amplitude, measurement.machine_class)
    is_dominant = _get_power_fraction(measurement, amplitude) >= _MIN_POWER_FRACTION
    return "suspected" if is_dominant else None


def _get_power_fraction(measurement: Measurement, amplitude: float) -> float:
    return min(amplitude**2 / 2 / measurement.part.demodulation.variance, 1.0)


def _grade_tones(
    measurement: Measurement,
    fault: str,
    total: float,
    frequencies_hz: Floats,
    amplitudes: Floats,
    levels_db: Floats,
) -> list[Finding]:
    """Return a finding for a fault's tones if the `total` that they dominate is severe."""
    amplitude, highest = float(np.linalg.norm(amplitudes)), amplitudes.argmax()
    confidence = _grade_amplitude(measurement, total if measurement.has_motion_unit else amplitude)
    if confidence is None:
        return []
    unit = VELOCITY_UNIT if measurement.has_motion_unit else measurement.part.channel.physical_unit
    severity = f"{amplitude:.3g} {unit}"
    if not measurement.has_motion_unit:
        fraction = _get_power_fraction(measurement, amplitude)
        severity = f"{fraction:.0%} of the signal's power; its severity needs physical_unit"
    frequency_hz = float(frequencies_hz[highest])
    finding = measurement.make_finding(
        fault,
        frequency_hz,
        confidence=confidence,
        level_db=float(levels_db[highest]),
        amplitude=amplitude,
        amplitude_unit=unit,
        description=f"{_DESCRIPTIONS[fault]} ({frequency_hz:.1f} Hz), {severity}",
        spectrum="spectrum",
        harmonics_hz=tuple(sorted(frequencies_hz.tolist())),
    )
    return [finding]
