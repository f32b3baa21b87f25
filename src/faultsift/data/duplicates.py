"""Detection of recordings that share samples: copies, and overlapping slices of one recording.

Fingerprints propose pairs and their lag. The samples then decide: they must agree to within
rounding, which two recordings of one process do not, however low their noise.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from faultsift.data.feature_table import Floats
from faultsift.data.recording import Recording, Samples

#: Part of the key of cached fingerprints. Increment it when `compute_fingerprint` changes.
FINGERPRINT_VERSION = 2
#: A channel has one anchor in each of up to 64 blocks: its largest second difference.
_MAX_BLOCK_COUNT, _MIN_BLOCK_SAMPLES, _MAX_BLOCK_SAMPLES = 64, 256, 2**18
#: An anchor is its channel index, its position, and a sketch of the second differences after it.
_SKETCH_SIZE, _SKETCHED_SAMPLES, _SKETCHED_CHANNELS = 6, 24, 16
_MAX_SKETCH_DISTANCE, _EXACT_SKETCH_DISTANCE = 0.03, 1e-4
#: The number of neighbours of each anchor, and of pairs to verify for each recording.
_MAX_CANDIDATES = 4
#: The fewest samples that shifted recordings must share, and the most that are compared.
_MIN_OVERLAP_SAMPLES, _MAX_COMPARED_SAMPLES = 128, 2**14
#: The RMS difference of copies, in quantisation steps: 0.29 by rounding, and 0.5 with dither.
_ROUNDING_ERROR_STEPS = 0.6
#: The difference of copies that is always accepted, relative to their standard deviation and to
#: their magnitude (single precision); and the most that quantisation may explain.
_MIN_RELATIVE_ERROR, _FLOAT32_ERROR, _MAX_RELATIVE_ERROR = 1e-6, 1e-7, 0.05


class Duplicates(NamedTuple):
    """The recordings that share samples."""

    #: Sorted lists of indices.
    groups: list[list[int]]
    #: For each recording, its start in seconds after the earliest start in its group.
    offsets_s: Floats


class _Candidate(NamedTuple):
    """A position at which the recordings `first` and `second` seem to agree."""

    first: int
    second: int
    #: The index of a channel of `first`, and a sample of that channel.
    channel: int
    position: int
    #: The position in `first` minus the position in `second`.
    lag: int


def compute_fingerprint(recording: Recording) -> list[float]:
    """Return the anchors of `recording`, which do not depend on gain, offset or file format.

    A nearly constant channel or a linear ramp has none.
    """
    signals = [channel.samples for channel in recording.channels[:_SKETCHED_CHANNELS]]
    # Short channels of one length are processed together, which saves most of the time.
    batches = [signals] if _is_short_block(signals) else [[signal] for signal in signals]
    anchors = [
        np.column_stack([index + rows, positions, sketches])
        for index, batch in enumerate(batches)
        for rows, positions, sketches in _iter_anchors(batch)
    ]
    return np.concatenate(anchors).round(5).ravel().tolist() if anchors else []


def find_duplicates(
    fingerprints: Sequence[Sequence[float]], read_recording: Callable[[int], Recording]
) -> Duplicates:
    """Group the recordings that share samples. `read_recording` takes an index of `fingerprints`.

    A duplicate may differ in gain, offset, sign, format, channel order, start and end, and may lack
    channels. A resampled, filtered or lossily compressed copy is not detected.
    """
    read_recording = lru_cache(2 * _MAX_CANDIDATES)(read_recording)
    groups, offsets_s = [[index] for index in range(len(fingerprints))], np.zeros(len(fingerprints))
    for candidate in _find_candidates(fingerprints):
        first, second = candidate[:2]
        if groups[first] is groups[second]:
            continue
        recording = read_recording(first)
        if _share_samples(recording, read_recording(second), candidate):
            lag_s = candidate.lag / (recording.channels[candidate.channel].rate_hz or 1.0)
            shift_s = offsets_s[first] + lag_s - offsets_s[second]
            if len(groups[first]) < len(groups[second]):
                first, second, shift_s = second, first, -shift_s
            offsets_s[members := groups[second]] += shift_s
            groups[first] += members
            for index in members:
                groups[index] = groups[first]
    merged = [
        sorted(group) for index, group in enumerate(groups) if group[1:] and index == group[0]
    ]
    for group in merged:
        offsets_s[group] -= offsets_s[group].min()
    return Duplicates(sorted(merged), offsets_s)


def _is_short_block(signals: Sequence[Samples]) -> bool:
    return len(set(map(len, signals))) == 1 and len(signals[0]) <= _MAX_COMPARED_SAMPLES


def _iter_anchors(signals: Sequence[Samples]) -> Iterator[tuple[np.ndarray, np.ndarray, Floats]]:
    """Yield the anchors' indices into `signals`, positions and sketches, for each chunk."""
    if (length := len(signals[0]) - _SKETCHED_SAMPLES - 1) < 1:
        return
    block_count = min(max(length // _MIN_BLOCK_SAMPLES, 2), _MAX_BLOCK_COUNT, length)
    block_size = min(length // block_count, _MAX_BLOCK_SAMPLES)
    chunk_size = _MAX_BLOCK_SAMPLES // block_size * block_size
    for start in range(0, length - block_size + 1, chunk_size):
        size = min(chunk_size, (length - start) // block_size * block_size)
        span = slice(start, start + size + _SKETCHED_SAMPLES + 1)
        chunk = np.array([signal[span] for signal in signals], dtype=np.float64)
        with np.errstate(invalid="ignore", over="ignore"):
            curvature = np.diff(chunk, 2)
        curvature[~np.isfinite(curvature)] = 0
        peaks = np.abs(curvature[:, :size]).reshape(-1, block_size).argmax(axis=1)
        rows, positions = np.divmod(peaks + np.arange(len(peaks)) * block_size, size)
        snippets = curvature[rows[:, None], positions[:, None] + np.arange(_SKETCHED_SAMPLES)]
        is_change = np.abs(snippets) > 1e-12 * np.abs(chunk[rows, positions, None])
        is_informative = is_change[:, 0] & (3 * is_change.sum(axis=1) >= _SKETCHED_SAMPLES)
        snippets = snippets[is_informative, 1:] / snippets[is_informative, :1]
        snippets /= np.linalg.norm(snippets, axis=1, keepdims=True)
        sketches = snippets @ _get_projection_matrix()
        yield rows[is_informative], start + positions[is_informative], sketches


def _find_candidates(fingerprints: Sequence[Sequence[float]]) -> list[_Candidate]:
    """Return for each recording the pairs and lags on which most of its anchors agree."""
    from scipy.spatial import KDTree

    parts = [np.reshape(fingerprint, (-1, 2 + _SKETCH_SIZE)) for fingerprint in fingerprints]
    owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    if not len(owners):
        return []
    anchors = np.concatenate(parts)
    distances, neighbors = KDTree(anchors[:, 2:]).query(
        anchors[:, 2:], _MAX_CANDIDATES + 1, distance_upper_bound=_MAX_SKETCH_DISTANCE
    )
    channels, positions = anchors[:, :2].astype(int).T.tolist()
    rows, ranks = np.nonzero(np.append(owners, -1)[neighbors] != owners[:, None])
    is_found = np.isfinite(distances[rows, ranks])
    rows, ranks, recordings = rows[is_found], ranks[is_found], owners.tolist()
    votes: dict[int, Counter[tuple[int, int]]] = defaultdict(Counter)
    anchor_rows = {}
    for row, neighbor, distance in zip(
        rows.tolist(), neighbors[rows, ranks].tolist(), distances[rows, ranks].tolist(), strict=True
    ):
        key = recordings[neighbor], positions[row] - positions[neighbor]
        votes[recordings[row]][key] += 2 if distance < _EXACT_SKETCH_DISTANCE else 1
        anchor_rows[recordings[row], key] = row
    return [
        _Candidate(first, key[0], channels[row], positions[row], key[1])
        for first, counts in votes.items()
        for key, count in counts.most_common(_MAX_CANDIDATES)
        for row in [anchor_rows[first, key]] * (count >= 2)
    ]


def _share_samples(first: Recording, second: Recording, candidate: _Candidate) -> bool:
    """Return whether every varying channel of one recording is in the other.

    One is not enough: distinct recordings can share a channel, such as a set point.
    """
    if not _may_share_samples(first, second, candidate.lag):
        return False
    reference_length = len(first.channels[candidate.channel].samples)
    is_equal = np.zeros((len(first.channels), len(second.channels)), dtype=bool)
    is_equal = is_equal[:_SKETCHED_CHANNELS, :_SKETCHED_CHANNELS]
    is_varying = [np.zeros(count, dtype=bool) for count in is_equal.shape]
    for row, column in np.ndindex(is_equal.shape):
        x, y = first.channels[row].samples, second.channels[column].samples
        position, lag = (
            round(index * len(x) / reference_length)
            for index in (candidate.position, candidate.lag)
        )
        stop = min(len(x), len(y) + lag, max(position, lag) + _MAX_COMPARED_SAMPLES // 2)
        start = max(0, lag, stop - _MAX_COMPARED_SAMPLES)
        if stop - start < (_MIN_OVERLAP_SAMPLES if lag else _SKETCHED_SAMPLES):
            continue
        pair = np.array([x[start:stop], y[start - lag : stop - lag]], dtype=np.float64)
        pair = pair[:, np.isfinite(pair).all(axis=0)]
        varies = (pair != pair[:, :1]).any(axis=1)
        is_varying[0][row] |= varies[0]
        is_varying[1][column] |= varies[1]
        is_equal[row, column] = varies.all() and _is_rounded_copy(pair)
    return bool(is_equal.any()) and bool(
        is_equal.any(axis=1)[is_varying[0]].all() or is_equal.any(axis=0)[is_varying[1]].all()
    )


def _may_share_samples(first: Recording, second: Recording, lag: int) -> bool:
    """Return false if correlations rule out a copy. That is faster than the pairwise test."""
    signals = [
        [channel.samples for channel in recording.channels[:_SKETCHED_CHANNELS]]
        for recording in (first, second)
    ]
    if not all(map(_is_short_block, signals)):
        return True
    start, stop = max(0, lag), min(len(signals[0][0]), len(signals[1][0]) + lag)
    if stop - start < (_MIN_OVERLAP_SAMPLES if lag else _SKETCHED_SAMPLES):
        return False
    spans = [signal[start:stop] for signal in signals[0]]
    spans += [signal[start - lag : stop - lag] for signal in signals[1]]
    rows, count = np.array(spans, dtype=np.float64), len(signals[0])
    if not np.abs(rows).max() < 1e100:
        return True
    varies = (rows != rows[:, :1]).any(axis=1)
    rows -= rows.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(rows, axis=1)
    products = np.abs(rows[:count] @ rows[count:].T)
    is_similar = products >= (1 - _MAX_RELATIVE_ERROR**2) * np.outer(norms[:count], norms[count:])
    is_similar &= np.outer(varies[:count], varies[count:])
    return bool(
        is_similar.any(axis=1)[varies[:count]].all() or is_similar.any(axis=0)[varies[count:]].all()
    )


def _is_rounded_copy(pair: Floats) -> bool:
    """Return whether the two rows of `pair` are equal up to gain, offset and rounding."""
    pair = pair / np.abs(pair).max(axis=1, keepdims=True)
    deviations = pair.std(axis=1)
    x, y = (pair - pair.mean(axis=1, keepdims=True)) / deviations[:, None]
    error = (x - np.sign(x @ y) * y).std()
    if error > _MAX_RELATIVE_ERROR:
        return False
    if error < _MIN_RELATIVE_ERROR + _FLOAT32_ERROR / deviations.min():
        return True
    steps = np.array([_estimate_quantization_step(row) for row in pair]) / deviations
    # Copies on one grid would be equal, so this is noise below one step.
    is_same_grid = np.ptp(steps) < 0.01 * steps.max()
    return not is_same_grid and bool(error < _ROUNDING_ERROR_STEPS * np.hypot(*steps))


def _estimate_quantization_step(values: Floats) -> float:
    """Return the least spacing of the largest values, which significant digits round the most."""
    levels = np.unique(values)
    magnitudes = np.abs(levels[1:] + levels[:-1])
    return float(np.diff(levels)[np.argsort(magnitudes)[-max(500, len(values) // 16) :]].min())


@cache
def _get_projection_matrix() -> Floats:
    # Raw bits are stable across NumPy releases; the output of distributions is not.
    bits = np.random.PCG64(0).random_raw((_SKETCHED_SAMPLES - 1, _SKETCH_SIZE))
    return 2 * (bits / 2.0**64 - 0.5)
