"""Decision models: the learned mapping from feature rows to labels, statuses and reasons."""

from collections.abc import Iterable, Sequence
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from faultsift.data import FeatureTable, Floats, Indices
from faultsift.diagnoser.calibration import compute_probabilities, has_low_margin
from faultsift.diagnoser.checks import Check, CheckInput
from faultsift.diagnoser.evidence import Evidence, RecordingContext
from faultsift.diagnoser.explanation import explain_classifications
from faultsift.diagnoser.fault_order_rule import FaultOrderRule
from faultsift.diagnoser.partial_faults import FaultLocator
from faultsift.diagnoser.predictions import Predictions
from faultsift.evaluation.aggregation import Vote, aggregate_scores, compute_group_medians
from faultsift.models.fitted.base import Fitted, FloatArray, IntArray
from faultsift.parallel import parallel_map
from faultsift.text import normalize_label

#: The classes of a healthy-only model.
HEALTHY, ANOMALY = "healthy", "anomaly"
_HEALTHY_NAMES = ("healthy", "normal", "ok", "good", "baseline")
#: Longer inputs are classified in parallel, in blocks of this many rows.
_BLOCK_ROWS = 8192


class DecisionModel(Fitted):
    """The base of decision models. `values` always has all columns of the feature extractor."""

    shapes: ClassVar = {"columns": "used", "centres": "classes used", "spreads": "classes used"}
    #: Whether the model was fitted to healthy data alone, and so has no class probabilities.
    is_healthy_only: ClassVar[bool] = False
    #: Whether the output for a row depends on the preceding rows.
    is_sequential: ClassVar[bool] = False
    #: Whether reasons include the findings of the feature steps.
    cites_step_findings: ClassVar[bool] = True

    #: The indices of the feature columns that the model reads.
    columns: IntArray
    #: The median and the standard deviation of each class in each of `columns`.
    centres: FloatArray
    spreads: FloatArray
    #: The conditions for the status ``ok``, in the order of their sentences in a reason.
    checks: tuple[Check, ...] = ()
    #: Finds the faults that show in only a part of a recording.
    locator: FaultLocator | None = None

    @property
    def output_count(self) -> int:
        """The number of columns that `apply` returns."""
        raise NotImplementedError

    def predict(self, values: Floats, cases: Indices) -> Predictions:
        """Predict each case, where `cases` gives the case index of each row of `values`.

        The rows of one recording or log must be contiguous and in time order.
        """
        raise NotImplementedError

    def predict_checked(
        self,
        values: Floats,
        cases: Indices,
        feature_names: Sequence[str],
        classes: Sequence[str],
        context: RecordingContext | None = None,
    ) -> Predictions:
        """Return the result of `predict`, with the violations that `checks` find.

        Cases that are recordings have a `context`.
        """
        predictions = self.predict(values, cases)
        if context and self.locator:
            predictions = self.locator.locate_faults(
                self.predict, predictions, values, cases, context, classes
            )
        evidence = context.evidence if context else ()
        return self.check_predictions(predictions, values, cases, feature_names, classes, evidence)

    def check_predictions(
        self,
        predictions: Predictions,
        values: Floats,
        cases: Indices,
        feature_names: Sequence[str],
        classes: Sequence[str],
        evidence: Sequence[Evidence | None] = (),
    ) -> Predictions:
        """Return `predictions`, which are for `values`, with the violations that `checks` find."""

        def predict_labels(selected: Floats) -> Indices:
            rows = np.zeros((len(selected), values.shape[1]))
            rows[:, self.columns] = selected
            return self.predict(rows, np.arange(len(rows))).labels

        inputs = CheckInput(
            values=values[:, self.columns],
            feature_names=[feature_names[column] for column in self.columns.tolist()],
            centres=self.centres,
            spreads=self.spreads,
            cases=cases,
            classes=classes,
            predictions=predictions,
            predict_labels=predict_labels,
            evidence=evidence,
        )
        return predictions.with_violations(
            violation for check in self.checks for violation in check.find_violations(inputs)
        )

    def with_checks(self, checks: Iterable[Check]) -> Self:
        """Return a copy that also runs `checks`."""
        return self.model_copy(update={"checks": (*self.checks, *checks)})

    def select_representative_row(self, values: Floats, predictions: Predictions) -> Floats:
        """Reduce the windows of one recording to the (1, n_columns) row that its reason cites."""
        raise NotImplementedError

    def explain_predictions(
        self,
        predictions: Predictions,
        case_values: Floats,
        feature_names: Sequence[str],
        classes: Sequence[str],
    ) -> list[str]:
        """Return the reason for each case, given one row of `case_values` per case."""
        raise NotImplementedError

    def split_sequences(self, table: FeatureTable, rows: Indices) -> list[Indices]:
        """Split the indices `rows` of `table` into the arrays to pass to `predict` separately."""
        return [rows]

    def select_unit(self, unit: str | None) -> Self:
        """Return the model for the data of `unit`, which is ``None`` if it is not stated."""
        return self

    def with_column_indices(self, columns: Indices) -> Self:
        """Return a copy that reads the same features at the indices `columns`."""
        return self.model_copy(update={"columns": columns})


