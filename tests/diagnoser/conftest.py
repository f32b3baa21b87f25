from dataclasses import replace

import pytest

import faultsift as fs
from faultsift.datasets import simulate_fleet

RIG = {"seconds": 4, "rate_hz": 8000, "rpm": (1800, 1800), "bearings": ("6205",), "speed_error": 0}


@pytest.fixture(scope="session")
def simulate_rig():
    """Return a function that simulates machines with one speed and bearing, and clear faults."""

    def simulate(faults, unit_count=1, seed=1, **options):
        options = RIG | {"recordings_per_unit": 1, "severity": (0.8, 1)} | options
        fleet = simulate_fleet(faults=faults, units_per_class=unit_count, seed=seed, **options)
        return [replace(item, orders=replace(item.orders, mesh=None)) for item in fleet]

    return simulate


@pytest.fixture(scope="session")
def race_fleet(simulate_rig):
    return simulate_rig(("healthy", "inner", "outer"), 5, seed=0)


@pytest.fixture(scope="session")
def bearing_model(race_fleet):
    return fs.train(race_fleet, healthy="healthy")
