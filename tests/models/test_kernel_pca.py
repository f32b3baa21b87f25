import numpy as np
import pytest
from sklearn import decomposition
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from faultsift.errors import InputError
from faultsift.models import KernelPCA
from faultsift.models.kernel_pca import fit_kernel_pca

X, X_TEST = np.random.default_rng(0).normal(50, [1, 10, 0.1, 3, 7], (2, 60, 5))


@parametrize_with_checks([KernelPCA()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "options",
    [
        {"n_components": 25, "kernel": "poly"},
        {"n_components": 8, "kernel": "poly", "degree": 2, "gamma": 0.7, "coef0": 0.0},
        {"n_components": 25, "kernel": "rbf"},
        {"n_components": 4, "kernel": "linear"},
    ],
)
def test_kernel_pca_matches_scikit_learn(options):
    reference = decomposition.KernelPCA(**options, eigen_solver="dense")
    expected = make_pipeline(StandardScaler(), reference).fit(X).transform(X_TEST)
    np.testing.assert_allclose(KernelPCA(**options).fit(X).transform(X_TEST), expected, atol=1e-8)


def test_kernel_pca_limits_components_to_rank():
    assert len(KernelPCA(kernel="linear").fit(X).get_feature_names_out()) == 5
    assert fit_kernel_pca(X[:4]).apply(X_TEST).shape == (60, 3)
    np.testing.assert_array_equal(fit_kernel_pca(np.ones((9, 5))).apply(X_TEST), np.zeros((60, 1)))


def test_kernel_pca_imputes_column_mean():
    with_missing, imputed = X_TEST.copy(), X_TEST.copy()
    with_missing[:, 1], imputed[:, 1] = np.nan, X[:, 1].mean()
    np.testing.assert_allclose(
        fit_kernel_pca(X).apply(with_missing), fit_kernel_pca(X).apply(imputed), atol=1e-9
    )


def test_kernel_pca_samples_entire_table(monkeypatch):
    monkeypatch.setattr("faultsift.models.kernel_pca._MAX_ROWS", 100)
    fitted = fit_kernel_pca(np.arange(5000.0)[:, None])
    assert len(rows := fitted.links[-1].rows) == 100
    assert rows.min() < -1.5 < 1.5 < rows.max()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"values": X[0]}, "needs a table"),
        ({"values": X * np.inf}, "finite"),
        ({"components": 0}, "components must be"),
        ({"kernel": "sigmoid"}, "kernel must be"),
        ({"gamma": 1e100}, "overflow"),
    ],
)
def test_kernel_pca_rejects_invalid_input(arguments, message):
    with pytest.raises(InputError, match=message):
        fit_kernel_pca(**{"values": X, **arguments})
