"""Simulated geared motors with bearing, gear and shaft faults."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from faultsift.checks import check_choice, check_float, check_integer
from faultsift.data import Channel, FaultOrders, Floats, Recording, parse_orders
from faultsift.datasets.synthesis import (
    ModalModel,
    sample_log_uniform,
    simulate_bearing_impacts,
    simulate_impacts,
    simulate_shaft_angle,
    synthesize_harmonics,
)
from faultsift.errors import InputError

FAULTS = ("healthy", "inner", "outer", "ball", "gear", "imbalance")
#: Further faults, which are simulated only on request.
_ALL_FAULTS = (*FAULTS, "misalignment", "looseness")
#: The orders and amplitudes of the tones that each shaft fault adds.
_FAULT_HARMONICS = {
    "imbalance": ((1,), (0.9,)),
    "misalignment": ((2, 3), (0.9, 0.35)),
    "looseness": ((0.5, 1.5, 2.5, 3.5, 4, 5, 6), (0.5, 0.5, 0.4, 0.3, 0.3, 0.3, 0.3)),
}
#: The relative speed at each time, given the times as fractions of the duration and in seconds.
_SPEED_PROFILES: dict[str, Callable[[Floats, Floats], Floats | float]] = {
    "constant": lambda fractions, times_s: 1.0,
    "drift": lambda fractions, times_s: 0.95 + 0.1 * fractions,
    "run-up": lambda fractions, times_s: 0.7 + 0.6 * fractions,
    "hunting": lambda fractions, times_s: 1 + 0.05 * np.sin(np.pi * times_s),
}


@dataclass(frozen=True)
class _Machine:
    """The parameters shared by all recordings of one machine. Its noise has an RMS near 1."""

    faults: tuple[str, ...]
    #: From 0 (barely detectable) to 1.
    severity: float
    rpm: float
    orders: FaultOrders
    gain: float
    structure: ModalModel
    sensor_noise: float
    shaft_amplitudes: Floats
    mesh_amplitudes: Floats
    line_frequency_hz: float
    line_amplitudes: Floats
    #: The depth to which the noise is modulated at shaft harmonics and at twice line frequency.
    shaft_modulation: float
    line_modulation: float


def simulate_fleet(
    *,
    units_per_class: int = 6,
    recordings_per_unit: int = 2,
    seconds: float = 5.0,
    rate_hz: float = 12_000.0,
    seed: int = 0,
    faults: Sequence[str] = FAULTS,
    rpm: tuple[float, float] = (900.0, 3000.0),
    bearings: Sequence[str] = ("6203", "6204", "6205", "6206"),
    speed_error: float = 0.02,
    severity: tuple[float, float] = (0.15, 1.0),
    speed_profile: str = "constant",
    tacho: bool = False,
) -> list[Recording]:
    """Simulate one accelerometer on each machine of a fleet.

    Machines differ in speed, bearing, gear, resonances, noise, line-frequency interference and
    severity. Sensor gains span a factor of 100, so neither the level nor the spectral shape of a
    recording identifies its fault.

    Parameters
    ----------
    units_per_class, recordings_per_unit : int
        Number of machines per fault, and of recordings per machine.
    seconds, rate_hz : float
        Length and sampling rate of a recording.
    seed : int
        Equal seeds give identical machines; a different seed gives new machines.
    faults : sequence of str
        Any of ``healthy``, ``inner``, ``outer``, ``ball``, ``gear``, ``imbalance``,
        ``misalignment`` and ``looseness``, or several faults at once, as in ``inner+outer``.
    rpm : (float, float)
        The range of the machines' speeds.
    bearings : sequence of str
        The bearings to sample from, in the format of `parse_orders`.
    speed_error : float
        The maximum relative difference between the true speed and a recording's ``rpm``.
    severity : (float, float)
        The range of fault severity, from 0 (barely detectable) to 1.
    speed_profile : str
        ``constant``, ``drift`` (by 10%), ``run-up`` (from 0.7 to 1.3 times `rpm`) or ``hunting``
        (by 5% each way, every 2 s).
    tacho : bool
        Whether to add a channel with one pulse per revolution.

    Examples
    --------
    >>> fleet = simulate_fleet(units_per_class=1, recordings_per_unit=1, seconds=1)
    >>> [recording.label for recording in fleet]
    ['healthy', 'inner', 'outer', 'ball', 'gear', 'imbalance']
    """
    check_integer("units_per_class", units_per_class)
    check_integer("recordings_per_unit", recordings_per_unit)
    check_integer("seed", seed, 0)
    check_float("speed_error", speed_error, 0, 0.2)
    for name, pair in (("rpm", rpm), ("severity", severity)):
        if np.shape(pair) != (2,):
            raise InputError(f"{name} must be a pair (low, high), got {pair!r}.")
    for name, names in (("faults", faults), ("bearings", bearings)):
        if np.ndim(names) != 1 or not len(names):
            raise InputError(f"{name} must be a list of one or more names, got {names!r}.")
    for bearing in bearings:
        if not parse_orders(bearing).get_defect_orders():
            raise InputError(f"bearings: {bearing!r} must specify both bpfo and bpfi.")
    check_float("rpm[1]", rpm[1], check_float("rpm[0]", rpm[0], 1))
    check_float("severity[1]", severity[1], check_float("severity[0]", severity[0]), 1)
    rate_hz = check_float("rate_hz", rate_hz, 1000)
    n_samples = round(check_float("seconds", seconds, 0.1) * rate_hz)
    times_s = np.arange(n_samples) / rate_hz
    profile = _SPEED_PROFILES[check_choice("speed_profile", speed_profile, _SPEED_PROFILES)]
    relative_speeds = profile(times_s / seconds, times_s)
    recordings = []
    for fault in faults:
        parts = tuple(check_choice("faults", part, _ALL_FAULTS) for part in str(fault).split("+"))
        for unit_index in range(units_per_class):
            rng = np.random.default_rng([seed, *map(_ALL_FAULTS.index, parts), unit_index])
            machine = _sample_machine(rng, parts, rate_hz, rpm, bearings, severity)
            unit = f"{fault}-{unit_index + 1:02d}"
            for recording_index in range(recordings_per_unit):
                true_rpm = machine.rpm * (1 + speed_error * rng.uniform(-1, 1))
                angles = simulate_shaft_angle(rng, true_rpm * relative_speeds, rate_hz, n_samples)
                samples = _simulate_vibration(rng, machine, angles, rate_hz)
                channels = [Channel("vibration", samples.astype(np.float32), rate_hz)]
                if tacho:
                    channels.append(Channel("tacho", _simulate_pulses(angles), rate_hz))
                recordings.append(
                    Recording(
                        tuple(channels),
                        name=f"{unit}-{recording_index + 1}",
                        label=fault,
                        unit=unit,
                        rpm=machine.rpm,
                        orders=machine.orders,
                        tacho="tacho" if tacho else None,
                    )
                )
    return recordings


def _sample_machine(
    rng: np.random.Generator,
    faults: tuple[str, ...],
    rate_hz: float,
    rpm: tuple[float, float],
    bearings: Sequence[str],
    severity: tuple[float, float],
) -> _Machine:
    max_resonance_hz = min(0.4 * rate_hz, 12_000)
    return _Machine(
        faults=faults,
        severity=rng.uniform(*severity),
        rpm=float(round(sample_log_uniform(rng, *rpm))),
        orders=_sample_orders(rng, bearings),
        gain=sample_log_uniform(rng, 0.002, 0.2),
        structure=ModalModel.sample_random(rng, 0.3 * max_resonance_hz, max_resonance_hz),
        sensor_noise=sample_log_uniform(rng, 0.3, 1),
        shaft_amplitudes=np.array([0.3, 0.15, 0.08, 0.05]) * rng.lognormal(0, 0.4, 4),
        mesh_amplitudes=np.array([0.6, 0.3, 0.15]) * rng.lognormal(0, 0.5, 3),
        line_frequency_hz=float(rng.choice([50, 60])),
        line_amplitudes=np.array([0.1, 0.2, 0.05]) * rng.lognormal(0, 0.7, 3),
        shaft_modulation=sample_log_uniform(rng, 0.02, 0.3),
        line_modulation=sample_log_uniform(rng, 0.01, 0.2),
    )


def _sample_orders(rng: np.random.Generator, bearings: Sequence[str]) -> FaultOrders:
    orders = parse_orders(rng.choice(bearings)).with_derived_orders()
    return replace(orders, mesh=orders.mesh or float(rng.integers(17, 32)))


def _simulate_pulses(revolutions: Floats) -> NDArray[np.float32]:
    """Return one pulse per revolution, from 0 to 1, with sloped edges."""
    return np.clip(30 * np.cos(2 * np.pi * revolutions) - 27, 0, 1).astype(np.float32)


def _simulate_vibration(
    rng: np.random.Generator, machine: _Machine, revolutions: Floats, rate_hz: float
) -> Floats:
    n_samples = len(revolutions)
    fault_amplitude = 4**machine.severity * rng.lognormal(0, 0.1)
    assert machine.orders.mesh
    mesh = synthesize_harmonics(
        rng, revolutions * machine.orders.mesh, (1, 2, 3), machine.mesh_amplitudes
    )
    mesh *= 1 + rng.uniform(0, 0.1) * np.cos(2 * np.pi * revolutions)  # Gear runout.
    signal = mesh + synthesize_harmonics(rng, revolutions, (1, 2, 3, 4), machine.shaft_amplitudes)
    line_cycles = np.arange(n_samples) * machine.line_frequency_hz / rate_hz
    signal += synthesize_harmonics(rng, line_cycles, (1, 2, 6), machine.line_amplitudes)
    noise_envelope = 1 + synthesize_harmonics(
        rng, revolutions, (1, 2, 3, 4), machine.shaft_modulation / np.arange(1, 5)
    )
    noise_envelope += synthesize_harmonics(
        rng, line_cycles, (2,), np.array([machine.line_modulation])
    )
    signal += machine.structure.compute_response(
        noise_envelope * rng.standard_normal(n_samples), rate_hz
    )
    signal += machine.sensor_noise * rng.standard_normal(n_samples)
    for fault in machine.faults:
        if fault in _FAULT_HARMONICS:
            orders, amplitudes = _FAULT_HARMONICS[fault]
            signal += synthesize_harmonics(
                rng, revolutions, orders, np.array(amplitudes) * fault_amplitude
            )
        elif fault == "gear":
            # A cracked tooth modulates the mesh and causes an impact once per revolution.
            signal += (
                0.7 * fault_amplitude * mesh * np.exp(-(((revolutions % 1 - 0.5) / 0.04) ** 2))
            )
            impacts = simulate_impacts(rng, revolutions, 1.0)
            signal += 0.2 * fault_amplitude * machine.structure.compute_response(impacts, rate_hz)
        elif fault != "healthy":
            impacts = simulate_bearing_impacts(rng, revolutions, machine.orders, fault)
            signal += 0.35 * fault_amplitude * machine.structure.compute_response(impacts, rate_hz)
    return machine.gain * signal
