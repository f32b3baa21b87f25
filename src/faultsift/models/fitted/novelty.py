"""Components of the out-of-distribution score."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from faultsift.data import Floats
from faultsift.models.fitted.base import Fitted
from faultsift.models.fitted.neighbours import NeighbourModel


class NormClipper(Fitted):
    """Divides rows by `radius`, and clips their Euclidean norm at 1."""

    kind = "pattern"
    radius: float = Field(gt=0)

    def apply(self, values: Floats) -> Floats:
        return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), self.radius)


class NearestNeighbourDistance(NeighbourModel):
    """The distance to the nearest of `rows`."""

    kind = "remoteness"
    shapes: ClassVar = {"rows": "rows inputs"}

    def apply(self, values: Floats) -> Floats:
        return self.find_nearest_rows(values, 1)[1]
