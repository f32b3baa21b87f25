import csv
import io
import json
import os
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import soundfile

import faultsift
from faultsift.errors import OutputError
from faultsift.io import ReadOptions
from faultsift.streaming.pipeline import Pipeline
from faultsift.streaming.processors import RecordingProcessor, TableProcessor
from faultsift.streaming.results_log import ResultsLog
from faultsift.streaming.watcher import DirectoryWatcher
from faultsift.workflow.watch import watch

SETTLE_SECONDS, TIMEOUT_SECONDS = 2, 20


@pytest.fixture(scope="module")
def model(tone_model):
    return faultsift.load(tone_model)


@pytest.fixture(scope="module")
def table_model():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(np.repeat([0, 9], 20)), "b": rng.normal(size=40)})
    frame["label"] = np.repeat(["good", 'worn,\n"badly"'], 20)
    return faultsift.train(frame, "classic", changes={"model.budget": 16})


@pytest.fixture(scope="module")
def wav_contents(make_tones):
    contents = {}
    for recording in make_tones(n_units=1, seed=5):
        stream = io.BytesIO()
        soundfile.write(stream, recording.channels[0].samples, 2000, "PCM_16", format="WAV")
        contents[recording.label] = stream.getvalue()
    return contents


class WatcherHarness:
    """A watcher with a simulated clock."""

    def __init__(self, model, inbox, out=None):
        self.out, self.now = out or inbox.parent / "results.csv", 0.0
        processor = (TableProcessor if model.is_tabular else RecordingProcessor)(model)
        pipeline = Pipeline(processor, ResultsLog(self.out, processor.header))
        self.watcher = DirectoryWatcher(
            pipeline, inbox, ReadOptions(), SETTLE_SECONDS, TIMEOUT_SECONDS
        )

    def advance_clock(self, seconds):
        self.watcher.scan(self.now)
        self.now += seconds
        self.watcher.scan(self.now)
        return [
            verdict
            for batch in self.watcher.process_ready_files(self.now)
            for verdict in batch.results
        ]


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def test_watcher_diagnoses_settled_file_exactly_once(model, inbox, wav_contents):
    harness = WatcherHarness(model, inbox)
    (inbox / "a.wav").write_bytes(wav_contents["low"])
    assert harness.advance_clock(1) == []
    assert (
        harness.advance_clock(1)[0].probabilities == model.diagnose(inbox / "a.wav").probabilities
    )
    os.utime(inbox / "a.wav", (1, 1))
    assert harness.advance_clock(100) == WatcherHarness(model, inbox).advance_clock(100) == []
    assert [(row["file"], row["label"]) for row in read_rows(harness.out)] == [("a.wav", "low")]


def test_watcher_diagnoses_overwritten_file_again(model, inbox, wav_contents):
    harness = WatcherHarness(model, inbox)
    for second, (label, content) in enumerate(wav_contents.items()):
        (inbox / "last.wav").write_bytes(content)
        os.utime(inbox / "last.wav", (second, second))
        assert [verdict.label for verdict in harness.advance_clock(SETTLE_SECONDS)] == [label]


@pytest.mark.parametrize("size", [None, bytes(4), b"\xff" * 4], ids=["true", "zero", "unknown"])
def test_watcher_waits_for_complete_wav_data_and_header(model, inbox, wav_contents, size):
    harness, complete = WatcherHarness(model, inbox), wav_contents["high"]
    partial = (
        complete if size is None else complete[:4] + size + complete[8:40] + size + complete[44:]
    )
    for length in (0, 20, 44, 5000, len(complete) - 2 * (size is None)):
        (inbox / "a.wav").write_bytes(partial[:length])
        assert harness.advance_clock(TIMEOUT_SECONDS - 1) == []
    (inbox / "a.wav").write_bytes(complete)
    os.utime(inbox / "a.wav", (1, 1))
    [verdict] = harness.advance_clock(SETTLE_SECONDS)
    assert verdict.reason == model.diagnose(inbox / "a.wav").reason


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reveals open files")
def test_watcher_waits_while_file_is_open_for_writing(table_model, inbox):
    harness = WatcherHarness(table_model, inbox)
    with (inbox / "rows.csv").open("w") as stream:
        print("a,b\n0.1,0.2\n0.3,0.1", file=stream, flush=True)
        assert harness.advance_clock(1e6) == []
        assert list(watch(table_model, inbox, out=harness.out, once=True, settle=0)) == []
        print("9.1,0.3", file=stream)
    assert [verdict.row for verdict in harness.advance_clock(SETTLE_SECONDS)] == [1, 2, 3]


def test_watcher_waits_until_timeout_for_unterminated_line(table_model, inbox):
    harness = WatcherHarness(table_model, inbox)
    (inbox / "rows.csv").write_text("a,b\n0.1,0.2\n0.3,0")
    assert harness.advance_clock(TIMEOUT_SECONDS - 1) == []
    assert len(harness.advance_clock(1)) == 2


