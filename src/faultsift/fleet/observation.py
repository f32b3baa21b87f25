"""`Observation`: the part of a stored measurement that alarms are evaluated on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from faultsift.fleet.times import TimeValue

#: The channel states in which levels can indicate a machine's health.
MEASURED_STATES = ("running", "noise-only")


@dataclass(frozen=True, slots=True, kw_only=True)
class Observation:
    """The levels, findings and latest verdict of one measurement."""

    time: TimeValue
    file: str = ""
    #: Of the analysis, or ``None`` without one.
    status: str | None = None
    reason: str = ""
    rpm: float | None = None
    #: By name: ``state``, ``reason``, ``physical_unit`` and ``indicators``.
    channels: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    findings: Sequence[Mapping[str, Any]] = ()
    #: ``model_id``, ``status``, ``label``, ``decision`` and ``novelty``.
    verdict: Mapping[str, Any] | None = None
    #: The true label, if a user stated it.
    correction: str | None = None

    def get_indicators(self) -> dict[str, float]:
        """Return the keys of `Analysis.get_indicators`, except for stopped and dead channels."""
        indicators = {
            f"{name}/{key}": value
            for name, channel in self.channels.items()
            if channel["state"] not in ("stopped", "dead")
            for key, value in channel["indicators"].items()
        }
        return indicators | {"rpm": self.rpm} if indicators and self.rpm else indicators
