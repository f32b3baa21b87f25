"""Readers of recording formats, on files written by each format's library where possible."""

import pickle
import struct
import subprocess
import sys
import tracemalloc
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import h5py
import nptdms
import numpy as np
import pandas as pd
import pytest
import pyuff
import scipy.io
import soundfile

from faultsift import read
from faultsift.data.problems import ProblemKind, has_problem
from faultsift.data.quality import find_quality_problem
from faultsift.errors import MissingExtraError, ReadError
from faultsift.io import limits

X, Y = np.random.default_rng(0).normal(scale=0.1, size=(2, 600))
TIMES = np.arange(600) / 2000


def assert_channels(recording, names, rate_hz=2000, tolerance=0.0):
    assert [channel.name for channel in recording.channels] == names.split()
    for channel, expected in zip(recording.channels, (X, Y), strict=False):
        np.testing.assert_allclose(channel.samples[:], expected, rtol=0, atol=tolerance)
        assert channel.rate_hz == rate_hz
    assert not recording.problems


def truncate_file(path, fraction=0.6):
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    return path


def write_tdms(path, *segments):
    with nptdms.TdmsWriter(path) as writer:
        for segment in segments:
            writer.write_segment([nptdms.ChannelObject(*channel) for channel in segment])
    return path


def write_mat73(path, populate):
    with h5py.File(path, "w", userblock_size=512) as file:
        populate(file)
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return path


def write_uff(path, **overrides):
    for node, samples in enumerate((X, Y), 1):
        fields = {"func_type": 1, "rsp_node": node, "rsp_dir": 3, "ref_node": 0, "ref_dir": 0}
        fields |= {"data": samples, "x": TIMES, "abscissa_spacing": 1, "ord_data_type": 4}
        fields |= {"abscissa_spec_data_type": 17, "ordinate_spec_data_type": 12}
        fields |= {"orddenom_spec_data_type": 0, "ordinate_axis_units_lab": "g"}
        pyuff.UFF(str(path)).write_datasets({"type": 58, "binary": 0, **fields, **overrides})
    return path


def format_lvm_segment(samples, start):
    return (
        f"\nChannels\t1\t\nSamples\t{len(samples)}\t\nY_Unit_Label\tg\t\nX_Dimension\tTime\t\n"
        f"X0\t{start:E}\t\nDelta_X\t0.000500\t\n***End_of_Header***\t\t\nX_Value\tx\tComment\n"
    ) + "".join(f"\t{sample:.6f}\n" for sample in samples)


def write_lvm(path, second_start=0.15, decimal="."):
    text = "LabVIEW Measurement\t\nSeparator\tTab\nX_Columns\tNo\n***End_of_Header***\t\n"
    text += format_lvm_segment(X[:300], 0) + format_lvm_segment(X[300:], second_start) + "\n\n"
    path.write_text(text.replace(".", decimal))
    return path


@pytest.mark.parametrize(
    ("name", "subtype", "tolerance"),
    [("a.WAV", "PCM_16", 4e-5), ("a.wav", "DOUBLE", 0), ("ä.flac", "PCM_24", 2e-7)],
)
def test_read_audio_returns_all_channels(tmp_path, name, subtype, tolerance):
    soundfile.write(tmp_path / name, np.c_[X, Y], 2000, subtype)
    assert_channels(read(tmp_path / name), "ch1 ch2", tolerance=tolerance)


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_read_truncated_audio_reports_sample_count(tmp_path, name):
    expected = np.tile(X, 50)
    soundfile.write(tmp_path / name, expected, 2000)
    recording = read(truncate_file(tmp_path / name))
    samples = recording.channels[0].samples
    assert 12_000 < len(samples) <= 18_000
    np.testing.assert_allclose(samples, expected[: len(samples)], atol=4e-5)
    assert f"truncated: {len(samples):,} of 30,000 samples" in recording.problems[0]
    assert has_problem(recording.problems, ProblemKind.TRUNCATED)


@pytest.mark.parametrize("riff_size", [0, 8, 36])
def test_read_wav_with_unwritten_size_reports_truncation(tmp_path, riff_size):
    soundfile.write(path := tmp_path / "a.wav", X, 2000)
    content = path.read_bytes()
    sizes = struct.pack("<I", riff_size), bytes(4)
    path.write_bytes(content[:4] + sizes[0] + content[8:40] + sizes[1] + content[44:])
    recording = read(path)
    np.testing.assert_allclose(recording.channels[0].samples, X, atol=4e-5)
    assert "truncated: 600 samples" in recording.problems[0]


