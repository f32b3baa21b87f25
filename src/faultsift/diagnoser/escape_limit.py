"""The threshold that a healthy label must exceed for a requested maximum escape rate."""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from faultsift.data import Floats, Indices
from faultsift.diagnoser.checks import Check, CheckInput
from faultsift.diagnoser.predictions import Violation
from faultsift.evaluation.aggregation import compute_group_medians

#: The probability that the escape rate of the threshold is within the requested one.
CONFIDENCE = 0.95
#: The number of highest scores from which the tail of too few scores is extrapolated.
_TAIL_COUNT = 10


class EscapeLimit(Check):
    """Requires a healthy label to score higher than nearly all held-out faulty cases did."""

    kind = "escape-limit"
    index_axes: ClassVar = {"healthy": "classes"}
    healthy: int
    max_escape_rate: float
    #: Compared with `Predictions.get_health_scores`.
    threshold: float

    def find_violations(self, inputs: CheckInput) -> Iterator[Violation]:
        predictions = inputs.predictions
        is_low = predictions.get_health_scores(self.healthy) <= self.threshold
        sentence = (
            f"The nearest class is {inputs.classes[self.healthy]}, but not clearly enough for an "
            f"escape rate of at most {self.max_escape_rate * 100:g}%."
        )
        mask = is_low & (predictions.labels == self.healthy)
        yield Violation("escape-limit", mask, lambda _: sentence)


def fit_escape_limit(
    scores: Floats, is_faulty: np.ndarray, units: Indices, healthy: int, max_escape_rate: float
) -> EscapeLimit:
    """Fit to the health `scores` of held-out cases. `units` is negative where it is unknown."""
    samples = [scores[is_faulty]]
    if units.min() >= 0:  # The cases of a unit are not independent.
        groups = np.unique(units[is_faulty], return_inverse=True)[1]
        samples.append(compute_group_medians(samples[0], groups))
    threshold = max(_compute_upper_bound(sample, max_escape_rate) for sample in samples)
    if not is_faulty.all():  # An extrapolation alone never rejects most healthy cases.
        threshold = min(threshold, max(samples[0].max(), np.median(scores[~is_faulty])))
    return EscapeLimit(healthy=healthy, max_escape_rate=max_escape_rate, threshold=float(threshold))


def get_required_count(max_escape_rate: float) -> int:
    """Return the number of independent faulty cases that can demonstrate `max_escape_rate`.

    >>> get_required_count(0.02)
    149
    """
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-max_escape_rate))


def _compute_upper_bound(scores: Floats, rate: float) -> float:
    """Return a value that a new score exceeds with a probability of at most `rate`.

    It is the distribution-free tolerance limit of Wilks. With too few `scores` for that, it is
    the maximum plus an exponential tail, fitted to the spacings of the highest scores.
    """
    from scipy.special import bdtr

    ranked, count = np.sort(scores)[::-1], len(scores)
    if count >= (required_count := get_required_count(rate)):
        is_bound = bdtr(np.arange(count), count, rate) <= 1 - CONFIDENCE
        return float(ranked[max(int(is_bound.sum()) - 1, 0)])
    tail_count = min(_TAIL_COUNT, count // 2)
    scale = float(np.mean(ranked[:tail_count] - ranked[tail_count])) if tail_count else 0.0
    return float(ranked[0]) + scale * math.log(required_count / count)
