"""Leakage-free folds: by unit, else by recording, else by time blocks with a purge interval."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from faultsift.data import FeatureTable, Indices
from faultsift.errors import InputError

Split = Literal["unit", "recording", "time", "row"]
#: An episode with a larger fraction of its class's rows is divided, to leave enough for training.
_MAX_EPISODE_FRACTION = 2 / 3


@dataclass(frozen=True, eq=False)
class Folds:
    """A division of a table's rows into training and test sets."""

    split: Split
    #: The training and test rows of each fold. Every row is tested once.
    pairs: list[tuple[Indices, Indices]]
    #: For each row, the index of its case: the recording, block or row that gets one verdict.
    cases: Indices
    #: For each row, the index of its group: the unit, recording or block that is held out.
    groups: Indices
    #: The condition whose values are the groups, if the user named one.
    held_out: str | None = None


def make_folds(table: FeatureTable, n_folds: int = 5, seed: int = 0) -> Folds:
    """Split `table` by the coarsest grouping that its labels allow, for outer and inner folds."""
    recordings = _encode_consecutively(table.recordings)
    cases = table.get_cases(recordings)
    if table.has_units and can_hold_out(table.units, table.labels):
        units = _encode_consecutively(table.units)
        return _split_by_group("unit", units, cases, table.labels, n_folds, seed)
    if can_hold_out(recordings, table.labels):
        return _split_by_group(table.item_kind, recordings, cases, table.labels, n_folds, seed)
    return _split_by_time(table, n_folds)


def make_row_folds(table: FeatureTable, n_folds: int, seed: int) -> Folds:
    """Split the rows of `table` at random, ignoring its units, recordings and time order."""
    ungrouped = replace(table, recordings=np.arange(len(table)), units=np.full(len(table), -1))
    return make_folds(ungrouped, n_folds, seed)


def make_tuning_folds(table: FeatureTable, folds: Folds, n_folds: int, seed: int) -> Folds:
    """Return the folds on which to choose among models: the inner `folds`, with one exception.

    In a table that is sorted by class, blocks of time cannot tell a drift from a class. They
    only make the choice noisier, so rows are used. Calibration still uses the blocks.
    """
    is_sorted_table = table.tabular and not table.has_time_column and folds.split == "time"
    if is_sorted_table and count_episodes_per_class(table).max() == 1:
        return make_row_folds(table, n_folds, seed)
    return folds


def count_episodes_per_class(table: FeatureTable) -> Indices:
    """Count the runs of consecutive rows of one recording that each class has."""
    sequences = table.recordings * len(table.classes) + table.labels
    is_start = np.diff(sequences, prepend=-1) != 0
    return np.bincount(table.labels[is_start], minlength=len(table.classes))


def make_within_unit_folds(table: FeatureTable, n_folds: int, seed: int) -> Folds:
    """Split the recordings, or else the time, of each unit, so that every fold trains on all."""
    recordings = _encode_consecutively(table.recordings)
    strata = _encode_consecutively(table.units * len(table.classes) + table.labels)
    is_first_class = table.labels == 0
    counts = count_groups_per_class(recordings, strata)[np.unique(strata[is_first_class])]
    if table.tabular or counts.min() < 2:
        return _split_by_time(table, n_folds)
    return _split_by_group("recording", recordings, recordings, strata, n_folds, seed)


def make_hold_out_folds(table: FeatureTable, groups: Indices, condition: str) -> Folds:
    """Return leave-one-group-out folds over `groups`, which are the values of `condition`."""
    groups = _encode_consecutively(groups)
    cases = table.get_cases(_encode_consecutively(table.recordings))
    n_units = len(np.unique(table.units))
    separates_units = table.has_units and len(_find_unique_pairs(table.units, groups)) == n_units
    split: Split = "unit" if separates_units else table.item_kind
    return Folds(split, _make_train_test_pairs(groups), cases, groups, condition)


def count_groups_per_class(groups: Indices, labels: Indices, n_classes: int = 0) -> Indices:
    """Count the groups in which each class occurs."""
    return np.bincount(_find_unique_pairs(groups, labels)[:, 1], minlength=n_classes)


