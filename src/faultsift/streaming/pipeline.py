"""`Pipeline`: delivers each input's results to every sink, and then records it as done."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from faultsift.streaming.batch import ResultBatch, Sink
from faultsift.streaming.processors import Processor
from faultsift.streaming.results_log import ResultsLog


@dataclass(frozen=True)
class Pipeline:
    """What the sources of `watch` share."""

    processor: Processor
    results_log: ResultsLog
    sinks: Sequence[Sink] = ()

    def commit_batch(self, batch: ResultBatch) -> bool:
        """Deliver `batch` unless it repeats an earlier one, and return whether it was delivered.

        The results file is written last. A kill before that repeats the input and loses nothing.
        """
        status = self.results_log.find_content(batch.name, batch.digest)
        if not batch.results or status == "done":
            return False
        if status == "refused" and batch.is_refused:
            logger = logging.getLogger("faultsift")
            logger.warning("%r is still refused: %s", batch.name, batch.results[0].reason)
            return False
        for sink in self.sinks:
            sink(batch)
        rows = [self.processor.format_row(result) for result in batch.results]
        self.results_log.append(rows, batch.file_state, batch.digest)
        return True
