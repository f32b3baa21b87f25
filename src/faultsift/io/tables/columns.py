"""Parsing of table rows into numeric and text columns."""

import os
import re
from contextlib import suppress
from functools import partial
from io import TextIOWrapper
from itertools import repeat
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pandas as pd

from faultsift.csv_output import unescape_formula
from faultsift.data.problems import Problem, ProblemKind
from faultsift.errors import ReadError
from faultsift.io import limits
from faultsift.io.library_output import suppress_warnings
from faultsift.io.tables import cells
from faultsift.io.tables.dialect import NUMERIC_TEXT, TableDialect
from faultsift.io.timing.sequences import is_integer_valued
from faultsift.parallel import get_job_count

#: Number of trailing rows that are checked for a footer.
_FOOTER_ROWS = 20
#: Number of cells sampled to infer whether a column is numeric.
_SAMPLE_SIZE = 1000
#: Smaller files gain little from pandas' multithreaded parser.
_LARGE_FILE_BYTES = 5 * 2**20
#: Trailing bytes that are checked for a footer, which would force a second parse.
_TAIL_BYTES = 2**10


class SkippedRow(NamedTuple):
    """A comment, marker, repeated header or footer."""

    #: The number of data rows above it.
    position: int
    cells: list[str]


def parse_rows(
    path: Path, stream: TextIO, dialect: TableDialect
) -> tuple[pd.DataFrame, list[SkippedRow]]:
    """Parse `stream` into columns numbered from 0. Also return the rows that are not data."""
    start = stream.tell()
    try:
        # `infer_column_type` resolves the mixed-type columns that pandas warns about.
        with suppress_warnings(pd.errors.DtypeWarning, re.escape(__name__)):
            frame, text_columns = _read_frame(path, stream, dialect)
    except pd.errors.ParserError as error:
        if "EOF inside string" in str(error):
            raise ReadError(
                f"{path}: a quotation mark never closes. The file may be truncated. "
                "Remove the mark, or the last row."
            ) from error
        if not (match := re.search(r"in line (\d+), saw (\d+)", str(error))):
            raise
        raise make_row_width_error(path, f"line {int(match[1]) + dialect.skipped_lines}") from error
    if frame[0].hasnans and (is_all_missing := frame.isna().all(axis=1).to_numpy()).any():
        stream.seek(start)
        frame = frame[~is_all_missing | _find_nonblank_rows(stream, dialect, len(frame))]
        frame = frame.reset_index(drop=True)
    limits.check_limit(path, len(text_columns), limits.MAX_TEXT_COLUMNS, "columns with text")
    skipped_rows = []
    if (is_non_data := _find_non_data_rows(frame, dialect, text_columns)).any():
        rows = zip(np.flatnonzero(is_non_data), frame[is_non_data].to_numpy(object), strict=True)
        skipped_rows = [
            SkippedRow(int(index) - count, [str(cell) for cell in row if not pd.isna(cell)])
            for count, (index, row) in enumerate(rows)
        ]
        frame = frame[~is_non_data].reset_index(drop=True)
    return frame, skipped_rows


def _read_frame(
    path: Path, stream: TextIO, dialect: TableDialect
) -> tuple[pd.DataFrame, list[int]]:
    """Return the parsed rows, and the indices of the columns with text."""
    parse = partial(
        pd.read_csv,
        sep=r"\s+" if dialect.separator == " " else dialect.separator,
        decimal=dialect.decimal or ".",
        header=None,
        names=range(dialect.width),
        index_col=False,
        keep_default_na=False,
        na_values=cells.MISSING_MARKERS,
        parse_dates=list(dialect.timestamp_columns),
        date_format="ISO8601",
    )
    # Numbers need no `skipinitialspace`, which costs a fifth more time.
    on_disk = isinstance(stream, TextIOWrapper) and stream.newlines in ("\n", "\r\n")
    if on_disk and dialect.is_numeric_only and _has_numeric_tail(path):
        start = stream.tell()
        with suppress(pd.errors.ParserError):  # The parse below raises it with its line number.
            if path.stat().st_size > _LARGE_FILE_BYTES and get_job_count() > 1:
                # pandas uses threads only if given a path.
                frame = parse(
                    path.absolute(),
                    skiprows=dialect.skipped_lines,
                    encoding=stream.encoding,
                    compression=None,
                )
            else:
                frame = parse(stream)
            if not _list_text_columns(frame):
                return frame, []
        stream.seek(start)
    frame = parse(stream, skipinitialspace=True)
    return frame, _list_text_columns(frame)


def _list_text_columns(frame: pd.DataFrame) -> list[int]:
    return [index for index, dtype in enumerate(frame.dtypes) if dtype.kind not in "iufbM"]


