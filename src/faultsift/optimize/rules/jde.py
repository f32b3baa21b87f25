"""jDE (Brest et al., 2006): differential evolution with self-adaptive parameters per agent."""

import numpy as np

from faultsift.optimize.rules.de import apply_crossover, sample_parents, select_survivors
from faultsift.optimize.search_state import CandidateGenerator, SearchState

_RESAMPLE_PROBABILITY = 0.1


def generate_candidates(state: SearchState) -> CandidateGenerator:
    """Randomly resample scale factors and crossover rates; each survives with its trial."""
    points = state.sample_uniform(state.population_size)
    scores = yield points
    parameters = np.empty((2, state.population_size, 1))
    parameters[0], parameters[1] = 0.5, 0.9
    for donors, forced_genes in sample_parents(state, 3):
        resample_draws, new_parameters = state.rng.random((2, *parameters.shape))
        new_parameters[0] = 0.1 + 0.9 * new_parameters[0]
        scale, rate = trial_parameters = np.where(
            resample_draws < _RESAMPLE_PROBABILITY, new_parameters, parameters
        )
        base, minuend, subtrahend = points.take(donors, axis=0)
        trials = apply_crossover(
            state, points, base + scale * (minuend - subtrahend), rate, forced_genes
        )
        is_accepted = yield from select_survivors(points, scores, trials)
        np.copyto(parameters, trial_parameters, where=is_accepted[:, None])
