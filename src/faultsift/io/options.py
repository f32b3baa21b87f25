"""The read options of every command. To add one, declare it in both classes of this module."""

import io
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, TypedDict

from faultsift.checks import check_choice, check_positive
from faultsift.errors import InputError
from faultsift.files import PathLike
from faultsift.io.names import parse_time_unit

#: UTF-8, with or without a byte-order mark.
DEFAULT_ENCODING = "utf-8-sig"


class DataOptions(TypedDict, total=False):
    """The read options as keyword arguments. The annotations are the command line's help text."""

    label: Annotated[str | None, "The label column: a name, a 1-based number or 'last'."]
    unit: Annotated[str | None, "The column that names the machine or part."]
    labels: Annotated[PathLike | None, "A table of labels, matched by file name or row by row."]
    pattern: Annotated[str | None, "Metadata in file names, such as '{label}_{rpm}_{unit}.wav'."]
    layout: Annotated[
        str | None, "'columns': each column is a channel. 'rows': each row is a recording."
    ]
    rate: Annotated[float | None, "Sampling rate in Hz, where the files state none."]
    rpm: Annotated[float | None, "Shaft speed, where neither manifest nor file gives one."]
    channel: Annotated[str | None, "Channels to use: names or globs, separated by ';'."]
    bearing: Annotated[
        str | None, "A catalogue number such as 6205, or 'bpfo=3.585;bpfi=5.415;...'."
    ]
    bearing_catalog: Annotated[PathLike | None, "A table of your own bearings' orders or geometry."]
    physical_unit: Annotated[str | None, "Unit of the samples, such as g or m/s^2."]
    tacho: Annotated[str | None, "The channel with tachometer pulses, or with the speed in rpm."]
    pulses_per_revolution: Annotated[float | None, "Tachometer pulses per revolution. Default: 1."]
    machine_class: Annotated[
        str | None, "ISO 20816-3 class: group1-rigid, group1-flexible, group2-rigid or -flexible."
    ]
    time: Annotated[
        str | datetime | float | None, "When the recording was made: a date, or operating hours."
    ]
    time_column: Annotated[str | None, "The column or variable with the sample times, or 'none'."]
    time_unit: Annotated[str | None, "Unit of the sample times: ns, us, ms, s, min, h or d."]
    encoding: Annotated[str, "Encoding of text files, such as cp1252 or utf-16. Default: UTF-8."]


@dataclass(frozen=True)
class ReadOptions:
    """Validated read options. `DataOptions` describes each, with `rate_hz` named ``rate``."""

    rate_hz: float | None = None
    rpm: float | None = None
    channel: str | None = None
    bearing: str | None = None
    label: str | None = None
    unit: str | None = None
    encoding: str = DEFAULT_ENCODING
    labels: PathLike | None = None
    pattern: str | None = None
    layout: str | None = None
    physical_unit: str | None = None
    tacho: str | None = None
    pulses_per_revolution: float | None = None
    machine_class: str | None = None
    time: datetime | float | None = None
    time_column: str | None = None
    time_unit: str | None = None
    bearing_catalog: PathLike | None = None

    def __post_init__(self) -> None:
        for field, convert in _CONVERTERS.items():
            if (value := getattr(self, field)) is not None:
                object.__setattr__(self, field, convert(field.removesuffix("_hz"), value))
        try:
            io.TextIOWrapper(io.BytesIO(), encoding=self.encoding)
        except LookupError, TypeError, ValueError:
            raise InputError(
                f"{self.encoding!r} is not a text encoding. Try utf-8, cp1252 or utf-16."
            ) from None


def _check_text(name: str, value: object) -> str:
    if isinstance(value, str | int) and (text := str(value).strip()):
        return text
    raise InputError(f"{name} must be a non-empty string, got {value!r:.60}.")


def _check_channel(name: str, value: object) -> str:
    if isinstance(value, str) and value.strip("; "):
        return value
    raise InputError(f"{name} must be names or globs separated by ';', got {value!r}.")


def _check_path(name: str, value: object) -> object:
    if isinstance(value, str) or hasattr(value, "__fspath__"):
        return value
    raise InputError(f"{name} must be the path of a table, got {type(value).__name__}.")


def _check_time_unit(name: str, value: object) -> str:
    if isinstance(value, str) and parse_time_unit(value):
        return value
    raise InputError(f"{name} must be ns, us, ms, s, min, h or d, got {value!r:.60}.")


def _check_machine_class(name: str, value: object) -> str:
    from faultsift.data.recording import parse_machine_class

    return parse_machine_class(value)


def _check_time(name: str, value: object) -> datetime | float:
    from faultsift.data.dates import parse_time

    return parse_time(value)


_CONVERTERS = {
    "rate_hz": check_positive,
    "rpm": check_positive,
    "pulses_per_revolution": check_positive,
    "bearing": lambda _, value: str(value),
    "channel": _check_channel,
    "labels": _check_path,
    "bearing_catalog": _check_path,
    "layout": lambda name, value: check_choice(name, str(value).lower(), ("columns", "rows")),
    "machine_class": _check_machine_class,
    "time": _check_time,
    "time_unit": _check_time_unit,
    **dict.fromkeys(("pattern", "physical_unit", "tacho", "time_column"), _check_text),
}
