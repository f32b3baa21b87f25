"""Input size limits. Each is well above normal use, and is checked before expensive parsing."""

import gzip
import zipfile
from pathlib import Path

from faultsift.errors import ReadError

MAX_CHANNELS = 1024
MAX_COLUMNS = 20_000
#: Non-numeric columns in delimited text. Each needs slow, per-column type inference.
MAX_TEXT_COLUMNS = 2000
MAX_LINE_CHARACTERS = 1_000_000
#: Title and settings lines above a table.
MAX_PREAMBLE_LINES = 500
#: Depth of nested structs or directories.
MAX_NESTING_DEPTH = 32
#: Uncompressed size of a MAT, HDF5, NPZ, gzip, Parquet or workbook file.
MAX_UNPACKED_BYTES = 2**31
#: Size of an LVM file, JSON file or serial log. Their parsers need ten times as much memory.
MAX_PARSED_TEXT_BYTES = 2**28
#: Cells in the bounding rectangle of a sheet's content.
MAX_SHEET_CELLS = 50_000_000
#: The highest compression ratio of the deflate algorithm.
_MAX_DEFLATE_RATIO = 1032


def check_limit(path: Path, count: int, limit: int, description: str) -> None:
    """Raise `ReadError` if `count` exceeds `limit`. `description` names what is counted."""
    if count > limit:
        raise ReadError(
            f"{path} has more than {limit:,} {description}, which is the limit. "
            "Split it, or save only the part that you need."
        )


def check_unpacked_size(path: Path, size: int) -> None:
    """Raise `ReadError` if the uncompressed `size` exceeds `MAX_UNPACKED_BYTES`."""
    check_limit(path, size, MAX_UNPACKED_BYTES, "bytes when unpacked")


def check_gzip_size(path: Path) -> None:
    """Raise `ReadError` if a gzip file exceeds `MAX_UNPACKED_BYTES`. Its size field may wrap."""
    if path.stat().st_size * _MAX_DEFLATE_RATIO > MAX_UNPACKED_BYTES:
        with gzip.open(path) as stream:
            check_unpacked_size(path, stream.seek(MAX_UNPACKED_BYTES + 1))


def check_archive_size(path: Path) -> None:
    """Raise `ReadError` if the members of a zip archive exceed `MAX_UNPACKED_BYTES` in total."""
    with zipfile.ZipFile(path) as archive:
        check_unpacked_size(path, sum(member.file_size for member in archive.infolist()))
