import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats

from faultsift import report
from faultsift.data import Channel, Recording, parse_orders
from faultsift.diagnoser.verdict import TimelineSegment, Verdict
from faultsift.errors import InputError
from faultsift.evaluation.result import Cases, compute_evaluation
from faultsift.report import breakdown
from faultsift.report.signal_excerpt import extract_excerpt
from faultsift.report.style import escape_label, find_extrema_indices
from faultsift.report.training_data import _compute_ranks, compute_separations
from faultsift.signal import amplitude_spectrum, envelope_spectrum

CASES = Cases(
    name=tuple("abcdef"),
    unit=("u1", "u1", "u2", "u2", "u2", None),
    group=(0, 0, 1, 1, 1, 2),
    truth=("x", "x", "y", "y", "x", "y"),
    predicted=("x", "y", "x", "x", "x", "y"),
    status=("ok", "ok", "unknown", "ok", "ok", "ok"),
    probability=(0.9, 0.6, 0.99, 0.8, 0.7, 0.9),
    conditions={"load": ("10", "9", "9", "10", "", "10"), "site": ("s",) * 6},
)
EVALUATION = compute_evaluation(CASES, "xy", "unit")
ROWS = {"a": np.arange(12.0).reshape(6, 2), "_b": np.full((3, 2), np.nan)}


@pytest.fixture
def axes():
    return Figure().add_subplot()


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("alarm_level", ([0.0, np.inf, 2],)),
        ("band_energies", (ROWS, 1000)),
        ("confusion", (EVALUATION,)),
        ("convergence", ({"$a^$": [3, 2]},)),
        ("embedding", (ROWS,)),
        ("entropy_scales", (ROWS,)),
        ("envelope_spectrum", (np.arange(20), np.zeros(20))),
        ("feature_spread", ({"a": [1, np.nan, 3], "b": [np.nan]}, "$a^$")),
        ("macro_scores", ({"$a^$": EVALUATION},)),
        ("mode_correlations", ([0.9, -0.2],)),
        ("modes", (np.zeros((2, 9)), 100)),
        ("separations", ({"$a^$": 0.5},)),
        ("spectrum", (np.arange(20), np.zeros(20))),
        ("standings", ({"$a^$": EVALUATION},)),
        ("waveform", ([1.0], 100)),
    ],
)
@pytest.mark.filterwarnings("error")
def test_plots_return_labelled_axes_for_degenerate_data(axes, name, arguments):
    assert getattr(report, f"plot_{name}")(axes, *arguments) is axes
    assert axes.get_xlabel()
    axes.figure.savefig(io.BytesIO(), format="svg")


@pytest.mark.parametrize("x", [[], [[1.0]], ["a"]])
def test_plot_waveform_rejects_invalid_array(axes, x):
    with pytest.raises(InputError, match="x must"):
        report.plot_waveform(axes, x, 100)


def test_plot_waveform_decimation_preserves_single_impulse(axes):
    x = np.zeros(1_000_000)
    x[654_321] = -7
    seconds, values = report.plot_waveform(axes, x, 1000, unit="g").lines[0].get_data()
    assert len(values) < 2000
    assert (seconds[values.argmin()], values.min()) == (654.321, -7)
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("Time (s)", "Signal (g)")


def test_plot_spectrum_shows_tone_level_in_decibels(axes):
    tone = 0.1 * np.sin(2 * np.pi * 3000 * np.arange(8000) / 8000)
    khz, levels = report.plot_spectrum(axes, *amplitude_spectrum(tone, 8000)).lines[0].get_data()
    assert (khz[levels.argmax()], levels.max()) == pytest.approx((3, -20))


