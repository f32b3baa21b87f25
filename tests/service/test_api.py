import html
import io
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import httpx2
import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import faultsift
from faultsift.data import Channel, Recording
from faultsift.service import limits


@pytest.fixture
def client(create_client, tone_model):
    return create_client(tone_model)


@pytest.fixture(scope="module")
def samples(wav_contents):
    return soundfile.read(io.BytesIO(wav_contents["high-0-0.wav"]))[0]


@pytest.fixture(scope="module")
def table_file(tmp_path_factory):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(np.repeat([0, 9], 20)), "b": rng.normal(size=40)})
    frame["label"] = np.repeat(["good", "worn"], 20)
    path = tmp_path_factory.mktemp("table") / "table.fsm"
    faultsift.train(frame, "classic", changes={"model.budget": 16}, out=path)
    return path


def test_diagnose_endpoints_match_library_verdict(client, tone_model, wav_contents, samples):
    expected = faultsift.load(tone_model).diagnose(Recording((Channel("x", samples, 2000),)))
    text = "x\n" + "\n".join(map(str, samples))
    responses = [
        client.post("/api/diagnose", files={"file": ("a.wav", wav_contents["high-0-0.wav"])}),
        client.post("/api/diagnose", files={"file": ("a.csv", text)}, data={"rate": 2000}),
        client.post("/api/diagnose/binary?rate=2000", content=samples.astype("<f4").tobytes()),
        *(
            client.post("/api/diagnose/samples", json={"rate": 2000, "samples": form})
            for form in (list(samples), [list(samples)], {"x": list(samples)})
        ),
    ]
    for response in responses:
        [verdict] = response.json()
        assert (verdict["status"], verdict["label"]) == (expected.status, "high")
        assert verdict["probabilities"] == pytest.approx(expected.probabilities)


def test_binary_channels_are_interleaved(create_client, make_tones, quick_recipe, tmp_path):
    first, second = make_tones(), make_tones(pitches=(700, 100))
    pairs = [
        Recording((*a.channels, Channel("y", b.channels[0].samples, 2000)), a.name, a.label, a.unit)
        for a, b in zip(first, second, strict=True)
    ]
    faultsift.train(pairs, quick_recipe, out=tmp_path / "two.fsm")
    client = create_client(tmp_path / "two.fsm")
    frames = np.column_stack([item.samples for item in pairs[0].channels])
    for body, label in ((frames, "low"), (frames[:, ::-1], "high")):
        response = client.post("/api/diagnose/binary?rate=2000&channels=2", content=body.tobytes())
        assert response.json()[0]["label"] == label


def test_diagnose_refuses_unreadable_file_and_deletes_uploads(
    client, wav_contents, projects_directory
):
    files = [("file", ("bad.wav", b"junk")), ("file", ("../../a.wav", wav_contents["low-0-0.wav"]))]
    bad, good = client.post("/api/diagnose", files=files).json()
    assert (good["file"], good["label"], bad["status"]) == ("a.wav", "low", "refused")
    assert bad["reason"].startswith("bad.wav cannot be read")
    assert not list(projects_directory.parent.rglob("*.wav"))


def test_diagnose_manifest_cannot_access_server_files(client, wav_contents, projects_directory):
    def post_manifest():
        names = (projects_directory.parent / "private.wav", "../../../private.wav")
        manifest_text = "file,label\n" + "".join(f"{name},x\n" for name in names)
        manifest, other = (
            ("file", ("list.csv", manifest_text)),
            ("file", ("a.wav", wav_contents["low-0-0.wav"])),
        )
        return [
            client.post("/api/diagnose?keep=false", files=files).json()
            for files in ([manifest], [manifest, other])
        ]

    absent = post_manifest()
    (projects_directory.parent / "private.wav").write_bytes(wav_contents["high-0-0.wav"])
    assert post_manifest() == absent
    assert "recordings themselves" in absent[0]["detail"]
    assert [item["file"] for item in absent[1]] == ["a.wav"]


