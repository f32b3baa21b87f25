import csv
import html
import io
import re
import shutil

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

import faultsift
from faultsift.datasets import simulate_fleet
from faultsift.service import limits
from faultsift.service.fields import format_typed_number, parse_typed_number
from faultsift.service.messages import translate_for_app


@pytest.fixture
def client(create_client, tone_model):
    return create_client(tone_model)


def submit_files(client, files, path="/models/default/diagnose", **fields):
    response = client.post(path, files=[("file", item) for item in files.items()], data=fields)
    assert response.status_code == 200, response.text
    return response.json()["next"]


def get_page(client, url):
    response = client.get(url)
    assert response.status_code == 200, response.text
    return html.unescape(response.text)


def list_file_names(client, url):
    return re.findall(r'<a class="main" href="[^"]+"><b>(.*?)</b>', get_page(client, url))


@given(st.floats(1e-3, 1e7).map(lambda value: round(value, 3)))
def test_displayed_number_is_read_back_unchanged(value):
    assert parse_typed_number(format_typed_number(value)) == pytest.approx(value)


def test_app_messages_name_fields_instead_of_options_and_parameters():
    text = "a--b.wav needs machine_class. Give --hold-out load. Or use --set a=1. See rpm_log.csv."
    expected = "a--b.wav needs “Machine class”. Give “Test on unseen” load. See rpm_log.csv."
    assert translate_for_app(text) == expected


def test_verdicts_survive_restart_and_are_listed_by_unit_and_date(
    client, create_client, tone_model, wav_contents
):
    content = wav_contents["low-0-0.wav"]
    urls = [
        submit_files(
            client, {f"={day}.wav": content}, unit=f"pump {day % 2}", time=f"2026-03-{day} 09:00"
        )
        for day in range(10, 22)
    ]
    client = create_client(tone_model)
    assert "<b>low</b>" in get_page(client, urls[0])
    assert client.get(f"{urls[0]}/plots").json()["waveform"]["dx"] == 1 / 2000
    assert "\n'=10.wav,,ok,low," in client.get(f"{urls[0][:-2]}/table.csv").text
    url = "/history?unit=pump+1&start=2026-03-13&end=2026-03-17"
    assert list_file_names(client, url) == ["=17.wav", "=15.wav", "=13.wav"]
    assert client.get("/measurements/1").url.path == urls[0]
    assert re.search("problem.*soon", get_page(client, "/history?start=soon"))


