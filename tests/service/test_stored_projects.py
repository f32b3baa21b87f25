"""Project directories written by the first release open with all their content.

``v1/projects`` holds simulated data and was written by that release. Never regenerate it.
"""

import html
import json
import shutil
from pathlib import Path

import pytest

FIXTURES = Path(__file__).with_name("v1")
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())


@pytest.fixture
def client(create_client, projects_directory):
    shutil.copytree(FIXTURES / "projects", projects_directory, dirs_exist_ok=True)
    return create_client()


def get_page(client, path):
    response = client.get(path)
    assert response.status_code == 200, response.text
    return html.unescape(response.text)


def test_home_page_lists_stored_projects(client):
    page = get_page(client, "/")
    for project in EXPECTED.values():
        assert project["name"] in page
        assert f"/{project['id']}" in page


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("recordings", ["extra.wav", '"high-4"', '"pump-7"', '"low-2"', '"1480', '"6205"']),
        ("table", ["readings.csv", "selected>state<", "selected>machine<"]),
        ("manifest", ["a.wav", '"low"', "list.csv"]),
    ],
)
def test_data_page_shows_stored_metadata(client, kind, values):
    page = get_page(client, f"/projects/{EXPECTED[kind]['id']}")
    assert [value for value in values if value not in page] == []


@pytest.mark.parametrize("kind", list(EXPECTED))
def test_saving_a_stored_project_preserves_its_settings(client, projects_directory, kind):
    project_id = EXPECTED[kind]["id"]
    path = projects_directory / project_id / "project.json"
    stored = json.loads(path.read_text())["choices"]
    assert client.post(f"/projects/{project_id}/settings", json={}).status_code == 200
    saved = json.loads(path.read_text())["choices"]
    assert {key: saved[key] for key in stored} == stored


@pytest.mark.parametrize("kind", ["recordings", "table"])
def test_stored_model_and_report_are_served(client, projects_directory, kind):
    project = EXPECTED[kind]
    directory = projects_directory / project["id"]
    content = (directory / project["input"]).read_bytes()
    files = {"file": (Path(project["input"]).name, content)}
    verdicts = client.post(f"/api/diagnose?model={project['id']}", files=files).json()
    for index, expected in enumerate(project["verdicts"]):
        assert verdicts[index]["label"] == expected["label"]
        assert verdicts[index]["probabilities"] == pytest.approx(
            expected["probabilities"], abs=1e-3
        )
    for name in ("model.fsm", "report.html"):
        stored = (directory / "model-000000001" / name).read_bytes()
        assert client.get(f"/models/{project['id']}/{name}").content == stored


@pytest.mark.parametrize(
    ("kind", "expected_text"), [("recordings", "1 channel at 2000 Hz"), ("table", "flow, noise")]
)
def test_diagnose_page_describes_inputs_of_stored_model(client, kind, expected_text):
    assert expected_text in get_page(client, f"/models/{EXPECTED[kind]['id']}/diagnose")


def test_migrated_facts_survive_a_restart_and_later_uploads(
    client, create_client, projects_directory
):
    project_id = EXPECTED["recordings"]["id"]

    def get_facts(client):
        recordings = client.app.state.app_state.projects.get(project_id).record.resolve_recordings()
        return {key: (facts.label, facts.unit) for key, facts in recordings.items()}

    expected = {
        f"{label}/{label}-{number}/run.wav|1": (label, f"{label}-{number}")
        for label in ("high", "low")
        for number in (1, 2, 3)
    }
    expected |= {"extra.wav|1": ("high", "high-4"), "low/low-1/run.wav|1": ("low", "pump-7")}
    assert get_facts(client) == expected
    assert "out of date" not in get_page(client, f"/models/{project_id}")
    client.post(f"/projects/{project_id}/files", files={"file": ("day2/low/low-9/a.wav", b"x")})
    assert get_facts(create_client()) == expected | {"day2/low/low-9/a.wav|1": ("low", "low-9")}
    original = (FIXTURES / "projects" / project_id / "project.json").read_bytes()
    assert (projects_directory / project_id / "project.v1.json").read_bytes() == original
