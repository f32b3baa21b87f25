"""LargeVis: a two-dimensional embedding that preserves nearest neighbours."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.stats.sampling import DiscreteAliasUrn
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from faultsift.checks import check_float, check_integer
from faultsift.data import Floats, Indices
from faultsift.errors import InputError
from faultsift.jit import jit_kernel
from faultsift.models.validation import convert_value_errors

_MAX_EDGES = 15_000_000
_NEGATIVE_SAMPLE_COUNT = 5
_REPULSION = 7.0
_MAX_GRADIENT = 5.0
_BATCH_SIZE = 2**15


class LargeVis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Embed rows in two dimensions, preserving nearest neighbours. For visualisation only.

    Like t-SNE, it embeds only its training rows, so it has no ``transform``. It uses Euclidean
    distances on unscaled columns: scale them first. Unlike in the paper, the neighbour search is
    exact, which takes time quadratic in the number of rows.

    Parameters
    ----------
    n_neighbors : int
        Number of neighbours of each row, capped at ``n_rows - 1``. ``n_rows * n_neighbors`` must
        not exceed 15 million.
    perplexity : float
        Effective number of neighbours, capped at ``n_neighbors / 3``.
    samples_per_row : int
        Number of stochastic gradient steps (sampled graph edges) for each row.
    random_state : int, RandomState or None

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, 2)

    References
    ----------
    .. [1] J. Tang, J. Liu, M. Zhang and Q. Mei, WWW 2016, pp. 287-297.
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 150,
        perplexity: float = 50.0,
        samples_per_row: int = 2000,
        random_state: Any = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.perplexity = perplexity
        self.samples_per_row = samples_per_row
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Compute the embedding of `X`, of shape (n_rows, n_columns)."""
        with convert_value_errors():
            values = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
            rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        n_rows = len(values)
        n_neighbors = min(check_integer("n_neighbors", self.n_neighbors), n_rows - 1)
        perplexity = min(check_float("perplexity", self.perplexity, 1), n_neighbors / 3)
        n_samples = n_rows * check_integer("samples_per_row", self.samples_per_row, 1, 10**6)
        if n_rows * n_neighbors > _MAX_EDGES:
            raise InputError(
                f"{n_rows} rows with n_neighbors={n_neighbors} are too many for LargeVis. "
                f"Pass a sample of at most {_MAX_EDGES // n_neighbors} rows."
            )
        graph = build_neighbour_graph(values, n_neighbors, perplexity)
        self.embedding_ = _optimize_layout(graph, n_samples, rng)
        self._n_features_out = 2
        return self

    def fit_transform(self, X: ArrayLike, y: object = None) -> Floats:
        """Return the embedding of `X`, of shape (n_rows, 2)."""
        return self.fit(X).embedding_


def build_neighbour_graph(values: Floats, n_neighbors: int, perplexity: float) -> sparse.coo_array:
    """Return the symmetric weights of the edges between neighbours. They sum to 1."""
    n_rows = len(values)
    values = values - values.mean(axis=0)
    values /= np.abs(values).max() or 1.0
    squared_distances, neighbours = (
        NearestNeighbors(n_neighbors=n_neighbors).fit(values).kneighbors()
    )
    squared_distances **= 2
    squared_distances -= squared_distances[:, :1].copy()
    squared_distances /= np.maximum(squared_distances[:, -1:], 1e-300)
    # Bisect the logarithm of each row's precision until its weights have the perplexity.
    log_precision = np.full((n_rows, 1), 10.0)
    for iteration in range(20):
        precision = np.exp(log_precision)
        weights = np.exp(-precision * squared_distances)
        total = weights.sum(axis=1, keepdims=True)
        entropy = np.log(total) + precision * np.vecdot(weights, squared_distances)[:, None] / total
        log_precision += np.where(entropy > np.log(perplexity), 16.0, -16.0) / 2**iteration
    weights /= 2 * n_rows * total
    starts = np.arange(0, weights.size + 1, n_neighbors)
    graph = sparse.csr_array((weights.ravel(), neighbours.ravel(), starts), (n_rows, n_rows))
    return (graph + graph.T).tocoo()


def _optimize_layout(graph: sparse.coo_array, n_samples: int, rng: np.random.Generator) -> Floats:
    edge_sampler = DiscreteAliasUrn(graph.data, random_state=rng)
    negative_sampler = DiscreteAliasUrn(graph.sum(axis=1) ** 0.75, random_state=rng)
    edge_nodes = np.column_stack(graph.coords).astype(np.int32)
    embedding = rng.uniform(-1e-4, 1e-4, (graph.shape[0], 2))
    for completed_count in range(0, n_samples, _BATCH_SIZE):
        count = min(_BATCH_SIZE, n_samples - completed_count)
        pairs, negatives = (
            edge_nodes.take(edge_sampler.rvs(count), axis=0),
            negative_sampler.rvs((count, _NEGATIVE_SAMPLE_COUNT)),
        )
        _apply_gradient_steps(embedding, pairs, negatives, completed_count, n_samples)
    return embedding


@jit_kernel()
def _apply_gradient_steps(
    embedding: Floats, pairs: Indices, negatives: Indices, completed_count: int, total_count: int
) -> None:
    """Attract the rows of each pair, and repel its first row from its negative samples."""
    for sample in range(len(pairs)):
        learning_rate = 1.0 - (completed_count + sample) / total_count
        row, neighbour = pairs[sample, 0], pairs[sample, 1]
        for negative_index in range(-1, _NEGATIVE_SAMPLE_COUNT):
            other = neighbour if negative_index < 0 else negatives[sample, negative_index]
            if negative_index >= 0 and other in (row, neighbour):
                continue
            dx, dy = (
                embedding[row, 0] - embedding[other, 0],
                embedding[row, 1] - embedding[other, 1],
            )
            squared_distance = dx * dx + dy * dy
            coefficient = (
                -2.0 if negative_index < 0 else 2 * _REPULSION / (0.1 + squared_distance)
            ) / (1 + squared_distance)
            dx = learning_rate * min(max(coefficient * dx, -_MAX_GRADIENT), _MAX_GRADIENT)
            dy = learning_rate * min(max(coefficient * dy, -_MAX_GRADIENT), _MAX_GRADIENT)
            embedding[row, 0] += dx
            embedding[row, 1] += dy
            embedding[other, 0] -= dx
            embedding[other, 1] -= dy
