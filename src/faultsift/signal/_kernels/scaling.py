"""Kernel that detects non-finite rows, and rows that must be rescaled to avoid overflow."""

import math

import numpy as np

from faultsift.data import Floats
from faultsift.jit import jit_kernel

#: Within ``2**-100`` to ``2**100``, the fourth power of a sample is far from overflow.
_MAX_SAFE_EXPONENT = 100


@jit_kernel()
def compute_row_scales(rows: Floats, scales: Floats) -> bool:
    """Fill `scales`, and return whether any differs from 1.

    A scale is NaN for a non-finite row, a power of two for an extreme one, and otherwise 1.
    """
    any_scaled = False
    for row in range(len(rows)):
        # Without the sign bit, float64 bit patterns sort by magnitude, then infinity, then NaN.
        bits = rows[row].view(np.int64)
        peak_bits = 0
        for i in range(bits.size):
            peak_bits = max(peak_bits, bits[i] & 0x7FFF_FFFF_FFFF_FFFF)
        exponent = (peak_bits >> 52) - 1023
        scales[row] = 1.0
        if peak_bits and abs(exponent) > _MAX_SAFE_EXPONENT:
            scales[row] = np.nan if exponent == 1024 else math.ldexp(1.0, exponent)
            any_scaled = True
    return any_scaled
