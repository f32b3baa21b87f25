"""``faultsift fleet`` and its subcommands."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option, Typer

import faultsift
from faultsift.cli import options as o
from faultsift.cli.output import print_json, print_list, print_table, print_text, show_progress_bars
from faultsift.text import format_count, format_list

if TYPE_CHECKING:
    from faultsift.fleet.records import AddOutcome, Alarm, Unit

Database = Annotated[str, Argument(help="An SQLite file, or a postgresql:// URL.")]
UnitName = Annotated[str, Argument(help="The name of the machine or part.")]
Note = Annotated[str, Option(help="A remark to store with it.")]
_MAX_REFUSAL_COUNT = 10

command = Typer(
    help="Keep the history of each unit, with trends and alarms. Each subcommand takes --json.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@command.command("add")
@o.add_read_options(exclude=("label",))
def add_recordings(
    context: Context,
    database: Database,
    inputs: Annotated[list[str], Argument(help="Files, directories or manifests.")],
    model: Annotated[str | None, Option(help="Also store the verdicts of this model.")] = None,
    unit: Annotated[
        str | None, Option(help="The name of the unit, for inputs that have none.")
    ] = None,
    replace: Annotated[
        bool, Option("--replace", help="Analyse duplicates again and replace their results.")
    ] = False,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    as_json: o.AsJson = False,
) -> None:
    """Analyse recordings and add them to their units' histories."""
    with show_progress_bars():
        result = faultsift.add_to_fleet(**o.get_forwarded_arguments(context))
    if as_json:
        print_json(result.to_dict())
        return
    duplicates = format_count(result.duplicates, "duplicate")
    print_text(f"{result.added:,} added, {duplicates}, {result.refused:,} refused.")
    _print_refusals("Refused", result.refusals)
    _print_refusals("Analysed, but refused by the model", result.model_refusals)


def _print_refusals(title: str, refusals: Sequence[AddOutcome]) -> None:
    files_by_reason: dict[str, list[str]] = {}
    for refusal in refusals:
        files_by_reason.setdefault(refusal.reason, []).append(refusal.file)
    lines = [f"{format_list(files, 3)}: {reason}" for reason, files in files_by_reason.items()]
    if len(lines) > _MAX_REFUSAL_COUNT:
        lines[_MAX_REFUSAL_COUNT:] = ["Use --json to see the others."]
    print_list(title, lines)


@command.command("status")
def show_status(
    context: Context,
    database: Database,
    rul_model: Annotated[str | None, Option(help="A model from 'faultsift rul train'.")] = None,
    report: o.Report = None,
    as_json: o.AsJson = False,
) -> None:
    """List the units, worst first, each with its reason."""
    statuses = faultsift.get_fleet_status(**o.get_forwarded_arguments(context))
    if as_json:
        print_json([status.to_dict() for status in statuses])
    else:
        print_statuses(statuses)


def print_statuses(statuses: Sequence[Any]) -> None:
    """Print a table of `UnitStatus` objects, without columns that none of them fills."""
    from faultsift.fleet.formatting import describe_rul, describe_time_to_limit
    from faultsift.fleet.times import format_time

    columns = {
        "Unit": [item.unit for item in statuses],
        "State": [item.state + " (acknowledged)" * item.acknowledged for item in statuses],
        "Measured": [format_time(item.time) for item in statuses],
        "Reason": [item.reason for item in statuses],
        "Next limit": [describe_time_to_limit(item) for item in statuses],
        "Remaining life": [describe_rul(item) for item in statuses],
    }
    _print_columns(columns, "The fleet has no units.")


