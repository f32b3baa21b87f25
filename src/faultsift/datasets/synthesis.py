"""Components of simulated vibration: shaft angle, harmonics, impacts and resonances."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from faultsift.data import FaultOrders, Floats


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Sample from the log-uniform distribution between `low` and `high`."""
    return float(low * (high / low) ** rng.random())


def simulate_drift(rng: np.random.Generator, n_samples: int, n_segments: float) -> Floats:
    """Return a piecewise-linear curve through about `n_segments` standard normal values."""
    knots = rng.standard_normal(int(n_segments) + 2)
    return np.interp(np.linspace(0, knots.size - 1, n_samples), np.arange(knots.size), knots)


def simulate_shaft_angle(
    rng: np.random.Generator, rpm: float | Floats, rate_hz: float, n_samples: int
) -> Floats:
    """Return the shaft angle in revolutions at each sample. The speed drifts by 0.05%."""
    speed = rpm / 60 / rate_hz * (1 + 5e-4 * simulate_drift(rng, n_samples, n_samples / rate_hz))
    return rng.random() + np.cumsum(speed)


def synthesize_harmonics(
    rng: np.random.Generator, cycles: Floats, multiples: Sequence[float], amplitudes: Floats
) -> Floats:
    """Sum sines at `multiples` of the phase `cycles`, omitting those from 0.45 of the rate up."""
    signal = np.zeros(cycles.size, np.float32)
    cycles_per_sample = (cycles[-1] - cycles[0]) / cycles.size
    for multiple, amplitude in zip(multiples, amplitudes, strict=True):
        phase = multiple * cycles + rng.random()
        if multiple * cycles_per_sample < 0.45:
            angle = (2 * np.pi * (phase - np.floor(phase))).astype(np.float32)
            signal += np.float32(amplitude) * np.sin(angle)
    return signal.astype(np.float64)


def simulate_impacts(
    rng: np.random.Generator,
    revolutions: Floats,
    order: float,
    *,
    slip: float = 0.0,
    load_order: float = 0.0,
    modulation_depth: float = 0.0,
) -> Floats:
    """Return an impulse train with `order` impacts per revolution.

    Each interval has a relative error with standard deviation `slip`, and the errors accumulate,
    as they do for rolling elements. The defect passes through the load zone `load_order` times
    per revolution, which modulates the amplitudes by the fraction `modulation_depth`.
    """
    n_impacts = int((revolutions[-1] - revolutions[0]) * order) + 2
    intervals = (1 + slip * rng.standard_normal(n_impacts)) / order
    angles = revolutions[0] + np.cumsum(intervals) - rng.random() / order
    angles = angles[(angles > revolutions[0]) & (angles < revolutions[-1])]
    load = np.maximum(np.cos(2 * np.pi * (load_order * angles + rng.random())) + 0.4, 0) / 1.4
    amplitudes = (1 - modulation_depth + modulation_depth * load**1.5) * rng.lognormal(
        0, 0.25, angles.size
    )
    return np.bincount(np.searchsorted(revolutions, angles), amplitudes, revolutions.size).astype(
        np.float64
    )


def simulate_bearing_impacts(
    rng: np.random.Generator, revolutions: Floats, orders: FaultOrders, component: str
) -> Floats:
    """Return the impacts of a defect on `component`: ``outer`` race, ``inner`` race or ``ball``."""
    outer, inner, ball, cage = orders.get_defect_orders()
    slip, cage_speed_error = rng.uniform(0.003, 0.015), rng.uniform(-0.008, 0.002)
    if component == "outer":
        order = outer * (1 + cage_speed_error)
        return simulate_impacts(
            rng, revolutions, order, slip=slip, load_order=1, modulation_depth=rng.uniform(0, 0.3)
        )
    modulation_depth = rng.uniform(0.5, 1)
    if component == "inner":  # BPFO + BPFI is constant, so a lower BPFO raises BPFI.
        order = inner - outer * cage_speed_error
        return simulate_impacts(
            rng, revolutions, order, slip=slip, load_order=1, modulation_depth=modulation_depth
        )
    # A ball slips more than the cage, and its spin axis drifts, so the impacts are intermittent.
    order = ball * (1 + cage_speed_error)
    impacts = simulate_impacts(
        rng, revolutions, order, slip=2 * slip, load_order=cage, modulation_depth=modulation_depth
    )
    return impacts * np.exp(
        0.4 * simulate_drift(rng, revolutions.size, (revolutions[-1] - revolutions[0]) / 8)
    )


@dataclass(frozen=True)
class ModalModel:
    """The transfer function from a force to a sensor, as a sum of damped modes."""

    frequencies_hz: Floats
    damping: Floats
    weights: Floats

    @classmethod
    def sample_random(cls, rng: np.random.Generator, low_hz: float, high_hz: float) -> ModalModel:
        """Sample three modes with natural frequencies between `low_hz` and `high_hz`."""
        return cls(
            rng.uniform(low_hz, high_hz, 3), rng.uniform(0.02, 0.06, 3), rng.uniform(0.3, 1, 3)
        )

    def compute_response(self, force: Floats, rate_hz: float) -> Floats:
        """Return the response to `force`, scaled to an RMS of 1."""
        n_padded = fft.next_fast_len(force.size, real=True)
        ratio = fft.rfftfreq(n_padded, 1 / rate_hz) / self.frequencies_hz[:, None]
        loss = 2j * self.damping[:, None] * ratio
        response = (self.weights[:, None] * loss / (1 - ratio**2 + loss)).sum(axis=0)
        output = fft.irfft(fft.rfft(force, n_padded) * response, n_padded)[: force.size]
        return output / (output.std() or 1.0)
