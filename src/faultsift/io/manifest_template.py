"""Writing of a manifest template for a set of recordings."""

import os
from collections.abc import Sequence
from pathlib import Path

from faultsift.csv_output import write_csv
from faultsift.errors import OutputError
from faultsift.files import PathLike, check_output
from faultsift.io.source import FileSource


def write_manifest(path: PathLike, sources: Sequence[FileSource]) -> None:
    """Write a manifest of `sources` to the new file `path`. Unknown values become empty cells."""
    path = Path(path)
    check_output(path)
    if path.exists():
        raise OutputError(
            f"{path} exists and may contain your edits. Delete it or choose another name."
        )
    rows = [
        {
            "file": _format_relative_path(part.path, path.parent),
            "label": source.label,
            "unit": source.unit,
            "rate": _simplify_number(part.options.rate_hz),
            "rpm": _simplify_number(source.options.rpm),
            "channel": part.options.channel,
            "bearing": source.options.bearing,
            "teeth": _simplify_number(source.teeth),
            "physical_unit": part.physical_unit or part.options.physical_unit,
            "tacho": source.options.tacho,
            "pulses_per_revolution": _simplify_number(source.options.pulses_per_revolution),
            "machine_class": source.options.machine_class,
            "recording": number if source.extra_parts else None,
            **source.conditions,
            **({} if source.time is None else {"time": source.time}),
        }
        for number, source in enumerate(sources, 1)
        for part in (source, *source.extra_parts)
    ]
    filled_columns = (name for row in rows for name, cell in row.items() if cell)
    header = list(dict.fromkeys(["file", "label", "unit", "rate", "rpm", *filled_columns]))
    write_csv(path, header, ([row.get(name) for name in header] for row in rows))


def _format_relative_path(path: Path, directory: Path) -> str:
    try:
        start = directory.resolve()
        return Path(os.path.relpath(path.parent.resolve() / path.name, start)).as_posix()
    except ValueError:  # On another drive.
        return str(path)


def _simplify_number(number: float | None) -> float | None:
    return int(number) if number and number.is_integer() else number
