"""The five papers' experiments, under their own protocols and under leak-free ones.

python benchmarks/papers.py [--repeats N] [--sweeps] [SYSTEM ...]

By default, each recipe runs with its paper's full search budget. With --sweeps, the papers'
parameter studies run through `compare`, with the smaller budgets stated below.
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
from common import DATA, TINY, print_table
from sklearn.datasets import load_wine
from sklearn.model_selection import StratifiedShuffleSplit

import faultsift as fs
from faultsift.data import Channel, Recording
from faultsift.datasets import simulate_fleet, simulate_grinders, simulate_valves
from faultsift.diagnoser.fitting import fit_decision_model
from faultsift.io import ReadOptions, read_table
from faultsift.io.inputs import open_input
from faultsift.parallel import parallel_map
from faultsift.training.comparison_result import group_by_conditions
from faultsift.training.preparation import prepare_dataset
from faultsift.tuning import TunedSVC
from faultsift.tuning.transforms import fit_transforms

HEADER = ("Data", "The paper's protocol, %", "Leak-free, %")
#: Synthetic, because the paper does not print its matrix.
MATRIX = pd.DataFrame(
    [
        ["valve shaft seized", 0.6, 0.2, 0.9, 0.0, 0.1, 0.8],
        ["blade broken", 0.7, 0.9, 0.4, 0.1, 0.0, 0.2],
        ["oil pipe ruptured", 0.1, 0.3, 0.2, 0.9, 0.9, 0.1],
        ["piston stuck", 0.2, 0.1, 0.6, 0.3, 0.1, 0.9],
        ["drive shaft broken", 0.0, 0.6, 0.9, 0.8, 0.1, 0.5],
    ],
    columns=["cause", "hot exhaust", "vibration", "speed drop", "oil light", "oil use", "no rise"],
)
#: The evaluations of each search in the sweeps, and its inner folds.
SWEEP_BUDGETS = {"valve-leak": 200, "flow-meter": 200, "check-valve": 20, "engine": 40}
SWEEP_INNER_FOLDS = {"valve-leak": 3, "flow-meter": 3, "check-valve": 5, "engine": 3}
TINY_BUDGET = 4
TINY_CHANGES = {"validation.folds": 2, "validation.inner_folds": 2}
#: The check-valve paper's windows, and the number of time blocks that they are grouped in.
WINDOW_SAMPLES, WINDOW_COUNT, BLOCK_COUNT = 1280, 10 if TINY else 60, 5


def load_recipe(name, changes=None):
    """Return a built-in recipe with `changes`, reduced to a minimal size under ``--tiny``."""
    recipe = fs.load_recipe(name, changes)
    if not TINY:
        return recipe
    reductions = {
        "valve-leak": {"features.trials": 2, "windows.samples": 256},
        "engine": {"matrix.copies": 6},
    }
    tiny_changes = TINY_CHANGES | {"model.budget": TINY_BUDGET, "windows.per_recording": 10}
    return fs.load_recipe(recipe, tiny_changes | reductions.get(name, {}))


def load_recordings(manifest):
    """Return the path of a public manifest or, under ``--tiny``, simulated recordings."""
    if not TINY:
        return DATA / manifest
    fleet = simulate_fleet(
        faults=["healthy", "outer"], units_per_class=2, recordings_per_unit=1, seconds=2
    )
    return [replace(item, rpm=None, orders=None, conditions={"load": "0"}) for item in fleet]


def load_meter(letter):
    """Return a flow meter's table in its published row order or, under ``--tiny``, another."""
    if TINY:
        frame = load_wine(as_frame=True).frame[::3].reset_index(drop=True)
    else:
        frame = read_table(DATA / "flowmeter" / f"Meter {letter}").frame
    return frame.set_axis([*(f"x{name}" for name in frame.columns[:-1]), "label"], axis=1)


def add_row_times(frame):
    """Add a time column, so that blocks of consecutive rows are held out."""
    return frame.assign(time=np.arange(len(frame), dtype=float))


def make_shuffled_splits(data, recipe, test_fraction, repeats):
    """Return the windows or rows as if independent, and random stratified splits of them."""
    table = prepare_dataset(
        data, open_input(data, ReadOptions()), ReadOptions(), recipe, seed=0
    ).table
    table = replace(table, recordings=np.arange(len(table)), units=np.full(len(table), -1))
    splitter = StratifiedShuffleSplit(repeats, test_size=test_fraction, random_state=0)
    return table, list(splitter.split(table.values, table.labels))


