import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st

from faultsift.errors import InputError
from faultsift.signal import packet_energies, time_statistics


def test_statistics_and_energies_match_known_values():
    x = np.sin(0.3 * np.arange(200)) + 0.5 * np.sin(1.7 * np.arange(200))
    levels = [0.032509, 0.595696, 0.624868, 0.789177, 0.788507]
    shape_factors = [1.880336, 2.198553, 2.491065, 1.983952]
    energies = [59.1869, 18.8043, 0.5032, 8.3735, 11.6845, 0.3250, 0.6839, 0.4386]
    assert time_statistics(x) == pytest.approx(levels + shape_factors, abs=1e-6)
    assert packet_energies(x) == pytest.approx(energies, abs=1e-4)


@given(st.integers(2, 300), st.sampled_from([0, 3, 1e6]), st.sampled_from([1, 1e-40, 1e40]))
def test_statistics_equal_numpy(n, offset, gain):
    x = (np.random.default_rng(n).standard_normal(n) + offset) * gain
    peak, root, rms = abs(x).max(), np.sqrt(abs(x)).mean() ** 2, np.sqrt((x**2).mean())
    levels = [x.mean(), root, x.var(ddof=1), rms, x.std()]
    shape_factors = [peak / rms, peak / abs(x).mean(), peak / root, (x**4).mean() / rms**4]
    np.testing.assert_allclose(time_statistics(x), levels + shape_factors, rtol=1e-9)


@given(
    st.integers(0, 300),
    st.sampled_from(["haar", "db3", "sym5", "bior2.2", "db20"]),
    st.integers(1, 5),
)
def test_energies_equal_pywavelets(extra, wavelet, levels):
    x = np.random.default_rng(extra).standard_normal(2**levels + extra)
    tree = pywt.WaveletPacket(x, wavelet, "symmetric", maxlevel=levels)
    energies = np.array([node.data @ node.data for node in tree.get_level(levels, "freq")])
    assert packet_energies(x, wavelet, levels) == pytest.approx(100 * energies / energies.sum())


def test_statistics_and_energies_of_constant_signals():
    assert time_statistics(np.full(99, 0.1)) == pytest.approx([0.1, 0.1, 0, 0.1, 0, 1, 1, 1, 1])
    assert not time_statistics(np.zeros(99)).any()
    assert not packet_energies(np.zeros(99)).any()


def test_packet_energies_suggests_similar_wavelet_name():
    with pytest.raises(InputError, match="Did you mean 'haar'"):
        packet_energies(np.ones(64), "harr")
