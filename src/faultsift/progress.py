"""Progress reporting to an optional listener, such as a terminal bar or the web app."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

#: Called with the stage name, the completed count and the total count. It may raise to cancel.
Listener = Callable[[str, int, int], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listen(listener: Listener | None) -> Iterator[None]:
    """Send the progress of work done inside the block to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report_progress(stage: str, done: int, total: int) -> None:
    """Report that `done` of the `total` tasks of `stage` are complete."""
    if listener := _listener.get():
        listener(stage, done, total)


#: Not a context variable, because kernels compile in worker threads.
_compilation_callbacks: list[Callable[[str], None]] = []


@contextmanager
def announce_compilation(callback: Callable[[str], None]) -> Iterator[None]:
    """Call `callback` once with a message if a kernel is compiled inside the block."""
    _compilation_callbacks.append(callback)
    try:
        yield
    finally:
        _compilation_callbacks.clear()


def report_compilation() -> None:
    """Notify and remove the callbacks that `announce_compilation` registered."""
    callbacks, _compilation_callbacks[:] = _compilation_callbacks[:], []
    for callback in callbacks:
        callback("Compiling the numerical kernels for this computer. Later runs skip this step.")
