"""`WorkerPool`: processes for concurrent requests, which the GIL would otherwise serialise."""

import threading
import time
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any

from faultsift.parallel import use_jobs
from faultsift.processes import Worker, limit_process_count

#: A process takes up to a second to start. None does until tasks have overlapped for this long.
MIN_OVERLAP_SECONDS = 1.0
#: The server's own process parses and stores all requests, and cannot supply more workers.
_MAX_WORKER_COUNT = 8

type _Task = Callable[[], Any]


class WorkerPool:
    """Runs a lone task in the caller's thread, and concurrent ones in up to `jobs` processes."""

    def __init__(self, jobs: int) -> None:
        self._max_worker_count = min(jobs, _MAX_WORKER_COUNT) if jobs > 1 else 0
        self._workers: list[Worker[_Task, Any]] = []
        self._idle_workers: SimpleQueue[Worker[_Task, Any]] = SimpleQueue()
        self._lock = threading.Lock()
        self._running_count, self._overlap_seconds, self._is_ready = 0, 0.0, False

    def run_task[Result](self, task: Callable[[], Result]) -> Result:
        """Return ``task()``. `task` must be picklable and free of side effects."""
        with self._lock:
            is_alone, self._running_count = not self._running_count, self._running_count + 1
        try:
            if is_alone or not self._max_worker_count:
                return task()
            if self._is_ready:
                return self._run_on_worker(self._idle_workers.get(), task)
            start_s = time.thread_time()
            result = task()
            self._record_overlap(time.thread_time() - start_s, task)
            return result
        finally:
            with self._lock:
                self._running_count -= 1

    def close(self) -> None:
        """Stop the processes."""
        with self._lock:
            self._max_worker_count = 0
        for worker in self._workers:
            worker.close()

    def _run_on_worker(self, worker: Worker[_Task, Any], task: _Task) -> Any:
        try:
            return worker(task)
        finally:
            self._idle_workers.put(worker)
            self._is_ready = True

    def _record_overlap(self, seconds: float, task: _Task) -> None:
        """Start the workers when that is due, in the background, so that no request waits."""
        with self._lock:
            self._overlap_seconds += seconds
            if self._workers or self._overlap_seconds < MIN_OVERLAP_SECONDS:
                return
            worker_count = limit_process_count(self._max_worker_count)
            self._workers = [Worker(_run_single_threaded) for _ in range(worker_count)]
        warm_up = partial(bool, task)  # Unpickling `task` imports its modules.
        for worker in self._workers:
            threading.Thread(
                target=self._run_on_worker, args=(worker, warm_up), daemon=True
            ).start()


def _run_single_threaded(task: _Task) -> Any:
    with use_jobs(1):
        return task()
