"""Manifests: tables that list recording files with their metadata."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from faultsift.checks import check_positive
from faultsift.csv_output import unescape_formula
from faultsift.data import parse_orders
from faultsift.data.dates import parse_serial_date, parse_times
from faultsift.errors import InputError, ReadError
from faultsift.files import PathLike
from faultsift.io import names
from faultsift.io.bearing_catalog import apply_bearing_catalog
from faultsift.io.formats import is_recording_format
from faultsift.io.labels import unify_labels
from faultsift.io.options import DEFAULT_ENCODING, ReadOptions
from faultsift.io.path_resolver import PathResolver
from faultsift.io.source import FileSource
from faultsift.io.tables.cells import (
    NUMERIC_MISSING_MARKERS,
    SUMMARY,
    infer_decimal_mark,
    is_value,
    parse_number,
)
from faultsift.io.tables.dialect import SEPARATORS
from faultsift.io.tables.header import is_units_row
from faultsift.io.tables.rows import Row, split_rows
from faultsift.io.tables.text_stream import PARQUET_SUFFIXES, open_table, read_text_head
from faultsift.text import clean_text, format_list, normalize_keyword, normalize_label

#: The role of each recognised column, with its alternative names.
_ROLE_ALIASES = {
    "file": "files filename filepath path",
    "label": "labels class",
    "unit": "units unitid",
    "rate": "ratehz ratekhz fs samplerate samplingrate samplingfrequency sampleratehz",
    "rpm": "speedrpm",
    "channel": "channels",
    "bearing": "",
    "teeth": "",
    "physical_unit": "physicalunit",
    "recording": "",
    "tacho": "tach tachometer",
    "pulses_per_revolution": "pulsesperrevolution pulsesperrev ppr",
    "machine_class": "machineclass",
}
_ROLE_BY_ALIAS = {
    alias: name for name, aliases in _ROLE_ALIASES.items() for alias in (name, *aliases.split())
}
#: The names of conditions that give the time of a recording, in order of preference.
_TIME_COLUMNS = ("time", "timestamp", "datetime", "starttime", "date")
_TIME_OF_DAY = re.compile(r"\d\d?[-._:h]?\d\d(?:[-._:m]?\d\d[.\d]*)?(?: ?[ap]m)?", re.IGNORECASE)
_QUANTITY = re.compile(r"(.*?\d)\s*(k?hz|rpm)?", re.IGNORECASE)


class MissingFilesError(ReadError):
    """A manifest lists files that do not exist."""


class ManifestCells(NamedTuple):
    """The unparsed cells of a manifest."""

    header: Sequence[str]
    rows: list[Row]
    #: The decimal mark of its numbers, if known.
    decimal: str | None


def is_manifest(path: PathLike, encoding: str = DEFAULT_ENCODING) -> bool:
    """Return whether `path` is a table with a ``file`` column. Only its first lines are read."""
    path = Path(path)
    if is_recording_format(path) or not os.path.isfile(path):  # noqa: PTH113 (never raises)
        return False
    try:
        return _may_have_header(path, encoding) and "file" in map(
            get_role, _read_cells(path, encoding, rows=False).header
        )
    except ReadError:
        return False


def is_results_file(path: Path, encoding: str) -> bool:
    """Return whether a manifest is a results file, whose labels are predictions."""
    return {"row", "status", "reason"} <= {*_read_cells(path, encoding, rows=False).header}


def read_manifest(path: Path, options: ReadOptions) -> list[FileSource]:
    """Return one source per recording in the manifest at `path`, in manifest order."""
    return build_sources(path, _read_cells(path, options.encoding), path.absolute().parent, options)


def read_manifest_cells(path: Path, options: ReadOptions) -> tuple[ManifestCells, int]:
    """Return a manifest's cells and the index of its file column, without opening listed files."""
    cells = _read_cells(path, options.encoding)
    return cells, _assign_roles(path, cells.header, options).index("file")


