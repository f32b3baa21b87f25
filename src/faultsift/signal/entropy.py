"""Sample, fuzzy and permutation entropy, single-scale and multiscale."""

import math
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from faultsift.checks import check_choice, check_float, check_integer
from faultsift.data import Floats
from faultsift.signal._kernels.ordinal_patterns import compute_permutation_entropies
from faultsift.signal._kernels.template_matching import (
    compute_fuzzy_entropies,
    compute_sample_entropies,
)
from faultsift.signal.batch import Batch
from faultsift.signal.limits import (
    ENTROPY_KINDS,
    EXPONENT_RANGE,
    MAX_PATTERN_LENGTH,
    MAX_TEMPLATE_LENGTH,
    R_RANGE,
    compute_min_samples,
    get_default_dimension,
)


def sample_entropy(
    x: ArrayLike, m: int = 2, r: float = 0.2, *, delay: int = 1, jobs: int | None = None
) -> Floats:
    """Return the sample entropy ``-ln(A / B)``, which increases with irregularity.

    Among the first ``n_samples - m * delay`` templates, B pairs are within Chebyshev distance `r`
    at length `m`, and A pairs at length ``m + 1``.

    Parameters
    ----------
    x : array_like of shape (..., n_samples)
        Finite signals of at least ``m * delay + 2`` samples.
    m : int
        The template length (embedding dimension), up to 100.
    r : float
        The tolerance, as a fraction of the signal's standard deviation.
    delay : int
        The lag, in samples, between the elements of a template.
    jobs : int, optional
        Number of threads. Default: one per core.

    Returns
    -------
    float or ndarray of shape (...)
        0 for a constant signal. If no pair matches, the upper bound (the logarithm of the number
        of pairs), with a `RuntimeWarning`.

    References
    ----------
    .. [1] J. S. Richman and J. R. Moorman, Am. J. Physiol. 278 (2000), H2039-H2049.

    Examples
    --------
    >>> t = np.arange(200)
    >>> print(sample_entropy(np.sin(0.3 * t) + 0.5 * np.sin(1.7 * t)).round(6))
    1.083227
    """
    return _drop_scale_axis(_compute_entropies(x, "sample", 1, m, r, delay, 2, True, jobs))


def fuzzy_entropy(
    x: ArrayLike,
    m: int = 2,
    r: float = 0.2,
    *,
    exponent: float = 2,
    delay: int = 1,
    jobs: int | None = None,
) -> Floats:
    """Return the fuzzy entropy: sample entropy with a continuous similarity function.

    The signal is z-scored and each template is mean-centred. Two templates at Chebyshev distance d
    have similarity ``exp(-d**exponent / r)``. The entropy is the log ratio of the mean similarities
    at lengths `m` and ``m + 1``. Time is quadratic in ``n_samples``, and memory is linear.

    Parameters
    ----------
    x, m, r, delay, jobs
        As for `sample_entropy`.
    exponent : float
        The steepness of the similarity function.

    Returns
    -------
    float or ndarray of shape (...)
        0 for a constant signal.

    References
    ----------
    .. [1] W. Chen, Z. Wang, H. Xie and W. Yu, IEEE Trans. Neural Syst. Rehabil. Eng. 15 (2007),
       266-272.

    Examples
    --------
    >>> t = np.arange(200)
    >>> print(fuzzy_entropy(np.sin(0.3 * t) + 0.5 * np.sin(1.7 * t)).round(6))
    0.986469
    """
    return _drop_scale_axis(_compute_entropies(x, "fuzzy", 1, m, r, delay, exponent, True, jobs))


def permutation_entropy(
    x: ArrayLike, m: int = 4, weighted: bool = False, *, delay: int = 1, jobs: int | None = None
) -> Floats:
    """Return the normalised entropy, from 0 to 1, of the ordinal patterns of `m` samples.

    Of two equal samples, the earlier is ranked lower.

    Parameters
    ----------
    x : array_like of shape (..., n_samples)
        Finite signals of at least ``(m - 1) * delay + 2`` samples.
    m : int
        The pattern length (embedding dimension), up to 10.
    weighted : bool
        Weight each pattern by the variance of its samples, which emphasises impacts over noise.
    delay, jobs
        As for `sample_entropy`.

    Returns
    -------
    float or ndarray of shape (...)
        Shannon entropy divided by ``ln(m!)``. 0 for a constant signal, and for ``m=1``.

    References
    ----------
    .. [1] C. Bandt and B. Pompe, Phys. Rev. Lett. 88 (2002), 174102.
    .. [2] B. Fadlallah, B. Chen, A. Keil and J. Principe, Phys. Rev. E 87 (2013), 022911.

    Examples
    --------
    >>> print(permutation_entropy([1, 3, 2, 4, 3], m=2))
    1.0
    """
    kind = "weighted-permutation" if weighted else "permutation"
    return _drop_scale_axis(_compute_entropies(x, kind, 1, m, 0.2, delay, 2, True, jobs))


