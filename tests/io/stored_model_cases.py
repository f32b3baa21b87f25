"""Simulated files that release 0.1 read differently, and the models that it trained on them.

To write the fixtures, run this file with that release's interpreter: ``python FILE DIRECTORY``.
"""

import json
import sys
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.io import savemat

import faultsift as fs
from faultsift.datasets import simulate_fleet

ROW_COUNT = 512
INDICES = np.arange(ROW_COUNT)
RECIPE = """
[windows]
samples = 64
[[features]]
kind = "statistics"
[[features]]
kind = "levels"
[model]
kind = "logistic"
[validation]
folds = 2
inner_folds = 2
"""


def write_csv(path, **columns):
    pd.DataFrame(columns).to_csv(path, index=False)


def write_counter(path, first, second):
    write_csv(path, time=INDICES / 1000, x=first, packet=(INDICES + 7) % 128, y=second)


def write_quality_codes(path, first, second):
    codes = np.round(4 * second + 100).astype(int)
    write_csv(path, time=INDICES / 1000, **{"P1": first, "P1 Quality": codes})


def write_second_timestamp(path, first, second):
    received = 1.7e9 + INDICES / 1000 + np.round(second * 1e-5, 6)
    write_csv(path, time=INDICES / 1000, x=first, received=received)


def write_clock_parts(path, first, second):
    write_csv(path, **{"1": 9, "2": 39, "3": 39, "4": 1000 * INDICES, "5": first, "6": second})
    path.write_text(path.read_text().partition("\n")[2])


def write_odd_step(path, first, second):
    write_csv(path, time=INDICES * 0.625, x=first, y=second)


def write_stacked_tags(path, first, second):
    times = pd.date_range("2024-01-31", periods=ROW_COUNT, freq="s")
    tags = np.repeat(["flow", "pressure"], ROW_COUNT)
    write_csv(path, time=np.tile(times, 2), tag=tags, value=np.r_[first, second])


def write_plain_rate(path, first, second):
    savemat(path, {"x": first, "rate": 200.0})


def write_sparse_column(path, first, second):
    write_csv(path, **{"time (s)": INDICES}, x=first, y=np.where(INDICES % 4, np.nan, second))


def write_tdms_codes(path, first, second):
    from nptdms import ChannelObject, TdmsWriter

    channels = {"x": first, "Quality": np.round(4 * second).astype(np.int32)}
    with TdmsWriter(path) as writer:
        writer.write_segment(
            [ChannelObject("run", *item, {"wf_increment": 1.0}) for item in channels.items()]
        )


#: The writer, file suffix and read options of each case.
CASES = {
    "counter": (write_counter, ".csv", {}),
    "counter-selected": (write_counter, ".csv", {"channel": "packet;x"}),
    "quality-codes": (write_quality_codes, ".csv", {}),
    "quality-codes-glob": (write_quality_codes, ".csv", {"channel": "P1*"}),
    "second-timestamp": (write_second_timestamp, ".csv", {}),
    "clock-parts": (write_clock_parts, ".csv", {"rate": 1000, "channel": "4;5;6"}),
    "odd-step": (write_odd_step, ".csv", {}),
    "stacked-tags": (write_stacked_tags, ".csv", {}),
    "plain-rate": (write_plain_rate, ".mat", {}),
    "sparse-column": (write_sparse_column, ".csv", {}),
    "tdms-codes": (write_tdms_codes, ".tdms", {}),
}


def write_case(name, directory):
    """Write four recordings of each of two classes, and return their paths."""
    writer, suffix, _ = CASES[name]
    rng, paths = np.random.RandomState(0), []  # Its stream is the same in every NumPy release.
    for label, scale in (("healthy", 1.0), ("worn", 1.15)):
        (directory / label).mkdir(parents=True)
        for number in range(4):
            paths.append(directory / label / f"{number}{suffix}")
            writer(paths[-1], *rng.normal(0, scale, (2, ROW_COUNT)).round(4))
    return paths


def simulate_machines(**options):
    faults = ["healthy", "outer", "inner"]
    return simulate_fleet(faults=faults, recordings_per_unit=1, rpm=(2400, 2400), **options)


def simulate_speed_cases():
    """Return recordings with a stated speed that is 4.6% off, and one that shows no speed."""
    machines = simulate_machines(units_per_class=3, seconds=4, seed=7, speed_error=0.002)
    tone = np.random.RandomState(0).normal(size=24_000) + np.sin(0.9074 * np.arange(24_000))
    without_speed = replace(machines[0], channels=[fs.Channel("x", tone, 12_000)], rpm=None)
    return [*(replace(machine, rpm=2510) for machine in machines[::2]), without_speed]


def write_fixtures(output_directory):
    changes = {"features": [{"kind": "fault-orders"}], "model.kind": "logistic"}
    machines = simulate_machines(units_per_class=3, seconds=2)
    model = fs.train(machines, changes=changes, out=output_directory / "one-speed.fsm")
    verdicts = fs.diagnose(model, simulate_speed_cases())
    expected = {"one-speed": [[verdict.label, verdict.probabilities] for verdict in verdicts]}
    for name, (_, _, options) in CASES.items():
        with TemporaryDirectory() as temporary, chdir(temporary):
            recipe, directory = Path("recipe.toml"), Path("data")
            paths = write_case(name, directory)
            is_slow = fs.read(paths[0], **options).channels[0].rate_hz <= 20
            unused = "statistics" if is_slow else "levels"
            recipe.write_text(RECIPE.replace(f'[[features]]\nkind = "{unused}"\n', ""))
            path = output_directory / f"{name}.fsm"
            model = fs.train(directory, recipe=recipe, out=path, **options)
            verdicts = fs.diagnose(model, paths[::4], **options)
            expected[name] = [[verdict.label, verdict.probabilities] for verdict in verdicts]
    (output_directory / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]).absolute())
