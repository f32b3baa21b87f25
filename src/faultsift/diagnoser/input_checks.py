"""Checks that the table columns which a model reads are present and in range."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from faultsift.data import FeatureTable, Floats, Indices
from faultsift.diagnoser.anomaly import MIN_FLEET_UNITS, AnomalyDetector
from faultsift.diagnoser.checks import Check, CheckInput
from faultsift.diagnoser.decision import Classifier, DecisionModel
from faultsift.diagnoser.predictions import Violation
from faultsift.models.fitted.base import AffineScaler, FloatArray, IntArray, Pipeline
from faultsift.models.fitted.novelty import NearestNeighbourDistance
from faultsift.text import format_list

#: A healthy-only model accepts a missing value in a column that lacked this fraction in training.
_MIN_OPTIONAL_FRACTION = 0.05
#: A value may exceed the range of its class by this fraction of the column's training range, or
#: by this multiple of the distance between the two most extreme values, whichever is more.
_RANGE_MARGIN, _TAIL_MARGIN = 0.5, 3.0
#: A class with fewer values in a column gets the range of all classes.
_MIN_CLASS_ROWS = 20
#: The fraction of held-out rows that may have too many columns outside the training range.
_OUTSIDE_FRACTION = 0.01
_MIN_OUTSIDE_COUNT = 2
#: The quantiles that bound the usual range of a class.
_USUAL_QUANTILES = (0.05, 0.95)
#: The drift, in standard deviations of training, that a format 1 model of a log accepts.
_STORED_DRIFT_DEVIATIONS = 11.0


class MissingInputCheck(Check):
    """Accepts missing values only where training had them, and the label does not rest on them."""

    kind = "missing-input"
    shapes: ClassVar = {"is_optional": "used", "is_usually_missing": "classes used"}
    is_optional: IntArray
    is_usually_missing: IntArray
    #: The most optional values that a training row lacked.
    max_missing_count: int

    def find_violations(self, inputs: CheckInput) -> Iterator[Violation]:
        is_missing = np.isnan(inputs.values)
        if not is_missing.any():
            return
        is_required = is_missing & (self.is_optional == 0)
        lacks_required = is_required.any(axis=1)
        lacks_many = ~lacks_required & (is_missing.sum(axis=1) > self.max_missing_count)
        is_undetermined = self._find_undetermined_rows(inputs, ~(lacks_required | lacks_many))
        for mask, cells, explanation in (
            (lacks_required, is_required, "which the model requires"),
            (lacks_many, is_missing, "more than any training row lacked"),
            (is_undetermined, is_missing, "which could change the label"),
        ):

            def describe(row: int, cells: np.ndarray = cells, text: str = explanation) -> str:
                names = (
                    inputs.feature_names[column] for column in np.flatnonzero(cells[row]).tolist()
                )
                return f"No value for {format_list(names)}, {text}."

            yield Violation(self.kind, mask, describe)

    def _find_undetermined_rows(self, inputs: CheckInput, is_candidate: np.ndarray) -> np.ndarray:
        """Return the rows whose label changes if some class's medians fill their missing cells."""
        labels = inputs.predictions.labels
        is_undetermined = np.zeros(len(labels), dtype=bool)
        if not inputs.predictions.probabilities.shape[1]:
            return is_undetermined
        is_filled = np.isnan(inputs.values) & (self.is_usually_missing[labels] == 0)
        for medians in inputs.centres:
            if len(rows := np.flatnonzero(is_candidate & is_filled.any(axis=1) & ~is_undetermined)):
                filled = np.where(is_filled[rows], medians, inputs.values[rows])
                is_undetermined[rows] = inputs.predict_labels(filled) != labels[rows]
        return is_undetermined


