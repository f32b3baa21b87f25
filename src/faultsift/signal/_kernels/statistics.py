"""Kernel of the time-domain statistics."""

import math

import numpy as np

from faultsift.data import Floats
from faultsift.jit import SAFE_FASTMATH, jit_kernel


def compute_statistics(rows: Floats, scales: Floats) -> Floats:
    """Return the nine statistics of `time_statistics` for each row, multiplied by its scale."""
    out = np.zeros((len(rows), 9))
    _statistics_kernel(rows, scales, out)
    return out


@jit_kernel(fastmath=SAFE_FASTMATH - {"arcp"})
def _statistics_kernel(rows: Floats, scales: Floats, out: Floats) -> None:
    n = rows.shape[1]
    for row in range(len(rows)):
        x, scale = rows[row], scales[row]
        bits = x.view(np.int64)
        total = absolute_sum = root_sum = square_sum = fourth_power_sum = squared_deviations = 0.0
        peak_bits = 0
        for i in range(n):
            total += x[i]
            absolute_sum += abs(x[i])
            root_sum += math.sqrt(abs(x[i]))
            square_sum += x[i] * x[i]
            fourth_power_sum += (x[i] * x[i]) * (x[i] * x[i])
            peak_bits = max(peak_bits, bits[i] & 0x7FFF_FFFF_FFFF_FFFF)
        if peak_bits == 0:
            continue
        mean, peak = total / n, np.int64(peak_bits).view(np.float64)
        is_varying = False
        for i in range(n):
            squared_deviations += (x[i] - mean) * (x[i] - mean)
            is_varying |= x[i] != x[0]
        if not is_varying:  # The computed mean of a constant can have a rounding error.
            mean, squared_deviations = x[0], 0.0
        root_amplitude, rms = (root_sum / n) ** 2, math.sqrt(square_sum / n)
        deviation = math.sqrt(squared_deviations / n) * scale
        out[row, 0] = mean * scale
        out[row, 1] = root_amplitude * scale
        out[row, 2] = deviation * deviation * (n / (n - 1))
        out[row, 3] = rms * scale
        out[row, 4] = deviation
        out[row, 5] = peak / rms
        out[row, 6] = peak / (absolute_sum / n)
        out[row, 7] = peak / root_amplitude
        out[row, 8] = n * fourth_power_sum / (square_sum * square_sum)
