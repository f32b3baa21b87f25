"""``faultsift inspect``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from faultsift.cli import options
from faultsift.cli.output import print_json, print_table, print_text, show_progress_bars
from faultsift.text import format_list

if TYPE_CHECKING:
    from faultsift.io.inspection import FileSummary, Inspection

#: Maximum number of files, classes or problems printed. ``--json`` includes all of them.
_MAX_PRINTED_ITEMS = 40


@options.add_read_options()
def command(
    context: Context,
    path: Annotated[Path, Argument(help="A recording, directory, manifest or feature table.")],
    manifest: Annotated[
        Path | None, Option("--manifest", "--out", help="Write a manifest template to this file.")
    ] = None,
    jobs: options.Jobs = None,
    as_json: options.AsJson = False,
) -> None:
    """Show how a file or a data set is parsed, and list its problems."""
    from faultsift.workflow.inspect import inspect

    with show_progress_bars():
        inspection = inspect(**options.get_forwarded_arguments(context))
    if as_json:
        print_json(inspection.to_dict())
        return
    if inspection.kind == "recordings":
        _print_files(inspection.files)
    else:
        _print_channels(inspection.files[0], is_table=inspection.kind == "table")
    if inspection.classes:
        rows = (
            (summary.label, summary.count, format_list(summary.units, 5) or None)
            for summary in inspection.classes[:_MAX_PRINTED_ITEMS]
        )
        print_table(
            ("Class", "Rows" if inspection.kind == "table" else "Recordings", "Units"), rows
        )
    _print_problems(inspection)
    if manifest:
        print_text(f"Wrote {manifest}. Fill in the empty cells, then pass it to 'faultsift train'.")


def _print_channels(file: FileSummary, *, is_table: bool) -> None:
    facts = [f"{file.rpm:g} rpm."] if file.rpm else []
    facts += [] if file.time is None else [f"Time: {file.time}."]
    print_text(" ".join([f"{file.file}:", *file.notes, *facts]))
    print_text()
    header = ("Column", "Rows") if is_table else ("Channel", "Samples", "Rate (Hz)", "Seconds")
    rows = []
    for channel in file.channels:
        rate = channel.rate
        timing = () if is_table else (rate and f"{rate:.10g}", rate and channel.samples / rate)
        statistics = (channel.mean, channel.rms, channel.peak)
        rows.append((channel.name, channel.samples, *timing, channel.physical_unit, *statistics))
    print_table((*header, "In", "Mean", "RMS", "Peak"), rows)


def _print_files(files: list[FileSummary]) -> None:
    rows = (
        (
            file.file,
            file.label,
            file.unit,
            file.rpm,
            format_list((channel.name for channel in file.channels), 4) or None,
            format_list(
                dict.fromkeys(f"{channel.rate:g}" for channel in file.channels if channel.rate)
            )
            or None,
            min(
                (channel.samples / channel.rate for channel in file.channels if channel.rate),
                default=None,
            ),
        )
        for file in files[:_MAX_PRINTED_ITEMS]
    )
    truncation_note = f" (the first {_MAX_PRINTED_ITEMS}; --json lists all)" * (
        len(files) > _MAX_PRINTED_ITEMS
    )
    header = ("File", "Label", "Unit", "rpm", "Channels", "Rate (Hz)", "Seconds")
    print_table(header, rows, title=f"Recordings: {len(files)}{truncation_note}")


def _print_problems(inspection: Inspection) -> None:
    """Print each problem once, with the files that have it."""
    files_by_problem: dict[str, list[str]] = {}
    for file in inspection.files:
        for problem in file.problems:
            files_by_problem.setdefault(problem, []).append(file.file)
    lines = inspection.warnings + [
        f"{format_list(names, 3)}: {problem}"
        if inspection.kind == "recordings" and names[0] not in problem
        else problem
        for problem, names in files_by_problem.items()
    ]
    print_text("Problems:" if lines else "No problems found.")
    for line in lines[:_MAX_PRINTED_ITEMS]:
        print_text(f"- {line}")
    if len(lines) > _MAX_PRINTED_ITEMS:
        print_text(f"- and {len(lines) - _MAX_PRINTED_ITEMS} more; --json lists all.")
