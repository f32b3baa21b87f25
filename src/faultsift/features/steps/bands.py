"""Frequency-band features, which require neither shaft speed nor geometry."""

import math
from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from faultsift.data import Floats
from faultsift.data.units import parse_physical_unit
from faultsift.features.steps.base import Step, StepContext, check_window_length
from faultsift.signal.envelope_analysis import to_evidence
from faultsift.signal.spectra import to_decibels
from faultsift.signal.window_spectra import WindowBatch

#: The shaft frequency that is assumed for the demodulation bandwidths when the speed is unknown.
_NOMINAL_SHAFT_HZ = 40.0
_MODULATION_FREQUENCIES_HZ = tuple(10 * 1.1**index for index in range(36))
_VELOCITY_BAND_HZ = (10.0, 1000.0)


class BandSpectrum(Step):
    """The spectral shape: the level of each band in dB, relative to the mean of all bands.

    Band edges are spaced quadratically from 0 to the Nyquist frequency.
    """

    kind: Literal["band-spectrum"] = "band-spectrum"
    version: ClassVar[int] = 2
    is_cacheable: ClassVar[bool] = True
    is_gain_invariant: ClassVar[bool] = True
    measures_resonances: ClassVar[bool] = True
    bands: int = Field(24, ge=2, le=256)

    def get_feature_names(self) -> list[str]:
        edges = pairwise(100 * self._compute_band_edges())
        return [f"level at {low:.3g}% to {high:.3g}% of the bandwidth (dB)" for low, high in edges]

    def describe_features(self, context: StepContext) -> list[str]:
        edges_hz = pairwise(self._compute_band_edges() * context.rate_hz / 2)
        return [f"relative level at {low:.0f} to {high:.0f} Hz (dB)" for low, high in edges_hz]

    def check_applicability(self, context: StepContext, n_samples: int) -> str | None:
        return check_window_length(f"a spectrum of {self.bands} bands", 4 * self.bands, n_samples)

    def compute(self, batch: WindowBatch, context: StepContext) -> Floats:
        power = batch.spectra.power
        # Bin 0 is the mean. A low band that is narrower than one bin takes the next unused bin.
        edges = np.rint(self._compute_band_edges() * power.shape[1]).astype(np.intp)
        edges = np.maximum(edges, np.arange(1, self.bands + 2))
        means = np.add.reduceat(power, edges[:-1], axis=1) / np.diff(edges)
        # Without the offset, a band that contains only rounding noise varies by tens of dB.
        levels = to_decibels(means + 1e-10 * means.max(axis=1, keepdims=True))
        return levels - levels.mean(axis=1, keepdims=True)

    def _compute_band_edges(self) -> Floats:
        return np.linspace(0, 1, self.bands + 1) ** 2


class Modulation(Step):
    """Envelope-spectrum evidence by frequency in Hz, and impulsiveness, for unknown speeds."""

    kind: Literal["modulation"] = "modulation"
    version: ClassVar[int] = 3
    is_cacheable: ClassVar[bool] = True
    is_fallback: ClassVar[bool] = True
    is_gain_invariant: ClassVar[bool] = True
    is_rate_invariant: ClassVar[bool] = True

    def get_feature_names(self) -> list[str]:
        return [
            *(f"evidence of a rhythm near {hz:.0f} Hz" for hz in _MODULATION_FREQUENCIES_HZ),
            "evidence of the clearest rhythm",
            "impulsiveness of the typical band",
            "impulsiveness of the most impulsive band",
        ]

    def check_applicability(self, context: StepContext, n_samples: int) -> str | None:
        purpose = "modulation frequencies of 10 to 280 Hz"
        return _check_rate_and_duration(purpose, 1000, 0.15, context, n_samples)

    def compute(self, batch: WindowBatch, context: StepContext) -> Floats:
        bins_per_order = batch.spectra.hz_to_bins(_NOMINAL_SHAFT_HZ, context.rate_hz)
        envelope = batch.spectra.get_envelope_spectra(bins_per_order, 24.0)
        orders = [hz / _NOMINAL_SHAFT_HZ for hz in _MODULATION_FREQUENCIES_HZ]
        evidence = to_evidence(envelope.measure_harmonics(orders))
        impulsiveness = np.log(envelope.kurtosis / 2)
        summary = evidence.max(axis=1), np.median(impulsiveness, axis=1), impulsiveness.max(axis=1)
        return np.column_stack([evidence, *summary])


class Velocity(Step):
    """The RMS velocity from 10 to 1000 Hz in mm/s, from an acceleration or a velocity."""

    kind: Literal["velocity"] = "velocity"
    is_cacheable: ClassVar[bool] = True
    is_rate_invariant: ClassVar[bool] = True

    def get_feature_names(self) -> list[str]:
        return ["velocity RMS (mm/s)"]

    def check_applicability(self, context: StepContext, n_samples: int) -> str | None:
        if _parse_motion_unit(context.physical_unit) is None:
            description = (
                f"is {context.physical_unit!r}" if context.physical_unit else "is not known"
            )
            return f"The channel's unit {description}. Velocity needs one such as g, m/s^2 or mm/s."
        return _check_rate_and_duration(
            "velocity from 10 to 1000 Hz", 2000, 0.25, context, n_samples
        )

    def compute(self, batch: WindowBatch, context: StepContext) -> Floats:
        spectra, motion = batch.spectra, _parse_motion_unit(context.physical_unit)
        assert motion
        millimetres, n_integrations = motion
        low, high = (spectra.hz_to_bins(hz, context.rate_hz) for hz in _VELOCITY_BAND_HZ)
        bins = np.arange(math.ceil(low), min(math.floor(high) + 1, spectra.power.shape[1]))
        angular_frequencies = 2 * np.pi * bins * context.rate_hz / spectra.n_samples
        power = (spectra.power[:, bins] / angular_frequencies ** (2 * n_integrations)).sum(axis=1)
        return millimetres * spectra.scales * np.sqrt(2 * power / spectra.n_samples)[:, None]


def _parse_motion_unit(text: str | None) -> tuple[float, int] | None:
    """Return the millimetres per unit, and the number of integrations that give a velocity."""
    unit = parse_physical_unit(text)
    if unit is None or not unit.derivative_order:
        return None
    return 1000 * unit.scale, unit.derivative_order - 1


def _check_rate_and_duration(
    purpose: str, min_rate_hz: float, seconds: float, context: StepContext, n_samples: int
) -> str | None:
    if context.rate_hz < min_rate_hz:
        return (
            f"A rate of {context.rate_hz:g} Hz is too low for {purpose}. "
            f"Record at {min_rate_hz:g} Hz or more."
        )
    return check_window_length(purpose, math.ceil(seconds * context.rate_hz), n_samples)
