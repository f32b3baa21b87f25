"""The whale optimisation algorithm (Mirjalili and Lewis, 2016). It is centre-biased."""

import numpy as np

from faultsift.optimize.search_state import CandidateGenerator, SearchState, to_indices


def generate_candidates(state: SearchState) -> CandidateGenerator:
    """Move each agent on a spiral around the best point, or encircle it or a random agent."""
    points = state.sample_uniform(state.population_size)
    yield points
    for iteration, n_iterations in state.generate_iterations(state.population_size):
        step_factors, target_weights, spiral_positions, move_draws, target_draws = state.rng.random(
            (5, state.population_size)
        )
        step_factors = 4 * (1 - iteration / n_iterations) * (step_factors - 0.5)
        spiral_positions = 2 * spiral_positions - 1
        # Both moves have the form: target + gain * abs(target_weight * target - point).
        is_spiral = move_draws < 0.5
        gain = np.where(
            is_spiral,
            np.exp(spiral_positions) * np.cos(2 * np.pi * spiral_positions),
            -step_factors,
        )
        target_weights = np.where(is_spiral, 1.0, 2 * target_weights)
        targets = points.take(to_indices(target_draws, state.population_size), axis=0)
        targets[is_spiral | (np.abs(step_factors) < 1)] = state.best_point
        points = targets + gain[:, None] * np.abs(target_weights[:, None] * targets - points)
        yield points
