"""Parallel execution and progress reporting."""

import math
import os
import sys
import threading
import time
from contextlib import closing

import joblib
import numba
import pytest

import faultsift as fs
import faultsift.jit
from faultsift import parallel, progress
from faultsift.datasets import save_recordings, simulate_fleet
from faultsift.errors import InputError
from faultsift.parallel import get_job_count, parallel_map, use_jobs
from faultsift.processes import Worker


def test_parallel_map_preserves_order_and_serialises_nested_calls():
    barrier = threading.Barrier(3, timeout=30)

    def run_task(index):
        barrier.wait()
        return index, get_job_count()

    with use_jobs(3):
        assert parallel_map(run_task, range(6)) == [(index, 1) for index in range(6)]


def test_parallel_map_reports_progress():
    events = []
    with progress.listen(lambda *event: events.append(event)):
        parallel_map(abs, [1, 2], stage="Work")
    assert events == [("Work", 0, 2), ("Work", 1, 2), ("Work", 2, 2)]


def test_compilation_in_worker_threads_is_announced_once():
    messages = []
    with progress.announce_compilation(messages.append), use_jobs(2):
        parallel_map(numba.njit(lambda x: x), [1, 2.0])
    assert [message.split()[0] for message in messages] == ["Compiling"]


@pytest.fixture
def eager_processes(monkeypatch):
    """Move tasks to a second process as early as possible, whatever the machine."""
    monkeypatch.setattr(parallel, "_MIN_MEASURED_SECONDS", 0)
    monkeypatch.setattr(parallel, "_MIN_PROCESS_SECONDS", 1e-9)
    monkeypatch.setattr(parallel, "_MAX_BUSY_FRACTION", math.inf)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    with use_jobs(2):
        yield


def make_task(failing_index=None):
    def run_task(index):
        time.sleep(0.005)
        if index == failing_index:
            raise InputError(f"item {index}")
        return index, os.getpid(), get_job_count()

    return run_task


@pytest.mark.usefixtures("eager_processes")
def test_picklable_tasks_move_to_a_process_and_keep_their_order():
    events = []
    with progress.listen(lambda *event: events.append(event[1])):
        results = parallel_map(make_task(), range(60), stage="Work", picklable=True)
    indices, process_ids, job_counts = zip(*results, strict=True)
    assert indices == tuple(range(60))
    assert events == list(range(61))
    assert set(job_counts) == {1}
    [worker_id] = set(process_ids) - {os.getpid()}
    with pytest.raises(ProcessLookupError):
        os.kill(worker_id, 0)


@pytest.mark.usefixtures("eager_processes")
def test_other_tasks_stay_in_this_process():
    assert {result[1] for result in parallel_map(make_task(), range(30))} == {os.getpid()}


@pytest.mark.usefixtures("eager_processes")
def test_an_error_in_a_process_reaches_the_caller():
    with pytest.raises(InputError, match="item 40"):
        parallel_map(make_task(40), range(60), picklable=True)


@pytest.mark.usefixtures("eager_processes")
def test_processes_give_the_same_model_and_verdicts(tmp_path, monkeypatch):
    monkeypatch.setenv("FAULTSIFT_CACHE", "off")
    fleet = simulate_fleet(faults=["healthy", "outer"], units_per_class=4, seconds=1.5)
    manifest = save_recordings(fleet, tmp_path / "fleet.csv")
    call_remotely, remote_results = Worker._call_remotely, []

    def record_call(worker, item):
        remote_results.append(call_remotely(worker, item))
        return remote_results[-1]

    monkeypatch.setattr(Worker, "_call_remotely", record_call)
    models = [fs.train(manifest, jobs=jobs) for jobs in (1, 2)]
    verdicts = [fs.diagnose(models[jobs - 1], manifest, jobs=jobs) for jobs in (1, 2)]
    assert len(remote_results) >= 3  # The scan, the features and the verdicts.
    assert models[0].evaluation == models[1].evaluation
    assert [(item.reason, item.probabilities) for item in verdicts[0]] == [
        (item.reason, item.probabilities) for item in verdicts[1]
    ]


def test_worker_ignores_printed_output_and_modules_in_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "pickle.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    with closing(Worker(lambda text: print(text, flush=True) or os.getpid())) as worker:
        assert worker("a") == worker("b") != os.getpid()


@pytest.mark.parametrize("failure", ["pickling", "crash", "no interpreter"])
def test_worker_continues_locally_after_a_failure(failure, monkeypatch):
    parent_id, lock = os.getpid(), threading.Lock() if failure == "pickling" else None
    if failure == "no interpreter":
        monkeypatch.setattr(sys, "executable", "missing-interpreter")

    def run_task(index):
        return (index, lock) if os.getpid() == parent_id else os._exit(1)

    with closing(Worker(run_task)) as worker:
        assert [worker(1), worker(2)] == [(1, lock), (2, lock)]
