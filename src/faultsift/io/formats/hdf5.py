"""HDF5 files, read with h5py. Groups are treated as structs, and attributes as their fields."""

from pathlib import Path
from typing import Any

import numpy as np

from faultsift.errors import ReadError
from faultsift.io import limits
from faultsift.io.formats.contents import FileContents
from faultsift.io.formats.variables import Variables, find_signals
from faultsift.io.names import natural_sort_key
from faultsift.io.options import ReadOptions

#: The ``NAME`` of a dataset that netCDF-4 writes for a dimension without values.
_EMPTY_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


def load(path: Path, options: ReadOptions) -> FileContents:
    """Return the signals among the datasets, named by their path, as in ``run.accel``."""
    return find_signals(path, read_variables(path), options)


def read_variables(path: Path) -> Variables:
    """Return every dataset and attribute. Nothing is unpickled."""
    import h5py

    variables: Variables = {}
    names = check_hdf5_file(path)
    with h5py.File(path, locking=False) as file:
        for name in ("/", *sorted(names, key=natural_sort_key)):
            item, key = file[name], tuple(filter(None, name.split("/")))
            limits.check_limit(path, len(key), limits.MAX_NESTING_DEPTH, "levels of nesting")
            if "pandas_type" in item.attrs:
                raise ReadError(
                    f"{path} is a pandas HDF store, which is not read. Save the table with "
                    "to_parquet or to_csv."
                )
            if _EMPTY_DIMENSION in str(item.attrs.get("NAME")):
                continue
            if isinstance(item, h5py.Dataset) and item.shape is not None:
                array = item[()]
                if fields := item.dtype.names:
                    variables |= {(*key, field): array[field] for field in fields}
                else:
                    variables[key] = _apply_scaling(array, item.attrs)
            variables |= {(*key, attribute): value for attribute, value in item.attrs.items()}
    return variables


def check_hdf5_file(path: Path) -> list[str]:
    """Return the names of all objects. Raise `ReadError` for external or oversized data."""
    import h5py

    names, sizes = [], []
    with h5py.File(path, locking=False) as file:

        def visit_link(name: str, link: Any) -> bool | None:
            if not isinstance(link, h5py.HardLink):  # A soft link is an alias within the file.
                return isinstance(link, h5py.ExternalLink) or None
            names.append(name)
            if isinstance(item := file[name], h5py.Dataset):
                sizes.append(item.nbytes)
                return bool(item.external or item.is_virtual) or None
            return None

        if file.visititems_links(visit_link):
            raise ReadError(f"{path} links to external data. Save it as one self-contained file.")
    limits.check_unpacked_size(path, sum(sizes))
    return names


def _apply_scaling(array: Any, attributes: Any) -> Any:
    """Mask missing values, then unpack, as the netCDF attribute conventions specify."""
    if np.asarray(array).dtype.kind not in "iuf":
        return array

    def get_numbers(name: str) -> list[Any]:
        values = np.ravel(attributes[name] if name in attributes else [])
        return list(values) if values.dtype.kind in "iuf" else []

    is_missing = np.isin(array, get_numbers("_FillValue") + get_numbers("missing_value"))
    for lowest in get_numbers("valid_min") or get_numbers("valid_range")[:1]:
        is_missing |= array < lowest
    for highest in get_numbers("valid_max") or get_numbers("valid_range")[1:]:
        is_missing |= array > highest
    if is_missing.any():
        array = np.where(is_missing, np.nan, array)
    if "scale_factor" in attributes or "add_offset" in attributes:
        scale = np.asarray(attributes.get("scale_factor", 1), np.float64)
        array = array * scale + attributes.get("add_offset", 0)
    return array
