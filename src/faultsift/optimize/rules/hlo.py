"""Human learning optimisation (Wang et al., 2014), on 20 bits for each dimension."""

import numpy as np

from faultsift.optimize.search_state import CandidateGenerator, SearchState, keep_improved

_BITS_PER_DIM = 20


def generate_candidates(state: SearchState) -> CandidateGenerator:
    """Take each bit at random, from the agent's best bit string, or from the global best."""
    n_bits = _BITS_PER_DIM * state.n_dims
    random_threshold, individual_threshold = 5 / n_bits, 0.85 + 2 / n_bits
    weights = (2.0 ** np.arange(_BITS_PER_DIM)).astype(
        np.float32
    )  # Exact, as the sums stay below 2**24.
    bits = state.rng.random((state.population_size, n_bits)) < 0.5
    best_bits, best_scores = bits.copy(), np.full(state.population_size, np.inf)
    while True:
        levels = bits.reshape(-1, _BITS_PER_DIM).astype(np.float32) @ weights
        scores = yield state.from_unit_cube(
            levels.reshape(state.shape) / np.float64(2**_BITS_PER_DIM - 1)
        )
        keep_improved(best_bits, best_scores, bits, scores)
        draw = state.rng.random(bits.shape, dtype=np.float32)
        bits = best_bits ^ (
            (best_bits ^ best_bits[best_scores.argmin()]) & (draw >= individual_threshold)
        )
        bits = (bits & (draw >= random_threshold)) | (draw < random_threshold / 2)
