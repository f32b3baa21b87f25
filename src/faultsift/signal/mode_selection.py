"""Selection of modes by their correlation with the signal."""

import numpy as np
from numpy.typing import ArrayLike

from faultsift.checks import check_integer
from faultsift.data import Floats
from faultsift.errors import InputError
from faultsift.signal.batch import Batch


def mode_correlations(x: ArrayLike, modes: ArrayLike) -> Floats:
    """Return the Pearson correlation of each mode with its signal.

    Parameters
    ----------
    x : array_like of shape (..., n_samples)
        The signals.
    modes : array_like of shape (..., n_modes + 1, n_samples)
        Their decompositions. The last row is the residue, which is excluded.

    Returns
    -------
    ndarray of shape (..., n_modes)
        0 where the mode or the signal is constant.

    Examples
    --------
    >>> mode_correlations([1, 3, 1, 3], [[-1, 1, -1, 1], [0, 0, 0, 0], [2, 2, 2, 2]]).tolist()
    [1.0, 0.0]
    """
    signals = Batch.from_array(x, 2, "a correlation")
    components = Batch.from_array(modes, 2, "a correlation", "modes")
    n_components = components.shape[-1] if components.shape else 0
    if (
        not n_components
        or components.shape[:-1] != signals.shape
        or components.n_samples != signals.n_samples
    ):
        raise InputError(
            f"modes of shape {np.shape(modes)} do not match x of shape {np.shape(x)}. "
            "Pass the complete result of emd, ceemdan or iceemdan for the same x."
        )
    out = np.empty((len(signals.rows), n_components - 1))
    for row in range(len(out)):
        signal = _normalize_rows(signals, slice(row, row + 1))
        normalized_modes = _normalize_rows(
            components, slice(row * n_components, (row + 1) * n_components - 1)
        )
        out[row] = np.einsum("ij,j->i", normalized_modes, signal[0])
    return signals.join_results([out.clip(-1, 1)])


def select_modes(x: ArrayLike, modes: ArrayLike, count: int = 5) -> Floats:
    """Return the `count` modes with the largest absolute correlation with their signal.

    Parameters
    ----------
    x, modes
        As for `mode_correlations`. The residue is never selected.
    count : int
        The number of modes to select, up to 256.

    Returns
    -------
    ndarray of shape (..., count, n_samples)
        Highest frequency first, so that rows are comparable between signals. If there are fewer
        than `count` modes, the last rows are zeros.

    Examples
    --------
    >>> select_modes([1, 3, 1, 3], [[-1, 1, -1, 1], [2, 2, 2, 2]], count=2).tolist()
    [[-1.0, 1.0, -1.0, 1.0], [0.0, 0.0, 0.0, 0.0]]
    """
    count = check_integer("count", count, 1, 256)
    ranked = np.argsort(-np.abs(mode_correlations(x, modes)), axis=-1, kind="stable")
    selected, components = np.sort(ranked[..., :count]), np.asarray(modes)
    out = np.zeros((*components.shape[:-2], count, components.shape[-1]))
    for batch_index in np.ndindex(selected.shape[:-1]):
        out[batch_index][: selected.shape[-1]] = components[batch_index][selected[batch_index]]
    return out


def _normalize_rows(batch: Batch, row_slice: slice) -> Floats:
    """Return rows with zero mean and unit norm. A constant row becomes zeros."""
    rows, _ = batch.get_rows(row_slice)
    centred = rows - rows[:, :1]  # Unlike subtracting the mean, this cancels a constant exactly.
    centred -= centred.mean(axis=1, keepdims=True)
    norms = np.sqrt(np.einsum("ij,ij->i", centred, centred))
    return centred / np.where(norms > 0, norms, 1)[:, None]
