import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import entropy
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from faultsift.errors import InputError
from faultsift.models import LargeVis
from faultsift.models.largevis import build_neighbour_graph

X = np.random.default_rng(0).normal(size=(40, 4))


@parametrize_with_checks([LargeVis(samples_per_row=20)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_largevis_preserves_neighbours_better_than_pca():
    digits, labels = (part[:400] for part in load_digits(return_X_y=True))
    embedding = LargeVis().fit_transform(digits)
    pca_embedding = PCA(2).fit_transform(digits)
    assert trustworthiness(digits, embedding) > 0.97 > trustworthiness(digits, pca_embedding)
    assert cross_val_score(KNeighborsClassifier(), embedding, labels).mean() > 0.92


def test_neighbour_graph_matches_definition():
    expected = np.zeros((40, 40))
    for row, squared_distances in enumerate(cdist(X, X, "sqeuclidean")):
        neighbours = squared_distances.argsort()[1:13]
        neighbour_distances = squared_distances[neighbours]
        precision = brentq(
            lambda b, d=neighbour_distances: entropy(softmax(-b * d)) - np.log(4), 0, 1e3
        )
        expected[row, neighbours] = softmax(-precision * neighbour_distances)
    graph = build_neighbour_graph(X, 12, 4).toarray()
    np.testing.assert_allclose(graph, (expected + expected.T) / 80, atol=1e-6)


def test_largevis_is_determined_by_seed():
    first, repeated, other = (LargeVis(random_state=seed).fit_transform(X) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, repeated)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("rows", [X[:2], 0 * X, np.tile(X[:3], (20, 1)), 1e200 * X])
def test_largevis_is_finite_for_degenerate_input(rows):
    embedding = LargeVis(samples_per_row=50).fit_transform(rows)
    assert embedding.shape == (len(rows), 2)
    assert np.isfinite(embedding).all()


@pytest.mark.parametrize(
    ("rows", "message"),
    [(X[:1], "1 sample"), (X * np.nan, "NaN"), (np.ones((10**6, 1)), "too many")],
)
def test_largevis_rejects_invalid_input(rows, message):
    with pytest.raises(InputError, match=message):
        LargeVis().fit(rows)
