"""Whether a channel shows a running machine."""

import math
from typing import NamedTuple

import numpy as np

from faultsift.analysis.measurement import MIN_REVOLUTIONS, Measurement
from faultsift.analysis.results import ChannelState
from faultsift.data import Channel, Floats
from faultsift.data.problems import ProblemKind
from faultsift.data.quality import find_quality_problem
from faultsift.data.units import STANDARD_GRAVITY, parse_physical_unit
from faultsift.signal.demodulation import LINE_FREQUENCIES_HZ, LINE_FREQUENCY_TOLERANCE
from faultsift.signal.segments import MIN_REVOLUTION_SAMPLES, MIN_SEGMENT_SAMPLES
from faultsift.signal.spectra import Float32Array, estimate_noise_floor

MIN_RATE_HZ, MAX_RATE_HZ = 100.0, 1e9
STATE_REASONS = {
    "stopped": "the machine is not running",
    "noise-only": "it holds only noise, with no sign of a running machine",
    "mains-hum": "it holds only mains hum, with no sign of a running machine",
}
#: A tone exceeds the largest expected bin of noise by this multiple of the noise floor.
_TONE_MARGIN = 12.0
_MIN_TONE_BIN = 3
#: A machine with less acceleration (m/s² RMS) and no shaft harmonics is stopped.
_MAX_STOPPED_ACCELERATION = 0.003 * STANDARD_GRAVITY
_MIN_TACHO_RPM = 1.0
_MIN_RESONANCE_DB, _SHAPE_BAND_COUNT = 4.0, 24
#: Bins this far below the highest one may be its leakage or rounding error.
_DYNAMIC_RANGE = 1e-8


class ChannelProblem(NamedTuple):
    state: ChannelState
    reason: str
    #: Whether levels can be measured all the same.
    is_measurable: bool = False


def find_channel_problem(channel: Channel, rpm: float | None) -> ChannelProblem | None:
    """Return why a channel cannot be analysed, or ``None`` if it can."""
    unit = parse_physical_unit(channel.physical_unit)
    if channel.rate_hz is None:
        return ChannelProblem("unusable", "its sampling rate is not known; give it with --rate")
    if channel.rate_hz < MIN_RATE_HZ:
        reason = f"its rate of {channel.rate_hz:g} Hz is below {MIN_RATE_HZ:g} Hz"
        return ChannelProblem("unusable", reason)
    if channel.rate_hz > MAX_RATE_HZ:
        reason = f"its rate of {channel.rate_hz:g} Hz is above {MAX_RATE_HZ:g} Hz; check --rate"
        return ChannelProblem("unusable", reason)
    if rpm and rpm / 60 * MIN_REVOLUTION_SAMPLES > channel.rate_hz:
        reason = (
            f"a rate of {channel.rate_hz:g} Hz gives fewer than {MIN_REVOLUTION_SAMPLES} samples "
            f"per revolution at {rpm:g} rpm; check both"
        )
        return ChannelProblem("unusable", reason)
    if len(channel.samples) < MIN_SEGMENT_SAMPLES:
        reason = f"it has {len(channel.samples)} of the {MIN_SEGMENT_SAMPLES} samples needed"
        return ChannelProblem("unusable", reason)
    if problem := find_quality_problem(channel):
        if problem.kind is ProblemKind.FLAT_SIGNAL:
            return ChannelProblem("dead", str(problem))
        return ChannelProblem("unusable", str(problem), problem.kind is ProblemKind.CLIPPED_SIGNAL)
    if unit and unit.quantity in ("current", "power", "rotational speed"):
        reason = f"it measures {unit.quantity}, not vibration or sound"
        return ChannelProblem("unusable", reason, is_measurable=True)
    return None


def is_stopped_by_tacho(measurement: Measurement) -> bool:
    speed = measurement.segment.speed
    return speed is not None and speed.source == "tacho" and speed.max_rpm < _MIN_TACHO_RPM


def classify_state(measurement: Measurement) -> ChannelState:
    """Return the state of a channel whose envelope shows no periodic impacts."""
    demodulation = measurement.part.demodulation
    unit = parse_physical_unit(measurement.part.channel.physical_unit)
    if measurement.segment.has_conclusive_harmonics and len(measurement.segment.channels) == 1:
        return "running"
    is_quiet = (
        unit is not None
        and unit.quantity == "acceleration"
        and unit.scale * math.sqrt(demodulation.variance) < _MAX_STOPPED_ACCELERATION
    )
    if is_quiet and not measurement.is_speed_measured:
        return "stopped"
    power = measurement.part.compute_power(demodulation.rate_hz / 2)
    tones_hz = _find_tones(power) * measurement.bin_hz
    if len(tones_hz) and not _is_mains_hum(tones_hz, measurement):
        return "running"
    # A snapshot is too short to resolve tones, but a running machine excites resonances.
    if measurement.revolution_count < MIN_REVOLUTIONS and _has_resonance(power):
        return "running"
    return "mains-hum" if len(tones_hz) else "noise-only"


def _find_tones(power: Float32Array) -> Floats:
    """Return the fractional bins of the peaks that noise does not explain."""
    floor = estimate_noise_floor(power, max(48, len(power) // 256))
    limits = np.maximum(floor * (math.log(len(power)) + _TONE_MARGIN), _DYNAMIC_RANGE * power.max())
    bins = np.flatnonzero(power[_MIN_TONE_BIN:-1] > limits[_MIN_TONE_BIN:-1]) + _MIN_TONE_BIN
    # The floor lags behind a steep slope, so a tone must also exceed its near surroundings.
    nearby = power.take(np.abs(bins[:, None] + np.arange(-12, 13)), mode="clip")
    medians = np.sort(nearby)[:, 12]
    is_maximum = power[bins] >= nearby[:, 8:17].max(axis=1, initial=0)
    bins = bins[is_maximum & (power[bins] > 2.5 * _TONE_MARGIN * medians)]
    left, center, right = (power[bins + step].astype(np.float64) for step in (-1, 0, 1))
    return bins + (right - left) / (left + center + right)


def _is_mains_hum(tones_hz: Floats, measurement: Measurement) -> bool:
    for line_hz in LINE_FREQUENCIES_HZ:
        multiples = np.maximum(np.rint(tones_hz / line_hz), 1)
        limits_hz = 2 * LINE_FREQUENCY_TOLERANCE * tones_hz + 0.4 * measurement.bin_hz
        if multiples.min() <= 3 and (np.abs(tones_hz - multiples * line_hz) <= limits_hz).all():
            # The shaft of a two-pole machine turns at nearly the line frequency.
            return not (measurement.shaft_hz and abs(measurement.shaft_hz / line_hz - 1) < 0.002)
    return False


def _has_resonance(power: Float32Array) -> bool:
    width = len(power) // _SHAPE_BAND_COUNT
    medians = np.median(power[: width * _SHAPE_BAND_COUNT].reshape(-1, width), axis=1)
    levels_db = 10 * np.log10(medians + 100 * _DYNAMIC_RANGE * power.max() + 1e-30)
    # Sensor noise is flat or falls with frequency, so a rise must come from the structure.
    rise_db = (levels_db - np.minimum.accumulate(levels_db)).max()
    return bool(rise_db > _MIN_RESONANCE_DB + 20 / math.sqrt(width))
