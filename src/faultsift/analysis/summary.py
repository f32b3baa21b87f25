"""The overall status of an analysis, its reason and the checks that were skipped."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from faultsift.analysis.bearing import get_defect_orders
from faultsift.analysis.gear import SIDEBAND_ORDERS
from faultsift.analysis.measurement import (
    MIN_REVOLUTIONS,
    MIN_VELOCITY_DURATION_S,
    MIN_VELOCITY_RATE_HZ,
)
from faultsift.analysis.results import Analysis, Finding, SkippedCheck, Status
from faultsift.analysis.severity import grade_velocity
from faultsift.data import FaultOrders, Recording, SpeedProfile
from faultsift.data.machine_class import ZONE_BOUNDARIES_MM_S
from faultsift.data.units import parse_physical_unit
from faultsift.text import format_list

#: Bearing impacts excite resonances, which a lower sampling rate does not reach.
MIN_BEARING_RATE_HZ = 2000.0


def rank_finding(finding: Finding) -> tuple[float, ...]:
    """Return a key by which more severe findings are larger."""
    # Amplitudes of different spectra are not comparable, so envelope findings come first.
    return finding.is_confirmed, finding.spectrum == "envelope", finding.amplitude, finding.level_db


def format_speed(speed: SpeedProfile | None, *, with_mean: bool = True) -> str:
    """Return a phrase for a speed, with its range and source."""
    if speed is None:
        return "not known"
    sources = {"tacho": "from the tachometer", "vibration": "measured from the vibration"}
    stated_speed_text = (
        "as stated, confirmed by a bearing order" if speed.confirmed else "as stated, unconfirmed"
    )
    parts = [f"{speed.rpm:,.0f} rpm"] if with_mean else []
    if not speed.is_constant:
        parts.append(f"varying from {speed.min_rpm:,.0f} to {speed.max_rpm:,.0f}")
    return ", ".join([*parts, sources.get(speed.source, stated_speed_text)])


def count_skipped_reasons(analyses: Sequence[Analysis]) -> list[str]:
    """Return one line for each reason for skipping checks, with its number of recordings."""
    counts: Counter[str] = Counter()
    for analysis in analyses:
        checks = defaultdict(list)
        for skipped in analysis.skipped_checks:
            checks[skipped.reason].append(skipped.check)
        counts.update(f"{', '.join(names)}: {reason}" for reason, names in checks.items())
    return [
        line if count == len(analyses) else f"{line} ({count} of {len(analyses)} recordings)"
        for line, count in counts.most_common()
    ]


def summarize_findings(analysis: Analysis, machine_class: str | None) -> tuple[Status, str]:
    """Return the status and its reason."""
    if not analysis.is_running:
        names = defaultdict(list)
        for channel in analysis.channels:
            names[channel.reason].append(repr(channel.name))
        sentences = [
            f"{'Each of' if len(group) > 1 else 'Channel'} {format_list(group)}: {reason}."
            for reason, group in list(names.items())[:3]
        ]
        return "refused", " ".join(sentences) or "There is no channel other than the tacho."
    if analysis.findings:
        finding = analysis.findings[0]
        reason = f"{finding.confidence.capitalize()}: {finding.description}"
        if len(analysis.channels) > 1:
            reason += f", on channel {finding.channel!r}"
        reason += analysis.format_span(finding)
        others = dict.fromkeys(
            item.fault for item in analysis.findings if item.fault != finding.fault
        )
        reason += f". Also: {format_list(others)}." if others else "."
        return ("fault" if finding.is_confirmed else "suspected"), reason
    velocity = analysis.velocity_rms_mm_s
    if velocity is not None and grade_velocity(velocity, machine_class) == "confirmed":
        zone = f" (zone {analysis.iso_zone})" if analysis.iso_zone else ""
        return (
            "suspected",
            f"The velocity of {velocity:.3g} mm/s RMS{zone} is high, with no cause found.",
        )
    skipped = {item.check for item in analysis.skipped_checks}
    if {"bearing", "shaft", "velocity"} <= skipped:
        return "refused", f"No check is possible. {analysis.skipped_checks[0].reason}"
    missing = [check for check in ("bearing", "shaft") if check in skipped]
    if missing:
        return "normal", f"No fault found, but {' and '.join(missing)} checks were skipped."
    caveats = []
    if not (analysis.speed and analysis.speed.confirmed):
        caveats.append("the stated speed could not be confirmed")
    if "velocity" in skipped:
        caveats.append("the severity of shaft vibration was not assessed")
    return "normal", f"No fault found; {' and '.join(caveats)}." if caveats else "No fault found."


def list_skipped_checks(
    analysis: Analysis, recording: Recording, revolution_count: float
) -> list[SkippedCheck]:
    """Return each check that was not made, with the fact that it needs."""
    if not analysis.is_running:
        return []
    reasons = _list_rotation_reasons(analysis, recording, revolution_count)
    running = [item for item in analysis.channels if item.state == "running"]
    units = [parse_physical_unit(item.physical_unit) for item in running]
    if not any(unit and unit.derivative_order is not None for unit in units):
        reasons["velocity"] = (
            "Velocity and the severity of shaft faults need a physical_unit such as g or mm/s."
        )
    elif analysis.velocity_rms_mm_s is None:
        reasons["velocity"] = (
            f"Velocity up to 1000 Hz needs a rate of {MIN_VELOCITY_RATE_HZ:g} Hz and "
            f"{MIN_VELOCITY_DURATION_S:.1f} s of signal."
        )
    if recording.machine_class is None:
        classes = format_list(ZONE_BOUNDARIES_MM_S)
        reasons["iso-zone"] = f"The ISO 20816-3 zone needs a machine_class: {classes}."
    elif analysis.velocity_rms_mm_s is None:
        reasons["iso-zone"] = "The ISO 20816-3 zone needs the velocity."
    return [SkippedCheck(check, reason) for check, reason in reasons.items()] + [
        SkippedCheck("channel", f"Channel {item.name!r} was not analysed: {item.reason}.")
        for item in analysis.channels
        if item.state != "running"
    ]


def _list_rotation_reasons(
    analysis: Analysis, recording: Recording, revolution_count: float
) -> dict[str, str]:
    speed, orders = analysis.speed, recording.orders or FaultOrders()
    if revolution_count < MIN_REVOLUTIONS:
        reason = f"Needs {MIN_REVOLUTIONS} revolutions without a gap"
        reason += f", and the recording has {revolution_count:.1f}." if speed else "."
        return dict.fromkeys(("speed", "bearing", "shaft", "gear"), reason)
    reasons = {}
    if speed is None:
        reason = "Needs the speed, which the vibration does not show clearly. Give rpm or tacho."
        reasons = dict.fromkeys(("speed", "bearing-parts", "shaft", "gear"), reason)
    elif not speed.confirmed:
        reasons["speed"] = (
            "The vibration shows no clear shaft harmonics, so rpm was used as stated."
        )
    running = {item.name for item in analysis.channels if item.state == "running"}
    rate_hz = max(item.rate_hz or 0 for item in recording.channels if item.name in running)
    if rate_hz < MIN_BEARING_RATE_HZ:
        reasons["bearing"] = (
            f"Bearing impacts need a rate of {MIN_BEARING_RATE_HZ:g} Hz, got {rate_hz:g} Hz."
        )
    if not get_defect_orders(orders):
        reasons["bearing-parts"] = "Naming the damaged part needs the bearing's number or geometry."
    if not orders.mesh:
        reasons["gear"] = "The gear mesh check needs teeth, if there is a gear on the shaft."
    elif speed and (top_hz := (orders.mesh + SIDEBAND_ORDERS[-1]) * speed.rpm / 60) >= rate_hz / 2:
        reasons["gear"] = f"The gear mesh check needs a rate above {2 * top_hz:.0f} Hz."
    return reasons
