"""Project directories: ``project.json``, the uploaded ``files`` and one directory per model."""

import hashlib
import json
import logging
import secrets
import shutil
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from faultsift.errors import FaultsiftError, OutputError
from faultsift.files import open_atomic
from faultsift.io import unify_labels
from faultsift.io.formats import is_recording_format
from faultsift.service import limits
from faultsift.service.limits import RequestError
from faultsift.service.projects.migration import migrate_record
from faultsift.service.projects.record import (
    FORMAT_VERSION,
    RECORDINGS_MODE,
    ProjectRecord,
    ProjectSettings,
    TrainingState,
    parse_file_name,
)
from faultsift.service.staging import ID_PATTERN
from faultsift.service.uploads import is_recipe

MODEL_FILENAME, REPORT_FILENAME, INPUTS_FILENAME = "model.fsm", "report.html", "inputs.json"

#: For each recording key or table: its label, and a digest of its revision and other facts.
type TrainingInputs = dict[str, list[str]]


class Project:
    """One project directory. Opening it migrates an earlier format."""

    def __init__(self, directory: Path) -> None:
        self.directory, self.id = directory, directory.name
        self.files_directory, self.staging_directory = directory / "files", directory / "draft"
        #: Held while the project is modified.
        self.lock = threading.RLock()
        content = (directory / "project.json").read_bytes()
        self.record = ProjectRecord.model_validate_json(content)
        self.files_directory.mkdir(exist_ok=True)
        if self.record.format < FORMAT_VERSION:
            self.record = migrate_record(self.record, self.files_directory)
            with suppress(OutputError):  # On a full disk, the next start migrates it again.
                _write_file(directory / "project.v1.json", content)
                for version in self.list_versions():
                    self.save_inputs(self.get_model_directory(version))
                self.update()

    @property
    def settings(self) -> ProjectSettings:
        """The user-editable settings."""
        return self.record.choices

    @property
    def is_training(self) -> bool:
        """Whether a training job is queued or running."""
        return self.record.state in ("waiting", "running")

    @property
    def active_version(self) -> int | None:
        """The version of the model in use, or ``None`` before training."""
        versions, selected = self.list_versions(), self.record.active_version
        return selected if selected in versions else max(versions, default=None)

    def list_versions(self) -> list[int]:
        """Return the version numbers of the stored models, oldest first."""
        names = (path.name.removeprefix("model-") for path in self.directory.glob("model-*"))
        return sorted(int(name) for name in names if name.isdecimal())

    def get_model_directory(self, version: int) -> Path:
        """Return the directory of a model and its report."""
        return self.directory / f"model-{version:09}"

    def list_recipes(self) -> list[str]:
        """Return the relative names of the uploaded recipes."""
        paths = (path for path in self.files_directory.rglob("*") if is_recipe(path.name))
        return sorted(path.relative_to(self.files_directory).as_posix() for path in paths)

    def list_labels(self) -> list[str]:
        """Return the labels of the recordings, without reading any file."""
        labels = (facts.label for facts in self.record.resolve_recordings().values())
        return sorted(set(unify_labels(labels)) - {""})

    def list_tables(self) -> list[str]:
        """Return the names of the files whose format can hold a table of cases."""
        names = (*self.record.files, *self.record.manifests)
        return [name for name in names if not is_recording_format(Path(name))]

    def update(self, **fields: Any) -> None:
        """Update `fields` of the record, writing to disk before changing it in memory."""
        with self.lock:
            record = self.record.model_copy(update=fields)
            _write_record(record, self.directory)
            self.record = record

    def update_settings(self, **fields: Any) -> None:
        """Update `fields` of the settings."""
        with self.lock:
            self.update(choices=self.settings.model_copy(update=fields))

    def set_training_state(self, state: TrainingState, message: str = "") -> None:
        """Set the state in memory, and on disk if possible: the disk may be why a job failed."""
        with self.lock, suppress(OutputError):
            self.record = self.record.model_copy(update={"state": state, "message": message})
            self.update()

    def check_idle(self) -> None:
        """Raise `RequestError` if a training job is queued or running."""
        if self.is_training:
            raise RequestError(409, "This project is being trained. Wait for that, or cancel it.")

    def check_quota(self, file_count: int, byte_count: int) -> None:
        """Raise `RequestError` if adding `file_count` and `byte_count` would exceed the limits."""
        sizes = [path.stat().st_size for path in self.files_directory.rglob("*") if path.is_file()]
        limits.check_project_size(len(sizes) + file_count, sum(sizes) + byte_count)

    def remove_files(self, names: Iterable[str]) -> None:
        """Delete the files `names` with their facts. A project with data keeps its kind."""
        record = self.record
        removed = set(names) & {*record.files, *record.manifests, *self.list_recipes()}

        def filter_keys[T](mapping: dict[str, T]) -> dict[str, T]:
            return {
                key: item for key, item in mapping.items() if parse_file_name(key) not in removed
            }

        files = filter_keys(record.files)
        manifests = {
            name: filter_keys(rows) for name, rows in filter_keys(record.manifests).items()
        }
        changes: dict[str, Any] = {"facts": filter_keys(self.settings.facts)}
        if not files and not manifests:
            changes["reading"] = ""
        elif record.table_name in removed:
            tables = [name for name in self.list_tables() if name not in removed]
            changes["reading"] = f"table:{tables[0]}" if tables else RECORDINGS_MODE
        if self.settings.recipe in removed:
            changes["recipe"] = "auto"
        self.update(
            files=files, manifests=manifests, choices=self.settings.model_copy(update=changes)
        )
        for name in removed:
            (self.files_directory / name).unlink(missing_ok=True)

    def describe_inputs(self) -> TrainingInputs:
        """Return what a model that is trained now would depend on, without reading any file."""
        record, settings = self.record, self.settings

        def compute_digest(name: str, facts: object) -> str:
            revision = record.files[name].revision if name in record.files else 0
            text = json.dumps([revision, facts], sort_keys=True)
            return hashlib.sha256(text.encode()).hexdigest()[:16]

        if name := record.table_name:
            return {name: [settings.label_column, compute_digest(name, settings.unit_column)]}
        return {
            key: [
                facts.label or "",
                compute_digest(
                    parse_file_name(key), facts.model_dump(exclude={"label"}, exclude_defaults=True)
                ),
            ]
            for key, facts in record.resolve_recordings().items()
        }

    def save_inputs(self, model_directory: Path) -> None:
        """Store the result of `describe_inputs` beside a model."""
        _write_file(model_directory / INPUTS_FILENAME, json.dumps(self.describe_inputs()).encode())

    def promote_staged_model(self) -> None:
        """Atomically make the staged model the active version, and delete the oldest ones."""
        with self.lock:
            versions, previous = self.list_versions(), self.active_version
            self.save_inputs(self.staging_directory)
            self.staging_directory.rename(self.get_model_directory(max(versions, default=0) + 1))
            self.update(active_version=None)
        for version in versions[: 1 - limits.MAX_MODEL_VERSIONS]:
            if version != previous:
                shutil.rmtree(self.get_model_directory(version), ignore_errors=True)


