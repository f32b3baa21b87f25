"""Integer encoding of the user's labels and units."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from faultsift.data import Indices
from faultsift.diagnoser.decision import ANOMALY, HEALTHY, is_healthy_name
from faultsift.errors import InputError
from faultsift.io.names import natural_sort_key
from faultsift.text import format_list, format_suggestion, normalize_label

MAX_CLASSES = 200


@dataclass(frozen=True)
class LabelRequirements:
    """The constraints that the intended use places on the labels."""

    #: The class that means no fault, as the user named it.
    healthy: str | None = None
    #: Whether the labels are reduced to two classes: healthy and anomaly.
    healthy_only: bool = False
    #: Whether a model will be trained. A classifier requires two or more classes.
    training: bool = True

    @property
    def needs_labels(self) -> bool:
        return self.training and not self.healthy_only


@dataclass(frozen=True, eq=False)
class EncodedLabels:
    """The class names, the class index of each item, and the name of the healthy class."""

    names: tuple[str, ...]
    labels: Indices
    healthy: str | None


def encode_labels(
    labels: Sequence[str], requirements: LabelRequirements, data_name: str
) -> EncodedLabels:
    """Encode `labels` as sorted classes, or as healthy and anomaly. `data_name` is for errors."""
    names = sorted(set(labels), key=natural_sort_key)
    healthy = (
        None
        if requirements.healthy is None or names == [""]
        else find_class(requirements.healthy, names)
    )
    if requirements.healthy_only:
        healthy = _infer_healthy_class(names, data_name) if healthy is None else healthy
        return EncodedLabels(
            (HEALTHY, ANOMALY), np.array([int(label != healthy) for label in labels]), HEALTHY
        )
    if requirements.training:
        _check_class_count(names, len(labels), data_name)
    class_indices = {name: index for index, name in enumerate(names)}
    return EncodedLabels(
        tuple(names), np.array([class_indices[label] for label in labels]), healthy
    )


def find_class(requested: str, names: Sequence[str]) -> str:
    """Return the class in `names` that matches the ``--healthy`` value `requested`."""
    for name in names:
        if normalize_label(name) == normalize_label(requested):
            return name
    raise InputError(
        f"--healthy {requested}: there is no such class.{format_suggestion(requested, names)} "
        f"The classes are {format_list(names, 20)}."
    )


def merge_groups(keys: Sequence[object], links: Iterable[Sequence[int]]) -> Indices:
    """Return a group id for each item, equal for equal `keys` and for the indices in a link.

    The id is the index of the group's first item.

    >>> merge_groups(["a", "b", "a", "c"], [[1, 3]]).tolist()
    [0, 1, 0, 1]
    """
    first_indices: dict[object, int] = {}
    ids = [first_indices.setdefault(key, index) for index, key in enumerate(keys)]
    merged_ids = np.arange(len(ids), dtype=np.intp)
    edges = {(ids[link[0]], ids[index]) for link in links for index in link}
    if edges := {(first, second) for first, second in edges if first != second}:
        from scipy.cluster.hierarchy import DisjointSet

        disjoint_set = DisjointSet({group for edge in edges for group in edge})
        for edge in edges:
            disjoint_set.merge(*edge)
        for subset in disjoint_set.subsets():
            merged_ids[list(subset)] = min(subset)
    return merged_ids[ids]


def encode_units(
    units: Sequence[str | None], duplicates: Iterable[Sequence[int]], warnings: list[str]
) -> Indices:
    """Return unit ids, or -1 throughout if none is named. Units linked by `duplicates` merge."""
    if not any(units):
        return np.full(len(units), -1)
    if n_unnamed := sum(not unit for unit in units):
        warnings.append(
            f"{n_unnamed} of {len(units)} have no unit, and each was treated as a separate "
            "machine. If any share a machine, the score is too high: name every unit."
        )
    return merge_groups([unit or index for index, unit in enumerate(units)], duplicates)


def _infer_healthy_class(names: list[str], data_name: str) -> str:
    candidates = names if len(names) == 1 else [label for label in names if is_healthy_name(label)]
    if len(candidates) != 1:
        raise InputError(
            f"{data_name} has the classes {format_list(names)}. "
            "Name the one to learn from with --healthy."
        )
    return candidates[0]


def _check_class_count(names: list[str], n_items: int, data_name: str) -> None:
    if len(names) < 2:
        raise InputError(
            f"{data_name} has only one usable class, {format_list(names)}, and a diagnoser needs "
            "two or more. Add examples of another, or learn from healthy data alone with "
            "--recipe healthy-only."
        )
    if len(names) > MAX_CLASSES or (len(names) > 30 and len(names) > n_items / 2):
        raise InputError(
            f"{data_name} has {len(names)} different labels among {n_items}, such as "
            f"{format_list(names, 3)}. Labels are a few classes (at most {MAX_CLASSES}), not "
            "measurements or ids. Check which column is the label."
        )