@pytest.mark.parametrize(
    ("path", "request_options", "expected_text"),
    [
        ("", {}, "required"),
        ("", {"data": {"file": "/data/a.wav"}}, "file"),
        ("", {"files": {"file": ("a.wav", b"")}}, "a.wav is empty"),
        ("", {"files": {"file": ("a.csv", "x\n1\n2\n3\n")}}, "'rate'"),
        ("", {"files": {"file": ("a.wav", b"x")}, "data": {"rpm": "nan"}}, "rpm"),
        ("", {"files": {"file": ("a.wav", b"x")}, "data": {"speed": "9"}}, "speed"),
        ("", {"files": {"file": ("x" * 300, b"x")}}, "too long"),
        (
            "",
            {"files": [("file", ("a", b"x")), ("file", ("a/b", b"x"))]},
            "a directory has its name",
        ),
        ("", {"files": [("file", ("a", b"x")), ("file", ("a", b"x"))]}, "same name"),
        ("", {"content": b"x", "headers": {"content-type": "multipart/form-data"}}, "boundary"),
        ("?rpm=900", {"files": {"file": ("a.wav", b"x")}}, "rpm"),
        ("?model=../x.fsm", {"files": {"file": ("a.wav", b"x")}}, "no such model"),
        ("/samples", {"content": b"[" * 9999}, "Invalid JSON"),
        ("/samples", {"json": {"samples": [1, 2]}}, "rate"),
        ("/samples", {"json": {"samples": [1, "2"], "rate": 9}}, "samples.1"),
        ("/samples", {"json": {"samples": [1, 2], "rate": -9}}, "above 0"),
        ("/samples", {"json": {"samples": [1, 2], "rate": [9, 9]}}, "one for each"),
        ("/samples", {"json": {"samples": [1, 2], "rate": 9, "bearing": "x"}}, "earing"),
        ("/binary?rate=9", {"content": b"12345"}, "4-byte"),
        ("/rows", {"json": {"rows": [[1]]}}, "diagnoses recordings"),
    ],
)
def test_malformed_request_error_omits_server_paths(
    client, projects_directory, path, request_options, expected_text
):
    response = client.post(f"/api/diagnose{path}", **request_options)
    assert response.is_client_error
    assert expected_text in response.json()["detail"]
    assert str(projects_directory) not in response.text


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(suppress_health_check=list(HealthCheck))
@example(gain=1e77, rate=2000, rpm=None, length=300)
@given(
    gain=st.floats() | st.just(1.0),
    rate=st.floats() | st.just(2000),
    rpm=st.none() | st.floats(),
    length=st.sampled_from([0, 1, 300, 4000]),
)
def test_diagnose_samples_returns_verdict_or_422(client, samples, gain, rate, rpm, length):
    body = {"samples": [gain * item for item in samples[:length].tolist()], "rate": rate}
    response = client.post("/api/diagnose/samples", content=json.dumps(body | {"rpm": rpm}))
    assert response.status_code == 422 or response.json()[0]["status"] in (
        "ok",
        "unknown",
        "refused",
    )


def test_diagnose_rows_accepts_objects_lists_and_files(create_client, table_file, monkeypatch):
    client, table = create_client(table_file), {"file": ("t.csv", "a,b\n0,0.5\n9,0.5\n")}
    responses = [
        client.post("/api/diagnose/rows", json={"rows": [{"b": 0, "a": 0}, {"a": 9, "b": 0.5}]}),
        client.post("/api/diagnose/rows", json={"rows": [[0, 0.5], [9, 0.5]]}),
        client.post("/api/diagnose", files=table),
    ]
    for response in responses:
        assert [(verdict["row"], verdict["label"]) for verdict in response.json()] == [
            (1, "good"),
            (2, "worn"),
        ]
    assert responses[2].json()[0]["file"] == "t.csv"
    batch_url = client.post("/models/default/diagnose", files=table).json()["next"]
    assert "<b>worn</b>" in client.get(batch_url).text
    assert "<b>worn</b>" in client.get(f"{batch_url}/1").text
    for _ in range(2):  # Equal requests within a second are separate measurements.
        client.post("/api/diagnose/rows", json={"rows": [[0, 0.5]], "unit": "pump"})
    assert len(client.get("/api/fleet/history?unit=pump").json()) == 2
    for rows in ([{"a": 1}], [{}], [[]], [[1], {"a": 1}], [[1, 2], [1]], [{"a": True}], []):
        assert client.post("/api/diagnose/rows", json={"rows": rows}).status_code == 422
    assert client.post("/api/diagnose/binary?rate=9", content=b"1234").status_code == 422
    monkeypatch.setattr(limits, "MAX_ROWS", 1)
    assert client.post("/api/diagnose", files=table).status_code == 413


def test_get_endpoints_return_health_models_and_docs(client, tone_model):
    assert client.get("/api/health").json() == {"status": "ok", "version": faultsift.__version__}
    assert client.get("/api/models").json() == [{"id": "default", "name": "tones"}]
    details = client.get("/api/models/default").json()
    assert details["evaluation"]["split"] == "unit"
    assert sorted(details["classes"]) == ["high", "low"]
    assert client.get("/models/default/model.fsm").content == tone_model.read_bytes()
    assert "Training report" in client.get("/models/default/report.html").text
    page, paths = client.get("/docs").text, client.get("/openapi.json").json()["paths"]
    assert all(path.startswith("/api/") for path in paths)
    assert all(path in page for path in paths)
    assert '="http' not in page


