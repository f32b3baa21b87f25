"""Parts of channels and recordings, which copy no samples."""

from dataclasses import dataclass, replace

import numpy as np

from faultsift.data.feature_table import Floats
from faultsift.data.recording import Channel, Recording, Samples


@dataclass(frozen=True, eq=False)
class SampleView:
    """`length` samples of `source` from the index `offset`, times `gain`, read on demand."""

    source: Samples
    offset: int
    length: int
    gain: float = 1.0

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, span: slice, /) -> Floats:
        start, stop, step = span.indices(self.length)
        samples = self.source[self.offset + start : self.offset + stop : step]
        return np.multiply(samples, self.gain, dtype=np.float64)


def crop_channel(channel: Channel, start_s: float, end_s: float | None = None) -> Channel:
    """Return the samples of `channel` from `start_s` to `end_s`, or to its end."""
    rate_hz, n_samples = channel.rate_hz or 1.0, len(channel.samples)
    first = round(start_s * rate_hz)
    last = n_samples if end_s is None else min(round(end_s * rate_hz), n_samples)
    if first == 0 and last == n_samples:
        return channel
    samples = SampleView(channel.samples, first, max(last - first, 0))
    gaps = tuple(gap - first for gap in channel.gaps if first < gap < last)
    return replace(channel, samples=samples, gaps=gaps)


def crop_recording(recording: Recording, start_s: float, end_s: float | None = None) -> Recording:
    """Return `recording` with each channel cropped by `crop_channel`."""
    channels = tuple(crop_channel(channel, start_s, end_s) for channel in recording.channels)
    return replace(recording, channels=channels)
