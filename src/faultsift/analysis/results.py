"""The result types of an analysis."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from faultsift.data import Floats
from faultsift.data.speed import SpeedProfile

if TYPE_CHECKING:
    from faultsift.signal.kurtogram import Kurtogram

type Status = Literal["normal", "suspected", "fault", "refused"]
type Confidence = Literal["suspected", "confirmed"]
type ChannelState = Literal["running", "stopped", "noise-only", "mains-hum", "dead", "unusable"]
type Band = tuple[float, float]

BEARING_FAULTS = ("outer-race", "inner-race", "rolling-element", "cage", "bearing")
FAULTS = (*BEARING_FAULTS, "imbalance", "misalignment", "looseness", "gear", "electrical")


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One fault on one channel, with the measurements that show it."""

    #: One of `FAULTS`.
    fault: str
    confidence: Confidence
    channel: str
    frequency_hz: float
    #: `frequency_hz` as a multiple of the shaft speed, or ``None`` without a speed.
    order: float | None
    #: Over the noise floor. It measures how clear the evidence is, not how large the defect is.
    level_db: float
    #: The peak amplitude at `frequency_hz`, or the RMS velocity if the unit is mm/s RMS.
    amplitude: float
    amplitude_unit: str | None
    #: The span of the recording in which the fault shows.
    start_s: float
    end_s: float
    description: str
    #: The spectrum that shows the finding.
    spectrum: Literal["envelope", "spectrum"]
    #: The demodulated band of an envelope spectrum.
    band_hz: Band | None = None
    harmonics_hz: tuple[float, ...] = ()
    sidebands_hz: tuple[float, ...] = ()

    @property
    def is_confirmed(self) -> bool:
        return self.confidence == "confirmed"

    def to_dict(self) -> dict[str, Any]:
        """Return the finding as JSON-compatible values."""
        return _convert_fields(self)


@dataclass(frozen=True)
class SkippedCheck:
    """A check that could not be made, and what it needs."""

    check: str
    reason: str


@dataclass(frozen=True, eq=False)
class Curve:
    """Values to plot. `unit` is that of `y`."""

    x: NDArray[np.floating]
    y: Floats
    unit: str | None


@dataclass(frozen=True, eq=False)
class OrderMap:
    """Spectra of successive frames in dB, of shape (len(orders), len(times_s))."""

    times_s: Floats
    orders: Floats
    levels_db: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class ChannelSpectra:
    """What the plots of a channel show, for the segment with its most severe finding.

    Where the speed varies, frequencies are those at the segment's mean speed `rpm`.
    """

    start_s: float
    end_s: float
    rpm: float | None
    waveform: Curve
    #: Every sample of a few revolutions, in which single impacts can be seen.
    waveform_detail: Curve
    #: Velocity where the channel's unit converts to it, and otherwise the recorded quantity.
    spectrum: Curve
    #: Levels over the noise floor, by demodulated band.
    envelopes: Mapping[Band, Curve]
    #: Where each known fault would show.
    fault_frequencies_hz: Mapping[str, float]
    kurtogram: Kurtogram
    #: Of the envelope, where the speed varies.
    order_map: OrderMap | None

    def to_dict(self) -> dict[str, Any]:
        """Return the spectra as JSON-compatible values, with `envelopes` as a list."""
        envelopes = [
            {"band_hz": _convert_value(band_hz), **_convert_fields(curve)}
            for band_hz, curve in self.envelopes.items()
        ]
        return {**_convert_fields(self, "envelopes"), "envelopes": envelopes}


@dataclass(frozen=True, kw_only=True)
class ChannelAnalysis:
    """The state and overall levels of one channel. Levels exclude the mean value."""

    name: str
    physical_unit: str | None
    state: ChannelState
    #: Why the state is not ``running``.
    reason: str | None = None
    rms: float | None = None
    peak: float | None = None
    crest_factor: float | None = None
    #: 3 for Gaussian noise.
    kurtosis: float | None = None
    velocity_rms_mm_s: float | None = None
    iso_zone: str | None = None
    #: RMS in octave bands, under keys such as ``"500-1000 Hz"``.
    band_rms: Mapping[str, float] = field(default_factory=dict)
    #: Peak amplitude at each known fault order, whether or not it is a finding.
    amplitudes: Mapping[str, float] = field(default_factory=dict)
    spectra: ChannelSpectra | None = None

    @property
    def indicators(self) -> dict[str, float]:
        """Every known level and amplitude under a stable key, for trends."""
        names = ("rms", "peak", "crest_factor", "kurtosis", "velocity_rms_mm_s")
        levels = {name: value for name in names if (value := getattr(self, name)) is not None}
        return {**levels, **self.band_rms, **self.amplitudes}

    def to_dict(self) -> dict[str, Any]:
        """Return all but `spectra` as JSON-compatible values."""
        return _convert_fields(self, "spectra")


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """What one recording shows about its machine."""

    file: str
    unit: str | None = None
    time: datetime | float | None = None
    status: Status
    reason: str
    #: ``None`` if the speed is neither stated nor measurable.
    speed: SpeedProfile | None = None
    #: Most severe first.
    findings: tuple[Finding, ...] = ()
    #: Of the channel with the highest velocity.
    velocity_rms_mm_s: float | None = None
    iso_zone: str | None = None
    skipped_checks: tuple[SkippedCheck, ...] = ()
    duration_s: float = 0.0
    channels: tuple[ChannelAnalysis, ...] = ()
    #: Defects of the file, such as truncation.
    warnings: tuple[str, ...] = ()

    @property
    def is_running(self) -> bool:
        return any(channel.state == "running" for channel in self.channels)

    def format_span(self, finding: Finding) -> str:
        """Return a phrase for the span of a finding, or nothing if it shows throughout."""
        is_partial = finding.start_s > 0 or finding.end_s < self.duration_s
        return f", from {finding.start_s:.1f} to {finding.end_s:.1f} s" if is_partial else ""

    def get_indicators(self) -> dict[str, float]:
        """Return the channels' indicators under keys such as ``"x/rms"``, and ``rpm`` if known."""
        indicators = {
            f"{channel.name}/{name}": value
            for channel in self.channels
            for name, value in channel.indicators.items()
        }
        return indicators | ({"rpm": self.speed.rpm} if self.speed else {})

    def to_dict(self) -> dict[str, Any]:
        """Return the analysis as JSON-compatible values, without spectra."""
        no_speed = dict.fromkeys(("rpm", "min_rpm", "max_rpm"))
        speed = _convert_value(self.speed) or {**no_speed, "source": "unknown", "confirmed": False}
        time = self.time.isoformat() if isinstance(self.time, datetime) else self.time
        return {**_convert_fields(self), "speed": speed, "time": time}


def _convert_fields(instance: Any, *excluded: str) -> dict[str, Any]:
    names = [item.name for item in fields(instance) if item.name not in excluded]
    return {name: _convert_value(getattr(instance, name)) for name in names}


def _convert_value(value: Any) -> Any:
    """Return `value` as JSON-compatible values, with 6 significant digits."""
    if isinstance(value, float):
        return float(f"{value:.6g}")
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, tuple | list):
        return [_convert_value(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _convert_value(item) for key, item in value.items()}
    if hasattr(value, "to_dict"):
        return value.to_dict()
    return _convert_fields(value) if is_dataclass(value) else value
