"""Nearest-neighbour search and classification."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from pydantic import Field

from faultsift.data import Floats, Indices
from faultsift.models.fitted.base import Fitted, FloatArray, IntArray
from faultsift.models.fitted.kernel import ReferenceRows

#: Maximum number of distances in memory at a time.
_MAX_BLOCK_ELEMENTS = 2**20


class NeighbourModel(Fitted):
    """A model that searches the training `rows`."""

    rows: FloatArray

    @cached_property
    def _references(self) -> ReferenceRows:
        return ReferenceRows(self.rows)

    def find_nearest_rows(self, values: Floats, count: int) -> tuple[Indices, Floats]:
        """Return the indices and distances of the `count` nearest `rows` to `values`, unsorted."""
        indices = np.empty((len(values), count), dtype=np.intp)
        squared_distances = np.empty((len(values), count))
        step = max(1, _MAX_BLOCK_ELEMENTS // len(self.rows))
        for start in range(0, len(values), step):
            block = slice(start, start + step)
            distances = self._references.compute_squared_distances(values[block])
            indices[block] = np.argpartition(distances, count - 1, axis=1)[:, :count]
            squared_distances[block] = np.take_along_axis(distances, indices[block], axis=1)
        return indices, np.sqrt(squared_distances)


class NeighbourClassifier(NeighbourModel):
    """The fraction of the `count` nearest training rows that belongs to each class."""

    kind = "neighbours"
    shapes: ClassVar = {"rows": "rows inputs", "labels": "rows"}
    labels: IntArray
    count: int = Field(ge=1, le=100)

    def check_fields(self) -> None:
        if self.count > len(self.rows):
            raise ValueError("there are fewer rows than neighbours")
        if self.labels.min() < 0 or self.labels.max() >= len(self.rows):
            raise ValueError("a label is out of range")

    def apply(self, values: Floats) -> Floats:
        vote_counts = np.zeros((len(values), self.labels.max() + 1))
        for votes in self.labels[self.find_nearest_rows(values, self.count)[0]].T:
            vote_counts[np.arange(len(values)), votes] += 1
        return vote_counts / self.count
