"""Tracking of relative shaft speed without a tachometer.

On a logarithmic frequency axis, a change of speed shifts every line of the machine by the same
distance. Short frames of the low-frequency signal and of the envelope are aligned with a
reference spectrum, the signals are resampled by the resulting angle, and the alignment is repeated
with longer frames. A track is accepted only if it makes the spectra significantly sharper.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy import fft

from faultsift.data import Floats, Indices
from faultsift.data.speed import SpeedProfile
from faultsift.signal.demodulation import LINE_FREQUENCIES_HZ, Demodulation
from faultsift.signal.interpolation import remove_speed_variation
from faultsift.signal.spectra import (
    POWER_EPSILON,
    Complex64Array,
    Float32Array,
    compute_power,
    compute_rfft,
    estimate_noise_floor,
    find_fast_length,
    make_tukey_window,
)

MIN_TRACKED_REVOLUTIONS = 18
#: Tracking signals have this many samples per nominal revolution.
_SAMPLES_PER_REVOLUTION = 96
_MIN_ORDER, _MAX_ORDER = 0.8, 40.0
#: The step of the logarithmic frequency axis, and the transform length that correlates along it.
_LOG_STEP, _CORRELATION_LENGTH = 0.003, 1600
#: For each pass: revolutions per frame, and the largest shift in log speed.
_PASSES = ((6, 0.75), (6, 0.09), (8, 0.03), (16, 0.012))
#: A change in log speed of this size costs one standard deviation of correlation.
_LOG_SPEED_COST = 0.03
_PROBE_COUNT = 8
#: In standard deviations.
_SIGNIFICANT_CORRELATION = 2.8
#: The gain in sharpness that a track needs, in standard deviations of the sharpness of noise.
_MIN_SHARPNESS_GAIN = 5.0


def track_speed(demodulations: Sequence[Demodulation], shaft_hz: float) -> SpeedProfile | None:
    """Return how the speed varies, scaled to a mean of `shaft_hz`, or ``None`` if it does not."""
    duration_s = min(demodulation.duration_s for demodulation in demodulations)
    if duration_s * shaft_hz < MIN_TRACKED_REVOLUTIONS:
        return None
    n_samples = find_fast_length(round(duration_s * shaft_hz * _SAMPLES_PER_REVOLUTION))
    signals = np.concatenate([_make_tracking_signals(item, n_samples) for item in demodulations])
    if _is_speed_constant(signals):
        return None
    times_s = np.linspace(0, duration_s, n_samples // _SAMPLES_PER_REVOLUTION + 1)
    speed = SpeedProfile(times_s, np.full(len(times_s), 60 * shaft_hz))
    best_speed, best_sharpness = None, _measure_sharpness(signals) + _MIN_SHARPNESS_GAIN
    resampled = signals
    for revolutions, max_shift in _PASSES:
        length = revolutions * _SAMPLES_PER_REVOLUTION
        if n_samples < 2.5 * length:
            break
        starts = np.linspace(0, n_samples - length, round(2 * n_samples / length) - 1).astype(int)
        spectra = _compute_log_spectra(resampled, starts, length)
        shifts = _align_frames(spectra, round(max_shift / _LOG_STEP), resampled is signals)
        total_revolutions = speed.rpm / 60 * duration_s
        centers_s = speed.get_times((starts + length / 2) / n_samples * total_revolutions)
        rpms = speed.rpms * np.exp(_interpolate_shifts(times_s, centers_s, shifts) * _LOG_STEP)
        speed = replace(speed, rpms=rpms * (60 * shaft_hz / SpeedProfile(times_s, rpms).rpm))
        resampled = remove_speed_variation(signals, duration_s, speed)
        if (sharpness := _measure_sharpness(resampled)) > best_sharpness:
            best_speed, best_sharpness = speed, sharpness
        elif (
            best_speed is None
            and sharpness < best_sharpness - _MIN_SHARPNESS_GAIN * 0.6
            and max_shift < 0.1
        ):
            break  # Two passes have found nothing to refine.
    return best_speed


def _make_tracking_signals(demodulation: Demodulation, n_samples: int) -> Float32Array:
    """Return the low-frequency signal and one envelope, both whitened: (2, n_samples)."""
    envelopes = demodulation.envelopes.reshape(-1, demodulation.envelopes.shape[-1])
    # The squared envelope of Gaussian noise has a variance of 1, and impacts raise it.
    weights = np.maximum(np.vecdot(envelopes, envelopes) / envelopes.shape[1] - 1, 0.03)
    spectra = np.zeros((2, n_samples // 2 + 1), np.complex64)
    baseband = demodulation.spectrum[: spectra.shape[1]]
    width = max(24, 3 * n_samples // _SAMPLES_PER_REVOLUTION)
    spectra[0, : len(baseband)] = baseband / np.sqrt(
        estimate_noise_floor(compute_power(baseband), width)
    )
    # The spectrum of an envelope is nearly flat already.
    modulation = compute_rfft(weights @ envelopes)[: spectra.shape[1]]
    power = np.sort(compute_power(modulation[:: 1 + len(modulation) // 200]))
    floor = float(power[len(power) // 2]) / math.log(2) + POWER_EPSILON
    spectra[1, : len(modulation)] = modulation * np.float32(floor**-0.5)
    _remove_mains_lines(spectra, demodulation.bin_hz)
    spectra[:, : round(0.5 * n_samples / _SAMPLES_PER_REVOLUTION)] = 0
    return fft.irfft(spectra, n_samples, norm="ortho")


def _remove_mains_lines(spectra: Complex64Array, bin_hz: float) -> None:
    """Zero the narrow peaks at harmonics of the line frequency, which do not follow the shaft."""
    harmonics_hz = np.outer(LINE_FREQUENCIES_HZ, np.arange(1, 13)).ravel()
    radius = 2 + int(0.1 / bin_hz)
    bins = np.rint(harmonics_hz / bin_hz).astype(np.intp)[:, None] + np.arange(
        -3 * radius, 3 * radius + 1
    )
    bins = bins[(bins[:, 0] > 0) & (bins[:, -1] < spectra.shape[1])]
    power = compute_power(spectra[:, bins])
    center = slice(2 * radius, 4 * radius + 1)
    peak_power = power[..., center].sum(axis=-1)
    is_peak = (peak_power > 5 * (2 * radius + 1)) & (peak_power > 0.8 * power.sum(axis=-1))
    rows, harmonics = np.nonzero(is_peak)
    spectra[rows[:, None], bins[harmonics, center]] = 0


def _compute_log_spectra(signals: Float32Array, starts: Indices, length: int) -> Complex64Array:
    """Return the transforms of the frames' log-frequency spectra: (n_signals, n_frames, n_bins)."""
    frames = np.zeros((len(signals), len(starts), 2 * length), np.float32)
    frames[..., :length] = signals.take(starts[:, None] + np.arange(length), axis=1)
    frames[..., :length] *= make_tukey_window(length, 1.0)
    power = compute_power(compute_rfft(frames))
    # The signals are whitened, so the mean power of noise is known.
    levels = np.log(1 + power * np.float32(16 / 3 / 2))
    radius = 2 * length // _SAMPLES_PER_REVOLUTION
    sums = np.cumsum(levels, axis=-1)
    levels[..., radius:-radius] -= (sums[..., 2 * radius :] - sums[..., : -2 * radius]) / (
        2 * radius
    )
    levels[..., :radius] -= sums[..., 2 * radius - 1, None] / (2 * radius)
    indices, lower_weights, upper_weights = _make_log_axis(length)
    resampled = np.zeros((*levels.shape[:-1], _CORRELATION_LENGTH), np.float32)
    resampled[..., : len(indices)] = levels.take(indices, axis=-1) * lower_weights
    resampled[..., : len(indices)] += levels.take(indices + 1, axis=-1) * upper_weights
    return compute_rfft(resampled)


