"""Splitting of lines of delimited text into rows of cells."""

import csv
from collections.abc import Iterator, Sequence
from typing import NamedTuple

#: Number of rows at the end of the file's head that are sampled as the table body.
BODY_ROWS = 60


class Row(NamedTuple):
    """A non-empty row of text."""

    #: Zero-based index of its first line.
    line_index: int
    #: Stripped cells, without trailing empty ones.
    cells: list[str]
    #: Number of cells, including trailing empty ones.
    width: int


def split_rows(lines: Sequence[str], separator: str) -> Iterator[Row]:
    """Yield the rows of `lines` that are not empty."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    start = 0
    while start < len(lines):
        first, remaining_lines = start, map(lines.__getitem__, range(start, len(lines)))
        reader = csv.reader(remaining_lines, delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                if first + reader.line_num - start > 20:
                    raise csv.Error
                if row := _make_row(start, cells):
                    yield row
                start = first + reader.line_num
        except csv.Error:  # An unclosed quote, as in a title, is treated as a literal character.
            if row := _make_row(start, lines[start].split(separator)):
                yield row
            start += 1


def _make_row(line: int, cells: list[str]) -> Row | None:
    stripped = [cell.strip() for cell in cells]
    while stripped and not stripped[-1]:
        stripped.pop()
    return Row(line, stripped, len(cells)) if stripped else None
