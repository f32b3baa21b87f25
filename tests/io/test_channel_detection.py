"""Which columns and rows of a file are signals, and which signal each belongs to."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from faultsift import read
from faultsift.errors import ReadError
from faultsift.io import ReadOptions, open_data, read_table

N = 300
X, Y = np.random.default_rng(0).normal(size=(2, N)).round(4)
INDICES = np.arange(N)
STAMPS = pd.date_range("2024-03-13 08:00", periods=N, freq="10s")


@pytest.fixture
def write_csv(tmp_path):
    def save(content, **options):
        if not isinstance(content, str):
            content = pd.DataFrame(content).to_csv(index=False, **options)
        (tmp_path / "a.csv").write_text(content)
        return tmp_path / "a.csv"

    return save


def assert_signals(recording, names, rate_hz):
    assert [(item.name, item.rate_hz) for item in recording.channels] == [
        (name, rate_hz) for name in names.split()
    ]
    for channel, expected in zip(recording.channels, (X, Y), strict=False):
        np.testing.assert_array_equal(channel.samples, expected)
    assert not recording.problems


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Quality", np.where(X > 2, 0, 192)),
        ("packet_no", INDICES // 16),
        ("n", INDICES % 256),
        ("Marker", (INDICES == 70).astype(int)),
        ("block", np.where(INDICES < 100, "first", "second")),
        ("sample_rate", np.full(N, 0.1)),
    ],
)
def test_descriptive_column_is_not_channel(write_csv, name, values):
    assert_signals(read(write_csv({"time": STAMPS, "x": X, "y": Y, name: values})), "x y", 0.1)


def test_measurement_with_descriptive_name_is_channel(write_csv):
    assert_signals(read(write_csv({"time": STAMPS, "hour": X, "quality": Y})), "hour quality", 0.1)


def test_wrapping_counter_shows_only_lost_samples(write_csv):
    counts = np.delete(np.arange(N + 3), [100, 101, 102]) % 256
    assert read(write_csv({"n": counts, "x": X})).channels[0].gaps == (100,)


@pytest.mark.parametrize("key", ["TagName", "where"])
@pytest.mark.parametrize("order", ["stacked", "interleaved"])
def test_tags_are_separate_channels(write_csv, key, order):
    frame = pd.concat(
        pd.DataFrame(
            {
                "Time": STAMPS,
                key: tag,
                "Description": f"the {tag}",
                "Value": values,
                "Unit": unit,
                "Quality": 192,
            }
        )
        for tag, values, unit in (("x", X, "g"), ("y", Y, "mm/s"))
    )
    recording = read(write_csv(frame if order == "stacked" else frame.sort_index(kind="stable")))
    assert_signals(recording, "x y", 0.1)
    assert [channel.physical_unit for channel in recording.channels] == ["g", "mm/s"]


def test_two_key_columns_identify_sensor(write_csv):
    keys = [(sensor, axis) for sensor in "ab" for axis in "xy"]
    frame = pd.concat(
        pd.DataFrame({"time": STAMPS, "sensor": key[0], "axis": key[1], "value": X}) for key in keys
    )
    assert [channel.name for channel in read(write_csv(frame)).channels] == list(
        map(".".join, keys)
    )


def test_runs_with_restarting_time_are_one_channel(write_csv):
    (channel,) = read(
        write_csv({"run": np.repeat(["A", "B"], 150), "t (ms)": INDICES % 150, "x": X})
    ).channels
    assert (channel.rate_hz, channel.gaps) == (1000, (150,))


@pytest.mark.parametrize(
    ("first_line", "template", "rate_hz"),
    [
        ("MPU ready", "x:{x},y:{y}", None),
        ("", "x = {x}\ty = {y}", None),
        ("", ">x:{x}\n>y:{y}", None),
        ("", "t_ms={i} x={x} y={y}", 1000),
        ("08:00:00.000 -> x,y", "08:00:00.{i:03} -> {x},{y}", 1000),
        ("baud=9600", "x={x} y={y}", None),
        ("08:00:00.000 -> x y", "08:00:00.{i:03} -> {x} {y}", 1000),
        ("[08:00:00.000] boot 2", "[08:00:00.{i:03}] x: {x} y: {y}", 1000),
        ("", '"x:{x}","y:{y}"', None),
        ("", '"x:{x} y:{y}"', None),
        ('"08:00:00.000 -> x","y"', '"08:00:00.{i:03} -> {x}","{y}"', 1000),
        ('"08:00:00.000 -> x,y"', '"08:00:00.{i:03} -> {x},{y}"', 1000),
    ],
)
def test_serial_log_gives_named_channels(write_csv, first_line, template, rate_hz):
    lines = (template.format(i=i, x=X[i], y=Y[i]) for i in range(N))
    assert_signals(read(write_csv("\n".join([first_line, *lines, ""]))), "x y", rate_hz)


@pytest.mark.parametrize(
    ("first_line", "template"),
    [
        ("", "08:00:00.{i:03} -> x:{x} y:{y}"),
        ("", "08:00:00.{i:03} -> x={x},y={y}"),
        ("08:00:00.000 -> x;y", "08:00:00.{i:03} -> {x};{y}"),
    ],
)
def test_serial_log_accepts_decimal_commas(write_csv, first_line, template):
    lines = (template.format(i=i, x=X[i], y=Y[i]) for i in range(N))
    text = "\n".join([first_line, *lines, ""]).replace(".", ",")
    assert_signals(read(write_csv(text)), "x y", 1000)


@pytest.mark.parametrize(
    ("head", "template", "columns", "row_count"),
    [
        ("x,y\nERR,ERR", "{x},{y}", ["x", "y"], 31),
        ("x\nERR", "{x}", ["x"], 31),
        ("id,x,state\nq,ERR,new", "p{i},{x},ok", ["id", "x", "state"], 31),
        ("ERR,0.5", "{x},{y}", ["1", "2"], 31),
        ("ERR,1,ok", "{x},{y},ok", ["1", "2", "3"], 31),
        ("Pump,3a\nvalue,error", "{x},{y}", ["value", "error"], 30),
        ("ERR,state", "{x},ok", ["ERR", "state"], 30),
    ],
)
def test_error_word_is_header_only_where_no_other_fits(
    write_csv, head, template, columns, row_count
):
    rows = (template.format(i=i, x=X[i], y=Y[i]) for i in range(30))
    table = read_table(write_csv("\n".join([head, *rows, ""])))
    assert (list(table.frame), len(table.frame)) == (columns, row_count)


def test_each_column_may_have_its_own_decimal_mark(write_csv):
    frame = read_table(write_csv("x;y\n0.749;0,5\n1.081;0,25\n2.500;1,5\n")).frame
    assert frame.to_numpy().tolist() == [[0.749, 0.5], [1.081, 0.25], [2.5, 1.5]]


def test_rows_of_settings_below_header_are_skipped(write_csv):
    settings = "s,g,g\n" + "2024-03-13 08:00:00," * 3 + "\n" + "Gain 1,Gain 2,Gain 2\n" * 12
    rows = pd.DataFrame({"t": INDICES / 100, "x": X, "y": Y}).to_csv(index=False, header=False)
    assert_signals(read(write_csv(f"Time,x,y\n{settings}{rows}")), "x y", 100)


@pytest.mark.parametrize(
    "first_row", ["p0,OVER,1,a", "p0,warming,up,a", "p9,OVF,OVF,c", "p9,ERR,1,c"]
)
def test_word_in_first_row_is_missing_value(write_csv, first_row):
    rows = "".join(f"p{i % 3},{X[i]},{Y[i]},{'ab'[i % 2]}\n" for i in range(30))
    table = read_table(write_csv(f"pump,rms,peak,state\n{first_row}\n{rows}"))
    assert (list(table.frame), len(table.frame)) == (["pump", "rms", "peak", "state"], 31)
    assert "in data row 1" in table.problems[0]


@pytest.mark.parametrize("marker", ["*** TRIGGER ***", "1.185,pump on", "Gain,2"])
def test_marker_row_is_not_sample(write_csv, marker):
    lines = pd.DataFrame({"time": INDICES / 100, "x": X, "y": Y}).to_csv(index=False).splitlines()
    lines.insert(120, marker)
    assert_signals(read(write_csv("\n".join([*lines, ""]))), "x y", 100)


def test_overrange_marker_is_missing_sample(write_csv):
    recording = read(write_csv({"x": np.where(INDICES == 9, -9.9e37, X)}))
    assert np.flatnonzero(np.isnan(recording.channels[0].samples)).tolist() == [9]
    assert "data row 10" in recording.problems[0]


def test_spectrum_is_not_recording(write_csv, tmp_path):
    savemat(tmp_path / "a.mat", {"f": INDICES / 2, "amplitude": abs(X)})
    for path in (tmp_path / "a.mat", write_csv({"bin": INDICES, "Freq": INDICES / 2, "a": abs(X)})):
        with pytest.raises(ReadError, match="spectrum"):
            read(path)


def test_waveforms_in_cells_need_rows_layout(write_csv, tmp_path):
    frame = pd.DataFrame(
        {"time": STAMPS[:2], "rpm": [1480, 1490], "data": [X.tolist(), Y.tolist()]}
    )
    frame.to_parquet(tmp_path / "a.parquet")
    for path in (tmp_path / "a.parquet", write_csv(frame)):
        with pytest.raises(ReadError, match=r"column 'data'.*--layout rows"):
            read(path)
        second = open_data(path, ReadOptions(1000, layout="rows"))[1]
        assert (second.rpm, second.time) == (1490, STAMPS[1])
        np.testing.assert_array_equal(second.channels[0].samples, Y)


def test_units_in_cells_give_numbers_and_unit(write_csv):
    recording = read(write_csv({"time": [f"{i} ms" for i in INDICES], "x": [f"{x}g" for x in X]}))
    assert_signals(recording, "x", 1000)
    assert recording.channels[0].physical_unit == "g"


def test_tag_spellings_are_one_channel(write_csv):
    tags = ["X."] + ["x"] * (N - 1) + ["y"] * N
    assert_signals(
        read(write_csv({"tag": tags, "time": STAMPS.append(STAMPS), "value": np.r_[X, Y]})),
        "x y",
        0.1,
    )


def test_word_in_first_row_without_header_is_missing_value(write_csv):
    rows = pd.DataFrame({"x": X, "y": Y, "z": X}).to_csv(index=False, header=False)
    table = read_table(write_csv(f"0.5,settling,0.25\n{rows}"))
    assert (table.has_header, len(table.frame)) == (False, N + 1)


def test_status_of_another_column_and_second_clock_are_not_channels(write_csv):
    columns = {
        "time": STAMPS,
        "x": X,
        "x.Status": INDICES % 2,
        "stamp": 17 * 10**17 + INDICES * 10**10,
    }
    assert_signals(read(write_csv(columns)), "x", 0.1)


def test_rare_tag_is_event_marker(write_csv):
    frame = pd.DataFrame(
        {"VarName": ["x"] * N + ["$RT_OFF$"], "time": [*STAMPS, STAMPS[-1]], "value": [*X, 0]}
    )
    assert_signals(read(write_csv(frame)), "x", 0.1)


def test_cyclic_sensor_number_without_header_gives_channels(write_csv):
    columns = {"t": 17 * 10**11 + 5 * np.arange(2 * N), "id": [1, 2] * N, "v": np.c_[X, Y].ravel()}
    channels = read(write_csv(columns, header=False)).channels
    assert [(item.name, item.rate_hz) for item in channels] == [
        ("sensor 1", 100),
        ("sensor 2", 100),
    ]


def test_column_filled_in_every_tenth_row_is_slower_channel(write_csv):
    _, slow = read(
        write_csv({"time": INDICES / 100, "x": X, "y": np.where(INDICES % 10, np.nan, Y)})
    ).channels
    assert (slow.rate_hz, slow.samples.tolist()) == (10, Y[::10].tolist())


@pytest.mark.parametrize("header", ["x,y", "time,x", "time,x,y\nNo.,g,g"])
def test_incomplete_header_keeps_its_names(write_csv, header):
    rows = pd.DataFrame({"t": INDICES / 100, "x": X, "y": Y}).to_csv(index=False, header=False)
    assert_signals(
        read(write_csv(f"{header}\n{rows}")), "x 3" if header == "time,x" else "x y", 100
    )
