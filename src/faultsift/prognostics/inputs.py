"""Histories from either kind of input: a table, or recordings."""

from dataclasses import replace
from pathlib import Path

from faultsift.errors import InputError
from faultsift.io.inputs import OpenedInput
from faultsift.prognostics.histories import SPEED_COLUMN, HistorySet
from faultsift.prognostics.model import RulModel
from faultsift.prognostics.tables import (
    HistoryOptions,
    read_prediction_histories,
    read_training_histories,
)
from faultsift.text import format_list


def load_training_histories(data: OpenedInput, name: Path, options: HistoryOptions) -> HistorySet:
    """Return the training histories in `data`. `name` identifies recordings in messages."""
    if not isinstance(data, list):
        return read_training_histories(data, "table", options)
    from faultsift.prognostics.recordings import compute_indicator_table

    table, metadata_columns, acquisitions = compute_indicator_table(data, name)
    conditions = [table.find_column(key) for key in options.conditions]
    if SPEED_COLUMN in table.frame and table.frame[SPEED_COLUMN].nunique() > 1:
        conditions += [SPEED_COLUMN] * bool(table.frame[SPEED_COLUMN].notna().all())
    unused = [
        column
        for column in (*metadata_columns, SPEED_COLUMN)
        if column in table.frame and column not in conditions
    ]
    options = replace(
        options, unit="unit", conditions=conditions, exclude=[*options.exclude, *unused]
    )
    return replace(read_training_histories(table, "recordings", options), acquisitions=acquisitions)


def load_prediction_histories(
    data: OpenedInput, name: Path, model: RulModel, options: HistoryOptions
) -> HistorySet:
    """Return the histories in `data`, with the columns that `model` reads."""
    if isinstance(data, list) != (model.data_kind == "recordings"):
        expected = (
            "a table of sensor columns" if isinstance(data, list) else "a manifest of recordings"
        )
        raise InputError(f"{name}: the model was trained on {expected}. Give data of that kind.")
    if not isinstance(data, list):
        return read_prediction_histories(data, model, options)
    from faultsift.prognostics.recordings import compute_indicator_table

    table, _, acquisitions = compute_indicator_table(data, name)
    if unknown := sorted(set(acquisitions) - set(model.acquisitions)):
        raise InputError(
            f"{name}: recordings have {format_list(unknown)}, but the model was trained with "
            f"{format_list(model.acquisitions)}. Give the same physical unit and sampling rate."
        )
    return read_prediction_histories(table, model, replace(options, unit="unit"))
