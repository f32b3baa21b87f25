"""A simulated end-of-line test of angle grinders: 5 kHz vibration and 1 Hz process channels."""

from collections.abc import Iterator

import numpy as np

from faultsift.checks import check_integer
from faultsift.data import Channel, Floats, Recording, parse_orders
from faultsift.datasets.synthesis import (
    ModalModel,
    simulate_bearing_impacts,
    simulate_drift,
    simulate_impacts,
    simulate_shaft_angle,
    synthesize_harmonics,
)

FAULTS = ("normal", "bearing", "imbalance", "gear-wear", "sleeve")
RATE_HZ = 5000.0

_PINION_TEETH = 11
#: The speed of the output shaft, and the ratio of the rotor speed to it.
_OUTPUT_RPM, _GEAR_RATIO = 3000.0, 37 / _PINION_TEETH
_BEARING = parse_orders("balls=7;ball=3.97;pitch=15")
#: The steady-state rise of each temperature above ambient, in kelvin.
_TEMPERATURE_RISES = {
    "output_rear_bearing": 22.0,
    "rotor_front_bearing": 28.0,
    "brush_holder": 35.0,
    "rotor_rear_bearing": 24.0,
    "stator_winding": 45.0,
    "stator_core": 33.0,
    "output_front_bearing": 20.0,
}
#: At severity 1: the added friction, then the relative increase of each temperature rise.
_FAULT_LOSSES = {
    "normal": (0.0, (0, 0, 0, 0, 0, 0, 0)),
    "bearing": (0.04, (0.05, 0.3, 0, 0.1, 0, 0, 0)),
    "imbalance": (0.02, (0, 0.1, 0.1, 0.1, 0, 0, 0)),
    "gear-wear": (0.07, (0.25, 0.1, 0, 0, 0, 0, 0.2)),
    "sleeve": (0.02, (0, 0, 0.05, 0.3, 0, 0, 0)),
}


def simulate_grinders(
    *, units_per_class: int = 4, seconds: int = 60, seed: int = 0
) -> Iterator[Recording]:
    """Simulate one run of each grinder, and yield the runs one at a time.

    A run has the axes ``x``, ``y`` and ``z`` at 5 kHz, then 11 channels at 1 Hz: current, speed,
    torque, power and seven temperatures. The classes are ``normal``, ``bearing``, ``imbalance``,
    ``gear-wear`` and ``sleeve`` (a worn rubber sleeve leaves the rotor's rear bearing loose).

    Parameters
    ----------
    units_per_class : int
        Number of grinders per class. 84 gives about 25,000 one-second rows.
    seconds : int
        Length of a run.
    seed : int
        Equal seeds give identical grinders.

    Examples
    --------
    >>> run = next(simulate_grinders(seconds=2))
    >>> [len(channel.samples) for channel in run.channels][2:5]
    [10000, 2, 2]
    """
    check_integer("seconds", seconds)
    check_integer("seed", seed, 0)
    unit_indices = range(check_integer("units_per_class", units_per_class))
    return (
        _simulate_run(fault, unit_index, seconds, seed)
        for unit_index in unit_indices
        for fault in FAULTS
    )


def _simulate_run(fault: str, unit_index: int, seconds: int, seed: int) -> Recording:
    rng = np.random.default_rng([seed, FAULTS.index(fault), unit_index])
    severity = rng.uniform(0.35, 1)
    friction = rng.normal(1, 0.025) + severity * _FAULT_LOSSES[fault][0]
    rpm = _OUTPUT_RPM * rng.normal(1, 0.01) / friction**0.3
    axes = _simulate_vibration(rng, fault, severity, rpm, round(seconds * RATE_HZ))
    process_channels = _simulate_process_channels(rng, fault, severity, rpm, friction, seconds)
    channels = [
        Channel(name, (0.06 * axis).astype(np.float32), RATE_HZ, "g")
        for name, axis in zip("xyz", axes, strict=True)
    ]
    channels += [Channel(name, values, 1.0, unit) for name, unit, values in process_channels]
    unit = f"{fault}-{unit_index + 1:02d}"
    return Recording(tuple(channels), unit, fault, unit)


def _simulate_vibration(
    rng: np.random.Generator, fault: str, severity: float, rpm: float, n_samples: int
) -> list[Floats]:
    """Return the acceleration along two radial axes and the axial axis."""
    revolutions = simulate_shaft_angle(rng, rpm * _GEAR_RATIO, RATE_HZ, n_samples)
    rotor_amplitudes = np.array([1.4, 0.3, 0.1]) * rng.lognormal(0, 0.2, 3)
    mesh_amplitudes = np.array([0.03, 0.3, 0.03]) * rng.lognormal(0, 0.25)
    force = rng.standard_normal(n_samples)
    if fault == "imbalance":
        rotor_amplitudes[0] *= 1 + 2 * severity
    elif fault == "gear-wear":
        mesh_amplitudes += severity * np.array([0.5, 1.0, 0.5])
    elif fault == "bearing":
        force += 14 * severity * simulate_bearing_impacts(rng, revolutions, _BEARING, "outer")
    elif fault == "sleeve":
        rotor_amplitudes[1:] += severity * np.array([0.9, 0.6])
        force += 14 * severity * simulate_impacts(rng, revolutions, 0.5, slip=0.05)
    load = 1 + 0.08 * simulate_drift(rng, n_samples, n_samples / RATE_HZ / 2)
    axes = []
    for radial, axial in ((1.0, 0.7), (0.8, 0.7), (0.3, 1.0)):
        modes_hz = np.array([600.0, 1100, 1700]) * rng.uniform(0.93, 1.07, 3)
        housing = ModalModel(modes_hz, np.full(3, 0.06), rng.uniform(0.6, 1, 3))
        axis = radial * synthesize_harmonics(rng, revolutions, (1, 2, 3), rotor_amplitudes)
        axis += axial * synthesize_harmonics(
            rng, revolutions, (_PINION_TEETH - 1, _PINION_TEETH, _PINION_TEETH + 1), mesh_amplitudes
        )
        axis += 0.35 * force.std() * housing.compute_response(force, RATE_HZ)
        axes.append(rng.lognormal(0, 0.1) * load * axis + 0.1 * rng.standard_normal(n_samples))
    return axes


def _simulate_process_channels(
    rng: np.random.Generator, fault: str, severity: float, rpm: float, friction: float, seconds: int
) -> list[tuple[str, str, Floats]]:
    """Return the name, physical unit and samples of each 1 Hz channel."""
    torque = 1.9 * (1 + 0.03 * simulate_drift(rng, seconds, seconds / 10))
    speed = rpm * rng.normal(1, 0.002, seconds)
    current = 2.0 * friction * torque * rng.normal(1, 0.01, seconds)
    process_channels = [
        ("current", "A", current),
        ("speed", "rpm", speed),
        ("torque", "N*m", torque),
        ("power", "W", torque * speed * np.pi / 30),
    ]
    ambient_temperature = rng.normal(23, 2)
    warm_up_fraction = 1 - np.exp(-(np.arange(seconds) + rng.uniform(100, 200)) / 90)
    for (name, rise), relative_increase in zip(
        _TEMPERATURE_RISES.items(), _FAULT_LOSSES[fault][1], strict=True
    ):
        steady_rise = rise * friction * (rng.normal(1, 0.06) + severity * relative_increase)
        process_channels.append(
            (
                f"temperature_{name}",
                "degC",
                rng.normal(ambient_temperature + steady_rise * warm_up_fraction, 0.2),
            )
        )
    return process_channels
