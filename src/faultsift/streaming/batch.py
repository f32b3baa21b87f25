"""`ResultBatch`: the results for one file or message, as the sinks receive them."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from faultsift.analysis.results import Analysis
from faultsift.data import Recording
from faultsift.diagnoser.verdict import Verdict

type Result = Verdict | Analysis


@dataclass(frozen=True)
class ResultBatch:
    """One result for a recording, or one for each row of a table."""

    name: str
    #: The SHA-256 of the file or payload.
    digest: str
    #: (size, mtime_ns) of a file, or the size and arrival time of a message.
    file_state: tuple[int, int]
    results: Sequence[Result]
    #: ``None`` for a table, or an input that could not be read.
    recording: Recording | None = None

    @property
    def is_refused(self) -> bool:
        return all(result.status == "refused" for result in self.results)

    @property
    def modification_time(self) -> datetime:
        return datetime.fromtimestamp(self.file_state[1] / 1e9).astimezone()

    @cached_property
    def documents(self) -> list[dict[str, Any]]:
        """Each result as JSON values, with an ``id`` that is equal when the input is repeated."""
        documents = [result.to_dict() for result in self.results]
        return [{"id": self._compute_id(document), **document} for document in documents]

    def _compute_id(self, document: dict[str, Any]) -> str:
        identity = [self.name, self.digest, *map(document.get, ("row", "model_id", "status"))]
        return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]


#: Returns once the batch is stored durably. After a kill, it may receive the last batch again.
type Sink = Callable[[ResultBatch], None]
