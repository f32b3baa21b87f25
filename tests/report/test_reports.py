import base64
import gc
import hashlib
import logging
import pickle
import re
import shutil
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

import faultsift as fs
from faultsift.datasets import save_recordings, simulate_fleet
from faultsift.errors import InputError, OutputError
from faultsift.evaluation.result import Cases, compute_evaluation
from faultsift.report.builders import build_verdict_report
from faultsift.training.fit import get_training_run

SPECIAL_LABELS = ["<script>alert(1)</script>", r"$\frac{$ & $x$", "_内圈 {{ 7 * 7 }}"]
BASE_RECIPE = {
    "name": "plain",
    "model": {"kind": "lda"},
    "validation": {"folds": 2, "inner_folds": 2},
}


class ParsedPage(HTMLParser):
    """The visible text of a report, and the text of its figures."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.parts, self.figures, self.urls = set(), [], [], []
        self.feed(re.sub(r"<style>.*?</style>", "", html, flags=re.S))
        self.text = " ".join(" ".join(self.parts).split())

    def handle_starttag(self, tag, attributes):
        values = dict(attributes)
        self.tags.add(tag)
        self.urls += [values[name] for name in ("src", "srcset", "href") if name in values]
        if tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(values["src"].partition(",")[2]))
            texts = [element.text.strip() for element in svg.iterfind(".//{*}text")]
            self.figures.append((values["alt"], texts))

    def handle_data(self, data):
        self.parts.append(data)

    def get_figure_texts(self, title):
        return [texts for alt, texts in self.figures if alt == title]


def render_page(result):
    return ParsedPage(fs.make_report(result).html)


def make_recipe(**parts):
    return fs.Recipe.model_validate(BASE_RECIPE | parts)


def make_table(labels=("a", "b"), n_rows=60, units=True, class_distance=8.0):
    rng, classes = np.random.default_rng(0), np.arange(n_rows) % len(labels)
    frame = pd.DataFrame(
        {
            "noise": rng.normal(size=n_rows),
            "cost in $ or $": class_distance * classes + rng.normal(size=n_rows),
            "label": np.array(labels)[classes],
        }
    )
    return frame.assign(unit=[f"m{row % 12}" for row in range(n_rows)]) if units else frame


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Two simulated classes, in a directory named like the demo's."""
    recordings = simulate_fleet(units_per_class=3, recordings_per_unit=1)
    selected = [recording for recording in recordings if recording.label in ("healthy", "outer")]
    return save_recordings(selected, tmp_path_factory.mktemp("fleet") / "simulated.csv")


@pytest.fixture(scope="module")
def model(fleet):
    recipe = make_recipe(windows={"seconds": 2.0}, features=[{"kind": "fault-orders"}])
    return fs.train(fleet, recipe, healthy="healthy", seed=1234, jobs=1)


@pytest.fixture(scope="module")
def report(model):
    return fs.make_report(model)


@pytest.fixture(scope="module")
def special_label_model():
    return fs.train(make_table(SPECIAL_LABELS), make_recipe(), jobs=1)


def test_training_report_shows_score_signals_and_provenance(model, report, fleet):
    page, evaluation = ParsedPage(report.html), model.evaluation
    low, high = evaluation.interval
    assert f"expect about {evaluation.right_and_ok_share:.0%} right" in page.text
    assert f"interval: {low:.0%} to {high:.0%}" in page.text
    assert "Shuffled windows" in page.text
    assert "This data is simulated." in page.text
    assert "Seed 1234" in page.text
    for expected in (*model.warnings, *model.advice, *evaluation.cases.unit):
        assert expected in page.text
    for file in (fleet.parent / "simulated").iterdir():
        assert hashlib.sha256(file.read_bytes()).hexdigest() in page.text
    assert len(page.get_figure_texts("Envelope spectrum")) >= 2
    assert {"outer", "inner", "ball", "cage"} <= set(page.get_figure_texts("Envelope spectrum")[0])


def test_report_needs_no_network_and_no_script(report):
    page = ParsedPage(report.html)
    assert all(url.startswith("data:") for url in page.urls)
    assert not page.tags & {"script", "iframe", "object"}
    assert not re.search(r"url\(|@import|https?:", report.html)


def test_notebook_fragment_has_scoped_styles(report):
    fragment = report._repr_html_()
    assert fragment in report.html
    style = re.sub(r"/\*.*?\*/", "", re.search(r"<style>(.*?)</style>", fragment, re.S)[1])
    selectors = [selector.strip() for selector in re.findall(r"([^{}]+)\{", style)]
    assert all(selector.startswith((".fs-report", "@")) for selector in selectors)


def test_loaded_model_report_has_summary_without_signals(model, report, tmp_path):
    model.save(tmp_path / "model.fsm")
    full_page, page = ParsedPage(report.html), render_page(fs.load(tmp_path / "model.fsm"))
    assert page.text.partition("Signals")[0][:1000] == full_page.text[:1000]
    assert [alt for alt, _ in page.figures] == ["Confusion matrix", "Escapes against false rejects"]
    assert "made from the model alone" in page.text


