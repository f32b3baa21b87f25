"""Relative energies of the frequency bands of a wavelet packet decomposition."""

from numpy.typing import ArrayLike

from faultsift.checks import check_integer
from faultsift.data import Floats
from faultsift.signal._kernels.wavelet_packets import compute_packet_energies
from faultsift.signal.batch import Batch
from faultsift.signal.wavelets import get_wavelet_filters


def packet_energies(
    x: ArrayLike, wavelet: str = "db3", levels: int = 3, *, jobs: int | None = None
) -> Floats:
    """Return the percentage of energy in each of ``2**levels`` equal frequency bands.

    Parameters
    ----------
    x : array_like of shape (..., n_samples)
        Finite signals of at least ``2**levels`` samples. They are extended symmetrically.
    wavelet : str
        The name of a discrete wavelet in PyWavelets.
    levels : int
        The depth of the decomposition, from 1 to 10.
    jobs : int, optional
        Number of threads. Default: one per core.

    Returns
    -------
    ndarray of shape (..., 2**levels)
        Each band's sum of squared coefficients, lowest frequency first, scaled to add up to 100.
        A signal that is all zeros gives zeros.

    Examples
    --------
    >>> packet_energies([1, -1] * 8, "haar", levels=2).round(6).tolist()
    [0.0, 0.0, 0.0, 100.0]
    """
    lowpass, highpass = get_wavelet_filters(str(wavelet))
    levels = check_integer("levels", levels, 1, 10)
    batch = Batch.from_array(x, 2**levels, f"a decomposition into {2**levels} bands")
    energies = batch.map_rows(
        lambda rows, _: compute_packet_energies(rows, lowpass, highpass, levels),
        batch.n_samples * levels,
        jobs,
    )
    return batch.join_results(energies)
