"""Division of a recording into segments of bounded size, each with its speed and spectra."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from faultsift.data import Channel, FaultOrders, Floats
from faultsift.data.speed import SpeedProfile
from faultsift.parallel import parallel_map
from faultsift.signal.demodulation import Demodulation, RelativeSpectrum
from faultsift.signal.shaft_harmonics import (
    HARMONIC_COUNT,
    SEARCH_RANGE,
    UNSTATED_RANGE_HZ,
    find_shaft_frequency,
)
from faultsift.signal.spectra import Float32Array
from faultsift.signal.speed_tracking import track_speed

#: The shaft frequency that sets frame lengths and resolutions while the speed is unknown.
DEFAULT_SHAFT_HZ = 25.0
MIN_SEGMENT_SAMPLES, MIN_REVOLUTION_SAMPLES = 128, 4
_MAX_SEGMENT_REVOLUTIONS = 400
_MAX_SEGMENT_SAMPLES = 2**21
_MAX_SPEED_CHANNELS = 4
_MIN_PARALLEL_SAMPLES = 2**19
#: Bandwidths allow for a speed this many times the expected one.
_SPEED_MARGIN = 1.1
_TACHO_UNCERTAINTY = 0.001


@dataclass(frozen=True, eq=False)
class ChannelSegment:
    """One channel during one segment. Spectra are computed at the mean of a varying speed."""

    channel: Channel
    samples: Floats
    demodulation: Demodulation
    #: Only its relative variation is used.
    speed_variation: SpeedProfile | None
    #: The approximate shaft frequency, which sets the resolution.
    nominal_hz: float

    @cached_property
    def envelope_spectra(self) -> RelativeSpectrum:
        return self.demodulation.compute_envelope_spectra(self.speed_variation, self.nominal_hz)

    def compute_power(self, max_hz: float) -> Float32Array:
        return self.demodulation.compute_windowed_power(self.speed_variation, max_hz)

    def compute_relative_spectrum(self, max_hz: float) -> RelativeSpectrum:
        power = self.compute_power(max_hz)
        return RelativeSpectrum.from_power(power, self.demodulation.bin_hz, self.nominal_hz)


@dataclass(frozen=True, eq=False)
class Segment:
    """A span of a recording without time discontinuities."""

    start_s: float
    end_s: float
    #: With times counted from `start_s`. ``None`` if it is neither stated nor measurable.
    speed: SpeedProfile | None
    #: The relative error of the mean speed, or ``None`` if it was not measured.
    speed_uncertainty: float | None
    #: The channels that vary during the segment.
    channels: tuple[ChannelSegment, ...]
    #: The number of segments in the recording.
    total_count: int = 1
    #: Whether the speed was measured far from the expected one, or without any.
    is_speed_unexpected: bool = False
    #: Whether shaft harmonics alone prove that the machine runs.
    has_conclusive_harmonics: bool = False


def iter_segments(
    channels: Sequence[Channel],
    stated_rpm: float | None,
    max_order: float,
    tacho_speed: SpeedProfile | None = None,
    orders: FaultOrders | None = None,
) -> Iterator[Segment]:
    """Yield the segments of `channels`, with envelope spectra up to `max_order`.

    The channels must have rates and finite samples. Without `tacho_speed`, each segment's speed is
    searched around the last measured one, or else around `stated_rpm`.
    """
    expected_rpm = tacho_speed.rpm if tacho_speed else stated_rpm
    spans = _list_spans(channels, expected_rpm / 60 if expected_rpm else None) if channels else []
    for start_s, end_s in spans:
        samples = {channel: _read_span(channel, start_s, end_s) for channel in channels}
        samples = {channel: values for channel, values in samples.items() if _is_variable(values)}
        if not samples:
            continue
        if tacho_speed:
            speed = tacho_speed.crop(start_s, end_s)
            parts = _demodulate(samples, speed, max(speed.rpm / 60, 1.0), max_order)
            yield Segment(start_s, end_s, speed, _TACHO_UNCERTAINTY, parts, len(spans))
            continue
        segment = _measure_speed(samples, (start_s, end_s), expected_rpm, max_order, orders)
        if segment.speed and segment.speed.confirmed:
            expected_rpm = float(segment.speed.rpms[-1])
        yield replace(segment, total_count=len(spans))


def map_channels[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], sample_count: int
) -> list[Result]:
    """Apply `function` to one item per channel, on several threads if `sample_count` is large."""
    if len(items) > 1 and sample_count >= _MIN_PARALLEL_SAMPLES:
        return parallel_map(function, items)
    return [function(item) for item in items]


def crop_segment(
    segment: Segment, part: ChannelSegment, start_s: float, end_s: float
) -> Segment | None:
    """Return a span of one channel's segment, or ``None`` if it is too short or constant."""
    samples = _read_span(part.channel, start_s, end_s)
    if not _is_variable(samples):
        return None
    speed, variation = (
        profile and profile.crop(start_s - segment.start_s, end_s - segment.start_s)
        for profile in (segment.speed, part.speed_variation)
    )
    source = part.demodulation
    demodulation = Demodulation(samples, source.rate_hz, source.max_modulation_hz)
    cropped = ChannelSegment(part.channel, samples, demodulation, variation, part.nominal_hz)
    return replace(segment, start_s=start_s, end_s=end_s, speed=speed, channels=(cropped,))


