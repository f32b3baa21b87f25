import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import faultsift as fs
from faultsift.data import Channel, Recording
from faultsift.data.duplicates import compute_fingerprint, find_duplicates
from faultsift.training.cross_validation import make_outer_folds
from faultsift.training.fit import get_training_run

NOISE = np.random.default_rng(0).normal(size=(4, 20_000))
X = NOISE[0]
PHASE = 2 * np.pi * np.arange(20_000)


def make_recording(rows, **fields):
    channels = (Channel(f"x{index}", row, 8000) for index, row in enumerate(rows))
    return Recording(tuple(channels), **fields)


def find_shared_samples(*recordings):
    instances = list(map(make_recording, recordings))
    return find_duplicates(list(map(compute_fingerprint, instances)), instances.__getitem__)


@pytest.mark.parametrize("signal", [X, 0.2 * lfilter([1], [1, -0.98], X)])
@pytest.mark.parametrize(
    "transform",
    [
        lambda x: 1e-9 * x,
        lambda x: 40 - 9.81 * x,
        lambda x: (3000 * x).astype(np.int16),
        lambda x: (x + 100).astype(np.float32),
        lambda x: x.round(3),
        lambda x: np.array([float(f"{value:.4g}") for value in x]),
        lambda x: x[:5000],
        lambda x: x[7777:9000],
    ],
)
def test_duplicates_are_detected_after_scaling_rounding_or_truncation(signal, transform):
    recordings = [signal], [NOISE[1]], [transform(signal)], [NOISE[2]], [signal]
    assert find_shared_samples(*recordings).groups == [[0, 2, 4]]


def test_duplicates_may_omit_or_reorder_channels():
    assert find_shared_samples(NOISE[:3], NOISE[[2, 0]], NOISE[3:]).groups == [[0, 1]]


def test_short_duplicates_are_detected():
    assert find_shared_samples([X[:60]], [X[60:120]], [2 * X[:60]], [X[:3]]).groups == [[0, 2]]


@given(st.integers(1, 5000), st.integers(1, 5000))
def test_overlapping_slices_are_grouped_with_their_offsets(first_shift, second_shift):
    starts = [first_shift, 0, first_shift + second_shift]
    duplicates = find_shared_samples(*([X[start : start + 6500]] for start in starts), [NOISE[1]])
    assert duplicates.groups == [[0, 1, 2]]
    assert duplicates.offsets_s * 8000 == pytest.approx([*starts, 0])


def test_similar_recordings_are_not_duplicates():
    tone, silence, ramp = np.sin(PHASE / 50), np.zeros(5000), np.arange(5000.0)
    assert not find_shared_samples([X[:10_000]], [X[10_000:]]).groups
    assert not find_shared_samples([tone, X], [tone, NOISE[1]]).groups
    assert not find_shared_samples([np.r_[silence, X]], [np.r_[silence, NOISE[1]]]).groups
    assert not find_shared_samples([silence], [silence], [ramp], [2 * ramp]).groups


@pytest.mark.parametrize("noise_level", [1e-2, 1e-3, 1e-4, 1e-5])
@pytest.mark.parametrize("decimals", [4, 12])
@pytest.mark.parametrize(
    "process", [np.sin(PHASE / 7.3), np.sin(PHASE**2 / 1e6), (PHASE / 400 % 1) ** 3]
)
def test_low_noise_recordings_of_one_process_are_distinct(process, decimals, noise_level):
    recordings = ([(process + noise_level * noise).round(decimals)] for noise in NOISE)
    assert not find_shared_samples(*recordings).groups


@pytest.mark.parametrize("machines_per_class", [1, 3])
def test_overlapping_slices_under_other_units_stay_on_one_side(machines_per_class):
    recordings, spans = [], []
    for machine in range(2 * machines_per_class):
        samples = np.random.default_rng(machine).normal(size=80_000)
        for start in (0, 20_000, 40_000):
            fields = {"label": "ab"[machine % 2], "unit": f"{machine}-{start}"}
            recordings.append(make_recording([samples[start : start + 40_000]], **fields))
            spans.append((machine, start / 8000))
    recipe = fs.Recipe(name="lda", features=[{"kind": "statistics"}], model={"kind": "lda"})
    model = fs.train(recordings, recipe, jobs=1)
    assert any("overlap" in warning for warning in model.warnings)
    dataset = get_training_run(model).dataset
    machines, offsets = np.array(spans)[dataset.items].T
    times = offsets + dataset.table.starts
    window_seconds = dataset.table.stops[0] - dataset.table.starts[0]
    for train, test in make_outer_folds(dataset, 5, 0, None).pairs:
        is_overlap = np.abs(times[train, None] - times[test]) < window_seconds
        assert not (is_overlap & (machines[train, None] == machines[test])).any()
