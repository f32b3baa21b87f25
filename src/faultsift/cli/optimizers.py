"""``faultsift optimizers``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from faultsift.cli.options import AsJson, Seed
from faultsift.cli.output import print_json, print_table, print_text, show_progress_bars

if TYPE_CHECKING:
    from faultsift.optimize.comparison import OptimizerComparison


def command(
    protocol: Annotated[
        str, Option(help="quick, or a paper's full protocol (minutes): valve or grinder.")
    ] = "quick",
    functions: Annotated[
        str | None, Option(help="Function names or paper identifiers, such as sphere,f5,F3.")
    ] = None,
    methods: Annotated[
        str | None, Option(help="Such as iho,pso,de. Random search is always added.")
    ] = None,
    runs: Annotated[int | None, Option(help="Runs of each method on each function.")] = None,
    budget: Annotated[int | None, Option(help="Evaluations per run.")] = None,
    population: Annotated[int | None, Option(help="Population size.")] = None,
    dimensions: Annotated[int | None, Option(help="Default: 30.")] = None,
    plot: Annotated[
        Path | None, Option(help="Draw convergence curves in this .png, .svg or .pdf file.")
    ] = None,
    seed: Seed = 0,
    jobs: Annotated[int, Option(min=1, help="Threads. These searches gain little from more.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Compare the optimisers on test functions, plain and shifted, at equal budgets."""
    from faultsift.workflow.optimizers import compare_optimizers

    if plot:
        from faultsift.report.optimizer_plots import check_plot_path, save_convergence

        check_plot_path(plot)
    with show_progress_bars():
        comparison = compare_optimizers(
            protocol,
            functions=_split_names(functions),
            methods=_split_names(methods),
            runs=runs,
            budget=budget,
            population=population,
            dimensions=dimensions,
            seed=seed,
            jobs=jobs,
        )
    if as_json:
        print_json(comparison.rows())
    else:
        _print_results(comparison)
        _print_summaries(comparison)
    if plot:
        save_convergence(comparison, plot)


def _split_names(names: str | None) -> list[str] | None:
    return None if names is None else [name.strip() for name in names.split(",")]


def _print_results(comparison: OptimizerComparison) -> None:
    from faultsift.optimize.comparison import SIGNIFICANCE_LEVEL, SOLVED_TOLERANCE, MethodResult
    from faultsift.optimize.functions import PROBLEMS

    def format_cells(result: MethodResult) -> list[object]:
        tie_marker = "=" if (result.p_differs_from_leader or 1) >= SIGNIFICANCE_LEVEL else ""
        baseline_marker = "?" if (result.p_beats_random or 0) >= SIGNIFICANCE_LEVEL else ""
        return [result.mean, result.std, f"{result.rank:g} {tie_marker}{baseline_marker}"]

    protocol = comparison.protocol
    for function in protocol.functions:
        results = [result for result in comparison.outcomes if result.function == function]
        rows: dict[str, list[object]] = {}
        for result in sorted(results, key=lambda result: (result.shifted, result.rank)):
            rows.setdefault(result.method, [result.method]).extend(format_cells(result))
        shifted_columns = ["shifted mean", "std", "rank"] if results[-1].shifted else []
        title = f"{function} ({', '.join(PROBLEMS[function].paper_ids)})"
        print_table(["method", "mean", "std", "rank", *shifted_columns], rows.values(), title=title)
    print_text(
        f"Runs: {protocol.runs}; evaluations per run: {protocol.budget}; "
        f"population size: {protocol.population}."
    )
    print_text(f"Errors below {SOLVED_TOLERANCE:g} count as solved, and tie.")
    print_text("= not significantly different from the best; ? no significant gain over random")
    print_text(f"(rank-sum tests at {SIGNIFICANCE_LEVEL:.0%}, Holm-corrected per function).\n")


def _print_summaries(comparison: OptimizerComparison) -> None:
    if not comparison.standings:
        return
    n_shifted = len({result.function for result in comparison.outcomes if result.shifted})
    print_table(
        ["method", "rank shifted", "rank plain", "error when shifted", "beats random"],
        (
            [
                summary.method,
                f"{summary.shifted_rank:.1f}",
                f"{summary.plain_rank:.1f}",
                f"x {summary.error_growth:.2g}",
                f"{summary.beats_random} of {n_shifted}",
            ]
            for summary in comparison.standings
        ),
        title="Mean ranks, and the effect of shifting the optimum from the origin",
    )
    if biased_methods := [
        summary.method for summary in comparison.standings if summary.needs_origin
    ]:
        print_text(f"Origin bias: {', '.join(biased_methods)}.")
        print_text("Their errors grow by a factor of 1000 or more when the optimum is shifted.")
    print_text("Choose by the shifted ranks: a real problem's optimum is seldom at the origin.")
