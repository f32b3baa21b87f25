"""The result of diagnosing one recording or row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from typing import Any

from faultsift.analysis.results import Analysis, Finding
from faultsift.diagnoser.predictions import Decision
from faultsift.evaluation.result import Status

#: The longest run of rows that `group_verdict_runs` displays with the unknown rows around it.
_MAX_MERGED_ROWS = 8


@dataclass(frozen=True)
class TimelineSegment:
    """Consecutive windows with the same label, in seconds from the start of the recording."""

    start: float
    stop: float
    label: str
    #: The maximum over the windows. For a healthy-only model, above 1 is an alarm.
    novelty: float


@dataclass(frozen=True)
class Verdict:
    """The diagnosis of one recording or table row, with its reason."""

    file: str
    #: ``ok``; ``unknown`` if `label` fails a check; or ``refused`` if the input is unusable.
    status: Status
    #: The most probable class, also when ``unknown``. ``None`` when ``refused``.
    label: str | None
    #: Every class, the most probable first. Empty when ``refused``, and for a healthy-only model.
    probabilities: dict[str, float]
    reason: str
    #: The 1-based row number, for a table.
    row: int | None = None
    #: The out-of-distribution score. Above 1, the status is ``unknown``.
    novelty: float | None = None
    #: The fraction of windows classified as `label`.
    vote_share: float | None = None
    timeline: tuple[TimelineSegment, ...] = field(default=(), repr=False)
    #: ``pass``, ``fail`` or ``review``. ``None`` if the model has no healthy class.
    decision: Decision | None = None
    #: The machine or part, and the time of the recording or row, where known.
    unit: str | None = None
    time: datetime | float | None = None
    #: The findings of `analysis`, most severe first. Without a speed: only periodic impacts.
    findings: tuple[Finding, ...] = field(default=(), repr=False)
    #: The identifier of the model, which is `Diagnoser.model_id`.
    model_id: str | None = None
    #: The mean shaft speed: measured if possible, otherwise as stated.
    rpm: float | None = None
    #: Where `label` shows in only a part of the recording, the start of that part in seconds.
    fault_start_s: float | None = None
    #: The analysis of the recording. ``None`` for a row, a refusal, or if no speed applies.
    analysis: Analysis | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_refusal(cls, file: str, reason: str, row: int | None = None) -> Verdict:
        """Return a verdict with the status ``refused``, capitalising `reason`."""
        return cls(file, "refused", None, {}, reason[:1].upper() + reason[1:], row)

    def to_dict(self) -> dict[str, Any]:
        """Return all fields except `analysis` as JSON-serialisable values."""
        record = vars(self) | {
            "timeline": [vars(segment) for segment in self.timeline],
            "time": self.time.isoformat() if isinstance(self.time, datetime) else self.time,
            "findings": [finding.to_dict() for finding in self.findings],
        }
        del record["analysis"]
        return record


def group_verdict_runs(verdicts: Sequence[Verdict]) -> Iterator[tuple[str, Verdict]]:
    """Yield the location and the verdict of each entry to display.

    Consecutive rows of a log with the same unit and outcome form one entry, represented by the row
    with the highest novelty. Rows are a log if they have times, or no probabilities. A short run
    between rows with the status ``unknown``, one of them with its label, is displayed with these.
    """

    def get_run_key(index: int) -> object:
        verdict = verdicts[index]
        is_log_row = verdict.row and (verdict.time is not None or not verdict.probabilities)
        outcome = verdict.label if verdict.status == "ok" else None
        return (verdict.file, verdict.unit, outcome) if is_log_row and verdict.label else index

    keys = list(map(get_run_key, range(len(verdicts))))
    for _, group in groupby(range(len(verdicts)), keys.copy().__getitem__):
        indices = list(group)
        before, after = indices[0] - 1, indices[-1] + 1
        if before < 0 or after == len(verdicts) or len(indices) > _MAX_MERGED_ROWS:
            continue
        verdict, neighbors = verdicts[indices[0]], (verdicts[before], verdicts[after])
        is_enclosed = keys[before] == keys[after] == (verdict.file, verdict.unit, None)
        if is_enclosed and verdict.label in (neighbor.label for neighbor in neighbors):
            keys[before + 1 : after] = [keys[before]] * len(indices)
    for _, group in groupby(range(len(verdicts)), keys.__getitem__):
        run = [verdicts[index] for index in group]
        first, last = run[0].row, run[-1].row
        rows = f", rows {first} to {last}" if first != last else f", row {first}" if first else ""
        yield (
            run[0].file + rows,
            max(run, key=lambda item: (item.status != "ok", item.novelty or 0)),
        )


def describe_details(verdict: Verdict) -> str:
    """Return the decision, unit, time, fault start and findings that `verdict` has, as one line."""
    details = {
        "Decision": verdict.decision,
        "Unit": verdict.unit,
        "Time": verdict.time,
        "Fault from": None if verdict.fault_start_s is None else f"{verdict.fault_start_s:.3g} s",
        "Findings": format_findings(verdict) or None,
    }
    return " ".join(f"{name}: {value}." for name, value in details.items() if value is not None)


def format_findings(verdict: Verdict | Analysis) -> str:
    """Format the findings of `verdict` as ``outer-race (confirmed, DE, 107.4 Hz); ...``."""
    return "; ".join(
        f"{finding.fault} ({finding.confidence}, {finding.channel}, {finding.frequency_hz:.1f} Hz)"
        for finding in verdict.findings
    )
