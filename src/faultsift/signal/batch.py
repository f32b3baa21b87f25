"""Validation of signal arrays, and parallel processing of their rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from faultsift.data import Floats
from faultsift.errors import InputError
from faultsift.parallel import use_jobs
from faultsift.signal._kernels.scheduling import map_slices

#: Larger tasks would overflow the CPU cache; smaller ones would contend for the GIL.
_MAX_TASK_SAMPLES = 2**18


@dataclass(frozen=True)
class Batch:
    """Signals with time on the last axis, whose leading axes are flattened to rows."""

    rows: np.ndarray
    shape: tuple[int, ...]
    #: The parameter name used in error messages.
    name: str = "x"

    @classmethod
    def from_array(cls, x: ArrayLike, min_samples: int, purpose: str, name: str = "x") -> Batch:
        """Check that `x` contains real signals of at least `min_samples` samples."""
        if isinstance(x, np.ma.MaskedArray) and np.ma.is_masked(x):
            raise InputError(f"{name} has masked samples. Fill them or drop those windows.")
        try:
            array = np.asarray(x)
        except ValueError as error:
            raise InputError(
                f"{name} must contain signals of equal length. Truncate them to the shortest."
            ) from error
        if array.dtype.kind not in "biuf":
            raise InputError(f"{name} must contain real numbers, got {array.dtype.name}.")
        if array.ndim == 0 or array.shape[-1] < min_samples:
            raise InputError(
                f"{name} is too short: {purpose} needs at least {min_samples} samples, "
                f"got shape {array.shape}. Use longer windows, with time as the last axis."
            )
        return cls(array.reshape(-1, array.shape[-1]), array.shape[:-1], name)

    @property
    def n_samples(self) -> int:
        return self.rows.shape[1]

    def get_rows(self, row_slice: slice) -> tuple[Floats, Floats]:
        """Return `row_slice` as finite, contiguous, read-only float64 rows, and their scales.

        A scale is 1, except that a row of extreme magnitude is divided by a power of two, which is
        exact. Raise `InputError` for a non-finite sample.
        """
        rows = np.require(self.rows[row_slice], np.float64, ["C", "A"]).view()
        rows.flags.writeable = False  # One Numba array type, so that each kernel compiles once.
        scales = np.empty(len(rows))
        if _load_scaling_kernel()(rows, scales):
            self.check_finite(rows, row_slice.start)
            rows = rows / scales[:, None]
            rows.flags.writeable = False
        return rows, scales

    def check_finite(self, rows: Floats, first_row: int) -> None:
        """Raise `InputError` if `rows`, which start at `first_row`, have a non-finite sample."""
        if not (is_finite := np.isfinite(rows)).all():
            row, sample = np.argwhere(~is_finite)[0]
            coordinates = (*np.unravel_index(first_row + row, self.shape or 1), sample)
            index = ", ".join(map(str, coordinates[-len(self.shape) - 1 :]))
            problem = f"{self.name}[{index}] is {rows[row, sample]}"
            raise InputError(f"{problem}. Replace non-finite samples or drop this window.")

    def map_rows[Result](
        self, function: Callable[[Floats, Floats], Result], row_cost_ns: float, jobs: int | None
    ) -> list[Result]:
        """Call ``function(rows, scales)`` on slices of the rows, in up to `jobs` threads."""
        with use_jobs(jobs):
            max_rows = max(1, _MAX_TASK_SAMPLES // self.n_samples)
            return map_slices(
                lambda row_slice: function(*self.get_rows(row_slice)),
                len(self.rows),
                row_cost_ns,
                max_rows,
            )

    def join_results(self, results: list[Floats]) -> Floats:
        """Concatenate the `results` of `map_rows`, and restore the leading axes of the input."""
        values = results[0] if len(results) == 1 else np.concatenate(results)
        return values.reshape(self.shape + values.shape[1:])


@cache
def _load_scaling_kernel() -> Callable[[Floats, Floats], bool]:
    """Import Numba on first use. Spectra need only the validation, and start faster without it."""
    from faultsift.signal._kernels.scaling import compute_row_scales

    return compute_row_scales
