"""Extraction of the signal segment that a report plots."""

import numpy as np

from faultsift.data import Recording
from faultsift.data.quality import MAX_LOG_RATE_HZ
from faultsift.features.windows import (
    compute_window_size,
    extract_windows,
    find_contiguous_segments,
)
from faultsift.report.data import SignalExcerpt
from faultsift.signal import amplitude_spectrum, envelope_spectrum

#: Duration of the segment for the spectra: in shaft revolutions, or in seconds if rpm is unknown.
_SPECTRUM_REVOLUTIONS, _SPECTRUM_SECONDS = 75, 2.0
#: The waveform shows this fraction of the segment, so that individual impacts are resolved.
_WAVEFORM_FRACTION = 0.1
_MIN_SAMPLES, _MAX_SAMPLES = 256, 2**18


def extract_excerpt(
    recording: Recording, channel_index: int, center_seconds: float
) -> SignalExcerpt | None:
    """Extract the segment nearest to `center_seconds` that spans no time discontinuity."""
    channel = recording.channels[channel_index]
    if not (rate_hz := channel.rate_hz) or not len(channel.samples):
        return None
    is_fast = rate_hz > MAX_LOG_RATE_HZ
    seconds = 60 * _SPECTRUM_REVOLUTIONS / recording.rpm if recording.rpm else _SPECTRUM_SECONDS
    target_size = (
        max(compute_window_size(seconds, rate_hz), _MIN_SAMPLES) if is_fast else _MAX_SAMPLES
    )
    segments = find_contiguous_segments([channel])
    segment_start, segment_stop = next(
        (segment for segment in segments if center_seconds < segment[1]), segments[-1]
    )
    size = min(
        target_size, _MAX_SAMPLES, compute_window_size(segment_stop - segment_start, rate_hz)
    )
    start = max(
        min(center_seconds - size / rate_hz / 2, segment_stop - size / rate_hz), segment_start
    )
    [samples] = extract_windows(channel, np.array([start]), size)
    has_spectra = is_fast and size >= 16 and bool(np.isfinite(samples).all())
    waveform_size = (
        max(int(_WAVEFORM_FRACTION * target_size), _MIN_SAMPLES) if has_spectra else size
    )
    offset = int(
        np.clip(
            (center_seconds - start) * rate_hz - waveform_size / 2, 0, max(size - waveform_size, 0)
        )
    )
    return SignalExcerpt(
        recording=recording.name,
        channel=channel.name,
        start=start + offset / rate_hz,
        samples=np.where(np.isfinite(samples), samples, np.nan)[offset : offset + waveform_size],
        rate_hz=rate_hz,
        physical_unit=channel.physical_unit,
        rpm=recording.rpm,
        orders=recording.orders,
        spectrum=amplitude_spectrum(samples, rate_hz) if has_spectra else None,
        envelope=envelope_spectrum(samples, rate_hz) if has_spectra else None,
    )
