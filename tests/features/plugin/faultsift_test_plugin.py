"""A separate package that provides a feature step through the ``faultsift.steps`` entry point."""

from typing import Literal

import numpy as np

import faultsift as fs


class ZeroCrossings(fs.Step):
    kind: Literal["zero-crossings"] = "zero-crossings"
    thresholds: tuple[float, ...] = (0.0,)

    def get_feature_names(self):
        return [f"crossings of {threshold:g} per second" for threshold in self.thresholds]

    def compute(self, batch, context):
        is_above = batch.samples[:, None] > np.array(self.thresholds)[:, None]
        return np.diff(is_above).mean(axis=-1) * context.rate_hz
