"""Division of a class that mixes several faults, such as ``bad``, into one subclass per fault.

A model with one mean or one boundary per class misses the rarer parts of a mixed class, and
feature selection treats the whole class as its most common part.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from faultsift.data import FeatureTable, Floats, Indices
from faultsift.diagnoser.evidence import Evidence
from faultsift.features.registry import select_families
from faultsift.models.fitted.base import Fitted, IntArray

#: A subclass needs this many units or recordings, and this fraction of its class's recordings.
_MIN_GROUP_COUNT, _MIN_FRACTION = 2, 0.06
#: Recordings without a finding form a subclass of their own from this fraction of their class.
_MIN_SILENT_FRACTION = 0.25
#: Findings that occur beside other faults more often than alone.
_SECONDARY_FAULTS = ("cage", "electrical")


class SubclassMerger(Fitted):
    """Gives each class the highest score of its subclasses."""

    kind = "subclasses"
    shapes: ClassVar = {"parents": "inputs"}
    #: The class of each subclass, in ascending order.
    parents: IntArray

    def apply(self, values: Floats) -> Floats:
        return np.maximum.reduceat(values, np.unique(self.parents, return_index=True)[1], axis=1)


def split_mixed_classes(
    table: FeatureTable, evidence: Mapping[int, Evidence], healthy: int | None
) -> tuple[FeatureTable, SubclassMerger | None]:
    """Return `table` labelled by subclass, and the map back, or ``None`` if no class is mixed.

    A class is mixed if two or more faults lead the findings of its recordings, and no other class
    shows them as often. `evidence` is keyed by the values of ``table.recordings``.
    """
    leading = {recording: _get_leading_fault(item) for recording, item in evidence.items()}
    faults = np.array([leading.get(recording, "") for recording in table.recordings.tolist()])
    groups = table.units if table.has_units else table.recordings
    masks = [table.labels == label for label in range(len(table.classes))]
    rates = [
        {fault: count / mask.sum() for fault, count in Counter(faults[mask].tolist()).items()}
        for mask in masks
    ]
    labels, names = np.zeros_like(table.labels), []
    parents: list[int] = []
    for label, (name, mask) in enumerate(zip(table.classes, masks, strict=True)):
        parts = [
            fault
            for fault, rate in sorted(rates[label].items())
            if fault
            and rate >= max(_MIN_FRACTION, *(other.get(fault, 0) for other in rates))
            and len(np.unique(groups[mask & (faults == fault)])) >= _MIN_GROUP_COUNT
        ]
        labels[mask] = len(parents)
        if label == healthy or len(parts) < 2:
            names.append(name)
        else:
            is_silent = mask & (faults == "")
            if rates[label].get("", 0) >= _MIN_SILENT_FRACTION and (
                len(np.unique(groups[is_silent])) >= _MIN_GROUP_COUNT
            ):
                parts.append("")
            labels[mask] += _assign_parts(table, mask, faults[mask], parts)
            names += [f"{name} ({part or 'no finding'})" for part in parts]
        parents += [label] * (len(names) - len(parents))
    if len(names) == len(table.classes):
        return table, None
    merger = SubclassMerger(parents=np.array(parents))
    return replace(table, labels=labels, classes=tuple(names)), merger


def _get_leading_fault(evidence: Evidence) -> str:
    faults = (item.fault for item in evidence.findings if item.fault not in _SECONDARY_FAULTS)
    return next(faults, "")


def _assign_parts(
    table: FeatureTable, mask: np.ndarray, faults: np.ndarray, parts: list[str]
) -> Indices:
    """Return the index in `parts` for each row in `mask`: its fault, or else the nearest part."""
    from faultsift.models.scaling import fit_standard_scaler

    families = select_families(table.families, lambda step: step.is_machine_invariant)
    values = table.values[:, np.isin(table.families, families or table.families)]
    values = fit_standard_scaler(values).apply(values[mask])
    centres = np.array([values[faults == part].mean(axis=0) for part in parts])
    distances = (centres**2).sum(axis=1) - 2 * values @ centres.T
    recordings = np.unique(table.recordings[mask], return_inverse=True)[1]
    totals = np.column_stack([np.bincount(recordings, weights=column) for column in distances.T])
    indices = totals.argmin(axis=1)[recordings]
    for index, part in enumerate(parts):
        indices[faults == part] = index
    return indices
