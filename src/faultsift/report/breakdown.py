"""Accuracy of an evaluation by unit and by condition, and its ranked misclassifications."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np

from faultsift.evaluation.result import Cases

#: A condition with more distinct values is binned if it is numeric, and omitted otherwise.
_MAX_VALUES = 12
_BIN_COUNT = 5


@dataclass(frozen=True)
class GroupScore:
    """Classification results for one group of cases."""

    name: str
    case_count: int
    correct_count: int
    unknown_count: int
    #: The true label of the group's first case.
    true_label: str
    #: The most frequent incorrect prediction, or ``None`` if all are correct.
    most_common_error: str | None

    @property
    def accuracy(self) -> float:
        return self.correct_count / self.case_count


def score_by_unit(cases: Cases) -> list[GroupScore]:
    """Score each (unit, true label) pair, sorted by ascending accuracy."""
    groups = _group_indices(
        (unit, true_label) if unit else None
        for unit, true_label in zip(cases.unit, cases.truth, strict=True)
    )
    scores = (
        _score_group(cases, cases.unit[indices[0]] or "", indices) for indices in groups.values()
    )
    return sorted(
        scores,
        key=lambda score: (score.accuracy, -score.unknown_count, score.true_label, score.name),
    )


def score_by_condition(cases: Cases) -> dict[str, list[GroupScore]]:
    """Score each value or bin of each non-constant condition."""
    scores = {}
    for name, values in cases.conditions.items():
        bin_names = _bin_values(set(values) - {""})
        if 1 < len(ordered_names := list(dict.fromkeys(bin_names.values()))) <= _MAX_VALUES:
            groups = _group_indices(map(bin_names.get, values))
            scores[name] = [
                _score_group(cases, bin_name, groups[bin_name]) for bin_name in ordered_names
            ]
    return scores


def rank_misclassifications(cases: Cases) -> list[int]:
    """Return indices of misclassified cases: status ``ok`` first, by descending probability."""
    errors = np.flatnonzero(~cases.is_correct()).tolist()
    return sorted(
        errors, key=lambda index: (cases.status[index] != "ok", -(cases.probability[index] or 0))
    )


def _bin_values(values: set[str]) -> dict[str, str]:
    """Map each of `values`, in sorted order, to itself or to the name of its bin."""
    try:
        ordered = sorted(values, key=float)
    except ValueError:
        return {value: value for value in sorted(values)}
    if len(ordered) <= _MAX_VALUES:
        return {value: value for value in ordered}
    parts = (part.tolist() for part in np.array_split(np.array(ordered), _BIN_COUNT))
    return {value: f"{part[0]} to {part[-1]}" for part in parts for value in part}


def _group_indices(keys: Iterable[Hashable]) -> dict[Hashable, list[int]]:
    groups = defaultdict(list)
    for index, key in enumerate(keys):
        if key is not None:
            groups[key].append(index)
    return groups


def _score_group(cases: Cases, name: str, indices: list[int]) -> GroupScore:
    errors = [
        cases.predicted[index] for index in indices if cases.predicted[index] != cases.truth[index]
    ]
    return GroupScore(
        name=name,
        case_count=len(indices),
        correct_count=len(indices) - len(errors),
        unknown_count=sum(cases.status[index] == "unknown" for index in indices),
        true_label=cases.truth[indices[0]],
        most_common_error=Counter(errors).most_common(1)[0][0] if errors else None,
    )
