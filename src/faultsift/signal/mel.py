"""Log-mel spectrograms."""

from functools import lru_cache

import numpy as np

from faultsift.data import Floats
from faultsift.signal.spectra import Float32Array, compute_power, compute_rfft

#: The mel scale is about linear below this frequency, and logarithmic above it.
_MEL_BREAK_HZ = 700.0
#: The floor of a band's power relative to the signal's. Rounding noise lies below it.
_RELATIVE_FLOOR = 1e-10


def compute_log_mel(rows: Floats, rate_hz: float, n_bands: int, frame_size: int) -> Floats:
    """Return band powers in dB re 1 squared unit, of shape (n_rows, n_frames, n_bands).

    Frames are Hann-windowed and overlap by about half, so that they cover the whole row. Bands are
    triangular, from 0 to the Nyquist frequency. A constant row gives NaN.
    """
    centred = rows - rows.mean(axis=1, keepdims=True)
    scales = np.sqrt(np.einsum("ij,ij->i", centred, centred) / rows.shape[1])[:, None]
    scales[scales <= 1e-12 * np.abs(rows[:, :1])] = np.nan
    scaled = np.multiply(centred, 1 / scales, out=np.empty(rows.shape, np.float32))
    n_frames = -(-2 * rows.shape[1] // frame_size) - 1
    starts = np.linspace(0, rows.shape[1] - frame_size, n_frames).astype(np.intp)
    frames = np.lib.stride_tricks.sliding_window_view(scaled, frame_size, axis=1)[:, starts]
    window, filters = _make_filters(rate_hz, n_bands, frame_size)
    frames *= window
    power = compute_power(compute_rfft(frames.reshape(-1, frame_size)))
    bands = power.reshape(len(rows), n_frames, -1) @ filters
    return 10 * np.log10(bands + np.float32(_RELATIVE_FLOOR)) + 20 * np.log10(scales)[:, None]


def compute_mel_edges(rate_hz: float, n_bands: int, frame_size: int) -> Floats:
    """Return `n_bands` + 2 frequencies in Hz. Band i extends from edge i to edge i + 2."""
    mels = np.linspace(0, np.log1p(rate_hz / 2 / _MEL_BREAK_HZ), n_bands + 2)
    # Adjacent edges are at least one frequency bin apart, so that no band is empty.
    return np.maximum(_MEL_BREAK_HZ * np.expm1(mels), np.arange(n_bands + 2) * rate_hz / frame_size)


@lru_cache(maxsize=16)
def _make_filters(
    rate_hz: float, n_bands: int, frame_size: int
) -> tuple[Float32Array, Float32Array]:
    """Return the frame window, and the weights that map its power spectrum to bands."""
    window = np.hanning(frame_size + 1)[:-1]
    edges = compute_mel_edges(rate_hz, n_bands, frame_size) * frame_size / rate_hz
    bins = np.arange(frame_size // 2 + 1)
    filters = np.column_stack(
        [np.interp(bins, edges[band : band + 3], [0, 1, 0]) for band in range(n_bands)]
    )
    return window.astype(np.float32), (2 * filters / (window**2).sum()).astype(np.float32)
