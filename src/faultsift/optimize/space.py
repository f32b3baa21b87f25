"""Search dimensions, and the mapping from optimiser coordinates to parameter values."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from faultsift.checks import check_float, check_integer, check_positive
from faultsift.data import Floats
from faultsift.errors import InputError

# Update rules multiply coordinates together, and the products must not overflow.
_MAX_COORDINATE = 1e100
# Above this magnitude, a float cannot represent the half-integer ends of an `Integer` interval.
_MAX_INTEGER = 2**51


class Dimension:
    """One search variable, which the optimiser sees as a real interval."""

    def get_interval(self) -> tuple[float, float]:
        """Return the optimiser's ``(low, high)``. Raise `InputError` for invalid parameters."""
        raise NotImplementedError

    def to_values(self, coordinates: Floats) -> np.ndarray:
        """Convert `coordinates` within the interval to parameter values."""
        raise NotImplementedError


@dataclass(frozen=True)
class Linear(Dimension):
    """Real numbers from `low` to `high`. Equivalent to a ``(low, high)`` pair."""

    low: float
    high: float

    def get_interval(self) -> tuple[float, float]:
        low = check_float("low", self.low, -_MAX_COORDINATE, _MAX_COORDINATE)
        return low, check_float("high", self.high, low, _MAX_COORDINATE)

    def to_values(self, coordinates: Floats) -> np.ndarray:
        return coordinates


@dataclass(frozen=True)
class Log(Dimension):
    """Positive numbers from `low` to `high`, searched by their base-2 logarithm."""

    low: float
    high: float

    def get_interval(self) -> tuple[float, float]:
        low = check_positive("low", self.low)
        return math.log2(low), math.log2(check_float("high", self.high, low))

    def to_values(self, coordinates: Floats) -> np.ndarray:
        return np.exp2(coordinates).clip(self.low, self.high)


@dataclass(frozen=True)
class Integer(Dimension):
    """Integers from `low` to `high` inclusive, each covering an equal part of the interval."""

    low: int
    high: int

    def get_interval(self) -> tuple[float, float]:
        low = check_integer("low", self.low, -_MAX_INTEGER, _MAX_INTEGER)
        return low - 0.5, check_integer("high", self.high, low, _MAX_INTEGER) + 0.5

    def to_values(self, coordinates: Floats) -> np.ndarray:
        return np.rint(coordinates).clip(self.low, self.high).astype(np.int64)


@dataclass(frozen=True)
class Categorical(Dimension):
    """One of `choices`. They are encoded ordinally, so list similar choices next to each other."""

    choices: Sequence[Any] | np.ndarray

    def get_interval(self) -> tuple[float, float]:
        if isinstance(self.choices, str) or not isinstance(self.choices, Sequence | np.ndarray):
            raise InputError(f"choices must be a list, got {self.choices!r}.")
        if not len(self.choices):
            raise InputError("choices is empty. Provide at least one choice.")
        return 0.0, float(len(self.choices))

    def to_values(self, coordinates: Floats) -> np.ndarray:
        indices = np.minimum(coordinates.astype(np.intp), len(self.choices) - 1)
        return np.fromiter((self.choices[index] for index in indices.tolist()), dtype=object)


Bounds = Iterable[Dimension | Sequence[float] | Floats]


class Space:
    """The dimensions of a search, and the bounds `low` and `high` of its coordinates."""

    def __init__(self, bounds: Bounds) -> None:
        self.dimensions: list[Dimension] = []
        intervals = []
        for index, bound in enumerate(bounds if isinstance(bounds, Iterable) else ()):
            try:
                self.dimensions.append(_to_dimension(bound))
                intervals.append(self.dimensions[-1].get_interval())
            except InputError as error:
                raise InputError(f"Dimension {index + 1} of the search: {error}") from None
        if not intervals:
            raise InputError(
                "bounds must hold a (low, high) pair or a dimension for each variable."
            )
        self.low, self.high = np.array(intervals).T.copy()
        self._is_linear = all(isinstance(dimension, Linear) for dimension in self.dimensions)
        self._is_continuous = all(
            isinstance(dimension, Linear | Log) for dimension in self.dimensions
        )

    def to_values(self, points: Floats) -> np.ndarray:
        """Convert `points` to a new array of values: floats, or objects if any is discrete."""
        if self._is_linear:
            return points.copy()
        values = np.empty(points.shape, dtype=float if self._is_continuous else object)
        for column, dimension in enumerate(self.dimensions):
            values[:, column] = dimension.to_values(points[:, column])
        return values


def _to_dimension(bound: object) -> Dimension:
    if isinstance(bound, Dimension):
        return bound
    if isinstance(bound, Sequence | np.ndarray) and len(bound) == 2:
        return Linear(*bound)
    raise InputError(
        f"expected a (low, high) pair or one of Linear, Log, Integer, Categorical; got {bound!r}."
    )
