"""``faultsift rul train`` and ``faultsift rul predict``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

from faultsift.cli.options import (
    AsJson,
    Jobs,
    Seed,
    add_read_options,
    get_forwarded_arguments,
)
from faultsift.cli.output import (
    print_json,
    print_list,
    print_table,
    print_text,
    show_progress_bars,
)

command = Typer(
    no_args_is_help=True,
    help="Estimate remaining useful life from histories. Each subcommand takes --json.",
)

Histories = Annotated[
    str, Argument(help="A table with a row for each unit and time, or a manifest of recordings.")
]
Time = Annotated[str | None, Option(help="The time column: a name or a 1-based number.")]


@command.command("train")
@add_read_options(exclude=("label", "labels"))
def run_training(
    context: Context,
    data: Histories,
    out: Annotated[Path | None, Option(help="Output path of the model file.")] = None,
    time: Time = None,
    horizon: Annotated[
        float | None, Option(help="Largest remaining life to distinguish; in hours for dates.")
    ] = None,
    failed: Annotated[
        str | None, Option(help="A column that is true in a row of each unit that failed.")
    ] = None,
    running: Annotated[
        list[str] | None, Option(metavar="UNIT", help="A unit that has not failed. Repeatable.")
    ] = None,
    condition: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A continuous operating condition. Repeatable."),
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column to ignore. Repeatable.")
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    as_json: AsJson = False,
) -> None:
    """Train on run-to-failure histories, and validate on held-out units."""
    from faultsift.text import format_list
    from faultsift.workflow.rul import train_rul

    with show_progress_bars():
        model = train_rul(**get_forwarded_arguments(context))
    if as_json:
        print_json(model.to_dict())
        return
    scores, suffix = model.evaluation, " (hours)" * bool(model.time_unit)
    print_text(
        f"{scores.n_failed_units} failed and {scores.n_running_units} running units; unit column "
        f"{model.unit_column!r}, time column {model.time_column!r}."
    )
    if model.regime_columns:
        print_text(
            f"{model.regime_count} operating regimes, by column "
            f"{format_list(model.regime_columns)}."
        )
    print_table(
        ["method", f"RMSE{suffix}"],
        (
            [name + " (used)" * (name == model.method), rmse]
            for name, rmse in scores.method_rmse.items()
        ),
        title=f"\nErrors on held-out units, in {scores.n_folds} folds:",
    )
    print_text(
        f"The 90% intervals cover {scores.coverage:.0%} of held-out values, and their mean width "
        f"is {scores.interval_width:.4g}{suffix}.\n"
    )
    print_list("Warnings", model.warnings)
    print_text(f"Saved {out}." if out else "The model was not saved. Give --out to save it.")


@command.command("predict")
@add_read_options(exclude=("label", "labels"))
def run_prediction(
    context: Context,
    model: Annotated[str, Argument(help="A model file from 'faultsift rul train'.")],
    data: Histories,
    time: Time = None,
    jobs: Jobs = None,
    as_json: AsJson = False,
) -> None:
    """Estimate each unit's remaining useful life at its last time, with a 90% interval."""
    from faultsift.workflow.rul import predict_rul

    with show_progress_bars():
        estimates = predict_rul(**get_forwarded_arguments(context))
    if as_json:
        print_json([estimate.to_dict() for estimate in estimates])
        return
    print_table(
        ["unit", "time", "remaining life", "lower", "upper", "status", "reason"],
        (
            [
                estimate.unit,
                str(estimate.time),
                *map(estimate.format_duration, (estimate.rul, estimate.lower, estimate.upper)),
                estimate.status,
                estimate.reason,
            ]
            for estimate in estimates
        ),
    )
