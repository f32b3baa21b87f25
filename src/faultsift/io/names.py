"""Inference of the role and physical unit of a column or variable from its name."""

import re
from functools import lru_cache

from faultsift.text import normalize_keyword

_BRACKETED = re.compile(r"(.*?\S)\s*[(\[]\s*([^()\[\]]+?)\s*[)\]]")
_SECONDS_PER_UNIT = {
    word: seconds
    for seconds, words in {
        1e-9: "ns nsec nanos nanosec nanosecond nanoseconds",
        1e-6: "us μs usec μsec micros microsecond microseconds",
        1e-3: "ms msec millis millisecond milliseconds",
        1.0: "s sec secs second seconds sek sekunden",
        60.0: "min mins minute minutes minuten",
        3600.0: "h hr hrs hour hours stunden",
        86400.0: "d day days",
    }.items()
    for word in words.split()
}
#: Time axis units that are not converted to seconds, such as ``0.1 ms`` or ``years``.
_UNCONVERTIBLE_TIME_UNIT = re.compile(
    r"[x*×]? ?\d[\d.,/^e+-]* ?[a-zμ]*s(ec)?|ps|std|m|y|yrs?|deg"
    r"|(year|month|week|rev|cycle|sample|tick)s?"
)
_TIME = re.compile(
    r"(elapsed|relative|rel|absolute|abs|sample|unix|epoch|utc|local|system|log)?"
    r"(time|times|timestamp|timestamps|datetime|date|elapsed|epoch|zeit|zeitstempel|datum"
    r"|uhrzeit|temps|tiempo|fecha|tempo|tijd|czas|时间|時間|время)(elapsed|utc|local|axis|vector)?"
)
_COUNTER = re.compile(
    r"(index|idx|sequence|seq|id|no|nr)|(sample|row|record|point|scan|line|case)s?"
    r"(index|idx|id|no|nr|num|number|count)?"
)
_LABEL = re.compile(
    r"(label|labels|class|classes|target|anomaly|changepoint|fault|health|condition|state|status)"
    r"(id|type|code|label|class|name|state)?|(is)(anomaly|fault|faulty)|unit|unitid|machineid"
)
_SENSOR_KEY = re.compile(
    r"(sensor|channel|ch|axis|tag|var|variable|parameter|field|metric|signal|topic|measurement)"
    r"(id|index|name|no|nr|type|path)?|name|(item|point|node|entity|device)(id|name)"
    r"|device|mac(address)?"
)
#: Columns that describe samples, provided that their values are integers.
_QUALITY = re.compile(
    r"(data|opc|sample|value)?(quality|qual|validity|valid|qc|flags?|statuscode|crc|checksum)"
    r"(code|flag)?|(packet|frame|block|segment|run|seq|sequence)(id|no|nr|num|number|index|count|counter)?"
    r"|counter|table|markers?|event(marker)?|(alarm|alm)(ch|out)?\d*"
)
_RATE = re.compile(
    r"fs|sr|srate|sfreq|fsamp(le)?|(sample|sampling|samp|scan|acquisition)(rate|freq|frequency)"
    r"|samplespersecond|abtastrate|abtastfrequenz"
)
#: These are sampling rates only with a unit: a data rate may also be in baud.
_RATE_WITH_UNIT = re.compile(r"(output)?datarate|odr")
_INTERVAL = re.compile(
    r"dt|deltat|deltax|x?increment|xinc|time(step|increment|interval)|tinterval"
    r"|(sample|sampling)(interval|period)|hresolution"
)
_HERTZ = {"hz": 1.0, "s/s": 1.0, "sa/s": 1.0, "sps": 1.0}
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}
#: The files of a data set repeat the same names.
_cache = lru_cache(maxsize=4096)


@_cache
def split_unit(name: str) -> tuple[str, str | None]:
    """Split `name` into its stem and the physical unit in trailing brackets, if any.

    >>> split_unit("Accel [m/s^2]"), split_unit("Accel")
    (('Accel', 'm/s^2'), ('Accel', None))
    """
    parts = _BRACKETED.fullmatch(name) if len(name) < 200 else None
    return (parts[1], parts[2]) if parts and not parts[2].isdecimal() else (name, None)


def parse_time_unit(unit: str | None) -> float | None:
    """Return the length of `unit` in seconds, or ``None`` if it is not a time unit."""
    return _SECONDS_PER_UNIT.get(normalize_keyword(unit.partition(" since ")[0])) if unit else None


@_cache
def find_time_unit_in_name(name: str) -> float | None:
    """Return the length in seconds of the time unit in `name`, or ``None`` if it has none.

    >>> list(map(find_time_unit_in_name, ["t_ms", "Time (h since start)", "Time of day"]))
    [0.001, 3600.0, None]
    """
    words = split_words(re.split(r"(?i)[ _](?:since|of|from)[ _]", name)[0])
    if len(words) == 1:  # A single letter is a unit only as the last of several words.
        return parse_time_unit(words[0]) if len(words[0]) > 1 else None
    units = [*words[-1:], *(word for word in words[1:] if len(word) > 1)]
    return next(filter(None, map(parse_time_unit, units)), None)


