"""Evaluation of a unit's stored history from its start: alarms, states and trends."""

from collections import deque
from collections.abc import Iterator

import sqlalchemy as sa

from faultsift.fleet import queries, schema
from faultsift.fleet.facts import combine_facts
from faultsift.fleet.monitor import Episode, Monitor
from faultsift.fleet.queries import Row, StoredMeasurement
from faultsift.fleet.records import HistoryEntry, Limit, Trend
from faultsift.fleet.rules import Check, Criteria
from faultsift.fleet.times import TimeValue


class Replay:
    """Feeds a unit's measurements and repairs to a monitor, in time order.

    With `monitor`, it continues after that monitor's latest measurement.
    """

    def __init__(
        self, connection: sa.Connection, unit: Row, monitor: Monitor | None = None
    ) -> None:
        self.monitor = monitor or Monitor()
        self.cleared_episodes: list[Episode] = []
        machine_class = combine_facts(unit.facts, unit.remembered_facts).get("machine_class")
        self._criteria = Criteria([Limit(**limit) for limit in unit.limits], machine_class)
        self._connection = connection
        self._conditions = [schema.measurements.c.unit_id == unit.id]
        self._repair_times: deque[TimeValue] = deque()
        if monitor is None:
            repairs = queries.list_repairs(connection, unit.id)
            self._repair_times.extend(TimeValue(repair.time, repair.date) for repair in repairs)
        elif start := monitor.latest_event_time:
            self._conditions.append(schema.measurements.c.time > start.number)

    def __iter__(self) -> Iterator[tuple[StoredMeasurement, list[Check]]]:
        query = queries.select_measurements(*self._conditions)
        for stored in queries.load_measurements(self._connection, query):
            while self._repair_times and self._repair_times[0].number < stored.row.time:
                self._apply_repair()
            checks, cleared = self.monitor.update(stored.to_observation(), self._criteria)
            self.cleared_episodes += cleared
            yield stored, checks
        while self._repair_times:
            self._apply_repair()

    def _apply_repair(self) -> None:
        time = self._repair_times.popleft()
        for episode in self.monitor.list_open_episodes():
            episode.cleared = time
            self.cleared_episodes.append(episode)
        self.monitor = Monitor(repair_time=time)


def compute_history(connection: sa.Connection, unit: Row) -> list[HistoryEntry]:
    """Return each measurement of `unit` with the state that it led to."""
    replay = Replay(connection, unit)
    return [stored.to_entry(replay.monitor.get_state()) for stored, _ in replay]


def compute_trends(connection: sa.Connection, unit: Row) -> list[Trend]:
    """Return the trend of each checked indicator, those with an alarm first."""
    replay = Replay(connection, unit)
    trends: dict[tuple[str, str], Trend] = {}
    for stored, checks in replay:
        time = TimeValue(stored.row.time, stored.row.date).to_time()
        updated = set()
        for check in checks:
            if check.value is None:
                continue
            key = (check.channel, check.indicator)
            trend = trends.get(key) or trends.setdefault(key, Trend(*key, check.physical_unit))
            if key not in updated:
                updated.add(key)
                trend.times.append(time)
                trend.values.append(check.value)
                for series in (trend.baseline, trend.warning, trend.alarm):
                    series.append(None)
            bounds = (check.baseline, *check.thresholds)
            for series, bound in zip(
                (trend.baseline, trend.warning, trend.alarm), bounds, strict=True
            ):
                if bound is not None:
                    series[-1] = min(bound, series[-1] or bound)
    ranked = [
        (item.latest.channel, item.latest.indicator) for item in replay.monitor.rank_trackers()
    ]
    return [trends[key] for key in dict.fromkeys([*ranked, *trends]) if key in trends]
