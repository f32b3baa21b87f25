"""The ``rul train`` and ``rul predict`` commands as functions."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

from faultsift.checks import check_integer, check_positive
from faultsift.files import PathLike, check_outputs
from faultsift.io.inputs import (
    DataInput,
    DataOptions,
    list_input_files,
    open_input,
    parse_read_options,
)
from faultsift.parallel import use_jobs
from faultsift.prognostics.inputs import load_prediction_histories, load_training_histories
from faultsift.prognostics.model import RulModel
from faultsift.prognostics.model_file import load_rul_model, save_rul_model
from faultsift.prognostics.results import RulEstimate
from faultsift.prognostics.tables import HistoryOptions

type Keys = str | int | Iterable[str | int]


def train_rul(
    data: DataInput,
    *,
    time: str | int | None = None,
    horizon: float | None = None,
    failed: str | int | None = None,
    running: Keys = (),
    condition: Keys = (),
    exclude: Keys = (),
    out: PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    **options: Any,
) -> RulModel:
    """Train a model of remaining useful life (RUL), and validate it on held-out units.

    Parameters
    ----------
    data : path, DataFrame or list of Recording
        A table with a row for each unit and time, or a manifest with ``unit`` and ``time``.
        Each history starts when its unit was new and, by default, ends at its failure.
    time : str or int, optional
        The time column: a name or a 1-based number. The option ``unit`` likewise names the unit
        column. By default, columns with conventional names, or columns 1 and 2 without a header.
    horizon : float, optional
        The largest RUL to distinguish, in the unit of `time`; in hours for dates.
    failed : str or int, optional
        A column that is true in a row of each unit that failed.
    running : str, int or list of them
        Units that have not failed.
    condition : str, int or list of them
        Columns of continuous operating conditions, whose linear effect is removed. Discrete
        operating regimes are detected without it.
    exclude : str, int or list of them
        Columns to ignore.
    out : path, optional
        Output path of the model file.
    **options
        Read options, such as ``unit``, ``rate`` and ``channel``.

    Raises
    ------
    InputError
        If `data` cannot be read, or has fewer than 3 units that ran to failure.
    """
    from faultsift.prognostics.training import train_model

    horizon = None if horizon is None else check_positive("horizon", horizon)
    seed = check_integer("seed", seed, 0)
    opened = open_input(data, parse_read_options(cast(DataOptions, options)))
    check_outputs([out], list_input_files(data, opened))
    roles = HistoryOptions(
        options.get("unit"), time, failed, _to_list(running), _to_list(condition), _to_list(exclude)
    )
    with use_jobs(jobs):
        model = train_model(load_training_histories(opened, _get_name(data), roles), horizon, seed)
    if out is not None:
        save_rul_model(model, out)
    return model


def predict_rul(
    model: RulModel | PathLike,
    data: DataInput,
    *,
    time: str | int | None = None,
    jobs: int | None = None,
    **options: Any,
) -> list[RulEstimate]:
    """Return each unit's remaining useful life at its last time, in order of first appearance.

    `data` has the layout of the training data, with each history from when its unit was new.
    ``unit`` and `time` are needed only where those columns have other names than in training.

    Raises
    ------
    InputError
        If `data` cannot be read, or lacks a column that `model` reads.
    ModelFileError
        If `model` is not a valid RUL model file.
    """
    model = model if isinstance(model, RulModel) else load_rul_model(model)
    opened = open_input(data, parse_read_options(cast(DataOptions, options)))
    roles = HistoryOptions(options.get("unit"), time)
    with use_jobs(jobs):
        histories = load_prediction_histories(opened, _get_name(data), model, roles)
    return model.predict_histories(histories)


def _to_list(keys: Keys) -> list[str | int]:
    return list(keys) if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys]


def _get_name(data: DataInput) -> Path:
    return Path(data if isinstance(data, str | os.PathLike) else "the data")
