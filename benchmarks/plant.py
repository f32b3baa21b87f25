"""Latency from a finished file or an MQTT message to its published verdict, and memory over time.

`watch` runs in its own process against a Mosquitto on loopback. The recordings are simulated.

    python benchmarks/plant.py
"""

import base64
import json
import os
import queue
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import paho.mqtt.client as mqtt
import psutil
import soundfile
from common import TINY, measure_best_time, print_table

import faultsift as fs
from faultsift.datasets import simulate_fleet

MOSQUITTO = shutil.which("mosquitto", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
LATENCY_REPEATS, MESSAGE_COUNT, CHECKPOINT_COUNT = (2, 10, 2) if TINY else (50, 10_000, 5)
TIMEOUT_SECONDS = 120


@contextmanager
def run_process(*command, **options):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def run_broker(directory):
    """Yield the broker's URL, a connected client, and the queue of the verdicts it receives."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    config = directory / "mosquitto.conf"
    config.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n")
    with run_process(MOSQUITTO, "-c", config, stderr=subprocess.DEVNULL):
        client, verdicts = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2), queue.Queue()
        client.on_connect = lambda *_: client.subscribe("verdicts", qos=1)
        client.on_subscribe = lambda *_: verdicts.put(None)
        client.on_message = lambda _client, _data, message: verdicts.put(message.payload)
        client.on_socket_open = lambda _client, _data, connection: connection.setsockopt(
            socket.IPPROTO_TCP, socket.TCP_NODELAY, True
        )
        client.connect_async("127.0.0.1", port)
        client.loop_start()
        verdicts.get(timeout=TIMEOUT_SECONDS)
        yield f"mqtt://127.0.0.1:{port}", client, verdicts
        client.disconnect()
        client.loop_stop()


def measure_plant(directory, model_arguments, recording):
    """Return (median, 95th percentile) in ms for files and messages, and the memory readings."""
    [channel], inbox = recording.channels, directory / "inbox"
    samples = base64.b64encode(channel.samples.astype("<f4").tobytes()).decode()
    inbox.mkdir()

    def send_file(index):
        soundfile.write(inbox / ".a.wav", channel.samples, int(channel.rate_hz), "FLOAT")
        (inbox / ".a.wav").rename(inbox / f"{index}.wav")

    def send_message(index):
        payload = {"samples": samples, "rate": channel.rate_hz, "id": index, "unit": "pump"}
        client.publish("raw", json.dumps(payload), qos=1)

    def measure_latency(send, index):
        start = time.perf_counter()
        send(index)
        verdict = json.loads(verdicts.get(timeout=TIMEOUT_SECONDS))
        assert verdict["status"] != "refused", verdict
        return 1000 * (time.perf_counter() - start)

    with run_broker(directory) as (url, client, verdicts):
        options = ("--rpm", recording.rpm, "--bearing", recording.orders, "--settle", 0)
        options += ("--subscribe", f"{url}/raw", "--publish", f"{url}/verdicts")
        command = (sys.executable, "-m", "faultsift", "watch", *model_arguments, inbox, *options)
        with run_process(*command, cwd=directory) as process:
            measure_latency(send_file, "warm-up")
            latencies, memory = [], []
            for send in (send_file, send_message):
                times = [measure_latency(send, f"a{index}") for index in range(LATENCY_REPEATS)]
                latencies += np.percentile(times, [50, 95]).tolist()
            for index in range(1, MESSAGE_COUNT + 1):
                measure_latency(send_message, index)
                if index % (MESSAGE_COUNT // CHECKPOINT_COUNT) == 0:
                    memory.append(f"{psutil.Process(process.pid).memory_info().rss / 2**20:.1f}")
    return *latencies, ", ".join(memory)


def iter_rows(directory):
    fleet = simulate_fleet(faults=["healthy", "outer"], units_per_class=3, seconds=2)
    model = fs.train(fleet, healthy="healthy", out=directory / "model.fsm")
    for name, arguments, process_recording in (
        ("`auto`", [directory / "model.fsm"], model.diagnose),
        ("No model", [], fs.analyze),
    ):
        (working_directory := directory / str(len(arguments))).mkdir()
        library_ms = 1000 * measure_best_time(partial(process_recording, fleet[-1]))
        yield name, library_ms, *measure_plant(working_directory, arguments, fleet[-1])


if __name__ == "__main__":
    if MOSQUITTO is None:
        sys.exit("This benchmark needs Mosquitto.")
    header = ("2 s at 12 kHz", "Library, ms", "File, ms", "95th percentile", "Message, ms")
    header += ("95th percentile", f"MiB after each {MESSAGE_COUNT // CHECKPOINT_COUNT} messages")
    with tempfile.TemporaryDirectory() as scratch_directory:
        print_table(header, iter_rows(Path(scratch_directory)))
