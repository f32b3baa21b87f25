"""Adding uploaded files to a project. Each file's facts are determined once, and stored."""

import filecmp
import os
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path, PurePosixPath

from faultsift.diagnoser.decision import is_healthy_name
from faultsift.errors import FaultsiftError
from faultsift.io import ReadOptions, is_manifest
from faultsift.io.directory import read_directory
from faultsift.io.formats import is_recording_format
from faultsift.io.manifest import is_results_file
from faultsift.service.facts import RecordingFacts
from faultsift.service.projects.record import (
    RECORDINGS_MODE,
    ProjectRecord,
    StoredFile,
    collect_facts,
    parse_file_name,
)
from faultsift.service.projects.store import Project
from faultsift.service.staging import StagedUpload
from faultsift.service.upload_index import UploadIndex
from faultsift.service.uploads import is_recipe, move_file
from faultsift.text import format_count, format_list, normalize_label


@dataclass
class ImportSummary:
    """What an upload did to a project."""

    upload: StagedUpload
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    #: The facts of each file that stays in `upload`, because another recording has its name.
    conflicts: dict[str, RecordingFacts] = field(default_factory=dict)


def import_upload(project: Project, upload: StagedUpload) -> ImportSummary:
    """Move the files of `upload` into `project`, except those that conflict with a recording."""
    with project.lock:
        project.check_idle()
        project.check_quota(len(upload.sizes), sum(upload.sizes.values()))
        summary, record = ImportSummary(upload, warnings=upload.warnings), project.record
        options = ReadOptions(encoding=record.choices.encoding)
        manifests, data_files = [], []
        for name in upload.names:
            path = upload.directory / name
            if is_recipe(name):
                move_file(path, project.files_directory, name)
                summary.notes.append(f"Added the recipe {name}.")
            elif not is_manifest(path, options.encoding):
                data_files.append(name)
            elif is_results_file(path, options.encoding):
                path.unlink()
                summary.warnings.append(f"Skipped {name}: it holds verdicts, not true labels.")
            else:
                move_file(path, project.files_directory, name)
                manifests.append(name)
        previous = record.resolve_recordings()
        files = dict(record.files)
        directory_facts = _read_directory_facts(
            upload.directory, data_files, manifests, previous, options
        )
        for name, facts in directory_facts.items():
            source, target = upload.directory / name, project.files_directory / name
            if name not in files:
                files[name] = StoredFile(facts=facts)
            elif target.is_file() and filecmp.cmp(source, target, shallow=False):
                continue
            elif record.table_name:
                files[name] = _increment_revision(files[name])
            else:
                summary.conflicts[name] = facts
                continue
            move_file(source, project.files_directory, name)
        _store_files(project, files, manifests)
        summary.notes += _describe_changes(project, record, previous)
        if not (summary.notes or summary.conflicts):
            summary.notes.append("No new recording was added.")
        return summary


def resolve_conflicts(project: Project, summary: ImportSummary, *, replace: bool) -> None:
    """Let the conflicting files `replace` the recordings, or else add them under numbered names."""
    with project.lock:
        project.check_idle()
        files = dict(project.record.files)
        for name, facts in summary.conflicts.items():
            target = name
            if replace and name in files:
                files[name] = _increment_revision(files[name])
            else:
                files[target := find_unused_name(name, files)] = StoredFile(facts=facts)
            move_file(summary.upload.directory / name, project.files_directory, target)
        _store_files(project, files, [])


def reread_manifests(project: Project) -> None:
    """Detect and apply the manifests again, after a change of the text encoding."""
    record = project.record
    detected = [
        name
        for name in record.files
        if is_manifest(project.files_directory / name, record.choices.encoding)
    ]
    files = {name: file for name, file in record.files.items() if name not in detected}
    _store_files(project, files, [*record.manifests, *detected])


def find_unused_name(name: str, used_names: Collection[str]) -> str:
    """Return `name`, with a number if it is in `used_names`.

    >>> find_unused_name("ok/run.wav", ["ok/run.wav"])
    'ok/run (2).wav'
    """
    path = PurePosixPath(name)
    numbered = (str(path.with_stem(f"{path.stem} ({number})")) for number in count(2))
    return (
        name
        if name not in used_names
        else next(candidate for candidate in numbered if candidate not in used_names)
    )


def _increment_revision(file: StoredFile) -> StoredFile:
    return file.model_copy(update={"revision": file.revision + 1})


