"""`FileSource`, the location and metadata of a recording."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from faultsift.data import Channel, FaultOrders, Recording, parse_orders
from faultsift.data.problems import Problem, ProblemKind
from faultsift.errors import ReadError
from faultsift.files import PathLike
from faultsift.io import formats
from faultsift.io.channel_selection import filter_channels, find_tacho
from faultsift.io.names import deduplicate_names, is_speed_name
from faultsift.io.options import ReadOptions

#: The fields of `FileSource`, and of its options, that a manifest row can set.
_ROW_FIELDS = ("label", "unit", "rpm", "time", "time_error", "teeth", "physical_unit")
_ROW_OPTIONS = (
    "rate_hz",
    "rpm",
    "channel",
    "bearing",
    "tacho",
    "pulses_per_revolution",
    "machine_class",
)


class SourceList[T](list[T]):
    """The recordings of one input, with the `warnings` that apply to the input as a whole."""

    def __init__(
        self, sources: Iterable[T], warnings: Iterable[str] = (), extra_paths: Iterable[Path] = ()
    ) -> None:
        super().__init__(sources)
        self.warnings = list(warnings)
        #: Input files that belong to no `FileSource`, such as a table of labels.
        self.extra_paths = list(extra_paths)


@dataclass(frozen=True)
class FileSource:
    """The path and metadata of an unread recording. Its ``repr`` covers all inputs of `read`."""

    #: Absolute path.
    path: Path
    #: The path as the user or the manifest wrote it.
    name: str
    label: str | None = None
    unit: str | None = None
    conditions: Mapping[str, str] = field(default_factory=dict, hash=False)
    options: ReadOptions = field(default_factory=ReadOptions)
    #: Teeth of the gear on the measured shaft.
    teeth: float | None = None
    #: These three replace the file's own values, whereas `options` only fill missing ones.
    physical_unit: str | None = None
    rpm: float | None = None
    time: datetime | float | None = None
    #: Why the manifest's time cannot be parsed. Only commands that need the time raise it.
    time_error: str | None = None
    #: Additional files of the same recording, each with its own rate and channels.
    extra_parts: tuple[FileSource, ...] = ()

    @classmethod
    def from_path(cls, path: PathLike, options: ReadOptions | None = None) -> Self:
        """Return the source of a single file."""
        return cls(Path(path).absolute(), str(path), options=options or ReadOptions())

    @property
    def paths(self) -> tuple[Path, ...]:
        """Every file of the recording."""
        return (self.path, *(part.path for part in self.extra_parts))

    def read(self, *, allow_ambiguous: bool = False) -> Recording:
        """Read the recording. The samples of a large file stay on disk until they are sliced.

        With `allow_ambiguous`, a file that contains several recordings of one sensor returns all
        of its channels and a problem, instead of raising `ReadError`.
        """
        parts = (self, *self.extra_parts)
        files = [formats.load_file(part.path, part.options) for part in parts]
        channels, auxiliary, physical_units, tacho = [], [], [], None
        if self.options.tacho:
            all_channels = [channel for contents in files for channel in contents.channels]
            tacho = find_tacho(self.path, all_channels, self.options.tacho)
        for part, contents in zip(parts, files, strict=True):
            try:
                selected = filter_channels(
                    part.path, contents.channels, part.options.channel, contents.auxiliary_channels
                )
            except ReadError as error:
                if not allow_ambiguous:
                    raise
                selected = contents.channels
                contents.problems.append(Problem(ProblemKind.AMBIGUOUS_CHANNELS, str(error)))
            if tacho and tacho in contents.channels:
                selected = list(dict.fromkeys([*selected, tacho]))
            channels += contents.resolve_rates(part.path, selected, part.options.rate_hz)
            auxiliary += contents.resolve_auxiliary_rates(part.path, part.options.rate_hz)
            physical_units += [part.physical_unit] * len(selected)
        recording = Recording(
            channels=_deduplicate_channels(channels),
            auxiliary_channels=_deduplicate_channels(auxiliary),
            rpm=files[0].rpm,
            time=files[0].start_time,
            channels_selected=any(part.options.channel for part in parts),
            notes=tuple(note for contents in files for note in contents.notes),
            problems=tuple(problem for contents in files for problem in contents.problems),
        )
        return self.attach_metadata(recording, physical_units)

    def attach_metadata(
        self, recording: Recording, physical_units: Iterable[str | None] | None = None
    ) -> Recording:
        """Return `recording` with this source's metadata. An option fills only a missing value.

        `physical_units` has a replacement for the unit of each channel, or ``None`` to keep it.
        """
        options, notes = self.options, [*recording.notes]

        def choose_value(name: str, listed: Any, own: Any, option: Any) -> Any:
            value = next((item for item in (listed, own, option) if item is not None), None)
            if own is not None and value != own:
                notes.append(
                    f"The manifest's {name}, {_format_value(value)}, replaces the "
                    f"file's {_format_value(own)}."
                )
            elif listed is None and option is not None and value != option:
                notes.append(
                    f"The file's {name}, {_format_value(own)}, is used instead of the option's "
                    f"{_format_value(option)}: an option fills only what is missing. To replace "
                    "it, use a manifest."
                )
            return value

        tacho = recording.tacho
        if options.tacho and not tacho:
            tacho = find_tacho(self.path, recording.channels, options.tacho).name
        channels = []
        listed_units = physical_units or [self.physical_unit] * len(recording.channels)
        for channel, listed_unit in zip(recording.channels, listed_units, strict=True):
            unit = channel.physical_unit
            if channel.name != tacho:
                unit = choose_value("physical_unit", listed_unit, unit, options.physical_unit)
            elif not unit and is_speed_name(channel.name):
                unit = "rpm"
            channels.append(
                channel if unit == channel.physical_unit else replace(channel, physical_unit=unit)
            )
        orders = recording.orders or (parse_orders(options.bearing) if options.bearing else None)
        if self.teeth:
            orders = replace(orders or FaultOrders(), mesh=self.teeth)
        rpm = choose_value("rpm", self.rpm, recording.rpm, options.rpm)
        time = choose_value("time", self.time, recording.time, options.time)
        return replace(
            recording,
            channels=tuple(channels),
            name=self.name,
            label=self.label,
            unit=self.unit,
            conditions=dict(self.conditions),
            rpm=rpm,
            time=time,
            orders=orders,
            tacho=tacho,
            pulses_per_revolution=options.pulses_per_revolution or recording.pulses_per_revolution,
            machine_class=recording.machine_class or options.machine_class,
            notes=tuple(dict.fromkeys(notes)),
        )

    def override_metadata(self, row: FileSource) -> Self:
        """Return this source with every metadata value that `row` has."""

        def collect_values(owner: object, names: Iterable[str]) -> dict[str, Any]:
            return {name: value for name in names if (value := getattr(owner, name)) is not None}

        return replace(
            self,
            options=replace(self.options, **collect_values(row.options, _ROW_OPTIONS)),
            conditions={**self.conditions, **row.conditions},
            **collect_values(row, _ROW_FIELDS),
        )

    def get_cache_key(self) -> list[tuple[object, ...]]:
        """Return everything but the files' content that determines the result of `read`."""
        unused: dict[str, Any] = dict.fromkeys(("label", "unit", "labels", "pattern"))
        return [
            (
                part.path.suffix,
                replace(part.options, **unused),
                part.teeth,
                part.physical_unit,
                part.rpm,
            )
            for part in (self, *self.extra_parts)
        ]


def check_times(sources: Iterable[FileSource | Recording]) -> None:
    """Raise `ReadError` if the time that a manifest gives for any of `sources` is unusable."""
    for source in sources:
        if isinstance(source, FileSource) and source.time_error:
            raise ReadError(source.time_error)


def _deduplicate_channels(channels: list[Channel]) -> tuple[Channel, ...]:
    names = deduplicate_names([channel.name for channel in channels])
    return tuple(replace(channel, name=name) for channel, name in zip(channels, names, strict=True))


def _format_value(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)
