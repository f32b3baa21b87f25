"""Location of a text table's header, units row and first data row."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from faultsift.data.units import parse_physical_unit
from faultsift.io import names
from faultsift.io.tables.cells import (
    DATE,
    ERROR_WORD,
    TIME_OF_DAY,
    CellKind,
    classify_cell,
    is_value,
    parse_number,
)
from faultsift.io.tables.rows import BODY_ROWS, Row
from faultsift.text import normalize_keyword

_UNIT = re.compile(
    r"[(\[].*[)\]]|[-1%]|[°º].?|deg ?[cf]?|[cfk]|[numµμkc]?(?:s|g|v|a|m|n|w|pa|hz|bar|nm|l)"
    r"(?:[/ ]?(?:s|sec|min|h)(?:\^?[23]|²)?)?|rpm|psi|db|ips|in/s|m[3³]/h|1/min|counts?|sequence"
    r"|volts?|amps?|sec|seconds?|min|h|ts|rn|(?:hh|yyyy|dd)[-:/.].*",
    re.IGNORECASE,
)
#: The labels of the settings rows with the name, and with the unit, of each column.
_NAME_LABELS = ("name", "tracename", "channel", "source")
_UNIT_LABELS = ("unit", "units", "vunit", "verticalunits")
#: A label that precedes the column names, as in ``;Headers,time,x``.
_HEADER_LABELS = ("header", "headers", "columns", "fields")


def locate_header(
    rows: list[Row], lines: Sequence[str], separator: str
) -> tuple[Row | None, Row | None, int]:
    """Return the header row, the units row, and the index of the first data row."""
    body = rows[-min(BODY_ROWS, (len(rows) + 1) // 2) :]
    widths = Counter(len(row.cells) for row in body)
    width = max(widths, key=lambda row_width: (widths[row_width], row_width))
    numeric_columns = []
    for column in range(min(width, 300)):
        kinds = Counter(classify_cell(row.cells[column]) for row in body if column < len(row.cells))
        if kinds[CellKind.VALUE] > kinds[CellKind.TEXT]:
            numeric_columns.append(column)

    if 1 in numeric_columns and (found := _locate_column_settings(rows, body, width)):
        return found
    sample = next(row for row in body if len(row.cells) == width)
    number_columns = {index for index in numeric_columns if not _is_timestamp(sample.cells[index])}
    has_row_numbers = [row.cells[0] for row in rows[1:4]] == ["1", "2", "3"]

    rows_above = {lower.line_index: upper for upper, lower in pairwise(rows)}

    def has_known_category(row: Row) -> bool:
        return any(
            other.cells[index : index + 1] == [cell]
            for index, cell in enumerate(row.cells)
            if index not in numeric_columns and classify_cell(cell) is CellKind.TEXT
            for other in (*body, *rows[1:BODY_ROWS])
            if other is not row
        )

    def is_error_marker(cell: str, row: Row) -> bool:
        """Return whether `cell` marks a failed reading. "Error" may also be a column's name."""
        if not (is_match := ERROR_WORD.fullmatch(cell)) or not cell.casefold().startswith("err"):
            return bool(is_match)
        above = rows_above.get(row.line_index)
        is_below_names = (
            above and len(above.cells) == width and above.line_index + 1 == row.line_index
        )
        is_abbreviated = cell == "ERR" and is_below_names
        return bool(is_abbreviated or any(map(is_value, row.cells)) or has_known_category(row))

    def classify_in_column(row: Row, index: int) -> CellKind:
        if is_error_marker(cell := row.cells[index], row):
            return CellKind.MISSING
        kind = classify_cell(cell)
        if kind is CellKind.VALUE and index in number_columns and _is_timestamp(cell):
            return CellKind.TEXT  # A setting of the column, such as its start time.
        return kind

    def count_cells(row: Row, kind: CellKind) -> int:
        return sum(
            classify_in_column(row, index) is kind
            for index in numeric_columns
            if index < len(row.cells)
        )

    def is_data(row: Row) -> bool:
        """Return whether `row` has the body's shape, with mostly values or known categories."""
        return (
            row.width >= width >= len(row.cells)
            and not _is_horizontal_rule(row.cells)
            and (
                count_cells(row, CellKind.VALUE) >= count_cells(row, CellKind.TEXT)
                or has_known_category(row)
            )
        )

    def to_header(row: Row) -> Row | None:
        cells = _parse_column_names(row, lines[row.line_index], separator, width)
        if has_row_numbers and row.line_index == 0 and row.width == len(cells) == width - 1 > 1:
            cells = ["", *cells]  # R writes no header cell for its row numbers.
        is_full_width = len(cells) == width if separator == " " else len(cells) >= width
        is_single_cell = width > 1 and sum(map(bool, cells)) == 1 and bool(cells[0])
        return (
            Row(row.line_index, cells, row.width)
            if is_full_width and not (is_single_cell or _is_horizontal_rule(cells))
            else None
        )

    if not numeric_columns:
        if all(re.search(r"\d\.\d", cell) for cell in rows[0].cells):  # As in "(0.1, 0.2)".
            return None, None, 0
        top = next((index for index, row in enumerate(rows) if to_header(row)), 0)
        return to_header(rows[top]), None, top + 1

    def is_text_row(index: int) -> bool:
        row = rows[index]
        return (
            not any(
                column < len(row.cells) and classify_in_column(row, column) is CellKind.VALUE
                for column in numeric_columns
            )
            and to_header(rows[index]) is not None
        )

    def find_data_row(start_index: int, default: int) -> int:
        for index, row in enumerate(rows[start_index:], start_index):
            if (
                count_cells(row, CellKind.VALUE)
                and not count_cells(row, CellKind.TEXT)
                and 2 * row.width > width
            ):
                return index
        return default

    start = find_data_row(0, len(rows) - len(body))
    # Settings above the header can look like data.
    for index in range(start + 1, min(len(rows) - 1, start + (30 if width > 1 else 2))):
        if start and is_text_row(start - 1):
            break
        row = rows[index]
        is_header_row = is_text_row(index) and count_cells(row, CellKind.TEXT) == len(
            numeric_columns
        )
        if (
            index > start
            and is_header_row
            and all(row.cells != above.cells for above in rows[:start])
        ):
            start = find_data_row(index, start)
    # Rows directly below the header are data, even with some text or only missing values.
    top = start
    while (
        top
        and (
            not count_cells(rows[top - 1], CellKind.TEXT) * is_text_row(top - 1)
            or (top > 1 and is_data(rows[top - 1]))
        )
        and start - top < 30
    ):
        top -= 1
    has_error = any(cell.isupper() and ERROR_WORD.fullmatch(cell) for cell in rows[0].cells)
    if not (top or _starts_with_sample(rows[0]) or (has_error and has_known_category(rows[0]))):
        top = 1
    if top < start and all(map(is_data, rows[top:start])):
        start = top
    # Some exports have many rows of settings per column between the header and the data.
    top = max(0, start - 4)
    while top and start - top < BODY_ROWS and width > 1 and to_header(rows[top]):
        top -= 1
    candidates = [row for row in map(to_header, rows[top:start]) if row]
    header, units = _select_time_header(candidates, rows[top:start]) or _select_header_and_units(
        candidates, rows[start - 1] if start else None
    )
    if header is None and _is_numbered_header(rows[start], rows[start + 1 :][:BODY_ROWS]):
        return rows[start], None, start + 1
    if header is None and start and _is_short_header(rows[start - 1], separator):
        return rows[start - 1], None, start
    if (
        header is None
        and start
        and _is_header_without_axis(rows[start - 1], rows[start:][:BODY_ROWS])
    ):
        return rows[start - 1]._replace(cells=["", *rows[start - 1].cells]), None, start
    return header, units, start


