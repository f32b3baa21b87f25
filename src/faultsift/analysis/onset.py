"""The part of a segment in which an envelope finding shows."""

import math

import numpy as np

from faultsift.analysis.measurement import Measurement
from faultsift.signal.interpolation import remove_speed_variation

_BLOCK_REVOLUTIONS = 4
_MIN_BLOCK_COUNT, _MIN_SPAN_BLOCKS = 12, 2
#: A series is confined to a span if its power outside is below this fraction of that inside.
_MAX_OUTSIDE_RATIO = 0.12
#: The power of a block as a multiple of that of noise: at least inside, and at most outside.
_MIN_INSIDE_POWER, _MAX_OUTSIDE_POWER = 5.0, 2.5


def find_active_span(
    measurement: Measurement, frequency_hz: float, row: int
) -> tuple[float, float] | None:
    """Return the start and end time of a series, or ``None`` if it is not confined to a span."""
    demodulation, speed = measurement.part.demodulation, measurement.part.speed_variation
    n_blocks = int(measurement.revolution_count / _BLOCK_REVOLUTIONS)
    if n_blocks < _MIN_BLOCK_COUNT:
        return None
    envelope = demodulation.get_band_envelopes(row).sum(axis=0)
    if speed:
        envelope = remove_speed_variation(envelope, demodulation.duration_s, speed)
    length = len(envelope) // n_blocks
    n_blocks = len(envelope) // length
    blocks = envelope[: n_blocks * length].reshape(n_blocks, length)
    blocks = blocks - blocks.mean(axis=1, keepdims=True)
    cycles = np.arange(length) * (frequency_hz * demodulation.duration_s / len(envelope))
    carriers = np.exp(-1j * math.tau * np.outer(cycles, [1, 2, 3])).astype(np.complex64)
    power = np.square(np.abs(blocks @ carriers)).mean(axis=1)
    energies = np.vecdot(blocks, blocks)
    power /= np.maximum(energies, energies.mean()) + 1e-20
    # The span that best separates two levels of log power: an exhaustive two-level fit.
    levels = np.log(power + 0.5)
    sums = np.concatenate([[0], np.cumsum(levels - levels.mean())])
    counts = np.arange(n_blocks + 1) - np.arange(n_blocks + 1)[:, None]
    is_valid = (counts >= _MIN_SPAN_BLOCKS) & (counts <= n_blocks - _MIN_SPAN_BLOCKS)
    scales = np.sqrt(np.where(is_valid, counts * (n_blocks - counts), np.inf))
    first, last = divmod(int(((sums - sums[:, None]) / scales).argmax()), n_blocks + 1)
    if last <= first:
        return None
    inside, outside = power[first:last].mean(), np.delete(power, slice(first, last)).mean()
    max_outside = min(_MAX_OUTSIDE_POWER, 1 + _MAX_OUTSIDE_RATIO * inside)
    if inside < _MIN_INSIDE_POWER or outside > max_outside:
        return None
    fractions = np.array([first, last]) * length / len(envelope)
    times_s = fractions * demodulation.duration_s
    if speed:
        times_s = speed.get_times(fractions * speed.get_revolutions(demodulation.duration_s))
    segment = measurement.segment
    end_s = segment.end_s if last >= n_blocks - 1 else segment.start_s + float(times_s[1])
    return segment.start_s + (float(times_s[0]) if first > 1 else 0.0), end_s
