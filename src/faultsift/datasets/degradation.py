"""A simulated fleet that is measured weekly while some of its machines degrade."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from faultsift.checks import check_integer
from faultsift.data import Channel, Floats, Recording, parse_orders
from faultsift.data.units import STANDARD_GRAVITY
from faultsift.datasets.synthesis import (
    ModalModel,
    simulate_bearing_impacts,
    simulate_shaft_angle,
    synthesize_harmonics,
)

_RATE_HZ = 12_000
_START = datetime(2026, 1, 5, 8)
#: At the nominal speed: the RMS of the noise in g, and the RMS velocity of the first shaft
#: harmonics in mm/s.
_NOISE_G = 0.05
_SHAFT_VELOCITIES_MM_S = (0.8, 0.25, 0.12, 0.06)


@dataclass(frozen=True)
class _Machine:
    name: str
    rpm: float
    bearing: str
    #: ``outer``, ``inner``, ``imbalance``, or ``None`` for a machine that stays healthy.
    fault: str | None = None
    #: The fraction of the history after which the fault grows.
    onset: float = 1.0
    #: A factor on the speed in the second half of the history.
    speed_step: float = 1.0


_MACHINES = (
    _Machine("pump-1", 1480, "6205", "outer", onset=0.45),
    _Machine("fan-2", 1180, "6206", "imbalance", onset=0.3),
    _Machine("motor-3", 2960, "6204"),
    _Machine("conveyor-4", 980, "6206", speed_step=1.6),
    _Machine("compressor-5", 1770, "6205", "inner", onset=0.7),
)


def simulate_degrading_fleet(*, measurement_count: int = 24, seed: int = 0) -> list[Recording]:
    """Simulate one second of vibration a week from each of five machines, in time order.

    ``pump-1`` develops an outer-race defect, ``compressor-5`` a late inner-race defect, and
    ``fan-2`` an imbalance. ``motor-3`` stays healthy. So does ``conveyor-4``, whose speed rises by
    60% halfway, and its vibration with the square of that.

    >>> fleet = simulate_degrading_fleet(measurement_count=2)
    >>> len(fleet), fleet[-1].unit, str(fleet[-1].time)
    (10, 'compressor-5', '2026-01-12 08:00:00')
    """
    check_integer("measurement_count", measurement_count, 2)
    check_integer("seed", seed, 0)
    rngs = [np.random.default_rng([seed, index]) for index in range(len(_MACHINES))]
    structures = [ModalModel.sample_random(rng, 1500, 4800) for rng in rngs]
    recordings = []
    for index in range(measurement_count):
        age, time = index / (measurement_count - 1), _START + timedelta(weeks=index)
        for machine, structure, rng in zip(_MACHINES, structures, rngs, strict=True):
            rpm = machine.rpm * (machine.speed_step if age > 0.5 else 1)
            samples = _simulate_vibration(rng, machine, structure, rpm, age).astype(np.float32)
            recordings.append(
                Recording(
                    (Channel("vibration", samples, _RATE_HZ, "g"),),
                    name=f"{machine.name}-{time:%Y-%m-%d}",
                    unit=machine.name,
                    time=time,
                    rpm=rpm,
                    orders=parse_orders(machine.bearing),
                    machine_class="group2-rigid",
                )
            )
    return recordings


def _simulate_vibration(
    rng: np.random.Generator, machine: _Machine, structure: ModalModel, rpm: float, age: float
) -> Floats:
    revolutions = simulate_shaft_angle(rng, rpm, _RATE_HZ, _RATE_HZ)
    # From 0 at the onset to 1 after the same time for each fault.
    progress = max(age - machine.onset, 0) / 0.55
    velocities_mm_s = np.array(_SHAFT_VELOCITIES_MM_S) * rng.lognormal(0, 0.05, 4)
    if machine.fault == "imbalance":
        velocities_mm_s[0] += 1.35 * progress
    orders = np.arange(1, 5)
    angular_rates = 2 * np.pi * orders * machine.rpm / 60
    amplitudes_g = np.sqrt(2) * velocities_mm_s / 1000 * angular_rates / STANDARD_GRAVITY
    signal = synthesize_harmonics(rng, revolutions, orders.tolist(), amplitudes_g)
    noise = structure.compute_response(rng.standard_normal(_RATE_HZ), _RATE_HZ)
    signal += _NOISE_G * rng.lognormal(0, 0.05) * (noise + 0.3 * rng.standard_normal(_RATE_HZ))
    if machine.fault in ("outer", "inner") and progress:
        bearing = parse_orders(machine.bearing).with_derived_orders()
        impacts = simulate_bearing_impacts(rng, revolutions, bearing, machine.fault)
        signal += (
            0.3
            * _NOISE_G
            * np.expm1(2.6 * progress)
            * structure.compute_response(impacts, _RATE_HZ)
        )
    return signal * (rpm / machine.rpm) ** 2
