"""A fitted kernel PCA."""

from typing import ClassVar

from faultsift.data import Floats
from faultsift.models.fitted.base import Fitted, FloatArray
from faultsift.models.fitted.kernel import Kernel


class KernelComponents(Fitted):
    """Projects rows onto the principal axes of a kernel's feature space."""

    kind = "kernel-components"
    shapes: ClassVar = {"rows": "rows inputs", "weights": "rows outputs", "centre": "outputs"}
    kernel: Kernel
    rows: FloatArray
    weights: FloatArray
    centre: FloatArray

    def apply(self, values: Floats) -> Floats:
        return self.kernel.compute_product(values, self.rows, self.weights) - self.centre