def multiscale_entropy(
    x: ArrayLike,
    kind: str = "sample",
    scales: int = 20,
    m: int | None = None,
    r: float = 0.2,
    *,
    exponent: float = 2,
    delay: int = 1,
    composite: bool = False,
    warn: bool = True,
    jobs: int | None = None,
) -> Floats:
    """Return the entropy of `x` coarse-grained to means of 1, 2, ..., `scales` samples.

    An incomplete last block is dropped. At every scale, `r` refers to the standard deviation of
    the original signal. Block means that differ by no more than their rounding error are equal, so
    the ordinal patterns of a quantised signal do not depend on its gain.

    Parameters
    ----------
    x : array_like of shape (..., n_samples)
        Finite signals of at least `scales` times the single-scale minimum length.
    kind : {"sample", "fuzzy", "permutation", "weighted-permutation"}
        The entropy measure.
    scales : int
        The largest block length.
    m : int, optional
        2 for sample and fuzzy entropy and 4 for permutation entropy by default.
    r, exponent, delay, jobs
        As for the single-scale functions.
    composite : bool
        Average, at scale s, the entropies of the s coarse-grained series that start at samples
        0 to s - 1 [2]_. This lowers the variance at coarse scales. Each series has
        ``(n_samples - s + 1) // s`` means, so `x` needs ``scales - 1`` more samples.
    warn : bool
        Whether to warn when sample entropy finds no match and returns its upper bound.

    Returns
    -------
    ndarray of shape (..., scales)

    References
    ----------
    .. [1] M. Costa, A. L. Goldberger and C.-K. Peng, Phys. Rev. Lett. 89 (2002), 068102.
    .. [2] S.-D. Wu, C.-W. Wu, S.-G. Lin, C.-C. Wang and K.-Y. Lee, Entropy 15 (2013), 1069-1084.

    Examples
    --------
    >>> multiscale_entropy(np.zeros((3, 1280)), "weighted-permutation").shape
    (3, 20)
    """
    kind = check_choice("kind", kind, ENTROPY_KINDS)
    m = get_default_dimension(kind) if m is None else m
    scales = check_integer("scales", scales)
    return _compute_entropies(x, kind, scales, m, r, delay, exponent, warn, jobs, bool(composite))


def _drop_scale_axis(values: Floats) -> Floats:
    """Drop the last axis, of length 1. A single signal gives a scalar."""
    return values[..., 0][()]


def _compute_entropies(
    x: ArrayLike,
    kind: str,
    scales: int,
    m: int,
    r: float,
    delay: int,
    exponent: float,
    warn: bool,
    jobs: int | None,
    composite: bool = False,
) -> Floats:
    is_ordinal = kind.endswith("permutation")
    m = check_integer("m", m, 1, MAX_PATTERN_LENGTH if is_ordinal else MAX_TEMPLATE_LENGTH)
    r, exponent = check_float("r", r, *R_RANGE), check_float("exponent", exponent, *EXPONENT_RANGE)
    delay = check_integer("delay", delay)
    purpose = f"{kind} entropy with m={m}, delay={delay}" + f", scales={scales}" * (scales > 1)
    batch = Batch.from_array(x, compute_min_samples(kind, m, delay, scales, composite), purpose)
    n_samples = batch.n_samples
    compute: Callable[..., Floats]
    if is_ordinal:
        weighted = kind != "permutation"
        compute = partial(compute_permutation_entropies, weighted=weighted, composite=composite)
        row_cost_ns = n_samples * m * (1 + math.log(scales)) / 2
    elif kind == "fuzzy":
        compute = partial(compute_fuzzy_entropies, r=r, exponent=exponent)
        row_cost_ns = n_samples * n_samples / 4
    else:
        compute = partial(compute_sample_entropies, r=r)
        row_cost_ns = n_samples * (20 * scales**0.5 + n_samples / 500)
    unmatched_counts: list[int] = []

    def compute_bounded(rows: Floats, n_scales: int, **options: Floats) -> Floats:
        """Replace the infinite sample entropies, which have no match, by their upper bound."""
        values = compute(rows, n_scales, m, delay, **options)
        if kind != "sample" or not (count := np.count_nonzero(is_unmatched := np.isinf(values))):
            return values
        unmatched_counts.append(int(count))
        n_templates = rows.shape[1] // np.arange(1, n_scales + 1) - m * delay
        return np.where(is_unmatched, np.log(n_templates * (n_templates - 1) / 2), values)

    def compute_rows(rows: Floats, _: Floats) -> Floats:
        if is_ordinal or not composite:
            return compute_bounded(rows, scales)
        values, deviations = np.empty((len(rows), scales)), rows.std(axis=1)
        for scale, means in enumerate(_iter_offset_means(rows, scales), 1):
            entropies = compute_bounded(means, 1, deviations=deviations.repeat(scale))
            values[:, scale - 1] = entropies.reshape(-1, scale).mean(axis=1)
        return values

    values = batch.join_results(batch.map_rows(compute_rows, row_cost_ns, jobs))
    if warn and unmatched_counts:
        total = len(batch.rows) * (scales * (scales + 1) // 2 if composite else scales)
        warnings.warn(
            f"No templates match in {sum(unmatched_counts)} of {total} sample entropies "
            f"with m={m}, r={r:g}, so they are set to their upper bound. "
            "Use a larger r, a smaller m or longer windows.",
            RuntimeWarning,
            stacklevel=3,
        )
    return values


def _iter_offset_means(rows: Floats, scales: int) -> Iterator[Floats]:
    """Yield the block means at each scale, with `scale` consecutive rows, one per offset."""
    moving_sums = rows
    for scale in range(1, scales + 1):
        if scale > 1:
            moving_sums = moving_sums[:, :-1] + rows[:, scale - 1 :]
        n_blocks = moving_sums.shape[1] // scale
        blocks = moving_sums[:, : n_blocks * scale].reshape(len(rows), n_blocks, scale)
        means = np.divide(blocks.swapaxes(1, 2), scale, order="C").reshape(-1, n_blocks)
        means.flags.writeable = False  # The array type that the kernels are compiled for.
        yield means
