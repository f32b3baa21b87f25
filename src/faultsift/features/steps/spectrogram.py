"""Steps for sounds and other non-stationary broadband signals."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from faultsift.data import FeatureTable, Floats
from faultsift.evaluation.aggregation import aggregate_scores
from faultsift.features.steps.base import Step, StepContext, check_window_length
from faultsift.signal.mel import compute_log_mel, compute_mel_edges
from faultsift.signal.window_spectra import WindowBatch


class MelStep(Step):
    """The mean, standard deviation and peak of each band of a log-mel spectrogram, in dB."""

    is_cacheable: ClassVar[bool] = True
    is_supplementary: ClassVar[bool] = True
    bands: int = Field(48, ge=2, le=256)

    @property
    def frame_size(self) -> int:
        """The smallest power of two that gives four frequency bins per band."""
        return 1 << (8 * self.bands - 1).bit_length()

    def get_feature_names(self) -> list[str]:
        return self._name_columns(
            [f"of mel band {band + 1} of {self.bands}" for band in range(self.bands)]
        )

    def describe_features(self, context: StepContext) -> list[str]:
        edges = compute_mel_edges(context.rate_hz, self.bands, self.frame_size).tolist()
        ranges = zip(edges, edges[2:], strict=False)
        return self._name_columns([f"at {low:.0f} to {high:.0f} Hz" for low, high in ranges])

    def _name_columns(self, band_names: list[str]) -> list[str]:
        suffix = " over the recording" if self.is_pooled else ""
        return [
            f"{statistic} {band_name}{suffix} (dB)"
            for statistic in ("level", "standard deviation", "peak")
            for band_name in band_names
        ]

    def check_applicability(self, context: StepContext, n_samples: int) -> str | None:
        return check_window_length(f"{self.bands} mel bands", self.frame_size, n_samples)

    def compute(self, batch: WindowBatch, context: StepContext) -> Floats:
        if (key := ("mel", self.bands)) not in batch.shared:
            levels = compute_log_mel(batch.samples, context.rate_hz, self.bands, self.frame_size)
            statistics = levels.mean(axis=1), levels.std(axis=1), levels.max(axis=1)
            batch.shared[key] = np.hstack(statistics)
        return batch.shared[key]


class MelBands(MelStep):
    """Log-mel statistics of each window."""

    kind: Literal["mel-bands"] = "mel-bands"


class RecordingMelBands(MelStep):
    """Log-mel statistics of the whole recording, repeated in each of its windows."""

    kind: Literal["recording-mel-bands"] = "recording-mel-bands"
    is_pooled: ClassVar[bool] = True
    #: The peak is this quantile of the windows' peaks. The maximum, 1, grows with the duration.
    peak_quantile: float = Field(0.9, ge=0, le=1)

    def pool_windows(self, values: Floats) -> Floats:
        means, deviations, peaks = np.split(values, 3, axis=1)
        deviation = np.sqrt((deviations**2).mean(axis=0) + means.var(axis=0))
        return np.hstack(
            [means.mean(axis=0), deviation, np.quantile(peaks, self.peak_quantile, axis=0)]
        )


def measure_level_variation(table: FeatureTable) -> float:
    """Return by how many dB the most variable bands' levels vary between a recording's windows.

    It is the median over recordings of the 90th percentile over bands of the standard deviation,
    or 0 without `MelBands`.
    """
    kind = MelBands().kind
    columns = [
        column
        for column, (name, family) in enumerate(zip(table.names, table.families, strict=True))
        if family == kind and "level of mel band" in name
    ]
    if not columns:
        return 0.0
    levels = np.nan_to_num(table.values[:, columns])
    cases = np.unique(table.recordings, return_inverse=True)[1]
    variances = aggregate_scores((levels - aggregate_scores(levels, cases)[cases]) ** 2, cases)
    return float(np.sqrt(np.median(np.quantile(variances, 0.9, axis=1))))
