"""The forecasts of a unit's status as text, for the command line and the report."""

from faultsift.fleet.records import UnitStatus
from faultsift.fleet.rules import get_indicator_label

_HOURS_PER_DAY = 24


def format_duration(duration: float, time_unit: str | None) -> str:
    """Format a duration with 2 significant digits, in days from 3 days up.

    >>> format_duration(5.04, "hours"), format_duration(300, "hours"), format_duration(1234, None)
    ('5 h', '12 days', '1,200')
    """
    suffix = ""
    if time_unit == "hours":
        is_long = duration >= 3 * _HOURS_PER_DAY
        duration, suffix = (duration / _HOURS_PER_DAY, " days") if is_long else (duration, " h")
    return f"{float(f'{duration:.2g}'):,.10g}{suffix}"


def describe_time_to_limit(status: UnitStatus) -> str | None:
    """Return when the unit's nearest limit is expected to be reached."""
    if (estimate := status.time_to_limit) is None:
        return None
    limit = f"{estimate['limit']:.3g} {estimate['physical_unit'] or ''}".rstrip()
    subject = f"{get_indicator_label(estimate['indicator'])} at {limit}"
    if not estimate["expected"]:
        return f"{subject} about now"
    expected, earliest, latest = (
        None if estimate[key] is None else format_duration(estimate[key], estimate["time_unit"])
        for key in ("expected", "earliest", "latest")
    )
    interval = f"{earliest} to {latest}" if latest else f"{earliest} or later"
    return f"{subject} in {expected} ({interval})"


def describe_rul(status: UnitStatus) -> str | None:
    """Return the unit's remaining useful life with its interval."""
    if (estimate := status.rul) is None:
        return None
    if estimate["rul"] is None:
        return estimate["reason"]
    rul, lower, upper = (
        format_duration(estimate[key], estimate["time_unit"]) for key in ("rul", "lower", "upper")
    )
    is_capped = estimate["horizon"] is not None and estimate["rul"] >= estimate["horizon"]
    text = f"{'at least ' * is_capped}{rul} ({lower} to {upper})"
    return text if estimate["status"] == "ok" else f"{text}; {estimate['reason']}"
