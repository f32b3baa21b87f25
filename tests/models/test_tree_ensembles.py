import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier

from faultsift.models.tree_ensembles import fit_boosted_trees, fit_extra_trees

REFERENCES = {
    fit_extra_trees: ExtraTreesClassifier(30, max_features=0.33, random_state=0),
    fit_boosted_trees: HistGradientBoostingClassifier(max_depth=6, max_iter=40, random_state=0),
}
for_each_ensemble = pytest.mark.parametrize("fit_trees", REFERENCES)


@for_each_ensemble
@pytest.mark.parametrize(("n_rows", "n_classes"), [(400, 3), (6000, 2)])
def test_tree_ensemble_accuracy_matches_scikit_learn(fit_trees, n_rows, n_classes):
    values, labels = make_classification(
        n_rows + 1000, 10, n_informative=5, n_classes=n_classes, random_state=0
    )
    training_data, test_values = (values[:n_rows], labels[:n_rows]), values[n_rows:]
    expected = np.mean(
        REFERENCES[fit_trees].fit(*training_data).predict(test_values) == labels[n_rows:]
    )
    assert (
        np.mean(fit_trees(*training_data, 0).apply(test_values).argmax(axis=1) == labels[n_rows:])
        > expected - 0.02
    )


def test_boosted_trees_follow_newton_steps():
    labels, log_odds = np.repeat([0, 1], 20), 0.0
    for _ in range(100):
        probability = 1 / (1 + np.exp(-log_odds))
        log_odds += 0.1 * 20 * (1 - probability) / (20 * probability * (1 - probability) + 1)
    log_probabilities = fit_boosted_trees(10.0 * labels[:, None], labels, 0).apply(
        np.array([[4.9], [5.1]])
    )
    assert np.diff(log_probabilities).ravel() == pytest.approx([-log_odds, log_odds])


@given(arrays(float, (12, 3), elements=st.floats(-1e30, 1e30), unique=True))
def test_extra_trees_fit_distinct_rows_exactly(values):
    labels = np.arange(12) % 3
    # There may be no representable threshold between adjacent floats.
    values = values + 1e-3 * np.abs(values).max() * np.random.default_rng(0).random(values.shape)
    assert (
        fit_extra_trees(values, labels, 0).apply(values).argmax(axis=1).tolist() == labels.tolist()
    )


@for_each_ensemble
def test_tree_ensemble_balances_classes_on_constant_columns(fit_trees):
    scores = fit_trees(np.ones((30, 2)), np.repeat([0, 1, 2], [26, 3, 1]), 0).apply(
        np.zeros((1, 2))
    )
    assert np.ptp(scores) < 1e-9


@for_each_ensemble
def test_tree_ensemble_is_determined_by_seed(fit_trees):
    values, labels = make_classification(60, 12, random_state=0)
    first, repeated, other = (
        fit_trees(values, labels, seed).apply(values + 0.1) for seed in (1, 1, 2)
    )
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)
