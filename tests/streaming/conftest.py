import getpass
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time

import pytest
import soundfile

from faultsift.datasets import simulate_fleet

TIMEOUT_SECONDS = 60


def wait_for_condition(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def get_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def wait_until():
    return wait_for_condition


@pytest.fixture
def free_port():
    return get_free_port()


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


@pytest.fixture(scope="session")
def machines():
    """One simulated recording of each class, at 1500 rpm with a 6205 bearing."""
    options = {"units_per_class": 1, "recordings_per_unit": 1, "seconds": 2, "severity": (1, 1)}
    recordings = simulate_fleet(
        faults=["healthy", "outer"], rpm=(1500, 1500), bearings=["6205"], **options
    )
    return {recording.label: recording for recording in recordings}


@pytest.fixture
def write_wav(inbox):
    def write_recording(name, recording):
        [channel] = recording.channels
        soundfile.write(inbox / ".part.wav", channel.samples, int(channel.rate_hz), "FLOAT")
        (inbox / ".part.wav").rename(inbox / name)

    return write_recording


@pytest.fixture
def start_watch(tmp_path):
    """Start ``faultsift watch`` in a process, whose standard error goes to ``watch.log``."""
    processes = []

    def start_process(*arguments):
        command = [sys.executable, "-m", "faultsift", "watch", "--settle", 0, *arguments]
        with (tmp_path / "watch.log").open("a") as log:
            options = {"cwd": tmp_path, "stdout": subprocess.DEVNULL, "stderr": log}
            processes.append(subprocess.Popen(list(map(str, command)), **options))
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()
        process.wait()


class Broker:
    """A Mosquitto on a free loopback port, which keeps its sessions across a restart."""

    def __init__(self, executable, directory):
        self.executable, self.directory, self.port = executable, directory, get_free_port()
        self.process, self.clients = None, []

    def make_url(self, topic):
        return f"mqtt://127.0.0.1:{self.port}/{topic}"

    def start(self, *settings):
        lines = [f"user {getpass.getuser()}", f"listener {self.port} 127.0.0.1"]
        lines += ["persistence true", f"persistence_location {self.directory}/"]
        config = self.directory / "mosquitto.conf"
        config.write_text("\n".join([*lines, *(settings or ["allow_anonymous true"]), ""]))
        self.process = subprocess.Popen([self.executable, "-c", config], stderr=subprocess.DEVNULL)
        wait_for_condition(self.is_listening)

    def is_listening(self):
        assert self.process.poll() is None, "Mosquitto did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()

    def connect_client(self):
        import paho.mqtt.client as mqtt

        name = f"test-{len(self.clients)}"
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, name, clean_session=False)
        client.reconnect_delay_set(1, 1)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        self.clients.append(client)
        return client

    def collect_messages(self, topic):
        """Return a list that receives each JSON message on `topic`, with the key ``topic``."""
        client, messages, is_subscribed = self.connect_client(), [], threading.Event()
        client.on_subscribe = lambda *_: is_subscribed.set()
        client.on_message = lambda _client, _data, message: messages.append(
            json.loads(message.payload) | {"topic": message.topic}
        )
        client.subscribe(topic, qos=1)
        assert is_subscribed.wait(TIMEOUT_SECONDS)
        return messages


@pytest.fixture
def broker(tmp_path):
    """A broker that the test starts. CI must have Mosquitto; elsewhere its absence skips."""
    executable = shutil.which("mosquitto", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    if executable is None:
        (pytest.fail if os.environ.get("FAULTSIFT_TEST_MOSQUITTO") else pytest.skip)("no mosquitto")
    (tmp_path / "broker").mkdir()
    yield (server := Broker(executable, tmp_path / "broker"))
    for client in server.clients:
        client.disconnect()
        client.loop_stop()
    server.stop()
