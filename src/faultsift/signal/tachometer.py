"""Shaft speed from a tachometer channel: pulses, or values of the speed itself."""

import re

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from faultsift.data import Channel, Floats
from faultsift.data.quality import iter_chunks
from faultsift.data.speed import SpeedProfile
from faultsift.data.units import parse_physical_unit
from faultsift.errors import UnusableSignalError

#: The thresholds of the trigger, as fractions of the pulse height.
_LOW_THRESHOLD, _HIGH_THRESHOLD = 0.35, 0.65
#: An edge is contact bounce if the low state before it is shorter than this fraction of the usual.
_MIN_LOW_FRACTION = 0.3
_MIN_PULSE_COUNT = 4
#: The largest median change between successive periods. Noise has about 0.5.
_MAX_IRREGULARITY = 0.15
#: Pulses that end this many periods before the channel does, after slowing down, mean a stop.
_STOP_PERIODS = 3
#: Speeds are averaged over enough revolutions, up to 4, to span this many samples.
_MIN_AVERAGED_SAMPLES = 2000
_MAX_VALUE_RATE_HZ = 50.0


def measure_tacho_speed(channel: Channel, pulses_per_revolution: float = 1) -> SpeedProfile:
    """Return the speed that a tachometer channel shows.

    The channel holds speed values if its unit is one of rotational speed, or if it has no unit and
    ``rpm`` in its name. Otherwise it holds pulses; missing, extra and bouncing ones are corrected.

    Raises
    ------
    UnusableSignalError
        If the channel has no sampling rate, or neither regular pulses nor valid values.
    """
    if channel.rate_hz is None or not len(channel.samples):
        raise UnusableSignalError(f"The tacho channel {channel.name!r} has no rate or no samples.")
    unit = parse_physical_unit(channel.physical_unit)
    if unit and unit.quantity == "rotational speed":
        times_s, rpms = _average_values(channel, channel.rate_hz)
        rpms *= 60 * unit.scale
    elif not channel.physical_unit and re.search(r"(?<![a-z])rpm", channel.name.lower()):
        times_s, rpms = _average_values(channel, channel.rate_hz)
    else:
        times_s, rpms = _convert_pulses(channel, channel.rate_hz, pulses_per_revolution)
    return SpeedProfile(times_s, rpms, "tacho", confirmed=True).crop(
        0, len(channel.samples) / channel.rate_hz
    )


def _average_values(channel: Channel, rate_hz: float) -> tuple[Floats, Floats]:
    width = max(1, int(rate_hz / _MAX_VALUE_RATE_HZ))
    times: list[np.ndarray] = [np.empty(0)]
    means, offset = [np.empty(0)], 0
    for chunk in iter_chunks(channel.samples):
        n_blocks = len(chunk) // width
        means.append(np.abs(chunk[: n_blocks * width].reshape(n_blocks, width).mean(axis=1)))
        times.append(offset + width * np.arange(n_blocks) + (width - 1) / 2)
        offset += len(chunk)
    times_s, values = np.concatenate(times) / rate_hz, np.concatenate(means)
    is_finite = np.isfinite(values)
    if is_finite.sum() < 2:
        raise UnusableSignalError(f"The tacho channel {channel.name!r} has fewer than 2 values.")
    values = values[is_finite]
    medians = _compute_running_quantile(values, 2)
    return times_s[is_finite], np.where(np.abs(values - medians) > 0.1 * medians, medians, values)


def _convert_pulses(channel: Channel, rate_hz: float, pulse_count: float) -> tuple[Floats, Floats]:
    edges = _find_rising_edges(channel)
    if len(edges) >= _MIN_PULSE_COUNT:
        edges = _remove_extra_edges(edges)
    periods = np.diff(edges)
    if (
        len(edges) < _MIN_PULSE_COUNT
        or np.median(np.abs(np.diff(np.log(periods)))) > _MAX_IRREGULARITY
    ):
        raise UnusableSignalError(
            f"The tacho channel {channel.name!r} has no regular pulses. If it holds the speed "
            "itself, give it the unit rpm."
        )
    # A period that is a multiple of its neighbours hides missing pulses.
    counts = np.maximum(np.rint(periods / _compute_running_quantile(periods, 4)), 1)
    revolutions = np.concatenate([[0], np.cumsum(counts)]) / pulse_count
    # Whole revolutions cancel an uneven spacing of the pulses.
    revolution_samples = (edges[-1] - edges[0]) / revolutions[-1]
    step = min(np.ceil(_MIN_AVERAGED_SAMPLES / revolution_samples), 4, revolutions[-1] / 2)
    step = np.floor(step) or step
    times_s = np.interp(np.arange(0, revolutions[-1] + 1e-9, step), revolutions, edges) / rate_hz
    times_s, rpms = (times_s[1:] + times_s[:-1]) / 2, 60 * step / np.diff(times_s)
    # The speed keeps its trend up to the first and the last pulse.
    for end, inner, edge in ((0, 1, edges[0]), (-1, -2, edges[-1])):
        slope = (rpms[end] - rpms[inner]) / (times_s[end] - times_s[inner])
        rpms[end] = max(rpms[end] + slope * (edge / rate_hz - times_s[end]), 0)
        times_s[end] = edge / rate_hz
    is_slow = rpms[[0, -1]] < 0.5 * rpms.max()
    if is_slow[0] and edges[0] > _STOP_PERIODS * periods[0]:
        times_s, rpms = (
            np.insert(times_s, 0, (edges[0] - periods[0]) / rate_hz),
            np.insert(rpms, 0, 0),
        )
    if is_slow[1] and len(channel.samples) - edges[-1] > _STOP_PERIODS * periods[-1]:
        times_s, rpms = np.append(times_s, (edges[-1] + periods[-1]) / rate_hz), np.append(rpms, 0)
    return times_s, rpms


