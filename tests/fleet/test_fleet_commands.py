"""The ``fleet`` commands and the report, on recordings."""

import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import soundfile

import faultsift as fs
from faultsift.datasets import save_recordings
from faultsift.fleet import FleetDatabase, writes
from faultsift.workflow import fleet_add


@pytest.fixture
def database(tmp_path):
    return tmp_path / "fleet.db"


@pytest.fixture
def database_copy(degrading_database, database):
    return shutil.copy(degrading_database, database)


@pytest.fixture(scope="module")
def pump_files(degrading_manifest):
    return sorted(degrading_manifest.parent.glob("*/pump-1-*.wav"))


def get_counts(result):
    return [result.json[name] for name in ("added", "duplicates", "refused")]


def test_status_ranks_the_simulated_fleet(cli, degrading_database):
    statuses = cli("fleet", "status", degrading_database, "--json").json
    assert [(item["unit"], item["state"], item["fault"]) for item in statuses[:3]] == [
        ("pump-1", "alarm", "outer-race"),
        ("compressor-5", "alarm", "inner-race"),
        ("fan-2", "warning", "imbalance"),
    ]
    assert {item["time"] for item in statuses} == {"2026-06-15T08:00:00"}
    assert statuses[2]["time_to_limit"]["expected"] > 0
    assert "outer-race" in cli("fleet", "status", degrading_database).out


@pytest.mark.parametrize("unit", ["motor-3", "conveyor-4"])
def test_healthy_units_stay_normal(cli, degrading_database, unit):
    history = cli("fleet", "history", degrading_database, unit, "--json").json
    assert [entry["state"] for entry in history] == ["normal"] * 24
    assert [entry["time"] for entry in history] == sorted(entry["time"] for entry in history)


def test_adding_again_changes_nothing(cli, database_copy, degrading_manifest, pump_files, tmp_path):
    before = database_copy.read_bytes()
    assert get_counts(cli("fleet", "add", database_copy, degrading_manifest, "--json")) == [
        0,
        120,
        0,
    ]
    renamed = shutil.copy(pump_files[0], tmp_path / "renamed.wav")
    options = ("--unit", "Pump-1", "--time", "2026-01-05 08:00", "--json")
    assert get_counts(cli("fleet", "add", database_copy, renamed, *options)) == [0, 1, 0]
    assert database_copy.read_bytes() == before


def test_refusals_name_the_cause_and_spare_the_rest(cli, database, pump_files, tmp_path):
    (tmp_path / "broken.wav").write_bytes(b"RIFF")
    soundfile.write(tmp_path / "dead.wav", np.zeros(12_000), 12_000)
    (tmp_path / "list.csv").write_text(
        f"file,unit,time\n{pump_files[0]},a,1\n{pump_files[1]},a,\n{pump_files[2]},,3\n"
        "broken.wav,a,4\ndead.wav,a,5\n"
    )
    result = cli("fleet", "add", database, tmp_path / "list.csv", "--json")
    assert get_counts(result) == [1, 0, 4]
    reasons = [refusal["reason"] for refusal in result.json["refusals"]]
    assert ("no time" in reasons[0], "no unit" in reasons[1], "broken.wav" in reasons[2]) == (
        True,
    ) * 3
    assert "not usable" in fs.get_fleet_status(database)[0].reason


@pytest.mark.parametrize("is_set", [True, False], ids=["set", "remembered"])
def test_facts_are_stated_once(cli, database, pump_files, is_set):
    facts = ["--rpm", 1480, "--bearing", 6205, "--physical-unit", "g"]
    facts += ["--machine-class", "group2-rigid"]
    if is_set:
        assert cli("fleet", "set", database, "pump", *facts, "--json").json["facts"]["rpm"] == 1480
    else:
        cli("fleet", "add", database, pump_files[0], "--unit", "pump", "--time", 0, *facts)
    cli("fleet", "add", database, pump_files[-1], "--unit", "pump", "--time", 1)
    entry = fs.get_fleet_history(database, "pump")[-1]
    assert (entry.findings[0]["fault"], entry.iso_zone) == ("outer-race", "A")
    assert (
        "bearing"
        not in cli("fleet", "set", database, "pump", "--bearing", "", "--json").json["facts"]
    )


