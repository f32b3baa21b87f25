import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PyEMD import EMD
from scipy.interpolate import CubicSpline
from scipy.io import loadmat

from faultsift.errors import InputError
from faultsift.signal import ceemdan, emd, iceemdan, mode_correlations, select_modes


def run_small_ceemdan(x, **options):
    return ceemdan(x, trials=7, **options)


def run_small_iceemdan(x, **options):
    return iceemdan(x, trials=7, **options)


parametrize_methods = pytest.mark.parametrize(
    "method", [emd, run_small_ceemdan, run_small_iceemdan]
)


def make_noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def compute_correlation(a, b):
    return np.corrcoef(a, b)[0, 1]


def find_extrema(x):
    inner = np.arange(1, len(x) - 1)
    before, after = x[inner] - x[inner - 1], x[inner] - x[inner + 1]
    return inner[(before > 0) & (after > 0)], inner[(before < 0) & (after < 0)]


def count_extrema(x):
    return sum(map(len, find_extrema(x)))


def extract_reference_imf(x, sifts=None):
    """Sift with PyEMD's mirroring and SciPy's splines. `x` must have no equal adjacent samples."""
    if count_extrema(x) < 3:
        return np.zeros_like(x)
    t = np.arange(len(x), dtype=float)
    for _ in range(sifts or 50):
        peaks, troughs = find_extrema(x)
        knots = EMD().prepare_points_simple(t, x, peaks, None, troughs, None)
        mean = sum(CubicSpline(*envelope, bc_type="natural")(t) for envelope in knots) / 2
        energy_ratio, x = (mean**2).sum() / (x**2).sum(), x - mean
        count, crossings = count_extrema(x), np.diff(x > 0).sum()
        if count < 3 or (not sifts and energy_ratio < 0.2 and abs(count - crossings) <= 1):
            break
    return x


@pytest.mark.parametrize("n", [9, 16, 17, 23, 64, 201, 1150, 1200, 5000])
@pytest.mark.parametrize("sifts", [1, 4, None])
def test_emd_equals_sifting_with_scipy_splines(n, sifts):
    x = make_noise(n, seed=n)
    *modes, residue = emd(x, sifts)
    x -= x.mean()
    for mode in modes:
        np.testing.assert_allclose(mode, extract_reference_imf(x, sifts), atol=1e-9)
        x = x - mode
    assert modes
    assert count_extrema(residue.round(10)) < 3


def test_emd_splines_are_exact_for_irregular_extrema():
    intervals = np.random.default_rng(0).choice([1, 1, 2, 5, 300], 2000)
    corners = (1 + np.abs(make_noise(2000))) * (-1.0) ** np.arange(2000)
    x = np.interp(np.arange(intervals.sum()), intervals.cumsum(), corners) + 1e-8 * np.arange(
        intervals.sum()
    )
    np.testing.assert_allclose(emd(x, 1, max_modes=1)[0], extract_reference_imf(x, 1), atol=1e-9)


@pytest.mark.parametrize("method", [ceemdan, iceemdan])
def test_noise_assisted_modes_match_definition(method):
    residue = make_noise(150, seed=5).cumsum()
    modes, noise_residues = (
        method(residue, trials=3, noise=0.3, sifts=2, seed=4),
        make_noise(3, 150, seed=4),
    )
    for k, mode in enumerate(modes[:4]):
        if method is ceemdan and k == 0:
            added = noise_residues
        else:
            added = np.array(
                [extract_reference_imf(noise_residue, 2) for noise_residue in noise_residues]
            )
            noise_residues = noise_residues - added
            if method is ceemdan or k == 0:
                added /= added.std(axis=1, keepdims=True)
        trials = residue + 0.3 * residue.std() * added
        mean_imf = np.mean([extract_reference_imf(trial, 2) for trial in trials], axis=0)
        expected = mean_imf if method is ceemdan else residue - (trials.mean(axis=0) - mean_imf)
        np.testing.assert_allclose(mode, expected, atol=1e-9)
        residue = residue - mode


