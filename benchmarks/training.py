"""CPU time of `train` with validation: `auto` on tables, and three recipes at their full budgets.

Each recipe runs on unlike inputs. The script uses only the documented API, so `--baseline PYTHON`
can time each case in the interpreter of another version too, and report the worst speed-up of each
recipe. `--only TEXT` keeps the rows whose recipe or data contains TEXT. `--full` adds the larger
inputs.
"""

import argparse
import os
import subprocess
from itertools import tee
from pathlib import Path

import pandas as pd
from common import DATA, TINY, measure_cpu_time, print_table
from sklearn.datasets import load_digits, make_classification

import faultsift as fs
from faultsift.datasets import simulate_grinders, simulate_valves

#: Windows per recording that keep the decompositions of `valve-leak` to a few seconds.
VALVE_WINDOWS = 4


def make_table(n_rows=2000, n_columns=27, n_classes=7, **options):
    values, labels = make_classification(
        100 if TINY else n_rows,
        n_columns,
        n_informative=12,
        n_redundant=6,
        n_classes=n_classes,
        random_state=0,
        **options,
    )
    return pd.DataFrame(values).add_prefix("x").assign(label=[f"class {k}" for k in labels])


def make_skewed_table():
    """Return unequal classes, with columns that are skewed or have few distinct values."""
    table = make_table(weights=[0.35, 0.2, 0.2, 0.1, 0.08, 0.04], class_sep=2.0)
    table.iloc[:, :9] = 2 ** table.iloc[:, :9]
    table.iloc[:, 9:15] = (table.iloc[:, 9:15] / 3).round()
    return table


def load_digit_table():
    values, labels = load_digits(return_X_y=True)
    table = pd.DataFrame(values).add_prefix("x").assign(label=[f"digit {k}" for k in labels])
    return table.sample(frac=1, random_state=0)  # In their order, the rows are split as a log.


def load_flow_meter(name):
    table = pd.read_csv(DATA / "flowmeter" / f"Meter {name}", sep=r"\s+", header=None).dropna()
    labels = table.pop(table.columns[-1]).map("state {:.0f}".format)
    return table.add_prefix("x").assign(label=labels).sample(frac=1, random_state=0)


def iter_cases(full):
    """Yield the recipe, the name of the data, a function that returns it, and recipe changes."""
    yield "auto", "Simulated clusters, 2000 × 27", lambda: make_table(class_sep=1.5), {}
    if TINY:
        yield "flow-meter", "Simulated clusters", make_table, {"model.budget": 30}
        return
    yield "auto", "Simulated skewed columns, 2000 × 27", make_skewed_table, {}
    yield "auto", "Simulated noisy labels, 2000 × 27", lambda: make_table(flip_y=0.3), {}
    yield "auto", "Digits, 1797 × 64", load_digit_table, {}
    for name in "CD" if DATA.is_dir() else "":
        yield "flow-meter", f"Meter {name}", lambda name=name: load_flow_meter(name), {}
    for count in (4, 12):
        yield (
            "angle-grinder",
            f"{5 * count} simulated grinders, 20 s each",
            lambda count=count: list(simulate_grinders(units_per_class=count, seconds=20)),
            {},
        )
    for count in (VALVE_WINDOWS, 5 * VALVE_WINDOWS) if full else (VALVE_WINDOWS,):
        changes = {"windows.per_recording": count}
        yield "valve-leak", f"4 simulated valves, {24 * count} windows", simulate_valves, changes
    if DATA.is_dir():
        bearings = DATA / "cwru" / "bearings.csv"
        yield "angle-grinder", "CWRU bearings", lambda: bearings, {}
        yield (
            "valve-leak",
            "CWRU bearings, 2 windows each",
            lambda: bearings,
            {"windows.per_recording": 2},
        )


def measure_case(recipe, name, load_data, changes):
    data = load_data()
    if not TINY:  # A short run loads the kernels of the recipe.
        warm_up_changes = (
            {} if recipe == "auto" else {"model.budget": 30, "windows.per_recording": 1}
        )
        fs.train(
            data if isinstance(data, Path) else data[:150], recipe, changes=warm_up_changes, jobs=1
        )
    seconds, model = measure_cpu_time(fs.train, data, recipe, changes=changes, jobs=1)
    return recipe, name, seconds, model.evaluation.balanced_accuracy


def compare_case(baseline_python, case):
    """Return the row of `case`, followed by the baseline's seconds and accuracy, and the ratio."""
    command = [baseline_python, __file__, "--full", f"--only={case[0]}, {case[1]}."]
    output = subprocess.check_output(command + ["--tiny"] * TINY, text=True)
    baseline_seconds, baseline_accuracy = map(float, output.split("|")[-3:-1])
    row = measure_case(*case)
    return *row, baseline_seconds, baseline_accuracy, baseline_seconds / row[2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--only", default="", type=str.lower)
    parser.add_argument("--baseline", metavar="PYTHON")
    options = parser.parse_args()
    os.environ["FAULTSIFT_CACHE"] = "off"
    cases = [
        case
        for case in iter_cases(options.full)
        if options.only in f"{case[0]}, {case[1]}.".lower()
    ]
    header = ["Recipe", "Data", "CPU seconds", "Balanced accuracy"]
    if not options.baseline:
        print_table(header, (measure_case(*case) for case in cases))
        return
    rows, printed_rows = tee(compare_case(options.baseline, case) for case in cases)
    print_table([*header, "Baseline, s", "Baseline's accuracy", "Speed-up"], printed_rows)
    slowest_last = sorted(rows, key=lambda row: -row[-1])
    worst_rows = {row[0]: (*row[:2], row[-1]) for row in slowest_last}
    print_table(["Recipe", "Worst data", "Speed-up"], worst_rows.values())


if __name__ == "__main__":
    main()
