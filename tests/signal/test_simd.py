"""Each SIMD operation against NumPy. They use Numba internals, which an upgrade can change."""

import numba
import numpy as np
import pytest

from faultsift.jit import simd
from faultsift.signal._kernels import simd_math

A, B = np.random.default_rng(0).uniform(-9, 9, (2, simd.WIDTH))
LANE_ORDER = np.array([[7, 0, 4, 4, 3, 1, 6, 2]], np.uint8)


def test_lanewise_operations_match_numpy():
    @numba.njit
    def apply_operations(x, y, lane_order, out):
        a, b = simd.load(x, 0), simd.load(y, 0)
        simd.store(out, 0, (a + b) * 2.0 - 1.0 / b)
        simd.store(out, 8, simd.fma(a, b, simd.splat(3)))
        simd.store(out, 16, simd.maximum(a, b))
        simd.store(out, 24, simd.select_greater(a, b, b, 0.0))
        simd.store(out, 32, simd.minimum(a, b))
        simd.store(out, 40, simd.get_exponent(simd.absolute(a)))
        simd.store(out, 48, simd_math.exp2(a))
        simd.store(out, 56, simd_math.log2(simd.absolute(a)))
        simd.store(out, 64, simd.gather(out, 16, lane_order[0].astype(np.intp)))

    expected = [
        (A + B) * 2 - 1 / B,
        A * B + 3,
        np.maximum(A, B),
        np.where(A > B, B, 0),
        np.minimum(A, B),
        np.floor(np.log2(abs(A))),
        np.exp2(A),
        np.log2(abs(A)),
        np.maximum(A, B)[LANE_ORDER[0]],
    ]
    actual = np.empty((len(expected), simd.WIDTH))
    apply_operations(A, B, LANE_ORDER, actual)
    np.testing.assert_allclose(actual, expected, rtol=1e-11)


def test_float32_operations_match_numpy():
    @numba.njit
    def apply_operations(x, out, widened):
        a = simd.load(x, 1)
        simd.store(out, 0, simd.fma(a, simd.splat(np.float32(2)), 1.0) / simd.minimum(a, -1.0))
        simd.store(widened, 0, simd.load_as_float64(x, 1))
        return simd.reduce_max(simd.pack_indices(a, 32, 64))

    x = np.random.default_rng(0).uniform(-9, 9, 1 + simd.FLOAT32_WIDTH).astype(np.float32)
    out, widened = np.empty(simd.FLOAT32_WIDTH, np.float32), np.empty(simd.WIDTH)
    packed = np.float32(apply_operations(x, out, widened))
    np.testing.assert_allclose(out, (2 * x[1:] + 1) / np.minimum(x[1:], -1), rtol=1e-5)
    np.testing.assert_array_equal(widened, x[1:9])
    assert packed == pytest.approx(x[1:].max(), rel=1e-5)
    assert packed.view(np.int32) % 64 == 32 + x[1:].argmax()


def test_reductions_match_numpy():
    @numba.njit
    def apply_reductions(x, y):
        a = simd.load(x, 0)
        mask = simd.mask_greater(a, simd.load(y, 0))
        return simd.reduce_sum(a), simd.reduce_max(a), mask, simd.count_bits(mask)

    expected_mask = np.packbits(A > B, bitorder="little")[0]
    expected = (A.sum(), A.max(), expected_mask, np.count_nonzero(A > B))
    assert apply_reductions(A, B) == pytest.approx(expected)


@pytest.mark.parametrize("length", [1, 8, 13])
def test_aligned_zeros_rows_start_on_cache_lines(length):
    rows = simd.allocate_aligned_zeros(3, length)
    assert rows.shape[1] >= length
    assert not rows.any()
    assert [row.ctypes.data % 64 for row in rows] == [0, 0, 0]


def test_integer_operations_match_numpy():
    @numba.njit
    def apply_operations(words, counts):
        simd.store(words, 0, simd.load(words, 1) & (simd.load(words, 5) ^ simd.load(words, 9)))
        simd.store(counts, 1, simd.splat(np.uint16(300)))

    words = np.random.default_rng(0).integers(-(2**63), 2**63, 13)
    counts, expected = np.zeros(18, np.uint16), words[1:5] & (words[5:9] ^ words[9:])
    apply_operations(words, counts)
    np.testing.assert_array_equal(words[:4], expected)
    assert counts.tolist() == [0, *[300] * simd.UINT16_WIDTH, 0]
