"""Sparrow search with a circle map and Lévy flights. It is centre-biased."""

from faultsift.data import Floats
from faultsift.optimize.chaos import apply_circle_map, generate_orbit, sample_chaotic_population
from faultsift.optimize.rules.ssa import run_sparrow_search
from faultsift.optimize.search_state import CandidateGenerator, SearchState


def generate_candidates(state: SearchState) -> CandidateGenerator:
    """Initialise from the circle map, and try its next point for the worst agent per iteration.

    The paper is inconsistent on which agent is resampled, and does not define the product in its
    Lévy flight. Here that product is element-wise.
    """
    resampled_points = generate_orbit(apply_circle_map, state)
    return run_sparrow_search(
        state,
        sample_chaotic_population(resampled_points, state),
        _apply_levy_flight,
        resampled_points,
    )


def _apply_levy_flight(state: SearchState, followers: Floats, producer: Floats) -> Floats:
    count = len(followers)
    return producer + producer * (
        0.01 * state.rng.random((count, 1)) * state.sample_levy_steps(count)
    )
