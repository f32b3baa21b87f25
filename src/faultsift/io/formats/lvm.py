"""LabVIEW measurement files, parsed with lvm_read. Its ``read`` is avoided: it loads pickles."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import lvm_read
import numpy as np

from faultsift.data import Floats, Indices
from faultsift.data.dates import parse_time
from faultsift.errors import InputError
from faultsift.io import limits, names
from faultsift.io.formats.contents import FileContents
from faultsift.io.options import ReadOptions
from faultsift.io.timing.axis import check_time_column, detect_time_vector, interpret_times
from faultsift.io.timing.time_base import (
    Segment,
    TimeBase,
    declare_step,
    join_segments,
    merge_time_bases,
)

#: LabVIEW writes a step of at least this with six decimals, and a smaller one with seven digits.
_FIXED_POINT_STEP = 1e-4
_SIGNATURE = "LabVIEW Measurement"
_SPECIAL_BLOCK = re.compile(
    r"\*\*\*Start_Special\*\*\*.*?(?:\*\*\*End_Special\*\*\*[^\n]*\n?|\Z)", re.DOTALL
)


class _Column(NamedTuple):
    """One channel of one segment."""

    samples: Floats
    #: The channel's entries in the segment header.
    settings: dict[str, Any]
    x_values: Floats | None


def load(path: Path, options: ReadOptions) -> FileContents:
    """Return the channels, each concatenated across the file's segments and appended runs."""
    limits.check_limit(path, path.stat().st_size, limits.MAX_PARSED_TEXT_BYTES, "bytes")
    # LabVIEW writes in the system code page. `add_channel` reports a damaged name or unit.
    text = path.read_text(options.encoding, errors="replace").lstrip("\ufeff")
    if not text.startswith(_SIGNATURE):  # Saved with "No headers".
        from faultsift.io.formats import tabular

        return tabular.load(path, options)
    segments = [segment for run in text.split(_SIGNATURE)[1:] for segment in _parse_run(run)]
    check_time_column(path, [name for segment in segments[:1] for name in segment], options)
    contents = FileContents()
    parts: dict[str, list[tuple[_Column, Segment]]] = {}
    for columns in segments:
        # An array that is written as a waveform has its times in an ordinary channel.
        axes = {
            name: axis.measure_time_base()
            for name, column in columns.items()
            if len(columns) > 1 and (options.time_column or names.is_time_name(name))
            if (
                axis := detect_time_vector(
                    name, column.samples, column.settings.get("Y_Unit_Label"), options
                )
            )
        }
        for name, column in columns.items():
            dimension = column.settings.get("X_Dimension") or "Time"
            if not names.is_possible_time_name(dimension):
                contents.non_signals.append(f"{name} (a spectrum or other function of {dimension})")
            elif name not in axes:
                segment = _describe_segment(column, [*axes.values()][:1], options)
                parts.setdefault(name, []).append((column, segment))
    for name, pairs in parts.items():
        first, last = pairs[0][0], pairs[-1][0]
        samples = np.concatenate([column.samples for column, _ in pairs])
        time_base = join_segments([segment for _, segment in pairs])
        contents.add_channel(name, samples, [time_base], first.settings.get("Y_Unit_Label"))
        contents.start_time = contents.start_time or _parse_start_time(first.settings)
        if (missing_count := last.settings.get("Samples", 0) - len(last.samples)) > 0:
            contents.record_truncation(len(samples), len(samples) + missing_count)
    return contents


def _parse_run(text: str) -> list[dict[str, _Column]]:
    """Parse the text that follows one file header into the columns of each segment."""
    # Old versions omit the Decimal_Separator field.
    prefix = "Decimal_Separator\t,\n" * bool(
        re.search(r"^Delta_X\t\d+,\d", text[:100_000], re.MULTILINE)
    )
    # lvm_read takes a special block for samples, and needs exact empty lines between segments.
    text = _SPECIAL_BLOCK.sub("", text)
    if " \n" in text:
        text = "\n".join(line.rstrip(" ") for line in text.split("\n"))
    file = lvm_read.read_str(prefix + _SIGNATURE + re.sub(r"\n(?:[\t,]?\n){2,}", "\n\n", text))
    return [_split_segment(file[index]) for index in range(file["Segments"])]


def _split_segment(segment: dict[str, Any]) -> dict[str, _Column]:
    titles = segment["Channel names"]
    unique_names = names.deduplicate_names(titles)
    # Settings are aligned with their channel's column, except that column 0 holds their names.
    shift = titles[:1] == ["X_Value"]
    packet_rows = max((count for count in segment.get("Samples", ()) if count > 0), default=0)
    columns, x_values = {}, None
    for index, values in enumerate(segment["data"].T):
        if titles[index] == "X_Value":
            x_values = None if np.isnan(values).all() else values
        elif titles[index] != "Comment" and len(valid := np.flatnonzero(~np.isnan(values))):
            settings = {
                key: row[index - shift]
                for key, row in segment.items()
                if isinstance(row, list) and key[0].isupper() and index - shift < len(row)
            }
            sample_count = settings.get("Samples", packet_rows)
            rows = _find_sample_rows(valid, sample_count, packet_rows)
            # A single X column has the times of the channel with the most samples per packet.
            has_other_step = sample_count < packet_rows and settings.get("Delta_X") != 1
            is_other_axis = has_other_step and titles.count("X_Value") == 1
            x_head = None if x_values is None or is_other_axis else x_values[rows]
            columns[unique_names[index]] = _Column(values[rows], settings, x_head)
    return columns


def _find_sample_rows(filled_rows: Indices, sample_count: int, packet_rows: int) -> Indices:
    """Return a channel's rows. With fewer samples per packet than another, it has empty cells."""
    rows = np.arange(filled_rows[-1] + 1)
    if 0 < sample_count < packet_rows and (filled_rows % packet_rows < sample_count).all():
        return rows[rows % packet_rows < sample_count]
    return rows


def _describe_segment(
    column: _Column, channel_times: list[TimeBase], options: ReadOptions
) -> Segment:
    step, unit = column.settings.get("Delta_X", 0), column.settings.get("X_Unit_Label") or None
    uncertainty = 5e-7 / step if step >= _FIXED_POINT_STEP else 5e-7
    time_unit = None if channel_times else options.time_unit
    candidates = [*channel_times, declare_step(step, unit, uncertainty, "Delta_X", time_unit)]
    # With the default step, LabVIEW fills the X column with sample numbers.
    if column.x_values is not None and not (step == 1 and (np.diff(column.x_values) == 1).all()):
        axis = interpret_times(column.x_values, "the X column", unit or "s", time_unit)
        candidates.append(axis.measure_time_base())
    scale = names.parse_time_unit(time_unit or unit) or 1.0
    clock = re.fullmatch(
        r"(\d+):(\d+):(\d+\.?\d*)", column.settings.get("Time", "").replace(",", ".")
    )
    time_of_day = 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3]) if clock else np.nan
    starts = (column.settings.get("X0", np.nan) * scale, time_of_day)
    return Segment(len(column.samples), merge_time_bases(candidates), starts)


def _parse_start_time(settings: dict[str, Any]) -> datetime | None:
    """Return the segment's start, unless it is LabVIEW's epoch in 1903 or 1904."""
    with suppress(InputError):
        time = parse_time(f"{settings.get('Date')} {settings.get('Time')}")
        return time if isinstance(time, datetime) and time.year > 1970 else None
    return None
