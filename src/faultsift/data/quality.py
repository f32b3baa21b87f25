"""Signal quality checks."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from faultsift.data.feature_table import Floats
from faultsift.data.problems import Problem, ProblemKind
from faultsift.data.recording import Channel, Samples
from faultsift.data.views import crop_channel

#: A channel at or below this rate is treated as a slow process log instead of a waveform.
MAX_LOG_RATE_HZ = 20.0

#: Maximum number of samples held in memory per chunk.
_CHUNK_SAMPLES = 2**18
#: A block of this many identical samples counts as a dropout.
_DROPOUT_SAMPLES = 1024
#: Minimum fraction of samples at the maximum or minimum for a signal to count as clipped.
_MIN_CLIPPED_FRACTION = 0.01
#: Minimum ratio of the count at that extreme to the count at the next value. A quantised sine
#: reaches 2.4.
_MIN_CLIPPING_RATIO = 4
#: Values that differ by less than this fraction of the range are treated as equal.
_ROUNDING_TOLERANCE = 1e-6


def iter_chunks(samples: Samples) -> Iterator[Floats]:
    """Yield `samples` in order as float64 chunks of at most `_CHUNK_SAMPLES`."""
    for start in range(0, len(samples), _CHUNK_SAMPLES):
        yield np.asarray(samples[start : start + _CHUNK_SAMPLES], dtype=np.float64)


def find_quality_problem(channel: Channel, skip_seconds: float = 0.0) -> Problem | None:
    """Return the reason why `channel` is unusable, or ``None`` if it is usable.

    A slow log (`MAX_LOG_RATE_HZ` or less) may be constant, saturated or incomplete. It is unusable
    only if it has no finite sample. The first `skip_seconds` of a longer channel are ignored.

    >>> find_quality_problem(Channel("x", np.clip(3 * np.sin(np.arange(999)), -1, 1), 8000))
    'it is clipped: 78% of its samples are at the limit'
    """
    if len((remainder := crop_channel(channel, skip_seconds)).samples):
        channel = remainder
    is_log = channel.rate_hz is not None and channel.rate_hz <= MAX_LOG_RATE_HZ
    if is_log and any(np.isfinite(chunk).any() for chunk in iter_chunks(channel.samples)):
        return None
    n_samples, missing_count, dropout_count, extreme_count = len(channel.samples), 0, 0, 0
    low, high = np.inf, -np.inf
    for chunk in iter_chunks(channel.samples):
        starts = np.arange(0, len(chunk), _DROPOUT_SAMPLES)
        block_minima, block_maxima = (
            np.minimum.reduceat(chunk, starts),
            np.maximum.reduceat(chunk, starts),
        )
        chunk_min, chunk_max = float(block_minima.min()), float(block_maxima.max())
        if not (math.isfinite(chunk_min) and math.isfinite(chunk_max)):
            missing_count += len(chunk) - int(np.count_nonzero(np.isfinite(chunk)))
            continue
        low, high = min(low, chunk_min), max(high, chunk_max)
        dropout_count += _DROPOUT_SAMPLES * int(
            (block_minima == block_maxima)[: len(chunk) // _DROPOUT_SAMPLES].sum()
        )
        tolerance = _ROUNDING_TOLERANCE * chunk_max - _ROUNDING_TOLERANCE * chunk_min
        extreme_count += int(
            np.count_nonzero((chunk >= chunk_max - tolerance) | (chunk <= chunk_min + tolerance))
        )
    if missing_count == n_samples:
        return Problem(ProblemKind.FLAT_SIGNAL, "it contains no numbers")
    if missing_count:
        message = f"{missing_count:,} of its {n_samples:,} samples are missing (NaN) or infinite"
        return Problem(ProblemKind.MISSING_SAMPLES, message)
    if high == low:
        message = f"it is flat: every sample is {high:g}" if high else "it is flat: all zero"
        return Problem(ProblemKind.FLAT_SIGNAL, message)
    if 2 * dropout_count > n_samples:
        message = f"it is flat for {dropout_count / n_samples:.0%} of its length"
        return Problem(ProblemKind.FLAT_SIGNAL, message)
    min_clipped_count = max(10, _MIN_CLIPPED_FRACTION * n_samples)
    if (
        extreme_count >= min_clipped_count
        and (clipped_count := _count_clipped_samples(channel.samples, high - low))
        >= min_clipped_count
    ):
        message = f"it is clipped: {clipped_count / n_samples:.0%} of its samples are at the limit"
        return Problem(ProblemKind.CLIPPED_SIGNAL, message)
    return None


def _count_clipped_samples(samples: Samples, value_range: float) -> int:
    """Count the clipped samples at the maximum and the minimum of `samples`."""
    rails: tuple[Counter[float], ...] = (Counter(), Counter())
    for chunk in iter_chunks(samples):
        for rail, values in zip(rails, (chunk, -chunk), strict=True):
            rail.update(_count_top_two_values(values))
    return sum(_count_samples_at_rail(rail, value_range) for rail in rails)


def _count_top_two_values(values: Floats) -> dict[float, int]:
    """Return the number of occurrences of the two highest distinct values."""
    counts = {}
    tolerance = _ROUNDING_TOLERANCE * (values.max() - values.min())
    for _ in range(2):
        if len(values):
            lower = values < (top := values.max()) - tolerance
            counts[float(top)] = len(values) - int(np.count_nonzero(lower))
            values = values[lower]
    return counts


def _count_samples_at_rail(rail: Counter[float], value_range: float) -> int:
    """Return the count of the highest value in `rail` if it indicates clipping, otherwise 0."""
    top, tolerance = max(rail), _ROUNDING_TOLERANCE * value_range
    rail_count = sum(count for value, count in rail.items() if value >= top - tolerance)
    next_value = max(
        (value for value in rail if value < top - tolerance), default=top - value_range
    )
    if next_value <= top - value_range + tolerance:  # The signal has only two values.
        return rail_count
    next_count = sum(count for value, count in rail.items() if abs(value - next_value) <= tolerance)
    return rail_count if rail_count > _MIN_CLIPPING_RATIO * next_count else 0
