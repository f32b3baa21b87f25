"""What `watch` does with an input: analysis alone, or diagnosis of a recording or a table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from faultsift.analysis.pipeline import analyze_recording
from faultsift.analysis.results import Analysis
from faultsift.data import Recording
from faultsift.data.problems import ProblemKind, has_problem
from faultsift.diagnoser.batch import format_csv_row, get_csv_header
from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.diagnoser.verdict import Verdict, format_findings
from faultsift.errors import InputError, MissingExtraError, UnusableSignalError
from faultsift.io import FileSource, ReadOptions, is_manifest
from faultsift.io.inputs import RecordingSource, open_table_input
from faultsift.streaming.batch import Result
from faultsift.streaming.log_tracker import LogTracker

_ANALYSIS_COLUMNS = (
    *("file", "status", "reason", "unit", "time", "rpm"),
    *("velocity_rms_mm_s", "iso_zone", "findings"),
)


@dataclass(frozen=True)
class Outcome:
    """The results for one input. There are none for a manifest."""

    results: Sequence[Result]
    recording: Recording | None = None
    #: False if the input was truncated or unreadable, so that it may still be being written.
    is_complete: bool = True


class Processor(ABC):
    """Converts an input to results, and a result to a row of the results file."""

    #: The columns of the results file.
    header: Sequence[str]
    #: Fills in what a recording does not state, such as its unit's bearing.
    complete_recording: Callable[[Recording], Recording] = staticmethod(lambda recording: recording)

    def process_source(self, source: RecordingSource) -> Outcome:
        """Return the outcome for `source`, with a refusal instead of any exception."""
        is_complete = False
        try:
            return self._read_and_process(source)
        except (InputError, MissingExtraError) as error:
            reason, is_complete = str(error), isinstance(error, UnusableSignalError)
        except Exception as error:  # One bad input must not stop the watcher.
            reason = f"The diagnosis failed: {error!r}."
        refusal = self.make_refusal(source.name, reason, unit=source.unit, time=source.time)
        return Outcome([refusal], is_complete=is_complete)

    def get_default_unit(self, options: ReadOptions) -> str | None:
        """Return the unit of an input that names none."""
        return options.unit

    @abstractmethod
    def make_refusal(self, name: str, reason: str, **fields: Any) -> Result:
        """Return a result with the status ``refused``."""

    @abstractmethod
    def format_row(self, result: Any) -> list[object]:
        """Return the cells of `result` in the order of `header`."""

    @abstractmethod
    def _process_recording(self, recording: Recording) -> Result: ...

    def _read_and_process(self, source: RecordingSource) -> Outcome:
        if isinstance(source, FileSource) and is_manifest(source.path, source.options.encoding):
            return Outcome([])
        recording = source.read() if isinstance(source, FileSource) else source
        result = self._process_recording(self.complete_recording(recording))
        return Outcome(
            [result], recording, not has_problem(recording.problems, ProblemKind.TRUNCATED)
        )


class AnalysisProcessor(Processor):
    """Analyses recordings without a model. With `spectra`, the results keep their curves."""

    header = _ANALYSIS_COLUMNS

    def __init__(self, *, spectra: bool = False) -> None:
        self._spectra = spectra

    def make_refusal(self, name: str, reason: str, **fields: Any) -> Analysis:
        return Analysis(file=name, status="refused", reason=reason, **fields)

    def format_row(self, result: Analysis) -> list[object]:
        record = result.to_dict()
        record |= {"rpm": record["speed"]["rpm"], "findings": format_findings(result)}
        return [record[name] for name in self.header]

    def _process_recording(self, recording: Recording) -> Analysis:
        return analyze_recording(recording, spectra=self._spectra)


class RecordingProcessor(Processor):
    """Diagnoses recordings with `model`. With `spectra`, their analyses keep their curves."""

    def __init__(self, model: Diagnoser, *, spectra: bool = False) -> None:
        self._model, self._spectra, self.header = model, spectra, get_csv_header(model)

    def make_refusal(self, name: str, reason: str, **fields: Any) -> Verdict:
        return self._model.make_refusal(name, reason, **fields)

    def format_row(self, result: Verdict) -> list[object]:
        return format_csv_row(self._model, result)

    def _process_recording(self, recording: Recording) -> Verdict:
        return self._model.diagnose(recording, spectra=self._spectra)


class TableProcessor(RecordingProcessor):
    """Diagnoses the rows of table files. With `log_tracker`, each file continues the last one."""

    def __init__(self, model: Diagnoser, log_tracker: LogTracker | None = None) -> None:
        super().__init__(model)
        self._log_tracker = log_tracker

    def get_default_unit(self, options: ReadOptions) -> None:
        """Return ``None``: for a table, the option ``unit`` names a column."""

    def _read_and_process(self, source: RecordingSource) -> Outcome:
        if not isinstance(source, FileSource):
            raise InputError("This model reads the rows of a table, not a recording.")
        table = replace(open_table_input(source.path, source.options), path=Path(source.name))
        if self._log_tracker is None:
            verdicts = self._model.diagnose(table)
        else:
            verdicts = self._log_tracker.diagnose_file(source, table)
        return Outcome(
            [
                replace(verdict, file=source.name, unit=verdict.unit or source.unit)
                for verdict in verdicts
            ]
        )