@parametrize_methods
@given(
    x=arrays(float, st.integers(5, 90), elements=st.floats(-1e6, 1e6) | st.sampled_from([0, 1])),
    sifts=st.sampled_from([None, 1, 10]),
)
def test_modes_sum_to_signal(method, x, sifts):
    modes = method(x, sifts=sifts)
    assert np.abs(modes.sum(axis=0) - x).max() <= 1e-10 * np.ptp(x) + np.spacing(np.abs(x).max())
    assert len(modes) < 16


@pytest.mark.parametrize("method", [emd, ceemdan, iceemdan])
def test_decomposition_separates_sinusoids(method):
    tones = np.sin(np.outer([0.7, 0.12, 0.02], np.arange(2048)))
    modes = method(tones.sum(axis=0))
    # The first and last 200 samples have end effects.
    correlations = np.corrcoef(tones[:, 200:-200], modes[:, 200:-200])[:3, 3:]
    assert (correlations.max(axis=1) > 0.99).all()
    assert (np.diff(correlations.argmax(axis=1)) > 0).all()


@pytest.mark.parametrize("method", [ceemdan, iceemdan])
def test_added_noise_prevents_mode_mixing(method):
    t = np.arange(1000)
    slow, burst = (
        np.sin(2 * np.pi * 0.065 * t),
        np.sin(2 * np.pi * 0.255 * t) * (abs(t - 600) < 120),
    )
    assert abs(compute_correlation(emd(slow + burst)[0], slow)) > 0.5
    modes = method(slow + burst)
    assert abs(compute_correlation(modes[0], slow)) < 0.1
    assert compute_correlation(modes[0], burst) > 0.95
    assert max(compute_correlation(mode, slow) for mode in modes) > 0.97


@pytest.mark.parametrize("number", [105, 118, 130])
def test_leading_modes_agree_with_pyemd_on_real_bearings(real_data, number):
    x = loadmat(real_data / "cwru" / f"{number}.mat")[f"X{number}_DE_time"][:2048, 0].astype(float)
    for actual, expected in zip(emd(x, 10)[:3], EMD(FIXE=10)(x, max_imf=3), strict=False):
        assert compute_correlation(actual, expected) > 0.97


@parametrize_methods
@pytest.mark.parametrize("gain", [1e-9, 1e9, 1e-200, 1e200])
@pytest.mark.parametrize("amplitude", [2, 3000])
def test_modes_scale_with_gain(method, gain, amplitude):
    x = (amplitude * make_noise(700)).astype(np.int16)
    np.testing.assert_allclose(method(x * gain) / gain, method(x), atol=1e-8 * amplitude)


def test_emd_assigns_offset_to_residue():
    x = (1000 * make_noise(500)).round()
    np.testing.assert_allclose(emd(x + 2.0**30)[:-1], emd(x)[:-1], atol=1e-6)


