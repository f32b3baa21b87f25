"""Training: cross-validation by unit, method selection, calibration and the final fit."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import stdtrit

from faultsift.data import Floats, Indices
from faultsift.errors import InputError
from faultsift.parallel import limit_blas_threads, parallel_map
from faultsift.prognostics.fitting import (
    METHODS,
    TrainingRows,
    estimate_life_distribution,
    fit_regressor,
)
from faultsift.prognostics.histories import History, HistorySet
from faultsift.prognostics.intervals import fit_calibrator
from faultsift.prognostics.model import MAX_SMALL_FLEET, MAX_START_FRACTION, RulModel, RulPredictor
from faultsift.prognostics.normalization import IndicatorNormalizer, fit_normalizer
from faultsift.prognostics.results import RulEvaluation
from faultsift.prognostics.smoothing import clip_history_features
from faultsift.text import format_list
from faultsift.version import __version__

MIN_FAILED_UNITS = 3
MIN_FAILED_UNIT_ROWS = 5
#: Up to `MAX_SMALL_FLEET` failed units are held out one at a time.
_FOLD_COUNT = 5
_VALIDATION_NETWORK_COUNT, _FINAL_NETWORK_COUNT = 2, 6


def train_model(data: HistorySet, horizon: float | None, seed: int) -> RulModel:
    """Return the model of the method that does best on held-out units.

    Raises
    ------
    InputError
        If fewer than `MIN_FAILED_UNITS` units failed, a failed unit has too few rows, or all
        failed at the same age.
    """
    failed = [history for history in data.histories if history.has_failed]
    _check_failed_units(data, failed)
    conditions = np.array([data.columns.index(name) for name in data.conditions], np.intp)
    n_folds = len(failed) if len(failed) <= MAX_SMALL_FLEET else _FOLD_COUNT
    unit_folds = np.random.default_rng(seed).permutation(len(failed)) % n_folds
    units = np.repeat(np.arange(len(failed)), [len(history.ages) for history in failed])
    cap = horizon or np.inf
    targets = np.concatenate([history.duration - history.ages for history in failed]).clip(max=cap)

    test_sets = [[failed[i] for i in np.flatnonzero(unit_folds == fold)] for fold in range(n_folds)]
    predict_fold = partial(_predict_fold, data.histories, conditions, cap, seed)
    predictions = {method: np.empty(len(units)) for method in METHODS}
    for fold, result in enumerate(parallel_map(predict_fold, test_sets, stage="Validating")):
        for method, fold_predictions in result.items():
            predictions[method][unit_folds[units] == fold] = fold_predictions
    unit_errors = {
        method: _average_by_unit((values - targets) ** 2, units)
        for method, values in predictions.items()
    }
    method = _select_method(unit_errors)
    lower, upper = _cross_validate_intervals(
        predictions[method], targets, units, unit_folds[units], horizon
    )
    evaluation = RulEvaluation(
        rmse=unit_errors[method].mean() ** 0.5,
        mae=_average_by_unit(np.abs(predictions[method] - targets), units).mean(),
        coverage=_average_by_unit((lower <= targets) & (targets <= upper), units).mean(),
        interval_width=_average_by_unit(upper - lower, units).mean(),
        baseline_rmse=unit_errors["age"].mean() ** 0.5,
        beats_baseline=_is_lower(unit_errors[method], unit_errors["age"], confidence=0.95),
        method_rmse={name: errors.mean() ** 0.5 for name, errors in unit_errors.items()},
        n_folds=n_folds,
        n_failed_units=len(failed),
        n_running_units=len(data.histories) - len(failed),
    )

    with limit_blas_threads():
        normalizer, rows = _prepare_rows(data.histories, conditions, cap)
        predictor = RulPredictor(
            normalizer=normalizer,
            typical_life=rows.typical_life,
            feature_minima=rows.features.min(axis=0),
            feature_maxima=rows.features.max(axis=0),
            regressor=fit_regressor(method, rows, _FINAL_NETWORK_COUNT, seed),
            calibrator=fit_calibrator(predictions[method], targets, units, horizon),
        )
    max_start = MAX_START_FRACTION * rows.typical_life
    warnings = _check_evaluation(method, evaluation)
    if method == "network":
        warnings += _check_failures(failed, predictions[method], targets, units)
    return RulModel(
        method=method,
        data_kind=data.kind,
        columns=data.columns,
        regime_columns=tuple(data.columns[index] for index in normalizer.regime_columns),
        unit_column=data.unit_column,
        time_column=data.time_column,
        time_unit=data.time_unit,
        is_time_age=not data.time_unit
        and all(abs(float(history.first_time)) <= max_start for history in data.histories),
        acquisitions=data.acquisitions,
        evaluation=evaluation,
        warnings=(*data.warnings, *warnings),
        seed=seed,
        version=__version__,
        predictor=predictor,
    )


def _check_failed_units(data: HistorySet, failed: Sequence[History]) -> None:
    if len(failed) < MIN_FAILED_UNITS:
        raise InputError(
            f"{data.name}: training requires at least {MIN_FAILED_UNITS} units that ran to "
            f"failure, and column {data.unit_column!r} has {len(failed)}. Add histories, or "
            "extrapolate one unit's reading to a limit with 'faultsift forecast'."
        )
    if short_units := [h.unit for h in failed if len(np.unique(h.ages)) < MIN_FAILED_UNIT_ROWS]:
        raise InputError(
            f"{data.name}: unit {format_list(short_units)} has fewer than {MIN_FAILED_UNIT_ROWS} "
            f"distinct times. Check that {data.unit_column!r} is the unit column and "
            f"{data.time_column!r} the time column, or remove those rows."
        )
    lives = [history.duration for history in failed]
    if np.ptp(lives) < 0.01 * max(lives):
        raise InputError(
            f"{data.name}: all {len(failed)} histories end at age {max(lives):g}, which suggests "
            "the end of a test, not a failure of each unit. List the units that had not failed "
            "with --running, or add a 'failed' column."
        )


def _prepare_rows(
    histories: Sequence[History], conditions: Indices, horizon: float
) -> tuple[IndicatorNormalizer, TrainingRows]:
    normalizer = fit_normalizer(histories, conditions)
    lives, probabilities = estimate_life_distribution(
        np.array([history.duration for history in histories]),
        np.array([history.has_failed for history in histories]),
    )
    geometric_mean = float(np.exp(probabilities @ np.log(np.maximum(lives, 1e-300))))
    return normalizer, TrainingRows.from_histories(histories, normalizer, geometric_mean, horizon)


def _predict_fold(
    histories: Sequence[History],
    conditions: Indices,
    horizon: float,
    seed: int,
    test_histories: Sequence[History],
) -> dict[str, Floats]:
    """Fit every method without `test_histories`, and return its predictions for their rows."""
    excluded = set(test_histories)
    training_histories = [history for history in histories if history not in excluded]
    normalizer, rows = _prepare_rows(training_histories, conditions, horizon)
    test_rows = TrainingRows.from_histories(test_histories, normalizer, rows.typical_life, horizon)
    features = clip_history_features(
        test_rows.features, rows.features.min(axis=0), rows.features.max(axis=0)
    )
    regressors = {
        method: fit_regressor(method, rows, _VALIDATION_NETWORK_COUNT, seed) for method in METHODS
    }
    return {
        method: regressor.apply(features)[:, 0].clip(0, horizon)
        for method, regressor in regressors.items()
    }


def _average_by_unit(values: np.ndarray, units: Indices) -> Floats:
    return np.bincount(units, values) / np.bincount(units)


def _select_method(unit_errors: dict[str, Floats]) -> str:
    """Return the method with the lowest error among those clearly below ``life-fraction``.

    In a small fleet, differences are mostly noise, and only ``life-fraction`` generalises to a
    life unlike those in training.
    """
    default = "life-fraction"
    better = [name for name in METHODS if _is_lower(unit_errors[name], unit_errors[default], 0.9)]
    return min(better, key=lambda name: unit_errors[name].mean(), default=default)


def _is_lower(errors: Floats, reference_errors: Floats, confidence: float) -> bool:
    """Apply a one-sided paired t-test to the RMSE of each unit."""
    gains = np.sqrt(reference_errors) - np.sqrt(errors)
    standard_error = gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(gains.mean() > stdtrit(len(gains) - 1, confidence) * standard_error)


def _cross_validate_intervals(
    predictions: Floats, targets: Floats, units: Indices, folds: Indices, horizon: float | None
) -> tuple[Floats, Floats]:
    """Return each row's bounds from a calibration on the other folds."""
    bounds = np.empty((len(targets), 2))
    for fold in np.unique(folds):
        is_other = folds != fold
        calibrator = fit_calibrator(
            predictions[is_other], targets[is_other], units[is_other], horizon
        )
        bounds[~is_other] = calibrator.apply(predictions[~is_other, None])[:, 1:]
    return bounds[:, 0], bounds[:, 1]


