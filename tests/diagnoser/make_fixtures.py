"""Write a small model file of each kind, and its verdicts, all from simulated data.

Run it once for each new format version. The files of earlier versions never change.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import faultsift as fs
from faultsift.datasets import simulate_fleet, simulate_grinders
from faultsift.datasets.saving import save_recordings
from faultsift.diagnoser.fitting import fit_decision_model
from faultsift.diagnoser.migrations import FORMAT_VERSION
from faultsift.recipes import to_toml
from faultsift.training.fit import get_training_run
from faultsift.tuning.result import fit_present_classes

OUTPUT_DIRECTORY = Path(__file__).parent / f"v{FORMAT_VERSION}"
BASELINES = ("logistic", "lda", "knn", "naive-bayes", "tree", "forest", "boosting", "mlp", "elm")
FAST_CHANGES = {"model.budget": 40, "windows.per_recording": 3}


def make_fleet(n_units, seed):
    faults = ("healthy", "outer", "gear", "imbalance")
    return simulate_fleet(
        units_per_class=n_units,
        recordings_per_unit=1,
        seconds=2,
        rate_hz=5000,
        rpm=(2400, 3000),
        faults=faults,
        severity=(0.7, 1),
        seed=seed,
    )


def make_table(n_rows, seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(n_rows) % 3
    frame = pd.DataFrame(rng.normal(labels[:, None], 0.4, (n_rows, 3)), columns=["a", "b", "c"])
    frame["site"] = rng.choice(["north", "south"], n_rows)
    return frame.round(3).assign(label=np.array(["good", "worn", "broken"])[labels])


def train_models():
    """Yield the name of each model, the model, and the name of its input file."""
    machines, table = make_fleet(4, 0), make_table(45, 0)
    yield "auto", fs.train(machines), "machines.csv"
    yield "classic", fs.train(machines, "classic", changes=FAST_CHANGES), "machines.csv"
    few_trials = FAST_CHANGES | {"features.trials": 8}
    yield "valve-leak", fs.train(machines, "valve-leak", changes=few_trials), "machines.csv"
    yield "check-valve", fs.train(machines, "check-valve"), "machines.csv"
    healthy = simulate_fleet(faults=["healthy"], seconds=4, rate_hz=5000, rpm=(2400, 3000))
    yield "healthy-only", fs.train(healthy, "healthy-only"), "machines.csv"
    grinders = save_recordings(
        list(simulate_grinders(units_per_class=2, seconds=3)), OUTPUT_DIRECTORY / "g.csv"
    )
    yield "angle-grinder", fs.train(grinders, "angle-grinder", changes=FAST_CHANGES), "grinder.csv"
    for path in [*(OUTPUT_DIRECTORY / "g").iterdir(), grinders]:
        path.unlink()
    (OUTPUT_DIRECTORY / "g").rmdir()

    yield "auto-table", fs.train(table), "rows.csv"
    yield "flow-meter", fs.train(table, "flow-meter", changes=FAST_CHANGES), "rows.csv"
    for kind in BASELINES:
        yield kind, fs.train(table, "classic", changes={"model.kind": kind}), "rows.csv"
    log = pd.DataFrame(np.random.default_rng(0).normal(0, 0.4, (300, 3)), columns=["a", "b", "c"])
    yield (
        "healthy-only-log",
        fs.train(log.assign(time=np.arange(300.0)), "healthy-only"),
        "rows.csv",
    )
    matrix = pd.DataFrame({"cause": ["x", "y"], "hot": [0.9, 0.1], "loud": [0.2, 0.8]})
    symptoms = [
        {"name": "hot", "reading": "a", "shape": "ramp", "points": [0, 2]},
        {"name": "loud", "reading": "b", "shape": "sigmoid", "points": [1, -0.5]},
    ]
    changes = {"model.budget": 40, "matrix.copies": 12, "symptoms": symptoms}
    yield "engine", fs.train(matrix, "engine", changes=changes), "rows.csv"
    yield from train_rare_kind_models()
    yield from train_process_models()
    yield from train_decision_models()


def train_rare_kind_models():
    """Yield models with the kinds and steps that no built-in recipe selects on the data above."""
    bearings = [
        recording for recording in make_fleet(4, 0) if recording.label in ("healthy", "outer")
    ]
    changes = {"features": [{"kind": "fault-orders"}]}
    yield "pattern", fs.train(bearings, changes=changes), "machines.csv"

    table = make_table(45, 0)
    table.loc[table["label"] == "worn", "b"] = np.nan
    make_table(3, 1).assign(b=[0.3, np.nan, 2.2]).to_csv(
        OUTPUT_DIRECTORY / "missing-values.csv", index=False
    )
    yield "flag-gaps", fs.train(table), "missing-values.csv"

    # These two kinds arise only where some classes have no training rows.
    model = fs.train(make_table(45, 0), "classic", changes={"model.kind": "lda"})
    training = get_training_run(model)
    features = training.dataset.table
    two_classes = features.take_rows(np.flatnonzero(features.labels < 2))
    decision_model, _ = fit_decision_model(two_classes, training.recipe, 0)
    yield "all-classes", model.model_copy(update={"judge": decision_model}), "rows.csv"
    constant = fit_present_classes(None, features.take_rows(np.flatnonzero(features.labels == 0)))
    decision_model = model.judge.model_copy(update={"model": constant})
    yield "constant", model.model_copy(update={"judge": decision_model}), "rows.csv"

    manifest = pd.read_csv(OUTPUT_DIRECTORY / "machines.csv").assign(physical_unit="g")
    manifest.to_csv(OUTPUT_DIRECTORY / "machines-in-g.csv", index=False)
    machines = [
        replace(recording, channels=(replace(recording.channels[0], physical_unit="g"),))
        for recording in make_fleet(4, 0)
    ]
    for kind in ("order-spectrum", "band-spectrum", "modulation", "velocity"):
        changes = {"features": [{"kind": kind}], "model.kind": "lda"}
        yield kind, fs.train(machines, changes=changes), "machines-in-g.csv"


def make_currents(n_cases, seed):
    """Return short three-phase currents. In every second case, one phase is higher."""
    rng, is_unbalanced = np.random.default_rng(seed), np.arange(n_cases) % 2
    cases = np.sin(np.pi * np.arange(256) / 10 - np.c_[0:3] * 2 * np.pi / 3)
    cases = cases + rng.normal(0, 0.05, (n_cases, 3, 256))
    cases[:, 0] *= 1 + 0.2 * is_unbalanced[:, None]
    return fs.make_recordings(cases, np.where(is_unbalanced, "short", "good"), rate=1000)


def train_process_models():
    """Yield models of cycles, of whole recordings and of a labelled log."""
    save_recordings(make_currents(2, 1), OUTPUT_DIRECTORY / "currents.csv")
    currents = make_currents(24, 0)
    shapes = [{"kind": "interval-quantiles", "depth": 2}, {"kind": "convolutions", "kernels": 4}]
    yield "cycles", fs.train(currents, changes={"features": shapes}), "currents.csv"
    steps = [{"kind": "local-convolutions", "kernels": 4}, {"kind": "cycle-profile"}]
    changes = {"features": steps, "model.kind": "lda"}
    yield "cycle-profile", fs.train(currents, changes=changes), "currents.csv"
    steps = [{"kind": "mel-bands", "bands": 4}, {"kind": "correlations"}, {"kind": "three-phase"}]
    changes = {"features": [*steps, *shapes], "model.kind": "lda"}
    yield "three-phase", fs.train(currents, changes=changes), "currents.csv"
    changes = {"features": [{"kind": "statistics"}, shapes[0]]}
    model = fs.train(currents[::2], "healthy-only", changes=changes)
    yield "recording-monitor", model, "currents.csv"

    steps = [{"kind": "recording-mel-bands", "bands": 4}, {"kind": "recording-statistics"}]
    changes = {"features": steps, "model.kind": "lda", "windows.revolutions": 20}
    yield "pooled", fs.train(make_fleet(4, 0), changes=changes), "machines.csv"

    log = make_table(600, 0).sort_values("label", kind="stable")
    log = log.assign(time=np.arange(600.0), c=log["c"].rolling(5, min_periods=1).mean())
    log[195:205].drop(columns="label").to_csv(OUTPUT_DIRECTORY / "log.csv", index=False)
    yield "history", fs.train(log), "log.csv"


def train_decision_models():
    """Yield models with a mixed class and an escape limit, and with baselines by unit."""
    machines = [
        recording if recording.label == "healthy" else replace(recording, label="bad")
        for recording in make_fleet(4, 0)
    ]
    yield "mixed-class", fs.train(machines, healthy="healthy", max_escape_rate=0.1), "machines.csv"

    rows = np.arange(400)
    log = pd.DataFrame(np.random.default_rng(0).normal(0, 0.4, (400, 3)), columns=["a", "b", "c"])
    log = log.assign(a=log["a"] + 8 * (rows // 50 % 2), unit=np.where(rows < 200, "left", "right"))
    yield "unit-baselines", fs.train(log, "healthy-only"), "rows.csv"


def main():
    OUTPUT_DIRECTORY.mkdir()
    save_recordings(make_fleet(1, 1)[:2], OUTPUT_DIRECTORY / "machines.csv")
    save_recordings([next(simulate_grinders(seconds=1, seed=1))], OUTPUT_DIRECTORY / "grinder.csv")
    make_table(3, 1).to_csv(OUTPUT_DIRECTORY / "rows.csv", index=False)
    expected = {}
    for name, model, input_name in train_models():
        model.save(OUTPUT_DIRECTORY / f"{name}.fsm")
        verdicts = [
            {
                "status": verdict.status,
                "label": verdict.label,
                "probabilities": verdict.probabilities,
                "novelty": verdict.novelty,
            }
            for verdict in fs.diagnose(model, OUTPUT_DIRECTORY / input_name)
        ]
        expected[name] = {"input": input_name, "verdicts": verdicts}
    (OUTPUT_DIRECTORY / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    for name in fs.recipe_names():
        (OUTPUT_DIRECTORY / f"{name}.toml").write_text(to_toml(fs.load_recipe(name)))


if __name__ == "__main__":
    main()
