"""Conversion of recordings to a table of the health indicators of `faultsift.analysis`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from faultsift.analysis import analyze_recording
from faultsift.data import Recording
from faultsift.errors import InputError
from faultsift.io import Table, table_from_frame
from faultsift.io.inputs import RecordingSource
from faultsift.io.source import check_times
from faultsift.parallel import parallel_map
from faultsift.prognostics.histories import strip_single_channel
from faultsift.text import format_list

#: In these states, a channel's levels do not indicate health.
_IDLE_STATES = ("stopped", "dead")


class IndicatorTable(NamedTuple):
    """One row for each recording."""

    table: Table
    #: The columns of `table` that come from the manifest, besides the unit and the time.
    metadata_columns: tuple[str, ...]
    #: The distinct sampling rates and physical units, on which the indicators depend.
    acquisitions: tuple[str, ...]


def compute_indicator_table(sources: Sequence[RecordingSource], name: Path) -> IndicatorTable:
    """Analyse each of `sources`, and return its unit, time, conditions and indicators."""
    if unassigned := [source.name for source in sources if source.unit is None]:
        raise InputError(
            f"{name}: recording {format_list(unassigned, 3)} has no unit. Give a manifest with "
            "the columns 'file', 'unit' and 'time'."
        )
    check_times(sources)
    rows, acquisitions = zip(*parallel_map(_measure, sources, stage="Analysing"), strict=True)
    frame = pd.DataFrame(rows).dropna(axis="columns", how="all")
    metadata_columns = {key: None for source in sources for key in source.conditions}
    return IndicatorTable(
        replace(table_from_frame(frame, name), counter_columns=()),
        tuple(metadata_columns),
        tuple(sorted(set().union(*acquisitions))),
    )


def _measure(source: RecordingSource) -> tuple[dict[str, Any], set[str]]:
    recording = source if isinstance(source, Recording) else source.read()
    if any(channel.rate_hz is None for channel in recording.channels):
        raise InputError(
            f"{recording.name} has no sampling rate. Add a 'rate' column to the manifest, or give "
            "--rate."
        )
    analysis = analyze_recording(recording)
    # Amplitudes at single orders are too noisy to generalise from a few failures.
    ignored_keys = {
        f"{channel.name}/{name}"
        for channel in analysis.channels
        for name in (channel.indicators if channel.state in _IDLE_STATES else channel.amplitudes)
    }
    indicators = strip_single_channel(
        {
            key: None if key in ignored_keys else value
            for key, value in analysis.get_indicators().items()
        }
    )
    row = {"unit": recording.unit, "time": recording.time, **recording.conditions, **indicators}
    acquisitions = {
        f"{channel.physical_unit or 'no unit'} at {channel.rate_hz / 1000:.3g} kHz"
        for channel in recording.channels
        if channel.rate_hz
    }
    return row, acquisitions
