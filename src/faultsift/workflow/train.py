"""The ``train`` command: feature extraction, nested cross-validation and the final fit."""

import time
from typing import Unpack

from numpy.typing import ArrayLike

from faultsift.checks import check_integer, check_positive
from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.errors import InputError
from faultsift.files import PathLike, check_outputs
from faultsift.io.arrays import convert_array_input
from faultsift.io.inputs import (
    DataInput,
    DataOptions,
    list_input_files,
    parse_read_options,
)
from faultsift.parallel import use_cluster, use_jobs
from faultsift.recipes import Changes, Recipe, RecipeLike, load_recipe
from faultsift.training.fit import TrainingRun, fit_diagnoser
from faultsift.training.preparation import open_training_input, prepare_dataset


def train(
    data: DataInput,
    recipe: RecipeLike = "auto",
    *,
    out: PathLike | None = None,
    report: PathLike | None = None,
    changes: Changes = (),
    healthy: str | None = None,
    max_escape_rate: float | None = None,
    hold_out: str | None = None,
    time_limit: float | None = None,
    groups: ArrayLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    **options: Unpack[DataOptions],
) -> Diagnoser:
    """Cross-validate `recipe` on `data`, then fit it to all of `data`.

    Parameters
    ----------
    data : path, DataFrame, array or list of Recording
        A directory with a subdirectory per label, a manifest, or a table with one case per row.
        Logs with a ``label`` column may be a directory. An array has the shape (n_cases,
        n_channels, n_samples), and its classes are in ``labels``: see `make_recordings`.
    recipe : str, path or Recipe
        A built-in recipe or a TOML file.
    out, report : path, optional
        The paths of the model file and of the HTML report.
    changes : mapping or list of str
        Recipe settings to override, such as ``{"model.budget": 100}``.
    healthy : str, optional
        The class that means no fault. The evaluation then has escape and false-reject rates.
    max_escape_rate : float, optional
        The fraction of faulty cases that may pass, such as 0.02. It sets the threshold for passing
        from held-out faulty cases, and needs `healthy`.
    hold_out : str, optional
        A condition such as ``load``. Each of its values is held out in turn, instead of units.
    time_limit : float, optional
        The target duration in seconds. Searches stop early to meet it, so the result may then
        vary between runs. Reading, feature extraction and one fit per fold always complete.
    groups : array_like, optional
        The unit of each case of an array. Validation holds out whole units.
    seed : int
        The same seed gives the same model, for any value of `jobs`.
    jobs : int, optional
        The number of threads. The default is the number of cores.
    cluster : str, optional
        The address of a Dask scheduler whose workers compute the features and the folds.
    **options
        ``rate``, ``rpm``, ``channel`` and ``bearing`` where the files do not give them; a table's
        ``label`` and ``unit`` columns; the ``encoding`` of text files.

    Returns
    -------
    Diagnoser
        Its ``evaluation`` holds the scores, and its ``warnings`` the results of the data audit.
    """
    deadline = None
    if time_limit is not None:
        deadline = time.monotonic() + check_positive("time_limit", time_limit)
    if max_escape_rate is not None and not check_positive("max_escape_rate", max_escape_rate) < 1:
        raise InputError(
            f"max_escape_rate must be below 1, such as 0.02 for 2%, got {max_escape_rate}."
        )
    seed = check_integer("seed", seed, 0, 2**31 - 1)
    data, options = convert_array_input(data, groups, options)
    read_options, loaded_recipe = parse_read_options(options), load_recipe(recipe, changes)
    opened = open_training_input(data, read_options)
    recipe_paths = [] if isinstance(recipe, Recipe) else [recipe]
    check_outputs([out, report], [*list_input_files(data, opened), *recipe_paths])
    with use_jobs(jobs), use_cluster(cluster):
        dataset = prepare_dataset(
            data, opened, read_options, loaded_recipe, seed=seed, healthy=healthy, hold_out=hold_out
        )
        model = fit_diagnoser(
            dataset,
            loaded_recipe,
            seed=seed,
            hold_out=hold_out,
            deadline=deadline,
            max_escape_rate=max_escape_rate,
        )
        if out is not None:
            model.save(out)
        if report is not None:
            from faultsift.report.builders import build_training_report

            build_training_report(TrainingRun(model, loaded_recipe, dataset)).save(report)
    return model
