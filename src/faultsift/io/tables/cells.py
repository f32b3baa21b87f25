"""Classification and parsing of table cells: numbers, times, missing values and text."""

import re
from collections import Counter
from collections.abc import Iterable
from enum import Enum
from functools import lru_cache

#: Missing in any column. "None" and "NA" are missing only in numeric columns: they may be labels.
MISSING_MARKERS = ("", "NaN", "nan", "NAN", "-nan", "#N/A")
NUMERIC_MISSING_MARKERS = frozenset(
    ["", "nan", "-nan", "na", "n/a", "n.a.", "null", "none", "<na>", "-", "--", "---", "?", "."]
) | {"#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "\u2013", "\u2014"}

_EXPONENT = r"(?:[eEdD][+-]?\d{1,3})?"
_GROUPING_CHARACTERS = " '\u2019\u00a0\u202f\u2009"
_NUMBERS = {
    mark: re.compile(
        rf"(?:[+-] *+)?(?:(?:\d++[{mark}]?\d*+|[{mark}]\d+){_EXPONENT}|(?i:inf|infinity)"
        rf"|[1-9]\d{{0,2}}(?:[{group}{_GROUPING_CHARACTERS}]\d{{3}})+(?:[{mark}]\d*)?)",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}
_FLOAT_TRANSLATIONS = {
    mark: str.maketrans(
        {mark: ".", "d": "e", "D": "e"} | dict.fromkeys(group + _GROUPING_CHARACTERS)
    )
    for mark, group in (".,", ",.")
}
#: Maps full-width digits and signs, and the Unicode minus, to ASCII.
_ASCII_TRANSLATION = {code: code - 0xFEE0 for code in range(0xFF0B, 0xFF1A)} | {0x2212: ord("-")}
#: Negative numbers in accounting notation: ``(1.5)`` or ``1.5-``.
_NEGATIVE = re.compile(r"\((\d[\d.,]*)\)|(\d[\d.,]*)-")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?|\d{4}-[01]\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
)
_TIME_OF_DAY = (
    r"\d{1,3}:\d\d(?::\d\d)?(?:[.,:]\d+)?(?:\s?[ap]m)?(?: ?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?))?"
)
DATE = re.compile(rf"(?:{DAY})(?:(?:,? +|t|_){_TIME_OF_DAY})?", re.IGNORECASE)
TIME_OF_DAY = re.compile(rf"(?:\d+ days?,? )?{_TIME_OF_DAY}", re.IGNORECASE)
#: Everything that follows the date in a timestamp.
AFTER_DAY = r"(?:,? +|[Tt_])\d+:.*"
ISO_TIMESTAMP = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:?\d\d)?", re.ASCII
)
SUMMARY = re.compile(r"(grand )?(total|sum|mean|average|avg|min|max|std|count)s?:?", re.IGNORECASE)
#: The words that instruments write instead of a measurement.
ERROR_WORD = re.compile(
    r"[#*<(+-]*(over|under)(flow|range|load)?[#*>)]*|ovf|ovld|ol|err(or)?|bad|invalid|timeout"
    r"|burnout|\*+|\+{3,}|-?∞",
    re.IGNORECASE,
)
#: A cell with a whole waveform, such as ``0.1,0.2,...`` or ``[0.1 0.2 ...]``.
NUMBER_LIST = re.compile(r"[\[({ ]*(?:[-+]?[\d.]++(?:[eE][-+]?\d+)?[,;| ]++){14}")
FRACTION = re.compile(r"\d{1,3} ?/ ?\d{1,3}")


class CellKind(Enum):
    """The content type of a cell."""

    MISSING = 0
    #: A number, a date or a time.
    VALUE = 1
    TEXT = 2


def classify_cell(cell: str) -> CellKind:
    """Return the kind of a stripped cell."""
    return _classify_short_cell(cell) if len(cell) < 100 else CellKind.TEXT


@lru_cache(maxsize=4096)
def _classify_short_cell(cell: str) -> CellKind:
    if is_number(cell, ".") or is_number(cell, ","):
        return CellKind.VALUE
    if cell.casefold() in NUMERIC_MISSING_MARKERS:
        return CellKind.MISSING
    if DATE.fullmatch(cell) or TIME_OF_DAY.fullmatch(cell) or FRACTION.fullmatch(cell):
        return CellKind.VALUE
    return CellKind.TEXT


def is_value(cell: object) -> bool:
    """Return whether `cell` is a number, a date or a time."""
    return classify_cell(str(cell).strip()) is CellKind.VALUE


def is_number(cell: str, decimal: str) -> bool:
    """Return whether `cell` is a number when `decimal` is the decimal mark."""
    return _NUMBERS[decimal].fullmatch(_normalize_number(cell)) is not None


def parse_number(cell: str, decimal: str) -> float | None:
    """Parse `cell`, which may have thousands separators. Return ``None`` if it is not a number.

    >>> parse_number("1.234,5", ","), parse_number("1,234.5", "."), parse_number("1,5", ".")
    (1234.5, 1234.5, None)
    """
    if not is_number(cell, decimal):
        return None
    return float(_normalize_number(cell).translate(_FLOAT_TRANSLATIONS[decimal]))


def _normalize_number(cell: str) -> str:
    cell = cell if cell.isascii() else cell.translate(_ASCII_TRANSLATION)
    negative = cell.endswith((")", "-")) and cell != "(1)" and _NEGATIVE.fullmatch(cell)
    return f"-{negative[1] or negative[2]}" if negative else cell


def infer_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark that most `cells` require, or ``None`` if both marks are valid.

    >>> infer_decimal_mark(["1.234", "0,5"]), infer_decimal_mark(["1.234", "12"])
    (',', None)
    """
    votes: Counter[str] = Counter()
    for cell in cells:
        if (is_point_number := is_number(cell, ".")) != is_number(cell, ","):
            votes["." if is_point_number else ","] += 1
    return votes.most_common(1)[0][0] if votes else None
