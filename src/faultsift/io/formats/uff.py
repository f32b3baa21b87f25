"""Universal files (data sets 58 and 58b), read with pyuff."""

import os
import re
import tempfile
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import pyuff

from faultsift.data.problems import Problem, ProblemKind
from faultsift.io import limits, names
from faultsift.io.formats.contents import FileContents
from faultsift.io.options import ReadOptions
from faultsift.io.timing.axis import interpret_times
from faultsift.io.timing.time_base import TimeBase, declare_step

_FUNCTION_SET, _UNITS_SET = 58, 164
#: Format codes for function types, the time abscissa, and real ordinate types.
_UNKNOWN, _TIME_RESPONSE = 0, 1
_TIME = 17
_REAL = (2, 4)
_DIRECTIONS = {1: "X", 2: "Y", 3: "Z", 4: "RX", 5: "RY", 6: "RZ"}
#: Motion in this direction and the following ones is an angle, which has no length unit.
_FIRST_ROTATION = 4
#: Relative error of the time step, which is stored with six digits.
_STEP_ERROR = 5e-6
#: The length units, by the factor that data set 164 gives from metres.
_LENGTH_UNITS = {1.0: "m", 100.0: "cm", 1000.0: "mm", 1e6: "um", 39.37: "in", 3.281: "ft"}
#: The time part of the unit of displacement, velocity and acceleration, by their ordinate type.
_MOTION_UNITS = {8: "", 11: "/s", 12: "/s^2"}
_DELIMITER = b"    -1"
#: pyuff accepts a delimiter only with no trailing spaces, or with 74.
_PADDED_DELIMITER = re.compile(rb"    -1 {1,73}(?=\r?\n)")
#: The start of a data set 58, followed by its eleven header records.
_FUNCTION_HEADER = re.compile(rb"    -1 *\r?\n    58(b?)[^\n]*\n(?:[^\n]*\n){11}")


def load(path: Path, options: ReadOptions) -> FileContents:
    """Return the time histories, named by title if titles are unique, otherwise by location."""
    contents = FileContents()
    histories, units = [], []
    length_unit = None
    for dataset in _read_datasets(path, options.encoding, contents):
        if dataset["type"] == _UNITS_SET:
            length_unit = _LENGTH_UNITS.get(float(f"{dataset['length']:.4g}"))
        elif _is_time_history(dataset):
            histories.append(dataset)
            per_time = _MOTION_UNITS.get(dataset["ordinate_spec_data_type"])
            is_linear = per_time is not None and abs(dataset["rsp_dir"]) < _FIRST_ROTATION
            system_unit = f"{length_unit}{per_time}" if length_unit and is_linear else None
            units.append(_get_text_field(dataset, "ordinate_axis_units_lab") or system_unit)
        else:
            title = _get_text_field(dataset, "id1") or "untitled"
            contents.non_signals.append(f"{title} (a spectrum or other function)")
    titles = [_get_text_field(function, "id1") for function in histories]
    if not all(titles) or len(set(titles)) < len(titles):
        titles = [
            _format_location(function) or f"ch{number}"
            for number, function in enumerate(histories, 1)
        ]
    for title, history, unit in zip(titles, histories, units, strict=True):
        samples = history["data"][: history["num_pts"]]  # The last line may be padded.
        if len(samples):
            contents.add_channel(title, samples, [_read_time_base(history, options)], unit)
        if len(samples) < history["num_pts"]:
            contents.record_truncation(len(samples), history["num_pts"])
        with suppress(ValueError):  # The date format that the specification gives for ID line 3.
            start_time = datetime.strptime(_get_text_field(history, "id3"), "%d-%b-%y %H:%M:%S")
            contents.start_time = contents.start_time or start_time
    return contents


def _read_datasets(path: Path, encoding: str, contents: FileContents) -> list[dict[str, Any]]:
    """Read the function and unit data sets. pyuff needs UTF-8 headers and a closed last set."""
    original = path.read_bytes()
    content = _PADDED_DELIMITER.sub(_DELIMITER, original)
    if not content.rstrip(b" \r\n\0\x1a").endswith(_DELIMITER):
        start = max(content.rfind(_DELIMITER + end) for end in (b"\n", b"\r", b"  "))
        if header := _FUNCTION_HEADER.match(content, max(0, start)):
            content = content if header[1] else content[: content.rfind(b"\n") + 1]
            content += _DELIMITER + b"\n"
        else:
            message = "The file is truncated: its last data set was skipped."
            contents.problems.append(Problem(ProblemKind.TRUNCATED, message))
    content = _FUNCTION_HEADER.sub(
        lambda match: match[0].decode(encoding, "replace").encode(), content
    )
    with tempfile.TemporaryDirectory() as directory:
        if content != original:
            Path(directory, "copy.uff").write_bytes(content)
        file = pyuff.UFF(os.fspath(path if content == original else Path(directory, "copy.uff")))
        types = list(file.get_dataset_types())
        limits.check_limit(path, types.count(_FUNCTION_SET), limits.MAX_CHANNELS, "channels")
        return [
            file.read_datasets(index)
            for index, kind in enumerate(types)
            if kind in (_FUNCTION_SET, _UNITS_SET)
        ]


def _read_time_base(history: dict[str, Any], options: ReadOptions) -> TimeBase:
    unit = _get_text_field(history, "abscissa_axis_units_lab") or "s"
    if history["abscissa_spacing"]:
        step = history["abscissa_inc"]
        return declare_step(step, unit, _STEP_ERROR, "the abscissa increment", options.time_unit)
    times = history["x"][: history["num_pts"]]
    unit = unit if names.parse_time_unit(unit) else "s"
    return interpret_times(times, "the abscissa", unit, options.time_unit).measure_time_base()


def _is_time_history(function: dict[str, Any]) -> bool:
    kind, axis = function["func_type"], function["abscissa_spec_data_type"]
    has_time_axis = axis == _TIME or names.parse_time_unit(function["abscissa_axis_units_lab"])
    is_time_function = kind == _TIME_RESPONSE or (kind == _UNKNOWN and bool(has_time_axis))
    return is_time_function and function["ord_data_type"] in _REAL


def _get_text_field(function: dict[str, Any], key: str) -> str:
    text = str(function.get(key) or "").strip()
    return "" if text.upper() == "NONE" else text


def _format_location(function: dict[str, Any]) -> str:
    """Return the part, node and direction at which a response was measured."""
    node, direction = function.get("rsp_node"), function.get("rsp_dir") or 0
    parts = (
        _get_text_field(function, "rsp_ent_name"),
        str(node or ""),
        _DIRECTIONS.get(abs(direction)),
    )
    return ":".join(filter(None, parts))
