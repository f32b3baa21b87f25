"""Concurrent requests run in worker processes, with the results of the server's own."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from faultsift.service import worker_pool
from faultsift.service.worker_pool import WorkerPool


@contextmanager
def occupy_pool(pool):
    """Keep one task running, so that all others overlap with it."""
    barrier = threading.Barrier(2, timeout=60)
    with ThreadPoolExecutor(1) as executor:
        executor.submit(pool.run_task, lambda: (barrier.wait(), barrier.wait()))
        barrier.wait()
        try:
            yield
        finally:
            barrier.wait()


def test_short_overlap_starts_no_process():
    with closing(WorkerPool(2)) as pool, occupy_pool(pool):
        assert pool.run_task(os.getpid) == os.getpid()
        assert not pool._workers


def test_workers_give_the_local_responses(create_client, tone_model, wav_contents, monkeypatch):
    monkeypatch.setattr(worker_pool, "MIN_OVERLAP_SECONDS", 0)
    client = create_client(tone_model)
    pool = client.app.state.app_state.worker_pool = WorkerPool(2)

    def send_requests():
        return [
            client.post(
                route, files={"file": ("a.wav", content)}, data={"unit": "a", "time": 1}
            ).json()
            for route in ("/api/diagnose", "/api/analyze")
            for content in (wav_contents["high-0-0.wav"], b"RIFF")
        ]

    expected = send_requests()
    with occupy_pool(pool):
        deadline = time.monotonic() + 50
        while pool.run_task(os.getpid) == os.getpid():
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert send_requests() == expected
        # A worker that had failed would have left its tasks to this process.
        assert all(pool.run_task(os.getpid) != os.getpid() for _ in range(2))
    assert pool.run_task(os.getpid) == os.getpid()
