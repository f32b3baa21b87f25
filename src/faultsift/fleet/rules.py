"""The comparison of one measurement with a unit's baselines, the ISO zones and its limits."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from faultsift.analysis.results import BEARING_FAULTS, FAULTS
from faultsift.checks import check_choice
from faultsift.data.machine_class import ZONE_BOUNDARIES_MM_S
from faultsift.data.units import get_conversion_factor
from faultsift.fleet.baseline import Baseline, get_speed_index
from faultsift.fleet.observation import MEASURED_STATES, Observation
from faultsift.fleet.records import Limit
from faultsift.text import normalize_label, normalize_name

VELOCITY = "velocity_rms_mm_s"
_BEARING_PARTS = BEARING_FAULTS[:4]
#: What a limit can be set on.
INDICATORS = (
    *("rms", "peak", "crest_factor", "kurtosis", VELOCITY),
    *("1x", "2x", "3x", "gear-mesh", *_BEARING_PARTS, "novelty"),
)
_DIMENSIONLESS = ("crest_factor", "kurtosis", "novelty", "verdict", "sensor")
#: Compared with the baseline. Peak and kurtosis are not: single impacts give them heavy tails.
_OVERALL_LEVELS = ("rms", VELOCITY)
#: The indicator that measures a fault also while it is no finding. The others have only the
#: finding's own amplitude, so their baseline starts when they are first found.
_FAULT_INDICATORS = {
    **{part: part for part in _BEARING_PARTS},
    "imbalance": "1x",
    "misalignment": "2x",
    "gear": "gear-mesh",
}
_LABELS = {"rms": "RMS level", VELOCITY: "velocity", "crest_factor": "crest factor"}
#: A value ends an alarm only below this fraction of the threshold.
HYSTERESIS_FRACTION = 0.8
#: From this multiple of the threshold, an exceedance needs less persistence.
LARGE_EXCEEDANCE_RATIO = 2.0
#: A confirmed bearing defect this far over the noise floor is an alarm without any growth.
STRONG_FINDING_DB = 20.0
#: ISO 20816 regards a change of velocity as significant from a quarter of the B/C boundary.
_SIGNIFICANT_VELOCITY_FRACTION = 0.25
#: Noise below this fraction of the baseline is a standstill, and is no evidence of health.
_IDLE_FRACTION = 0.5
_DEFAULT_MACHINE_CLASS = "group2-rigid"


class Evidence(IntEnum):
    """The result of comparing one measurement with one threshold."""

    BELOW = -1
    #: Within the hysteresis band, or not comparable.
    INCONCLUSIVE = 0
    ABOVE = 1
    FAR_ABOVE = 2


@dataclass(slots=True)
class Check:
    """The comparison of one value with a warning and an alarm threshold."""

    channel: str
    indicator: str
    #: ``baseline``, ``finding``, ``iso``, ``limit``, ``model`` or ``sensor``.
    basis: str
    value: float | None = None
    physical_unit: str | None = None
    baseline: float | None = None
    #: Each pair is for the warning and for the alarm.
    thresholds: tuple[float | None, float | None] = (None, None)
    evidence: tuple[Evidence, Evidence] = (Evidence.INCONCLUSIVE, Evidence.INCONCLUSIVE)
    #: `value` over the alarm threshold, or its equivalent.
    severity: float = 0.0
    fault: str | None = None
    #: The finding's description, or the whole reason for a model or a sensor.
    detail: str = ""

    def describe(self) -> str:
        """Return the result as a sentence."""
        if self.basis in ("model", "sensor"):
            return self.detail
        location = f" on channel {self.channel}" if self.channel else ""
        value = self._format(self.value)
        growth = f"{self.value / self.baseline:.1f} times" if self.value and self.baseline else ""
        if self.basis == "finding":
            amplitude = f" Its amplitude is {value}, {growth} its baseline." if growth else ""
            return f"{self.detail}.{amplitude}"
        subject = f"The {get_indicator_label(self.indicator)}{location} is {value}"
        if self.basis == "baseline":
            return f"{subject}, {growth} its baseline of {self._format(self.baseline)}."
        level = int(self.evidence[1] >= Evidence.ABOVE or self.thresholds[0] is None)
        limit = self._format(self.thresholds[level])
        if self.basis == "iso":
            return f"{subject}: ISO 20816-3 zone {'CD'[level]}, which starts at {limit}."
        return f"{subject}, and its {('warning', 'alarm')[level]} limit is {limit}."

    def _format(self, value: float | None) -> str:
        return f"{float(f'{value or 0:.3g}'):g} {self.physical_unit or ''}".rstrip()


def get_indicator_label(indicator: str) -> str:
    """Return the name of an indicator as used in a sentence."""
    if indicator in _LABELS or indicator in (*_DIMENSIONLESS, "peak"):
        return _LABELS.get(indicator, indicator)
    return f"{indicator} amplitude"


def parse_indicator(name: str) -> str:
    """Return the one of `INDICATORS` that has `name` as its key or its label, in any case.

    >>> parse_indicator("RMS"), parse_indicator("velocity")
    ('rms', 'velocity_rms_mm_s')
    """
    keys = {
        normalize_name(text): key for key in INDICATORS for text in (key, get_indicator_label(key))
    }
    return check_choice("indicator", keys.get(normalize_name(str(name)), name), INDICATORS)


@dataclass(frozen=True)
class Criteria:
    """What the user has stated about a unit's acceptable levels."""

    limits: Sequence[Limit] = ()
    machine_class: str | None = None


