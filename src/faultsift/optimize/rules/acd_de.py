"""ACD-DE: adaptive differential evolution with chaotic initialisation and two strategies."""

import math

import numpy as np

from faultsift.data import Floats
from faultsift.optimize.chaos import apply_logistic_map, generate_orbit, sample_chaotic_population
from faultsift.optimize.rules.de import apply_crossover, sample_parents, select_survivors
from faultsift.optimize.search_state import CandidateGenerator, SearchState

_LEARNING_RATE = 0.1


def generate_candidates(state: SearchState) -> CandidateGenerator:
    """Allocate trials to rand/1 and rand-to-best/1 by their successes in the last generation.

    The scale factor and crossover rate adapt as in JADE. Unlike in the paper, each strategy keeps
    at least 5% of the trials, because one with no trials could never regain any.
    """
    rng, size = state.rng, state.population_size
    points = sample_chaotic_population(generate_orbit(apply_logistic_map, state), state)
    scores = yield points
    explore_probability = scale_location = rate_mean = 0.5
    for donors, forced_genes in sample_parents(state, 3):
        strategy_draws, scale_draws = rng.random((2, size))
        is_exploring = strategy_draws < explore_probability
        scale = _to_scale_factors(scale_location, scale_draws)
        rate = np.minimum(np.maximum(rng.normal(rate_mean, 0.1, size), 0.0), 1.0)
        base, minuend, subtrahend = points.take(donors, axis=0)
        steps = minuend - subtrahend + (~is_exploring)[:, None] * (state.best_point - base)
        trials = apply_crossover(
            state, points, base + scale[:, None] * steps, rate[:, None], forced_genes
        )
        is_accepted = yield from select_survivors(points, scores, trials)
        if n_accepted := np.count_nonzero(is_accepted):
            explore_probability = min(
                max(np.count_nonzero(is_exploring & is_accepted) / n_accepted, 0.05), 0.95
            )
            scale = scale[is_accepted]
            scale_location += _LEARNING_RATE * (scale.dot(scale) / scale.sum() - scale_location)
            rate_mean += _LEARNING_RATE * (rate[is_accepted].sum() / n_accepted - rate_mean)


def _to_scale_factors(location: float, uniform: Floats) -> Floats:
    """Convert `uniform` to Cauchy(`location`, 0.1) samples, truncated at 0 and clipped at 1."""
    angles = math.pi / 2 - uniform * (math.pi / 2 + math.atan(location / 0.1))
    return np.minimum(location + 0.1 * np.tan(angles), 1.0)
