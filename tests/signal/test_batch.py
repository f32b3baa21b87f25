"""The contract of every signal function: input validation, thread safety and memory use."""

import tracemalloc
from functools import partial

import numpy as np
import pytest

from faultsift import signal
from faultsift.errors import InputError

FUNCTIONS = {
    "emd": partial(signal.emd, sifts=2, max_modes=3),
    "ceemdan": partial(signal.ceemdan, trials=23, sifts=1, max_modes=2),
    "iceemdan": partial(signal.iceemdan, trials=23, sifts=1, max_modes=2),
    "fuzzy": signal.fuzzy_entropy,
    "sample": partial(signal.sample_entropy, r=0.5),
    "permutation": signal.permutation_entropy,
    "multiscale": partial(signal.multiscale_entropy, kind="weighted-permutation"),
    "statistics": signal.time_statistics,
    "energies": signal.packet_energies,
}
pytestmark = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


def make_adc_counts(*shape):
    return np.random.default_rng(0).integers(0, 120, shape).astype(float)


def test_result_is_independent_of_dtype_and_layout(function):
    x = make_adc_counts(2, 3, 131)
    expected, original = function(x), x.copy()
    unaligned = np.frombuffer(b"\0" + x.tobytes(), offset=1).reshape(x.shape)
    variants = [x.astype(dtype) for dtype in ("i1", "u2", ">i4", "f2", "f4", ">f8", "g")]
    variants += [np.asfortranarray(x), x.repeat(2, axis=-1)[..., ::2], unaligned, x.tolist()]
    for variant in variants:
        np.testing.assert_array_equal(function(variant), expected)
    np.testing.assert_array_equal(function(x[1, 2]), expected[1, 2])
    np.testing.assert_array_equal(x, original)


@pytest.mark.parametrize("shape", [(9001,), (3, 3001), (501, 150)])
def test_result_is_bit_identical_for_any_job_count(function, shape):
    x = np.random.default_rng(0).standard_normal(shape)
    assert function(x, jobs=1).tobytes() == function(x, jobs=3).tobytes()


def test_empty_batch_gives_empty_result(function):
    assert len(function(np.empty((0, 200)))) == 0


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_sample_error_gives_index(function, value):
    x = make_adc_counts(2, 3, 200)
    x[1, 2, 77] = value
    with pytest.raises(InputError, match=rf"x\[1, 2, 77\] is {value}"):
        function(x)
    with pytest.raises(InputError, match=r"x\[77\]"):
        function(x[1, 2])


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([1.0], "too short"),
        ([], "too short"),
        (3.0, "too short"),
        (np.ones((200, 1)), "time as the last axis"),
        (np.ones(200, complex), "real numbers"),
        (["a"] * 200, "real numbers"),
        ([[1, 2, 3], [1, 2]], "equal length"),
        (np.ma.masked_less(np.arange(200), 1), "masked"),
    ],
)
def test_invalid_input_error_names_cause(function, x, message):
    with pytest.raises(InputError, match=message):
        function(x)


def test_memory_is_linear_in_signal_length(function):
    def measure_peak_bytes(x):
        function(x[:200], jobs=1)
        tracemalloc.start()
        function(x, jobs=1)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(make_adc_counts(10_000)) < 11 * measure_peak_bytes(
        make_adc_counts(1000)
    )
