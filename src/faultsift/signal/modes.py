"""Empirical mode decomposition (EMD) and its noise-assisted variants."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import islice, repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from faultsift.checks import check_float, check_integer
from faultsift.data import Floats
from faultsift.errors import InputError
from faultsift.parallel import get_job_count, limit_blas_threads, parallel_map, use_jobs
from faultsift.signal._kernels.scheduling import map_slices
from faultsift.signal._kernels.sifting import extract_imf, has_enough_extrema, sum_noisy_modes
from faultsift.signal.batch import Batch
from faultsift.signal.limits import MAX_NOISE_SAMPLES, MAX_SIFTS, MAX_TRIALS, MIN_MODE_SAMPLES

#: Differences below this fraction of a signal's half range are rounding errors of sifting.
_RELATIVE_TOLERANCE = 2.0**-42
#: Trials are summed in fixed groups, so that the summation order is the same for any thread count.
_MAX_TRIAL_GROUPS = 20
#: A signal seldom has more than ``log2(n_samples)`` plus this many modes.
_EXTRA_MODES = 2
#: The approximate time to extract one sample of one mode.
_SAMPLE_COST_NS = 10
#: Small tasks balance the load between threads.
_MAX_TASK_SAMPLES = 2**17
#: Noise of up to this many samples, over all trials, keeps its modes for later calls: about 50 MB.
_MAX_CACHED_NOISE_SAMPLES = 2**19

#: ``extract_modes(residues, tolerances, modes)`` subtracts the next mode from each residue, writes
#: it to the zero-filled `modes`, and returns whether any residue had one.
ModeExtractor = Callable[[Floats, Floats, Floats], bool]


def emd(
    x: ArrayLike, sifts: int | None = None, *, max_modes: int | None = None, jobs: int | None = None
) -> Floats:
    """Decompose each signal into intrinsic mode functions, highest frequency first, and a residue.

    A sift subtracts the mean of two natural cubic splines, through the maxima and the minima, with
    two extrema mirrored at each end. Modes are extracted until fewer than three extrema remain. The
    signal's mean is assigned to the residue, so an offset does not change the modes.

    Parameters
    ----------
    x : array_like of shape (..., n_samples)
        Finite signals of at least 5 samples.
    sifts : int, optional
        Sifts per mode. By default, sifting stops once a sift removes less than 0.2 of the
        energy and the counts of extrema and zero crossings differ by at most 1, or after 50.
    max_modes : int, optional
        Extract at most this many modes, and leave the remainder in the residue.
    jobs : int, optional
        Number of threads for a batch. Default: one per core.

    Returns
    -------
    ndarray of shape (..., n_modes + 1, n_samples)
        The modes, then the residue; they sum to `x`. In a batch, a signal with fewer modes has rows
        of zeros before its residue. A constant or monotonic signal has only a residue.

    References
    ----------
    .. [1] N. E. Huang et al., Proc. R. Soc. Lond. A 454 (1998), 903-995.
    .. [2] G. Rilling, P. Flandrin and P. Goncalves, IEEE-EURASIP NSIP (2003).

    Examples
    --------
    >>> t = np.arange(400)
    >>> fast, slow = np.sin(0.6 * t), np.sin(0.05 * t)
    >>> print(np.corrcoef(emd(fast + slow)[0], fast)[0, 1].round(2))
    1.0
    """
    n_sifts = _check_sifts(sifts)
    batch, mode_limit = _check_input(x, max_modes)

    def extract_modes(residues: Floats, tolerances: Floats, modes: Floats) -> bool:
        def extract_slice(row_slice: slice) -> bool:
            return extract_imf(
                residues[row_slice], tolerances[row_slice], n_sifts, modes[row_slice]
            )

        return any(_map_row_slices(extract_slice, residues))

    with use_jobs(jobs):
        return _decompose(batch, mode_limit, extract_modes)


def ceemdan(
    x: ArrayLike,
    trials: int = 100,
    noise: float = 0.2,
    sifts: int | None = None,
    seed: int = 0,
    *,
    max_modes: int | None = None,
    jobs: int | None = None,
) -> Floats:
    """Decompose like `emd`, averaging each mode over noise realisations to reduce mode mixing.

    The first mode is the mean first mode of the signal plus white noise. Mode k is the mean first
    mode of the residue plus mode k - 1 of the noise, scaled to unit standard deviation.

    Parameters
    ----------
    x, sifts, max_modes
        As for `emd`.
    trials : int
        The number of noise realisations. ``trials * n_samples`` may be at most ``2**28``.
    noise : float
        The noise's standard deviation, as a fraction of the residue's.
    seed : int
        Seed of the noise. All signals of a batch share the realisations, which are decomposed once.
        This halves the cost per signal, and makes a signal's modes independent of its batch. The
        modes of the latest noise are cached, if ``trials * n_samples`` is at most ``2**19``
        and there is no `max_modes`.
    jobs : int, optional
        Number of threads, also for a single signal. Default: one per core.

    Returns
    -------
    ndarray of shape (..., n_modes + 1, n_samples)
        As for `emd`.

    References
    ----------
    .. [1] M. E. Torres, M. A. Colominas, G. Schlotthauer and P. Flandrin, ICASSP 2011, 4144-4147.

    Examples
    --------
    >>> x = np.sin(0.3 * np.arange(200))
    >>> np.allclose(ceemdan(x, trials=20).sum(axis=0), x)
    True
    """
    return _decompose_with_noise(x, trials, noise, sifts, seed, max_modes, jobs, improved=False)


def iceemdan(
    x: ArrayLike,
    trials: int = 100,
    noise: float = 0.2,
    sifts: int | None = None,
    seed: int = 0,
    *,
    max_modes: int | None = None,
    jobs: int | None = None,
) -> Floats:
    """Decompose like `ceemdan`, with less residual noise and fewer spurious modes.

    Residue k is the mean, over the trials, of residue k - 1 plus mode k of the noise, minus the
    first mode of that sum. Only the first noise mode is scaled to unit standard deviation.
    Parameters and result are those of `ceemdan`.

    References
    ----------
    .. [1] M. A. Colominas, G. Schlotthauer and M. E. Torres, Biomed. Signal Process. Control 14
       (2014), 19-29.
    """
    return _decompose_with_noise(x, trials, noise, sifts, seed, max_modes, jobs, improved=True)


def _check_sifts(sifts: int | None) -> int:
    return 0 if sifts is None else check_integer("sifts", sifts, 1, MAX_SIFTS)


def _get_mode_limit(n_samples: int) -> int:
    """Return about three times the usual number of modes."""
    return 4 * n_samples.bit_length()


def _check_input(x: ArrayLike, max_modes: int | None) -> tuple[Batch, int]:
    """Return the batch and the mode limit."""
    batch = Batch.from_array(x, MIN_MODE_SAMPLES, "a mode decomposition")
    mode_limit = _get_mode_limit(batch.n_samples)
    return batch, mode_limit if max_modes is None else min(
        mode_limit, check_integer("max_modes", max_modes)
    )


def _map_row_slices[Result](task: Callable[[slice], Result], rows: Floats) -> list[Result]:
    n_rows, n_samples = rows.shape
    return map_slices(
        task, n_rows, n_samples * _SAMPLE_COST_NS, max(4, _MAX_TASK_SAMPLES // n_samples)
    )


def _decompose(batch: Batch, mode_limit: int, extract_modes: ModeExtractor) -> Floats:
    """Apply `extract_modes` to the residues until none has a mode, or `mode_limit` times."""
    rows, scales = batch.get_rows(slice(0, len(batch.rows)))
    low, high = rows.min(axis=1), rows.max(axis=1)
    tolerances = (high - low) * (_RELATIVE_TOLERANCE / 2) + 2 * np.spacing(np.maximum(high, -low))
    residues = rows - rows.mean(axis=1, keepdims=True)  # An offset would reduce precision.
    # The mode axis is outermost, so that the memory pages of unused modes are never touched.
    out = np.zeros((min(mode_limit, batch.n_samples.bit_length() + _EXTRA_MODES) + 1, *rows.shape))
    n_modes = 0
    while n_modes < mode_limit and extract_modes(residues, tolerances, out[n_modes]):
        n_modes += 1
        if n_modes == len(out):
            out = np.pad(out, [(0, n_modes // 2), (0, 0), (0, 0)])
    out = out[: n_modes + 1]

    def compute_residues(row_slice: slice) -> None:
        # Subtract the modes from the signal, so that modes and residue sum to it exactly.
        np.subtract(rows[row_slice], out[:-1, row_slice].sum(axis=0), out=out[-1, row_slice])

    _map_row_slices(compute_residues, rows)
    if (scales != 1).any():
        out *= scales[:, None]
    return batch.join_results([out.swapaxes(0, 1)])


def _decompose_with_noise(
    x: ArrayLike,
    trials: int,
    noise: float,
    sifts: int | None,
    seed: int,
    max_modes: int | None,
    jobs: int | None,
    *,
    improved: bool,
) -> Floats:
    trials = check_integer("trials", trials, 1, MAX_TRIALS)
    noise = check_float("noise", noise, 0, 10)
    n_sifts, seed = _check_sifts(sifts), check_integer("seed", seed, 0)
    batch, mode_limit = _check_input(x, max_modes)
    n_samples = batch.n_samples
    if trials * n_samples > MAX_NOISE_SAMPLES:
        raise InputError(
            f"trials={trials} times {n_samples:,} samples exceeds the limit of "
            f"{MAX_NOISE_SAMPLES:,} noise samples. Use fewer trials or shorter windows."
        )
    is_cached = trials * n_samples <= _MAX_CACHED_NOISE_SAMPLES and max_modes is None
    get_noise_modes = _iter_cached_noise_modes if is_cached else _generate_noise_modes
    noise_modes = get_noise_modes(trials, n_samples, seed, n_sifts, improved)
    n_groups = min(trials, _MAX_TRIAL_GROUPS)
    edges = np.arange(n_groups + 1) * trials // n_groups
    row_cost_ns = trials * n_samples * _SAMPLE_COST_NS

    def extract_modes(residues: Floats, tolerances: Floats, modes: Floats) -> bool:
        active_rows = np.flatnonzero(has_enough_extrema(residues, tolerances))
        if not active_rows.size:
            return False
        noises = next(noise_modes)
        # ICEEMDAN averages residues instead of modes, so the noise mean belongs to the residue.
        noise_mean = noises.mean(axis=0) if improved else 0.0

        def average_trials(row: int) -> None:
            residue, gain = residues[row], noise * residues[row].std()

            def sum_groups(group_slice: slice) -> Floats:
                group_edges = edges[group_slice.start : group_slice.stop + 1]
                return sum_noisy_modes(residue, tolerances[row], n_sifts, noises, gain, group_edges)

            sums = np.concatenate(map_slices(sum_groups, n_groups, row_cost_ns / n_groups))
            modes[row] = sums.sum(axis=0) / trials - gain * noise_mean
            residue -= modes[row]

        # Parallelise over rows while each thread gets one, then over the trials of the other rows.
        n_parallel_rows = active_rows.size - active_rows.size % get_job_count()
        parallel_map(average_trials, active_rows[:n_parallel_rows])
        for row in active_rows[n_parallel_rows:]:
            average_trials(row)
        return True

    with use_jobs(jobs), limit_blas_threads():  # Once here, instead of in every parallel_map.
        return _decompose(batch, mode_limit, extract_modes)


def _iter_cached_noise_modes(*arguments: Any) -> Iterator[Floats]:
    """Yield the same as `_generate_noise_modes`, which takes as long as decomposing one signal."""
    noise_modes = _list_noise_modes(*arguments)
    yield from noise_modes
    yield from repeat(noise_modes[-1])


@lru_cache(maxsize=1)
def _list_noise_modes(trials: int, n_samples: int, *options: Any) -> list[Floats]:
    """Return the noise to add for each mode, up to the first that is all zeros."""
    noise_modes = []
    for noises in islice(
        _generate_noise_modes(trials, n_samples, *options), _get_mode_limit(n_samples)
    ):
        noise_modes.append(noises.copy())
        if not noises.any():
            break
    return noise_modes


def _generate_noise_modes(
    trials: int, n_samples: int, seed: int, n_sifts: int, improved: bool
) -> Iterator[Floats]:
    """Yield the (trials, n_samples) noise to add for each mode. The array is reused."""
    residues = np.random.default_rng(seed).standard_normal((trials, n_samples))
    if not improved:
        yield residues
    tolerances, modes = np.full(trials, 4 * _RELATIVE_TOLERANCE), np.empty_like(residues)

    def extract_noise_modes(row_slice: slice, scaled: bool) -> None:
        extract_imf(residues[row_slice], tolerances[row_slice], n_sifts, modes[row_slice])
        if scaled:
            deviations = modes[row_slice].std(axis=1, keepdims=True)
            modes[row_slice] /= np.where(deviations > 0, deviations, 1)

    scaled = True
    while True:
        _map_row_slices(partial(extract_noise_modes, scaled=scaled), residues)
        yield modes
        scaled = not improved
