"""Construction of a dataset from opened recordings or an opened table."""

import os
from collections.abc import Sequence
from dataclasses import replace

from faultsift.io import ReadOptions
from faultsift.io.inputs import DataInput, OpenedInput, get_input_warnings, open_input
from faultsift.io.logs import LOG_COLUMN, join_labelled_logs
from faultsift.recipes import Recipe
from faultsift.training.dataset import Dataset
from faultsift.training.from_recordings import build_recording_dataset
from faultsift.training.labels import LabelRequirements


def open_training_input(data: DataInput, options: ReadOptions) -> OpenedInput:
    """Do as `open_input`, but join files that have the column `options.label` into one table."""
    opened = open_input(data, options)
    is_path = isinstance(data, str | os.PathLike)
    # The option names a column of the manifest, if there is one.
    if not isinstance(opened, list) or opened.extra_paths or (is_path and not os.path.isdir(data)):  # type: ignore[arg-type]  # noqa: PTH112
        return opened
    return join_labelled_logs(opened, options, str(data) if is_path else "the logs") or opened


def prepare_dataset(
    data: DataInput,
    opened: OpenedInput,
    read_options: ReadOptions,
    recipe: Recipe,
    *,
    seed: int,
    healthy: str | None = None,
    hold_out: str | None = None,
    per: Sequence[str] = (),
    training: bool = True,
) -> Dataset:
    """Compute the recipe's features. Without `training`, every window is kept, labelled or not."""
    requirements = LabelRequirements(healthy, training and recipe.is_healthy_only, training)
    if isinstance(opened, list):
        data_name = str(data) if isinstance(data, str | os.PathLike) else "The list of recordings"
        dataset = build_recording_dataset(opened, recipe, requirements, seed, data_name)
        dataset.warnings[:0] = get_input_warnings(opened)
        return dataset
    from faultsift.training.from_table import build_table_dataset

    if LOG_COLUMN in opened.frame and not read_options.unit:
        read_options = replace(read_options, unit=LOG_COLUMN)
    conditions = [hold_out, *per] if hold_out else per
    return build_table_dataset(opened, read_options, recipe, requirements, seed, conditions)
