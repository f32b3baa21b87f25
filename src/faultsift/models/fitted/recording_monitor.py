"""A fitted anomaly detector for the many correlated features of a whole recording or cycle."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from faultsift.data import Floats, Indices
from faultsift.models.fitted.base import AffineScaler, Fitted, FloatArray

#: Standardised values are clipped here, so that their squares stay finite.
_MAX_Z_SCORE = 1e6


class RecordingMonitor(Fitted):
    """A shrunk Mahalanobis distance from the healthy mean. A score above 1 is an alarm."""

    kind = "recording-monitor"
    shapes: ClassVar = {"components": "inputs components", "damping": "components"}
    scaler: AffineScaler
    #: The principal axes of the standardised healthy rows.
    components: FloatArray
    #: The fraction of a deviation along each axis that whitening removes.
    damping: FloatArray
    #: The alarm threshold of the squared distance.
    threshold: float = Field(gt=0)
    #: Peaks and deviations depend on duration, so only these numbers of windows are comparable.
    min_windows: int = 1
    max_windows: int = 1

    def check_fields(self) -> None:
        if len(self.scaler.centre) != len(self.components):
            raise ValueError("scaler and components must have the same number of inputs")

    def apply(self, values: Floats) -> Floats:
        """Return the squared distance over `threshold`, of shape (n_rows, 1)."""
        return (self._whiten(values) ** 2).sum(axis=1, keepdims=True) / self.threshold

    def find_top_columns(self, values: Floats) -> Indices:
        """Return the column that contributes most to the distance of each row."""
        return np.abs(self._whiten(values)).argmax(axis=1)

    def _whiten(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            z_scores = np.clip(self.scaler.apply(values), -_MAX_Z_SCORE, _MAX_Z_SCORE)
        return z_scores - (z_scores @ self.components * self.damping) @ self.components.T
