"""Property tests: for any dialect, the parsers return the right result or a `FaultsiftError`."""

import csv
import io
import tracemalloc
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faultsift import FaultsiftError, read
from faultsift.io import open_data, read_table

TITLES = [
    "Pump 3, run 2",
    "# made by a logger",
    "Operator: A. N. Other",
    "",
    "Gain;10",
    'A 3" pipe',
]
NAMES = ["accel x", "Mic", "Druck", "CH2", "振动", "flow; inlet"]
LABELS = ["ok", "inner race", "None", "worn; badly", 'the "odd" one', "漏", "0,5 mm", "#2"]
TOKENS = [*',;\t|\n\n\r "#-.:e0123456789\0', "file", "time", "label", "rate", "a.wav", "NaN", "inf"]
TOKENS += ["2024-01-31", "12:00:00", "1,5", "0.25", "1e999", "9" * 25, "(ms)", "sep=", "rpm", "\\"]

styles = st.fixed_dictionaries(
    {
        "marks": st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|."]),
        "titles": st.lists(st.sampled_from(TITLES), max_size=3),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "end": st.sampled_from(["\n", "\r\n", "\r"]),
        "trailing": st.booleans(),
        "mark": st.sampled_from(["", "\ufeff"]),
        "blank": st.none() | st.integers(1, 5),
    }
)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("parsers")
    (directory / "sub").mkdir()
    for name in ("a.wav", "sub/b 1.wav", "sub/c,d.wav"):
        (directory / name).write_bytes(b"x")
    return directory


def write_table(path, rows, style):
    separator, decimal = style["marks"]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=style["quoting"], lineterminator="\n")
    for number, row in enumerate(rows):
        cells = [
            str(cell).replace(".", decimal) if isinstance(cell, float) else cell for cell in row
        ]
        text.write("\n" * (number == style["blank"]))
        writer.writerow(cells + [""] * style["trailing"])
    lines = "".join(f"{title}\n" for title in style["titles"]) + text.getvalue()
    path.write_bytes((style["mark"] + lines.replace("\n", style["end"])).encode())
    return path


@contextmanager
def assert_memory_below(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 2**20
    finally:
        tracemalloc.stop()


@given(
    style=styles,
    names=st.lists(st.sampled_from(NAMES), min_size=1, max_size=4, unique=True),
    rate_hz=st.sampled_from([None, 4, 1000, 12_800]),
    units=st.booleans(),
    n_rows=st.integers(20, 150),
    scale=st.sampled_from([1e-6, 1, 1e4]),
)
def test_recording_round_trips_in_any_dialect(
    directory, style, names, rate_hz, units, n_rows, scale
):
    values = scale * np.random.default_rng(n_rows).normal(size=(n_rows, len(names)))
    has_time = rate_hz is not None
    rows = [["Time"] * has_time + names] + [["s"] * has_time + ["g"] * len(names)] * units
    rows += [[i / (rate_hz or 1)] * has_time + row for i, row in enumerate(values.tolist())]
    channels = read(write_table(directory / "r.csv", rows, style)).channels
    assert [(channel.name, channel.rate_hz) for channel in channels] == [
        (name, rate_hz) for name in names
    ]
    np.testing.assert_allclose(
        np.transpose([channel.samples for channel in channels]), values, 1e-9
    )


@given(
    style=styles,
    labels=st.lists(st.sampled_from(LABELS), min_size=6),
    label_index=st.integers(0, 3),
)
def test_feature_table_round_trips_in_any_dialect(directory, style, labels, label_index):
    values = np.random.default_rng(label_index).normal(size=(len(labels), 3))
    rows = [NAMES[:3], *values.tolist()]
    for row, label in zip(rows, ["label", *labels], strict=True):
        row.insert(label_index, label)
    frame = read_table(write_table(directory / "t.csv", rows, style)).frame
    assert frame.pop("label").tolist() == labels
    np.testing.assert_allclose(frame[NAMES[:3]], values, 1e-9)


@given(
    style=styles,
    order=st.permutations(range(4)),
    slash=st.sampled_from("/\\"),
    entries=st.lists(
        st.tuples(
            st.sampled_from(["a.wav", "sub/b 1.wav", "sub/c,d.wav"]),
            st.sampled_from(LABELS),
            st.sampled_from([1000, 25_600.0, 0.5]),
            st.sampled_from(["north", "", "2"]),
        ),
        min_size=1,
    ),
)
def test_manifest_round_trips_in_any_dialect(directory, style, order, slash, entries):
    rows = [("File", "Label", "Rate", "site")]
    rows += [(name.replace("/", slash), *rest) for name, *rest in entries]
    sources = open_data(
        write_table(directory / "m.csv", [[row[i] for i in order] for row in rows], style)
    )
    actual = [
        (source.path, source.label, source.options.rate_hz, source.conditions.get("site", ""))
        for source in sources
    ]
    assert actual == [(directory / name, *rest) for name, *rest in entries]


@given(
    start=st.sampled_from(["", "file,label,rate\n", "time,x\n0,1\n", "a;b\n"]),
    tokens=st.lists(st.sampled_from(TOKENS), max_size=60),
    repeats=st.sampled_from([1, 1, 30]),
)
@pytest.mark.filterwarnings("error")
def test_arbitrary_text_parses_or_raises_faultsift_error(directory, start, tokens, repeats):
    (path := directory / "any.csv").write_bytes((start + "".join(tokens) * repeats).encode())
    for reader in (read, open_data):
        with assert_memory_below(50), suppress(FaultsiftError):
            try:
                reader(path)
            except FaultsiftError as error:
                # A bug in the parser is also wrapped in `ReadError`, but remains its cause.
                assert isinstance(error.__cause__, ValueError | None), repr(error.__cause__)  # noqa: PT017
