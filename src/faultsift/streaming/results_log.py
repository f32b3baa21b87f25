"""The results file of `watch`, which is also its only record of the diagnosed files.

The last row for each input file ends with a stamp of that file. Rows after the last stamp are
from an interrupted write: they are discarded, and their input file is diagnosed again.
"""

import csv
import hashlib
import os
import re
import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, Literal

from faultsift.csv_output import format_csv_line
from faultsift.diagnoser.batch import CSV_TRAILING_COLUMNS
from faultsift.errors import OutputError
from faultsift.files import open_atomic

#: SIZE/MTIME_NS/DIGEST, where DIGEST is the first 16 hex digits of the SHA-256.
_STAMP_PATTERN = re.compile(r"(\d+)/(-?\d+)/([0-9a-f]{16})")
#: The csv module limits a cell to 128 Ki characters, and spreadsheets to 32 Ki.
_MAX_CELL_LENGTH = 10_000

#: An input is ``refused`` if all its rows are. It is then tried again after a restart.
type EntryStatus = Literal["done", "refused"]


class ResultsLog:
    """An append-only CSV file whose first column is the name of the diagnosed file.

    An existing file that lacks the `CSV_TRAILING_COLUMNS` of `header` is from an earlier
    release. It is rewritten atomically, with empty cells in those columns.
    """

    def __init__(self, path: Path, header: Sequence[str]) -> None:
        self.path = path
        self._header = _encode_row([*header, "judged", "stamp"])
        self._status_column = header.index("status")
        # A temporary database on disk, so that memory does not grow with the number of inputs.
        self._index = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._index.close)
        self._index.execute("PRAGMA cache_size = -256")
        self._index.execute("CREATE TABLE entries (key PRIMARY KEY, status) WITHOUT ROWID")
        if tuple(header[-(added_count := len(CSV_TRAILING_COLUMNS)) :]) == CSV_TRAILING_COLUMNS:
            self._migrate_columns(header[:-added_count], added_count)
        with self._open() as stream:
            self._recover(stream)

    def find_state(self, name: str, state: tuple[int, int]) -> EntryStatus | None:
        """Return the status of `name` if it was diagnosed with `state`, (size, mtime_ns)."""
        return self._find_entry(name, f"{state[0]}/{state[1]}")

    def find_content(self, name: str, digest: str) -> EntryStatus | None:
        """Return the status of `name` if it was diagnosed with the content hash `digest`."""
        return self._find_entry(name, digest[:16])

    @property
    def is_empty(self) -> bool:
        return self._index.execute("SELECT 1 FROM entries LIMIT 1").fetchone() is None

    def append(self, rows: Sequence[Sequence[object]], state: tuple[int, int], digest: str) -> None:
        """Append the `rows` of one input file, and sync them to disk."""
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        stamps = [""] * (len(rows) - 1) + [f"{state[0]}/{state[1]}/{digest[:16]}"]
        lines = [_encode_row([*row, now, stamp]) for row, stamp in zip(rows, stamps, strict=True)]
        with self._open() as stream:
            stream.write(b"".join([b"" if stream.tell() else self._header, *lines]))
            stream.flush()
            os.fsync(stream.fileno())
        self._index_stamp(str(rows[0][0]), stamps[-1], (row[self._status_column] for row in rows))

    def _index_stamp(self, name: str, stamp: str, statuses: Iterable[object]) -> None:
        status = "refused" if set(statuses) == {"refused"} else "done"
        entries = [(_compute_key(name, part), status) for part in stamp.rsplit("/", 1)]
        self._index.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", entries)

    def _find_entry(self, name: str, stamp_part: str) -> EntryStatus | None:
        query = "SELECT status FROM entries WHERE key = ?"
        row = self._index.execute(query, (_compute_key(name, stamp_part),)).fetchone()
        return row and row[0]

    def _migrate_columns(self, old_header: Sequence[str], added_count: int) -> None:
        old_line = _encode_row([*old_header, "judged", "stamp"])
        with self._open() as stream:
            stream.seek(0)
            start = stream.read(len(old_line))
            if not old_line.startswith(start) or self._header.startswith(start):
                return
        ResultsLog(self.path, old_header)  # Discards the rows of an interrupted write.
        with open_atomic(self.path.resolve()) as target, self._open() as source:
            target.write(self._header)
            source.seek(len(old_line))
            for cells in csv.reader(line.decode(errors="replace") for line in source):
                if cells:
                    target.write(_encode_row([*cells[:-2], *[""] * added_count, *cells[-2:]]))

    def _recover(self, stream: BinaryIO) -> None:
        stream.seek(0)
        start = stream.read(len(self._header))
        if not self._header.startswith(start):
            raise OutputError(
                f"{self.path} does not have the header of this model's results, or was rewritten "
                "by another program. Name a new results file with --out."
            )
        stream.write(self._header[len(start) :])
        valid_size = stream.seek(len(self._header))
        incomplete_files: set[str] = set()
        lines = (line.decode(errors="replace") for line in stream if line.endswith(b"\n"))
        statuses: set[str] = set()
        for cells in csv.reader(lines):
            statuses.update(cells[self._status_column : self._status_column + 1])
            if cells and _STAMP_PATTERN.fullmatch(cells[-1]):
                self._index_stamp(cells[0], cells[-1], statuses)
                valid_size, incomplete_files, statuses = stream.tell(), set(), set()
            elif len(cells) > 1:
                incomplete_files.add(cells[0])
        if len(incomplete_files) > 1:  # An interrupted write affects only one input file.
            raise csv.Error("its last rows have no stamp")
        stream.truncate(valid_size)

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        try:
            with self.path.open("a+b") as stream:
                yield stream
        except csv.Error as error:
            raise OutputError(
                f"{self.path} was edited: {error}. Undo that, or name a new file with --out."
            ) from error
        except OSError as error:
            raise OutputError(
                f"{self.path} cannot be written: {error.strerror}. Close it in other programs, "
                "check the free space and start again. No verdict is lost."
            ) from error


def _encode_row(cells: Sequence[object]) -> bytes:
    """Encode `cells` as a CSV line. Encoding a name that was read back gives the same bytes."""
    truncated = (cell[:_MAX_CELL_LENGTH] if isinstance(cell, str) else cell for cell in cells)
    return format_csv_line(truncated).encode(errors="backslashreplace")


def _compute_key(name: str, stamp_part: str) -> bytes:
    return hashlib.sha256(_encode_row([name, stamp_part])).digest()[:16]
