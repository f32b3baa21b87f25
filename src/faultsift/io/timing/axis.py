"""`TimeAxis`: the meaning of a vector of times, whichever format it comes from."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultsift.data import Floats
from faultsift.data.dates import parse_serial_date, parse_time
from faultsift.data.quality import MAX_LOG_RATE_HZ
from faultsift.errors import InputError, ReadError
from faultsift.io import names
from faultsift.io.options import ReadOptions
from faultsift.io.timing.inference import infer_time_base
from faultsift.io.timing.sequences import (
    compute_lower_median,
    is_integer_valued,
    is_mostly_increasing,
    is_ramp,
    is_steady_clock,
)
from faultsift.io.timing.time_base import SECONDS_PER_DAY, Evidence, TimeBase
from faultsift.text import format_list

#: Common logging intervals, in seconds.
_LOGGER_INTERVALS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600)
#: Logging intervals whose steps in hours, such as 1/60, are unusual as steps in seconds.
_HOUR_INTERVALS = (1, 2, 5, 10, 60)
#: LabVIEW counts seconds from 1904. Its dates since 2008 would be Unix times after 2074.
_LABVIEW_OFFSET = 2_082_844_800


@dataclass(frozen=True, eq=False)
class TimeAxis:
    """The times of a series of samples."""

    #: The elapsed time of each sample: in seconds, unless `evidence` is ``PLACEHOLDER``.
    elapsed: Floats
    #: A noun phrase that also states any assumption.
    source: str
    evidence: Evidence = Evidence.EXPLICIT
    #: The date and time of the first sample.
    start_time: datetime | None = None
    #: For a placeholder: whether the times are fractional and unitless, so possibly seconds.
    may_be_seconds: bool = False

    @property
    def seconds(self) -> Floats | None:
        """The elapsed seconds, or ``None`` if the unit is unknown."""
        return None if self.evidence is Evidence.PLACEHOLDER else self.elapsed

    def measure_time_base(self) -> TimeBase:
        """Return the rate and discontinuities of these times."""
        time_base = infer_time_base(self.elapsed, in_seconds=self.seconds is not None)
        if self.may_be_seconds:
            literal_rate_hz = infer_time_base(self.elapsed).rate_hz
            time_base = replace(time_base, unconfirmed_rate_hz=literal_rate_hz)
        evidence = min(self.evidence, time_base.evidence)
        return replace(time_base, source=self.source + time_base.source, evidence=evidence)


def interpret_times(
    values: NDArray[Any], source: str, unit: str | None, time_unit: str | None, name: str = ""
) -> TimeAxis:
    """Return the axis of the numbers or timestamps `values`, stored under `name` in `unit`.

    The unit is, in order: the option `time_unit`, `unit`, one in `name`, or one that the magnitude
    implies. Other fractional times are taken as seconds. Other integers may be any unit.
    """
    values = np.asarray(values)
    first = values[(is_known := np.isfinite(values[:2000])).argmax()]
    if values.dtype.kind in "Mm":
        is_date = values.dtype.kind == "M" and first > np.datetime64("1971")
        start_time = first.astype("M8[us]").item().replace(tzinfo=UTC) if is_date else None
        return TimeAxis((values - first) / np.timedelta64(1, "s"), source, start_time=start_time)
    scale = names.parse_time_unit(time_unit or unit) or names.find_time_unit_in_name(name)
    evidence, assumption = Evidence.EXPLICIT, ""
    if not time_unit and names.is_unconvertible_time_unit(unit):
        scale, evidence, assumption = 1.0, Evidence.PLACEHOLDER, f" (in {unit})"
    elif not scale:
        scale, evidence, assumption = _infer_scale(
            values[:2000][is_known], bool(re.search("date|datum", name.casefold()))
        )
    signed = values.astype(np.int64) if values.dtype.kind == "u" else values
    elapsed = signed - signed.dtype.type(first) if first else signed
    elapsed = np.multiply(elapsed, scale, dtype=np.float64) if scale != 1 else elapsed
    start_time = None
    if scale == SECONDS_PER_DAY:
        elapsed = elapsed.round(3)
    if origin := (unit or "").partition(" since ")[2]:  # The CF conventions of netCDF.
        with suppress(InputError, OverflowError, ValueError):
            if isinstance(epoch := parse_time(origin), datetime):
                start_time = epoch + timedelta(seconds=float(first) * scale)
    elif scale == SECONDS_PER_DAY:
        start_time = parse_serial_date(float(first))
    elif evidence is Evidence.EXPLICIT and is_unix_time(float(first) * scale):
        seconds = float(first) * scale
        start_time = datetime.fromtimestamp(seconds - _LABVIEW_OFFSET * (seconds > 3.3e9), UTC)
    may_be_seconds = evidence is Evidence.PLACEHOLDER and not (unit or is_integer_valued(values))
    elapsed = elapsed.astype(np.float64, copy=False)
    return TimeAxis(elapsed, source + assumption, evidence, start_time, may_be_seconds)


def detect_time_vector(
    name: str,
    values: NDArray[Any],
    unit: str | None,
    options: ReadOptions,
    *,
    is_axis: bool = False,
) -> TimeAxis | None:
    """Return the axis if the vector `name` has times or sample numbers, and otherwise ``None``.

    `is_axis` says that its position in the file is the usual one for times.
    """
    stem = name.rpartition(".")[2]
    if options.time_column:
        is_time = is_requested_time_column(name, options)
    elif values.dtype.kind in "Mm":
        is_time = True
    elif names.is_time_name(stem) or stem.casefold() == "t":
        is_time = is_mostly_increasing(values)
    else:
        is_axis = is_axis or names.is_possible_time_name(name) or bool(names.parse_time_unit(unit))
        is_time = is_axis and (is_ramp(values) or is_steady_clock(values))
    if is_time:
        return interpret_times(values, repr(name), unit, options.time_unit, stem)
    if options.time_column is None and is_ramp(values):  # It may be a frequency or an angle.
        source = f"{name!r}, which is not named as time (see --time-column)"
        return TimeAxis(values - np.float64(values[0]), source, Evidence.PLACEHOLDER)
    return None


def is_requested_time_column(name: str, options: ReadOptions) -> bool:
    """Return whether the ``time_column`` option is `name`, or its last components."""
    key = (options.time_column or "").casefold()
    return name.casefold() == key or name.casefold().endswith((f".{key}", f"/{key}"))


def check_time_column(path: Path, vector_names: list[str], options: ReadOptions) -> None:
    """Raise `ReadError` if the ``time_column`` option names none of `vector_names`."""
    if options.time_column and not any(
        is_requested_time_column(name, options) for name in ("none", *vector_names)
    ):
        raise ReadError(
            f"{path} has no time column {options.time_column!r}. "
            f"It has: {format_list(vector_names, 20)}."
        )


def is_unix_time(seconds: float) -> bool:
    """Return whether `seconds` since 1970 is a date between 1998 and 2096."""
    return 9e8 < seconds < 4e9


def _is_near(value: float, targets: tuple[float, ...], tolerance: float) -> bool:
    return any(abs(value - target) <= tolerance * target for target in targets)


def _infer_scale(times: NDArray[Any], has_date_name: bool) -> tuple[float, Evidence, str]:
    """Return the seconds per unit of unitless `times`, the evidence, and the assumption made."""
    unknown = 1.0, Evidence.PLACEHOLDER, " (no unit is stated)"
    first = float(times[0]) if len(times) else np.nan
    for scale in (1.0, 1e-3, 1e-6, 1e-9):
        if is_unix_time(first * scale):
            return scale, Evidence.EXPLICIT, " (in Unix time)"
    if has_date_name:
        return (
            (SECONDS_PER_DAY, Evidence.EXPLICIT, " (in days)")
            if parse_serial_date(first)
            else unknown
        )
    steps = np.diff(times.astype(np.float64))
    step = compute_lower_median(steps) if len(steps) else 0.0
    interval = step * SECONDS_PER_DAY
    if parse_serial_date(first):
        # Elapsed seconds of this magnitude are not logged in steps below a microsecond.
        is_in_days = 0 < step < 1e-6 or _is_near(interval, _LOGGER_INTERVALS, 0.01)
    else:
        # A time of day in a spreadsheet. From zero, steps of 1/1440 or 1/5760 may be seconds.
        intervals = _LOGGER_INTERVALS[: None if first > 10 * step else 7]
        is_in_days = 0 <= first < 1 and _is_near(interval, intervals, 0.002)
    if is_in_days:
        return SECONDS_PER_DAY, Evidence.ASSUMED, " (taken as days)"
    # A precise step such as 0.625 is unusual for a slow log in seconds, but usual in milliseconds.
    is_odd_interval = step * MAX_LOG_RATE_HZ > 1 and abs(step * 20 - round(step * 20)) > 0.05
    is_odd_interval |= step > 1 and abs(step - round(step)) > 0.05
    is_odd_interval |= _is_near(step * 3600, _HOUR_INTERVALS, 0.002)
    if is_integer_valued(times) or (is_odd_interval and np.ptp(steps) < 0.02 * step):
        return unknown
    return 1.0, Evidence.ASSUMED, " (taken as seconds)"
