"""The decision model of healthy-only recipes: its fit, predictions and reasons."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from faultsift.data import FeatureTable, Floats, Indices
from faultsift.diagnoser.decision import DecisionModel, compute_class_profiles
from faultsift.diagnoser.predictions import Predictions
from faultsift.evaluation.aggregation import find_first_rows
from faultsift.features.registry import select_families
from faultsift.models.fitted.base import Fitted, FloatArray
from faultsift.models.fitted.monitor import (
    Cause,
    Monitor,
    StreamState,
    aggregate_window_scores,
)
from faultsift.models.fitted.recording_monitor import RecordingMonitor
from faultsift.text import normalize_label

if TYPE_CHECKING:
    from faultsift.tuning.learners import HealthyOnly

#: Fewer units do not show how machines differ, so a new one must match the baseline of one.
MIN_FLEET_UNITS = 5
#: The healthy data that a unit needs for a baseline of its own, in table rows and in windows.
_MIN_BASELINE_ROWS, _MIN_BASELINE_WINDOWS = 30, 5
#: The number of arrays in a model file is limited. The units with the most data get baselines.
_MAX_BASELINES = 1000
#: Beside a recording's score, a window score below 1 is raised to this power. It is a maximum over
#: many columns, so it is about 0.5 when healthy and would mask the other. No alarm changes.
_WINDOW_SCORE_EXPONENT = 4

#: The text after the feature name, for each cause of a score.
_ANOMALY_TEMPLATES: dict[Cause, str] = {
    "value": ": {value:.5g}{unit}, against {median:.5g}{unit} when healthy",
    "level": (
        ", whose level has shifted: now {value:.5g}{unit}, against {median:.5g}{unit} when healthy"
    ),
    "step": ", which jumped to {value:.5g}{unit} from the previous row",
    "activity": ", whose row-to-row variation is much higher or lower than when healthy",
    "relation": ", which at {value:.5g}{unit} is inconsistent with the other columns",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class AnomalyPredictions(Predictions):
    """Predictions with the cause of each case's score, taken from its highest-scoring row."""

    #: For each case: an index into the model's columns, its value, and its healthy median.
    top_columns: Indices
    top_values: Floats
    top_medians: Floats
    causes: Sequence[Cause]
    #: For each case, the unit whose baseline determined the score, or "" for the pooled one.
    baseline_units: Sequence[str]
    #: The state of each of `AnomalyDetector.get_monitors` after the last row.
    states: Sequence[StreamState | None]


class Baseline(Fitted):
    """The monitor of one unit, fitted to that unit's healthy data alone."""

    kind = "unit-baseline"
    shapes: ClassVar = {"medians": "inputs"}
    unit: str
    monitor: Monitor
    medians: FloatArray

    def check_fields(self) -> None:
        if len(self.medians) != len(self.monitor.knees):
            raise ValueError("medians must have one value for each input column")


