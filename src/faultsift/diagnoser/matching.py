"""Matching of a new recording's channels and fault orders to a model's inputs."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from faultsift.data import Channel, Recording
from faultsift.data.channel_matching import find_channel_indices, is_matched_by_position
from faultsift.data.quality import find_quality_problem
from faultsift.data.rates import is_same_rate
from faultsift.diagnoser.measurement import split_tacho
from faultsift.errors import InputError, UnusableSignalError
from faultsift.features.extractor import SignalFeatureExtractor
from faultsift.features.metadata import check_rates
from faultsift.text import format_list


def match_recording(recording: Recording, extractor: SignalFeatureExtractor) -> Recording:
    """Return `recording` with one usable channel per model input, followed by its tacho channel.

    Missing fault orders are those of the training recordings.
    """
    signals, tacho = split_tacho(recording)
    channels = [
        _confirm_rate(channel, (spec.rate_hz, *extractor.rates_seen))
        for spec, channel in zip(
            extractor.inputs, match_input_channels(signals, extractor), strict=True
        )
    ]
    for spec, channel in zip(extractor.inputs, channels, strict=True):
        if spec.steps:
            check_rates(replace(recording, channels=(channel,)))
        if spec.requires_waveform and (
            problem := find_quality_problem(channel, extractor.skip_seconds)
        ):
            raise UnusableSignalError(f"channel {channel.name!r}: {problem}")
    orders = recording.orders or extractor.orders
    return replace(recording, channels=(*channels, *tacho), orders=orders)


def match_input_channels(
    recording: Recording, extractor: SignalFeatureExtractor
) -> tuple[Channel, ...]:
    """Match by position if possible, then by name, then by the selections used in training."""
    channels, input_count = recording.channels, len(extractor.inputs)
    available = [channel.name for channel in channels]
    input_names = [spec.name for spec in extractor.inputs]
    auxiliary_indices = find_channel_indices(
        (channel.name for channel in recording.auxiliary_channels), input_names
    )
    # If training selected an auxiliary channel, the only signal is not the model's input.
    is_positional = recording.channels_selected or not (auxiliary_indices and extractor.selections)
    if (
        len(channels) == input_count
        and is_positional
        and is_matched_by_position(input_count, channels_selected=recording.channels_selected)
    ):
        return channels
    indices = {name: len(channels) + index for name, index in auxiliary_indices.items()}
    indices |= find_channel_indices(available, input_names)
    channels += recording.auxiliary_channels
    missing = [spec.name for spec in extractor.inputs if spec.steps and spec.name not in indices]
    if not missing:  # An input without steps is never read, so any channel can fill it.
        return tuple(channels[indices.get(spec.name, 0)] for spec in extractor.inputs)
    matches = []
    if not recording.channels_selected:
        matches = _apply_training_selections(recording, extractor)
    if len(matches) == 1:
        return matches[0]
    names = format_list(available)
    if matches or extractor.selections or input_count == 1:
        problem = f"it has the channels {names}, and the model reads {input_count}"
    else:
        problem = f"it lacks channels that the model reads: {format_list(missing)}. It has {names}"
    raise UnusableSignalError(f"{problem}. Select the channels, in order, with --channel.")


def _confirm_rate(channel: Channel, training_rates: Iterable[float]) -> Channel:
    """Return `channel` with its unconfirmed rate, if it has no other and training had that rate."""
    rate_hz = None if channel.rate_hz else channel.unconfirmed_rate_hz
    if rate_hz and any(is_same_rate(rate_hz, other) for other in training_rates):
        return replace(channel, rate_hz=rate_hz)
    return channel


def _apply_training_selections(
    recording: Recording, extractor: SignalFeatureExtractor
) -> list[tuple[Channel, ...]]:
    """Return each distinct tuple of channels that one of ``extractor.selections`` matches."""
    from faultsift.io import select_channels

    matches = {}
    for selection in extractor.selections:
        with suppress(InputError):
            selected = select_channels(recording, selection).channels
            if len(selected) == len(extractor.inputs):
                matches[tuple(channel.name for channel in selected)] = selected
    return list(matches.values())
