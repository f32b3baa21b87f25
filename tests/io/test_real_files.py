"""Files from real instruments, compared with each format's reference library."""

import lvm_read
import nptdms
import numpy as np
import pytest
import pyuff
import scipy.io

from faultsift import read
from faultsift.data.duplicates import compute_fingerprint, find_duplicates
from faultsift.data.quality import find_quality_problem
from faultsift.errors import ReadError
from faultsift.io import ReadOptions, open_data


def read_lvm_columns(path):
    segment = lvm_read.read_str(path.read_text())[0]
    named_columns = zip(segment["Channel names"], segment["data"].T, strict=False)
    return [
        column for name, column in named_columns if name != "X_Value" and np.isfinite(column).any()
    ]


def read_tdms_columns(path):
    return [channel[:] for channel in nptdms.TdmsFile.read(path).groups()[0].channels()]


def read_uff_columns(path):
    return [pyuff.UFF(str(path)).read_datasets()["data"]]


def make_scope_reader(skipped_lines, count, n_rows=None):
    return lambda path: (
        np.loadtxt(
            path,
            delimiter=",",
            skiprows=skipped_lines,
            usecols=range(1, count + 1),
            ndmin=2,
            max_rows=n_rows,
        ).T
    )


RECORDINGS = {
    "lvm/long_single_header_multi_ch.lvm": (read_lvm_columns, 1024),
    "lvm/multi_time_column.lvm": (read_lvm_columns, 51_200),
    "lvm/no_decimal_separator.lvm": (read_lvm_columns, 4000),
    "lvm/short.lvm": (read_lvm_columns, 25_600),
    "lvm/short_new_line_end.lvm": (read_lvm_columns, 25_600),
    "lvm/with_empty_fields.lvm": (read_lvm_columns, 1000),
    "scope_csv/DS1052E.csv": (make_scope_reader(16, 2, 8192), 5e8),
    "scope_csv/DS1054Z-A.csv": (make_scope_reader(2, 4), 2e9),
    "scope_csv/DS1102E-B.csv": (make_scope_reader(2, 1), 5e7),
    "tdms/Digital_Input.tdms": (read_tdms_columns, 2000),
    "tdms/raw1.tdms": (read_tdms_columns, 50_000),
    "tdms/raw_timestamps.tdms": (read_tdms_columns, 1000),
    "uff/Sample_UFF58_ascii.uff": (read_uff_columns, 65_536),
    "uff/Sample_UFF58b_bin.uff": (read_uff_columns, 65_536),
    "uff/time-history-not-all-columns-filled.uff": (read_uff_columns, 20_000),
}
EXPECTED_ERRORS = {
    "mat/v7.mat": "contains no recording",
    "mat/v73.mat": "contains no recording",
    "uff/non_ascii_header.uff": "spectrum",
    "uff/sample_dataset58_psd.uff": "spectrum",
}


@pytest.mark.parametrize("name", RECORDINGS)
def test_read_matches_reference_library(real_data, name):
    path, (reference, rate_hz) = real_data / "formats" / name, RECORDINGS[name]
    for channel, expected in zip(read(path).channels, reference(path), strict=True):
        np.testing.assert_array_equal(channel.samples[:], expected)
        assert channel.rate_hz == rate_hz


@pytest.mark.parametrize("name", EXPECTED_ERRORS)
def test_read_rejects_file_without_time_signal(real_data, name):
    with pytest.raises(ReadError, match=EXPECTED_ERRORS[name]):
        read(real_data / "formats" / name)


def test_read_cwru_file_returns_samples_and_speed(real_data):
    path = real_data / "cwru" / "105.mat"
    recording = read(path, channel="*_de_time")
    expected = scipy.io.loadmat(path)["X105_DE_time"].ravel()
    np.testing.assert_array_equal(recording.channels[0].samples, expected)
    assert (recording.rpm, recording.channels[0].rate_hz) == (1797, None)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("cwru/bearings.csv", 97),
        ("uestc", 32),
        ("gearbox", 8),
        ("pipe-leak", 5),
        ("skab/other", 14),
    ],
)
def test_real_recordings_are_usable_and_not_mistaken_for_duplicates(real_data, name, count):
    recordings = [source.read() for source in open_data(real_data / name)]
    assert len(recordings) == count
    assert not any(
        find_quality_problem(channel) for recording in recordings for channel in recording.channels
    )
    fingerprints = [compute_fingerprint(recording) for recording in recordings]
    # The timestamps of SKAB's runs 3 and 4, and 12 and 13, show that they overlap.
    expected = [[2, 3], [11, 12]] if name == "skab/other" else []
    assert find_duplicates(fingerprints, recordings.__getitem__).groups == expected


def test_open_data_reads_flow_meter_table(real_data):
    path = real_data / "flowmeter" / "Meter C"
    np.testing.assert_allclose(open_data(path, ReadOptions(label="last")).frame, np.loadtxt(path))
