"""The ``auto`` recipe on feature tables, against three tree ensembles with default settings.

Each score is balanced accuracy over the same shuffled, stratified 5 folds. `--full` adds the
digits, and times a table of 100,000 rows. `--validation` instead measures the validation itself:
the coverage of its intervals, and the flow meters on held-out blocks.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from common import DATA, TINY, print_table
from sklearn import datasets
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold

import faultsift as fs

FULL = "--full" in sys.argv
REFERENCES = {
    "Forest": RandomForestClassifier(random_state=0),
    "Extra trees": ExtraTreesClassifier(random_state=0),
}
if not TINY:  # LightGBM is not in the `dev` extra.
    from lightgbm import LGBMClassifier

    REFERENCES["LightGBM"] = LGBMClassifier(verbose=-1, n_jobs=1, random_state=0)
FOLD_COUNT = 2 if TINY else 5
#: This script cross-validates, so the validation inside `train` is minimal. The model is the same.
TWO_FOLD_VALIDATION = {"validation.folds": 2}


def make_frame(values, labels):
    return pd.DataFrame(values).add_prefix("x").assign(label=[f"class {label}" for label in labels])


def iter_flow_meter_tables():
    for meter in "ABCD":
        cells = np.loadtxt(DATA / "flowmeter" / f"Meter {meter}")
        yield f"Flow meter {meter}", make_frame(cells[:, :-1], cells[:, -1].astype(int))


def iter_bundled_tables():
    for name in ("iris", "wine", "breast_cancer", *["digits"] * FULL):
        yield name, make_frame(*getattr(datasets, f"load_{name}")(return_X_y=True))


def iter_simulated_tables():
    rng = np.random.default_rng(7)

    def make_clusters(n_columns, **options):
        return datasets.make_classification(500, n_columns, random_state=7, **options)

    yield (
        "Simulated: 54 noise columns of 60",
        make_frame(*make_clusters(60, n_informative=4, n_classes=3)),
    )
    values, labels = make_clusters(12, n_informative=8, n_classes=4, class_sep=1.3)
    values = np.where(rng.random(values.shape) < 0.1, np.nan, np.exp(values))
    yield "Simulated: skewed, 10% missing", make_frame(values, labels)
    rare = make_clusters(12, n_informative=6, n_classes=4, weights=[0.8, 0.13, 0.05], class_sep=1.5)
    yield "Simulated: classes of 80% to 2%", make_frame(*rare)
    values, site = rng.normal(size=(500, 10)), rng.choice(list("abcdef"), 500)
    labels = (values[:, 0] * np.where(site < "d", 1, -1) > 0.3) + 2 * (values[:, 1] > 0.8)
    yield "Simulated: rules with a text column", make_frame(values, labels).assign(site=site)


def compute_scores(frame):
    """Return the balanced accuracy of auto, then of each reference model."""
    labels, cases = frame["label"].to_numpy(), frame.drop(columns="label")
    encoded = pd.get_dummies(cases).to_numpy(float)
    predicted = np.empty((1 + len(REFERENCES), len(frame)), dtype=object)
    splitter = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=0)
    for train, test in splitter.split(encoded, labels):
        model = fs.train(frame.iloc[train], label="label", changes=TWO_FOLD_VALIDATION)
        predicted[0, test] = [verdict.label for verdict in model.diagnose(cases.iloc[test])]
        with warnings.catch_warnings(action="ignore"):
            for index, reference in enumerate(REFERENCES.values(), 1):
                predicted[index, test] = reference.fit(encoded[train], labels[train]).predict(
                    encoded[test]
                )
    return [balanced_accuracy_score(labels, y_pred) for y_pred in predicted]


def measure_large_table():
    values, labels = datasets.make_classification(
        110_000, 40, n_informative=12, n_classes=5, n_clusters_per_class=3, random_state=7
    )
    frame, start = make_frame(values, labels), time.perf_counter()
    model = fs.train(frame[:100_000], label="label")
    seconds = time.perf_counter() - start
    y_pred = (
        REFERENCES["LightGBM"].fit(values[:100_000], labels[:100_000]).predict(values[100_000:])
    )
    auto_score = fs.evaluate(model, frame[100_000:]).balanced_accuracy
    reference_score = balanced_accuracy_score(labels[100_000:], y_pred)
    yield "Simulated: 100,000 × 40", auto_score, reference_score, seconds


def measure_interval_coverage():
    """Count the 95% intervals that miss the true score, which is 0.5 for random labels."""
    for model, row_count, unit_size, run_count in [
        ("lda", 60, 1, 100),
        ("knn", 60, 1, 100),
        ("lda", 120, 5, 100),
        ("auto", 60, 1, 100 if FULL else 20),
    ]:
        recipe = "auto" if model == "auto" else fs.Recipe(name=model, model={"kind": model})
        units, intervals = np.arange(row_count) // unit_size, []
        for seed in range(1 if TINY else run_count):
            rng = np.random.default_rng(seed)
            values = rng.normal(size=(row_count, 6))[units] + 0.3 * rng.normal(size=(row_count, 6))
            frame = make_frame(values, units % 2).assign(**{"unit": units} if unit_size > 1 else {})
            intervals.append(fs.train(frame, recipe, jobs=1).evaluation.interval)
        lows, highs = np.transpose(intervals)
        yield model, row_count, unit_size, len(lows), (lows > 0.5).sum(), (highs < 0.5).sum()


def measure_flow_meter_blocks():
    for name, frame in iter_flow_meter_tables():
        result = fs.train(frame, label="label").evaluation
        shares = result.right_and_ok_share, result.unknown_share, result.wrong_and_ok_share
        scores = (result.shuffled_balanced_accuracy, result.balanced_accuracy, *shares)
        yield name, result.split, *(f"{score:.3f}" for score in scores)


if __name__ == "__main__":
    if TINY or "--validation" in sys.argv:
        header = ["Model", "Rows", "Rows of a unit", "Runs", "Above chance", "Below chance"]
        print_table(header, measure_interval_coverage())
    if "--validation" in sys.argv:
        header = ["Table", "Split", "Shuffled", "Held out", "Right", "Unknown", "Wrong"]
        print_table(header, [] if TINY else measure_flow_meter_blocks())
        sys.exit()
    if TINY:
        *_, (name, frame) = *iter_bundled_tables(), *iter_simulated_tables()
        tables = [(name, frame[:60])]
    else:
        tables = [*iter_flow_meter_tables(), *iter_bundled_tables(), *iter_simulated_tables()]
    rows = ((name, *(f"{score:.3f}" for score in compute_scores(frame))) for name, frame in tables)
    print_table(["Table", "auto", *REFERENCES], rows)
    if FULL:
        print_table(["Table", "auto", "LightGBM", "Seconds to train auto"], measure_large_table())