@dataclass
class Evaluator:
    """Checks the measurements of one unit in time order, and learns its baselines from them."""

    #: By channel, then by indicator.
    baselines: dict[str, dict[str, Baseline]] = field(default_factory=dict)
    #: The first known unit of each channel, to which later values are converted.
    physical_units: dict[str, str | None] = field(default_factory=dict)
    #: The channels that have shown a running machine.
    running_channels: list[str] = field(default_factory=list)
    #: The channel and the indicator of each open alarm, which the caller keeps current.
    alarmed_indicators: list[tuple[str, str]] = field(default_factory=list)
    #: The last known speed, which stands in where a measurement has none.
    speed_index: int | None = None

    def evaluate(self, observation: Observation, criteria: Criteria) -> list[Check]:
        """Return every check that `observation` allows."""
        if observation.rpm:
            self.speed_index = get_speed_index(observation.rpm)
        checks = [_check_readability(observation)]
        for name, channel in observation.channels.items():
            findings = [item for item in observation.findings if item["channel"] == name]
            checks += self._check_channel(name, channel, findings, criteria)
        if observation.verdict and observation.verdict["status"] != "refused":
            checks.append(_check_verdict(observation.verdict, observation.correction))
            checks += self._check_novelty(observation.verdict, criteria)
        return checks

    def convert_indicators(self, name: str, channel: Mapping[str, Any]) -> Mapping[str, float]:
        """Return the indicators of a channel in the physical unit of its baseline."""
        source, target = channel["physical_unit"], self.physical_units.get(name)
        if source == target or (factor := get_conversion_factor(source, target)) is None:
            return channel["indicators"]
        return {
            key: value if key == VELOCITY or key in _DIMENSIONLESS else value * factor
            for key, value in channel["indicators"].items()
        }

    def _check_channel(
        self,
        name: str,
        channel: Mapping[str, Any],
        findings: Sequence[Mapping[str, Any]],
        criteria: Criteria,
    ) -> Iterator[Check]:
        state, has_run = channel["state"], name in self.running_channels
        if state in MEASURED_STATES:
            self._adopt_physical_unit(name, channel["physical_unit"])
        values = self.convert_indicators(name, channel)
        if state == "stopped" or (
            state == "noise-only" and has_run and self._is_idle(name, values)
        ):
            return
        if state not in MEASURED_STATES:
            # A channel that has never been usable, such as a temperature, is no faulty sensor.
            if state == "dead" or has_run:
                yield _make_sensor_check(name, f"Channel {name} is not usable: {channel['reason']}")
            if state == "unusable":  # The levels of a clipped signal are lower bounds.
                checks = [*self._check_limits(name, values, criteria)]
                if has_run:
                    checks += self._check_overall_levels(name, values, criteria, is_learning=False)
                yield from (item for item in checks if not has_run or max(item.evidence) > 0)
            return
        if state == "running" and not has_run:
            self.running_channels.append(name)
            if not any(finding["fault"] in BEARING_FAULTS for finding in findings):
                self.baselines.pop(name, None)  # The noise so far may have been a standstill.
        yield _make_sensor_check(name, None)
        yield from self._check_overall_levels(name, values, criteria)
        yield from self._check_findings(name, values, findings)
        yield from self._check_limits(name, values, criteria)

    def _is_idle(self, name: str, values: Mapping[str, float]) -> bool:
        """Return whether a channel is much quieter than its machine was when running."""
        baseline = self.baselines.get(name, {}).get("rms")
        return baseline is not None and values.get("rms", 0) < _IDLE_FRACTION * baseline.median

    def _adopt_physical_unit(self, name: str, physical_unit: str | None) -> None:
        """Record a channel's unit. One that measures another quantity starts a new baseline."""
        known = self.physical_units.get(name)
        if known is None:
            self.physical_units[name] = physical_unit
        elif physical_unit and get_conversion_factor(physical_unit, known) is None:
            self.physical_units[name] = physical_unit
            self.baselines.pop(name, None)

    def _make_check(self, channel: str, indicator: str, basis: str, value: float | None) -> Check:
        physical_unit = None if indicator in _DIMENSIONLESS else self.physical_units.get(channel)
        physical_unit = "mm/s" if indicator == VELOCITY else physical_unit
        return Check(channel, indicator, basis, value, physical_unit)

    def _compare_with_baseline(
        self,
        check: Check,
        *,
        min_warning: float = 0.0,
        min_alarm: float = 0.0,
        min_rise: float = 0.0,
        key: str = "",
        is_learning: bool = True,
    ) -> None:
        """Fill in the thresholds and the evidence of `check`, then learn from its value."""
        assert check.value is not None
        baselines = self.baselines.setdefault(check.channel, {})
        if (baseline := baselines.get(key or check.indicator)) is None:
            baseline = baselines[key or check.indicator] = Baseline(
                is_extrapolable=check.indicator != "novelty"
            )
        if reference := baseline.get_reference(self.speed_index):
            floor = max(min_warning, reference.level + min_rise)
            alarm = max(reference.alarm, min_alarm, floor * reference.alarm / reference.warning)
            check.baseline = reference.level
            _apply_thresholds(check, max(reference.warning, floor), alarm, reference.lower_fraction)
        # During an alarm, the level at a new speed is not a healthy one.
        is_alarmed = (check.channel, check.indicator) in self.alarmed_indicators
        if is_learning and not (is_alarmed and reference and reference.is_extrapolated):
            baseline.learn(check.value, self.speed_index)

    def _check_overall_levels(
        self,
        channel: str,
        values: Mapping[str, float],
        criteria: Criteria,
        is_learning: bool = True,
    ) -> Iterator[Check]:
        boundaries = ZONE_BOUNDARIES_MM_S[criteria.machine_class or _DEFAULT_MACHINE_CLASS]
        for indicator in _OVERALL_LEVELS:
            if indicator not in values:
                continue
            check = self._make_check(channel, indicator, "baseline", values[indicator])
            # Below zone C, a velocity is acceptable in the long term: its rise can only warn.
            zone_c = boundaries[1] if indicator == VELOCITY else 0.0
            self._compare_with_baseline(
                check,
                min_rise=_SIGNIFICANT_VELOCITY_FRACTION * zone_c,
                min_alarm=zone_c,
                is_learning=is_learning,
            )
            yield check
        if criteria.machine_class and VELOCITY in values:
            check = self._make_check(channel, VELOCITY, "iso", values[VELOCITY])
            yield _apply_thresholds(check, boundaries[1], boundaries[2])

    def _check_findings(
        self, channel: str, values: Mapping[str, float], findings: Sequence[Mapping[str, Any]]
    ) -> Iterator[Check]:
        """Check each fault. Growth without a finding is no evidence, but it keeps an alarm open."""
        by_fault = {finding["fault"]: finding for finding in reversed(findings)}
        for fault in FAULTS:
            finding, indicator = by_fault.get(fault), _FAULT_INDICATORS.get(fault, fault)
            check = self._make_check(channel, indicator, "finding", values.get(indicator))
            if check.value is None and finding:
                check.value, check.physical_unit = finding["amplitude"], finding["amplitude_unit"]
            if check.value is not None:
                key = indicator if indicator in values else f"{fault} in {check.physical_unit}"
                self._compare_with_baseline(check, key=key)
            if finding:
                _apply_finding(check, finding)
            elif check.baseline is not None:
                warning, alarm = (min(item, Evidence.INCONCLUSIVE) for item in check.evidence)
                check.evidence = (warning, alarm)
            elif check.value is not None or fault not in _FAULT_INDICATORS:
                check.evidence = (Evidence.BELOW, Evidence.BELOW)
            else:
                continue  # Without a speed or the geometry, the fault could not be looked for.
            yield check

    def _check_limits(
        self, channel: str, values: Mapping[str, float], criteria: Criteria
    ) -> Iterator[Check]:
        limits = [limit for limit in criteria.limits if limit.channel is None]
        limits += [limit for limit in criteria.limits if limit.matches_channel(channel)]
        for indicator, limit in {limit.indicator: limit for limit in limits}.items():
            if indicator in values:
                check = self._make_check(channel, indicator, "limit", values[indicator])
                yield _apply_thresholds(check, limit.warning, limit.alarm)

    def _check_novelty(self, verdict: Mapping[str, Any], criteria: Criteria) -> Iterator[Check]:
        if (novelty := verdict["novelty"]) is None:
            return
        check = self._make_check("", "novelty", "baseline", novelty)
        # Up to 1, the measurement is like the model's training data.
        key = f"novelty of {verdict['model_id']}"
        self._compare_with_baseline(check, min_warning=1.0, key=key)
        yield _restrict_to_warning(check)
        yield from self._check_limits("", {"novelty": novelty}, criteria)


