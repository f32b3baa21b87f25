"""`Measurement`: the results for one recording or table row, in the form that is stored."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from faultsift.data import Recording
from faultsift.errors import InputError
from faultsift.fleet.facts import apply_facts, extract_facts
from faultsift.fleet.spectra import StoredSpectrum, compress_spectra
from faultsift.fleet.text import get_unit_key, sanitize_document
from faultsift.fleet.times import TimeValue

if TYPE_CHECKING:
    from faultsift.analysis.results import Analysis, Finding
    from faultsift.diagnoser.diagnoser import Diagnoser
    from faultsift.diagnoser.verdict import Verdict

#: A recording is identified by its length and this many samples at its start, middle and end.
_DIGEST_SAMPLE_COUNT = 16_384


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """Plain values only, so that many can be held in memory or sent between processes."""

    file: str
    unit: str | None
    time: TimeValue | None
    #: Equal for equal content. With the unit and the time, it identifies a duplicate.
    content_id: str
    row: int | None = None
    #: That of the analysis, or ``None`` without one.
    status: str | None = None
    reason: str = ""
    rpm: float | None = None
    velocity_rms_mm_s: float | None = None
    iso_zone: str | None = None
    channels: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    findings: tuple[Mapping[str, Any], ...] = ()
    verdict: Mapping[str, Any] | None = None
    spectra: tuple[StoredSpectrum, ...] = field(default=(), repr=False)
    #: What was stated about the unit with this recording.
    facts: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_refused(self) -> bool:
        """Whether neither the analysis nor the model could use it."""
        statuses = (self.status, self.verdict and self.verdict["status"])
        return all(status in (None, "refused") for status in statuses)

    @classmethod
    def from_results(
        cls,
        analysis: Analysis | None = None,
        verdict: Verdict | None = None,
        recording: Recording | None = None,
        *,
        unit: str | None = None,
        time: object = None,
    ) -> Self:
        """Combine an analysis, a verdict or both. `unit` and `time` apply where they have none."""
        result = analysis or verdict
        if result is None:
            raise InputError("A measurement needs an analysis or a verdict, and both are None.")

        def find_value(name: str, default: object) -> Any:
            values = (getattr(source, name, None) for source in (recording, analysis, verdict))
            return next((value for value in values if value not in (None, "")), default)

        time, row = find_value("time", time), verdict.row if verdict else None
        fields = {
            "file": result.file,
            "unit": find_value("unit", unit),
            "content_id": compute_digest(recording)
            if recording
            else f"{PurePath(result.file).name}:{row}",
            "row": row,
            "reason": result.reason,
            "verdict": verdict and verdict.to_dict(),
            "facts": extract_facts(recording) if recording else {},
            **(_convert_analysis(analysis) if analysis else {}),
        }
        channels = analysis.channels if analysis else ()
        return cls(
            **sanitize_document(fields),
            time=None if time is None else TimeValue.parse(time),
            spectra=tuple(item for channel in channels for item in compress_spectra(channel)),
        )


def measure_recording(
    recording: Recording,
    facts: Mapping[str, Any],
    verdict: Verdict | None = None,
    *,
    model: Diagnoser | None = None,
    unit: str | None = None,
    time: object = None,
) -> Measurement:
    """Analyse `recording`, with its unit's `facts` where it has none of its own.

    If `model` gave `verdict` with those facts and kept the spectra, its analysis may be reused.
    """
    analysis = analyze_all_channels(apply_facts(recording, facts), verdict, model)
    return Measurement.from_results(analysis, verdict, recording, unit=unit, time=time)


def analyze_all_channels(
    recording: Recording, verdict: Verdict | None, model: Diagnoser | None
) -> Analysis:
    """Return the analysis of `recording` with spectra, which must not depend on any model.

    The analysis behind the `verdict` of `model` is reused unless it may differ: a model can omit
    channels or the start, assume the speed or the bearing of its training, and add the findings
    of a part of the recording.
    """
    from faultsift.analysis import analyze_recording

    signals = [channel for channel in recording.channels if channel.name != recording.tacho]
    if (
        model
        and verdict
        and (analysis := verdict.analysis)
        and (recording.rpm or recording.tacho)
        and (recording.orders or not getattr(model.layout, "orders", None))
        and not getattr(model.layout, "skip_seconds", None)
        and all(channel.rate_hz for channel in signals)
        and [item.name for item in analysis.channels] == [item.name for item in signals]
        and all(item.spectra for item in analysis.channels)
        and not any(map(analysis.format_span, analysis.findings))
    ):
        return analysis
    return analyze_recording(recording, spectra=True)


def compute_key(unit: str | None, time: TimeValue, content_id: str) -> str:
    """Return the key that duplicates of a measurement share."""
    identity = f"{'' if unit is None else get_unit_key(unit)}\0{time.number!r}\0{content_id}"
    return hashlib.sha256(identity.encode()).hexdigest()[:32]


def compute_digest(recording: Recording) -> str:
    """Return a hash of the samples, which does not depend on the file's name or location."""
    digest = hashlib.sha256()
    for channel in recording.channels:
        length = len(channel.samples)
        digest.update(f"{length};".encode())
        for start in sorted({0, length // 2, max(length - _DIGEST_SAMPLE_COUNT, 0)}):
            excerpt = channel.samples[start : start + _DIGEST_SAMPLE_COUNT]
            digest.update(np.asarray(excerpt, "<f8").tobytes())
    return digest.hexdigest()


def _convert_analysis(analysis: Analysis) -> dict[str, Any]:
    return {
        "status": analysis.status,
        "rpm": analysis.speed and analysis.speed.rpm,
        "velocity_rms_mm_s": analysis.velocity_rms_mm_s,
        "iso_zone": analysis.iso_zone,
        "channels": {
            channel.name: {
                "state": channel.state,
                "reason": channel.reason,
                "physical_unit": channel.physical_unit,
                "indicators": {
                    name: float(f"{value:.6g}")
                    for name, value in channel.indicators.items()
                    if math.isfinite(value)
                },
            }
            for channel in analysis.channels
        },
        "findings": tuple(map(_convert_finding, analysis.findings)),
    }


def _convert_finding(finding: Finding) -> dict[str, Any]:
    document = finding.to_dict()
    names = ("fault", "confidence", "channel", "frequency_hz", "level_db", "amplitude")
    columns = {name: document[name] for name in (*names, "amplitude_unit", "description")}
    return columns | {"shaft_order": document["order"]}
