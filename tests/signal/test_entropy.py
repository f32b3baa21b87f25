import math
from collections import Counter

import antropy
import EntropyHub
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.distance import pdist
from scipy.special import logsumexp

from faultsift.errors import InputError
from faultsift.signal import fuzzy_entropy, multiscale_entropy, permutation_entropy, sample_entropy
from faultsift.signal.limits import ENTROPY_KINDS

TWO_TONES = np.sin(0.3 * np.arange(200)) + 0.5 * np.sin(1.7 * np.arange(200))


def approx(value):
    return pytest.approx(value, abs=1e-9)


def make_noisy_sine(n, seed=0):
    return np.sin(0.2 * np.arange(n)) + 0.3 * np.random.default_rng(seed).standard_normal(n)


def compute_reference_permutation_entropy(x, m, delay, weighted):
    histogram = Counter()
    for window in sliding_window_view(x, (m - 1) * delay + 1)[:, ::delay]:
        histogram[tuple(window.argsort(kind="stable"))] += window.var() if weighted else 1
    total = sum(histogram.values())
    entropy = -sum(
        weight / total * math.log(weight / total) for weight in histogram.values() if weight
    )
    return entropy / math.log(math.factorial(m))


def test_entropies_match_known_values():
    assert fuzzy_entropy(TWO_TONES) == pytest.approx(0.986469, abs=1e-6)
    assert sample_entropy(TWO_TONES, r=0.15) == pytest.approx(1.506254, abs=1e-6)
    assert sample_entropy(TWO_TONES) == pytest.approx(1.083227, abs=1e-6)
    assert permutation_entropy(TWO_TONES) == pytest.approx(0.896098, abs=1e-6)
    assert permutation_entropy(TWO_TONES, weighted=True) == pytest.approx(0.826399, abs=1e-6)


@pytest.mark.parametrize("m", range(1, 8))
@pytest.mark.parametrize(("delay", "exponent"), [(1, 2), (2, 1), (3, 2.5), (1, 0.5)])
def test_fuzzy_entropy_equals_entropyhub(m, delay, exponent):
    x = make_noisy_sine(150 + m, m)
    z = (x - x.mean()) / x.std()
    expected = EntropyHub.FuzzEn(z, m=m, tau=delay, r=(0.3, exponent))[0][-1]
    assert fuzzy_entropy(x, m, 0.3, exponent=exponent, delay=delay) == approx(expected)


@pytest.mark.parametrize(("n", "r"), [(1300, 0.2), (1300, 0.01), (900, 1e6), (60, 1e-6), (4, 0.2)])
def test_fuzzy_entropy_matches_definition_at_extreme_lengths_and_tolerances(n, r):
    x = make_noisy_sine(n)
    logs = []
    for length in 2, 3:
        templates = sliding_window_view(x / x.std(), length)[: n - 2]
        distances = pdist(templates - templates.mean(axis=1, keepdims=True), "chebyshev")
        logs.append(logsumexp(-(distances**2) / r))
    assert fuzzy_entropy(x, r=r) == pytest.approx(logs[0] - logs[1], rel=1e-9, abs=1e-11)


@pytest.mark.parametrize("m", range(1, 8))
@pytest.mark.parametrize("delay", [1, 3])
def test_sample_entropy_equals_entropyhub(m, delay):
    x = make_noisy_sine(300, m)
    expected = EntropyHub.SampEn(x, m=m, tau=delay, r=0.7 * x.std())[0][-1]
    assert sample_entropy(x, m, 0.7, delay=delay) == approx(expected)


@pytest.mark.parametrize("n", [255, 256, 257, 259, 700])
@pytest.mark.parametrize(("m", "delay"), [(1, 1), (2, 1), (3, 40)])
@pytest.mark.parametrize(("offset", "r"), [(0, 0.3), (0, 2), (2.0**45, 0.4)])
def test_sample_entropy_matches_definition_across_blocks(n, m, delay, offset, r):
    """With the offset, samples differ only in the bits that a sort key gives to the index."""
    x = make_noisy_sine(n, m) + offset
    templates = sliding_window_view(x, m * delay + 1)[:, ::delay]
    counts = [(pdist(templates[:, :k], "chebyshev") <= r * x.std()).sum() for k in (m, m + 1)]
    assert sample_entropy(x, m, r, delay=delay) == approx(math.log(counts[0] / counts[1]))


@pytest.mark.parametrize("x", [make_noisy_sine(5001), (2 * make_noisy_sine(5001)).round()])
def test_entropies_of_long_and_tied_signals_equal_antropy(x):
    assert sample_entropy(x) == approx(antropy.sample_entropy(x))
    assert permutation_entropy(x, 5) == approx(antropy.perm_entropy(x, 5, normalize=True))


@pytest.mark.parametrize("m", range(2, 6))
@pytest.mark.parametrize("delay", [1, 2])
@pytest.mark.parametrize("weighted", [False, True])
def test_permutation_entropy_equals_entropyhub(m, delay, weighted):
    x = make_noisy_sine(200, m)
    bits = EntropyHub.PermEn(x, m=m, tau=delay, Typex="weighted" if weighted else "none")[0][-1]
    expected = bits / math.log2(math.factorial(m))
    assert permutation_entropy(x, m, weighted, delay=delay) == approx(expected)


@given(
    st.lists(st.integers(-2, 2), min_size=25, max_size=90),
    st.integers(2, 8),
    st.integers(1, 3),
    st.booleans(),
)
def test_permutation_entropy_ranks_earlier_tied_sample_lower(x, m, delay, weighted):
    expected = compute_reference_permutation_entropy(np.array(x), m, delay, weighted)
    assert permutation_entropy(x, m, weighted, delay=delay) == approx(expected)


