"""The single-scale and multiscale entropy step."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from faultsift.data import Floats
from faultsift.features.steps.base import Step, StepContext, check_window_length
from faultsift.signal.limits import (
    EXPONENT_RANGE,
    MAX_PATTERN_LENGTH,
    R_RANGE,
    EntropyKind,
    compute_min_samples,
    get_default_dimension,
)
from faultsift.signal.window_spectra import WindowBatch


class EntropyStep(Step):
    """The base class of entropy steps. `faultsift.signal.multiscale_entropy` has the parameters."""

    is_cacheable: ClassVar[bool] = True
    is_gain_invariant: ClassVar[bool] = True
    measure: EntropyKind
    scales: int = Field(1, ge=1, le=1000)
    #: Whether to average each scale over all offsets of its blocks.
    composite: bool = False
    #: The embedding dimension. Default: 2 for sample and fuzzy entropy, 4 for permutation entropy.
    m: int | None = Field(None, ge=1, le=MAX_PATTERN_LENGTH)
    delay: int = Field(1, ge=1)
    r: float = Field(0.2, ge=R_RANGE[0], le=R_RANGE[1])
    exponent: float = Field(2.0, ge=EXPONENT_RANGE[0], le=EXPONENT_RANGE[1])

    @model_validator(mode="after")
    def _check_embedding_dimension(self) -> Self:
        if self.m == 1 and self.measure.endswith("permutation"):
            raise ValueError("permutation entropy is always 0 with m = 1; use 2 or more")
        return self

    @property
    def _display_name(self) -> str:
        return "composite " * self.composite + f"{self.measure.replace('-', ' ')} entropy"

    def _make_feature_names(self, suffix: str = "") -> list[str]:
        if self.scales == 1:
            return [self._display_name + suffix]
        return [
            f"{self._display_name}{suffix} at scale {scale + 1}" for scale in range(self.scales)
        ]

    def check_applicability(self, context: StepContext, n_samples: int) -> str | None:
        m = self.m or get_default_dimension(self.measure)
        min_samples = compute_min_samples(self.measure, m, self.delay, self.scales, self.composite)
        purpose = self._display_name + f" at {self.scales} scales" * (self.scales > 1)
        return check_window_length(purpose, min_samples, n_samples)

    def _compute_entropies(self, signals: Floats) -> Floats:
        from faultsift.signal.entropy import multiscale_entropy

        return multiscale_entropy(
            signals,
            self.measure,
            self.scales,
            self.m,
            self.r,
            exponent=self.exponent,
            delay=self.delay,
            composite=self.composite,
            warn=False,
        )


class Entropy(EntropyStep):
    """One entropy of the window for each scale from 1 to `scales`."""

    kind: Literal["entropy"] = "entropy"
    measure: EntropyKind = "permutation"

    def get_feature_names(self) -> list[str]:
        return self._make_feature_names()

    def compute(self, batch: WindowBatch, context: StepContext) -> Floats:
        return self._compute_entropies(batch.samples)
