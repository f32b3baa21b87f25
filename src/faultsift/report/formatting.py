"""Formatting of numbers and names for reports."""

import math

from faultsift.evaluation.result import Evaluation

_GROUP_NOUNS = {"unit": "unit", "recording": "recording", "time": "block", "row": "row"}


def format_percent(fraction: float | None) -> str:
    """Format `fraction` as a percentage, without rounding to 0% or 100%.

    >>> [format_percent(fraction) for fraction in (0.9167, 0.9996, 1, 0.003, None)]
    ['92%', '>99%', '100%', '<1%', '–']
    """
    if fraction is None:
        return "–"
    text = f"{fraction:.0%}"
    if text == "100%" and fraction < 1 - 1e-9:
        return ">99%"
    return "<1%" if text == "0%" and fraction > 1e-9 else text


def format_interval(interval: tuple[float, float] | None) -> str:
    """Format `interval` in percent. Below 2 points wide, round outwards to one decimal.

    >>> format_interval((0.763, 0.981)), format_interval((0.9384, 0.9412))
    ('76% to 98%', '93.8% to 94.2%')
    """
    if interval is None:
        return "–"
    low, high = interval
    if high - low < 0.02:
        return f"{math.floor(1000 * low) / 10:g}% to {math.ceil(1000 * high) / 10:g}%"
    return f"{format_percent(low)} to {format_percent(high)}"


def format_number(value: object) -> str:
    """Format a float with 4 significant digits, or a list or dict of values.

    >>> format_number({"C": 12.34567, "kernel": "rbf"}), format_number([0.5, 123456.7])
    ('C 12.35, kernel rbf', '0.5, 123,457')
    """
    if isinstance(value, dict):
        return ", ".join(f"{name} {format_number(item)}" for name, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(format_number, value))
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return "–"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def truncate_middle(text: object, max_length: int = 80) -> str:
    """Truncate `text` to `max_length` in the middle, since names often differ only at one end.

    >>> truncate_middle("site/line 4/pump 17.wav", 15)
    'site/li… 17.wav'
    """
    string, half_length = str(text), (max_length - 1) // 2
    return (
        string if len(string) <= max_length else f"{string[:half_length]}…{string[-half_length:]}"
    )


def get_group_noun(evaluation: Evaluation) -> str:
    """Return the noun for the groups that `evaluation` held out."""
    return _GROUP_NOUNS[evaluation.split]
