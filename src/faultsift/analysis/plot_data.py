"""The curves that plots of an analysis show."""

from collections.abc import Sequence

import numpy as np
from numpy import fft
from numpy.lib.stride_tricks import sliding_window_view

from faultsift.analysis.bearing import get_defect_orders
from faultsift.analysis.measurement import Measurement
from faultsift.analysis.results import ChannelSpectra, Curve, Finding, OrderMap
from faultsift.analysis.severity import VELOCITY_UNIT, get_min_velocity_hz
from faultsift.signal.interpolation import remove_speed_variation
from faultsift.signal.kurtogram import compute_kurtogram
from faultsift.signal.spectra import compute_power, make_tukey_window

_MAX_WAVEFORM_POINTS = 8000
_DETAIL_REVOLUTIONS = 3
_MIN_SPECTRUM_ORDER = 12.5
_MAP_FRAME_REVOLUTIONS, _MAX_MAP_ORDER = 12, 15


def compute_channel_spectra(
    measurement: Measurement, findings: Sequence[Finding]
) -> ChannelSpectra:
    """Return the curves of one segment, with an envelope spectrum for each finding's band."""
    segment, part, shaft_hz = measurement.segment, measurement.part, measurement.shaft_hz
    orders = dict(get_defect_orders(measurement.orders))
    if measurement.orders.mesh:
        orders["gear-mesh"] = measurement.orders.mesh
    bands_hz = part.demodulation.bands_hz
    envelope_findings = [finding for finding in findings if finding.band_hz in bands_hz]
    envelopes = {
        finding.band_hz: _make_envelope_curve(measurement, finding)
        for finding in reversed(envelope_findings)
        if finding.band_hz
    }
    return ChannelSpectra(
        start_s=segment.start_s,
        end_s=segment.end_s,
        rpm=segment.speed.rpm if segment.speed else None,
        waveform=_make_waveform(measurement),
        waveform_detail=_make_waveform_detail(measurement, findings),
        spectrum=_make_spectrum(measurement, findings),
        envelopes=envelopes or {bands_hz[-1]: _make_envelope_curve(measurement, None)},
        fault_frequencies_hz={name: order * shaft_hz for name, order in orders.items() if shaft_hz},
        kurtogram=compute_kurtogram(part.samples, part.demodulation.rate_hz),
        order_map=_make_order_map(measurement),
    )


def _make_waveform(measurement: Measurement) -> Curve:
    """Return the samples, reduced to the minimum and maximum of each block if there are many."""
    samples = measurement.part.samples
    indices = np.arange(len(samples))
    if len(samples) > _MAX_WAVEFORM_POINTS:
        width = -(-2 * len(samples) // _MAX_WAVEFORM_POINTS)
        blocks = samples[: len(samples) // width * width].reshape(-1, width)
        extremes = np.sort([blocks.argmin(axis=1), blocks.argmax(axis=1)], axis=0)
        indices = (extremes + width * np.arange(len(blocks))).T.ravel()
    times_s = measurement.segment.start_s + indices / measurement.part.demodulation.rate_hz
    return Curve(times_s, samples[indices], measurement.part.channel.physical_unit)


def _make_waveform_detail(measurement: Measurement, findings: Sequence[Finding]) -> Curve:
    """Return a few revolutions from the middle of the first finding's span, or of the segment."""
    part, span = measurement.part, findings[0] if findings else measurement.segment
    rate_hz, start_s = part.demodulation.rate_hz, measurement.segment.start_s
    count = round(_DETAIL_REVOLUTIONS * rate_hz / (measurement.shaft_hz or part.nominal_hz))
    count = min(count, len(part.samples), 2 * _MAX_WAVEFORM_POINTS)
    center = round(((span.start_s + span.end_s) / 2 - start_s) * rate_hz)
    indices = np.arange(count) + np.clip(center - count // 2, 0, len(part.samples) - count)
    return Curve(start_s + indices / rate_hz, part.samples[indices], part.channel.physical_unit)


def _make_spectrum(measurement: Measurement, findings: Sequence[Finding]) -> Curve:
    marks_hz = [
        1.1 * frequency_hz
        for finding in findings
        if finding.spectrum == "spectrum"
        for frequency_hz in (*finding.harmonics_hz, *finding.sidebands_hz)
    ]
    max_hz = max([_MIN_SPECTRUM_ORDER * (measurement.shaft_hz or 80), *marks_hz])
    frequencies_hz = np.arange(len(measurement.power)) * measurement.bin_hz
    min_hz = min(get_min_velocity_hz(measurement.shaft_hz), 0.3 * (measurement.shaft_hz or 20))
    is_shown = (frequencies_hz >= min_hz) & (frequencies_hz <= max_hz)
    # The bins of a sine sum to its squared amplitude, and the highest holds 2/3 of that.
    frequencies_hz, amplitudes = (
        frequencies_hz[is_shown],
        np.sqrt(1.5 * measurement.power[is_shown]),
    )
    if not measurement.has_motion_unit:
        return Curve(frequencies_hz, amplitudes, measurement.part.channel.physical_unit)
    velocities = amplitudes * measurement.get_velocity_gains(frequencies_hz)
    return Curve(frequencies_hz, velocities, VELOCITY_UNIT)


def _make_envelope_curve(measurement: Measurement, finding: Finding | None) -> Curve:
    """Return the variant that shows `finding` best, or the whitened spectrum of the widest band."""
    spectra = measurement.part.envelope_spectra
    variant, band = 0, -1
    if finding and finding.band_hz:
        band = measurement.part.demodulation.bands_hz.index(finding.band_hz)
        peaks = spectra.get_power(np.array(finding.harmonics_hz[:3]))[:, band]
        variant = int(np.log1p(peaks).sum(axis=1).argmax())
    levels_db = 10 * np.log10(1 + spectra.power[variant, band].astype(np.float64))
    return Curve(np.arange(len(levels_db)) * spectra.bin_hz, levels_db, "dB")


def _make_order_map(measurement: Measurement) -> OrderMap | None:
    speed, demodulation = measurement.segment.speed, measurement.part.demodulation
    if not speed or speed.is_constant or measurement.revolution_count < 2 * _MAP_FRAME_REVOLUTIONS:
        return None
    envelope = demodulation.envelopes.sum(axis=(0, 1))
    envelope = remove_speed_variation(envelope, demodulation.duration_s, speed)
    revolutions = float(speed.get_revolutions(demodulation.duration_s))
    length = round(len(envelope) * _MAP_FRAME_REVOLUTIONS / revolutions)
    starts = np.arange(0, len(envelope) - length + 1, max(length // 4, 1))
    frames = sliding_window_view(envelope, length)[starts]
    frames = (frames - frames.mean(axis=1, keepdims=True)) * make_tukey_window(length, 1.0)
    power = compute_power(fft.rfft(frames, 2 * length)).astype(np.float64)
    orders = np.arange(power.shape[1]) * len(envelope) / (2 * length * revolutions)
    power = power[:, orders <= _MAX_MAP_ORDER]
    times_s = speed.get_times((starts + length / 2) / len(envelope) * revolutions)
    levels_db = 10 * np.log10(1 + power.T / (np.median(power) + 1e-30))
    return OrderMap(measurement.segment.start_s + times_s, orders[: power.shape[1]], levels_db)
