"""Result types of RUL training and prediction."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from faultsift.prognostics.histories import TimeUnit
from faultsift.settings import Settings


class RulEvaluation(Settings):
    """Scores over all rows of held-out failed units, with equal weight for each unit."""

    rmse: float
    mae: float
    #: The fraction of true values within the 90% interval, and its mean width.
    coverage: float
    interval_width: float
    #: The RMSE of the mean residual life, which uses the age alone.
    baseline_rmse: float
    #: Whether the error is below the baseline's by a one-sided paired t-test over units, at 5%.
    beats_baseline: bool
    #: The RMSE of every candidate method.
    method_rmse: dict[str, float]
    n_folds: int
    n_failed_units: int
    n_running_units: int


@dataclass(frozen=True)
class RulEstimate:
    """The remaining useful life of one unit at its last time, with a 90% interval."""

    unit: str
    #: A number, or a date as text.
    time: float | str
    rul: float
    lower: float
    upper: float
    #: ``uncertain`` if the history is outside what the model was validated on; see `reason`.
    status: Literal["ok", "uncertain"]
    reason: str
    #: ``"hours"`` if the times are dates. Otherwise the values are in the unit of `time`.
    time_unit: TimeUnit
    #: A value equal to the horizon means "at least".
    horizon: float | None

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON values."""
        return asdict(self)

    def format_duration(self, duration: float) -> str:
        """Format `rul`, `lower` or `upper`, with "at least" at the horizon."""
        number = f"{duration:.0f}" if duration >= 100 else f"{duration:.3g}"
        return "at least " * (duration == self.horizon) + number + " h" * bool(self.time_unit)

    def describe(self) -> str:
        """Return the estimate, its interval and any `reason` as one line."""
        rul, lower, upper = map(self.format_duration, (self.rul, self.lower, self.upper))
        return (
            f"Remaining useful life {rul} (90% interval: {lower} to {upper}). {self.reason}".strip()
        )
