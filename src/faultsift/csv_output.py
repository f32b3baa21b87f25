"""CSV output, with escaping of text that a spreadsheet would evaluate as a formula."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING

from faultsift.files import PathLike, open_atomic

if TYPE_CHECKING:
    import pandas as pd

#: Matches text that a spreadsheet evaluates as a formula. Signed numbers are exempt.
_FORMULA = re.compile(r"(?![+-]\d+\.?\d*(?:[eE][+-]?\d+)?\Z)(?:\s*[=+\-@]|[\t\r])")
_BATCH_ROWS = 1000


def format_csv_line(cells: Iterable[object]) -> str:
    """Format `cells` as one CSV line, including the line terminator.

    Text that a spreadsheet would evaluate as a formula is prefixed with an apostrophe. ``None``
    and NaN become empty cells.

    >>> format_csv_line(["=1+1", "a,b", -2.5, None])
    '\\'=1+1,"a,b",-2.5,\\n'
    """
    line = io.StringIO()
    # With its default CRLF terminator, the writer quotes cells that contain CR or LF.
    csv.writer(line).writerow(map(_format_cell, cells))
    return line.getvalue().removesuffix("\r\n") + "\n"


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write `header` and `rows` to `path` atomically, as UTF-8."""
    lines = map(format_csv_line, chain([header], rows))
    with open_atomic(path) as stream:
        while batch := "".join(islice(lines, _BATCH_ROWS)):
            stream.write(batch.encode(errors="backslashreplace"))


def write_frame(path: PathLike, frame: pd.DataFrame) -> None:
    """Write `frame` with `write_csv`, omitting its index."""
    rows = frame.itertuples(index=False, name=None)
    write_csv(path, [str(name) for name in frame.columns], rows)


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that `format_csv_line` puts before a formula."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text[1:]) else text


def _format_cell(value: object) -> object:
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if value is None or isinstance(value, int):
        return value
    text = str(value)
    return "'" + text if _FORMULA.match(text) else text
