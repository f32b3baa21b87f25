"""A real-coded genetic algorithm with rank selection and one elite."""

import numpy as np

from faultsift.optimize.search_state import CandidateGenerator, SearchState, to_indices

_SELECTION_PRESSURE = 1.8
_CROSSOVER_RATE = 0.8
_MUTATION_RATE = 0.1


def generate_candidates(state: SearchState) -> CandidateGenerator:
    """Apply arithmetic crossover and uniform mutation. The elite is not evaluated again."""
    size, n_pairs = state.population_size, state.population_size // 2
    rank_edges = np.cumsum(np.linspace(_SELECTION_PRESSURE, 2 - _SELECTION_PRESSURE, size) / size)[
        :-1
    ]
    points = state.sample_uniform(size)
    scores = yield points
    while True:
        order = scores.argsort(kind="stable")
        parent_draws, crossover_draws, mutation_draws, gene_draws, value_draws = state.rng.random(
            (5, 2 * n_pairs)
        )
        children = points[order[rank_edges.searchsorted(parent_draws)]]
        crossover_weights = crossover_draws[:n_pairs] * (
            crossover_draws[n_pairs:] < _CROSSOVER_RATE
        )
        exchange = crossover_weights[:, None] * (children[n_pairs:] - children[:n_pairs])
        children[:n_pairs] += exchange
        children[n_pairs:] -= exchange
        rows = (mutation_draws < _MUTATION_RATE).nonzero()[0]
        genes = to_indices(gene_draws[rows], state.n_dims)
        children[rows, genes] = state.low[genes] + value_draws[rows] * state.span[genes]

        points[0], scores[0] = points[order[0]], scores[order[0]]
        points[1:] = children[: size - 1]
        scores[1:] = yield points[1:]
