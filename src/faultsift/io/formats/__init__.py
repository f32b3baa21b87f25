"""File formats. Each is a module with ``load(path, options) -> FileContents``, listed here."""

from importlib import import_module
from pathlib import Path

import numpy as np

from faultsift.data import Floats
from faultsift.errors import ReadError
from faultsift.io import limits
from faultsift.io.formats.contents import FileContents
from faultsift.io.options import ReadOptions
from faultsift.io.read_errors import translate_read_errors
from faultsift.io.signatures import find_format_suffix
from faultsift.text import format_list

#: The module and display name of each recording format, by suffix. Other files are read as tables.
_FORMATS = {
    suffix: (module, format_name)
    for module, format_name, suffixes in (
        ("audio", "audio", ".wav .wave .flac .w64 .rf64 .aif .aiff"),
        ("hdf5", "an HDF5 file", ".h5 .hdf5 .hdf .he5"),
        ("json_samples", "JSON", ".json"),
        ("lvm", "a LabVIEW measurement file", ".lvm"),
        ("mat", "a MAT file", ".mat"),
        ("mdf", "an MDF file", ".mf4 .mdf"),
        ("npy", "a NumPy file", ".npy .npz"),
        ("tdms", "a TDMS file", ".tdms"),
        ("uff", "a universal file", ".uff .unv .uf .uff58 .ufb"),
    )
    for suffix in suffixes.split()
}


def is_recording_format(path: Path) -> bool:
    """Return whether the suffix of `path` denotes a recording format instead of a table."""
    return path.suffix.lower() in _FORMATS


def load_file(path: Path, options: ReadOptions) -> FileContents:
    """Return every signal in the file at `path`."""
    suffix = path.suffix.lower()
    if suffix not in _FORMATS:
        with translate_read_errors(path, "a recording"):
            suffix = find_format_suffix(path) or suffix
    module, format_name = _FORMATS.get(suffix, ("tabular", "a table"))
    loader = import_module(f"{__name__}.{module}").load
    with translate_read_errors(path, format_name):
        contents: FileContents = loader(path, options)
    if contents.non_signals:
        contents.notes.append(f"Not signals: {format_list(dict.fromkeys(contents.non_signals))}.")
    contents.notes = list(dict.fromkeys(contents.notes))
    if not contents.channels:
        raise ReadError(
            " ".join([f"{path} contains no recording.", *contents.notes, *contents.problems])
            + " Export the samples of a time signal."
        )
    limits.check_limit(path, len(contents.channels), limits.MAX_CHANNELS, "channels")
    return contents


def load_matrix(path: Path, options: ReadOptions) -> Floats:
    """Return the one 2-D array of a MAT, HDF5 or NumPy file, or the one named `options.channel`."""
    module, format_name = _FORMATS[path.suffix.lower()]
    if not (reader := getattr(import_module(f"{__name__}.{module}"), "read_variables", None)):
        raise ReadError(f"{path} is {format_name}, which has no rows. Omit --layout rows.")
    with translate_read_errors(path, format_name):
        matrices = {
            ".".join(key): value
            for key, value in reader(path).items()
            if isinstance(value, np.ndarray)
            and value.dtype.kind in "iuf"
            and value.ndim == 2
            and min(value.shape) > 1
        }
    name = next(iter(matrices)) if len(matrices) == 1 else options.channel
    if name in matrices:
        return np.asarray(matrices[name], np.float64)
    raise ReadError(
        f"{path}: --layout rows needs one 2-D array, but it has {format_list(matrices) or 'none'}."
        + " Select one with --channel." * bool(matrices)
    )
