"""Nested cross-validation: the whole recipe is refitted for each outer fold."""

import time
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  # Only a BLAS loaded before the folds is limited to one thread.

from faultsift.data import FeatureTable, Indices
from faultsift.diagnoser.anomaly import MIN_FLEET_UNITS
from faultsift.diagnoser.decision import ANOMALY, HEALTHY, DecisionModel
from faultsift.diagnoser.escape_limit import get_required_count
from faultsift.diagnoser.evidence import RecordingContext
from faultsift.diagnoser.fitting import FitContext, fit_decision_model
from faultsift.diagnoser.predictions import Predictions
from faultsift.errors import InputError
from faultsift.evaluation.aggregation import find_first_rows
from faultsift.evaluation.metrics import compute_class_scores, compute_confusion_matrix
from faultsift.evaluation.result import Cases, Evaluation, Status, compute_evaluation
from faultsift.evaluation.splits import (
    Folds,
    make_folds,
    make_hold_out_folds,
    make_within_unit_folds,
)
from faultsift.features.registry import register_step
from faultsift.parallel import get_job_count, parallel_map
from faultsift.recipes import Recipe
from faultsift.training.audit import audit_dataset
from faultsift.training.dataset import Dataset
from faultsift.training.labels import merge_groups
from faultsift.tuning.learners import TunedLearner

#: The shuffled score uses only as many folds as are needed to test this many windows.
_MIN_SHUFFLED_WINDOWS = 300
#: A unit with fewer rows or windows cannot be split in blocks of time.
_MIN_SPLIT_UNIT_ROWS = 10


@dataclass(frozen=True, eq=False)
class FoldTask:
    """The training and test rows for one fit of the recipe."""

    table: FeatureTable
    train: Indices
    #: ``None`` for the final fit, which returns its model.
    test: Indices | None
    cases: Indices
    context: FitContext = field(default_factory=FitContext)


@dataclass(frozen=True)
class CasePrediction:
    """The prediction of a fold's model for one held-out case."""

    label: int
    status: Status
    probability: float | None
    healthy_probability: float | None


@dataclass(frozen=True, eq=False)
class FoldResult:
    """The predictions by case index or, for the final fit, the model."""

    predictions: dict[int, CasePrediction]
    model: DecisionModel | None
    details: dict[str, Any]


def make_outer_folds(dataset: Dataset, n_folds: int, seed: int, hold_out: str | None) -> Folds:
    """Return the folds of `make_folds`, or one fold for each value of the condition `hold_out`."""
    table = dataset.table
    if hold_out is None:
        if _is_small_monitored_fleet(table):
            return make_within_unit_folds(table, n_folds, seed)
        return make_folds(table, n_folds, seed)
    values = dataset.find_condition(hold_out)
    rows_by_case: dict[int, list[int]] = {}  # Duplicate recordings are one case, and stay together.
    for row, case in enumerate(table.get_cases(table.recordings).tolist()):
        rows_by_case.setdefault(case, []).append(row)
    groups = merge_groups([values[item] for item in dataset.items], rows_by_case.values())
    if not 2 <= (count := len(np.unique(groups))) <= 100:
        raise InputError(
            f"--hold-out {hold_out}: it has {count} distinct values, and each is held out in "
            "turn. Choose a condition with 2 to 100 values."
        )
    return make_hold_out_folds(table, groups, hold_out)


