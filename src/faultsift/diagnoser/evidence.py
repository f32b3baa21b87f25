"""The part of a recording's analysis that checks read. Training caches it with the features."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

from faultsift.analysis.results import Finding
from faultsift.data import Floats

#: Part of the key of cached evidence. Increment it when the analysis changes its results.
EVIDENCE_VERSION = 2


@dataclass(frozen=True, eq=False, kw_only=True)
class Evidence:
    """What the analysis of one recording found."""

    #: For each input of the model: why it shows no running machine, or "".
    idle_reasons: tuple[str, ...]
    #: Without a speed, only the channels' states, levels and periodic impacts are measured.
    has_analysis: bool = True
    is_speed_confirmed: bool = False
    #: Whether the bearing was known, so that findings name its parts.
    has_geometry: bool = False
    findings: tuple[Finding, ...] = ()
    #: The result of `compute_levels`.
    levels_db: tuple[float, ...] = ()
    #: The start and end in seconds of a part that differs from the rest: that to which the most
    #: severe finding is confined, or else one with a step in level.
    span_s: tuple[float, float] | None = None
    #: The feature rows of `span_s`, if it is long enough for a window.
    span_values: Floats | None = None

    @property
    def has_confirmed_finding(self) -> bool:
        return any(finding.is_confirmed for finding in self.findings)

    def to_json(self) -> str:
        """Serialise all fields except `span_values`."""
        return json.dumps(asdict(replace(self, span_values=None)), default=float)

    @classmethod
    def from_json(cls, text: str, span_values: Floats | None) -> Self:
        """Invert `to_json`."""
        fields = json.loads(text)
        findings = tuple(Finding(**finding) for finding in fields["findings"])
        span_s = fields["span_s"] and tuple(fields["span_s"])
        return cls(**fields | {"findings": findings, "span_s": span_s, "span_values": span_values})


@dataclass(frozen=True, eq=False)
class RecordingContext:
    """What is known about cases that are recordings, in addition to their feature rows."""

    #: For each case. ``None`` if it was not analysed.
    evidence: Sequence[Evidence | None]
    #: For each feature row, the start and end of its window in seconds.
    starts: Floats
    stops: Floats
