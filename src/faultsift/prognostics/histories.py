"""Unit histories: the input of every RUL computation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from faultsift.data import Floats

type TimeUnit = Literal["hours"] | None
type DataKind = Literal["table", "recordings"]

SECONDS_PER_HOUR = 3600.0
#: The column of a recording's shaft speed, which is an operating condition.
SPEED_COLUMN = "rpm"


@dataclass(frozen=True, eq=False)
class History:
    """The measurements of one unit, oldest first."""

    unit: str
    #: Shape (n_rows,): the time since the first measurement.
    ages: Floats
    #: Shape (n_rows, n_columns), with NaN for a missing value.
    values: Floats
    #: The first and last time as the data states them: numbers, or dates as text.
    first_time: float | str
    last_time: float | str
    #: Whether the unit failed at its last time. If not, its life is right-censored.
    has_failed: bool = True

    @property
    def duration(self) -> float:
        """The age at the last measurement."""
        return float(self.ages[-1])


@dataclass(frozen=True, eq=False)
class HistorySet:
    """The histories of one input, in order of first appearance."""

    #: The input's name, for messages.
    name: str
    kind: DataKind
    histories: tuple[History, ...]
    #: The name of each column of `History.values`.
    columns: tuple[str, ...]
    #: The columns that state the operating condition, and do not indicate health.
    conditions: tuple[str, ...]
    unit_column: str
    time_column: str
    #: ``"hours"`` if the times are dates; ``None`` if they are numbers in the user's unit.
    time_unit: TimeUnit
    warnings: tuple[str, ...] = ()
    #: For recordings, the distinct physical units and sampling rates.
    acquisitions: tuple[str, ...] = ()


def strip_single_channel[Value](indicators: Mapping[str, Value]) -> dict[str, Value]:
    """Remove the channel prefix if all keys share it, so that units may use different channels.

    >>> strip_single_channel({"x/rms": 1, "x/peak": 3, "rpm": 900})
    {'rms': 1, 'peak': 3, 'rpm': 900}
    """
    if len({key.rpartition("/")[0] for key in indicators} - {""}) > 1:
        return dict(indicators)
    return {key.rpartition("/")[2]: value for key, value in indicators.items()}
