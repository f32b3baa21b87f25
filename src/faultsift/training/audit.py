"""Warnings about data that can bias a score, and recommendations on what to record next."""

from collections.abc import Iterator, Sequence

import numpy as np

from faultsift.data import Indices
from faultsift.evaluation.aggregation import find_first_rows
from faultsift.evaluation.result import Evaluation
from faultsift.evaluation.splits import Folds, count_episodes_per_class, count_groups_per_class
from faultsift.text import format_count, format_list
from faultsift.training.conditions import Quantity
from faultsift.training.dataset import Dataset

#: The score of a class with fewer units is reported as unreliable.
MIN_UNITS_PER_CLASS = 5
#: A class with a lower recall gets a recommendation.
_MIN_ACCEPTABLE_RECALL = 0.8


def audit_dataset(dataset: Dataset, folds: Folds, healthy_only: bool) -> list[str]:
    """Return the warnings on the split, the number of units, and confounded conditions."""
    if healthy_only:
        return list(_warn_weak_split(dataset, folds))
    return [
        *_warn_weak_split(dataset, folds),
        *_warn_small_classes(dataset, folds),
        *_warn_confounded_conditions(dataset),
        *_warn_single_episodes(dataset, folds),
    ]


def make_recommendations(dataset: Dataset, evaluation: Evaluation) -> list[str]:
    """Return the changes to the data that would improve the model or its validation."""
    table, recommendations = dataset.table, []
    if evaluation.balanced_accuracy is None:
        return [
            "Record healthy data at every speed, load and season in which the machine runs. "
            "Any other state raises an alarm, faulty or not."
        ]
    if table.has_units:
        counts = count_groups_per_class(table.units, table.labels, len(table.classes)).tolist()
        recommendations += [
            f"Record {format_count(MIN_UNITS_PER_CLASS - count, 'more unit')} of the class "
            f"{name!r}."
            for name, count in zip(table.classes, counts, strict=True)
            if 0 < count < MIN_UNITS_PER_CLASS
        ]
    elif not dataset.is_simulated:
        recommendations.append(
            f"Record at least {MIN_UNITS_PER_CLASS} machines or parts of each class, and name "
            "them as units. Only then is the score valid for a machine that the model has not seen."
        )
    confusion = np.array(evaluation.confusion) * (1 - np.eye(len(evaluation.classes), dtype=int))
    for score in sorted(evaluation.per_class, key=lambda class_score: class_score.recall)[:3]:
        if score.recall < _MIN_ACCEPTABLE_RECALL:
            confused_class = evaluation.classes[
                confusion[evaluation.classes.index(score.label)].argmax()
            ]
            recommendations.append(
                f"{score.label!r} has a recall of {score.recall:.0%}, and is most often confused "
                f"with {confused_class!r}. Check the labels of its errors, and record more of both."
            )
    if any(step.measures_bearing_faults for step in dataset.skipped_steps):
        recommendations.append(
            "If these are bearings, give each recording's 'rpm' and 'bearing'. Fault orders "
            "generalise to other machines far better than other features."
        )
    return recommendations


def _warn_weak_split(dataset: Dataset, folds: Folds) -> Iterator[str]:
    table = dataset.table
    if folds.split == "time":
        source = {"row": "log", "recording": "recordings"}[table.item_kind]
        yield (
            f"The test data are blocks of time from the same {source} as the training data, "
            "separated by a purge interval. The score is weak evidence for another recording, and "
            "none for another machine."
        )
    elif folds.split == "recording" or (folds.split == "row" and table.has_units):
        subject = (
            "The same units are" if table.has_units else "No units are named, so one machine may be"
        )
        yield f"{subject} on both sides of the split. The score may not hold for a new machine."


def _warn_small_classes(dataset: Dataset, folds: Folds) -> Iterator[str]:
    table = dataset.table
    n_classes, names = len(table.classes), np.array(table.classes, dtype=object)
    noun = "unit" if table.has_units else table.item_kind
    groups = table.units if table.has_units else table.get_cases(table.recordings)
    counts = count_groups_per_class(groups, table.labels, n_classes)
    if (counts == 1).any():
        yield (
            f"These classes have only one {noun} each: {format_list(names[counts == 1], 20)}. "
            f"The model may have learned that {noun} and not the class."
        )
    if (is_untested := count_groups_per_class(folds.groups, table.labels, n_classes) == 1).any():
        yield (
            f"The score excludes {format_list(names[is_untested], 20)}: holding out the only group "
            "of a class leaves no training data for it. The model has these classes, untested."
        )
    if (is_small := (counts > 1) & (counts < MIN_UNITS_PER_CLASS)).any():
        pairs = zip(names[is_small], counts[is_small], strict=True)
        description = format_list((f"{name} ({count})" for name, count in pairs), 20)
        yield f"Too few {noun}s for a reliable score: {description}."


def _warn_single_episodes(dataset: Dataset, folds: Folds) -> Iterator[str]:
    table = dataset.table
    if not (table.tabular and folds.split == "time"):
        return
    is_single = count_episodes_per_class(table) == 1
    if is_single.any():
        names = format_list(np.array(table.classes, dtype=object)[is_single], 20)
        yield (
            f"Class and time coincide: each of {names} occurs in one run of consecutive rows. The "
            "model may have learned a drift and not the class. Record each class in several runs."
        )


def _warn_confounded_conditions(dataset: Dataset) -> Iterator[str]:
    rows = find_first_rows(dataset.items)
    items, labels = dataset.items[rows], dataset.table.labels[rows]
    for name, column in dataset.conditions.items():
        values = np.array([column[item] for item in items], dtype=object)
        quantity = dataset.measured_conditions.get(name, Quantity(name))
        is_known = values != ""
        descriptions = []
        for label in _find_separated_classes(
            values[is_known], labels[is_known], quantity.tolerance
        ):
            class_values = format_list(dict.fromkeys(values[is_known & (labels == label)]), 3)
            description = f"{dataset.table.classes[label]} only at {class_values} {quantity.unit}"
            descriptions.append(description.strip())
        if descriptions:
            noun = quantity.description
            yield (
                f"Class and {noun} coincide, and cannot be told apart: "
                f"{format_list(descriptions)}. The model may have learned the {noun} and not the "
                f"fault. Record every class at the same {noun}."
            )


def _find_separated_classes(values: np.ndarray, labels: Indices, tolerance: float) -> Sequence[int]:
    """Return the classes whose numeric range, or set of texts, has no value of another class."""
    classes = np.unique(labels).tolist()
    all_distinct = len(set(values)) == len(values)
    if len(classes) < 2 or (all_distinct and not tolerance and len(values) > len(classes)):
        return []  # A column that is unique for each recording is an identifier, not a condition.
    try:
        numbers = values.astype(float)
    except ValueError:
        return [
            label
            for label in classes
            if not set(values[labels == label]) & set(values[labels != label])
        ]
    separated = []
    for label in classes:
        class_values, other_values = numbers[labels == label], numbers[labels != label]
        low, high = class_values.min() * (1 - tolerance), class_values.max() * (1 + tolerance)
        # If one class lies on both sides of another, only the inner class is separated.
        if not ((other_values >= low) & (other_values <= high)).any():
            separated.append(label)
    return separated
