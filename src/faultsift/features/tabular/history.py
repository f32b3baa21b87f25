"""Features of the recent history of a labelled log. Each row depends only on earlier rows."""

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.features.tabular.row_order import is_serially_dependent

#: The number of rows that the short mean covers, and that all features of one row depend on.
SHORT_ROWS, HISTORY_ROWS = 8, 32
#: The suffixes of the features of one column, in the order of `compute_history_features`.
HISTORY_NAMES = (
    f"mean of {SHORT_ROWS} rows",
    f"standard deviation of {HISTORY_ROWS} rows",
    f"mean of {SHORT_ROWS} rows minus mean of {HISTORY_ROWS}",
)
#: A standard deviation needs this many values.
_MIN_DEVIATION_ROWS = 4
#: History is informative only if a label persists for this many rows on average.
_MIN_MEAN_RUN_ROWS = 2 * SHORT_ROWS
#: Time blocks purge two histories on each side of a test block, which each class must outlast.
_MIN_CLASS_ROWS = 6 * HISTORY_ROWS


def compute_history_features(values: Floats) -> Floats:
    """Map one log's rows, in time order, to shape (n_rows, 3 * n_columns), grouped by feature.

    Missing values are skipped. The first rows use the history that they have.

    >>> compute_history_features(np.array([[1.0], [3], [1], [3]])).round(2).tolist()[-1]
    [2.0, 1.0, 0.0]
    """
    # Running sums would carry the rounding error of one huge value into all later rows.
    padded = np.vstack([np.full((HISTORY_ROWS - 1, values.shape[1]), np.nan), values])
    is_present, filled = ~np.isnan(padded), np.nan_to_num(padded)
    lags = [slice(start, start + len(values)) for start in range(HISTORY_ROWS)]

    def compute_mean(spans: list[slice]) -> tuple[Floats, Floats]:
        counts = sum(is_present[span].astype(float) for span in spans)
        counts = np.where(counts, counts, np.nan)
        return sum(filled[span] for span in spans) / counts, counts

    (short_mean, _), (long_mean, counts) = compute_mean(lags[-SHORT_ROWS:]), compute_mean(lags)
    squares = sum(is_present[span] * (filled[span] - long_mean) ** 2 for span in lags)
    deviation = np.sqrt(squares / np.where(counts >= _MIN_DEVIATION_ROWS, counts, np.nan))
    return np.hstack([short_mean, deviation, short_mean - long_mean])


def is_history_informative(values: Floats, labels: Indices, has_unit_split: bool) -> bool:
    """Return whether rows in time order are readings of a process whose state persists.

    Independent parts that were tested in one batch for each class are not.
    """
    n_runs = 1 + np.count_nonzero(np.diff(labels))
    class_sizes = np.unique(labels, return_counts=True)[1]
    if len(labels) < _MIN_MEAN_RUN_ROWS * n_runs:
        return False
    if not has_unit_split and class_sizes.min() < _MIN_CLASS_ROWS:
        return False
    return bool(n_runs > 2 * len(class_sizes)) or is_serially_dependent(values, labels)
