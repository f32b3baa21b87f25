"""Results files written by the first release's `watch` are resumed with all their rows.

``v1`` holds simulated data and was written by that release. Never regenerate it.
"""

import csv
import shutil
from pathlib import Path

import pytest

import faultsift

FIXTURES = Path(__file__).with_name("v1")


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


@pytest.mark.parametrize(
    ("kind", "source", "new_name", "stored_row_count", "label"),
    [
        ("recordings", "shift 2/b.wav", "new.wav", 3, "high"),
        ("table", "b.csv", "new.csv", 3, "worn"),
    ],
)
def test_watch_resumes_stored_results(tmp_path, kind, source, new_name, stored_row_count, label):
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    results_path = tmp_path / f"{kind}-verdicts.csv"
    stored_rows = read_rows(results_path)
    assert len(stored_rows) == stored_row_count
    shutil.copy(tmp_path / kind / source, tmp_path / kind / new_name)

    def run_watch():
        options = {"out": results_path, "once": True, "settle": 0, "patience": 0}
        batches = faultsift.watch(tmp_path / f"{kind}.fsm", tmp_path / kind, **options)
        return [verdict.file for verdicts in batches for verdict in verdicts]

    assert run_watch() == [new_name]
    assert run_watch() == []
    *old_rows, new_row = read_rows(results_path)
    assert [{key: row[key] for key in stored_rows[0]} for row in old_rows] == stored_rows
    assert (new_row["file"], new_row["label"]) == (new_name, label)
    assert new_row["model_id"] == faultsift.load(tmp_path / f"{kind}.fsm").model_id
    assert {row["model_id"] for row in old_rows} == {""}


def test_column_migration_discards_an_interrupted_write(tmp_path):
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    results_path = tmp_path / "recordings-verdicts.csv"
    expected_files = [row["file"] for row in read_rows(results_path)]
    results_path.write_bytes(results_path.read_bytes()[:-30])
    options = {"out": results_path, "once": True, "settle": 0, "patience": 0}
    batches = list(faultsift.watch(tmp_path / "recordings.fsm", tmp_path / "recordings", **options))
    assert [verdict.file for [verdict] in batches] == expected_files[-1:]
    assert [row["file"] for row in read_rows(results_path)] == expected_files