def test_speed_that_varied_is_not_remembered(degrading_database):
    facts = {unit.name: unit.facts for unit in fs.get_fleet_units(degrading_database)}
    assert (facts["motor-3"]["rpm"], facts["conveyor-4"].get("rpm")) == (2960, None)


def test_forgotten_rate_can_be_given_later(cli, database, pump_files, tmp_path):
    np.save(tmp_path / "a.npy", soundfile.read(pump_files[0])[0])
    command = ("fleet", "add", database, tmp_path / "a.npy", "--unit", "pump", "--json")
    assert get_counts(cli(*command, "--time", 1)) == [0, 0, 1]
    assert get_counts(cli(*command, "--time", 1, "--rate", 12_000)) == [1, 0, 0]
    assert get_counts(cli(*command, "--time", 2)) == [1, 0, 0]
    assert [entry.state for entry in fs.get_fleet_history(database, "pump")] == ["normal"] * 2


def test_maintenance_commands(cli, database_copy):
    def run_command(name, *arguments):
        return cli("fleet", name, database_copy, *arguments, "--json").json

    def get_status(unit):
        return next(item for item in run_command("status") if item["unit"] == unit)

    assert {alarm["note"] for alarm in run_command("acknowledge", "pump-1", "--note", "a")} == {"a"}
    assert get_status("pump-1")["acknowledged"]
    assert run_command("repair", "pump-1")["time"] == "2026-06-15T08:00:00"
    assert (get_status("pump-1")["state"], run_command("alarms", "pump-1")) == ("normal", [])
    assert run_command("alarms", "pump-1", "--include-cleared")
    run_command("limit", "motor-3", "kurtosis", "--alarm", 2)
    assert get_status("motor-3")["state"] == "alarm"
    assert "kurtosis: alarm at 2" in cli("fleet", "units", database_copy).out
    run_command("limit", "motor-3", "kurtosis", "--remove")
    assert get_status("motor-3")["state"] == "normal"
    assert run_command("correct", 1, "healthy")["correction"] == "healthy"
    assert "healthy" in cli("fleet", "history", database_copy, "pump-1").out
    assert "outer-race" in cli("fleet", "alarms", database_copy, "--include-cleared").out
    assert run_command("remove", 1, 2) == {"removed": 2}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["history", "pump1"], "Did you mean 'pump-1'"),
        (["limit", "pump-1", "speed", "--alarm", 1], "velocity_rms_mm_s"),
        (["limit", "pump-1", "rms"], "--remove"),
        (["limit", "pump-1", "rms", "--warning", 2, "--alarm", 1], "must not exceed"),
        (["limit", "pump-1", "rms", "--alarm", 1, "--channel", "z"], "no channel 'z'"),
        (["repair", "pump-1", "--time", 5], "are dates"),
        (["repair", "pump-1", "--time", "soon"], "neither a date"),
        (["repair", "pump-1", "--time", "2099-01-01"], "in the future"),
        (["repair", "pump-1", "--remove"], "no such repair"),
        (["set", "pump-1", "--rpm", "fast"], "rpm must be a number"),
        (["set", " "], "unit must have"),
        (["correct", 10**12, "worn"], "no measurement"),
        (["acknowledge", "pump-1", "--alarm-id", 10**12], "no alarm"),
        (["add", "absent.wav"], "no such file"),
    ],
)
def test_bad_arguments_change_nothing(cli, database_copy, arguments, message):
    before = database_copy.read_bytes()
    result = cli("fleet", arguments[0], database_copy, *arguments[1:])
    assert (result.status, message in result.err) == (2, True), result.err
    assert database_copy.read_bytes() == before


