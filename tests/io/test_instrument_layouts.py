"""Simulated files in the layouts that instruments, loggers and format specifications define."""

from datetime import datetime, timedelta

import h5py
import numpy as np
import pytest
import pyuff
import scipy.io

from faultsift import read
from faultsift.errors import ReadError
from faultsift.io import open_data, read_table
from faultsift.io.bearing_catalog import apply_bearing_catalog

A, B = np.random.default_rng(0).normal(size=(2, 200)).round(4)
TEKTRONIX_SETTINGS = ["Record Length,2e+02", "Sample Interval,1e-04", ",", "Source,CH1"]


def format_time(index, step_seconds):
    return datetime(2024, 3, 15, 9) + timedelta(seconds=index * step_seconds)


def get_side_setting(index, axis_unit="s"):
    settings = [*TEKTRONIX_SETTINGS, f"Horizontal Units,{axis_unit}"]
    return settings[index] if index < len(settings) else ","


def write_rows(path, preamble, format_row):
    rows = (format_row(index, a, b) + "\n" for index, (a, b) in enumerate(zip(A, B, strict=True)))
    path.write_text(preamble + "".join(rows))
    return path


#: The preamble, a function of the row index and both samples, and the names, units and rate.
LAYOUTS = {
    "tektronix_mso": (
        "Model,MSO58\n\nHorizontal Units,s,s\nSample Interval,1e-04,1e-04\n"
        "Record Length,200,200\nVertical Units,V,A\nLabel,,\nTIME,CH1,CH2\n",
        lambda i, a, b: f"{i / 1e4:e},{a},{b}",
        (["CH1", "CH2"], ["V", "A"], 1e4),
    ),
    "tektronix_tds": (
        "",
        lambda i, a, b: ",,".join(f"{get_side_setting(i)},,{i / 1e4:.6f},{x}" for x in (a, b)),
        (["2", "8"], [None, None], 1e4),
    ),
    "yokogawa": (
        '"Model","SL1000"\n"TraceName","N1","N2",\nBlockSize,200,200,\nVUnit,V,A,\n'
        "HResolution,1.0e-001,1.0e-001,\nHUnit,ms,ms,\n",
        lambda i, a, b: f",{a},{b}",
        (["N1", "N2"], ["V", "A"], 1e4),
    ),
    "twincat": (
        "Name\tScope\n\nName\tx\tName\ty\nSampleTime[ms]\t2\tSampleTime[ms]\t2\n"
        "Port\t851\tPort\t851\n\n",
        lambda i, a, b: f"{2 * i}\t{a}\t{2 * i}\t{b}",
        (["x", "y"], [None, None], 500),
    ),
    "rohde_schwarz": (
        "in s,C1 in V,C2 in V\n",
        lambda i, a, b: f"{i / 1e4:E},{a},{b}",
        (["C1 in V", "C2 in V"], [None, None], 1e4),
    ),
    "graphtec": (
        "Data\nNumber,Date&Time,ms,CH1,CH2,Alarm1-10\nNO.,Time,ms,degC,V,A1234567890\n",
        lambda i, a, b: (
            f"{i + 1},{format_time(i // 10, 1)},{i % 10 * 100},"
            f"{'-' if a < 0 else '+'} {abs(a)},{b},LLLLLLLLLL"
        ),
        (["CH1", "CH2"], ["degC", "V"], 10),
    ),
    "campbell": (
        '"TOA5","site","CR1000","1"\n"TIMESTAMP","RECORD","a","b"\n"TS","RN","",""\n'
        '"","","Smp","Avg"\n',
        lambda i, a, b: f'"{format_time(i, 2)}",{i},{a},{b}',
        (["a", "b"], [None, None], 0.5),
    ),
    "gulf_coast": (
        ";SampleRate, 50,Hz\n;Headers, time,Ax,Ay\n",
        lambda i, a, b: f"{i / 50:.3f},{a},{b}",
        (["Ax", "Ay"], [None, None], 50),
    ),
    "benchlink": (
        "Scan,Time,101 (C),Alarm 101,102 (C),Alarm 102\n",
        lambda i, a, b: f"{i + 1},{format_time(i, 1)},{a},0,{b},0",
        (["101 (C)", "102 (C)"], ["C", "C"], 1),
    ),
    "title_with_a_date": (
        "Date,Operator\na,b\n",
        lambda i, a, b: f"{a},{b}",
        (["a", "b"], [None, None], None),
    ),
    "units_with_brackets": (
        "Unix,X,Y\nms,m/(s^2),m/(s^2)\n",
        lambda i, a, b: f"{1_700_000_000_000 + 10 * i},{a},{b}",
        (["X", "Y"], ["m/(s^2)"] * 2, 100),
    ),
    "row_numbers": (
        "X-Axis unit:\ts\n",
        lambda i, a, b: f"{i + 1}\t{i / 1e4:e}\t{a}\t{b}",
        (["3", "4"], [None, None], 1e4),
    ),
    "printed_tuples": ("", lambda i, a, b: f"({a}, {b})", (["1", "2"], [None, None], None)),
    "line_terminators": (
        "Sample rate: 100 mHz\nx,y\n",
        lambda i, a, b: f"{a}%,{b};",
        (["x", "y"], ["%", None], 0.1),
    ),
    "different_rates": (
        "Name,a,b\nSample rate,1000,250\n",
        lambda i, a, b: f",{a},{b}",
        (["a", "b"], [None, None], None),
    ),
    "serial_with_units": (
        "",
        lambda i, a, b: f"Accel X = {a} g, Gyro X = {b} dps, ok",
        (["Accel X", "Gyro X"], [None, None], None),
    ),
    "serial_after_text": (
        "",
        lambda i, a, b: f"ok,09:00:0{i / 100:.3f} -> {a},{b}",
        (["2", "3"], [None, None], 100),
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_gives_names_units_rate_and_samples(tmp_path, layout):
    preamble, format_row, (names, units, rate_hz) = LAYOUTS[layout]
    recording = read(write_rows(tmp_path / "a.csv", preamble, format_row))
    assert [(item.name, item.physical_unit, item.rate_hz) for item in recording.channels] == [
        (name, unit, rate_hz) for name, unit in zip(names, units, strict=True)
    ]
    np.testing.assert_array_equal([item.samples for item in recording.channels], [A, B])
    assert not recording.problems


def test_settings_do_not_replace_a_plain_header(tmp_path):
    preamble = "Name,Pump 3\nSample rate,1000\nn,acc\n"
    path = write_rows(tmp_path / "a.csv", preamble, lambda i, a, b: f"{i},{a}")
    assert [(item.name, item.rate_hz) for item in read(path).channels] == [("acc", 1000)]


def test_column_of_hexadecimal_readings_is_reported(tmp_path):
    path = write_rows(tmp_path / "a.csv", "x,y\n", lambda i, a, b: f"{abs(int(a * 500)):#x},{b}")
    assert ["Column 'x' is not read" in text for text in read(path).problems] == [True]


def test_axis_in_hertz_is_a_spectrum(tmp_path):
    path = write_rows(
        tmp_path / "a.csv", "", lambda i, a, b: f"{get_side_setting(i, 'Hz')},,{i * 2.5},{a}"
    )
    with pytest.raises(ReadError, match="spectrum"):
        read(path)


@pytest.mark.parametrize("key", ["TagIndex", "device_id"])
def test_numbered_sensors_in_any_order_are_separate_channels(tmp_path, key):
    path = write_rows(
        tmp_path / "a.csv", f"time,{key},x\n", lambda i, a, b: f"{i / 10},{7 + (b > 0)},{a}"
    )
    samples = {item.name: item.samples.tolist() for item in read(path).channels}
    assert samples == {"7": A[B <= 0].tolist(), "8": A[B > 0].tolist()}


@pytest.mark.parametrize(
    ("marker", "scale", "is_missing"),
    [(-9999, 1, True), (-6999, 1, True), (999.9, 1, True), (9.91e37, 1e3, True), (999, 99, False)],
)
def test_marker_outside_the_range_is_missing(tmp_path, marker, scale, is_missing):
    path = write_rows(
        tmp_path / "a.csv", "x\n", lambda i, a, b: f"{marker if i == 7 else a * scale}"
    )
    recording = read(path)
    assert np.flatnonzero(np.isnan(recording.channels[0].samples)).tolist() == [7] * is_missing
    assert ["data row 8" in text for text in recording.problems] == [True] * is_missing


@pytest.mark.parametrize(("step", "unit", "rate_hz"), [(1 / 3600, "h", 1), (62.5, "ms", 16)])
def test_unitless_step_that_suggests_another_unit_gives_no_rate(tmp_path, step, unit, rate_hz):
    path = write_rows(tmp_path / "a.csv", "time,x\n", lambda i, a, b: f"{i * step:.9f},{a}")
    assert read(path).channels[0].rate_hz is None
    assert read(path, time_unit=unit).channels[0].rate_hz == rate_hz


def test_failed_reading_in_the_first_row_is_no_header(tmp_path):
    path = write_rows(
        tmp_path / "a.csv", "", lambda i, a, b: f"{a if i else 'ERR'},{'ok' if i < 3 else 'worn'}"
    )
    table = read_table(path)
    assert not table.has_header
    np.testing.assert_array_equal(table.frame["1"], [np.nan, *A[1:]])


def test_word_below_a_numbered_header_is_a_missing_value(tmp_path):
    path = write_rows(
        tmp_path / "a.csv", "time,1,2\n", lambda i, a, b: f"{i / 10},{a if i else 'about 1'},{b}"
    )
    first, second = read(path).channels
    assert (first.name, second.name) == ("1", "2")
    np.testing.assert_array_equal([first.samples, second.samples], [[np.nan, *A[1:]], B])


@pytest.mark.parametrize(("count", "step"), [(1, "1.000000"), (2, "0.002000")])
@pytest.mark.parametrize("line_end", ["\n", "  \n"])
def test_lvm_channel_with_fewer_samples_per_packet(tmp_path, count, step, line_end):
    special_block = "***Start_Special***\nNote\t1\t2\n***End_Special***\n"
    path = write_rows(
        tmp_path / "a.lvm",
        "LabVIEW Measurement\t\nSeparator\tTab\nX_Columns\tOne\n***End_of_Header***\t\n\t\n"
        f"Channels\t2\t\t\nSamples\t4\t{count}\t\nDelta_X\t0.001000\t{step}\t\n"
        "***End_of_Header***\t\t\t\nX_Value\ta\tb\tComment\n",
        lambda i, a, b: f"{i / 1000:.6f}\t{a}\t{b if i % 4 < count else ''}",
    )
    path.write_text((path.read_text() + special_block).replace("\n", line_end))
    fast, slow = read(path).channels
    assert (fast.rate_hz, slow.rate_hz) == (1000, 250 * count)
    np.testing.assert_array_equal(fast.samples, A)
    np.testing.assert_array_equal(slow.samples, B[np.arange(len(B)) % 4 < count])


def test_netcdf_attribute_conventions(tmp_path):
    packed = np.arange(200, dtype=np.int16) % 7
    packed[[3, 4, 5]] = -1, 99, 500
    with h5py.File(tmp_path / "a.nc", "w") as file:
        file["time"], file["x"], file["n"] = 6 + np.arange(200) / 2, packed, np.zeros(200)
        file["time"].attrs["units"] = "hours since 2024-01-31 00:00:00"
        file["n"].attrs["NAME"] = b"This is a netCDF dimension but not a netCDF variable.  200"
        file["x"].attrs.update(
            _FillValue=-1, missing_value=99, valid_range=[-5, 100], scale_factor=0.5, add_offset=1.0
        )
    recording = read(tmp_path / "a.nc")
    (channel,) = recording.channels
    assert (channel.rate_hz, recording.time) == (pytest.approx(1 / 1800), datetime(2024, 1, 31, 6))
    np.testing.assert_array_equal(channel.samples[:7], [1, 1.5, 2, np.nan, np.nan, np.nan, 4])


def test_unscaled_counts_do_not_get_the_unit(tmp_path):
    variables = {"Data": (A * 99).astype(np.int16), "YInc": 0.01, "YUnits": "V", "XInc": 0.001}
    scipy.io.savemat(tmp_path / "a.mat", {"Channel_1": variables})
    recording = read(tmp_path / "a.mat")
    assert (recording.channels[0].physical_unit, recording.channels[0].rate_hz) == (None, 1000)
    assert any("YInc" in note for note in recording.notes)


def test_simcenter_increment_has_the_unit_of_its_axis(tmp_path):
    def write_signal(unit):
        x_values = {"increment": 0.5, "quantity": {"label": unit}}
        signal = {"x_values": x_values, "y_values": {"values": A}}
        scipy.io.savemat(tmp_path / "a.mat", {"Signal": signal})
        return tmp_path / "a.mat"

    assert read(write_signal("ms")).channels[0].rate_hz == 2000
    with pytest.raises(ReadError, match="spectrum"):
        read(write_signal("Hz"))


@pytest.mark.parametrize(("text", "rate_hz"), [("4096,00000", 4096), ("25,600", None)])
def test_rate_as_text_with_a_comma(tmp_path, text, rate_hz):
    scipy.io.savemat(tmp_path / "a.mat", {"File_Header": {"SampleFrequency": text}, "x": A})
    assert read(tmp_path / "a.mat").channels[0].rate_hz == rate_hz


@pytest.mark.parametrize(("direction", "unit"), [(3, "mm/s^2"), (-6, None)])
def test_uff_rotation_has_no_length_unit(tmp_path, direction, unit):
    path = tmp_path / "a.uff"
    factors = {"length": 1000.0, "force": 1000.0, "temp": 1.0, "temp_offset": 0.0}
    function = {"type": 58, "func_type": 1, "data": A, "x": np.arange(200) / 1000}
    function |= {"rsp_node": 1, "rsp_dir": direction, "ref_node": 0, "ref_dir": 0}
    function |= {"abscissa_spacing": 1, "ordinate_spec_data_type": 12, "binary": 0}
    pyuff.UFF(str(path)).write_datasets([{"type": 164, "units_code": 5, **factors}, function])
    path.write_text(path.read_text().replace("\n", "  \n"))
    (channel,) = read(path).channels
    assert (channel.physical_unit, channel.rate_hz) == (unit, 1000)
    np.testing.assert_allclose(channel.samples, A)


def test_npy_columns_keep_their_numbers_beside_an_irregular_clock(tmp_path):
    times = (np.arange(200) + B / 20) / 100 + (np.arange(200) > 99)
    np.save(tmp_path / "a.npy", np.c_[times, A])
    recording = read(tmp_path / "a.npy")
    assert [(item.name, item.rate_hz) for item in recording.channels] == [("ch2", 100)]
    np.testing.assert_array_equal(
        read(tmp_path / "a.npy", channel="ch1").channels[0].samples, times
    )


@pytest.mark.parametrize(
    ("title", "expected"), [("date", datetime(2024, 3, 1, 12)), ("time", 45352.5)]
)
def test_manifest_serial_date_needs_a_date_column(tmp_path, title, expected):
    np.save(tmp_path / "a.npy", A)
    (tmp_path / "list.csv").write_text(f"file,label,{title}\na.npy,ok,45352.5\n")
    assert open_data(tmp_path / "list.csv")[0].time == expected


def test_catalog_lengths_are_converted_and_totals_skipped(tmp_path):
    path = tmp_path / "catalog.csv"
    path.write_text("bearing,balls,ball (in),pitch\nX1,9,3.125e-1,39.04 mm\nTotal,9,,\n")
    assert apply_bearing_catalog("X1", path, "utf-8") == "balls=9;ball=7.9375;pitch=39.04"