def score_shuffled(data, recipe, test_fraction, repeats):
    """Return the accuracy over shuffled windows or rows, with tuning on the training part."""
    table, splits = make_shuffled_splits(data, recipe, test_fraction, repeats)

    def score_split(split):
        train, test = split
        model, _ = fit_decision_model(table.take_rows(train), recipe, seed=0)
        predictions = model.predict(table.values[test], np.arange(len(test)))
        return np.mean(predictions.labels == table.labels[test])

    return format_scores(parallel_map(score_split, splits))


def score_tuned_on_test(data, recipe, repeats):
    """Return the best test accuracy of any search candidate, as the flow-meter paper does."""
    table, splits = make_shuffled_splits(data, recipe, 0.2, repeats)
    settings = recipe.model.model_dump(include={"kernel", "degree", "budget", "population"})

    def score_split(split):
        preprocessing, _ = fit_transforms(recipe.transforms, table.values[split[0]])
        search = TunedSVC(recipe.model.optimizer, cv=[split], refit=False, **settings)
        return search.fit(preprocessing.apply(table.values), table.labels).best_score_

    return format_scores(parallel_map(score_split, splits))


def score_leak_free(data, recipe):
    """Return the cross-validated balanced accuracy with its interval."""
    [result] = fs.compare(data, [recipe], baselines=False, budget=recipe.model.budget)
    score, low, high = 100 * np.array([result.mean, *result.evaluation.interval])
    return f"{score:.1f} ({low:.0f} to {high:.0f}), by {result.evaluation.split}"


def format_scores(scores):
    percentages = 100 * np.array(scores)
    return f"{percentages.mean():.1f} ± {percentages.std():.1f} (best {percentages.max():.1f})"


def score_both_protocols(name, data, recipe, test_fraction, repeats):
    shuffled = score_shuffled(data, recipe, test_fraction, repeats)
    return name, shuffled, score_leak_free(data, recipe)


def score_valve_leak(repeats):
    recipe, fan_end = load_recipe("valve-leak"), load_recordings("cwru/fan-end-nine.csv")
    valves = simulate_valves(valves=2, seconds=0.02) if TINY else simulate_valves(valves=6)
    tasks = {
        "CWRU fan end, 9 classes": (fan_end, recipe),
        "The same with 10 sifts a mode": (fan_end, fs.load_recipe(recipe, {"features.sifts": 10})),
        "Pipe leaks, 5 classes": (load_recordings("pipe-leak/leaks.csv"), recipe),
        "Simulated valves, 6 openings": (valves, recipe),
    }
    rows = (score_both_protocols(name, *task, 0.2, repeats) for name, task in tasks.items())
    print_table(HEADER, rows)


def score_flow_meter(repeats):
    recipe = load_recipe("flow-meter")

    def score_meter(letter):
        frame = load_meter(letter)
        return (
            f"Meter {letter}",
            score_tuned_on_test(frame, recipe, 4 * repeats),
            score_shuffled(frame, recipe, 0.2, 4 * repeats),
            score_leak_free(add_row_times(frame), recipe),
        )

    header = ("Data", "The paper's protocol, %", "Tuned on training rows, %", "Leak-free, %")
    print_table(header, map(score_meter, "A" if TINY else "ABCD"))


def score_angle_grinder(repeats):
    recipe = load_recipe("angle-grinder")
    size = {"units_per_class": 2, "seconds": 3} if TINY else {"units_per_class": 84}
    tasks = {
        "Gearbox, 2 classes": (load_recordings("gearbox/loads.csv"), repeats),
        "Simulated grinders, 25,200 × 62": (list(simulate_grinders(**size)), 1),
    }
    rows = (
        score_both_protocols(name, data, recipe, 0.2, count)
        for name, (data, count) in tasks.items()
    )
    print_table(HEADER, rows)


def score_check_valve(repeats):
    variants = {
        "MWPE, twin ELM": {},
        "MPE, twin ELM": {"features.measure": "permutation"},
        "MSE, twin ELM": {"features.measure": "sample"},
        "MWPE, ELM": {"model.kind": "elm"},
    }
    data = load_recordings("cwru/fan-end-nine.csv")
    rows = (
        score_both_protocols(name, data, load_recipe("check-valve", changes), 0.4, 4 * repeats)
        for name, changes in variants.items()
    )
    print_table(("CWRU fan end, 9 classes", *HEADER[1:]), rows)


def score_engine(repeats):
    variants = {"Tuned by GA": {}, "Untuned": {"model.optimizer": "none"}}
    rows = (
        (name, score_leak_free(MATRIX, load_recipe("engine", changes)))
        for name, changes in variants.items()
    )
    print_table(("A synthetic matrix with simulated noise", "Nested, %"), rows)


