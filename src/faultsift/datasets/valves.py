"""Simulated acoustic emission from leaking gas valves."""

import numpy as np

from faultsift.checks import check_float, check_integer
from faultsift.data import Channel, Floats, Recording
from faultsift.datasets.synthesis import ModalModel, sample_log_uniform

#: Valve openings in percent. At 0 the valve does not leak.
OPENINGS = (0, 5, 10, 15, 20, 25)


def simulate_valves(
    *, valves: int = 4, seconds: float = 0.1, rate_hz: float = 500_000.0, seed: int = 0
) -> list[Recording]:
    """Simulate one recording of each valve at each of six openings.

    The leak is a turbulent jet. As the gap widens, its level rises and its peak frequency falls
    (a constant Strouhal number). A resonant sensor measures it, with low-frequency plant noise and
    random bursts. Valves differ in gap, pressure, sensor resonances and coupling.

    Parameters
    ----------
    valves : int
        Number of valves. Each is a unit.
    seconds, rate_hz : float
        Length and sampling rate of a recording.
    seed : int
        Equal seeds give identical valves.

    Examples
    --------
    >>> [recording.label for recording in simulate_valves(valves=1, seconds=0.01)]
    ['open-00', 'open-05', 'open-10', 'open-15', 'open-20', 'open-25']
    """
    check_integer("seed", seed, 0)
    rate_hz = check_float("rate_hz", rate_hz, 400_000)
    n_samples = round(check_float("seconds", seconds, 0.001) * rate_hz)
    damping = np.array([0.15, 0.08, 0.06])
    recordings = []
    for valve_index in range(check_integer("valves", valves)):
        rng = np.random.default_rng([seed, valve_index])
        unit = f"valve-{valve_index + 1:02d}"
        modes_hz = np.array([40e3, 90e3, 150e3]) * rng.uniform(0.96, 1.04, 3)
        sensor = ModalModel(modes_hz, damping, rng.uniform(0.85, 1.15, 3))
        gap_factor, pressure = rng.uniform(0.93, 1.07), rng.uniform(0.85, 1.15)
        coupling = sample_log_uniform(rng, 0.01, 0.04)
        for opening in OPENINGS:
            bursts = rng.standard_normal(n_samples) * (rng.random(n_samples) < 200 / rate_hz)
            signal = _simulate_band_noise(rng, 12e3, 0.7, rate_hz, n_samples)
            signal += 0.3 * sensor.compute_response(bursts, rate_hz)
            signal += 0.2 * rng.standard_normal(n_samples)
            if opening:
                jet = _simulate_band_noise(
                    rng, 160e3 * (gap_factor * opening / 5) ** -0.8, 0.4, rate_hz, n_samples
                )
                signal += pressure * (opening / 8) * sensor.compute_response(jet, rate_hz)
            channel = Channel("emission", (coupling * signal).astype(np.float32), rate_hz, "V")
            label = f"open-{opening:02d}"
            recordings.append(Recording((channel,), f"{unit}-{label}", label, unit))
    return recordings


def _simulate_band_noise(
    rng: np.random.Generator, peak_hz: float, damping: float, rate_hz: float, n_samples: int
) -> Floats:
    bandpass = ModalModel(np.array([peak_hz]), np.array([damping]), np.ones(1))
    return bandpass.compute_response(rng.standard_normal(n_samples), rate_hz)
