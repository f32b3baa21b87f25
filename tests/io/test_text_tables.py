"""Delimited text in the dialects that instruments and spreadsheets write."""

import numpy as np
import pandas as pd
import pytest

from faultsift import read
from faultsift.csv_output import write_csv
from faultsift.errors import InputError, ReadError
from faultsift.io import ReadOptions, open_data, read_table, table_from_frame

ROW_COUNT = 200
X, Y = np.random.default_rng(0).normal(size=(2, ROW_COUNT)).round(4)
TIMESTAMPS = pd.date_range("2024-03-01 23:59:59.9", periods=ROW_COUNT, freq="ms")


def format_rows(template, comma=False):
    text = "".join(
        template.format(i=i, n=i + 1, t=i / 1000, x=X[i], y=Y[i], s=TIMESTAMPS[i]) + "\n"
        for i in range(ROW_COUNT)
    )
    return text.replace(".", ",") if comma else text


def insert_row(text, line, row):
    lines = text.splitlines()
    return "\n".join([*lines[:line], row, *lines[line:], ""])


@pytest.fixture
def write_text(tmp_path):
    def save(text, name="a.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


CLEAN = "time,x,y\n" + format_rows("{t},{x},{y}")
TEKTRONIX = ["Record Length,2.0e2", "Sample Interval,1.0e-3", "Source,CH1"] + [","] * (
    ROW_COUNT - 3
)
#: For each case: the text, the expected channel names and the expected rate.
DIALECTS = {
    "clean": (CLEAN, "x y", 1000),
    "semicolons": ("Zeit;x;y;\n" + format_rows("{t};{x};{y};", comma=True), "x y", 1000),
    "tabs without header": (format_rows("{t:.3f}\t{x}", comma=True), "2", 1000),
    "spaces": ("# t x y\n" + format_rows("{t:.18e} {x:.18e} {y:.18e}"), "x y", 1000),
    "ruled": (
        "  Time (s)   x   y\n ----- ---- ----\n" + format_rows("{t:9.4f} {x:9} {y:9}"),
        "x y",
        1000,
    ),
    "mark and old Mac ends": ("\ufeff" + CLEAN.replace("\n", "\r"), "x y", 1000),
    "separator named": ("sep=~\n" + CLEAN.replace(",", "~"), "x y", 1000),
    "title and units": ('Pump "3\n\nt,x,y\nms,g,g\n\n' + format_rows("{i},{x},{y}"), "x y", 1000),
    "units of dashes": (insert_row(CLEAN, 1, "-,-,-"), "x y", 1000),
    "empty rows": (insert_row(CLEAN, 50, ",,") + ",,\n\n", "x y", 1000),
    "comment": (insert_row(CLEAN, 50, "# paused, resumed, fine, yes"), "x y", 1000),
    "header again": (insert_row(CLEAN, 100, "time,x,y"), "x y", 1000),
    "footer": (CLEAN + "Mean,0.1,0.2\nEnd of data\n", "x y", 1000),
    "padded with NUL": (CLEAN + "\0" * 500, "x y", 1000),
    "one column": (format_rows("{x}"), "1", None),
    "one column of decimal commas": (format_rows("{x}", comma=True), "1", None),
    "one column and a declared rate": ("Run 4\nFs = 1 kHz\n\nx\n" + format_rows("{x}"), "x", 1000),
    "along rows": ("\n".join(",".join(map(str, row)) for row in (X, Y)), "1 2", None),
    "pandas index": (",0,1\n" + format_rows("{i},{x},{y}"), "0 1", None),
    "R row names": ('"x" "y"\n' + format_rows('"{n}" {x} {y}'), "x y", None),
    "label": ("Sample #,x,y,Label\n" + format_rows("{n},{x},{y},1"), "x y", None),
    "time without unit": ("time,x\n" + format_rows("{i},{x}"), "x", None),
    "microseconds": ("x,y,Time (µs)\n" + format_rows("{x},{y},{i}000"), "x y", 1000),
    "epoch nanoseconds": ("ts,x\n" + format_rows("1700000000{i:03}000000,{x}"), "x", 1000),
    "ISO stamps": ("when,x\n" + format_rows("{s:%Y-%m-%dT%H:%M:%S.%f}Z,{x}"), "x", 1000),
    "date and clock": ("Date;Time;x\n" + format_rows("{s:%d.%m.%Y;%H:%M:%S,%f};{x}"), "x", 1000),
    "month first": ("Time,x\n" + format_rows("{s:%m/%d/%Y %I:%M:%S.%f %p},{x}"), "x", 1000),
    "clock past midnight": ("Time,x\n" + format_rows("{s:%H:%M:%S.%f},{x}"), "x", 1000),
    "a time for each": (
        "Time - Plot 0,x,Time - Plot 1,y\n" + format_rows("{t},{x},{t},{y}"),
        "x y",
        1000,
    ),
    "Keysight": (
        "x-axis,1,2\nsecond,Volt,Volt\n" + format_rows("{t:+E},{x:+E},{y:+E}"),
        "1 2",
        1000,
    ),
    "LeCroy": (
        "LECROY,1,Waveform\nSegment,TrigTime,Since\n#1,01-Jan-2020 10:00:00,0\nTime,Ampl\n"
        + format_rows("{t},{x}"),
        "Ampl",
        1000,
    ),
    "Tektronix": (
        "\n".join(map(",,".join, zip(TEKTRONIX, format_rows("{t:.6f},{x},").split(), strict=True))),
        "2",
        1000,
    ),
    "Campbell": (
        '"TOA5","a","CR1000","1"\n"TIMESTAMP","RECORD","x"\n"TS","RN","mV"\n"","","Smp"\n'
        + format_rows('"{s}",{i},{x}'),
        "x",
        1000,
    ),
}


@pytest.mark.parametrize(("text", "names", "rate_hz"), DIALECTS.values(), ids=DIALECTS)
def test_read_returns_samples_names_and_rate_for_dialect(write_text, text, names, rate_hz):
    recording = read(write_text(text))
    assert [channel.name for channel in recording.channels] == names.split()
    for channel, expected in zip(recording.channels, (X, Y), strict=False):
        np.testing.assert_allclose(channel.samples, expected, rtol=1e-12)
        assert (channel.rate_hz, channel.gaps) == (rate_hz, ())
    assert not recording.problems


@pytest.mark.parametrize("cell", ["(1.5)", "1.5-", "\u22121.5", "\uff0d\uff11\uff0e\uff15"])
def test_read_accepts_alternative_negative_notations(write_text, cell):
    assert read(write_text(insert_row(CLEAN, 9, f"0.0075,{cell},0"))).channels[0].samples[8] == -1.5


def test_read_takes_units_from_row_or_column_name(write_text):
    by_row = read(write_text("t,a,b\ns,g,m/s^2\n" + format_rows("{t},{x},{y}")))
    by_name = read(write_text("t,a [g],a [g]\n" + format_rows("{t},{x},{y}")))
    assert [channel.physical_unit for channel in by_row.channels] == ["g", "m/s^2"]
    assert [channel.physical_unit for channel in by_name.channels] == ["g", "g"]


@pytest.mark.parametrize(
    ("template", "missing_row"), [("{x}", "NaN"), ("{x}", '""'), ("{x},{y}", "nan,")]
)
def test_read_keeps_missing_sample_as_nan(write_text, template, missing_row):
    samples = (
        read(write_text(insert_row(format_rows(template), 70, missing_row))).channels[0].samples
    )
    np.testing.assert_array_equal(samples, np.insert(X, 70, np.nan))


def test_read_reports_text_in_numeric_column(write_text):
    recording = read(write_text("x,y\n" + insert_row(format_rows("{x},{y}"), 70, "OVER,1")))
    assert np.isnan(recording.channels[0].samples[70])
    assert "'OVER' in data row 71" in recording.problems[0]


def test_read_drops_and_reports_truncated_last_row(write_text):
    recording = read(write_text(CLEAN + "0.2,0."))
    np.testing.assert_array_equal(recording.channels[0].samples, X)
    assert "truncated: 200 samples" in recording.problems[0]


@pytest.mark.parametrize(("jump", "message"), [(0.5, "gap in time"), (-0.05, "steps backwards")])
def test_read_reports_row_of_time_discontinuity(write_text, jump, message):
    times = np.arange(ROW_COUNT) / 1000 + jump * (np.arange(ROW_COUNT) >= 120)
    recording = read(write_text(pd.DataFrame({"time": times, "x": X}).to_csv(index=False)))
    assert (recording.channels[0].rate_hz, recording.channels[0].gaps) == (1000, (120,))
    assert f"{message} at data row 121" in recording.problems[0]


@pytest.mark.parametrize("rate_hz", [12_000, 25_600, 44_100, 97_656.25])
@pytest.mark.parametrize("decimals", [4, 6])
def test_read_infers_rate_from_rounded_times(write_text, rate_hz, decimals):
    text = "time,x\n" + "".join(
        f"{i / rate_hz:.{decimals}f},{X[i % ROW_COUNT]}\n" for i in range(5000)
    )
    (channel,) = read(write_text(text)).channels
    assert (channel.rate_hz, channel.gaps) == (pytest.approx(rate_hz, rel=1e-3), ())
    assert read(write_text(text), rate=rate_hz).channels[0].rate_hz == rate_hz


def test_read_converts_serial_dates(write_text):
    text = "timestamp,x\n" + "".join(f"{45352 + i / 8640:.10f},{X[i]}\n" for i in range(ROW_COUNT))
    assert read(write_text(text)).channels[0].rate_hz == 0.1


def test_read_takes_rpm_only_from_steady_speed_column(write_text):
    assert read(write_text("x,Speed (rpm)\n" + format_rows("{x},1797"))).rpm == 1797
    assert read(write_text("x,Speed (rpm)\n" + format_rows("{x},{n}0"))).rpm is None


def test_read_reports_or_rejects_ambiguous_comma(write_text):
    recording = read(write_text("x;y\n1,234;2\n5,678;3\n"))
    assert recording.channels[0].samples.tolist() == [1.234, 5.678]
    assert "decimal mark" in recording.problems[0]
    with pytest.raises(ReadError, match=r"'1,234'.*decimal mark or a thousands"):
        read(write_text("x\ty\n1,234\t2\n5,678\t3\n"))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            CLEAN.replace("time", "t (s)"),
            {"rate": 2000},
            "given as 2000 Hz, but the file specifies 1000 Hz",
        ),
        ("Sample rate: 500 Hz\n" + CLEAN, {}, "gives a rate of 500 Hz, but column"),
        ("Frequency (Hz),a\n" + format_rows("{i},{x}"), {}, "contains a spectrum"),
        (insert_row(CLEAN, 150, "0.1,2,3,4"), {}, "row 150 has more cells"),
        ("", {}, "is empty"),
        ("time,x\n", {}, "no rows of data"),
        ("a,b\nc,d\ne,f\n", {}, "contains no recording"),
        (CLEAN, {"channel": "z"}, "no channel 'z'. It has: x, y"),
        (CLEAN, {"encoding": "rot13"}, "not a text encoding"),
        ("1," * 21_000 + "1\n", {}, "20,000 columns"),
        ("gain,5\n" * 600 + "x,y\n" + format_rows("{x},{y}") * 9, {}, "500 lines above"),
        ('x,y\n1,2\n3,4\n5,"6\n', {}, "quotation mark never closes"),
        (("a," * 2001 + "1\n") * 3, {}, "2,000 columns with text"),
        ("1" * 1_100_000, {}, "1,000,000 characters in a line"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_table_error_names_cause(write_text, text, options, message):
    with pytest.raises(InputError, match=message):
        read(write_text(text), **options)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_read_requires_encoding_option_for_non_utf8(write_text, encoding):
    path = write_text("Öl (°C),y\n" + format_rows("{x},{y}"), encoding=encoding)
    with pytest.raises(ReadError, match="--encoding"):
        read(path)
    assert read(path, encoding=encoding).channels[0].name == "Öl (°C)"


def test_feature_table_keeps_labels_as_text(write_text):
    text = 'Export\n\nPump;RMS;Class\nP1;"1.234,5";None\nP2;0,25;NA\nP3;n/a;leak\nTotal;9;\n'
    table = open_data(write_text(text), ReadOptions(label="class"))
    assert table.frame[table.find_column("class")].tolist() == ["None", "NA", "leak"]
    np.testing.assert_array_equal(table.frame[table.find_column(2)], [1234.5, 0.25, np.nan])
    assert table.find_column("last") == "Class"
    with pytest.raises(InputError, match=r"no column 'clas'.*Its columns are Pump"):
        table.find_column("clas")


def test_feature_table_with_file_column_is_not_a_manifest(write_text):
    text = "file,a,b,c,d,e,label\n" + format_rows("r{i}.wav,{x},{y},{x},{y},{x},ok")
    assert open_data(write_text(text), ReadOptions(label="label")).frame.shape == (ROW_COUNT, 7)
    # With few feature columns, it is a table only because the listed files do not exist.
    text = "file,a,label\n" + format_rows("r{i}.wav,{x},ok")
    assert open_data(write_text(text), ReadOptions(label="label")).frame.shape == (ROW_COUNT, 3)


def test_table_from_frame_uses_time_index():
    table = table_from_frame(pd.DataFrame({"x": X}, index=TIMESTAMPS))
    np.testing.assert_allclose(table.times, np.arange(ROW_COUNT) / 1000)


def test_write_csv_escapes_formulas_and_round_trips(tmp_path):
    labels = ["=1+1", "@SUM(A1)", "-x", 'a,"b"', "plain"]
    write_csv(tmp_path / "a.csv", ["label", "x"], [(label, -1.5) for label in labels])
    assert (tmp_path / "a.csv").read_text().splitlines()[1] == "'=1+1,-1.5"
    assert read_table(tmp_path / "a.csv").frame["label"].tolist() == labels


def test_read_finds_gaps_across_chunk_boundaries(write_text):
    indices = np.delete(np.arange(70_000), [2**15, 69_000])
    (channel,) = read(
        write_text("t_ms,x\n" + "".join(f"{i},{X[i % ROW_COUNT]}\n" for i in indices))
    ).channels
    assert (channel.rate_hz, channel.gaps) == (1000, (2**15, 68_999))


def format_table(header, *columns):
    lines = (",".join(map(str, row)) for row in zip(*columns, strict=True))
    return "\n".join([header, *lines, ""])


ROW_INDICES = np.arange(ROW_COUNT)
HOURS = pd.date_range("2024-01-30", periods=ROW_COUNT, freq="h")


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("Time - Plot 0,x,Time - Plot 1,y", [ROW_INDICES / 1000, X, ROW_INDICES / 250, Y]),
        ("x,time (s),y,time (ms)", [X, ROW_INDICES / 1000, Y, 4 * ROW_INDICES]),
        (
            "index,time,x,time,y",
            [ROW_INDICES, TIMESTAMPS, X, TIMESTAMPS[0] + 4 * (TIMESTAMPS - TIMESTAMPS[0]), Y],
        ),
    ],
)
def test_read_gives_each_column_group_its_rate(write_text, header, columns):
    x, y = read(write_text(format_table(header, *columns))).channels
    assert (x.name, x.rate_hz, y.name, y.rate_hz) == ("x", 1000, "y", 250)
    np.testing.assert_array_equal([x.samples, y.samples], [X, Y])


