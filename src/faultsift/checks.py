"""Argument validation with uniform error messages."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from faultsift.errors import InputError
from faultsift.text import format_suggestion

# The built-in types come first, because checks of abstract ones take ten times as long.
_INTEGER_TYPES, _REAL_TYPES = (int, Integral), (float, int, Real)


def check_integer(name: str, value: object, minimum: int = 1, maximum: float = math.inf) -> int:
    """Return `value` as an int from `minimum` to `maximum`. ``True`` is rejected."""
    if (
        isinstance(value, _INTEGER_TYPES)
        and not isinstance(value, bool)
        and minimum <= int(value) <= maximum
    ):
        return int(value)
    raise InputError(f"{name} must be an integer {_format_range(minimum, maximum)}, got {value!r}.")


def check_float(name: str, value: object, minimum: float = 0.0, maximum: float = math.inf) -> float:
    """Return `value` as a finite float from `minimum` to `maximum`."""
    if (number := _to_finite_float(value)) is not None and minimum <= number <= maximum:
        return number
    raise InputError(f"{name} must be a number {_format_range(minimum, maximum)}, got {value!r}.")


def check_positive(name: str, value: object) -> float:
    """Return `value` as a finite float above zero."""
    if (number := _to_finite_float(value)) is not None and number > 0:
        return number
    raise InputError(f"{name} must be a number above 0, got {value!r}.")


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return `value` if it is among `choices`."""
    if isinstance(value, str) and value in choices:
        return value
    raise InputError(
        f"{name} must be one of {', '.join(choices)}; got {value!r}."
        + format_suggestion(value, choices)
    )


def _to_finite_float(value: object) -> float | None:
    if isinstance(value, _REAL_TYPES) and not isinstance(value, bool) and math.isfinite(value):
        return float(value)
    return None


def _format_range(minimum: float, maximum: float) -> str:
    return (
        f"of at least {minimum:.12g}"
        if maximum == math.inf
        else f"from {minimum:.12g} to {maximum:.12g}"
    )
