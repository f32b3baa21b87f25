"""Evenly spaced readings, with missing values forward-filled."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from faultsift.data import Floats, Indices

#: Maximum number of lagged readings in a regression.
MAX_LAGS = 10


@dataclass(frozen=True, eq=False)
class Series:
    """Readings, oldest first. The first value is never missing."""

    #: Missing values are forward-filled, because interpolation would leak later readings.
    values: Floats
    #: NaN for a missing value, which is never a target.
    observed: Floats

    @classmethod
    def from_readings(cls, readings: Floats) -> Self:
        """Return the series of `readings`, where NaN marks a missing value."""
        rows = np.where(np.isnan(readings), 0, np.arange(len(readings)))
        return cls(readings[np.maximum.accumulate(rows)], readings)

    def __len__(self) -> int:
        return len(self.values)

    def head(self, n_rows: int) -> Self:
        """Return the first `n_rows` readings."""
        return type(self)(self.values[:n_rows], self.observed[:n_rows])

    def get_observations(self) -> tuple[Floats, Floats]:
        """Return the row indices and the values of the readings that are not missing."""
        rows = np.flatnonzero(~np.isnan(self.observed))
        return rows.astype(float), self.observed[rows]

    def get_lags(self, origins: Indices, n_lags: int) -> Floats:
        """Return the `n_lags` values that end at each origin, oldest first."""
        return self.values[np.maximum(origins[:, None] + np.arange(1 - n_lags, 1), 0)]

    def get_targets(self, origins: Indices, steps: Indices) -> Floats:
        """Return the readings `steps` after each origin; NaN if missing or past the end."""
        return np.append(self.observed, np.nan)[np.minimum(origins[:, None] + steps, len(self))]

    def select_origins(self, start: int, stop: int, max_count: int) -> Indices:
        """Return up to `max_count` evenly spaced observed rows in ``[start, stop)``."""
        rows = start + np.flatnonzero(~np.isnan(self.observed[start:stop]))
        return rows[
            np.linspace(0, len(rows) - 1, min(max_count, len(rows))).round().astype(np.intp)
        ]

    def get_max_lags(self) -> int:
        """Return the largest lag count that leaves at least 80% of the readings as targets."""
        return min(MAX_LAGS, max(1, len(self) // 5))

    def is_bounded_away_from_zero(self) -> bool:
        """Return whether all values have one sign and exceed 1% of the largest magnitude."""
        low, high = self.values.min(), self.values.max()
        return bool(low > 0.01 * high > 0 or high < 0.01 * low < 0)


def compute_rms(errors: Floats) -> float:
    """Return the root mean square of `errors`, ignoring NaN; 0 if all are NaN."""
    valid_errors = errors[~np.isnan(errors)]
    return float(np.sqrt(np.mean(valid_errors**2))) if valid_errors.size else 0.0
