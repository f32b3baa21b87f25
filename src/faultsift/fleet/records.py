"""What queries of a fleet database return."""

from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal

from faultsift.text import normalize_name

type State = Literal["normal", "warning", "alarm"]
type Time = datetime | float

#: In order of urgency.
STATES: tuple[State, ...] = ("normal", "warning", "alarm")


@dataclass(frozen=True)
class _Record:
    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON-serialisable values, with dates in ISO 8601."""
        return {item.name: _convert_value(getattr(self, item.name)) for item in fields(self)}


@dataclass(frozen=True)
class Limit(_Record):
    """A user's upper limits for one indicator."""

    indicator: str
    warning: float | None = None
    alarm: float | None = None
    #: ``None`` for every channel that has no limit of its own.
    channel: str | None = None

    def __str__(self) -> str:
        levels = (("warning", self.warning), ("alarm", self.alarm))
        location = f" on {self.channel}" if self.channel else ""
        bounds = ", ".join(f"{level} at {value:g}" for level, value in levels if value)
        return f"{self.indicator}{location}: {bounds}"

    def matches_channel(self, name: str | None) -> bool:
        """Return whether `channel` is `name`, ignoring case and extra whitespace."""
        if self.channel is None or name is None:
            return self.channel == name
        return normalize_name(self.channel) == normalize_name(name)


@dataclass(frozen=True)
class Unit(_Record):
    """A machine or part."""

    name: str
    #: Those that were set, and those that all of its recordings so far agree on.
    facts: dict[str, Any]
    limits: list[Limit]


@dataclass(frozen=True)
class AddOutcome(_Record):
    """What happened to one measurement."""

    file: str
    outcome: Literal["added", "duplicate", "refused"]
    #: Also set for a refused recording that is stored because it is readable but unusable.
    measurement_id: int | None = None
    #: Why it was refused or, with another outcome, why the model refused it.
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class UnitStatus(_Record):
    """The current condition of a unit."""

    unit: str
    state: State
    reason: str
    #: Of the latest measurement.
    time: Time | None = None
    #: The highest ratio of an indicator to its alarm threshold. It ranks units of equal state.
    severity: float = 0.0
    #: Whether the unit has open alarms, and all of them are acknowledged.
    acknowledged: bool = False
    measurement_count: int = 0
    #: The finding or the model's label that `reason` names.
    fault: str | None = None
    #: The trend that `reason` refers to, or the one closest to its threshold.
    channel: str | None = None
    indicator: str | None = None
    #: The limit that a trend reaches first: ``channel``, ``indicator``, ``limit``, and the
    #: durations ``expected``, ``earliest`` and ``latest`` in ``time_unit``.
    time_to_limit: dict[str, Any] | None = None
    #: The estimate of a remaining-useful-life model.
    rul: dict[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class HistoryEntry(_Record):
    """One stored measurement."""

    id: int
    unit: str | None
    time: Time
    file: str
    row: int | None
    #: That of the analysis or, without one, of the latest verdict.
    status: str
    reason: str
    #: The state of the unit after this measurement. Only a unit's history has it.
    state: State | None = None
    rpm: float | None
    velocity_rms_mm_s: float | None
    iso_zone: str | None
    #: By channel, then by indicator.
    indicators: dict[str, dict[str, float]]
    findings: list[dict[str, Any]]
    #: One for each model, oldest first.
    verdicts: list[dict[str, Any]]
    #: The true label, as a user last stated it.
    correction: str | None


@dataclass(frozen=True, kw_only=True)
class Alarm(_Record):
    """One period in which an indicator was persistently above a threshold."""

    id: int
    unit: str
    level: State
    #: Empty for an alarm of a model.
    channel: str
    indicator: str
    #: ``baseline``, ``finding``, ``iso``, ``limit``, ``model`` or ``sensor``.
    basis: str
    #: At the time it was raised.
    reason: str
    raised: Time
    cleared: Time | None
    acknowledged_at: datetime | None
    note: str


@dataclass(frozen=True)
class Repair(_Record):
    """A repair. Later measurements form a new baseline."""

    unit: str
    time: Time
    note: str


@dataclass(frozen=True)
class Trend(_Record):
    """One indicator over time, with the baseline and the lowest thresholds at each time."""

    channel: str
    indicator: str
    physical_unit: str | None
    times: list[Time] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    baseline: list[float | None] = field(default_factory=list)
    warning: list[float | None] = field(default_factory=list)
    alarm: list[float | None] = field(default_factory=list)


@dataclass(frozen=True, eq=False, kw_only=True)
class Waterfall(_Record):
    """The spectra of one channel over time."""

    channel: str
    kind: str
    #: What `levels_db` is relative to.
    unit_label: str
    times: list[Time]
    rpms: list[float | None]
    #: An array of shape (n_bins,).
    frequencies_hz: Any
    #: An array of shape (n_times, n_bins).
    levels_db: Any


def _convert_value(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, list):
        return [_convert_value(item) for item in value]
    if isinstance(value, _Record):
        return value.to_dict()
    return value.tolist() if hasattr(value, "tolist") else value