def test_plot_envelope_spectrum_aligns_bpfo_peak_with_marker(axes):
    seconds = np.arange(24_000) / 12_000
    x = (1 + 0.3 * np.cos(2 * np.pi * 90 * seconds)) * np.sin(2 * np.pi * 3000 * seconds)
    orders = parse_orders("bpfo=3;bpfi=5;bsf=1.9")
    report.plot_envelope_spectrum(axes, *envelope_spectrum(x, 12_000), rpm=1800, orders=orders)
    positions, heights = axes.lines[0].get_data()
    markers = {
        collection.get_label(): [segment[0, 0] for segment in collection.get_segments()]
        for collection in axes.collections
    }
    assert positions[heights.argmax()] == pytest.approx(3)
    assert markers["outer"] == [3, 6, 9]
    assert markers["ball"][0] == 3.8


def test_plot_confusion_has_true_classes_in_rows(axes):
    cells = {
        text.get_position(): text.get_text()
        for text in report.plot_confusion(axes, EVALUATION).texts
    }
    assert cells == {(0, 0): "2", (1, 0): "1", (0, 1): "2", (1, 1): "1"}


def test_plot_timeline_merges_segments_and_preserves_rare_label(axes):
    labels = ["rare" if index == 40_000 else "ab"[index % 2] for index in range(50_000)]
    timeline = tuple(
        TimelineSegment(index, index + 1, label, 0) for index, label in enumerate(labels)
    )
    report.plot_timeline(axes, Verdict("long.wav", "ok", "a", {"a": 1}, "", timeline=timeline))
    assert [len(row.get_paths()) for row in axes.collections] == [1, 1, 1]
    assert axes.collections[2].get_paths()[0].vertices[0, 0] == 40_000


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=300), st.integers(1, 40))
def test_find_extrema_indices_preserves_minimum_and_maximum(values, n_bins):
    extrema = np.array(values)[find_extrema_indices(np.array(values), n_bins)]
    assert len(extrema) <= 2 * n_bins
    assert (extrema.min(), extrema.max()) == (min(values), max(values))


@given(st.text(r"$\{}^_ax", max_size=12))
def test_escape_label_prevents_mathtext(text):
    stream, figure = io.StringIO(), Figure()
    figure.text(0, 0, escape_label(text))
    figure.savefig(stream, format="svg")
    assert "Oblique" not in stream.getvalue()


def test_separations_and_correlations_match_scipy():
    rng = np.random.default_rng(0)
    labels = rng.choice([0, 2, 5], 80)
    values = (rng.normal(size=(80, 3)) + labels[:, None] * [0, 0.3, 1]).round()
    ranks = _compute_ranks(values)
    kruskal = stats.kruskal(*(values[labels == label] for label in (0, 2, 5))).statistic
    assert compute_separations(ranks, labels) == pytest.approx(kruskal / 79)
    assert ranks.T @ ranks == pytest.approx(stats.spearmanr(values).statistic)


def test_breakdown_scores_cases_by_unit_and_condition():
    units = [
        (
            score.name,
            score.true_label,
            score.correct_count,
            score.case_count,
            score.most_common_error,
        )
        for score in breakdown.score_by_unit(CASES)
    ]
    assert units == [("u2", "y", 0, 2, "x"), ("u1", "x", 1, 2, "y"), ("u2", "x", 1, 1, None)]
    [loads] = breakdown.score_by_condition(CASES).values()
    assert [(score.name, score.correct_count, score.case_count) for score in loads] == [
        ("9", 0, 2),
        ("10", 2, 3),
    ]
    assert breakdown.rank_misclassifications(CASES) == [3, 1, 2]


@pytest.mark.parametrize("center_seconds", [0, 9.99, 10.01, 15, 99])
def test_extract_excerpt_covers_center_without_crossing_discontinuity(center_seconds):
    ramp = Channel("ramp", np.arange(20_000.0), 1000.0, gaps=(10_000,))
    excerpt = extract_excerpt(Recording((ramp,)), 0, center_seconds)
    first, last = excerpt.samples[[0, -1]]
    assert first == pytest.approx(1000 * excerpt.start, abs=1)
    assert first <= min(1000 * center_seconds, 19_999) <= last
    assert (first < 10_000) == (last < 10_000)
