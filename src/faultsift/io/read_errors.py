"""Translation of file system and parser exceptions to `ReadError`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from faultsift.errors import FaultsiftError, ReadError
from faultsift.io.signatures import describe_binary_format
from faultsift.text import format_suggestion


def check_file(path: Path) -> None:
    """Raise `ReadError` unless `path` is a non-empty regular file."""
    if path.is_file() and path.stat().st_size:
        return
    if path.is_dir():
        raise ReadError(f"{path} is a directory. Pass one file.")
    if not path.exists():
        sibling_names = (sibling.name for sibling in path.parent.glob("*"))
        raise ReadError(
            f"{path} does not exist. Check the path.{format_suggestion(path.name, sibling_names)}"
        )
    if not path.is_file():
        raise ReadError(f"{path} is a pipe or a device. Save its data to a regular file first.")
    raise ReadError(f"{path} is empty. Export or copy it again.")


@contextmanager
def translate_read_errors(path: Path, format_name: str) -> Iterator[None]:
    """Check that `path` is a file, and convert any exception in the block to `ReadError`."""
    try:
        check_file(path)
        with np.errstate(all="ignore"):  # The quality checks report infinite samples.
            yield
    except FaultsiftError:
        raise
    except UnicodeError as error:
        if description := describe_binary_format(path):
            raise ReadError(f"{path} {description}") from error
        raise ReadError(
            f"{path} is not {getattr(error, 'encoding', 'valid')} text. If it is text, name its "
            "encoding, as in --encoding cp1252 (Windows) or --encoding utf-16 (Excel's 'Unicode "
            "text'). If not, save it as WAV, FLAC, MAT, HDF5, TDMS, UFF, NumPy or Parquet."
        ) from error
    except PermissionError as error:
        raise ReadError(
            f"{path}: permission denied. Close any program that uses it, or check its permissions."
        ) from error
    except MemoryError as error:
        raise ReadError(f"{path} does not fit in memory. Split it, or save it as WAV.") from error
    except Exception as error:  # Parsers raise arbitrary exception types for damaged files.
        cause = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
        raise ReadError(
            f"{path} cannot be read as {format_name}: {cause}. It may be damaged, truncated or in "
            "another format. Export or copy it again."
        ) from error
