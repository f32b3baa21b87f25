"""Random search: the baseline for the other methods."""

from faultsift.optimize.search_state import CandidateGenerator, SearchState


def generate_candidates(state: SearchState) -> CandidateGenerator:
    """Sample uniform points, ignoring their scores."""
    while True:
        yield state.sample_uniform(state.population_size)
