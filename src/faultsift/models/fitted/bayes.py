"""Gaussian naive Bayes."""

from typing import ClassVar

import numpy as np

from faultsift.data import Floats
from faultsift.models.fitted.base import Fitted, FloatArray


class NaiveBayes(Fitted):
    """Each class's log prior plus log likelihood, with the columns taken as independent."""

    kind = "naive-bayes"
    shapes: ClassVar = {
        "means": "outputs inputs",
        "variances": "outputs inputs",
        "log_priors": "outputs",
    }
    means: FloatArray
    variances: FloatArray
    log_priors: FloatArray

    def check_fields(self) -> None:
        if not self.variances.size or self.variances.min() <= 0:
            raise ValueError("variances must be above zero")

    def apply(self, values: Floats) -> Floats:
        deviances = [
            ((values - mean) ** 2 / variance + np.log(variance)).sum(axis=1)
            for mean, variance in zip(self.means, self.variances, strict=True)
        ]
        return self.log_priors - 0.5 * np.column_stack(deviances)
