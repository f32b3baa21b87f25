"""Models of release 0.1 keep their verdicts on files that are now read differently."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

import faultsift as fs
from faultsift.errors import ReadError

from .stored_model_cases import CASES, simulate_speed_cases, write_case

FIXTURES = Path(__file__).parent / "v1"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())


def assert_stored_verdicts(verdicts, name):
    for verdict, (label, probabilities) in zip(verdicts, EXPECTED[name], strict=True):
        assert verdict.label == label, verdict.reason
        assert verdict.probabilities == pytest.approx(probabilities, abs=1e-4)


def test_stored_model_keeps_verdicts_with_inexact_or_missing_speed():
    verdicts = fs.diagnose(FIXTURES / "one-speed.fsm", simulate_speed_cases())
    assert_stored_verdicts(verdicts, "one-speed")
    assert verdicts[-1].status == "unknown"
    assert "speed is taken from training" in verdicts[-1].reason


@pytest.mark.parametrize("name", CASES)
def test_stored_model_keeps_labels_and_probabilities(name, tmp_path):
    paths = write_case(name, tmp_path)[::4]
    for options in (CASES[name][2], {**CASES[name][2], "channel": None}):
        assert_stored_verdicts(fs.diagnose(FIXTURES / f"{name}.fsm", paths, **options), name)


def test_column_of_several_sensors_is_never_ok(tmp_path):
    path = write_case("stacked-tags", tmp_path)[0]
    (verdict,) = fs.diagnose(FIXTURES / "stacked-tags.fsm", path)
    assert verdict.status == "unknown"
    assert "mixes several sensors" in verdict.reason


def test_auxiliary_channel_is_read_only_if_no_signal_matches(tmp_path):
    path = write_case("counter", tmp_path)[0]
    for channel, expected in [(None, ["x", "y"]), ("*", ["x", "y"]), ("packet;y", ["packet", "y"])]:
        assert [item.name for item in fs.read(path, channel=channel).channels] == expected


def test_ambiguous_rate_that_training_lacked_is_an_error(tmp_path):
    savemat(tmp_path / "a.mat", {"x": np.random.default_rng(0).normal(size=512), "rate": 30.0})
    with pytest.raises(ReadError, match="sampling rate"):
        fs.diagnose(FIXTURES / "plain-rate.fsm", tmp_path / "a.mat")


@pytest.mark.parametrize("time", ["01/02/2024", "spring 2024"])
def test_unusable_manifest_time_stops_only_commands_that_need_it(time, tmp_path):
    paths = write_case("counter", tmp_path)
    manifest = tmp_path / "list.csv"
    rows = [f"{path},{path.parent.name},pump,{time}\n" for path in paths]
    manifest.write_text("file,label,unit,time\n" + "".join(rows))
    verdicts = fs.diagnose(FIXTURES / "counter.fsm", manifest)
    assert [verdict.label for verdict in verdicts[::4]] == [row[0] for row in EXPECTED["counter"]]
    with pytest.raises(ReadError, match="column 'time'"):
        fs.add_to_fleet(tmp_path / "fleet.db", manifest)
    with pytest.raises(ReadError, match="column 'time'"):
        fs.train_rul(manifest)