class RangeCheck(Check):
    """Rejects a row with one value far outside its class's range, or many outside all ranges."""

    kind = "input-range"
    shapes: ClassVar = dict.fromkeys(("minima", "maxima"), "used") | dict.fromkeys(
        ("lower_limits", "upper_limits", "usual_lows", "usual_highs"), "classes used"
    )
    #: The range of each column in training, and how many columns of a row may be outside it.
    minima: FloatArray
    maxima: FloatArray
    max_outside_count: int
    lower_limits: FloatArray
    upper_limits: FloatArray
    #: The range of the central 90% of each class, which reasons cite.
    usual_lows: FloatArray
    usual_highs: FloatArray

    def find_violations(self, inputs: CheckInput) -> Iterator[Violation]:
        values, labels = inputs.values, inputs.predictions.labels
        is_far = (values < self.lower_limits[labels]) | (values > self.upper_limits[labels])
        is_outside = (values < self.minima) | (values > self.maxima)
        is_cited = np.where(is_far.any(axis=1, keepdims=True), is_far, is_outside)

        def describe(row: int) -> str:
            label, columns = labels[row], np.flatnonzero(is_cited[row]).tolist()
            details = [
                f"{inputs.feature_names[column]} is {values[row, column]:.5g} (usually "
                f"{self.usual_lows[label, column]:.5g} to {self.usual_highs[label, column]:.5g})"
                for column in columns
            ]
            name = inputs.classes[label]
            return f"Outside the training range of {name}: {format_list(details, 3)}."

        mask = is_far.any(axis=1) | (is_outside.sum(axis=1) > self.max_outside_count)
        yield Violation(self.kind, mask, describe)


def fit_input_checks(table: FeatureTable, model: DecisionModel) -> tuple[Check, ...]:
    """Return the checks of ``model.columns``, given the `table` that `model` was fitted to."""
    if not table.tabular:
        return ()
    values, n_classes = table.values[:, model.columns], len(model.centres)
    if model.is_healthy_only:  # Its monitor checks the ranges.
        is_missing = np.isnan(values[table.labels == 0])
        return (_make_missing_check(is_missing, is_missing.mean(axis=0) >= _MIN_OPTIONAL_FRACTION),)
    has_fleet = len(np.unique(table.units)) >= MIN_FLEET_UNITS
    groups = table.units if has_fleet else np.arange(len(table))
    return _fit_classifier_checks(values, table.labels, groups, n_classes)


def make_default_input_checks(model: DecisionModel, *, tabular: bool) -> tuple[Check, ...]:
    """Return the checks for a `model` from a format 1 file, which stores none."""
    if not tabular:
        return ()
    if isinstance(model, AnomalyDetector):
        return _make_stored_monitor_checks(model)
    match model:
        # The novelty score stores up to 2000 standardised training rows, with 0 where missing.
        case Classifier(
            novelty=Pipeline(
                links=(AffineScaler() as scaler, NearestNeighbourDistance(rows=rows), _)
            )
        ):
            is_variable = scaler.gain > 0
            values = scaler.centre + rows / np.where(is_variable, scaler.gain, 1.0)
            values[(rows == 0) & is_variable] = np.nan
            labels = model.model.apply(values).argmax(axis=1)
            return _fit_classifier_checks(values, labels, np.arange(len(rows)), len(model.centres))
    is_optional = np.zeros(len(model.columns), dtype=bool)
    return (_make_missing_check(is_optional[None], is_optional, len(model.centres)),)


def _make_stored_monitor_checks(model: AnomalyDetector) -> tuple[Check, ...]:
    is_ignored = model.monitor.channels.scale == 0
    missing_check = _make_missing_check(is_ignored[None], is_ignored)
    if model.monitor.drift is None:
        return (missing_check,)
    # Only a column whose drift is tracked can leave its range without an alarm.
    drift, n_columns = model.monitor.drift, len(model.columns)
    is_tracked = (drift.slew + drift.pace + drift.reach)[:n_columns] > 0
    margins = np.where(is_tracked, _STORED_DRIFT_DEVIATIONS * model.spreads, np.inf)
    range_check = RangeCheck(
        minima=np.full(n_columns, -np.inf),
        maxima=np.full(n_columns, np.inf),
        max_outside_count=0,
        lower_limits=model.centres - margins,
        upper_limits=model.centres + margins,
        usual_lows=model.centres - 1.645 * model.spreads,
        usual_highs=model.centres + 1.645 * model.spreads,
    )
    return missing_check, range_check


