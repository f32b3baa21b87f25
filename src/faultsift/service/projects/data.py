"""Loading of a project's files as training data, and `ProjectView` for its pages."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from faultsift import io
from faultsift.data import parse_orders
from faultsift.diagnoser.decision import is_healthy_name
from faultsift.errors import FaultsiftError, InputError
from faultsift.io import FileSource, ReadOptions
from faultsift.io.inspection import FileSummary, Inspection, inspect_recordings, inspect_table
from faultsift.io.manifest import unify_spellings
from faultsift.service.projects.record import ProjectRecord, ProjectSettings, parse_file_name
from faultsift.service.projects.store import Project
from faultsift.service.upload_index import UploadIndex
from faultsift.streaming.file_state import stat_file
from faultsift.text import format_list

if TYPE_CHECKING:
    from pandas import DataFrame

    from faultsift.io import Table

_PREVIEW_ROWS, _PREVIEW_COLUMNS = 6, 60


@dataclass
class ProjectView:
    """The result of reading a project's files with its settings."""

    #: By recording key, which does not change when metadata is edited.
    sources: dict[str, FileSource] = field(default_factory=dict)
    #: The keys of the recordings that cannot be read, and that training therefore excludes.
    unreadable: list[str] = field(default_factory=list)
    #: For a table: its column names and first rows.
    columns: list[str] = field(default_factory=list)
    preview: DataFrame | None = None
    row_count: int = 0
    label_column: str = ""
    inspection: Inspection | None = None
    warnings: list[str] = field(default_factory=list)
    #: The error message if the table cannot be read.
    error: str = ""

    @property
    def labels(self) -> list[str]:
        """The class names."""
        return [summary.label for summary in self.inspection.classes] if self.inspection else []

    @property
    def conditions(self) -> list[str]:
        """The condition names that are valid for ``hold_out``."""
        if not (self.sources and self.inspection):
            return [name for name in self.columns if name != self.label_column]
        names = [name for source in self.sources.values() for name in source.conditions]
        speeds = {file.rpm for file in self.inspection.files if file.label and file.channels}
        return list(dict.fromkeys(names + ["rpm"] * (len(speeds - {None}) > 1)))

    def get_healthy_label(self, settings: ProjectSettings) -> str:
        """Return the selected healthy label or, before any selection, one named like it."""
        if "healthy" in settings.model_fields_set and settings.healthy in ("", *self.labels):
            return settings.healthy
        candidates = [label for label in self.labels if is_healthy_name(label)]
        return candidates[0] if len(candidates) == 1 else ""


def load_training_data(
    directory: Path, record: ProjectRecord, excluded_keys: list[str]
) -> list[FileSource] | Table:
    """Return the table or the recordings of `record`, whose files are in `directory`."""
    if name := record.table_name:
        return io.read_table(directory / name, encoding=record.choices.encoding)
    sources = _list_sources(directory, record)
    return [source for key, source in sources.items() if key not in excluded_keys]


def get_project_view(project: Project) -> ProjectView:
    """Return the view of `project`, cached until its files or settings change."""
    record = project.record
    settings = {"reading", "encoding", "facts", "label_column", "unit_column"}
    fields = {"files": True, "manifests": True, "choices": settings}
    names = (*record.files, *record.manifests)
    return _build_view(
        project.files_directory,
        record.model_dump_json(include=fields, exclude_unset=True),  # type: ignore[arg-type]
        tuple(stat_file(project.files_directory / name) for name in names),
    )


def validate_settings(settings: ProjectSettings) -> None:
    """Raise `InputError` if `settings` has an invalid name, encoding, bearing or channel."""
    if not settings.name.strip():
        raise InputError("name must not be blank.")
    ReadOptions(encoding=settings.encoding)
    for key, overrides in settings.facts.items():
        try:
            ReadOptions(channel=overrides.channel)
            if overrides.bearing:
                parse_orders(overrides.bearing)
        except InputError as error:
            raise InputError(f"{parse_file_name(key)}: {error}") from error


@lru_cache(maxsize=8)
def _build_view(directory: Path, record_json: str, _file_states: object) -> ProjectView:
    record, view = ProjectRecord.model_validate_json(record_json), ProjectView()
    if name := record.table_name:
        try:
            table = io.read_table(directory / name, encoding=record.choices.encoding)
            _add_table_preview(view, table, record.choices)
        except FaultsiftError as error:
            view.error = str(error)
    elif record.files:
        view.sources = _list_sources(directory, record)
        view.inspection = _inspect_sources(list(view.sources.values()))
        view.unreadable = _find_unreadable(list(view.sources), view.inspection.files)
        view.warnings = _check_manifests(directory, record)
    return view


def _list_sources(directory: Path, record: ProjectRecord) -> dict[str, FileSource]:
    recordings = record.resolve_recordings()
    sources = [
        facts.to_source(directory, parse_file_name(key), record.choices.encoding)
        for key, facts in recordings.items()
    ]
    return dict(zip(recordings, unify_spellings(sources), strict=True))


def _find_unreadable(keys: list[str], files: list[FileSummary]) -> list[str]:
    """Return the keys of the files without channels or a sampling rate, unless all are."""
    unreadable = [
        key
        for key, file in zip(keys, files, strict=True)
        if not (file.channels and all(channel.rate for channel in file.channels))
    ]
    return unreadable if len(unreadable) < len(keys) else []


def _check_manifests(directory: Path, record: ProjectRecord) -> list[str]:
    """Return a warning for each manifest that is invalid, or lists files that are missing."""
    index, warnings = UploadIndex(directory, record.files), []
    for name in record.manifests:
        try:
            _, missing = index.read_manifest(name, ReadOptions(encoding=record.choices.encoding))
        except FaultsiftError as error:
            warnings.append(str(error))
            continue
        if missing:
            warnings.append(
                f"{name} lists files that were not uploaded, or whose name is ambiguous: "
                f"{format_list((row.name[:200] for row in missing), 4)}."
            )
    return warnings


def _inspect_sources(sources: list[FileSource]) -> Inspection:
    """Inspect `sources`. Training excludes unlabelled ones, so they are inspected separately."""
    labelled, unlabelled = (
        [source for source in sources if source.label],
        [source for source in sources if not source.label],
    )
    if not (labelled and unlabelled):
        return inspect_recordings([*sources], [])
    warning = (
        f"Unlabelled, and so excluded: {format_list((source.name for source in unlabelled), 4)}."
    )
    inspection = inspect_recordings([*labelled], [warning])
    labelled_files, unlabelled_files = (
        iter(inspection.files),
        iter(inspect_recordings([*unlabelled], []).files),
    )
    return replace(
        inspection,
        files=[next(labelled_files if source.label else unlabelled_files) for source in sources],
    )


def _add_table_preview(view: ProjectView, table: Table, settings: ProjectSettings) -> None:
    view.columns, view.row_count = list(table.frame.columns), len(table.frame)
    view.preview = table.frame.iloc[:_PREVIEW_ROWS, :_PREVIEW_COLUMNS].copy()
    if "label_column" in settings.model_fields_set:
        candidates = [settings.label_column]
    else:
        candidates = [name for name in view.columns if io.is_label_name(name)]
    view.label_column = next((name for name in candidates if name in view.columns), "")
    unit = settings.unit_column if settings.unit_column in view.columns else None
    if view.label_column:
        view.inspection = inspect_table(table, ReadOptions(label=view.label_column, unit=unit))
    else:
        view.warnings = ["Select the label column, unless every row is healthy.", *table.problems]
