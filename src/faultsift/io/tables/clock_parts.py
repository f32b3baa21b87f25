"""Times that are split over numeric columns, such as ``hour, minute, second, microsecond``."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import takewhile

import numpy as np
import pandas as pd

from faultsift.data import Floats
from faultsift.io import names
from faultsift.io.timing.axis import TimeAxis, is_unix_time
from faultsift.io.timing.sequences import is_integer_valued, is_mostly_increasing
from faultsift.io.timing.time_base import Evidence
from faultsift.text import format_list, normalize_keyword

#: The columns of a table, by name.
type Columns = Mapping[str, pd.Series]

#: For each part: its names, its range, and its length in seconds.
_PARTS = {
    "year": (r"years?|yy|yyyy|yr|jahr", (1970, 2100), 0),
    "month": (r"months?|mon?|monat", (1, 12), 0),
    "day": (r"days?|dd?|dy", (1, 31), 0),
    "hour": (r"hours?|hh?|hrs?|stunden?", (0, 23), 3600),
    "minute": (r"minutes?|mins?|mm?|mi|mn|minuten", (0, 59), 60),
    "second": (r"seconds?|secs?|ss?|sekunden?", (0, 60), 1),
    "epoch": (r".*(seconds|secs?|time|timestamp|epoch)", (9e8, 4e9), 1),
}
_DATE = ("year", "month", "day")
_CLOCK = ("hour", "minute", "second")
#: The orders in which adjacent columns form a time.
_LAYOUTS = (
    *((*date, *_CLOCK[:count]) for count in (3, 2, 1) for date in (_DATE, _DATE[::-1])),
    _CLOCK,
    ("epoch",),
)
_SUBSECOND_NAME = re.compile(
    r".*(milli|micro|nano|frac|subsec).*|(time)?[mnuμ]s|.*[mnuμ]secs?|millitm"
)
#: Clock parts are searched among this many leading columns.
_MAX_POSITION = 12
_MIN_ROWS = 8


def combine_clock_parts(
    columns: Columns, time_unit: str | None
) -> tuple[tuple[str, ...], TimeAxis] | None:
    """Return the columns that together form an advancing time, and that time.

    Named parts may be in any order. Parts without a header must be the first columns.
    `time_unit` is the unit of a part that counts fractions of a second.
    """
    leading = list(columns)[:_MAX_POSITION]
    if len(columns[leading[0]]) < _MIN_ROWS:
        return None
    keywords = {name: normalize_keyword(name) for name in leading}
    keywords |= {"MM": "month"} if "mm" in keywords else {}
    unnamed = list(takewhile(str.isdecimal, leading))
    named = {part: name for name in reversed(leading) for part in _match_parts(keywords[name])}
    for layout in _LAYOUTS:
        parts = dict(zip(layout, unnamed, strict=False)) or {
            part: named[part] for part in layout if part in named
        }
        if len(parts) < len(layout) or not all(
            _is_part(columns[name], part) for part, name in parts.items()
        ):
            continue
        if (axis := _sum_parts(columns, parts)) is None:
            continue
        used = tuple(parts.values())
        others = (
            unnamed[len(layout) :][:1]
            if unnamed
            else [name for name in leading if name not in used]
        )
        for name in others if layout[-1] in ("second", "epoch") else ():
            if finer := _add_fraction(columns, name, axis, time_unit):
                used, axis = (*used, name), finer
                break
        steps, finest = np.diff(axis.elapsed), columns[used[-1]].to_numpy()
        is_clock = len(used) > 1 and (is_integer_valued(finest) or is_mostly_increasing(finest))
        if is_clock and (steps > 0).sum() > max(1, 20 * int((steps < 0).sum())):
            return used, replace(axis, source=f"the clock in columns {format_list(used)}")
    return None


def add_subsecond_column(columns: Columns, axis: TimeAxis) -> tuple[str, TimeAxis] | None:
    """Return the column with the fraction of each whole second of `axis`, and their sum."""
    if not is_integer_valued(axis.elapsed):
        return None
    for position, name in enumerate(list(columns)[:_MAX_POSITION]):
        if (position < 3 or not name.isdecimal()) and (
            finer := _add_fraction(columns, name, axis, None)
        ):
            return name, replace(finer, source=f"{axis.source} and column {name!r}")
    return None


@lru_cache(maxsize=4096)
def _match_parts(keyword: str) -> tuple[str, ...]:
    return tuple(part for part, (pattern, *_) in _PARTS.items() if re.fullmatch(pattern, keyword))


def _is_part(column: pd.Series, part: str) -> bool:
    if column.dtype.kind not in "iuf":
        return False
    _, (lowest, highest), _ = _PARTS[part]
    head = column.to_numpy()[:2000]
    is_whole = part == "second" or is_integer_valued(head)
    return is_whole and bool(lowest <= head.min() and head.max() <= highest)


def _sum_parts(columns: Columns, parts: dict[str, str]) -> TimeAxis | None:
    seconds = sum(
        columns[name].to_numpy(np.float64) * _PARTS[part][2] for part, name in parts.items()
    )
    seconds, start_time = np.asarray(seconds), None
    if "year" in parts:
        days = pd.to_datetime(
            pd.DataFrame({part: columns[parts[part]] for part in _DATE}), errors="coerce"
        )
        if pd.isna(days.iloc[0]):
            return None
        start_time = days.iloc[0].to_pydatetime() + timedelta(seconds=seconds[0])
        seconds += ((days - days.iloc[0]) / pd.Timedelta(seconds=1)).to_numpy()
    elif is_unix_time(seconds[0]):
        start_time = datetime.fromtimestamp(seconds[0], UTC)
    else:  # Unwrap midnight.
        seconds[1:] += 86_400 * np.cumsum(np.diff(seconds) < -43_200)
    return TimeAxis(seconds - seconds[0], "", start_time=start_time)


def _add_fraction(
    columns: Columns, name: str, axis: TimeAxis, time_unit: str | None
) -> TimeAxis | None:
    """Return `axis` plus the column `name`, if that counts fractions of its whole seconds."""
    if columns[name].dtype.kind not in "iuf" or not is_integer_valued(axis.elapsed):
        return None
    if not (name.isdecimal() or _SUBSECOND_NAME.fullmatch(normalize_keyword(name))):
        return None
    counts: Floats = columns[name].to_numpy(np.float64)
    if not np.nanmin(counts) >= 0 or np.nanmax(counts) < 1:
        return None
    has_wrapped = bool((np.diff(counts) < 0).any())
    radixes = (10, 100, 1e3, 1e4, 1e6, 1e7, 1e9) if has_wrapped else (1e3, 1e6, 1e9)
    scale = names.parse_time_unit(time_unit) or names.find_time_unit_in_name(name)
    evidence = Evidence.EXPLICIT if scale or has_wrapped else Evidence.ASSUMED
    # Microseconds written with five digits can round up to 1e+06.
    scale = scale or next(
        (1 / radix for radix in radixes if np.nanmax(counts) < radix + (radix > 1e3)), 1.0
    )
    elapsed = (axis.elapsed + (counts - counts[0]) * scale).round(9)
    # A signal does not increase within each second. A count of all milliseconds exceeds one.
    is_same_second = np.diff(axis.elapsed) == 0
    if name.isdecimal() and not is_same_second.any():
        return None
    if (
        np.nanmax(counts) * scale > 1
        or (np.diff(elapsed) > 0).mean() < (0.5 if name.isdecimal() else 0.01)
        or (np.diff(elapsed) < 0).mean() > 0.02
    ):
        return None
    start_time = axis.start_time and axis.start_time + timedelta(seconds=counts[0] * scale)
    return TimeAxis(elapsed, axis.source, evidence, start_time)
