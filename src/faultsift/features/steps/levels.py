"""Features of slow channels, such as temperatures logged once a second."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from faultsift.data import Floats
from faultsift.features.steps.base import Step, StepContext
from faultsift.signal.window_spectra import WindowBatch


class Levels(Step):
    """The mean of a slow channel in each window, and optionally its standard deviation and slope.

    Missing samples are ignored. A window without finite samples gives NaN, which is imputed later.
    """

    kind: Literal["levels"] = "levels"
    measures: tuple[Literal["mean", "spread", "trend"], ...] = Field(("mean",), min_length=1)
    is_cacheable: ClassVar[bool] = True
    is_for_slow_channels: ClassVar[bool] = True

    def get_feature_names(self) -> list[str]:
        return list(self.measures)

    def compute(self, batch: WindowBatch, context: StepContext) -> Floats:
        windows = batch.samples
        is_finite = np.isfinite(windows)
        count = np.where(is_finite.any(axis=1), is_finite.sum(axis=1), np.nan)[:, None]

        def compute_mean(values: Floats) -> Floats:
            return np.where(is_finite, values, 0.0).sum(axis=1, keepdims=True) / count

        seconds = np.arange(windows.shape[1]) / context.rate_hz
        seconds = seconds - compute_mean(seconds)
        deviations = np.where(is_finite, windows, 0.0) - compute_mean(windows)
        columns = {
            "mean": compute_mean(windows),
            "spread": np.sqrt(compute_mean(deviations**2)),
            "trend": compute_mean(deviations * seconds)
            / np.maximum(compute_mean(seconds**2), 1e-300),
        }
        return np.hstack([columns[measure] for measure in self.measures])
