"""Identification of the classes that are bearing defects, and of the columns that detect them."""

import numpy as np

from faultsift.data import FeatureTable, Floats, Indices
from faultsift.features.registry import select_families
from faultsift.features.steps.bearings import get_fault_order_features

_MIN_DETECTED_FRACTION = 0.25


def find_bearing_fault_columns(table: FeatureTable) -> Indices:
    """Return the indices of all columns from steps that declare `measures_bearing_faults`."""
    families = select_families(table.families, lambda step: step.measures_bearing_faults)
    return np.flatnonzero([family in families for family in table.families])


def find_fault_order_columns(table: FeatureTable) -> tuple[Indices, float]:
    """Return the evidence columns of the bearing fault orders, and their detection threshold."""
    names, threshold = get_fault_order_features()
    return np.flatnonzero([name.endswith(names) for name in table.names]), threshold


def compute_dominant_order_fractions(table: FeatureTable) -> Floats:
    """Return the fraction of each class's rows in which each order is detected and dominant."""
    columns, threshold = find_fault_order_columns(table)
    evidence, class_masks = table.values[:, columns], np.eye(len(table.classes))[table.labels].T
    is_dominant = evidence >= np.fmax.reduce(evidence, axis=1, keepdims=True, initial=threshold)
    return class_masks @ is_dominant / np.maximum(class_masks.sum(axis=1, keepdims=True), 1)


def find_bearing_defect_classes(table: FeatureTable) -> np.ndarray:
    """Return a mask of the classes in which a fault order is detected in many rows.

    Not all defects show at their order: half of the CWRU ball faults do not.
    """
    return compute_dominant_order_fractions(table).sum(axis=1) > _MIN_DETECTED_FRACTION
