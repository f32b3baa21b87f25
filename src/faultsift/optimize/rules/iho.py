"""The improved hippopotamus optimiser. It is centre-biased."""

import math

import numpy as np

from faultsift.optimize.chaos import apply_tent_map, generate_orbit, sample_chaotic_population
from faultsift.optimize.rules.ho import run_phases
from faultsift.optimize.search_state import CandidateGenerator, SearchState, evaluate_trials


def compute_step_weight(fraction: float) -> float:
    """Return the weight of the step towards the best point at `fraction` of the iterations.

    >>> round(compute_step_weight(0.5), 6)
    0.91873
    """
    return 1 - math.exp(-((1.7 * math.cos(math.pi / 2 * fraction)) ** 5))


def generate_candidates(state: SearchState) -> CandidateGenerator:
    """Extend HO with tent-map initialisation, a decaying weight and Cauchy-Gaussian mutation.

    The paper does not say whether the mutation follows the escape phase or replaces it. Here it
    follows, so an iteration costs four evaluations per agent.
    """
    points = sample_chaotic_population(generate_orbit(apply_tent_map, state), state)
    scores = yield points
    for iteration, n_iterations in state.generate_iterations(4 * state.population_size):
        fraction = iteration / n_iterations
        yield from run_phases(
            state, points, scores, iteration, n_iterations, compute_step_weight(fraction)
        )
        gauss = state.rng.standard_normal(state.shape)
        cauchy = np.tan(np.pi * (state.rng.random(state.shape) - 0.5))
        mutants = points * (1 + fraction * gauss + (1 - fraction) * cauchy)
        yield from evaluate_trials(points, scores, mutants)
