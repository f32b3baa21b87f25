import html
from dataclasses import replace

import numpy as np
import pytest

import faultsift
from faultsift.datasets import save_recordings
from faultsift.datasets.degradation import simulate_degrading_fleet
from faultsift.evaluation.result import Cases, compute_evaluation
from faultsift.service.projects.versions import compare_evaluations


@pytest.fixture
def client(create_client):
    return create_client()


def test_analysis_routes_match_library(client, degrading_fleet):
    path = max(degrading_fleet.parent.rglob("pump*.wav"))
    facts = {"rpm": 1480, "bearing": 6205, "physical_unit": "g", "machine_class": "group2-rigid"}
    [expected] = [analysis.to_dict() for analysis in faultsift.analyze([path], **facts)]
    [channel] = faultsift.read(path).channels
    samples, with_rate = np.asarray(channel.samples, "<f4"), facts | {"rate": channel.rate_hz}
    responses = [
        client.post("/api/analyze", files={"file": ("a.wav", path.read_bytes())}, data=facts),
        client.post("/api/analyze/samples", json=with_rate | {"samples": samples.tolist()}),
        client.post("/api/analyze/binary", params=with_rate, content=samples.tobytes()),
    ]
    assert expected["findings"]
    for response in responses:
        [analysis] = response.json()
        assert (analysis["status"], analysis["iso_zone"]) == (
            expected["status"],
            expected["iso_zone"],
        )
        assert analysis["speed"]["rpm"] == pytest.approx(expected["speed"]["rpm"], rel=1e-4)
        assert [finding["fault"] for finding in analysis["findings"]] == [
            finding["fault"] for finding in expected["findings"]
        ]
        assert client.get(f"/api/fleet/measurements/{analysis['measurement_id']}").is_success


def test_fleet_routes_raise_acknowledge_and_clear_an_alarm(
    client, degrading_fleet_files, projects_directory
):
    for expected in ("added", "duplicate"):
        outcomes = client.post("/api/fleet/measurements", files=degrading_fleet_files).json()
        assert [outcome["outcome"] for outcome in outcomes] == [expected] * 28
    statuses = client.get("/api/fleet/status").json()
    assert [(status["unit"], status["state"]) for status in statuses] == [
        ("pump-1", "alarm"),
        ("motor-3", "normal"),
    ]
    library_statuses = faultsift.get_fleet_status(projects_directory / "fleet.db")
    assert statuses == [status.to_dict() for status in library_statuses]
    assert len(client.get("/api/fleet/history?unit=pump-1").json()) == 14
    assert len(client.get("/api/fleet/trends?unit=pump-1").json()[0]["values"]) == 14
    client.post("/api/fleet/acknowledgements", json={"unit": "pump-1", "note": "<i>seen"})
    assert {alarm["note"] for alarm in client.get("/api/fleet/alarms?open_only=1").json()} == {
        "<i>seen"
    }
    assert "&lt;i&gt;seen" in client.get("/fleet/unit?name=pump-1").text
    client.post("/api/fleet/repairs", json={"unit": "pump-1"})
    client.post("/api/fleet/limits", json={"unit": "motor-3", "indicator": "rms", "alarm": 1e-6})
    assert {alarm["unit"] for alarm in client.get("/api/fleet/alarms?open_only=1").json()} == {
        "motor-3"
    }


def test_unit_facts_are_set_kept_and_removed(client):
    client.post("/api/fleet/units", json={"unit": "a/b?", "bearing": 6205, "rpm": 900})
    client.post("/api/fleet/units", json={"unit": "a/b?", "rpm": None})
    assert client.get("/api/fleet/units").json()[0]["facts"] == {"bearing": "6205"}
    assert 'href="/fleet/unit?name=a%2Fb%3F"' in client.get("/fleet").text
    assert 'value="6205"' in client.get("/fleet/unit?name=a%2Fb%3F").text


@pytest.mark.parametrize(
    ("path", "expected_text"),
    [
        ("/api/fleet/history?unit=absent", "absent"),
        ("/api/fleet/measurements/7", "7"),
        (f"/api/fleet/measurements/{2**70}", "measurement_id"),
        ("/api/fleet/measurements?start=soon", "soon"),
        ("/results/absent", "no such results"),
    ],
)
def test_invalid_fleet_request_names_its_cause(client, path, expected_text):
    response = client.get(path)
    assert response.is_client_error
    assert expected_text in response.json()["detail"]


def test_remaining_life_model_must_be_one(client, tone_model, projects_directory):
    response = client.post("/fleet/rul-model", files={"file": ("m.fsm", tone_model.read_bytes())})
    assert response.status_code == 422
    assert str(projects_directory) not in html.unescape(response.text)
    assert not (projects_directory / "rul.fsm").exists()


@pytest.mark.parametrize(("group_count", "is_clear"), [(12, True), (2, False)])
def test_version_comparison_counts_each_held_out_group_once(group_count, is_clear):
    def evaluate(predicted):
        cases = Cases(
            name=[f"{index}.wav" for index in range(12)],
            unit=[None] * 12,
            group=[index % group_count for index in range(12)],
            truth=["a", "b"] * 6,
            predicted=predicted * 6,
            status=["ok"] * 12,
            probability=[0.9] * 12,
        )
        return compute_evaluation(cases, ["a", "b"], "unit")

    comparison = compare_evaluations(evaluate(["a", "b"]), evaluate(["b", "a"]))
    assert (comparison.direction, len(comparison.worsened)) == ("worse", 12)
    assert comparison.is_clear == is_clear


def test_uploaded_model_gives_remaining_life_in_pages_and_api(
    client, degrading_fleet_files, tmp_path
):
    histories = [
        replace(recording, unit=f"pump {seed}")
        for seed in range(4)
        for recording in simulate_degrading_fleet(measurement_count=6 + seed, seed=seed)
        if recording.unit == "pump-1"
    ]
    faultsift.train_rul(save_recordings(histories, tmp_path / "runs.csv"), out=tmp_path / "rul.fsm")
    client.post("/api/fleet/measurements", files=degrading_fleet_files)
    client.post("/fleet/rul-model", files={"file": ("m.fsm", (tmp_path / "rul.fsm").read_bytes())})
    estimate = client.get("/api/fleet/status").json()[0]["rul"]
    assert 0 <= estimate["lower"] <= estimate["rul"] <= estimate["upper"]
    for path in ("/fleet", "/fleet/unit?name=pump-1"):
        assert "Remaining life:" in client.get(path).text
    client.post("/fleet/rul-model/delete")
    assert "Remaining life:" not in client.get("/fleet").text


def test_simulated_examples_give_a_finding_and_a_removable_fleet(client):
    assert "<b>inner-race</b>" in client.get(client.post("/analyze/example").json()["next"]).text
    client.post("/fleet/example")
    client.post("/fleet/unit/delete", json={"unit": "simulated motor-3"})
    units = [status["unit"] for status in client.get("/api/fleet/status").json()]
    assert (len(units), all(unit.startswith("simulated") for unit in units)) == (4, True)
