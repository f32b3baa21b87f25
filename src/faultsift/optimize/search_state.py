"""The search state that the driver passes to an update rule, and operators that rules share."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

import numpy as np

from faultsift.data import Floats, Indices

#: A running update rule. It yields (n_points, n_dims) candidates, which the driver clips to the
#: bounds in place, and receives their scores: lower is better, and a failed evaluation is infinite.
CandidateGenerator = Generator[Floats, Floats]

_LEVY_INDEX = 1.5
_LEVY_SCALE = (
    math.gamma(1 + _LEVY_INDEX)
    * math.sin(math.pi * _LEVY_INDEX / 2)
    / (math.gamma((1 + _LEVY_INDEX) / 2) * _LEVY_INDEX * 2 ** ((_LEVY_INDEX - 1) / 2))
) ** (1 / _LEVY_INDEX)


@dataclass(eq=False)
class SearchState:
    """The bounds, population size, budget, random generator and best point of a search.

    Rules operate in the coordinates of the bounds. Rescaling to the unit cube would move the
    origin, towards which several rules are biased, and so would change the published algorithms.
    """

    low: Floats
    high: Floats
    population_size: int
    budget: int
    rng: np.random.Generator
    best_point: Floats = field(init=False)
    best_score: float = math.inf

    def __post_init__(self) -> None:
        self.n_dims = len(self.low)
        self.shape = (self.population_size, self.n_dims)
        self.span = self.high - self.low
        self.best_point = self.from_unit_cube(np.full(self.n_dims, 0.5))

    def from_unit_cube(self, fractions: Floats) -> Floats:
        """Map points of the unit cube to points within the bounds."""
        return self.low + fractions * self.span

    def sample_uniform(self, n_points: int) -> Floats:
        """Sample `n_points` points uniformly within the bounds."""
        return self.from_unit_cube(self.rng.random((n_points, self.n_dims)))

    def generate_iterations(self, evaluations_per_iteration: int) -> Iterator[tuple[int, int]]:
        """Yield ``(iteration, n_iterations)``, from 1, for the budget left after initialisation."""
        n_iterations = math.ceil((self.budget - self.population_size) / evaluations_per_iteration)
        return ((iteration, n_iterations) for iteration in range(1, n_iterations + 1))

    def sample_levy_steps(self, n_points: int) -> Floats:
        """Sample Lévy steps with stability index 1.5, by Mantegna's algorithm."""
        numerator, denominator = self.rng.standard_normal((2, n_points, self.n_dims))
        # cbrt(d * d) equals abs(d) ** (1 / _LEVY_INDEX).
        return _LEVY_SCALE * numerator / np.cbrt(denominator * denominator)


def keep_improved(
    points: np.ndarray, scores: Floats, trials: np.ndarray, trial_scores: Floats
) -> None:
    """Replace, in place, each of `points` and `scores` whose trial has a lower score."""
    np.copyto(points, trials, where=(trial_scores < scores)[:, None])
    np.minimum(scores, trial_scores, out=scores)


def evaluate_trials(points: Floats, scores: Floats, trials: Floats) -> CandidateGenerator:
    """Yield `trials` for evaluation, then apply `keep_improved` to `points` and `scores`."""
    keep_improved(points, scores, trials, (yield trials))


def to_indices(fractions: Floats, n_choices: int) -> Indices:
    """Convert uniform samples to indices below `n_choices`; cheaper than sampling integers."""
    return (fractions * n_choices).astype(np.intp)
