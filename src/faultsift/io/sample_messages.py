"""Recordings that arrive as numbers in a JSON message, over HTTP or MQTT."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any

import numpy as np
import simdjson
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field, StrictFloat, WrapValidator

from faultsift.data import Channel, Recording
from faultsift.errors import InputError
from faultsift.io.inputs import apply_read_options
from faultsift.io.limits import MAX_CHANNELS
from faultsift.io.options import ReadOptions

#: The samples of one channel. `parse_message` usually supplies them as an array.
Samples = Annotated[
    list[StrictFloat],
    Field(fail_fast=True),
    WrapValidator(lambda value, check: value if isinstance(value, np.ndarray) else check(value)),
]
_SAMPLE_KEYS = ("samples", "channels")


def parse_message[T: BaseModel](model_class: type[T], content: bytes) -> T:
    """Validate the JSON `content` as `model_class`, without a Python object for each sample.

    Raises
    ------
    pydantic.ValidationError
        If `content` is malformed.
    """
    with suppress(ValueError, TypeError, RuntimeError):
        fields = {
            key: _convert_samples(value) if key in _SAMPLE_KEYS else _convert_value(value)
            for key, value in _get_members(simdjson.Parser().parse(content)).items()
        }
        return model_class.model_validate(fields)
    # pydantic locates the error, and unlike simdjson accepts NaN.
    return model_class.model_validate_json(content)


def make_recording(
    samples: Sequence[ArrayLike] | Mapping[str, ArrayLike],
    rate_hz: float | list[float],
    options: ReadOptions,
    *,
    name: str,
    unit: str | None,
) -> Recording:
    """Return the recording of `samples`: channels by name, or in the order of a model's inputs."""
    named_samples = (
        samples
        if isinstance(samples, Mapping)
        else {f"ch{number}": values for number, values in enumerate(samples, 1)}
    )
    rates = rate_hz if isinstance(rate_hz, list) else [rate_hz] * len(named_samples)
    if not named_samples or len(rates) != len(named_samples):
        raise InputError("Give at least one channel, and one rate for all or one for each.")
    # The kernels are compiled for contiguous, writable arrays.
    channels = tuple(
        Channel(key, np.require(values, requirements=("C", "W")), ReadOptions(rate).rate_hz)
        for (key, values), rate in zip(named_samples.items(), rates, strict=True)
    )
    recording = Recording(channels, name, unit=unit, channels_selected=named_samples is not samples)
    return apply_read_options(recording, options)


def _get_members(value: Any) -> dict[str, Any]:
    # Each lookup scans the object, and finds the first of several equal keys.
    if not isinstance(value, simdjson.Object) or len(value) > MAX_CHANNELS:
        raise TypeError
    if len(members := {key: value[key] for key in value}) < len(value):
        raise ValueError
    return members


def _convert_samples(value: Any, *, is_channel: bool = False) -> Any:
    """Convert a list of numbers, or a list or object of such lists, to arrays."""
    if isinstance(value, simdjson.Object) and not is_channel:
        members = _get_members(value).items()
        return {key: _convert_samples(item, is_channel=True) for key, item in members}
    if not isinstance(value, simdjson.Array) or not (length := len(value)):
        return _convert_value(value)
    if isinstance(value[0], simdjson.Array) and not is_channel and length <= MAX_CHANNELS:
        return [_convert_samples(item, is_channel=True) for item in value]
    samples = np.frombuffer(value.as_buffer(of_type="d"))
    if len(samples) != length or not isinstance(value[0], int | float):
        raise ValueError  # `as_buffer` flattened nested lists.
    return samples


def _convert_value(value: Any) -> Any:
    return value.as_list() if isinstance(value, simdjson.Array) else value
