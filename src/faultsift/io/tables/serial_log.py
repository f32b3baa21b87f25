"""Conversion of serial console logs to delimited text.

Their lines have an arrival time, as in ``08:00:00.010 -> 1,2``, or named values, as in ``x:1 y:2``.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from faultsift.io import limits
from faultsift.io.tables.dialect import NO_SEPARATOR, detect_dialect

_TIME = r"(?:\d{4}-\d\d-\d\d[ T])?\d\d:\d\d:\d\d(?:[.,:]\d+)?"
_PREFIX = re.compile(rf'((?:[^,;\t]{{0,40}}[,;\t])??"?)(?:({_TIME}) ?-?>|\[({_TIME})\]) ?')
_NUMBER = r"[-+]?(?:\d++(?:,\d++|\.?\d*+)|\.\d++)(?:[eE][-+]?\d++)?|nan"
#: A name of one or two words, a number, and perhaps a unit.
_NAMED_VALUE = re.compile(
    rf"\b((?:[^\W\d]\w{{0,30}}+ )?[^\W\d]\w{{0,30}}+) *[:=] *({_NUMBER})(?![\d.:]|,\d)"
    r"(?: ?[^\s\d,;|\":=][^\s,;|\":=]{0,8}+(?= *(?:[,;|\t\"]|$)))?"
)
#: A quick test: any mark of a serial log, but not the colons of a clock time.
_HINT = re.compile(r"[>\]=]|(?<!:\d\d):(?!\d\d:)")
_SAMPLE_LINES, _HEAD_LINES = 20, 600
_MAX_LINE_LENGTH = 100_000
_TIME_COLUMN = "arrival time"


def is_serial_log(head: Sequence[str]) -> bool:
    """Return whether most of the last lines of `head` have an arrival time or named values."""
    lines = [line.strip() for line in head[-_SAMPLE_LINES:] if line.strip()]
    if not _HINT.search("".join(lines)):
        return False
    count = sum(bool(_PREFIX.match(line) or _has_named_values(line)) for line in lines)
    return count > max(3, 0.8 * len(lines))


def convert_serial_log(path: Path, lines: Iterable[str]) -> str:
    """Return the `lines` of the file at `path` as delimited text with a header."""
    times, texts = [], []
    for line in lines:
        prefix = _PREFIX.match(line := line.removeprefix("\ufeff"))
        times.append((prefix[2] or prefix[3]).replace(",", ".") if prefix else "")
        text = (prefix[1] + line[prefix.end() :] if prefix else line).strip()
        # A spreadsheet quotes a whole line that it imported as one cell.
        is_one_cell = text.count('"') == 2 and text[0] == text[-1] == '"'
        texts.append((text[1:-1] if is_one_cell else text) + "\n")
    head = texts[:_HEAD_LINES]
    if 2 * sum(map(_has_named_values, head)) > len(head) - head.count("\n"):
        return _convert_named_values(path, times, texts)
    dialect = detect_dialect(path, head)
    separator = "\t" if dialect.separator == NO_SEPARATOR else dialect.separator
    header = dialect.header or [str(number + 1) for number in range(dialect.width)]
    rows = zip(times[dialect.skipped_lines :], texts[dialect.skipped_lines :], strict=True)
    return f"sep={separator}\n" + "".join(
        [separator.join(f'"{name}"' for name in (_TIME_COLUMN, *header)) + "\n"]
        + [f'"{time}"{separator}{text}' for time, text in rows if text.strip()]
    )


def _has_named_values(line: str) -> bool:
    """Return whether `line` has named values, and besides them only fewer plain words."""
    remainder, count = _NAMED_VALUE.subn(" ", line[:_MAX_LINE_LENGTH])
    words = re.findall(r'[^\s,;|">]+', remainder)
    return len(words) < count and all(map(str.isalpha, words))


def _convert_named_values(path: Path, times: list[str], texts: list[str]) -> str:
    """Return one row per sample, which ends when one of its names occurs again."""
    pairs = [_NAMED_VALUE.findall(text) for text in texts]
    counts = Counter(name for line in pairs for name, _ in line)
    # A name that occurs rarely is part of a message, such as ``baud=9600``.
    names = [name for name, count in counts.items() if 100 * count > len(texts) and count > 1]
    limits.check_limit(path, len(names), limits.MAX_CHANNELS, "channels")
    keys = {name.casefold(): name for name in names}
    rows: list[dict[str, str]] = []
    for time, line in zip(times, pairs, strict=True):
        if values := {keys[key]: value for name, value in line if (key := name.casefold()) in keys}:
            if not rows or rows[-1].keys() & values.keys():
                rows.append({_TIME_COLUMN: time})
            rows[-1] |= values
    header = [_TIME_COLUMN] * any(times) + list(keys.values())
    cells = ([row.get(name, "NaN") for name in header] for row in rows)
    return "".join("\t".join(line) + "\n" for line in (header, *cells))
