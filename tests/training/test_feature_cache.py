"""Tests of the feature cache, through training and feature extraction."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import faultsift as fs
from faultsift.datasets.saving import save_recordings
from faultsift.features.cache import FeatureCache
from faultsift.features.extractor import SignalFeatureExtractor
from faultsift.features.steps.statistics import Statistics


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("FAULTSIFT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "features"


@pytest.fixture
def computed_names(monkeypatch):
    """The names of the recordings whose features are computed."""
    names, extract = [], SignalFeatureExtractor.position_windows

    def record_extract(extractor, recording, max_windows=None):
        names.append(recording.name)
        return extract(extractor, recording, max_windows)

    monkeypatch.setattr(SignalFeatureExtractor, "position_windows", record_extract)
    return names


def test_second_run_uses_cache(tone_files, quick_recipe, computed_names):
    first = fs.train(tone_files, quick_recipe)
    assert len(computed_names) == 6
    assert fs.train(tone_files, quick_recipe).summary() == first.summary()
    fs.compare(tone_files, [quick_recipe], budget=8)
    assert len(computed_names) == 6


def test_changed_file_invalidates_entry(make_tones, quick_recipe, tmp_path, computed_names):
    manifest = save_recordings(make_tones(), tmp_path / "data.csv")
    save_recordings(make_tones(seed=1), tmp_path / "other.csv")
    before = fs.extract_features(manifest, quick_recipe)
    file = tmp_path / "data" / "low-0-0.wav"
    stat_result = file.stat()
    shutil.copy(tmp_path / "other" / "low-0-0.wav", file)
    os.utime(file, ns=(stat_result.st_atime_ns, stat_result.st_mtime_ns))
    changed = (fs.extract_features(manifest, quick_recipe) != before).any(axis=1)
    assert computed_names[6:] == ["data/low-0-0.wav"]
    assert set(before["recording"][changed]) == {"data/low-0-0.wav"}


def test_changed_settings_or_version_invalidate_entries(
    tone_files, quick_recipe, computed_names, monkeypatch
):
    fs.extract_features(tone_files, quick_recipe)
    fs.extract_features(tone_files, quick_recipe, changes={"windows.samples": 512})
    fs.extract_features(tone_files, quick_recipe, rpm=1500)
    monkeypatch.setattr(Statistics, "version", Statistics.version + 1)
    fs.extract_features(tone_files, quick_recipe)
    assert len(computed_names) == 4 * 6


@pytest.mark.parametrize("corruption", ["empty", "truncated", "flipped", "swapped"])
def test_corrupt_entries_are_recomputed(tone_files, quick_recipe, cache_directory, corruption):
    expected = fs.extract_features(tone_files, quick_recipe)
    entries = sorted(cache_directory.iterdir())
    contents = [entry.read_bytes() for entry in entries]
    for index, (entry, content) in enumerate(zip(entries, contents, strict=True)):
        half = len(content) // 2
        flipped = content[:half] + bytes([content[half] ^ 1]) + content[half + 1 :]
        corrupted = {
            "empty": b"",
            "truncated": content[:half],
            "flipped": flipped,
            "swapped": contents[index - 1],
        }
        entry.write_bytes(corrupted[corruption])
    assert fs.extract_features(tone_files, quick_recipe).equals(expected)


def test_interrupted_run_resumes_from_cache(tone_files, quick_recipe, computed_names):
    def interrupt_halfway(stage, done, total):
        if (stage, done) == ("Features", 3):
            raise KeyboardInterrupt

    with fs.progress.listen(interrupt_halfway), pytest.raises(KeyboardInterrupt):
        fs.train(tone_files, quick_recipe, jobs=1)
    fs.train(tone_files, quick_recipe, jobs=1)
    assert len(computed_names) == len(set(computed_names)) == 6


def test_concurrent_runs_tolerate_eviction(tone_files, quick_recipe, monkeypatch):
    expected = fs.extract_features(tone_files, quick_recipe)
    monkeypatch.setenv("FAULTSIFT_CACHE_MB", "0")
    with ThreadPoolExecutor(4) as pool:
        frames = list(pool.map(lambda _: fs.extract_features(tone_files, quick_recipe), range(12)))
    assert all(frame.equals(expected) for frame in frames)


def test_eviction_removes_least_recently_used(cache_directory):
    cache = FeatureCache(cache_directory, 25_000)
    for number in range(3):
        existing = set(cache_directory.glob("*"))
        cache.put({"x": np.zeros(1000)}, number)
        os.utime((set(cache_directory.glob("*")) - existing).pop(), (number, number))
    assert cache.get(0)
    cache.evict_entries()
    assert [cache.get(number) is not None for number in range(3)] == [True, False, True]


def test_cache_clear_command_removes_entries(cli, tone_files, quick_recipe):
    fs.extract_features(tone_files, quick_recipe)
    assert cli("cache", "--json").json["entries"] == 12
    assert cli("cache", "clear", "--json").json["entries"] == 0


def test_unwritable_cache_is_ignored(tone_files, quick_recipe, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FAULTSIFT_CACHE", str(tmp_path / "file"))
    assert len(fs.extract_features(tone_files, quick_recipe)) == 90
