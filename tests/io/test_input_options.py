"""The options that every command shares: pattern, layout, labels and recording metadata."""

import gzip
from dataclasses import fields
from datetime import UTC, datetime

import h5py
import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.io import savemat

import faultsift as fs
from faultsift.data.dates import parse_time, parse_times
from faultsift.errors import InputError, OutputError, ReadError
from faultsift.io import ReadOptions, limits, open_data, read_table
from faultsift.io.inputs import list_sources, open_input
from faultsift.io.options import DataOptions

SAMPLES = np.random.default_rng(0).normal(0, 0.1, (400, 3))


def write_recordings(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(directory / name, SAMPLES[:, 0], 8000)


@pytest.fixture
def rig(tmp_path):
    """24 cycles, with one file for each sensor. The pressure has twice the rate of the flow."""
    rng, labels = np.random.default_rng(0), np.arange(24) % 2
    pressure = rng.normal(size=(24, 1200)) * (1 + 3 * labels[:, None])
    np.savetxt(tmp_path / "pressure.txt", pressure, delimiter="\t", fmt="%.4f")
    np.savetxt(tmp_path / "flow.txt", rng.normal(size=(24, 600)), delimiter="\t", fmt="%.4f")
    np.savetxt(tmp_path / "profile.txt", np.c_[np.arange(24) // 8, 73 + 27 * labels], fmt="%d")
    return tmp_path


def test_keyword_options_match_read_options():
    assert {field.name.removesuffix("_hz") for field in fields(ReadOptions)} == set(
        DataOptions.__annotations__
    )


@pytest.mark.parametrize(
    "command", ["inspect", "features", "train", "diagnose", "evaluate", "compare"]
)
def test_command_has_every_read_option(cli, command):
    help_text = cli(command, "--help").out
    assert all(f"--{name.replace('_', '-')} " in help_text for name in DataOptions.__annotations__)


def test_rows_layout_reads_files_as_channels(rig):
    options = ReadOptions(100, label="2", unit="1", layout="rows", labels="profile.txt")
    recordings = open_data(rig, options)
    assert [(item.label, item.unit) for item in recordings[7:9]] == [("100", "0"), ("73", "1")]
    flow, pressure = recordings[3].channels
    assert (flow.name, flow.rate_hz, pressure.rate_hz) == ("flow", 50, 100)
    np.testing.assert_array_equal(pressure.samples, np.loadtxt(rig / "pressure.txt")[3])


def test_rows_layout_trains_and_diagnoses(cli, rig, quick_recipe, tmp_path_factory):
    model = tmp_path_factory.mktemp("rows") / "rig.fsm"
    options = ("--layout", "rows", "--labels", rig / "profile.txt", "--label", 2, "--json")
    summary = cli("train", rig, "--recipe", quick_recipe, "--out", model, *options).json
    assert any("--rate" in warning for warning in summary["warnings"])
    verdicts = cli("diagnose", model, rig, *options).json
    assert [max(item["probabilities"], key=item["probabilities"].get) for item in verdicts] == [
        "73",
        "100",
    ] * 12
    with pytest.raises(OutputError, match="one of the inputs"):
        fs.diagnose(
            model, rig, layout="rows", labels="profile.txt", label="2", out=rig / "flow.txt"
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "profile.txt has 2 samples per row.*--labels"),
        ({"labels": "profile.txt"}, "Select one with --label: 1, 2"),
    ],
)
def test_rows_layout_error_names_option(rig, options, message):
    with pytest.raises(InputError, match=message):
        open_data(rig, ReadOptions(layout="rows", **options))


def test_rows_layout_rejects_unequal_row_counts(rig):
    np.savetxt(rig / "profile.txt", np.arange(23) % 2, fmt="%d")
    with pytest.raises(ReadError, match="23 rows of labels, but the data has 24"):
        open_data(rig, ReadOptions(layout="rows", labels="profile.txt"))
    np.savetxt(rig / "flow.txt", SAMPLES.T)
    with pytest.raises(ReadError, match="flow has 3, pressure has 24"):
        open_data(rig, ReadOptions(layout="rows", labels="profile.txt"))


def test_rows_layout_reads_own_label_column_and_unequal_lengths(tmp_path):
    frame = pd.DataFrame(SAMPLES[:, 0].reshape(10, 40)).add_prefix("t")
    frame.iloc[1, 30:] = np.nan
    frame.insert(0, "state", [1, 2] * 5)
    frame.to_csv(tmp_path / "wide.csv", index=False)
    for data in (tmp_path / "wide.csv", frame):
        recordings = open_input(data, ReadOptions(layout="rows", label="1"))
        assert [(item.label, len(item.channels[0].samples)) for item in recordings[:2]] == [
            ("1", 40),
            ("2", 30),
        ]


def test_rows_layout_reads_array_and_text_labels_without_header(tmp_path):
    np.save(tmp_path / "x.npy", SAMPLES[:, 0].reshape(4, 100))
    (tmp_path / "y.txt").write_text("ok\nworn\nok\nworn\n")
    recordings = open_data(tmp_path / "x.npy", ReadOptions(layout="rows", labels="y.txt"))
    assert [item.label for item in recordings] == ["ok", "worn", "ok", "worn"]


def test_wide_table_reports_chosen_layout(tmp_path):
    values = np.random.default_rng(0).normal(5, 1, (30, 40))
    np.savetxt(tmp_path / "cycles.txt", values)
    np.savetxt(tmp_path / "features.txt", values * 2.0 ** (np.arange(40) % 5))
    assert "--layout rows" in open_data(tmp_path / "cycles.txt").problems[0]
    assert not open_data(tmp_path / "cycles.txt", ReadOptions(layout="columns")).problems
    assert not open_data(tmp_path / "features.txt").problems


@pytest.mark.parametrize(
    "text",
    [
        "file,state\nB.wav,worn\na.wav,ok\n",
        "name;y\nb;worn\na;ok\n",
        "label\nok\nworn\n",
        "ok\nworn\n",
    ],
)
def test_labels_match_by_file_name_or_order(tmp_path, text):
    write_recordings(tmp_path, "x/a.wav", "x/b.wav")
    (tmp_path / "labels.csv").write_text(text)
    options = ReadOptions(labels=tmp_path / "labels.csv")
    for data in (tmp_path, [tmp_path / "x/a.wav", tmp_path / "x/b.wav"]):
        assert [source.label for source in list_sources(data, options)] == ["ok", "worn"]


def test_labels_reject_name_of_several_files(tmp_path):
    write_recordings(tmp_path, "x/a.wav", "y/a.wav")
    (tmp_path / "labels.csv").write_text("file,label\na.wav,ok\n")
    with pytest.raises(ReadError, match="names several files"):
        open_data(tmp_path, ReadOptions(labels="labels.csv"))


def test_labels_join_feature_table(tmp_path):
    np.savetxt(tmp_path / "x.txt", SAMPLES[:4])
    (tmp_path / "y.txt").write_text("5 0\n5 1\n6 0\n6 1\n")
    inspection = fs.inspect(tmp_path / "x.txt", labels="y.txt", label="2")
    assert [item.label for item in inspection.classes] == ["0", "1"]
    assert [column.name for column in inspection.channels] == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("{unit}_{rpm}rpm_{time}", "p_1_1480rpm_20240131_143000.wav"),
        ("{unit}_{rpm}_{time}.wav", "p_1_1480_2024-01-31_14-30-00.wav"),
        ("{date}/{unit}_{rpm}_{time}", "2024-01-31/p_1_1480_1430.wav"),
        ("{time}_{rpm}_{unit}", "31.01.2024 14.30_1480_p_1.wav"),
    ],
)
def test_pattern_gives_unit_speed_and_time(tmp_path, pattern, name):
    write_recordings(tmp_path, f"worn/{name}", "worn/other.wav")
    sources = open_data(tmp_path, ReadOptions(pattern=pattern))
    recording = sources[0].read()
    assert (recording.label, recording.unit, recording.rpm) == ("worn", "p_1", 1480)
    assert recording.time == datetime(2024, 1, 31, 14, 30)
    assert len(sources) == 1
    assert "other.wav" in sources.warnings[0]
    assert fs.read(tmp_path / "worn" / name, pattern=pattern).time == recording.time


