"""Fitting of a decision model. Everything that is learned depends only on the given table."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from faultsift.data import FeatureTable, Floats, Indices
from faultsift.diagnoser.anomaly import fit_anomaly_detector
from faultsift.diagnoser.calibration import (
    compute_log_odds,
    compute_probabilities,
    fit_inverse_temperature,
)
from faultsift.diagnoser.checks import Check
from faultsift.diagnoser.decision import Classifier, DecisionModel, compute_class_profiles
from faultsift.diagnoser.escape_limit import fit_escape_limit
from faultsift.diagnoser.evidence import Evidence
from faultsift.diagnoser.input_checks import fit_input_checks
from faultsift.diagnoser.level_check import fit_level_check
from faultsift.diagnoser.missing_features import fit_missing_feature_check
from faultsift.diagnoser.novelty_limit import fit_novelty_limit
from faultsift.diagnoser.partial_faults import fit_fault_locator
from faultsift.diagnoser.physics_check import PhysicsCheck
from faultsift.diagnoser.physics_fitting import (
    are_all_families,
    fit_physics_check,
    make_default_physics_check,
)
from faultsift.diagnoser.subclasses import split_mixed_classes
from faultsift.errors import InputError
from faultsift.evaluation.aggregation import aggregate_scores, find_first_rows
from faultsift.evaluation.splits import Folds, make_folds, make_tuning_folds
from faultsift.models.fitted.base import UNSEEN_CLASS_SCORE, ClassScoreExpander, Pipeline
from faultsift.recipes import Recipe
from faultsift.tuning.defects import find_bearing_fault_columns, find_fault_order_columns
from faultsift.tuning.learners import HealthyOnly, TuningProblem
from faultsift.tuning.result import fit_present_classes, predict_out_of_fold


@dataclass(frozen=True, eq=False)
class FitContext:
    """The inputs of a fit in addition to the feature table and the recipe."""

    #: By the values of ``FeatureTable.recordings``. Only those of the fitted rows are read.
    evidence: Mapping[int, Evidence] = field(default_factory=dict)
    #: The index of the class that means no fault.
    healthy: int | None = None
    max_escape_rate: float | None = None


def fit_decision_model(
    table: FeatureTable,
    recipe: Recipe,
    seed: int,
    seconds: float | None = None,
    context: FitContext | None = None,
) -> tuple[DecisionModel, dict[str, Any]]:
    """Tune, fit and calibrate the model of `recipe`, and return it with the tuning details.

    `seconds` is the approximate time limit for tuning.
    """
    context = context or FitContext()
    if not isinstance(recipe.model, HealthyOnly):
        return _fit_classifier(table, recipe, seed, seconds, context)
    healthy_table = table.take_rows(np.flatnonzero(table.labels == 0))
    detector = fit_anomaly_detector(healthy_table, recipe.model)
    checks = _fit_checks(healthy_table, detector, context)
    if len(faulty_rows := np.flatnonzero(table.labels)) and context.max_escape_rate:
        cases = table.get_cases(table.recordings)
        scores, units = [], []
        for rows in detector.split_sequences(table, faulty_rows):
            row_cases = np.unique(cases[rows], return_inverse=True)[1]
            unit_detector = detector.select_unit(table.unit_names.get(table.units[rows[0]]))
            scores.append(unit_detector.predict(table.values[rows], row_cases).get_health_scores(0))
            units.append(table.units[rows[find_first_rows(row_cases)]])
        is_faulty = np.ones(sum(map(len, scores)), dtype=bool)
        checks += _fit_escape_limit(
            np.concatenate(scores), is_faulty, np.concatenate(units), context
        )
    return detector.with_checks(checks), {}


def _fit_classifier(
    table: FeatureTable, recipe: Recipe, seed: int, seconds: float | None, context: FitContext
) -> tuple[DecisionModel, dict[str, Any]]:
    from faultsift.models.novelty import fit_novelty

    assert not isinstance(recipe.model, HealthyOnly)
    deadline = None if seconds is None else time.monotonic() + seconds
    # Tuning must not see even the name of a class that occurs only in the held-out data.
    present, labels = np.unique(table.labels, return_inverse=True)
    training = replace(table, labels=labels, classes=tuple(table.classes[i] for i in present))
    merger = None
    if context.evidence:
        healthy = next((i for i, label in enumerate(present) if label == context.healthy), None)
        training, merger = split_mixed_classes(training, context.evidence, healthy)
    folds = _make_inner_folds(training, recipe.validation.inner_folds, seed)
    tuning_folds = make_tuning_folds(training, folds, recipe.validation.inner_folds, seed)
    problem = TuningProblem(training, tuning_folds, seed, deadline)
    tuned = recipe.model.tune_pipeline(problem, recipe.transforms)
    training = training.select_columns(tuned.columns)
    model = fit_present_classes(tuned.fit, training)
    if not folds.pairs:  # In-sample scores suffice: with so few groups, smoothing dominates.
        scores = model.apply(training.values)
    elif tuned.scores is None or tuning_folds is not folds:
        scores = predict_out_of_fold(tuned.fit, training, folds)
    else:
        scores = tuned.scores
    details = tuned.details
    if merger:
        model, scores = Pipeline(links=(model, merger)), merger.apply(scores)
        details = details | {"subclasses": list(training.classes)}
    # A table row is a single window, so a majority vote would discard its confidence.
    vote = "mean" if table.tabular else recipe.model.vote
    first_rows, group_count = find_first_rows(folds.cases), int(folds.groups.max()) + 1
    case_scores = aggregate_scores(scores, folds.cases, vote)
    sharpness = fit_inverse_temperature(case_scores, labels[first_rows], group_count)
    if len(present) < len(table.classes):
        expander = ClassScoreExpander(present=present, n_classes=len(table.classes))
        model, scores = Pipeline(links=(model, expander)), expander.apply(scores)
    probabilities = compute_probabilities(aggregate_scores(scores, folds.cases, vote), sharpness)
    # Tuning may leave the rows of some folds without scores.
    is_scored = scores[first_rows].max(axis=1) > UNSEEN_CLASS_SCORE / 100
    y_true = np.where(is_scored, table.labels[first_rows], -1)
    novelty = fit_novelty(
        training.values,
        training.labels,
        folds.pairs,
        folds.cases,
        compare_patterns=len(find_bearing_fault_columns(training)) == len(training.names),
    )
    locator = None
    if not table.tabular:
        row_labels = scores.argmax(axis=1)
        recording_labels = dict(zip(table.recordings.tolist(), table.labels.tolist(), strict=True))
        evidence = [
            (context.evidence[key], label)
            for key, label in recording_labels.items()
            if key in context.evidence
        ]
        locator = fit_fault_locator(
            row_labels, folds.cases, probabilities, y_true, context.healthy, evidence
        )
    selected = replace(training, labels=table.labels, classes=table.classes)
    classifier = Classifier(
        columns=tuned.columns,
        model=model,
        novelty=novelty,
        vote=vote,
        sharpness=sharpness,
        locator=locator,
        **compute_class_profiles(selected),
    )
    checks = _fit_checks(table, classifier, context)
    # Blocks of one recording do not show how recordings differ, and `LevelCheck` covers orders.
    reads_orders = are_all_families(selected.families, lambda step: step.requires_speed)
    if not (table.tabular or folds.split == "time" or reads_orders):
        checks.append(
            fit_novelty_limit(novelty, selected, folds, _find_fault_free_labels(checks, context))
        )
    if context.max_escape_rate and context.healthy is not None:
        health_scores = compute_log_odds(probabilities[is_scored], context.healthy)
        is_faulty, units = y_true[is_scored] != context.healthy, table.units[first_rows[is_scored]]
        checks += _fit_escape_limit(health_scores, is_faulty, units, context)
    return classifier.with_checks(checks), details


def _fit_checks(table: FeatureTable, model: DecisionModel, context: FitContext) -> list[Check]:
    """Return the checks of the inputs and of the physics, given the training rows of `model`."""
    checks = list(fit_input_checks(table, model))
    if table.tabular:
        return checks
    selected, class_count = table.select_columns(model.columns), len(table.classes)
    checks.append(fit_missing_feature_check(selected.values, selected.recordings))
    analysed = selected.take_rows(np.flatnonzero(np.isin(table.recordings, list(context.evidence))))
    recordings, rows, cases = np.unique(analysed.recordings, return_index=True, return_inverse=True)
    evidence = [context.evidence[recording] for recording in recordings.tolist()]
    labels = analysed.labels[rows]
    fit_physics = partial(
        fit_physics_check, model, selected.families, evidence, labels, class_count, context.healthy
    )
    has_every_class = len(np.unique(labels)) == len(np.unique(table.labels))
    if not (has_every_class and all(item.has_analysis for item in evidence)):
        # Without a speed, a running machine is required only if training had no exception.
        always_runs = not any(any(item.idle_reasons) for item in evidence)
        input_count = len(evidence[0].idle_reasons) if evidence and always_runs else 0
        physics = make_default_physics_check(
            model, selected.families, class_count, context.healthy, running_inputs=input_count
        )
        if has_every_class:
            physics = fit_physics().model_copy(update={"needs_running": physics.needs_running})
        # Modulation is relative to the noise floor, so it does not show a loose sensor.
        if evidence and are_all_families(selected.families, lambda step: step.is_fallback):
            is_checked = np.array(
                [context.healthy in (None, label) for label in range(class_count)]
            )
            no_columns = np.empty(0, np.intp)
            checks.append(
                fit_level_check(analysed.values, no_columns, cases, evidence, labels, is_checked)
            )
        return [physics, *checks]
    physics = fit_physics()
    # Other features show levels themselves, so the model's novelty covers them.
    if are_all_families(selected.families, lambda step: step.requires_speed):
        columns, is_checked = find_fault_order_columns(selected)[0], ~physics.explains.any(axis=1)
        checks.append(
            fit_level_check(analysed.values, columns, cases, evidence, labels, is_checked)
        )
    return [physics, *checks]


def _find_fault_free_labels(checks: list[Check], context: FitContext) -> Indices:
    """Return the healthy class or, if none is named, the classes that have no findings."""
    if context.healthy is not None:
        return np.array([context.healthy])
    physics = next(check for check in checks if isinstance(check, PhysicsCheck))
    return np.flatnonzero(~physics.explains.any(axis=1) & physics.explains.any())


def _fit_escape_limit(
    scores: Floats, is_faulty: np.ndarray, units: Indices, context: FitContext
) -> list[Check]:
    if not is_faulty.any() or context.healthy is None or context.max_escape_rate is None:
        return []
    return [fit_escape_limit(scores, is_faulty, units, context.healthy, context.max_escape_rate)]


def _make_inner_folds(table: FeatureTable, n_folds: int, seed: int) -> Folds:
    """Return `make_folds`, or no folds if `table` is too small to split."""
    try:
        return make_folds(table, n_folds, seed)
    except InputError:
        cases = np.unique(table.recordings, return_inverse=True)[1]
        return Folds("recording", [], cases, cases)
