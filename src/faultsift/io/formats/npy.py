"""NumPy ``.npy`` and ``.npz`` files. Pickled objects are never loaded."""

import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultsift.data import Channel
from faultsift.errors import ReadError
from faultsift.io import limits
from faultsift.io.formats.contents import (
    MAX_EAGER_SAMPLES,
    FileContents,
    FileSamples,
    to_native_array,
)
from faultsift.io.formats.variables import (
    Variables,
    find_signals,
    flatten_variables,
    to_channel_matrix,
)
from faultsift.io.options import ReadOptions
from faultsift.io.timing.axis import check_time_column, detect_time_vector
from faultsift.io.timing.sequences import is_ramp

#: The path of the array in a ``.npy`` file.
_UNNAMED = ()
#: With more rows than this, they may be recordings instead of channels.
_MAX_USUAL_CHANNELS = 4


def load(path: Path, options: ReadOptions) -> FileContents:
    """Return the named arrays of an archive, or one array's columns as ``ch1``, ``ch2``, ..."""
    variables = read_variables(path)
    if (array := variables.get(_UNNAMED)) is None:
        return find_signals(path, variables, options)
    if (matrix := to_channel_matrix(path, array)) is None or matrix.dtype.kind in "Mm":
        remedy = " If each row is a recording, use --layout rows." * (array.ndim == 2)
        return FileContents(
            notes=[f"Its array has shape {array.shape} and type {array.dtype}.{remedy}"]
        )
    column_count = matrix.shape[1]
    check_time_column(path, [str(number) for number in range(1, column_count + 1)], options)
    time_index = int(options.time_column or 1) - 1 if (options.time_column or "").isdecimal() else 0
    axis = None
    if column_count > 1:
        axis = detect_time_vector(
            str(time_index + 1), matrix[:, time_index], None, options, is_axis=True
        )
    time_bases = [replace(axis, source=f"column {axis.source}").measure_time_base()] if axis else []
    contents = FileContents(start_time=axis.start_time if axis else None)
    if array.ndim == 2 and len(array) == column_count > _MAX_USUAL_CHANNELS:
        contents.notes.append(
            "Each row was read as a channel. If each is a recording, use --layout rows."
        )
    # Stored models may have an irregular clock as ``ch1``, so the other columns keep their numbers.
    is_numbered = bool(axis) and not (options.time_column or is_ramp(matrix[:, time_index]))
    columns = (
        index for index in range(column_count) if is_numbered or not (axis and index == time_index)
    )
    for number, column in enumerate(columns, 1):
        samples = FileSamples(path.absolute(), len(matrix), partial(_read_column, column))
        if axis and column == time_index:
            contents.add_auxiliary_channel(Channel(f"ch{number}", samples, None), time_bases)
        else:
            is_large = matrix.size > MAX_EAGER_SAMPLES
            contents.add_channel(f"ch{number}", samples if is_large else samples[:], time_bases)
    return contents


def read_variables(path: Path) -> Variables:
    """Return the arrays of an archive, the fields of a structured array, or one memory map."""
    try:
        if zipfile.is_zipfile(path):
            limits.check_archive_size(path)
            with np.load(path, allow_pickle=False) as archive:
                return flatten_variables(path, dict(archive))
        array = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        if "object" not in str(error).casefold() or isinstance(error, ReadError):
            raise
        raise ReadError(
            f"{path} contains pickled Python objects, which could run code and are never loaded. "
            "Save plain arrays of numbers, as with numpy.savez(file, x=x, fs=rate)."
        ) from error
    if array.dtype.names:
        return {(name,): np.array(array[name]) for name in array.dtype.names}
    return {_UNNAMED: array}


def _read_column(column: int, path: Path, start: int, stop: int) -> NDArray[Any]:
    matrix = to_channel_matrix(path, np.lib.format.open_memmap(path, mode="r"))
    return np.empty(0) if matrix is None else to_native_array(np.array(matrix[start:stop, column]))
