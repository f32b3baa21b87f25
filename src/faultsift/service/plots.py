"""The data of a recording's interactive plots."""

import math
from typing import Any

import numpy as np

from faultsift.analysis import analyze_recording
from faultsift.data import Channel, Recording

#: Of a waveform. A longer one is cut.
_MAX_WAVEFORM_SAMPLES = 2**16


def collect_plot_data(recording: Recording, channel_name: str) -> dict[str, Any]:
    """Return the curves and findings of a channel, by default that of the most severe finding.

    A channel that cannot be analysed has only its waveform.
    """
    analysis = analyze_recording(recording, spectra=True)
    channels = {channel.name: channel for channel in recording.channels}
    candidates = (channel_name, *(finding.channel for finding in analysis.findings), *channels)
    name = next(candidate for candidate in candidates if candidate in channels)
    spectra = next((item.spectra for item in analysis.channels if item.name == name), None)
    return {
        "channels": list(channels),
        "channel": name,
        "findings": [item.to_dict() for item in analysis.findings if item.channel == name],
        **(spectra.to_dict() if spectra else {}),
        "waveform": _extract_waveform(channels[name], spectra.start_s if spectra else 0.0),
    }


def _extract_waveform(channel: Channel, start_s: float) -> dict[str, Any]:
    rate_hz = channel.rate_hz or 1.0
    start = round(start_s * rate_hz)
    samples = np.asarray(channel.samples[start : start + _MAX_WAVEFORM_SAMPLES], float)
    values = [float(f"{value:.5g}") if math.isfinite(value) else None for value in samples.tolist()]
    return {"x0": start / rate_hz, "dx": 1 / rate_hz, "y": values, "unit": channel.physical_unit}
