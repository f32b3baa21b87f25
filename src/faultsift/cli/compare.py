"""``faultsift compare``."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import faultsift
from faultsift.cli import options as o
from faultsift.cli.output import print_json, print_list, print_table, print_text, show_progress_bars
from faultsift.cli.results import format_interval

if TYPE_CHECKING:
    from faultsift.training.comparison_result import RecipeResult

_HEADER = ("Recipe", "Balanced accuracy", "95% interval", "Macro F1", "Seconds", "Against the best")


@o.add_read_options()
def command(
    context: Context,
    data: o.Data,
    extra_recipes: Annotated[list[str] | None, Argument(hidden=True, metavar="")] = None,
    recipes: Annotated[
        list[str] | None,
        Option(
            help="Recipes, or baselines such as forest or valve-leak/pso. Default: all applicable."
        ),
    ] = None,
    baselines: Annotated[
        bool | None,
        Option(help="Add the baselines that each recipe lists. Default: unless --sweep is given."),
    ] = None,
    budget: Annotated[int, Option(min=1, help="Evaluations for every optimiser.")] = 200,
    sweep: Annotated[
        list[str] | None,
        Option(metavar="KEY=A,B,C", help="Score each value of a recipe key. Repeat it for a grid."),
    ] = None,
    repeats: Annotated[int, Option(min=1, help="Cross-validations, each with its own seed.")] = 1,
    per: Annotated[
        list[str] | None,
        Option(
            metavar="CONDITION",
            help="Train and score separately for each value of this column. Repeatable.",
        ),
    ] = None,
    report: o.Report = None,
    changes: o.Changes = None,
    healthy: o.Healthy = None,
    hold_out: o.HoldOut = None,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    as_json: o.AsJson = False,
) -> None:
    """Compare recipes and their baselines on the same folds and budget."""
    arguments = [*(recipes or ()), *(extra_recipes or ())]
    names = [name.strip() for argument in arguments for name in argument.split(",") if name]
    with show_progress_bars():
        results = faultsift.compare(
            recipes=names, **o.get_forwarded_arguments(context, "extra_recipes", "recipes")
        )
    if as_json:
        print_json([result.to_dict() for result in results])
        return
    from faultsift.training.comparison_result import collect_warnings, group_by_conditions

    for conditions, ranking in group_by_conditions(results).items():
        title = f"Split: by {ranking[0].evaluation.split}"
        if repeats > 1:
            title += f"; mean ± standard deviation of {repeats} repeats"
        print_text(f"{conditions}. {title}\n" if conditions else f"{title}\n")
        print_table(_HEADER, map(_format_row, ranking))
    print_list("Warnings", collect_warnings(results))


def _format_row(result: RecipeResult) -> tuple[str | None, ...]:
    average = result.average_repeats()
    return (
        result.recipe,
        f"{result.mean:.3f}" + ("" if result.std is None else f" ± {result.std:.3f}"),
        format_interval(average.interval),
        f"{average.macro_f1:.3f}",
        f"{result.seconds:.1f}",
        result.edge,
    )
