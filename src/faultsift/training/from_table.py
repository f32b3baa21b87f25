"""Construction of a dataset from a table of cases, a log of readings or an expert's matrix."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from faultsift.data import FeatureTable, Floats, Indices
from faultsift.errors import InputError
from faultsift.evaluation.splits import can_hold_out
from faultsift.features.tabular.column_selection import ColumnSelection, select_feature_columns
from faultsift.features.tabular.extractor import (
    ColumnSpec,
    TableFeatureExtractor,
    is_text_column,
    parse_numeric_column,
)
from faultsift.features.tabular.grouping import compute_label_agreement, find_group_columns
from faultsift.features.tabular.history import HISTORY_ROWS, is_history_informative
from faultsift.features.tabular.identifiers import UNIT_NAME_PATTERNS
from faultsift.features.tabular.row_order import is_serially_dependent, sort_rows_by_time
from faultsift.io import ReadOptions, Table, is_label_name, unify_labels
from faultsift.io.digests import compute_file_digest
from faultsift.io.names import natural_sort_key
from faultsift.recipes import Recipe
from faultsift.recipes.schema import Matrix
from faultsift.text import format_list, normalize_name
from faultsift.training.dataset import Dataset
from faultsift.training.labels import LabelRequirements, encode_labels, encode_units, merge_groups
from faultsift.tuning.learners import Auto

#: The value of ``--unit`` which states that no column groups the rows.
NO_UNIT = "none"
_MAX_ORDER_COLUMNS = 3


def build_table_dataset(
    source: Table,
    read_options: ReadOptions,
    recipe: Recipe,
    requirements: LabelRequirements,
    seed: int,
    condition_names: Sequence[str],
) -> Dataset:
    """Select the feature columns and encode them. `condition_names` are not features."""
    frame = source.frame
    warnings: list[str] = list(source.problems)
    label = _find_label_column(source, read_options, recipe, requirements, warnings)
    conditions = [source.find_column(name) for name in condition_names]
    labels = unify_labels(frame[label]) if label else [""] * len(frame)
    label_ids = np.where(np.array(labels) == "", -1, np.unique(labels, return_inverse=True)[1])
    is_supervised = label is not None and not requirements.healthy_only
    unit, selection = _select_columns(
        source, read_options, recipe, label, conditions, label_ids if is_supervised else None
    )
    columns, notes = selection.columns, selection.notes
    extractor = TableFeatureExtractor(
        columns=tuple(columns),
        width=frame.shape[1],
        has_header=source.has_header,
        label_column=label,
        unit_column=unit,
        degrees=recipe.matrix is not None,
    )
    values, problems = extractor.extract(source)
    if recipe.matrix:
        _check_matrix(source, values, problems, recipe)
        extractor = extractor.model_copy(update={"symptoms": recipe.symptoms})

    is_usable = np.array([bool(text) or not (label and requirements.training) for text in labels])
    if not is_usable.all():
        rows = format_list(np.flatnonzero(~is_usable) + 1)
        warnings.append(f"Excluded from training, having no label: data rows {rows}.")
    units = [text or None for text in unify_labels(frame[unit])] if unit else [None] * len(frame)
    order = sort_rows_by_time(source) if requirements.training else np.arange(len(frame))
    items = order[(is_usable & ~np.isnan(values).all(axis=1))[order]]
    if not len(items):
        raise InputError(f"{source.path} has no row with both a label and a value. Check the file.")
    has_times = source.time_column is not None or source.times is not None
    is_log = requirements.healthy_only or has_times
    duplicates = [] if is_log else _find_duplicate_rows(values, warnings)
    unit_ids = encode_units(units, duplicates, warnings)
    recordings = merge_groups(range(len(frame)), duplicates)
    has_unit_split = unit is not None and can_hold_out(unit_ids[items], label_ids[items] + 1)
    if is_supervised and requirements.training and not (is_log or has_unit_split or recipe.matrix):
        # Blocks of time cannot keep duplicates together, so a log has only the first of each.
        distinct = items[np.sort(np.unique(recordings[items], return_index=True)[1])]
        ordered = _find_time_order(source, values, label_ids, distinct, selection.order_columns)
        if ordered is not None:
            is_log, items = True, ordered
            notes.append("Neighbouring rows are correlated, so they were split in blocks of time.")
    if is_supervised and not recipe.matrix:
        warnings += _warn_label_copies(source, columns, label_ids)
    if is_log:
        items, recordings = items[np.argsort(unit_ids[items], kind="stable")], unit_ids + 1
    classes = encode_labels([labels[index] for index in items], requirements, str(source.path))
    starts = np.arange(len(items), dtype=float) * is_log
    values, span = values[items], 1
    if (
        isinstance(recipe.model, Auto)
        and requirements.training
        and has_times
        and is_history_informative(values, classes.labels, has_unit_split)
    ):
        extractor, span = extractor.model_copy(update={"has_history": True}), HISTORY_ROWS
        logs = np.split(values, np.flatnonzero(np.diff(unit_ids[items])) + 1)
        values = np.vstack(list(map(extractor.append_history, logs)))
        notes.append(f"The rows are a log, so each is classified with the {span - 1} before it.")
    dataset = Dataset(
        table=FeatureTable(
            values=values,
            names=extractor.names(),
            families=extractor.get_families(),
            classes=classes.names,
            labels=classes.labels,
            recordings=recordings[items],
            units=unit_ids[items],
            starts=starts + 1 - span,
            stops=starts + 1,
            tabular=True,
            has_time_column=source.time_column is not None,
        ),
        extractor=extractor,
        items=items,
        names=[f"row {row + 1}" for row in range(len(frame))],
        units=units,
        conditions={name: unify_labels(frame[name]) for name in conditions},
        healthy=classes.healthy,
        hashes={source.path.name: compute_file_digest(source.path)}
        if source.path.is_file()
        else {},
        warnings=warnings,
        notes=notes,
    )
    return _augment_with_noise(dataset, recipe.matrix, seed) if recipe.matrix else dataset


def _find_label_column(
    source: Table,
    read_options: ReadOptions,
    recipe: Recipe,
    requirements: LabelRequirements,
    warnings: list[str],
) -> str | None:
    if read_options.label is not None:
        return source.find_column(read_options.label)
    frame = source.frame
    candidates: Sequence[str] = [name for name in frame.columns if is_label_name(name)]
    if recipe.matrix:
        candidates = [name for name in frame.columns if frame[name].dtype.kind not in "iuf"]
    if requirements.healthy_only and requirements.healthy is None:
        if varying := [name for name in candidates if frame[name].nunique() > 1]:
            warnings.append(
                f"Every row was taken for healthy, though {format_list(varying)} may hold labels. "
                "To learn from the healthy rows alone, give --label and --healthy."
            )
        return None
    if len(candidates) == 1 or (not candidates and not requirements.needs_labels):
        return candidates[0] if candidates else None
    if exact_matches := [name for name in candidates if normalize_name(name) == "label"]:
        return exact_matches[0]
    choices = (
        format_list(candidates or frame.columns, 20) if source.has_header else "'last' or a number"
    )
    raise InputError(
        f"{source.path} is read as a table with one case in each row. Name its label column with "
        f"--label: {choices}. If it is a recording, put it in a directory for its label instead."
    )


def _select_columns(
    source: Table,
    read_options: ReadOptions,
    recipe: Recipe,
    label: str | None,
    conditions: Sequence[str],
    label_ids: Indices | None,
) -> tuple[str | None, ColumnSelection]:
    """Return the unit column and the feature columns."""
    names = list(source.frame.columns)
    requested = normalize_name(read_options.unit or "")
    is_ungrouped = requested == NO_UNIT and NO_UNIT not in map(normalize_name, names)
    unit = source.find_column(read_options.unit) if read_options.unit and not is_ungrouped else None
    if label is not None and label in (unit, *conditions):
        raise InputError(f"{source.path}: {label!r} is the label, and cannot also group the rows.")
    if recipe.matrix:
        columns = [ColumnSpec(name=name) for name in names if name != label]
        return unit, ColumnSelection(columns, [], [])
    groups = [] if is_ungrouped else find_group_columns(source, label_ids, {label})
    if len(groups) >= len(names) - 1:  # Nothing else is left to learn from.
        groups = [group for group in groups if group.rank < len(UNIT_NAME_PATTERNS)]
    found_unit = groups[0].name if groups and unit is None else None
    # A coarser grouping than the unit, such as its type, is a feature that new units share.
    unit_count = source.frame[unit or found_unit].nunique() if unit or found_unit else 0
    identifiers = {
        group.name for group in groups if group.is_identifier and group.group_count >= unit_count
    }
    selection = select_feature_columns(
        source,
        {label, unit, *conditions, found_unit if found_unit in identifiers else None},
        identifiers,
        is_monitored=recipe.is_healthy_only,
    )
    if found_unit:
        selection.notes.append(
            f"The column {found_unit!r} was taken to name the units. If it does not, give --unit "
            f"with another column, or --unit {NO_UNIT}."
        )
    return unit or found_unit, selection


def _find_time_order(
    source: Table, values: Floats, label_ids: Indices, rows: Indices, order_columns: list[str]
) -> Indices | None:
    """Return `rows` in an order in which they are serially dependent: as given, or by a column."""
    orders = [rows]
    for name in order_columns[:_MAX_ORDER_COLUMNS]:
        cells = source.frame[name].iloc[rows]
        keys = [natural_sort_key(str(cell)) for cell in cells] if is_text_column(cells) else None
        indices = (
            np.argsort(parse_numeric_column(cells)[0], kind="stable")
            if keys is None
            else sorted(range(len(rows)), key=keys.__getitem__)
        )
        orders.append(rows[indices])
    return next(
        (order for order in orders if is_serially_dependent(values[order], label_ids[order])), None
    )


def _warn_label_copies(source: Table, columns: list[ColumnSpec], label_ids: Indices) -> list[str]:
    """Return a warning if a text feature alone determines the label."""
    names = [
        column.name
        for column in columns
        if column.categories
        and compute_label_agreement(source.frame[column.name].factorize()[0], label_ids) > 0.99
    ]
    message = (
        f"The label follows from {format_list(names)} alone. If that names a machine or was filled "
        "in after the diagnosis, the score says nothing: give it as --unit, or remove it."
    )
    return [message] if names else []


def _find_duplicate_rows(values: Floats, warnings: list[str]) -> list[list[int]]:
    """Return the groups of identical rows, or none if most rows repeat through quantisation."""
    rows_by_value: dict[bytes, list[int]] = {}
    for row, cells in enumerate(values):
        rows_by_value.setdefault(cells.tobytes(), []).append(row)
    duplicates = [rows for rows in rows_by_value.values() if len(rows) > 1]
    is_quantized = len(rows_by_value) < len(values) / 2 and np.isin(values[:1000] % 1, [0]).all()
    if not duplicates or is_quantized or len(rows_by_value) < len(values) / 20:
        return []
    description = format_list(
        (" = ".join(str(row + 1) for row in rows[:5]) for rows in duplicates), 5
    )
    warnings.append(
        f"Duplicates: some data rows have the same values: {description}. "
        "Each set stays on one side of every split."
    )
    return duplicates


def _check_matrix(source: Table, values: Floats, problems: dict[int, str], recipe: Recipe) -> None:
    problems = problems or {
        int(row): "a cell is empty." for row in np.flatnonzero(np.isnan(values).any(axis=1))
    }
    if problems:
        raise InputError(
            f"{source.path}, data row {min(problems) + 1}: {problems[min(problems)]} The matrix "
            "has a row for each cause, and a column from 0 to 1 for each symptom."
        )
    column_names = set(map(normalize_name, source.frame.columns))
    if missing := [
        symptom.name
        for symptom in recipe.symptoms
        if normalize_name(symptom.name) not in column_names
    ]:
        raise InputError(
            f"The recipe's symptoms {format_list(missing)} are not columns of {source.path}, "
            f"which has {format_list(source.frame.columns, 20)}. Use the same names in both."
        )


def _augment_with_noise(dataset: Dataset, matrix: Matrix, seed: int) -> Dataset:
    """Replace each row of an expert's matrix with noisy copies."""
    rows = np.repeat(np.arange(len(dataset.table)), matrix.copies)
    table = dataset.table.take_rows(rows)
    noise = np.random.default_rng(seed).normal(0, matrix.noise, table.values.shape)
    warning = (
        "The cases are simulated: noisy copies of the expert's matrix. The score shows only how "
        "well its causes can be separated under that noise, not the accuracy on real machines."
    )
    table = replace(
        table,
        values=np.clip(table.values + noise, 0, 1),
        recordings=np.arange(len(rows)),
        units=np.full(len(rows), -1),
    )
    warnings = [*dataset.warnings, warning]
    items = dataset.items[rows]
    return replace(dataset, table=table, items=items, warnings=warnings, is_simulated=True)