def test_other_files_are_not_overwritten(cli, database_copy, degrading_manifest, pump_files):
    before = degrading_manifest.read_bytes()
    assert "not a database" in cli("fleet", "add", degrading_manifest, pump_files[0]).err
    assert degrading_manifest.read_bytes() == before
    assert "overwritten" in cli("fleet", "status", database_copy, "--report", database_copy).err


def test_unreachable_server_is_reported_without_the_password(cli):
    pytest.importorskip("psycopg")
    with socket.socket() as reserved:  # Bound and not listening, so connections are refused.
        reserved.bind(("127.0.0.1", 0))
        url = f"postgresql://user:secret@127.0.0.1:{reserved.getsockname()[1]}/fleet"
        result = cli("fleet", "status", url)
    assert (result.status, "is running" in result.err, "secret" in result.err) == (2, True, False)


def test_model_verdicts_raise_alarms(database, make_tones, quick_recipe):
    model = fs.train(make_tones(), quick_recipe, healthy="low")
    recordings = [
        replace(recording, unit=recording.label, time=float(index))
        for index, recording in enumerate(make_tones())
    ]
    assert fs.add_to_fleet(database, recordings, model=model).added == 6
    statuses = fs.get_fleet_status(database)
    assert [(item.unit, item.state, item.fault) for item in statuses] == [
        ("high", "alarm", "high"),
        ("low", "normal", None),
    ]
    assert fs.get_fleet_history(database, "low")[0].verdicts[0]["model_id"] == model.model_id


def test_status_shows_the_estimates_of_rul_predict(
    cli, degrading_manifest, degrading_database, tmp_path
):
    # The lives must differ in length, so each unit lacks a different number of its first rows.
    header, *rows = degrading_manifest.read_text().splitlines()
    rows = [row for index, row in enumerate(rows) if index // 5 >= 2 * (index % 5)]
    lives = degrading_manifest.with_name("lives.csv")
    lives.write_text("\n".join([header, *rows]))
    fs.train_rul(lives, out=tmp_path / "rul.fsm")
    expected = {
        item.unit: item.rul for item in fs.predict_rul(tmp_path / "rul.fsm", degrading_manifest)
    }
    command = ("fleet", "status", degrading_database, "--rul-model", tmp_path / "rul.fsm")
    estimates = {item["unit"]: item["rul"]["rul"] for item in cli(*command, "--json").json}
    assert estimates == pytest.approx(expected, rel=1e-3, abs=0.01)
    assert "Remaining life" in cli(*command).out


def test_report_ranks_units_and_escapes_their_text(
    database, degrading_recordings, make_series, tmp_path
):
    name = "<script>$x^$"
    recordings = [
        replace(item, unit=name) for item in degrading_recordings if item.unit == "pump-1"
    ]
    fs.add_to_fleet(database, recordings[::2])
    with FleetDatabase(database) as fleet:
        fleet.add(make_series([1.0], unit="new"))
        fleet.record_repair("new", note="<b>seal")
        fleet.set_facts("unmeasured")
    fs.get_fleet_status(database, report=tmp_path / "fleet.html")
    html = (tmp_path / "fleet.html").read_text()
    assert "Attend to &lt;script&gt;$x^$ first" in html
    assert ("<script>" in html, "<b>seal" in html) == (False, False)
    assert all(
        title in html for title in ("Outer-race amplitude", "Envelope spectrum", "unmeasured")
    )


def test_status_imports_no_heavy_library(degrading_database):
    script = (
        "import sys, faultsift; faultsift.get_fleet_status(sys.argv[1]);"
        "print(*{'alembic', 'numba', 'pandas', 'scipy', 'sklearn'} & sys.modules.keys())"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, degrading_database]).strip() == b""
    )


def test_ims_bearing_alarms_in_time_and_ranks_first(real_data, database):
    from faultsift.io.inputs import list_sources
    from faultsift.io.options import ReadOptions

    # Every third time, to keep the test short. benchmarks/fleet.py takes all.
    sources = list_sources(real_data / "ims" / "history.csv", ReadOptions())
    for index in range(0, 99, 3):
        fs.add_to_fleet(database, sources[4 * index : 4 * index + 4])
        statuses = fs.get_fleet_status(database)
        if index < 50:
            assert "alarm" not in [status.state for status in statuses]
        elif index >= 60:
            assert (statuses[0].unit, statuses[0].state) == ("b1", "alarm")
            assert "outer-race" in statuses[0].reason


