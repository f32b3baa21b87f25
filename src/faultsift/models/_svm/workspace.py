"""Allocation of the compiled solver's working memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultsift.jit.simd import FLOAT32_WIDTH, WIDTH, allocate_aligned_zeros
from faultsift.models._svm.smo import MAX_NEWTON_SIZE, UPDATE_GROUP_SIZE, WORKING_SET_SIZE
from faultsift.models._svm.structures import Workspace


def make_workspace(
    n_rows: int, n_weight_rows: int, n_variables: int, *, has_matrix: bool
) -> Workspace:
    """Allocate the working memory of one thread, for problems of up to `n_variables`."""
    padded_count = n_variables + FLOAT32_WIDTH
    set_size = min(WORKING_SET_SIZE, padded_count)
    matrix_size = n_rows**2 + FLOAT32_WIDTH if has_matrix else UPDATE_GROUP_SIZE * padded_count
    return Workspace(
        variables=allocate_aligned_zeros(5, padded_count),
        row_values=np.empty((n_weight_rows + 1, n_rows)),
        class_sums=np.empty((n_weight_rows + 1, n_weight_rows + 1)),
        changed_rows=np.empty((2, padded_count), np.intp),
        weight_changes=np.empty(padded_count),
        kernel_row=_allocate_aligned(padded_count, np.float32),
        working_set=np.empty(padded_count, np.intp),
        indices=_allocate_aligned(2 * WORKING_SET_SIZE, np.uint32).reshape(2, -1),
        float32_state=_allocate_aligned(4 * WORKING_SET_SIZE, np.float32).reshape(4, -1),
        float64_state=allocate_aligned_zeros(2, WORKING_SET_SIZE),
        kernel_cache=_allocate_aligned(set_size**2, np.float32),
        kernel_matrix=np.zeros(matrix_size, np.float32),
        is_in_matrix=np.zeros(n_rows * has_matrix, np.bool_),
        newton_members=np.empty(WORKING_SET_SIZE, np.intp),
        newton_matrix=allocate_aligned_zeros(MAX_NEWTON_SIZE + 2, MAX_NEWTON_SIZE + WIDTH),
    )


def _allocate_aligned(size: int, dtype: type) -> NDArray[Any]:
    """Allocate 32-bit values at a cache-line boundary, so that no vector load spans two lines."""
    raw = np.empty(4 * size + 64, np.uint8)
    start = -raw.__array_interface__["data"][0] % 64
    return raw[start : start + 4 * size].view(dtype)
