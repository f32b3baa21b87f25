"""Polynomial ``exp2`` and ``log2`` of SIMD vectors. The cache note in `simd` applies here too."""

import math
from typing import Any

import numpy as np

from faultsift.jit import jit_routine
from faultsift.jit.simd import fma, get_exponent, maximum, shift_to_exponent, splat

#: Adding this rounds a float to an integer, in the bit layout that `shift_to_exponent` expects.
_ROUNDING_OFFSET = 1.5 * 2.0**52 + 1023
#: Approximates ``2**f`` for ``abs(f) <= 0.5`` within 2e-12, highest power first.
_EXP2_COEFFICIENTS = tuple(
    np.polynomial.Chebyshev.interpolate(np.exp2, 8, domain=(-0.5, 0.5))
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .tolist()
)
#: The series of ``log2((1 + s) / (1 - s)) / s`` in ``s**2``, highest power first.
_LOG2_COEFFICIENTS = tuple(2 / math.log(2) / power for power in range(15, 0, -2))


@jit_routine(inline=True)
def exp2(power: Any) -> Any:
    """Return ``2**power`` for lanes up to 1000, and never less than ``2**-1000``."""
    power = maximum(power, -1000.0)
    rounded = power + _ROUNDING_OFFSET
    fraction = power - (rounded - _ROUNDING_OFFSET)
    value = splat(_EXP2_COEFFICIENTS[0])
    for k in range(1, len(_EXP2_COEFFICIENTS)):
        value = fma(value, fraction, _EXP2_COEFFICIENTS[k])
    return value * shift_to_exponent(rounded)


@jit_routine(inline=True)
def log2(x: Any) -> Any:
    """Return the binary logarithm of positive lanes, and about -1026 for zero."""
    exponent = get_exponent(x * math.sqrt(2))
    mantissa = x * shift_to_exponent(_ROUNDING_OFFSET - exponent)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    series = splat(_LOG2_COEFFICIENTS[0])
    for k in range(1, len(_LOG2_COEFFICIENTS)):
        series = fma(series, s * s, _LOG2_COEFFICIENTS[k])
    return fma(series, s, exponent)
