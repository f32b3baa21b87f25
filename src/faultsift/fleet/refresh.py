"""The update of what is derived from a unit's measurements: its monitor, alarms and status."""

import math
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from faultsift.fleet import queries, schema
from faultsift.fleet.monitor import MONITOR_VERSION, Episode, Monitor
from faultsift.fleet.queries import Row
from faultsift.fleet.replay import Replay
from faultsift.fleet.text import sanitize_document
from faultsift.fleet.time_to_limit import MAX_TREND_LENGTH, find_nearest_limit, list_forecast_checks

_MONITOR_ADAPTER = TypeAdapter(Monitor)
_alarms, _measurements = schema.alarms.c, schema.measurements.c


def refresh_unit(connection: sa.Connection, unit_id: int, earliest_time: float = -math.inf) -> None:
    """Bring a unit up to date after a change at `earliest_time` or later.

    The stored monitor continues if the change is later than all that it has seen. Otherwise the
    whole history is evaluated again.
    """
    unit = connection.execute(schema.units.select().where(schema.units.c.id == unit_id)).one()
    monitor = _load_monitor(connection, unit_id, earliest_time)
    replay = Replay(connection, unit, monitor)
    count = sum(1 for _ in replay) + (unit.status["measurement_count"] if monitor else 0)
    episodes = [*replay.cleared_episodes, *replay.monitor.list_open_episodes()]
    _store_alarms(connection, unit_id, episodes, open_only=monitor is not None)
    status = _compute_status(connection, unit_id, replay.monitor) | {"measurement_count": count}
    update = schema.units.update().where(schema.units.c.id == unit_id)
    connection.execute(update.values(status=sanitize_document(status)))
    state = _MONITOR_ADAPTER.dump_json(replay.monitor, exclude_defaults=True).decode()
    connection.execute(schema.monitors.delete().where(schema.monitors.c.unit_id == unit_id))
    connection.execute(
        schema.monitors.insert(), {"unit_id": unit_id, "version": MONITOR_VERSION, "state": state}
    )


def _load_monitor(connection: sa.Connection, unit_id: int, earliest_time: float) -> Monitor | None:
    """Return the stored monitor if measurements from `earliest_time` can be appended to it."""
    columns = schema.monitors.c
    query = sa.select(columns.state).where(
        columns.unit_id == unit_id, columns.version == MONITOR_VERSION
    )
    if earliest_time == -math.inf or (state := connection.scalar(query)) is None:
        return None
    monitor = _MONITOR_ADAPTER.validate_json(state)
    latest_time = monitor.latest_event_time
    return monitor if latest_time is None or latest_time.number < earliest_time else None


def _compute_status(connection: sa.Connection, unit_id: int, monitor: Monitor) -> dict[str, Any]:
    checks = list_forecast_checks(monitor)
    query = queries.select_measurements(_measurements.unit_id == unit_id, descending=True)
    recent = list(
        queries.load_measurements(connection, query.limit(MAX_TREND_LENGTH if checks else 1))
    )
    start = monitor.repair_time.number if monitor.repair_time else -math.inf
    observations = [stored.to_observation() for stored in recent if stored.row.time > start]
    return monitor.summarize() | {
        "time": [recent[0].row.time, recent[0].row.date] if recent else None,
        "time_to_limit": find_nearest_limit(monitor, checks, observations) if checks else None,
        # Kept to recognise vibration that one unit transmits to another.
        "file": recent[0].row.file if recent else None,
        "findings": observations[0].findings if observations else [],
    }


def _store_alarms(
    connection: sa.Connection, unit_id: int, episodes: Sequence[Episode], *, open_only: bool
) -> None:
    """Make the stored alarms, or only the open ones, equal to `episodes`.

    An alarm that overlaps an episode keeps its id and its acknowledgement. An acknowledged alarm
    that the history no longer implies, as after a change of limits, is kept and cleared.
    """
    query = schema.alarms.select().where(_alarms.unit_id == unit_id).order_by("raised_time")
    rows = list(
        connection.execute(query.where(_alarms.cleared_time.is_(None)) if open_only else query)
    )
    for episode in sorted(episodes, key=lambda item: item.raised.number):
        values = {
            **{name: getattr(episode, name) for name in ("level", "channel", "indicator", "basis")},
            "reason": episode.reason,
            "raised_time": episode.raised.number,
            "raised_date": episode.raised.iso_date,
            "cleared_time": episode.cleared and episode.cleared.number,
            "cleared_date": episode.cleared and episode.cleared.iso_date,
        }
        if (row := next((row for row in rows if _is_same_alarm(row, episode)), None)) is None:
            connection.execute(schema.alarms.insert(), values | {"unit_id": unit_id, "note": ""})
            continue
        rows.remove(row)
        if any(getattr(row, name) != value for name, value in values.items()):
            connection.execute(schema.alarms.update().where(_alarms.id == row.id), values)
    for row in rows:
        if row.acknowledged_at is None:
            connection.execute(schema.alarms.delete().where(_alarms.id == row.id))
        elif row.cleared_time is None:
            cleared = {"cleared_time": row.raised_time, "cleared_date": row.raised_date}
            connection.execute(schema.alarms.update().where(_alarms.id == row.id), cleared)


def _is_same_alarm(row: Row, episode: Episode) -> bool:
    subject = (episode.level, episode.channel, episode.indicator, episode.basis)
    return (
        (row.level, row.channel, row.indicator, row.basis) == subject
        and (row.cleared_time is None or episode.raised.number < row.cleared_time)
        and (episode.cleared is None or row.raised_time <= episode.cleared.number)
    )
