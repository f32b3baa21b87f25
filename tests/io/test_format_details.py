"""HDF5, MDF and JSON files, damaged files, and files whose extension misleads."""

import gc
import json
import struct
from datetime import UTC, datetime

import h5py
import nptdms
import numpy as np
import pytest
import pyuff
import soundfile

from faultsift import read
from faultsift.data.problems import ProblemKind, has_problem
from faultsift.errors import ReadError
from faultsift.io import open_data

X, Y = np.random.default_rng(0).normal(scale=0.1, size=(2, 600))
START = datetime(2024, 3, 13, 8, 30, tzinfo=UTC)


def describe_channels(recording):
    return [(item.name, item.rate_hz, item.physical_unit) for item in recording.channels]


def write_uff(path, **overrides):
    fields = {"type": 58, "binary": 0, "func_type": 1, "id1": "acc", "id3": "13-Mar-24 08:30:00"}
    fields |= {"rsp_node": 1, "rsp_dir": 3, "ref_node": 0, "ref_dir": 0, "abscissa_spacing": 1}
    fields |= {"data": X, "x": np.arange(600) / 2000, "abscissa_spec_data_type": 17}
    fields |= {"ordinate_spec_data_type": 12, "orddenom_spec_data_type": 0, "ord_data_type": 4}
    pyuff.UFF(str(path)).write_datasets(fields | overrides)
    return path