@lru_cache(maxsize=8)
def _make_log_axis(length: int) -> tuple[Indices, Float32Array, Float32Array]:
    """Return indices and weights that interpolate a frame's spectrum on the logarithmic axis."""
    orders = np.exp(np.arange(math.log(_MIN_ORDER), math.log(_MAX_ORDER), _LOG_STEP))
    fractions, indices = np.modf(orders * 2 * length / _SAMPLES_PER_REVOLUTION)
    # A low order spans more steps of the axis than a high one, but holds no more information.
    weights = np.sqrt(orders) * make_tukey_window(len(orders), 0.05)
    lower_weights, upper_weights = (np.array([1 - fractions, fractions]) * weights).astype(
        np.float32
    )
    return indices.astype(np.intp), lower_weights, upper_weights


def _correlate_frames(spectra: Complex64Array, references: Complex64Array) -> Float32Array:
    """Return each frame's standardised correlation at each shift, with shift 0 in the centre."""
    products = (spectra * references.conj()).sum(axis=0)
    correlations = fft.fftshift(fft.irfft(products, norm="ortho"), axes=-1)
    energies = np.vecdot(correlations, correlations)[:, None]
    return correlations / np.sqrt(energies / _CORRELATION_LENGTH + POWER_EPSILON)


def _is_speed_constant(signals: Float32Array) -> bool:
    """Return whether frames from the whole segment match each other best without a shift."""
    length = _PASSES[0][0] * _SAMPLES_PER_REVOLUTION
    count = min(_PROBE_COUNT, signals.shape[1] // length)
    # Unequal steps, so that a periodic speed cannot have one value at every probe.
    starts = (np.linspace(0, 1, count) ** 1.2 * (signals.shape[1] - length)).astype(np.intp)
    spectra = _compute_log_spectra(signals, starts, length)
    correlations = _correlate_frames(spectra, spectra.sum(axis=1, keepdims=True) - spectra)
    center = _CORRELATION_LENGTH // 2
    unshifted = correlations[:, center - 1 : center + 2].max(axis=1)
    best = correlations[:, center - 100 : center + 101].max(axis=1)
    is_shifted = best > np.maximum(unshifted, _SIGNIFICANT_CORRELATION)
    return bool(unshifted.mean() > _SIGNIFICANT_CORRELATION and not is_shifted.any())


def _align_frames(spectra: Complex64Array, max_shift: int, is_first_pass: bool) -> Floats:
    """Return each frame's shift along the logarithmic axis, in steps."""
    window = slice(_CORRELATION_LENGTH // 2 - max_shift, _CORRELATION_LENGTH // 2 + max_shift + 1)
    n_frames, n_bins = spectra.shape[1:]
    shifts = np.zeros(n_frames)
    if is_first_pass:
        # The mean of unaligned frames is smeared, so start from the most distinct central frame.
        central = spectra[:, n_frames // 3 : n_frames - n_frames // 3]
        index = compute_power(central).sum(axis=(0, 2)).argmax()
        shifts = _find_best_path(_correlate_frames(spectra, central[:, index, None])[:, window])
    for _ in range(1 + is_first_pass):
        angles = np.float32(np.outer(shifts, np.arange(n_bins)) * (math.tau / _CORRELATION_LENGTH))
        aligned = spectra * (np.cos(angles) + 1j * np.sin(angles))
        # Leaving each frame out of its reference stops noise from confirming its own shift.
        references = aligned.sum(axis=1, keepdims=True) - aligned
        shifts = _find_best_path(_correlate_frames(spectra, references)[:, window])
    return shifts


def _find_best_path(scores: Float32Array) -> Floats:
    """Return the shifts that maximise `scores` (n_frames, n_shifts) less their total variation."""
    n_frames, n_shifts = scores.shape
    ramp = np.arange(n_shifts, dtype=np.float32) * np.float32(_LOG_STEP / _LOG_SPEED_COST)
    totals = scores.copy()
    for previous, current in pairwise(totals):  # The Viterbi recursion, as a distance transform.
        from_below = np.maximum.accumulate(previous + ramp) - ramp
        from_above = np.maximum.accumulate((previous - ramp)[::-1])[::-1] + ramp
        current += np.maximum(from_below, from_above)
    path = np.full(n_frames, totals[-1].argmax())
    for frame in range(n_frames - 2, -1, -1):
        path[frame] = (totals[frame] - np.abs(ramp - ramp[path[frame + 1]])).argmax()
    path = np.clip(path, 1, n_shifts - 2)
    left, middle, right = (scores[np.arange(n_frames), path + step] for step in (-1, 0, 1))
    offsets = (right - left) / (2 * np.maximum(2 * middle - left - right, 1e-6))
    return path + np.clip(offsets, -1, 1) - n_shifts // 2


def _interpolate_shifts(times_s: Floats, centers_s: Floats, shifts: Floats) -> Floats:
    """Smooth the frames' `shifts` and evaluate them at `times_s`, extrapolating at both ends."""
    # A second-difference penalty (Whittaker smoothing) leaves a steady acceleration unchanged.
    differences = np.diff(np.eye(len(shifts)), 2, axis=0)
    shifts = np.linalg.solve(np.eye(len(shifts)) + 0.5 * differences.T @ differences, shifts)
    slopes = np.diff(shifts)[[0, -1]] / np.diff(centers_s)[[0, -1]]
    before, after = np.minimum(times_s - centers_s[0], 0), np.maximum(times_s - centers_s[-1], 0)
    return np.interp(times_s, centers_s, shifts) + slopes[0] * before + slopes[1] * after


def _measure_sharpness(signals: Float32Array) -> float:
    """Return the negative entropy of the spectra, in units of its standard deviation for noise."""
    power = compute_power(compute_rfft(signals))
    power = power[:, : int(power.shape[1] * 2 * _MAX_ORDER / _SAMPLES_PER_REVOLUTION)]
    power /= power.mean(axis=1, keepdims=True) + POWER_EPSILON
    return float((power * np.log(power + POWER_EPSILON)).sum() / (0.54 * math.sqrt(power.size)))
