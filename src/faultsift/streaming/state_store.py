"""The durable state of `watch` beside its results file: the MQTT outbox and named values."""

import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from faultsift.errors import OutputError

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS outbox (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT, unit TEXT NOT NULL, payload TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS named_values (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT, key TEXT, value TEXT NOT NULL,
    UNIQUE (scope, key)
);
"""


class StateStore:
    """A thread-safe SQLite file, created on first use. Each method is one durable transaction."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def enqueue_messages(self, messages: Iterable[tuple[str, str]]) -> None:
        """Append (unit, payload) pairs to the outbox."""
        with self._transact() as connection:
            connection.executemany("INSERT INTO outbox (unit, payload) VALUES (?, ?)", messages)

    def read_messages(self, after: int, limit: int) -> list[tuple[int, str, str]]:
        """Return up to `limit` (sequence, unit, payload) whose sequence number exceeds `after`."""
        query = "SELECT * FROM outbox WHERE sequence > ? ORDER BY sequence LIMIT ?"
        with self._transact() as connection:
            return connection.execute(query, (after, limit)).fetchall()

    def remove_messages(self, sequences: Iterable[int]) -> None:
        """Remove delivered messages from the outbox."""
        with self._transact() as connection:
            connection.executemany("DELETE FROM outbox WHERE sequence = ?", zip(sequences))

    def count_messages(self) -> int:
        """Return the number of undelivered messages."""
        with self._transact() as connection:
            return connection.execute("SELECT count(*) FROM outbox").fetchone()[0]

    def read_values(self, scope: str) -> dict[str, Any]:
        """Return the JSON values of `scope` by key, least recently written first."""
        query = "SELECT key, value FROM named_values WHERE scope = ? ORDER BY sequence"
        with self._transact() as connection:
            return {key: json.loads(value) for key, value in connection.execute(query, (scope,))}

    def write_values(self, scope: str, values: dict[str, Any]) -> None:
        """Store JSON `values` by key in `scope`. The value ``None`` removes its key."""
        with self._transact() as connection:
            for key, value in values.items():
                row = (scope, key, json.dumps(value))
                connection.execute("DELETE FROM named_values WHERE scope = ? AND key = ?", row[:2])
                if value is not None:
                    connection.execute("INSERT INTO named_values VALUES (NULL, ?, ?, ?)", row)

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()

    @contextmanager
    def _transact(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                if self._connection is None:
                    self._connection = sqlite3.connect(self._path, check_same_thread=False)
                    self._connection.executescript(_SCHEMA)
                with self._connection:
                    yield self._connection
        except sqlite3.Error as error:
            raise OutputError(
                f"{self._path} cannot be used: {error}. Check the free space and permissions and "
                "start again. Deleting it discards the verdicts that are not published yet."
            ) from error
