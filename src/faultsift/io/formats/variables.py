"""Detection of signals among the named variables of MAT, HDF5, NumPy and JSON files."""

from collections.abc import Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultsift.data import Channel
from faultsift.io import limits, names
from faultsift.io.formats.contents import FileContents, to_native_array
from faultsift.io.formats.variable_settings import Settings, VariablePath, measure_affinity
from faultsift.io.options import ReadOptions
from faultsift.io.timing import sequences
from faultsift.io.timing.axis import check_time_column, detect_time_vector
from faultsift.io.timing.time_base import TimeBase

type Variables = dict[VariablePath, Any]
type _Vectors = dict[VariablePath, NDArray[Any]]
_MIN_SAMPLES = 16
#: Minimum ratio of length to width for a matrix to contain signals.
_MIN_ASPECT_RATIO = 4


def find_signals(path: Path, variables: Variables, options: ReadOptions) -> FileContents:
    """Return one channel per vector, and per column of a tall matrix, with its rate and unit."""
    contents = FileContents()
    scalars, vectors = _sort_variables(path, variables, contents)
    limits.check_limit(path, len(vectors), 2 * limits.MAX_CHANNELS, "channels")
    check_time_column(path, [".".join(key) for key in vectors], options)
    settings = Settings(scalars, list(vectors))
    max_length = max(map(len, vectors.values()), default=0)
    axes: dict[VariablePath, TimeBase] = {}
    signals: _Vectors = {}
    auxiliary: _Vectors = {}
    spectrum_lengths = set()
    for key, values in vectors.items():
        name, unit = ".".join(key), settings.find_unit(key, is_time=True)
        is_axis = key[-1] == "1" or any(part.casefold() in ("x", "x_values") for part in key[:-1])
        if names.is_frequency_name(key[-1]) and sequences.is_ramp(values):
            spectrum_lengths.add(len(values))
            contents.non_signals.append(name)
        elif len(vectors) > 1 and (
            axis := detect_time_vector(name, values, unit, options, is_axis=is_axis)
        ):
            axes[key] = axis.measure_time_base()
            contents.start_time = contents.start_time or axis.start_time
            contents.non_signals.append(name)
            if values.dtype.kind in "iuf" and not names.is_time_name(key[-1]):
                auxiliary[key] = values
        elif values.dtype.kind in "Mm" or len(values) < min(256, max_length / 100):
            contents.non_signals.append(key[0])
        elif names.is_metadata_name(key[-1], sequences.is_integer_valued(values[:200])):
            contents.non_signals.append(key[0])
            if not names.is_label_name(key[-1]):
                auxiliary[key] = values
        else:
            signals[key] = values
    measured = {
        key: _find_time_vector(
            key, {axis: axes[axis] for axis in axes if len(vectors[axis]) == len(values)}, signals
        )
        for key, values in (signals | auxiliary).items()
    }
    declared = {key: settings.find_rates(key) for key in signals}
    # A declared rate that contradicts the times of only some signals belongs to the others.
    fitting_sources = {
        rate.source
        for key in signals
        for rate in declared[key]
        if _is_consistent(rate, measured[key])
    }
    for key, values in signals.items():
        if settings.is_spectrum(key) or (len(values) in spectrum_lengths and not measured[key]):
            contents.non_signals.append(f"{'.'.join(key)} (a spectrum)")
            continue
        rates = [
            rate
            for rate in declared[key]
            if _is_consistent(rate, measured[key]) or rate.source not in fitting_sources
        ]
        unit = settings.find_unit(key, is_time=False)
        if unit and values.dtype.kind in "iu" and (scale_name := settings.find_scale_name(key)):
            contents.notes.append(
                f"The integer samples have no unit, because {scale_name!r} may convert them to "
                f"{unit}. Save them scaled, or confirm the unit with --physical-unit."
            )
            unit = None
        contents.add_channel(".".join(key), to_native_array(values), measured[key] + rates, unit)
    for key, values in auxiliary.items():
        channel = Channel(".".join(key), to_native_array(values), None)
        contents.add_auxiliary_channel(channel, measured[key] + settings.find_rates(key))
    contents.rpm = settings.find_speed()
    contents.start_time = contents.start_time or settings.find_start_time()
    return contents