def _has_numeric_tail(path: Path) -> bool:
    with path.open("rb", buffering=0) as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        return bool(NUMERIC_TEXT.fullmatch(file.read().decode("latin-1")))


def _find_nonblank_rows(stream: TextIO, dialect: TableDialect, n_rows: int) -> np.ndarray:
    """Return a mask that is true for rows with content, even ``NaN``, and false for separators."""
    blank_characters = (
        " \t\r\n".replace(dialect.separator, "") if dialect.separator != " " else None
    )
    padding_characters = " \t\r\n\0" + dialect.separator + '"' * (dialect.width > 1)
    has_content = np.fromiter(
        (bool(line.strip(padding_characters)) for line in stream if line.strip(blank_characters)),
        bool,
    )
    return has_content if len(has_content) == n_rows else np.zeros(n_rows, dtype=bool)


def make_row_width_error(path: Path, location: str) -> ReadError:
    """Return the error for a row with too many cells, whose columns may be misaligned."""
    return ReadError(
        f"{path}: {location} has more cells than the table has columns. "
        "Remove the extra cells, or put quotes around a cell that contains the separator."
    )


def infer_column_type(
    path: Path, name: str, column: pd.Series, dialect: TableDialect
) -> tuple[pd.Series, Problem | None]:
    """Convert `column` to numbers if it is mostly numeric, otherwise to text. Report any problem.

    Occasional text among measurements becomes NaN. Text among at most 20 distinct integers marks
    the column as categorical, and it stays text.
    """
    if column.dtype.kind in "iufbMm":
        return column, None
    if has_lists(column):
        return column, None
    sample = _to_stripped_text(column.iloc[:: max(1, len(column) // _SAMPLE_SIZE)]).dropna()
    if len(sample) and cells.DATE.fullmatch(sample.iloc[0]):
        return column, None
    if _compute_numeric_fraction(sample) < 0.5:
        return _to_stripped_text(column), None
    # pandas infers types per chunk, so the column can mix parsed numbers with strings.
    is_text = _get_text_mask(column)
    texts = _to_stripped_text(column[is_text])
    unique = texts.dropna().unique()
    # Columns from different programs may have different marks.
    own_mark = cells.infer_decimal_mark(unique[:_SAMPLE_SIZE] if dialect.decimal else unique)
    mark, problem = own_mark or dialect.decimal, None
    if mark is None and (
        ambiguous := [text for text in unique if "," in text and cells.is_number(text, ",")]
    ):
        ambiguity = (
            f"the comma of {ambiguous[0]!r} in column {name!r} may be a decimal mark or a "
            "thousands separator"
        )
        if dialect.separator != ";":
            raise ReadError(f"{path}: {ambiguity}. Save the numbers with a point and no grouping.")
        message = f"Check: {ambiguity}. It was read as a decimal mark, as is usual with ';'."
        mark, problem = ",", Problem(ProblemKind.AMBIGUOUS_DECIMAL_MARK, message)
    parsed = {text: cells.parse_number(text, mark or ".") for text in unique}
    values = np.empty(len(column))
    values[is_text] = texts.map(parsed).astype(float)
    values[~is_text] = pd.to_numeric(column[~is_text], errors="coerce").astype(float)
    numbers = pd.Series(values, column.index, copy=False)
    invalid_texts = [
        text
        for text in unique
        if parsed[text] is None and text.casefold() not in cells.NUMERIC_MISSING_MARKERS
    ]
    is_categorical = is_integer_valued(values) and numbers.nunique() <= 20
    if is_categorical and (invalid_texts or "none" in map(str.casefold, unique)):
        return _to_stripped_text(column), None
    if not invalid_texts:
        return numbers, problem
    if any(map(cells.FRACTION.fullmatch, invalid_texts)):
        return _to_stripped_text(column), None
    invalid_cells = texts[texts.isin(invalid_texts)]
    if invalid_cells.index[0] == 0:
        leading_text_rows = int(np.isfinite(values).argmax())
        limits.check_limit(
            path, leading_text_rows, limits.MAX_PREAMBLE_LINES, "lines above its table"
        )
    message = (
        f"Column {name!r} has {len(invalid_cells)} cells that are not numbers, read as missing. "
        f"The first is {invalid_cells.iloc[0][:40]!r} in data row {invalid_cells.index[0] + 1}."
    )
    return numbers, Problem(ProblemKind.NON_NUMERIC_CELLS, message)


def has_lists(column: pd.Series) -> bool:
    """Return whether the cells of `column` are arrays, or lists of numbers written as text."""
    return column.dtype.kind == "O" and any(
        isinstance(cell, list | np.ndarray)
        or (isinstance(cell, str) and cells.NUMBER_LIST.match(cell))
        for cell in column.iloc[:3]
    )


def _get_text_mask(column: pd.Series) -> np.ndarray:
    if isinstance(column.dtype, pd.StringDtype):
        return column.notna().to_numpy()
    return np.fromiter(map(isinstance, column.to_numpy(), repeat(str)), bool, len(column))


def _to_stripped_text(column: pd.Series) -> pd.Series:
    """Return stripped text, with NaN for an empty cell."""
    codes, unique = pd.factorize(column)
    texts = [unescape_formula(str(value).strip()) or np.nan for value in unique]
    if isinstance(column.dtype, pd.StringDtype) and texts == list(unique):
        return column
    return pd.Series(np.array([*texts, np.nan], dtype=object)[codes], column.index, dtype=object)


def _compute_numeric_fraction(texts: pd.Series) -> float:
    filled = [text for text in texts if text.casefold() not in cells.NUMERIC_MISSING_MARKERS]
    numbers = sum(cells.is_number(text, ".") or cells.is_number(text, ",") for text in filled)
    return numbers / max(1, len(filled))


def _find_non_data_rows(
    frame: pd.DataFrame, dialect: TableDialect, text_columns: list[int]
) -> np.ndarray:
    """Return a mask of the comment, marker, repeated header and footer rows."""
    is_non_data = np.zeros(len(frame), dtype=bool)
    if not text_columns or len(frame) < 2:
        return is_non_data
    head = frame.iloc[: min(20, (len(frame) + 1) // 2), :300]
    numeric_columns = [
        column_index
        for column_index in head
        if 2 * sum(map(cells.is_value, head[column_index])) > len(head)
    ]
    if 0 in text_columns:
        text_rows = np.flatnonzero(_get_text_mask(frame[0]))
        first_cells = frame[0].iloc[text_rows].astype(str)
        is_candidate = first_cells.str.startswith(("#", "%", "//"), na=False)
        is_candidate |= first_cells.isin([*(dialect.header or ())[:1], *dialect.physical_units[:1]])
        for row in text_rows[is_candidate.to_numpy()]:
            values = frame.iloc[row]
            is_missing = str(values[0]).casefold() in cells.NUMERIC_MISSING_MARKERS
            is_comment = 0 in numeric_columns or not any(
                cells.is_value(values[column_index]) for column_index in numeric_columns
            )
            is_non_data[row] = bool(numeric_columns) and is_comment and not is_missing
    is_non_data |= _find_marker_rows(frame, numeric_columns, text_columns)
    for row in range(len(frame) - 1, max(len(head), len(frame) - _FOOTER_ROWS) - 1, -1):
        values = frame.iloc[row, :300].dropna()
        kinds = {
            column_index: cells.classify_cell(str(value).strip())
            for column_index, value in values.items()
        }
        text_cells = [
            column_index for column_index, kind in kinds.items() if kind is cells.CellKind.TEXT
        ]
        has_measurement = any(
            kinds.get(column_index) is cells.CellKind.VALUE for column_index in numeric_columns
        )
        is_summary = any(
            cells.SUMMARY.fullmatch(str(values[column_index]).strip())
            for column_index in text_cells[:1]
        )
        is_summary = (
            is_summary
            and not frame[text_cells[0]].iloc[: len(head)].eq(values[text_cells[0]]).any()
        )
        is_setting = 0 in numeric_columns and 0 in text_cells and len(values) < len(numeric_columns)
        # A row whose measurements are all missing is still data if it has a label.
        has_label = any(text_cells) and not set(text_cells) & set(numeric_columns)
        if not (
            is_non_data[row]
            or is_summary
            or is_setting
            or (numeric_columns and not (has_measurement or has_label))
        ):
            break
        is_non_data[row] = (
            is_non_data[row] or bool(text_cells) or not "".join(map(str, values)).strip()
        )
    return is_non_data


def _find_marker_rows(
    frame: pd.DataFrame, numeric_columns: list[int], text_columns: list[int]
) -> np.ndarray:
    """Return a mask of the short rows with a word, such as ``TRIGGER``, instead of measurements."""
    is_marker = np.zeros(len(frame), dtype=bool)
    if len(numeric_columns) < 2:
        return is_marker
    # The word may follow a time.
    for index in {0, 1} & {*numeric_columns[:-1]} & {*text_columns}:
        is_short = frame[numeric_columns[-1]].isna() & frame.iloc[:, 2:].isna().all(axis=1)
        words = frame[index][is_short].dropna().astype(str).str.strip()
        markers = [
            word
            for word in words.unique()
            if cells.classify_cell(word) is cells.CellKind.TEXT
            and not cells.ERROR_WORD.fullmatch(word)
        ]
        is_marker |= frame.index.isin(words.index[words.isin(markers)])
    return is_marker
