"""Shared by the benchmarks: the data directory, timing, peak memory and Markdown tables."""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

DATA = Path(os.environ.get("FAULTSIFT_DATA", Path(__file__).parents[2] / "shared" / "data"))
#: With ``--tiny``, a script runs its code on inputs too small to measure, as a smoke test.
TINY = "--tiny" in sys.argv
if TINY:
    sys.argv.remove("--tiny")


def measure_time(function, *arguments, clock=time.perf_counter, **options):
    """Return the seconds that one call takes, and its result."""
    start = clock()
    result = function(*arguments, **options)
    return clock() - start, result


measure_cpu_time = partial(measure_time, clock=time.process_time)


def measure_best_time(function, repeats=3, clock=time.perf_counter):
    """Return the shortest of `repeats` timed calls in seconds, after one to warm up."""
    function()
    return min(measure_time(function, clock=clock)[0] for _ in range(repeats))


#: A child's peak memory starts at its parent's, so a small process in between does the measuring.
_MEASUREMENT_SCRIPT = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", time.perf_counter() - start, usage.ru_maxrss / 1024, end="")
sys.exit(status != 0)
"""


def run_python(*arguments):
    """Run Python in a new process. Return its seconds, peak memory in MiB and output."""
    command = [sys.executable, "-Sc", _MEASUREMENT_SCRIPT, sys.executable, *map(str, arguments)]
    process = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    output, _, measurements = process.stdout.rpartition("\n")
    return *map(float, measurements.split()), output


def print_table(header, rows):
    """Print a Markdown table, each row as soon as it is ready."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header), flush=True)
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
