import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import svm as libsvm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils.estimator_checks import parametrize_with_checks

from faultsift.errors import InputError
from faultsift.models import SVC, SVR
from faultsift.models._svm import dual
from faultsift.models.fitted.kernel import KERNELS, Kernel
from faultsift.models.fitted.svm import SupportVectorClassifier

CONVEX_KERNELS = [name for name in KERNELS if name != "sigmoid"]


def compute_gram(name, a, b, gamma, coef0=0.0):
    if name == "laplace":
        return np.exp(-gamma * cdist(a, b))
    if name == "mix":
        return (compute_gram("rbf", a, b, gamma) + compute_gram("poly", a, b, gamma, coef0)) / 2
    return pairwise_kernels(a, b, name, filter_params=True, gamma=gamma, coef0=coef0, degree=3)


def make_problem(seed, n_rows, n_classes=2, n_columns=4):
    """Return overlapping classes, in which some rows repeat under any label, and rows to test."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(n_rows + 400) % n_classes
    labels[:n_classes] = range(n_classes)
    centres = rng.normal(size=(n_classes, n_columns))
    values = centres[labels] + rng.normal(size=(len(labels), n_columns))
    values[n_rows - n_rows // 5 : n_rows] = values[: n_rows // 5]
    return values[:n_rows], labels[:n_rows], values[n_rows:]


def compute_dual_objective(weights, rows, matrix, targets, epsilon=0.0):
    quadratic = weights @ matrix[np.ix_(rows, rows)] @ weights
    return quadratic / 2 - weights @ targets[rows] + epsilon * abs(weights).sum()


@pytest.mark.parametrize("name", KERNELS)
def test_kernels_match_their_definitions(name):
    a, _, b = make_problem(0, 30)
    kernel = Kernel(name=name, gamma=0.3, coef0=0.5)
    np.testing.assert_allclose(
        kernel.compute_matrix(a, b), compute_gram(name, a, b, 0.3, 0.5), atol=1e-9
    )


@pytest.mark.parametrize("name", CONVEX_KERNELS)
def test_svc_matches_libsvm_for_extreme_parameters(name):
    rng, agreement = np.random.default_rng(0), []
    corners = [(-15, -15), (-15, 15), (15, -15), (15, 15)]
    for seed, powers in enumerate([*corners, *rng.uniform(-10, 10, (26, 2))]):
        cost, gamma = np.exp2(powers)
        values, labels, test_values = make_problem(seed, rng.integers(10, 120))
        matrix = compute_gram(name, values, values, gamma)
        if name in ("linear", "poly", "mix"):  # Beyond this, libsvm itself needs minutes.
            cost = min(cost, 2000 / matrix.max())
        model = SVC(cost, kernel=name, gamma=gamma).fit(values, labels)
        reference = libsvm.SVC(C=cost, kernel="precomputed").fit(matrix, labels)
        weights, signs = -model.fitted_.weights[:, 0], 2.0 * labels - 1
        assert abs(weights).max() <= cost
        assert abs(weights.sum()) <= 1e-9 * abs(weights).sum()
        expected = compute_dual_objective(
            reference.dual_coef_[0], reference.support_, matrix, signs
        )
        assert compute_dual_objective(weights, model.support_, matrix, signs) == pytest.approx(
            expected, rel=1e-3
        )
        agreement.append(
            model.predict(test_values)
            == reference.predict(compute_gram(name, test_values, values, gamma))
        )
    assert np.mean(agreement) >= 0.995


@given(
    seed=st.integers(0, 10_000),
    name=st.sampled_from(KERNELS),
    cost=st.floats(0.01, 30),
    gamma=st.floats(0.01, 0.3),
)
def test_svc_satisfies_optimality_conditions(seed, name, cost, gamma):
    values, labels, _ = make_problem(seed, 50)
    model = SVC(cost, kernel=name, gamma=gamma, coef0=0.2).fit(values, labels)
    alphas = np.zeros(len(labels))
    alphas[model.support_] = abs(model.fitted_.weights[:, 0])
    margins = (2 * labels - 1) * model.decision_function(values)
    assert (margins[alphas < cost] > 1 - 0.01).all()
    assert (margins[alphas > 0] < 1 + 0.01).all()


@pytest.mark.parametrize("weight", [None, "balanced", {0: 5.0, 3: 0.2}])
@pytest.mark.parametrize("options", [{"gamma": "scale"}, {"kernel": "sigmoid", "gamma": 0.01}])
def test_weighted_multiclass_svc_matches_libsvm(weight, options):
    values, labels, test_values = make_problem(1, 300, n_classes=6)
    labels = np.minimum(labels, 4)
    model = SVC(3, class_weight=weight, **options).fit(values, labels)
    reference = libsvm.SVC(C=3, class_weight=weight, **options).fit(values, labels)
    assert np.mean(model.predict(test_values) == reference.predict(test_values)) >= 0.995


@pytest.mark.parametrize(("cost", "gamma"), [(1, 0.2), (100, 5), (0.01, 0.2)])
def test_svc_handles_more_rows_than_working_set_and_cache(monkeypatch, cost, gamma):
    values, labels, test_values = make_problem(2, 1500)
    model = SVC(cost, gamma=gamma).fit(values, labels)
    reference = libsvm.SVC(C=cost, gamma=gamma).fit(values, labels)
    np.testing.assert_allclose(
        model.decision_function(test_values), reference.decision_function(test_values), atol=0.01
    )
    monkeypatch.setattr(dual, "CACHE_BYTES", 1)
    small_cache_model = SVC(cost, gamma=gamma).fit(values, labels)
    np.testing.assert_array_equal(small_cache_model.fitted_.weights, model.fitted_.weights)


@pytest.mark.parametrize("name", CONVEX_KERNELS)
def test_svr_matches_libsvm(name):
    rng = np.random.default_rng(3)
    for seed in range(8):
        values, _, test_values = make_problem(seed, 80)
        targets = np.sin(values[:, 0]) + values[:, 1] + rng.normal(0, 0.2, len(values))
        cost, gamma, epsilon = np.exp2(rng.uniform([-6, -8, -10], [5, -2, -1]))
        matrix = compute_gram(name, values, values, gamma)
        model = SVR(cost, kernel=name, gamma=gamma, epsilon=epsilon).fit(values, targets)
        reference = libsvm.SVR(C=cost, kernel="precomputed", epsilon=epsilon).fit(matrix, targets)
        expected = compute_dual_objective(
            reference.dual_coef_[0], reference.support_, matrix, targets, epsilon
        )
        actual = compute_dual_objective(
            model.fitted_.weights, model.support_, matrix, targets, epsilon
        )
        assert actual == pytest.approx(expected, rel=1e-3)
        errors = model.predict(test_values) - reference.predict(
            compute_gram(name, test_values, values, gamma)
        )
        assert abs(errors).mean() < 0.01


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_svm_is_scale_invariant(scale):
    values, labels, test_values = make_problem(4, 100)
    expected = SVC().fit(values, labels).decision_function(test_values)
    actual = SVC().fit(values * scale, labels).decision_function(test_values * scale)
    np.testing.assert_allclose(actual, expected, atol=0.01)
    targets = values[:, 0] ** 2
    expected = SVR().fit(values, targets).predict(test_values)
    actual = (
        SVR(scale, epsilon=0.1 * scale).fit(values, targets * scale).predict(test_values) / scale
    )
    np.testing.assert_allclose(actual, expected, atol=0.01)


def test_svc_warns_for_polynomial_kernel_on_unscaled_input():
    rng = np.random.default_rng(5)
    values, labels = rng.normal(1000, 100, (100, 3)), rng.integers(2, size=100)
    with pytest.warns(ConvergenceWarning, match="Scale the columns"):
        model = SVC(1000, kernel="poly", gamma=1).fit(values, labels)
    assert not model.converged_
    assert model.n_iter_ <= 2_000_000 + 100 * len(values)
    assert np.isfinite(model.decision_function(values)).all()


def test_svc_stops_exactly_at_max_iter():
    with pytest.warns(ConvergenceWarning):
        assert SVC(max_iter=7).fit(*make_problem(6, 100)[:2]).n_iter_ == 7


def test_svm_handles_constant_rows_and_targets():
    assert SVC().fit(np.ones((5, 2)), [0, 1, 1, 1, 0]).predict([[1, 1]]).tolist() == [1]
    assert SVR().fit(np.eye(4), [3, 3, 3, 3]).predict(np.ones((1, 4))) == pytest.approx([3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"C": 0}, "C must be a number above 0"),
        ({"gamma": "auto"}, "gamma must be"),
        ({"kernel": "rfb"}, "Did you mean 'rbf'"),
        ({"degree": 2.5}, "degree must be an integer"),
        ({"mix": 2}, "mix must be"),
        ({"max_iter": -1}, "max_iter must be"),
        ({"class_weight": {"pump": 2}}, "class_weight names pump"),
        ({"class_weight": "even"}, "class_weight must be"),
        ({"kernel": "poly", "degree": 20, "gamma": 1e30}, "overflows"),
    ],
)
def test_svc_rejects_invalid_parameters(options, message):
    with pytest.raises(InputError, match=message):
        SVC(**options).fit(*make_problem(7, 20)[:2])


@pytest.mark.parametrize(
    ("model", "values", "targets", "message"),
    [
        (SVC(), [[0], [np.nan]], [0, 1], "NaN"),
        (SVC(), np.array([[0], [np.nan]]), np.array([0, 1]), "NaN"),
        (SVC(), np.eye(3), np.array([0, 1]), "inconsistent numbers"),
        (SVC(), [[0], [1]], [1, 1], "1 class"),
        (SVC(), [[0], [1]], [0.5, 1.5], "continuous"),
        (SVC(gamma=1), [[0], [1e200]], [0, 1], "Scale them"),
        (SVR(), [[0], [1]], ["a", "b"], "could not convert"),
    ],
)
def test_svm_rejects_invalid_data(model, values, targets, message):
    with pytest.raises(InputError, match=message):
        model.fit(values, targets)


def test_fitted_svc_rejects_inconsistent_counts():
    fields = dict(SVC().fit(*make_problem(8, 20)[:2]).fitted_)
    with pytest.raises(ValueError, match="do not add up"):
        SupportVectorClassifier(**{**fields, "counts": fields["counts"] + 1})


def test_fitted_svm_imports_no_heavy_libraries():
    code = (
        "import sys, faultsift.models.fitted.svm;"
        "sys.exit(any(name in sys.modules for name in ('sklearn', 'numba', 'scipy')))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@parametrize_with_checks([SVC(), SVR()])
def test_estimator_checks(estimator, check):
    check(estimator)
