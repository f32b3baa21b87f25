"""Diagnosis of many inputs with one model, and the rows of a results file."""

import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, cast

from faultsift import io
from faultsift.data import Recording
from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.diagnoser.model_file import load
from faultsift.diagnoser.verdict import Verdict, format_findings
from faultsift.errors import InputError, MissingExtraError, UnusableSignalError
from faultsift.evaluation.splits import Split
from faultsift.features.tabular.extractor import TableFeatureExtractor
from faultsift.files import PathLike
from faultsift.io import ReadOptions
from faultsift.io.directory import list_files
from faultsift.io.inputs import RecordingSource, list_input_files, list_sources, open_table_input
from faultsift.parallel import parallel_map

#: The columns of a results file that precede the class probabilities.
CSV_COLUMNS = ("file", "row", "status", "label", "reason")
#: The columns that follow the class probabilities.
CSV_TRAILING_COLUMNS = ("decision", "unit", "time", "rpm", "fault_start_s", "findings", "model_id")


class VerdictList(list[Verdict]):
    """A list of verdicts that references their model and recordings, for the report."""

    def __init__(
        self, verdicts: Sequence[Verdict], model: Diagnoser, sources: Sequence[RecordingSource]
    ) -> None:
        super().__init__(verdicts)
        self.model = model
        self._pairs = list(zip(verdicts, sources, strict=False))

    def get_sources(self) -> list[RecordingSource | None]:
        """Return the recording of each verdict in the current order, or ``None`` for a row."""
        buckets = defaultdict(list)  # Verdicts are not hashable, and file names may repeat.
        for verdict, source in self._pairs:
            buckets[verdict.file, verdict.novelty].append((verdict, source))

        def find_source(verdict: Verdict) -> RecordingSource | None:
            bucket = buckets.get((verdict.file, verdict.novelty), ())
            return next((source for candidate, source in bucket if candidate is verdict), None)

        return [find_source(verdict) for verdict in self]


@dataclass(frozen=True)
class GroundTruth:
    """The label, unit and conditions of each case of a batch, with "" where unknown."""

    #: What one case is.
    split: Split
    labels: list[str]
    units: list[str]
    conditions: dict[str, list[str]] = field(default_factory=dict)


class Batch(ABC):
    """Inputs that have been opened for one model. `open_batch` selects the subclass."""

    #: The source of each verdict. Empty for tables.
    sources: Sequence[RecordingSource] = ()

    def __init__(self, model: Diagnoser, inputs: Sequence[Any], options: ReadOptions) -> None:
        self.model, self.options = model, options
        #: Every input file or directory, which no output may overwrite.
        self.paths = [Path(data) for data in inputs if isinstance(data, str | os.PathLike)]

    @abstractmethod
    def diagnose(self) -> list[Verdict]:
        """Return the verdict for each case, in input order."""

    @abstractmethod
    def read_ground_truth(self) -> GroundTruth:
        """Return the annotations of the cases, in input order."""

    @property
    @abstractmethod
    def table_paths(self) -> list[Path]:
        """The files whose rows are the cases. Empty for recordings."""


class RecordingBatch(Batch):
    """Files, directories, manifests and in-memory recordings. Each recording is one case."""

    def __init__(self, model: Diagnoser, inputs: Sequence[Any], options: ReadOptions) -> None:
        super().__init__(model, inputs, options)
        opened = list_sources(inputs, options)
        self.sources = opened
        self.paths += list_input_files(opened, opened)

    @property
    def table_paths(self) -> list[Path]:
        return []

    def diagnose(self) -> list[Verdict]:
        """Refuse an unreadable recording, but raise the first error if all are unreadable."""
        results = parallel_map(
            partial(_try_diagnose, self.model), self.sources, stage="Diagnosing", picklable=True
        )
        if all(error for _, error in results) and (first_error := results[0][1]):
            raise first_error
        return [verdict for verdict, _ in results]

    def read_ground_truth(self) -> GroundTruth:
        names = dict.fromkeys(name for source in self.sources for name in source.conditions)
        return GroundTruth(
            "recording",
            io.unify_labels(source.label for source in self.sources),
            io.unify_labels(source.unit for source in self.sources),
            {name: [source.conditions.get(name, "") for source in self.sources] for name in names},
        )


class TableBatch(Batch):
    """Table files and data frames. Each row is one case."""

    def __init__(self, model: Diagnoser, inputs: Sequence[Any], options: ReadOptions) -> None:
        super().__init__(model, inputs, options)
        self._tables = [
            open_table_input(item, options) for data in inputs for item in _expand_directory(data)
        ]
        self.paths += self.table_paths

    @property
    def table_paths(self) -> list[Path]:
        return [table.path for table in self._tables if table.path.is_file()]

    def diagnose(self) -> list[Verdict]:
        return [verdict for table in self._tables for verdict in self.model.diagnose(table)]

    def read_ground_truth(self) -> GroundTruth:
        extractor = cast("TableFeatureExtractor", self.model.layout)
        label_column = self.options.label or (
            "label" if self.options.labels else extractor.label_column
        )
        unit_column = self.options.unit or extractor.unit_column
        labels: list[object] = []
        units: list[object] = []
        for table in self._tables:
            if label_column is None:
                raise InputError(f"{table.path}: specify the column of true labels with --label.")
            labels.extend(table.frame[table.find_column(label_column)])
            if unit_column is not None and (self.options.unit or unit_column in table.frame):
                units.extend(table.frame[table.find_column(unit_column)])
            else:
                units.extend([""] * len(table.frame))
        return GroundTruth("row", io.unify_labels(labels), io.unify_labels(units))


def open_batch(model: Diagnoser, inputs: Sequence[Any], options: ReadOptions) -> Batch:
    """Open each element of `inputs` as the type of data that `model` was trained on."""
    return (TableBatch if model.is_tabular else RecordingBatch)(model, inputs, options)


def _expand_directory(data: Any) -> Sequence[Any]:
    """Return the files below `data` if it is a directory that has any, and otherwise `[data]`."""
    is_directory = isinstance(data, str | os.PathLike) and os.path.isdir(data)  # noqa: PTH112
    return (list_files(Path(data)) if is_directory else []) or [data]


def resolve_model(model: Diagnoser | PathLike) -> Diagnoser:
    """Return `model`, loading it if it is a path."""
    return model if isinstance(model, Diagnoser) else load(model)


def get_csv_header(model: Diagnoser) -> list[str]:
    """Return the header of a results file."""
    return [
        *CSV_COLUMNS,
        *(f"probability: {name}" for name in model.classes),
        *CSV_TRAILING_COLUMNS,
    ]


def format_csv_row(model: Diagnoser, verdict: Verdict) -> list[object]:
    """Return the cells of `verdict` in the order of `get_csv_header`."""
    record = verdict.to_dict() | {"findings": format_findings(verdict)}
    return [
        *(record[name] for name in CSV_COLUMNS),
        *(verdict.probabilities.get(name) for name in model.classes),
        *(record[name] for name in CSV_TRAILING_COLUMNS),
    ]


def _try_diagnose(model: Diagnoser, source: RecordingSource) -> tuple[Verdict, Exception | None]:
    """Return the verdict for `source`, and the error if it could not be read."""
    try:
        return model.diagnose(source if isinstance(source, Recording) else source.read()), None
    except (InputError, MissingExtraError) as error:
        verdict = model.make_refusal(source.name, str(error), unit=source.unit, time=source.time)
        return verdict, None if isinstance(error, UnusableSignalError) else error
