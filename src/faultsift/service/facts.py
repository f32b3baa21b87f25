"""`RecordingFacts`, the stored form of a recording's metadata. Its field names are in files."""

from datetime import datetime
from pathlib import Path
from typing import Any, Self

from faultsift.io import FileSource, ReadOptions
from faultsift.settings import Settings

#: The fields that `FileSource` has under the same name, and those that its options have.
_SOURCE_FIELDS = ("label", "unit", "rpm", "teeth", "physical_unit")
_OPTION_FIELDS = (
    "channel",
    "bearing",
    "tacho",
    "pulses_per_revolution",
    "machine_class",
    "time_column",
    "time_unit",
)


class RecordingFacts(Settings):
    """The metadata of one recording. Only the fields that were set take part in `merge`."""

    label: str | None = None
    unit: str | None = None
    #: In ISO 8601, or a number.
    time: str | float | None = None
    rate: float | None = None
    rpm: float | None = None
    channel: str | None = None
    bearing: str | None = None
    teeth: float | None = None
    physical_unit: str | None = None
    tacho: str | None = None
    pulses_per_revolution: float | None = None
    machine_class: str | None = None
    time_column: str | None = None
    time_unit: str | None = None
    conditions: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    #: The name and facts of each additional file of the recording.
    extra_parts: tuple[tuple[str, RecordingFacts], ...] = ()

    @classmethod
    def from_source(cls, source: FileSource) -> Self:
        """Return the facts that `source` has."""
        values: dict[str, Any] = {
            **{name: getattr(source, name) for name in _SOURCE_FIELDS},
            **{name: getattr(source.options, name) for name in _OPTION_FIELDS},
            "time": serialize_time(source.time),
            "rate": source.options.rate_hz,
            "conditions": dict(source.conditions),
            "extra_parts": [(part.name, cls.from_source(part)) for part in source.extra_parts],
        }
        return cls(**{name: value for name, value in values.items() if value or value == 0})

    def to_source(self, directory: Path, name: str, encoding: str) -> FileSource:
        """Return the source of the file `name` in `directory`, with these facts."""
        options = {field: getattr(self, field) for field in _OPTION_FIELDS}
        return FileSource(
            directory / name,
            name,
            conditions=self.conditions,
            options=ReadOptions(rate_hz=self.rate, encoding=encoding, **options),
            time=datetime.fromisoformat(self.time) if isinstance(self.time, str) else self.time,
            extra_parts=tuple(
                facts.to_source(directory, part_name, encoding)
                for part_name, facts in self.extra_parts
            ),
            **{field: getattr(self, field) for field in _SOURCE_FIELDS},
        )

    def merge(self, other: Settings | None) -> Self:
        """Return these facts, updated with the fields that are set in `other`."""
        if other is None:
            return self
        changes = get_set_fields(other)
        if "conditions" in changes:
            changes["conditions"] = self.conditions | changes["conditions"]
        return self.model_copy(update=changes)


def get_set_fields(record: Settings) -> dict[str, Any]:
    """Return the fields of `record` that were set explicitly."""
    return {name: getattr(record, name) for name in record.model_fields_set}


def serialize_time(time: datetime | float | None) -> str | float | None:
    """Return a date in ISO 8601, and any other `time` unchanged."""
    return time.isoformat() if isinstance(time, datetime) else time
