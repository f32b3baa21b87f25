"""Recognition of the columns that group a table's rows by machine, part or batch."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.evaluation.splits import can_hold_out
from faultsift.features.tabular.extractor import is_text_column, parse_numeric_column
from faultsift.features.tabular.identifiers import (
    UNIT_NAME_PATTERNS,
    is_equipment_name,
    is_id_name,
    is_integer_column,
)
from faultsift.io import Table, is_label_name
from faultsift.text import normalize_name

if TYPE_CHECKING:
    from pandas import DataFrame

#: A column determines the label if two rows of one group agree this often, corrected for chance.
_MIN_LABEL_AGREEMENT = 0.8
#: Without a telling name, fewer groups are indistinguishable from the levels of a feature.
_MIN_UNNAMED_GROUPS = 4
#: The ratio of the variance between groups to that within them at which a column clusters.
_MIN_VARIANCE_RATIO = 4.0
_MAX_CLUSTERING_COLUMNS = 30


class GroupColumn(NamedTuple):
    """A column whose equal values mark related rows. Tuples sort by preference as the unit."""

    #: 0 to 4 for the names of `UNIT_NAME_PATTERNS`; higher for weaker evidence.
    rank: int
    group_count: int
    name: str
    #: Whether the values are text or integers. Others are measurements too, and stay features.
    is_identifier: bool


def find_group_columns(
    table: Table, labels: Indices | None, reserved: set[str | None]
) -> list[GroupColumn]:
    """Return the group columns that are not `reserved`, the best choice for the unit first.

    `labels` has each row's class index, or -1 for none. It is ``None`` for healthy-only data.
    """
    frame = table.frame.drop(columns=[name for name in reserved if name])
    if labels is not None:  # Repeated rows would make every column look like a group.
        is_selected = (labels >= 0) & ~frame.duplicated().to_numpy()
        if np.count_nonzero(is_selected) > 0.05 * len(frame):
            frame, labels = frame[is_selected], labels[is_selected]
    columns = []
    for name in frame.columns:
        if name != table.time_column and (column := _classify_column(table, frame, name, labels)):
            columns.append(column)
    return sorted(columns, key=lambda column: column[:2])


def compute_label_agreement(groups: Indices, labels: Indices) -> float:
    """Return how often two rows of one group have one label: 0 by chance, and 1 for always.

    >>> compute_label_agreement(np.array([0, 0, 1, 1, 2, 2]), np.array([0, 0, 1, 1, 0, 0]))
    1.0
    """

    def count_pairs(keys: Indices) -> float:
        counts = np.unique(keys, return_counts=True)[1].astype(float)
        return float(counts @ (counts - 1))

    chance = count_pairs(labels) / max(len(labels) * (len(labels) - 1), 1)
    observed = count_pairs(groups * (labels.max() + 2) + labels) / max(count_pairs(groups), 1)
    return (observed - chance) / (1 - chance) if chance < 1 else 0.0


def _classify_column(
    table: Table, frame: DataFrame, name: str, labels: Indices | None
) -> GroupColumn | None:
    cells = frame[name]
    group_count = cells.nunique()
    if not 1 < group_count <= 0.9 * cells.count():
        return None
    for rank, pattern in enumerate(UNIT_NAME_PATTERNS):
        if pattern.fullmatch(normalize_name(name)):
            return GroupColumn(rank, group_count, name, True)
    if is_label_name(name) or cells.dtype.kind in "Mm":
        return None
    is_present, is_text = cells.notna().to_numpy(), is_text_column(cells)
    values = parse_numeric_column(cells)[0]
    groups = (cells.factorize()[0] if is_text else np.unique(values, return_inverse=True)[1])[
        is_present
    ]
    is_discrete = is_text or is_integer_column(values)
    has_id_name = is_id_name(name, is_discrete=is_discrete)
    is_equipment = (
        is_discrete and is_equipment_name(name) and (is_text or has_id_name or _is_regular(groups))
    )

    def make_column(rank: int) -> GroupColumn:
        return GroupColumn(len(UNIT_NAME_PATTERNS) + rank, group_count, name, is_discrete)

    def is_clustered() -> bool:
        others = frame[is_present].drop(columns=name).select_dtypes("number")
        strata = np.zeros_like(groups) if labels is None else labels[is_present]
        return _is_clustered(others.iloc[:, :_MAX_CLUSTERING_COLUMNS], groups, strata)

    if labels is not None and (
        compute_label_agreement(groups, labels[is_present]) >= _MIN_LABEL_AGREEMENT
    ):
        can_split = can_hold_out(groups, labels[is_present])
        if has_id_name or is_equipment:
            return make_column(0 if can_split else 4)
        if (
            can_split
            and _MIN_UNNAMED_GROUPS <= group_count <= len(groups) / 2
            and (
                is_text
                or (is_discrete and _is_regular(groups))  # Not a reading that is held.
                or _has_alternating_labels(groups, labels[is_present])
                or is_clustered()
            )
        ):
            return make_column(1 if is_discrete else 2)
    if is_equipment or (is_discrete and _is_interleaved(table, name)):
        return make_column(3)
    if has_id_name and labels is not None and is_clustered():
        return make_column(3)
    return None


def _is_regular(groups: Indices) -> bool:
    """Return whether the groups are contiguous, or more even in size than chance makes them."""
    sizes = np.bincount(groups)
    sizes = sizes[sizes > 0]
    is_contiguous = np.count_nonzero(np.diff(groups)) < 1.1 * len(sizes)
    is_even = len(sizes) >= _MIN_UNNAMED_GROUPS and sizes.var() < 0.02 * sizes.mean()
    return bool(is_contiguous or is_even)


def _has_alternating_labels(groups: Indices, labels: Indices) -> bool:
    """Return whether the label changes along the sorted values more often than in a measurement."""
    group_labels = labels[np.unique(groups, return_index=True)[1]]
    fractions = np.bincount(group_labels + 1) / len(group_labels)
    expected_count = (len(group_labels) - 1) * (1 - fractions @ fractions)
    change_count = np.count_nonzero(np.diff(group_labels))
    return bool(change_count > np.maximum(np.count_nonzero(fractions), expected_count / 2))


def _is_clustered(others: DataFrame, groups: Indices, labels: Indices) -> bool:
    """Return whether another column has offsets by group that do not follow the groups' order."""
    ranks = others.reset_index(drop=True).groupby(labels).rank(pct=True)
    by_group = ranks.groupby(groups)
    means: Floats = by_group.mean().to_numpy()
    if len(means) < _MIN_UNNAMED_GROUPS or not means.size:
        return False
    sizes = by_group.size().to_numpy()
    within = np.nansum((ranks - by_group.transform("mean")) ** 2, axis=0) / (
        len(groups) - len(means)
    )
    # Second differences cancel a smooth dependence on a measurement.
    curvatures = np.nan_to_num(np.diff(means, 2, axis=0)) ** 2
    noise_gains = 1 / sizes[:-2] + 4 / sizes[1:-1] + 1 / sizes[2:]
    between = np.median(curvatures / noise_gains[:, None], axis=0) / 0.455  # Median of chi-square.
    is_rough = np.median(curvatures, axis=0) > 0.5 * np.nan_to_num(means).var(axis=0)
    ratio = _MIN_VARIANCE_RATIO * (1 + 8 / len(means))
    return bool((is_rough & (between > ratio * within)).any())


def _is_interleaved(table: Table, name: str) -> bool:
    """Return whether each time occurs once for each value of the column `name`."""
    if table.times is None or 2 * len(np.unique(table.times)) > len(table.times):
        return False
    pairs = table.frame[[name]].assign(**{f"{name} time": table.times})
    rows_per_time = len(pairs) / len(np.unique(table.times))
    return pairs[name].nunique() <= 1.5 * rows_per_time and not pairs.duplicated().any()
