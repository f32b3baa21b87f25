"""Differential evolution (Storn and Price, 1997), and the operators that its variants share."""

from collections.abc import Generator, Iterator

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.optimize.search_state import CandidateGenerator, SearchState, to_indices

_SCALE_FACTOR = 0.5
_CROSSOVER_RATE = 0.3


def generate_candidates(state: SearchState) -> CandidateGenerator:
    """Run rand/1/bin with a fixed scale factor and crossover rate."""
    points = state.sample_uniform(state.population_size)
    scores = yield points
    for donors, forced_genes in sample_parents(state, 3):
        base, minuend, subtrahend = points.take(donors, axis=0)
        mutants = base + _SCALE_FACTOR * (minuend - subtrahend)
        yield from select_survivors(
            points, scores, apply_crossover(state, points, mutants, _CROSSOVER_RATE, forced_genes)
        )


def sample_parents(state: SearchState, n_donors: int) -> Iterator[tuple[Indices, Indices]]:
    """Yield each generation's donors, shape (n_donors, population_size), and forced genes.

    An agent's donors differ from it and, as far as the population allows, from each other. A
    forced gene, one per agent, is an index into the flattened population.
    """
    size, agents = state.population_size, np.arange(state.population_size)
    n_generations = max(2048 // size, 1)  # Sampling many generations per call is much cheaper.
    while True:
        draws = state.rng.random((n_donors + 1, n_generations, size))
        offsets = np.empty((n_donors, n_generations, size), dtype=np.intp)
        for donor in range(n_donors):
            used_offsets = offsets[:donor] if donor < size - 1 else offsets[:0]
            offsets[donor] = 1 + to_indices(draws[donor], size - 1 - len(used_offsets))
            for used_offset in np.sort(used_offsets, axis=0):
                offsets[donor] += offsets[donor] >= used_offset
        forced_genes = agents * state.n_dims + to_indices(draws[-1], state.n_dims)
        yield from zip((agents + offsets.swapaxes(0, 1)) % size, forced_genes, strict=True)


def apply_crossover(
    state: SearchState, points: Floats, mutants: Floats, rate: Floats | float, forced_genes: Indices
) -> Floats:
    """Take each gene from `mutants` with probability `rate`, and `forced_genes` always."""
    from_mutant = state.rng.random(state.shape) < rate
    from_mutant.put(forced_genes, True)
    return np.where(from_mutant, mutants, points)


def select_survivors(
    points: Floats, scores: Floats, trials: Floats
) -> Generator[Floats, Floats, np.ndarray]:
    """Yield `trials`, replace each point whose trial is no worse, and return the replaced mask."""
    trial_scores = yield trials
    is_accepted = trial_scores <= scores
    np.copyto(points, trials, where=is_accepted[:, None])
    np.minimum(scores, trial_scores, out=scores)
    return is_accepted
