"""Filter coefficients of discrete wavelets, importable without loading Numba."""

from functools import cache

import numpy as np
import pywt

from faultsift.errors import InputError
from faultsift.text import format_suggestion


@cache
def get_wavelet_filters(wavelet: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the low-pass and high-pass taps of a discrete wavelet, last tap first."""
    if wavelet not in (wavelet_names := pywt.wavelist(kind="discrete")):
        raise InputError(
            f"wavelet must name a discrete wavelet, such as db3, sym5 or haar; got {wavelet!r}."
            + format_suggestion(wavelet, wavelet_names)
        )
    filter_bank = pywt.Wavelet(wavelet)
    return np.array(filter_bank.dec_lo[::-1]), np.array(filter_bank.dec_hi[::-1])
