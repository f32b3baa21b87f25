"""The ``features`` command: export the feature table for use in other tools."""

from typing import Unpack

import pandas as pd

from faultsift.checks import check_integer
from faultsift.csv_output import write_frame
from faultsift.features.tabular.column_selection import WINDOW_START_COLUMN
from faultsift.files import PathLike, check_outputs
from faultsift.io.inputs import (
    DataInput,
    DataOptions,
    list_input_files,
    open_input,
    parse_read_options,
)
from faultsift.parallel import use_cluster, use_jobs
from faultsift.recipes import Changes, Recipe, RecipeLike, load_recipe
from faultsift.training.preparation import prepare_dataset


def extract_features(
    data: DataInput,
    recipe: RecipeLike = "auto",
    *,
    out: PathLike | None = None,
    changes: Changes = (),
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    **options: Unpack[DataOptions],
) -> pd.DataFrame:
    """Return one row per window: its recording, label, unit and start time, then its features.

    Labels are optional. `out` is the path of a CSV file. In the frame's ``attrs``, ``features``
    lists the feature columns, ``notes`` any skipped steps or shortened windows, and ``warnings``
    any warnings. The other parameters are those of `train`.
    """
    seed = check_integer("seed", seed, 0, 2**31 - 1)
    read_options, loaded_recipe = parse_read_options(options), load_recipe(recipe, changes)
    opened = open_input(data, read_options)
    recipe_paths = [] if isinstance(recipe, Recipe) else [recipe]
    check_outputs([out], [*list_input_files(data, opened), *recipe_paths])
    with use_jobs(jobs), use_cluster(cluster):
        dataset = prepare_dataset(
            data, opened, read_options, loaded_recipe, seed=seed, training=False
        )
    table, items = dataset.table, dataset.items
    metadata = {
        "recording": [dataset.names[item] for item in items],
        "label": [table.classes[label] or None for label in table.labels],
        "unit": [dataset.units[item] for item in items],
        WINDOW_START_COLUMN: [None] if table.tabular else table.starts.round(9).tolist(),
    }
    known_metadata = {
        name: cells for name, cells in metadata.items() if any(cell is not None for cell in cells)
    }
    frame = pd.concat(
        [pd.DataFrame(known_metadata), pd.DataFrame(table.values, columns=table.names)], axis=1
    )
    frame.attrs = {
        "features": list(table.names),
        "warnings": dataset.warnings,
        "notes": dataset.notes,
    }
    if out is not None:
        write_frame(out, frame)
    return frame