def test_watcher_refuses_unreadable_files_once_and_skips_ignored_files(model, inbox, wav_contents):
    (inbox / "empty.wav").touch()
    (inbox / "junk.mat").write_bytes(b"junk" * 99)
    os.mkfifo(inbox / "pipe.wav")
    (inbox / "nowhere.wav").symlink_to(inbox / "absent")
    (inbox / "list.csv").write_text("file,label\nz.wav,low\n")
    for name in ("z.wav", ".hidden.wav", "z.wav.part", "z.wav.crdownload", "notes.txt"):
        (inbox / name).write_bytes(wav_contents["low"])
    harness = WatcherHarness(model, inbox, inbox / "results.csv")
    assert [verdict.file for verdict in harness.advance_clock(SETTLE_SECONDS)] == ["z.wav"]
    refused = {verdict.file: verdict.status for verdict in harness.advance_clock(TIMEOUT_SECONDS)}
    assert refused == dict.fromkeys(["empty.wav", "junk.mat", "pipe.wav"], "refused")
    assert WatcherHarness(model, inbox, harness.out).advance_clock(TIMEOUT_SECONDS) == []


def test_results_log_round_trips_and_escapes_special_file_names(model, inbox, wav_contents):
    (inbox / "shift 2").mkdir()
    names = ["=1+1.wav", 'a,"b"\n.wav', "shift 2/größe.wav", os.fsdecode(b"\xff.wav"), "c\rd.wav"]
    for name in names:
        (inbox / name).write_bytes(wav_contents["low"])
    harness = WatcherHarness(model, inbox)
    assert len(harness.advance_clock(SETTLE_SECONDS)) == len(names)
    assert WatcherHarness(model, inbox).advance_clock(TIMEOUT_SECONDS) == []
    assert "'=1+1.wav" in [row["file"] for row in read_rows(harness.out)]


def test_results_log_recovers_from_truncation_at_any_byte(table_model, inbox, monkeypatch):
    for name in ("1.csv", "2,\n2.csv"):
        (inbox / name).write_text("a,b\n0.1,0.2\n9.1,0.3\n")
    verdicts = table_model.diagnose(inbox / "1.csv")
    table = faultsift.io.read_table(inbox / "1.csv")
    monkeypatch.setattr("faultsift.streaming.processors.open_table_input", lambda *_, **__: table)
    monkeypatch.setattr(type(table_model), "diagnose", lambda *_: verdicts)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    harness = WatcherHarness(table_model, inbox)
    harness.advance_clock(SETTLE_SECONDS)
    complete, expected = (
        harness.out.read_bytes(),
        [row | {"judged": ""} for row in read_rows(harness.out)],
    )
    assert len(expected) == 4
    for length in range(len(complete) + 1):
        harness.out.write_bytes(complete[:length])
        WatcherHarness(table_model, inbox).advance_clock(SETTLE_SECONDS)
        assert [row | {"judged": ""} for row in read_rows(harness.out)] == expected, length


def test_watch_command_resumes_after_kill(cli, tone_model, inbox, wav_contents):
    expected = {f"{number}.wav": ("low", "high")[number % 2] for number in range(60)}
    for name, label in expected.items():
        (inbox / name).write_bytes(wav_contents[label])
    out = inbox.parent / "results.csv"
    arguments = ["watch", tone_model, inbox, "--out", out, "--settle", "0", "--json"]
    command = [sys.executable, "-m", "faultsift", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        first = process.stdout.readline()
        process.kill()
    remaining = cli(*arguments, "--once").json
    assert json.loads(first)["file"] not in [verdict["file"] for verdict in remaining]
    assert sorted((row["file"], row["label"]) for row in read_rows(out)) == sorted(expected.items())


def test_watch_rejects_locked_results_file(model, inbox, wav_contents, tmp_path):
    (inbox / "a.wav").write_bytes(wav_contents["low"])
    with closing(watch(model, inbox, out=tmp_path / "r.csv", settle=0)) as first:
        next(first)
        with pytest.raises(OutputError, match="Another"):
            next(watch(model, inbox, out=tmp_path / "r.csv", once=True))


def test_results_log_rejects_foreign_or_edited_file_unchanged(model, inbox):
    out = WatcherHarness(model, inbox).out
    for content in (out.read_bytes() + b"a.wav,,ok\nb.wav,,ok\n", b"my,own\n1,2\n"):
        out.write_bytes(content)
        with pytest.raises(OutputError, match="--out"):
            WatcherHarness(model, inbox)
        assert out.read_bytes() == content


def test_watch_command_names_results_file_after_directory(
    cli, tone_model, inbox, wav_contents, monkeypatch
):
    monkeypatch.chdir(inbox.parent)
    (inbox / "a.wav").write_bytes(wav_contents["low"])
    assert "a.wav: low" in cli("watch", tone_model, "inbox", "--once", "--settle", 0.1).out
    assert len(read_rows(inbox.parent / "inbox-verdicts.csv")) == 1
    assert "is not a directory" in cli("watch", tone_model, "absent").err
