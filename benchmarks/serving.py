"""HTTP routes on loopback: overhead relative to the library call, and a mixed load test."""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

import httpx2
import numpy as np
import psutil
from common import TINY, measure_time, print_table

import faultsift
from faultsift.analysis import Analysis, analyze_recording
from faultsift.datasets import save_recordings, simulate_fleet
from faultsift.datasets.degradation import simulate_degrading_fleet
from faultsift.fleet import FleetDatabase

REQUEST_COUNT, CLIENT_COUNT, ROUND_COUNT, REPEAT_COUNT = (
    (40, 4, 2, 2) if TINY else (5000, 16, 5, 40)
)
TINY_RECIPE = faultsift.Recipe(
    name="tiny",
    windows={"samples": 2048},
    features=[{"kind": "statistics"}],
    model={"kind": "lda"},
    validation={"folds": 2, "inner_folds": 2},
)


def encode_request(path, **content):
    """Return the path, body and headers of a request, so that timing excludes the encoding."""
    request = httpx2.Request("POST", path, **content)
    return request.url.raw_path.decode(), request.read(), dict(request.headers)


def build_cases(function, route, recording, directory, *, keep=True, **fields):
    """Return the call of `function` and the request to `route` for each format of a recording."""
    save_recordings([recording], directory / "new.csv")
    file, [channel] = directory / "new" / f"{recording.name}.wav", recording.channels
    metadata = {"rpm": recording.rpm, "bearing": str(recording.orders)}
    query = {"keep": keep}
    samples, with_rate = (
        np.asarray(channel.samples, "<f4"),
        metadata | fields | {"rate": channel.rate_hz},
    )
    in_memory = partial(function, faultsift.read(file, **metadata))
    # Nine significant digits round-trip every 32-bit float.
    numbers = [float(f"{sample:.9g}") for sample in samples]
    return {
        "WAV file": (
            lambda: function(faultsift.read(file, **metadata)),
            encode_request(
                route,
                params=query,
                files={"file": ("a.wav", file.read_bytes())},
                data=metadata | fields,
            ),
        ),
        "Binary samples": (
            in_memory,
            encode_request(f"{route}/binary", params=with_rate | query, content=samples.tobytes()),
        ),
        "JSON samples": (
            in_memory,
            encode_request(f"{route}/samples", params=query, json=with_rate | {"samples": numbers}),
        ),
    }


