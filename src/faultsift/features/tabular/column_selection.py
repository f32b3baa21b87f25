"""Selection of a table's feature columns. It does not depend on the labels."""

from typing import TYPE_CHECKING, NamedTuple

from faultsift.errors import InputError
from faultsift.features.tabular.extractor import (
    ColumnSpec,
    is_text_column,
    normalize_categories,
    parse_numeric_column,
)
from faultsift.features.tabular.identifiers import is_counter, is_id_name, is_integer_column
from faultsift.io import Table, is_label_name
from faultsift.text import format_list, normalize_name

if TYPE_CHECKING:
    from pandas import Series

#: A text column with more distinct values than this is free text, not a categorical feature.
MAX_CATEGORIES = 100
#: The column of an exported feature table that holds each window's start time.
WINDOW_START_COLUMN = "window start (s)"
_ID_REASON, _TEXT_REASON = "ids or row numbers", "names or free text"


class ColumnSelection(NamedTuple):
    """The feature columns of a table, and what became of the others."""

    columns: list[ColumnSpec]
    notes: list[str]
    #: The excluded columns that may give the order in which the rows were measured.
    order_columns: list[str]


def select_feature_columns(
    table: Table, reserved: set[str | None], group_columns: set[str], *, is_monitored: bool
) -> ColumnSelection:
    """Select among the columns that are not `reserved`. `group_columns` count as identifiers."""
    columns: list[ColumnSpec] = []
    excluded: dict[str, list[str]] = {}
    for name in table.frame.columns:
        if name in reserved:
            continue
        cells = table.frame[name]
        values, is_text = parse_numeric_column(cells)[0], is_text_column(cells)
        texts = set(normalize_categories(cells)) if is_text else set()
        categories = tuple(sorted(texts - {""})) if is_text else None
        is_time = name == table.time_column or cells.dtype.kind == "M"
        if is_time or normalize_name(name) == WINDOW_START_COLUMN:
            reason = "the time"
        elif cells.isna().all():
            reason = "empty"
        elif is_label_name(name) and cells.nunique() <= MAX_CATEGORIES:
            reason = "labels"
        elif (
            name in table.counter_columns
            or name in group_columns
            or is_id_name(name, is_discrete=is_text or is_integer_column(values))
            or (not is_text and is_counter(name, values, is_monitored=is_monitored))
        ):
            reason = _ID_REASON
        elif categories and _is_free_text(cells, len(categories)):
            reason = _TEXT_REASON
        else:
            columns.append(
                ColumnSpec(
                    name=name,
                    categories=categories,
                    allows_empty="" in texts,
                    physical_unit=table.physical_units.get(name),
                )
            )
            continue
        excluded.setdefault(reason, []).append(name)
    notes = [
        f"Not used as features, being {reason}: {format_list(names)}."
        for reason, names in excluded.items()
    ]
    if not columns:
        raise InputError(f"{table.path} has no column to learn from. {' '.join(notes)}".strip())
    order_columns = [*excluded.get(_ID_REASON, ()), *excluded.get(_TEXT_REASON, ())]
    return ColumnSelection(columns, notes, order_columns)


def _is_free_text(cells: Series, n_categories: int) -> bool:
    return n_categories > MAX_CATEGORIES or (n_categories > 10 and 2 * n_categories > len(cells))
