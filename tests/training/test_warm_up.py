"""The recipe key ``windows.skip_seconds``."""

from dataclasses import replace

import numpy as np
import pytest

import faultsift as fs
from faultsift.errors import InputError


def prepend_warm_up(recording, seconds=1):
    """Prepend a louder tone at a frequency that no class has."""
    [channel] = recording.channels
    time = np.arange(round(seconds * channel.rate_hz)) / channel.rate_hz
    noise = np.random.default_rng(int(1e6 * abs(channel.samples[0]))).normal(0, 0.2, len(time))
    warm_up = (0.6 * np.sin(2 * np.pi * 333.3 * time) + noise).astype(np.float32)
    return replace(recording, channels=[replace(channel, samples=np.r_[warm_up, channel.samples])])


@pytest.mark.parametrize("rpm", [None, 1500])
def test_skipped_warm_up_does_not_affect_training_or_diagnosis(
    make_tones, quick_recipe, rpm, tmp_path
):
    clean = [replace(recording, rpm=rpm) for recording in make_tones()]
    runs = list(map(prepend_warm_up, clean))
    fs.train(runs, quick_recipe, changes={"windows.skip_seconds": 1}, out=tmp_path / "model.fsm")
    [verdict] = fs.diagnose(tmp_path / "model.fsm", runs[:1])
    [expected] = fs.diagnose(fs.train(clean, quick_recipe), clean[:1])
    assert (verdict.label, verdict.status) == (expected.label, expected.status)
    assert verdict.probabilities == pytest.approx(expected.probabilities)
    assert verdict.timeline[0].start == pytest.approx(1)
    assert verdict.timeline[-1].stop == pytest.approx(expected.timeline[-1].stop + 1)


def test_recording_within_the_warm_up_is_excluded_or_refused(make_tones, quick_recipe):
    short = replace(make_tones(seconds=0.5, seed=1)[0], name="short")
    model = fs.train([*make_tones(), short], quick_recipe, changes={"windows.skip_seconds": 1})
    assert "short (not longer than windows.skip_seconds" in " ".join(model.evaluation.warnings)
    [verdict] = fs.diagnose(model, [short])
    assert verdict.status == "refused"
    assert "after the first 1 s" in verdict.reason
    with pytest.raises(InputError, match=r"No recording is usable.*skip_seconds"):
        fs.train(make_tones(), quick_recipe, changes={"windows.skip_seconds": 2})


@pytest.mark.parametrize("value", [0.0, np.nan, 9.0])
def test_signal_quality_ignores_the_warm_up(make_tones, quick_recipe, value):
    def prepend_constant(recording):
        [channel] = recording.channels
        samples = np.r_[np.full(round(3 * channel.rate_hz), value), channel.samples]
        return replace(recording, channels=[replace(channel, samples=samples)])

    runs = list(map(prepend_constant, make_tones()))
    model = fs.train(runs, quick_recipe, changes={"windows.skip_seconds": 3})
    assert "unusable" not in " ".join(model.evaluation.warnings)
    assert model.diagnose(runs[0]).label == runs[0].label
    assert fs.train(make_tones(), quick_recipe).diagnose(runs[0]).status == "refused"
