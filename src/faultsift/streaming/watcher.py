"""`DirectoryWatcher`: a source that polls a directory, and takes each file once it is complete."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from faultsift import io
from faultsift.errors import InputError
from faultsift.io import ReadOptions
from faultsift.io.digests import compute_file_digest
from faultsift.streaming.batch import ResultBatch
from faultsift.streaming.file_state import (
    is_open_for_writing,
    is_truncated,
    scan_directory,
    stat_file,
)
from faultsift.streaming.pipeline import Pipeline
from faultsift.streaming.processors import Outcome

POLL_SECONDS = 0.1
#: The time between scans, as a multiple of the duration of a scan.
_IDLE_RATIO = 9


@dataclass
class _TrackedFile:
    """The status of one version of a file."""

    #: (size, mtime_ns).
    state: tuple[int, int]
    #: The `time.monotonic` value at which `state` was first observed.
    unchanged_since: float
    is_done: bool
    #: Whether an earlier run refused this version. Other options may make it usable.
    is_retry: bool = False
    is_incomplete: bool = False
    is_open: bool = False


class DirectoryWatcher:
    """Tracks the files in `directory`, and commits their results to `pipeline`.

    A file is diagnosed after `settle_seconds` without a change, or after `timeout_seconds` if it
    is truncated or unreadable.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        directory: Path,
        read_options: ReadOptions,
        settle_seconds: float,
        timeout_seconds: float,
    ) -> None:
        self._pipeline, self._directory, self._read_options = pipeline, directory, read_options
        self._settle_seconds = settle_seconds
        self._timeout_seconds = max(settle_seconds, timeout_seconds)
        self._results_path = pipeline.results_log.path.resolve()
        self._files: dict[str, _TrackedFile] = {}
        self._next_scan_time = 0.0

    def poll_directory(self) -> Iterator[ResultBatch]:
        """Scan the directory if that is due, and process the files that are ready."""
        if (start := time.monotonic()) >= self._next_scan_time:
            self.scan(start)
            self._next_scan_time = start + (_IDLE_RATIO + 1) * (time.monotonic() - start)
            yield from self.process_ready_files(start)

    def process_existing_files(self) -> Iterator[ResultBatch]:
        """Process the files that exist now."""
        self.scan(time.monotonic())
        initial_names, deadline = set(self._files), time.monotonic() + self._timeout_seconds
        while True:
            self.scan(now := time.monotonic())
            self._files = {
                name: file for name, file in self._files.items() if name in initial_names
            }
            yield from self.process_ready_files(now)
            pending = (file for file in self._files.values() if not (file.is_done or file.is_open))
            if not any(file.unchanged_since <= deadline for file in pending):
                return
            time.sleep(POLL_SECONDS)

    def scan(self, now: float) -> None:
        """Record which files were added, removed or modified, at the monotonic time `now`."""
        previous, self._files = self._files, {}
        for name, state in scan_directory(self._directory).items():
            file = previous.get(name)
            if file is None or file.state != state:
                status = self._pipeline.results_log.find_state(name, state)
                is_done = status == "done"
                is_done = is_done or (self._directory / name).resolve() == self._results_path
                file = _TrackedFile(state, now, is_done, is_retry=status == "refused")
            self._files[name] = file

    def process_ready_files(self, now: float) -> Iterator[ResultBatch]:
        """Process the files that have been unchanged for long enough, oldest first."""
        pending = [(file.state[1], name) for name, file in self._files.items() if not file.is_done]
        for _, name in sorted(pending):
            file, path = self._files[name], self._directory / name
            idle_seconds = now - file.unchanged_since
            delay_seconds = self._timeout_seconds if file.is_incomplete else self._settle_seconds
            if idle_seconds < delay_seconds:
                continue
            file.is_open = is_open_for_writing(path)
            if file.is_open:
                continue
            outcome, digest = self._process_file(path, name)
            if stat_file(path) != file.state:
                continue
            file.is_incomplete = not (outcome.is_complete or file.is_retry)
            file.is_done = not file.is_incomplete or idle_seconds >= self._timeout_seconds
            batch = ResultBatch(name, digest, file.state, outcome.results, outcome.recording)
            if file.is_done and self._pipeline.commit_batch(batch):
                yield batch

    def _process_file(self, path: Path, name: str) -> tuple[Outcome, str]:
        """Return the outcome and the digest of the file at `path`."""
        processor, digest, unit = self._pipeline.processor, "0" * 64, None
        try:
            source = io.open_file(path, self._read_options, name)
            unit = source.unit or processor.get_default_unit(self._read_options)
            digest, is_complete = compute_file_digest(path), not is_truncated(path)
        except (InputError, OSError) as error:
            refusal = processor.make_refusal(name, str(error), unit=unit)
            return Outcome([refusal], is_complete=False), digest
        outcome = processor.process_source(replace(source, unit=unit))
        return replace(outcome, is_complete=is_complete and outcome.is_complete), digest
