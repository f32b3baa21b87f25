"""File name patterns, such as ``{label}_{rpm}_{unit}.wav``, whose fields are manifest columns."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from faultsift.data.dates import YEAR_FIRST_PATTERN
from faultsift.errors import InputError
from faultsift.text import format_list

_FIELD = re.compile(r"(\{\w+\}|\*)")
_NUMBER = r"(?<!\d)\d++(?:\.\d++)?"
_NUMERIC_FIELDS = ("rpm", "rate", "teeth", "pulses_per_revolution")
_TIME_OF_DAY = r"\d\d[-._:h]?\d\d(?:[-._:m]?\d\d)?"
_DATE = rf"(?<!\d)(?:{YEAR_FIRST_PATTERN}|\d\d?[-._]\d\d?[-._]\d{{4}}(?:[-_T ]{_TIME_OF_DAY})?)"
_EXTENSION = re.compile(r"\.[a-z]\w*(\.gz)?$", re.IGNORECASE)
#: Bounds regex backtracking, which grows exponentially with the number of fields.
_MAX_FIELDS = 8
_EXAMPLE = "'{label}_{rpm}_{unit}.wav'"


class PatternMatches(NamedTuple):
    """The result of `match_pattern`."""

    #: The match of each matching name. Its named groups are the fields.
    matches: dict[str, re.Match[str]]
    warnings: list[str]


def match_pattern(pattern: str, names: Sequence[str]) -> PatternMatches:
    """Match `pattern` against the end of each of `names`, which are paths with ``/``.

    Each ``{name}`` captures a manifest column, and ``*`` matches text that is ignored.

    >>> match_pattern("{unit}_{time}", ["a_1_20240131_1200.wav"]).matches.popitem()[1].groups()
    ('a_1', '20240131_1200')
    """
    # A pattern without a file extension matches any extension.
    has_extension = re.search(r"\.(\w+|\*)$", pattern)
    texts = {name: name if has_extension else _EXTENSION.sub("", name) for name in names}
    matches: dict[str, re.Match[str]] = {}
    ambiguous = []
    for time_pattern in (_TIME_OF_DAY,) if "{date}" in pattern.casefold() else (_DATE, _NUMBER):
        greedy, lazy = (_compile_pattern(pattern, mode, time_pattern) for mode in ("+", "+?"))
        for name, text in texts.items():
            if name not in matches and (match := greedy.search(text)):
                matches[name] = match
                if (other := lazy.search(text)) and other.groups() != match.groups():
                    ambiguous.append(name)
    warnings = []
    if unmatched := [name for name in names if name not in matches]:
        warnings.append(f"Skipped files that do not match the pattern: {format_list(unmatched)}.")
    if ambiguous:
        warnings.append(
            f"These files match the pattern in more than one way: {format_list(ambiguous, 4)}. "
            f"The first was read as {', '.join(matches[ambiguous[0]].groups())}. If that is wrong, "
            "write one field or '*' for each part of the name."
        )
    return PatternMatches({name: matches[name] for name in names if name in matches}, warnings)


def _compile_pattern(pattern: str, quantifier: str, time_pattern: str) -> re.Pattern[str]:
    parts = _FIELD.split(pattern.replace("\\", "/"))
    fields = [part.strip("{}").casefold() for part in parts[1::2]]
    field_names = [field for field in fields if field != "*"]
    typed_patterns = dict.fromkeys(_NUMERIC_FIELDS, _NUMBER) | {"time": time_pattern}
    has_adjacent_fields = any(
        not separator and (fields[index] in typed_patterns) == (fields[index + 1] in typed_patterns)
        for index, separator in enumerate(parts[2:-1:2])
    )
    if (
        not field_names
        or len(set(field_names)) < len(field_names)
        or not all(name.isidentifier() and name != "file" for name in field_names)
        or len(fields) > _MAX_FIELDS
        or has_adjacent_fields
    ):
        raise InputError(
            f"The pattern {pattern!r} needs 1 to {_MAX_FIELDS} fields of different names, with "
            f"text between them, as in {_EXAMPLE}."
        )
    parts[::2] = map(re.escape, parts[::2])
    parts[1::2] = (
        f"[^/]*{quantifier[1:]}"
        if field == "*"
        else f"(?P<{field}>{typed_patterns.get(field, '[^/]' + quantifier)})"
        for field in fields
    )
    return re.compile(f"(?:^|/){''.join(parts)}$", re.IGNORECASE)
