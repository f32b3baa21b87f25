"""Accuracy on held-out machines and conditions against a forest and MiniRocket, and training time.

Scores are balanced accuracy over recordings or rows, with default settings. The forest uses time
statistics and packet energies. It and MiniRocket classify 12 windows of 2048 samples from each
recording, by majority vote. aeon is not in the `bench` extra because it pins an older
scikit-learn: install it with ``pip install --no-deps aeon deprecated wrapt``.
"""

import os
from operator import attrgetter

import numpy as np
from common import DATA, TINY, measure_cpu_time, print_table
from healthy import measure_skab
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from svm_tables import compute_window_features
from tables import REFERENCES, compute_scores, iter_flow_meter_tables
from threadpoolctl import threadpool_limits

import faultsift as fs
from faultsift.datasets import simulate_fleet
from faultsift.io import open_data

BEARINGS, SPEEDS = DATA / "cwru" / "bearings.csv", DATA / "uestc" / "speeds.csv"
DEFECTS = ("inner", "outer", "ball")
#: Simulated rigs. Their sensor gains differ by a factor of up to 100 between machines.
RIGS = {
    "25.6 kHz, 600-900 rpm": {"rate_hz": 25_600, "rpm": (600, 900), "seconds": 8, "seed": 11},
    "8 kHz, 2000-3000 rpm": {"rate_hz": 8000, "rpm": (2000, 3000), "seed": 12},
}


def read_recordings(manifest):
    return [source.read() for source in open_data(manifest)]


def get_labels(items):
    return np.array([item.label for item in items])


def extract_windows(recordings, size=2048, count=12):
    """Return (n_recordings, count, size), evenly spaced over each recording."""
    windows = []
    for recording in recordings:
        signal = np.asarray(recording.channels[0].samples[:], float)
        starts = np.linspace(0, len(signal) - size, count, dtype=int)
        windows.append([signal[start : start + size] for start in starts])
    return np.array(windows)


def make_forest():
    features = FunctionTransformer(compute_window_features)
    return make_pipeline(features, RandomForestClassifier(random_state=0))


def make_minirocket():
    from aeon.classification.convolution_based import MiniRocketClassifier

    return MiniRocketClassifier(random_state=0, n_jobs=1)


BASELINES = {"Forest": make_forest} | ({} if TINY else {"MiniRocket": make_minirocket})


def predict_by_vote(make_model, splits, **window_options):
    """Return a baseline's label for each test recording of each (training, test) split."""
    y_pred = []
    for training, test in splits:
        windows = extract_windows(training, **window_options)
        labels = np.repeat(get_labels(training), windows.shape[1])
        model = make_model().fit(np.vstack(windows), labels)
        window_labels = model.predict(np.vstack(extract_windows(test, **window_options)))
        for votes in window_labels.reshape(len(test), -1):
            names, counts = np.unique(votes, return_counts=True)
            y_pred.append(names[counts.argmax()])
    return y_pred


def compute_unknown_rate(verdicts):
    return np.mean([verdict.status == "unknown" for verdict in verdicts])


def measure_task(task, splits):
    y_true = get_labels([recording for _, test in splits for recording in test])
    verdicts = [
        verdict for training, test in splits for verdict in fs.diagnose(fs.train(training), test)
    ]
    predictions = [get_labels(verdicts)]
    predictions += [predict_by_vote(make_model, splits) for make_model in BASELINES.values()]
    accuracies = [f"{balanced_accuracy_score(y_true, y_pred):.3f}" for y_pred in predictions]
    is_wrong_and_ok = (predictions[0] != y_true) & [verdict.status == "ok" for verdict in verdicts]
    return (
        task,
        *accuracies,
        f"{compute_unknown_rate(verdicts):.1%}",
        f"{is_wrong_and_ok.mean():.1%}",
    )


def split_by_key(recordings, key):
    """Return (the other recordings, those with that value) for each value of `key`."""
    return [
        ([x for x in recordings if key(x) != value], [x for x in recordings if key(x) == value])
        for value in sorted(set(map(key, recordings)))
    ]


