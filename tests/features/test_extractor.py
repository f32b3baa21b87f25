"""Tests of column naming, declared step properties and the scikit-learn transformer."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import faultsift as fs
from faultsift.data import parse_orders
from faultsift.features import computation
from faultsift.features.computation import apply_steps
from faultsift.features.extractor import ChannelSpec, SignalFeatureExtractor
from faultsift.features.registry import BUILT_IN_STEPS
from faultsift.signal import permutation_entropy, time_statistics, window_spectra

STATISTICS = [{"kind": "statistics"}]
TWO_ENTROPIES = [{"kind": "entropy", "m": 3}, {"kind": "entropy", "m": 5}]
CONTEXT = fs.StepContext(12_000, 1800, parse_orders("6205;teeth=23"), "g")


def make_noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def test_repeated_step_gives_unique_column_names(make_tones):
    recording = make_tones()[0]
    frame = fs.extract_features(recording, "classic", changes={"features": TWO_ENTROPIES})
    assert frame.attrs["features"] == ["permutation entropy", "permutation entropy #2"]
    window = recording.channels[0].samples[: fs.load_recipe("classic").windows.samples]
    assert frame["permutation entropy #2"][0] == pytest.approx(permutation_entropy(window, m=5))


def test_select_columns_preserves_names_of_repeated_steps():
    spec = ChannelSpec(name="x", rate_hz=1000, steps=[*STATISTICS, *TWO_ENTROPIES])
    extractor = SignalFeatureExtractor(inputs=(spec,), seconds=1)
    selected, columns = extractor.select_columns(np.array([10]))
    assert "statistics" not in selected.get_families()
    assert selected.names()[columns[0]] == extractor.names()[10] == "permutation entropy #2"


def test_steps_share_one_transform_per_batch(monkeypatch):
    calls, compute_rfft = [], window_spectra.compute_rfft
    monkeypatch.setattr(
        window_spectra, "compute_rfft", lambda x: calls.append(x) or compute_rfft(x)
    )
    steps = [step() for step in BUILT_IN_STEPS if step.is_rate_invariant]
    apply_steps(steps, make_noise(2, 1, 12_000), CONTEXT)
    assert len(steps) > len(calls) == 1


@pytest.mark.parametrize("step_class", BUILT_IN_STEPS)
def test_declared_gain_invariance_matches_output(step_class):
    step = step_class(method="emd") if "method" in step_class.model_fields else step_class()
    windows = make_noise(1, 1, 4096)
    if step.is_multichannel:
        windows = make_noise(1, 3, 4096) + 9 * np.sin(np.arange(4096) / 9 + np.c_[[0, 2, 4]])
    original, amplified = (apply_steps([step], gain * windows, CONTEXT) for gain in (1, 64))
    is_unchanged = np.allclose(original, amplified, atol=1e-3, equal_nan=True)
    assert is_unchanged == step.is_gain_invariant


def test_transformer_matches_signal_functions_across_batches(monkeypatch):
    monkeypatch.setattr(computation, "_BATCH_SAMPLES", 400)
    cases = make_noise(5, 2, 128)
    extractor = fs.FeatureExtractor(steps=STATISTICS, rate_hz=8000)
    expected = np.hstack([time_statistics(cases[:, 0]), time_statistics(cases[:, 1])])
    assert extractor.fit_transform(cases) == pytest.approx(expected)
    assert extractor.get_feature_names_out()[9] == "channel 2: mean"
    assert pickle.loads(pickle.dumps(extractor)).transform(cases) == pytest.approx(expected)
    frame = clone(extractor).set_output(transform="pandas").fit_transform(cases[:, 0])
    assert frame["RMS"].to_numpy() == pytest.approx(expected[:, 3])


def test_transformer_passes_speed_and_bearing_to_steps():
    cases = make_noise(2, 1, 12_000)
    extractor = fs.FeatureExtractor([{"kind": "fault-orders"}], 12_000, rpm=1800, bearing="6205")
    expected = apply_steps([BUILT_IN_STEPS[0]()], cases, CONTEXT)
    assert extractor.fit_transform(cases) == pytest.approx(expected)


def test_transformer_works_in_cross_validated_pipeline():
    labels = np.arange(40) % 2
    cases = make_noise(40, 1, 256) * (1 + labels[:, None, None])
    pipeline = make_pipeline(fs.FeatureExtractor(STATISTICS, 8000), LinearDiscriminantAnalysis())
    assert cross_val_score(pipeline, cases, labels, cv=4).min() == 1


@pytest.mark.parametrize(
    ("parameters", "cases", "message"),
    [
        ({"rate_hz": None}, np.ones((2, 64)), "rate_hz is None"),
        ({"rate_hz": -1}, np.ones((2, 64)), "rate_hz"),
        ({"steps": []}, np.ones((2, 64)), "steps is empty"),
        ({"steps": ["statistics"]}, np.ones((2, 64)), "steps.0 is invalid"),
        ({"steps": [{"kind": "unknown"}]}, np.ones((2, 64)), "'unknown'"),
        ({"steps": [{"kind": "shaft-orders"}]}, np.ones((2, 64)), "rpm"),
        ({}, np.ones(64), "not a valid array"),
        ({}, np.ones((1, 1, 1, 64)), "must have shape"),
        ({}, np.full((2, 64), np.nan), "NaN"),
        ({}, np.ones((2, 1)), "too short"),
    ],
)
def test_transformer_rejects_invalid_input(parameters, cases, message):
    extractor = fs.FeatureExtractor(STATISTICS, 8000).set_params(**parameters)
    with pytest.raises(fs.FaultsiftError, match=message):
        extractor.fit(cases)


def test_transformer_requires_fit_with_same_channel_count():
    extractor = fs.FeatureExtractor(STATISTICS, 8000)
    with pytest.raises(NotFittedError):
        extractor.transform(make_noise(2, 2, 64))
    with pytest.raises(fs.FaultsiftError, match="X has 3 channels"):
        extractor.fit(make_noise(2, 2, 64)).transform(make_noise(2, 3, 64))
