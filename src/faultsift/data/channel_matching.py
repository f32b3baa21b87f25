"""The rules by which the channels of different recordings correspond.

Inspection, training and diagnosis all use these, so that they agree.
"""

from collections.abc import Iterable


def is_matched_by_position(channel_count: int, *, channels_selected: bool) -> bool:
    """Return whether a recording's channels are matched by position instead of by name.

    That holds for a single channel, and for channels that the user selected.
    """
    return channels_selected or channel_count == 1


def normalize_channel_name(name: str) -> str:
    """Return the key by which channel names are compared. Stored models depend on it."""
    return name.casefold()


def find_channel_indices(available: Iterable[str], requested: Iterable[str]) -> dict[str, int]:
    """Map each `requested` name to its index in `available`. Absent names are omitted.

    If several `available` names have the same key, the last one is used.

    >>> find_channel_indices(["X", "Y"], ["y", "z"])
    {'y': 1}
    """
    indices = {normalize_channel_name(name): index for index, name in enumerate(available)}
    keys = {name: normalize_channel_name(name) for name in requested}
    return {name: indices[key] for name, key in keys.items() if key in indices}
