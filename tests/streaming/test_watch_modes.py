"""`watch` without a model, with a fleet database, after a refusal, and on a continuing log."""

import csv

import numpy as np
import pandas as pd
import pytest

import faultsift as fs
from faultsift.fleet import FleetDatabase


@pytest.fixture
def run_watch(cli, tmp_path):
    options = ("--out", tmp_path / "results.csv", "--once", "--settle", 0, "--patience", 0)
    return lambda *arguments: cli("watch", *arguments, *options, "--json").json


def test_watch_without_model_takes_unit_and_speed_from_pattern(
    run_watch, inbox, write_wav, machines, tmp_path
):
    write_wav("fan_1500.wav", machines["outer"])
    write_wav("other.wav", machines["outer"])
    fan, other = run_watch(inbox, "--pattern", "{unit}_{rpm}.wav", "--bearing", 6205)
    assert (fan["unit"], fan["findings"][0]["fault"]) == ("fan", "outer-race")
    assert (other["status"], "pattern" in other["reason"]) == ("refused", True)
    with (tmp_path / "results.csv").open() as stream:
        row = next(csv.DictReader(stream))
    assert (row["status"], float(row["rpm"])) == ("fault", pytest.approx(1500, rel=0.03))
    assert row["findings"].startswith("outer-race (confirmed")


@pytest.mark.parametrize("uses_model", [False, True])
def test_watch_records_into_fleet_once_with_stored_facts(
    run_watch, inbox, write_wav, machines, tmp_path, tone_model, uses_model
):
    with FleetDatabase(path := tmp_path / "fleet.db") as database:
        database.set_facts("fan", rpm=1500, bearing="6205")
        write_wav("a.wav", machines["outer"])
        for _ in range(2):  # As after a kill between the database and the results file.
            run_watch(*[tone_model] * uses_model, inbox, "--unit", "fan", "--fleet", path)
            (tmp_path / "results.csv").unlink()
        [entry] = database.get_history("fan")
    assert (entry.findings[0]["fault"], len(entry.verdicts)) == ("outer-race", uses_model)
    assert entry.time.timestamp() == pytest.approx((inbox / "a.wav").stat().st_mtime, abs=1)


def test_watch_retries_refused_file_with_new_options(run_watch, inbox, tone_model, make_tones):
    np.save(inbox / "a.npy", make_tones(seed=5)[0].channels[0].samples)
    assert [verdict["status"] for verdict in run_watch(tone_model, inbox)] == ["refused"]
    assert run_watch(tone_model, inbox) == []
    assert [verdict["label"] for verdict in run_watch(tone_model, inbox, "--rate", 2000)] == ["low"]
    assert run_watch(tone_model, inbox, "--rate", 2000) == []


def test_watch_continues_log_across_files_growth_and_restarts(run_watch, inbox, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1090, 2)), columns=["flow", "pressure"]).round(4)
    frame["time"] = pd.date_range("2024-01-01", periods=len(frame), freq="s")
    frame.loc[1020:, "flow"] += 2
    model = fs.train(frame[:1000], "healthy-only", out=tmp_path / "log.fsm")
    expected = [verdict.novelty for verdict in model.diagnose(frame[1000:])]

    def diagnose_rows(name, start, stop):
        frame[1000 + start : 1000 + stop].to_csv(inbox / name, index=False)
        novelties = [verdict["novelty"] for verdict in run_watch(tmp_path / "log.fsm", inbox)]
        assert novelties == pytest.approx(expected[start:stop])

    diagnose_rows("a.csv", 0, 30)
    diagnose_rows("b.csv", 30, 40)
    diagnose_rows("b.csv", 30, 60)
    diagnose_rows("b.csv", 60, 90)
