"""The ``[[transforms]]`` of a recipe: column transforms that are fitted inside each fold."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from faultsift.data import Floats
from faultsift.models.fitted.base import Fitted, Pipeline
from faultsift.models.scaling import fit_mean_imputer, fit_min_max_scaler, fit_standard_scaler
from faultsift.settings import Settings


class Scaling(Settings):
    """Scales each column to zero mean and unit variance, or to the range 0..1."""

    kind: Literal["z-score", "min-max"]

    def fit(self, values: Floats) -> Fitted:
        return fit_standard_scaler(values) if self.kind == "z-score" else fit_min_max_scaler(values)


class KernelPca(Settings):
    """The leading kernel principal components; fewer than `components` if the rank is lower."""

    kind: Literal["kernel-pca"]
    components: int = Field(25, ge=1, le=1000)
    kernel: Literal["poly", "rbf", "linear"] = "poly"
    degree: int = Field(3, ge=1, le=10)

    def fit(self, values: Floats) -> Fitted:
        from faultsift.models.kernel_pca import fit_kernel_pca

        return fit_kernel_pca(values, self.components, kernel=self.kernel, degree=self.degree)


Transform = Annotated[Scaling | KernelPca, Field(discriminator="kind")]


def fit_transforms(transforms: Sequence[Transform], values: Floats) -> tuple[Pipeline, Floats]:
    """Fit mean imputation, then `transforms` in order. Return the pipeline and its output."""
    links: list[Fitted] = [fit_mean_imputer(values)]
    for transform in transforms:
        values = links[-1].apply(values)
        links.append(transform.fit(values))
    return Pipeline(links=tuple(links)), links[-1].apply(values)