def _make_missing_check(
    is_missing: np.ndarray, is_optional: np.ndarray, n_classes: int = 2
) -> MissingInputCheck:
    return MissingInputCheck(
        is_optional=1 * is_optional,
        is_usually_missing=np.zeros((n_classes, len(is_optional)), dtype=np.intp),
        max_missing_count=int(is_missing[:, is_optional].sum(axis=1).max()),
    )


def _fit_classifier_checks(
    values: Floats, labels: Indices, groups: Indices, n_classes: int
) -> tuple[Check, ...]:
    is_missing = np.isnan(values)
    is_usually_missing = [
        2 * is_missing[labels == label].sum(axis=0) > np.count_nonzero(labels == label)
        for label in range(n_classes)
    ]
    missing_check = _make_missing_check(is_missing, is_missing.any(axis=0)).model_copy(
        update={"is_usually_missing": 1 * np.array(is_usually_missing)}
    )
    return missing_check, _fit_range_check(values, labels, groups, n_classes)


def _fit_range_check(
    values: Floats, labels: Indices, groups: Indices, n_classes: int
) -> RangeCheck:
    overall = _summarize_columns(values)
    minima, maxima = overall[0], overall[-1]
    tolerance = 1e-9 * np.maximum(np.abs(minima), np.abs(maxima))
    margin = (_RANGE_MARGIN + 2 / len(values)) * (maxima - minima) + tolerance
    is_binary = ~((values > minima + tolerance) & (values < maxima - tolerance)).any(axis=0)
    summaries, lower_limits, upper_limits = [], [], []
    for label in range(n_classes):
        rows = values[labels == label]
        counts = (~np.isnan(rows)).sum(axis=0)
        summary = np.where(counts > 0, _summarize_columns(rows if len(rows) else values), overall)
        summaries.append(summary)
        lowest, second_lowest, *_, second_highest, highest = np.where(
            is_binary | (counts < _MIN_CLASS_ROWS), overall, summary
        )
        lower_limits.append(lowest - np.maximum(margin, _TAIL_MARGIN * (second_lowest - lowest)))
        upper_limits.append(highest + np.maximum(margin, _TAIL_MARGIN * (highest - second_highest)))
    outside_counts = _count_held_out_extremes(values, groups) + _count_held_out_extremes(
        -values, groups
    )
    max_outside_count = int(np.quantile(outside_counts, 1 - _OUTSIDE_FRACTION, method="higher"))
    return RangeCheck(
        minima=minima - tolerance,
        maxima=maxima + tolerance,
        max_outside_count=max(max_outside_count, _MIN_OUTSIDE_COUNT),
        lower_limits=np.array(lower_limits),
        upper_limits=np.array(upper_limits),
        usual_lows=np.array(summaries)[:, 2],
        usual_highs=np.array(summaries)[:, 3],
    )


def _summarize_columns(values: Floats) -> Floats:
    """Return six rows: the two lowest values, the usual range and the two highest; 0 if none."""
    last_ranks = np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)
    usual_ranks = np.outer(_USUAL_QUANTILES, last_ranks).round().astype(np.intp)
    ranks = np.array([0 * last_ranks, last_ranks > 0, *usual_ranks, last_ranks - 1, last_ranks])
    return np.nan_to_num(np.take_along_axis(np.sort(values, axis=0), ranks.clip(0), axis=0))


def _count_held_out_extremes(values: Floats, groups: Indices) -> Indices:
    """Count for each row the columns in which it exceeds every row of the other groups."""
    values = np.where(np.isnan(values), -np.inf, values)
    is_top_group = groups[:, None] == groups[values.argmax(axis=0)]
    return (values > np.where(is_top_group, -np.inf, values).max(axis=0)).sum(axis=1)