def _find_rising_edges(channel: Channel) -> Floats:
    """Return the fractional sample indices at which a trigger with hysteresis switches on."""
    low, high = _estimate_pulse_levels(channel)
    if not low < high:
        return np.empty(0)
    lower, upper = (low + fraction * (high - low) for fraction in (_LOW_THRESHOLD, _HIGH_THRESHOLD))
    switches = []
    offset, was_high, previous = 0, True, high
    for chunk in iter_chunks(channel.samples):
        chunk = np.concatenate([[previous], np.nan_to_num(chunk, nan=(low + high) / 2)])
        decided = np.flatnonzero((chunk[1:] >= upper) | (chunk[1:] <= lower)) + 1
        states = np.concatenate([[was_high], chunk[decided] >= upper])
        indices = decided[states[1:] != states[:-1]]
        rising = chunk[indices] >= upper
        overshoots = (chunk[indices] - np.where(rising, upper, lower)) / (
            chunk[indices] - chunk[indices - 1]
        )
        switches.append(offset + indices - 1 - overshoots)
        offset, was_high, previous = offset + len(chunk) - 1, states[-1], chunk[-1]
    # The trigger starts high, so falling and rising edges alternate from a falling one.
    times = np.concatenate(switches)
    edges = times[1::2]
    low_durations = edges - times[0::2][: len(edges)]
    if len(edges) < _MIN_PULSE_COUNT:
        return edges
    # Sampled at equal steps of the time spent low, so that the many short states of a bounce do not
    # set the usual duration. A low quantile ignores the long states of missing pulses.
    elapsed = np.cumsum(low_durations)
    probes = np.searchsorted(elapsed, np.linspace(0, elapsed[-1], len(edges), endpoint=False))
    usual = _compute_running_quantile(low_durations[probes], 40, 0.3)
    return edges[low_durations >= _MIN_LOW_FRACTION * np.interp(edges, edges[probes], usual)]


def _estimate_pulse_levels(channel: Channel) -> tuple[float, float]:
    """Return the low and high level: medians over blocks, so that spikes do not count."""
    width = max(min(len(channel.samples) // 8, int(channel.rate_hz or 0)), 1)
    extremes = [np.zeros((2, 0))]
    for chunk in iter_chunks(channel.samples):
        starts = np.arange(0, len(chunk), width)
        extremes.append(np.array([limit.reduceat(chunk, starts) for limit in (np.fmin, np.fmax)]))
    lows, highs = np.nan_to_num(np.concatenate(extremes, axis=1))
    has_pulses = highs - lows >= 0.3 * np.quantile(highs - lows, 0.85, method="lower")
    return float(np.median(lows[has_pulses])), float(np.median(highs[has_pulses]))


def _remove_extra_edges(edges: Floats) -> Floats:
    """Remove each edge that divides one usual period in two."""
    periods = np.diff(edges)
    merged = (periods[1:] + periods[:-1]) / _compute_running_quantile(periods, 4)[1:]
    errors = np.pad(np.abs(merged - 1), 2, constant_values=np.inf)
    is_best = (errors[1:-1] < errors[:-2]) & (errors[1:-1] <= errors[2:])
    return edges[~(is_best & (errors[1:-1] < 0.3))]


def _compute_running_quantile(values: Floats, radius: int, quantile: float = 0.5) -> Floats:
    windows = sliding_window_view(np.pad(values, radius, mode="symmetric"), 2 * radius + 1)
    blocks = np.array_split(windows, 1 + windows.size // 2**22)
    return np.concatenate([np.sort(block)[:, round(2 * radius * quantile)] for block in blocks])
