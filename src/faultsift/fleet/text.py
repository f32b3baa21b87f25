"""Conversion of users' text and of results to values that both databases accept."""

import math
from collections.abc import Mapping
from typing import Any

from faultsift.errors import InputError
from faultsift.text import clean_text, normalize_name

MAX_NAME_LENGTH = 200


def sanitize_document(value: Any) -> Any:
    r"""Replace NUL and lone surrogates in all text of `value`, and NaN and infinity by ``None``.

    >>> sanitize_document({"a\0": (float("nan"), "\udcff")})
    {'a?': (None, '?')}
    """
    if isinstance(value, str):
        return value.encode(errors="replace").decode().replace("\0", "?")
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {sanitize_document(key): sanitize_document(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(sanitize_document, value))
    return value


def check_name(parameter: str, value: object) -> str:
    """Return a unit's name or a label as it is displayed, or raise `InputError`."""
    name = "" if value is None else sanitize_document(clean_text(value))
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise InputError(
            f"{parameter} must have 1 to {MAX_NAME_LENGTH} characters, got {len(name)}."
        )
    return name


def get_unit_key(name: object) -> str:
    """Return the key of a unit, which ignores case and extra whitespace."""
    return normalize_name(check_name("unit", name))
