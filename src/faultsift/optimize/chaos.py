"""Chaotic maps of the unit interval, which some optimisers use instead of uniform sampling."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from faultsift.data import Floats
from faultsift.optimize.search_state import SearchState


def apply_tent_map(z: Floats) -> Floats:
    """Apply the tent map with its peak at 0.499. With 0.5, floats reach 0 within 54 iterations."""
    return np.where(z < 0.499, z / 0.499, (1 - z) / 0.501)


def apply_circle_map(z: Floats) -> Floats:
    """Apply the circle map. With the published constants it is nearly a rigid rotation."""
    return (z + 0.4204 - 0.0305 / (2 * np.pi) * np.sin(2 * np.pi * z)) % 1


def apply_logistic_map(z: Floats) -> Floats:
    """Apply the logistic map, whose values follow the arcsine distribution."""
    return 4 * z * (1 - z)


def generate_orbit(chaotic_map: Callable[[Floats], Floats], state: SearchState) -> Iterator[Floats]:
    """Yield points within the bounds, iterating `chaotic_map` from a random start per dimension."""
    z = state.rng.random(state.n_dims)
    while True:
        z = chaotic_map(z)
        if (is_degenerate := z % 0.25 == 0).any():  # Multiples of 0.25 lead to a fixed point.
            z[is_degenerate] = state.rng.random(is_degenerate.sum())
        yield state.from_unit_cube(z)


def sample_chaotic_population(points: Iterator[Floats], state: SearchState) -> Floats:
    """Take a population from the orbit `points`, shuffling each column to decorrelate them."""
    return state.rng.permuted(np.array(list(islice(points, state.population_size))), axis=0)
