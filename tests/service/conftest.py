import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from faultsift.datasets import save_recordings
from faultsift.datasets.degradation import simulate_degrading_fleet
from faultsift.service.access import AccessPolicy
from faultsift.service.app import create_app
from faultsift.service.state import AppState


@pytest.fixture
def projects_directory(tmp_path):
    (tmp_path / "projects").mkdir()
    return tmp_path / "projects"


@pytest.fixture
def create_client(projects_directory):
    """Return a factory of test clients, each for a new in-process app."""
    with ExitStack() as stack:

        def start(model=None, access=None):
            app = create_app(AppState(projects_directory, model, access or AccessPolicy(), 1))
            return stack.enter_context(TestClient(app, base_url="http://127.0.0.1:8000"))

        yield start


@pytest.fixture
def launch_server(projects_directory):
    """Return a function that runs `faultsift serve` on a free port and returns (process, URL)."""
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "faultsift", "serve", "--json", "--port", "0"]
            command += ["--dir", projects_directory, "--jobs", "1", *arguments]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            text = b"".join(iter(process.stdout.readline, b"}\n") if process.stdout.peek() else ())
            return process, json.loads(text + b"}")["url"]

        yield start


@pytest.fixture(scope="session")
def wav_contents(tone_files):
    """The content of each tone's WAV file, by file name, such as ``low-0-0.wav``."""
    return {path.name: path.read_bytes() for path in sorted(tone_files.parent.glob("*/*.wav"))}


@pytest.fixture(scope="session")
def stored_projects():
    """The project directories that the first release wrote."""
    return Path(__file__).with_name("v1") / "projects"


@pytest.fixture(scope="session")
def degrading_fleet(tmp_path_factory):
    """The manifest of a simulated pump that develops an outer-race defect, and a healthy motor."""
    fleet = simulate_degrading_fleet(measurement_count=14)
    recordings = [recording for recording in fleet if recording.unit in ("pump-1", "motor-3")]
    return save_recordings(recordings, tmp_path_factory.mktemp("fleet") / "fleet.csv")


@pytest.fixture(scope="session")
def degrading_fleet_files(degrading_fleet):
    """The manifest and recordings of `degrading_fleet`, as the parts of a multipart request."""
    paths = [degrading_fleet, *sorted(degrading_fleet.parent.rglob("*.wav"))]
    root = degrading_fleet.parent
    return [("file", (path.relative_to(root).as_posix(), path.read_bytes())) for path in paths]
