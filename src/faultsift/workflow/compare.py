"""The ``compare`` command: recipes and their baselines, on the same folds and budget."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Unpack

from numpy.typing import ArrayLike

from faultsift.checks import check_integer
from faultsift.errors import RecipeError
from faultsift.files import PathLike, check_outputs
from faultsift.io.arrays import convert_array_input
from faultsift.io.inputs import (
    DataInput,
    DataOptions,
    list_input_files,
    parse_read_options,
)
from faultsift.parallel import use_cluster, use_jobs
from faultsift.recipes import Changes, RecipeLike
from faultsift.training.baselines import (
    DEFAULT_BASE_RECIPE,
    Baseline,
    expand_baselines,
    to_entry_list,
)
from faultsift.training.comparison import Protocol, compare_recipes
from faultsift.training.comparison_result import RecipeResult
from faultsift.training.preparation import open_training_input, prepare_dataset
from faultsift.training.sweep import Sweep, expand_sweep

_MAX_REPEATS = 1000
_DEFAULT_RECORDING_RECIPES = ("auto", "classic", "valve-leak", "angle-grinder", "check-valve")
_DEFAULT_TABLE_RECIPES = ("auto", "classic", "flow-meter")


def compare(
    data: DataInput,
    recipes: Iterable[RecipeLike | Baseline] | RecipeLike | Baseline | None = None,
    *,
    baselines: bool | Iterable[Baseline] | None = None,
    budget: int = 200,
    sweep: Sweep | None = None,
    repeats: int = 1,
    per: str | Iterable[str] | None = None,
    report: PathLike | None = None,
    changes: Changes = (),
    healthy: str | None = None,
    hold_out: str | None = None,
    groups: ArrayLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    **options: Unpack[DataOptions],
) -> list[RecipeResult]:
    """Cross-validate several recipes on the same folds, and return the results best first.

    Parameters
    ----------
    recipes : list of str, path, Recipe or scikit-learn classifier, optional
        Recipes, or baselines such as ``forest``, ``valve-leak/pso`` or ``RidgeClassifier()``. A
        baseline without a recipe reads the features of ``classic``. The default is every built-in
        recipe for this type of data, with the baselines of ``classic``; with `sweep`, it is the
        first of those recipes that has the swept keys.
    baselines : bool, or list of str or scikit-learn classifier
        Whether to add the baselines that each recipe lists, or the baselines to add instead.
        By default, they are added unless there is a `sweep`.
    budget : int
        The number of objective evaluations for every optimiser in each fold.
    sweep : mapping or list of str, optional
        The values of recipe keys, as in ``{"model.degree": [2, 3]}`` or ``["model.degree=2,3"]``.
        Each recipe gives one result for each combination of values.
    repeats : int
        The number of cross-validations, with the seeds `seed`, ``seed + 1`` and so on for the
        folds and the models. Results are ranked by their mean.
    per : str or list of str, optional
        Conditions, such as a manifest's ``load`` column. The data of each combination of their
        values is trained on, scored and ranked separately.
    changes : mapping or list of str
        Applied to every recipe. The other parameters are those of `train`.
    """
    seed, budget = check_integer("seed", seed, 0, 2**31 - 1), check_integer("budget", budget)
    repeats = check_integer("repeats", repeats, 1, _MAX_REPEATS)
    data, options = convert_array_input(data, groups, options)
    read_options = parse_read_options(options)
    changes = list(changes) if isinstance(changes, Iterator) else changes  # Read once per recipe.
    opened = open_training_input(data, read_options)
    requested = to_entry_list(recipes)
    is_table = not isinstance(opened, list)
    grid = expand_sweep(sweep, is_table=is_table)
    conditions = [str(name) for name in to_entry_list(per)]
    if not isinstance(opened, list):
        conditions = [opened.find_column(name) for name in conditions]
    baselines = not grid[0] if baselines is None else baselines
    baselines = baselines if isinstance(baselines, bool) else to_entry_list(baselines)
    recipe_paths = [entry for entry in requested if isinstance(entry, str | os.PathLike)]
    check_outputs([report], [*list_input_files(data, opened), *recipe_paths])
    defaults = _DEFAULT_TABLE_RECIPES if is_table else _DEFAULT_RECORDING_RECIPES
    if grid[0] and not requested:
        requested = [_find_sweepable_recipe(defaults, changes, grid)]
    candidate_groups = [
        expand_baselines(
            entry,
            changes,
            budget,
            baselines if requested or entry == DEFAULT_BASE_RECIPE else [],
            point,
        )
        for entry in requested or defaults
        for point in grid
    ]
    prepare = partial(
        prepare_dataset,
        data,
        opened,
        read_options,
        seed=seed,
        healthy=healthy,
        hold_out=hold_out,
        per=conditions,
    )
    protocol = Protocol(seed, hold_out, repeats, list(dict.fromkeys(conditions)))
    with use_jobs(jobs), use_cluster(cluster):
        results = compare_recipes(
            candidate_groups, prepare, protocol, skip_inapplicable=not requested
        )
    if report is not None:
        from faultsift.report.builders import build_comparison_report

        build_comparison_report(results).save(report)
    return results


def _find_sweepable_recipe(
    names: Sequence[str], changes: Changes, grid: Sequence[dict[str, Any]]
) -> str:
    """Return the first of the built-in recipes `names` that accepts every point of `grid`."""
    errors = {}
    for name in names:
        try:
            for point in grid:
                expand_baselines(name, changes, 1, [], point)
        except RecipeError as error:
            errors[name] = error
        else:
            return name
    raise RecipeError(
        f"--sweep {', '.join(grid[0])} fits no built-in recipe for this data. Name the recipe with "
        f"--recipes. {errors[DEFAULT_BASE_RECIPE]}"
    )
