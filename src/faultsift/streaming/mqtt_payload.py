"""The JSON payload of a waveform message, and its conversion to a `Recording`."""

import base64
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, ValidationError

from faultsift.data import Floats, Recording
from faultsift.errors import InputError
from faultsift.io import ReadOptions
from faultsift.io.limits import MAX_CHANNELS
from faultsift.io.sample_messages import Samples, make_recording, parse_message

MAX_PAYLOAD_BYTES = 64 * 2**20

type _Text = Annotated[str, Field(min_length=1, max_length=200, coerce_numbers_to_str=True)]
type _Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
#: Numbers, or base64 of little-endian float32 values.
type _Samples = Annotated[
    Annotated[Samples, Tag("numbers")] | Annotated[str, Tag("base64")],
    Discriminator(lambda value: "base64" if isinstance(value, str) else "numbers"),
]


class WaveformPayload(BaseModel):
    """One recording. Unknown keys are rejected, so that a misspelt ``rpm`` is not ignored."""

    model_config = ConfigDict(extra="forbid")

    samples: _Samples | None = None
    channels: dict[_Text, _Samples] | None = Field(None, min_length=1, max_length=MAX_CHANNELS)
    rate: _Positive | None = None
    id: _Text | None = None
    unit: _Text | None = None
    time: _Text | None = None
    rpm: _Positive | None = None
    bearing: _Text | None = None
    physical_unit: _Text | None = None
    machine_class: _Text | None = None
    tacho: _Text | None = None
    pulses_per_revolution: _Positive | None = None


def parse_waveform(topic: str, payload: bytes, options: ReadOptions) -> Recording:
    """Return the recording in `payload`. `options` fill in what it does not state.

    Raises
    ------
    InputError
        If `payload` is malformed or too large.
    """
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise InputError(f"It exceeds {MAX_PAYLOAD_BYTES // 2**20} MiB. Send shorter recordings.")
    try:
        message = parse_message(WaveformPayload, payload)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        location = ".".join(map(str, first["loc"])) or "payload"
        raise InputError(f"{location!r:.80}: {first['msg']}.") from None
    if (message.samples is None) == (message.channels is None):
        raise InputError("It must have either 'samples' or 'channels'.")
    fields = message.model_dump(exclude={"samples", "channels", "id", "unit"}, exclude_none=True)
    options = replace(options, rate_hz=fields.pop("rate", options.rate_hz), **fields)
    if options.rate_hz is None:
        raise InputError("It has no 'rate'. Add the sampling rate in Hz, or give --rate.")
    channels = message.channels or {"ch1": [] if message.samples is None else message.samples}
    return make_recording(
        {name: _decode_samples(name, data) for name, data in channels.items()},
        options.rate_hz,
        options,
        name=f"{topic}/{message.id}" if message.id else topic,
        unit=message.unit or options.unit,
    )


def _decode_samples(name: str, data: list[float] | str) -> Floats:
    if not isinstance(data, str):
        return np.asarray(data, np.float64)
    try:
        return np.frombuffer(base64.b64decode(data, validate=True), "<f4").astype(np.float64)
    except ValueError:
        raise InputError(f"Channel {name!r} is not base64 of 32-bit floats.") from None
