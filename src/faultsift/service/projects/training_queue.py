"""The training queue. Each job runs in a subprocess, so that cancelling can kill it."""

import json
import logging
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from faultsift.errors import OutputError
from faultsift.service import limits
from faultsift.service.limits import RequestError
from faultsift.service.projects.record import TrainingState
from faultsift.service.projects.store import Project

INTERRUPTED_MESSAGE = "The server stopped during training. Nothing else was lost: train again."
_CRASH_MESSAGE = (
    "Training ended unexpectedly, perhaps for lack of memory. The server's log may say more."
)


@dataclass
class _Job:
    project: Project
    #: Keyword arguments for `train`, and the ``excluded_keys`` of recordings.
    options: dict[str, Any]
    #: (completed, total) for each stage that has started.
    stages: dict[str, tuple[int, int]] = field(default_factory=dict)
    start_time: float | None = None
    process: subprocess.Popen[bytes] | None = None
    cancelled: bool = False
    finished: threading.Event = field(default_factory=threading.Event)


class TrainingQueue:
    """Runs one training job at a time."""

    def __init__(self, projects: list[Project]) -> None:
        self._jobs: dict[str, _Job] = {}
        self._lock = threading.RLock()
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="trainer")
        for project in projects:
            if project.is_training:
                project.set_training_state("failed", INTERRUPTED_MESSAGE)

    def start(self, project: Project, options: dict[str, Any]) -> None:
        """Enqueue a job for `project`, with `options` for `train`."""
        with self._lock:
            project.check_idle()
            if len(self._jobs) >= limits.MAX_TRAINING_JOBS:
                raise RequestError(
                    429, f"{limits.MAX_TRAINING_JOBS} trainings are in the queue. Wait for one."
                )
            project.update(state="waiting", message="")
            job = self._jobs[project.id] = _Job(project, options)
            self._executor.submit(self._run_job, job)

    def get_progress(self, project: Project) -> dict[str, Any]:
        """Return the progress of the job for `project` as JSON-serializable values."""
        job = self._jobs.get(project.id)
        return {
            "state": project.record.state,
            "seconds": round(time.monotonic() - job.start_time) if job and job.start_time else 0,
            "stages": dict(job.stages) if job else {},
        }

    def cancel(self, project: Project) -> None:
        """Cancel the job for `project`, and wait until its process has exited."""
        with self._lock:
            if not (job := self._jobs.get(project.id)):
                return
            job.cancelled = True
            if job.process:
                job.process.kill()
            else:
                self._finish_job(job, "cancelled")
        job.finished.wait()

    def close(self) -> None:
        """Cancel all jobs."""
        for job in reversed(list(self._jobs.values())):
            self.cancel(job.project)
            job.project.set_training_state("failed", INTERRUPTED_MESSAGE)
        self._executor.shutdown()

    def _run_job(self, job: _Job) -> None:
        state: TrainingState = "failed"
        message = _CRASH_MESSAGE
        try:
            if process := self._start_process(job):
                with process:
                    _send_options(process, job.options)
                    message = _read_progress(job, process) or message
                    process.wait()  # Leaving the block first would close stdin and stop it.
                if job.cancelled:
                    state, message = "cancelled", ""
                elif process.returncode == 0:
                    job.project.promote_staged_model()
                    state, message = "done", ""
        except (OSError, OutputError) as error:
            message = f"The model could not be stored: {error}"
        except Exception:
            logging.getLogger(__name__).exception("A training job failed to run.")
        if not job.finished.is_set():
            shutil.rmtree(job.project.staging_directory, ignore_errors=True)
            self._finish_job(job, state, message)

    def _start_process(self, job: _Job) -> subprocess.Popen[bytes] | None:
        with self._lock:
            if not job.cancelled:
                shutil.rmtree(job.project.staging_directory, ignore_errors=True)
                job.project.set_training_state("running")
                command = [sys.executable, "-P", "-m", "faultsift.service.projects.worker"]
                job.start_time = time.monotonic()
                job.process = subprocess.Popen(
                    [*command, job.project.directory],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    process_group=0,  # The worker must not receive the server's Ctrl+C.
                )
            return job.process

    def _finish_job(self, job: _Job, state: TrainingState, message: str = "") -> None:
        with self._lock:
            job.project.set_training_state(state, message)
            del self._jobs[job.project.id]
            job.finished.set()


def _send_options(process: subprocess.Popen[bytes], options: dict[str, Any]) -> None:
    assert process.stdin
    with suppress(BrokenPipeError):  # The job was cancelled.
        process.stdin.write(json.dumps(options).encode() + b"\n")


def _read_progress(job: _Job, process: subprocess.Popen[bytes]) -> str:
    """Update `job.stages` until `process` exits, and return its error message, if any."""
    error = ""
    for line in process.stdout or ():
        with suppress(ValueError):  # Output of a library, or a line truncated by a kill.
            match json.loads(line):
                case [stage, done, total]:
                    job.stages[stage] = done, total
                case [error]:
                    pass
    return error
