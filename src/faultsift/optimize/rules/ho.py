"""The hippopotamus optimiser (Amiri et al., 2024). It is centre-biased."""

import math

import numpy as np

from faultsift.data import Floats
from faultsift.optimize.search_state import (
    CandidateGenerator,
    SearchState,
    evaluate_trials,
    keep_improved,
    to_indices,
)


def generate_candidates(state: SearchState) -> CandidateGenerator:
    """Run the three phases, which cost three evaluations per agent and iteration."""
    points = state.sample_uniform(state.population_size)
    scores = yield points
    for iteration, n_iterations in state.generate_iterations(3 * state.population_size):
        step_weight = state.rng.random((state.population_size // 2, 1))
        yield from run_phases(state, points, scores, iteration, n_iterations, step_weight)


def run_phases(
    state: SearchState,
    points: Floats,
    scores: Floats,
    iteration: int,
    n_iterations: int,
    step_weight: Floats | float,
) -> CandidateGenerator:
    """Run exploration on one half of `points`, defence on the other half, then escape on all.

    `points` and `scores` are updated in place where a trial is better. `step_weight` scales the
    first exploration step towards the best point.
    """
    half = state.population_size // 2
    male_trials, female_trials = _propose_exploration(
        state, points, step_weight, is_early=math.exp(-iteration / n_iterations) > 0.6
    )
    trials = np.concatenate(
        (male_trials, female_trials, state.sample_uniform(state.population_size - half))
    )
    trial_scores = yield trials
    for part in (slice(half), slice(half, 2 * half)):
        keep_improved(points[:half], scores[:half], trials[part], trial_scores[part])
    is_predator_better = trial_scores[2 * half :] < scores[half:]
    defences = _propose_defence(state, points[half:], trials[2 * half :], is_predator_better)
    yield from evaluate_trials(points[half:], scores[half:], defences)
    yield from evaluate_trials(points, scores, points + _sample_escape_steps(state) / iteration)


def _propose_exploration(
    state: SearchState, points: Floats, step_weight: Floats | float, *, is_early: bool
) -> tuple[Floats, Floats]:
    rng, half = state.rng, state.population_size // 2
    agents = points[:half]
    draws = rng.random((8, half, 1))
    first_multiplier, second_multiplier = 1.0 + (draws[:2] < 0.5)
    offset, is_resampled = draws[2:4] < 0.5
    kind, group_size, constant, position_draws = draws[4:]
    # The first k agents of a shuffled population are a random group of size k.
    last_indices = to_indices(group_size, state.population_size)
    group_means = points[rng.permutation(state.population_size)].cumsum(axis=0)[
        last_indices[:, 0]
    ] / (last_indices + 1)
    # Each of the five published random factors is an affine function of uniform samples.
    kind = to_indices(kind, 5)
    slope, intercept = (
        kind.choose((second_multiplier, 2, 1, first_multiplier, 0)),
        kind.choose((offset, -1, 0, offset, constant)),
    )
    factor = slope * rng.random(agents.shape) + intercept

    male_trials = agents + step_weight * (state.best_point - first_multiplier * agents)
    if is_early:
        return male_trials, agents + factor * (state.best_point - second_multiplier * group_means)
    return male_trials, np.where(
        is_resampled,
        state.from_unit_cube(position_draws),
        agents + factor * (group_means - state.best_point),
    )


def _propose_defence(
    state: SearchState, agents: Floats, predators: Floats, is_predator_better: np.ndarray
) -> Floats:
    force, base, depth, angle = state.rng.random((4, len(agents), 1))
    repulsion = (2 + 2 * force) / (1 + base / 2 - (2 + depth) * np.cos(4 * np.pi * angle))
    distance = np.maximum(np.abs(predators - agents), 1e-12)
    distance = np.where(
        is_predator_better[:, None], distance, 2 * distance + state.rng.random(agents.shape)
    )
    return 0.05 * state.sample_levy_steps(len(agents)) * predators + repulsion / distance


def _sample_escape_steps(state: SearchState) -> Floats:
    kind, length, uniform = state.rng.random((3, state.population_size, 1))
    scalar_steps = np.where(
        kind < 2 / 3, state.rng.standard_normal((state.population_size, 1)), uniform
    )
    fractions = np.where(kind < 1 / 3, state.rng.uniform(-1, 1, state.shape), scalar_steps)
    return length * state.from_unit_cube(fractions)
