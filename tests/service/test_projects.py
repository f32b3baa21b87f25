import errno
import html
import io
import os
import time
import zipfile
from contextlib import suppress
from pathlib import Path, PureWindowsPath

import httpx2
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import faultsift
from faultsift.errors import OutputError
from faultsift.service import limits
from faultsift.service.projects.data import get_project_view
from faultsift.service.uploads import split_safe_path

MARKUP = '<img src=x onerror="alert(1)">'


def upload_files(client, files, project=None):
    project = project or client.post("/projects", json={"name": MARKUP}).json()["next"]
    upload_and_get_page(client, project, files)
    return project


def upload_and_get_page(client, project, files):
    response = client.post(f"{project}/files", files=[("file", item) for item in files.items()])
    assert response.status_code == 200, response.text
    return get_page(client, response.json()["next"])


def get_page(client, url):
    response = client.get(url)
    assert response.status_code == 200, response.text
    return html.unescape(response.text)


def make_archive(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, file_content in files.items():
            archive.writestr(name, file_content)
    return content.getvalue()


def train_project(client, project, **settings):
    response = client.post(f"{project}/train", json={"recipe": "quick.toml", **settings})
    assert response.status_code == 200, response.text
    wait_for_state(client, project, "done")


def get_view(client, project):
    return get_project_view(client.app.state.app_state.projects.get(project.split("/")[-1]))


def get_metadata(client, project, *names):
    sources = get_view(client, project).sources.values()
    return [
        tuple((vars(source.options) | vars(source))[name] for name in names) for source in sources
    ]


def wait_for_state(client, project, *states):
    while (state := client.get(f"{project}/progress").json()["state"]) not in states:
        assert state in ("waiting", "running")
        time.sleep(0.05)


@pytest.fixture
def wav_content(wav_contents):
    return wav_contents["low-0-0.wav"]


@pytest.fixture
def labelled_files(wav_contents):
    return {f"{name.split('-')[0]}/{name}": content for name, content in wav_contents.items()}


@given(st.text(st.sampled_from("./\\: a\0~C") | st.characters()))
def test_split_safe_path_prevents_traversal(name):
    for part in split_safe_path(name):
        assert part.strip(". ")
        assert Path(part).parts == PureWindowsPath(part).parts == (part,)
        assert not PureWindowsPath(part).anchor


def test_directories_give_labels_and_units_across_uploads(create_client, wav_content):
    client = create_client()
    project = upload_files(
        client,
        {"rig/ok/1/a.wav": wav_content, "rig/ok/2/a.wav": wav_content, "rig/.DS_Store": b"x"},
    )
    upload_files(
        client,
        {"rig/worn/3/a.wav": wav_content, "rig/photo.jpg": b"x", "loose.wav": wav_content},
        project,
    )
    expected = [("ok", "1"), ("ok", "2"), (None, None), ("worn", "3")]
    assert get_metadata(client, project, "label", "unit") == expected
    assert get_metadata(client, upload_files(client, {"ok/a.wav": wav_content}), "label") == [
        ("ok",)
    ]


def test_manifest_matches_only_uploaded_files(create_client, wav_content, projects_directory):
    client = create_client()
    (projects_directory / "private.wav").write_bytes(wav_content)
    rows = [
        "D:\\rig\\A.wav,ok,900",
        "worn/b.wav,worn,950",
        "ok/b.wav,ok,1",
        f"{projects_directory}/private.wav,ok,1",
    ]
    manifest_text = "\n".join(["file,label,rpm", *rows, "../../private.wav,ok,1", "# end"])
    project = upload_files(
        client,
        {
            "list.csv": manifest_text,
            "a.wav": wav_content,
            "x/worn/b.wav": wav_content,
            "c.wav": wav_content,
        },
    )
    expected = [("a.wav", "ok", 900), ("x/worn/b.wav", "worn", 950), ("c.wav", None, None)]
    assert get_metadata(client, project, "name", "label", "rpm") == expected
    view = get_view(client, project)
    assert "ok/b.wav" in view.warnings[0]
    assert "excluded: c.wav" in view.inspection.warnings[0]


def test_metadata_overrides_merge_clear_and_persist(create_client, wav_content):
    client = create_client()
    project = upload_files(
        client, {"ok/a.wav": wav_content, "ok/b.csv": "x\n1\n2\n4\n", "ok/c.wav": b"junk"}
    )
    page = html.unescape(client.get(project).text)
    assert "rate is not known. Give it with “Rate (Hz)”" in page
    assert " ok/c.wav cannot be read" in page
    for overrides in (
        {"ok/a.wav|1": {"label": MARKUP, "rpm": "900"}, "ok/b.csv|1": {"rate": 50, "label": None}},
        {"ok/a.wav|1": {"bearing": "6205"}},
    ):
        assert client.post(f"{project}/settings", json={"facts": overrides}).status_code == 200
    for invalid_overrides in ({"bearing": "x"}, {"rpm": -1}, {"channel": ";"}, {"path": "x"}):
        response = client.post(
            f"{project}/settings", json={"facts": {"ok/a.wav|1": invalid_overrides}}
        )
        assert "ok/a.wav" in response.json()["detail"]
    client.post(f"{project}/remove", json={"keys": ["ok/c.wav|1", "../project.json|1"]})
    client = create_client()
    expected = [(MARKUP, None, 900, "6205"), (None, 50, None, None)]
    assert get_metadata(client, project, "label", "rate_hz", "rpm", "bearing") == expected
    for path in ("/", project, f"{project}/train"):
        assert "<img src=x" not in (page := client.get(path).text)
        assert MARKUP in html.unescape(page)


def test_single_table_has_preview_and_selectable_label_column(create_client):
    client = create_client()
    project = upload_files(client, {"t.csv": "file;flow;kind\nx.wav;1,5;good\ny.wav;2,5;<b>\n"})
    client.post(f"{project}/settings", json={"label_column": "kind"})
    assert [summary.label for summary in get_view(client, project).inspection.classes] == [
        "<b>",
        "good",
    ]
    assert "<td>1.5</td>" in client.get(project).text


def test_project_quotas_and_deletion(create_client, wav_content, projects_directory, monkeypatch):
    client = create_client()
    project = upload_files(client, {"a.wav": wav_content})
    for name, value in (("MAX_PROJECT_BYTES", len(wav_content) + 9), ("MAX_PROJECT_FILES", 1)):
        with monkeypatch.context() as patch:
            patch.setattr(limits, name, value)
            assert (
                client.post(f"{project}/files", files={"file": ("b", wav_content)}).status_code
                == 413
            )
    monkeypatch.setattr(limits, "MAX_PROJECTS", 1)
    assert client.post("/projects", json={}).status_code == 409
    client.post(f"{project}/delete")
    assert client.get(project).status_code == 404
    assert not (projects_directory / project.split("/")[-1]).exists()


def test_training_rejects_recipe_path_on_server(create_client, labelled_files, quick_recipe):
    client = create_client()
    response = client.post(
        f"{upload_files(client, labelled_files)}/train", json={"recipe": str(quick_recipe)}
    )
    assert "“Method” must be one of" in response.json()["detail"]


def test_failed_training_shows_error_message(create_client, labelled_files):
    client = create_client()
    project = upload_files(
        client, {name: labelled_files[name] for name in labelled_files if "low" in name}
    )
    client.post(f"{project}/train", json={})
    wait_for_state(client, project, "failed")
    assert "“Method” healthy-only" in get_page(client, f"{project}/train")


def test_training_queue_is_bounded_and_cancel_kills_worker(
    create_client, labelled_files, monkeypatch
):
    client, existing_children = create_client(), set(psutil.Process().children())
    monkeypatch.setattr(limits, "MAX_TRAINING_JOBS", 2)
    first, second, third = (upload_files(client, labelled_files) for _ in range(3))
    order = (first, first, second, third)
    assert [client.post(f"{url}/train", json={}).status_code for url in order] == [
        200,
        409,
        200,
        429,
    ]
    wait_for_state(client, first, "running")
    assert client.post(f"{first}/delete").status_code == 409
    assert client.post(f"{first}/files", files={"file": ("b", b"x")}).status_code == 409
    client.post(f"{second}/cancel")
    [worker] = set(psutil.Process().children()) - existing_children
    client.post(f"{first}/cancel")
    assert not worker.is_running()
    for project in (first, second):
        assert client.get(f"{project}/progress").json()["state"] == "cancelled"
    assert client.get("/api/models").json() == []


def test_server_kill_during_training_preserves_files_and_model(
    launch_server, create_client, labelled_files, tone_model, projects_directory
):
    server, url = launch_server()
    with httpx2.Client(base_url=url, timeout=None, trust_env=False) as client:
        project = upload_files(client, labelled_files)
        model_directory = projects_directory / (key := project.split("/")[-1]) / "model-000000001"
        model_directory.mkdir()
        (model_directory / "model.fsm").write_bytes(tone_model.read_bytes())
        client.post(f"{project}/train", json={})
        while not (workers := psutil.Process(server.pid).children()):
            time.sleep(0.02)
    server.kill()
    with suppress(psutil.NoSuchProcess):
        while workers[0].status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.02)
    assert not list(projects_directory.glob("*/draft"))
    client = create_client()
    assert "stopped during training" in client.get(f"{project}/train").text
    assert len(get_view(client, project).sources) == len(labelled_files)
    files = {"file": ("a.wav", labelled_files["high/high-0-0.wav"])}
    assert client.post(f"/api/diagnose?model={key}", files=files).json()[0]["label"] == "high"
    disposition = client.get(f"/models/{key}/model.fsm").headers["content-disposition"]
    assert not set(disposition) & set('<>"')


