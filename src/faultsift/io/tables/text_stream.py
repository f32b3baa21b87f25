"""Text streams over delimited text files and workbook sheets."""

import csv
import gzip
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from faultsift.io import limits
from faultsift.io.read_errors import translate_read_errors
from faultsift.io.tables.dialect import TableDialect, detect_dialect, read_head
from faultsift.io.tables.rows import Row
from faultsift.io.tables.serial_log import convert_serial_log, is_serial_log

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
#: Enough for the longest preamble that is allowed, at 128 characters per line.
_HEAD_CHARACTERS = 128 * limits.MAX_PREAMBLE_LINES
_EXTENT = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]{1,3})(\d+)"')


@contextmanager
def open_table(
    path: Path, encoding: str, is_header: Callable[[Row], bool] | None = None
) -> Iterator[tuple[TextIO, TableDialect]]:
    """Yield a text stream positioned at the first data row, and the table's dialect."""
    is_workbook = _is_workbook(path)
    with translate_read_errors(path, "a workbook" if is_workbook else "a table"):
        if is_compressed(path):
            limits.check_gzip_size(path)
        stream, note = (
            _read_sheet_as_text(path) if is_workbook else (_open_text(path, encoding), "")
        )
        with stream:
            head = read_head(path, stream)
            if not (is_workbook or is_header) and is_serial_log(head):
                limits.check_limit(path, path.stat().st_size, limits.MAX_PARSED_TEXT_BYTES, "bytes")
                stream.seek(0)
                text = convert_serial_log(path, stream)
                stream, note = io.StringIO(text), "It is a serial log."
                head = read_head(path, stream)
            separator = "\t" if is_workbook else None
            dialect = detect_dialect(path, head, separator=separator, is_header=is_header)
            if note:
                dialect = replace(dialect, notes=(note, *dialect.notes[1:] * is_workbook))
            stream.seek(0)
            if stream.read(1) != "\ufeff":
                stream.seek(0)
            for _ in range(dialect.skipped_lines):
                stream.readline()
            yield stream, dialect


def is_compressed(path: Path) -> bool:
    """Return whether the suffix of `path` denotes gzip-compressed text."""
    return path.suffix.lower() == ".gz"


def read_text_head(path: Path, encoding: str) -> str | None:
    """Return the start of a delimited text file, or ``None`` for a workbook or Parquet file."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES + PARQUET_SUFFIXES:
        return None
    with translate_read_errors(path, "a table"), _open_text(path, encoding) as stream:
        return stream.read(_HEAD_CHARACTERS)


def _open_text(path: Path, encoding: str) -> TextIO:
    if is_compressed(path):
        return gzip.open(path, "rt", encoding=encoding)
    return path.open(encoding=encoding)


def _is_workbook(path: Path) -> bool:
    """Return whether `path` is a workbook. Many loggers give delimited text the suffix ``.xls``."""
    if path.suffix.lower() != ".xls":
        return path.suffix.lower() in WORKBOOK_SUFFIXES
    with translate_read_errors(path, "a table"), path.open("rb") as stream:
        return stream.read(2) in (b"\xd0\xcf", b"PK")


def _read_sheet_as_text(path: Path) -> tuple[TextIO, str]:
    """Return the largest visible sheet as tab-separated text, and a note that names it."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    if path.suffix.lower() != ".xls":
        _check_workbook_size(path)
    with CalamineWorkbook.from_path(path) as book:
        visible_sheets = [
            metadata
            for metadata in book.sheets_metadata
            if metadata.visible == SheetVisibleEnum.Visible
        ]
        sheets = [
            book.get_sheet_by_name(metadata.name, load_merged_cells=False)
            for metadata in visible_sheets
        ]
        sheet = max(sheets, key=lambda candidate: candidate.height * candidate.width)
        text = io.StringIO()
        writer = csv.writer(text, delimiter="\t", lineterminator="\n")
        text.write("\n" * (sheet.start or (0, 0))[0])
        writer.writerows(map(_format_cell, row) for row in sheet.to_python())
    text.seek(0)
    skipped_names = [
        candidate.name for candidate in sheets if candidate.height and candidate is not sheet
    ]
    skipped_note = f", the largest; not {', '.join(skipped_names)}" if skipped_names else ""
    return text, f"The sheet {sheet.name!r} was read{skipped_note}."


def _format_cell(value: object) -> object:
    is_integer = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return f"{value:.0f}" if is_integer else value


def _check_workbook_size(path: Path) -> None:
    """Raise `ReadError` if the uncompressed size or a sheet's dimensions exceed their limits."""
    limits.check_archive_size(path)
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                extent = _EXTENT.search(member.read(4096))
            if extent:
                columns = sum(
                    26**power * (letter - 64) for power, letter in enumerate(reversed(extent[1]))
                )
                limits.check_limit(
                    path, columns * int(extent[2]), limits.MAX_SHEET_CELLS, "cells in a sheet"
                )
