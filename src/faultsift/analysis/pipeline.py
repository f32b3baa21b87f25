"""The analysis of one recording: its speed, each channel's checks and the overall result."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import call
from typing import Any

from faultsift.analysis.bearing import get_defect_orders
from faultsift.analysis.checks import run_checks
from faultsift.analysis.harmonic_search import MULTIPLICITY_PENALTY_DB
from faultsift.analysis.levels import LevelAccumulator
from faultsift.analysis.measurement import Measurement
from faultsift.analysis.results import (
    Analysis,
    ChannelAnalysis,
    ChannelSpectra,
    ChannelState,
    Finding,
    SkippedCheck,
)
from faultsift.analysis.severity import get_iso_zone
from faultsift.analysis.state import STATE_REASONS, find_channel_problem
from faultsift.analysis.summary import list_skipped_checks, rank_finding, summarize_findings
from faultsift.data import Channel, FaultOrders, Recording
from faultsift.data.speed import SpeedProfile
from faultsift.errors import UnusableSignalError
from faultsift.signal.segments import iter_segments, join_speeds, map_channels

#: The highest order of the envelope spectrum: at least, and with no bearing known.
_MIN_MAX_ORDER, _DEFAULT_MAX_ORDER = 20.0, 30.0
#: A confirmed defect this close to its nominal order confirms a stated speed.
_SPEED_CONFIRMATION_TOLERANCE = 0.02


def analyze_recording(recording: Recording, *, spectra: bool = False) -> Analysis:
    """Return the speed, findings and severity of one recording.

    Parameters
    ----------
    recording : Recording
        Its `rpm`, `orders`, `tacho`, `machine_class` and physical units each enable more checks.
    spectra : bool
        Whether to compute each channel's curves for plots as well.

    Returns
    -------
    Analysis
        With the status ``refused`` if no channel shows a running machine.
    """
    orders = recording.orders or FaultOrders()
    defect_orders = get_defect_orders(orders)
    tacho_speed, skipped = _measure_tacho(recording)
    max_rpm = tacho_speed.max_rpm if tacho_speed else recording.rpm
    channels = {
        channel: _ChannelAccumulator(channel, max_rpm, spectra)
        for channel in recording.channels
        if channel.name != recording.tacho
    }
    readable = [channel for channel, accumulator in channels.items() if accumulator.is_readable]
    max_order = _DEFAULT_MAX_ORDER
    if defect_orders:
        max_order = max(3 * max(defect_orders.values()) + 1, _MIN_MAX_ORDER)
    speeds, max_revolutions = [], 0.0
    segments = iter_segments(readable, recording.rpm, max_order, tacho_speed, orders)
    sample_count = sum(len(channel.samples) for channel in readable)
    next_segment = next(segments, None)
    while segment := next_segment:
        measurements = [
            Measurement(segment, part, orders, recording.machine_class) for part in segment.channels
        ]
        max_revolutions = max(max_revolutions, *(item.revolution_count for item in measurements))
        # Measuring the speed of the next segment takes about as long as the checks of this one.
        tasks: list[Callable[[], Any]] = [partial(next, segments, None)]
        tasks += [partial(channels[item.part.channel].add, item) for item in measurements]
        next_segment, *running_flags = map_channels(call, tasks, sample_count)
        if segment.speed and any(running_flags):
            speeds.append((segment.start_s, segment.speed))

    results = [item.get_result(recording.machine_class) for item in channels.values()]
    findings = [finding for item in channels.values() for finding in item.findings.values()]
    findings.sort(key=rank_finding, reverse=True)
    durations_s = [len(item.samples) / item.rate_hz for item in channels if item.rate_hz]
    duration_s = max(durations_s, default=0.0)
    speed = tacho_speed or (join_speeds(speeds) if speeds else None)
    if speed is None and recording.rpm:
        speed = SpeedProfile.from_rpm(recording.rpm, duration_s or 1.0)
    if speed and not speed.confirmed and _confirms_speed(findings, defect_orders):
        speed = replace(speed, confirmed=True)
    velocities = [item.velocity_rms_mm_s for item in results if item.state == "running"]
    velocity = max((value for value in velocities if value is not None), default=None)
    analysis = Analysis(
        file=recording.name,
        unit=recording.unit,
        time=recording.time,
        status="normal",
        reason="",
        speed=speed,
        findings=tuple(findings),
        velocity_rms_mm_s=velocity,
        iso_zone=get_iso_zone(velocity, recording.machine_class),
        duration_s=duration_s,
        channels=tuple(results),
        warnings=tuple(map(str, recording.problems)),
    )
    skipped += list_skipped_checks(analysis, recording, max_revolutions)
    analysis = replace(analysis, skipped_checks=tuple(skipped))
    status, reason = summarize_findings(analysis, recording.machine_class)
    return replace(analysis, status=status, reason=reason)


class _ChannelAccumulator:
    """Merges the states, levels and findings of one channel's segments."""

    def __init__(self, channel: Channel, max_rpm: float | None, with_spectra: bool) -> None:
        self.findings: dict[str, Finding] = {}
        self._channel = channel
        self._with_spectra = with_spectra
        self._problem = find_channel_problem(channel, max_rpm)
        self._levels = LevelAccumulator()
        self._states: Counter[ChannelState] = Counter()
        self._spectra: ChannelSpectra | None = None
        self._spectra_rank: tuple[float, ...] = ()

    @property
    def is_readable(self) -> bool:
        """Whether levels can be measured, which they can for a clipped channel too."""
        return self._problem is None or self._problem.is_measurable

    def add(self, measurement: Measurement) -> bool:
        """Analyse one segment, and return whether it shows a running machine."""
        self._levels.add(measurement)
        penalty_db = MULTIPLICITY_PENALTY_DB * math.log2(measurement.segment.total_count)
        state, findings = ("unusable", []) if self._problem else run_checks(measurement, penalty_db)
        self._states[state] += 1
        for finding in findings:
            self.findings[finding.fault] = _merge_findings(
                self.findings.get(finding.fault), finding
            )
        rank = (state == "running", *max(map(rank_finding, findings), default=()))
        if self._with_spectra and rank > self._spectra_rank:
            from faultsift.analysis.plot_data import compute_channel_spectra

            self._spectra, self._spectra_rank = compute_channel_spectra(measurement, findings), rank
        return state == "running"

    def get_result(self, machine_class: str | None) -> ChannelAnalysis:
        state: ChannelState
        if self._problem:
            state, reason = self._problem.state, self._problem.reason
        elif not self._states:
            state, reason = "unusable", "no part between its time discontinuities is long enough"
        else:
            state = "running" if self._states["running"] else self._states.most_common(1)[0][0]
            reason = STATE_REASONS.get(state, "")
        levels = self._levels.get_levels()
        return ChannelAnalysis(
            name=self._channel.name,
            physical_unit=self._channel.physical_unit,
            state=state,
            reason=reason or None,
            iso_zone=get_iso_zone(levels.get("velocity_rms_mm_s"), machine_class),
            spectra=self._spectra,
            **levels,
        )