def build_sources(
    path: Path, manifest: ManifestCells, directory: Path, options: ReadOptions
) -> list[FileSource]:
    """Parse `manifest` into sources relative to `directory`. `path` is named in errors."""
    header, resolver = manifest.header, PathResolver(directory)
    roles = _assign_roles(path, header, options)
    rows, keys = [], []
    for row in manifest.rows:
        cells = dict(zip(roles, map(unescape_formula, row.cells), strict=False))
        is_first = row is manifest.rows[0]
        if not _is_non_data_row(row, header, is_first) or resolver.has_file(cells.get("file", "")):
            rows.append(row)
            keys.append(normalize_label(cells.get("recording", "")))
    sources = [
        replace(source, path=resolver.resolve_path(source.name))
        for source in parse_metadata(path, manifest._replace(rows=rows), options)
    ]
    if not sources:
        raise ReadError(f"{path} lists no files. Add a row for each recording.")
    if missing := [source.name for source in sources if not resolver.has_file(source.name)]:
        raise MissingFilesError(
            f"{path}: {len(missing)} of its {len(sources)} files cannot be found: "
            f"{format_list(missing)}. Paths are relative to the manifest's directory, {directory}."
        )
    rates = {source.options.rate_hz for source in sources}
    if options.rate_hz and options.rate_hz not in rates:
        listed_rates = format_list(f"{rate:g}" for rate in sorted(filter(None, rates)))
        raise ReadError(
            f"The rate is given as {options.rate_hz:g} Hz, but {path} specifies "
            f"{listed_rates} Hz. Omit --rate."
        )
    return _merge_recording_parts(path, unify_spellings(sources), keys)


def parse_metadata(
    path: Path | str, manifest: ManifestCells, options: ReadOptions | None = None
) -> list[FileSource]:
    """Return one source per row of `manifest`, without its path. `path` is named in errors."""
    header, rows, decimal = manifest
    options = options or ReadOptions()
    roles = _assign_roles(path, header, options)
    titles = dict(zip(roles, header, strict=True))
    sources = []
    for row in rows:
        cells = dict(zip(roles, map(unescape_formula, row.cells), strict=False))
        try:
            if len(row.cells) > len(header):
                raise InputError(
                    "it has more cells than the header. "
                    "Put quotes around a cell that contains the separator."
                )
            sources.append(_parse_source(cells, titles, decimal, options))
        except InputError as error:
            raise ReadError(f"{path}, line {row.line_index + 1}: {error}") from error
    try:
        times = _parse_time_column(path, header, sources, decimal)
    except ReadError as error:
        return [replace(source, time_error=str(error)) for source in sources]
    return [replace(source, time=times.get(index)) for index, source in enumerate(sources)]


def _parse_time_column(
    path: Path | str, header: Sequence[str], sources: list[FileSource], decimal: str | None
) -> dict[int, datetime | float]:
    """Return the time of each source that has one. Its column also remains a condition."""
    titles = {normalize_keyword(names.split_unit(title)[0]): title for title in header}
    if not (keys := [key for key in _TIME_COLUMNS if key in titles]):
        return {}
    texts = {}
    for index, source in enumerate(sources):
        if text := source.conditions.get(titles[keys[0]]):
            date = source.conditions.get(titles.get("date", ""), "")
            is_time_of_day = date and keys[0] != "date" and _TIME_OF_DAY.fullmatch(text)
            if "date" not in keys and decimal and (number := parse_number(text, decimal)):
                text = f"{number:.15g}"
            texts[index] = f"{date} {text}" if is_time_of_day else text
    try:
        times = parse_times(list(texts.values()))
    except InputError as error:
        # Values such as "morning" and "08:30" are only a condition.
        if keys[0] == "time" and any(
            re.search(r"\d{4}|\d[/.]\d|^\d+$", text) for text in texts.values()
        ):
            raise ReadError(f"{path}, column {titles['time']!r}: {error}") from error
        return {}
    # Under the name "time", a number such as 45352.5 may be operating hours.
    dates = [parse_serial_date(time) for time in times if isinstance(time, float)]
    is_serial = keys[0].startswith("date") and dates and all(dates)
    return dict(zip(texts, filter(None, dates) if is_serial else times, strict=True))


