"""Overall levels and fault-order amplitudes of a channel, accumulated over its segments."""

import math
from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np

from faultsift.analysis.bearing import get_defect_orders, get_order_tolerance
from faultsift.analysis.gear import find_mesh_peak
from faultsift.analysis.measurement import Measurement
from faultsift.signal.demodulation import Demodulation
from faultsift.signal.spectra import compute_power

_FIRST_OCTAVE_HZ = 500


class LevelAccumulator:
    """Means of squared levels over segments, weighted by their sample counts."""

    def __init__(self) -> None:
        self._peak = 0.0
        self._sums: defaultdict[str, float] = defaultdict(float)
        self._weights: defaultdict[str, int] = defaultdict(int)
        self._band_names: dict[str, None] = {}
        self._amplitude_names: dict[str, None] = {}

    def add(self, measurement: Measurement) -> None:
        samples, demodulation = measurement.part.samples, measurement.part.demodulation
        squares = samples - demodulation.mean
        np.square(squares, out=squares)
        self._peak = max(self._peak, math.sqrt(squares.max()))
        bands = _measure_band_rms(demodulation)
        self._band_names |= dict.fromkeys(bands)
        amplitudes = measure_order_amplitudes(measurement)
        self._amplitude_names |= dict.fromkeys(amplitudes)
        values: dict[str, Any] = {
            "variance": squares.mean(),
            "fourth_moment": squares @ squares / len(squares),
            **{name: amplitude**2 for name, amplitude in (amplitudes | bands).items()},
        }
        if measurement.velocity_rms_mm_s is not None:
            values["velocity"] = measurement.velocity_rms_mm_s**2
        for name, value in values.items():
            self._sums[name] += float(value) * len(samples)
            self._weights[name] += len(samples)

    def get_levels(self) -> dict[str, Any]:
        """Return the level fields of a `ChannelAnalysis`, or none if nothing was added."""
        roots = {name: math.sqrt(total / self._weights[name]) for name, total in self._sums.items()}
        if not roots.get("variance"):
            return {}
        return {
            "rms": roots["variance"],
            "peak": self._peak,
            "crest_factor": self._peak / roots["variance"],
            "kurtosis": (roots["fourth_moment"] / roots["variance"] ** 2) ** 2,
            "velocity_rms_mm_s": roots.get("velocity"),
            "band_rms": {name: roots[name] for name in self._band_names},
            "amplitudes": {name: roots[name] for name in self._amplitude_names},
        }


def _measure_band_rms(demodulation: Demodulation) -> dict[str, float]:
    """Return the RMS in each octave band that starts well below the Nyquist frequency."""
    edges_hz = [0, _FIRST_OCTAVE_HZ]
    while 1.2 * edges_hz[-1] < demodulation.rate_hz / 2:
        edges_hz.append(2 * edges_hz[-1])
    power = compute_power(demodulation.spectrum)
    bins = np.rint(np.array(edges_hz) / demodulation.bin_hz).astype(np.intp)
    return {
        f"{low_hz}-{high_hz} Hz": demodulation.amplitude_scale
        * math.sqrt(power[first:last].sum() / 2)
        for (low_hz, high_hz), (first, last) in zip(pairwise(edges_hz), pairwise(bins), strict=True)
    }


def measure_order_amplitudes(measurement: Measurement) -> dict[str, float]:
    """Return the peak amplitude at each known order that the segment can resolve."""
    shaft_hz = measurement.shaft_hz
    if not shaft_hz or measurement.revolution_count < 2:
        return {}
    tones = measurement.measure_tones(np.arange(1, 4) * measurement.shaft_peak_hz)
    amplitudes = dict(zip(("1x", "2x", "3x"), tones.tolist(), strict=True))
    if mesh_hz := find_mesh_peak(measurement):
        amplitudes["gear-mesh"] = float(measurement.measure_tones(mesh_hz))
    tolerance = get_order_tolerance(measurement) / 2
    for fault, order in get_defect_orders(measurement.orders).items():
        if (amplitude := measurement.measure_modulation(order * shaft_hz, tolerance)) is not None:
            amplitudes[fault] = amplitude
    return amplitudes
