"""Parsing of the time at which a recording was made: a date and time, or a number."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from numbers import Real

from faultsift.errors import InputError

#: A year-first date with optional time, with any separators or none, as in file names.
YEAR_FIRST_PATTERN = (
    r"(?:19|20)\d\d(?:[-._/]\d\d?[-._/]\d\d?|[01]\d[0-3]\d)"
    r"(?:[-._T ]{0,2}[0-2]\d[-._:h]?[0-5]\d(?:[-._:m]?[0-5]\d(?:[.,]\d+)?s?)?Z?)?"
)
_YEAR_FIRST = re.compile(
    r"((?:19|20)\d\d)[-._/]?(\d\d?)[-._/]?(\d\d?)"
    r"(?:[-._T ]{0,2}(\d\d?)[-._:h]?(\d\d)(?:[-._:m]?(\d\d(?:[.,]\d+)?)s?)?(Z)?)?",
    re.IGNORECASE,
)
_YEAR_LAST = re.compile(r"(\d\d?)([-./_])(\d\d?)\2(\d{4}|\d\d)(?!\d)(.*)")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")
_COMPACT_DATE = re.compile(r"(19|20)\d{6}(\d{4}|\d{6})?")
#: Day 0 of spreadsheets, and its number in MATLAB.
_SPREADSHEET_EPOCH, _MATLAB_DAY_OFFSET = datetime(1899, 12, 30), 693_960


def parse_serial_date(days: float) -> datetime | None:
    """Return a spreadsheet's or MATLAB's serial date, or ``None`` if `days` is not a likely one.

    >>> print(parse_serial_date(45352.5), parse_serial_date(739312.5), parse_serial_date(12))
    2024-03-01 12:00:00 2024-03-01 12:00:00 None
    """
    days -= _MATLAB_DAY_OFFSET * (720_000 < days < 760_000)
    if not 20_000 < days < 80_000:
        return None
    return _SPREADSHEET_EPOCH + timedelta(seconds=round(days * 86_400, 3))


def parse_time(value: object) -> datetime | float:
    """Return `value`, a date, a number or their text, as a `datetime` or a float.

    >>> print(parse_time("2004.02.12.10.32.39"), parse_time("31/01/2024 2:05 PM"), parse_time("7"))
    2004-02-12 10:32:39 2024-01-31 14:05:00 7.0
    """
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
        return float(value)
    return parse_times([value.isoformat() if isinstance(value, date) else str(value)])[0]


def parse_times(texts: Sequence[str]) -> list[datetime | float]:
    """Parse a column of times. One date with a day above 12 gives the day/month order of all.

    Raises
    ------
    InputError
        If a text is neither a date nor a number, or the day/month order is ambiguous.
    """
    matches = [match for text in texts if (match := _YEAR_LAST.fullmatch(text.strip()))]
    if short := [match[0] for match in matches if len(match[4]) == 2 and match[2] in "-_"]:
        raise InputError(
            f"The time {short[0]!r} may start or end with its year. Write it as 2024-01-31."
        )
    is_day_first = any(int(match[1]) > 12 or match[2] == "." for match in matches)
    if not (is_day_first or any(int(match[3]) > 12 for match in matches)) and (
        ambiguous := [match[0] for match in matches if int(match[1]) != int(match[3])]
    ):
        raise InputError(
            f"The time {ambiguous[0]!r} does not show whether the day or the month comes first. "
            "Write it as 2024-01-31."
        )
    times = [_parse_text(text.strip(), is_day_first) for text in texts]
    if len({isinstance(time, float) for time in times}) > 1:
        number = next(text for text, time in zip(texts, times, strict=True) if type(time) is float)
        raise InputError(f"The times mix dates with numbers such as {number!r}. Use one kind.")
    return times


def _parse_text(text: str, is_day_first: bool) -> datetime | float:
    is_number, iso_text = _NUMBER.fullmatch(text), text
    if match := _YEAR_LAST.fullmatch(text):
        day, month = (match[1], match[3]) if is_day_first else (match[3], match[1])
        iso_text = f"{match[4].rjust(4, '0').replace('00', '20', len(match[4]) == 2)}"
        iso_text += f"-{month:0>2}-{day:0>2}{match[5]}"
    if not is_number or _COMPACT_DATE.fullmatch(text):
        with suppress(ValueError, OverflowError):
            return _parse_date(iso_text)
    if is_number and math.isfinite(number := float(text.replace(",", "."))):
        return number
    raise InputError(
        f"The time {text[:60]!r} is neither a date, such as 2024-01-31 14:30, nor a number."
    )


def _parse_date(text: str) -> datetime:
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day, hour, minute, second, zone = match.groups("0")
        seconds = f"{float(second.replace(',', '.')):09.6f}{'Z' * (zone != '0')}"
        return datetime.fromisoformat(
            f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}:{minute:0>2}:{seconds}"
        )
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if not re.search(r"(?<!\d)(19|20)\d\d(?!\d)", text):
        raise ValueError(text)
    from dateutil import parser

    return parser.parse(text, default=datetime(1970, 1, 1))
