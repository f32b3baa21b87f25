"""Band-limited interpolation at arbitrary positions."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultsift.data import Floats
from faultsift.data.speed import SpeedProfile

#: Kernel phases per sample. Rounding a position to them causes an error below -60 dB.
_PHASE_COUNT = 2048


def interpolate_samples(
    signals: NDArray[Any], positions: Floats, half_width: int = 8, cutoff: float = 1.0
) -> NDArray[Any]:
    """Return `signals` (..., n_samples) at fractional `positions`, through a Lanczos kernel.

    The kernel has `half_width` zero crossings on each side and passes the fraction `cutoff` of
    the bandwidth. The first and last samples are repeated beyond the ends.
    """
    kernel = _make_lanczos_kernel(half_width, cutoff).astype(signals.dtype, copy=False)
    indices, phases = np.divmod(np.rint(positions * _PHASE_COUNT).astype(np.intp), _PHASE_COUNT)
    indices -= len(kernel) // 2 - 1
    result = np.zeros((*signals.shape[:-1], len(positions)), signals.dtype)
    for weights in kernel:
        term = signals.take(indices, axis=-1, mode="clip")
        term *= weights.take(phases)
        result += term
        indices += 1
    return result


def remove_speed_variation(
    signals: NDArray[Any], duration_s: float, speed: SpeedProfile, half_width: int = 3
) -> NDArray[Any]:
    """Resample `signals`, which span `duration_s`, at equal steps of shaft angle.

    The length stays the same, so the result is what the mean speed would have produced.
    """
    if speed.is_constant:
        return signals
    n_samples = signals.shape[-1]
    first, last = speed.get_revolutions([0, duration_s])
    angles = np.linspace(first, last, n_samples, endpoint=False)
    positions = speed.get_times(angles) * (n_samples / duration_s)
    return interpolate_samples(signals, positions, half_width)


@lru_cache(maxsize=8)
def _make_lanczos_kernel(half_width: int, cutoff: float) -> Floats:
    """Return weights of shape (n_taps, _PHASE_COUNT) that sum to 1 for each phase."""
    radius = math.ceil(half_width / cutoff)
    offsets = np.arange(1 - radius, radius + 1)[:, None] - np.arange(_PHASE_COUNT) / _PHASE_COUNT
    offsets *= cutoff
    weights = np.sinc(offsets) * np.sinc(offsets / half_width) * (np.abs(offsets) < half_width)
    return weights / weights.sum(axis=0)
