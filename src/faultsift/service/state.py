"""The state of a running server: projects, models, results and the fleet database."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.diagnoser.model_file import load
from faultsift.files import PathLike
from faultsift.fleet import FleetDatabase
from faultsift.parallel import get_job_count
from faultsift.service.access import AccessPolicy
from faultsift.service.computation import remove_matches
from faultsift.service.limits import RequestError
from faultsift.service.log_streams import LogStreamStore
from faultsift.service.projects.importing import ImportSummary
from faultsift.service.projects.store import MODEL_FILENAME, Project, ProjectStore
from faultsift.service.projects.training_queue import TrainingQueue
from faultsift.service.results import ResultStore
from faultsift.service.staging import ID_PATTERN, StagingArea
from faultsift.service.worker_pool import WorkerPool

#: The id of the model that the server was started with.
DEFAULT_MODEL_ID = "default"


@dataclass(frozen=True)
class LoadedModel:
    """A loaded model with its API id."""

    id: str
    name: str
    model: Diagnoser
    file: Path
    project: Project | None = None
    version: int | None = None


class AppState:
    """The state that all routes share. All of it that outlives the process is below `root`."""

    def __init__(
        self,
        root: Path,
        model: Path | None,
        access: AccessPolicy,
        jobs: int | None,
        fleet: PathLike | None = None,
    ) -> None:
        self.root, self.access, self.jobs = root.resolve(), access, jobs
        self.default_model = (
            LoadedModel(DEFAULT_MODEL_ID, model.stem, load(model), model.resolve())
            if model
            else None
        )
        self.database = FleetDatabase(fleet or self.root / "fleet.db")
        self.projects = ProjectStore(self.root)
        self.training_queue = TrainingQueue(self.projects.list_projects())
        self.staging = StagingArea(self.root / ".faultsift-uploads")
        self.results = ResultStore(self.root / "results")
        self.log_streams = LogStreamStore(self.root / "streams")
        #: The remaining-useful-life model of the fleet, if one was uploaded.
        self.rul_model_path = self.root / "rul.fsm"
        #: The latest upload to each project, by project id.
        self.import_summaries: dict[str, ImportSummary] = {}
        job_count = jobs or get_job_count()
        self.worker_pool = WorkerPool(job_count)
        #: For each request that computes, another can be parsed or stored. More threads would add
        #: memory use without adding throughput.
        self.executor = ThreadPoolExecutor(2 * job_count, thread_name_prefix="diagnosis")
        subdirectory = rf"(\.faultsift-uploads.|results.)?{ID_PATTERN.pattern}(.files|.draft)?"
        pattern = re.compile(rf"{re.escape(str(self.root))}(.{subdirectory})?[/\\]?")
        #: Returns a text without the server's directories, and encodable as UTF-8. Picklable.
        self.remove_server_paths = partial(remove_matches, pattern)

    def close(self) -> None:
        """Cancel all training jobs, delete unfinished uploads and close the database."""
        self.training_queue.close()
        self.executor.shutdown()
        self.worker_pool.close()
        self.staging.close()
        self.database.close()

    def get_model(self, model_id: str, version: int | None = None) -> LoadedModel:
        """Return a model, by default in its active version, or raise `RequestError`."""
        if model_id == DEFAULT_MODEL_ID and self.default_model:
            return self.default_model
        if (project := self.projects.find(model_id)) and (
            version := version or project.active_version
        ):
            file = project.get_model_directory(version) / MODEL_FILENAME
            if file.is_file():
                name = project.settings.name
                return LoadedModel(model_id, name, _load_cached(file), file, project, version)
        raise RequestError(404, "There is no such model. It may have been deleted.")

    def list_model_names(self) -> dict[str, str]:
        """Return the name of each model by id, the default model first."""
        names = {DEFAULT_MODEL_ID: self.default_model.name} if self.default_model else {}
        projects = self.projects.list_projects()
        return names | {item.id: item.settings.name for item in projects if item.active_version}


_load_cached = lru_cache(maxsize=8)(load)


async def _get_state(request: Request) -> AppState:
    return request.app.state.app_state


StateDependency = Annotated[AppState, Depends(_get_state)]
