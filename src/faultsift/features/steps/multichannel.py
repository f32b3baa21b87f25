"""Steps that relate the channels of a recording to each other."""

from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from faultsift.data import Floats
from faultsift.features.steps.base import Step, StepContext, check_window_length
from faultsift.signal import three_phase
from faultsift.signal.shapes import fill_missing_samples
from faultsift.signal.window_spectra import WindowBatch

_MAX_NEIGHBORS = 8


class Correlations(Step):
    """A channel's correlation with each of the following channels, and its level relative to them.

    The order is cyclic, so half of the channels cover every pair. A constant channel gives NaN.
    """

    kind: Literal["correlations"] = "correlations"
    is_cacheable: ClassVar[bool] = True
    is_supplementary: ClassVar[bool] = True
    is_multichannel: ClassVar[bool] = True
    is_gain_invariant: ClassVar[bool] = True
    accepts_process_signals: ClassVar[bool] = True
    #: The number of following channels. 0 means half of the channels, at most 8.
    neighbors: int = Field(0, ge=0, le=256)

    @property
    def offsets(self) -> range:
        return range(1, max(self.neighbors, 1) + 1)

    def resolve_parameters(self, n_samples: int, n_channels: int) -> Self:
        neighbors = self.neighbors or min(n_channels // 2, _MAX_NEIGHBORS)
        return self.model_copy(update={"neighbors": neighbors})

    def check_channel_count(self, n_channels: int) -> str | None:
        return None if n_channels > 1 else "Correlations need 2 or more channels of one rate."

    def get_feature_names(self) -> list[str]:
        return [
            name
            for offset in self.offsets
            for name in (
                f"correlation with channel +{offset}",
                f"level relative to channel +{offset} (dB)",
            )
        ]

    def compute(self, batch: WindowBatch, context: StepContext) -> Floats:
        windows = fill_missing_samples(batch.samples)
        centred = windows - windows.mean(axis=1, keepdims=True)
        centred = centred.reshape(-1, batch.n_channels, windows.shape[1])
        products, channels = centred @ centred.transpose(0, 2, 1), np.arange(batch.n_channels)
        norms = np.sqrt(products[:, channels, channels])
        norms[norms <= 1e-10 * np.abs(windows[:, 0]).reshape(norms.shape)] = np.nan
        columns = []
        for offset in self.offsets:
            others = (channels + offset) % batch.n_channels
            columns.append(products[:, channels, others] / norms / norms[:, others])
            columns.append(20 * np.log10(norms / norms[:, others]))
        return np.stack(columns, axis=2).reshape(len(windows), -1)


class ThreePhase(Step):
    """Symmetrical components, and harmonics and sidebands of the line frequency.

    Each three consecutive channels form one system. Other signals, such as three axes, give NaN.
    """

    kind: Literal["three-phase"] = "three-phase"
    is_cacheable: ClassVar[bool] = True
    is_supplementary: ClassVar[bool] = True
    is_multichannel: ClassVar[bool] = True
    is_gain_invariant: ClassVar[bool] = True
    is_machine_invariant: ClassVar[bool] = True

    def check_channel_count(self, n_channels: int) -> str | None:
        if n_channels % 3:
            return f"Three-phase features need a multiple of 3 channels, got {n_channels}."
        return None

    def check_applicability(self, context: StepContext, n_samples: int) -> str | None:
        return check_window_length("three-phase features", 64, n_samples)

    def get_feature_names(self) -> list[str]:
        return [
            *(
                f"{sequence}-sequence ratio, {part} part"
                for sequence in ("negative", "zero")
                for part in ("real", "imaginary")
            ),
            "negative-sequence ratio",
            *(f"line harmonic {harmonic} (dB)" for harmonic in three_phase.HARMONICS),
            *(
                f"sideband {low:.0%} to {high:.0%} {side} the line frequency (dB)"
                for low, high in three_phase.SIDEBAND_RANGES
                for side in ("below", "above")
            ),
        ]

    def compute(self, batch: WindowBatch, context: StepContext) -> Floats:
        n_rows, n_samples = batch.samples.shape
        phases = batch.samples.reshape(-1, 3, n_samples)
        return three_phase.compute_three_phase_features(phases).reshape(n_rows, -1)
