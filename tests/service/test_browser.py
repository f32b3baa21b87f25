import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import faultsift
from faultsift.datasets import save_recordings

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is absent")

TOKEN, LABEL = "a-secret-for-this-test", "<i>worn</i>"
TIMEOUT_MS = 120_000


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        expect.set_options(timeout=TIMEOUT_MS)
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def console_errors():
    """The page's errors and requests to other hosts, which must be none when the test ends."""
    errors = []
    yield errors
    assert errors == []


@pytest.fixture
def page(browser, console_errors, launch_server):
    """A new page. It depends on `launch_server`, so that it closes before the servers stop."""
    page = browser.new_page(viewport={"width": 1200, "height": 800})
    page.set_default_timeout(TIMEOUT_MS)

    def check_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:")):
            console_errors.append(request.url)

    page.on("console", lambda line: line.type == "error" and console_errors.append(line.text))
    page.on("pageerror", lambda error: console_errors.append(error))
    page.on("request", check_request)
    page.on("dialog", lambda dialog: dialog.accept())
    yield page
    page.close()


def click_and_navigate(page, text):
    with page.expect_navigation():
        page.locator("a:visible, button:visible").filter(has_text=text).first.click()


def choose_and_navigate(page, paths, button="Choose files"):
    with page.expect_navigation():
        page.get_by_label(button).set_input_files(paths)


def check_narrow_layout(page):
    page.set_viewport_size({"width": 360, "height": 700})
    expect(page.locator("html")).to_have_js_property("scrollWidth", 360)
    page.set_viewport_size({"width": 1200, "height": 800})


def click_spectrum(page, frequency_hz, modifiers=()):
    area = page.locator("[data-plot=envelope] .nsewdrag")
    low, high = page.locator("[data-plot=envelope] .plot").evaluate("x => x.layout.xaxis.range")
    x = area.bounding_box()["width"] * (frequency_hz - low) / (high - low)
    page.wait_for_timeout(500)  # Plotly takes an earlier click for a double click.
    area.hover(position={"x": x, "y": 20}, force=True)
    expect(page.locator("[data-plot=envelope] .hovertext")).to_contain_text("Hz, order")
    area.click(position={"x": x, "y": 20}, modifiers=modifiers, force=True)


def test_analysis_plots_fleet_pages_and_restart(page, launch_server, degrading_fleet, tmp_path):
    server, url = launch_server()
    samples = faultsift.read(max(degrading_fleet.parent.rglob("pump*.wav"))).channels[0]
    (tmp_path / "pump.csv").write_text("x\n" + "\n".join(map(str, samples.samples[:])))
    [expected] = [
        analysis for analysis in faultsift.analyze([degrading_fleet]) if analysis.unit == "pump-1"
    ][-1:]
    page.goto(url)
    page.get_by_label("Speed (rpm)").fill(f"{expected.speed.rpm:.1f}".replace(".", ","))
    page.get_by_label("Bearing").fill("6205")
    page.get_by_label("Choose files").set_input_files(tmp_path / "pump.csv")
    expect(page.locator("#missing")).to_contain_text("Rate (Hz): Not stated in pump.csv")
    page.get_by_label("Rate (Hz)").fill(f"{samples.rate_hz:g}")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.locator("#outcome")).to_contain_text("outer-race")
    expect(page.locator("[data-plot=waveform] .scatterlayer path").first).to_be_visible()
    fault_hz, shaft_hz = expected.findings[0].frequency_hz, expected.speed.rpm / 60
    click_spectrum(page, 2 * fault_hz)
    expect(page.locator(".cursor")).to_contain_text(f"harmonics of {2 * fault_hz // 10:.0f}")
    click_spectrum(page, 2 * fault_hz + shaft_hz, ["Shift"])
    expect(page.locator(".cursor")).to_contain_text("sidebands at")
    page.get_by_label("Frequency axis").select_option("order")
    expect(page.locator("[data-plot=envelope] .xtitle")).to_contain_text("Order")
    page.get_by_text("Kurtogram").click()
    expect(page.locator("[data-plot=kurtogram] .hm image")).to_be_visible()
    check_narrow_layout(page)

    page.goto(url)
    choose_and_navigate(page, degrading_fleet.parent, "Choose a directory")
    expect(page.locator(".item").first).to_contain_text("outer-race")
    click_and_navigate(page, "Fleet")
    expect(page.locator(".item a")).to_have_text(["pump-1", "motor-3"])
    check_narrow_layout(page)
    click_and_navigate(page, "pump-1")
    expect(page.locator("#trend-plots .scatterlayer .point")).to_have_count(14)
    expect(page.locator("#waterfall .hm image")).to_be_visible()
    page.get_by_label("Acknowledgement note").fill(LABEL)
    click_and_navigate(page, re.compile("^Acknowledge"))
    expect(page.locator("#alarms")).to_contain_text(LABEL)
    expect(page.locator("#waterfall .hm image")).to_be_visible()
    check_narrow_layout(page)

    page.goto("about:blank")
    server.kill()
    server.wait()
    page.goto(f"{launch_server()[1]}/fleet/unit?name=pump-1")
    expect(page.locator("#outcome h2")).to_have_text(re.compile("alarm.*acknowledged"))
    click_and_navigate(page, "Record a repair")
    expect(page.locator("#outcome .badge")).to_have_text("normal")
    click_and_navigate(page, re.compile("^History$"))
    expect(page.locator(".item")).to_have_count(29)
    click_and_navigate(page, "pump.csv")
    expect(page.locator("[data-plot=waveform] .scatterlayer path").first).to_be_visible()


