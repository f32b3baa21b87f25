"""Synthetic files in the layouts of loggers, oscilloscopes and historians."""

import json
import re

import numpy as np
import pytest

from faultsift import read
from faultsift.errors import ReadError
from faultsift.io import read_table

#: The files that are refused, with a pattern for the message.
ERRORS = {
    "rate_changes.tdms": "between 1000 and 10000 Hz",
    "unknown_scale.tdms": "PieceWisePolynomial",
    "group_per_event.tdms": "more than one recording.*08:10:00.*--channel",
    "list_cells.parquet": "is a list of numbers.*--layout rows",
    "waveform_in_cell.csv": "column 'data'.*--layout rows",
}
#: The files that need an option. Without it, a note or a problem names that option.
OPTIONS = {
    "ms_timestamp_fraction.csv": {"time_unit": "ms"},
    "windows_names.lvm": {"encoding": "cp1252"},
}
PROBLEMS = {
    "appended_runs.lvm": "gap",
    "bursts.tdms": "gap",
    "stale_length.wav": "truncated",
    "scope_overrange_marker.csv": "data row 78",
}
FEATURE_TABLE = "word_in_first_row.csv"


def check_recording(path, expected):
    options = OPTIONS.get(path.name, {})
    for option in options:
        default = read(path)
        assert any(
            f"--{option.replace('_', '-')}" in text for text in default.notes + default.problems
        )
    recording = read(path, **options)
    assert len(recording.channels) == len(expected["channels"])
    for channel, (name, facts) in zip(
        recording.channels, expected["channels"].items(), strict=True
    ):
        samples = channel.samples[np.isfinite(channel.samples)].astype(float)
        assert channel.name == name or f".{name}." in channel.name
        assert (len(samples), np.sqrt(np.mean(samples**2))) == pytest.approx(
            (facts["n"], facts["rms"]), rel=1e-4
        )
        rate_hz = expected["rate_hz"]
        rate_hz = rate_hz[name] if isinstance(rate_hz, dict) else rate_hz
        assert channel.rate_hz == (rate_hz and pytest.approx(rate_hz, rel=2e-3))
        assert list(channel.gaps) == expected.get(
            "gaps", [400] * (path.name == "appended_runs.lvm")
        )
        assert channel.physical_unit == expected.get("unit", channel.physical_unit)
    problem = expected.get("problem") or PROBLEMS.get(path.name)
    assert (
        [problem in text for text in recording.problems] == [True] * bool(problem)
        if problem
        else not recording.problems
    )


def test_reader_cases(real_data, subtests):
    directory = real_data / "reader-cases"
    for name, expected in json.loads((directory / "expected.json").read_text()).items():
        with subtests.test(name):
            if name in ERRORS:
                with pytest.raises(ReadError, match=re.compile(ERRORS[name])):
                    read(directory / name)
            elif name == FEATURE_TABLE:
                table = read_table(directory / name)
                assert (list(table.frame), len(table.frame)) == (
                    expected["columns"],
                    expected["rows"],
                )
                assert "'OVER' in data row 1" in table.problems[0]
            elif name == "ascii_cut.uff":  # Its expected sample count is approximate.
                recording, whole = read(directory / name), read(directory / "units_in_164.uff")
                np.testing.assert_array_equal(
                    recording.channels[0].samples, whole.channels[0].samples[:192]
                )
                assert "truncated: 192 of 400" in recording.problems[0]
            else:
                check_recording(directory / name, expected)
