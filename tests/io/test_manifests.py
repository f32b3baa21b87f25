"""Manifests and directories of recordings."""

import numpy as np
import pandas as pd
import pytest
import soundfile

from faultsift.csv_output import write_csv
from faultsift.diagnoser.batch import CSV_COLUMNS
from faultsift.errors import ReadError
from faultsift.io import ReadOptions, open_data, select_channels, unify_labels

NOISE = np.random.default_rng(0).normal(scale=0.1, size=(400, 2))


@pytest.fixture
def directory(tmp_path):
    for name in ("Rec/a.wav", "Rec/b.wav"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        soundfile.write(tmp_path / name, NOISE, 12_000)
    return tmp_path


def open_manifest(directory, text, **options):
    (directory / "m.csv").write_text(text, encoding="utf-8")
    return open_data(directory / "m.csv", ReadOptions(**options))


@pytest.mark.parametrize(
    "text",
    [
        "file,label,rate,rpm\nRec/a.wav,ok,12000,1797.5\nRec/b.wav,worn,12000,\n",
        "FILE;Class;Rate (kHz);RPM;\nrec\\A.WAV;ok;12;1.797,5;\n;;;;\n.\\Rec\\b.wav;worn;12;n/a;\n",
        "My pumps\n\nlabel\tfile\tfs\trpm\n\t\tHz\t1/min\nok\tRec/a.wav\t12 kHz\t1797,5\n"
        "worn\tRec/b.wav\t1.2E4\n",
        '\ufeff"file", "label", "rate", "rpm"\n# first\nRec/a.wav, ok, "12,000", 1797.5\n'
        "Rec/b.wav, worn, 12000.0, -\nTotal,,24000,1797.5\n",
    ],
)
def test_manifest_accepts_common_dialects(directory, text):
    actual = [
        (source.path, source.label, source.options.rate_hz, source.options.rpm)
        for source in open_manifest(directory, text)
    ]
    assert [(path.resolve(), *rest) for path, *rest in actual] == [
        (directory / "Rec/a.wav", "ok", 12_000, 1797.5),
        (directory / "Rec/b.wav", "worn", 12_000, None),
    ]


def test_manifest_resolves_absolute_windows_path(directory):
    (source,) = open_manifest(
        directory, f"file,label\nC:\\Users\\me\\{directory.name}\\Rec\\a.wav,ok\n"
    )
    assert source.path == directory / "Rec/a.wav"


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_manifest_reads_workbook_and_parquet(directory, suffix):
    frame = pd.DataFrame({"file": ["Rec/a.wav", "Rec/b.wav"], "label": [0, 1], "rpm": [900, None]})
    save = frame.to_excel if suffix == ".xlsx" else frame.to_parquet
    save(directory / f"m{suffix}", index=False)
    sources = open_data(directory / f"m{suffix}")
    assert [(source.label, source.options.rpm) for source in sources] == [("0", 900), ("1", None)]


def test_manifest_columns_set_recording_metadata(directory):
    text = "file,label,unit,channel,bearing,teeth,physical_unit,Load\n"
    text += "Rec/a.wav,ok,7,ch2;CH1,6205,23,g,2"
    recording = open_manifest(directory, text, rpm=900)[0].read()
    assert [(channel.name, channel.physical_unit) for channel in recording.channels] == [
        ("ch2", "g"),
        ("ch1", "g"),
    ]
    assert (recording.unit, recording.rpm, recording.conditions) == ("7", 900, {"Load": "2"})
    assert (recording.orders.mesh, round(recording.orders.bpfo, 3)) == (23, 3.585)
    assert [channel.name for channel in select_channels(recording, "*1").channels] == ["ch1"]


def test_manifest_merges_files_with_different_rates(directory):
    (directory / "p.csv").write_text("time,pressure\n0,1.5\n0.5,1.6\n1,1.4\n1.5,1.5\n")
    text = "recording,file,label,channel\n1,Rec/a.wav,ok,ch1\n2,Rec/b.wav,worn,ch1\n1,p.csv,,\n"
    first, second = (source.read() for source in open_manifest(directory, text))
    assert [(channel.name, channel.rate_hz) for channel in first.channels] == [
        ("ch1", 12_000),
        ("pressure", 2),
    ]
    assert (first.label, second.label, len(second.channels)) == ("ok", "worn", 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label\n", "lists no files"),
        ("file,label\nRec/a.wav,ok\nc.wav,ok\n", "1 of its 2 files cannot be found: c.wav"),
        ("file,label\nRec/a.wav,ok\n,worn\n", "line 3: the file cell is empty"),
        ("file,label\nRec/a.wav,ok,very\n", "line 2: it has more cells"),
        ("file,rpm\nRec/a.wav,fast\n", "line 2: rpm must be a number"),
        ("file;rate\nRec/a.wav;12.000\n", "decimal mark or a thousands separator"),
        ("file,bearing\nRec/a.wav,9999\n", "line 2.*9999"),
        ("file,label,Label\nRec/a.wav,ok,ok\n", "2 columns for 'label'"),
        ("file,label,recording\nRec/a.wav,ok,1\nRec/b.wav,worn,1\n", "differ in label: ok, worn"),
    ],
)
def test_invalid_manifest_error_names_cause(directory, text, message):
    with pytest.raises(ReadError, match=message):
        open_manifest(directory, text)


def test_unify_labels_merges_spellings():
    spellings = ["Inner", "inner ", "INNER", "inner.", "\uff49nner", "outer", "1", "1.0", "01"]
    assert unify_labels(spellings) == ["inner"] * 5 + ["outer"] + ["1"] * 3


def test_directory_gives_labels_and_units_and_skips_non_recordings(tmp_path):
    names = ["ok/p1/10.wav", "ok/p1/9.wav", "OK /p2/x/1.wav", "worn/1.wav", "ok/p1/._9.wav"]
    for name in [*names, "README.txt", "worn/photo.jpg", ".git/a.wav", "__MACOSX/ok/1.wav"]:
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_bytes(b"x")
    (tmp_path / "worn/loop").symlink_to(tmp_path)
    assert [(source.path.name, source.label, source.unit) for source in open_data(tmp_path)] == [
        ("9.wav", "ok", "p1"),
        ("10.wav", "ok", "p1"),
        ("1.wav", "ok", "p2"),
        ("1.wav", "worn", None),
    ]


def test_directory_uses_single_manifest_and_rejects_two(directory):
    open_manifest(directory, "file,label\nRec/a.wav,ok\nRec/b.wav,worn\n")
    assert [source.label for source in open_data(directory)] == ["ok", "worn"]
    (directory / "other.csv").write_text("file,label\nRec/a.wav,ok\n")
    with pytest.raises(ReadError, match="contains 2 manifests"):
        open_data(directory)


def test_empty_directory_raises_read_error(tmp_path):
    with pytest.raises(ReadError, match="contains no recordings"):
        open_data(tmp_path)


def test_directory_ignores_labels_of_results_file(directory):
    write_csv(
        directory / "verdicts.csv", CSV_COLUMNS, [["Rec/a.wav", None, "ok", "worn", "It looks so."]]
    )
    assert [source.label for source in open_data(directory)] == ["Rec", "Rec"]
    assert [source.label for source in open_data(directory / "verdicts.csv")] == ["worn"]
