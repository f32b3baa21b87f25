"""One channel during one segment: the measurements that the checks share."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from faultsift.analysis.results import Finding
from faultsift.analysis.severity import MAX_VELOCITY_HZ, get_min_velocity_hz
from faultsift.data import FaultOrders, Floats
from faultsift.data.units import parse_physical_unit
from faultsift.signal.demodulation import RelativeSpectrum
from faultsift.signal.segments import ChannelSegment, Segment

#: Shorter segments cannot resolve orders, so they yield levels and amplitudes only.
MIN_REVOLUTIONS = 8
MIN_VELOCITY_RATE_HZ, MIN_VELOCITY_DURATION_S = 2000.0, 0.095
#: The relative error that a stated speed is assumed to have where it cannot be measured.
STATED_SPEED_TOLERANCE = 0.03
#: The half-width of a tone in bins (the Hann window's main lobe), and relative to its frequency.
_TONE_BINS, _TONE_WIDTH = 2, 0.002


@dataclass(frozen=True, eq=False)
class Measurement:
    """Spectra, tone amplitudes and velocity of one channel during one segment."""

    segment: Segment
    part: ChannelSegment
    orders: FaultOrders
    machine_class: str | None

    @property
    def shaft_hz(self) -> float | None:
        return self.segment.speed.rpm / 60 if self.segment.speed else None

    @property
    def is_speed_measured(self) -> bool:
        return self.segment.speed_uncertainty is not None

    @cached_property
    def shaft_peak_hz(self) -> float:
        """The frequency of 1x: the measured speed, or else the peak near the stated one."""
        assert self.shaft_hz
        if self.is_speed_measured:
            return self.shaft_hz
        return self.find_peak(self.shaft_hz, STATED_SPEED_TOLERANCE)

    @property
    def revolution_count(self) -> float:
        return (self.shaft_hz or self.part.nominal_hz) * self.part.demodulation.duration_s

    @property
    def bin_hz(self) -> float:
        return self.part.demodulation.bin_hz

    @cached_property
    def power(self) -> Floats:
        """The squared amplitude in each bin, over the low orders and the gear mesh."""
        max_hz = max(16, 2 * (self.orders.mesh or 0) + 10) * (self.shaft_hz or 0)
        power = self.part.compute_power(max(max_hz, MAX_VELOCITY_HZ))
        return power.astype(np.float64) * self.part.demodulation.amplitude_scale**2

    @cached_property
    def relative_spectrum(self) -> RelativeSpectrum:
        power = (self.power / self.part.demodulation.amplitude_scale**2).astype(np.float32)
        return RelativeSpectrum.from_power(power, self.bin_hz, self.part.nominal_hz)

    @cached_property
    def envelope_amplitudes(self) -> Floats:
        return self.part.demodulation.compute_envelope_amplitudes(self.part.speed_variation)

    @cached_property
    def velocity_rms_mm_s(self) -> float | None:
        """The RMS velocity in the band of ISO 20816-3, if the unit and the sampling allow it."""
        demodulation = self.part.demodulation
        if (
            not self.has_motion_unit
            or demodulation.rate_hz < MIN_VELOCITY_RATE_HZ
            or demodulation.duration_s < MIN_VELOCITY_DURATION_S
        ):
            return None
        # The band is fixed in time, so the spectrum must not be resampled by angle.
        power = demodulation.compute_windowed_power(None, MAX_VELOCITY_HZ)
        first = max(1, round(get_min_velocity_hz(self.shaft_hz) / self.bin_hz))
        bins = np.arange(first, min(int(MAX_VELOCITY_HZ / self.bin_hz) + 1, len(power)))
        gains = self.get_velocity_gains(bins * self.bin_hz)
        return demodulation.amplitude_scale * math.sqrt(power[bins] @ gains**2)

    @cached_property
    def has_motion_unit(self) -> bool:
        unit = parse_physical_unit(self.part.channel.physical_unit)
        return unit is not None and unit.derivative_order is not None

    def get_velocity_gains(self, frequencies_hz: NDArray[Any]) -> Floats:
        """Return the factors from peak amplitude to mm/s RMS. The unit must be one of motion."""
        unit = parse_physical_unit(self.part.channel.physical_unit)
        assert unit
        assert unit.derivative_order is not None
        integration = (math.tau * frequencies_hz) ** (1 - unit.derivative_order)
        return 1000 * unit.scale / math.sqrt(2) * integration

    def find_peak(self, frequency_hz: float, tolerance: float) -> float:
        """Return the frequency of the highest tone within a relative `tolerance`."""
        first = max(1, round(frequency_hz * (1 - tolerance) / self.bin_hz))
        power = self.power[first : round(frequency_hz * (1 + tolerance) / self.bin_hz) + 1]
        if not len(power):
            return frequency_hz
        bins = np.arange(-1, 2) + first + power.argmax()
        weights = self.power.take(bins, mode="clip") + 1e-300
        return float(bins @ weights / weights.sum() * self.bin_hz)

    def measure_tones(self, frequencies_hz: ArrayLike) -> Floats:
        """Return the peak amplitude of the tone at each frequency, and 0 above the bandwidth."""
        centers = np.asarray(frequencies_hz) / self.bin_hz
        radii = _TONE_BINS + _TONE_WIDTH * centers
        edges = np.rint([centers - radii, centers + radii + 1]).astype(np.intp)
        low, high = self._cumulative_power.take(edges, mode="clip")
        return np.sqrt(np.maximum(high - low, 0))

    def measure_levels(self, frequencies_hz: ArrayLike) -> Floats:
        """Return the level of the tone at each frequency, in dB over the noise floor."""
        spectrum = self.relative_spectrum
        frequencies_hz = np.asarray(frequencies_hz)
        nearby_hz = np.add.outer(np.array([-0.7, 0, 0.7]) * spectrum.bin_hz, frequencies_hz)
        levels = 10 * np.log10(np.maximum(spectrum.get_power(nearby_hz).max(axis=0), 1))
        return np.where(frequencies_hz < spectrum.max_hz, levels, 0).astype(np.float64)

    def measure_modulation(self, frequency_hz: float, tolerance: float) -> float | None:
        """Return the amplitude of the envelope's highest peak within a relative `tolerance`."""
        amplitudes, center = self.envelope_amplitudes, frequency_hz / self.bin_hz
        first, last = round(center * (1 - tolerance)), round(center * (1 + tolerance))
        if first < 1 or last >= len(amplitudes):
            return None
        peak = first + int(amplitudes[first : last + 1].argmax())
        radius = 1 + int(_TONE_WIDTH * center)
        return float(np.linalg.norm(amplitudes[max(peak - radius, 1) : peak + radius + 1]))

    def make_finding(self, fault: str, frequency_hz: float, **fields: Any) -> Finding:
        """Return a finding of this channel that, unless `fields` differ, spans the segment."""
        defaults: dict[str, Any] = {
            "channel": self.part.channel.name,
            "order": frequency_hz / self.shaft_hz if self.shaft_hz else None,
            "amplitude_unit": self.part.channel.physical_unit,
            "start_s": self.segment.start_s,
            "end_s": self.segment.end_s,
        }
        return Finding(fault=fault, frequency_hz=frequency_hz, **defaults | fields)

    @cached_property
    def _cumulative_power(self) -> Floats:
        return np.concatenate([[0.0], np.cumsum(self.power)])
