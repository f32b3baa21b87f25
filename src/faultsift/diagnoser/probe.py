"""The probe of a model file: synthetic feature rows whose stored outputs loading must reproduce."""

import numpy as np

from faultsift.data import Floats
from faultsift.diagnoser.decision import DecisionModel
from faultsift.parallel import limit_blas_threads

#: The probe has one row per class, up to this count.
_MAX_PROBE_ROWS = 8


def make_probe(model: DecisionModel, feature_count: int) -> tuple[Floats, Floats]:
    """Return a feature row near the median of each class, and the outputs of `model` for them."""
    medians = model.centres[:_MAX_PROBE_ROWS]
    offsets = 0.1 * model.spreads[:_MAX_PROBE_ROWS] * np.sin(np.arange(medians.shape[1]) + 1)
    rows = np.zeros((len(medians), feature_count))
    rows[:, model.columns] = medians + offsets
    with limit_blas_threads():
        return rows, model.apply(rows)


def check_probe(model: DecisionModel, feature_count: int, rows: Floats, expected: Floats) -> None:
    """Raise `ValueError` unless `model` maps the stored `rows` to the `expected` outputs."""
    row_count = min(len(model.centres), _MAX_PROBE_ROWS)
    if (rows.shape, expected.shape) != (
        (row_count, feature_count),
        (row_count, model.output_count),
    ):
        raise ValueError(f"its probe has the wrong shapes, {rows.shape} and {expected.shape}")
    with limit_blas_threads(), np.errstate(all="ignore"):
        if not np.allclose(model.apply(rows), expected, rtol=1e-4, atol=1e-6):
            raise ValueError("it does not reproduce the stored outputs for its probe rows")
