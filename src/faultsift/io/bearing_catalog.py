"""A user's own bearing catalogue: a table with one bearing in each row."""

import re
import string
from functools import lru_cache
from pathlib import Path

from faultsift.data.fault_orders import BEARING_KEYS, expand_designation, parse_orders
from faultsift.data.units import get_conversion_factor
from faultsift.errors import InputError, ReadError
from faultsift.files import PathLike
from faultsift.io.names import split_unit
from faultsift.io.tables.cells import NUMERIC_MISSING_MARKERS, SUMMARY, parse_number
from faultsift.io.tables.rows import Row, split_rows
from faultsift.io.tables.text_stream import open_table
from faultsift.text import clean_text, format_list, normalize_keyword

_NAME_COLUMNS = ("bearing", "designation", "number", "name", "model")


def apply_bearing_catalog(bearing: str, catalog: PathLike | None, encoding: str) -> str:
    """Return `bearing`, with a designation that `catalog` lists replaced by its figures."""
    if catalog is None:
        return bearing
    path = Path(catalog)
    if not path.is_file():
        raise ReadError(f"{path}: there is no such file. Check the path of bearing_catalog.")
    return expand_designation(bearing, _read_catalog(path, path.stat().st_mtime_ns, encoding))


@lru_cache(maxsize=4)
def _read_catalog(path: Path, modified_ns: int, encoding: str) -> dict[str, str]:
    """Return each designation's figures in the syntax of `parse_orders`."""
    with open_table(path, encoding, _is_header) as (stream, dialect):
        rows = list(split_rows(stream.readlines(), dialect.separator))
    keys = [_get_column_key(title) for title in dialect.header or ()]
    name_key = next((key for key in _NAME_COLUMNS if key in keys), None)
    if name_key is None or not set(keys) & set(BEARING_KEYS):
        raise ReadError(
            f"{path}: a bearing catalogue needs the column 'bearing', and either bpfo and bpfi or "
            f"balls, ball and pitch. It has: {format_list(dialect.header or (), 20)}."
        )
    units = {
        key: split_unit(title)[1] for key, title in zip(keys, dialect.header or (), strict=True)
    }
    catalog: dict[str, str] = {}
    for row in rows:
        cells = {key: clean_text(cell) for key, cell in zip(keys, row.cells, strict=False)}
        if not (designation := cells.get(name_key, "").lower()) or SUMMARY.fullmatch(row.cells[0]):
            continue
        figures = ";".join(
            f"{key}={_format_figure(cells[key], units[key])}"
            for key in BEARING_KEYS
            if cells.get(key) and cells[key].casefold() not in NUMERIC_MISSING_MARKERS
        )
        try:
            parse_orders(figures)
        except InputError as error:
            raise ReadError(f"{path}, bearing {designation!r}: {error}") from None
        if catalog.setdefault(designation, figures) != figures:
            raise ReadError(f"{path} lists {designation!r} twice, differently. Keep one row.")
    return catalog


def _format_figure(cell: str, column_unit: str | None) -> str:
    """Return the number in `cell`, in millimetres if it or its column has a unit of length."""
    text = cell.replace(",", ".")
    digits = text.rstrip(string.ascii_letters + "° ")
    if (number := parse_number(digits, ".")) is None:
        return text
    unit = text.removeprefix(digits).strip() or column_unit or ""
    factor = get_conversion_factor(re.sub(r"inch(es)?", "in", unit.casefold()), "mm")
    is_known = factor or digits == text or unit in ("°", "deg")
    return f"{number * (factor or 1):.12g}" if is_known else text


def _get_column_key(title: str) -> str:
    return normalize_keyword(title.split("(")[0].split("[")[0])


def _is_header(row: Row) -> bool:
    return any(_get_column_key(cell) in BEARING_KEYS for cell in row.cells)