def test_training_data_is_neither_pickled_nor_kept_after_the_model():
    model = fs.train(make_table(), make_recipe(), jobs=1)
    assert get_training_run(pickle.loads(pickle.dumps(model))) is None
    dataset_reference = weakref.ref(get_training_run(model).dataset)
    del model
    gc.collect()
    assert dataset_reference() is None


def test_training_report_omits_plots_of_deleted_files(fleet, tmp_path):
    shutil.copytree(fleet.parent, tmp_path / "copy")
    recipe = make_recipe(windows={"seconds": 2.0}, features=[{"kind": "fault-orders"}])
    trained = fs.train(tmp_path / "copy" / fleet.name, recipe, jobs=1)
    shutil.rmtree(tmp_path / "copy")
    page = render_page(trained)
    assert page.get_figure_texts("Univariate ranking")
    assert not page.get_figure_texts("Waveform")


def test_report_escapes_user_text(special_label_model):
    page = render_page(special_label_model)
    assert "script" not in page.tags
    assert all(label in page.text for label in SPECIAL_LABELS)
    assert set(SPECIAL_LABELS[1:]) <= set(page.get_figure_texts("Confusion matrix")[0])
    ranked = [word for word in page.get_figure_texts("Univariate ranking")[0] if word[0] in "cn"]
    assert ranked == ["cost in $ or $", "noise"]
    diagnosis = render_page(fs.diagnose(special_label_model, make_table(SPECIAL_LABELS)))
    assert "script" not in diagnosis.tags
    assert SPECIAL_LABELS[0] in diagnosis.text
    assert "simulated" not in page.text + diagnosis.text


def test_report_saves_file_name_with_surrogates(tmp_path):
    fs.make_report(fs.Verdict.from_refusal("pump\udcff.wav", "flat")).save(tmp_path / "report.html")
    assert "pump?.wav" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_training_report_without_units_makes_no_new_machine_claim():
    page = render_page(fs.train(make_table(units=False), make_recipe(), jobs=1))
    assert "Accuracy on a new machine is unknown" in page.text
    assert "expect about" not in page.text
    assert "Do not rely" not in page.text


def test_training_report_names_held_out_condition():
    frame = make_table(units=False).assign(load=np.arange(60) // 20)
    page = render_page(fs.train(frame, make_recipe(), hold_out="load", jobs=1))
    assert "with each load held out in turn" in page.text
    assert "Results by condition" in page.text


def test_training_report_warns_of_chance_level_model():
    chance_model = fs.train(make_table(class_distance=0), make_recipe(), jobs=1)
    page, is_incorrect = render_page(chance_model), ~chance_model.evaluation.cases.is_correct()
    assert "Do not rely on this model" in page.text
    assert f"{is_incorrect.sum()} rows of 60 misclassified" in page.text


def test_report_is_independent_of_matplotlib_style(special_label_model):
    first = fs.make_report(special_label_model).html
    with mpl.rc_context({"axes.facecolor": "black", "text.usetex": True}):
        assert fs.make_report(special_label_model).html == first
        assert mpl.rcParams["axes.facecolor"] == "black"


def test_rendering_leaves_process_wide_state_unchanged(special_label_model):
    def get_process_state():
        loggers = [
            logging.getLogger(name) for name in (None, "matplotlib", "matplotlib.font_manager")
        ]
        log_levels = [logger.level for logger in loggers]
        return dict(dict.items(mpl.rcParams)), list(warnings.filters), log_levels

    make_report = fs.make_report  # Import the lazily loaded modules first.
    expected = get_process_state()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(make_report, [special_label_model] * 2))
    assert get_process_state() == expected


def test_report_size_is_bounded_for_large_results(special_label_model):
    n_cases, classes = 20_000, [f"{index} {'<&>' * 100}" for index in range(50)]
    names = tuple(f"{index} {'軸' * 300}" for index in range(n_cases))
    cases = Cases(
        name=names,
        unit=names,
        group=tuple(index % 100 for index in range(n_cases)),
        truth=tuple(classes[index % 50] for index in range(n_cases)),
        predicted=tuple(classes[index % 49] for index in range(n_cases)),
        status=("ok",) * n_cases,
        probability=(0.5,) * n_cases,
        conditions={"load": tuple(map(str, range(n_cases))), "remark": names},
    )
    evaluation = compute_evaluation(cases, classes, "unit", warnings=["".join(names)] * 100)
    hashes = {"data_hashes": dict.fromkeys(names, "0" * 64)}
    provenance = special_label_model.provenance.model_copy(update=hashes)
    large_model = special_label_model.model_copy(
        update={"evaluation": evaluation, "provenance": provenance}
    )
    verdicts = [fs.Verdict(name, "ok", classes[0], {classes[0]: 1.0}, name * 5) for name in names]
    for result in (large_model, verdicts):
        html = fs.make_report(result).html
        assert len(html.encode()) < 1.5e6
        assert "19,500 more" in html


