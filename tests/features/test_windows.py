import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import faultsift as fs
from faultsift.features.steps.base import StepContext
from faultsift.features.steps.levels import Levels
from faultsift.features.tabular.symptoms import Symptom
from faultsift.features.windows import (
    compute_window_starts,
    extract_windows,
    find_contiguous_segments,
    resample_windows,
)
from faultsift.signal.window_spectra import WindowBatch


@given(
    st.sets(st.integers(1, 499), max_size=4),
    st.integers(2, 60),
    st.sampled_from([0.0, 0.5]),
    st.booleans(),
    st.sampled_from([1.0, 3.0, 25_600.0]),
)
def test_windows_never_span_discontinuity(gaps, size, overlap, cover, rate_hz):
    channel = fs.Channel("x", np.arange(500.0), rate_hz, gaps=tuple(sorted(gaps)))
    starts = compute_window_starts(
        find_contiguous_segments([channel]), size / rate_hz, overlap=overlap, cover=cover
    )
    windows = extract_windows(channel, starts, size)
    assert (np.diff(windows) == 1).all()
    assert not gaps & set(windows[:, 1:].ravel())


def test_resample_windows_keeps_passband_and_removes_aliases():
    def make_tone(hertz, rate_hz):
        return np.sin(2 * np.pi * hertz * (np.arange(rate_hz) + 0.5) / rate_hz)

    resampled = resample_windows((make_tone(100, 4000) + make_tone(1300, 4000))[None], 1000)[0]
    assert np.abs(resampled - make_tone(100, 1000))[50:-50].max() < 0.01


def test_features_are_independent_of_other_windows(make_tones):
    recording = make_tones(1, seconds=300, pitches=(100,))[0]
    first_window = fs.Recording((fs.Channel("x", recording.channels[0].samples[:2048], 2000),))
    separate, combined = (
        fs.extract_features(source, "classic") for source in (first_window, recording)
    )
    columns = separate.attrs["features"]
    assert np.array_equal(separate[columns].iloc[0], combined[columns].iloc[0])


def test_levels_ignore_missing_values():
    windows = np.array([[1.0, np.nan, 5.0, 7.0]])
    step = Levels(measures=("mean", "spread", "trend"))
    expected = [13 / 3, np.std([1, 5, 7]), 4.0]
    assert step.compute(WindowBatch(windows), StepContext(rate_hz=2.0))[0] == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("shape", "points", "expected"),
    [
        ("ramp", (4, 0), [1, 0.75, 0.5, 0]),
        ("trapezoid", (0, 2, 3, 7), [0, 0.5, 1, 0.5]),
        ("sigmoid", (2, 1), 1 / (1 + np.exp([2, 1, 0, -3]))),
    ],
)
def test_symptom_membership_matches_definition(shape, points, expected):
    symptom = Symptom(name="s", reading="r", shape=shape, points=points)
    assert symptom.compute_membership(np.array([0.0, 1, 2, 5])) == pytest.approx(expected)
