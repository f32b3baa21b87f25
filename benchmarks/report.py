"""Time and size of the training report on large data, including the import of Matplotlib."""

import json
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
from common import DATA, TINY, print_table, run_python

BEARINGS = DATA.resolve() / "cwru" / "bearings.csv"
RECORDING_COUNT, ROW_COUNT, CLASS_COUNT = (24, 200, 2) if TINY else (10_000, 100_000, 50)


def get_bearing_data():
    return BEARINGS, "auto"


def simulate_recordings():
    """Write simulated files: noise plus a tone whose frequency depends on the class."""
    import soundfile

    directory, rng = Path("recordings"), np.random.default_rng(0)
    for index in range(RECORDING_COUNT):
        path = (
            directory
            / f"class {index % CLASS_COUNT}"
            / f"unit {index % (4 if TINY else 1000)}"
            / f"{index}.wav"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        tone = np.sin(np.arange(2048) * (index % CLASS_COUNT + 1) / 17)
        soundfile.write(path, 0.1 * (rng.normal(size=2048) + tone), 8000)
    return directory, make_quick_recipe(
        windows={"samples": 2048}, features=[{"kind": "packet-energies"}]
    )


def simulate_table():
    """Return a simulated table with 20 feature columns."""
    import pandas as pd

    rng, labels = np.random.default_rng(0), np.arange(ROW_COUNT) % CLASS_COUNT
    frame = pd.DataFrame(
        rng.normal(size=(ROW_COUNT, 20)) + rng.normal(size=(CLASS_COUNT, 20))[labels]
    )
    return frame.add_prefix("reading ").assign(
        label=labels, unit=np.arange(ROW_COUNT) % (ROW_COUNT // 20)
    ), make_quick_recipe()


CASES = {
    "`cwru/bearings.csv`": get_bearing_data,
    f"{RECORDING_COUNT:,} simulated recordings, {CLASS_COUNT} classes": simulate_recordings,
    f"{ROW_COUNT:,} simulated rows, {CLASS_COUNT} classes": simulate_table,
}


def make_quick_recipe(**parts):
    import faultsift as fs

    parts |= {"model": {"kind": "lda"}, "validation": {"folds": 2, "inner_folds": 2}}
    return fs.Recipe(name="quick", **parts)


def measure_report(case):
    """Train, and then time all that ``train(report=...)`` adds."""
    import faultsift as fs

    model = fs.train(*CASES[case]())
    assert "matplotlib" not in sys.modules
    wall, cpu = time.perf_counter(), time.process_time()
    fs.make_report(model).save("report.html")
    seconds = time.perf_counter() - wall, time.process_time() - cpu
    return [*seconds, Path("report.html").stat().st_size / 1e6]


if __name__ == "__main__":
    if sys.argv[-1] in CASES:
        with tempfile.TemporaryDirectory() as temporary_directory, chdir(temporary_directory):
            print(json.dumps(measure_report(sys.argv[-1])))
    else:
        cases = list(CASES)[0 if BEARINGS.exists() and not TINY else 1 :]
        print_table(
            ["Training report on", "Added time (s)", "Added CPU (s)", "Size (MB)"],
            (
                [case, *json.loads(run_python(__file__, *["--tiny"] * TINY, case)[2])]
                for case in cases
            ),
        )