def test_upload_replaces_table_with_same_name(create_client):
    client = create_client()
    project = upload_files(client, {"t.csv": "flow,label\n1.5,good\n"})
    upload_files(client, {"t.csv": "flow,label\n1.5,good\n2.5,worn\n"}, project)
    assert get_view(client, project).row_count == 2


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["day2/healthy/b.wav", "day2/worn/b.wav"], [("healthy", None), ("worn", None)]),
        (["day2/cracked/b.wav", "day2/loose/b.wav"], [("cracked", None), ("loose", None)]),
        (["cracked/b.wav"], [("cracked", None)]),
        (["worn/pump 5/b.wav"], [("worn", "pump 5")]),
        (["day2/worn/b.wav", "day3/worn/b.wav"], [("worn", None), ("worn", None)]),
    ],
)
def test_later_upload_and_removal_never_relabel_recordings(
    create_client, wav_content, names, expected
):
    client, first = create_client(), [("healthy", None), ("worn", None)]
    project = upload_files(
        client, dict.fromkeys(["day1/healthy/a.wav", "day1/worn/a.wav"], wav_content)
    )
    upload_files(client, dict.fromkeys(names, wav_content), project)
    assert get_metadata(client, project, "label", "unit") == first + expected
    client.post(f"{project}/remove", json={"keys": ["day1/healthy/a.wav|1"]})
    assert get_metadata(create_client(), project, "label", "unit") == first[1:] + expected