def measure_recording_tasks(bearings, size_splits, speeds):
    yield measure_task("Unseen bearings: CWRU, one size held out", size_splits)
    single_speed_splits = [split[::-1] for split in split_by_key(speeds, attrgetter("rpm"))]
    yield measure_task("Unseen speeds: UESTC, trained on one", single_speed_splits)
    for name, rig in RIGS.items():
        fleet = simulate_fleet(faults=DEFECTS, bearings=("6204", "6206"), **rig)
        yield measure_task(f"Trained on CWRU, simulated rig at {name}", [(bearings, fleet)])
    yield measure_task("Trained on the last of these, CWRU", [(fleet, bearings)])


def measure_unseen_faults(task, recordings, key):
    """Hold out each class, and with it each value of `key`. Return the rates of ``unknown``."""
    unseen_verdicts, known_verdicts = [], []
    for known, unseen in split_by_key(recordings, attrgetter("label")):
        for training, test in split_by_key(known, key):
            model = fs.train(training)
            unseen_verdicts += fs.diagnose(model, unseen)
            known_verdicts += fs.diagnose(model, test)
    rates = map(compute_unknown_rate, (unseen_verdicts, known_verdicts))
    return task, *(f"{rate:.1%}" for rate in rates)


def measure_training_time(size_splits):
    """Time `train` from its files, and MiniRocket's folds from memory, with one thread each."""
    seconds, model = measure_cpu_time(fs.train, BEARINGS, hold_out="size", jobs=1)
    size = round(model.layout.seconds * model.layout.inputs[0].rate_hz)
    count = round(len(fs.extract_features(BEARINGS)) / len(model.evaluation.cases))
    for name, window_options in {
        f"The same: {count} of {size} samples": {"size": size, "count": count},
        "12 of 2048 samples": {},
    }.items():
        baseline_seconds, _ = measure_cpu_time(
            predict_by_vote, make_minirocket, size_splits, **window_options
        )
        yield name, seconds, baseline_seconds, f"{baseline_seconds / seconds:.1f}×"


def main():
    os.environ["FAULTSIFT_CACHE"] = "off"
    task_header = ["Task", "auto", *BASELINES, "auto: unknown", "auto: wrong and ok"]
    unseen_header = ["Held-out class", "Held-out class: unknown", "Known classes: unknown"]
    if TINY:
        fleet = simulate_fleet(faults=DEFECTS, units_per_class=4, recordings_per_unit=1, seconds=2)
        test_names = {recording.name for recording in fleet[::2]}

        def is_test(recording):
            return recording.name in test_names

        print_table(task_header, [measure_task("Simulated", split_by_key(fleet, is_test)[:1])])
        print_table(unseen_header, [measure_unseen_faults("Simulated", fleet, is_test)])
        return
    bearings, speeds = read_recordings(BEARINGS), read_recordings(SPEEDS)
    size_splits = split_by_key(bearings, lambda recording: recording.conditions["size"])
    print_table(task_header, measure_recording_tasks(bearings, size_splits, speeds))
    keys = {"speed": attrgetter("rpm"), "half": lambda recording: recording.name.endswith("_2.wav")}
    print_table(
        unseen_header,
        (
            measure_unseen_faults(f"UESTC, known classes at an unseen {name}", speeds, key)
            for name, key in keys.items()
        ),
    )
    means = np.mean([compute_scores(frame) for _, frame in iter_flow_meter_tables()], axis=0)
    print_table(
        ["Task", "auto", *REFERENCES], [("Flow meters A to D", *(f"{x:.3f}" for x in means))]
    )
    *_, pooled = measure_skab()
    print_table(["Healthy only: SKAB", "Runs", "F1", "False alarms", "Missed"], [pooled])
    print_table(
        ["MiniRocket's windows of each CWRU recording", "train, s", "MiniRocket, s", "Ratio"],
        measure_training_time(size_splits),
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
