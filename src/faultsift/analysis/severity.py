"""Severity by vibration velocity, with the zone boundaries of ISO 20816-3."""

from bisect import bisect_right

from faultsift.analysis.results import Confidence
from faultsift.data.machine_class import ZONE_BOUNDARIES_MM_S

VELOCITY_UNIT = "mm/s RMS"
MAX_VELOCITY_HZ = 1000.0
#: Without a machine class: the B/C boundary of the two intermediate classes.
_DEFAULT_LIMIT_MM_S = 4.5
#: The fraction of the B/C boundary from which a shaft fault is suspected: the upper part of zone B.
_SUSPECTED_FRACTION = 0.625


def get_min_velocity_hz(shaft_hz: float | None) -> float:
    """Return the lower edge of the velocity band, which is 2 Hz below 600 rpm."""
    # A measured speed of nominally 600 rpm must not switch between the two bands.
    return 2.0 if shaft_hz and shaft_hz < 10.5 else 10.0


def get_iso_zone(velocity_mm_s: float | None, machine_class: str | None) -> str | None:
    """Return the zone of an RMS velocity, from ``A`` (new) to ``D`` (damaging).

    >>> get_iso_zone(3.0, "group2-rigid"), get_iso_zone(3.0, "group1-flexible")
    ('C', 'A')
    """
    if velocity_mm_s is None or machine_class is None:
        return None
    return "ABCD"[bisect_right(ZONE_BOUNDARIES_MM_S[machine_class], velocity_mm_s)]


def grade_velocity(velocity_mm_s: float, machine_class: str | None) -> Confidence | None:
    """Return how firmly an RMS velocity indicates a fault: ``confirmed`` from zone C."""
    limit_mm_s = ZONE_BOUNDARIES_MM_S[machine_class][1] if machine_class else _DEFAULT_LIMIT_MM_S
    if velocity_mm_s >= limit_mm_s:
        return "confirmed"
    return "suspected" if velocity_mm_s >= _SUSPECTED_FRACTION * limit_mm_s else None
