"""Detection of a span whose level abruptly rises in one octave band, or falls in most."""

import numpy as np

from faultsift.data import Samples
from faultsift.signal.spectra import compute_power, compute_rfft

_BLOCK_COUNT = 40
_MIN_BLOCK_SAMPLES, _MAX_BLOCK_SAMPLES = 128, 4096
_MIN_SPAN_BLOCKS, _MAX_SPAN_BLOCKS = 3, 24
_MIN_RISE_DB = 1.5
#: The minimum rise in standard deviations of the blocks around the two levels, for spans up to a
#: quarter of the length and for longer ones. A ramp or a beat of two tones stays below them.
_MIN_SHORT_SEPARATION, _MIN_LONG_SEPARATION = 3.5, 5.0


def find_level_step(samples: Samples) -> tuple[float, float] | None:
    """Return the start and end of the span as fractions of the length, or ``None``.

    The span covers 7.5 to 60% of `samples`. At most 40 blocks of 4096 samples are read.

    >>> noise = np.random.default_rng(0).standard_normal(40_000)
    >>> find_level_step(noise), find_level_step(noise * np.repeat([1, 1, 1, 2], 10_000))
    (None, (0.75, 1.0))
    """
    hop = len(samples) // _BLOCK_COUNT
    if hop < _MIN_BLOCK_SAMPLES:
        return None
    size = min(hop // 64 * 64, _MAX_BLOCK_SAMPLES)
    starts = np.arange(_BLOCK_COUNT) * hop + (hop - size) // 2
    blocks = np.array([samples[start : start + size] for start in starts.tolist()], np.float64)
    blocks -= blocks.mean(axis=1, keepdims=True)
    if not 0 < (peak := np.abs(blocks).max()) < np.inf:
        return None
    blocks *= np.hanning(size) / peak
    power = compute_power(compute_rfft(blocks.astype(np.float32))).astype(np.float64)
    band_power = np.add.reduceat(power, [1, *2 ** np.arange(3, int(np.log2(size)) - 1)], axis=1)
    if not band_power.max() > 0:
        return None
    levels_db = 10 * np.log10(band_power + 1e-9 * band_power.max())
    # An exhaustive two-level fit of each band. Axes: (span, band).
    first, last = np.triu_indices(_BLOCK_COUNT + 1, _MIN_SPAN_BLOCKS)
    first, last = (edges[last - first <= _MAX_SPAN_BLOCKS] for edges in (first, last))
    deviations = levels_db - levels_db.mean(axis=0)
    sums = np.vstack([0 * deviations[0], deviations.cumsum(axis=0)])
    weights = ((last - first) * (_BLOCK_COUNT - last + first) / _BLOCK_COUNT)[:, None]
    rises_db = (sums[last] - sums[first]) / weights
    residuals = (deviations**2).sum(axis=0) - weights * rises_db**2
    separations = rises_db / np.sqrt(np.maximum(residuals / (_BLOCK_COUNT - 2), 1e-6))
    is_short = (last - first <= _BLOCK_COUNT / 4)[:, None]
    min_separations = np.where(is_short, _MIN_SHORT_SEPARATION, _MIN_LONG_SEPARATION)
    is_step = (np.abs(rises_db) >= _MIN_RISE_DB) & (np.abs(separations) >= min_separations)
    # Two beating tones cancel in one band, so only a broadband fall counts.
    is_broadband = (is_step & (rises_db < 0)).mean(axis=1, keepdims=True) >= 0.5
    is_step &= (rises_db > 0) | is_broadband
    scores = is_step * np.abs(separations) * np.sqrt(weights)
    span = np.unravel_index(scores.argmax(), scores.shape)[0]
    if not is_step.any():
        return None
    return float(first[span] / _BLOCK_COUNT), float(last[span] / _BLOCK_COUNT)
