"""Fuzzy membership functions, which map a raw reading to a symptom degree from 0 to 1."""

from itertools import pairwise
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from faultsift.data import Floats
from faultsift.settings import Settings


class Symptom(Settings):
    """One ``[[symptoms]]`` table of a recipe.

    ``ramp`` takes the readings at which it is 0 and 1, in either order. ``trapezoid`` takes the
    four readings at which it starts to rise, reaches 1, starts to fall and reaches 0. ``sigmoid``
    takes its midpoint and its width, which is negative for a falling one.

    >>> Symptom(name="hot", reading="exhaust", shape="ramp", points=(600, 700)).compute_membership(
    ...     np.array([550.0, 625.0, 900.0])
    ... )
    array([0.  , 0.25, 1.  ])
    """

    #: The symptom's column in the expert's matrix.
    name: str
    #: The column of new data that holds the raw reading.
    reading: str
    shape: Literal["ramp", "trapezoid", "sigmoid"]
    points: tuple[float, ...]

    @model_validator(mode="after")
    def _check_points(self) -> Self:
        points = self.points
        is_valid, requirement = {
            "ramp": (len(set(points)) == len(points) == 2, "two different readings"),
            "trapezoid": (
                len(points) == 4 and all(low <= high for low, high in pairwise(points)),
                "four readings in rising order",
            ),
            "sigmoid": (len(points) == 2 and points[1] != 0, "a midpoint and a width other than 0"),
        }[self.shape]
        if not is_valid:
            raise ValueError(f"the points of a {self.shape} are {requirement}")
        return self

    def compute_membership(self, readings: Floats) -> Floats:
        """Return the membership of each reading. NaN stays NaN."""
        if self.shape == "sigmoid":
            return 0.5 + 0.5 * np.tanh((readings - self.points[0]) / (2 * self.points[1]))
        rise = _compute_ramp(readings, *self.points[:2])
        if self.shape == "ramp":
            return rise
        return np.minimum(rise, _compute_ramp(-readings, -self.points[3], -self.points[2]))


def _compute_ramp(readings: Floats, zero_at: float, one_at: float) -> Floats:
    if zero_at == one_at:
        return np.heaviside(readings - one_at, 1.0)
    return np.clip((readings - zero_at) / (one_at - zero_at), 0, 1)
