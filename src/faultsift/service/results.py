"""Stored results of the browser's uploads, with the files that plots and corrections need.

The fleet database indexes the same results by unit and date. Every field name here is stored.
"""

import hashlib
import shutil
import threading
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from faultsift.files import open_atomic
from faultsift.fleet import HistoryEntry
from faultsift.io import FileSource
from faultsift.io.options import DEFAULT_ENCODING
from faultsift.service import limits
from faultsift.service.facts import RecordingFacts, serialize_time
from faultsift.service.limits import RequestError
from faultsift.service.staging import ID_PATTERN
from faultsift.settings import Settings

#: The outcomes of verdicts and analyses, most urgent first, with the colour of each.
OUTCOME_COLORS = {
    "fail": "red",
    "fault": "red",
    "suspected": "amber",
    "review": "amber",
    "unknown": "amber",
    "refused": "grey",
    "ok": "blue",
    "pass": "green",
    "normal": "green",
}


class Result(Settings):
    """The analysis, the verdict or both of one recording or row."""

    file: str
    row: int | None = None
    unit: str | None = None
    time: str | float | None = None
    #: As their ``to_dict`` methods return them.
    analysis: dict[str, Any] | None = None
    verdict: dict[str, Any] | None = None
    #: What the file was read with. ``None`` for a row, or a file that could not be read.
    facts: RecordingFacts | None = None
    #: The id in the fleet database.
    measurement_id: int | None = None
    #: Whether this upload created the measurement, rather than repeated an earlier one.
    is_new: bool = False

    @classmethod
    def from_history(cls, entry: HistoryEntry) -> Self:
        """Return the part of a result that the fleet database stores."""
        analysis = {
            **{name: getattr(entry, name) for name in ("status", "reason", "findings", "iso_zone")},
            "velocity_rms_mm_s": entry.velocity_rms_mm_s,
            "speed": {"rpm": entry.rpm},
            "channels": [{"name": name, **levels} for name, levels in entry.indicators.items()],
        }
        return cls(
            file=entry.file,
            row=entry.row,
            unit=entry.unit,
            time=serialize_time(entry.time),
            analysis=analysis if entry.indicators or not entry.verdicts else None,
            verdict=entry.verdicts[-1] if entry.verdicts else None,
            measurement_id=entry.id,
        )

    @property
    def outcome(self) -> str:
        """A key of `OUTCOME_COLORS`: the verdict's decision or status, or the analysis status."""
        if self.verdict and self.verdict["status"] != "refused":
            return self.verdict.get("decision") or self.verdict["status"]
        return self._primary["status"]

    @property
    def reason(self) -> str:
        return self._primary["reason"]

    @property
    def urgency_key(self) -> tuple[int, float]:
        """A sort key that puts the worst result first."""
        levels = (finding["level_db"] or 0 for finding in self._primary.get("findings", ()))
        severity = max(levels, default=self._primary.get("novelty") or 0)
        return list(OUTCOME_COLORS).index(self.outcome), -severity

    @property
    def _primary(self) -> dict[str, Any]:
        return self.verdict or self.analysis or {}


class ResultBatch(Settings):
    """The results of one upload, in input order."""

    id: str
    created: datetime
    #: The model's id in the API, its version in its project, and its name. Unset for an analysis.
    model: str | None = None
    model_version: int | None = None
    model_name: str = ""
    #: The text of each form field that the user filled in.
    form: dict[str, str] = Field({})
    #: The uploaded files, including manifests.
    file_names: list[str]
    results: list[Result]
    warnings: list[str] = Field([])


class ResultStore:
    """Each batch's ``batch.json`` and ``files``, in a subdirectory of `directory`."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._lock = directory, threading.Lock()
        self._retained_sizes: dict[Path, int] | None = None

    def get_files_directory(self, batch_id: str) -> Path:
        """Return the directory of a batch's files, which is absent once they have expired."""
        return self._directory / batch_id / "files"

    def save_batch(self, batch: ResultBatch, upload_directory: Path | None = None) -> None:
        """Store `batch`. It takes over the files in `upload_directory`."""
        with open_atomic(self._directory / batch.id / "batch.json") as stream:
            stream.write(batch.model_dump_json(exclude_unset=True).encode())
        for index, result in enumerate(batch.results):
            if result.facts and result.measurement_id:
                with open_atomic(self._get_link_path(result), durable=False) as stream:
                    stream.write(f"{batch.id} {index}".encode())
        if upload_directory:
            self._evict_files(upload_directory.rename(self.get_files_directory(batch.id)))

    def get_batch(self, batch_id: str) -> ResultBatch:
        """Return the batch with `batch_id`, or raise `RequestError`."""
        path = self._directory / batch_id / "batch.json"
        if not (ID_PATTERN.fullmatch(batch_id) and path.is_file()):
            raise RequestError(404, "There are no such results. They may have been deleted.")
        status = path.stat()
        return _load_batch(path, status.st_ino, status.st_mtime_ns)

    def delete_batch(self, batch: ResultBatch) -> None:
        """Delete `batch` and its files."""
        with self._lock:
            self._retained_sizes = None
            shutil.rmtree(self._directory / batch.id, ignore_errors=True)

    def find_location(self, result: Result) -> tuple[str, int] | None:
        """Return the batch id and index of the latest upload that produced a measurement."""
        if (path := self._get_link_path(result)).is_file():
            batch_id, _, index = path.read_text().partition(" ")
            if index and (self._directory / batch_id).is_dir():
                return batch_id, int(index)
        return None

    def find_source(self, batch: ResultBatch, result: Result) -> FileSource | None:
        """Return the recording of `result`, unless it was unreadable or has expired."""
        directory = self.get_files_directory(batch.id)
        if result.facts is None or not (directory / result.file).is_file():
            return None
        encoding = batch.form.get("encoding", DEFAULT_ENCODING)
        return result.facts.to_source(directory, result.file, encoding)

    def _get_link_path(self, result: Result) -> Path:
        """An id alone is not a key: the server may have been restarted with another database."""
        key = hashlib.sha256(f"{result.measurement_id} {result.time}".encode()).hexdigest()
        return self._directory / "index" / key[:2] / key[2:24]

    def _evict_files(self, newest: Path) -> None:
        """Delete the files of the oldest batches until the rest fit in `MAX_RETAINED_BYTES`."""
        with self._lock:
            if self._retained_sizes is None:
                paths = sorted(
                    self._directory.glob("*/files"), key=lambda path: path.stat().st_mtime
                )
                self._retained_sizes = {
                    path: _sum_sizes(path.rglob("*")) for path in paths if path != newest
                }
            sizes = self._retained_sizes
            sizes[newest] = _sum_sizes(newest.rglob("*"))
            while len(sizes) > 1 and sum(sizes.values()) > limits.MAX_RETAINED_BYTES:
                del sizes[oldest := next(iter(sizes))]
                shutil.rmtree(oldest, ignore_errors=True)


@lru_cache(maxsize=4)
def _load_batch(path: Path, *_file_state: int) -> ResultBatch:
    return ResultBatch.model_validate_json(path.read_bytes())


def _sum_sizes(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in paths if path.is_file())