@pytest.mark.parametrize("scale", [2, 3, 7])
def test_multiscale_entropy_uses_block_means_and_original_tolerance(scale):
    x = make_noisy_sine(1000)
    means = x[: 1000 // scale * scale].reshape(-1, scale).mean(axis=1)
    expected = {
        "sample": EntropyHub.SampEn(means, m=2, r=0.2 * x.std())[0][-1],
        "fuzzy": EntropyHub.FuzzEn(means / x.std(), m=2, r=(0.2, 2))[0][-1],
        "permutation": compute_reference_permutation_entropy(means, 4, 1, False),
        "weighted-permutation": compute_reference_permutation_entropy(means, 4, 1, True),
    }
    for kind, value in expected.items():
        assert multiscale_entropy(x, kind, 7)[scale - 1] == approx(value)


@pytest.mark.parametrize("kind", ENTROPY_KINDS)
@pytest.mark.parametrize("gain", [1e-9, 1e9, 1e-200, 1e200])
@pytest.mark.parametrize("amplitude", [3, 3000])
def test_entropy_is_gain_invariant(kind, gain, amplitude):
    x = (amplitude * make_noisy_sine(1280)).astype(np.int16)
    assert multiscale_entropy(x * gain, kind, 10) == approx(multiscale_entropy(x, kind, 10))


@pytest.mark.parametrize("kind", ENTROPY_KINDS)
@pytest.mark.parametrize("level", [0, 0.1, -7e20])
def test_entropy_of_constant_is_zero(kind, level):
    assert multiscale_entropy(np.full(333, level), kind, 7) == approx(np.zeros(7))


def test_sample_entropy_without_matches_warns_and_returns_upper_bound():
    with pytest.warns(RuntimeWarning, match="No templates match"):
        assert sample_entropy(make_noisy_sine(30), r=1e-6) == approx(math.log(28 * 27 / 2))


@given(st.lists(st.integers(-3, 3), min_size=15, max_size=60), st.sampled_from(ENTROPY_KINDS))
def test_entropy_of_quantised_signal_is_finite(x, kind):
    assert np.isfinite(multiscale_entropy(x, kind, 3, warn=False)).all()


@pytest.mark.parametrize("r", [1e-12, 1e12])
@pytest.mark.parametrize("exponent", [0.01, 1, 2, 100])
def test_fuzzy_entropy_is_finite_at_parameter_limits(r, exponent):
    assert np.isfinite(fuzzy_entropy(make_noisy_sine(100), r=r, exponent=exponent))


@pytest.mark.parametrize(
    "options",
    [
        {"kind": "fuzy"},
        {"scales": 0},
        {"m": 0},
        {"m": True},
        {"r": 0},
        {"delay": 0},
        {"exponent": 0},
    ],
)
def test_multiscale_entropy_error_names_invalid_parameter(options):
    with pytest.raises(InputError, match=f"^{next(iter(options))} must be"):
        multiscale_entropy(make_noisy_sine(500), **options)


@pytest.mark.parametrize("kind", ENTROPY_KINDS)
def test_composite_entropy_is_the_mean_over_block_offsets(kind):
    signals = np.stack([make_noisy_sine(403), 5 * make_noisy_sine(403, seed=1)])
    actual = multiscale_entropy(signals, kind, 4, composite=True)
    for row, scale in np.ndindex(actual.shape):
        x, size = signals[row], scale + 1
        length = (len(x) - scale) // size * size
        entropies = []
        for offset in range(size):
            means = x[offset : offset + length].reshape(-1, size).mean(axis=1)
            r = 0.2 * (x.std() / means.std()) ** (2 if kind == "fuzzy" else 1)
            entropies.append(multiscale_entropy(means, kind, 1, r=r)[0])
        assert actual[row, scale] == approx(np.mean(entropies))


@pytest.mark.parametrize("kind", ENTROPY_KINDS)
def test_composite_entropy_varies_less_at_a_coarse_scale(kind):
    noise = np.random.default_rng(0).standard_normal((60, 600))
    plain, composite = (
        multiscale_entropy(noise, kind, 10, composite=flag)[:, -1].std() for flag in (False, True)
    )
    assert composite < 0.85 * plain


@pytest.mark.parametrize("kind", ENTROPY_KINDS)
def test_composite_entropy_at_its_minimum_length(kind):
    min_samples = 29 if kind.endswith("permutation") else 24
    x = make_noisy_sine(min_samples)
    assert np.isfinite(multiscale_entropy(x, kind, 5, composite=True, warn=False)).all()
    with pytest.raises(InputError, match=f"at least {min_samples} samples"):
        multiscale_entropy(x[1:], kind, 5, composite=True)


@pytest.mark.parametrize("n", [2**16 - 1, 2**16 + 5])
def test_sample_entropy_at_index_bit_limit_matches_template_counts(n):
    # With levels further apart than the tolerance, only equal templates match.
    x = np.random.default_rng(0).integers(8, size=n)
    codes = 8 * x[:-2] + x[1:-1]
    counts_m, counts_m1 = np.bincount(codes), np.bincount(8 * codes + x[2:])
    expected = np.log((counts_m @ (counts_m - 1)) / (counts_m1 @ (counts_m1 - 1)))
    assert sample_entropy(x) == pytest.approx(expected, rel=1e-12)