@pytest.mark.parametrize("label", ["healthy", "worn"])
def test_directory_is_read_as_on_the_command_line(create_client, wav_content, tmp_path, label):
    files = {f"pumps/{label}/pump {number}/a.wav": wav_content for number in range(1, 5)}
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(wav_content)
    client = create_client()
    [summary] = get_view(client, upload_files(client, files)).inspection.classes
    assert [summary] == faultsift.inspect(tmp_path / "pumps").classes
    assert (summary.label, len(summary.units)) == (label, 4)


def test_upload_in_batches_takes_effect_as_a_whole(create_client, wav_content):
    client = create_client()
    upload = client.post("/uploads").json()["upload"]
    for name in ("a/pump 1/x.wav", "b/pump 2/x.wav"):
        client.post(f"/uploads/{upload}", files={"file": (name, wav_content)})
    assert client.app.state.app_state.projects.list_projects() == []
    blank, first, second = (
        client.post("/projects/import", data={"upload": upload, "name": name})
        for name in (" ", "Rig", "Rig")
    )
    assert blank.json() == {"detail": "“Name” must not be blank."}
    assert second.status_code == 404
    project = first.json()["next"].partition("?")[0]
    assert len(client.app.state.app_state.projects.list_projects()) == 1
    assert get_metadata(client, project, "label", "unit") == [("a", "pump 1"), ("b", "pump 2")]
    assert client.post(f"{project}/settings", json={"name": "  "}).status_code == 422


def test_manifest_changes_only_what_it_states_and_is_removable(create_client, wav_content):
    client = create_client()
    project = upload_files(client, dict.fromkeys(["ok/a.wav", "worn/b.wav"], wav_content))
    upload_files(client, {"speeds.csv": "file,rpm\na.wav,900\nb.wav,950\n"}, project)
    expected = [("ok", 900), ("worn", 950)]
    assert get_metadata(client, project, "label", "rpm") == expected
    page = upload_and_get_page(client, project, {"wrong.csv": "file,label\na.wav,bent\n"})
    assert "changed the label of ok/a.wav" in page
    assert get_metadata(client, project, "label", "rpm") == [("bent", 900), ("worn", 950)]
    client.post(f"{project}/remove", json={"name": "wrong.csv"})
    upload_files(client, {"day2/ok/a.wav": wav_content}, project)  # Makes a.wav ambiguous.
    assert get_metadata(client, project, "label", "rpm") == [*expected, ("ok", None)]


