"""Symmetrical components, harmonics and sidebands of three-phase currents or voltages."""

import numpy as np

from faultsift.data import Floats

HARMONICS = (3, 5, 7)
#: Offset ranges from the line frequency, as fractions of it. Broken rotor bars appear at twice the
#: slip; eccentricity and load oscillation at the shaft frequency.
SIDEBAND_RANGES = ((0.0, 0.2), (0.2, 0.95))
#: Half the width of the Blackman window's main lobe, in frequency bins.
_LOBE_BINS = 3
#: Balanced phases have a correlation of -0.5. Each pair must be below this value.
_MAX_PHASE_CORRELATION = -0.1
#: The minimum fraction of the power at the line frequency.
_MIN_LINE_FRACTION = 0.5
FEATURE_COUNT = 5 + len(HARMONICS) + 2 * len(SIDEBAND_RANGES)


def compute_three_phase_features(phases: Floats) -> Floats:
    """Map (n_windows, 3, n_samples) to (n_windows, 3, `FEATURE_COUNT`).

    The columns of a phase are the real and imaginary parts of the negative-sequence component and
    of the zero-sequence component, each over the positive-sequence component with this phase as
    the reference; the magnitude of the first ratio; and the `HARMONICS` and the lower and upper
    peaks in `SIDEBAND_RANGES`, in dB relative to the line. Either phase order is accepted.

    A window gives NaN unless it has one dominant frequency whose phases are about 120° apart. So
    does a harmonic above the Nyquist frequency, and a sideband range that is not resolved.
    """
    from scipy.fft import rfft

    features = np.full((len(phases), 3, FEATURE_COUNT), np.nan)
    phases = phases - phases.mean(axis=2, keepdims=True)
    covariances = phases @ phases.transpose(0, 2, 1)
    norms = np.sqrt(covariances[:, range(3), range(3)])
    is_candidate = (
        covariances[:, range(3), [1, 2, 0]] < _MAX_PHASE_CORRELATION * norms * norms[:, [1, 2, 0]]
    ).all(axis=1)
    if is_candidate.any():
        spectra = rfft(phases[is_candidate] * np.blackman(phases.shape[2]))
        for index, spectrum in zip(np.flatnonzero(is_candidate), spectra, strict=True):
            features[index] = _measure_spectrum(spectrum)
    return features


def _measure_spectrum(spectrum: np.ndarray) -> Floats | float:
    """Return the features of one complex spectrum of shape (3, n_bins), or NaN."""
    power = np.abs(spectrum) ** 2
    total, bins = power.sum(axis=0), np.arange(power.shape[1])
    peak = int(total.argmax())
    is_line = np.abs(bins - peak) < _LOBE_BINS
    if peak < _LOBE_BINS or total[is_line].sum() < _MIN_LINE_FRACTION * total.sum():
        return np.nan
    line = np.average(bins[is_line], weights=total[is_line])
    # Row i holds the phasors in cyclic order, starting at phase i.
    phasors = spectrum[:, peak][(np.arange(3)[:, None] + np.arange(3)) % 3]
    zero, positive, negative = np.fft.ifft(phasors, axis=1).T
    if abs(negative[0]) > abs(positive[0]):
        positive, negative = negative, positive
    ratios = negative / positive, zero / positive
    columns = [part for ratio in ratios for part in (ratio.real, ratio.imag)]
    masks = [np.abs(bins - harmonic * line) <= _LOBE_BINS for harmonic in HARMONICS]
    for low, high in SIDEBAND_RANGES:
        for offsets in (line - bins, bins - line):
            masks.append((offsets > max(low * line, _LOBE_BINS)) & (offsets <= high * line))
    levels = [
        10 * np.log10(power[:, mask].max(axis=1) / power[:, peak] + 1e-12)
        if mask.any()
        else np.full(3, np.nan)
        for mask in masks
    ]
    return np.column_stack([*columns, np.abs(ratios[0]), *levels])