def _locate_column_settings(
    rows: list[Row], body: list[Row], width: int
) -> tuple[Row, Row | None, int] | None:
    """Do as `locate_header` for settings such as ``Sample Interval,0.1,0.1``, if there are any.

    Their labels lie above an empty column or the axis.
    """
    rate_indices = [
        index
        for index, row in enumerate(rows[: -len(body)])
        if row.cells[0][:1].isalpha()
        and len(row.cells) == width
        and is_value(row.cells[1])
        and names.parse_rate_setting(row.cells[0], 1)
    ]
    has_axis = bool(body[0].cells[0])
    if not rate_indices:
        return None
    labels = [normalize_keyword(row.cells[0]) for row in rows[: -len(body)]]
    start = rate_indices[-1]
    while start < len(labels) and (
        classify_cell(rows[start].cells[0]) is CellKind.TEXT
        or not any(map(is_value, rows[start].cells))
    ):
        start += 1
    block = [
        pair for pair in zip(labels, rows[:start], strict=False) if len(pair[1].cells) == width
    ]

    def find_row(keys: Sequence[str], axis_cell: str) -> Row | None:
        for label, row in block:
            if label in keys:
                return row._replace(
                    cells=[axis_cell if cell == row.cells[0] else cell for cell in row.cells]
                )
        return None

    last = rows[start - 1]
    if len(last.cells) >= width and _names_time(last):
        return last, find_row(_UNIT_LABELS, ""), start
    is_last_header = (
        len(last.cells) >= width
        and not any(map(is_value, last.cells))
        and not labels[start - 1].endswith(("unit", "units"))
    )
    if is_last_header or any(_names_time(row) for _, row in block):
        return None
    if has_axis and not _starts_ramp(body[0], body[1 : len(body) // 2]):
        return None
    header = find_row(_NAME_LABELS, "time" * has_axis)
    return header and (header, find_row(_UNIT_LABELS, ""), start)


def _names_time(row: Row) -> bool:
    """Return whether `row` has only names, one of which denotes time."""
    has_time = any(
        names.is_time_name(cell) and (index < 2 or not names.parse_time_unit(cell))
        for index, cell in enumerate(row.cells[:50])
    )
    return has_time and not any(map(is_value, row.cells)) and not is_units_row(row)


def _select_time_header(candidates: list[Row], rows: list[Row]) -> tuple[Row, Row | None] | None:
    """Return the header that names the time, and its units, if no row below it names the axis."""
    if len(candidates) < 2 or not (named := list(filter(_names_time, candidates))):
        return None
    upper, header = named[-2:][0], named[-1]
    if header.cells[:2] == ["NO.", "Time"] and upper.line_index + 1 == header.line_index:
        return upper, header  # Graphtec's row of units.
    index = list(map(names.is_time_name, header.cells)).index(True)
    cells = {
        position: "".join(row.cells[index : index + 1])
        for position, row in enumerate(rows)
        if row.line_index > header.line_index
    }
    # Campbell's row of units starts with "TS".
    if not all(cell in ("", "TS") or names.parse_time_unit(cell) for cell in cells.values()):
        return None
    units = (
        rows[position] for position, cell in cells.items() if cell or is_units_row(rows[position])
    )
    return header, next(units, None)


def _starts_with_sample(row: Row) -> bool:
    """Return whether `row` has a fraction or a failed reading, unlike the header ``time,1,2``."""
    if "ERR" in row.cells and any(map(is_value, row.cells)):
        return True
    fractions = [cell for cell in row.cells if is_value(cell) and not cell.isdecimal()]
    return bool(fractions) and len(row.cells) > 2 and not names.is_possible_time_name(row.cells[0])


def _is_timestamp(cell: str) -> bool:
    return bool(DATE.fullmatch(cell) or TIME_OF_DAY.fullmatch(cell))


def _is_header_without_axis(row: Row, data_rows: list[Row]) -> bool:
    """Return whether `row` names every column except an increasing first one."""
    has_names = len(row.cells) > 1 and all(cell.isidentifier() for cell in row.cells)
    is_one_short = len(data_rows) > 5 and len(row.cells) + 1 == len(data_rows[0].cells)
    return has_names and is_one_short and _starts_ramp(data_rows[0], data_rows[1:])


def _is_short_header(row: Row, separator: str) -> bool:
    """Return whether `row` names the time and some more columns, but not all of them."""
    has_names = all(classify_cell(cell) is CellKind.TEXT for cell in row.cells)
    return (
        separator != " " and len(row.cells) > 1 and has_names and names.is_time_name(row.cells[0])
    )


def _is_horizontal_rule(cells: list[str]) -> bool:
    return not any(re.search(r"[^-=_*+ ]", cell) for cell in cells)


def _parse_column_names(row: Row, line: str, separator: str, width: int) -> list[str]:
    """Return the column names in `row`, without a comment marker and with inner spaces kept."""
    cells = [re.sub(r"^(#+|%|//|;)\s*(?=\w)", "", row.cells[0]), *row.cells[1:]]
    if len(cells) == width + 1 and normalize_keyword(cells[0]) in _HEADER_LABELS:
        return cells[1:]
    if separator != " " or (len(cells) == width and cells[0] not in ("#", "%")):
        return cells
    text = line.strip().lstrip("#% ")
    splits = (re.split(pattern, text) for pattern in (r"\s+", r"\s+(?![\s(\[])", r"\s{2,}|\t"))
    return next((split for split in splits if len(split) == width), cells)


def _select_header_and_units(
    candidates: list[Row], preceding_row: Row | None
) -> tuple[Row | None, Row | None]:
    """Select the header and units rows from `candidates`, the full-width rows above the data."""
    while candidates and _is_setting(candidates[-1]):
        candidates.pop()
    if not candidates:
        return None, None
    for upper, lower in reversed(list(pairwise(candidates))):
        is_second_units_row = is_units_row(upper) and upper is not candidates[0]
        if is_units_row(lower) and not (
            is_second_units_row or _is_setting(upper) or _is_title(upper, lower)
        ):
            return upper, lower
    if (
        preceding_row
        and preceding_row.line_index > candidates[-1].line_index
        and is_units_row(preceding_row)
    ):
        return candidates[-1], preceding_row
    return candidates[-1], None


def _is_setting(row: Row) -> bool:
    """Return whether `row` is a name and its value, such as ``Samples,8192``."""
    kinds = [classify_cell(cell) for cell in row.cells]
    # An oscilloscope names its channels by number, as in ``x-axis,2``.
    is_header = names.is_possible_time_name(row.cells[0]) and row.cells[-1] in tuple("12345678")
    return kinds == [CellKind.TEXT, CellKind.VALUE] and not is_header


def _is_title(upper: Row, lower: Row) -> bool:
    """Return whether `upper` is a title, so that a `lower` such as ``s,v`` is the header."""
    return upper.cells[0].endswith((":", "=")) or lower.line_index - upper.line_index > 2


def is_units_row(row: Row) -> bool:
    """Return whether most cells of `row` are physical units."""
    cells = [cell for cell in row.cells if cell and (cell == "1" or not is_value(cell))]
    units = sum(
        len(cell) < 40 and bool(_UNIT.fullmatch(cell) or parse_physical_unit(cell))
        for cell in cells
    )
    # Unlike names, units repeat.
    has_repeats = units > 2 and len(set(cells)) < len(cells)
    return 2 * units + has_repeats > len(cells) and 2 * sum(map(is_value, row.cells)) <= len(
        row.cells
    )


def _is_numbered_header(row: Row, data_rows: list[Row]) -> bool:
    """Return whether `row` names its columns by number: ``0,1,2`` or ``10,20,30,label``."""
    if not data_rows or len(row.cells) < 2:
        return False
    if any(normalize_keyword(cell) in ("label", "class", "target") for cell in row.cells):
        return not any(
            set(row.cells) & set(data_row.cells) - {*filter(is_value, row.cells)}
            for data_row in data_rows
        )
    numbers = [cell for cell in row.cells if cell]
    is_index_sequence = numbers == [str(index) for index in range(len(numbers))]
    return (
        is_index_sequence
        and all(
            re.search(r"\d[.,]\d", " ".join(data_row.cells[:1] if row.cells[0] else data_row.cells))
            for data_row in data_rows
        )
        and not _starts_ramp(row, data_rows)
    )


def _starts_ramp(row: Row, data_rows: list[Row]) -> bool:
    """Return whether the first column increases from `row` on, like times that start at zero."""
    first_values = [
        parse_number(data_row.cells[0].replace(",", "."), ".") for data_row in (row, *data_rows)
    ]
    return all(
        previous is not None and current is not None and previous < current
        for previous, current in pairwise(first_values)
    )