def test_manifest_with_same_name_keeps_labels_of_earlier_recordings(create_client, wav_content):
    client = create_client()
    project = upload_files(client, {"list.csv": "file,label\na.wav,ok\n"})
    upload_files(client, {"a.wav": wav_content}, project)
    upload_files(client, {"list.csv": "file,label\nb.wav,worn\n", "b.wav": wav_content}, project)
    assert get_metadata(client, project, "name", "label") == [("a.wav", "ok"), ("b.wav", "worn")]


def test_directory_of_a_manifest_is_no_label(create_client, wav_content):
    client = create_client()
    files = dict.fromkeys(["rig/a.wav", "rig/unlisted.wav"], wav_content)
    project = upload_files(client, files | {"rig/list.csv": "file,label\na.wav,worn\n"})
    assert get_metadata(client, project, "label") == [("worn",), (None,)]


def test_manifest_is_read_again_with_another_encoding(create_client, wav_content):
    client = create_client()
    manifest = "file,label\na.wav,Außenring\n".encode("cp1252")
    project = upload_files(client, {"list.csv": manifest, "a.wav": wav_content})
    client.post(f"{project}/settings", json={"encoding": "cp1252"})
    assert get_metadata(client, project, "name", "label") == [("a.wav", "Außenring")]


def test_results_file_and_documents_are_skipped_and_named(create_client, wav_content):
    client = create_client()
    files = {
        "rig/ok/a.wav": wav_content,
        "rig/verdicts.csv": "file,row,status,label,reason\nok/a.wav,,ok,worn,x\n",
        "rig/manual.pdf": b"%PDF",
    }
    page = upload_and_get_page(client, project := upload_files(client, {"ok/b.wav": b"x"}), files)
    assert "Skipped rig/verdicts.csv: it holds verdicts" in page
    assert "neither recordings nor tables: manual.pdf" in page
    assert get_metadata(client, project, "label") == [("ok",), ("ok",)]


def test_archive_is_unpacked_within_limits(create_client, wav_content, monkeypatch, tmp_path):
    client = create_client()
    project = upload_files(client, {"worn.zip": make_archive({"a.wav": wav_content, "b.wav": b""})})
    members = {"rig/ok/c.wav": wav_content, "rig/../../../ok/d.wav": wav_content, "rig/x.zip": b""}
    page = upload_and_get_page(client, project, {"a.zip": make_archive(members), "bad.zip": b"PK"})
    assert "bad.zip is damaged" in page
    assert "neither recordings nor tables: x.zip" in page
    assert get_metadata(client, project, "label") == [("worn",), ("worn",), ("ok",), ("ok",)]
    assert all("files" in path.parts for path in tmp_path.rglob("d.wav"))
    monkeypatch.setattr(limits, "MAX_PROJECT_BYTES", 10**6)
    archive = make_archive({"zeros.wav": bytes(2 * 10**6)})
    assert client.post(f"{project}/files", files={"file": ("z.zip", archive)}).status_code == 413


@pytest.mark.parametrize(
    ("action", "is_replaced", "extra_names"),
    [("replace", True, []), ("keep", False, ["run (2).wav"]), ("discard", False, [])],
)
def test_name_conflict_stores_new_files_and_offers_replacement(
    create_client, wav_contents, action, is_replaced, extra_names
):
    client = create_client()
    first, second, *_ = wav_contents.values()
    project = upload_files(client, {"run.wav": first})
    client.post(f"{project}/settings", json={"facts": {"run.wav|1": {"label": "ok"}}})
    files = {"a.wav": second, "b.wav": second, "run.wav": second}
    assert 'value="replace"' in upload_and_get_page(client, project, files)
    assert len(get_view(client, project).sources) == 3
    client.post(f"{project}/conflicts", json={"action": action})
    run, *others = get_view(client, project).sources.values()
    assert (run.label, run.path.read_bytes()) == ("ok", second if is_replaced else first)
    assert [source.name for source in others] == ["a.wav", "b.wav", *extra_names]
    assert 'value="replace"' not in get_page(client, project)


