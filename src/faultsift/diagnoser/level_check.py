"""The check that a label without findings has levels like those of its training recordings.

A classifier of order features ignores whatever did not separate its classes, so it gives a new
fault that is too mild for a finding, or a loose sensor, to the class without findings.
"""

import math
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from faultsift.analysis import Analysis
from faultsift.data import Floats, Indices
from faultsift.diagnoser.checks import Check, CheckInput
from faultsift.diagnoser.evidence import Evidence
from faultsift.diagnoser.predictions import Violation
from faultsift.features.steps.bearings import get_fault_order_features
from faultsift.models.fitted.base import FloatArray, IntArray
from faultsift.signal.envelope_analysis import from_evidence

#: Each gain-invariant level in dB: what it measures, and the value below which it is always normal.
_LEVELS = (
    ("The power at 1× shaft speed, relative to the rest,", -12.0),
    ("The power at 2× shaft speed, relative to the rest,", -12.0),
    ("The power at 3× shaft speed, relative to the rest,", -12.0),
    ("The kurtosis, relative to that of noise,", 2.5),
    ("The power below 1000 Hz, relative to that above, as with a loose sensor,", 12.0),
)
#: The lower edge of the band in which bearing impacts show.
_HIGH_BAND_HZ = 1000
#: The level of a measurement that a recording lacks, and the limit of a class that is not checked.
_MISSING_DB, _UNLIMITED_DB = -99.0, 999.0
#: A limit is the one-sided prediction bound at this probability, but at most this many standard
#: deviations above the mean, and at least this far above the maximum.
_BOUND_PROBABILITY, _MAX_DEVIATIONS, _MARGIN_DB = 0.98, 4.0, 1.5


class LevelCheck(Check):
    """Limits the levels of `compute_levels`, and the highest evidence at each fault order."""

    kind = "levels"
    index_axes: ClassVar = {"columns": "used"}
    shapes: ClassVar = {"columns": "orders", "limits_db": "classes levels"}
    #: The indices of the fault-order evidence among the columns that the model reads.
    columns: IntArray
    limits_db: FloatArray

    def check_fields(self) -> None:
        if self.limits_db.shape[1] != len(_LEVELS) + len(self.columns):
            raise ValueError(f"limits_db must have {len(_LEVELS) + len(self.columns)} columns")

    def find_violations(self, inputs: CheckInput) -> Iterator[Violation]:
        if not inputs.evidence:
            return
        labels = inputs.predictions.labels
        levels_db = _stack_levels(inputs.evidence, inputs.values[:, self.columns], inputs.cases)
        excess_db = levels_db - self.limits_db[labels]
        subjects = [subject for subject, _ in _LEVELS]
        subjects += [f"The {inputs.feature_names[column]}" for column in self.columns]

        def describe(case: int) -> str:
            index, label = excess_db[case].argmax(), labels[case]
            return (
                f"{subjects[index]} is {levels_db[case, index]:.0f} dB, above the limit of "
                f"{self.limits_db[label, index]:.0f} dB for {inputs.classes[label]}, the "
                "nearest class."
            )

        yield Violation("unusual-level", excess_db.max(axis=1) > 0, describe)


def compute_levels(analysis: Analysis) -> tuple[float, ...]:
    """Return each of `_LEVELS`, for the running channel in which it is highest."""
    rows = [[_MISSING_DB] * len(_LEVELS)]
    for channel in analysis.channels:
        if channel.state != "running" or not channel.rms:
            continue
        amplitudes = channel.amplitudes if analysis.speed else {}
        fractions = [
            (amplitudes.get(order, 0) / channel.rms) ** 2 / 2 for order in ("1x", "2x", "3x")
        ]
        high_rms = [
            rms
            for band, rms in channel.band_rms.items()
            if int(band.split("-")[0]) >= _HIGH_BAND_HZ
        ]
        low_fraction = 1 - (math.hypot(*high_rms) / channel.rms) ** 2 if high_rms else 0
        ratios = [fraction / max(1 - fraction, 1e-9) for fraction in (*fractions, low_fraction)]
        ratios.insert(3, (channel.kurtosis or 0) / 3)
        rows.append([10 * math.log10(ratio) if ratio > 0 else _MISSING_DB for ratio in ratios])
    return tuple(np.max(rows, axis=0).tolist())


def fit_level_check(
    values: Floats,
    columns: Indices,
    cases: Indices,
    evidence: Sequence[Evidence],
    labels: Indices,
    is_checked: np.ndarray,
) -> LevelCheck:
    """Fit limits for the classes in the mask `is_checked`.

    `values` has the columns that the model reads, and `cases` the case of each row. `evidence`
    and `labels` are by case.
    """
    from scipy.special import stdtrit

    levels_db = _stack_levels(evidence, values[:, columns], cases)
    detection_db = float(from_evidence(np.array(get_fault_order_features()[1])))
    floors_db = [*(floor_db for _, floor_db in _LEVELS), *[detection_db + 0.5] * len(columns)]
    limits_db = np.full((len(is_checked), len(floors_db)), _UNLIMITED_DB)
    for label in np.intersect1d(np.flatnonzero(is_checked), labels):
        for index, column in enumerate(levels_db[labels == label].T):
            if len(known := column[column > _MISSING_DB]):
                factor = stdtrit(len(known) - 1, _BOUND_PROBABILITY) * math.sqrt(1 + 1 / len(known))
                deviation = np.fmin(factor, _MAX_DEVIATIONS) * known.std(ddof=len(known) > 1)
                upper_db = known.mean() + deviation
                limits_db[label, index] = max(upper_db, known.max() + _MARGIN_DB, floors_db[index])
    return LevelCheck(columns=columns, limits_db=limits_db)


def _stack_levels(evidence: Sequence[Evidence | None], orders: Floats, cases: Indices) -> Floats:
    """Return each case's levels, followed by its highest value in each column of `orders`."""
    maxima = np.full((len(evidence), orders.shape[1]), -np.inf)
    np.fmax.at(maxima, cases, orders)
    levels_db = [(item and item.levels_db) or [_MISSING_DB] * len(_LEVELS) for item in evidence]
    return np.hstack([levels_db, from_evidence(maxima)])
