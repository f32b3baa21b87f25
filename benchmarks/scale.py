"""Long recordings, large fleets, large tables, the cache and a cluster, all on simulated data.

The first three jobs run through the command line in a new process, at their usual size and at ten
times that. The others run in the library, after a warm-up.

    python benchmarks/scale.py [long] [fleet] [table] [short] [directory] [cluster]
"""

import json
import os
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from itertools import starmap
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from common import TINY, measure_best_time, measure_time, print_table, run_python

import faultsift as fs
from faultsift.datasets import save_recordings, simulate_fleet
from faultsift.io import open_data
from faultsift.parallel import parallel_map, use_cluster, use_jobs

RATE_HZ = 25_600
MINUTE_SECONDS = 2 if TINY else 60
#: Arguments of `simulate_fleet` that shrink a fleet for the smoke test.
FLEET_SIZE = {"faults": ["healthy", "outer"], "units_per_class": 2, "seconds": 2} if TINY else {}


def run_command(*arguments):
    seconds, mebibytes, output = run_python("-m", "faultsift", *arguments, "--json")
    return seconds, round(mebibytes), json.loads(output)


def simulate_three_channels(seed, **options):
    """Three sensors on each machine, each with its own noise."""
    fleet = simulate_fleet(
        recordings_per_unit=3,
        rate_hz=RATE_HZ,
        rpm=(1500, 1500),
        bearings=["6205"],
        seed=seed,
        **options,
    )
    for recordings in zip(*[iter(fleet)] * 3, strict=True):
        channels = [
            replace(recording.channels[0], name=f"axis {index}")
            for index, recording in enumerate(recordings)
        ]
        yield replace(recordings[0], channels=channels)


def measure_long_recordings(directory):
    manifest = save_recordings(
        list(simulate_three_channels(0, **FLEET_SIZE)), directory / "three.csv"
    )
    [new_recording] = simulate_three_channels(
        1, faults=["outer"], units_per_class=1, seconds=MINUTE_SECONDS
    )
    one_minute = np.column_stack([channel.samples for channel in new_recording.channels])
    option_sets = {
        "with speed and bearing": ("--rpm", 1500, "--bearing", new_recording.orders),
        "with neither": (),
    }
    pd.read_csv(manifest).drop(columns=["rpm", "bearing"]).to_csv(
        directory / "bare.csv", index=False
    )
    fs.train(manifest, out=directory / "with speed and bearing.fsm")
    fs.train(directory / "bare.csv", out=directory / "with neither.fsm")

    def iter_rows():
        for minutes in (1,) if TINY else (6, 60):
            with soundfile.SoundFile(directory / "long.wav", "w", RATE_HZ, 3, "FLOAT") as file:
                for _ in range(minutes):
                    file.write(one_minute)
            for name, options in option_sets.items():
                seconds, memory, [verdict] = run_command(
                    "diagnose", directory / f"{name}.fsm", directory / "long.wav", *options
                )
                assert verdict["label"], verdict
                yield (
                    f"{minutes} min, {name}",
                    seconds,
                    round(MINUTE_SECONDS * minutes / seconds),
                    memory,
                )

    print_table(("`diagnose`, 3 × 25.6 kHz", "Seconds", "Times real time", "Peak MiB"), iter_rows())


def measure_fleets(directory):
    def iter_rows():
        for n_units in (2,) if TINY else (42, 417):
            machines = simulate_fleet(
                units_per_class=n_units,
                recordings_per_unit=1 if TINY else 4,
                seconds=3,
                rpm=(1500, 3000),
            )
            manifest = save_recordings(machines, directory / f"fleet{n_units}.csv")
            count, model = len(machines), directory / "fleet.fsm"
            del machines
            train_seconds, memory, result = run_command("train", manifest, "--out", model)
            cached_seconds, _, _ = run_command("train", manifest, "--out", model)
            diagnose_seconds, _, _ = run_command("diagnose", model, manifest)
            yield (
                count,
                train_seconds,
                memory,
                cached_seconds,
                diagnose_seconds,
                result["evaluation"]["balanced_accuracy"],
            )

    header = (
        "`train`, s",
        "Peak MiB",
        "Again, cached, s",
        "`diagnose` all, s",
        "Balanced accuracy",
    )
    print_table(("Recordings of 3 s at 12 kHz", *header), iter_rows())


def measure_tables(directory):
    def iter_rows():
        for n_rows in (60,) if TINY else (10_000, 100_000):
            rng = np.random.default_rng(0)
            values = rng.normal(size=(n_rows, 20))
            labels = (values[:, 0] * values[:, 1] > 0) + 2 * (values[:, 2] + values[:, 3] ** 2 > 1)
            frame = pd.DataFrame(values.round(5)).add_prefix("x").assign(label=labels)
            frame.to_csv(path := directory / "table.csv", index=False)
            seconds, memory, result = run_command("train", path, "--out", directory / "table.fsm")
            diagnose_seconds, _, _ = run_command("diagnose", directory / "table.fsm", path)
            yield (
                n_rows,
                seconds,
                memory,
                diagnose_seconds,
                result["evaluation"]["balanced_accuracy"],
            )

    header = (
        "Rows of 20 columns",
        "`train`, s",
        "Peak MiB",
        "`diagnose` all, s",
        "Balanced accuracy",
    )
    print_table(header, iter_rows())


