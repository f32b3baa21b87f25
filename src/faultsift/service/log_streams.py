"""The stored state of each log that a client sends in batches to a healthy-only model."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.diagnoser.log_state import LogState
from faultsift.diagnoser.verdict import Verdict
from faultsift.files import open_atomic

if TYPE_CHECKING:
    from faultsift.io import Table


@dataclass
class LogStream:
    """One log of `model`."""

    model: Diagnoser
    state: LogState | None = None

    def diagnose(self, table: Table) -> list[Verdict]:
        """Diagnose `table` as the continuation of the log."""
        verdicts, self.state = self.model.diagnose_log(table, self.state)
        return verdicts


class LogStreamStore:
    """One file in `directory` for each model and stream name."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._lock = directory, threading.Lock()

    @contextmanager
    def open_stream(self, model_id: str, model: Diagnoser, name: str) -> Iterator[LogStream]:
        """Yield the stream `name`, and store its state if the block ends without an error."""
        if not model.has_log_state:
            yield LogStream(model)
            return
        key = hashlib.sha256(f"{model_id} {name}".encode(errors="replace")).hexdigest()
        path = self._directory / f"{key[:32]}.json"
        with self._lock:
            state = LogState.model_validate_json(path.read_bytes()) if path.is_file() else None
            yield (stream := LogStream(model, state))
            if stream.state:
                with open_atomic(path) as output:
                    output.write(stream.state.model_dump_json().encode())
