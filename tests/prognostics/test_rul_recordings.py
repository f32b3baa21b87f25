from dataclasses import replace

import numpy as np
import pytest
import soundfile

import faultsift as fs
from faultsift.analysis import analyze_recording
from faultsift.errors import InputError

RATE_HZ = 8000


def make_history(life, channel_name="x"):
    """Return one recording an hour, in which a 2.5 kHz resonance grows until `life`."""
    rng, times = np.random.default_rng(life), np.arange(2048) / RATE_HZ
    shaft, resonance = np.sin(2 * np.pi * 37 * times), np.sin(2 * np.pi * 2500 * times)
    return [
        fs.Recording(
            (
                fs.Channel(
                    channel_name,
                    0.02 * (shaft + 20 ** (hour / life) * resonance + rng.normal(size=2048)),
                    RATE_HZ,
                ),
            ),
            f"{life}-{hour}.wav",
            unit=f"bearing-{life}",
            time=float(hour),
        )
        for hour in range(life + 1)
    ]


@pytest.fixture(scope="module")
def recording_model_path(cli, tmp_path_factory):
    directory, rows = tmp_path_factory.mktemp("bearings"), ["file,unit,time,site,failed"]
    for life in (10, 14, 20, 28, 40):
        for recording in make_history(life):
            soundfile.write(
                directory / recording.name, recording.channels[0].samples, RATE_HZ, "FLOAT"
            )
            rows.append(
                f"{recording.name},{recording.unit},{recording.time},{life % 3},{life != 14}"
            )
    (directory / "history.csv").write_text("\n".join(rows))
    path = directory / "model.fsm"
    actual = cli("rul", "train", directory / "history.csv", "--out", path, "--json").json
    assert (actual["evaluation"]["n_running_units"], "site" in actual["columns"]) == (1, False)
    return path


def test_predict_rul_from_recordings_matches_stored_indicators(recording_model_path):
    model, history = fs.load_rul_model(recording_model_path), make_history(24, "other")[:19]
    [estimate] = fs.predict_rul(model, history)
    assert (estimate.time, estimate.rul) == (18, pytest.approx(6, abs=3))
    rows = [analyze_recording(recording).get_indicators() for recording in history]
    indicators = {key: [row[key] for row in rows] for key in rows[0]}
    assert model.predict_history(range(19), indicators).rul == pytest.approx(estimate.rul)


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda recording: replace(recording, unit=None), "has no unit"),
        (lambda recording: replace(recording, time=None), "time column"),
        (
            lambda recording: replace(
                recording, channels=(replace(recording.channels[0], rate_hz=16000),)
            ),
            "same physical unit and sampling rate",
        ),
    ],
)
def test_predict_rul_rejects_incompatible_recordings(recording_model_path, modify, message):
    with pytest.raises(InputError, match=message):
        fs.predict_rul(recording_model_path, list(map(modify, make_history(5))))


def test_predict_rul_rejects_other_kind_of_data(recording_model_path, model, history):
    with pytest.raises(InputError, match="trained on a manifest"):
        fs.predict_rul(recording_model_path, history)
    with pytest.raises(InputError, match="trained on a table"):
        fs.predict_rul(model, make_history(5))
