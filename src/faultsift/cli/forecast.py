"""``faultsift forecast``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from faultsift.cli.options import AsJson, Jobs, Report, Seed, add_read_options
from faultsift.cli.output import print_json, print_table, print_text, show_progress_bars
from faultsift.errors import InputError

if TYPE_CHECKING:
    from faultsift.forecasting.result import Forecast

#: A longer forecast is printed at this many evenly spaced steps.
_MAX_PRINTED_ROWS = 25
_READ_OPTIONS = ("time_column", "time_unit", "encoding")


@add_read_options(only=_READ_OPTIONS)
def command(
    context: Context,
    table: Annotated[Path, Argument(help="A table with one row for each step in time.")],
    column: Annotated[
        str | None, Option(help="The reading: a name, a 1-based number or 'last'.")
    ] = None,
    steps: Annotated[int, Option(help="Number of rows to forecast.")] = 10,
    limit: Annotated[float | None, Option(help="Report when the reading reaches this.")] = None,
    direction: Annotated[
        str | None,
        Option(
            help="Alarm side of the limit: above or below. Default: opposite to the first readings."
        ),
    ] = None,
    level: Annotated[float, Option(help="Nominal coverage of the interval.")] = 0.9,
    where: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=VALUE", help="Use only these rows, such as one machine's."),
    ] = None,
    budget: Annotated[int, Option(help="Candidates that the genetic algorithm evaluates.")] = 100,
    report: Report = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    as_json: AsJson = False,
) -> None:
    """Forecast a reading, with an interval and the time until it reaches a limit."""
    from faultsift.workflow.forecast import forecast

    with show_progress_bars():
        result = forecast(
            table,
            column,
            steps,
            limit=limit,
            direction=direction,
            level=level,
            where=dict(map(_parse_condition, where or [])),
            report=report,
            budget=budget,
            seed=seed,
            jobs=jobs,
            **{name: context.params[name] for name in _READ_OPTIONS if context.params[name]},
        )
    if as_json:
        print_json(result.to_dict())
    else:
        _print_forecast(result)


def _parse_condition(text: str) -> tuple[str, str]:
    column, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--where takes COLUMN=VALUE, such as engine=7; got {text!r}.")
    return column, value


def _print_forecast(result: Forecast) -> None:
    from faultsift.forecasting.result import format_reading

    n_steps = len(result.forecast)
    printed_steps = sorted({1, *range(n_steps, 0, -n_steps // _MAX_PRINTED_ROWS)})
    paths = result.forecast, result.lower, result.upper
    print_table(
        ["step", "forecast", "lower", "upper"],
        ([step, *(format_reading(path[step - 1]) for path in paths)] for step in printed_steps),
    )
    if result.backtest:
        _print_backtest(result)
    print_text(result.headline())
    for warning in result.warnings:
        print_text(f"Warning: {warning}")


def _print_backtest(result: Forecast) -> None:
    print_table(
        ["method", "RMSE", "RMSRE", "settings"],
        (
            [
                score.method + " (used)" * (score.method == result.winner),
                score.rmse,
                score.rmsre,
                ", ".join(f"{name} {value:.3g}" for name, value in score.settings.items()),
            ]
            for score in result.backtest
        ),
        title=f"Backtest: {len(result.origins)} forecasts up to step {result.tested_steps}, "
        f"within the last {len(result.history)} readings",
    )
