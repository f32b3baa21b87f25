"""The service's resource limits, and `RequestError`."""

import shutil
from pathlib import Path

from faultsift.errors import FaultsiftError

#: Per request with file uploads.
MAX_UPLOAD_BYTES = 2**30
MAX_UPLOAD_FILES = 500
#: Per request without file uploads, whose body is held in memory.
MAX_BODY_BYTES = 2**24
#: Far above any machine or recorder. The cost of an analysis grows with the shaft speed.
MAX_RPM, MAX_RATE_HZ = 10**6, 10**10
#: Table rows per diagnosis request.
MAX_ROWS = 200_000
#: Requests with a body that are being received or processed.
MAX_CONCURRENT_REQUESTS = 32
#: Maximum time between two chunks of a request body.
READ_TIMEOUT_SECONDS = 30.0
MAX_PROJECTS = 200
MAX_PROJECT_BYTES = 10 * 2**30
MAX_PROJECT_FILES = 5000
#: Including the one that is running.
MAX_TRAINING_JOBS = 4
MAX_MODEL_VERSIONS = 20
#: Uploads that are incomplete, or wait for the user's answer.
MAX_STAGED_UPLOADS = 32
#: Of analysed and diagnosed files, which are retained for plots and corrections.
MAX_RETAINED_BYTES = 10 * 2**30
#: Disk space that must remain free after an upload.
MIN_FREE_BYTES = 2**28


class RequestError(FaultsiftError):
    """A rejected request, with its HTTP `status`."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def check_row_count(count: int) -> None:
    """Raise `RequestError` if `count` exceeds `MAX_ROWS`."""
    if count > MAX_ROWS:
        raise RequestError(
            413,
            f"The request has {count:,} rows, and the limit is {MAX_ROWS:,}. Split the table.",
        )


def check_project_size(file_count: int, byte_count: int, subject: str = "A project") -> None:
    """Raise `RequestError` if the counts exceed `MAX_PROJECT_FILES` or `MAX_PROJECT_BYTES`."""
    if file_count > MAX_PROJECT_FILES or byte_count > MAX_PROJECT_BYTES:
        raise RequestError(
            413,
            f"{subject} holds up to {MAX_PROJECT_FILES:,} files and "
            f"{format_size(MAX_PROJECT_BYTES)}. Send fewer or shorter files.",
        )


def check_free_space(directory: Path, byte_count: int) -> None:
    """Raise `RequestError` if writing `byte_count` bytes would leave under `MIN_FREE_BYTES`."""
    if shutil.disk_usage(directory).free < byte_count + MIN_FREE_BYTES:
        raise RequestError(413, "The server's disk is nearly full. Delete a project first.")


def format_size(size: int) -> str:
    """Format `size`, in bytes, as MiB or GiB.

    >>> format_size(2**30), format_size(2**24)
    ('1 GiB', '16 MiB')
    """
    return f"{size / 2**30:.3g} GiB" if size >= 2**30 else f"{size / 2**20:.4g} MiB"