def join_speeds(spans: Sequence[tuple[float, SpeedProfile]]) -> SpeedProfile:
    """Join the speeds of segments, each given with its start time.

    If at least half are confirmed, the others are replaced by interpolation.
    """
    confirmed = [(start_s, speed) for start_s, speed in spans if speed.confirmed]
    is_confirmed = 2 * len(confirmed) >= len(spans)
    spans = confirmed if is_confirmed else spans
    times_s = np.concatenate([start_s + speed.times_s * (1 - 1e-6) for start_s, speed in spans])
    rpms = np.concatenate([speed.rpms for _, speed in spans])
    sources = [speed.source for _, speed in spans if speed.source != "stated" and is_confirmed]
    return SpeedProfile(times_s, rpms, sources[0] if sources else "stated", is_confirmed)


def _list_spans(channels: Sequence[Channel], shaft_hz: float | None) -> list[tuple[float, float]]:
    rates = [(channel, channel.rate_hz) for channel in channels if channel.rate_hz]
    duration_s = max(len(channel.samples) / rate_hz for channel, rate_hz in rates)
    gaps_s = {gap / rate_hz for channel, rate_hz in rates for gap in channel.gaps}
    max_duration_s = min(
        _MAX_SEGMENT_REVOLUTIONS / (shaft_hz or DEFAULT_SHAFT_HZ),
        _MAX_SEGMENT_SAMPLES / max(rate_hz for _, rate_hz in rates),
        4 * _MAX_SEGMENT_SAMPLES / sum(rate_hz for _, rate_hz in rates),
    )
    spans: list[tuple[float, float]] = []
    for start_s, end_s in pairwise(sorted({0.0, duration_s, *gaps_s})):
        count = math.ceil((end_s - start_s) / max_duration_s)
        spans += pairwise(np.linspace(start_s, end_s, count + 1).tolist())
    return spans


def _read_span(channel: Channel, start_s: float, end_s: float) -> Floats:
    assert channel.rate_hz
    span = slice(round(start_s * channel.rate_hz), round(end_s * channel.rate_hz))
    return np.asarray(channel.samples[span], np.float64)


def _is_variable(samples: Floats) -> bool:
    return len(samples) >= MIN_SEGMENT_SAMPLES and bool(samples.min() < samples.max())


def _demodulate(
    samples: dict[Channel, Floats],
    speed: SpeedProfile | None,
    shaft_hz: float,
    max_order: float,
) -> tuple[ChannelSegment, ...]:
    max_hz = _SPEED_MARGIN * max_order * shaft_hz

    def demodulate_channel(channel: Channel) -> ChannelSegment:
        demodulation = Demodulation(samples[channel], channel.rate_hz or 0, max_hz)
        return ChannelSegment(channel, samples[channel], demodulation, speed, shaft_hz)

    return tuple(map_channels(demodulate_channel, list(samples), sum(map(len, samples.values()))))


def _measure_speed(
    samples: dict[Channel, Floats],
    span_s: tuple[float, float],
    expected_rpm: float | None,
    max_order: float,
    orders: FaultOrders | None,
) -> Segment:
    expected_hz = expected_rpm / 60 if expected_rpm else None
    nominal_hz = expected_hz or DEFAULT_SHAFT_HZ
    parts = _demodulate(samples, None, nominal_hz, max_order)
    variation = track_speed([part.demodulation for part in parts[:_MAX_SPEED_CHANNELS]], nominal_hz)
    parts = tuple(replace(part, speed_variation=variation) for part in parts)
    max_hz = HARMONIC_COUNT * (
        SEARCH_RANGE[1] * nominal_hz if expected_hz else UNSTATED_RANGE_HZ[1]
    )
    measured = find_shaft_frequency(
        [part.compute_relative_spectrum(max_hz) for part in parts[:_MAX_SPEED_CHANNELS]],
        [_combine_bands(part.envelope_spectra) for part in parts[:_MAX_SPEED_CHANNELS]],
        expected_hz,
        orders,
    )
    speed = variation or SpeedProfile.from_rpm(60 * nominal_hz, span_s[1] - span_s[0])
    if measured is None:
        return Segment(*span_s, speed if expected_hz else None, None, parts)
    ratio = measured.hz / nominal_hz
    is_unexpected = not 1 / _SPEED_MARGIN < ratio < _SPEED_MARGIN
    if is_unexpected:
        parts = _demodulate(samples, variation, measured.hz, max_order)
    speed = SpeedProfile(speed.times_s, speed.rpms * ratio, "vibration", confirmed=True)
    return Segment(
        *span_s,
        speed,
        measured.relative_uncertainty,
        parts,
        is_speed_unexpected=is_unexpected or not expected_hz,
        has_conclusive_harmonics=measured.is_conclusive,
    )


def _combine_bands(spectra: RelativeSpectrum) -> RelativeSpectrum:
    rows = spectra.power.reshape(-1, spectra.power.shape[-1])
    # The maximum of n exponential variables exceeds one of them by about log(n).
    maximum = rows.max(axis=0) - math.log(len(rows)) / math.sqrt(spectra.averaged_count)
    return replace(spectra, power=np.maximum(maximum, 0))