def _store_files(project: Project, files: dict[str, StoredFile], new_manifests: list[str]) -> None:
    """Store `files`. Apply `new_manifests` to all of them, and earlier manifests to new ones."""
    record = project.record
    new_files = files.keys() - record.files.keys()
    index = UploadIndex(project.files_directory, files)
    manifests = {
        name: {key: facts for key, facts in rows.items() if parse_file_name(key) in files}
        for name, rows in record.manifests.items()
    }
    for name in new_manifests:  # The newest manifest takes precedence.
        manifests[name] = manifests.pop(name, {})
    for name, rows in manifests.items():
        with suppress(FaultsiftError):  # The Data page reads it again, and shows the error.
            sources, _ = index.read_manifest(name, ReadOptions(encoding=record.choices.encoding))
            has_labels = any(source.label for source in sources)
            for key, facts in collect_facts(sources).items():
                is_new_file = parse_file_name(key) in new_files
                if is_new_file or name in new_manifests:
                    # As on the command line, an empty label cell overrides the directory.
                    base = RecordingFacts(label=None) if has_labels and is_new_file else facts
                    rows[key] = base.merge(facts)
    settings = record.choices
    if files and not settings.reading:
        first, *others = [*files, *manifests]
        is_table = not (others or is_recording_format(Path(first)))
        mode = f"table:{first}" if is_table else RECORDINGS_MODE
        settings = settings.model_copy(update={"reading": mode})
    project.update(files=files, manifests=manifests, choices=settings)


def _read_directory_facts(
    directory: Path,
    names: list[str],
    manifests: list[str],
    existing: dict[str, RecordingFacts],
    options: ReadOptions,
) -> dict[str, RecordingFacts]:
    """Return the label and unit of each of `names`, as `read_directory` assigns them."""
    parents = [tuple(name.split("/")[:-1]) for name in names]
    manifest_depth = manifests[0].count("/") if len(manifests) == 1 else 0
    depth = _find_label_depth(set(filter(None, parents)), existing.values(), manifest_depth)
    facts = dict.fromkeys(names, RecordingFacts())
    for root in {parts[:depth] for parts in parents if len(parts) > depth}:
        for source in read_directory(directory.joinpath(*root), options):
            name = source.path.relative_to(directory).as_posix()
            facts[name] = RecordingFacts.from_source(source)
    return facts


def _find_label_depth(
    parents: set[tuple[str, ...]], existing: Iterable[RecordingFacts], manifest_depth: int = 0
) -> int:
    """Return the number of directory levels above the labels, for files in `parents`.

    It is the first level with a name that is a known label. Otherwise the data set is, as on the
    command line, the manifest's directory or the one uploaded directory, unless the latter has the
    depth of one class in this project.

    >>> _find_label_depth({("day 2", "worn"), ("day 2", "loose")}, [])
    1
    >>> _find_label_depth({("worn", "pump 7")}, [RecordingFacts(label="ok", unit="pump 1")])
    0
    """
    if not parents:
        return 0
    existing = list(existing)
    units = {normalize_label(facts.unit) for facts in existing if facts.unit}
    labels = {normalize_label(facts.label) for facts in existing if facts.label}
    known_labels = labels - units
    max_depth = max(map(len, parents))
    for depth in range(max_depth):
        names = {normalize_label(parts[depth]) for parts in parents if parts[depth:]}
        if names & known_labels or any(map(is_healthy_name, names)):
            return depth
    if manifest_depth:
        return manifest_depth
    common_depth = len(os.path.commonprefix(list(parents)))  # noqa: RUF071 (compares tuples)
    if max_depth == 1 or (units and max_depth == 2):
        return 0
    return min(common_depth, max(1, max_depth - 2))


def _describe_changes(
    project: Project, old_record: ProjectRecord, previous: dict[str, RecordingFacts]
) -> list[str]:
    record = project.record
    if record.table_name:
        changed = [
            name for name, file in record.files.items() if old_record.files.get(name) != file
        ]
        changed += record.manifests.keys() - old_record.manifests.keys()
        unused = "" if record.table_name in changed else f" Training uses {record.table_name}."
        return [f"Stored {format_list(changed)}.{unused}"] if changed else []
    current, notes = record.resolve_recordings(), []
    if added := Counter(facts.label for key, facts in current.items() if key not in previous):
        counts = format_list(
            f"{size} {label or 'without a label'}" for label, size in added.items()
        )
        notes.append(f"Added {format_count(added.total(), 'recording')}: {counts}.")
    changed = [key for key, facts in previous.items() if current.get(key, facts) != facts]
    if relabelled := [key for key in changed if current[key].label != previous[key].label]:
        names = format_list(map(parse_file_name, relabelled), 4)
        notes.append(f"The manifest changed the label of {names}. Remove it to undo that.")
    elif changed:
        notes.append(f"The manifest updated {format_count(len(changed), 'recording')}.")
    return notes
