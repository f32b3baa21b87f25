"""Kernels of the wavelet packet decomposition."""

import numpy as np

from faultsift.data import Floats
from faultsift.jit import jit_kernel, jit_routine
from faultsift.jit.simd import (
    WIDTH,
    allocate_aligned_zeros,
    fma,
    load,
    reduce_sum,
    splat,
    store,
)


def compute_packet_energies(rows: Floats, lowpass: Floats, highpass: Floats, levels: int) -> Floats:
    """Return the percentage of each row's energy in ``2**levels`` bands, lowest first."""
    lengths = [rows.shape[1]]
    for _ in range(levels):
        lengths.append((lengths[-1] + lowpass.size - 1) // 2)
    workspace = allocate_aligned_zeros(2 * levels + 2, max(lengths) + lowpass.size + 2 * WIDTH)
    out = np.zeros((len(rows), 2**levels))
    _packet_energy_kernel(rows, lowpass, highpass, np.array(lengths), workspace, out)
    return out


@jit_kernel()
def _packet_energy_kernel(
    rows: Floats,
    lowpass: Floats,
    highpass: Floats,
    lengths: np.ndarray,
    workspace: Floats,
    out: Floats,
) -> None:
    """Traverse the tree depth first. `workspace` rows 2k and 2k + 1 hold two bands of level k."""
    levels, n_bands = lengths.size - 1, out.shape[1]
    even, odd = workspace[0], workspace[1]
    for row in range(len(rows)):
        _extend_and_split(rows[row], lowpass.size, even, odd)
        _filter_and_decimate(even, odd, lowpass, highpass, lengths[1], workspace[2], workspace[3])
        total_energy = 0.0
        for band in range(n_bands):
            # High-pass decimation mirrors the spectrum, so frequency order is Gray code order.
            path = band ^ (band >> 1)
            for level in range(1, levels):
                if band % (n_bands >> level) == 0:
                    parent = workspace[2 * level + (path >> (levels - level) & 1)]
                    _extend_and_split(parent[: lengths[level]], lowpass.size, even, odd)
                    child_row = 2 * level + 2
                    _filter_and_decimate(
                        even,
                        odd,
                        lowpass,
                        highpass,
                        lengths[level + 1],
                        workspace[child_row],
                        workspace[child_row + 1],
                    )
            leaf, energy = workspace[2 * levels + (path & 1)], splat(0.0)
            store(leaf, lengths[levels], energy)
            for i in range(0, lengths[levels], WIDTH):
                energy = fma(load(leaf, i), load(leaf, i), energy)
            out[row, band] = reduce_sum(energy)
            total_energy += out[row, band]
        if total_energy > 0:
            for band in range(n_bands):
                out[row, band] *= 100 / total_energy


@jit_routine()
def _extend_and_split(x: Floats, n_taps: int, even: Floats, odd: Floats) -> None:
    """Extend `x` symmetrically by a filter length, and split it into `even` and `odd` samples."""
    n, margin = x.size, n_taps // 2 - 1
    evens, odds = even[margin:], odd[margin:]
    for i in range(n // 2):
        evens[i], odds[i] = x[2 * i], x[2 * i + 1]
    for k in range(2 * margin + 1):
        pair = k if k < margin else k + n // 2
        even[pair] = x[_reflect_index(2 * (pair - margin), n)]
        odd[pair] = x[_reflect_index(2 * (pair - margin) + 1, n)]


@jit_routine(inline=True)
def _reflect_index(i: int, n: int) -> int:
    while i < 0 or i >= n:
        i = -1 - i if i < 0 else 2 * n - 1 - i
    return i


@jit_routine()
def _filter_and_decimate(
    even: Floats,
    odd: Floats,
    lowpass: Floats,
    highpass: Floats,
    n: int,
    approximation: Floats,
    detail: Floats,
) -> None:
    for i in range(0, n, WIDTH):
        lowpass_sum = highpass_sum = splat(0.0)
        for k in range(lowpass.size // 2):
            even_samples, odd_samples = load(even, i + k), load(odd, i + k)
            lowpass_sum = fma(
                odd_samples, lowpass[2 * k + 1], fma(even_samples, lowpass[2 * k], lowpass_sum)
            )
            highpass_sum = fma(
                odd_samples, highpass[2 * k + 1], fma(even_samples, highpass[2 * k], highpass_sum)
            )
        store(approximation, i, lowpass_sum)
        store(detail, i, highpass_sum)
