"""Formatting of the reason for a verdict."""

from collections.abc import Sequence

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.diagnoser.calibration import MIN_PROBABILITY_MARGIN
from faultsift.diagnoser.predictions import Predictions

#: The maximum number of features that one reason cites.
_MAX_FEATURES = 3


def explain_classifications(
    predictions: Predictions,
    values: Floats,
    names: Sequence[str],
    classes: Sequence[str],
    *,
    medians: Floats,
    deviations: Floats,
) -> list[str]:
    """Return a sentence for each case, given one row of `values` per case.

    `medians` and `deviations` have shape (n_classes, n_columns).
    """

    def compute_z_distances(class_indices: Indices) -> Floats:
        with np.errstate(over="ignore"):  # A missing value gives 0.
            return np.nan_to_num(
                np.abs(values - medians[class_indices]) / deviations[class_indices]
            )

    runner_up_labels = np.argsort(-predictions.probabilities, axis=1, kind="stable")[:, 1]
    label_z = compute_z_distances(predictions.labels)
    runner_up_z = compute_z_distances(runner_up_labels)
    discriminative_columns = find_top_columns(
        np.minimum(runner_up_z, 6) - np.minimum(label_z, 6) + 1e-6 * np.minimum(runner_up_z, 1e3)
    )
    outlying_columns = find_top_columns(label_z)
    sentences = []
    for case, (label, runner_up) in enumerate(
        zip(predictions.labels, runner_up_labels, strict=True)
    ):
        row, class_name = values[case], classes[label]
        if predictions.novelty[case] > 1:
            details = ", ".join(
                f"{names[column]} is {row[column]:.3g} (median {medians[label, column]:.3g})"
                for column in outlying_columns[case]
            )
            sentence = f"Out of distribution. The nearest class is {class_name}, but {details}."
        elif predictions.contradicted[case]:
            sentence = (
                f"The nearest class is {class_name}, but the fault orders are inconsistent with it."
            )
        elif predictions.low_margin[case]:
            sentence = (
                f"The probabilities of {class_name} and {classes[runner_up]} differ by less than "
                f"{MIN_PROBABILITY_MARGIN}."
            )
        else:
            details = ", ".join(
                f"{names[column]} {row[column]:.3g} (median {medians[label, column]:.3g} against "
                f"{medians[runner_up, column]:.3g})"
                for column in discriminative_columns[case]
            )
            details = details or "the features combined"
            sentence = f"Closer to {class_name} than to {classes[runner_up]} in {details}."
        sentences.append(sentence)
    return sentences


def find_top_columns(weights: Floats) -> list[list[int]]:
    """Return the indices of up to `_MAX_FEATURES` largest positive `weights` in each row."""
    remaining, rows = np.where(weights > 0, weights, 0.0), np.arange(len(weights))
    order = np.empty((len(weights), min(_MAX_FEATURES, weights.shape[1])), np.intp)
    counts = np.minimum(np.count_nonzero(remaining, axis=1), _MAX_FEATURES)
    for rank in range(order.shape[1]):  # Faster than a stable sort of thousands of columns.
        order[:, rank] = remaining.argmax(axis=1)
        remaining[rows, order[:, rank]] = 0
    return [columns[:count] for columns, count in zip(order.tolist(), counts, strict=True)]
