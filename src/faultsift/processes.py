"""Interpreter settings for faultsift's own processes, and workers for tasks that hold the GIL.

A worker is a plain subprocess on two pipes. Unlike a pool of `multiprocessing`, it does not run the
caller's script again, needs no semaphores, and exits when its parent does, however that ends.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

_MMAP_THRESHOLD_BYTES = 30 * 2**20


def tune_interpreter(*, is_long_running: bool = False) -> None:
    """Apply settings that affect the whole process. The library never does so to its caller's."""
    # Freeing one large block raises glibc's mmap threshold. Otherwise each batch's arrays are
    # returned to the system, and page faults take a fifth of the time.
    bytes(_MMAP_THRESHOLD_BYTES)
    # At the default threshold, garbage collection takes a third of a short run.
    if not is_long_running:
        gc.set_threshold(50_000)


def limit_process_count(count: int) -> int:
    """Return `count`, or the number of cores that this process may use if that is lower."""
    from joblib import cpu_count  # Unlike `os`, it knows a container's CPU quota.

    return min(count, int(cpu_count()))


class Worker[Item, Result]:
    """Runs `function` in another process, which starts at the first call. Not thread-safe.

    After any failure, be it of pickling, of the process or of `function`, calls run in this
    process. Results and exceptions are therefore the same as without a worker.
    """

    def __init__(self, function: Callable[[Item], Result]) -> None:
        self._function = function
        self._process: subprocess.Popen[bytes] | None = None
        self._is_closed = False

    def __call__(self, item: Item) -> Result:
        if not self._is_closed:
            try:
                return self._call_remotely(item)
            except Exception:
                self.close()
        return self._function(item)

    def close(self) -> None:
        """Stop the process. A call that is waiting for it continues in this process."""
        self._is_closed = True
        if self._process:
            with suppress(OSError), self._process:  # Closing a broken pipe fails.
                self._process.kill()

    def _call_remotely(self, item: Item) -> Result:
        import cloudpickle

        request = cloudpickle.dumps(item)
        if self._process is None:
            request = cloudpickle.dumps(self._function) + request
            self._process = subprocess.Popen(
                # -P keeps the working directory, which may hold uploads, off the search path.
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ
                | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl+C interrupts only the parent.
            )
        assert self._process.stdin
        assert self._process.stdout
        self._process.stdin.write(request)
        self._process.stdin.flush()
        result: Result = pickle.load(self._process.stdout)
        return result


def _serve_requests() -> None:
    """Read a function from stdin, and apply it to each further object. Any error ends the loop."""
    tune_interpreter()
    with os.fdopen(os.dup(1), "wb") as responses:
        os.dup2(2, 1)  # What a library prints must not corrupt the responses.
        function = pickle.load(sys.stdin.buffer)
        while True:
            responses.write(pickle.dumps(function(pickle.load(sys.stdin.buffer))))
            responses.flush()


if __name__ == "__main__":
    _serve_requests()