def _check_evaluation(method: str, evaluation: RulEvaluation) -> list[str]:
    warnings = []
    if method == "age":
        warnings.append(
            "On held-out units, the sensor models are no better than age alone, so this model "
            "predicts from age alone."
        )
    elif not evaluation.beats_baseline:
        warnings.append(
            f"The RMSE of {evaluation.rmse:.4g} is not significantly below the "
            f"{evaluation.baseline_rmse:.4g} of age alone, so the model may be no better."
        )
    if evaluation.n_failed_units <= MAX_SMALL_FLEET:
        warnings.append(
            f"Only {evaluation.n_failed_units} units ran to failure, so the scores and intervals "
            "are themselves uncertain. Plan by the lower bound."
        )
    return warnings


def _check_failures(
    failed: Sequence[History], predictions: Floats, targets: Floats, units: Indices
) -> list[str]:
    """Warn about units that are labelled as failed, but whose last predicted RUL is high."""
    final_predictions = predictions[np.bincount(units).cumsum() - 1]
    indices = np.flatnonzero(final_predictions > 0.5 * targets.mean())
    if not indices.size:
        return []
    return [
        f"Unit {format_list(failed[index].unit for index in indices.tolist())} shows little "
        "degradation at its last time. If it had not failed then, list it with --running."
    ]