def unify_spellings(sources: Sequence[FileSource]) -> list[FileSource]:
    """Return `sources` with one spelling for each label, unit and condition."""
    labels = unify_labels(source.label for source in sources)
    units = unify_labels(source.unit for source in sources)
    columns = {
        name: unify_labels(source.conditions.get(name) for source in sources)
        for name in dict.fromkeys(name for source in sources for name in source.conditions)
    }
    return [
        replace(
            source,
            label=labels[index] or None,
            unit=units[index] or None,
            conditions={name: values[index] for name, values in columns.items() if values[index]},
        )
        for index, source in enumerate(sources)
    ]


def get_role(title: str) -> str | None:
    """Return the role of the manifest column named `title`, or ``None`` for a condition."""
    stem = normalize_keyword(names.split_unit(title)[0])
    return _ROLE_BY_ALIAS.get(normalize_keyword(title)) or _ROLE_BY_ALIAS.get(stem)


def _may_have_header(path: Path, encoding: str) -> bool:
    """Return whether a line may be a manifest's header. This is far faster than parsing `path`."""
    if (text := read_text_head(path, encoding)) is None:
        return True
    if "file" not in (text := text.lower()) and "path" not in text:
        return False
    return text.startswith(("sep=", '"sep=')) or any(
        _is_header(row._replace(line_index=index))
        for index, line in enumerate(text.lstrip("\ufeff").split("\n"))
        if "file" in line or "path" in line
        for separator in SEPARATORS
        for row in split_rows([line], separator)
    )


def _is_header(row: Row) -> bool:
    if len(row.cells) > 1000 or any(map(is_value, row.cells)):
        return False
    roles = {get_role(cell) for cell in row.cells} - {None}
    return "file" in roles and (len(roles) > 1 or (row.line_index == 0 and len(row.cells) == 1))


def _is_non_data_row(row: Row, header: Sequence[str], is_first: bool) -> bool:
    """Return whether `row` is a comment, a total, a repeated header or a units row."""
    first = row.cells[0]
    return bool(
        first.startswith("#")
        or SUMMARY.fullmatch(first)
        or (len(row.cells) == 1 < len(header) and "." not in first[:-1])
        or list(map(str.casefold, row.cells)) == list(map(str.casefold, header))
        or (is_first and is_units_row(row) and not any("." in cell for cell in row.cells))
    )


def _read_cells(path: Path, encoding: str, *, rows: bool = True) -> ManifestCells:
    if path.suffix.lower() in PARQUET_SUFFIXES:
        from faultsift.io.tables.table import read_parquet_column_names, read_table

        if not rows:
            return ManifestCells(read_parquet_column_names(path), [], ".")
        frame = read_table(path).frame
        texts = frame.astype(str).mask(frame.isna(), "").to_numpy().tolist()
        return ManifestCells(
            list(frame),
            [Row(index + 1, cells, len(cells)) for index, cells in enumerate(texts)],
            ".",
        )
    with open_table(path, encoding, _is_header) as (stream, dialect):
        data_rows = list(split_rows(stream.readlines(), dialect.separator)) if rows else []
    data_rows = [
        row._replace(line_index=row.line_index + dialect.skipped_lines) for row in data_rows
    ]
    return ManifestCells(
        dialect.header or (), data_rows, "." if dialect.separator == "," else dialect.decimal
    )


def _assign_roles(path: Path | str, header: Sequence[str], options: ReadOptions) -> list[str]:
    """Return the role of each column. The role of a condition column is ``:`` plus its name."""
    roles = [f":{title}" for title in names.deduplicate_names(list(header))]
    keys = [normalize_keyword(title) for title in header]
    for role in _ROLE_ALIASES:
        indices = [index for index, title in enumerate(header) if get_role(title) == role]
        indices = [index for index in indices if keys[index] == role] or indices
        if role in ("label", "unit") and (column_name := getattr(options, role)):
            requested_key = normalize_keyword(str(column_name))
            indices = [index for index, key in enumerate(keys) if key == requested_key]
            if not indices:
                raise ReadError(
                    f"{path} has no column {column_name!r}. It has: {format_list(header, 20)}."
                )
        if len(indices) > 1:
            raise ReadError(f"{path} has {len(indices)} columns for {role!r}. Keep only one.")
        for index in indices:
            roles[index] = role if roles[index] != "file" else "file"
    return roles