def test_openapi_schema_has_the_fields_of_a_verdict(client, wav_contents):
    document = client.get("/openapi.json").json()
    [verdict] = client.post(
        "/api/diagnose", files={"file": ("a.wav", wav_contents["high-0-0.wav"])}
    ).json()
    assert document["components"]["schemas"]["Verdict"]["properties"].keys() == verdict.keys()
    for suffix in ("", "/samples", "/binary", "/rows"):
        response = document["paths"][f"/api/diagnose{suffix}"]["post"]["responses"]["200"]
        assert response["content"]["application/json"]["schema"]["items"]["$ref"].endswith(
            "/Verdict"
        )


def test_history_has_the_channels_that_the_model_does_not_read(
    create_client, make_tones, quick_recipe, tmp_path
):
    recordings = [replace(recording, rpm=1500) for recording in make_tones()]
    faultsift.train(recordings, quick_recipe, out=tmp_path / "model.fsm")
    client, [channel] = create_client(tmp_path / "model.fsm"), recordings[0].channels
    samples = dict.fromkeys([channel.name, "other"], channel.samples.tolist())
    body = {"samples": samples, "rate": channel.rate_hz, "rpm": 1500, "unit": "pump"}
    [verdict] = client.post("/api/diagnose/samples", json=body).json()
    assert verdict["label"] == recordings[0].label
    [entry] = client.get("/api/fleet/history?unit=pump").json()
    assert entry["indicators"].keys() == samples.keys()


def test_diagnosis_is_kept_unless_the_client_opts_out(client, wav_contents):
    request = {"files": {"file": ("a.wav", wav_contents["low-0-0.wav"])}}
    request["data"] = {"unit": "pump 1", "time": "2026-03-14 09:30"}
    [dropped] = client.post("/api/diagnose?keep=false", **request).json()
    assert dropped["measurement_id"] is None
    assert client.get("/api/fleet/measurements").json() == []
    [kept] = client.post("/api/diagnose", **request).json()
    [entry] = client.get("/api/fleet/measurements?unit=PUMP 1&end=2026-03-14").json()
    assert (entry["id"], entry["time"]) == (kept["measurement_id"], "2026-03-14T09:30:00")
    assert entry["verdicts"][0]["label"] == kept["label"] == "low"
    assert "<b>low</b>" in client.get(f"/measurements/{entry['id']}").text


def test_rows_continue_a_log_across_requests_and_restarts(create_client, tmp_path):
    rng = np.random.default_rng(0)
    healthy = pd.DataFrame(rng.normal(size=(600, 2)), columns=["flow", "heat"])
    healthy.insert(0, "time", pd.date_range("2026-01-01", periods=600, freq="s").astype(str))
    model = faultsift.train(healthy[:560], "healthy-only", out=tmp_path / "log.fsm")
    log = healthy[560:].assign(heat=lambda frame: frame["heat"] + 2)
    expected = [verdict.novelty for verdict in model.diagnose(log)]

    def send_rows(client, rows, stream="rig"):
        body = {"rows": rows.to_dict("records")}
        verdicts = client.post(f"/api/diagnose/rows?stream={stream}", json=body).json()
        return [verdict["novelty"] for verdict in verdicts]

    client = create_client(tmp_path / "log.fsm")
    scores = send_rows(client, log[:30])
    client = create_client(tmp_path / "log.fsm")
    assert send_rows(client, log[30:], "other") != pytest.approx(expected[30:])
    for index in range(30, 40):
        scores += send_rows(client, log[index : index + 1])
    assert scores == pytest.approx(expected)


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is absent")
def test_api_page_examples_run_as_printed(
    launch_server, projects_directory, stored_projects, tmp_path
):
    shutil.copytree(stored_projects, projects_directory, dirs_exist_ok=True)
    token = "a-secret-for-this-test"
    _, url = launch_server("--token", token)
    headers = {"authorization": f"Bearer {token}"}
    page = httpx2.get(f"{url}/docs", headers=headers, trust_env=False, timeout=None).text
    blocks = re.findall('<pre class="example">(.*?)</pre>', page, re.DOTALL)
    commands = html.unescape("\n".join(blocks)).replace("\n\n", "\n").splitlines()
    assert sum("/api/diagnose" in command for command in commands) == 4
    environment = {"PATH": os.environ["PATH"], "FAULTSIFT_TOKEN": token}
    for command in commands:
        run = subprocess.run(
            f"{command} --silent --fail-with-body",
            shell=True,
            check=False,
            cwd=tmp_path,
            env=environment,
            capture_output=True,
        )
        assert run.returncode == 0, (command, run.stdout)
        if "/api/analyze" in command:
            assert json.loads(run.stdout)[0]["findings"][0]["fault"] == "outer-race"
