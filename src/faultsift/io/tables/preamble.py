"""Settings in the lines above a text table: the sampling rate, axis unit and start time."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from faultsift.data.dates import parse_time
from faultsift.errors import InputError
from faultsift.io import names
from faultsift.io.tables.cells import DATE, infer_decimal_mark, parse_number
from faultsift.io.timing.time_base import Evidence, TimeBase

_VALUE = r"(\d(?:[\d.,]*\d)?\.?(?:[eE][+-]?\d+)?)"
#: A line that is one setting, and a setting among others, which needs ``=`` or ``:``.
_SETTING_LINE = re.compile(
    rf"[\W_]*([^\d=:,;\t\"]{{2,40}}?)[\s=:,;\"]+{_VALUE}(?:[\s,;\"]*([a-zA-Zµμ/]+))?[\s,;\"]*"
)
_INLINE_SETTING = re.compile(
    rf"([^\d=:,;\t\"]{{2,40}})[=:] *{_VALUE}(?: ?([a-zA-Zµμ/]+)\b(?! *[=:]))?"
)
_START_TIME = re.compile(
    r"[\W_]*(?:(?:start|trigger|acquisition|recording)[ _]?(?:date|time)?|date(?:[ /_]?time)?"
    rf"|time ?stamp|recorded)[\s=:,;\"]+({DATE.pattern})[\s,;\"]*",
    re.IGNORECASE,
)
_AXIS_UNIT = re.compile(
    r"[\W_]*(?:h|horizontal|x|x-axis|time)[ _]?units?[\s=:,;\"]+([a-zµμ]+)[\s,;\"]*", re.IGNORECASE
)
_DECIMATION = re.compile(r"decimat|(?:down|sub)[ _-]?sampl", re.IGNORECASE)
_MAX_LINE_LENGTH = 300


def find_axis_unit(lines: Sequence[str]) -> str | None:
    """Return the unit of time or frequency in a setting such as ``Horizontal Units,s``."""
    units = (match[1] for line in lines if (match := _AXIS_UNIT.fullmatch(line[:_MAX_LINE_LENGTH])))
    return next(
        (unit for unit in units if names.parse_time_unit(unit) or names.parse_rate_unit(unit)), None
    )


def find_declared_rate(lines: Sequence[str], decimal: str | None) -> TimeBase | None:
    """Return the rate from a setting such as ``Sample rate: 12 kHz``, if there is exactly one."""
    time_bases, axis_unit, decimation_setting = [], find_axis_unit(lines), None
    for line in (line for line in lines if len(line) < _MAX_LINE_LENGTH):
        whole_line = _SETTING_LINE.fullmatch(line)
        for match in [whole_line] if whole_line else _INLINE_SETTING.finditer(line):
            name, text, unit = match.groups()
            mark = infer_decimal_mark([text])
            is_ambiguous = mark is None and not text.isdecimal() and "e" not in text.lower()
            if is_ambiguous and re.search(r"[kM](Hz|S)", f"{name} {unit}"):
                mark = "." if "." in text else ","  # Nobody writes 25,600 kHz for 25.6 MHz.
            value = parse_number(text, mark or decimal or ".") or 0
            setting = match[0].strip(" #%,;\n")
            if rate_hz := names.parse_rate_setting(name, value, unit, axis_unit):
                source = f"the setting {setting!r}"
                # A unitless interval of 10 may be in milliseconds.
                has_unit = unit or axis_unit or names.find_time_unit_in_name(name)
                is_ambiguous |= rate_hz < 1 < value and not has_unit
                evidence = Evidence.ASSUMED if is_ambiguous else Evidence.EXPLICIT
                time_bases.append(TimeBase(rate_hz, source=source, evidence=evidence))
            elif value > 1 and _DECIMATION.search(name):
                decimation_setting = setting
    if len({item.rate_hz for item in time_bases}) != 1:
        return None
    if decimation_setting:  # The rate may be the one before or after decimation.
        source = f"{time_bases[0].source} beside {decimation_setting!r}"
        return TimeBase(None, source=source, evidence=Evidence.PLACEHOLDER)
    return time_bases[0]


def find_declared_time(lines: Sequence[str]) -> datetime | None:
    """Return the time from a setting such as ``Start time: 2024-01-31 14:30``."""
    for line in lines:
        if (
            len(line) < _MAX_LINE_LENGTH
            and (match := _START_TIME.fullmatch(line))
            and re.search(r"\d{4}.*:", match[1])
        ):
            with suppress(InputError):
                if isinstance(time := parse_time(match[1]), datetime):
                    return time
    return None