@pytest.mark.parametrize("suffix", [".wav", ".npy", ".tdms"])
def test_read_large_file_loads_samples_lazily(tmp_path, suffix):
    path, expected = tmp_path / f"a{suffix}", np.tile(X.astype(np.float32), 10_000)
    if suffix == ".wav":
        soundfile.write(path, expected, 2000, "FLOAT")
    elif suffix == ".npy":
        np.save(path, expected)
    else:
        write_tdms(path, *([("g", "x", part)] for part in np.split(expected, 100)))
    read(path)  # Imports the reader.
    tracemalloc.start()
    (channel,) = read(path).channels
    assert find_quality_problem(channel) is None
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < expected.nbytes / 2
    spans = [slice(start, start + 70_001) for start in range(0, len(expected), 599_999)]
    with ThreadPoolExecutor(2) as pool:
        for span, chunk in zip(spans, pool.map(channel.samples.__getitem__, spans), strict=True):
            np.testing.assert_array_equal(chunk, expected[span])


@pytest.mark.parametrize(
    ("variables", "names"),
    [
        ({"x": X, "y": Y[:, None], "Fs": 2000, "note": "text"}, "x y"),
        ({"t": TIMES, "x": X, "label": np.ones(600)}, "x"),
        ({"run": {"data": np.c_[X, Y], "dt": 0.0005}}, "run.data.1 run.data.2"),
        ({"data": np.array([TIMES, X, Y])}, "data.2 data.3"),
        ({"c": np.array([("a", X, 2e3), ("b", Y, 2e3)],
                        [(key, "O") for key in ("name", "v", "fs")])},
         "c.a.v c.b.v"),
    ],
)  # fmt: skip
@pytest.mark.parametrize("compressed", [False, True])
def test_read_mat_finds_signals_and_rate(tmp_path, variables, names, compressed):
    scipy.io.savemat(tmp_path / "a.mat", variables, do_compression=compressed)
    assert_channels(read(tmp_path / "a.mat"), names)


def test_read_mat_73_sorts_channels(tmp_path):
    variables = {f"s/ch{number}": Y[None] for number in range(12, 1, -1)}
    variables |= {"s/ch1": X[None], "s/fs": [[2000.0]]}
    recording = read(write_mat73(tmp_path / "a.mat", lambda file: file.update(variables)))
    assert_channels(recording, " ".join(f"s.ch{number}" for number in range(1, 13)))


def test_read_rejects_ambiguous_channels(tmp_path):
    scipy.io.savemat(path := tmp_path / "a.mat", {"X098_DE_time": Y, "X099_DE_time": X})
    for channel in (None, "*_DE_time"):
        with pytest.raises(ReadError, match=r"more than one recording.*X098_DE_time, X099_DE_time"):
            read(path, channel=channel)
    assert_channels(read(path, channel="x099*", rate=2000), "X099_DE_time")


def test_read_numpy_supports_matrices_records_and_archives(tmp_path):
    np.save(tmp_path / "rows.npy", np.array([X, Y], ">f8"))
    np.save(tmp_path / "timed.npy", np.c_[TIMES, X])
    np.save(tmp_path / "fields.npy", np.rec.fromarrays([TIMES, X], names="time,x"))
    np.savez_compressed(tmp_path / "named.npz", x=X, y=Y, sample_rate=2000)
    assert_channels(read(tmp_path / "rows.npy"), "ch1 ch2", None)
    assert_channels(read(tmp_path / "timed.npy"), "ch1")
    assert_channels(read(tmp_path / "fields.npy"), "x")
    assert_channels(read(tmp_path / "named.npz"), "x y")


@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez)])
def test_read_numpy_rejects_pickled_arrays(tmp_path, name, save):
    save(tmp_path / name, np.array([{"x": X}]))
    with pytest.raises(ReadError, match="pickled Python objects"):
        read(tmp_path / name)


