"""Conversion of columns of dates, clock times and durations to a time axis."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from faultsift.data import Floats
from faultsift.io.tables.cells import AFTER_DAY, DAY, TIME_OF_DAY
from faultsift.io.timing.time_base import SECONDS_PER_DAY

_DAY = re.compile(DAY, re.IGNORECASE)
#: A date as one number, perhaps with hours, minutes and seconds: ``20240131``.
_COMPACT_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d\d){0,3}")
_ZONE = re.compile(r":\d\d(?:[.,]\d+)? ?(z|utc|gmt|[+-]\d\d(:?\d\d)?)$", re.IGNORECASE)

#: The seconds since the first row, and its date and time if known.
type Timestamps = tuple[Floats, datetime | None]


def parse_compact_dates(values: Floats) -> Timestamps | None:
    """Convert numbers such as ``20240131235959.5`` to elapsed seconds, if all are valid dates."""
    if not (
        _COMPACT_DATE.fullmatch(first := f"{values[0] // 1:.0f}") and np.isfinite(values).all()
    ):
        return None
    integers = values.astype(np.int64)
    date_format = "%Y%m%d%H%M%S"[: len(first) - 2]
    timestamps = pd.to_datetime(
        pd.Series(integers.astype(str)), format=date_format, errors="coerce"
    )
    # With 14 integer digits, float64 has precision for two decimals.
    fractions = (values - integers).round(2)
    if timestamps.hasnans or (fractions.any() and not date_format.endswith("%S")):
        return None
    return _to_elapsed_seconds(timestamps) + fractions - fractions[0], _get_start(timestamps)


def parse_compact_clock(values: Floats) -> Floats | None:
    """Convert numbers such as ``235959.5`` to elapsed seconds, if they skip from 59 to 100."""
    if not 0 <= values[0] < 240_000 or not (np.diff(values[:100_000]) > 40).any():
        return None
    hours, minutes, seconds = values // 10_000, values // 100 % 100, values % 100
    if hours.max() > 23 or minutes.max() > 59 or not seconds.max() < 60 or seconds.max() < 30:
        return None
    elapsed = 3600.0 * hours + 60 * minutes + seconds
    # Seconds in steps of 50 have this form too, but become irregular.
    is_regular = np.ptp(np.diff(elapsed)) < np.ptp(np.diff(values.astype(np.float64)))
    return (elapsed - elapsed[0]).round(6) if is_regular else None


def is_mostly_matching(column: pd.Series, pattern: re.Pattern[str]) -> bool:
    """Return whether most of the leading cells of `column` match `pattern`."""
    head = column.iloc[:20].dropna()
    return 2 * sum(bool(pattern.fullmatch(str(cell).strip())) for cell in head) > len(head)


def parse_timestamps(column: pd.Series) -> Timestamps | None:
    """Parse `column`. Return ``None`` if its formats are mixed or its date order is ambiguous."""
    if column.dtype.kind in "Mm":
        return _to_elapsed_seconds(column), _get_start(column)
    if is_mostly_matching(column, TIME_OF_DAY):
        return _parse_elapsed_time_of_day(column.astype(str).str.strip()), None
    first = str(column.dropna().iloc[0])
    has_zone = bool(_ZONE.search(first.strip()))
    with suppress(ValueError):
        if re.match(r"\d{4}-", first):
            timestamps = pd.to_datetime(column, format="ISO8601", utc=True)
            start = _get_start(
                timestamps if has_zone else timestamps.iloc[:100].dt.tz_localize(None)
            )
            return _to_elapsed_seconds(timestamps), start
    texts = column.dropna().astype(str).str.strip()
    dates = texts.str.replace(AFTER_DAY, "", regex=True)
    dates = dates.where(dates.isin([day for day in dates.unique() if _DAY.fullmatch(day)]))
    times_of_day = texts.str.replace(r"^[^:]*(?:[ Tt_]|$)", "", regex=True)
    if dates.isna().all():
        return None
    seconds_of_day = _parse_time_of_day(
        times_of_day.where(times_of_day != "", "0:00:00"), hours_first=True
    )
    candidates, starts = [], []
    for date_format in _list_date_formats(str(dates.dropna().iloc[0])):
        days = pd.to_datetime(dates, format=date_format, errors="coerce")
        if days.notna().sum() == dates.notna().sum():
            seconds = (
                _to_elapsed_seconds(days) + seconds_of_day - np.nan_to_num(seconds_of_day[0])
            ).round(9)
            candidates.append(pd.Series(seconds, texts.index).reindex(column.index).to_numpy())
            start = _get_start(days.dt.tz_localize("UTC") if has_zone else days)
            starts.append(start and start + timedelta(seconds=np.nan_to_num(seconds_of_day[0])))
    if (chosen := _choose_date_order(candidates)) is None:
        return None
    # Within one day, both orders give the same elapsed times but different dates.
    matching = {
        start
        for item, start in zip(candidates, starts, strict=True)
        if np.array_equal(item, chosen, equal_nan=True)
    }
    may_start_with_year = re.fullmatch(r"\d\d-\d\d-\d\d", str(dates.dropna().iloc[0]))
    return chosen, matching.pop() if len(matching) == 1 and not may_start_with_year else None


def _get_start(timestamps: pd.Series) -> datetime | None:
    first = timestamps.iloc[pd.isna(timestamps.array[:100]).argmin()]
    is_date = isinstance(first, pd.Timestamp) and first.year > 1970
    return first.to_pydatetime(warn=False) if is_date else None


def _list_date_formats(example: str) -> list[str]:
    if re.search("[A-Za-z]", example):
        return ["mixed"]
    mark = re.sub(r"\d", "", example)[0]
    if re.match(r"\d{4}", example):
        return [mark.join(["%Y", "%m", "%d"][: example.count(mark) + 1])]
    year = "%Y" if re.search(r"\d{4}$", example) else "%y"
    orders = [("%d", "%m")] if mark == "." else [("%d", "%m"), ("%m", "%d")]
    return [mark.join([*order, year]) for order in orders]


def _choose_date_order(candidates: list[Floats]) -> Floats | None:
    """Return the more regular of the day-first and month-first times, or ``None`` if unclear."""
    if len(candidates) < 2 or np.array_equal(candidates[0], candidates[1], equal_nan=True):
        return candidates[0] if candidates else None
    steps = [np.abs(np.diff(candidate[np.isfinite(candidate)])) for candidate in candidates]
    irregularities = [
        candidate.max() / np.median(candidate[candidate > 0]) if candidate.any() else 1.0
        for candidate in steps
    ]
    return (
        candidates[int(np.argmin(irregularities))]
        if max(irregularities) > 3 * min(irregularities)
        else None
    )


def _to_elapsed_seconds(timestamps: pd.Series) -> Floats:
    has_zone = isinstance(timestamps.dtype, pd.DatetimeTZDtype)
    values = (timestamps.dt.tz_convert(None) if has_zone else timestamps).to_numpy()
    return (values - values[np.isnat(values).argmin()]) / np.timedelta64(1, "s")


def _parse_time_of_day(texts: pd.Series, *, hours_first: bool) -> Floats:
    """Return seconds since midnight, in UTC where a zone is given."""
    with suppress(ValueError):
        if texts.str.match(r"\d\d:\d\d:\d\d").all():  # Fast path: the ISO 8601 parser.
            timestamps = "1970-01-01T" + texts.str.replace(",", ".")
            times = pd.to_datetime(timestamps, format="ISO8601", utc=True).dt.tz_convert(None)
            return (times.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    parts = texts.str.extract(
        r"^(\d+):(\d\d)(?::(\d\d))?(?:[.,:](\d+))?\s?([AaPp])?[Mm]? ?(?:([+-])(\d\d):?(\d\d)?)?"
    )
    first_field, second_field, third_field, zone_hours, zone_minutes = (
        parts[i].astype(float).to_numpy() for i in (0, 1, 2, 6, 7)
    )
    fraction = ("0." + parts[3].fillna("0")).astype(float).to_numpy()
    if not hours_first and np.isnan(third_field).all() and fraction.any():  # As in 12:34.5
        return first_field * 60 + second_field + fraction
    hours = np.where(
        parts[4].isna(), first_field, first_field % 12 + 12 * parts[4].isin(["P", "p"])
    )
    utc_offset = np.nan_to_num(zone_hours) * 3600 + np.nan_to_num(zone_minutes) * 60
    utc_offset *= np.where(parts[5].isin(["-"]), -1, 1)
    return hours * 3600 + second_field * 60 + np.nan_to_num(third_field) + fraction - utc_offset


def _parse_elapsed_time_of_day(texts: pd.Series) -> Floats:
    days: Floats | float = 0.0
    if texts.str.contains("day", regex=False).any():  # A duration, as in "1 day, 0:50:00".
        days = texts.str.extract(r"^(\d+) day")[0].astype(float).fillna(0).to_numpy()
        texts = texts.str.replace(r"^\d+ days?,? ", "", regex=True)
    seconds = _parse_time_of_day(texts, hours_first=False) + days * SECONDS_PER_DAY
    crosses_midnight = np.diff(seconds) < -SECONDS_PER_DAY / 2
    seconds[1:] += SECONDS_PER_DAY * np.cumsum(crosses_midnight)
    return (seconds - seconds[np.isfinite(seconds).argmax()]).round(9)