def run_study(data, system, repeats, sweep=None, baselines=False, changes=None, per=None):
    """Run `compare` with the sweep budget of `system`, and print its ranking."""
    if TINY:
        sweep = sweep and {key: values[:2] for key, values in sweep.items()}
    changes = {"validation.inner_folds": SWEEP_INNER_FOLDS[system]} | (changes or {})
    results = fs.compare(
        data,
        [load_recipe(system, changes)],
        baselines=baselines,
        budget=TINY_BUDGET if TINY else SWEEP_BUDGETS[system],
        sweep=sweep,
        repeats=repeats,
        per=per,
    )
    for conditions, ranking in group_by_conditions(results).items():
        rows = (
            (item.recipe, f"{100 * item.mean:.1f} ± {100 * (item.std or 0):.1f}", item.edge)
            for item in ranking
        )
        title = f"Split by {ranking[0].evaluation.split} {conditions}"
        print_table((title, "Score, %", "Against the best"), rows)


def sweep_valve_leak(repeats):
    """Score the recipe and its baselines for each operating condition: here, each motor load."""
    run_study(
        load_recordings("cwru/bearings.csv"),
        "valve-leak",
        repeats,
        baselines=["pso"] if TINY else True,
        changes={"windows.per_recording": 5},
        per="load",
    )


def sweep_flow_meter(repeats):
    """Sweep on shuffled rows of meter D, as the paper does."""
    shuffled = load_meter("D").sample(frac=1, random_state=0, ignore_index=True)
    sweeps = {
        "transforms.kernel-pca.kernel": ["poly", "linear", "rbf"],
        "transforms.kernel-pca.components": [11, 18, 25, 32],
        "model.population": [20, 30, 40, 50],
        "model.budget": [30 + 34 * iterations for iterations in (1, 5, 15)],
        "model.kernel": ["linear", "poly", "rbf", "sigmoid"],
        "model.degree": [1, 2, 3, 4],
    }
    for key, values in sweeps.items():
        run_study(shuffled, "flow-meter", repeats, {key: values})
    run_study(shuffled, "flow-meter", repeats, baselines=["svm+no-kpca"] if TINY else True)


def split_into_windows(data):
    """Return one recording per window, with its time block as the unit.

    `compare` then scores single windows, as the paper does, but holds out whole blocks. With one
    verdict per block, nearly every setting would score 100%.
    """
    windows = []
    for source in open_input(data, ReadOptions()):
        recording = source if isinstance(source, Recording) else source.read()
        channel = recording.channels[0]
        starts = np.linspace(0, len(channel.samples) - WINDOW_SAMPLES, WINDOW_COUNT).astype(int)
        for index, start in enumerate(starts):
            samples = np.asarray(channel.samples[start : start + WINDOW_SAMPLES])
            unit = f"{recording.name}, block {index * BLOCK_COUNT // WINDOW_COUNT}"
            channels = [Channel("vibration", samples, channel.rate_hz)]
            windows.append(Recording(channels, f"{recording.name}, {index}", recording.label, unit))
    return windows


def sweep_check_valve(repeats):
    windows = split_into_windows(load_recordings("cwru/fan-end-nine.csv"))
    composite = {"features.composite": [False, True]}
    for measure in ("weighted-permutation", "permutation", "sample"):
        print(f"\n{measure} entropy")
        run_study(windows, "check-valve", repeats, composite, changes={"features.measure": measure})
    run_study(windows, "check-valve", repeats, {"model.optimizer": ["none", "acd-de"]})
    run_study(windows, "check-valve", repeats, {"model.hidden_nodes": [20, 50, 80, 200]})
    scales = {"features.scales": [1, 5, 10, 20]}  # Each scale is one feature.
    run_study(windows, "check-valve", repeats, scales, baselines=["elm", "svm"])


def sweep_engine(repeats):
    run_study(MATRIX, "engine", repeats, {"matrix.noise": [0.05, 0.15, 0.3, 0.45]}, baselines=True)


SCORES = {
    "valve-leak": score_valve_leak,
    "flow-meter": score_flow_meter,
    "angle-grinder": score_angle_grinder,
    "check-valve": score_check_valve,
    "engine": score_engine,
}
SWEEPS = {
    "valve-leak": sweep_valve_leak,
    "flow-meter": sweep_flow_meter,
    "check-valve": sweep_check_valve,
    "engine": sweep_engine,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", choices=list(SCORES), metavar="SYSTEM")
    parser.add_argument("--repeats", type=int, default=1 if TINY else 5)
    parser.add_argument("--sweeps", action="store_true")
    arguments = parser.parse_args()
    for experiments in [SCORES, SWEEPS] if TINY else [SWEEPS if arguments.sweeps else SCORES]:
        for system, run_experiment in experiments.items():
            if system in (arguments.systems or SCORES):
                print(f"\n## {system}")
                run_experiment(arguments.repeats)
