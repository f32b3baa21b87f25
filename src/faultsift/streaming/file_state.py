"""Directory scanning, and detection of files that are still being written."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from faultsift.io.directory import is_hidden_directory, is_ignored_file
from faultsift.io.formats import is_recording_format
from faultsift.io.tables.text_stream import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES

#: Suffixes that browsers and transfer programs use until a download is complete.
_TEMPORARY_SUFFIXES = (".partial", ".crdownload", ".filepart", ".download", ".temp", "~")
#: These file systems reject leases even if the file has no writer.
_NETWORK_FILESYSTEMS = {"nfs", "nfs4", "cifs", "smb3"}


def scan_directory(directory: Path) -> dict[str, tuple[int, int]]:
    """Return (size, mtime_ns) of each candidate file in `directory`, by relative name."""
    states = {}
    for parent, subdirectories, names in os.walk(directory):
        subdirectories[:] = [name for name in subdirectories if not is_hidden_directory(name)]
        relative_parent = Path(parent).relative_to(directory)
        for name in names:
            is_candidate = not (
                name.lower().endswith(_TEMPORARY_SUFFIXES) or is_ignored_file(Path(parent, name))
            )
            if is_candidate and (state := stat_file(Path(parent, name))):
                states[(relative_parent / name).as_posix()] = state
    return states


def stat_file(path: Path) -> tuple[int, int] | None:
    """Return (size, mtime_ns) of `path`, or ``None`` if it cannot be accessed."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def is_open_for_writing(path: Path) -> bool:
    """Return whether a process has `path` open for writing, or ``False`` if that is unknown.

    Linux denies a read lease on such a file. This needs a local file that the user owns.
    """
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError), os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as stream:
            # A writer breaks the lease with a signal. The default, SIGIO, would kill this process.
            fcntl.fcntl(stream, fcntl.F_SETSIG, signal.SIGURG)
            try:
                fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return not _is_on_network_mount(path)
    return False


def is_truncated(path: Path) -> bool:
    """Return whether the header's size differs from the file's, or text ends within a line."""
    with path.open("rb") as stream:
        head, size = stream.read(8), stream.seek(0, os.SEEK_END)
        stream.seek(max(0, size - 2))
        tail = stream.read()
    if head[:4] in (b"RIFF", b"RIFX", b"FORM"):
        declared_size = 8 + int.from_bytes(head[4:], "little" if head[:4] == b"RIFF" else "big")
        return abs(declared_size - size) > 1  # Writers differ in counting the pad byte.
    suffix = path.suffix.lower()
    is_text = suffix == ".lvm" or not (
        is_recording_format(path) or suffix in (*WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES, ".gz")
    )
    return is_text and not tail.rstrip(b"\0").endswith((b"\n", b"\r"))


def _is_on_network_mount(path: Path) -> bool:
    device = path.stat().st_dev
    mounts = Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
    return any(
        line.split()[2] == f"{os.major(device)}:{os.minor(device)}"
        and line.partition(" - ")[2].split()[0] in _NETWORK_FILESYSTEMS
        for line in mounts
    )
