"""The kernels of support vector machines and kernel PCA."""

from typing import Literal, get_args

import numpy as np
from pydantic import Field

from faultsift.data import Floats
from faultsift.models.fitted.base import Fitted

KernelName = Literal["linear", "poly", "rbf", "laplace", "sigmoid", "mix"]
KERNELS: tuple[KernelName, ...] = get_args(KernelName)

#: Maximum number of kernel values that `Kernel.compute_product` holds in memory at a time.
_MAX_BLOCK_ELEMENTS = 2**20


class Kernel(Fitted):
    """A kernel function of two rows x and z.

    ===========  =====================================
    ``linear``   ``x.z``
    ``poly``     ``(gamma * x.z + coef0) ** degree``
    ``rbf``      ``exp(-gamma * |x - z| ** 2)``
    ``laplace``  ``exp(-gamma * |x - z|)``, Euclidean
    ``sigmoid``  ``tanh(gamma * x.z + coef0)``
    ``mix``      ``mix * rbf + (1 - mix) * poly``
    ===========  =====================================

    Examples
    --------
    >>> Kernel(name="poly", gamma=1.0, degree=2).compute_matrix(np.eye(2), np.array([[1.0, 3.0]]))
    array([[1.],
           [9.]])
    """

    kind = "kernel"
    name: KernelName = "rbf"
    gamma: float = Field(default=1.0, gt=0, allow_inf_nan=False)
    degree: int = Field(default=3, ge=1, le=20)
    coef0: float = Field(default=0.0, allow_inf_nan=False)
    mix: float = Field(default=0.5, ge=0, le=1)

    def compute_matrix(self, a: Floats, b: Floats) -> Floats:
        """Return the kernel of each row of `a` with each row of `b`, as (len(a), len(b))."""
        if self.name == "linear":
            return a @ b.T
        if self.name == "sigmoid":
            return np.tanh(self.gamma * (a @ b.T) + self.coef0)
        if self.name == "poly":
            return self._compute_polynomial(a, b)
        values = compute_squared_distances(a, b)
        if self.name == "laplace":
            np.sqrt(values, out=values)
        values *= -self.gamma
        np.exp(values, out=values)
        if self.name == "mix":
            return self.mix * values + (1 - self.mix) * self._compute_polynomial(a, b)
        return values

    def compute_product(self, a: Floats, b: Floats, weights: Floats) -> Floats:
        """Return ``compute_matrix(a, b) @ weights``, in memory that is bounded for any len(a)."""
        result = np.empty((len(a), *weights.shape[1:]))
        step = max(1, _MAX_BLOCK_ELEMENTS // max(1, len(b)))
        for start in range(0, len(a), step):
            result[start : start + step] = self.compute_matrix(a[start : start + step], b) @ weights
        return result

    def _compute_polynomial(self, a: Floats, b: Floats) -> Floats:
        base = self.gamma * (a @ b.T) + self.coef0
        values = base.copy()
        for _ in range(self.degree - 1):  # Many times faster than a power.
            values *= base
        return values


class ReferenceRows:
    """Rows that are prepared once for the distances from many other rows."""

    def __init__(self, rows: Floats) -> None:
        # Centring avoids catastrophic cancellation in the expansion of the square.
        self._centre = rows.mean(axis=0) if len(rows) else 0.0
        self._rows = rows - self._centre
        self._squared_norms = np.einsum("ij,ij->i", self._rows, self._rows)

    def compute_squared_distances(self, values: Floats) -> Floats:
        """Return the squared distance from each row of `values` to each of these rows."""
        values = values - self._centre
        distances = (-2 * values) @ self._rows.T
        distances += np.einsum("ij,ij->i", values, values)[:, None]
        distances += self._squared_norms
        return np.maximum(distances, 0, out=distances)


def compute_squared_distances(a: Floats, b: Floats) -> Floats:
    """Return the squared distance from each row of `a` to each row of `b`."""
    return ReferenceRows(b).compute_squared_distances(a)
