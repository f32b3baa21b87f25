"""The feature extractor for tables, which is stored in a model file."""

from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from faultsift.data import Floats, Indices
from faultsift.data.units import get_conversion_factor
from faultsift.errors import ReadError
from faultsift.features.registry import TABLE_FAMILY
from faultsift.features.tabular.history import HISTORY_NAMES, compute_history_features
from faultsift.features.tabular.symptoms import Symptom
from faultsift.io.labels import unify_labels
from faultsift.io.names import split_unit
from faultsift.settings import Settings
from faultsift.text import format_list, normalize_label, normalize_name

if TYPE_CHECKING:
    from pandas import Series

    from faultsift.io import Table

#: Loggers write numbers of at least this magnitude for a missing value.
_MISSING_VALUE_SENTINEL = 1e37


class ColumnSpec(Settings):
    """One column that a model reads."""

    name: str
    #: For a text column: the values that are one-hot encoded.
    categories: tuple[str, ...] | None = Field(None, min_length=1)
    #: For a text column: whether it had empty cells in training.
    allows_empty: bool = False
    #: For a numeric column: the unit that the training table declared.
    physical_unit: str | None = None


class FeatureDescription(NamedTuple):
    """A feature column as reasons cite it."""

    name: str
    #: "" if unknown.
    physical_unit: str
    #: The value of the text column `name` that the feature indicates.
    category: str | None


class TableFeatureExtractor(Settings):
    """The input columns of a table, and their conversion to numeric features."""

    kind: Literal["table"] = "table"
    columns: tuple[ColumnSpec, ...] = Field(min_length=1)
    #: The number of columns in the training file, including label and id columns.
    width: int
    has_header: bool = True
    label_column: str | None = None
    unit_column: str | None = None
    #: Whether the columns are symptom degrees from 0 to 1, and their membership functions.
    degrees: bool = False
    symptoms: tuple[Symptom, ...] = ()
    #: Whether the features include the recent history of each numeric column.
    has_history: bool = False

    @model_validator(mode="after")
    def _check_column_numbers(self) -> Self:
        numbers = () if self.has_header else [int(column.name) for column in self.columns]
        if not all(1 <= number <= self.width for number in numbers):
            raise ValueError(f"column numbers must be from 1 to the table's width, {self.width}")
        return self

    def names(self) -> tuple[str, ...]:
        """Return the names of the feature columns."""
        prefix = "" if self.has_header else "column "
        names = [
            prefix + column.name + ("" if category is None else f" = {category}")
            for column in self.columns
            for category in column.categories or [None]
        ]
        return (*names, *(f"{names[index]}, {suffix}" for index, suffix in self._list_history()))

    def describe_features(self) -> list[FeatureDescription]:
        """Return the description of each feature column."""
        descriptions = []
        for column in self.columns:
            stem, unit = split_unit(column.name)
            # The unit is not repeated in the name, unless another column has the same stem.
            is_ambiguous = sum(other.name.startswith(stem) for other in self.columns if unit) > 1
            name = column.name if is_ambiguous else stem
            descriptions += [
                FeatureDescription(
                    name if self.has_header else f"column {name}",
                    column.physical_unit or unit or "",
                    category,
                )
                for category in column.categories or [None]
            ]
        return descriptions + [
            descriptions[index]._replace(name=f"{descriptions[index].name}, {suffix}")
            for index, suffix in self._list_history()
        ]

    def append_history(self, values: Floats) -> Floats:
        """Append the history features to consecutive rows of `extract`, if `has_history`."""
        if not self.has_history:
            return values
        return np.hstack(
            [values, compute_history_features(values[:, self._find_numeric_features()])]
        )

    def _find_numeric_features(self) -> list[int]:
        categories = [item for column in self.columns for item in column.categories or [None]]
        return [index for index, category in enumerate(categories) if category is None]

    def _list_history(self) -> list[tuple[int, str]]:
        """Return the source feature and the suffix of each history feature."""
        indices = self._find_numeric_features() if self.has_history else []
        return [(index, suffix) for suffix in HISTORY_NAMES for index in indices]

    def get_families(self) -> tuple[str, ...]:
        """Return `TABLE_FAMILY` for each feature column."""
        return (TABLE_FAMILY,) * len(self.names())

    def get_step_versions(self) -> dict[str, int]:
        """Return an empty mapping, because a table has no feature steps."""
        return {}

    def select_columns(self, columns: Indices) -> tuple[Self, Indices]:
        """Return the extractor and `columns` unchanged: there are no steps to remove."""
        return self, columns

    def extract(self, table: Table) -> tuple[Floats, dict[int, str]]:
        """Return the values of each row, and the problem of each unusable row by its index."""
        parts, problems = [], {}
        has_value = np.zeros(len(table.frame), dtype=bool)
        for column, (cells, symptom) in zip(self.columns, self._match_columns(table), strict=True):
            has_value |= cells.notna().to_numpy()
            if column.categories is not None:
                categories = normalize_categories(cells, column.categories)
                parts += [
                    (categories == category).to_numpy(float) for category in column.categories
                ]
                continue
            values, is_text = parse_numeric_column(cells)
            for row in np.flatnonzero(is_text):
                problems[row] = f"{cells.name!r} holds {cells.iloc[row]!r}, which is not a number."
            if symptom:
                values = symptom.compute_membership(values)
            else:
                values = values * _get_unit_factor(table, str(cells.name), column)
            for row in np.flatnonzero((values < 0) | (values > 1)) if self.degrees else ():
                problems[row] = (
                    f"{cells.name!r} is {values[row]:g}, but a symptom runs from 0 to 1. To "
                    "diagnose raw readings, give the recipe a [[symptoms]] table for it."
                )
            parts.append(values)
        problems |= dict.fromkeys(
            np.flatnonzero(~has_value), "it has no value that the model reads."
        )
        return np.column_stack(parts), {int(row): problem for row, problem in problems.items()}

    def find_unknown_categories(self, table: Table) -> dict[int, str]:
        """Return a sentence for each row whose text column has a value that training lacked."""
        problems = {}
        for column, (cells, _) in zip(self.columns, self._match_columns(table), strict=True):
            if column.categories is None:
                continue
            texts = normalize_categories(cells, column.categories)
            is_known = texts.isin([*column.categories, *[""] * column.allows_empty])
            for row in np.flatnonzero(~is_known).tolist():
                problems[row] = (
                    f"{cells.name} is {texts.iloc[row]!r:.60}, but training had only "
                    f"{format_list(column.categories)}."
                    if texts.iloc[row]
                    else f"No value for {cells.name}, which the model requires."
                )
        return problems

    def read_units(self, table: Table) -> list[str]:
        """Return the unit of each row, or "" where `table` does not name it."""
        # Without a header, a table of only the model's columns has other columns at that number.
        if self.unit_column and (self.has_header or table.frame.shape[1] == self.width):
            for name in table.frame.columns:
                if normalize_name(name) == normalize_name(self.unit_column):
                    return unify_labels(table.frame[name])
        return [""] * len(table.frame)

    def _match_columns(self, table: Table) -> list[tuple[Series, Symptom | None]]:
        """Match columns by case-insensitive name or, without a header, by position."""
        frame = table.frame
        if not (self.has_header and table.has_header):
            if frame.shape[1] == len(self.columns) and not table.has_header:
                return [(frame[name], None) for name in frame.columns]
            if frame.shape[1] == self.width and not self.has_header:
                return [(frame.iloc[:, int(column.name) - 1], None) for column in self.columns]
            raise ReadError(
                f"{table.path} has {frame.shape[1]} columns, and without a header on both sides "
                f"they are matched by position. Give the model's {len(self.columns)} columns in "
                "their order, with no header."
            )
        table_columns = {normalize_name(name): name for name in frame.columns}
        symptoms = {normalize_name(symptom.name): symptom for symptom in self.symptoms}
        matches: list[tuple[Series, Symptom | None]] = []
        missing = []
        for column in self.columns:
            symptom = symptoms.get(normalize_name(column.name))
            if symptom and normalize_name(symptom.reading) in table_columns:
                matches.append((frame[table_columns[normalize_name(symptom.reading)]], symptom))
            elif normalize_name(column.name) in table_columns:
                matches.append((frame[table_columns[normalize_name(column.name)]], None))
            else:
                missing.append(symptom.reading if symptom else column.name)
        if missing:
            raise ReadError(
                f"{table.path} lacks columns that the model reads: {format_list(missing)}. "
                f"It has {format_list(frame.columns)}. Add or rename them."
            )
        return matches