def test_hdf5_attributes_give_rate_unit_scale_and_time(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.attrs.update(sample_rate=2000, start_time="2024-03-13T08:30:00Z")
        file["pump/x"], file["pump/y"] = X, (Y * 1e4).astype(np.int16)
        file["pump/x"].attrs["units"] = np.bytes_("g")
        file["pump/y"].attrs.update(dt=0.01, scale_factor=1e-4)
        file["alias"] = h5py.SoftLink("/pump/x")
    recording = read(path)
    assert describe_channels(recording) == [("pump.x", 2000, "g"), ("pump.y", 100, None)]
    np.testing.assert_allclose(recording.channels[1].samples, Y, atol=1e-4)
    assert recording.time == START


def test_hdf5_compound_dataset_gives_channels(tmp_path):
    with h5py.File(path := tmp_path / "a.hdf5", "w") as file:
        file["log"] = np.rec.fromarrays([np.arange(600) * 2, X], names="time_ms,x")
    assert describe_channels(read(path)) == [("log.x", 500, None)]


@pytest.mark.parametrize(("version", "name"), [("4.10", "a.mf4"), ("3.30", "a.mdf")])
def test_mdf_gives_each_group_its_rate_and_conversion(tmp_path, version, name):
    asammdf = pytest.importorskip("asammdf")
    counts = (Y[:60] * 1000).astype(np.int16)
    with asammdf.MDF(version=version) as file:
        file.header.start_time = START
        file.append([asammdf.Signal(X, np.arange(600) / 2000, unit="g", name="x")])
        file.append([asammdf.Signal(counts, np.arange(60) / 200, "bar", "y", {"a": 0.5, "b": 1.0})])
        path = file.save(tmp_path / name)
    recording = read(path)
    assert describe_channels(recording) == [("x", 2000, "g"), ("y", 200, "bar")]
    np.testing.assert_array_equal(recording.channels[0].samples, X)
    np.testing.assert_allclose(recording.channels[1].samples, counts * 0.5 + 1)
    assert recording.time.replace(tzinfo=UTC) == START
    assert not recording.problems


def test_mdf_invalid_samples_are_missing(tmp_path):
    asammdf = pytest.importorskip("asammdf")
    with asammdf.MDF() as file:
        file.append([asammdf.Signal(X, np.arange(600) / 2000, name="x", invalidation_bits=X > 0.2)])
        path = file.save(tmp_path / "a.mf4")
    np.testing.assert_array_equal(read(path).channels[0].samples, np.where(X > 0.2, np.nan, X))


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_truncated_mdf_is_error_without_traceback(tmp_path):
    asammdf = pytest.importorskip("asammdf")
    with asammdf.MDF() as file:
        file.append([asammdf.Signal(X, np.arange(600) / 2000, name="x")])
        path = file.save(tmp_path / "a.mf4")
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(ReadError, match="truncated"):
        read(path)
    gc.collect()


def test_json_samples_are_recordings_and_other_json_is_skipped(tmp_path):
    sensors = [{"name": "x", "units": "m/s2"}]
    payload = {"interval_ms": 0.625, "sensors": sensors, "values": X.tolist()}
    (tmp_path / "a.json").write_text(
        json.dumps({"protected": {"iat": START.timestamp()}, "payload": payload})
    )
    (tmp_path / "b.json").write_text(json.dumps({"fs": 100, "axes": {"y": Y.tolist()}}))
    (source,) = open_data(tmp_path)
    assert describe_channels(source.read()) == [("x", 1600, "m/s2")]
    assert source.read().time == START
    assert describe_channels(read(tmp_path / "b.json")) == [("axes.y", 100, None)]


def test_tdms_channel_with_unsupported_scale_is_skipped_and_reported(tmp_path):
    scale = {"NI_Number_Of_Scales": 1, "NI_Scale[0]_Scale_Type": "Spline", "unit_string": "g"}
    with nptdms.TdmsWriter(path := tmp_path / "a.tdms") as writer:
        writer.write_segment(
            [nptdms.ChannelObject("g", "x", X), nptdms.ChannelObject("g", "y", Y, scale)]
        )
    recording = read(path)
    assert describe_channels(recording) == [("x", None, None)]
    assert "Spline, so g/y was skipped" in recording.problems[0]


@pytest.mark.parametrize("suffix", [".wav", ".rf64", ".w64", ".aiff"])
def test_truncated_audio_container_is_reported(tmp_path, suffix):
    soundfile.write(path := tmp_path / f"a{suffix}", X, 2000, "PCM_16")
    assert not read(path).problems
    path.write_bytes(path.read_bytes()[:-400])
    recording = read(path)
    assert len(recording.channels[0].samples) == 400
    assert has_problem(recording.problems, ProblemKind.TRUNCATED)


@pytest.mark.parametrize(
    ("trailer", "n_samples"),
    [
        ((Y * 32768).astype("<i2").tobytes(), 1200),
        (b"TAG" + b"x" * 125, 600),
        (bytes(500), 600),
        (b"note\x10\0\0\0" + b"x" * 16, 600),
    ],
    ids=["samples", "tag", "padding", "chunk"],
)
def test_wav_reads_only_samples_past_declared_end(tmp_path, trailer, n_samples):
    soundfile.write(path := tmp_path / "a.wav", X, 2000, "PCM_16")
    path.write_bytes(path.read_bytes() + trailer)
    recording = read(path)
    np.testing.assert_allclose(recording.channels[0].samples, np.r_[X, Y][:n_samples], atol=4e-5)
    assert bool(recording.problems) == (n_samples > 600)


def test_flac_of_unknown_length_is_read_whole(tmp_path):
    soundfile.write(path := tmp_path / "a.flac", X, 2000)
    content = path.read_bytes()
    path.write_bytes(content[:22] + bytes(4) + content[26:])  # The sample count in STREAMINFO.
    recording = read(path)
    np.testing.assert_allclose(recording.channels[0].samples, X, atol=4e-5)
    assert not recording.problems


def test_broadcast_wave_gives_start_time(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", X, 2000, "PCM_16")
    extension = (bytes(320) + b"2024-03-1308:30:00").ljust(602, b"\0")
    body = b"WAVEbext" + struct.pack("<I", 602) + extension + path.read_bytes()[12:]
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    assert read(path).time == START.replace(tzinfo=None)


@pytest.mark.parametrize("binary", [0, 1])
def test_truncated_uff_keeps_complete_samples(tmp_path, binary):
    path = write_uff(tmp_path / "a.ufb", binary=binary)
    path.write_bytes(path.read_bytes()[:-2001])
    recording = read(path)
    samples = recording.channels[0].samples
    assert 300 < len(samples) < 600
    np.testing.assert_allclose(samples, X[: len(samples)], atol=1e-10)
    assert has_problem(recording.problems, ProblemKind.TRUNCATED)
    assert recording.time == START.replace(tzinfo=None)


def test_uff_unit_system_and_encoding(tmp_path):
    system = {
        "type": 164,
        "units_code": 7,
        "length": 39.3700787,
        "force": 0.2248,
        "temp": 1.8,
        "temp_offset": 459.67,
    }
    pyuff.UFF(str(path := tmp_path / "a.uff")).write_datasets(system)
    path.write_bytes(write_uff(path).read_bytes().replace(b"acc", "süd".encode("cp1252")))
    assert "--encoding" in read(path).problems[0]
    recording = read(path, encoding="cp1252")
    assert (describe_channels(recording), recording.problems) == ([("süd", 2000, "in/s^2")], ())


def format_lvm(step, unit_line=""):
    header = "LabVIEW Measurement\t\nSeparator\tTab\nX_Columns\tOne\n***End_of_Header***\t\n\n"
    header += f"Channels\t1\t\nDate\t2024/03/13\t\nTime\t08:30:00\t\n{unit_line}X0\t0\t\n"
    header += f"Delta_X\t{step:f}\t\n***End_of_Header***\t\t\nX_Value\tx\tComment\n"
    return header + "".join(f"{index * step:f}\t{value}\n" for index, value in enumerate(X))


def test_lvm_placeholder_step_unit_and_appended_runs(tmp_path):
    (path := tmp_path / "a.txt").write_text(format_lvm(1))
    assert [
        read(path, **options).channels[0].rate_hz
        for options in ({}, {"rate": 50}, {"time_unit": "s"})
    ] == [None, 50, 1]
    path.write_text(format_lvm(0.5, "X_Unit_Label\tms\t\n") * 2)
    recording = read(path)
    np.testing.assert_array_equal(recording.channels[0].samples, np.tile(X, 2))
    assert (recording.channels[0].rate_hz, recording.channels[0].gaps) == (2000, (600,))
    assert recording.time == START.replace(tzinfo=None)


def test_content_identifies_format_behind_other_extension(tmp_path):
    soundfile.write(tmp_path / "a.dat", X, 2000, format="WAV")
    (tmp_path / "a.xls").write_text("t (ms)\tx\n" + "".join(f"{i}\t{X[i]}\n" for i in range(600)))
    assert describe_channels(read(tmp_path / "a.dat")) == [("ch1", 2000, None)]
    assert describe_channels(read(tmp_path / "a.xls")) == [("x", 1000, None)]


@pytest.mark.parametrize(
    ("signature", "description"),
    [
        (b"SQLite format 3\0", "an SQLite database"),
        (b"ID3\4", "lossy audio"),
        (b"", "in a binary format"),
    ],
)
def test_unsupported_format_is_not_blamed_on_encoding(tmp_path, signature, description):
    (path := tmp_path / "a.bin").write_bytes(signature + X.tobytes())
    with pytest.raises(ReadError, match=f"is {description}.*not read") as error:
        read(path)
    assert "--encoding" not in str(error.value)
