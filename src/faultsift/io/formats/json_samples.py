"""JSON: Edge Impulse's data acquisition format, or an object with arrays of samples."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from faultsift.errors import ReadError
from faultsift.io import limits
from faultsift.io.formats.contents import FileContents, to_native_array
from faultsift.io.formats.variables import find_signals, flatten_variables
from faultsift.io.options import ReadOptions
from faultsift.io.timing.axis import is_unix_time
from faultsift.io.timing.time_base import TimeBase, round_rate

#: Relative error of ``interval_ms``, which devices store in single precision.
_STEP_ERROR = 1e-6


def load(path: Path, options: ReadOptions) -> FileContents:
    """Return the sensors of an Edge Impulse sample, or the arrays of any other JSON object."""
    limits.check_limit(path, path.stat().st_size, limits.MAX_PARSED_TEXT_BYTES, "bytes")
    document = json.loads(path.read_text(options.encoding))
    if not isinstance(document, dict):
        raise ReadError(
            f"{path} is a JSON list, which is not read. Save an object with one array per channel, "
            "or a CSV file."
        )
    payload = document.get("payload")
    if not (isinstance(payload, dict) and {"interval_ms", "sensors", "values"} <= payload.keys()):
        return find_signals(path, flatten_variables(path, _convert_lists(document)), options)
    # With one sensor, `values` may be a flat list.
    sensors, values = payload["sensors"], np.array(payload["values"], np.float64)
    if (values := values.reshape(len(values), -1)).shape[1] != len(sensors):
        raise ReadError(
            f"{path} lists {len(sensors)} sensors, but has {values.shape[1]} values per sample. "
            "Export it again."
        )
    rate_hz = round_rate(1000 / float(payload["interval_ms"]), _STEP_ERROR)
    time_base = TimeBase(rate_hz, _STEP_ERROR, source="interval_ms")
    contents = FileContents()
    created = (document.get("protected") or {}).get("iat")
    if isinstance(created, int | float) and is_unix_time(created):
        contents.start_time = datetime.fromtimestamp(created, UTC)
    for sensor, samples in zip(sensors, values.T, strict=True):
        unit = None if sensor.get("units") in (None, "N/A", "wav") else str(sensor["units"])
        contents.add_channel(str(sensor["name"]), to_native_array(samples), [time_base], unit)
    return contents


def _convert_lists(value: Any) -> Any:
    """Convert lists of numbers, or of rows of numbers, to arrays. ``null`` becomes NaN."""
    if isinstance(value, dict):
        return {name: _convert_lists(child) for name, child in value.items()}
    if not isinstance(value, list):
        return value
    try:
        return np.array(value, np.float64)
    except TypeError, ValueError:
        return list(map(_convert_lists, value))