def _merge_findings(previous: Finding | None, current: Finding) -> Finding:
    """Return the more severe of two findings of one fault, over the span that supports it."""
    if previous is None:
        return current
    best = max(previous, current, key=rank_finding)
    if previous.confidence != current.confidence:
        return best
    start_s, end_s = min(previous.start_s, current.start_s), max(previous.end_s, current.end_s)
    return replace(best, start_s=start_s, end_s=end_s)


def _measure_tacho(recording: Recording) -> tuple[SpeedProfile | None, list[SkippedCheck]]:
    """Return the tachometer's speed, or the reason why it is not used."""
    channel = next((item for item in recording.channels if item.name == recording.tacho), None)
    if channel is None:
        return None, []
    from faultsift.signal.tachometer import measure_tacho_speed

    try:
        speed = measure_tacho_speed(channel, recording.pulses_per_revolution)
    except UnusableSignalError as error:
        return None, [SkippedCheck("tacho", str(error))]
    ratio = speed.rpm / recording.rpm if recording.rpm else 1.0
    if ratio > 1.8:
        reason = (
            f"The tacho channel gives {speed.rpm:.0f} rpm, {ratio:.1f} times the stated speed. "
            f"Check pulses_per_revolution, which is {recording.pulses_per_revolution:g}."
        )
        return None, [SkippedCheck("tacho", reason)]
    return speed, []


def _confirms_speed(findings: Sequence[Finding], defect_orders: Mapping[str, float]) -> bool:
    return any(
        abs(finding.order / defect_orders[finding.fault] - 1) < _SPEED_CONFIRMATION_TOLERANCE
        for finding in findings
        if finding.is_confirmed and finding.order and finding.fault in defect_orders
    )