def cross_validate(
    dataset: Dataset,
    recipe: Recipe,
    folds: Folds,
    *,
    seed: int,
    deadline: float | None = None,
    final: bool = True,
    max_escape_rate: float | None = None,
) -> tuple[Evaluation, list[FoldResult]]:
    """Score `recipe` on `folds`, and return the evaluation and the result of each fold.

    With `final`, shuffled windows are scored too, and the first result is a fit to all rows.
    """
    table = dataset.table
    is_healthy_only = recipe.is_healthy_only
    healthy = None if dataset.healthy is None else table.classes.index(dataset.healthy)
    context = FitContext(dataset.evidence, healthy, max_escape_rate)
    if is_healthy_only:
        table = replace(table, unit_names=dataset.get_unit_names())
    # Without names, no baselines are fitted. The held-out units of a fleet would use none.
    is_fleet_split = folds.split == "unit" and not _is_small_monitored_fleet(table)
    fold_table = replace(table, unit_names={}) if is_fleet_split else table
    test_tasks = [
        FoldTask(fold_table, train, test, folds.cases, context) for train, test in folds.pairs
    ]
    final_tasks = (
        [FoldTask(table, np.arange(len(table)), None, folds.cases, context)] if final else []
    )
    has_grouped_rows = final and not is_healthy_only and folds.groups.max() + 1 < len(table)
    shuffled = (
        _make_shuffled_tasks(table, recipe.validation.folds, seed) if has_grouped_rows else []
    )
    tasks = [*final_tasks, *test_tasks, *shuffled]
    train_sizes = [len(task.train) for task in tasks]
    is_sequential = isinstance(recipe.model, TunedLearner) and recipe.model.needs_sequential_folds(
        train_sizes
    )
    seconds = None
    if deadline is not None:
        rounds = len(tasks) if is_sequential else -(-len(tasks) // get_job_count())
        seconds = 0.8 * max(deadline - time.monotonic(), 0.0) / rounds
    run = partial(run_fold, recipe, seed, seconds)
    results = parallel_map(run, tasks, stage="Training", picklable=True, sequential=is_sequential)
    first_shuffled = len(tasks) - len(shuffled)
    predictions = _merge_predictions(results[len(final_tasks) : first_shuffled])
    if not predictions:
        raise InputError(
            "No class occurs both in a held-out part and in the rest, so nothing can be scored. "
            "Hold out another condition, or add recordings."
        )
    fit_warnings = [text for result in results for text in result.details.get("warnings", ())]
    shuffled_accuracy = _compute_balanced_accuracy(
        table, _merge_predictions(results[first_shuffled:])
    )
    evaluation = compute_evaluation(
        _build_cases(dataset, folds, predictions),
        table.classes,
        folds.split,
        healthy=dataset.healthy,
        held_out=folds.held_out,
        shuffled_accuracy=shuffled_accuracy,
        warnings=[
            *dataset.warnings,
            *audit_dataset(dataset, folds, is_healthy_only),
            *dict.fromkeys(fit_warnings),
            *_check_escape_support(table, folds, context),
        ],
        max_escape_rate=max_escape_rate,
        seed=seed,
        is_cross_validated=True,
    )
    if final and not (has_grouped_rows or is_healthy_only):  # Rows were split at random already.
        update = {"shuffled_balanced_accuracy": evaluation.balanced_accuracy}
        evaluation = evaluation.model_copy(update=update)
    return evaluation, results[:first_shuffled]


def run_fold(recipe: Recipe, seed: int, seconds: float | None, task: FoldTask) -> FoldResult:
    """Fit on the training rows only. Test cases of a class that they lack are not scored."""
    for step in recipe.features:  # A cluster worker has not run the caller's `register_step`.
        register_step(type(step))
    table, test = task.table, task.test
    training = table.take_rows(task.train)
    if test is None:
        return FoldResult({}, *fit_decision_model(training, recipe, seed, seconds, task.context))
    if recipe.is_healthy_only:
        is_learnable = (training.labels == 0).any()
    else:
        test = test[np.isin(table.labels[test], training.labels)]
        is_learnable = len(test) and len(np.unique(training.labels)) > 1
    if not is_learnable:
        return FoldResult({}, None, {})
    model, details = fit_decision_model(training, recipe, seed, seconds, task.context)
    case_predictions: dict[int, CasePrediction] = {}
    for rows in model.split_sequences(table, test):
        case_ids, cases = np.unique(task.cases[rows], return_inverse=True)
        context = _get_recording_context(task, rows, cases)
        unit = table.unit_names.get(table.units[rows[0]])
        predictions = model.select_unit(unit).predict_checked(
            table.values[rows], cases, table.names, table.classes, context
        )
        for index, case_id in enumerate(case_ids.tolist()):
            case_predictions[case_id] = _get_case_prediction(
                predictions, index, task.context.healthy
            )
    return FoldResult(case_predictions, None, details)


def _is_small_monitored_fleet(table: FeatureTable) -> bool:
    """Return whether a healthy-only model of `table` is for its few units, and not for new ones."""
    counts = np.unique(table.units[table.labels == 0], return_counts=True)[1]
    is_small = 1 < len(counts) < MIN_FLEET_UNITS and counts.min() >= _MIN_SPLIT_UNIT_ROWS
    return table.classes == (HEALTHY, ANOMALY) and bool(is_small)


def _get_recording_context(
    task: FoldTask, rows: Indices, cases: Indices
) -> RecordingContext | None:
    """Return the context of the held-out `rows`, whose case indices are `cases`."""
    table = task.table
    if table.tabular:
        return None
    evidence = []
    row_counts = np.bincount(table.recordings)
    recordings = table.recordings[rows[find_first_rows(cases)]].tolist()
    for recording, row_count in zip(recordings, np.bincount(cases), strict=True):
        item = task.context.evidence.get(recording)
        if item and row_count < row_counts[recording]:  # The span may lie outside a time block.
            item = replace(item, span_s=None, span_values=None)
        evidence.append(item)
    return RecordingContext(evidence, table.starts[rows], table.stops[rows])


def _check_escape_support(table: FeatureTable, folds: Folds, context: FitContext) -> list[str]:
    """Return a warning if there are too few faulty cases to demonstrate the escape rate."""
    if not (rate := context.max_escape_rate):
        return []
    groups = table.units if table.has_units else folds.cases
    count = len(np.unique(groups[table.labels != context.healthy]))
    if count >= (required_count := get_required_count(rate)):
        return []
    noun = "units" if table.has_units else f"{table.item_kind}s"
    return [
        f"Too few faulty {noun} to support --max-escape-rate {rate:g}: there are {count}, and it "
        f"takes {required_count}. The threshold lies beyond every held-out fault and is "
        "extrapolated, so the rate is not guaranteed."
    ]


def _get_case_prediction(
    predictions: Predictions, case: int, healthy: int | None
) -> CasePrediction:
    probabilities = predictions.probabilities[case]
    max_probability = float(probabilities.max()) if len(probabilities) else None
    has_healthy = healthy is not None and len(probabilities)
    return CasePrediction(
        int(predictions.labels[case]),
        predictions.get_status(case),
        max_probability,
        float(probabilities[healthy]) if has_healthy else None,
    )


def _make_shuffled_tasks(table: FeatureTable, n_folds: int, seed: int) -> list[FoldTask]:
    """Return folds that split windows at random, as most papers do. They leak by design."""
    ungrouped = replace(table, recordings=np.arange(len(table)), units=np.full(len(table), -1))
    folds = make_folds(ungrouped, n_folds, seed)
    n_tasks = -(-_MIN_SHUFFLED_WINDOWS * len(folds.pairs) // len(table))
    return [
        FoldTask(ungrouped, train, test, ungrouped.recordings)
        for train, test in folds.pairs[:n_tasks]
    ]


def _merge_predictions(results: list[FoldResult]) -> dict[int, CasePrediction]:
    return dict(sorted(pair for result in results for pair in result.predictions.items()))


def _compute_balanced_accuracy(
    table: FeatureTable, predictions: dict[int, CasePrediction]
) -> float | None:
    if not predictions:
        return None
    y_true = table.labels[list(predictions)]
    y_pred = np.array([prediction.label for prediction in predictions.values()])
    _, recall, _ = compute_class_scores(
        compute_confusion_matrix(y_true, y_pred, len(table.classes))
    )
    return float(recall[np.unique(y_true)].mean())


def _build_cases(dataset: Dataset, folds: Folds, predictions: dict[int, CasePrediction]) -> Cases:
    table = dataset.table
    rows = find_first_rows(folds.cases)[list(predictions)]
    items = dataset.items[rows].tolist()
    names = [dataset.names[item] for item in items]
    if folds.split == "time" and table.item_kind == "recording":
        blocks = {
            row: index for index, (_, test) in enumerate(folds.pairs, 1) for row in test.tolist()
        }
        names = [f"{name}, block {blocks[row]}" for name, row in zip(names, rows, strict=True)]
    return Cases(
        name=tuple(names),
        unit=tuple(dataset.units[item] for item in items),
        group=tuple(_get_resampling_groups(table, folds)[rows].tolist()),
        truth=tuple(table.classes[label] for label in table.labels[rows]),
        predicted=tuple(table.classes[prediction.label] for prediction in predictions.values()),
        status=tuple(prediction.status for prediction in predictions.values()),
        probability=tuple(prediction.probability for prediction in predictions.values()),
        healthy_probability=tuple(item.healthy_probability for item in predictions.values())
        if dataset.healthy
        else (),
        conditions={
            name: tuple(values[item] for item in items)
            for name, values in dataset.conditions.items()
        },
    )


def _get_resampling_groups(table: FeatureTable, folds: Folds) -> Indices:
    """Return the groups for the bootstrap. One value of a held-out condition has several."""
    if folds.held_out is None:
        return folds.groups
    return table.units if folds.split == "unit" else folds.cases
