"""Scoped interception of the warnings and log records of parsing libraries.

Files are read on several threads. `warnings.catch_warnings` and `Logger.setLevel` save and restore
shared state, so overlapping calls could leave it changed. These add one entry and remove it again.
"""

import logging
import re
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any


@contextmanager
def suppress_warnings(category: type[Warning], module_pattern: str) -> Iterator[None]:
    """Ignore warnings of `category` from modules that match `module_pattern`, within the block."""
    filters: Any = warnings.filters
    # `filterwarnings` removes duplicates, but concurrent blocks need one entry each.
    entry = ("ignore", None, category, re.compile(module_pattern), 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        with suppress(ValueError):  # Another thread called `resetwarnings`.
            filters.remove(entry)


@contextmanager
def capture_log_warnings(loggers: Iterable[logging.Logger]) -> Iterator[list[str]]:
    """Yield a list that receives the calling thread's warnings from `loggers`, instead of them."""
    thread_id, messages = threading.get_ident(), []

    def is_emitted(record: logging.LogRecord) -> bool:
        if threading.get_ident() == thread_id and record.levelno >= logging.WARNING:
            messages.append(record.getMessage())
            return False
        return True

    with ExitStack() as stack:
        for logger in loggers:
            logger.addFilter(is_emitted)
            stack.callback(logger.removeFilter, is_emitted)
        yield messages
