"""The held-out accuracy and the CPU cost of each family of physical features."""

import os
import time
from dataclasses import replace

import numpy as np
from common import DATA, TINY, print_table

import faultsift as fs
from faultsift.data import parse_orders
from faultsift.datasets import simulate_fleet
from faultsift.io import open_data
from faultsift.recipes import load_recipe

KINDS = ("fault-orders", "order-spectrum", "modulation", "band-spectrum")
DEFECTS = ("inner", "outer", "ball")
RIGS = {
    "600 to 1000 rpm, 50 kHz": {"rate_hz": 50_000, "rpm": (600, 1000)},
    "Rollers (ZA-2115), 20 kHz": {"rate_hz": 20_000, "bearings": ["ZA2115"]},
    "Recordings of 1 s, 25.6 kHz": {"rate_hz": 25_600, "seconds": 1, "rpm": (1200, 2400)},
    "Speed up to 5% off": {"speed_error": 0.05},
    "Speed up to 5% off, 5 kHz": {"rate_hz": 5000, "speed_error": 0.05},
}


def train_model(data, kind, **options):
    changes = {"features": [{"kind": kind}]}
    if TINY:
        changes |= {"model.kind": "lda", "validation.folds": 2}
    return fs.train(data, changes=changes, jobs=1, **options)


def score_model(model, recordings):
    """Return the balanced accuracy, and the fraction that is incorrect with status ``ok``."""
    verdicts = fs.diagnose(model, recordings, jobs=1)
    y_true = np.array([recording.label for recording in recordings])
    is_correct = y_true == [verdict.label for verdict in verdicts]
    is_ok = np.array([verdict.status == "ok" for verdict in verdicts])
    balanced = np.mean([is_correct[y_true == label].mean() for label in set(y_true)])
    return f"{balanced:.2f}", f"{(is_ok & ~is_correct).mean():.0%}"


def read_manifest(manifest):
    """Read a public data set or, with ``--tiny``, simulate a small one of the same structure."""
    if TINY:
        fleet = simulate_fleet(faults=DEFECTS, units_per_class=4, recordings_per_unit=1, seconds=1)
        return [
            replace(
                recording,
                unit=f"{('de', 'fe')[index % 2]}-{recording.unit}",
                conditions=dict.fromkeys(("size", "rpm", "load"), str(index % 2)),
            )
            for index, recording in enumerate(fleet)
        ]
    return [source.read() for source in open_data(DATA / manifest)]


def measure_families():
    """Yield the accuracy of each family. Families that need no speed are not given it."""
    for manifest, condition, kinds in (
        ("cwru/bearings.csv", "size", KINDS),
        ("uestc/speeds.csv", "rpm", KINDS[1:]),
        ("gearbox/loads.csv", "load", KINDS[2:]),
    ):
        with_speed = [
            replace(
                recording,
                conditions={"group": recording.conditions.get(condition, str(recording.rpm))},
            )
            for recording in read_manifest(manifest)
        ]
        without_speed = [replace(recording, rpm=None) for recording in with_speed]
        models = (
            train_model(with_speed if "order" in kind else without_speed, kind, hold_out="group")
            for kind in kinds
        )
        scores = [f"{model.evaluation.balanced_accuracy:.2f}" for model in models]
        yield f"{manifest}, by {condition}", *["–"] * (len(KINDS) - len(kinds)), *scores


def measure_transfer():
    bearings = read_manifest("cwru/bearings.csv")
    drive, fan = (
        [recording for recording in bearings if recording.unit.startswith(end)]
        for end in ("de", "fe")
    )
    yield "CWRU drive end (6205)", "Fan end (6203)", *score_model(train_model(drive, KINDS[0]), fan)
    yield "CWRU fan end", "Drive end", *score_model(train_model(fan, KINDS[0]), drive)
    model = train_model(bearings, KINDS[0])
    for seed, (name, rig) in enumerate(RIGS.items(), 100):
        fleet = simulate_fleet(
            faults=DEFECTS,
            units_per_class=1 if TINY else 12,
            recordings_per_unit=1,
            seed=seed,
            **rig,
        )
        yield "CWRU", f"Simulated: {name}", *score_model(model, fleet)


def measure_step_costs():
    """Yield the cost of each step of ``auto``. The first includes the shared spectra."""
    context = fs.StepContext(25_600, 1500, parse_orders("6205;teeth=23"), "g")
    windows = np.random.default_rng(0).standard_normal((6, 76_800))
    steps = [
        step
        for step in load_recipe("auto").features
        if not (step.is_for_slow_channels or step.is_fallback)
    ]
    seconds = np.empty((1 if TINY else 20, len(steps)))
    for row in seconds:
        batch = fs.WindowBatch(windows)
        for index, step in enumerate(steps):
            start = time.process_time()
            step.compute(batch, context)
            row[index] = time.process_time() - start
    costs = seconds.min(axis=0) / windows.size * 1e9
    yield from zip([*(step.kind for step in steps), "all"], [*costs, costs.sum()], strict=True)


if __name__ == "__main__":
    os.environ["FAULTSIFT_CACHE"] = "off"
    print_table(["Set, and what is held out", *KINDS], measure_families())
    print_table(
        ["Trained on", "Tested on", "Balanced accuracy", "Wrong and ok"], measure_transfer()
    )
    print_table(["Step of auto", "ns a sample"], measure_step_costs())