def is_unconvertible_time_unit(unit: str | None) -> bool:
    """Return whether `unit` can label a time axis, but is not converted to seconds."""
    return bool(unit and _UNCONVERTIBLE_TIME_UNIT.fullmatch(unit.casefold()))


@_cache
def is_time_name(name: str) -> bool:
    """Return whether `name` unambiguously denotes time."""
    words = split_words(split_unit(name)[0])
    if words and find_time_unit_in_name(name) and parse_time_unit(words[-1]):
        words = words[: -2 if words[-2:-1] == ["in"] else -1]
    stem = "".join(words)
    return bool(_TIME.fullmatch(stem) or (stem in ("", "t") and find_time_unit_in_name(name)))


@_cache
def is_possible_time_name(name: str) -> bool:
    """Return whether `name` denotes time, provided that the column increases uniformly.

    >>> list(map(is_possible_time_name, ["Time - Plot 1", "ts", "Temperature"]))
    [True, True, False]
    """
    words = split_words(name)
    return normalize_keyword(name) in ("t", "s", "ts", "tstamp", "xvalue", "xaxis") or any(
        map(_TIME.fullmatch, words)
    )


def is_counter_name(name: str) -> bool:
    """Return whether `name` is a conventional name for row numbers."""
    return name.strip() == "#" or bool(_COUNTER.fullmatch(normalize_keyword(name)))


def is_label_name(name: str) -> bool:
    """Return whether `name` is a conventional name for labels."""
    return bool(_LABEL.fullmatch(normalize_keyword(name)))


def is_sensor_key_name(name: str) -> bool:
    """Return whether `name` can denote the sensor id column of a long-format table."""
    return bool(_SENSOR_KEY.fullmatch(normalize_keyword(name)))


def is_quality_name(name: str) -> bool:
    """Return whether `name` is a conventional name for quality codes, markers or packet numbers."""
    return bool(_QUALITY.fullmatch(normalize_keyword(name)))


def is_metadata_name(name: str, is_integer: bool) -> bool:
    """Return whether a vector called `name` has labels or, if `is_integer`, codes."""
    return is_label_name(name) or (is_integer and is_quality_name(name))


def is_frequency_name(name: str, unit: str | None = None) -> bool:
    """Return whether `name`, or its `unit`, denotes frequency."""
    stem = normalize_keyword(split_unit(name)[0])
    is_named = re.fullmatch(r"f|cpm|freq(uency|uenz|uencies|s)?(bins?)?(hz|khz|axis)?", stem)
    return bool(is_named or parse_rate_unit(unit or stem))


def is_speed_name(name: str) -> bool:
    """Return whether `name` denotes a shaft speed in rpm."""
    return normalize_keyword(name).endswith("rpm")


@_cache
def parse_rate_setting(
    name: str, value: float, unit: str | None = None, axis_unit: str | None = None
) -> float | None:
    """Return the rate in Hz for a rate or interval setting, or ``None`` for any other setting.

    An interval without a `unit` is in `axis_unit`, or else in seconds.

    >>> parse_rate_setting("Sample rate (kHz)", 12), parse_rate_setting("dt", 0.5)
    (12000.0, 2.0)
    >>> print(parse_rate_setting("gain", 2))
    None
    """
    name, bracketed_unit = split_unit(name.strip(" :=#%"))
    words, unit = split_words(name), unit or bracketed_unit
    if len(words) > 1 and (parse_rate_unit(words[-1]) or parse_time_unit(words[-1])):
        unit = words.pop()
    if not 0 < value < float("inf"):
        return None
    stem = "".join(words)
    is_rate = _RATE.fullmatch(stem) or (unit and _RATE_WITH_UNIT.fullmatch(stem))
    if is_rate and (hertz := parse_rate_unit(unit or "hz")):
        return value * hertz
    seconds = parse_time_unit(unit or axis_unit or "s")
    # In seconds, a "sample time" may be the duration.
    if seconds and (_INTERVAL.fullmatch(stem) or (stem == "sampletime" and seconds < 1)):
        return float(f"{1 / (value * seconds):.12g}")
    return None


def parse_rate_unit(unit: str) -> float | None:
    """Return the size of `unit` in Hz, or ``None`` if it is not a rate unit."""
    if unit == "mHz":
        return 1e-3
    unit = unit.casefold()
    if unit in _HERTZ:
        return 1.0
    return _PREFIXES.get(unit[:1]) if unit[1:] in _HERTZ else None


def deduplicate_names(names: list[str]) -> list[str]:
    """Return `names`, with a numeric suffix appended to each duplicate.

    >>> deduplicate_names(["x", "x", "y"])
    ['x', 'x #2', 'y']
    """
    counts: dict[str, int] = {}
    for name in names:
        unique = name
        while unique in counts:
            counts[name] += 1
            unique = f"{name} #{counts[name]}"
        counts[unique] = 1
    return list(counts)


def natural_sort_key(name: str) -> tuple[list[str | int], str]:
    """Return a key by which ``ch2`` sorts before ``ch10``."""
    parts = re.split(r"([0-9]{1,30})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def split_words(name: str) -> list[str]:
    """Return the case-folded words of `name`, which may be in snake case or camel case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).casefold())
