"""The alarms of one unit: persistence and hysteresis over its checks, and the resulting state.

A `Monitor` consumes measurements in time order and can be stored between them. So appending a
measurement costs the same whatever the length of the history, and gives the same result as
evaluating that history from its start.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median_low
from typing import Any

from faultsift.fleet.baseline import MIN_BASELINE_COUNT
from faultsift.fleet.observation import Observation
from faultsift.fleet.records import STATES, State
from faultsift.fleet.rules import Check, Criteria, Evaluator, Evidence
from faultsift.fleet.times import TimeValue

#: Raise it with any change to the rules or to these classes, so that stored monitors are rebuilt.
MONITOR_VERSION = 2
#: An alarm is raised by 3 exceedances within 5 measurements, or by 2 in a row that end with
#: a large one. It is cleared by 5 measurements in a row below the hysteresis band.
PERSISTENCE_WINDOW, PERSISTENCE_COUNT = 5, 3
_SEVERITY_WINDOW = 3
#: Which open alarm a reason cites first: what names a fault is the most useful.
_BASIS_PRIORITIES = {"finding": 3, "model": 2, "limit": 1, "iso": 1, "baseline": 0, "sensor": -1}


@dataclass
class Episode:
    """One alarm, from the time it is raised until it is cleared."""

    level: State
    channel: str
    indicator: str
    basis: str
    reason: str
    raised: TimeValue
    cleared: TimeValue | None = None


@dataclass
class Latch:
    """The recent evidence for one threshold, and its open alarm."""

    recent: list[int] = field(default_factory=list)
    episode: Episode | None = None

    @property
    def is_persistent(self) -> bool:
        if self.recent[-1] < Evidence.ABOVE:
            return False
        exceedances = [evidence >= Evidence.ABOVE for evidence in self.recent]
        is_abrupt = self.recent[-1] == Evidence.FAR_ABOVE and exceedances[-2:] == [True, True]
        return is_abrupt or sum(exceedances) >= PERSISTENCE_COUNT

    @property
    def is_resolved(self) -> bool:
        return self.recent.count(Evidence.BELOW) == PERSISTENCE_WINDOW


@dataclass
class Tracker:
    """The warning and the alarm of one kind of check."""

    latest: Check
    latches: tuple[Latch, Latch] = field(default_factory=lambda: (Latch(), Latch()))
    #: The last check that exceeded each threshold.
    exceedances: list[Check | None] = field(default_factory=lambda: [None, None])
    severities: list[float] = field(default_factory=list)
    #: The number of the monitor's measurement that `latest` is of.
    measurement_number: int = 0

    @property
    def level(self) -> int:
        """The index in `STATES` of the highest open alarm."""
        return 2 if self.latches[1].episode else 1 if self.latches[0].episode else 0

    @property
    def severity(self) -> float:
        return median_low(self.severities)

    @property
    def is_pending(self) -> bool:
        """Whether the latest check alone rules out calling the unit normal."""
        warning, alarm = self.latest.evidence
        return (alarm if self.latest.basis == "baseline" else max(warning, alarm)) >= Evidence.ABOVE

    def get_cited_check(self) -> Check:
        """Return the last check that exceeded the threshold of the current level."""
        if self.level == 0 or self.latest.evidence[self.level - 1] >= Evidence.ABOVE:
            return self.latest
        return self.exceedances[self.level - 1] or self.latest

    def describe(self) -> str:
        cited = self.get_cited_check()
        if self.level == 0:
            return f"{cited.describe()} This has not persisted yet: measure again."
        if cited is self.latest:
            return cited.describe()
        return f"{cited.describe()} The latest measurement is lower, but has not cleared this."

    def update(self, check: Check, time: TimeValue) -> Iterator[Episode]:
        """Add `check`, and yield each alarm that it clears."""
        self.latest = check
        self.severities = [*self.severities, check.severity][-_SEVERITY_WINDOW:]
        for index, (latch, evidence) in enumerate(zip(self.latches, check.evidence, strict=True)):
            latch.recent = [*latch.recent, evidence][-PERSISTENCE_WINDOW:]
            if evidence >= Evidence.ABOVE:
                self.exceedances[index] = check
            if latch.episode is None and latch.is_persistent:
                subject = (check.channel, check.indicator, check.basis)
                latch.episode = Episode(STATES[index + 1], *subject, check.describe(), time)
            elif latch.episode and latch.is_resolved:
                latch.episode.cleared = time
                yield latch.episode
                latch.episode = None


@dataclass
class Monitor:
    """The evaluation of one unit since it was new or last repaired."""

    evaluator: Evaluator = field(default_factory=Evaluator)
    trackers: dict[str, Tracker] = field(default_factory=dict)
    repair_time: TimeValue | None = None
    #: Of the latest measurement.
    time: TimeValue | None = None
    #: The measurements that showed a running machine or a faulty sensor.
    measurement_count: int = 0
    #: Whether any measurement has shown a running machine, or has had a model's decision. Until
    #: then, nothing indicates health.
    has_run: bool = False
    #: Why the latest measurement shows no running machine, or an empty string.
    idle_reason: str = ""
    #: Set if the model could not decide on the latest measurement.
    is_under_review: bool = False
    #: The latest measurement's label, if it is from a model without a healthy class.
    undecided_label: str | None = None

    @property
    def latest_event_time(self) -> TimeValue | None:
        """The time of the latest measurement or repair. Only later ones can be appended."""
        return self.time or self.repair_time

    def update(
        self, observation: Observation, criteria: Criteria
    ) -> tuple[list[Check], list[Episode]]:
        """Evaluate the next measurement, and return its checks and the alarms that it clears."""
        checks = self.evaluator.evaluate(observation, criteria)
        is_evaluated = any(check.basis != "sensor" for check in checks)
        is_running = any(channel["state"] == "running" for channel in observation.channels.values())
        self.time = observation.time
        verdict = observation.verdict or {}
        self.undecided_label = None if verdict.get("decision") else verdict.get("label")
        self.has_run |= is_running or bool(verdict.get("label") and not self.undecided_label)
        self.measurement_count += is_evaluated or any(max(item.evidence) > 0 for item in checks)
        self.idle_reason = "" if is_evaluated and self.has_run else observation.reason
        self.is_under_review = verdict.get("decision") == "review"
        cleared: list[Episode] = []
        for check in checks:
            key = f"{check.basis}/{check.indicator}/{check.channel}"
            if (tracker := self.trackers.get(key)) is None:
                if check.value is None and max(check.evidence) < Evidence.ABOVE:
                    continue
                tracker = self.trackers[key] = Tracker(check)
            tracker.measurement_number = self.measurement_count
            cleared += tracker.update(check, observation.time)
        self.evaluator.alarmed_indicators = [
            (episode.channel, episode.indicator)
            for episode in self.list_open_episodes()
            if episode.basis in ("baseline", "finding")
        ]
        return checks, cleared

    def list_open_episodes(self) -> list[Episode]:
        latches = (latch for tracker in self.trackers.values() for latch in tracker.latches)
        return [latch.episode for latch in latches if latch.episode]

    def list_current_trackers(self) -> list[Tracker]:
        """Return the trackers that the latest informative measurement updated."""
        number = self.measurement_count
        return [item for item in self.trackers.values() if item.measurement_number == number]

    def rank_trackers(self) -> list[Tracker]:
        """Return the trackers with an open or pending alarm, in the order that reasons cite."""
        trackers = [item for item in self.trackers.values() if item.level]
        trackers += [
            item for item in self.list_current_trackers() if item.is_pending and not item.level
        ]
        return sorted(
            trackers,
            key=lambda item: (item.level, _BASIS_PRIORITIES[item.latest.basis], item.severity),
            reverse=True,
        )

    def get_state(self) -> State:
        if trackers := self.rank_trackers():
            return STATES[max(trackers[0].level, 1)]
        return "warning" if self.time and not self.has_run else "normal"

    def summarize(self) -> dict[str, Any]:
        """Return the fields of `UnitStatus` that follow from the checks."""
        ranked = self.rank_trackers()
        # Growth at a fault frequency counts only once that fault has been found.
        trends = [
            tracker
            for tracker in self.list_current_trackers()
            if tracker.latest.value is not None
            and (tracker.latest.basis != "finding" or tracker.latest.fault)
        ]
        leading = ranked[0] if ranked else max(trends, key=lambda item: item.severity, default=None)
        cited = leading and leading.get_cited_check()
        return {
            "state": self.get_state(),
            "reason": self._describe(ranked),
            "severity": round(max((item.severity for item in ranked or trends), default=0.0), 3),
            "fault": cited.fault if cited and ranked else None,
            "channel": cited.channel or None if cited else None,
            "indicator": cited.indicator if cited else None,
        }

    def _describe(self, ranked: list[Tracker]) -> str:
        if self.time is None:
            return (
                f"Repaired at {self.repair_time}, and not measured since."
                if self.repair_time
                else "Not measured yet."
            )
        sentences = [tracker.describe() for tracker in ranked[:1]]
        others = [item for item in ranked[1:] if item.latest.basis != ranked[0].latest.basis]
        sentences += [tracker.describe() for tracker in others[:1]]
        if not ranked and self.has_run:
            sentences.append(self._describe_normal_state())
        if self.undecided_label:
            sentences.append(
                f"The model's label is {self.undecided_label!r}, which cannot raise an alarm: "
                "the model has no healthy class. Train it with one."
            )
        elif self.idle_reason and not any(item.latest.basis == "sensor" for item in ranked):
            sentences.append(
                f"The latest measurement says nothing about its health. {self.idle_reason}"
            )
        return " ".join(sentences)

    def _describe_normal_state(self) -> str:
        checks = [tracker.latest for tracker in self.list_current_trackers()]
        levels = [check for check in checks if check.basis == "baseline" and check.channel]
        review = " The model could not decide on the latest measurement." * self.is_under_review
        if not levels:
            return f"The model's verdicts raise no alarm.{review}"
        if all(check.baseline is None for check in levels):
            return (
                "No fault is confirmed and no limit is exceeded. There is no baseline yet: "
                f"comparison starts after {MIN_BASELINE_COUNT} measurements."
            )
        return f"No persistent rise over the baseline, and no limit is exceeded.{review}"
