"""Resampling of a recording to the constant speed that its shaft has on average."""

from dataclasses import dataclass, replace

import numpy as np

from faultsift.data import Channel, Floats, Recording, Samples
from faultsift.data.speed import SpeedProfile
from faultsift.signal.interpolation import interpolate_samples

_HALF_WIDTH = 8


def resample_to_constant_speed(recording: Recording, speed: SpeedProfile | None) -> Recording:
    """Return `recording` as its mean speed would have produced it, without its tacho channel.

    Rates and lengths stay the same, `rpm` becomes the mean of `speed`, and samples are computed
    when they are read. If `speed` is constant or ``None``, the samples are left as they are.
    """
    channels = tuple(channel for channel in recording.channels if channel.name != recording.tacho)
    if speed and speed.rpm > 0:
        recording = replace(recording, rpm=speed.rpm)
        if not speed.is_constant:
            channels = tuple(_resample_channel(channel, speed) for channel in channels)
    return replace(recording, channels=channels, tacho=None)


@dataclass(frozen=True, eq=False)
class _ResampledSamples:
    source: Samples
    rate_hz: float
    speed: SpeedProfile

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, span: slice, /) -> Floats:
        indices = np.arange(*span.indices(len(self)))
        if not len(indices):
            return np.empty(0)
        first, last = self.speed.get_revolutions([0, len(self) / self.rate_hz])
        positions = (
            self.speed.get_times(first + indices * (last - first) / len(self)) * self.rate_hz
        )
        start = max(int(positions.min()) - _HALF_WIDTH, 0)
        source = np.asarray(self.source[start : int(positions.max()) + _HALF_WIDTH + 2], np.float64)
        return interpolate_samples(source, positions - start, _HALF_WIDTH)


def _resample_channel(channel: Channel, speed: SpeedProfile) -> Channel:
    if not channel.rate_hz:
        return channel
    n_samples = len(channel.samples)
    angles = speed.get_revolutions(np.array([0, *channel.gaps, n_samples]) / channel.rate_hz)
    gaps = np.rint((angles[1:-1] - angles[0]) / (angles[-1] - angles[0]) * n_samples).astype(int)
    samples = _ResampledSamples(channel.samples, channel.rate_hz, speed)
    return replace(channel, samples=samples, gaps=tuple(gaps.tolist()))
