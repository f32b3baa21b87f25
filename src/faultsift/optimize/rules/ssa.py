"""The sparrow search algorithm (Xue and Shen, 2020). It is centre-biased."""

from collections.abc import Callable, Iterator

import numpy as np

from faultsift.data import Floats
from faultsift.optimize.search_state import (
    CandidateGenerator,
    SearchState,
    evaluate_trials,
    keep_improved,
)

_SAFETY_THRESHOLD = 0.8
_MAX_EXPONENT = 50


def generate_candidates(state: SearchState) -> CandidateGenerator:
    """Update the producers, then the followers, then the scouts."""
    return run_sparrow_search(state, state.sample_uniform(state.population_size), _move_followers)


def run_sparrow_search(
    state: SearchState,
    points: Floats,
    move_followers: Callable[[SearchState, Floats, Floats], Floats],
    resampled_points: Iterator[Floats] | None = None,
) -> CandidateGenerator:
    """Run a sparrow search from `points`, accepting only trials that improve the score.

    ``move_followers(state, followers, producer)`` returns trials for the followers in the better
    half. Each iteration tries the next of `resampled_points` for the worst agent.
    """
    rng, size = state.rng, state.population_size
    n_producers, n_scouts, half = max(round(0.2 * size), 1), max(round(0.1 * size), 1), size // 2
    ranks = np.arange(1.0, size + 1)[:, None]
    scores = yield points
    for _, n_iterations in state.generate_iterations(
        size + n_scouts + (resampled_points is not None)
    ):
        order = scores.argsort(kind="stable")
        points, scores = points[order], scores[order]
        noise = rng.standard_normal((size, 1))

        producers = points[:n_producers]
        if rng.random() < _SAFETY_THRESHOLD:
            decay_scale = n_iterations * (1 - rng.random((n_producers, 1)))
            trials = producers * np.exp(-ranks[:n_producers] / decay_scale)
        else:
            trials = producers + noise[:n_producers]
        trial_scores = yield trials
        keep_improved(producers, scores[:n_producers], trials, trial_scores)

        follower_trials = move_followers(
            state, points[n_producers:half], trials[trial_scores.argmin()]
        )
        exponents = np.minimum((points[-1] - points[half:]) / ranks[half:] ** 2, _MAX_EXPONENT)
        trials = np.concatenate((follower_trials, noise[half:] * np.exp(exponents)))
        yield from evaluate_trials(points[n_producers:], scores[n_producers:], trials)

        rows = rng.permutation(size)[:n_scouts]
        scouts, scout_scores = points[rows], scores[rows]
        yield from evaluate_trials(scouts, scout_scores, _move_scouts(state, points, scores, rows))
        points[rows], scores[rows] = scouts, scout_scores

        if resampled_points is not None:
            worst_index = scores.argmax()
            yield from evaluate_trials(
                points[worst_index, None], scores[worst_index, None], next(resampled_points)[None]
            )


def _move_followers(state: SearchState, followers: Floats, producer: Floats) -> Floats:
    steps = np.copysign(followers - producer, state.rng.random(followers.shape) - 0.5)
    return producer + steps.sum(axis=1, keepdims=True) / state.n_dims


def _move_scouts(state: SearchState, points: Floats, scores: Floats, rows: np.ndarray) -> Floats:
    """Return trials near the best point for the scouts `rows`; a scout at that point moves away."""
    scouts = points[rows]
    trials = state.best_point + state.rng.standard_normal(scouts.shape) * np.abs(
        scouts - state.best_point
    )
    if (is_best := scores[rows] <= state.best_score).any():
        worst_index = scores.argmax()
        score_difference = min(-1e-50, state.best_score - float(scores[worst_index]))
        step_factors = state.rng.uniform(-1, 1, (is_best.sum(), 1))
        trials[is_best] = (
            scouts[is_best]
            + step_factors * np.abs(scouts[is_best] - points[worst_index]) / score_difference
        )
    return trials