class ProjectStore:
    """All projects in the directory `root`. Unreadable projects are logged and skipped."""

    def __init__(self, root: Path) -> None:
        self._root, self._lock = root, threading.Lock()
        self._projects: dict[str, Project] = {}
        for record in sorted(root.glob("*/project.json"), key=lambda path: path.stat().st_mtime):
            if ID_PATTERN.fullmatch(record.parent.name):
                try:
                    self._projects[record.parent.name] = Project(record.parent)
                except (OSError, ValidationError, FaultsiftError) as error:
                    logging.getLogger(__name__).warning("Skipped %s: %s", record.parent, error)

    def list_projects(self) -> list[Project]:
        """Return the projects, newest first."""
        return list(self._projects.values())[::-1]

    def find(self, project_id: str) -> Project | None:
        """Return the project with `project_id`, if there is one."""
        return self._projects.get(project_id)

    def get(self, project_id: str) -> Project:
        """Return the project with `project_id`, or raise `RequestError`."""
        if project := self.find(project_id):
            return project
        raise RequestError(404, "There is no such project. It may have been deleted.")

    def create(self, settings: ProjectSettings, *, simulated: bool = False) -> Project:
        """Create an empty project."""
        with self._lock:
            if len(self._projects) >= limits.MAX_PROJECTS:
                raise RequestError(
                    409, f"There are {limits.MAX_PROJECTS} projects. Delete one first."
                )
            directory = self._root / secrets.token_hex(6)
            record = ProjectRecord(format=FORMAT_VERSION, choices=settings, simulated=simulated)
            _write_record(record, directory)
            project = self._projects[directory.name] = Project(directory)
        return project

    def delete(self, project: Project) -> None:
        """Delete a project with its files and models."""
        with project.lock:
            project.check_idle()
            self._projects.pop(project.id, None)
            (project.directory / "project.json").unlink(missing_ok=True)
            shutil.rmtree(project.directory, ignore_errors=True)


def _write_record(record: ProjectRecord, directory: Path) -> None:
    _write_file(directory / "project.json", record.model_dump_json(exclude_unset=True).encode())


def _write_file(path: Path, content: bytes) -> None:
    with open_atomic(path) as stream:
        stream.write(content)
