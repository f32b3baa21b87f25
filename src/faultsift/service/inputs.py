"""From uploaded files to the recordings or tables to process, and the facts that they lack."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from faultsift.data import Recording
from faultsift.data.problems import ProblemKind, has_problem
from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.diagnoser.matching import match_input_channels
from faultsift.errors import FaultsiftError, InputError, UnusableSignalError
from faultsift.features.extractor import SignalFeatureExtractor
from faultsift.fleet import FleetDatabase
from faultsift.io import FileSource, is_manifest
from faultsift.io.inputs import open_table_input
from faultsift.io.manifest import is_results_file
from faultsift.parallel import parallel_map
from faultsift.service.fields import FileFields
from faultsift.service.limits import check_row_count
from faultsift.service.upload_index import UploadIndex
from faultsift.service.uploads import is_recipe
from faultsift.text import format_list

if TYPE_CHECKING:
    from faultsift.io import Table

_MISSING_FACT_TEXTS = {
    "rate": "Not stated in {}.",
    "channel": "Pick the channels to use from {}.",
    "rpm": "The model uses it, and it is not stated in {}.",
    "bearing": "The model uses it, and it is not stated for {}.",
}


@dataclass
class UploadedRecordings:
    """The recordings of an upload."""

    sources: list[FileSource]
    #: The rows of the manifest whose files were not uploaded.
    missing: list[FileSource] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class MissingFacts:
    """The facts that the recordings of an upload lack."""

    #: An explanation for each field.
    fields: dict[str, str]
    #: The channels of the first recording whose channels must be selected.
    channels: list[str]


def list_recordings(
    directory: Path, names: Sequence[str], fields: FileFields
) -> UploadedRecordings:
    """Return the recordings among `names`, with a manifest applied. `fields` fill what is missing.

    The speed, time and sensor unit that are given for a single recording replace the file's.
    """
    options = fields.to_read_options()
    names = [name for name in names if not is_recipe(name)]
    file_lists = [name for name in names if is_manifest(directory / name, options.encoding)]
    manifests = [
        name for name in file_lists if not is_results_file(directory / name, options.encoding)
    ]
    data_files = [name for name in names if name not in file_lists]
    if len(manifests) > 1 or not data_files:
        raise InputError("Send the recordings themselves, with one manifest at most.")
    upload = UploadedRecordings([])
    if skipped := [name for name in file_lists if name not in manifests]:
        upload.warnings.append(f"Skipped {format_list(skipped)}: it holds verdicts.")
    if manifests:
        index = UploadIndex(directory, data_files)
        upload.sources, upload.missing = index.read_manifest(manifests[0], options)
    listed = {part.name for source in upload.sources for part in (source, *source.extra_parts)}
    unlisted = [name for name in data_files if name not in listed]
    if manifests and unlisted:
        upload.warnings.append(f"Not listed in {manifests[0]}: {format_list(unlisted, 4)}.")
    sources = [FileSource(directory / name, name, options=options) for name in unlisted]
    if len(sources) == len(names) == 1:
        values = {name: getattr(options, name) for name in ("rpm", "time", "physical_unit")}
        sources = [replace(sources[0], **values)]
    upload.sources = [
        replace(source, unit=source.unit or fields.unit) for source in upload.sources + sources
    ]
    return upload


def read_tables(directory: Path, names: Sequence[str], fields: FileFields) -> list[Table]:
    """Read the tables `names`, each under its relative name."""
    options = fields.to_read_options()
    tables = [
        replace(open_table_input(directory / name, options), path=Path(name)) for name in names
    ]
    check_row_count(sum(len(table.frame) for table in tables))
    return tables


def find_missing_facts(
    sources: Sequence[FileSource], model: Diagnoser | None, database: FleetDatabase
) -> MissingFacts | None:
    """Return every fact that any of `sources` lacks for an analysis, or for `model`."""
    files_by_field: dict[str, list[str]] = {}
    channels: list[str] = []

    def inspect_source(source: FileSource) -> tuple[list[str], list[str]]:
        with suppress(FaultsiftError):  # An unreadable file gets a refusal that explains it.
            recording = database.apply_facts(source.read(allow_ambiguous=True))
            return _list_missing_fields(recording, model), [
                channel.name for channel in recording.channels
            ]
        return [], []

    for source, (names, channel_names) in zip(
        sources, parallel_map(inspect_source, sources), strict=True
    ):
        for name in names:
            files_by_field.setdefault(name, []).append(source.name)
        if "channel" in names and not channels:
            channels = channel_names
    texts = {
        name: _MISSING_FACT_TEXTS[name].format(format_list(files, 2))
        for name, files in files_by_field.items()
    }
    return MissingFacts(texts, channels[:64]) if texts else None


def _list_missing_fields(recording: Recording, model: Diagnoser | None) -> list[str]:
    is_missing = {
        "rate": not all(channel.rate_hz for channel in recording.channels),
        "channel": has_problem(recording.problems, ProblemKind.AMBIGUOUS_CHANNELS),
    }
    if model and isinstance(extractor := model.layout, SignalFeatureExtractor):
        steps = [step for _, step, _ in extractor.iter_steps()]
        has_speed, has_orders = (
            recording.rpm or recording.tacho,
            recording.orders or extractor.orders,
        )
        is_missing["rpm"] = not has_speed and any(step.requires_speed for step in steps)
        is_missing["bearing"] = not has_orders and any(step.requires_geometry for step in steps)
        try:
            match_input_channels(recording, extractor)
        except UnusableSignalError:
            is_missing["channel"] |= len(recording.channels) > len(extractor.inputs)
    return [name for name in is_missing if is_missing[name]]
