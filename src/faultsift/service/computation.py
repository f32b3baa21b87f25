"""The part of processing that needs no server state, and so can run in a worker process."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from faultsift.analysis import Analysis, analyze_recording
from faultsift.data import Recording
from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.diagnoser.verdict import Verdict
from faultsift.errors import InputError, MissingExtraError, UnusableSignalError
from faultsift.fleet.facts import apply_facts
from faultsift.fleet.measurement import Measurement, analyze_all_channels
from faultsift.io.inputs import RecordingSource
from faultsift.service.facts import RecordingFacts, serialize_time


@dataclass(frozen=True)
class Processed:
    """The outcome for one recording or row."""

    #: Without spectra.
    analysis: Analysis | None
    verdict: Verdict | None
    #: What the fleet database stores. ``None`` if the file could not be read.
    measurement: Measurement | None = None
    #: The facts with which the file can be read again.
    facts: RecordingFacts | None = None
    error: Exception | None = None


@dataclass(frozen=True)
class Computation:
    """The picklable settings of a `Processor`, which describes them."""

    model: Diagnoser | None
    default_time: datetime | float
    keep: bool
    always_analyze: bool
    remove_server_paths: Callable[[object], str]

    def process_rows(self, verdicts: Sequence[Verdict], unit: str | None) -> list[Processed]:
        """Return the `verdicts` of table rows. `unit` applies to those that have none."""
        items = []
        for verdict in verdicts:
            verdict = self._sanitize(replace(verdict, unit=verdict.unit or unit))
            measurement = self._measure(None, verdict, None)
            items.append(Processed(None, verdict, measurement))
        return items

    def make_refusal(self, source: RecordingSource, reason: str) -> Processed:
        """Return the outcome for a file that could not be read."""
        reason = self.remove_server_paths(reason)
        fields: dict[str, Any] = {"unit": source.unit, "time": source.time}
        if self.model:
            return Processed(None, self.model.make_refusal(source.name, reason, **fields))
        return Processed(
            Analysis(file=source.name, status="refused", reason=reason, **fields), None
        )

    def process_source(self, source: RecordingSource, unit_facts: Mapping[str, Any]) -> Processed:
        """Return the outcome for `source`, which is a refusal if it cannot be read."""
        try:
            return self._process(source, unit_facts)
        except (InputError, MissingExtraError) as error:
            refusal = self.make_refusal(source, str(error))
            return replace(refusal, error=None if isinstance(error, UnusableSignalError) else error)

    def _process(self, source: RecordingSource, unit_facts: Mapping[str, Any]) -> Processed:
        original_recording = source if isinstance(source, Recording) else source.read()
        recording = apply_facts(original_recording, unit_facts)
        is_monitored = self.keep and bool(recording.unit)
        verdict = analysis = unit_analysis = None
        if self.model:
            verdict = self._sanitize(self.model.diagnose(recording, spectra=is_monitored))
            analysis = verdict.analysis
        if is_monitored:
            unit_analysis = analyze_all_channels(recording, verdict, self.model)
        if analysis is None and (not self.model or is_monitored or self.always_analyze):
            analysis = unit_analysis or analyze_recording(recording)
        verdict = verdict and replace(verdict, analysis=None)
        measurement = self._measure(unit_analysis or analysis, verdict, original_recording)
        if analysis and is_monitored:
            channels = tuple(replace(channel, spectra=None) for channel in analysis.channels)
            analysis = replace(analysis, channels=channels)
        facts = None
        if not isinstance(source, Recording):
            # The plots must use the fault orders that the model assumed.
            orders = recording.orders or getattr(self.model and self.model.layout, "orders", None)
            recording = replace(recording, orders=orders)
            facts = RecordingFacts.from_source(source).merge(_extract_facts(recording, source))
        return Processed(analysis, verdict, measurement, facts)

    def _measure(
        self, analysis: Analysis | None, verdict: Verdict | None, recording: Recording | None
    ) -> Measurement | None:
        if not self.keep:
            return None
        return Measurement.from_results(analysis, verdict, recording, time=self.default_time)

    def _sanitize(self, verdict: Verdict) -> Verdict:
        reason = self.remove_server_paths(verdict.reason)
        return verdict if reason == verdict.reason else replace(verdict, reason=reason)


def remove_matches(pattern: re.Pattern[str], text: object) -> str:
    """Return `text` without the matches of `pattern`, and encodable as UTF-8."""
    return pattern.sub("", str(text)).encode(errors="replace").decode()


def _extract_facts(recording: Recording, source: RecordingSource) -> RecordingFacts:
    """Return the facts of `recording` that may have come from a form field or from its unit."""
    signals = [channel for channel in recording.channels if channel.name != recording.tacho]
    rates, units = (
        {getattr(channel, name) for channel in signals} for name in ("rate_hz", "physical_unit")
    )
    typed_bearing = None if isinstance(source, Recording) else source.options.bearing
    values = {
        "time": serialize_time(recording.time),
        "rpm": recording.rpm,
        "bearing": typed_bearing or (recording.orders and str(recording.orders)),
        "machine_class": recording.machine_class,
        "tacho": recording.tacho,
        "pulses_per_revolution": recording.tacho and recording.pulses_per_revolution,
        "rate": rates.pop() if len(rates) == 1 else None,
        "physical_unit": units.pop() if len(units) == 1 else None,
    }
    return RecordingFacts.model_validate(
        {name: value for name, value in values.items() if value is not None}
    )