def _get_unit_factor(table: Table, name: str, column: ColumnSpec) -> float:
    """Return the factor from the unit of the column `name` to that of `column` in training."""
    unit = table.physical_units.get(name)
    if not (unit and column.physical_unit) or normalize_name(name) != normalize_name(column.name):
        return 1.0
    if (factor := get_conversion_factor(unit, column.physical_unit)) is None:
        if normalize_name(unit) == normalize_name(column.physical_unit):
            return 1.0
        raise ReadError(
            f"{table.path}: the column {name!r} is in {unit}, but the model was trained on "
            f"{column.physical_unit}. Convert it."
        )
    return factor


def normalize_categories(cells: Series, known: tuple[str, ...] = ()) -> Series:
    """Return `normalize_label` of each cell, or the matching one of `known`. Empty gives ``""``.

    A stored model's `known` categories may differ only in spelling, so an exact match comes first.
    """
    spellings = {normalize_label(text): text for text in known} | {text: text for text in known}
    normalized = {}
    for cell in cells.dropna().unique():
        text = f"{cell:.15g}" if isinstance(cell, float) else normalize_name(cell)
        key = normalize_label(text)
        normalized[cell] = spellings.get(text) or spellings.get(key, key)
    return cells.astype(object).map(normalized).astype(object).fillna("")


def is_text_column(cells: Series) -> bool:
    """Return whether `cells` are text. Up to 10%, such as "error", are missing numbers instead."""
    if cells.dtype.kind in "iufb":
        return False
    return bool(parse_numeric_column(cells)[1].sum() > 0.1 * cells.count())


def parse_numeric_column(cells: Series) -> tuple[Floats, np.ndarray]:
    """Return `cells` as floats with NaN for missing values, and a mask of the non-numeric cells."""
    import pandas as pd

    values = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    is_text = np.isnan(values) & cells.notna().to_numpy()
    return np.where(np.abs(values) < _MISSING_VALUE_SENTINEL, values, np.nan), is_text
