"""The feature table: one row per window of a recording, or per row of an input table."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_ROW_FIELDS = ("values", "labels", "recordings", "units", "starts", "stops", "offsets")


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """Feature values, with the label, recording, unit and time span of each row.

    Each row of an input table counts as a separate recording, unless the table is a time-ordered
    log. The rows of a log count as the windows of one recording.
    """

    #: Shape (n_rows, n_columns). NaN marks a missing value.
    values: Floats
    names: tuple[str, ...]
    #: For each column, the kind of the step that computed it, or ``table`` for an input column.
    families: tuple[str, ...]
    classes: tuple[str, ...]
    #: For each row, an index into `classes`.
    labels: Indices
    #: For each row, the index of its recording. Duplicate recordings share an index.
    recordings: Indices
    #: For each row, the index of its unit, or -1 in every row if units are unknown.
    units: Indices
    #: For each row, the start and end of its window in its recording, in seconds or rows.
    starts: Floats
    stops: Floats
    #: For each row, the start of its file within its recording, if files are slices of one.
    offsets: Floats | None = None
    #: Whether the rows come from an input table instead of signal windows.
    tabular: bool = False
    #: Whether the input table has a time column.
    has_time_column: bool = False
    #: The name of each id in `units` that has one.
    unit_names: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def has_units(self) -> bool:
        """Whether the unit of each row is known."""
        return bool(self.units.min() >= 0)

    @property
    def item_kind(self) -> Literal["row", "recording"]:
        """The kind of item that the user supplied, and that gets one verdict."""
        return "row" if self.tabular else "recording"

    def get_cases(self, window_groups: Indices) -> Indices:
        """Return each row's case: its own index in a user's table, otherwise `window_groups`."""
        return np.arange(len(self)) if self.tabular else window_groups

    def take_rows(self, rows: Indices) -> Self:
        """Return a table with only the rows at the indices `rows`."""
        arrays = {name: array for name in _ROW_FIELDS if (array := getattr(self, name)) is not None}
        return replace(self, **{name: array[rows] for name, array in arrays.items()})

    def select_columns(self, columns: Indices) -> Self:
        """Return a table with only the columns at the indices `columns`."""
        if np.array_equal(columns, np.arange(len(self.names))):
            return self
        indices = np.asarray(columns).tolist()
        return replace(
            self,
            values=self.values.take(columns, axis=1),
            names=tuple(map(self.names.__getitem__, indices)),
            families=tuple(map(self.families.__getitem__, indices)),
        )

    def get_sequence_ids(self) -> Indices:
        """Return one id per row that is constant over consecutive rows of a recording or unit."""
        group_ids = self.units if self.tabular else self.recordings
        return np.cumsum(np.diff(group_ids, prepend=group_ids[0]) != 0)
