"""`Recording` and `Channel`: sampled signals with the metadata of their machine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from faultsift.checks import check_choice, check_positive
from faultsift.data.dates import parse_time
from faultsift.data.fault_orders import FaultOrders, parse_orders
from faultsift.data.machine_class import ZONE_BOUNDARIES_MM_S
from faultsift.data.problems import Problem
from faultsift.errors import InputError
from faultsift.text import normalize_keyword


class Samples(Protocol):
    """A 1-D array of real numbers, or a lazy view of a file that reads only the requested slice."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> NDArray[Any]: ...


@dataclass(frozen=True, eq=False)
class Channel:
    """One sensor's samples."""

    name: str
    samples: Samples
    #: ``None`` if neither the file nor the user specifies it. A rate is never guessed.
    rate_hz: float | None
    #: Physical unit, such as ``g`` or ``m/s^2``, if known.
    physical_unit: str | None = None
    #: Indices of the samples that follow a time discontinuity. No window spans one.
    gaps: tuple[int, ...] = ()
    #: If `rate_hz` is ``None``: the rate that an ambiguous value in the file would give. Only a
    #: model that was trained at this rate uses it.
    unconfirmed_rate_hz: float | None = None
    #: Whether it is a value column whose rows belong to different sensors.
    mixes_sensors: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.samples, list | tuple) or hasattr(self.samples, "to_numpy"):
            object.__setattr__(self, "samples", np.asarray(self.samples))
        samples = self.samples
        if isinstance(samples, np.ndarray) and (
            samples.ndim != 1 or samples.dtype.kind not in "biuf"
        ):
            raise InputError(
                f"The samples of {self.name!r} must be a 1-D array of real numbers, got shape "
                f"{samples.shape} and dtype {samples.dtype}. Create one Channel per sensor."
            )
        if self.rate_hz is not None:
            object.__setattr__(self, "rate_hz", check_positive("rate_hz", self.rate_hz))


@dataclass(frozen=True, eq=False)
class Recording:
    """Channels that start at the same time, each with its own sampling rate."""

    channels: tuple[Channel, ...]
    name: str = "recording"
    label: str | None = None
    #: The physical machine or part.
    unit: str | None = None
    rpm: float | None = None
    #: Fault orders of the bearing and gear. A string such as ``"6205"`` is parsed.
    orders: FaultOrders | None = None
    #: Operating conditions, such as load or site.
    conditions: Mapping[str, str] = field(default_factory=dict)
    #: Whether the user selected the channels. They are then matched by position instead of name.
    channels_selected: bool = False
    #: How the file was parsed, such as its separator and time column.
    notes: tuple[str, ...] = ()
    #: Defects of the file, such as time discontinuities or truncation.
    problems: tuple[Problem, ...] = ()
    #: When the recording was made: a date and time, or a number such as operating hours.
    time: datetime | float | None = None
    #: The name of the channel with tachometer pulses, or with the speed if its unit is rpm.
    tacho: str | None = None
    pulses_per_revolution: float = 1.0
    #: The class of ISO 20816-3, such as ``group2-rigid``.
    machine_class: str | None = None
    #: Numeric columns that are not signals, such as counters. Only a model's input names and the
    #: ``channel`` option select them.
    auxiliary_channels: tuple[Channel, ...] = ()

    def __post_init__(self) -> None:
        channels = tuple(self.channels) if isinstance(self.channels, list | tuple) else ()
        if not channels or not all(isinstance(channel, Channel) for channel in channels):
            raise InputError(
                "A Recording takes a list of channels, as in "
                "Recording([Channel('vibration', samples, rate_hz)])."
            )
        object.__setattr__(self, "channels", channels)
        if self.rpm is not None:
            object.__setattr__(self, "rpm", check_positive("rpm", self.rpm))
        if self.time is not None and not isinstance(self.time, datetime):
            object.__setattr__(self, "time", parse_time(self.time))
        check_positive("pulses_per_revolution", self.pulses_per_revolution)
        if self.machine_class is not None:
            object.__setattr__(self, "machine_class", parse_machine_class(self.machine_class))
        if isinstance(self.orders, str | int):
            object.__setattr__(self, "orders", parse_orders(self.orders))
        elif not isinstance(self.orders, FaultOrders | None):
            raise InputError(
                "orders must be a bearing number such as '6205', a string such as "
                f"'bpfo=3.585;bpfi=5.415', or FaultOrders, got {self.orders!r:.60}."
            )
        object.__setattr__(self, "name", str(self.name))
        object.__setattr__(self, "conditions", _normalize_conditions(self.conditions))


def parse_machine_class(value: object) -> str:
    """Return the machine class that `value` names, in any letter case and punctuation."""
    classes = {normalize_keyword(name): name for name in ZONE_BOUNDARIES_MM_S}
    name = classes.get(normalize_keyword(str(value)), value)
    return check_choice("machine_class", name, ZONE_BOUNDARIES_MM_S)


def _normalize_conditions(conditions: object) -> dict[str, str]:
    """Return `conditions` with string keys and values. A value of ``None`` becomes ``""``."""
    if conditions is None:
        return {}
    if not isinstance(conditions, Mapping):
        raise InputError(
            f"conditions must be a mapping such as {{'load': 2}}, got {conditions!r:.60}."
        )
    return {str(name): "" if value is None else str(value) for name, value in conditions.items()}
