"""Pooled responses of dilated convolution kernels."""

import numpy as np

from faultsift.jit import SAFE_FASTMATH, jit_kernel

KERNEL_LENGTH = 9


@jit_kernel(fastmath=SAFE_FASTMATH)
def pool_convolutions(
    rows: np.ndarray,
    dilations: np.ndarray,
    taps: np.ndarray,
    thresholds: np.ndarray,
    output: np.ndarray,
) -> None:
    """Fill `output`, of shape (n_rows, n_kernels, 4), as `compute_convolution_features` describes.

    `rows` is float32. Kernel k has the weight 2 at the three `taps[k]` and -1 at the other six.
    Kernels of equal dilation must be consecutive, because they share the sum of all nine taps.
    """
    n_samples, margin = rows.shape[1], KERNEL_LENGTH // 2 * dilations.max()
    padded = np.zeros(n_samples + 2 * margin, np.float32)
    sums, response = np.empty(n_samples, np.float32), np.empty(n_samples, np.float32)
    zero = np.float32(0)
    for row in range(len(rows)):
        for i in range(n_samples):
            padded[margin + i] = rows[row, i]
        scale = zero
        for kernel, dilation in enumerate(dilations):
            reach = KERNEL_LENGTH // 2 * dilation
            span = padded[margin - reach :]
            if kernel == 0 or dilation != dilations[kernel - 1]:
                _sum_taps(span, dilation, sums)
                squares = zero
                for tap in range(KERNEL_LENGTH):
                    shifted = span[tap * dilation :]
                    for i in range(n_samples):
                        deviation = shifted[i] - sums[i] / np.float32(KERNEL_LENGTH)
                        squares += deviation * deviation
                # The mean squared response over all 84 kernels is 18 / 8 times that sum.
                scale = np.float32(np.sqrt(2.25 * squares / n_samples))
            start = reach if kernel % 2 and 4 * reach <= n_samples else 0
            count = n_samples - 2 * start
            first = span[start + taps[kernel, 0] * dilation :]
            second = span[start + taps[kernel, 1] * dilation :]
            third = span[start + taps[kernel, 2] * dilation :]
            totals = sums[start:]
            for i in range(count):
                response[i] = np.float32(3) * (first[i] + second[i] + third[i]) - totals[i]
            low = np.float32(thresholds[kernel, 0] * scale)
            high = np.float32(thresholds[kernel, 1] * scale)
            above_low = above_high = roots = squares = zero
            for i in range(count):
                positive = max(response[i], zero)
                above_low += np.float32(response[i] > low)
                above_high += np.float32(response[i] > high)
                roots += np.sqrt(positive)
                squares += (positive * positive) * (positive * positive)
            output[row, kernel, 0] = above_low / count
            output[row, kernel, 1] = above_high / count
            output[row, kernel, 2] = roots / count
            output[row, kernel, 3] = np.sqrt(np.sqrt(np.sqrt(squares / count)))


@jit_kernel(fastmath=SAFE_FASTMATH)
def pool_local_responses(
    rows: np.ndarray,
    dilations: np.ndarray,
    taps: np.ndarray,
    weights: np.ndarray,
    spans: np.ndarray,
    output: np.ndarray,
) -> None:
    """Fill `output`, of shape (n_rows, n_kernels, n_positions), with weighted absolute responses.

    The kernels are those of `pool_convolutions`. Each row of `weights` is zero outside its row of
    `spans`. The first and last samples pad the ends.
    """
    n_samples, margin = rows.shape[1], KERNEL_LENGTH // 2 * dilations.max()
    padded = np.empty(n_samples + 2 * margin)
    sums, response = np.empty(n_samples), np.empty(n_samples)
    for row in range(len(rows)):
        for i in range(len(padded)):
            padded[i] = rows[row, min(max(i - margin, 0), n_samples - 1)]
        for kernel, dilation in enumerate(dilations):
            span = padded[margin - KERNEL_LENGTH // 2 * dilation :]
            if kernel == 0 or dilation != dilations[kernel - 1]:
                _sum_taps(span, dilation, sums)
            first = span[taps[kernel, 0] * dilation :]
            second = span[taps[kernel, 1] * dilation :]
            third = span[taps[kernel, 2] * dilation :]
            for i in range(n_samples):
                response[i] = abs(3 * (first[i] + second[i] + third[i]) - sums[i])
            for position in range(len(weights)):
                start, stop = spans[position]
                factors, values = weights[position, start:stop], response[start:stop]
                total = 0.0
                for i in range(stop - start):
                    total += factors[i] * values[i]
                output[row, kernel, position] = total


@jit_kernel(fastmath=SAFE_FASTMATH)
def _sum_taps(samples: np.ndarray, dilation: int, sums: np.ndarray) -> None:
    sums[:] = 0
    for tap in range(KERNEL_LENGTH):
        shifted = samples[tap * dilation :]
        for i in range(len(sums)):
            sums[i] += shifted[i]
