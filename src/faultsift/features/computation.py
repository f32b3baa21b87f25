"""Application of feature steps to batches of windows from several channels and recordings.

Large batches keep Python's overhead small and the GIL released, also for very short recordings.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from faultsift.data import Floats, Recording
from faultsift.errors import RecipeError
from faultsift.features.steps.base import Step, StepContext
from faultsift.features.windows import extract_windows, resample_windows
from faultsift.parallel import parallel_map
from faultsift.signal.window_spectra import WindowBatch

#: Windows are processed in batches of about this many samples, which bounds memory use.
_BATCH_SAMPLES = 2**19


@dataclass(frozen=True)
class ChannelWindow:
    """How the windows of one channel are read, and the context of its steps."""

    context: StepContext
    #: The window length in the recording, and after resampling.
    native_size: int
    size: int


@dataclass(frozen=True, eq=False)
class WindowLayout:
    """The windows of one recording."""

    recording: Recording
    #: The start of each window, and the window length, in seconds.
    starts: Floats
    seconds: float
    #: By channel index. ``None`` for a channel without steps.
    channels: tuple[ChannelWindow | None, ...]


@dataclass(frozen=True, eq=False)
class _ChannelGroup:
    """Channels with equal steps, whose windows form one batch."""

    steps: tuple[Step, ...]
    windows: dict[int, ChannelWindow] = field(default_factory=dict)
    #: The feature columns of the channels, in order.
    columns: list[int] = field(default_factory=list)


def compute_features(
    steps: Sequence[tuple[int, Step, slice]], layouts: Sequence[WindowLayout]
) -> list[Floats]:
    """Return the feature rows of each layout. `steps` holds (channel index, step, columns)."""
    by_channels: dict[object, list[WindowLayout]] = {}
    for layout in layouts:
        by_channels.setdefault(layout.channels, []).append(layout)
    results: dict[WindowLayout, Floats] = {}
    for similar in by_channels.values():
        counts = [len(layout.starts) for layout in similar]
        values = _compute_similar_layouts(steps, similar, counts)
        results.update(zip(similar, np.split(values, np.cumsum(counts)[:-1]), strict=True))
    for _, step, columns in steps:
        for values in results.values() if step.is_pooled else ():
            if len(valid := values[~np.isnan(values[:, columns]).all(axis=1), columns]) > 1:
                values[:, columns] = step.pool_windows(valid)
    return [results[layout] for layout in layouts]


def split_into_batches(n_windows: int, n_samples: int) -> list[slice]:
    """Return slices that divide `n_windows` windows of `n_samples` into batches of bounded size."""
    batch_size = max(1, _BATCH_SAMPLES // n_samples)
    return [slice(start, start + batch_size) for start in range(0, n_windows, batch_size)]


def apply_steps(steps: Sequence[Step], windows: Floats, context: StepContext) -> Floats:
    """Map (n_windows, n_channels, n_samples) to the columns of all `steps`, grouped by channel.

    Non-finite values become NaN.
    """
    n_windows, n_channels, n_samples = windows.shape
    batch, blocks = WindowBatch(windows.reshape(-1, n_samples), n_channels), []
    for step in steps:
        block = np.asarray(step.compute(batch, context), dtype=np.float64)
        if block.shape != (expected := (len(batch.samples), len(step.get_feature_names()))):
            raise RecipeError(
                f"The step {step.kind!r} returned an array of shape {block.shape}, expected "
                f"{expected}: one row per window and one column per feature name. "
                "Correct its compute() method."
            )
        blocks.append(block)
    values = np.hstack(blocks)
    values[np.isinf(values)] = np.nan
    return values.reshape(n_windows, -1)


def _compute_similar_layouts(
    steps: Sequence[tuple[int, Step, slice]], layouts: list[WindowLayout], counts: list[int]
) -> Floats:
    """Return the rows of `layouts` that have equal `channels` and `counts` windows."""
    owners = np.repeat(np.arange(len(layouts)), counts)
    starts = np.concatenate([layout.starts for layout in layouts])
    values = np.empty((len(starts), steps[-1][2].stop))

    def compute_batch(group: _ChannelGroup, rows: slice) -> None:
        indices, offsets = np.unique(owners[rows], return_index=True)
        bounds = zip(offsets.tolist(), [*offsets[1:].tolist(), None], strict=True)
        size = min(window.size for window in group.windows.values())
        windows = np.empty((len(starts[rows]), len(group.windows), size))
        for index, (first, stop) in zip(indices.tolist(), bounds, strict=True):
            channels, part_starts = layouts[index].recording.channels, starts[rows][first:stop]
            for position, (channel, window) in enumerate(group.windows.items()):
                part = extract_windows(channels[channel], part_starts, window.native_size)
                if window.native_size != window.size:
                    part = resample_windows(part, window.size)
                windows[first:stop, position] = part[:, :size]
        context = next(iter(group.windows.values())).context
        values[rows, group.columns] = apply_steps(group.steps, windows, context)

    tasks = [
        partial(compute_batch, group, rows)
        for group in _group_channels(steps, layouts[0].channels)
        for rows in split_into_batches(
            len(starts), sum(window.native_size for window in group.windows.values())
        )
    ]
    parallel_map(lambda task: task(), tasks)
    return values


def _group_channels(
    steps: Sequence[tuple[int, Step, slice]], windows: Sequence[ChannelWindow | None]
) -> list[_ChannelGroup]:
    """Group the channels by their steps. A multichannel step gets all channels that have it."""
    parts: dict[tuple[int, int | None], list[tuple[Step, slice]]] = {}
    for channel, step, columns in steps:
        part_key = channel, columns.start if step.is_multichannel else None
        parts.setdefault(part_key, []).append((step, columns))
    keys: list[object] = []  # A registered step need not be hashable.
    groups: list[_ChannelGroup] = []
    for (channel, multichannel_start), part in parts.items():
        window, part_steps = windows[channel], tuple(step for step, _ in part)
        assert window
        key = part_steps, window if multichannel_start is None else None
        if key not in keys:
            keys.append(key)
            groups.append(_ChannelGroup(part_steps))
        group = groups[keys.index(key)]
        group.windows[channel] = window
        for _, columns in part:
            group.columns.extend(range(columns.start, columns.stop))
    return groups
