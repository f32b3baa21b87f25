"""A real Dask scheduler with two worker processes on this machine."""

import json
import os
import subprocess
import sys
import time

import pytest

import faultsift as fs

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path):
    def start_process(*arguments):
        common_options = ["--scheduler-file", tmp_path / "scheduler.json", "--host", "127.0.0.1"]
        command = [sys.executable, "-m", "dask", *arguments, *common_options, "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        environment = os.environ | {"FAULTSIFT_CACHE": "off"}
        return subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL, cwd=tmp_path)

    processes = [start_process("scheduler", "--port", "0")]
    processes += [start_process("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
    try:
        with distributed.Client(scheduler_file=tmp_path / "scheduler.json", timeout=90) as client:
            client.wait_for_workers(2, timeout=90)
            address = json.loads((tmp_path / "scheduler.json").read_text())["address"]
            yield address, client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_cluster_results_match_local_even_if_worker_dies(
    cluster, tone_files, quick_recipe, tmp_path
):
    address, client, workers = cluster
    fs.train(tone_files, quick_recipe, out=tmp_path / "alone.fsm")
    fs.train(tone_files, quick_recipe, out=tmp_path / "both.fsm", cluster=address)
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert fs.diagnose(tmp_path / "both.fsm", tone_files, cluster=address) == fs.diagnose(
        tmp_path / "alone.fsm", tone_files
    )

    def kill_worker(stage, done, total):
        if (stage, done) == ("Features", 1):
            workers[0].kill()
            time.sleep(0.1)

    with fs.progress.listen(kill_worker):
        fs.train(tone_files, quick_recipe, out=tmp_path / "one.fsm", cluster=address)
    assert workers[0].poll() is not None
    files = {(tmp_path / f"{name}.fsm").read_bytes() for name in ("alone", "both", "one")}
    assert len(files) == 1


def test_malformed_cluster_address_raises_clear_error(tone_files):
    with pytest.raises(fs.FaultsiftError, match="No Dask cluster"):
        fs.train(tone_files, cluster="nonsense://")
