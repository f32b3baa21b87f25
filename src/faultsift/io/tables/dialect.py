"""Detection of a text table's dialect: separator, decimal mark, header, units and first row."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from io import StringIO
from itertools import pairwise, takewhile
from pathlib import Path
from typing import TextIO

from faultsift.errors import ReadError
from faultsift.io import limits
from faultsift.io.tables.cells import (
    ISO_TIMESTAMP,
    CellKind,
    classify_cell,
    infer_decimal_mark,
    is_number,
    is_value,
    parse_number,
)
from faultsift.io.tables.header import locate_header
from faultsift.io.tables.preamble import find_axis_unit, find_declared_rate, find_declared_time
from faultsift.io.tables.rows import BODY_ROWS, Row, split_rows
from faultsift.io.timing.time_base import TimeBase
from faultsift.text import clean_text

#: In order of preference. A space denotes any run of whitespace.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
#: The separator for a single-column table: a control character that does not occur in text.
NO_SEPARATOR = "\x1f"

#: Tektronix oscilloscopes write settings in extra columns, beside up to this many leading rows.
SETTINGS_ROWS = 40

_HEAD_ROWS = limits.MAX_PREAMBLE_LINES + 2 * BODY_ROWS
_HEAD_CHARACTERS, _BLOCK_CHARACTERS = 200_000, 2**13
_MIN_KEPT_ROWS = 12
_DELETE_NUMBERS = str.maketrans("", "", "0123456789+-.eE")
#: Matches text that contains only numbers, ISO timestamps and separators.
NUMERIC_TEXT = re.compile(r"[-+.,;|0-9eE:TZ \t\r\n]*")


@dataclass(frozen=True)
class TableDialect:
    """The position and syntax of a table within its text."""

    separator: str
    #: ``None`` if the sampled rows are valid with either mark.
    decimal: str | None
    #: Number of lines before the first data row.
    skipped_lines: int
    #: Number of cells in the widest sampled row.
    width: int
    header: tuple[str, ...] | None = None
    physical_units: tuple[str, ...] = ()
    #: The sampling rate and the start time that the preamble declares.
    declared_rate: TimeBase | None = None
    declared_time: datetime | None = None
    #: The unit of the first column, if that is an axis.
    axis_unit: str | None = None
    notes: tuple[str, ...] = ()
    #: Indices of the columns that start with an ISO timestamp, which pandas parses fastest.
    timestamp_columns: tuple[int, ...] = ()
    #: Whether the sampled rows have only numbers and ISO timestamps, and the preamble no quotes.
    is_numeric_only: bool = False


def read_head(path: Path, stream: TextIO) -> list[str]:
    """Return the first lines of `stream`: enough to cover any preamble and some data rows."""
    lines: list[str] = []
    character_count = nonblank_count = 0
    while text := stream.read(_BLOCK_CHARACTERS):
        text += (rest := stream.readline(limits.MAX_LINE_CHARACTERS + 1))
        if "\0" in text.rstrip("\0"):
            raise UnicodeError
        limits.check_limit(path, len(rest), limits.MAX_LINE_CHARACTERS, "characters in a line")
        block = StringIO(text.replace("\ufeff", "").rstrip("\0\x1a")).readlines()
        lines += block
        character_count += len(text)
        nonblank_count += len(block) - sum(map(str.isspace, block))
        if nonblank_count >= _HEAD_ROWS:
            return lines[: len(lines) - nonblank_count + _HEAD_ROWS]
        if len(lines) > 100_000 or (character_count > _HEAD_CHARACTERS and nonblank_count >= 12):
            break
    return lines


def detect_dialect(
    path: Path,
    lines: Sequence[str],
    *,
    separator: str | None = None,
    is_header: Callable[[Row], bool] | None = None,
) -> TableDialect:
    """Return the dialect of the table in `lines`, the head of the file at `path`.

    A caller that knows some column names can pass `is_header` to identify the header row.
    """
    if lines and (directive := re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE)):
        separator, lines = directive[1], ["\n", *lines[1:]]
    lines = _drop_redundant_rows(lines)
    long_lines = (line for line in lines if len(line) > limits.MAX_COLUMNS)
    max_separator_count = max((max(map(line.count, "\t;|")) for line in long_lines), default=0)
    limits.check_limit(path, max_separator_count, limits.MAX_COLUMNS, "columns")
    for candidate in ([separator] if separator else SEPARATORS) if is_header else ():
        rows = list(split_rows(lines, candidate))
        if is_header and (header_row := next(filter(is_header, rows), None)):
            body = rows[rows.index(header_row) + 1 :]
            candidate = (
                NO_SEPARATOR if len(header_row.cells) == 1 and candidate == " " else candidate
            )
            return _build_dialect(lines, candidate, header_row, None, body)
    separator = separator or _detect_separator(path, lines)
    if not (rows := list(split_rows(lines, separator))):
        raise ReadError(f"{path} is empty. Export or copy it again.")
    limits.check_limit(path, max(len(row.cells) for row in rows), limits.MAX_COLUMNS, "columns")
    header, units, start = locate_header(rows, lines, separator)
    return _build_dialect(lines, separator, header, units, rows[start:])


def _drop_redundant_rows(lines: Sequence[str]) -> Sequence[str]:
    """Shorten a final run of numeric rows with equal separators. They add only time."""
    shapes = "".join(lines).translate(_DELETE_NUMBERS).split("\n")[:-1]
    if len(shapes) < 2 * BODY_ROWS or len(shapes) != len(lines) or shapes[-1].strip("\t;|, :/TZ"):
        return lines
    start = len(shapes) - len(list(takewhile(shapes[-1].__eq__, reversed(shapes))))
    if any(line.count('"') % 2 for line in lines[:start]):  # `split_rows` must look far ahead.
        return lines
    kept = lines[: 2 * start + _MIN_KEPT_ROWS]
    # Few rows suffice if they have a decimal mark that cannot be a thousands separator.
    sample = kept[start + 1 :]
    mark = "," if "," in shapes[-1] and re.search("[\t;|]", shapes[-1]) else "."
    has_mark = re.search(rf"\d[{mark}](?:\d\d?|\d{{4,}})(?!\d)", "".join(sample))
    if not all(map(str.strip, sample)):
        return lines
    return kept if has_mark else lines[: 2 * (start + BODY_ROWS)]


def _build_dialect(
    lines: Sequence[str], separator: str, header: Row | None, units: Row | None, body: list[Row]
) -> TableDialect:
    skipped = body[0].line_index if body else len(lines)
    decimal = infer_decimal_mark(cell for row in body[:BODY_ROWS] for cell in row.cells[:200])
    titles = [clean_text(cell) for cell in header.cells] if header else []
    settings = _list_settings(lines[:skipped], separator, [] if header else body)
    declared_rate = find_declared_rate(settings, decimal)
    if units and titles[-2:] == ["Start", "Increment"] and len(units.cells) == len(titles):
        declared_rate = find_declared_rate([f"Increment = {units.cells[-1]}"], decimal)
        titles = titles[:-2]
    separator_name = SEPARATORS.get(separator, repr(separator))
    notes = [f"Columns are separated by {separator_name}."] * (separator != NO_SEPARATOR)
    notes += ["The decimal mark is a comma."] * (decimal == ",")
    notes += [f"The header is line {header.line_index + 1}." if header else "There is no header."]
    notes += [f"Units are in line {units.line_index + 1}."] if units else []
    notes += [f"The data start in line {skipped + 1}."]
    timestamp_columns = tuple(
        index
        for row in body[:1]
        for index, cell in enumerate(row.cells)
        if ISO_TIMESTAMP.fullmatch(cell)
    )
    return TableDialect(
        separator=separator,
        decimal=decimal,
        skipped_lines=skipped,
        width=max([len(titles), *(row.width for row in body)]),
        header=tuple(titles) if header else None,
        physical_units=tuple(map(_strip_brackets, units.cells)) if units else (),
        declared_rate=declared_rate,
        declared_time=find_declared_time(settings),
        axis_unit=find_axis_unit(settings),
        notes=tuple(notes),
        timestamp_columns=timestamp_columns,
        is_numeric_only='"' not in "".join(lines[:skipped])
        and bool(NUMERIC_TEXT.fullmatch(text := "".join(lines[skipped:])))
        and bool(timestamp_columns or ":" not in text),
    )


def _strip_brackets(unit: str) -> str:
    return unit.strip("()[] ") if unit.startswith(("(", "[")) else unit


def _list_settings(preamble: Sequence[str], separator: str, body: list[Row]) -> list[str]:
    """Return the lines of `preamble` with one value each, and the settings beside `body`."""
    lines = list(preamble)
    for row in split_rows(preamble, separator):
        cells = list(filter(None, row.cells))
        if len(set(cells)) < len(cells) or sum(map(str.isdecimal, cells)) > 1:  # One per column.
            lines[row.line_index] = " ".join(dict.fromkeys(cells))
    if body and not body[-1].cells[0]:
        lines += [" ".join(row.cells[:2]) for row in body[:SETTINGS_ROWS]]
    return lines


def _detect_separator(path: Path, lines: Sequence[str]) -> str:
    """Return the separator that best splits the body into equal-width rows of single values."""
    data_lines = [line for line in lines if line.strip(" \t\n,;") and line[0] not in "#%"]
    tail = data_lines[-min(BODY_ROWS, max(3, (len(data_lines) + 1) // 2)) :]
    characters = "".join(tail)
    characters += " " * ("\t" in characters)
    scores = {
        candidate: _score_separator(list(split_rows(tail, candidate)))
        if candidate in characters
        else 0
        for candidate in SEPARATORS
    }
    best = max(list(SEPARATORS)[:-1], key=scores.__getitem__)
    if scores[best] < 0.5 and scores[" "] > scores[best]:
        return " "
    if scores[best] <= 0:
        return NO_SEPARATOR
    if best == "," and _is_one_column(path, data_lines):
        return NO_SEPARATOR
    return best


def _score_separator(rows: list[Row]) -> float:
    widths = Counter(row.width for row in rows)
    if 2 * widths.pop(1, 0) > len(rows) or not widths:
        return 0.0
    width, row_count = widths.most_common(1)[0]
    cells = [cell for row in rows if row.width == width for cell in row.cells[:50]]
    return (0.5 + 0.5 * row_count / len(rows)) * sum(map(_score_cell, cells)) / len(cells)


def _score_cell(cell: str) -> int:
    """Return 1 for a single value, 0 for text with a separator, and -2 for several numbers."""
    if classify_cell(cell) is not CellKind.TEXT:
        return 1
    if all(map(is_value, cell.split())):
        return -2
    return 0 if re.search(r"[,;\t|]", cell) else 1


def _is_one_column(path: Path, lines: list[str]) -> bool:
    """Return whether lines such as ``0,12`` are single numbers with a decimal comma."""
    numbers: list[str] = []
    header_line = ""
    for line in reversed(lines):
        if classify_cell(line.strip()) is not CellKind.TEXT:
            numbers.append(line.strip())
        elif numbers:
            header_line = line.strip()
            break
    if 2 * len(numbers) < min(len(lines), BODY_ROWS) or is_number(
        header_line.replace(",", ""), "."
    ):
        return False
    if any(re.match(r"-0,|.*,0\d", number) for number in numbers) and "," not in header_line:
        return True
    if header_line and "," in header_line:
        return False
    first_values = [parse_number(number.split(",")[0], ".") or 0 for number in numbers]
    if len(numbers) >= BODY_ROWS or all(
        previous - current == 1 for previous, current in pairwise(first_values)
    ):
        # This many fractional parts would include a leading zero, unless each has one digit.
        return bool(header_line) and all(re.fullmatch(r"[^,]*(,\d)?", number) for number in numbers)
    if header_line:
        return True
    raise ReadError(
        f"{path}: {numbers[-1]!r} may be one number with a decimal comma, or two numbers. "
        "Add a header line that names each column."
    )