def test_table_project_keeps_its_kind_and_extra_files_are_removable(create_client):
    client = create_client()
    project = upload_files(client, {"t.csv": "flow,label\n1.5,good\n"})
    extra_files = {"second.csv": "flow,label\n1,a\n2,b\n", "wrong.toml": "x", "m.csv": "file,rpm\n"}
    page = upload_and_get_page(client, project, extra_files)
    assert get_view(client, project).row_count == 1
    assert all(f'aria-label="Remove {name}"' in page for name in extra_files)
    for name in ("wrong.toml", "m.csv", "t.csv"):
        client.post(f"{project}/remove", json={"name": name})
        assert name not in get_page(client, project)
    assert get_view(client, project).row_count == 2


def test_typed_speed_is_read_with_either_decimal_mark_or_questioned(create_client, wav_content):
    client = create_client()
    project = upload_files(client, {"a.wav": wav_content})
    for text, expected in (("1797,5", 1797.5), ("1.480,5", 1480.5), ("1 480", 1480), ("", None)):
        client.post(f"{project}/settings", json={"facts": {"a.wav|1": {"rpm": text}}})
        assert get_metadata(client, project, "rpm") == [(expected,)]
    response = client.post(f"{project}/settings", json={"facts": {"a.wav|1": {"rpm": "1.480"}}})
    expected = "a.wav, Speed (rpm): “1.480” can mean 1480 or 1.48. Type one of these."
    assert response.json() == {"detail": expected}


def test_label_column_none_is_honoured(create_client):
    client = create_client()
    project = upload_files(client, {"t.csv": "flow,label\n" + "1.5,good\n2.5,worn\n" * 20})
    client.post(f"{project}/settings", json={"label_column": ""})
    assert get_view(client, project).label_column == ""
    assert "“Label column”" in client.post(f"{project}/train", json={}).json()["detail"]


def test_training_page_offers_speed_and_preselects_healthy_label(create_client, wav_content):
    client = create_client()
    manifest = "file,label,rpm\na.wav,Healthy,900\nb.wav,worn,1500\n"
    project = upload_files(client, {"m.csv": manifest, "a.wav": wav_content, "b.wav": wav_content})
    page = get_page(client, f"{project}/train")
    assert '<option value="Healthy" selected>' in page
    assert '<option value="rpm">' in page
    client.post(f"{project}/settings", json={"healthy": ""})
    assert '<option value="Healthy">' in get_page(client, f"{project}/train")


def test_training_excludes_unreadable_file_and_later_edits_mark_model_stale(
    create_client, labelled_files, quick_recipe
):
    client = create_client()
    files = labelled_files | {"low/bad.wav": b"junk", "quick.toml": quick_recipe.read_text()}
    project = upload_files(client, files)
    assert "will be excluded:</b> low/bad.wav" in get_page(client, f"{project}/train")
    train_project(client, project, healthy="low", max_escape_rate="20")
    model_url = project.replace("projects", "models")
    upload = {"file": ("a.wav", labelled_files["low/low-0-0.wav"])}
    result_url = client.post(f"{model_url}/diagnose", files=upload).json()["next"]
    urls = [project, f"{project}/train", f"{project}/versions", model_url, f"{model_url}/diagnose"]
    urls += [result_url, result_url.removesuffix("/0")]
    assert not any("out of date" in get_page(client, url) for url in ["/", *urls])
    client.post(f"{project}/settings", json={"facts": {"low/low-0-0.wav|1": {"label": "high"}}})
    assert all("trained: 1 recording relabelled" in get_page(client, url) for url in urls)
    assert "out of date" in get_page(client, "/")


def test_full_disk_during_training_fails_with_the_cause(
    create_client, labelled_files, quick_recipe, monkeypatch
):
    client = create_client()
    project = upload_files(client, labelled_files | {"quick.toml": quick_recipe.read_text()})
    client.post(f"{project}/train", json={"recipe": "quick.toml", "max_escape_rate": ""})

    def fail_to_write(path, _):
        raise OutputError(f"{path} could not be written: {os.strerror(errno.ENOSPC)}.")

    monkeypatch.setattr("faultsift.service.projects.store._write_file", fail_to_write)
    wait_for_state(client, project, "failed")
    client.post(f"{project}/cancel")
    assert client.get(f"{project}/progress").json()["state"] == "failed"
    assert os.strerror(errno.ENOSPC) in get_page(client, f"{project}/train")


def test_input_mode_cannot_name_a_file_outside_the_project(create_client, projects_directory):
    client = create_client()
    (projects_directory / "private.csv").write_text("secret,label\n1,a\n")
    settings = {"reading": "table:../../private.csv"}
    project = client.post("/projects", json=settings).json()["next"]
    assert "secret" not in get_page(client, project)
    assert client.post(f"{project}/settings", json=settings).status_code == 422
