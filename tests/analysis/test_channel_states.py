import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import faultsift as fs
from faultsift.analysis import analyze_recording

RATE_HZ = 12_000
TIMES_S = np.arange(2 * RATE_HZ) / RATE_HZ


def make_noise(seed=0, n_samples=2 * RATE_HZ):
    return np.random.default_rng(seed).standard_normal(n_samples)


def analyze_samples(samples, rate_hz=RATE_HZ, unit=None, **fields):
    channel = fs.Channel("x", samples, rate_hz, unit)
    return analyze_recording(fs.Recording([channel], **{"rpm": 1797, "orders": "6205"} | fields))


def test_noise_is_refused():
    for seed in range(30):
        analysis = analyze_samples(make_noise(seed), orders="6205" if seed % 2 else None)
        assert (analysis.status, analysis.channels[0].state) == ("refused", "noise-only")
        assert not analysis.speed.confirmed


@pytest.mark.parametrize("line_hz", [50, 60.04])
@pytest.mark.parametrize("rpm", [1500, 1797, None])
def test_mains_hum_is_refused(line_hz, rpm):
    hum = sum(np.sin(2 * np.pi * harmonic * line_hz * TIMES_S) / harmonic for harmonic in (1, 2, 3))
    analysis = analyze_samples(hum + 0.01 * make_noise(), rpm=rpm)
    assert (analysis.status, analysis.channels[0].state) == ("refused", "mains-hum")


@pytest.mark.parametrize(
    ("samples", "options", "state", "cause"),
    [
        (np.zeros(5000), {}, "dead", "flat"),
        (1e-3 * make_noise(), {"unit": "g"}, "stopped", "not running"),
        (np.clip(make_noise(), -1, 1), {}, "unusable", "clipped"),
        (np.append(make_noise(), np.nan), {}, "unusable", "missing"),
        (make_noise(), {"rate_hz": None}, "unusable", "--rate"),
        (make_noise(), {"rate_hz": 1}, "unusable", "below 100 Hz"),
        (make_noise(), {"rate_hz": 1e300}, "unusable", "above 1e+09 Hz"),
        (make_noise(), {"rpm": 1e15}, "unusable", "samples per revolution"),
        (make_noise(n_samples=50), {}, "unusable", "50 of the 128"),
        (np.sin(377 * TIMES_S), {"unit": "A"}, "unusable", "current"),
    ],
)
def test_refusal_names_its_cause(samples, options, state, cause):
    analysis = analyze_samples(samples, **options)
    assert (analysis.status, analysis.channels[0].state) == ("refused", state)
    assert cause in analysis.reason


def test_levels_match_their_definitions():
    samples = 5 + np.random.default_rng(0).laplace(size=500_000)  # Several segments.
    channel = analyze_samples(samples).channels[0]
    centered = samples - samples.mean()
    assert channel.rms == pytest.approx(centered.std(), rel=1e-3)
    assert channel.peak == pytest.approx(np.abs(centered).max(), rel=1e-2)
    assert channel.kurtosis == pytest.approx(np.mean(centered**4) / centered.var() ** 2, rel=1e-2)
    assert np.linalg.norm(list(channel.band_rms.values())) == pytest.approx(channel.rms, rel=1e-2)


def test_zero_tacho_speed_means_stopped():
    channels = [
        fs.Channel("x", make_noise() + np.sin(900 * TIMES_S), RATE_HZ),
        fs.Channel("speed", np.zeros(20), 10, "rpm"),
    ]
    analysis = analyze_recording(fs.Recording(channels, tacho="speed"))
    assert (analysis.status, analysis.channels[0].state) == ("refused", "stopped")


@pytest.mark.parametrize(
    ("tacho", "cause"),
    [
        (np.zeros(len(TIMES_S)), "no regular pulses"),
        (np.sin(4 * 188 * TIMES_S), "pulses_per_revolution"),
    ],
)
def test_unusable_tacho_falls_back_to_vibration(tacho, cause):
    vibration = make_noise() + np.sin(188 * TIMES_S) + np.sin(2 * 188 * TIMES_S)
    channels = [fs.Channel("x", vibration, RATE_HZ), fs.Channel("tacho", tacho, RATE_HZ)]
    analysis = analyze_recording(fs.Recording(channels, rpm=1797, tacho="tacho"))
    assert analysis.speed.source == "vibration"
    assert cause in analysis.skipped_checks[0].reason


@settings(deadline=None, max_examples=60, derandomize=True)
@given(
    n_samples=st.sampled_from([128, 131, 700, 5000, 20_000]),
    rate_hz=st.sampled_from([100, 1000, 12_000, 1e6]),
    rpm=st.sampled_from([None, 1, 60, 1800, 100_000]),
    orders=st.sampled_from([None, "6203;teeth=40", "bpfo=3.6", "bpfo=58.5;bpfi=61.5"]),
    unit=st.sampled_from([None, "g", "um"]),
    scale=st.sampled_from([1e-30, 1, 1e30]),
    kind=st.sampled_from(["noise", "tone", "impacts", "ramp", "step"]),
    gap_fraction=st.sampled_from([None, 0.01, 0.5]),
)
def test_any_signal_gives_a_finite_result(
    n_samples, rate_hz, rpm, orders, unit, scale, kind, gap_fraction
):
    indices, noise = np.arange(n_samples), make_noise(n_samples=n_samples)
    samples = {
        "noise": noise,
        "tone": np.sin(0.0157 * indices),
        "impacts": noise * (1 + 20 * (indices % 111 < 3)),
        "ramp": indices + 0.0,
        "step": noise * (indices > 0.6 * n_samples) + 1e-3 * np.sin(indices),
    }[kind]
    gaps = (int(gap_fraction * n_samples),) if gap_fraction else ()
    recording = fs.Recording(
        [fs.Channel("x", scale * samples, rate_hz, unit, gaps)], rpm=rpm, orders=orders
    )
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        analysis = pickle.loads(pickle.dumps(analyze_recording(recording, spectra=True)))
    json.dumps(analysis.to_dict(), allow_nan=False)
    if spectra := analysis.channels[0].spectra:
        json.dumps(spectra.to_dict(), allow_nan=False)
