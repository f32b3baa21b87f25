"""Recognition of the columns that identify or count rows, from their names and their values."""

import re

import numpy as np

from faultsift.data import Floats
from faultsift.io.names import is_possible_time_name
from faultsift.text import normalize_name

_SUFFIX = r"(id|no\.?|nr\.?|num|number|name|tag|#)"
_SERIAL = r"(.*[ _.-])?(serial|s/n|sn)|seriennummer"
#: Names of a column that identifies the unit of a row, coarsest grouping first.
UNIT_NAME_PATTERNS = [
    re.compile(rf"{name}([ _.-]?{_SUFFIX})?")
    for name in ("unit", "machine", "asset", "recording", "file")
]
_EQUIPMENT_NAME_PATTERN = re.compile(
    r"(pump|motor|engine|bearing|gearbox|valve|fan|compressor|turbine|generator|spindle|tool|robot"
    rf"|meter|device|equipment|rig|vehicle|specimen|dut|part|{_SERIAL})([ _.-]?{_SUFFIX})?"
)
_ID_NAME_PATTERN = re.compile(
    r"(.*[ _.-])?(id|uid|udi|uuid)|index|idx|row|#|no\.?|nr\.?|unnamed.*"
    r"|(row|sample|serial|record|case|part)[ _.-]?(no\.?|nr\.?|num|number|index|id)|serial"
)
#: Names that denote a measurement if the values are fractional, such as ``S/N`` in decibels.
_INTEGER_ID_NAME_PATTERN = re.compile(
    r".+[ _.-](id|no\.?|nr\.?|num|number)|.+#"
    rf"|({_SERIAL}|batch|lot|run|test|trial)([ _.-]?{_SUFFIX})?"
)
_TOTAL_NAME_PATTERN = re.compile(r"hours|total|cumul|counter|odometer|mileage|runtime|energy|wh\b")
_MIN_COUNTER_ROWS = 10
#: Distinct integers are serial numbers if a measurement as dense would repeat this many times.
_MIN_EXPECTED_REPEATS = 8


def is_equipment_name(name: str) -> bool:
    """Return whether `name` denotes a machine, a part or its serial number."""
    return bool(_EQUIPMENT_NAME_PATTERN.fullmatch(_normalize_words(name)))


def is_id_name(name: str, *, is_discrete: bool) -> bool:
    """Return whether `name` denotes identifiers. `is_discrete`: its values are text or integers.

    >>> is_id_name("TestNo", is_discrete=True), is_id_name("Mach number", is_discrete=False)
    (True, False)
    """
    if any(p.fullmatch(normalize_name(name)) for p in (_ID_NAME_PATTERN, *UNIT_NAME_PATTERNS)):
        return True
    return is_discrete and bool(_INTEGER_ID_NAME_PATTERN.fullmatch(_normalize_words(name)))


def is_integer_column(values: Floats) -> bool:
    """Return whether every value is an integer or missing."""
    return not (np.abs(values - np.round(values)) > 0).any()


def is_counter(name: str, values: Floats, *, is_monitored: bool) -> bool:
    """Return whether `values` count rows, parts or time, in any row order.

    With `is_monitored`, a steady rise alone is not enough: it may be the drift to detect.
    """
    values = values[~np.isnan(values)]
    if len(values) < _MIN_COUNTER_ROWS:
        return False
    steps = np.diff(values)
    steps = steps if np.median(steps) >= 0 and steps.any() else -steps
    has_time_name = is_possible_time_name(name)
    if has_time_name or is_integer_column(values):
        # A counter may restart, as for each batch or unit.
        is_rising = np.mean(steps > 0) >= 0.9
        is_regular = np.mean(np.isclose(steps, np.median(steps))) >= 0.8
        if (steps > 0).all() or (is_rising and (is_regular or not is_monitored)):
            return True
        if _lacks_expected_repeats(values):
            return True
    is_monotonic = (steps >= 0).all() or (steps <= 0).all()
    if not is_monotonic or np.count_nonzero(steps) < _MIN_COUNTER_ROWS - 1:
        return False
    if has_time_name or _TOTAL_NAME_PATTERN.search(normalize_name(name)):
        return True
    # Time rises evenly with the row number. A measurement that the table is sorted by does not.
    return not is_monitored and abs(np.corrcoef(values, np.arange(len(values)))[0, 1]) > 0.99


def _lacks_expected_repeats(values: Floats) -> bool:
    """Return whether `values` are too dense on their grid to be distinct by chance."""
    distinct = np.unique(values)
    repeat_count = len(values) - len(distinct)
    if repeat_count > 0.05 * len(values):
        return False
    if not repeat_count and np.ptp(values) < 1.1 * len(values) and is_integer_column(values):
        return True
    # Ten gaps of mean width w, in grid steps, come with 10 / (2 w) repeats.
    mean_gaps = np.diff(distinct[::10]) / (10 * np.diff(distinct).min())
    expected_count = float(np.sum(5 / mean_gaps))
    return expected_count >= _MIN_EXPECTED_REPEATS and repeat_count <= 0.05 * expected_count


def _normalize_words(name: str) -> str:
    """Return `normalize_name` of `name`, with a space between the words of camel case."""
    return normalize_name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
