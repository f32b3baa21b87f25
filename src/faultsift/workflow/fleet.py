"""The ``fleet`` commands, except ``add``: queries and changes of a fleet database."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeIs

import faultsift
from faultsift.errors import InputError
from faultsift.files import PathLike, check_outputs
from faultsift.fleet.database import FleetDatabase
from faultsift.fleet.observation import Observation
from faultsift.fleet.records import Alarm, HistoryEntry, Repair, Unit, UnitStatus

#: An SQLite file, an SQLAlchemy URL, or an open database.
type Database = FleetDatabase | PathLike


@contextmanager
def open_database(database: Database, *, create: bool = False) -> Iterator[FleetDatabase]:
    """Yield `database` opened, and close it afterwards unless the caller opened it."""
    if isinstance(database, FleetDatabase):
        yield database
    else:
        with FleetDatabase(database, create=create) as opened:
            yield opened


def get_fleet_status(
    database: Database,
    *,
    unit: str | None = None,
    rul_model: faultsift.RulModel | PathLike | None = None,
    report: PathLike | None = None,
) -> list[UnitStatus]:
    """Return the status of each unit, worst first.

    Parameters
    ----------
    database : path, URL or FleetDatabase
    unit : str, optional
        The only unit to return.
    rul_model : RulModel or path, optional
        A model of remaining useful life that was trained on recordings. It fills `rul`.
    report : path, optional
        The path of the HTML report.
    """
    with open_database(database) as fleet:
        input_paths = [path for path in (fleet.path, rul_model) if _is_path(path)]
        check_outputs([report], input_paths)
        statuses = fleet.get_status(unit)
        if rul_model is not None:
            from faultsift.prognostics.model_file import load_rul_model

            model: Any = load_rul_model(rul_model) if _is_path(rul_model) else rul_model
            statuses = [
                replace(
                    item, rul=_estimate_rul(model, item.unit, fleet.get_observations(item.unit))
                )
                for item in statuses
            ]
        if report is not None:
            from faultsift.report.fleet import render_fleet_report

            render_fleet_report(fleet, statuses).save(report)
    return statuses


def get_fleet_history(database: Database, unit: str) -> list[HistoryEntry]:
    """Return the measurements of `unit`, oldest first, each with the state that it led to."""
    with open_database(database) as fleet:
        return fleet.get_history(unit)


def get_fleet_alarms(
    database: Database, unit: str | None = None, *, include_cleared: bool = False
) -> list[Alarm]:
    """Return the open alarms of `unit` or of the whole fleet, newest first."""
    with open_database(database) as fleet:
        return fleet.get_alarms(unit, open_only=not include_cleared)


def get_fleet_units(database: Database) -> list[Unit]:
    """Return each unit with its facts and limits."""
    with open_database(database) as fleet:
        return fleet.get_units()


def set_unit_facts(database: Database, unit: str, **facts: Any) -> Unit:
    """State the facts of `unit`, which apply to each recording added later that lacks them.

    They are `rpm`, `bearing`, `machine_class`, `physical_unit`, `rate`, `tacho`,
    `pulses_per_revolution` and `description`. An empty string removes one.
    """
    with open_database(database, create=True) as fleet:
        return fleet.set_facts(unit, **facts)


def set_unit_limit(
    database: Database,
    unit: str,
    indicator: str,
    *,
    warning: float | None = None,
    alarm: float | None = None,
    channel: str | None = None,
    remove: bool = False,
) -> Unit:
    """Set or `remove` the upper limits of an indicator, for one `channel` or for all."""
    if remove == (warning is not None or alarm is not None):
        raise InputError("Give --warning, --alarm or both to set a limit, or only --remove.")
    with open_database(database) as fleet:
        return fleet.set_limit(unit, indicator, warning=warning, alarm=alarm, channel=channel)


def acknowledge_alarms(
    database: Database, unit: str, *, alarm_id: int | None = None, note: str = ""
) -> list[Alarm]:
    """Acknowledge every open alarm of `unit`, or one, and return those that changed."""
    with open_database(database) as fleet:
        return fleet.acknowledge_alarms(unit, alarm_id, note)


def record_repair(
    database: Database, unit: str, *, time: object = None, note: str = "", remove: bool = False
) -> Repair:
    """Clear the alarms of `unit` and start a new baseline after `time`.

    The default `time` is that of the unit's latest measurement. With `remove`, the repair at
    `time`, by default the latest, is deleted instead.
    """
    with open_database(database) as fleet:
        return fleet.record_repair(unit, time, note, remove=remove)


def record_correction(
    database: Database, measurement_id: int, label: str, *, note: str = ""
) -> HistoryEntry:
    """Record the true label of a measurement. A verdict that it contradicts raises no alarm."""
    with open_database(database) as fleet:
        return fleet.record_correction(measurement_id, label, note)


def remove_measurements(database: Database, measurement_ids: Sequence[int]) -> int:
    """Delete measurements, such as those added to the wrong unit, and return their number."""
    with open_database(database) as fleet:
        return fleet.remove_measurements(measurement_ids)


def _is_path(value: object) -> TypeIs[PathLike]:
    return isinstance(value, str | os.PathLike)


def _estimate_rul(
    model: faultsift.RulModel, unit: str, observations: Sequence[Observation]
) -> dict[str, Any] | None:
    """Return the model's estimate, or ``None`` for a unit with no levels since its repair."""
    import numpy as np

    if not (observations := [item for item in observations if item.get_indicators()]):
        return None
    rows = [observation.get_indicators() for observation in observations]
    times = np.array([item.time.number for item in observations])
    if observations[0].time.is_date:
        times = (times * 1e6).round().astype("datetime64[us]")
    names = dict.fromkeys(name for row in rows for name in row)
    indicators = {name: np.array([row.get(name) for row in rows], dtype=float) for name in names}
    try:
        estimate = model.predict_history(times, indicators, unit=unit)
    except InputError as error:
        return {
            **dict.fromkeys(("rul", "lower", "upper")),
            "status": "refused",
            "reason": str(error),
        }
    return estimate.to_dict() | {"time_unit": model.time_unit, "horizon": model.horizon}
