"""Nine time-domain statistics of a waveform."""

from numpy.typing import ArrayLike

from faultsift.data import Floats
from faultsift.signal._kernels.statistics import compute_statistics
from faultsift.signal.batch import Batch


def time_statistics(x: ArrayLike, *, jobs: int | None = None) -> Floats:
    """Return nine statistics of each signal.

    Parameters
    ----------
    x : array_like of shape (..., n_samples)
        Finite signals of at least 2 samples.
    jobs : int, optional
        Number of threads. Default: one per core.

    Returns
    -------
    ndarray of shape (..., 9)
        Mean; root amplitude, ``mean(sqrt(|x|))**2``; variance (divisor N - 1); RMS; standard
        deviation (divisor N); crest, pulse and margin factors, which are the peak over the RMS,
        the mean of ``|x|`` and the root amplitude; and uncentred kurtosis, ``mean(x**4) / RMS**4``.
        The four ratios are 1 for a constant signal, and 0 for one that is all zeros.

    Examples
    --------
    >>> time_statistics([0, 4, 0, -4]).round(2).tolist()
    [0.0, 1.0, 10.67, 2.83, 2.83, 1.41, 2.0, 4.0, 2.0]
    """
    batch = Batch.from_array(x, 2, "a variance")
    return batch.join_results(batch.map_rows(compute_statistics, batch.n_samples, jobs))
