"""The reason for a classifier's verdict on a table row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faultsift.data import Floats
from faultsift.diagnoser.calibration import MIN_PROBABILITY_MARGIN
from faultsift.diagnoser.explanation import find_top_columns
from faultsift.diagnoser.predictions import Predictions
from faultsift.features.tabular.extractor import FeatureDescription

#: The width of the central 90% of a normal distribution, in standard deviations.
_USUAL_RANGE_DEVIATIONS = 3.29
#: A cited column separates the medians of two classes by this many standard deviations, and its
#: value is nearer to the predicted class by as many.
_MIN_SEPARATION = 0.8


@dataclass(frozen=True, eq=False)
class RowExplainer:
    """Cites the columns that support a label. The arrays have shape (n_classes, n_columns)."""

    features: Sequence[FeatureDescription]
    classes: Sequence[str]
    medians: Floats
    usual_lows: Floats
    usual_highs: Floats

    def explain_rows(self, predictions: Predictions, values: Floats) -> list[str]:
        """Return a sentence for each row of `values`."""
        labels = predictions.labels
        runner_ups = np.argsort(-predictions.probabilities, axis=1, kind="stable")[:, 1]
        deviations = (self.usual_highs - self.usual_lows) / _USUAL_RANGE_DEVIATIONS
        deviations = np.maximum(deviations, 0.02 * np.ptp(self.medians, axis=0) + 1e-150)
        with np.errstate(over="ignore", invalid="ignore"):  # A missing value is never cited.
            label_z, runner_up_z = (
                np.abs(values - self.medians[indices]) / deviations[indices]
                for indices in (labels, runner_ups)
            )
            separations = np.abs(self.medians[labels] - self.medians[runner_ups]) / (
                (deviations[labels] + deviations[runner_ups]) / 2
            )
            support = np.minimum(runner_up_z - label_z, separations)
        is_category = np.array([feature.category is not None for feature in self.features])
        is_supporting = (support >= _MIN_SEPARATION) & (
            ~is_category | self._is_unusual(values, runner_ups)
        )
        supporting_columns = find_top_columns(np.where(is_supporting, support, 0))
        unusual_columns = find_top_columns(np.where(self._is_unusual(values, labels), label_z, 0))
        sentences = []
        for index, (label, runner_up) in enumerate(
            zip(labels.tolist(), runner_ups.tolist(), strict=True)
        ):
            name, other, row = self.classes[label], self.classes[runner_up], values[index]
            if predictions.novelty[index] > 1:
                details = ", ".join(
                    self._describe_value(column, row[column], label)
                    for column in unusual_columns[index]
                )
                details = details or "no training row has this combination of values"
                sentence = f"Out of distribution. The nearest class is {name}, but {details}."
            elif predictions.low_margin[index]:
                sentence = (
                    f"The probabilities of {name} and {other} differ by less than "
                    f"{MIN_PROBABILITY_MARGIN}."
                )
            elif columns := supporting_columns[index]:
                details = "; ".join(
                    self._describe_value(column, row[column], label, runner_up)
                    for column in columns
                )
                sentence = f"Closer to {name} than to {other}: {details}."
            else:
                sentence = f"Closer to {name} than to {other} in no single column, but combined."
            sentences.append(sentence)
        return sentences

    def _is_unusual(self, values: Floats, labels: np.ndarray) -> np.ndarray:
        return (values < self.usual_lows[labels]) | (values > self.usual_highs[labels])

    @cached_property
    def _formats(self) -> list[str]:
        """Each column's number format, with enough digits to resolve its usual ranges."""
        magnitudes = np.maximum(np.abs(self.usual_lows), np.abs(self.usual_highs)).max(axis=0)
        widths = np.ptp(self.medians, axis=0) + (self.usual_highs - self.usual_lows).min(axis=0)
        ratios = np.divide(magnitudes, widths, out=np.ones_like(widths), where=widths > 0)
        digits = np.log10(np.maximum([30 * ratios, magnitudes], 1)).max(axis=0)
        return [f".{count:.0f}g" for count in np.floor(digits + 1).clip(3, 9)]

    def _describe_value(
        self, column: int, value: float, label: int, other_label: int | None = None
    ) -> str:
        feature, number_format = self.features[column], self._formats[column]
        if feature.category is not None:
            state = f"{feature.name} is {'' if value > 0.5 else 'not '}{feature.category}"
            rare_label = label if other_label is None else other_label
            return f"{state} (rare for {self.classes[rare_label]})"
        unit = f" {feature.physical_unit}".rstrip()

        def format_range(index: int) -> str:
            bounds = (self.usual_lows[index, column], self.usual_highs[index, column])
            texts = dict.fromkeys(format(bound, number_format) for bound in bounds)
            return f"{' to '.join(texts)}{unit} for {self.classes[index]}"

        ranges = [format_range(index) for index in (label, other_label) if index is not None]
        return f"{feature.name} is {value:{number_format}}{unit} (usually {', '.join(ranges)})"
