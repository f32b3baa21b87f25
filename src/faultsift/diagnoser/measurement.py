"""From a recording to its analysis and feature rows. Training and diagnosis share this path."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from faultsift.analysis import Analysis, analyze_recording, resample_to_constant_speed
from faultsift.analysis.measurement import STATED_SPEED_TOLERANCE
from faultsift.analysis.results import BEARING_FAULTS, Finding
from faultsift.analysis.summary import summarize_findings
from faultsift.data import Channel, Floats, Recording
from faultsift.data.speed import SpeedProfile
from faultsift.data.units import get_conversion_factor, parse_physical_unit
from faultsift.data.views import SampleView, crop_recording
from faultsift.diagnoser.evidence import Evidence
from faultsift.diagnoser.level_check import compute_levels
from faultsift.errors import UnusableSignalError
from faultsift.features.extractor import ChannelSpec, SignalFeatureExtractor, WindowFeatures
from faultsift.signal.level_steps import find_level_step

#: A speed whose range exceeds this fraction of its mean is tracked.
_MAX_STEADY_VARIATION = 0.02
#: Beyond this fraction, a change of speed explains a change of level.
_MAX_STEP_VARIATION = 0.15
#: A finding that covers less than this fraction of a recording is confined to a part of it.
_MAX_SPAN_FRACTION = 0.9
#: A weaker finding in a part decides the label only together with a step in level. A damaged
#: rolling element shows such lines at the race orders from time to time.
_MIN_SPAN_LEVEL_DB = 15.0
#: Without a stated speed, the training speed guides the search within this relative deviation.
_MAX_HINT_DEVIATION = 0.1
#: Without a speed, shorter channels are not analysed. Longer ones are on `_SURVEY_SECONDS`, but on
#: at least twice the minimum and at most the maximum number of samples.
_MIN_SURVEY_SAMPLES, _MAX_SURVEY_SAMPLES, _SURVEY_SECONDS = 8000, 2**17, 5.0
_IDLE_STATES = ("stopped", "noise-only", "mains-hum")


@dataclass(frozen=True, eq=False)
class MeasuredRecording:
    """The features of a recording, with the analysis that they are based on."""

    #: As the feature steps read it: in the model's units, at a constant speed.
    recording: Recording
    windows: WindowFeatures
    #: ``None`` if nothing indicates a rotating machine. A short recording then has no evidence.
    analysis: Analysis | None
    evidence: Evidence | None


def measure_recording(
    recording: Recording,
    extractor: SignalFeatureExtractor,
    *,
    max_windows: int | None = None,
    spectra: bool = False,
    training: bool = False,
) -> MeasuredRecording:
    """Analyse `recording` and compute its features at the measured speed.

    `recording` has one channel for each input of `extractor`, followed by its tacho channel if it
    has one. `spectra` is passed to `analyze_recording`. With `training`, the stated speed is kept
    if a step does not support the measured one.
    """
    if skip_s := extractor.skip_seconds:
        extractor.position_windows(recording, max_windows=1)  # Raises if too little remains.
        remainder = measure_recording(
            crop_recording(recording, skip_s),
            extractor.model_copy(update={"skip_seconds": 0.0}),
            max_windows=max_windows,
            spectra=spectra,
            training=training,
        )
        return _shift_times(remainder, skip_s)
    reads_speed = is_speed_required(extractor)
    analysis = None
    steady = convert_inputs(recording, extractor)
    if _has_speed(recording, extractor):
        # An input without steps may repeat another channel.
        distinct = replace(recording, channels=tuple(dict.fromkeys(recording.channels)))
        if reads_speed and not (recording.rpm or recording.tacho):
            analysis = _analyze_without_speed(distinct, extractor, spectra)
        else:
            analysis = analyze_recording(distinct, spectra=spectra)
    stated_speed_recording = steady
    applied_speed = analysis.speed if analysis else None
    if analysis and reads_speed:
        if nominal_rpm := _get_tolerated_rpm(recording, analysis.speed, extractor):
            steady, applied_speed = replace(stated_speed_recording, rpm=nominal_rpm), None
        else:
            steady = _apply_speed(stated_speed_recording, analysis.speed, extractor)
    try:
        windows = extractor.extract(steady, max_windows)
    except UnusableSignalError:
        if not training:
            raise
        steady, windows = (
            stated_speed_recording,
            extractor.extract(stated_speed_recording, max_windows),
        )
    if analysis is None:
        return MeasuredRecording(steady, windows, None, _survey_recording(steady, extractor))
    span_s = _find_finding_span(analysis)
    if span_s and analysis.findings[0].level_db < _MIN_SPAN_LEVEL_DB:
        span_s = _find_step_span(recording, extractor, analysis.speed) and span_s
    elif not any(finding.is_confirmed for finding in analysis.findings) and (
        span_s := _find_step_span(recording, extractor, analysis.speed)
    ):
        analysis = _add_span_findings(analysis, distinct, span_s)
    evidence = Evidence(
        idle_reasons=_list_idle_reasons(recording, extractor, analysis),
        is_speed_confirmed=bool(analysis.speed and analysis.speed.confirmed),
        has_geometry=bool(recording.orders and recording.orders.get_defect_orders()),
        findings=analysis.findings,
        levels_db=compute_levels(analysis),
        span_s=span_s,
        span_values=_extract_span(steady, extractor, span_s, applied_speed) if span_s else None,
    )
    return MeasuredRecording(steady, windows, analysis, evidence)


def _shift_times(measured: MeasuredRecording, offset_s: float) -> MeasuredRecording:
    """Add `offset_s` to the times of the windows and the findings."""
    windows = replace(measured.windows, starts=measured.windows.starts + offset_s)
    if not (evidence := measured.evidence):
        return replace(measured, windows=windows)
    findings = _shift_findings(evidence.findings, offset_s)
    span_s = evidence.span_s and (evidence.span_s[0] + offset_s, evidence.span_s[1] + offset_s)
    return replace(
        measured,
        windows=windows,
        analysis=measured.analysis
        and replace(
            measured.analysis, findings=findings, duration_s=measured.analysis.duration_s + offset_s
        ),
        evidence=replace(evidence, findings=findings, span_s=span_s),
    )


def needs_analysis(recording: Recording, extractor: SignalFeatureExtractor) -> bool:
    """Return whether `measure_recording` finds more in `recording` than its features."""
    return _has_speed(recording, extractor) or bool(_select_surveyed(recording, extractor))


def _select_surveyed(recording: Recording, extractor: SignalFeatureExtractor) -> list[Channel]:
    """Return the waveforms that are long enough for `_survey_recording`. A cycle has none."""
    return [
        channel
        for channel, spec in zip(recording.channels, extractor.inputs, strict=False)
        if spec.requires_waveform
        and len(channel.samples) >= _MIN_SURVEY_SAMPLES
        and not extractor.cycle_range
    ]


def _survey_recording(recording: Recording, extractor: SignalFeatureExtractor) -> Evidence | None:
    """Return the evidence that needs no speed.

    That is a step in level, and the idle channels and periodic impacts of a central excerpt.
    """
    if not (channels := _select_surveyed(recording, extractor)):
        return None
    rate_hz = channels[0].rate_hz or 1.0
    n_samples = np.clip(_SURVEY_SECONDS * rate_hz, 2 * _MIN_SURVEY_SAMPLES, _MAX_SURVEY_SAMPLES)
    start_s = max(len(channels[0].samples) - float(n_samples), 0) / 2 / rate_hz
    # Without a speed, a part of the bearing is named too seldom for a class to be learned by it.
    waveforms = replace(recording, channels=tuple(channels), orders=None)
    analysis = analyze_recording(crop_recording(waveforms, start_s, start_s + n_samples / rate_hz))
    impacts = [finding for finding in analysis.findings if finding.fault in BEARING_FAULTS]
    span_s = _find_step_span(recording, extractor, None)
    return Evidence(
        idle_reasons=_list_idle_reasons(recording, extractor, analysis),
        findings=_shift_findings(impacts, start_s),
        levels_db=compute_levels(replace(analysis, speed=None)),
        has_analysis=False,
        span_s=span_s,
        span_values=_extract_span(recording, extractor, span_s, None) if span_s else None,
    )


def _shift_findings(findings: Sequence[Finding], offset_s: float) -> tuple[Finding, ...]:
    return tuple(
        replace(item, start_s=item.start_s + offset_s, end_s=item.end_s + offset_s)
        for item in findings
    )


def _list_idle_reasons(
    recording: Recording, extractor: SignalFeatureExtractor, analysis: Analysis
) -> tuple[str, ...]:
    reasons = {
        channel.name: f"Channel {channel.name!r}: {channel.reason}."
        for channel in analysis.channels
        if channel.state in _IDLE_STATES
    }
    pairs = zip(recording.channels, extractor.inputs, strict=False)
    return tuple(reasons.get(channel.name, "") if spec.steps else "" for channel, spec in pairs)


def _has_speed(recording: Recording, extractor: SignalFeatureExtractor) -> bool:
    """Return whether `recording` or the training data indicates a rotating machine."""
    has_speed = recording.rpm or recording.tacho or extractor.rpm_range
    return bool(has_speed) or is_speed_required(extractor)


def convert_inputs(recording: Recording, extractor: SignalFeatureExtractor) -> Recording:
    """Return `recording` without its tacho channel, in the physical units of `extractor`."""
    signals = recording.channels[: len(extractor.inputs)]
    converted = map(_convert_channel, signals, extractor.inputs, strict=True)
    return replace(recording, channels=tuple(converted), tacho=None)


def split_tacho(recording: Recording) -> tuple[Recording, tuple[Channel, ...]]:
    """Return `recording` without its tacho channel, and that channel if there is one."""
    tacho = tuple(channel for channel in recording.channels if channel.name == recording.tacho)
    if not tacho:
        return recording, ()
    signals = tuple(channel for channel in recording.channels if channel not in tacho)
    if not signals:
        raise UnusableSignalError(f"its only channel, {recording.tacho!r}, is the tacho.")
    return replace(recording, channels=signals, tacho=None), tacho


def is_speed_required(extractor: SignalFeatureExtractor) -> bool:
    """Return whether any step of `extractor` reads the shaft speed."""
    return any(step.requires_speed for spec in extractor.inputs for step in spec.steps)


def _analyze_without_speed(
    recording: Recording, extractor: SignalFeatureExtractor, spectra: bool
) -> Analysis:
    """Return an analysis with a confirmed speed, searched near that of training and anywhere."""
    candidates = [analyze_recording(recording, spectra=spectra)]
    if training_rpm := _get_training_rpm(extractor):
        nearby = analyze_recording(replace(recording, rpm=training_rpm), spectra=spectra)
        # Far from that speed, the narrower search may have found a multiple of the true one.
        if nearby.speed and abs(nearby.speed.rpm / training_rpm - 1) < _MAX_HINT_DEVIATION:
            candidates.append(nearby)
    confirmed = [item for item in candidates if item.speed and item.speed.confirmed]
    if not confirmed:
        if training_rpm and extractor.nominal_speed_tolerance and nearby.is_running:
            return nearby
        raise UnusableSignalError(
            candidates[0].reason
            if not candidates[0].is_running
            else "the shaft's speed is not given, and the vibration does not show it clearly. "
            "Give it with --rpm, or in an 'rpm' column."
        )
    # At a multiple or a fraction of the true speed, impacts match no part of the bearing.
    return min(
        confirmed, key=lambda item: any(finding.fault == "bearing" for finding in item.findings)
    )


def _get_training_rpm(extractor: SignalFeatureExtractor) -> float | None:
    """Return the speed of the training recordings, if they had only one."""
    min_rpm, max_rpm = extractor.rpm_range or (0.0, np.inf)
    return (min_rpm + max_rpm) / 2 if max_rpm <= min_rpm * (1 + STATED_SPEED_TOLERANCE) else None


def _get_tolerated_rpm(
    recording: Recording, speed: SpeedProfile | None, extractor: SignalFeatureExtractor
) -> float | None:
    """Return the nominal speed, if `speed` stays within ``extractor.nominal_speed_tolerance``."""
    nominal_rpm = recording.rpm or _get_training_rpm(extractor)
    if not (nominal_rpm and (tolerance := extractor.nominal_speed_tolerance)):
        return None
    extremes = (speed.min_rpm, speed.max_rpm) if speed else ()
    is_tolerated = all(abs(rpm / nominal_rpm - 1) <= tolerance for rpm in extremes)
    return nominal_rpm if is_tolerated else None


def _apply_speed(
    recording: Recording, speed: SpeedProfile | None, extractor: SignalFeatureExtractor
) -> Recording:
    """Return `recording` at the mean of `speed`. The steps correct a small error themselves."""
    if speed is None or speed.rpm <= 0:
        return recording
    if _is_varying(speed):
        return resample_to_constant_speed(recording, speed)
    nominal_rpm = recording.rpm or _get_training_rpm(extractor) or speed.rpm
    is_close = abs(speed.rpm / nominal_rpm - 1) <= STATED_SPEED_TOLERANCE
    return replace(recording, rpm=nominal_rpm if is_close else speed.rpm)


def _is_varying(speed: SpeedProfile) -> bool:
    return speed.max_rpm - speed.min_rpm > _MAX_STEADY_VARIATION * speed.rpm


def _find_finding_span(analysis: Analysis) -> tuple[float, float] | None:
    if not analysis.findings or not (finding := analysis.findings[0]).is_confirmed:
        return None
    is_confined = finding.end_s - finding.start_s < _MAX_SPAN_FRACTION * analysis.duration_s
    return (finding.start_s, finding.end_s) if is_confined else None


def _find_step_span(
    recording: Recording, extractor: SignalFeatureExtractor, speed: SpeedProfile | None
) -> tuple[float, float] | None:
    """Return the first span with a step in level, unless a change of speed could explain it."""
    if speed and speed.max_rpm - speed.min_rpm > _MAX_STEP_VARIATION * speed.rpm:
        return None
    for channel, spec in zip(recording.channels, extractor.inputs, strict=False):
        if spec.requires_waveform and (fractions := find_level_step(channel.samples)):
            duration_s = len(channel.samples) / (channel.rate_hz or 1.0)
            return fractions[0] * duration_s, fractions[1] * duration_s
    return None


def _add_span_findings(
    analysis: Analysis, recording: Recording, span_s: tuple[float, float]
) -> Analysis:
    """Return `analysis` with the findings that only `span_s` shows, where the rest hides them."""
    rpm = analysis.speed.rpm if analysis.speed else None
    local = analyze_recording(replace(crop_recording(recording, *span_s), rpm=rpm))
    findings = [replace(item, start_s=span_s[0], end_s=span_s[1]) for item in local.findings]
    if not findings:
        return analysis
    faults = {finding.fault for finding in findings}
    findings += [finding for finding in analysis.findings if finding.fault not in faults]
    analysis = replace(analysis, findings=tuple(findings))
    status, reason = summarize_findings(analysis, recording.machine_class)
    return replace(analysis, status=status, reason=reason)


def _extract_span(
    recording: Recording,
    extractor: SignalFeatureExtractor,
    span_s: tuple[float, float],
    speed: SpeedProfile | None,
) -> Floats | None:
    """Return the feature rows of `span_s`, or ``None`` if it is too short."""
    start_s, end_s = span_s
    if speed and _is_varying(speed) and is_speed_required(extractor):  # It was resampled.
        first, start, end = speed.get_revolutions([0, start_s, end_s]) * 60 / speed.rpm
        start_s, end_s = start - first, end - first
    with suppress(UnusableSignalError):
        return extractor.extract(crop_recording(recording, start_s, end_s), max_windows=32).values
    return None


def find_unit_conflict(physical_unit: str | None, spec: ChannelSpec) -> str | None:
    """Return why values in `physical_unit` cannot fill the input `spec`, or ``None``."""
    source, target = parse_physical_unit(physical_unit), parse_physical_unit(spec.physical_unit)
    if not (spec.steps and source and target) or source.quantity == target.quantity:
        return None
    # A voltage is the uncalibrated output of a sensor, so only its gain is unknown.
    is_uncalibrated = "voltage" in (source.quantity, target.quantity)
    if is_uncalibrated and all(step.is_gain_invariant for step in spec.steps):
        return None
    return (
        f"it measures {source.quantity} in {physical_unit}, but the model reads {target.quantity} "
        f"in {spec.physical_unit}. Select another channel, or correct its physical_unit."
    )


def _convert_channel(channel: Channel, spec: ChannelSpec) -> Channel:
    """Return `channel` in the physical unit of `spec`, if both units are known."""
    if conflict := find_unit_conflict(channel.physical_unit, spec):
        raise UnusableSignalError(f"channel {channel.name!r}: {conflict}")
    factor = get_conversion_factor(channel.physical_unit, spec.physical_unit)
    if factor is None or factor == 1:
        return channel
    samples = SampleView(channel.samples, 0, len(channel.samples), factor)
    return replace(channel, samples=samples, physical_unit=spec.physical_unit)
