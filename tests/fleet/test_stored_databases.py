"""Databases that earlier schema revisions wrote still open, whole.

`stored/` has an SQL dump for each revision. Never change one. After adding a revision, write its
dump with ``python tests/fleet/test_stored_databases.py``.
"""

import sqlite3
import tempfile
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest

import faultsift as fs
from faultsift.datasets import simulate_degrading_fleet
from faultsift.fleet import FleetDatabase, Limit, schema

DIRECTORY = Path(__file__).with_name("stored")


def write_dump(database):
    recordings = [item for item in simulate_degrading_fleet() if item.unit == "pump-1"]
    verdict = fs.Verdict("a.wav", "ok", "outer", {"outer": 1.0}, "Why.", model_id="0123456789ab")
    with FleetDatabase(database) as fleet:
        fleet.set_facts("pump-1", description="Simulated")
        fleet.add([replace(fleet.measure(recordings[0]), spectra=())])
        fleet.record_repair("pump-1", note="Aligned")
        fleet.add(replace(fleet.measure(item), spectra=()) for item in recordings[-3:-1])
        (outcome,) = fleet.add([fleet.measure(recordings[-1], verdict)])
        fleet.set_limit("pump-1", "rms", alarm=0.1)
        fleet.acknowledge_alarms("pump-1", note="Seen")
        fleet.record_correction(outcome.measurement_id, "outer race")
    with closing(sqlite3.connect(database)) as connection:
        (DIRECTORY / f"{schema.HEAD_REVISION}.sql").write_text("\n".join(connection.iterdump()))


def test_current_revision_has_a_dump():
    assert (DIRECTORY / f"{schema.HEAD_REVISION}.sql").is_file()


@pytest.mark.parametrize("dump", sorted(DIRECTORY.glob("*.sql")), ids=lambda path: path.stem)
def test_stored_database_opens_and_continues(dump, tmp_path, make_measurement):
    with closing(sqlite3.connect(tmp_path / "fleet.db")) as connection:
        connection.executescript(dump.read_text())
    with FleetDatabase(tmp_path / "fleet.db", create=False) as fleet:
        (unit,), (status,) = fleet.get_units(), fleet.get_status()
        assert (unit.facts["description"], unit.limits) == ("Simulated", [Limit("rms", None, 0.1)])
        assert (status.state, status.acknowledged) == ("alarm", True)
        last = fleet.get_history("pump-1")[-1]
        assert (last.findings[0]["fault"], last.correction) == ("outer-race", "outer race")
        assert last.verdicts[0]["model_id"] == "0123456789ab"
        assert [repair.note for repair in fleet.get_repairs("pump-1")] == ["Aligned"]
        assert fleet.get_waterfall("pump-1").times == [datetime(2026, 6, 15, 8)]
        fleet.add([make_measurement("2026-07-01", 0.05, unit="pump-1")])
        assert fleet.get_status()[0].measurement_count == 5
        assert {alarm.note for alarm in fleet.get_alarms(open_only=True)} == {"Seen"}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_dump(Path(scratch, "fleet.db"))
