"""Output path checks, atomic writes and inter-process locks."""

import os
import secrets
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from faultsift.errors import OutputError

PathLike = str | os.PathLike[str]

_PATH_REMEDY = "Choose another path."


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Raise `OutputError` if `path` is not writable or is one of `inputs`."""
    if not isinstance(path, str | os.PathLike):
        raise OutputError(f"An output path must be a str or a Path, got {path!r:.60}.")
    path = Path(path)
    try:
        if path.is_dir():
            raise OutputError(f"{path} is a directory. Give the name of a file to write.")
        directory = next(parent for parent in path.absolute().parents if parent.exists())
    except OSError as error:
        raise OutputError(f"{path} cannot be written: {error.strerror}. {_PATH_REMEDY}") from error
    if not (directory.is_dir() and os.access(directory, os.W_OK)):
        raise OutputError(f"{path}: {directory} is not a writable directory. {_PATH_REMEDY}")
    for input_path in inputs if path.exists() else ():
        with suppress(OSError):
            if path.samefile(input_path):
                raise OutputError(
                    f"{path} is one of the inputs and would be overwritten. {_PATH_REMEDY}"
                )


def check_outputs(paths: Iterable[PathLike | None], inputs: Sequence[PathLike] = ()) -> None:
    """Apply `check_output` to each path that is not ``None``, and reject duplicates."""
    resolved_paths = set()
    for path in (path for path in paths if path is not None):
        check_output(path, inputs)
        if (resolved_path := os.path.realpath(path)) in resolved_paths:
            raise OutputError(f"{path} is named for two outputs. Give each a different path.")
        resolved_paths.add(resolved_path)


@contextmanager
def open_atomic(path: PathLike, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield a binary stream whose content replaces `path` if the block ends without an error.

    An existing file keeps its permissions. With `durable`, the content is synced to the disk
    before the replacement, so that it survives a power failure.
    """
    target = Path(os.path.realpath(path))
    temporary_path = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        exists = target.exists()
        if exists and not target.is_file():
            raise OutputError(f"{path} is not a regular file. Give the name of a file to write.")
        # Created with the target's mode, so that private content is never readable by others.
        mode = stat.S_IMODE(target.stat().st_mode) if exists else 0o666
        with open(temporary_path, "xb", opener=partial(os.open, mode=mode)) as stream:
            if exists:
                with suppress(PermissionError):  # Some network file systems have no modes.
                    temporary_path.chmod(mode)  # Restores the bits that the umask cleared.
            yield stream
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        temporary_path.replace(target)
    except OSError as error:
        raise OutputError(
            f"{path} could not be written: {error.strerror or error}. Any earlier file is "
            "unchanged. Check the directory's permissions and free space."
        ) from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


@contextmanager
def hold_lock(path: Path, busy_message: str) -> Iterator[None]:
    """Hold the lock file `path` inside the block. The lock also ends if the process is killed.

    Raises `OutputError` with `busy_message` if the lock is held already.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(path, timeout=0, thread_local=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise OutputError(busy_message) from error
    except OSError as error:
        raise OutputError(
            f"{path.parent} is not a writable directory ({error}). {_PATH_REMEDY}"
        ) from error
    try:
        yield
    finally:
        lock.release()
