"""Shaft speed of one signal, and resampling and averaging by shaft angle."""

import math

import numpy as np
from numpy.typing import ArrayLike

from faultsift.checks import check_float, check_integer, check_positive
from faultsift.data import Channel, Floats
from faultsift.data.speed import SpeedProfile
from faultsift.errors import InputError
from faultsift.signal.interpolation import interpolate_samples
from faultsift.signal.segments import (
    MIN_REVOLUTION_SAMPLES,
    MIN_SEGMENT_SAMPLES,
    iter_segments,
    join_speeds,
)
from faultsift.signal.tachometer import measure_tacho_speed

_MAX_ORDER = 30
_MAX_UPSAMPLING = 64


def estimate_speed(
    x: ArrayLike,
    rate_hz: float,
    rpm: float | None = None,
    *,
    pulses_per_revolution: float | None = None,
) -> SpeedProfile | None:
    """Return the shaft speed over time, from vibration or from tachometer pulses.

    Parameters
    ----------
    x : array_like of shape (n_samples,)
        At least 128 finite samples.
    rate_hz : float
        The sampling rate.
    rpm : float, optional
        The approximate speed. The mean is searched from 0.7 to 1.4 times this, and without it
        from 240 to 3900 rpm.
    pulses_per_revolution : float, optional
        If given, `x` holds tachometer pulses.

    Returns
    -------
    SpeedProfile or None
        If `x` has no clear shaft harmonics: `rpm`, not `confirmed`, or ``None`` without `rpm`.

    Examples
    --------
    >>> angle = 2 * np.pi * 24.5 * np.arange(16_000) / 4000
    >>> noise = np.random.default_rng(0).standard_normal(16_000)
    >>> speed = estimate_speed(np.sin(angle) + 0.5 * np.sin(2 * angle) + noise, 4000, rpm=1700)
    >>> round(speed.rpm), speed.source
    (1470, 'vibration')
    """
    rate_hz = check_positive("rate_hz", rate_hz)
    channel = Channel("x", check_signal(x, MIN_SEGMENT_SAMPLES, "a speed estimate"), rate_hz)
    if pulses_per_revolution is not None:
        pulse_count = check_positive("pulses_per_revolution", pulses_per_revolution)
        return measure_tacho_speed(channel, pulse_count)
    rpm = (
        None
        if rpm is None
        else check_float("rpm", rpm, 1e-3, 60 * rate_hz / MIN_REVOLUTION_SAMPLES)
    )
    segments = iter_segments([channel], rpm, _MAX_ORDER)
    speeds = [(segment.start_s, segment.speed) for segment in segments if segment.speed]
    if speeds:
        return join_speeds(speeds)
    return SpeedProfile.from_rpm(rpm, len(channel.samples) / rate_hz) if rpm else None


def resample_by_angle(
    x: ArrayLike,
    rate_hz: float,
    speed: SpeedProfile | float,
    *,
    samples_per_revolution: int | None = None,
) -> tuple[Floats, Floats]:
    """Return `x` at equal steps of shaft angle, so that its spectrum is one of orders.

    Parameters
    ----------
    x : array_like of shape (n_samples,)
        At least 16 finite samples.
    rate_hz : float
        The sampling rate.
    speed : SpeedProfile or float
        The shaft speed over time, or a constant speed in rpm.
    samples_per_revolution : int, optional
        The default keeps the sampling rate at the mean speed. Orders above half of this number
        at the mean speed are filtered out.

    Returns
    -------
    revolutions, samples : ndarray of shape (n_angles,)
        The shaft angle since the first sample, and the signal at that angle.

    Examples
    --------
    >>> run_up = SpeedProfile([0, 2], [600, 1800])
    >>> x = np.sin(2 * np.pi * 3 * run_up.get_revolutions(np.arange(4000) / 2000))
    >>> revolutions, samples = resample_by_angle(x, 2000, run_up)
    >>> bool(np.allclose(samples, np.sin(2 * np.pi * 3 * revolutions), atol=0.05))
    True
    """
    rate_hz = check_positive("rate_hz", rate_hz)
    signal = check_signal(x, 16, "resampling")
    if not isinstance(speed, SpeedProfile):
        speed = SpeedProfile.from_rpm(check_positive("speed", speed))
    first, last = speed.get_revolutions([0, (len(signal) - 1) / rate_hz])
    if last - first < 1:
        raise InputError(f"x must span at least 1 revolution, got {last - first:.3g}.")
    mean_count = (len(signal) - 1) / (last - first)
    count = math.ceil(mean_count - 1e-9)
    if samples_per_revolution is not None:
        max_count = _MAX_UPSAMPLING * count
        count = check_integer("samples_per_revolution", samples_per_revolution, 2, max_count)
    revolutions = np.arange(math.floor((last - first) * count + 1e-9) + 1) / count
    positions = speed.get_times(first + revolutions) * rate_hz
    return revolutions, interpolate_samples(signal, positions, cutoff=min(count / mean_count, 1.0))


def compute_synchronous_average(
    x: ArrayLike,
    rate_hz: float,
    speed: SpeedProfile | float,
    *,
    samples_per_revolution: int | None = None,
) -> Floats:
    """Return the mean of `x` over all complete revolutions, as one revolution.

    Whatever repeats with the shaft, such as a gear mesh or a damaged tooth, remains. Noise falls
    with the square root of the number of revolutions. The parameters are those of
    `resample_by_angle`.

    Examples
    --------
    >>> seconds = np.arange(10_001) / 1000
    >>> x = np.sin(2 * np.pi * 10 * seconds) + np.sin(2 * np.pi * 37 * seconds)
    >>> average = compute_synchronous_average(x, 1000, 600)
    >>> print(len(average), average.max().round(2))
    100 1.0
    """
    revolutions, samples = resample_by_angle(
        x, rate_hz, speed, samples_per_revolution=samples_per_revolution
    )
    count = round(1 / revolutions[1])
    return samples[: len(samples) // count * count].reshape(-1, count).mean(axis=0)


def check_signal(x: ArrayLike, min_samples: int, purpose: str) -> Floats:
    """Return `x` as one signal of at least `min_samples` finite doubles."""
    from faultsift.signal.spectra import check_signals

    signal = check_signals(x, min_samples, purpose)
    if signal.ndim != 1:
        raise InputError(f"x must be 1-D for {purpose}, got shape {signal.shape}.")
    return signal
