"""Selection of channels by name or glob."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from faultsift.data import Channel, Recording
from faultsift.errors import ReadError, UnusableSignalError
from faultsift.io.names import split_unit
from faultsift.text import clean_text, format_list

#: The run number or date in a channel name, as in ``X098_DE_time`` or ``run2.accel``.
_RUN_NUMBER = re.compile(
    r"^x\d{2,}(?=_)|(?<![a-z])(run|test|trial|take|rec|recording|measurement|segment|event|burst"
    r"|capture|shot)[ _.]?\d+|\d{1,4}[-/._]\d\d?[-/._]\d{2,4}[ t_]\d\d?[-:._]\d\d[-:._\d]*( [ap]m)?"
)


def select_channels(recording: Recording, pattern: str) -> Recording:
    """Return `recording` with only the channels that match `pattern`, in pattern order.

    `pattern` contains case-insensitive names or globs, separated by ``;``.
    """
    path = Path(recording.name)
    channels = filter_channels(path, recording.channels, pattern, recording.auxiliary_channels)
    return replace(recording, channels=tuple(channels), channels_selected=True)


def filter_channels(
    path: Path, channels: Sequence[Channel], patterns: str | None, auxiliary: Sequence[Channel] = ()
) -> list[Channel]:
    """Return the channels that match `patterns`, in pattern order, or all if it is ``None``.

    A pattern that matches none of `channels` selects from the `auxiliary` ones.
    """
    if patterns is None:
        return _check_unambiguous(path, list(channels))
    names = [channel.name for channel in channels]
    auxiliary_names = [channel.name for channel in auxiliary]
    selected: list[Channel] = []
    for pattern in filter(None, map(str.strip, patterns.split(";"))):
        indices = [] if _match_pattern(names, pattern) else _match_pattern(auxiliary_names, pattern)
        matches = [auxiliary[index] for index in indices] or [
            channels[index] for index in match_channel_names(path, names, pattern)
        ]
        selected += [
            channel for channel in _check_unambiguous(path, matches) if channel not in selected
        ]
    return selected


def match_channel_names(path: Path, names: Sequence[str], patterns: str) -> list[int]:
    """Return the indices of the `names` that match `patterns`, in pattern order."""
    indices = []
    for pattern in filter(None, map(str.strip, patterns.split(";"))):
        if not (matches := _match_pattern(names, pattern)):
            raise UnusableSignalError(
                f"{path} has no channel {pattern!r}. It has: {format_list(names, max_items=20)}."
            )
        indices += matches
    return list(dict.fromkeys(indices))


def find_tacho(path: Path, channels: Sequence[Channel], pattern: str) -> Channel:
    """Return the one channel that the ``tacho`` option, `pattern`, names."""
    indices = match_channel_names(path, [channel.name for channel in channels], pattern)
    if len(indices) > 1:
        raise ReadError(
            f"{path}: the tacho {pattern!r} matches several channels: "
            f"{format_list(channels[index].name for index in indices)}. Give the exact name."
        )
    return channels[indices[0]]


def find_ambiguous_channels(channels: Sequence[Channel]) -> list[str]:
    """Return the names of channels that appear to be separate recordings of one sensor.

    Their names differ only in a number, and either that is a run number or their lengths differ.
    """
    groups: dict[object, list[Channel]] = {}
    for channel in channels:
        name = channel.name.casefold()
        groups.setdefault(_RUN_NUMBER.sub("#", name), []).append(channel)
    ambiguous = {channel.name for group in groups.values() if len(group) > 1 for channel in group}
    ambiguous = {name for name in ambiguous if _RUN_NUMBER.search(name.casefold())}
    groups.clear()
    for channel in channels:
        groups.setdefault((re.sub(r"\d+", "#", channel.name), channel.rate_hz), []).append(channel)
    for group in groups.values():
        lengths = [len(channel.samples) for channel in group]
        if group[0].rate_hz is None and min(lengths) < max(lengths):
            ambiguous.update(channel.name for channel in group)
    return [channel.name for channel in channels if channel.name in ambiguous]


def _match_pattern(names: Sequence[str], pattern: str) -> list[int]:
    """Return the indices that match `pattern` under the strictest rule that has any match."""
    key = clean_text(pattern).casefold()
    glob = key.replace("[", "[[]") if not re.search(r"\[\w+(-\w)?\]", key) else key
    for is_match in (
        lambda name: name == pattern,
        lambda name: name.casefold() == key,
        lambda name: split_unit(name.casefold())[0] == key,
        lambda name: fnmatchcase(name.casefold(), glob),
        lambda name: name.casefold().endswith((f".{key}", f"/{key}")),
        lambda name: name.casefold().startswith((f"{key}.", f"{key}/")),
        lambda name: f".{key}." in name.casefold(),
    ):
        if matches := [index for index, name in enumerate(names) if is_match(name)]:
            return matches
    return []


def _check_unambiguous(path: Path, channels: list[Channel]) -> list[Channel]:
    if names := find_ambiguous_channels(channels):
        raise ReadError(
            f"{path} contains more than one recording of a channel: {format_list(names, 20)}. "
            f"Select one with --channel '{names[-1]}' or a manifest's channel column."
        )
    return channels