def test_option_fills_only_missing_speed_but_manifest_replaces_it(tmp_path):
    savemat(tmp_path / "a.mat", {"x": SAMPLES[:, 0], "rpm": 1721, "fs": 1000})
    recording = fs.read(tmp_path / "a.mat", rpm=1480)
    assert recording.rpm == 1721
    assert any("1721" in note and "1480" in note for note in recording.notes)
    (tmp_path / "list.csv").write_text("file,rpm\na.mat,1480\n")
    assert open_data(tmp_path / "list.csv")[0].read().rpm == 1480


def test_manifest_sets_tacho_time_and_machine_class(tmp_path):
    soundfile.write(tmp_path / "a.wav", SAMPLES, 8000)
    (tmp_path / "list.csv").write_text(
        "file;channel;tacho;Pulses per revolution;machine class;time\n"
        "a.wav;ch2;CH3;60;Group2 Rigid;1250,5\n"
    )
    recording = open_data(tmp_path / "list.csv", ReadOptions(physical_unit="g"))[0].read()
    assert [(item.name, item.physical_unit) for item in recording.channels] == [
        ("ch2", "g"),
        ("ch3", None),
    ]
    assert (recording.tacho, recording.pulses_per_revolution) == ("ch3", 60)
    assert (recording.machine_class, recording.time) == ("group2-rigid", 1250.5)


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-31T14:30",
        "2024/1/31 14:30:00",
        "31.01.24 14:30",
        "1/31/2024 2:30 PM",
        "202401311430",
        "31 Jan 2024 14:30",
    ],
)
def test_parse_time_accepts_date_spellings(text):
    assert parse_time(text) == datetime(2024, 1, 31, 14, 30)


def test_parse_times_resolves_day_order_from_column():
    assert parse_times(["01/02/2024", "13/02/2024"])[0] == datetime(2024, 2, 1)
    assert parse_time("2024-01-31T15:30+01:00") == datetime(2024, 1, 31, 14, 30, tzinfo=UTC)
    with pytest.raises(InputError, match="day or the month"):
        parse_times(["01/02/2024", "01/03/2024"])


def test_gzip_text_equals_plain_text_within_limit(tmp_path, monkeypatch):
    text = "time (ms);a\n" + "".join(f"{index};0,{index % 7}5\n" for index in range(300))
    (tmp_path / "a.csv").write_text(text)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(text.encode()))
    assert read_table(tmp_path / "a.csv.gz").frame.equals(read_table(tmp_path / "a.csv").frame)
    assert fs.read(tmp_path / "a.csv.gz").channels[0].rate_hz == 1000
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(ReadError, match="bytes when unpacked"):
        fs.read(tmp_path / "a.csv.gz")


def test_hdf5_rejects_external_link(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = h5py.ExternalLink("other.h5", "/x")
    with pytest.raises(ReadError, match="external data"):
        fs.read(tmp_path / "a.h5")
