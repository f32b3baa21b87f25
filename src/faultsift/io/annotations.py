"""Metadata from outside the data: the ``pattern`` option's fields and the ``labels`` table."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from faultsift.errors import InputError, ReadError
from faultsift.io.labels import unify_labels
from faultsift.io.manifest import ManifestCells, get_role, parse_metadata, unify_spellings
from faultsift.io.names import is_label_name
from faultsift.io.options import ReadOptions
from faultsift.io.pattern import match_pattern
from faultsift.io.source import FileSource, SourceList
from faultsift.io.tables.rows import Row
from faultsift.text import format_list, normalize_file_name, normalize_label

if TYPE_CHECKING:
    from faultsift.io.tables.table import Table


def apply_pattern(
    sources: Sequence[FileSource], pattern: str, directory: Path | None = None
) -> SourceList[FileSource]:
    """Return the `sources` whose paths match `pattern`, with its fields as missing metadata.

    If `directory` is given and `pattern` has no label, the subdirectories above the match give the
    label and the unit.
    """
    names = [
        (source.path.relative_to(directory.absolute()) if directory else source.path).as_posix()
        for source in sources
    ]
    matches, warnings = match_pattern(pattern, names)
    if not matches:
        examples = names if directory else (source.name for source in sources)
        raise InputError(
            f"No file matches the pattern {pattern!r}. "
            f"The files are: {format_list(examples, 4) or 'none'}."
        )
    matched = [pair for pair in zip(sources, names, strict=True) if pair[1] in matches]
    header = ["file", *next(iter(matches.values())).re.groupindex]
    rows = [
        Row(index, [name, *matches[name].groups()], len(header))
        for index, (_, name) in enumerate(matched)
    ]
    annotations = parse_metadata(f"The pattern {pattern!r}", ManifestCells(header, rows, "."))
    results = []
    for (source, name), annotation in zip(matched, annotations, strict=True):
        if directory:
            parents = PurePosixPath(name[: matches[name].start()]).parts
            label, unit, *_ = (*(() if annotation.label else parents), None, None)
            source = replace(source, label=label, unit=unit).override_metadata(annotation)
        else:
            source = source.override_metadata(annotation).override_metadata(source)
        results.append(source)
    return SourceList(unify_spellings(results), warnings)


def find_labels_file(data: object, options: ReadOptions) -> Path | None:
    """Return the ``labels`` path, which may be relative to the directory of `data`."""
    if options.labels is None:
        return None
    path = Path(options.labels)
    if isinstance(data, str | os.PathLike) and not path.exists():
        nearby = (Path(data) if Path(data).is_dir() else Path(data).parent) / path
        return nearby if nearby.exists() else path
    return path


def apply_labels(
    sources: Sequence[FileSource], path: Path, options: ReadOptions
) -> SourceList[FileSource]:
    """Return `sources` with the metadata in the table at `path`, by file name or row by row."""
    table = _read_labels_table(path, options, len(sources))
    file_column, row_indices = _match_file_names(sources, table)
    annotations = parse_annotations(table, options, file_column)
    warnings = []
    if file_column is None:
        _check_row_count(table, len(sources), "recordings")
        row_indices = list(range(len(sources)))
        warnings.append(
            f"{path} names no files, so its rows were matched to the recordings in order: "
            f"{format_list((source.name for source in sources), 3)}."
        )
    elif unlisted := [
        source.name for source, index in zip(sources, row_indices, strict=True) if index is None
    ]:
        warnings.append(f"Not listed in {path}: {format_list(unlisted)}.")
    results = [
        replace(source, label=None)
        if index is None
        else replace(source, label=None).override_metadata(annotations[index])
        for source, index in zip(sources, row_indices, strict=True)
    ]
    return SourceList(unify_spellings(results), warnings, [path])


def read_row_labels(path: Path, row_count: int, options: ReadOptions) -> list[FileSource]:
    """Return the metadata of each of the `row_count` rows of the table at `path`."""
    table = _read_labels_table(path, options, row_count)
    _check_row_count(table, row_count, "rows")
    return parse_annotations(table, options)


def join_labels(table: Table, path: Path, options: ReadOptions) -> Table:
    """Return `table` with the label column, and any unit column, of the table at `path`."""
    has_own_unit = options.unit is not None and options.unit in table.frame
    annotations = read_row_labels(
        path, len(table.frame), replace(options, unit=None) if has_own_unit else options
    )
    columns = {"label": [annotation.label for annotation in annotations]}
    if not has_own_unit and any(annotation.unit for annotation in annotations):
        columns["unit"] = [annotation.unit for annotation in annotations]
    aliases = {str(key): role for role in columns if (key := getattr(options, role))}
    return replace(
        table, frame=table.frame.assign(**columns), column_aliases=aliases, extra_paths=(path,)
    )


def parse_annotations(
    table: Table, options: ReadOptions, file_column: str | None = None
) -> list[FileSource]:
    """Parse each row of `table` as a manifest row. The results have no valid path."""
    frame = table.frame.drop(columns=file_column or [])
    roles = {
        role: table.find_column(key)
        for role in ("label", "unit")
        if (key := getattr(options, role))
    }
    if "label" not in roles and options.labels is not None:
        roles["label"] = _find_label_column(
            table, [name for name in frame if name not in roles.values()]
        )
    columns = [unify_labels(frame[name]) for name in frame]
    rows = [
        Row(index, [f"row {index + 1}", *cells], len(cells) + 1)
        for index, cells in enumerate(zip(*columns, strict=True))
    ]
    header = ["file", *(f"source {name}" if get_role(name) == "file" else name for name in frame)]
    role_options = ReadOptions(label=roles.get("label"), unit=roles.get("unit"))
    return parse_metadata(str(table.path), ManifestCells(header, rows, "."), role_options)


def _read_labels_table(path: Path, options: ReadOptions, row_count: int) -> Table:
    """Read a table whose cells may all be text, so that only its length shows a header."""
    from faultsift.io.tables.table import read_table

    table = read_table(path, encoding=options.encoding)
    names = list(table.frame)
    has_known_name = any(is_label_name(name) or get_role(name) for name in names)
    is_text_only = all(dtype.kind == "O" for dtype in table.frame.dtypes)
    if table.has_header and is_text_only and not has_known_name:
        is_data_row = any(
            normalize_label(name) in set(map(normalize_label, table.frame[name].unique()))
            for name in names
        )
        if is_data_row or len(table.frame) + 1 == row_count:
            frame = table.frame.T.reset_index().T.reset_index(drop=True)
            frame.columns = [str(number) for number in range(1, len(names) + 1)]
            return replace(table, frame=frame, has_header=False)
    return table


def _find_label_column(table: Table, names: list[str]) -> str:
    for candidates in (
        [name for name in names if get_role(name) == "label"],
        [name for name in names if is_label_name(name) and not get_role(name)],
        [name for name in names if not get_role(name) and name not in table.counter_columns],
        names,
    ):
        if len(candidates) == 1:
            return candidates[0]
    if not names:
        raise ReadError(f"{table.path} has only file names. Add a 'label' column.")
    raise InputError(
        f"{table.path} has {len(names)} columns that may be the labels. Select one with --label: "
        f"{format_list(names, 20)}."
    )


def _match_file_names(
    sources: Sequence[FileSource], table: Table
) -> tuple[str | None, list[int | None]]:
    """Return the column of `table` that names the files, and the row index of each source."""
    for column in [name for name in table.frame if get_role(name) == "file"] or table.frame.columns[
        :1
    ]:
        rows: dict[str, list[int]] = {}
        for index, cell in enumerate(unify_labels(table.frame[column])):
            key = normalize_file_name(cell.replace("\\", "/").removeprefix("./"))
            rows.setdefault(key, []).append(index)
        keys = [
            next(filter(rows.__contains__, _list_path_tails(source.path)), None)
            for source in sources
        ]
        matched_keys = [key for key in keys if key is not None]
        is_unique = len(set(matched_keys)) == len(matched_keys) and all(
            len(rows[key]) == 1 for key in matched_keys
        )
        # Numeric labels can equal numeric file names, but are neither unique nor alone in a table.
        is_named = get_role(column) == "file"
        if not is_named and not (
            matched_keys
            and table.frame.shape[1] > 1
            and (is_unique or table.frame[column].dtype.kind == "O")
        ):
            continue
        if not matched_keys:
            raise ReadError(
                f"{table.path}: column {column!r} names none of the files, such as "
                f"{sources[0].name}. Check that it is the right table."
            )
        if not is_unique:
            key = next(
                key for key in matched_keys if matched_keys.count(key) > 1 or len(rows[key]) > 1
            )
            raise ReadError(
                f"{table.path}: {key!r} is listed twice, or names several files. "
                "List each file once, with its directory."
            )
        return column, [None if key is None else rows[key][0] for key in keys]
    return None, []


def _list_path_tails(path: Path) -> list[str]:
    """Return the suffixes of `path`, longest first, each with and without the file extension."""
    parts = normalize_file_name(path.as_posix()).split("/")
    tails = ["/".join(parts[start:]) for start in range(len(parts))]
    return [text for tail in tails for text in (tail, tail.removesuffix(path.suffix.casefold()))]


def _check_row_count(table: Table, expected_count: int, noun: str) -> None:
    if len(table.frame) != expected_count:
        raise ReadError(
            f"{table.path} has {len(table.frame):,} rows of labels, but the data has "
            f"{expected_count:,} {noun}. Give one row for each, in order"
            + (", or add a 'file' column." if noun == "recordings" else ".")
        )
