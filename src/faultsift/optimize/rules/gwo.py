"""The grey wolf optimiser (Mirjalili, Mirjalili and Lewis, 2014). It is centre-biased."""

import numpy as np

from faultsift.optimize.search_state import CandidateGenerator, SearchState


def generate_candidates(state: SearchState) -> CandidateGenerator:
    """Move each agent to the mean of three points sampled around the three best points so far."""
    points = state.sample_uniform(state.population_size)
    scores = yield points
    leaders, leader_scores = points[:0], scores[:0]
    for iteration, n_iterations in state.generate_iterations(state.population_size):
        pooled_scores = np.concatenate((leader_scores, scores))
        best_indices = pooled_scores.argsort(kind="stable")[:3]
        leaders, leader_scores = (
            np.concatenate((leaders, points))[best_indices],
            pooled_scores[best_indices],
        )
        step_scale = 2 * (1 - iteration / n_iterations)
        steps, distance = state.rng.random((2, 3, *state.shape))
        distance *= 2 * leaders[:, None]
        distance -= points
        steps -= 0.5
        steps *= np.abs(distance, out=distance)
        points = leaders.sum(axis=0) / 3 - (2 * step_scale / 3) * steps.sum(axis=0)
        scores = yield points