def _parse_source(
    cells: dict[str, str],
    titles: dict[str, str],
    decimal: str | None,
    options: ReadOptions,
) -> FileSource:
    filled_cells = {
        role: cell
        for role, cell in cells.items()
        if cell and (role in ("file", "label") or cell.casefold() not in NUMERIC_MISSING_MARKERS)
    }
    if "file" not in filled_cells:
        raise InputError("the file cell is empty. Fill it in, or remove the row.")
    numbers: dict[str, float] = {
        role: _parse_quantity(titles[role], filled_cells[role], decimal)
        for role in ("rate", "rpm", "teeth", "pulses_per_revolution")
        if role in filled_cells
    }
    bearing = clean_text(filled_cells["bearing"]) if "bearing" in filled_cells else options.bearing
    if bearing:
        # Remove a thousands separator that a spreadsheet inserted, as in "6,205".
        bearing = re.sub(r"^(\d\d?)[,. ](\d{3})$", r"\1\2", bearing)
        bearing = apply_bearing_catalog(bearing, options.bearing_catalog, options.encoding)
        parse_orders(bearing)
    listed_options: dict[str, Any] = {
        "rate_hz" if role == "rate" else role: numbers.get(role, filled_cells[role])
        for role in ("rate", "rpm", "channel", "tacho", "pulses_per_revolution", "machine_class")
        if role in filled_cells
    }
    return FileSource(
        path=Path(),
        name=filled_cells["file"],
        label=filled_cells.get("label"),
        unit=filled_cells.get("unit"),
        conditions={
            role[1:]: cell for role, cell in filled_cells.items() if role[0] == ":" and role[1:]
        },
        options=replace(options, bearing=bearing, **listed_options),
        rpm=numbers.get("rpm"),
        teeth=numbers.get("teeth"),
        physical_unit=filled_cells.get("physical_unit"),
    )


def _parse_quantity(title: str, cell: str, decimal: str | None) -> float:
    """Parse a positive number such as ``12000``, ``1797,5`` or ``25.6 kHz``."""
    parts = _QUANTITY.fullmatch(cell[:100])
    text, unit = (parts[1], parts[2] or title) if parts else (cell, title)
    decimal_mark = infer_decimal_mark([text]) or decimal
    if decimal_mark is None and parse_number(text, ".") != parse_number(text, ","):
        raise InputError(
            f"{title} is {cell!r}, which may have a decimal mark or a thousands separator. "
            "Write it without digit grouping."
        )
    value = parse_number(text, decimal_mark or ".")
    scale = 1000 if "khz" in unit.casefold() else 1
    return check_positive(title, cell if value is None else value) * scale


def _merge_recording_parts(
    path: Path, sources: list[FileSource], keys: list[str]
) -> list[FileSource]:
    """Merge the `sources` that have the same non-empty ``recording`` value in `keys`."""
    groups: dict[str | int, list[FileSource]] = {}
    for row_index, (recording_key, source) in enumerate(zip(keys, sources, strict=True)):
        groups.setdefault(recording_key or row_index, []).append(source)

    def get_common_value(key: object, field_name: str, values: Iterable[object]) -> object:
        if len(distinct_values := set(values) - {None}) > 1:
            raise ReadError(
                f"{path}: the rows of recording {key!r} differ in {field_name}: "
                f"{format_list(sorted(map(str, distinct_values)))}. They must have one value."
            )
        return distinct_values.pop() if distinct_values else None

    merged = []
    for key, parts in groups.items():
        common_fields: dict = {
            name: get_common_value(key, name, (getattr(part, name) for part in parts))
            for name in ("label", "unit", "teeth", "rpm")
        }
        common_options: dict = {
            name: get_common_value(key, name, (getattr(part.options, name) for part in parts))
            for name in ("rpm", "bearing", "tacho", "pulses_per_revolution", "machine_class")
        }
        common_fields["time"] = next((part.time for part in parts if part.time is not None), None)
        common_fields["conditions"] = {
            name: value for part in reversed(parts) for name, value in part.conditions.items()
        }
        options = replace(parts[0].options, **common_options)
        merged.append(
            replace(parts[0], options=options, extra_parts=tuple(parts[1:]), **common_fields)
        )
    return merged