class AnomalyDetector(DecisionModel):
    """A healthy-only model. Label 0 is `HEALTHY` and label 1 is `ANOMALY`.

    A row's score is the higher of its scores from `monitor` and from the nearest of `baselines`.
    These read the first of `columns`. `recording_monitor` reads the rest, and a recording gets
    the higher score.
    """

    kind = "watchman"
    is_healthy_only: ClassVar[bool] = True
    is_sequential: ClassVar[bool] = True
    cites_step_findings: ClassVar[bool] = False
    #: Fitted to the pooled data of all units.
    monitor: Monitor
    baselines: tuple[Baseline, ...] = ()
    #: Whether a unit without a baseline must match one of `baselines`.
    requires_baseline: bool = False
    recording_monitor: RecordingMonitor | None = None

    @property
    def output_count(self) -> int:
        return 1

    def check_fields(self) -> None:
        recording_count = len(self.recording_monitor.components) if self.recording_monitor else 0
        n_columns = len(self.columns) - recording_count
        if any(len(monitor.knees) != n_columns for monitor in self.get_monitors()):
            raise ValueError(f"every monitor must read {n_columns} columns")

    def get_monitors(self) -> list[Monitor]:
        """Return the pooled monitor, followed by that of each baseline."""
        return [self.monitor, *(baseline.monitor for baseline in self.baselines)]

    def select_unit(self, unit: str | None) -> Self:
        key = normalize_label(unit or "")
        baselines = tuple(
            baseline for baseline in self.baselines if key and normalize_label(baseline.unit) == key
        )
        if self.requires_baseline and not baselines:
            return self
        return self.model_copy(update={"baselines": baselines})

    def split_sequences(self, table: FeatureTable, rows: Indices) -> list[Indices]:
        if not table.tabular:
            return [rows[table.units[rows] == unit] for unit in np.unique(table.units[rows])]
        is_boundary = (np.diff(rows) != 1) | (np.diff(table.units[rows]) != 0)
        return np.split(rows, np.flatnonzero(is_boundary) + 1)

    def apply(self, values: Floats) -> Floats:
        """Return each row's anomaly score for an unnamed unit, as a multiple of the threshold."""
        return self.select_unit(None).predict(values, np.arange(len(values))).row_novelty[:, None]

    def predict(
        self, values: Floats, cases: Indices, states: Sequence[StreamState | None] = ()
    ) -> AnomalyPredictions:
        """Predict each case. `states` continues a log: see `AnomalyPredictions.states`."""
        predictions = self._predict_windows(values, cases, states)
        if (monitor := self.recording_monitor) is None:
            return predictions
        offset, counts = len(self.monitor.knees), np.bincount(cases)
        case_values = values[np.ix_(find_first_rows(cases), self.columns[offset:])]
        scores = monitor.apply(case_values)[:, 0]
        is_comparable = (counts >= monitor.min_windows) & (counts <= monitor.max_windows)
        exponents = np.where(is_comparable & (predictions.novelty < 1), _WINDOW_SCORE_EXPONENT, 1)
        window_scores = predictions.novelty**exponents
        is_higher = is_comparable & (scores > window_scores)
        novelty = np.where(is_higher, scores, window_scores)
        columns = monitor.find_top_columns(case_values)
        top_values = case_values[np.arange(len(counts)), columns]
        return replace(
            predictions,
            labels=(novelty > 1).astype(np.intp),
            novelty=novelty,
            top_columns=np.where(is_higher, offset + columns, predictions.top_columns),
            top_values=np.where(is_higher, top_values, predictions.top_values),
            top_medians=np.where(
                is_higher, self.centres[0, offset + columns], predictions.top_medians
            ),
            baseline_units=np.where(is_higher, "", predictions.baseline_units).tolist(),
        )

    def _predict_windows(
        self, values: Floats, cases: Indices, states: Sequence[StreamState | None]
    ) -> AnomalyPredictions:
        selected, monitors = values[:, self.columns[: len(self.monitor.knees)]], self.get_monitors()
        results = [
            monitor.score_rows(selected, state)
            for monitor, state in zip(monitors, states or [None] * len(monitors), strict=True)
        ]
        row_scores = np.array([result.scores for result in results])
        order = np.argsort(cases, kind="stable")
        if (n_cases := cases.max() + 1) == len(values):
            sources = _select_monitors(case_scores := row_scores[:, order])
            top_rows = order
        else:
            case_rows = np.split(order, np.cumsum(np.bincount(cases))[:-1])
            case_scores = np.array(
                [[aggregate_window_scores(row[rows]) for rows in case_rows] for row in row_scores]
            )
            sources = _select_monitors(case_scores)
            top_rows = np.array(
                [
                    rows[row_scores[source, rows].argmax()]
                    for source, rows in zip(sources, case_rows, strict=True)
                ]
            )
        novelty = case_scores[sources, np.arange(n_cases)]
        row_novelty = row_scores[sources[cases], np.arange(len(values))]
        top_columns = np.array([result.columns for result in results])[sources, top_rows]
        units = ["", *(baseline.unit for baseline in self.baselines)]
        return AnomalyPredictions(
            labels=(novelty > 1).astype(np.intp),
            probabilities=np.empty((n_cases, 0)),
            novelty=novelty,
            low_margin=np.zeros(n_cases, dtype=bool),
            contradicted=np.zeros(n_cases, dtype=bool),
            row_labels=(row_novelty > 1).astype(np.intp),
            row_novelty=row_novelty,
            top_columns=top_columns,
            top_values=selected[top_rows, top_columns],
            top_medians=self._get_medians(selected[top_rows], sources, top_columns),
            causes=[
                results[source].causes[row]
                for source, row in zip(sources.tolist(), top_rows.tolist(), strict=True)
            ],
            baseline_units=[units[source] for source in sources.tolist()],
            states=[result.state for result in results],
        )

    def select_representative_row(self, values: Floats, predictions: Predictions) -> Floats:
        """Return the row with the highest anomaly score."""
        return values[[predictions.row_novelty.argmax()]]

    def explain_predictions(
        self,
        predictions: Predictions,
        case_values: Floats,
        feature_names: Sequence[str],
        classes: Sequence[str],
    ) -> list[str]:
        assert isinstance(predictions, AnomalyPredictions)
        names = [feature_names[column] for column in self.columns]
        return explain_anomaly_scores(predictions, names, [""] * len(names))

    def _get_medians(self, values: Floats, sources: Indices, columns: Indices) -> Floats:
        """Return each row's healthy median in its entry of `columns`, by monitor and regime."""
        medians = np.array(
            [self.centres[0, : values.shape[1]], *(baseline.medians for baseline in self.baselines)]
        )
        top_medians, monitors = medians[sources, columns], self.get_monitors()
        for source in np.unique(sources):
            rows = np.flatnonzero(sources == source)
            if (centres := monitors[source].get_regime_centres(values[rows])) is not None:
                top_medians[rows] = centres[np.arange(len(rows)), columns[rows]]
        return top_medians