def test_read_tdms_joins_segments_and_skips_spectra(tmp_path):
    timing = {"wf_increment": 0.0005, "unit_string": "g"}
    segments = (
        [("g", "x", X[span], timing), ("g", "y", Y[span], timing)] for span in np.s_[:250, 250:]
    )
    recording = read(write_tdms(tmp_path / "a.tdms", *segments))
    assert_channels(recording, "x y")
    assert recording.channels[0].physical_unit == "g"
    timestamps = np.datetime64("2024-03-01", "us") + np.arange(600) * 500
    groups = [("a", "Time", TIMES), ("a", "x", X), ("b", "When", timestamps), ("b", "x", Y)]
    spectrum = ("c", "fft", X, {"wf_increment": 2.0, "wf_xunit_string": "Hz"})
    assert_channels(read(write_tdms(tmp_path / "b.tdms", [*groups, spectrum])), "a/x b/x")


def test_read_truncated_tdms_reports_sample_count(tmp_path):
    segments = ([("g", "x", part, {"wf_increment": 0.0005})] for part in np.split(X, 2))
    recording = read(truncate_file(write_tdms(tmp_path / "a.tdms", *segments), 0.8))
    samples = recording.channels[0].samples
    assert 300 <= len(samples) < 600
    np.testing.assert_array_equal(samples, X[: len(samples)])
    assert f"truncated: {len(samples)} samples" in recording.problems[0]


def test_read_tdms_detects_truncated_segment_header(tmp_path):
    path = write_tdms(tmp_path / "a.tdms", [("g", "x", X)], [("g", "x", Y)])
    content = path.read_bytes()
    for kept_bytes in (10, 40):
        path.write_bytes(content[: content.rindex(b"TDSm") + kept_bytes])
        assert "truncated: 600 samples" in read(path).problems[0]


@pytest.mark.parametrize(("name", "module"), [("a.tdms", "nptdms"), ("a.pq", "pyarrow.parquet")])
def test_read_without_extra_gives_install_command(tmp_path, monkeypatch, name, module):
    (tmp_path / name).write_bytes(b"x")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match="pip install"):
        read(tmp_path / name)


def test_read_uff_returns_only_time_histories(tmp_path):
    recording = read(write_uff(tmp_path / "a.uff"))
    assert_channels(recording, "1:Z 2:Z", tolerance=1e-11)
    assert recording.channels[0].physical_unit == "g"
    assert read(truncate_file(tmp_path / "a.uff", 0.8)).problems[0].kind is ProblemKind.TRUNCATED
    with pytest.raises(ReadError, match=r"no recording.*spectrum"):
        read(write_uff(tmp_path / "b.uff", func_type=2, abscissa_spec_data_type=18))


@pytest.mark.parametrize("decimal", ".,")
def test_read_lvm_joins_segments(tmp_path, decimal):
    assert_channels(read(write_lvm(tmp_path / "a.lvm", decimal=decimal)), "x", tolerance=1e-6)
    assert read(write_lvm(tmp_path / "a.lvm", 5.0, decimal)).channels[0].gaps == (300,)


def test_read_lvm_neither_loads_nor_writes_pickles(tmp_path):
    path = write_lvm(tmp_path / "a.lvm")
    read(path)
    assert list(tmp_path.iterdir()) == [path]
    (tmp_path / "a.lvm.pkl").write_bytes(pickle.dumps({"Segments": 0}))
    assert_channels(read(path), "x", tolerance=1e-6)


def test_read_parquet_and_workbook_infers_rate(tmp_path):
    timestamps = pd.Timestamp("2024-03-01") + pd.to_timedelta(np.arange(600) * 500, "ms")
    pd.DataFrame({"x": X, "y": Y}, index=timestamps).to_parquet(tmp_path / "a.parquet")
    assert_channels(read(tmp_path / "a.parquet"), "x y", 2)
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"About": ["a pump"]}).to_excel(book, sheet_name="Info")
        frame = pd.DataFrame({"When": timestamps, "x": X, "y": Y})
        frame.to_excel(book, sheet_name="Run", index=False, startrow=2, startcol=1)
    recording = read(tmp_path / "a.xlsx")
    assert_channels(recording, "x y", 2, tolerance=1e-14)
    assert "'Run' was read" in recording.notes[0]


@pytest.mark.parametrize(
    "suffix",
    ["wav", "flac", "mat", "npy", "npz", "tdms", "uff", "lvm", "parquet", "xlsx", "xls", "csv"],
)
def test_read_random_bytes_raises_read_error(tmp_path, suffix):
    (path := tmp_path / f"a.{suffix}").write_bytes(np.random.default_rng(1).bytes(3000))
    with pytest.raises(ReadError, match=path.name):
        read(path)


