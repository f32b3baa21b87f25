"""`LogTracker`: continues a healthy-only model's state from one log file to the next."""

import hashlib
from typing import TYPE_CHECKING, Any

from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.diagnoser.log_state import LogState
from faultsift.diagnoser.verdict import Verdict
from faultsift.io import FileSource
from faultsift.streaming.batch import ResultBatch
from faultsift.streaming.state_store import StateStore

if TYPE_CHECKING:
    from faultsift.io import Table

_SCOPE = "log"


class LogTracker:
    """Keeps a checkpoint for each unit that file names give: the state around its last file.

    A file that repeats or extends that file starts from the state before it, so that no row is
    counted twice when a log grows or the watcher restarts.
    """

    def __init__(self, model: Diagnoser, store: StateStore, *, resume: bool) -> None:
        self._model, self._store = model, store
        self._checkpoints = store.read_values(_SCOPE)
        if not resume:
            store.write_values(_SCOPE, dict.fromkeys(self._checkpoints))
            self._checkpoints = {}
        #: (file name, unit, states) of the last `diagnose_file`, until `store_checkpoint`.
        self._pending: tuple[str, str, dict[str, Any]] | None = None

    def diagnose_file(self, source: FileSource, table: Table) -> list[Verdict]:
        """Diagnose `table`, which was read from `source`. The state advances only when stored."""
        unit, self._pending = source.unit or "", None
        before = LogState().model_dump(mode="json")
        if checkpoint := self._checkpoints.get(unit):
            before = checkpoint["before" if _extends_file(source, checkpoint) else "after"]
        verdicts, after = self._model.diagnose_log(table, LogState.model_validate(before))
        states = {"before": before, "after": after.model_dump(mode="json")}
        self._pending = (source.name, unit, states)
        return verdicts

    def store_checkpoint(self, batch: ResultBatch) -> None:
        """Advance the state past `batch`. This is a sink."""
        if self._pending is not None and self._pending[0] == batch.name:
            name, unit, states = self._pending
            file = {"name": name, "size": batch.file_state[0], "digest": batch.digest}
            self._checkpoints[unit] = states | file
            self._store.write_values(_SCOPE, {unit: self._checkpoints[unit]})
        self._pending = None


def _extends_file(source: FileSource, checkpoint: dict[str, Any]) -> bool:
    if source.name != checkpoint["name"]:
        return False
    with source.path.open("rb") as stream:
        return hashlib.sha256(stream.read(checkpoint["size"])).hexdigest() == checkpoint["digest"]
