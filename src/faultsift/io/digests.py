"""SHA-256 digests that identify the content of files and recordings."""

import hashlib
from pathlib import Path

from faultsift.data import Recording
from faultsift.data.quality import iter_chunks
from faultsift.io.inputs import RecordingSource
from faultsift.io.read_errors import translate_read_errors


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 of the file at `path`."""
    with translate_read_errors(path, "a file"), path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def compute_source_digests(source: RecordingSource) -> tuple[str, ...]:
    """Return the SHA-256 of each file of `source`, or of its samples if it is in memory."""
    if not isinstance(source, Recording):
        return tuple(map(compute_file_digest, source.paths))
    digest = hashlib.sha256()
    for channel in source.channels:
        for chunk in iter_chunks(channel.samples):
            digest.update(chunk.tobytes())
    return (digest.hexdigest(),)
