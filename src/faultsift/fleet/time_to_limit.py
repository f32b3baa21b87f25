"""The time until a unit's trends reach their limits."""

from collections.abc import Sequence
from typing import Any

from faultsift.fleet.baseline import get_speed_index, is_similar_speed
from faultsift.fleet.monitor import Monitor
from faultsift.fleet.observation import MEASURED_STATES, Observation
from faultsift.fleet.rules import Check
from faultsift.fleet.times import SECONDS_PER_HOUR
from faultsift.forecasting.trend import estimate_time_to_limit

#: The number of latest measurements that a trend is fitted to.
MAX_TREND_LENGTH = 200


def list_forecast_checks(monitor: Monitor) -> list[Check]:
    """Return the checks whose highest threshold is worth a forecast and not yet reached.

    Those are the stated limits and ISO zones, and the thresholds of rises that already warn.
    """
    return [
        tracker.latest
        for tracker in monitor.list_current_trackers()
        if (tracker.latest.basis in ("limit", "iso") or tracker.level == 1)
        and tracker.latest.value is not None
        and tracker.latest.value < _get_limit(tracker.latest)
    ]


def find_nearest_limit(
    monitor: Monitor, checks: Sequence[Check], observations: Sequence[Observation]
) -> dict[str, Any] | None:
    """Return the limit that is expected to be reached first, or ``None`` if none is.

    Only the `observations` at about the current speed are used.
    """
    speed_index = monitor.evaluator.speed_index
    comparable = [
        item for item in observations if is_similar_speed(get_speed_index(item.rpm), speed_index)
    ]
    has_dates = bool(monitor.time and monitor.time.is_date)
    times = [item.time.number / (SECONDS_PER_HOUR if has_dates else 1) for item in comparable]
    estimates: list[dict[str, Any]] = []
    for check in checks:
        values = [_get_value(monitor, check, observation) for observation in comparable]
        estimate = estimate_time_to_limit(times, values, _get_limit(check))
        if estimate.expected is not None:
            estimates.append(
                {
                    "channel": check.channel or None,
                    "indicator": check.indicator,
                    "limit": _get_limit(check),
                    "physical_unit": check.physical_unit,
                    "expected": estimate.expected,
                    "earliest": estimate.earliest,
                    "latest": estimate.latest,
                    "time_unit": "hours" if has_dates else None,
                }
            )
    return min(estimates, key=lambda estimate: estimate["expected"], default=None)


def _get_limit(check: Check) -> float:
    warning, alarm = check.thresholds
    return alarm or (check.basis == "limit" and warning) or 0.0


def _get_value(monitor: Monitor, check: Check, observation: Observation) -> float:
    value = None
    if check.indicator == "novelty":
        value = (observation.verdict or {}).get("novelty")
    elif (channel := observation.channels.get(check.channel)) and channel[
        "state"
    ] in MEASURED_STATES:
        value = monitor.evaluator.convert_indicators(check.channel, channel).get(check.indicator)
    return float("nan") if value is None else value