def _grade_value(value: float, threshold: float | None, lower_fraction: float) -> Evidence:
    if threshold is None or value < HYSTERESIS_FRACTION * threshold * lower_fraction:
        return Evidence.BELOW
    if value < threshold:
        return Evidence.INCONCLUSIVE
    return Evidence.ABOVE if value < LARGE_EXCEEDANCE_RATIO * threshold else Evidence.FAR_ABOVE


def _apply_thresholds(
    check: Check, warning: float | None, alarm: float | None, lower_fraction: float = 1.0
) -> Check:
    assert check.value is not None
    check.thresholds = (warning, alarm)
    check.evidence = (
        _grade_value(check.value, warning, lower_fraction),
        _grade_value(check.value, alarm, lower_fraction),
    )
    check.severity = check.value / (alarm or warning or math.inf)
    return check


def _restrict_to_warning(check: Check) -> Check:
    check.thresholds = (check.thresholds[0], None)
    check.evidence = (check.evidence[0], Evidence.BELOW)
    check.severity = min(check.severity, 1.0)
    return check


def _apply_finding(check: Check, finding: Mapping[str, Any]) -> None:
    """Combine the growth of a fault's amplitude, which `check` holds, with its finding.

    A confirmed finding warns by itself, and is an alarm if it has grown or is strong. A suspected
    one warns if it has grown.
    """
    is_confirmed = finding["confidence"] == "confirmed"
    check.fault = finding["fault"]
    subject = f"{finding['confidence'].title()} fault on channel {check.channel}"
    check.detail = f"{subject}: {finding['description']}"
    warning, alarm = check.evidence
    if is_confirmed:
        warning = max(warning, Evidence.ABOVE)
        if check.fault in BEARING_FAULTS:
            strength = 10 ** (((finding["level_db"] or 0) - STRONG_FINDING_DB) / 20)
            alarm = max(alarm, min(_grade_value(strength, 1.0, 1.0), Evidence.ABOVE))
            check.severity = max(check.severity, strength)
    else:
        alarm = min(alarm, Evidence.INCONCLUSIVE)
    check.evidence = (warning, alarm)


