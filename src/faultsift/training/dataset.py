"""The features of the training data, and the source of each row."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from faultsift.data import FeatureTable, Indices, Recording
from faultsift.diagnoser.evidence import Evidence
from faultsift.diagnoser.measurement import split_tacho
from faultsift.errors import InputError
from faultsift.features.extractor import SignalFeatureExtractor
from faultsift.features.metadata import take_channels
from faultsift.features.steps.base import Step
from faultsift.features.tabular.extractor import TableFeatureExtractor
from faultsift.io.inputs import RecordingSource
from faultsift.text import format_list, format_suggestion, normalize_name
from faultsift.training.conditions import Quantity


@dataclass(frozen=True, eq=False)
class Dataset:
    """A feature table and its items, which are the user's recordings or their table's rows."""

    table: FeatureTable
    extractor: SignalFeatureExtractor | TableFeatureExtractor
    #: For each row of `table`, the index of its item. Unusable items have no rows.
    items: Indices
    #: For each item, its name, its unit, and its value of each condition ("" where unknown).
    names: Sequence[str]
    units: Sequence[str | None]
    conditions: dict[str, Sequence[str]]
    #: The class that means no fault, if one was named.
    healthy: str | None
    #: The SHA-256 of each file.
    hashes: dict[str, str]
    warnings: list[str]
    notes: list[str]
    #: For each usable recording: its source, and its channel indices in the extractor's order.
    sources: dict[int, tuple[RecordingSource, tuple[int, ...]]] = field(default_factory=dict)
    #: The quantities of the `conditions` that were measured, not given by the user.
    measured_conditions: dict[str, Quantity] = field(default_factory=dict)
    #: The recipe's steps that were not applicable to the data.
    skipped_steps: tuple[Step, ...] = ()
    #: Whether the rows are noisy copies of an expert's matrix.
    is_simulated: bool = False
    #: The findings of each analysed recording, by the values of ``table.recordings``.
    evidence: dict[int, Evidence] = field(default_factory=dict)

    def read_recording(self, item: int) -> Recording:
        """Read the recording `item` again, with one channel for each input of the extractor."""
        source, channel_indices = self.sources[item]
        signals, _ = split_tacho(source if isinstance(source, Recording) else source.read())
        return take_channels(signals, channel_indices)

    def get_unit_names(self) -> dict[int, str]:
        """Return the name of each id in ``table.units`` that has one."""
        unit_ids, rows = np.unique(self.table.units, return_index=True)
        names = (self.units[item] for item in self.items[rows])
        return {unit: name for unit, name in zip(unit_ids.tolist(), names, strict=True) if name}

    def find_condition(self, name: str, option: str = "--hold-out") -> Sequence[str]:
        """Return each item's value of the condition `name`, which was given for `option`."""
        conditions = {normalize_name(key): values for key, values in self.conditions.items()}
        if self.table.item_kind == "row":  # The first column may have been selected by position.
            return conditions.get(normalize_name(name)) or next(iter(conditions.values()))
        if normalize_name(name) not in conditions:
            raise InputError(
                f"{option} {name}: there is no such condition."
                f"{format_suggestion(name, conditions)} The data has {format_list(conditions)}."
            )
        return conditions[normalize_name(name)]

    def select_items(self, items: Indices) -> Self:
        """Return the dataset restricted to the rows of `items`."""
        rows = np.flatnonzero(np.isin(self.items, items))
        return replace(self, table=self.table.take_rows(rows), items=self.items[rows])