def test_table_rows_are_measurements(cli, database, tmp_path):
    rng = np.random.default_rng(0)

    def write_table(name, states):
        rows = [
            f"m{index},2026-01-{day:02},{rng.normal(9 * (state == 'worn')):.3f},{state}"
            for index, state in enumerate(states)
            for day in range(1, 13)
        ]
        (tmp_path / name).write_text("\n".join(["machine,date,level,state", *rows]))
        return tmp_path / name

    training = write_table("training.csv", ["good", "worn"] * 3)
    options = {"label": "state", "unit": "machine", "healthy": "good"}
    fs.train(training, "flow-meter", changes=["model.budget=8"], out=tmp_path / "m.fsm", **options)
    table = write_table("new.csv", ["good", "worn"])
    command = ("fleet", "add", database, table, "--model", tmp_path / "m.fsm", "--json")
    assert get_counts(cli(*command)) == [24, 0, 0]
    assert get_counts(cli(*command)) == [0, 24, 0]
    statuses = fs.get_fleet_status(database, report=tmp_path / "fleet.html")
    assert [(item.unit, item.state) for item in statuses] == [("m1", "alarm"), ("m0", "normal")]


def test_model_without_healthy_class_is_no_evidence_of_health(database):
    values = np.random.default_rng(0).normal(np.repeat([0, 9], 20))
    table = pd.DataFrame({"level": values, "label": np.repeat(["good", "worn"], 20)})
    model = fs.train(table, fs.Recipe(name="quick", model={"kind": "lda"}))
    fs.add_to_fleet(database, table.tail(1), model=model, unit="meter", time=1)
    [status] = fs.get_fleet_status(database)
    assert status.state == "warning"
    assert "has no healthy class" in status.reason


def test_add_reports_what_the_model_refused(cli, database, tone_model, tmp_path):
    samples = np.sin(np.arange(16_000).reshape(-1, 2))
    pd.DataFrame(samples, columns=["x", "y"]).to_csv(path := tmp_path / "two.csv", index=False)
    command = ("fleet", "add", database, path, "--unit", "a", "--time", 1, "--rate", 2000)
    command += ("--model", tone_model)
    assert "refused by the model" in cli(*command).out
    [refusal] = cli(*command, "--json").json["model_refusals"]
    assert "the model reads 1" in refusal["reason"]


def test_batches_hold_few_units(database, degrading_recordings, monkeypatch):
    for name in ("_MIN_BATCH_SIZE", "_MAX_BATCH_SIZE"):
        monkeypatch.setattr(fleet_add, name, 2)
    with patch.object(writes, "refresh_unit", wraps=writes.refresh_unit) as refresh_unit:
        assert fs.add_to_fleet(database, degrading_recordings[:10]).added == 10
    assert refresh_unit.call_count == 5


def test_cluster_gives_the_local_result(cli, degrading_recordings, tone_model, tmp_path):
    distributed = pytest.importorskip("distributed")
    manifest = save_recordings(degrading_recordings[-5:], tmp_path / "new.csv")

    def run_commands(database, *options):
        analyses = cli("analyze", manifest, "--json", *options).json
        added = cli("fleet", "add", database, manifest, "--model", tone_model, "--json", *options)
        assert get_counts(added) == [5, 0, 0]
        return analyses, fs.get_fleet_status(database), fs.get_fleet_history(database, "pump-1")

    options = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1"}
    with distributed.LocalCluster(n_workers=1, dashboard_address=None, **options) as cluster:
        results = run_commands(tmp_path / "cluster.db", "--cluster", cluster.scheduler_address)
        assert cluster.workers[0].state.executed_count == 10
    assert results == run_commands(tmp_path / "local.db")