def measure_short_recordings(directory):
    """Time thousands of short files with one job and with two."""
    os.environ["FAULTSIFT_CACHE"] = "off"
    options = {"faults": ["healthy", "inner", "outer"], "units_per_class": 2 if TINY else 20}
    options["recordings_per_unit"] = 2 if TINY else 34
    fleet = simulate_fleet(seconds=1, rpm=(1500, 3000), **options)
    sounds = simulate_fleet(seconds=0.25, rate_hz=4000, rpm=(1500, 3000), **options)
    data_sets = {
        "1 s at 12 kHz, with speed and bearing": fleet,
        "1000 samples, with neither": [replace(item, rpm=None, orders=None) for item in sounds],
    }

    def iter_rows():
        for index, (name, recordings) in enumerate(data_sets.items()):
            manifest = save_recordings(recordings, directory / f"short{index}.csv")
            model = fs.train(recordings[:: 1 if TINY else 10])
            commands = {
                "train": partial(fs.train, manifest),
                "diagnose": partial(fs.diagnose, model, manifest),
                "analyze": partial(fs.analyze, manifest),
            }
            for command, run in commands.items():
                one_s, two_s = (measure_time(run, jobs=jobs)[0] for jobs in (1, 2))
                yield f"{len(recordings)} × {name}", f"`{command}`", one_s, two_s, one_s / two_s

    print_table(("Recordings", "Command", "One job, s", "Two jobs, s", "Speed-up"), iter_rows())


def measure_csv_directories(directory):
    """Compare the time that commands spend on CSV files with that of reading each once."""
    os.environ["FAULTSIFT_CACHE"] = "off"
    measure = partial(measure_best_time, repeats=1 if TINY else 3, clock=time.process_time)

    def measure_directory(seconds, recordings_per_unit):
        root = directory / f"{seconds}s"
        options = {"faults": ["healthy", "outer"], "units_per_class": 2 if TINY else 5}
        fleet = simulate_fleet(seconds=seconds, recordings_per_unit=recordings_per_unit, **options)
        for index, recording in enumerate(fleet):
            [channel] = recording.channels
            path = root / recording.label / recording.unit / f"{index}.csv"
            path.parent.mkdir(parents=True, exist_ok=True)
            times_s = np.arange(len(channel.samples)) / channel.rate_hz
            frame = pd.DataFrame({"time (s)": times_s, "vibration (g)": channel.samples})
            frame.to_csv(path, index=False, float_format="%.7f")
        sources = open_data(root)
        recordings = [source.read() for source in sources]
        with use_jobs(1):
            read_s = measure(lambda: [fs.read(source.path) for source in sources])
            inspect_s = measure(partial(fs.inspect, root))
            files_s, memory_s = (measure(partial(fs.train, data)) for data in (root, recordings))
        name = f"{len(fleet)} of {len(times_s):,} rows"
        return name, read_s, inspect_s / read_s, files_s, memory_s, (files_s - memory_s) / read_s

    header = ("CSV files", "Reading once, s", "`inspect` / reading", "`train`, s")
    sizes = [(1, 1)] if TINY else [(1, 24), (10, 6)]
    print_table(
        (*header, "The same from memory, s", "Difference / reading"),
        starmap(measure_directory, sizes),
    )


def measure_cluster(directory):
    from distributed import LocalCluster

    os.environ["FAULTSIFT_CACHE"] = "off"
    n_tasks = 20 if TINY else 2000
    manifest = save_recordings(
        simulate_fleet(**FLEET_SIZE or {"units_per_class": 20}), directory / "cluster.csv"
    )

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as local_cluster:
        address = local_cluster.scheduler_address
        with use_cluster(address):
            parallel_map(abs, range(100), picklable=True)
            overhead = measure_time(parallel_map, abs, range(n_tasks), picklable=True)[0] / n_tasks
        for cluster_address in (None, address):
            fs.train(manifest, cluster=cluster_address)
        iter_rows = [
            ("An empty task on the cluster", f"{1000 * overhead:.1f} ms"),
            (
                "`train` on 240 recordings, two threads",
                f"{measure_time(fs.train, manifest, jobs=2)[0]:.1f} s",
            ),
            (
                "The same on two local workers",
                f"{measure_time(fs.train, manifest, cluster=address)[0]:.1f} s",
            ),
        ]
    print_table(("Cluster", "Time"), iter_rows)


if __name__ == "__main__":
    jobs = {
        "long": measure_long_recordings,
        "fleet": measure_fleets,
        "table": measure_tables,
        "short": measure_short_recordings,
        "directory": measure_csv_directories,
        "cluster": measure_cluster,
    }
    for name in sys.argv[1:] or jobs:
        with tempfile.TemporaryDirectory() as scratch_directory:
            os.environ["FAULTSIFT_CACHE"] = str(Path(scratch_directory, "cache"))
            jobs[name](Path(scratch_directory))