def _check_verdict(verdict: Mapping[str, Any], correction: str | None) -> Check:
    """Return the evidence of a model's decision. One that a user has overruled is none."""
    label = verdict["label"]
    is_overruled = correction is not None and normalize_label(correction) != normalize_label(label)
    evidence = {"fail": Evidence.ABOVE, "pass": Evidence.BELOW}.get(verdict["decision"])
    if is_overruled:
        evidence = Evidence.BELOW if evidence == Evidence.ABOVE else None
    evidence = evidence or Evidence.INCONCLUSIVE
    return Check(
        "",
        "verdict",
        "model",
        evidence=(evidence, evidence),
        severity=float(evidence == Evidence.ABOVE),
        fault=label,
        detail=f"The model's decision is 'fail', with the label {label!r}.",
    )


def _check_readability(observation: Observation) -> Check:
    """Return the check of a measurement that may have been refused as a whole."""
    status = observation.status or (observation.verdict or {}).get("status")
    is_refused = status == "refused" and not observation.channels
    problem = f"The measurement is not usable: {observation.reason}" if is_refused else None
    return _make_sensor_check("", problem)


def _make_sensor_check(channel: str, problem: str | None) -> Check:
    evidence = (Evidence.ABOVE if problem else Evidence.BELOW, Evidence.BELOW)
    detail = f"{problem.rstrip('.')}." if problem else ""
    return Check(channel, "sensor", "sensor", evidence=evidence, detail=detail)
