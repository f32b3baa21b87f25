"""The schema of a recipe."""

from typing import Self

from pydantic import Field, model_validator

from faultsift.features.registry import AnyStep
from faultsift.features.tabular.symptoms import Symptom
from faultsift.features.windows import WindowSettings
from faultsift.settings import Settings
from faultsift.tuning.learners import Auto, HealthyOnly, Model
from faultsift.tuning.transforms import Transform


class Matrix(Settings):
    """Data augmentation that turns an expert's cause-symptom matrix into training cases."""

    #: The number of noisy copies of each row.
    copies: int = Field(50, ge=4, le=10_000)
    #: The standard deviation of the noise.
    noise: float = Field(0.15, gt=0, le=1)


class Validation(Settings):
    """The number of outer folds, for scoring, and of inner folds, for tuning."""

    folds: int = Field(5, ge=2, le=100)
    inner_folds: int = Field(5, ge=2, le=100)


class Recipe(Settings):
    """A pipeline from raw data to a verdict. `windows` and `features` do not apply to tables."""

    name: str = Field(min_length=1, max_length=200)
    description: str = ""
    #: The models and optimisers that `compare` evaluates as baselines of this recipe.
    baselines: tuple[str, ...] = ()
    windows: WindowSettings = WindowSettings()
    features: tuple[AnyStep, ...] = Field((), max_length=100)
    matrix: Matrix | None = None
    symptoms: tuple[Symptom, ...] = ()
    transforms: tuple[Transform, ...] = Field((), max_length=20)
    model: Model
    validation: Validation = Validation()

    @property
    def selects_features(self) -> bool:
        """Whether steps that are not applicable to the data are skipped instead of raising."""
        return isinstance(self.model, Auto | HealthyOnly)

    @property
    def is_healthy_only(self) -> bool:
        """Whether the recipe fits an anomaly detector to healthy data instead of a classifier."""
        return isinstance(self.model, HealthyOnly)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.selects_features and self.transforms:
            raise ValueError(
                f"model.kind {self.model.kind!r} scales its inputs: remove the [[transforms]]"
            )
        if self.symptoms and self.matrix is None:
            raise ValueError("[[symptoms]] need a [matrix] table")
        return self
