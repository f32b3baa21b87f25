from itertools import islice

import numpy as np
import pytest
from scipy import stats

from faultsift.optimize import METHODS, minimize
from faultsift.optimize.chaos import (
    apply_circle_map,
    apply_logistic_map,
    apply_tent_map,
    generate_orbit,
)
from faultsift.optimize.rules.acd_de import _to_scale_factors
from faultsift.optimize.rules.de import sample_parents
from faultsift.optimize.search_state import SearchState

SHIFT = np.random.default_rng(99).uniform(-80, 80, 30)


def minimize_sphere(method, budget, optimum, **options):
    def evaluate_sphere(x):
        return np.vecdot(x - optimum, x - optimum)

    return minimize(
        evaluate_sphere, [(-100, 100)] * len(optimum), method, budget, batch=True, **options
    ).fun


def make_state(size, n_dims=3):
    return SearchState(np.zeros(n_dims), np.ones(n_dims), size, 1000, np.random.default_rng(0))


def test_de_reproduces_grinder_paper_on_sphere():
    assert 1e-43 < minimize_sphere("de", 100 * 3001, np.zeros(30), population=100) < 1e-41


def test_acd_de_solves_shifted_sphere_with_defaults():
    assert minimize_sphere("acd-de", 30_000, SHIFT) < 1e-8


@pytest.mark.parametrize("method", METHODS[1:])
def test_method_outperforms_random_search_on_shifted_sphere(method):
    def compute_median_error(name):
        return np.median([minimize_sphere(name, 3000, SHIFT[:5], seed=seed) for seed in range(5)])

    assert compute_median_error(method) < compute_median_error("random") / 3


@pytest.mark.parametrize(
    ("method", "is_biased"),
    [(name, name in ("gwo", "woa", "ssa", "clssa", "ho", "iho")) for name in METHODS],
)
def test_only_documented_methods_are_centre_biased(method, is_biased):
    unshifted, shifted = (
        minimize_sphere(method, 6030, optimum, population=30) for optimum in (0 * SHIFT, SHIFT)
    )
    assert (shifted > 1e6 * unshifted) == is_biased


def test_circle_map_matches_published_values():
    first_value = apply_circle_map(np.array(0.7))
    values = [
        first_value,
        apply_circle_map(first_value),
        apply_circle_map(apply_circle_map(first_value)),
    ]
    assert values == pytest.approx([0.125017, 0.541984, 0.963650], abs=1e-6)


@pytest.mark.parametrize(
    ("chaotic_map", "distribution"),
    [(apply_tent_map, "uniform"), (apply_circle_map, "uniform"), (apply_logistic_map, "arcsine")],
)
def test_orbit_follows_invariant_distribution(chaotic_map, distribution):
    points = np.array(list(islice(generate_orbit(chaotic_map, make_state(10)), 2000)))
    assert stats.kstest(points.ravel(), distribution).statistic < 0.04


def test_levy_steps_match_mantegna_distribution():
    numerator, denominator = np.random.default_rng(1).standard_normal((2, 30_000))
    expected = 0.696575 * numerator / np.abs(denominator) ** (1 / 1.5)
    assert stats.ks_2samp(make_state(10).sample_levy_steps(10_000).ravel(), expected).pvalue > 0.01


def test_acd_de_scale_factors_follow_truncated_cauchy_distribution():
    draws = stats.cauchy(0.2, 0.1).rvs(30_000, random_state=0)
    scales = _to_scale_factors(0.2, np.random.default_rng(0).random(30_000))
    assert stats.ks_2samp(scales, np.minimum(draws[draws > 0], 1)).pvalue > 0.01


@pytest.mark.parametrize(("size", "n_donors"), [(4, 3), (6, 5), (11, 3)])
def test_donors_are_distinct_and_uniform(size, n_donors):
    donors = np.array(
        [indices for indices, _ in islice(sample_parents(make_state(size), n_donors), 2000)]
    )
    for agent in range(size):
        assert all(len({agent, *row}) == n_donors + 1 for row in donors[:, :, agent].tolist())
    assert stats.chisquare(np.bincount(donors[:, -1, 0])[1:]).pvalue > 0.001