def test_oldest_files_expire_but_their_results_remain(client, wav_contents, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RETAINED_BYTES", 1)
    old, new = (submit_files(client, {name: wav_contents[name]}) for name in list(wav_contents)[:2])
    assert "<b>high</b>" in get_page(client, old)
    assert [client.get(f"{url}/plots").status_code for url in (old, new)] == [404, 200]


def test_batch_has_counts_filter_and_worst_first_order(client, wav_contents):
    noise = io.BytesIO()
    soundfile.write(noise, np.random.default_rng(0).normal(0, 0.1, 4000), 2000, format="WAV")
    files = {"a.wav": wav_contents["low-0-0.wav"], "b.wav": b"junk", "c.wav": noise.getvalue()}
    url = submit_files(client, files)
    assert re.findall(r"<b>(\d)</b>(\w+)</a>", get_page(client, url))[::3] == [
        ("3", "all"),
        ("1", "ok"),
    ]
    assert list_file_names(client, url) == ["c.wav", "b.wav", "a.wav"]
    assert list_file_names(client, f"{url}?sort=input") == ["a.wav", "b.wav", "c.wav"]
    assert list_file_names(client, f"{url}?outcome=ok") == ["a.wav"]
    assert list_file_names(client, f"{url}?search=B.W") == ["b.wav"]


def test_manifest_unit_and_missing_file_are_in_page_and_downloads(client, wav_contents):
    manifest = "file,unit\na.wav,pump 1\nabsent.wav,pump 2\n"
    url = submit_files(client, {"m.csv": manifest, "a.wav": wav_contents["low-0-0.wav"]})
    rows = csv.DictReader(client.get(f"{url}/table.csv").text.splitlines())
    expected = [("a.wav", "pump 1", "ok"), ("absent.wav", "pump 2", "refused")]
    assert [(row["file"], row["unit"], row["status"]) for row in rows] == expected
    for page in (get_page(client, url), get_page(client, f"{url}/report.html")):
        assert all(text in page for text in ("pump 1", "pump 2", "absent.wav"))


def test_all_missing_facts_are_requested_at_once(create_client, tmp_path):
    fleet = simulate_fleet(units_per_class=2, recordings_per_unit=1, seconds=2)
    recipe = faultsift.Recipe(
        name="orders",
        windows={"seconds": 1},
        features=[{"kind": "fault-orders"}],
        model={"kind": "lda"},
        validation={"folds": 2, "inner_folds": 2},
    )
    faultsift.train(fleet, recipe, out=tmp_path / "orders.fsm")
    client, recording = create_client(tmp_path / "orders.fsm"), fleet[-1]
    samples = np.asarray(recording.channels[0].samples)
    savemat(content := io.BytesIO(), {"X1_DE_time": samples, "X1_FE_time": samples[::-1]})
    files = {"file": ("1.mat", content.getvalue())}
    response = client.post("/models/default/diagnose", files=files).json()
    assert {"rate", "channel", "rpm"} <= response["missing"]["fields"].keys()
    assert response["missing"]["channels"] == ["X1_DE_time", "X1_FE_time"]
    fields = {"rate": "12000", "rpm": f"{recording.rpm:.1f}".replace(".", ","), "channel": "*DE*"}
    fields |= {"bearing": str(recording.orders), "upload": response["upload"]}
    url = submit_files(client, {}, **fields)
    assert recording.label in get_page(client, url)
    form_page = get_page(client, f"/models/default/diagnose?like={url.split('/')[2]}")
    assert f'value="{fields["rpm"]}"' in form_page


def test_repeating_an_analysis_replaces_its_history_and_deleting_removes_it(client):
    content = client.get("/docs/examples/pump.wav").content
    url = submit_files(client, {"a.wav": content}, "/analyze", unit="wrong", rpm="1480")
    assert "<b>outer-race</b>" not in (page := get_page(client, url))
    assert not re.search(r"\s--[a-z]|\bNone\b|[a-z]_[a-z]", re.sub("<[^>]*>", " ", page))
    fields = {"unit": "right", "rpm": "1480", "bearing": "6205", "time": ""}
    assert client.post(f"{url[:-2]}/repeat", json=fields).json() == {"next": url}
    assert "<b>outer-race</b>" in get_page(client, url)
    report = get_page(client, f"{url[:-2]}/report.html")
    assert "outer-race" in report
    assert "Envelope spectrum of" in report
    assert " --physical-unit" not in report
    assert "a.wav,right," in client.get(f"{url[:-2]}/table.csv").text
    [entry] = client.get("/api/fleet/measurements").json()
    assert (entry["unit"], entry["findings"][0]["fault"]) == ("right", "outer-race")
    later_url = submit_files(
        client, {"b.wav": content}, "/analyze", unit="right", time="2099-01-01"
    )
    assert "<b>outer-race</b>" in get_page(client, later_url)  # The unit remembers its bearing.
    client.post(f"{url[:-2]}/delete")
    assert client.get(url).status_code == 404
    assert list_file_names(client, "/history") == ["b.wav"]


def test_deleting_a_repeated_upload_keeps_the_earlier_measurement(client):
    files = {"a.wav": client.get("/docs/examples/pump.wav").content}
    fields = {"unit": "pump", "time": "2026-03-14", "rpm": "1480"}
    submit_files(client, files, "/analyze", **fields)
    url = submit_files(client, files, "/analyze", bearing="6205", **fields)
    client.post(f"{url[:-2]}/delete")
    [entry] = client.get("/api/fleet/measurements").json()
    assert entry["findings"][0]["fault"] == "outer-race"


def test_correction_adds_recording_once_and_relabels_it_later(
    create_client, projects_directory, stored_projects, wav_contents
):
    shutil.copytree(stored_projects, projects_directory, dirs_exist_ok=True)
    client, project_id = create_client(), "f6c31e513048"
    project = client.app.state.app_state.projects.get(project_id)
    previous = project.record.resolve_recordings()
    files = {"new.wav": wav_contents["low-1-0.wav"]}
    url = submit_files(client, files, f"/models/{project_id}/diagnose", unit="pump 9")
    for typed_label, expected_label in (("HIGH", "high"), ("bent", "bent")):
        client.post(f"{url}/correction", json={"label": typed_label, "train": "true"})
        *unchanged, added = project.record.resolve_recordings().values()
        assert unchanged == list(previous.values())
        assert (added.label, added.unit) == (expected_label, "pump 9")
    assert "recorded as <b>bent</b>" in get_page(client, url)
    assert list_file_names(client, "/history?corrected=true") == ["new.wav"]
