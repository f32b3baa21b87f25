"""Migration of a project from format 1, which inferred all facts from the files at each request."""

import os
from contextlib import suppress
from pathlib import Path

from faultsift.errors import FaultsiftError
from faultsift.io import ReadOptions, is_manifest
from faultsift.io.directory import walk_files
from faultsift.io.formats import is_recording_format
from faultsift.service.facts import RecordingFacts
from faultsift.service.projects.record import (
    FORMAT_VERSION,
    RECORDINGS_MODE,
    ProjectRecord,
    StoredFile,
    collect_facts,
)
from faultsift.service.upload_index import UploadIndex
from faultsift.service.uploads import is_recipe


def migrate_record(record: ProjectRecord, files_directory: Path) -> ProjectRecord:
    """Return `record` with the facts that format 1 inferred from `files_directory` stored in it."""
    settings = record.choices
    names = [
        path.relative_to(files_directory).as_posix()
        for path in walk_files(files_directory)
        if path.is_file() and not (path.name.startswith(".") or is_recipe(path.name))
    ]
    manifests: dict[str, dict[str, RecordingFacts]] = {
        name: {} for name in names if is_manifest(files_directory / name, settings.encoding)
    }
    data_files = [name for name in names if name not in manifests]
    mode = _select_input_mode(settings.reading, data_files, list(manifests))
    facts = _infer_directory_facts(data_files)
    kind, _, manifest = mode.partition(":")
    if kind == "manifest":
        with suppress(FaultsiftError):  # The Data page reads it again, and shows the error.
            sources, _ = UploadIndex(files_directory, data_files).read_manifest(
                manifest, ReadOptions(encoding=settings.encoding)
            )
            manifests[manifest] = collect_facts(sources)
            if any(source.label for source in sources):
                facts = dict.fromkeys(data_files, RecordingFacts())
    changes = {"reading": mode, "name": settings.name.strip() or "Untitled"}
    return record.model_copy(
        update={
            "format": FORMAT_VERSION,
            "choices": settings.model_copy(update=changes),
            "files": {name: StoredFile(facts=facts[name]) for name in data_files},
            "manifests": manifests,
        }
    )


def _select_input_mode(selected: str, data_files: list[str], manifests: list[str]) -> str:
    """Return `selected` if it is available, and otherwise format 1's default."""
    names = data_files + manifests
    tables = [f"table:{name}" for name in names if not is_recording_format(Path(name))]
    modes = [f"manifest:{name}" for name in manifests if data_files]
    modes += [*(tables if len(names) == 1 else ()), RECORDINGS_MODE, *tables]
    return selected if selected in modes else modes[0] if names else ""


def _infer_directory_facts(names: list[str]) -> dict[str, RecordingFacts]:
    """Take label and unit from the directory levels after the prefix common to all `names`."""
    parents = {name: name.split("/")[:-1] for name in names}
    nested = [parts for parts in parents.values() if parts] or [[""]]
    start = min(len(os.path.commonprefix(nested)), min(map(len, nested)) - 1)  # noqa: RUF071
    return {
        name: RecordingFacts.model_validate(
            dict(zip(("label", "unit"), parts[start:], strict=False))
        )
        for name, parts in parents.items()
    }
