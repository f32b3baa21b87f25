"""Analysis and diagnosis of a request's inputs, and their storage in the fleet database."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import batched, chain
from typing import TYPE_CHECKING

from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.diagnoser.verdict import Verdict
from faultsift.fleet import AddOutcome
from faultsift.io.inputs import RecordingSource
from faultsift.parallel import parallel_map, use_jobs
from faultsift.service.computation import Computation, Processed
from faultsift.service.state import AppState

if TYPE_CHECKING:
    from faultsift.io import Table

#: Measurements per transaction, so that a long table does not lock out other writers.
_TRANSACTION_SIZE = 5000


@dataclass(frozen=True)
class Processor:
    """Analyses recordings, or diagnoses them if there is a `model`."""

    app_state: AppState
    model: Diagnoser | None
    #: The time of a recording or row that has none.
    default_time: datetime | float
    #: Whether to make measurements for the fleet database.
    keep: bool = True
    #: Whether every verdict needs an analysis, and not only those of a unit.
    always_analyze: bool = False

    def process_recordings(self, sources: Sequence[RecordingSource]) -> list[Processed]:
        """Refuse an unreadable recording, but raise the first error if all are unreadable."""
        app_state, process_source = self.app_state, self._computation.process_source
        units = {source.unit for source in sources if source.unit}
        facts = {unit: app_state.database.get_facts(unit) for unit in units}
        tasks = [
            partial(process_source, source, facts.get(source.unit or "", {})) for source in sources
        ]
        with use_jobs(app_state.jobs):
            items = parallel_map(app_state.worker_pool.run_task, tasks)
        if all(item.error for item in items) and (first_error := items[0].error):
            raise first_error
        return items

    def process_rows(self, verdicts: Sequence[Verdict], unit: str | None) -> list[Processed]:
        """Return the `verdicts` of table rows. `unit` applies to those that have none."""
        return self._computation.process_rows(verdicts, unit)

    def process_tables(self, tables: Sequence[Table], unit: str | None) -> list[Processed]:
        """Diagnose each row of `tables`."""
        assert self.model
        verdicts = [verdict for table in tables for verdict in self.model.diagnose(table)]
        return self.process_rows(verdicts, unit)

    def make_refusal(self, source: RecordingSource, reason: str) -> Processed:
        """Return the outcome for a file that could not be read."""
        return self._computation.make_refusal(source, reason)

    def store_measurements(
        self, items: Sequence[Processed], *, replace: bool = False
    ) -> list[AddOutcome | None]:
        """Add the measurements of `items` to the fleet database, and return each one's outcome."""
        measurements = [item.measurement for item in items if item.measurement]
        outcomes = chain.from_iterable(
            self.app_state.database.add(chunk, replace=replace)
            for chunk in batched(measurements, _TRANSACTION_SIZE, strict=False)
        )
        return [next(outcomes) if item.measurement else None for item in items]

    @property
    def _computation(self) -> Computation:
        settings = (self.model, self.default_time, self.keep, self.always_analyze)
        return Computation(*settings, self.app_state.remove_server_paths)


def get_current_time() -> datetime:
    """Return the server's local time without an offset, which is how users type a time.

    It keeps its microseconds: the rows of two requests at one time would count as duplicates.
    """
    return datetime.now()