class Classifier(DecisionModel):
    """A classifier with calibrated probabilities and out-of-distribution detection."""

    kind = "classifier"
    model: Fitted
    novelty: Fitted
    vote: Vote
    #: The inverse temperature of the softmax.
    sharpness: float = Field(gt=0)
    signature: FaultOrderRule | None = None

    @property
    def output_count(self) -> int:
        return len(self.centres) + 1

    def check_fields(self) -> None:
        # The probe of a model file exercises `apply`, which does not use the rule.
        if (rule := self.signature) is None:
            return
        if not len(rule.columns) or not np.isin(rule.columns, range(len(self.columns))).all():
            raise ValueError(f"signature.columns must index the {len(self.columns)} used columns")
        if len(rule.needed) != len(self.centres):
            raise ValueError(f"signature must have {len(self.centres)} classes")

    def apply(self, values: Floats) -> Floats:
        """Return each row's class scores, followed by its novelty."""
        if len(values) > _BLOCK_ROWS:
            blocks = np.split(values, range(_BLOCK_ROWS, len(values), _BLOCK_ROWS))
            return np.vstack(parallel_map(self.apply, blocks))
        selected = values[:, self.columns]
        return np.hstack([self.model.apply(selected), self.novelty.apply(selected)])

    def predict(self, values: Floats, cases: Indices) -> Predictions:
        outputs = self.apply(values)
        row_scores, row_novelty = outputs[:, :-1], outputs[:, -1]
        case_scores = aggregate_scores(row_scores, cases, self.vote)
        probabilities = compute_probabilities(case_scores, self.sharpness)
        labels = probabilities.argmax(axis=1)
        contradicted = np.zeros(len(labels), dtype=bool)
        if rule := self.signature:
            contradicted = rule.find_contradictions(values[:, self.columns], cases, labels)
        return Predictions(
            labels=labels,
            probabilities=probabilities,
            novelty=compute_group_medians(row_novelty, cases),
            low_margin=has_low_margin(probabilities),
            contradicted=contradicted,
            row_labels=row_scores.argmax(axis=1),
            row_novelty=row_novelty,
        )

    def select_representative_row(self, values: Floats, predictions: Predictions) -> Floats:
        """Return the median of each column, ignoring NaN."""
        is_missing = np.isnan(values)
        has_value = ~is_missing.all(axis=0)
        median = np.nanmedian if is_missing.any() else np.median  # np.median is faster.
        row = np.full((1, values.shape[1]), np.nan)
        row[0, has_value] = median(values[:, has_value], axis=0)
        return row

    def explain_predictions(
        self,
        predictions: Predictions,
        case_values: Floats,
        feature_names: Sequence[str],
        classes: Sequence[str],
    ) -> list[str]:
        return explain_classifications(
            predictions,
            case_values[:, self.columns],
            [feature_names[column] for column in self.columns.tolist()],
            classes,
            medians=self.centres,
            deviations=self.spreads,
        )


def compute_class_profiles(table: FeatureTable) -> dict[str, Floats]:
    """Return the median and standard deviation of each class in each column, for reasons."""
    from faultsift.models.scaling import fit_mean_imputer

    values = table.values
    if np.isnan(values).any():
        values = fit_mean_imputer(values).apply(values)
    class_values = [values[table.labels == label] for label in range(len(table.classes))]
    class_values = [rows if len(rows) else values for rows in class_values]
    means = np.array([rows.mean(axis=0) for rows in class_values])
    variances = np.array(
        [rows.var(axis=0, mean=mean[None]) for rows, mean in zip(class_values, means, strict=True)]
    )
    # The law of total variance saves a pass over all rows.
    fractions = np.bincount(table.labels, minlength=len(means)) / len(values)
    total_variance = fractions @ (variances + (means - fractions @ means) ** 2)
    # A vectorised sort is several times faster than the partition of `np.median`.
    medians = [
        np.sort(rows, axis=0)[[(len(rows) - 1) // 2, len(rows) // 2]].mean(axis=0)
        for rows in class_values
    ]
    return {
        "centres": np.array(medians),
        "spreads": np.maximum(np.sqrt(variances), 0.05 * np.sqrt(total_variance) + 1e-300),
    }


def is_healthy_name(name: str) -> bool:
    """Return whether `name` is a usual name for the class without a fault."""
    return normalize_label(name) in _HEALTHY_NAMES