def fit_anomaly_detector(healthy: FeatureTable, settings: HealthyOnly) -> AnomalyDetector:
    """Fit to `healthy`, which has only healthy rows."""
    from faultsift.models.monitor import fit_monitor

    def fit_table(table: FeatureTable) -> Monitor:
        return fit_monitor(
            table.values,
            table.get_sequence_ids(),
            groups=table.units if table.has_units else None,
            false_alarm_rate=settings.false_alarm_rate,
            tabular=table.tabular,
            has_time_column=table.has_time_column,
        )

    full_table = healthy
    window_columns, recording_columns = _split_columns(healthy)
    healthy = healthy.select_columns(window_columns)
    monitor = fit_table(healthy)
    units, counts = np.unique(healthy.units, return_counts=True)
    min_rows = _MIN_BASELINE_ROWS if healthy.tabular else _MIN_BASELINE_WINDOWS
    baselines = []
    for index in np.argsort(-counts, kind="stable")[:_MAX_BASELINES]:
        name = healthy.unit_names.get(units[index], "")
        if len(units) > 1 and counts[index] >= min_rows and name:
            table = healthy.take_rows(np.flatnonzero(healthy.units == units[index]))
            medians = compute_class_profiles(table)["centres"][0]
            baselines.append(Baseline(unit=name, monitor=fit_table(table), medians=medians))
    recording_monitor = _fit_recording_monitor(full_table, recording_columns, settings)
    columns = np.r_[window_columns, recording_columns] if recording_monitor else window_columns
    return AnomalyDetector(
        columns=columns,
        monitor=monitor,
        baselines=tuple(baselines),
        requires_baseline=len(units) < MIN_FLEET_UNITS and bool(baselines),
        recording_monitor=recording_monitor,
        **compute_class_profiles(full_table.select_columns(columns)),
    )


def _split_columns(table: FeatureTable) -> tuple[Indices, Indices]:
    """Return the columns that describe a window, and those that describe a whole recording."""
    families = select_families(table.families, lambda step: step.is_pooled or step.is_for_cycles)
    is_recording_level = np.array([family in families for family in table.families])
    is_recording_level &= not is_recording_level.all()
    return np.flatnonzero(~is_recording_level), np.flatnonzero(is_recording_level)


def _fit_recording_monitor(
    healthy: FeatureTable, columns: Indices, settings: HealthyOnly
) -> RecordingMonitor | None:
    from faultsift.models.recording_monitor import MIN_RECORDINGS, fit_recording_monitor

    _, rows, counts = np.unique(healthy.recordings, return_index=True, return_counts=True)
    if not len(columns) or len(rows) < MIN_RECORDINGS:
        return None
    groups = healthy.units[rows] if healthy.has_units else None
    values = healthy.values[np.ix_(rows, columns)]
    return fit_recording_monitor(values, counts, groups, settings.false_alarm_rate)


def explain_anomaly_scores(
    predictions: AnomalyPredictions, names: Sequence[str], physical_units: Sequence[str]
) -> list[str]:
    """Return a sentence for each case that gives its score and, above 1, its top contributor.

    `names` and `physical_units` describe the columns that the model reads.
    """
    sentences = []
    for case, score in enumerate(predictions.novelty.tolist()):
        unit = predictions.baseline_units[case]
        of_unit = f" of unit {unit}" if unit else ""
        if score <= 1:
            sentences.append(
                f"Consistent with the healthy data{of_unit}, at {score:.0%} of the alarm threshold."
            )
            continue
        column = predictions.top_columns[case]
        details = _ANOMALY_TEMPLATES[predictions.causes[case]].format(
            value=predictions.top_values[case],
            median=predictions.top_medians[case],
            unit=f" {physical_units[column]}".rstrip(),
        )
        sentences.append(
            f"{score:.3g} times the alarm threshold{of_unit}, led by {names[column]}{details}."
        )
    return sentences


def _select_monitors(scores: Floats) -> Indices:
    """Return the row of `scores`, (n_monitors, n_cases), that determines each case's score."""
    if len(scores) == 1:
        return np.zeros(scores.shape[1], dtype=np.intp)
    return np.where(scores[0] > scores[1:].min(axis=0), 0, 1 + scores[1:].argmin(axis=0))
