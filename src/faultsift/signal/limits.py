"""Parameter limits of the entropies and decompositions, importable without loading Numba."""

from typing import Literal, get_args

EntropyKind = Literal["sample", "fuzzy", "permutation", "weighted-permutation"]
ENTROPY_KINDS: tuple[str, ...] = get_args(EntropyKind)
#: Permutation entropy keeps a count for each of the ``m!`` patterns.
MAX_PATTERN_LENGTH = 10
MAX_TEMPLATE_LENGTH = 100
#: The ranges of `r` and of fuzzy entropy's `exponent` within which no similarity overflows.
R_RANGE, EXPONENT_RANGE = (1e-12, 1e12), (0.01, 100.0)
#: A mode needs three extrema, and a sample on each side of them.
MIN_MODE_SAMPLES = 5
MAX_SIFTS = MAX_TRIALS = 10_000
#: A noise-assisted decomposition allocates two (trials, n_samples) arrays: 4 GiB at this limit.
MAX_NOISE_SAMPLES = 2**28


def get_default_dimension(kind: str) -> int:
    """Return the default template or pattern length `m` of the entropy `kind`."""
    return 4 if kind.endswith("permutation") else 2


def compute_min_samples(kind: str, m: int, delay: int, scales: int, composite: bool = False) -> int:
    """Return the minimum length that gives two templates or patterns at the largest scale."""
    span = m - 1 if kind.endswith("permutation") else m
    return (span * delay + 2) * scales + (scales - 1) * composite
