"""Parallel execution on threads, local processes or a Dask cluster. Nested calls run serially."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from itertools import batched, chain
from queue import SimpleQueue
from typing import Any

from faultsift import progress
from faultsift.checks import check_integer
from faultsift.errors import InputError
from faultsift.extras import import_extra

#: Threads are observed for this long. If fewer than this fraction of the cores are then busy, the
#: remaining tasks move to processes.
_MIN_MEASURED_SECONDS, _MAX_BUSY_FRACTION = 0.1, 0.92
#: A process takes up to a second to start, so each must get at least this much work.
_MIN_PROCESS_SECONDS = 1.0
#: Fewer tasks, such as the folds of one validation, stay on threads and share their data.
_MIN_MOVED_TASKS = 12
#: Tasks are sent to a process in batches of about this duration.
_BATCH_SECONDS = 0.15

_jobs: ContextVar[int | None] = ContextVar("jobs", default=None)
_cluster: ContextVar[Executor | None] = ContextVar("cluster", default=None)


def get_job_count() -> int:
    """Return how many threads `parallel_map` would use here: 1 inside one of its tasks."""
    return _jobs.get() or os.process_cpu_count() or 1


@contextmanager
def use_jobs(jobs: int | None) -> Iterator[None]:
    """Use `jobs` threads inside the block. ``None`` changes nothing; the default is every core."""
    token = _jobs.set(_jobs.get() if jobs is None else check_integer("jobs", jobs, 1, 1024))
    try:
        yield
    finally:
        _jobs.reset(token)


@contextmanager
def use_cluster(address: str | None) -> Iterator[None]:
    """Send picklable tasks inside the block to the Dask scheduler at `address`, if one is given."""
    with ExitStack() as stack:
        if address is not None:
            distributed = import_extra("distributed", extra="cluster", purpose="A cluster")
            try:
                client = distributed.Client(address, timeout=10, set_as_default=False)
                stack.enter_context(client).wait_for_workers(1, timeout=30)
            except (OSError, ValueError) as error:
                raise InputError(
                    f"No Dask cluster with a worker responds at {address}: {error}. "
                    "Start 'dask scheduler' and 'dask worker', and give the scheduler's address."
                ) from error
            stack.callback(_cluster.reset, _cluster.set(client.get_executor(pure=False)))
        yield


def parallel_map[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    stage: str | None = None,
    picklable: bool = False,
    sequential: bool = False,
) -> list[Result]:
    """Return ``[function(item) for item in items]``, computed in parallel.

    A nested call runs serially. A single item runs in the caller's thread, and may parallelise
    its own work. `stage` names the work for the progress listener. `picklable` allows `function`
    and `items` to be sent to a cluster or to local processes. With `sequential`, local items run
    one at a time, each with every thread available to it.
    """
    items = list(items)
    if stage:
        progress.report_progress(stage, 0, len(items))
    results: list[Result] = []
    outputs: Iterator[Result]
    with limit_blas_threads(), ExitStack() as stack:
        task = partial(_run_single_threaded, function)
        if picklable and (cluster := _cluster.get()):
            outputs = map(Future.result, _submit_tasks(cluster, task, items, stack))
        elif len(items) > 1 and get_job_count() > 1 and not sequential:
            outputs = _run_locally(task, items, picklable, stack)
        else:
            outputs = map(function, items)
        for output in outputs:
            results.append(output)
            if stage:
                progress.report_progress(stage, len(results), len(items))
    return results


def _submit_tasks[Item, Result](
    executor: Executor, task: Callable[[Item], Result], items: Iterable[Item], stack: ExitStack
) -> list[Future[Result]]:
    """Submit `task` for each item. Those that have not started are cancelled when `stack` exits."""
    futures = [executor.submit(task, item) for item in items]
    stack.callback(lambda: [future.cancel() for future in futures])
    return futures


def _run_locally[Item, Result](
    task: Callable[[Item], Result], items: list[Item], picklable: bool, stack: ExitStack
) -> Iterator[Result]:
    """Yield the results from threads, and move to processes if the GIL keeps cores idle."""
    jobs = get_job_count()
    futures = _submit_tasks(_get_thread_pool(jobs), task, items, stack)
    yield futures[0].result()  # Its imports would distort the measurement.
    start_s, start_cpu_s = time.perf_counter(), time.process_time()
    for index in range(1, len(futures)):
        yield futures[index].result()
        elapsed_s, remaining_count = time.perf_counter() - start_s, len(items) - index - 1
        if not picklable or elapsed_s < _MIN_MEASURED_SECONDS or remaining_count < _MIN_MOVED_TASKS:
            continue
        task_cpu_s = (time.process_time() - start_cpu_s) / index
        busy_cores = task_cpu_s * index / elapsed_s
        process_count = min(jobs, int(task_cpu_s * remaining_count / _MIN_PROCESS_SECONDS))
        if busy_cores < _MAX_BUSY_FRACTION * process_count and process_count > 1:
            while len(futures) > index + 1 and futures[-1].cancel():
                futures.pop()
            batch_size = max(1, round(_BATCH_SECONDS / task_cpu_s))
            batches = batched(items[len(futures) :], batch_size, strict=False)
            moved = _submit_to_processes(task, batches, process_count, stack)
            yield from map(Future.result, futures[index + 1 :])
            yield from chain.from_iterable(map(Future.result, moved))
            return


def _submit_to_processes[Item, Result](
    task: Callable[[Item], Result],
    batches: Iterable[Sequence[Item]],
    process_count: int,
    stack: ExitStack,
) -> list[Future[list[Result]]]:
    """Divide `batches` among up to `process_count` processes, of which this is one."""
    from faultsift.processes import Worker, limit_process_count

    run_batch = partial(_run_batch, task)
    idle_runners: SimpleQueue[Callable[[Sequence[Item]], list[Result]]] = SimpleQueue()
    for _ in range(limit_process_count(process_count) - 1):
        idle_runners.put(stack.enter_context(closing(Worker(run_batch))))
    idle_runners.put(run_batch)

    def run_on_idle_runner(batch: Sequence[Item]) -> list[Result]:
        runner = idle_runners.get()
        try:
            return runner(batch)
        finally:
            idle_runners.put(runner)

    return _submit_tasks(_get_thread_pool(get_job_count()), run_on_idle_runner, batches, stack)


def _run_batch[Item, Result](task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return list(map(task, items))


def _run_single_threaded[Item, Result](function: Callable[[Item], Result], item: Item) -> Result:
    with use_jobs(1), limit_blas_threads():
        return function(item)


@cache
def _get_thread_pool(jobs: int) -> Executor:
    return ThreadPoolExecutor(jobs, thread_name_prefix="faultsift")


if hasattr(os, "register_at_fork"):  # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=_get_thread_pool.cache_clear)


@lru_cache(maxsize=1)
def _find_blas_libraries(scipy_loaded: bool) -> Any:
    """Find the loaded BLAS libraries. SciPy loads another, hence the key `scipy_loaded`."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_blas_lock = threading.Lock()
_blas_limits = ExitStack()
_blas_user_count = 0


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread inside the block: no oversubscription, and reproducible sums."""
    global _blas_user_count
    with _blas_lock:
        if not _blas_user_count:
            _blas_limits.enter_context(
                _find_blas_libraries("scipy.linalg" in sys.modules).limit(limits=1)
            )
        _blas_user_count += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_user_count -= 1
            if not _blas_user_count:
                _blas_limits.close()