def test_diagnosis_report_lists_faults_first_and_sources_follow_reordering(model, fleet, tmp_path):
    (tmp_path / "broken.wav").write_bytes(b"RIFF")
    verdicts = fs.diagnose(model, [fleet, tmp_path / "broken.wav"], jobs=1)
    faults = [
        verdict for verdict in verdicts if verdict.status == "ok" and verdict.label == "outer"
    ]
    passed = [
        verdict for verdict in verdicts if verdict.status == "ok" and verdict.label == "healthy"
    ]
    page = render_page(verdicts)
    assert f"{len(faults)} of 7 recordings classified as faulty" in page.text
    order = [page.text.index(name) for name in (faults[0].file, "broken.wav", passed[0].file)]
    assert order == sorted(order)
    assert len(page.get_figure_texts("Waveform")) == 6
    verdicts.reverse()
    assert [source.name for source in verdicts.get_sources()][1:] == [
        verdict.file for verdict in verdicts
    ][1:]


def test_verdict_report_is_identical_across_threads(model, fleet):
    recording = replace(fs.read(next((fleet.parent / "simulated").iterdir())), rpm=1800.0)
    recording = replace(recording, orders=fs.data.parse_orders("6205"))
    verdict = model.diagnose(recording)
    with ThreadPoolExecutor(4) as pool:
        reports = set(pool.map(lambda _: build_verdict_report(model, verdict, recording), range(4)))
    [rendered] = reports
    page = ParsedPage(rendered.fragment)
    assert verdict.reason in page.text
    assert page.get_figure_texts("Envelope spectrum")


def test_healthy_only_report_shows_scores_and_alarm_runs():
    rng = np.random.default_rng(0)
    healthy, new = (pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"]) for n in (600, 200))
    new.loc[150:, "a"] += 100
    monitor = fs.train(healthy, "healthy-only", jobs=1)
    page = render_page(monitor)
    assert "The detection rate is unknown" in page.text
    assert "alarm threshold" in page.get_figure_texts("Anomaly score on the training data")[0]
    page = render_page(fs.diagnose(monitor, new))
    assert re.search(r"rows 15\d to 200 alarm", page.text)
    assert "alarm threshold" in page.figures[0][1]


def test_training_report_includes_recipe_specific_figures(fleet):
    recipe = make_recipe(
        windows={"samples": 512, "per_recording": 4},
        features=[
            {"kind": "mode-entropy", "method": "emd", "modes": 2, "measure": "permutation"},
            {"kind": "entropy", "scales": 3},
            {"kind": "packet-energies"},
        ],
        transforms=[{"kind": "z-score"}, {"kind": "kernel-pca", "components": 3}],
        model={"kind": "svm", "budget": 10},
    )
    titles = " | ".join(alt for alt, _ in render_page(fs.train(fleet, recipe, jobs=1)).figures)
    for expected in (
        "EMD modes",
        "Mode selection",
        "Permutation entropy against scale",
        "Band energies",
        "LargeVis embedding before",
        "LargeVis embedding after",
        "Spearman",
        "Convergence",
    ):
        assert expected in titles


def test_comparison_report_shows_difference_from_best(tmp_path):
    path = tmp_path / "compare.html"
    results = fs.compare(
        make_table(class_distance=2), [make_recipe(), "naive-bayes"], report=path, jobs=1
    )
    page = ParsedPage(path.read_text(encoding="utf-8"))
    assert results[0].mean == results[1].mean
    assert f"“{results[0].recipe}” and 1 other recipe scored highest" in page.text
    assert results[1].edge in page.text
    assert page.text == render_page(results).text


def test_forecast_report_has_the_headline_and_the_backtest():
    readings = pd.Series(np.arange(60.0) + np.arange(60) % 3, name="$wear$ <b>")
    readings[40] = np.nan
    result = fs.forecast(readings, steps=5, limit=62, budget=4, jobs=1)
    page = render_page(result)
    assert result.headline() in page.text
    assert {"$wear$ <b>", "limit"} <= set(page.get_figure_texts("Readings and forecast")[0])
    assert {backtest.method for backtest in result.backtest} <= set(
        page.get_figure_texts("5 steps ahead")[0]
    )


@pytest.mark.parametrize("result", [None, [], "model.fsm", [1, 2]])
def test_make_report_rejects_unsupported_result(result):
    with pytest.raises(InputError, match="Cannot make a report"):
        fs.make_report(result)


def test_report_save_rejects_directory(report, tmp_path):
    with pytest.raises(OutputError, match="is a directory"):
        report.save(tmp_path)


def test_browser_loads_all_figures_at_mobile_width(report):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 360, "height": 700}, offline=True)
        console_messages = []
        page.on("console", lambda message: console_messages.append(message.text))
        page.set_content(report.html)
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) > 6
        assert all(widths)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert not console_messages