def test_training_diagnosis_correction_and_retraining(
    page, launch_server, wav_contents, quick_recipe, make_tones, tmp_path
):
    (upload_directory := tmp_path / "rig").mkdir()
    shutil.copy(quick_recipe, upload_directory)
    for name, content in wav_contents.items():
        (upload_directory / name).write_bytes(content)
    new_manifest = save_recordings(make_tones(n_units=1, seed=9), tmp_path / "new.csv")
    _, url = launch_server("--token", TOKEN)
    page.goto(f"{url}/projects")
    page.get_by_label("Token").fill(TOKEN)
    click_and_navigate(page, "Sign in")
    choose_and_navigate(page, upload_directory, "Choose a directory")
    bulk = page.locator("#bulk")
    page.get_by_label("Select all shown").check()
    bulk.get_by_label("Label", exact=True).fill("healthy")
    bulk.get_by_label("Speed (rpm)").fill("1797,5")
    click_and_navigate(page, "Apply to selected")
    expect(page.locator(".row [name=rpm]").last).to_have_value("1797.5")
    page.get_by_label("Select all shown").check()
    bulk.get_by_label("Clear rpm").check()
    click_and_navigate(page, "Apply to selected")
    expect(page.locator(".row [name=rpm]").last).to_have_value("")
    for number, unit in enumerate(page.locator(".row [name=unit]").all()):
        unit.fill(f"pump {number}")
    page.get_by_label("Filter by name").fill("high")
    page.get_by_label("Select all shown").check()
    bulk.get_by_label("Label", exact=True).fill(LABEL)
    click_and_navigate(page, "Next: train")  # This saves the units and the bulk label.

    expect(page.get_by_label("Healthy label")).to_have_value("healthy")
    page.get_by_text("Other methods").click()
    page.get_by_label("quick.toml").check()
    click_and_navigate(page, "Start training")
    expect(page.frame_locator("iframe").locator("main")).to_contain_text("Training report")
    with page.expect_download() as download:
        page.get_by_text("Download model").click()
    model = faultsift.load(download.value.path())
    assert (model.healthy, model.evaluation.split) == ("healthy", "unit")

    click_and_navigate(page, "Next: diagnose")
    choose_and_navigate(page, sorted(new_manifest.with_suffix("").iterdir()))
    expect(page.locator(".item .outcome")).to_contain_text([f"fail {LABEL}", "pass healthy"])
    check_narrow_layout(page)
    click_and_navigate(page, "low-0-0.wav")
    page.locator("#correction").get_by_label("Label").fill(LABEL)
    click_and_navigate(page, "Save and add to training data")
    expect(page.locator("#stale")).to_contain_text("1 recording added")
    click_and_navigate(page, "Retrain")
    click_and_navigate(page, "Start training")
    expect(page.locator("#comparison")).to_contain_text("Of the 6 cases")
    expect(page.locator("#changed-cases")).to_contain_text("corrections/1/low-0-0.wav")
    expect(page.locator("#stale")).to_have_count(0)
    check_narrow_layout(page)
    click_and_navigate(page, "Go back to version 1")
    expect(page.locator("#versions tr", has_text="Version 1")).to_contain_text("in use")
    response = page.request.get(
        page.url.replace("/projects/", "/api/models/").removesuffix("/versions")
    )
    assert response.json()["model_id"] == model.model_id
    click_and_navigate(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()


def test_interrupted_upload_and_repeated_enter_create_no_extra_project(
    page, console_errors, launch_server, tone_files, projects_directory
):
    _, url = launch_server()
    page.goto(f"{url}/projects")
    page.route("**/uploads/*", lambda route: route.abort())
    page.get_by_label("Choose a directory").set_input_files(tone_files.parent)
    expect(page.get_by_role("alert")).to_contain_text(
        "interrupted, and none of its files was added"
    )
    assert ["ERR_FAILED" in error for error in console_errors] == [True]
    console_errors.clear()
    held_requests = []
    page.route("**/example", lambda route: held_requests.append(route))
    page.get_by_text("Try a simulated example").focus()
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator("#busy")).to_be_visible()
    page.wait_for_timeout(300)
    [request] = held_requests
    with page.expect_navigation():
        request.continue_()
    assert len(list(projects_directory.glob("*/project.json"))) == 1