def make_malformed_requests(cases):
    """Return truncated copies of the requests in `cases`, and other invalid requests."""
    truncated = [
        (path, body[: len(body) // 8 * 4 + 1], {"content-type": headers.get("content-type", "")})
        for _, (path, body, headers) in cases.values()
    ]
    return [
        *truncated,
        encode_request("/api/diagnose", files={"file": ("a.wav", bytes(5000))}),
        encode_request("/api/diagnose", files={"file": ("a.csv", "file,label\nabsent.wav,x\n")}),
        encode_request("/api/diagnose/samples", json={"rate": -1, "samples": [1, 2]}),
        encode_request("/api/diagnose/samples", json={"rate": 1, "samples": ["x"] * 5000}),
        encode_request("/api/diagnose/samples?model=absent", json={}),
        encode_request("/api/diagnose/rows", json={"rows": [[1, 2]]}),
    ]


def send_request(connection, request):
    connection.request("POST" if len(request) > 1 else "GET", *request)
    response = connection.getresponse()
    return response.status, json.loads(response.read())


@contextmanager
def run_server(model_file, directory):
    command = [sys.executable, "-m", "faultsift", "serve", model_file, "--port", "0"]
    with subprocess.Popen([*command, "--dir", directory], stdout=subprocess.PIPE) as process:
        try:
            url = httpx2.URL(process.stdout.readline().split()[1].decode())
            yield psutil.Process(process.pid), lambda: closing(HTTPConnection(url.host, url.port))
        finally:
            process.terminate()


def measure_milliseconds(function):
    return 1000 * measure_time(function)[0]


def measure_medians(*functions):
    """Call `functions` in turn, and return the median milliseconds of each."""
    times = [list(map(measure_milliseconds, functions)) for _ in range(REPEAT_COUNT)]
    return np.median(times, axis=0).tolist()


def measure_overheads(function, route, directory, connect):
    times = count()
    for seconds in (2, 10):
        recording = simulate_fleet(units_per_class=1, seconds=seconds, seed=1)[2]
        cases = build_cases(function, route, recording, directory, keep=False)
        for name, (call, request) in cases.items():
            # A new time for each request, or the history would drop it as a duplicate.
            kept_requests = [
                build_cases(function, route, recording, directory, time=next(times))[name][1]
                for _ in range(REPEAT_COUNT)
            ]
            with connect() as connection:
                call_http = partial(send_request, connection, request)
                assert classify_response(call_http(), call()) == "correct"
                library, http, kept = measure_medians(
                    call,
                    call_http,
                    partial(send_next_request, connection, iter(kept_requests)),
                )
            size = f"{len(request[1]) / 1000:,.0f}"
            yield f"{name}, {seconds} s at 12 kHz", size, library, http, http - library, kept


def send_next_request(connection, requests):
    status, [result] = send_request(connection, next(requests))
    assert (status, bool(result["measurement_id"])) == (200, True)


def measure_fleet_overheads(database_path, connect):
    """Time each query in the library, including its conversion to plain values, and over HTTP."""
    with FleetDatabase(database_path) as database, connect() as connection:
        recordings = simulate_degrading_fleet(measurement_count=2 if TINY else 100)
        database.add([database.measure(recording) for recording in recordings])
        queries = {
            "status": database.get_status,
            "history?unit=pump-1": partial(database.get_history, "pump-1"),
            "trends?unit=pump-1": partial(database.get_trends, "pump-1"),
            "measurements?unit=pump-1": partial(database.search_measurements, "pump-1"),
        }
        for path, query in queries.items():

            def call(query=query):
                return [record.to_dict() for record in query()]

            call_http = partial(send_request, connection, [f"/api/fleet/{path}"])
            assert call_http() == (200, call())
            library, http = measure_medians(call, call_http)
            yield path, library, http, http - library


def classify_response(response, expected):
    status, body = response
    if expected is None:
        return "4xx" if 400 <= status < 500 else "incorrect"
    if isinstance(expected, Analysis):
        return "correct" if status == 200 and body[0]["reason"] == expected.reason else "incorrect"
    is_same_label = status == 200 and (body[0]["status"], body[0]["label"]) == (
        expected.status,
        expected.label,
    )
    probabilities = expected.probabilities.items()
    is_close = is_same_label and all(
        abs(body[0]["probabilities"][name] - value) < 1e-4 for name, value in probabilities
    )
    return "correct" if is_close else "incorrect"


def run_load_test(model, directory, connect, process):
    fleet = simulate_fleet(units_per_class=1, recordings_per_unit=1, seconds=2, seed=1)
    cases = [
        build_cases(model.diagnose, "/api/diagnose", recording, directory) for recording in fleet
    ]
    valid = [(request, call()) for case in cases for call, request in case.values()]
    invalid = [(request, None) for request in make_malformed_requests(cases[0])]
    requests = [
        valid[i % len(valid)] if i % 10 else invalid[i // 10 % len(invalid)]
        for i in range(REQUEST_COUNT)
    ]

    def run_client(queue):
        with connect() as connection:
            return Counter(
                classify_response(send_request(connection, request), expected)
                for request, expected in queue
            )

    size = REQUEST_COUNT // ROUND_COUNT
    for first in range(0, REQUEST_COUNT, size):
        start, queue = time.perf_counter(), iter(requests[first : first + size])
        with ThreadPoolExecutor(CLIENT_COUNT) as pool:
            counts = sum(pool.map(run_client, [queue] * CLIENT_COUNT), Counter())
        rate = size / (time.perf_counter() - start)
        memory = sum(item.memory_info().rss for item in (process, *process.children())) / 2**20
        yield first + size, counts["correct"], counts["4xx"], counts["incorrect"], rate, memory


def measure_during_training(model, directory, connect):
    """Return the median time of a diagnosis while the server trains its example project."""
    recording = simulate_fleet(units_per_class=1, seconds=10, seed=1)[2]
    _, request = build_cases(model.diagnose, "/api/diagnose", recording, directory)["WAV file"]
    with connect() as connection:
        project = send_request(connection, encode_request("/example"))[1]["next"]
        project = project.partition("?")[0]
        send_request(connection, encode_request(f"{project}/train", json={"recipe": "valve-leak"}))
        time.sleep(0.3 if TINY else 3)
        times = [
            measure_milliseconds(partial(send_request, connection, request))
            for _ in range(REPEAT_COUNT)
        ]
        connection.request("GET", f"{project}/progress")
        assert json.load(connection.getresponse())["state"] == "running"
        send_request(connection, encode_request(f"{project}/cancel"))
    return np.median(times)


def main():
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        fleet = (
            simulate_fleet(units_per_class=2, recordings_per_unit=1, seconds=2)
            if TINY
            else simulate_fleet(units_per_class=4)
        )
        recipe = TINY_RECIPE if TINY else "auto"
        model = faultsift.train(fleet, recipe, out=directory / "model.fsm")
        with run_server(directory / "model.fsm", directory / "projects") as (process, connect):
            print(
                f"Recipe {model.recipe!r}, simulated fleet. Medians of {REPEAT_COUNT} warm calls."
            )
            columns = ("Library (ms)", "HTTP (ms)", "Overhead (ms)")
            routes = {"/api/diagnose": model.diagnose, "/api/analyze": analyze_recording}
            for route, function in routes.items():
                header = (route, "Size (kB)", *columns, "HTTP, kept in the history (ms)")
                print_table(header, measure_overheads(function, route, directory, connect))
            rows = measure_fleet_overheads(directory / "projects" / "fleet.db", connect)
            print_table(("/api/fleet", *columns), rows)
            print(f"\n{CLIENT_COUNT} clients; every tenth request is malformed.")
            header = (
                "Requests",
                "Correct",
                "4xx",
                "Incorrect",
                "Requests/s",
                "Server and workers (MiB)",
            )
            print_table(header, run_load_test(model, directory, connect, process))
            median_ms = measure_during_training(model, directory, connect)
            print(f"\nDuring a training, the WAV file of 10 s takes {median_ms:.3g} ms over HTTP.")


if __name__ == "__main__":
    main()
