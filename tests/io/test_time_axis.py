"""The time axis in every form and format, and the ranking of evidence for the rate."""

from datetime import UTC, datetime

import h5py
import nptdms
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

import faultsift as fs
from faultsift.errors import InputError, ReadError

N = 600
X, Y = np.random.default_rng(0).normal(size=(2, N)).round(4)
INDICES = np.arange(N)
START = datetime(2024, 3, 13, 23, 59, 58)


def split_clock(stamps, *parts):
    return {part: getattr(stamps, part) for part in parts}


def to_microseconds(stamps):
    return stamps.as_unit("us").asi8


CLOCK = ("hour", "minute", "second", "microsecond")
#: For each form: its columns for given timestamps, and whether they include the date.
FORMS = {
    "ISO": (lambda t: {"when": t.strftime("%Y-%m-%dT%H:%M:%S.%f")}, True),
    "date and clock": (
        lambda t: {"d": t.strftime("%d/%m/%Y"), "c": t.strftime("%H:%M:%S.%f")},
        True,
    ),
    "named clock parts": (lambda t: split_clock(t, *CLOCK), False),
    "clock parts in another order": (lambda t: split_clock(t, *CLOCK[::-1]), False),
    "named date parts": (lambda t: split_clock(t, "year", "month", "day", *CLOCK), True),
    "seconds and nanoseconds": (
        lambda t: {
            "stamp.sec": to_microseconds(t) // 10**6,
            "stamp.nanosec": t.microsecond.astype("int64") * 1000,
        },
        True,
    ),
    "timestamp and milliseconds": (
        lambda t: {"Time": t.strftime("%Y-%m-%d %H:%M:%S"), "Millis": t.microsecond // 1000},
        True,
    ),
    "coarse timestamp and elapsed": (
        lambda t: {
            "Date": t.strftime("%Y-%m-%d %H:%M:%S"),
            "t (ms)": (t - t[0]) // pd.Timedelta("1ms"),
        },
        True,
    ),
    "constant date first": (
        lambda t: {"exported": ["2025-01-01 00:00:00"] * len(t), "at": t},
        True,
    ),
    "Unix microseconds": (lambda t: {"ts": to_microseconds(t)}, True),
    "duration": (lambda t: {"age": t - t[0] + pd.Timedelta("23:59:59")}, False),
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("times")


def write_csv(directory, columns, **csv_options):
    pd.DataFrame(columns).to_csv(path := directory / "a.csv", index=False, **csv_options)
    return path


def describe_channels(recording):
    return [(channel.name, channel.rate_hz) for channel in recording.channels]


@pytest.mark.parametrize("form", FORMS)
@given(
    step_ms=st.sampled_from([8, 10, 40, 125]),
    pause=st.none() | st.integers(100, N - 100),
    has_header=st.booleans(),
)
@settings(max_examples=6)
def test_time_form_gives_rate_gaps_and_start(directory, form, step_ms, pause, has_header):
    elapsed_ms = INDICES * step_ms + 7000 * ((pause or N) <= INDICES)
    make_columns, has_date = FORMS[form]
    columns = make_columns(START + pd.to_timedelta(elapsed_ms, "ms"))
    header = has_header or form in ("coarse timestamp and elapsed", "clock parts in another order")
    recording = fs.read(write_csv(directory, columns | {"x": X}, header=header))
    (channel,) = recording.channels
    np.testing.assert_array_equal(channel.samples, X)
    assert (channel.rate_hz, channel.gaps) == (1000 / step_ms, (pause,) if pause else ())
    assert (recording.time and recording.time.replace(tzinfo=None)) == (START if has_date else None)


@given(size=st.integers(8, 50), rate_hz=st.sampled_from([200, 1000, 4000]), seed=st.integers(0, 9))
@settings(max_examples=10)
def test_packet_arrival_times_give_mean_rate(directory, size, rate_hz, seed):
    period = size / rate_hz
    arrivals = period * (np.arange(60) + np.random.default_rng(seed).uniform(0, 0.2, 60))
    arrivals[40:] += 30
    times = (arrivals[:, None] + np.arange(size) * 1e-5).ravel()
    path = write_csv(directory, {"time (s)": times, "x": np.resize(X, len(times))})
    (channel,) = fs.read(path).channels
    assert (channel.rate_hz, channel.gaps) == (pytest.approx(rate_hz, rel=0.02), (40 * size,))
    assert fs.read(path, rate=rate_hz).channels[0].rate_hz == rate_hz


def test_snapshots_keep_their_own_rate(directory):
    times = (600 * np.arange(6)[:, None] + np.arange(100) / 25_600).ravel()
    (channel,) = fs.read(write_csv(directory, {"time": times, "x": X})).channels
    assert (channel.rate_hz, channel.gaps) == (25_600, (100, 200, 300, 400, 500))


def test_rate_change_is_error_in_every_format(tmp_path):
    times = np.cumsum(np.where(INDICES < 400, 1e-3, 5e-4))
    savemat(tmp_path / "a.mat", {"t": times, "x": X})
    write_csv(tmp_path, {"time": times, "x": X})
    with nptdms.TdmsWriter(tmp_path / "a.tdms") as writer:
        for step in (1e-3, 5e-4):
            writer.write_segment([nptdms.ChannelObject("g", "x", X, {"wf_increment": step})])
    for path in tmp_path.iterdir():
        with pytest.raises(ReadError, match="between 1000 and 2000 Hz"):
            fs.read(path)


def test_tdms_segment_start_times_give_gaps_and_start(tmp_path):
    with nptdms.TdmsWriter(path := tmp_path / "a.tdms") as writer:
        for offset_ms in (0, 603, 1200, 9000):
            start = np.datetime64(START, "us") + np.timedelta64(offset_ms, "ms")
            timing = {"wf_increment": 1e-3, "wf_start_time": start}
            writer.write_segment([nptdms.ChannelObject("g", "x", X, timing)])
    recording = fs.read(path)
    assert (recording.channels[0].gaps, recording.time) == ((3 * N,), START.replace(tzinfo=UTC))


def test_time_vector_in_sibling_group_applies_by_length(tmp_path):
    vectors = {
        "clock/time": INDICES / 500,
        "clock/time_slow": INDICES[:300] / 250,
        "data/x": X,
        "data/y": Y[:300],
    }
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(vectors)
    with nptdms.TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment(
            [nptdms.ChannelObject(*key.split("/"), values) for key, values in vectors.items()]
        )
    for path in tmp_path.iterdir():
        assert [channel.rate_hz for channel in fs.read(path).channels] == [500, 250]
        # The option may be any one of the file's rates.
        assert [channel.rate_hz for channel in fs.read(path, rate=500).channels] == [500, 250]
        with pytest.raises(ReadError, match="given as 100 Hz"):
            fs.read(path, rate=100, time_unit="s")


@pytest.mark.parametrize(
    ("variables", "rates"),
    [
        ({"mic": X, "vib": Y, "fs_mic": 8000, "vib_fs": 2000}, [8000, 2000]),
        ({"ch1": X, "ch2": Y, "head1": {"dt": 1e-3}, "head2": {"dt": 5e-4}}, [1000, 2000]),
        ({"ch1": X, "ch2": Y, "head1": {"dt": 1e-3}}, [1000, None]),
        ({"a": {"x": X, "fs": 100}, "b": {"x": Y}}, [100, None]),
        ({"x": X, "info": {"SampleRate": "25.6 kHz"}}, [25_600]),
        ({"x": X, "rate": 8000}, [8000]),
        ({"x": X, "rate": 30}, [None]),
        ({"x": X, "rate": 1800, "sr": 48_828}, [48_828]),
    ],
)
def test_rate_variable_applies_to_its_signals(tmp_path, variables, rates):
    savemat(tmp_path / "a.mat", variables)
    assert [channel.rate_hz for channel in fs.read(tmp_path / "a.mat").channels] == rates


def test_rate_option_replaces_assumption_but_not_statement(directory):
    path = write_csv(directory, {"time": INDICES / 10, "x": X})
    assert "from column 'time' (taken as seconds). If that is wrong, use --time-unit" in " ".join(
        fs.inspect(path).files[0].notes
    )
    in_milliseconds, unexplained = fs.read(path, rate=10_000), fs.read(path, rate=300)
    assert (describe_channels(in_milliseconds), in_milliseconds.problems) == ([("x", 10_000)], ())
    assert describe_channels(unexplained) == [("x", 300)]
    assert "gives 10 Hz" in unexplained.problems[0]
    with pytest.raises(ReadError, match=r"specifies 10 Hz.*--time-unit"):
        fs.read(write_csv(directory, {"time (s)": INDICES / 10, "x": X}), rate=10_000)


def test_rate_option_decides_between_header_and_times(tmp_path):
    savemat(path := tmp_path / "a.mat", {"t": INDICES / 2000, "x": X, "fs": 4000})
    for rate_hz in (2000, 4000):
        assert describe_channels(fs.read(path, rate=rate_hz)) == [("x", rate_hz)]


def test_time_column_and_unit_options_apply_to_every_format(tmp_path):
    vectors = {"x": X, "tick": 4 * INDICES}
    write_csv(tmp_path, vectors)
    savemat(tmp_path / "a.mat", vectors)
    np.savez(tmp_path / "a.npz", **vectors)
    with nptdms.TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment([nptdms.ChannelObject("g", *item) for item in vectors.items()])
    for path in tmp_path.iterdir():
        assert fs.read(path).channels[0].rate_hz is None
        assert describe_channels(fs.read(path, time_column="TICK", time_unit="ms")) == [("x", 250)]
        with pytest.raises(InputError, match=r"no (time )?column 'tock'.*tick"):
            fs.read(path, time_column="tock")


def test_time_column_none_keeps_rising_signal(directory):
    path = write_csv(directory, {"a": INDICES / 7, "b": X}, header=False)
    assert describe_channels(fs.read(path, time_column="none")) == [("1", None), ("2", None)]


@pytest.mark.parametrize("step", [0.625, 0.078125, 4])
def test_doubtful_time_unit_gives_no_rate_and_names_option(directory, step):
    path = write_csv(directory, {"timestamp": INDICES * step, "x": X})
    recording = fs.read(path)
    assert recording.channels[0].rate_hz is None
    assert "--time-unit" in recording.notes[-1]
    assert fs.read(path, time_unit="ms").channels[0].rate_hz == 1000 / step


@pytest.mark.parametrize(
    ("line", "rate_hz"),
    [
        ("# range=8g odr=1600Hz filter=off", 1600),
        ("Gain: 2; Sampling frequency: 12,8 kHz; Bits: 24", 12_800),
        ("Sample rate: 25.600 kHz", 25_600),
        ("Sample rate: 25.600 Hz", 25_600),
        ("Data rate: 115200", None),
        ("fs=500 gain=2", 500),
        ("fs=500 decimation=1", 500),
        ("Sample rate: 500 Hz\nDecimation: 10", None),
        ("Downsampling factor,4\nSample rate,500", None),
    ],
)
def test_preamble_setting_gives_rate(tmp_path, line, rate_hz):
    rows = pd.DataFrame({"x": X, "y": Y}).to_csv(sep=";", decimal=",", index=False)
    (path := tmp_path / "a.csv").write_text(f"Start time: 13.03.2024 23:59:58\n{line}\n{rows}")
    recording = fs.read(path)
    assert (describe_channels(recording), recording.time) == (
        [("x", rate_hz), ("y", rate_hz)],
        START,
    )


@pytest.mark.parametrize("first_microsecond", [65_664, 985_664])
def test_clock_with_five_digit_microseconds_gives_rate(tmp_path, first_microsecond):
    seconds, microseconds = np.divmod(first_microsecond + np.arange(2560) * 39.0625, 1e6)
    rows = (
        f"9;39;{39 + s:.0f};{u:.5g};{X[i % N]}\n"
        for i, (s, u) in enumerate(zip(seconds, microseconds, strict=True))
    )
    (tmp_path / "a.csv").write_text("".join(rows))
    assert describe_channels(fs.read(tmp_path / "a.csv")) == [("5", 25_600)]


@pytest.mark.parametrize(
    ("times", "rate_hz"),
    [
        (pd.date_range("2024-03-13 08:00", periods=N, freq="s").strftime("%H%M%S"), 1),
        (0.25 + INDICES / 8640, 0.1),
        (INDICES / 1440, 1440),
        (50.5 + INDICES[:40] * 50, 0.02),
    ],
    ids=["HHMMSS", "day fractions", "seconds like day fractions", "seconds like HHMMSS"],
)
def test_unitless_time_form_gives_rate(directory, times, rate_hz):
    recording = fs.read(write_csv(directory, {"time": times, "x": X[: len(times)]}))
    assert (describe_channels(recording), recording.problems) == ([("x", rate_hz)], ())


def test_newest_first_rows_are_reversed(directory):
    stamps = pd.date_range(START, periods=N, freq="s")
    recording = fs.read(write_csv(directory, {"time": stamps[::-1], "x": X[::-1]}))
    assert (describe_channels(recording), recording.time) == ([("x", 1)], START)
    np.testing.assert_array_equal(recording.channels[0].samples, X)


def test_disagreeing_time_columns_are_reported(directory):
    path = write_csv(
        directory, {"time (s)": INDICES / 100, "device time (ms)": INDICES * 20, "x": X}
    )
    assert "--time-column" in fs.read(path).problems[0]
    assert describe_channels(fs.read(path, time_column="device time")) == [("x", 50)]


def test_appended_text_runs_have_gap_and_one_rate(tmp_path):
    rows = pd.DataFrame({"x": X, "y": Y}).to_csv(index=False)
    (path := tmp_path / "a.csv").write_text(f"Logger A\nSample rate: 100 Hz\n{rows}" * 2)
    assert [(item.rate_hz, item.gaps) for item in fs.read(path).channels] == [(100, (N,))] * 2
    path.write_text(f"Sample rate: 100 Hz\n{rows}Sample rate: 500 Hz\n{rows}")
    with pytest.raises(ReadError, match="between 100 and 500 Hz"):
        fs.read(path)


def test_rate_option_for_unequal_channels_is_reported(tmp_path):
    savemat(path := tmp_path / "a.mat", {"fast": X, "slow": Y[:60]})
    assert "different lengths" in fs.read(path, rate=1000).problems[0]
