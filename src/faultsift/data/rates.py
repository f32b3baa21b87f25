"""Comparison of sampling rates."""

import math

#: Relative difference up to which recordings share a rate and need no resampling.
RATE_TOLERANCE = 0.005


def is_same_rate(first_hz: float, second_hz: float, tolerance: float = RATE_TOLERANCE) -> bool:
    """Return whether two rates differ by at most `tolerance` times the higher one.

    >>> is_same_rate(12_000, 12_001), is_same_rate(12_000, 12_001, tolerance=1e-6)
    (True, False)
    """
    return math.isclose(first_hz, second_hz, rel_tol=tolerance)
