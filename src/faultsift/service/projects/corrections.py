"""Adding a recording with a corrected label to a project's training data."""

from contextlib import suppress
from pathlib import PurePosixPath

from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.diagnoser.matching import match_input_channels
from faultsift.errors import InputError, UnusableSignalError
from faultsift.features.extractor import SignalFeatureExtractor
from faultsift.io import FileSource
from faultsift.io.digests import compute_file_digest
from faultsift.service.facts import RecordingFacts
from faultsift.service.projects.data import get_project_view
from faultsift.service.projects.record import (
    RECORDINGS_MODE,
    MetadataOverrides,
    StoredFile,
)
from faultsift.service.projects.store import Project
from faultsift.service.uploads import store_uploads
from faultsift.text import normalize_label

_DIRECTORY_NAME = "corrections"


def add_corrected_recording(
    project: Project, source: FileSource, label: str, model: Diagnoser | None, rpm: float | None
) -> None:
    """Copy `source` into `project` with `label`, or relabel it if the project has it already.

    The copy gets the channels that `model` reads, and the measured `rpm` if it states none: one
    recording without a speed would remove the features that need it from the next model.
    """
    with project.lock:
        project.check_idle()
        if project.record.table_name:
            raise InputError(f"{project.settings.name} is trained on a table, not on recordings.")
        facts = _complete_facts(source, model, rpm)
        stored_label = _map_label(project, label, model)
        if key := _find_recording(project, source, facts):
            overrides = project.settings.facts.get(key, MetadataOverrides())
            overrides = overrides.model_copy(update={"label": stored_label})
            project.update_settings(facts=project.settings.facts | {key: overrides})
            return
        parts = (source, *source.extra_parts)
        project.check_quota(len(parts), sum(part.path.stat().st_size for part in parts))
        names = _copy_files(project, parts)
        extra_parts = tuple(
            zip(names[1:], (part_facts for _, part_facts in facts.extra_parts), strict=True)
        )
        facts = facts.model_copy(update={"label": stored_label, "extra_parts": extra_parts})
        files = dict.fromkeys(names, StoredFile()) | {names[0]: StoredFile(facts=facts)}
        reading = project.settings.reading or RECORDINGS_MODE
        project.update(
            files=project.record.files | files,
            choices=project.settings.model_copy(update={"reading": reading}),
        )


def _complete_facts(
    source: FileSource, model: Diagnoser | None, rpm: float | None
) -> RecordingFacts:
    facts = RecordingFacts.from_source(source)
    changes: dict[str, object] = {"rpm": facts.rpm or rpm}
    if model and isinstance(extractor := model.layout, SignalFeatureExtractor):
        recording = source.read()
        with suppress(UnusableSignalError):
            channels = match_input_channels(recording, extractor)
            if len(channels) < len(recording.channels) and not source.extra_parts:
                changes["channel"] = ";".join(channel.name for channel in channels)
    return facts.model_copy(update=changes)


def _map_label(project: Project, label: str, model: Diagnoser | None) -> str | None:
    """Return `label` as the project spells it. A project without labels has only healthy data."""
    view = get_project_view(project)
    is_healthy = bool(model and normalize_label(label) == normalize_label(model.healthy or ""))
    if model and model.is_healthy_only and view.sources:
        if is_healthy and len(view.labels) < 2:
            return next(iter(view.labels), None)
        if is_healthy:
            return view.get_healthy_label(project.settings) or label
        if not view.labels:
            raise InputError(
                f"{project.settings.name} has only unlabelled, healthy recordings. Label them "
                "under Data before you add a faulty one."
            )
    return next(
        (name for name in view.labels if normalize_label(name) == normalize_label(label)), label
    )


def _find_recording(project: Project, source: FileSource, facts: RecordingFacts) -> str | None:
    """Return the key of the project's recording with the content and channels of `source`."""
    size, digest = source.path.stat().st_size, compute_file_digest(source.path)
    source = facts.to_source(source.path.parent, source.path.name, source.options.encoding)

    def list_channels(candidate: FileSource) -> list[str]:
        return [channel.name for channel in candidate.read().channels]

    for key, candidate in get_project_view(project).sources.items():
        with suppress(OSError, InputError):
            if (
                candidate.path.stat().st_size == size
                and compute_file_digest(candidate.path) == digest
                and list_channels(candidate) == list_channels(source)
            ):
                return key
    return None


def _copy_files(project: Project, parts: tuple[FileSource, ...]) -> list[str]:
    """Copy `parts` into a new numbered directory, and return their names in the project."""
    number = 1
    while (directory := project.files_directory / _DIRECTORY_NAME / str(number)).exists():
        number += 1
    names = []
    for index, part in enumerate(parts):
        name = f"{index}/" * bool(index) + PurePosixPath(part.name).name
        with part.path.open("rb") as stream:
            [name] = store_uploads([(name, stream)], directory)
        names.append(f"{_DIRECTORY_NAME}/{number}/{name}")
    return names
