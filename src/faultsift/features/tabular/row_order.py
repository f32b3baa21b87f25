"""The time order of a table's rows, from a time column or from their serial dependence."""

from datetime import datetime
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.data.dates import parse_times
from faultsift.errors import InputError

if TYPE_CHECKING:
    from faultsift.io import Table

#: The lag-1 rank autocorrelation, in one column or on average, from which a row split leaks.
_MIN_COLUMN_AUTOCORRELATION, _MIN_MEAN_AUTOCORRELATION = 0.5, 0.25
#: The probability that independent rows test as dependent.
_FALSE_DEPENDENCE_PROBABILITY = 1e-3
#: The autocorrelation is estimated from at most this many rows and columns.
_MAX_TESTED_ROWS, _MAX_TESTED_COLUMNS = 5000, 200


def sort_rows_by_time(table: Table) -> Indices:
    """Return the row indices in time order. A row without a time stays after its predecessor."""
    if table.times is None:
        return np.arange(len(table.frame))
    known_rows = np.where(np.isnan(table.times), 0, np.arange(len(table.times)))
    return np.argsort(table.times[np.maximum.accumulate(known_rows)], kind="stable")


def parse_row_times(table: Table) -> list[datetime | float | None]:
    """Return the time of each row, or ``None`` where it is absent, partial or ambiguous."""
    times = np.full(len(table.frame), None, dtype=object)
    if table.time_column is None:
        return times.tolist()
    cells = table.frame[table.time_column].dropna()
    if table.times is not None and cells.nunique() < len(np.unique(table.times[cells.index])):
        return times.tolist()  # The time of day is in a second column.
    if cells.dtype.kind == "M":
        times[cells.index] = list(cells.dt.floor("us").dt.to_pydatetime())
    elif cells.dtype.kind in "iuf":
        times[cells.index] = cells.astype(float).tolist()
    else:
        try:
            times[cells.index] = parse_times(cells.astype(str).tolist())
        except InputError:
            return times.tolist()
    return times.tolist()


def is_serially_dependent(values: Floats, strata: Indices) -> bool:
    """Return whether successive rows of one stratum, such as a class, are markedly correlated.

    Columns by which the rows are sorted do not count.

    >>> steps, strata = np.random.default_rng(0).normal(size=(200, 3)), np.zeros(200, int)
    >>> is_serially_dependent(steps, strata), is_serially_dependent(steps.cumsum(axis=0), strata)
    (False, True)
    """
    import pandas as pd

    column_step = -(-values.shape[1] // _MAX_TESTED_COLUMNS)
    order = np.argsort(strata[:_MAX_TESTED_ROWS], kind="stable")
    values, strata = values[order, ::column_step], strata[order]
    ranks = pd.DataFrame(values).groupby(strata).rank(pct=True)
    residuals = np.nan_to_num((ranks - ranks.groupby(strata).transform("mean")).to_numpy())
    is_pair = strata[1:] == strata[:-1]
    steps = np.diff(values, axis=0)[is_pair]
    residuals = residuals[:, (steps > 0).any(axis=0) & (steps < 0).any(axis=0)]
    if not residuals.size:
        return False
    products = (residuals[1:] * residuals[:-1])[is_pair]
    correlations = products.sum(axis=0) / (residuals**2).sum(axis=0)
    z_scores = products.sum(axis=0) / (np.sqrt((products**2).sum(axis=0)) + 1e-300)
    threshold = -NormalDist().inv_cdf(_FALSE_DEPENDENCE_PROBABILITY / (len(z_scores) + 1))
    row_products = (products / (residuals**2).sum(axis=0)).sum(axis=1)
    is_mean_significant = row_products.sum() > threshold * np.linalg.norm(row_products)
    return bool(
        ((z_scores > threshold) & (correlations > _MIN_COLUMN_AUTOCORRELATION)).any()
        or (is_mean_significant and correlations.mean() > _MIN_MEAN_AUTOCORRELATION)
    )
