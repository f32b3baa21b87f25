"""SaDE (Qin, Huang and Suganthan, 2009): differential evolution with strategy adaptation."""

from itertools import pairwise

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.optimize.rules.de import apply_crossover, sample_parents, select_survivors
from faultsift.optimize.search_state import CandidateGenerator, SearchState

_LEARNING_PERIOD = 50
_N_STRATEGIES = 4
_RAND_1, _TO_BEST, _RAND_2, _TO_RAND = range(_N_STRATEGIES)


def generate_candidates(state: SearchState) -> CandidateGenerator:
    """Select among four strategies, and adapt their crossover rates, over 50 generations."""
    rng, size = state.rng, state.population_size
    points = state.sample_uniform(size)
    scores = yield points
    strategy_weights, rate_means = np.ones(_N_STRATEGIES), np.full(_N_STRATEGIES, 0.5)
    # `memory` holds 2 * strategy + rate for an accepted trial and -1 for a rejected one, so that
    # a single sort orders the successful rates of every strategy.
    memory = np.empty((_LEARNING_PERIOD, size))
    trial_counts = np.empty((_LEARNING_PERIOD, _N_STRATEGIES))
    for generation, (donors, forced_genes) in enumerate(sample_parents(state, 5)):
        if generation >= _LEARNING_PERIOD:
            strategy_weights = _adapt_strategies(memory, trial_counts.sum(axis=0), rate_means)
        edges = strategy_weights.cumsum()
        strategy = edges[:-1].searchsorted(edges[-1] * rng.random(size))
        rate = _sample_crossover_rates(rng, rate_means[strategy])
        mutants = _apply_mutation(state, points, donors, strategy[:, None])
        crossover_rates = np.where(strategy == _TO_RAND, 1.0, rate)[:, None]
        is_accepted = yield from select_survivors(
            points, scores, apply_crossover(state, points, mutants, crossover_rates, forced_genes)
        )
        memory[generation % _LEARNING_PERIOD] = np.where(is_accepted, 2 * strategy + rate, -1.0)
        trial_counts[generation % _LEARNING_PERIOD] = np.bincount(strategy, minlength=_N_STRATEGIES)


def _apply_mutation(
    state: SearchState, points: Floats, donors: Indices, strategy: Indices
) -> Floats:
    a, b, c, d, e = points.take(donors, axis=0)
    scale = state.rng.normal(0.5, 0.3, strategy.shape)
    to_best = strategy == _TO_BEST
    # The base interpolates from the agent to the first donor, or to the best point.
    base_weight = np.where(strategy == _TO_RAND, state.rng.random(strategy.shape), 1.0)
    np.copyto(base_weight, scale, where=to_best)
    base = points + base_weight * (np.where(to_best, state.best_point, a) - points)
    return base + scale * (b - c + (to_best | (strategy == _RAND_2)) * (d - e))


def _sample_crossover_rates(rng: np.random.Generator, rate_means: Floats) -> Floats:
    rates = rate_means + 0.1 * rng.standard_normal(len(rate_means))
    while len(invalid_indices := (np.abs(rates - 0.5) > 0.5).nonzero()[0]):
        rates[invalid_indices] = rate_means[invalid_indices] + 0.1 * rng.standard_normal(
            len(invalid_indices)
        )
    return rates


def _adapt_strategies(memory: Floats, trial_counts: Floats, rate_means: Floats) -> Floats:
    """Set `rate_means` to the median successful rates, and return the strategy weights."""
    ordered = np.sort(memory, axis=None)
    edges = ordered.searchsorted(np.arange(0.0, 2 * _N_STRATEGIES + 1, 2))
    for strategy, (start, stop) in enumerate(pairwise(edges.tolist())):
        if stop > start:
            twice_median = ordered[(start + stop - 1) // 2] + ordered[(start + stop) // 2]
            rate_means[strategy] = twice_median / 2 - 2 * strategy
    return (edges[1:] - edges[:-1]) / np.maximum(trial_counts, 1) + 0.01
