"""Aggregation of window scores into one score per case."""

from typing import Literal

import numpy as np

from faultsift.data import Floats, Indices

Vote = Literal["mean", "majority"]


def aggregate_scores(scores: Floats, cases: Indices, vote: Vote = "mean") -> Floats:
    """Return one row for each case 0, 1, ...: the mean score, or the fraction of windows won.

    >>> scores = np.array([[0.0, 1.0], [0.0, 1.0], [9.0, 0.0]])
    >>> aggregate_scores(scores, np.zeros(3, int), "majority").round(2)
    array([[0.33, 0.67]])
    """
    if vote == "majority":
        scores = np.eye(scores.shape[1])[scores.argmax(axis=1)]
    sums = np.column_stack([np.bincount(cases, weights=column) for column in scores.T])
    return sums / np.bincount(cases)[:, None]


def find_first_rows(cases: Indices) -> Indices:
    """Return the index of the first row of each case."""
    return np.unique(cases, return_index=True)[1]


def compute_group_medians(values: Floats, cases: Indices) -> Floats:
    """Return the median of the values of each case 0, 1, ..."""
    sorted_values, counts = values[np.lexsort((values, cases))], np.bincount(cases)
    offsets = np.cumsum(counts) - counts
    return (sorted_values[offsets + (counts - 1) // 2] + sorted_values[offsets + counts // 2]) / 2
