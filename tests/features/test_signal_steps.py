import numpy as np
import pytest
from pydantic import ValidationError

from faultsift import signal
from faultsift.errors import InputError
from faultsift.features.steps.base import StepContext
from faultsift.features.steps.entropy import Entropy
from faultsift.features.steps.modes import ModeEntropy
from faultsift.features.steps.statistics import PacketEnergies, Statistics
from faultsift.signal.limits import ENTROPY_KINDS
from faultsift.signal.window_spectra import WindowBatch

CONTEXT = StepContext(rate_hz=1000, seed=3)
STEPS = [
    Statistics(),
    PacketEnergies(wavelet="sym4", levels=4),
    *(Entropy(measure=kind, scales=3, delay=2) for kind in ENTROPY_KINDS),
    *(ModeEntropy(method=method, trials=4) for method in ("emd", "ceemdan", "iceemdan")),
    ModeEntropy(method="emd", measure="sample", m=1, modes=2, scales=2),
]


@pytest.fixture
def windows():
    noise = np.random.default_rng(0).standard_normal(400)
    return np.stack([noise, np.arange(400) % 2, np.ones(400), noise.cumsum()])


@pytest.mark.parametrize("step", STEPS)
def test_step_computes_each_row_independently(step, windows):
    values = step.compute(WindowBatch(windows), CONTEXT)
    assert values.shape == (4, len(set(step.get_feature_names())))
    assert np.isfinite(values).all()
    for window, row in zip(windows, values, strict=True):
        np.testing.assert_array_equal(step.compute(WindowBatch(window[None]), CONTEXT), [row])


@pytest.mark.parametrize("step", STEPS)
def test_check_applicability_matches_minimum_window_length(step, windows):
    min_samples = next(n for n in range(1, 99) if step.check_applicability(CONTEXT, n) is None)
    assert f"{min_samples - 1} samples are too short" in step.check_applicability(
        CONTEXT, min_samples - 1
    )
    assert np.isfinite(step.compute(WindowBatch(windows[:, :min_samples]), CONTEXT)).all()
    with pytest.raises(InputError, match="too short"):
        step.compute(WindowBatch(windows[:, : min_samples - 1]), CONTEXT)


def test_mode_entropy_uses_most_correlated_modes(windows):
    x = windows[3]
    modes = signal.ceemdan(x, 6, 0.1, 5, seed=3)[:-1]
    best_indices = sorted(np.argsort(-np.abs(np.corrcoef(x, modes)[0, 1:]))[:3])
    step = ModeEntropy(trials=6, noise=0.1, sifts=5, modes=3, r=0.3)
    assert step.compute(WindowBatch(x[None]), CONTEXT)[0] == pytest.approx(
        signal.fuzzy_entropy(modes[best_indices], r=0.3)
    )


def test_mode_entropy_pads_missing_modes_with_zeros(windows):
    values = ModeEntropy(method="emd").compute(WindowBatch(windows), CONTEXT)
    assert values[0].all()
    assert not values[1, 1:].any()
    assert not values[2].any()


def test_mode_entropy_rejects_windows_too_long_for_trials():
    assert "fewer trials" in ModeEntropy(trials=1000).check_applicability(CONTEXT, 10**6)
    assert ModeEntropy(method="emd", trials=1000).check_applicability(CONTEXT, 10**6) is None


@pytest.mark.parametrize(
    ("step", "options"),
    [(Entropy, {"m": 1}), (Entropy, {"r": 0}), (PacketEnergies, {"wavelet": "morl"})],
)
def test_step_rejects_invalid_parameters(step, options):
    with pytest.raises(ValidationError):
        step(**options)
