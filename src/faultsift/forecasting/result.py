"""Result types of a forecast."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Direction = Literal["above", "below"]


@dataclass(frozen=True)
class BacktestScore:
    """The errors of one method in the rolling backtest."""

    #: ``last``, ``smoothing``, ``ar``, ``trend``, ``svr`` or ``ga-svr``.
    method: str
    #: Over all origins and steps, in the reading's unit.
    rmse: float
    #: Root mean square relative error. ``None`` if the series is not bounded away from zero.
    rmsre: float | None
    #: Hyperparameters of the final fit, such as the lag count.
    settings: dict[str, float]
    #: For each of `Forecast.origins`, the forecasts 1 and `Forecast.tested_steps` steps ahead.
    nearest: tuple[float, ...] = field(repr=False)
    farthest: tuple[float, ...] = field(repr=False)


@dataclass(frozen=True)
class Crossing:
    """Steps until a limit is reached: 0 if it already is, ``None`` if not within the horizon."""

    limit: float
    direction: Direction
    #: The step at which the point forecast reaches `limit`.
    step: int | None
    #: The steps at which the nearer and the farther bound of the interval reach `limit`.
    earliest: int | None
    latest: int | None


@dataclass(frozen=True)
class Forecast:
    """Predicted values of a series. ``forecast[0]`` is one step after ``history[-1]``."""

    column: str
    #: The readings that were used, oldest first. ``None`` marks a missing value.
    history: tuple[float | None, ...] = field(repr=False)
    forecast: tuple[float, ...]
    lower: tuple[float, ...]
    upper: tuple[float, ...]
    #: Nominal coverage of the prediction interval.
    level: float
    #: The method that made `forecast`: the best of `backtest` by `metric`.
    winner: str
    metric: Literal["rmse", "rmsre"]
    #: Sorted by `metric`, lowest error first. Empty if the history is too short for a backtest.
    backtest: tuple[BacktestScore, ...] = field(repr=False)
    #: For each forecast of the backtest, the index in `history` of its last input.
    origins: tuple[int, ...] = field(repr=False)
    #: The horizon of the backtest. Intervals for later steps are extrapolated.
    tested_steps: int
    crossing: Crossing | None = None
    #: The length of a step, where the table has times.
    step_seconds: float | None = None
    warnings: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON values, without the backtest forecasts."""
        document = asdict(self)
        del document["origins"]
        for score in document["backtest"]:
            del score["nearest"], score["farthest"]
        return {
            key: list(value) if type(value) is tuple else value for key, value in document.items()
        }

    def headline(self) -> str:
        """Return a short summary of the last forecast step and of the limit crossing."""
        n_steps = len(self.forecast)
        last = (
            format_reading(self.forecast[-1]),
            format_reading(self.lower[-1]),
            format_reading(self.upper[-1]),
        )
        text = (
            f"{self.column} is forecast at {last[0]} in {self._format_horizon(n_steps)} "
            f"({self.level * 100:g}% interval: {last[1]} to {last[2]})."
        )
        if not (crossing := self.crossing):
            return text
        condition = f"{crossing.direction} {crossing.limit:g}"
        if crossing.step == 0:
            return f"{text} The last reading is already at or {condition}."
        if crossing.earliest is None:
            return f"{text} Neither the forecast nor its interval goes {condition} by then."
        if crossing.step is None:
            return (
                f"{text} The forecast does not go {condition} by then, but its interval does in "
                f"{self._format_horizon(crossing.earliest)}."
            )
        return (
            f"{text} It goes {condition} in {self._format_horizon(crossing.step)}; by the "
            f"interval, between step {crossing.earliest} and "
            f"{crossing.latest or f'later than {n_steps}'}."
        )

    def _format_horizon(self, n_steps: int) -> str:
        steps = f"{n_steps} step{'s' * (n_steps != 1)}"
        if self.step_seconds is None:
            return steps
        seconds = n_steps * self.step_seconds
        units = ((86_400, "days"), (3600, "h"), (60, "min"))
        size, unit = next((entry for entry in units if seconds >= 2 * entry[0]), (1, "s"))
        return f"{steps}, or {seconds / size:.4g} {unit}"


def format_reading(value: float) -> str:
    """Format `value` with six significant digits, to resolve small changes of a large reading."""
    return f"{value:.6g}"
