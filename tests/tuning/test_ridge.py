"""The dual ridge classifier against scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.utils.class_weight import compute_sample_weight

from faultsift.models.fitted.base import UNSEEN_CLASS_SCORE
from faultsift.tuning.auto.ridge import PENALTIES, fit_ridge, tune_ridge

LABELS = np.repeat([0, 1, 2], [20, 12, 8])


def make_values(separation):
    rng = np.random.default_rng(0)
    return rng.uniform(size=(40, 100)) + separation * rng.normal(size=(3, 100))[LABELS]


def test_fit_matches_weighted_ridge_regression():
    values = make_values(0.1)
    scaled = (values - values.mean(axis=0)) / values.std(axis=0)
    design = np.column_stack([scaled.clip(-3, 3) / 10, np.ones(40)])
    weights = compute_sample_weight("balanced", LABELS)
    reference = Ridge(0.1, fit_intercept=False).fit(design, np.eye(3)[LABELS], weights)
    scaler, linear, _ = fit_ridge(values, LABELS, 0.1).links
    assert linear.apply(scaler.apply(values)) / 8 == pytest.approx(
        reference.predict(design), abs=1e-4
    )


@pytest.mark.parametrize(("separation", "low", "high"), [(0, 0, 0.6), (0.3, 1, 1)])
def test_scores_are_out_of_fold(separation, low, high):
    rows = np.arange(40)
    pairs = [(rows[rows % 4 != fold], rows[fold::4]) for fold in range(4)]
    _, scores = tune_ridge(make_values(separation), LABELS, pairs)
    assert low <= np.mean(scores.argmax(axis=1) == LABELS) <= high


@pytest.mark.parametrize("rows", [slice(None), slice(3, None)])
def test_tuned_fit_equals_a_new_fit(rows):
    values = make_values(0.1)
    fit, _ = tune_ridge(values, LABELS, [(np.arange(0, 40, 2), np.arange(1, 40, 2))])
    scores = fit(values[rows], LABELS[rows]).apply(values)
    assert any(
        np.allclose(scores, fit_ridge(values[rows], LABELS[rows], penalty).apply(values))
        for penalty in PENALTIES
    )


def test_folds_after_penalty_selection_get_scores():
    rng, rows = np.random.default_rng(0), np.arange(600)
    labels = rows % 2
    values = rng.normal(size=(600, 20)) + 2 * labels[:, None]
    pairs = [(rows[rows % 5 != fold], rows[fold::5]) for fold in range(5)]
    assert tune_ridge(values, labels, pairs)[1].argmax(axis=1).tolist() == labels.tolist()


def test_untested_rows_and_absent_classes_get_no_score():
    _, scores = tune_ridge(make_values(0.3), LABELS, [(np.arange(5, 30), np.arange(5))])
    is_scored = scores != UNSEEN_CLASS_SCORE
    assert is_scored[:5, :2].all()
    assert is_scored.sum() == 10