@command.command("history")
def show_history(
    context: Context, database: Database, unit: UnitName, as_json: o.AsJson = False
) -> None:
    """List the measurements of one unit, oldest first."""
    from faultsift.fleet.times import format_time

    entries = faultsift.get_fleet_history(**o.get_forwarded_arguments(context))
    if as_json:
        print_json([entry.to_dict() for entry in entries])
        return
    columns: dict[str, list[Any]] = {
        "Id": [item.id for item in entries],
        "Time": [format_time(item.time) for item in entries],
        "File": [f"{item.file}, row {item.row}" if item.row else item.file for item in entries],
        "State": [item.state for item in entries],
        "Status": [item.status for item in entries],
        "rpm": [item.rpm for item in entries],
        "RMS": [
            max((values.get("rms", 0.0) for values in item.indicators.values()), default=None)
            for item in entries
        ],
        "mm/s": [item.velocity_rms_mm_s for item in entries],
        "Zone": [item.iso_zone for item in entries],
        "Findings": [
            ", ".join(dict.fromkeys(finding["fault"] for finding in item.findings)) or None
            for item in entries
        ],
        "Label": [item.verdicts[-1]["label"] if item.verdicts else None for item in entries],
        "Correction": [item.correction for item in entries],
    }
    _print_columns(columns, "The unit has no measurements.")


@command.command("alarms")
def show_alarms(
    context: Context,
    database: Database,
    unit: Annotated[str | None, Argument(help="Default: every unit.")] = None,
    include_cleared: Annotated[
        bool, Option("--include-cleared", help="Also list past alarms.")
    ] = False,
    as_json: o.AsJson = False,
) -> None:
    """List the open warnings and alarms, newest first."""
    alarms = faultsift.get_fleet_alarms(**o.get_forwarded_arguments(context))
    _print_alarms(alarms, as_json, "There are no alarms.")


@command.command("units")
def show_units(database: Database, as_json: o.AsJson = False) -> None:
    """List the units with their facts and limits."""
    units = faultsift.get_fleet_units(database)
    if as_json:
        print_json([unit.to_dict() for unit in units])
    else:
        _print_units(units)


@command.command("set")
def set_facts(
    context: Context,
    database: Database,
    unit: UnitName,
    rpm: Annotated[str | None, Option(help="Nominal shaft speed.")] = None,
    bearing: Annotated[str | None, Option(help="A catalogue number, or fault orders.")] = None,
    machine_class: Annotated[str | None, Option(help="Such as group2-rigid.")] = None,
    physical_unit: Annotated[str | None, Option(help="Such as g or m/s^2.")] = None,
    rate: Annotated[str | None, Option(help="Sampling rate in Hz.")] = None,
    tacho: Annotated[str | None, Option(help="The name of the tachometer channel.")] = None,
    pulses_per_revolution: Annotated[str | None, Option(help="Of the tachometer.")] = None,
    description: Annotated[str | None, Option(help="Shown in the report.")] = None,
    as_json: o.AsJson = False,
) -> None:
    """State a unit's facts once, for all recordings added later. '' removes a fact."""
    _print_unit(faultsift.set_unit_facts(**o.get_forwarded_arguments(context)), as_json)


@command.command("limit")
def set_limit(
    context: Context,
    database: Database,
    unit: UnitName,
    indicator: Annotated[str, Argument(help="Such as rms, velocity_rms_mm_s or outer-race.")],
    warning: Annotated[float | None, Option(help="The level that raises a warning.")] = None,
    alarm: Annotated[float | None, Option(help="The level that raises an alarm.")] = None,
    channel: Annotated[str | None, Option(help="Default: every channel.")] = None,
    remove: Annotated[bool, Option("--remove", help="Remove the limit.")] = False,
    as_json: o.AsJson = False,
) -> None:
    """Set your own limits on one of a unit's indicators."""
    _print_unit(faultsift.set_unit_limit(**o.get_forwarded_arguments(context)), as_json)


