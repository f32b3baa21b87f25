"""Statistics across the windows of a recording, for processes that are not steady."""

from typing import ClassVar, Literal

import numpy as np

from faultsift.data import Floats
from faultsift.features.steps.bands import BandSpectrum
from faultsift.features.steps.base import Step, StepContext
from faultsift.features.steps.statistics import PacketEnergies, Statistics
from faultsift.signal.window_spectra import WindowBatch

_SOURCE_STEPS = (Statistics(), BandSpectrum(), PacketEnergies())


class RecordingStatistics(Step):
    """The mean and standard deviation, across a recording's windows, of three other steps.

    These are ``statistics``, ``band-spectrum`` and ``packet-energies``, with default parameters.
    The standard deviations of a recording with one window are NaN.
    """

    kind: Literal["recording-statistics"] = "recording-statistics"
    is_cacheable: ClassVar[bool] = True
    is_supplementary: ClassVar[bool] = True
    is_pooled: ClassVar[bool] = True

    def get_feature_names(self) -> list[str]:
        return [
            f"{name}, {statistic} across windows"
            for statistic in ("mean", "standard deviation")
            for step in _SOURCE_STEPS
            for name in step.get_feature_names()
        ]

    def check_applicability(self, context: StepContext, n_samples: int) -> str | None:
        problems = (step.check_applicability(context, n_samples) for step in _SOURCE_STEPS)
        return next(filter(None, problems), None)

    def compute(self, batch: WindowBatch, context: StepContext) -> Floats:
        values = np.hstack([step.compute(batch, context) for step in _SOURCE_STEPS])
        return np.hstack([values, np.full_like(values, np.nan)])

    def pool_windows(self, values: Floats) -> Floats:
        columns, _ = np.split(values, 2, axis=1)
        return np.hstack([columns.mean(axis=0), columns.std(axis=0, ddof=1)])
