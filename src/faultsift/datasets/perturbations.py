"""Errors of real use, applied to a recording to test whether its verdict stays right."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from faultsift.data import Floats, Recording
from faultsift.signal.interpolation import interpolate_samples


def map_samples(recording: Recording, function: Callable[[Floats, Floats], Floats]) -> Recording:
    """Return `recording` with the samples of each channel set to ``function(samples, times_s)``."""
    channels = []
    for channel in recording.channels:
        samples = np.asarray(channel.samples[:], np.float64)
        times_s = np.arange(len(samples)) / (channel.rate_hz or 1.0)
        channels.append(replace(channel, samples=function(samples, times_s)))
    return replace(recording, channels=tuple(channels))


def replay_at_speeds(recording: Recording, speed_ratios: ArrayLike) -> Recording:
    """Return `recording` replayed at `speed_ratios`, which are spread evenly over its duration.

    Its ``rpm`` stays as stated. Unlike on a real machine, resonances move with the speed.
    """
    ratios = np.atleast_1d(np.asarray(speed_ratios, np.float64))

    def replay(samples: Floats, _: Floats) -> Floats:
        fractions = np.linspace(0, 1, int(len(samples) / ratios.mean()))
        positions = np.cumsum(np.interp(fractions, np.linspace(0, 1, len(ratios)), ratios))
        return interpolate_samples(samples, positions[positions < len(samples) - 1])

    return map_samples(recording, replay)


def splice_recordings(
    healthy: Recording, faulty: Recording, start_fraction: float, end_fraction: float = 1.0
) -> Recording:
    """Return `faulty` with the first channel of `healthy` outside a fraction of its duration.

    `healthy` is replayed at the speed and rate of `faulty`, and must be at least as long then.
    """
    source = healthy.channels[0]
    speed_ratio = faulty.rpm / healthy.rpm if faulty.rpm and healthy.rpm else 1.0
    source_samples = np.asarray(source.samples[:], np.float64)

    def splice(samples: Floats, times_s: Floats) -> Floats:
        positions = times_s * speed_ratio * (source.rate_hz or 1.0)
        positions = positions[positions < len(source_samples) - 1]
        cutoff = min(1 / (positions[1] - positions[0]), 1.0)
        spliced = interpolate_samples(source_samples, positions, cutoff=cutoff)
        span = slice(round(start_fraction * len(spliced)), round(end_fraction * len(spliced)))
        spliced[span] = samples[span]
        return spliced

    return map_samples(faulty, splice)
