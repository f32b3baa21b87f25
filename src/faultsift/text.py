"""Normalisation of names and labels, and formatting of lists for messages.

The ``normalize_`` functions return comparison keys. They differ in what they ignore, and stored
models depend on `normalize_name` to find their columns and categories.
"""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

_INTEGER_WITH_ZERO_FRACTION = re.compile(r"([+-]?\d+)[.,]0+")
_INVISIBLE_CHARACTERS = dict.fromkeys(map(ord, "\u200b\u200e\u200f\ufeff"))


def clean_text(value: object) -> str:
    """Return `value` for display: NFC, single spaces, and an integer without its ``.0``."""
    composed = unicodedata.normalize("NFC", str(value)).translate(_INVISIBLE_CHARACTERS)
    text = _collapse_whitespace(composed)
    return match[1] if (match := _INTEGER_WITH_ZERO_FRACTION.fullmatch(text)) else text


def normalize_name(name: object) -> str:
    """Return the key of a column name or category, which ignores case and extra whitespace.

    >>> normalize_name(" Flow  Rate")
    'flow rate'
    """
    return _collapse_whitespace(str(name)).casefold()


def normalize_label(label: object) -> str:
    """Return the key of a label, which also ignores a final full stop and integer formatting.

    >>> normalize_label("Inner "), normalize_label(1.0), normalize_label("01")
    ('inner', '1', '1')
    """
    text = unicodedata.normalize("NFKC", clean_text(label)).casefold()
    text = text.rstrip(".") or text
    return text.lstrip("0") or "0" if text.isdecimal() else text


@lru_cache(maxsize=4096)
def normalize_keyword(name: str) -> str:
    """Return only the letters and digits of `name`, case-folded, to look it up among keywords.

    >>> normalize_keyword("Sample_Rate (Hz)")
    'sampleratehz'
    """
    return re.sub(r"[\W_]+", "", name.casefold())


def normalize_file_name(name: str) -> str:
    """Return the key of a path component, which ignores case and Unicode composition."""
    return unicodedata.normalize("NFC", name).casefold()


def format_suggestion(word: object, choices: Iterable[str]) -> str:
    """Return `` Did you mean 'x'?`` for the closest of `choices`, or ``""`` if none is close."""
    matches = difflib.get_close_matches(str(word).lower(), list(choices), n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""


def format_list(items: Iterable[object], max_items: int = 8) -> str:
    """Join the first `max_items` of `items` with commas, and count the remainder.

    >>> format_list("abcd", max_items=2)
    'a, b and 2 more'
    """
    texts = [str(item) for item in items]
    remainder = f" and {len(texts) - max_items} more" if len(texts) > max_items else ""
    return ", ".join(texts[:max_items]) + remainder


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or plural of `noun`.

    >>> format_count(1, "unit"), format_count(12000, "row"), format_count(3, "class")
    ('1 unit', '12,000 rows', '3 classes')
    """
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())