@parametrize_methods
@pytest.mark.parametrize(
    "x",
    [np.zeros(50), np.full(50, 0.1), np.arange(50.0) ** 2, -(np.arange(50) // 7), np.hanning(50)],
)
def test_non_oscillating_signal_has_only_residue(method, x):
    np.testing.assert_array_equal(method(x), [x])


@pytest.mark.parametrize("width", [1, 2, 3, 8, 21])
def test_emd_of_square_wave_has_one_mode(width):
    x = np.arange(400) // width % 2 * 0.2 + 0.3
    np.testing.assert_allclose(emd(x), [x - 0.4, np.full(400, 0.4)], atol=1e-12)


def test_emd_of_plateaus_is_symmetric_under_time_reversal():
    x = (3 * np.convolve(make_noise(900), np.hanning(9), "same")).round()
    np.testing.assert_allclose(emd(x[::-1], 3)[0, ::-1], emd(x, 3)[0], atol=1e-9)


@parametrize_methods
def test_batch_is_padded_with_zero_modes_before_residue(method):
    x = np.stack(
        [make_noise(300), np.sin(0.1 * np.arange(300)), np.ones(300), make_noise(300).cumsum()]
    )
    batch = method(x.reshape(2, 2, 300))
    assert batch.shape[:2] == (2, 2)
    for signal, modes in zip(x, batch.reshape(4, -1, 300), strict=True):
        single_modes = method(signal)
        np.testing.assert_array_equal(modes[: len(single_modes) - 1], single_modes[:-1])
        np.testing.assert_array_equal(modes[-1], single_modes[-1])
        assert not modes[len(single_modes) - 1 : -1].any()


def test_emd_returns_more_modes_than_preallocated():
    x = make_noise(1000)
    modes = emd(x, 1000)
    assert len(modes) > 14
    assert modes.any(axis=1).all()
    assert count_extrema(modes[-1].round(10)) < 3
    np.testing.assert_allclose(modes.sum(axis=0), x, atol=1e-12)


@parametrize_methods
def test_max_modes_leaves_remainder_in_residue(method):
    all_modes, limited_modes = method(make_noise(300)), method(make_noise(300), max_modes=2)
    np.testing.assert_allclose(
        limited_modes, [*all_modes[:2], all_modes[2:].sum(axis=0)], atol=1e-12
    )


@pytest.mark.parametrize("method", [ceemdan, iceemdan])
def test_noise_assisted_decomposition_is_deterministic_for_seed(method):
    x = make_noise(200)
    np.testing.assert_array_equal(method(x, 5, seed=1), method(x, 5, seed=1))
    assert not np.allclose(method(x, 5, seed=1)[0], method(x, 5, seed=2)[0])
    np.testing.assert_allclose(method(x, 5, noise=0), emd(x), atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [{"trials": 0}, {"noise": -1}, {"sifts": 0}, {"sifts": 2.5}, {"seed": -1}, {"max_modes": 0}],
)
def test_ceemdan_error_names_invalid_parameter(options):
    with pytest.raises(InputError, match=f"^{next(iter(options))} must be"):
        ceemdan(make_noise(50), **options)


def test_ceemdan_rejects_noise_above_memory_limit():
    with pytest.raises(InputError, match="fewer trials or shorter windows"):
        ceemdan(make_noise(30_000), trials=10_000)


def test_mode_correlations_equal_pearson_coefficients():
    x = make_noise(3, 200) + 5
    modes = emd(x)
    for signal, signal_modes, actual in zip(x, modes, mode_correlations(x, modes), strict=True):
        expected = [
            compute_correlation(signal, mode) if mode.any() else 0 for mode in signal_modes[:-1]
        ]
        np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_select_modes_ranks_by_absolute_correlation_and_preserves_order():
    weak, anticorrelated, strong, residue = components = make_noise(4, 500)
    x = 0.1 * weak - 2 * anticorrelated + 3 * strong + 9 * residue
    np.testing.assert_array_equal(select_modes(x, components, 2), [anticorrelated, strong])
    np.testing.assert_array_equal(
        select_modes(x * 1e200, components * 1e-200, 1), [strong * 1e-200]
    )
    np.testing.assert_array_equal(
        select_modes(x, components, 5), [*components[:3], *np.zeros((2, 500))]
    )
    np.testing.assert_array_equal(select_modes(x, [x], 2), np.zeros((2, 500)))


@pytest.mark.parametrize("shape", [(50,), (3, 49), (2, 3, 50), (0, 50)])
def test_select_modes_rejects_mismatched_shapes(shape):
    with pytest.raises(InputError, match="do not match"):
        select_modes(make_noise(50), make_noise(*shape))


@pytest.mark.parametrize("decompose", [ceemdan, iceemdan])
def test_cached_noise_modes_equal_generated_ones(monkeypatch, decompose):
    x = np.random.default_rng(0).standard_normal(300)
    cases = [(x, 5, 0.2, None, 0), (x, 5, 0.2, None, 1), (x, 5, 0.2, 3, 1), (x[:20], 2, 1, 3, 1)]
    cached = [decompose(*case) for case in cases for _ in range(2)]
    monkeypatch.setattr("faultsift.signal.modes._MAX_CACHED_NOISE_SAMPLES", 0)
    np.testing.assert_equal(cached, [decompose(*case) for case in cases for _ in range(2)])
