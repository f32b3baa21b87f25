"""MATLAB files of every version, read with pymatreader."""

import struct
import zlib
from pathlib import Path
from typing import Any

import pymatreader

from faultsift.io import limits
from faultsift.io.formats.contents import FileContents
from faultsift.io.formats.hdf5 import check_hdf5_file
from faultsift.io.formats.variables import Variables, find_signals, flatten_variables
from faultsift.io.library_output import suppress_warnings
from faultsift.io.names import natural_sort_key
from faultsift.io.options import ReadOptions

_HEADER_BYTES = 128
_COMPRESSED_DATA_TYPE = 15


def load(path: Path, options: ReadOptions) -> FileContents:
    """Return the signals among the variables, structs and cells of a MAT file."""
    return find_signals(path, read_variables(path), options)


def read_variables(path: Path) -> Variables:
    """Return every variable, struct field and cell."""
    with path.open("rb") as stream:
        version = stream.read(_HEADER_BYTES)[-4:]
    is_hdf5 = version in (b"\0\2IM", b"\2\0MI")
    if is_hdf5:
        check_hdf5_file(path)
    elif version[2:] in (b"IM", b"MI"):
        tag_format = "<II" if version[2:] == b"IM" else ">II"
        limits.check_unpacked_size(path, _get_unpacked_size(path, tag_format))
    # pymatreader warns about objects and strings, which the notes already list as non-signals.
    with suppress_warnings(UserWarning, r"pymatreader\."):
        variables = pymatreader.read_mat(path)
    return flatten_variables(path, _sort_keys(variables) if is_hdf5 else variables)


def _get_unpacked_size(path: Path, tag_format: str) -> int:
    """Return the declared uncompressed size in bytes of a version 5 or 7 file's variables."""
    total = 0
    with path.open("rb") as stream:
        stream.seek(_HEADER_BYTES)
        while len(tag_bytes := stream.read(8)) == 8:
            data_type, size = struct.unpack(tag_format, tag_bytes)
            end = stream.tell() + size
            if data_type == _COMPRESSED_DATA_TYPE:
                _, size = struct.unpack(
                    tag_format, zlib.decompressobj().decompress(stream.read(4096), 8)
                )
            elif not size:
                break
            total += size
            stream.seek(end)
    return total


def _sort_keys(value: Any) -> Any:
    """Sort dictionary keys recursively: their order in a version 7.3 file varies between runs."""
    if isinstance(value, dict):
        return {name: _sort_keys(value[name]) for name in sorted(value, key=natural_sort_key)}
    return list(map(_sort_keys, value)) if isinstance(value, list) else value
