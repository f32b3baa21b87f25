"""Steps for time-domain statistics and wavelet packet energies."""

from typing import ClassVar, Literal

from pydantic import Field, field_validator

from faultsift.data import Floats
from faultsift.features.steps.base import Step, StepContext, check_window_length
from faultsift.signal.window_spectra import WindowBatch


class Statistics(Step):
    """The nine statistics of `faultsift.signal.time_statistics`."""

    kind: Literal["statistics"] = "statistics"
    is_cacheable: ClassVar[bool] = True

    def get_feature_names(self) -> list[str]:
        return [
            "mean",
            "root amplitude",
            "variance",
            "RMS",
            "standard deviation",
            "crest factor",
            "pulse factor",
            "margin factor",
            "kurtosis",
        ]

    def check_applicability(self, context: StepContext, n_samples: int) -> str | None:
        return check_window_length("time statistics", 2, n_samples)

    def compute(self, batch: WindowBatch, context: StepContext) -> Floats:
        from faultsift.signal.statistics import time_statistics

        return time_statistics(batch.samples)


class PacketEnergies(Step):
    """The percentage of energy in each of ``2**levels`` equal bands, lowest first."""

    kind: Literal["packet-energies"] = "packet-energies"
    is_cacheable: ClassVar[bool] = True
    is_gain_invariant: ClassVar[bool] = True
    wavelet: str = "db3"
    levels: int = Field(3, ge=1, le=10)

    @field_validator("wavelet")
    @classmethod
    def _check_wavelet(cls, wavelet: str) -> str:
        from faultsift.signal.wavelets import get_wavelet_filters

        get_wavelet_filters(wavelet)
        return wavelet

    def get_feature_names(self) -> list[str]:
        n_bands = 2**self.levels
        return [f"energy share of band {band + 1} of {n_bands}" for band in range(n_bands)]

    def describe_features(self, context: StepContext) -> list[str]:
        width_hz = context.rate_hz / 2 ** (self.levels + 1)
        return [
            f"energy at {band * width_hz:.0f} to {(band + 1) * width_hz:.0f} Hz (%)"
            for band in range(2**self.levels)
        ]

    def check_applicability(self, context: StepContext, n_samples: int) -> str | None:
        return check_window_length(f"{2**self.levels} wavelet bands", 2**self.levels, n_samples)

    def compute(self, batch: WindowBatch, context: StepContext) -> Floats:
        from faultsift.signal.packets import packet_energies

        return packet_energies(batch.samples, self.wavelet, self.levels)
