"""A measurement has the same analysis with and without a model."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

import faultsift as fs
from faultsift.analysis import pipeline
from faultsift.datasets import save_recordings, simulate_fleet
from faultsift.fleet import FleetDatabase


@pytest.fixture(scope="module")
def recordings():
    fleet = simulate_fleet(
        faults=["healthy", "outer"],
        units_per_class=2,
        seconds=2,
        rpm=(1500, 1500),
        bearings=["6205"],
        speed_error=0,
    )
    return [replace(recording, time=float(index)) for index, recording in enumerate(fleet)]


@pytest.fixture(scope="module")
def model(recordings, quick_recipe):
    return fs.train(recordings, quick_recipe)


def add_channel(recording):
    [channel] = recording.channels
    return replace(recording, channels=(channel, replace(channel, name="other")))


def amplify_end(recording):
    [channel] = recording.channels
    gains = np.where(np.arange(len(channel.samples)) < 0.7 * len(channel.samples), 1, 5)
    return replace(recording, channels=(replace(channel, samples=channel.samples * gains),))


@pytest.mark.parametrize("skip_seconds", [0.0, 0.5])
@pytest.mark.parametrize(
    "change",
    [
        lambda recording: recording,
        lambda recording: replace(recording, rpm=None),
        lambda recording: replace(recording, orders=None),
        add_channel,
        amplify_end,
    ],
)
def test_analysis_does_not_depend_on_the_model(model, recordings, change, skip_seconds, tmp_path):
    layout = model.layout.model_copy(update={"skip_seconds": skip_seconds})
    model = model.model_copy(update={"layout": layout})
    with FleetDatabase(tmp_path / "fleet.db") as fleet:
        for recording in map(change, recordings[3:5]):
            verdict = model.diagnose(recording, spectra=True)
            expected = fleet.measure(recording, verdict)
            assert fleet.measure(recording, verdict, model=model) == expected


def count_analyses(run):
    with patch.object(pipeline, "iter_segments", wraps=pipeline.iter_segments) as iter_segments:
        run()
    return iter_segments.call_count


def test_each_recording_is_analysed_once(model, recordings, tmp_path):
    database, recording = tmp_path / "fleet.db", recordings[0]
    assert count_analyses(lambda: fs.add_to_fleet(database, recording)) == 1
    for expected_count in (1, 0):  # The second run finds the verdict too.
        assert (
            count_analyses(lambda: fs.add_to_fleet(database, recording, model=model))
            == expected_count
        )
    assert len(fs.get_fleet_history(database, recording.unit)[0].verdicts) == 1

    directory = save_recordings([recording], tmp_path / "new.csv").with_suffix("")
    options = {"out": tmp_path / "out.csv", "unit": "pump", "rpm": 1500, "bearing": "6205"}
    batches = fs.watch(model, directory, once=True, settle=0, fleet=database, **options)
    assert count_analyses(lambda: list(batches)) == 1


def test_verdict_gets_the_default_unit(model, recordings, tmp_path):
    recording = replace(recordings[0], unit=None)
    fs.add_to_fleet(tmp_path / "fleet.db", recording, model=model, unit="pump")
    assert fs.get_fleet_history(tmp_path / "fleet.db", "pump")[0].verdicts[0]["unit"] == "pump"
