"""Division of kernel work into tasks for the thread pool."""

import math
from collections.abc import Callable
from itertools import pairwise, starmap

from faultsift.parallel import get_job_count, parallel_map

#: A shorter task does not repay the cost of waking a thread.
_MIN_TASK_NS = 2**18


def map_slices[Result](
    function: Callable[[slice], Result],
    n_items: int,
    item_cost_ns: float,
    max_slice_length: float = math.inf,
) -> list[Result]:
    """Call `function` on equal slices of ``range(n_items)``, in parallel if the work is enough."""
    n_slices = math.ceil(n_items / max_slice_length)
    if (max_tasks := min(n_items, int(n_items * item_cost_ns / _MIN_TASK_NS))) > 1:
        jobs = get_job_count()
        n_slices = max(n_slices, min(max_tasks, jobs * math.ceil(max(n_slices, 1) / jobs)))
    if n_slices <= 1:
        return [function(slice(0, n_items))]
    edges = [n_items * index // n_slices for index in range(n_slices + 1)]
    return parallel_map(function, starmap(slice, pairwise(edges)))
