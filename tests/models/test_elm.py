import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import zscore
from sklearn.datasets import load_wine, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from faultsift.errors import InputError
from faultsift.models import ELMClassifier, TwinELMClassifier
from faultsift.models.fitted.elm import HiddenLayer, TwinElm
from faultsift.parallel import use_jobs

X, Y = make_classification(90, 6, n_informative=4, n_classes=3, flip_y=0.1, random_state=0)
for_each_elm = pytest.mark.parametrize("estimator_class", [ELMClassifier, TwinELMClassifier])


def compute_activations(model):
    hidden = model.fitted_.links[-1].hidden
    return expit(zscore(X) @ hidden.weights + hidden.biases)


@parametrize_with_checks([ELMClassifier(), TwinELMClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_hidden", [20, 200])
def test_elm_matches_weighted_ridge_regression(n_hidden):
    model = ELMClassifier(n_hidden, C=30, class_weight={0: 1, 1: 4, 2: 0.5}).fit(X, Y)
    ridge = Ridge(1 / 30, fit_intercept=False)
    ridge.fit(compute_activations(model), np.eye(3)[Y], sample_weight=np.array([1, 4, 0.5])[Y])
    np.testing.assert_allclose(
        model.decision_function(X), ridge.predict(compute_activations(model)), atol=1e-8
    )


@pytest.mark.parametrize(("n_hidden", "C"), [(10, 1.0), (50, 1.0), (50, 0.01), (120, 20.0)])
def test_twin_elm_planes_solve_published_dual(n_hidden, C):
    model = TwinELMClassifier(n_hidden, C=C).fit(X, Y)
    near, far = compute_activations(model)[Y == 2], compute_activations(model)[Y == 0]
    dual_to_primal = np.linalg.solve(near.T @ near + 0.01 * np.eye(n_hidden), far.T)
    gram = far @ dual_to_primal
    alphas = minimize(
        lambda a: (a @ gram @ a / 2 - a.sum(), gram @ a - 1),
        np.zeros(len(far)),
        jac=True,
        bounds=[(0, C)] * len(far),
        tol=1e-14,
    ).x
    plane = model.fitted_.links[-1].planes[:, 2, 0]
    np.testing.assert_allclose(
        compute_activations(model) @ plane,
        compute_activations(model) @ dual_to_primal @ alphas,
        atol=0.01,
    )


def test_twin_elm_breaks_ties_by_summed_distance():
    constant_layer = HiddenLayer(weights=np.zeros((1, 1)), biases=np.zeros(1))
    cyclic_planes = np.array([[[0, 2, 1], [1, 0, 5], [9, 1, 0]]])  # 0 beats 2 beats 1 beats 0.
    scores = TwinElm(hidden=constant_layer, planes=cyclic_planes).apply(np.zeros((1, 1)))[0]
    assert np.ceil(scores).tolist() == [1, 1, 1]
    assert scores[0] > scores[1] > scores[2]


@for_each_elm
def test_elm_is_invariant_to_column_scale(estimator_class):
    rows, labels = load_wine(return_X_y=True)
    raw, scaled = (
        cross_val_score(estimator_class(), values, labels).mean() for values in (rows, zscore(rows))
    )
    assert raw == scaled > 0.9


@for_each_elm
def test_elm_scores_are_finite_for_degenerate_input(estimator_class):
    rows = np.column_stack([np.tile(X[:3], (30, 1)), np.ones(90)])
    assert np.isfinite(
        estimator_class(C=1e300).fit(rows, np.arange(90) % 3).decision_function(rows)
    ).all()


def test_twin_elm_is_independent_of_job_count():
    def compute_scores(jobs):
        with use_jobs(jobs):
            return TwinELMClassifier().fit(X, Y).decision_function(X)

    np.testing.assert_array_equal(compute_scores(1), compute_scores(3))


def test_twin_elm_warns_at_max_iter():
    with pytest.warns(ConvergenceWarning, match="after 2 passes"):
        TwinELMClassifier(max_iter=2).fit(X, Y)


@for_each_elm
@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({"n_hidden": 10**6}, Y, "n_hidden must be"),
        ({"C": 0}, Y, "C must be"),
        ({"class_weight": {0: -1}}, Y, r"class_weight\[0\] must be"),
        ({"class_weight": "even"}, Y, "class_weight"),
        ({}, 0 * Y, "only one class"),
        ({}, Y[:5], "inconsistent numbers"),
    ],
)
def test_elm_rejects_invalid_input(estimator_class, options, labels, message):
    with pytest.raises(InputError, match=message):
        estimator_class(**options).fit(X, labels)
