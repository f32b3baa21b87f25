"""Kernel principal component analysis."""

from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from faultsift.checks import check_choice, check_float, check_integer, check_positive
from faultsift.data import Floats
from faultsift.errors import InputError
from faultsift.models.fitted.base import Fitted, Pipeline
from faultsift.models.fitted.kernel import Kernel, KernelName
from faultsift.models.fitted.kernel_pca import KernelComponents
from faultsift.models.scaling import fit_standard_scaler
from faultsift.models.validation import convert_value_errors
from faultsift.parallel import limit_blas_threads

_KERNELS = ("poly", "linear", "rbf")
_MAX_ROWS = 2000


class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """`fit_kernel_pca` as a transformer. Unlike scikit-learn's, it standardises its input.

    Attributes
    ----------
    fitted_ : Fitted
        The fitted transform, as plain arrays.
    """

    def __init__(
        self,
        n_components: int = 25,
        *,
        kernel: str = "poly",
        degree: int = 3,
        gamma: float | None = None,
        coef0: float = 1.0,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit the components to `X` of shape (n_rows, n_columns)."""
        values = self._validate_input(X, reset=True)
        with convert_value_errors():
            seed = check_random_state(self.random_state).randint(2**31 - 1)
        self.fitted_ = fit_kernel_pca(
            values,
            check_integer("n_components", self.n_components),
            self.kernel,
            self.degree,
            gamma=self.gamma,
            coef0=self.coef0,
            seed=seed,
        )
        self._n_features_out = self.fitted_.apply(values[:1]).shape[1]
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Return the components of each row, in order of decreasing variance."""
        check_is_fitted(self, "fitted_")
        with limit_blas_threads():
            return self.fitted_.apply(self._validate_input(X, reset=False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _validate_input(self, X: ArrayLike, *, reset: bool) -> Floats:
        with convert_value_errors():
            return validate_data(
                self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=reset
            )


def fit_kernel_pca(
    values: ArrayLike,
    components: int = 25,
    kernel: str = "poly",
    degree: int = 3,
    *,
    gamma: float | None = None,
    coef0: float = 1.0,
    seed: int = 0,
) -> Fitted:
    """Fit the map from rows to their leading kernel principal components.

    Parameters
    ----------
    values : array_like of shape (n_rows, n_columns)
        Training rows. Columns are standardised first, and NaN is imputed with the column mean.
        Above 2000 rows, the components are fitted to a random sample of 2000.
    components : int
        Maximum number of components. There are fewer if the centred kernel matrix has a lower
        rank, and a single column of zeros if all rows are equal.
    kernel : {"poly", "linear", "rbf"}
        The polynomial kernel is ``(gamma * x.z + coef0) ** degree``.
    gamma : float, optional
        By default, 1 / n_columns.
    seed : int
        Seed of the row sample.

    Returns
    -------
    Fitted
        Its ``apply`` maps rows to their components, in order of decreasing variance.

    References
    ----------
    .. [1] B. Schölkopf, A. Smola and K.-R. Müller, Neural Computation 10(5), 1998.

    Examples
    --------
    >>> line = np.array([[0.0, 0.0], [1.0, 2.0], [5.0, 10.0]])
    >>> fit_kernel_pca(line, kernel="linear").apply(line).round(2).tolist()
    [[-1.31], [-0.65], [1.96]]
    """
    table = np.asarray(values)
    if table.ndim != 2 or not table.size or table.dtype.kind not in "biuf" or np.isinf(table).any():
        raise InputError(
            "Kernel PCA needs a table of finite numbers with at least one row and column, "
            f"got {table.dtype} of shape {table.shape}."
        )
    components = check_integer("components", components)
    kernel_function = Kernel(
        name=cast(KernelName, check_choice("kernel", kernel, _KERNELS)),
        degree=check_integer("degree", degree, 1, 20),
        gamma=1 / table.shape[1] if gamma is None else check_positive("gamma", gamma),
        coef0=check_float("coef0", coef0),
    )
    rng = np.random.default_rng(check_integer("seed", seed, 0))
    table = table.astype(np.float64, copy=False)
    scaler = fit_standard_scaler(table)
    rows = scaler.apply(table[np.sort(rng.permutation(len(table))[:_MAX_ROWS])])
    n_rows = len(rows)

    with limit_blas_threads():
        with np.errstate(over="ignore"):
            matrix = kernel_function.compute_matrix(rows, rows)
        if not (max_magnitude := np.abs(matrix).max()) < 1e150:
            raise InputError("The kernel's values overflow. Lower degree, gamma or coef0.")
        means = matrix.mean(axis=0)
        matrix -= means
        matrix -= (means - means.mean())[:, None]
        index_range = (max(n_rows - components, 0), n_rows - 1)
        eigenvalues, eigenvectors = linalg.eigh(
            matrix, subset_by_index=index_range, overwrite_a=True
        )
        significant = np.flatnonzero(eigenvalues > 1e-12 * max(eigenvalues[-1], max_magnitude))[
            ::-1
        ]
        weights = (
            eigenvectors[:, significant] / np.sqrt(eigenvalues[significant])
            if significant.size
            else np.zeros((n_rows, 1))
        )
        # Weights that sum to 0 make it unnecessary to centre a new row's kernel values.
        weights -= weights.mean(axis=0)
        weights *= np.sign(weights[np.abs(weights).argmax(axis=0), np.arange(weights.shape[1])])
        centre = means @ weights
    projection = KernelComponents(kernel=kernel_function, rows=rows, weights=weights, centre=centre)
    return Pipeline(links=(scaler, projection))
