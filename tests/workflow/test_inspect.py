import numpy as np
import pytest
import scipy.io
import soundfile

import faultsift as fs
from faultsift.errors import InputError
from faultsift.io import open_data

NOISE = np.random.default_rng(0).normal(scale=0.1, size=(8, 5000))


def write_wav(directory, name, samples, rate_hz=8000):
    (directory / name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(directory / name, samples, rate_hz, "DOUBLE")
    return directory / name


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_inspect_computes_channel_statistics(cli, tmp_path, scale):
    samples = np.tile(NOISE[0] + 0.3, 60) * np.linspace(1, 2, 300_000)
    (channel,) = cli("inspect", write_wav(tmp_path, "a.wav", scale * samples), "--json").json[
        "channels"
    ]
    assert (channel["name"], channel["rate"], channel["samples"]) == ("ch1", 8000, 300_000)
    assert channel["mean"] / scale == pytest.approx(samples.mean())
    assert channel["rms"] / scale == pytest.approx(np.sqrt(np.mean(samples**2)))


def test_inspect_prints_detected_dialect(cli, tmp_path):
    (tmp_path / "a.csv").write_text("Run 1\nx;[b]y\n0,5;1\n;2\n1,5;4\n")
    run = cli("inspect", tmp_path / "a.csv")
    for fragment in ("semicolons", "mark is a comma", "header is line 2", "[b]y", "NaN", "--rate"):
        assert fragment in run.out
    assert cli("inspect", tmp_path / "a.csv", "--json").json["channels"][0]["mean"] == 1


def test_inspect_lists_all_ambiguous_channels(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"run1": NOISE[0], "run2": NOISE[1], "fs": 100})
    inspection = fs.inspect(tmp_path / "a.mat")
    assert [channel.name for channel in inspection.channels] == ["run1", "run2"]
    assert "more than one recording" in inspection.problems[0]


def test_inspect_reports_every_problem_in_directory(cli, tmp_path):
    write_wav(tmp_path, "ok/p1/good.wav", NOISE[0])
    write_wav(tmp_path, "ok/p2/flat.wav", np.zeros(5000))
    write_wav(tmp_path, "ok/p2/fast.wav", NOISE[1], 48_000)
    write_wav(tmp_path, "ok/p2/stereo.wav", NOISE[2:4].T)
    write_wav(tmp_path, "worn/p3/clipped.wav", np.clip(NOISE[4], -0.1, 0.1))
    write_wav(tmp_path, "worn/p3/copy.wav", 2 * NOISE[0])
    (tmp_path / "worn/p3/broken.wav").write_bytes(b"RIFF")
    inspection = cli("inspect", tmp_path, "--json").json
    assert inspection["classes"] == [
        {"label": "ok", "count": 4, "units": ["p1", "p2"]},
        {"label": "worn", "count": 3, "units": ["p3"]},
    ]
    expected = {
        "flat.wav": "all zero",
        "fast.wav": "(48000 Hz)",
        "stereo.wav": "have different ones",
        "clipped.wav": "is clipped",
        "copy.wav": "same recording, under different labels",
        "broken.wav": "cannot be read",
        "worn": "only one unit",
    }
    assert len(inspection["problems"]) == len(expected)
    for lines in (inspection["problems"], cli("inspect", tmp_path).out.splitlines()):
        for name, fragment in expected.items():
            assert any(name in line and fragment in line for line in lines), name


def test_inspect_summarizes_feature_table(cli, tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "pump,a,b,c,state\nP1,0.5,1,,OK\nP2,0.7,1,2,ok\nP2,0.7,1,2,worn\nP3,0.1,1,3,worn\n"
    )
    inspection = fs.inspect(path, label="state", unit="pump")
    assert [(summary.label, summary.units) for summary in inspection.classes] == [
        ("ok", ["P1", "P2"]),
        ("worn", ["P2", "P3"]),
    ]
    assert [summary.name for summary in inspection.channels] == ["a", "b", "c"]
    out = cli("inspect", path, "--label", "last").out
    for fragment in ("empty cells: c (1)", "Constant columns: b", "1 rows duplicate"):
        assert fragment in out


def test_inspect_writes_manifest_from_pattern(cli, tmp_path):
    for number, name in enumerate(["inner_race_1500_m1.WAV", "x/ok_997.5_m2.wav", "odd.wav"]):
        write_wav(tmp_path / "data", name, NOISE[number])
    out = tmp_path / "lists" / "m.csv"
    arguments = ("inspect", tmp_path / "data", "--pattern", "{label}_{rpm}_{unit}.wav")
    assert "do not match the pattern: odd.wav" in cli(*arguments, "--manifest", out).out
    written = out.read_text()
    assert written.splitlines() == [
        "file,label,unit,rate,rpm",
        "../data/inner_race_1500_m1.WAV,inner_race,m1,,1500",
        "../data/x/ok_997.5_m2.wav,ok,m2,,997.5",
    ]
    assert [source.read().rpm for source in open_data(out)] == [1500, 997.5]
    assert cli(*arguments, "--manifest", out, "--rate", 8000).status == 2
    assert out.read_text() == written


def test_pattern_captures_directories_and_warns_of_ambiguity(tmp_path):
    write_wav(tmp_path, "north/a_b_c-run7.wav", NOISE[0])
    inspection = fs.inspect(
        tmp_path, pattern="{site}/{label}_{unit}-*", manifest=tmp_path / "m.csv"
    )
    assert "more than one way" in inspection.warnings[0]
    (source,) = open_data(tmp_path / "m.csv")
    assert (source.label, source.unit, source.conditions) == ("a_b", "c", {"site": "north"})


@pytest.mark.parametrize("pattern", ["a.wav", "{a}{b}", "{a}_{a}", "{1}", "{file}", "{label}_x"])
def test_inspect_rejects_invalid_or_unmatched_pattern(tmp_path, pattern):
    write_wav(tmp_path, "a.wav", NOISE[0])
    with pytest.raises(InputError, match=r"fields of different names|No file"):
        fs.inspect(tmp_path, pattern=pattern)


def test_inspect_missing_file_exits_with_status_2(cli, tmp_path):
    run = cli("inspect", tmp_path / "none.wav")
    assert (run.status, "does not exist" in run.err) == (2, True)
