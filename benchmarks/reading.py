"""Time to read single files and directories, and memory for long WAV files."""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
import soundfile
from common import TINY, measure_best_time, measure_time, print_table, run_python

import faultsift
from faultsift.io import open_data
from faultsift.parallel import use_jobs

ROWS = 20_000 if TINY else 10_000_000
RATE_HZ = 10_000
WAV_MINUTES = (1,) if TINY else (6, 60)
DIRECTORIES = [(4, 500)] if TINY else [(200, 2000), (20, 50_000)]
INSPECT = "import sys, faultsift; faultsift.inspect(sys.argv[1])"


def write_csv(path, separator, decimal, preamble):
    """Write a time column and three channels of noise. The noise repeats every second."""
    noise = np.random.default_rng(0).normal(size=(RATE_HZ, 3))
    lines = (f"@.{i:04d}|{a:.5f}|{b:.5f}|{c:.5f}\n" for i, (a, b, c) in enumerate(noise))
    second = "".join(lines).replace(".", decimal).replace("|", separator)
    with path.open("w") as stream:
        stream.write(preamble + separator.join(["time", "x", "y", "z"]) + "\n")
        stream.writelines(second.replace("@", str(index)) for index in range(ROWS // RATE_HZ))


def measure_csv(directory, repeats):
    path = directory / "long.csv"
    for name, separator, decimal, preamble in (
        ("commas", ",", ".", ""),
        ("semicolons, decimal commas, a preamble", ";", ",", "Pump 3\nOperator: A\n\n"),
    ):
        write_csv(path, separator, decimal, preamble)
        settings = {"sep": separator, "decimal": decimal, "skiprows": preamble.count("\n")}
        (channel, *_) = faultsift.read(path).channels
        assert (len(channel.samples), channel.rate_hz) == (ROWS, RATE_HZ)
        for threads in 1, 2:
            with use_jobs(threads), pd.option_context("mode.max_threads", threads):
                pairs = [
                    (
                        measure_time(faultsift.read, path)[0],
                        measure_time(pd.read_csv, path, **settings)[0],
                    )
                    for _ in range(repeats)
                ]
            read_seconds, pandas_seconds = np.min(pairs, axis=0)
            yield (
                name,
                threads,
                read_seconds,
                pandas_seconds,
                read_seconds / pandas_seconds,
            )


def measure_directory(directory, file_count, row_count):
    """Return CPU seconds on one thread. `open_data` is how `train` lists and classifies files."""
    rng, paths = np.random.default_rng(0), []
    for index in range(file_count):
        paths.append(directory / f"class{index % 2}" / f"{index}.csv")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        frame = pd.DataFrame(rng.normal(size=(row_count, 3)).round(5), columns=[*"xyz"])
        frame.set_index(np.arange(row_count) / RATE_HZ).to_csv(paths[-1], index_label="time")
    jobs = (
        lambda: [pd.read_csv(path) for path in paths],
        lambda: [faultsift.read(path) for path in paths],
        lambda: [source.read() for source in open_data(directory)],
        lambda: faultsift.inspect(directory, jobs=1),
    )
    with use_jobs(1):
        seconds = [measure_best_time(job, 1 if TINY else 3, time.process_time) for job in jobs]
    return f"{file_count} × {row_count:,}", *seconds, seconds[3] / seconds[1]


def measure_files(directory):
    """Yield the CPU milliseconds on one thread of `read`, and of the format's library alone."""
    rng, cases = np.random.default_rng(0), []
    for row_count in (500,) if TINY else (2000, 120_000):
        frame = pd.DataFrame(rng.normal(size=(row_count, 3)).round(5), columns=[*"xyz"])
        stamps = pd.date_range("2024-01-31", periods=row_count, freq="1ms")
        for name, index, settings in (
            ("seconds", np.arange(row_count) / RATE_HZ, {}),
            ("ISO timestamps", stamps, {"parse_dates": [0], "date_format": "ISO8601"}),
        ):
            path = directory / f"{len(cases)}.csv"
            frame.set_index(index).to_csv(path, index_label="time")
            read_bare = partial(pd.read_csv, **settings)
            cases.append((f"CSV, {row_count:,} rows with {name}", path, read_bare))
    samples = rng.normal(scale=0.1, size=12_000)
    soundfile.write(directory / "a.wav", samples, 12_000)
    scipy.io.savemat(directory / "a.mat", {"x": samples, "fs": 12_000.0})
    cases.append(("WAV, 12,000 samples", directory / "a.wav", soundfile.read))
    cases.append(("MAT, 12,000 samples", directory / "a.mat", scipy.io.loadmat))
    with use_jobs(1), pd.option_context("mode.max_threads", 1):
        for name, path, read_bare in cases:
            pairs = [
                [
                    measure_best_time(partial(read, path), 3, time.process_time)
                    for read in (faultsift.read, read_bare)
                ]
                for _ in range(1 if TINY else 7)
            ]
            yield name, *(1000 * np.min(pairs, axis=0)).tolist()


def measure_wav(directory):
    minute = np.random.default_rng(0).normal(scale=0.1, size=60 * 48_000)
    for minutes in WAV_MINUTES:
        with soundfile.SoundFile(directory / "long.wav", "w", 48_000, 1) as sound:
            for _ in range(minutes):
                sound.write(minute)
        seconds, peak, _ = run_python("-c", INSPECT, directory / "long.wav")
        yield minutes, seconds, peak


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        # First, because a child's peak memory starts from its parent's.
        header = ("Minutes of 48 kHz WAV", "inspect (s)", "Peak memory (MiB)")
        print_table(header, measure_wav(Path(scratch)))
        print_table(("File", "read (ms)", "Its library alone (ms)"), measure_files(Path(scratch)))
        header = (
            "Files × rows",
            "pandas.read_csv (s)",
            "read (s)",
            "open_data and read (s)",
            "inspect (s)",
            "inspect / read",
        )
        print_table(
            header, [measure_directory(Path(scratch, str(size)), *size) for size in DIRECTORIES]
        )
        header = (
            f"{ROWS:,} rows of 4 columns",
            "Threads",
            "read (s)",
            "pandas.read_csv (s)",
            "Ratio",
        )
        print_table(
            header, measure_csv(Path(scratch), 1 if TINY else 7 if "--full" in sys.argv else 3)
        )