def can_hold_out(groups: Indices, labels: Indices) -> bool:
    """Return whether most classes occur in two or more `groups`, so that one can be held out."""
    counts = count_groups_per_class(groups, labels)
    return bool(2 * np.count_nonzero(counts > 1) > np.count_nonzero(counts))


def _split_by_group(
    split: Split, groups: Indices, cases: Indices, labels: Indices, n_folds: int, seed: int
) -> Folds:
    """Assign `groups` to `n_folds` folds round-robin, stratified by each group's rarest class."""
    pairs = _find_unique_pairs(groups, labels)
    n_groups = groups.max() + 1
    # The rarest class of a group is the one most likely to be missing from a training set.
    rarity = np.argsort(np.argsort(np.bincount(pairs[:, 1]), kind="stable"))
    group_strata = np.full(n_groups, rarity.size)
    np.minimum.at(group_strata, pairs[:, 0], rarity[pairs[:, 1]])
    order = np.lexsort((np.random.default_rng(seed).random(n_groups), group_strata))
    fold_of_group = np.empty(n_groups, dtype=np.intp)
    fold_of_group[order] = np.arange(n_groups) % n_folds
    return Folds(split, _make_train_test_pairs(fold_of_group[groups]), cases, groups)


def _split_by_time(table: FeatureTable, n_folds: int) -> Folds:
    """Split each class of each recording into blocks, and purge training rows near a test block."""
    sequences = _encode_consecutively(table.recordings * len(table.classes) + table.labels)
    offsets = 0.0 if table.offsets is None else table.offsets
    starts, stops = table.starts + offsets, table.stops + offsets
    block = np.empty(len(table), dtype=np.intp)
    is_purged = np.zeros((n_folds, len(table)), dtype=bool)
    for sequence in range(sequences.max() + 1):
        rows = np.flatnonzero(sequences == sequence)
        rows = rows[np.argsort(starts[rows], kind="stable")]
        block[rows] = _assign_blocks(table, rows, n_folds)
        same_recording = table.recordings == table.recordings[rows[0]]
        for fold in np.unique(block[rows]):
            test_rows = rows[block[rows] == fold]
            start, stop = starts[test_rows].min(), stops[test_rows].max()
            # The purge interval is the longer of one window and a tenth of the block.
            purge = 0.999 * max(stops[test_rows[0]] - starts[test_rows[0]], (stop - start) / 10)
            is_purged[fold] |= same_recording & (stops > start - purge) & (starts < stop + purge)
    pairs = [
        (np.flatnonzero(~is_purged[fold]), np.flatnonzero(block == fold))
        for fold in np.unique(block)
    ]
    if any(train.size == 0 for train, _ in pairs):
        raise InputError(
            f"Cannot create n_folds={n_folds} time-blocked folds from {len(table)} windows or "
            "rows: a fold has no training data. Provide 2 or more recordings or rows per class, "
            "or longer recordings."
        )
    groups = _encode_consecutively(sequences * n_folds + block)
    return Folds("time", pairs, table.get_cases(groups), groups)


def _assign_blocks(table: FeatureTable, rows: Indices, n_folds: int) -> Indices:
    """Return the block of each of `rows`, which are one class of one recording in time order.

    If the class occurs in several episodes, and none dominates, no episode is divided.
    """
    positions = np.arange(len(rows))
    if table.tabular:
        episodes = np.cumsum(np.diff(rows, prepend=rows[0]) > 1)
        lengths = np.bincount(episodes)
        if lengths.max() <= _MAX_EPISODE_FRACTION * len(rows):
            positions = (np.cumsum(lengths) - (lengths + 1) // 2)[episodes]
    return positions * n_folds // len(rows)


def _make_train_test_pairs(fold_of_row: Indices) -> list[tuple[Indices, Indices]]:
    return [
        (np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold))
        for fold in np.unique(fold_of_row)
    ]


def _find_unique_pairs(groups: Indices, labels: Indices) -> Indices:
    """Return the distinct (group, label) pairs, as an array of shape (n_pairs, 2)."""
    base = labels.max() + 1
    return np.column_stack(np.divmod(np.unique(groups * base + labels), base))


def _encode_consecutively(values: Indices) -> Indices:
    return np.unique(values, return_inverse=True)[1]
