"""Downloads from a local HTTP server that serves synthetic versions of the publishers' files."""

import io
import threading
import zipfile
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import unquote

import numpy as np
import pooch
import pytest
import scipy.io

from faultsift.datasets import public
from faultsift.io import open_data

TABLE = b"0.5\t1.5\t1\n0.7\t1.1\t2\n"
ARCHIVE = "ultrasonic+flowmeter+diagnostics.zip"


@pytest.fixture
def server(monkeypatch):
    files, requests = {}, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(name := unquote(self.path[1:]))
            self.send_response(200 if name in files else 404)
            self.end_headers()
            self.wfile.write(files.get(name, b""))

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(public, "_MAX_RETRIES", 0)
    with HTTPServer(("127.0.0.1", 0), Handler) as http_server:
        threading.Thread(target=http_server.serve_forever, args=(0.01,)).start()
        yield SimpleNamespace(
            files=files, requests=requests, url=f"http://127.0.0.1:{http_server.server_port}"
        )
        http_server.shutdown()


@pytest.fixture
def run_download(cli, server, tmp_path):
    return lambda *arguments: cli("datasets", *arguments, "--mirror", server.url, "--out", tmp_path)


def make_mat_file(**variables):
    scipy.io.savemat(stream := io.BytesIO(), variables)
    return stream.getvalue()


def make_zip_archive(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def serve_cwru(server):
    x = np.random.default_rng(0).normal(size=300)
    for number in range(97, 319):
        variables = {f"X{number:03}_{end}_time": x for end in ("DE", "FE")}
        variables |= {"X098_DE_time": x} if number == 99 else {f"X{number:03}RPM": 1700}
        server.files[f"{number}.mat"] = make_mat_file(**variables)


def test_datasets_list_includes_credits(cli):
    assert [entry["name"] for entry in cli("datasets", "--json").json] == ["cwru", "flow-meters"]
    assert "Case Western" in cli("datasets").out


def test_cwru_download_fetches_files_once_and_writes_manifests(run_download, server, tmp_path):
    serve_cwru(server)
    faults, drive_end = map(open_data, run_download("cwru", "--no-verify", "--json").json["data"])
    assert (len(faults), len({entry.unit for entry in faults}), len(server.requests)) == (
        97,
        18,
        101,
    )
    healthy = drive_end[2].read()
    assert (healthy.channels[0].name, healthy.channels[0].rate_hz) == ("X099_DE_time", 48_000)
    assert (healthy.rpm, faults[0].options.rpm) == (1750, 1700)
    assert "Case Western" in (tmp_path / "CREDIT.md").read_text()
    (tmp_path / "105.mat").unlink()
    (tmp_path / "bearings.csv").write_text("edited")
    assert "faultsift train" in run_download("cwru", "--no-verify").out
    assert (server.requests[101:], (tmp_path / "bearings.csv").read_text()) == (
        ["105.mat"],
        "edited",
    )


def test_download_discards_file_with_wrong_checksum(run_download, server, tmp_path):
    serve_cwru(server)
    result = run_download("cwru")
    assert (result.status, "checksum" in result.err, list(tmp_path.iterdir())) == (2, True, [])


def test_real_files_match_checksums(run_download, server, real_data):
    server.files["97.mat"] = (real_data / "cwru" / "97.mat").read_bytes()
    server.files[ARCHIVE] = make_zip_archive(
        {path.name: path.read_bytes() for path in real_data.glob("flowmeter/*")}
    )
    assert "98.mat could not be downloaded" in run_download("cwru").err
    assert run_download("flow-meters").status == 0


@pytest.mark.parametrize("nested", [False, True])
def test_flow_meter_download_extracts_and_verifies_tables(
    run_download, server, tmp_path, monkeypatch, nested
):
    archive = make_zip_archive({f"../Flowmeters/Meter {letter}": TABLE for letter in "ABCD"})
    server.files[ARCHIVE] = make_zip_archive({"Flowmeters.zip": archive}) if nested else archive
    assert "checksum" in run_download("flow-meters").err
    assert not (tmp_path / "Meter A").exists()
    checksums = dict.fromkeys(public._METER_CHECKSUMS, sha256(TABLE).hexdigest())
    monkeypatch.setattr(public, "_METER_CHECKSUMS", checksums)
    assert "--label last" in run_download("flow-meters").out
    assert ((tmp_path / "Meter D").read_bytes(), server.requests) == (TABLE, [ARCHIVE])


@pytest.mark.parametrize(
    ("name", "message"),
    [("cwru", "404"), ("flow-meters", "is not an archive"), ("crwu", "Did you mean 'cwru'")],
)
def test_download_error_names_cause(run_download, server, name, message):
    server.files[ARCHIVE] = b"<html>Please log in</html>"
    result = run_download(name)
    assert (result.status, message in result.err) == (2, True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<html>Please log in</html>", "is not a valid MAT file"),
        (make_mat_file(X097_FE_time=np.ones(9)), "no variable that matches 'X097_DE_time'"),
    ],
    ids=["html", "missing-channel"],
)
def test_cwru_download_rejects_unusable_file(run_download, server, content, message):
    server.files["97.mat"] = content
    result = run_download("cwru", "--no-verify")
    assert (result.status, message in result.err) == (2, True)


def test_download_is_silent_and_leaves_pooch_logger_unchanged(
    server, tmp_path, monkeypatch, caplog
):
    logger = pooch.get_logger()
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    server.files[ARCHIVE] = make_zip_archive({f"Meter {letter}": TABLE for letter in "ABCD"})
    public.download("flow-meters", tmp_path, mirror=server.url, verify=False)
    logger.info("after the download")
    assert caplog.messages == ["after the download"]
