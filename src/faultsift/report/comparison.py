"""The comparison report, for recipes that were cross-validated on the same folds."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

from faultsift.report.comparison_plots import (
    MAX_SERIES,
    plot_conditions,
    plot_repeats,
    plot_sweep,
    plot_tuning_curves,
)
from faultsift.report.document import Report, has_simulated_paths, render_report
from faultsift.report.figures import FULL_WIDTH, RenderedFigure, render_figure
from faultsift.report.score_plots import plot_macro_scores, plot_standings
from faultsift.training.comparison_result import (
    RecipeResult,
    collect_warnings,
    group_by_conditions,
    group_sweep_series,
    list_swept_keys,
)

_MAX_PLOTTED_RECIPES = 40
#: The rankings of further condition values have a table, but no figures.
_MAX_PLOTTED_RANKINGS = 12


def render_comparison_report(results: Sequence[RecipeResult]) -> Report:
    """Render the report for `results`, which are sorted best first within equal conditions."""
    rankings = group_by_conditions(results)
    return render_report(
        "comparison.html",
        "Comparison report",
        rankings=rankings,
        recipe_names=list(dict.fromkeys(result.recipe for result in results)),
        repeats=len(results[0].evaluations),
        simulated=has_simulated_paths(results[0].evaluation.cases.name),
        warnings=collect_warnings(results),
        condition_figure=_render_conditions(results) if results[0].conditions else None,
        abbreviate=_make_abbreviator(results),
        sweep_figures=[_render_sweep(results, key) for key in list_swept_keys(results)],
        figures={
            name: list(_render_ranking(ranking))
            for name, ranking in islice(rankings.items(), _MAX_PLOTTED_RANKINGS)
        },
    )


def _make_abbreviator(results: Sequence[RecipeResult]) -> Callable[[str], str]:
    """Return a function that shortens the names of `results` to what distinguishes them.

    It removes a base recipe that all share, and keeps the last part of each swept key if unique.
    """
    short_keys = {key: key.rpartition(".")[2] for key in list_swept_keys(results)}
    counts = Counter(short_keys.values())
    base = re.escape(re.split(r"/| \[", results[0].recipe)[0])
    pattern = re.compile(rf"^{base}(?:(?:/|, )(.+)| \[(.+)\])?$")
    has_common_base = all(pattern.match(result.recipe) for result in results)

    def abbreviate(name: str) -> str:
        for key, short_key in short_keys.items():
            if counts[short_key] == 1:
                name = name.replace(f"{key}=", f"{short_key}=")
        return (has_common_base and pattern.sub(r"\1\2", name)) or name

    return abbreviate


def _render_sweep(results: Sequence[RecipeResult], key: str) -> RenderedFigure:
    abbreviate = _make_abbreviator(results)
    return _render_lines(
        f"Score by {key}",
        partial(plot_sweep, key=key),
        {abbreviate(name): items for name, items in group_sweep_series(results, key).items()},
        "The bars are 95% intervals. The values are evenly spaced.",
    )


def _render_conditions(results: Sequence[RecipeResult]) -> RenderedFigure:
    abbreviate = _make_abbreviator(results)
    series: dict[str, list[RecipeResult]] = {}
    for result in results:
        series.setdefault(abbreviate(result.recipe), []).append(result)
    return _render_lines(
        "Score and interval", plot_conditions, series, "The bars are 95% intervals."
    )


def _render_ranking(results: Sequence[RecipeResult]) -> Iterator[RenderedFigure]:
    abbreviate = _make_abbreviator(results)
    ranked = {
        f"{rank}. {abbreviate(result.recipe)}": result for rank, result in enumerate(results, 1)
    }
    evaluations = {
        name: result.average_repeats()
        for name, result in islice(ranked.items(), _MAX_PLOTTED_RECIPES)
    }
    plots = {"Score and interval": plot_standings, "Precision, recall and F1": plot_macro_scores}
    for title, plot in plots.items():
        yield render_figure(
            title, partial(plot, evaluations=evaluations), height=1.2 + 0.26 * len(evaluations)
        )
    if len(results[0].evaluations) > 1:
        caption = "Within a repeat, every recipe has the same folds."
        yield _render_lines("Score in each repeat", plot_repeats, ranked, caption)
    if curves := {name: item.convergence for name, item in ranked.items() if item.convergence}:
        caption = (
            "The best error so far, averaged over the folds. It is optimistically biased. "
            "For svr-per-class it is a mean squared error, and otherwise an error rate."
        )
        yield _render_lines("Tuning curves", plot_tuning_curves, curves, caption)


def _render_lines(title: str, plot: Any, series: Mapping[str, Any], caption: str) -> RenderedFigure:
    """Render ``plot(axes, series)`` for the first `MAX_SERIES` entries of `series`."""
    plotted = dict(islice(series.items(), MAX_SERIES))
    if len(plotted) < len(series):
        caption += f" It shows the first {len(plotted)} of {len(series)} lines."
    return render_figure(
        title,
        lambda axes: plot(axes, plotted),
        caption=caption,
        width=FULL_WIDTH,
        height=3.1 + 0.08 * len(plotted),
    )
