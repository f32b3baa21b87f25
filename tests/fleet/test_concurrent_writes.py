"""Writers in other processes: at the same time, and killed during a write."""

import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from faultsift.fleet import FleetDatabase

#: Adds each batch, and prints how many measurements it added. With a third argument, the process
#: stops in the last batch: after its rows are written and before the commit.
WRITER = """
import pickle, sys, time
from faultsift.fleet import FleetDatabase, writes

def wait_for_kill(*_):
    print("in transaction", flush=True)
    time.sleep(600)

with open(sys.argv[2], "rb") as stream:
    batches = pickle.load(stream)
print("ready", flush=True)
sys.stdin.readline()
with FleetDatabase(sys.argv[1]) as fleet:
    for batch in batches:
        if batch is batches[-1] and sys.argv[3:]:
            writes.refresh_unit = wait_for_kill
        print(sum(item.outcome == "added" for item in fleet.add(batch)), flush=True)
"""


@pytest.fixture
def start_writer(location, tmp_path):
    """Start a process that begins to write when it reads a line."""
    processes = []

    def start(batches, *arguments):
        path = tmp_path / f"batches-{len(processes)}.pickle"
        path.write_bytes(pickle.dumps(batches))
        command = [sys.executable, "-c", WRITER, location, path, *arguments]
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        processes.append(process)
        assert process.stdout.readline() == "ready\n"
        return process

    yield start
    for process in processes:
        with process:
            process.kill()


def release(process):
    print(file=process.stdin, flush=True)


def test_kill_during_a_write_loses_no_acknowledged_write(location, start_writer, make_series):
    acknowledged = make_series([1] * 10 + [4] * 3)
    # Large enough that SQLite's cache spills uncommitted pages into the file.
    interrupted = make_series([1] * 200, start=13, reason="x" * 30_000)
    process = start_writer([acknowledged, interrupted], "stop")
    release(process)
    assert [process.stdout.readline() for _ in range(2)] == ["13\n", "in transaction\n"]
    process.send_signal(signal.SIGKILL)
    process.wait()
    with FleetDatabase(location, create=False) as fleet:
        assert [entry.time for entry in fleet.get_history("pump")] == list(range(13))
        (status,) = fleet.get_status()
        assert (status.state, status.measurement_count) == ("alarm", 13)
        assert {item.outcome for item in fleet.add(interrupted[:9])} == {"added"}
        assert fleet.get_status()[0].state == "normal"


def test_two_writers_create_and_share_a_database(location, start_writer, make_series):
    history = make_series([1] * 24 + [4] * 6)
    # Both write every third measurement, so they also race on duplicates.
    shares = [
        [[item] for index, item in enumerate(history) if index % 3 != skip] for skip in (0, 1)
    ]
    processes = [start_writer(batches) for batches in shares]
    for process in processes:
        release(process)
    counts = [int(line) for process in processes for line in process.stdout]
    assert [process.wait() for process in processes] == [0, 0]
    assert (len(counts), sum(counts)) == (40, 30)
    with FleetDatabase(location) as fleet:
        assert [entry.time for entry in fleet.get_history("pump")] == list(range(30))
        assert fleet.get_status()[0].measurement_count == 30
        assert sorted((alarm.level, alarm.raised) for alarm in fleet.get_alarms()) == [
            ("alarm", 26),
            ("warning", 25),
        ]


def test_threads_share_an_instance(fleet, make_series):
    def add_and_read(measurement):
        fleet.add([measurement])
        return len(fleet.get_history("pump"))

    with ThreadPoolExecutor(4) as executor:
        assert max(executor.map(add_and_read, make_series([1] * 20))) == 20
