"""Positioning, extraction and resampling of a recording's windows."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from pydantic import Field, model_validator

from faultsift.data import Channel, Floats
from faultsift.settings import Settings

MAX_WINDOW_SAMPLES = 2**24


class WindowSettings(Settings):
    """The ``[windows]`` table of a recipe."""

    #: The window length, in samples of the fastest channel or in seconds. Set at most one.
    samples: int | None = Field(None, ge=1, le=MAX_WINDOW_SAMPLES)
    seconds: float | None = Field(None, gt=0)
    #: The length in revolutions of the slowest shaft. It takes precedence if every speed is known.
    revolutions: float | None = Field(None, gt=0)
    overlap: float = Field(0.0, ge=0, le=0.95)
    #: Whether to increase the overlap so that the last window ends at the end of the recording.
    cover: bool = False
    #: The duration at the start of every recording, such as a warm-up, that is not used.
    skip_seconds: float = Field(0.0, ge=0)
    #: The maximum number of evenly spaced training windows per recording. 0 means no limit.
    per_recording: int = Field(60, ge=0)
    #: The approximate maximum number of training windows in total, which lowers `per_recording`.
    total: int = Field(30_000, ge=1)
    #: Many recordings without speeds, of up to this many samples and two windows, are cycles.
    cycle_samples: int = Field(0, ge=0, le=MAX_WINDOW_SAMPLES // 4)

    @model_validator(mode="after")
    def _check_single_length(self) -> WindowSettings:
        if self.samples is not None and self.seconds is not None:
            raise ValueError("give the length as 'samples' or as 'seconds', not both")
        return self

    def get_max_windows(self, n_recordings: int) -> int | None:
        """Return the maximum number of training windows for each of `n_recordings`."""
        if not self.per_recording:
            return None
        return min(self.per_recording, max(self.total // n_recordings, 3))


def find_contiguous_segments(channels: Sequence[Channel]) -> list[tuple[float, float]]:
    """Return the (start, stop) seconds that all `channels` cover without a time discontinuity."""
    end = min([len(channel.samples) / (channel.rate_hz or 1.0) for channel in channels])
    breaks = {index / (channel.rate_hz or 1.0) for channel in channels for index in channel.gaps}
    if not breaks:
        return [(0.0, end)]
    return list(pairwise([0.0, *sorted(time for time in breaks if 0 < time < end), end]))


def compute_window_starts(
    segments: Sequence[tuple[float, float]],
    seconds: float,
    *,
    overlap: float = 0.0,
    cover: bool = False,
    max_windows: int | None = None,
) -> Floats:
    """Return the start of each window in seconds. No window spans two `segments`.

    >>> compute_window_starts([(0, 2.5), (2.5, 3), (3, 4)], 1.0)
    array([0., 1., 3.])
    >>> compute_window_starts([(0, 2.5)], 1.0, cover=True)
    array([0.  , 0.75, 1.5 ])
    """
    hop = seconds * (1 - overlap)
    parts = [np.empty(0)]
    for start, stop in segments:
        hops = (stop - start - seconds) / hop
        n_hops = math.floor(hops + 1e-9)
        if n_hops < 0:
            continue
        if cover and hops - n_hops > 0.25:
            parts.append(np.linspace(start, stop - seconds, n_hops + 2))
        else:
            parts.append(start + hop * np.arange(n_hops + 1))
    starts = np.concatenate(parts)
    if max_windows is not None and len(starts) > max_windows:
        return starts[np.linspace(0, len(starts) - 1, max_windows).round().astype(np.intp)]
    return starts


def compute_window_size(seconds: float, rate_hz: float) -> int:
    """Return the number of samples in a window."""
    return max(1, round(seconds * rate_hz))


def extract_windows(channel: Channel, starts: Floats, size: int) -> Floats:
    """Return the windows at `starts`, of shape (n_windows, size), reading only those samples."""
    rate_hz, length = channel.rate_hz or 1.0, len(channel.samples)
    if size >= length and len(starts) == 1:
        return np.asarray(channel.samples[:], np.float64)[None]
    size = min(size, length)
    start_indices = np.round(starts * rate_hz).astype(np.intp)
    # Rounding must not move a window across a discontinuity or the end of the channel.
    segment_ends = np.array([*channel.gaps, length])
    segment_indices = np.minimum(
        np.searchsorted(segment_ends, start_indices + size // 2, side="right"),
        len(segment_ends) - 1,
    )
    start_indices = np.maximum(np.minimum(start_indices, segment_ends[segment_indices] - size), 0)
    low, high = start_indices.min(), start_indices.max() + size
    if high - low > 2 * size * len(start_indices):
        return np.array(
            [channel.samples[start : start + size] for start in start_indices], np.float64
        )
    views = np.lib.stride_tricks.sliding_window_view(channel.samples[low:high], size)
    return views[start_indices - low].astype(np.float64, copy=False)


def resample_windows(windows: Floats, n_samples: int) -> Floats:
    """Resample each window to `n_samples`, removing content above the new Nyquist frequency.

    Truncating the cosine transform is an ideal low-pass filter. Its response is independent of
    the original rate, and it needs no samples outside the window.
    """
    from scipy.fft import dct, idct

    return idct(dct(windows, norm="forward"), n=n_samples, norm="forward")
