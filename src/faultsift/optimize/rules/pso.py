"""Particle swarm optimisation (Kennedy and Eberhart, 1995), with linearly decreasing inertia."""

import numpy as np

from faultsift.optimize.search_state import CandidateGenerator, SearchState, keep_improved


def generate_candidates(state: SearchState) -> CandidateGenerator:
    """Accelerate each particle towards its personal best and the global best."""
    points = state.sample_uniform(state.population_size)
    best_scores = yield points
    best_points = points.copy()
    velocity = np.zeros(state.shape)
    max_velocity = np.broadcast_to(0.2 * state.span, state.shape).copy()
    for iteration, n_iterations in state.generate_iterations(state.population_size):
        cognitive, social = state.rng.random((2, *state.shape))
        velocity *= 0.9 - 0.5 * iteration / n_iterations
        velocity += 2 * (cognitive * (best_points - points) + social * (state.best_point - points))
        velocity = np.maximum(np.minimum(velocity, max_velocity), -max_velocity)
        points += velocity
        keep_improved(best_points, best_scores, points, (yield points))
