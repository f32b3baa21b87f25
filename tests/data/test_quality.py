import numpy as np
import pytest

from faultsift.data import Channel
from faultsift.data.quality import find_quality_problem

NOISE = np.random.default_rng(0).normal(size=(4, 20_000))
X = NOISE[0]
PHASE = 2 * np.pi * np.arange(20_000)


def find_problem(samples, rate_hz=8000):
    return find_quality_problem(Channel("x", samples, rate_hz))


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.zeros(500), "all zero"),
        (np.full(500, 2.5), "flat: every sample is 2.5"),
        (np.r_[X[:5000], np.zeros(15_000)], "flat for 7"),
        (np.clip(X, -2, 2), "clipped: 4%"),
        (np.minimum(X, 1.5), "clipped: 7%"),
        (np.clip(X * 30_000, -32_768, 32_767).astype(np.int16), "clipped: 27%"),
        (np.sign(X), "clipped: 100%"),
        (np.tile(np.clip(X, -2, 2), 30), "clipped: 4%"),
        (np.r_[X, np.nan, np.inf], "2 of its 20,002 samples are missing"),
        (np.full(9, np.nan), "no numbers"),
        (np.empty(0), "no numbers"),
    ],
)
def test_quality_check_names_problem(samples, message):
    assert message in find_problem(samples)


@pytest.mark.parametrize(
    "samples",
    [
        X * 1e-30,
        X + 1e6,
        X.round(),
        (X / 1.5).round(),
        np.clip(X, -3, 3),
        np.sin(PHASE / 20),
        np.sin(PHASE / 8).astype(np.float32),
        (127 * np.sin(PHASE / 97.31)).round(),
        (10.49 * np.sin(PHASE / 97.31)).round(),
        np.r_[np.zeros(5000), X],
    ],
)
def test_tones_and_coarse_signals_are_usable(samples):
    assert find_problem(samples) is None


def test_slow_log_may_be_constant_saturated_or_incomplete():
    for samples in (np.zeros(99), np.clip(X, -1, 1), np.r_[X, np.nan]):
        assert find_problem(samples, rate_hz=1) is None
    assert find_problem(np.full(9, np.nan), rate_hz=1)