def test_read_missing_file_suggests_similar_name(tmp_path):
    (tmp_path / "pump.wav").touch()
    with pytest.raises(ReadError, match=r"does not exist.*'pump\.wav'"):
        read(tmp_path / "pomp.wav")


def test_read_rejects_excessive_unpacked_size(tmp_path, monkeypatch):
    compressed = zlib.compress(struct.pack("<II", 14, 2**32 - 8))
    header = b"MATLAB 5.0".ljust(124) + b"\0\1IM" + struct.pack("<II", 15, len(compressed))
    (tmp_path / "5.mat").write_bytes(header + compressed)
    write_mat73(tmp_path / "73.mat", lambda file: file.create_dataset("x", (10**11,), "f8"))
    np.savez_compressed(tmp_path / "a.npz", x=np.zeros(20_000))
    pd.DataFrame({"x": np.zeros(20_000)}).to_parquet(tmp_path / "a.parquet")
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/worksheets/sheet1.xml", " " * 200_000)
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 100_000)
    for path in tmp_path.iterdir():
        with pytest.raises(ReadError, match="bytes when unpacked"):
            read(path)


def test_read_rejects_excessive_channels_and_nesting(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((4400, 1025), np.int8))
    with pytest.raises(ReadError, match="1,024 channels"):
        read(tmp_path / "a.npy")
    write_mat73(tmp_path / "a.mat", lambda file: file.update({"s/" * 40 + "x": X}))
    with pytest.raises(ReadError, match="32 levels"):
        read(tmp_path / "a.mat")


def test_read_mat_rejects_external_links(tmp_path):
    link = h5py.ExternalLink(str(tmp_path / "other.h5"), "x")
    with pytest.raises(ReadError, match="links to external data"):
        read(write_mat73(tmp_path / "a.mat", lambda file: file.update({"x": link})))


def test_read_wav_and_mat_avoids_heavy_imports(tmp_path):
    soundfile.write(tmp_path / "a.wav", X, 2000)
    scipy.io.savemat(tmp_path / "a.mat", {"x": X})
    script = (
        "import sys, faultsift as fs; fs.read('a.wav'); assert 'scipy' not in sys.modules;"
        "fs.read('a.mat'); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert not {"pandas", "h5py", "numba", "sklearn", "scipy.signal"} & set(loaded.split())


def test_read_checks_declared_rate_against_time_vector(tmp_path):
    def save_and_read(**variables):
        scipy.io.savemat(tmp_path / "a.mat", variables)
        return read(tmp_path / "a.mat")

    with pytest.raises(ReadError, match=r"4000 Hz, but 't' .* gives 2000 Hz.*--rate"):
        save_and_read(t=TIMES, x=X, fs=4000)
    assert_channels(save_and_read(t=1000 * TIMES, x=X, fs=2000), "x")
    assert_channels(save_and_read(f=np.arange(600) / 2, t=TIMES, x=X), "x")
    recording = save_and_read(fs=8000, fast=np.tile(X, 4), t=TIMES, slow=Y)
    assert [channel.rate_hz for channel in recording.channels] == [8000, 2000]
    assert_channels(
        save_and_read(time=739_000.5 + np.arange(600) / 86_400, x=X), "x", pytest.approx(1)
    )

    timing = ("g", "x", X, {"wf_increment": 1 / 4000})
    write_tdms(tmp_path / "a.tdms", [("g", "Time", TIMES), timing])
    assert "4000 Hz, but its times give 2000 Hz" in read(tmp_path / "a.tdms").problems[0]


@pytest.mark.parametrize("is_finalized", [True, False])
def test_read_wav_ignores_data_marker_inside_other_chunk(tmp_path, is_finalized):
    soundfile.write(path := tmp_path / "a.wav", X, 2000, "PCM_16")
    original, description = path.read_bytes(), b"Pump vibration data".ljust(6000, b"\0")
    size = original[40:44] if is_finalized else bytes(4)
    body = b"WAVE" + original[12:36] + b"JUNK" + struct.pack("<I", 6000) + description
    body += b"data" + size + original[44:]
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    recording = read(path)
    assert len(recording.channels[0].samples) == len(X)
    assert bool(recording.problems) != is_finalized
