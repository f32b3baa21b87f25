"""The step that decomposes a window and computes the entropy of its main modes."""

from typing import Literal

import numpy as np
from pydantic import Field

from faultsift.data import Floats
from faultsift.features.steps.base import StepContext, check_window_length
from faultsift.features.steps.entropy import EntropyStep
from faultsift.signal.limits import (
    MAX_NOISE_SAMPLES,
    MAX_SIFTS,
    MAX_TRIALS,
    MIN_MODE_SAMPLES,
    EntropyKind,
)
from faultsift.signal.window_spectra import WindowBatch

#: Samples per decomposition call. The modes need about 12 times the memory of their input.
_CHUNK_SAMPLES = 2**19


class ModeEntropy(EntropyStep):
    """The entropy of the `modes` modes most correlated with the window, highest frequency first.

    A window with fewer modes has zeros in the last columns. Every window uses the same noise
    realisations, drawn from ``context.seed``.
    """

    kind: Literal["mode-entropy"] = "mode-entropy"
    measure: EntropyKind = "fuzzy"
    method: Literal["emd", "ceemdan", "iceemdan"] = "ceemdan"
    modes: int = Field(5, ge=1, le=64)
    trials: int = Field(100, ge=1, le=MAX_TRIALS)
    noise: float = Field(0.2, ge=0, le=10)
    #: A fixed number of sifts for each mode, instead of the stopping rule.
    sifts: int | None = Field(None, ge=1, le=MAX_SIFTS)

    def get_feature_names(self) -> list[str]:
        suffixes = (f" of main mode {mode + 1}" for mode in range(self.modes))
        return [name for suffix in suffixes for name in self._make_feature_names(suffix)]

    def check_applicability(self, context: StepContext, n_samples: int) -> str | None:
        if self.method != "emd" and self.trials * n_samples > MAX_NOISE_SAMPLES:
            return (
                f"Windows of {n_samples} samples are too long for {self.trials} trials. "
                f"Use fewer trials, or at most {MAX_NOISE_SAMPLES // self.trials} samples."
            )
        return super().check_applicability(context, n_samples) or check_window_length(
            "modes", MIN_MODE_SAMPLES, n_samples
        )

    def compute(self, batch: WindowBatch, context: StepContext) -> Floats:
        from faultsift.signal.mode_selection import select_modes

        n_windows, n_samples = batch.samples.shape
        values = np.empty((n_windows, self.modes * self.scales))
        chunk_size = max(1, _CHUNK_SAMPLES // n_samples)
        for start in range(0, n_windows, chunk_size):
            chunk = batch.samples[start : start + chunk_size]
            modes = select_modes(chunk, self.decompose(chunk, context.seed), self.modes)
            entropies = self._compute_entropies(modes)
            values[start : start + chunk_size] = entropies.reshape(len(chunk), -1)
        return values

    def decompose(self, windows: Floats, seed: int) -> Floats:
        """Return each window's modes, then its residue."""
        from faultsift.signal.modes import ceemdan, emd, iceemdan

        if self.method == "emd":
            return emd(windows, self.sifts)
        method = ceemdan if self.method == "ceemdan" else iceemdan
        return method(windows, self.trials, self.noise, self.sifts, seed)