def test_read_trims_shorter_column_group(write_text):
    slow = [[*column[:50], *[""] * (ROW_COUNT - 50)] for column in (ROW_INDICES / 250, Y)]
    recording = read(write_text(format_table("time,x,time,y", ROW_INDICES / 1000, X, *slow)))
    assert [(len(channel.samples), channel.rate_hz) for channel in recording.channels] == [
        (ROW_COUNT, 1000),
        (50, 250),
    ]
    assert not recording.problems


@pytest.mark.parametrize(
    ("key", "sensors", "lag"), [("where", "xy", 0), ("sensor", "xy", 0.0002), ("channel", "12", 0)]
)
def test_read_splits_long_format_into_channels(write_text, key, sensors, lag):
    times, values = np.c_[ROW_INDICES / 1000, ROW_INDICES / 1000 + lag].ravel(), np.c_[X, Y].ravel()
    text = format_table(f"time,{key},value (g)", times, [*sensors] * ROW_COUNT, values)
    channels = read(write_text(text)).channels
    assert [(channel.name, channel.rate_hz, channel.physical_unit) for channel in channels] == [
        (sensor, 1000, "g") for sensor in sensors
    ]
    np.testing.assert_array_equal([channel.samples for channel in channels], [X, Y])


@pytest.mark.parametrize(
    ("header", "columns", "expected", "rate_hz"),
    [
        ("time (s),signal", [ROW_INDICES // 20, (X * 4).astype(int)], "signal", 20),
        ("time,alarm,x", [ROW_INDICES / 1000, np.where(X > 0, "on", "off"), X], "x", 1000),
        ("time,x,run time (h),y,z", [ROW_INDICES / 1000, X, ROW_INDICES / 7, Y, X], "x y z", 1000),
        ("time,NS,EW,min", [ROW_INDICES / 1000, X, Y, X + 9], "NS EW min", 1000),
        ("ticks,x", [10 * ROW_INDICES, X], "x", None),
        # Two partly recorded seconds do not determine the number of rows per second.
        ("time (s),x", [ROW_INDICES // 150, X], "x", None),
        ("Time (0.1 ms),x", [ROW_INDICES, X], "x", None),
        ("Time (years),x", [ROW_INDICES / 12, X], "x", None),
        ("Time (ms since start),x", [ROW_INDICES / 2, X], "x", 2000),
        ("Time of day,x", [3600.5 + ROW_INDICES / 10, X], "x", 10),
        ("time,x", [45_352.5 + ROW_INDICES / 86_400 / 100, X], "x", 100),
        ("time,x", [739_000.5 + ROW_INDICES / 86_400, X], "x", 1),
        ("time,x", [45_352.5 + ROW_INDICES / 100, X], "x", 100),
        ("time,x", [HOURS.strftime("%Y%m%d%H"), X], "x", 1 / 3600),
        (
            "date,x",
            [pd.date_range("2024", periods=ROW_COUNT).strftime("%Y%m%d"), X],
            "x",
            1 / 86_400,
        ),
    ],
)
def test_read_distinguishes_time_columns_from_signals(
    write_text, header, columns, expected, rate_hz
):
    recording = read(write_text(format_table(header, *columns)))
    assert [channel.name for channel in recording.channels] == expected.split()
    assert [channel.rate_hz for channel in recording.channels] == [pytest.approx(rate_hz)] * len(
        recording.channels
    )
    assert not recording.problems


def test_read_rejects_table_with_frequency_axis(write_text):
    with pytest.raises(ReadError, match="contains a spectrum"):
        read(write_text(format_table("f (Hz),amplitude", ROW_INDICES / 2, abs(X))))


@pytest.mark.parametrize("ending", ["", "Mean,0.1\n", "2024-03-3", ",\n\n"])
def test_read_timestamps_across_daylight_saving_and_with_footer(write_text, ending):
    timestamps = pd.date_range("2024-03-31 01:59", periods=ROW_COUNT, freq="s", tz="Europe/Berlin")
    for variant in (timestamps, timestamps.tz_convert("UTC")):
        text = format_table("time,x", map(pd.Timestamp.isoformat, variant), X) + ending
        (channel,) = read(write_text(text)).channels
        assert (channel.rate_hz, channel.gaps) == (1, ())
        np.testing.assert_array_equal(channel.samples, X)