@command.command("acknowledge")
def acknowledge_alarms(
    context: Context,
    database: Database,
    unit: UnitName,
    alarm_id: Annotated[int | None, Option(help="Default: all of the unit's open alarms.")] = None,
    note: Note = "",
    as_json: o.AsJson = False,
) -> None:
    """Mark a unit's alarms as seen."""
    alarms = faultsift.acknowledge_alarms(**o.get_forwarded_arguments(context))
    _print_alarms(alarms, as_json, "There was no alarm to acknowledge.")


@command.command("repair")
def record_repair(
    context: Context,
    database: Database,
    unit: UnitName,
    time: Annotated[str | None, Option(help="Default: that of the latest measurement.")] = None,
    note: Note = "",
    remove: Annotated[
        bool, Option("--remove", help="Delete the latest repair, or the one at --time.")
    ] = False,
    as_json: o.AsJson = False,
) -> None:
    """Record a repair, which clears the unit's alarms and starts a new baseline."""
    from faultsift.fleet.times import format_time

    repair = faultsift.record_repair(**o.get_forwarded_arguments(context))
    if as_json:
        print_json(repair.to_dict())
    elif remove:
        print_text(f"{repair.unit}: the repair at {format_time(repair.time)} is removed.")
    else:
        print_text(f"{repair.unit}: a new baseline starts after {format_time(repair.time)}.")


@command.command("correct")
def record_correction(
    context: Context,
    database: Database,
    measurement_id: Annotated[int, Argument(help="An id from 'faultsift fleet history'.")],
    label: Annotated[str, Argument(help="The true label.")],
    note: Note = "",
    as_json: o.AsJson = False,
) -> None:
    """Record the true label of a measurement."""
    entry = faultsift.record_correction(**o.get_forwarded_arguments(context))
    if as_json:
        print_json(entry.to_dict())
    else:
        print_text(f"{entry.file} is recorded as {entry.correction!r}.")


@command.command("remove")
def remove_measurements(
    context: Context,
    database: Database,
    measurement_ids: Annotated[list[int], Argument(help="Ids from 'faultsift fleet history'.")],
    as_json: o.AsJson = False,
) -> None:
    """Delete measurements, such as those added to the wrong unit."""
    count = faultsift.remove_measurements(**o.get_forwarded_arguments(context))
    if as_json:
        print_json({"removed": count})
    else:
        print_text(f"Removed {format_count(count, 'measurement')}.")


def _print_columns(columns: dict[str, list[Any]], empty_message: str) -> None:
    filled = {name: cells for name, cells in columns.items() if set(cells) - {None}}
    if filled:
        print_table(list(filled), zip(*filled.values(), strict=True))
    else:
        print_text(empty_message)


def _print_alarms(alarms: Sequence[Alarm], as_json: bool, empty_message: str) -> None:
    from faultsift.fleet.times import format_time

    if as_json:
        print_json([alarm.to_dict() for alarm in alarms])
        return
    columns: dict[str, list[Any]] = {
        name.title(): [getattr(alarm, name) for alarm in alarms] for name in ("id", "unit", "level")
    }
    for title, name in (
        ("Raised", "raised"),
        ("Cleared", "cleared"),
        ("Acknowledged", "acknowledged_at"),
    ):
        times = [getattr(alarm, name) for alarm in alarms]
        columns[title] = [None if time is None else format_time(time) for time in times]
    columns["Reason"] = [alarm.reason for alarm in alarms]
    columns["Note"] = [alarm.note or None for alarm in alarms]
    _print_columns(columns, empty_message)


def _print_unit(unit: Unit, as_json: bool) -> None:
    if as_json:
        print_json(unit.to_dict())
    else:
        _print_units([unit])


def _print_units(units: Sequence[Unit]) -> None:
    columns: dict[str, list[Any]] = {"Unit": [unit.name for unit in units]}
    for name in dict.fromkeys(name for unit in units for name in unit.facts):
        columns[name] = [unit.facts.get(name) for unit in units]
    columns["Limits"] = ["; ".join(map(str, unit.limits)) or None for unit in units]
    _print_columns(columns, "The fleet has no units.")