def _sort_variables(
    path: Path, variables: Variables, contents: FileContents
) -> tuple[dict[VariablePath, float | str], _Vectors]:
    """Return the numbers and strings, and the vectors and matrix columns, of `variables`."""
    scalars: dict[VariablePath, float | str] = {}
    vectors: _Vectors = {}
    for key, value in variables.items():
        if isinstance(value, np.ndarray) and value.size == 1:
            value = value.item()
        if isinstance(value, Real):
            scalars[key] = float(value)
        elif isinstance(value, str | bytes):
            scalars[key] = value if isinstance(value, str) else value.decode(errors="replace")
        elif (matrix := to_channel_matrix(path, value)) is None:
            contents.non_signals.append(key[0])
        elif matrix.shape[1] == 1:
            vectors[key] = matrix[:, 0]
        else:
            vectors |= {(*key, str(number)): column for number, column in enumerate(matrix.T, 1)}
    return scalars, vectors


def _find_time_vector(
    key: VariablePath, axes: Mapping[VariablePath, TimeBase], signals: _Vectors
) -> list[TimeBase]:
    """Return the nearest of `axes`, skipping those in a struct that has its own signals."""
    candidates = [
        axis
        for axis in axes
        if key[: len(axis) - 1] == axis[:-1]
        or not any(other[:-1] == axis[:-1] for other in signals)
    ]
    ranks = {axis: (bool(axes[axis].rate_hz), measure_affinity(axis, key)) for axis in candidates}
    return [axes[axis] for axis in candidates if ranks[axis] == max(ranks.values())]


def _is_consistent(rate: TimeBase, measured: list[TimeBase]) -> bool:
    return not (rate.rate_hz and any(item.contradicts_rate(rate.rate_hz) for item in measured))


def flatten_variables(path: Path, variables: Mapping[str, Any]) -> Variables:
    """Return the leaves of nested structs, cells and structured arrays, by their path."""
    return dict(_flatten_variables(path, (), variables))


def to_channel_matrix(path: Path, array: Any) -> NDArray[Any] | None:
    """Return a real vector or tall matrix as (n_samples, n_channels), otherwise ``None``."""
    if not (isinstance(array, np.ndarray) and array.dtype.kind in "iufMm"):
        return None
    array = np.atleast_2d(array.squeeze())
    matrix = array.T if array.shape[0] < array.shape[1] else array
    if (
        matrix.ndim > 2
        or not matrix.size
        or len(matrix) < max(_MIN_SAMPLES, _MIN_ASPECT_RATIO * matrix.shape[1])
    ):
        return None
    limits.check_limit(path, matrix.shape[1], limits.MAX_CHANNELS, "channels")
    return matrix


def _flatten_variables(
    path: Path, key: VariablePath, value: Any
) -> Iterator[tuple[VariablePath, Any]]:
    limits.check_limit(path, len(key), limits.MAX_NESTING_DEPTH, "levels of nesting")
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {name: value[name] for name in value.dtype.names}
    if isinstance(value, Mapping):
        for name, child in _get_struct_fields(value).items():
            if not name.startswith("__"):
                yield from _flatten_variables(path, (*key, name), child)
    elif isinstance(value, list):
        for number, child in enumerate(value, 1):
            yield from _flatten_variables(path, (*key, str(number)), child)
    else:
        yield key, value


def _get_struct_fields(struct: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the fields of a struct, or the elements of a struct array keyed by name."""
    columns = list(struct.values())
    if len(columns) < 2 or not all(
        isinstance(column, list) and len(column) == len(columns[0]) for column in columns
    ):
        return struct
    titles = next((struct[name] for name in struct if name.casefold() == "name"), None)
    rows = [dict(zip(struct, row, strict=True)) for row in zip(*columns, strict=True)]
    keys = [
        titles[index] if titles and isinstance(titles[index], str) else str(index + 1)
        for index in range(len(rows))
    ]
    return dict(zip(names.deduplicate_names(keys), rows, strict=True))
