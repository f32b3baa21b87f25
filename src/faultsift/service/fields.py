"""The fields of forms and requests: their titles in the app, types and validation."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, PositiveFloat

from faultsift.data import parse_orders
from faultsift.io import ReadOptions
from faultsift.io.options import DEFAULT_ENCODING
from faultsift.io.tables.cells import parse_number
from faultsift.service.limits import MAX_RATE_HZ, MAX_RPM
from faultsift.settings import Settings

#: The title of each field. Forms and error messages both use it.
FIELD_TITLES = {
    "alarm": "Alarm limit",
    "bearing": "Bearing",
    "channel": "Channel",
    "description": "Description",
    "encoding": "Text encoding",
    "end": "To",
    "healthy": "Healthy label",
    "hold_out": "Test on unseen",
    "indicator": "Indicator",
    "label": "Label",
    "label_column": "Label column",
    "machine_class": "Machine class",
    "max_escape_rate": "Maximum escape rate (%)",
    "name": "Name",
    "note": "Note",
    "physical_unit": "Sensor unit",
    "pulses_per_revolution": "Pulses per revolution",
    "rate": "Rate (Hz)",
    "recipe": "Method",
    "rpm": "Speed (rpm)",
    "start": "From",
    "tacho": "Tachometer channel",
    "time": "Time",
    "time_column": "Time column",
    "time_unit": "Time column unit",
    "unit": "Unit",
    "unit_column": "Unit column",
    "warning": "Warning limit",
}
#: The title of each value of the field ``machine_class``.
MACHINE_CLASS_TITLES = {
    "group2-rigid": "15-300 kW, rigid",
    "group2-flexible": "15-300 kW, flexible",
    "group1-rigid": "Over 300 kW, rigid",
    "group1-flexible": "Over 300 kW, flexible",
}


def parse_typed_number(value: object) -> object:
    """Parse text with either decimal mark. Blank text gives ``None``, and other types pass through.

    >>> parse_typed_number("1797,5"), parse_typed_number("12 000"), parse_typed_number(" ")
    (1797.5, 12000.0, None)
    """
    if not isinstance(value, str):
        return value
    if not (text := "".join(value.split())):
        return None
    readings = {parse_number(text[:100], mark) for mark in ".,"}
    match sorted(number for number in readings if number is not None):
        case [number]:
            return number
        case [fraction, integer]:
            raise ValueError(
                f"“{text}” can mean {integer:g} or {format_typed_number(fraction)}. "
                "Type one of these"
            )
    raise ValueError(f"“{text[:40]}” is not a number")


def format_typed_number(value: object) -> str:
    """Format `value` so that `parse_typed_number` reads it unambiguously.

    >>> [format_typed_number(value) for value in (1480.0, 1.485, None, "6205")]
    ['1480', '1.4850', '', '6205']
    """
    if not isinstance(value, float):
        return "" if value is None else str(value)
    text = f"{value:.12g}"
    return text + "0" * (parse_number(text, ",") not in (None, float(text)))


def _normalize_text(value: object) -> object:
    """Accept an integer such as the bearing 6205 as text. Blank text gives ``None``."""
    return str(value).strip() or None if type(value) in (str, int) else value


def _check_bearing(value: str | None) -> str | None:
    if value:
        parse_orders(value)
    return value


Text = Annotated[str, Field(max_length=200)]
OptionalText = Annotated[Text | None, BeforeValidator(_normalize_text)]
Bearing = Annotated[OptionalText, AfterValidator(_check_bearing)]
Speed = Annotated[PositiveFloat, Field(le=MAX_RPM)]
Rate = Annotated[PositiveFloat, Field(le=MAX_RATE_HZ)]
TypedNumber = Annotated[PositiveFloat | None, BeforeValidator(parse_typed_number)]
TypedSpeed = Annotated[Speed | None, BeforeValidator(parse_typed_number)]
Percentage = Annotated[PositiveFloat, Field(lt=100)]
TypedPercentage = Annotated[Percentage | None, BeforeValidator(parse_typed_number)]
TypedRate = Annotated[Rate | None, BeforeValidator(parse_typed_number)]


class RequestModel(Settings):
    """Base class of request bodies. FastAPI warns about models with ``defer_build``."""

    model_config = ConfigDict(defer_build=False)


class MachineFields(RequestModel):
    """What is known about a machine and its sensors."""

    rpm: Speed | None = Field(None, description="The shaft speed.")
    bearing: Bearing = Field(None, description="A catalogue number such as 6205, or fault orders.")
    physical_unit: OptionalText = Field(None, description="The unit of the samples, such as g.")
    machine_class: OptionalText = Field(
        None, description="The ISO 20816-3 class, such as group2-rigid."
    )
    tacho: OptionalText = Field(None, description="The channel with tachometer pulses.")
    pulses_per_revolution: PositiveFloat | None = Field(None, description="Of the tachometer.")


class RecordingFields(MachineFields):
    """What is known about a recording."""

    unit: OptionalText = Field(None, description="The machine whose history gets the result.")
    time: float | OptionalText = Field(
        None, description="A date and time, or operating hours. The default is now."
    )

    def to_read_options(self) -> ReadOptions:
        """Return the fields that are read options. There, ``unit`` would name a column."""
        fields_class = FileFields if isinstance(self, FileFields) else RecordingFields
        values = self.model_dump(include={*fields_class.model_fields} - {"unit"}, exclude_none=True)
        return ReadOptions(rate_hz=values.pop("rate", None), **values)


class FileFields(RecordingFields):
    """What is known about uploaded files, and how to read them."""

    rate: Rate | None = Field(None, description="Sampling rate in Hz, if not in the file.")
    channel: OptionalText = Field(None, description="Channel names or globs, separated by ';'.")
    time_column: OptionalText = Field(None, description="The column of sample times, or 'none'.")
    time_unit: OptionalText = Field(None, description="The unit of the sample times, such as ms.")
    encoding: str = Field(DEFAULT_ENCODING, max_length=40, description="Encoding of text files.")


class TypedFileFields(FileFields):
    """`FileFields` as a person types them into a form."""

    rate: TypedRate = None
    rpm: TypedSpeed = None
    pulses_per_revolution: TypedNumber = None
