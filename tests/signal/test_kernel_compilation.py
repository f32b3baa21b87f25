"""Kernel compilation in a new process: with a cache and without one."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import faultsift
from faultsift.signal import time_statistics

STATISTICS_SCRIPT = """
import json, sys, faultsift
from faultsift.signal import time_statistics
from faultsift.signal._kernels.statistics import _statistics_kernel
rms = time_statistics([3, -3, 3, -3])[3]
stats = _statistics_kernel.stats
has_compiler = "numba.np.linalg" in sys.modules
print(json.dumps([faultsift.__file__, rms, stats.cache_path, len(stats.cache_hits), has_compiler]))
"""


def run_script(script, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment = inherited | {name: str(value) for name, value in variables.items()}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, timeout=300)
    return json.loads(output)


def test_second_process_loads_kernel_from_cache_without_importing_compiler():
    time_statistics([1, 2])
    variables = {name: value for name, value in os.environ.items() if name.startswith("NUMBA_")}
    assert run_script(STATISTICS_SCRIPT, **variables)[3:] == [1, False]


def test_kernel_runs_without_writable_cache_directory(tmp_path):
    package_directory, home = tmp_path / "faultsift", tmp_path / "home"
    source = Path(faultsift.__file__).parent
    shutil.copytree(source, package_directory, ignore=shutil.ignore_patterns("__pycache__"))
    # A regular file at the directory's path blocks writes even for root, unlike permissions.
    (package_directory / "signal" / "_kernels" / "__pycache__").touch()
    home.touch()
    file, rms, cache, *_ = run_script(
        STATISTICS_SCRIPT, PYTHONPATH=tmp_path, HOME=home, XDG_CACHE_HOME=home
    )
    assert Path(file).parent == package_directory
    assert (rms, cache) == (3, None)
