"""Shaft speed as a function of time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from faultsift.checks import check_positive
from faultsift.data.feature_table import Floats
from faultsift.errors import InputError

type SpeedSource = Literal["tacho", "vibration", "stated"]

#: A speed whose range is below this fraction of its mean counts as constant.
_CONSTANT_TOLERANCE = 0.001


@dataclass(frozen=True, eq=False)
class SpeedProfile:
    """Shaft speed: linear between the points (`times_s`, `rpms`), and constant outside them.

    >>> run_up = SpeedProfile([0, 10], [600, 1800])
    >>> run_up.rpm, float(run_up.get_revolutions(10)), float(run_up.get_times(75))
    (1200.0, 200.0, 5.0)
    """

    times_s: Floats
    rpms: Floats
    source: SpeedSource = "stated"
    #: Whether the recording supports this speed. A measured speed is always confirmed.
    confirmed: bool = False

    def __post_init__(self) -> None:
        times_s, rpms = (np.asarray(values, np.float64) for values in (self.times_s, self.rpms))
        if times_s.ndim != 1 or times_s.shape != rpms.shape or len(times_s) < 2:
            raise InputError(
                "times_s and rpms must be 1-D, of one length and with 2 or more values, "
                f"got shapes {times_s.shape} and {rpms.shape}."
            )
        if not (np.isfinite(times_s[[0, -1]]).all() and (times_s[1:] > times_s[:-1]).all()):
            raise InputError("times_s must be finite and strictly increasing.")
        if not 0 <= rpms.min() <= rpms.max() < np.inf:
            raise InputError(f"rpms must be finite and at least 0, got a minimum of {rpms.min()}.")
        object.__setattr__(self, "times_s", times_s)
        object.__setattr__(self, "rpms", rpms)

    @classmethod
    def from_rpm(cls, rpm: float, duration_s: float = 1.0) -> SpeedProfile:
        """Return a constant, stated speed."""
        return cls(np.array([0.0, duration_s]), np.full(2, check_positive("rpm", rpm)))

    @cached_property
    def rpm(self) -> float:
        """The mean speed over time."""
        if self.min_rpm == self.max_rpm:
            return self.min_rpm
        return float(60 * self._revolutions[-1] / (self.times_s[-1] - self.times_s[0]))

    @cached_property
    def min_rpm(self) -> float:
        return float(self.rpms.min())

    @cached_property
    def max_rpm(self) -> float:
        return float(self.rpms.max())

    @property
    def is_constant(self) -> bool:
        return self.max_rpm - self.min_rpm <= _CONSTANT_TOLERANCE * self.rpm

    def get_rpm(self, times_s: ArrayLike) -> Floats:
        """Return the speed at `times_s`."""
        return np.interp(np.asarray(times_s, np.float64), self.times_s, self.rpms)

    def get_revolutions(self, times_s: ArrayLike) -> Floats:
        """Return the shaft angle at `times_s`, in revolutions since the first point."""
        times_s = np.asarray(times_s, np.float64)
        index = np.maximum(np.searchsorted(self.times_s, times_s, "right") - 1, 0)
        mean_hz = (self.rpms[index] + self.get_rpm(times_s)) / 120
        return self._revolutions[index] + mean_hz * (times_s - self.times_s[index])

    def get_times(self, revolutions: ArrayLike) -> Floats:
        """Return the times at which the shaft reaches `revolutions`: `get_revolutions` inverted."""
        revolutions = np.asarray(revolutions, np.float64)
        index = np.maximum(np.searchsorted(self._revolutions, revolutions, "right") - 1, 0)
        # Under constant acceleration, the squared speed is linear in the angle.
        end_rpms = np.sqrt(np.interp(revolutions, self._revolutions, self.rpms**2))
        mean_hz = np.maximum((self.rpms[index] + end_rpms) / 120, 1e-12)
        return self.times_s[index] + (revolutions - self._revolutions[index]) / mean_hz

    def crop(self, start_s: float, end_s: float) -> SpeedProfile:
        """Return the part from `start_s` to `end_s`, with times counted from `start_s`."""
        first, last = np.searchsorted(self.times_s, [start_s + 1e-9, end_s - 1e-9])
        times_s = np.concatenate([[start_s], self.times_s[first:last], [end_s]])
        return SpeedProfile(times_s - start_s, self.get_rpm(times_s), self.source, self.confirmed)

    def to_dict(self) -> dict[str, Any]:
        """Return the summary that JSON output holds."""
        speeds = {"rpm": self.rpm, "min_rpm": self.min_rpm, "max_rpm": self.max_rpm}
        rounded = {name: round(rpm, 2) for name, rpm in speeds.items()}
        return {**rounded, "source": self.source, "confirmed": self.confirmed}

    @cached_property
    def _revolutions(self) -> Floats:
        increments = np.diff(self.times_s) * (self.rpms[1:] + self.rpms[:-1]) / 120
        return np.concatenate([[0.0], np.cumsum(increments)])
