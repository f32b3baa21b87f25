"""Machines other than bearings: `auto` against MiniRocket, QUANT and simple peers.

Scores are balanced accuracy with default settings, averaged over each task's splits. The simple
peer is the best, chosen on the test score, of log-mel, statistical or raw features with ridge or
extra trees. MiniRocket and QUANT read a short recording whole, resized to the median length, and a
log as its last 32 rows. MiniRocket reads a long recording as 12 windows of 2048 samples, by vote.

The time ratio compares `train`, validation included, on the first training set with MiniRocket on
as many folds and a final fit. Both start from memory, with one thread.

Arguments select tasks by a part of their name, and ``--no-peers`` runs `auto` alone. aeon also
supplies the UCR/UEA sets: ``pip install --no-deps aeon deprecated wrapt``. Its QUANT needs torch.
"""

import os
import sys
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
from common import DATA, TINY, measure_cpu_time, print_table
from scipy import signal, stats
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import faultsift as fs
from faultsift.datasets import simulate_valves
from faultsift.io import open_data

ARCHIVE_SETS = (
    "ArrowHead",
    "GunPoint",
    "ItalyPowerDemand",
    "BasicMotions",
    "JapaneseVowels",
    "PickupGestureWiimoteZ",
)
MAX_WHOLE_SAMPLES, WINDOW_SAMPLES, WINDOW_COUNT, HISTORY_ROWS = 4096, 2048, 12, 32


@dataclass
class Task:
    """Cases of shape (n_channels, n_samples), and a training mask for each split."""

    cases: list
    labels: np.ndarray
    masks: list
    rate_hz: float = 1.0
    groups: np.ndarray | None = None
    #: For a log: its rows, of which `cases` are the histories of every `stride`-th.
    log: pd.DataFrame | None = None
    stride: int = 1

    def get_training_input(self, mask):
        if self.log is not None:
            return self.log[self.log["unit"].isin(self.groups[mask])]
        groups = None if self.groups is None else self.groups[mask]
        return fs.make_recordings(self.select(mask), self.labels[mask], groups, rate=self.rate_hz)

    def select(self, mask):
        return [self.cases[index] for index in np.flatnonzero(mask)]

    def diagnose(self, model, mask):
        if self.log is None:
            return fs.diagnose(model, self.select(mask), rate=self.rate_hz)
        verdicts = np.empty(len(self.log), dtype=object)
        is_test = self.log["unit"].isin(self.groups[mask]).to_numpy()
        verdicts[is_test] = fs.diagnose(model, self.log[is_test].drop(columns="label"))
        return verdicts[:: self.stride][mask]


def hold_out_each(keys):
    return [np.asarray(keys) != key for key in np.unique(keys)]


def make_task(recordings, keys):
    cases = [np.array([c.samples[:] for c in item.channels], float) for item in recordings]
    labels, units = np.array([(item.label, item.unit or "") for item in recordings]).T
    rate_hz = recordings[0].channels[0].rate_hz
    return Task(cases, labels, hold_out_each(keys), rate_hz, units if all(units) else None)


def load_manifest(path, get_key):
    recordings = [source.read() for source in open_data(DATA / path)]
    return make_task(recordings, list(map(get_key, recordings)))


def load_hydraulic(label_column):
    """Use every third stable cycle. Alternate runs of equal cooler and accumulator state train."""
    profile = np.loadtxt(DATA / "hydraulic" / "profile.txt", dtype=int)
    paths = sorted((DATA / "hydraulic").glob("[A-Z]*.txt"))
    cycles = np.flatnonzero(profile[:, 4] == 0)[::3]
    cases = np.stack([np.loadtxt(path)[cycles] for path in paths], axis=1)
    runs = np.cumsum(np.r_[0, np.diff(profile[cycles][:, [0, 3]], axis=0).any(axis=1)])
    return Task(list(cases), profile[cycles, label_column].astype(str), hold_out_each(runs % 2))


def load_pipe_leak():
    """Cut the one recording of each class into 30 parts, and hold out each half."""
    task = load_manifest("pipe-leak/leaks.csv", lambda item: 0)
    cases = [part for case in task.cases for part in np.array_split(case, 30, axis=1)]
    masks = hold_out_each(np.arange(len(cases)) % 30 < 15)
    return replace(task, cases=cases, labels=task.labels.repeat(30), masks=masks)


def make_log_task(frames, stride=4):
    log = pd.concat([frame.assign(unit=f"log {index}") for index, frame in enumerate(frames)])
    histories = [
        np.lib.stride_tricks.sliding_window_view(
            np.pad(frame.drop(columns=["time", "label"]), [(HISTORY_ROWS - 1, 0), (0, 0)], "edge"),
            HISTORY_ROWS,
            axis=0,
        )
        for frame in frames
    ]
    log = log.assign(time=np.arange(len(log), dtype=float)).reset_index(drop=True)
    rows, groups = log[::stride], log["unit"][::stride].to_numpy(str)
    masks = hold_out_each(pd.factorize(groups)[0] % 2)
    cases = list(np.concatenate(histories)[::stride])
    return Task(cases, rows["label"].to_numpy(str), masks, 1.0, groups, log, stride)


def load_skab():
    """Classify the rows of the first valve's logs, holding out alternate logs."""
    frames = [
        pd.read_csv(path, sep=";").drop(columns="changepoint").rename(columns={"datetime": "time"})
        for path in sorted((DATA / "skab" / "valve1").glob("*.csv"))
    ]
    return make_log_task(
        [frame.assign(label=np.where(frame.pop("anomaly"), "closed", "normal")) for frame in frames]
    )


def load_archive_set(name):
    import aeon.datasets

    directory = os.path.join(os.path.dirname(aeon.datasets.__file__), "data", name)  # noqa: PTH118, PTH120
    training, test = (
        aeon.datasets.load_from_ts_file(f"{directory}/{name}_{part}.ts")
        for part in ("TRAIN", "TEST")
    )
    labels = np.concatenate([training[1], test[1]]).astype(str)
    return Task([*training[0], *test[0]], labels, [np.arange(len(labels)) < len(training[1])])


def simulate_strokes(count):
    """Simulate press strokes of unequal length: a saturating force and a position, at 200 Hz."""
    rng, cases = np.random.default_rng(0), []
    labels = np.array(["good", "late", "chatter"])[np.arange(count) % 3]
    for label in labels:
        phase = np.linspace(0, 1, rng.integers(160, 240)) + rng.normal(0, 0.015)
        force = 1.3 * np.exp(-(((phase - 0.5 - 0.06 * (label == "late")) / 0.12) ** 2))
        force += 0.06 * (label == "chatter") * np.sin(90 * phase) * (abs(phase - 0.72) < 0.1)
        force = np.minimum(rng.normal(1, 0.1) * force + rng.normal(0, 0.04, len(phase)), 1)
        cases.append(np.array([force, np.sin(np.pi * phase) + rng.normal(0, 0.02, len(phase))]))
    return Task(cases, labels, hold_out_each(np.arange(count) % 2), 200.0)


def simulate_sounds(count):
    """Simulate 4 s of coloured noise from four machines, with a squeal or a rattle in a part."""
    rng, time, cases = np.random.default_rng(0), np.arange(32_000) / 8000, []
    labels, units = (
        np.array(["good", "squeal", "rattle"])[np.arange(count) % 3],
        np.arange(count) % 4,
    )
    for label, unit in zip(labels, units, strict=True):
        load = 1 + 0.6 * np.sin(rng.uniform(1, 2) * time + rng.uniform(0, 6))
        sound = load * signal.lfilter([1], [1, -0.3 - 0.15 * unit], rng.normal(size=len(time)))
        is_active = abs(time - rng.uniform(0.5, 3.5)) < 0.25
        if label == "squeal":
            sound += 0.5 * is_active * np.sin(2 * np.pi * rng.uniform(2000, 2300) * time)
        elif label == "rattle":
            sound += 3 * is_active * (time * 9 % 1 < 0.05) * rng.normal(size=len(time))
        cases.append(rng.uniform(0.7, 1.4) * sound[None])
    return Task(cases, labels, hold_out_each(units % 2), 8000.0, units.astype(str))


def simulate_logs(count):
    """Simulate logs in which one noisy sensor shifts or becomes noisier for a time."""
    rng, frames = np.random.default_rng(0), []
    for _ in range(count):
        labels = np.repeat(rng.permutation(["normal", "shift", "noise"]), 80)
        values = signal.lfilter([1], [1, -0.6], rng.normal(size=(len(labels), 3)), axis=0)
        values[:, 0] += 2 * (labels == "shift")
        values[:, 1] *= 1 + (labels == "noise")
        frames.append(pd.DataFrame(values, columns=list("abc")).assign(time=0.0, label=labels))
    return make_log_task(frames)


def list_tasks():
    """Return a loader for each task name."""
    simulated = {
        "Simulated press strokes": partial(simulate_strokes, 30 if TINY else 180),
        "Simulated sounds, machines held out": partial(simulate_sounds, 24 if TINY else 120),
        "Simulated logs, logs held out": partial(simulate_logs, 4 if TINY else 12),
    }
    if TINY:
        return simulated

    def load_valves():
        recordings = simulate_valves(valves=6)
        return make_task(recordings, pd.factorize(np.array([r.unit for r in recordings]))[0] % 2)

    return {
        "cnc, machine held out": partial(load_manifest, "cnc/runs.csv", lambda item: item.unit),
        "hydraulic valve": partial(load_hydraulic, 1),
        "hydraulic pump": partial(load_hydraulic, 2),
        "stator-current, repetition held out": partial(
            load_manifest, "stator-current/faults.csv", lambda item: item.name[-7:]
        ),
        "pipe-leak, half held out": load_pipe_leak,
        "gearbox, load held out": partial(
            load_manifest, "gearbox/loads.csv", lambda item: item.conditions["load"]
        ),
        "skab valve 1, logs held out": load_skab,
        **{name: partial(load_archive_set, name) for name in ARCHIVE_SETS},
        **simulated,
        "Simulated leaking valves, held out": load_valves,
    }


def make_windows(cases):
    """Return (n_cases, n_windows, n_channels, n_samples)."""
    length = int(np.median([case.shape[1] for case in cases]))
    if length > MAX_WHOLE_SAMPLES:
        starts = [
            np.linspace(0, x.shape[1] - WINDOW_SAMPLES, WINDOW_COUNT, dtype=int) for x in cases
        ]
        return np.array(
            [
                [case[:, start : start + WINDOW_SAMPLES] for start in case_starts]
                for case, case_starts in zip(cases, starts, strict=True)
            ]
        )
    positions = np.linspace(0, 1, length)
    return np.array(
        [[[np.interp(positions, np.linspace(0, 1, len(x)), x) for x in case]] for case in cases]
    )


def predict_by_vote(make_model, windows, labels, mask):
    model = make_model().fit(np.vstack(windows[mask]), labels[mask].repeat(windows.shape[1]))
    if mask.all():
        return []
    votes = model.predict(np.vstack(windows[~mask])).reshape(-1, windows.shape[1])
    return pd.DataFrame(votes).mode(axis=1)[0] if windows.shape[1] > 1 else votes[:, 0]


def score_peer(make_model, windows, task):
    return np.mean(
        [
            balanced_accuracy_score(
                task.labels[~mask], predict_by_vote(make_model, windows, task.labels, mask)
            )
            for mask in task.masks
        ]
    )


def compute_log_mel(case, rate_hz):
    size = min(512, case.shape[1])
    frequencies, _, power = signal.spectrogram(case, rate_hz, "hann", size, size // 2)
    count = min(40, size // 4)
    edges = 700 * np.expm1(np.linspace(0, np.log1p(rate_hz / 1400), count + 2))
    filters = [np.interp(frequencies, edges[band : band + 3], [0, 1, 0]) for band in range(count)]
    levels = np.log(np.array(filters) @ power + 1e-20)
    return np.r_[levels.mean(axis=2).ravel(), levels.std(axis=2).ravel()]


def compute_statistics(case):
    deviation = case.std(axis=1, keepdims=True)
    scaled = (case - case.mean(axis=1, keepdims=True)) / (deviation + 1e-12)
    moments = [stats.moment(scaled, order, axis=1) for order in (3, 4)]
    quantiles = np.quantile(case, [0, 0.25, 0.5, 0.75, 1], axis=1)
    return np.concatenate([case.mean(axis=1), deviation[:, 0], *moments, *quantiles])


def score_simple_peer(windows, task):
    feature_sets = [list(map(compute_statistics, task.cases))]
    if windows.shape[1] == 1:
        feature_sets.append(windows.reshape(len(windows), -1))
    if min(case.shape[1] for case in task.cases) >= 512:
        feature_sets.append([compute_log_mel(case, task.rate_hz) for case in task.cases])
    models = (
        lambda: make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(-3, 3, 10))),
        partial(ExtraTreesClassifier, 10 if TINY else 200, random_state=0),
    )
    return max(
        score_peer(make_model, np.array(features)[:, None], task)
        for features in feature_sets
        for make_model in models
    )


def measure_minirocket_time(make_model, windows, task):
    mask = task.masks[0]
    groups = np.arange(mask.sum()) if task.groups is None else task.groups[mask]
    if len(set(groups)) == 1:
        groups = np.arange(mask.sum())
    folds = GroupKFold(min(5, len(set(groups)))).split(groups, groups=groups)
    masks = [np.isin(np.arange(len(groups)), train) for train, _ in folds]
    return sum(
        measure_cpu_time(predict_by_vote, make_model, windows[mask], task.labels[mask], fold)[0]
        for fold in [*masks, np.ones(len(groups), dtype=bool)]
    )


def measure_task(name, task, with_peers):
    scores, statuses, is_wrong = [], [], []
    for mask in task.masks:
        verdicts = task.diagnose(fs.train(task.get_training_input(mask), jobs=1), ~mask)
        y_pred = np.array([verdict.label or "" for verdict in verdicts])
        scores.append(balanced_accuracy_score(task.labels[~mask], y_pred))
        statuses += [verdict.status for verdict in verdicts]
        is_wrong += list(y_pred != task.labels[~mask])
    is_ok = np.array(statuses) == "ok"
    seconds, _ = measure_cpu_time(fs.train, task.get_training_input(task.masks[0]), jobs=1)
    peers, ratio = [np.nan] * 3, np.nan
    if with_peers:
        windows = make_windows(task.cases)
        peers[2] = score_simple_peer(windows, task)
    if with_peers and not TINY:
        from aeon.classification.convolution_based import MiniRocketClassifier
        from aeon.classification.interval_based import QUANTClassifier

        make_minirocket = partial(MiniRocketClassifier, random_state=0)
        peers[0] = score_peer(make_minirocket, windows, task)
        if find_spec("torch") and windows.shape[1] == 1:
            peers[1] = score_peer(partial(QUANTClassifier, random_state=0), windows, task)
        ratio = measure_minirocket_time(make_minirocket, windows, task) / seconds
    rates = f"{1 - is_ok.mean():.0%}", f"{(is_ok & is_wrong).mean():.1%}"
    accuracies = (f"{score:.3f}".replace("nan", "-") for score in (np.mean(scores), *peers))
    return name, *accuracies, *rates, f"{seconds:.2f}", f"{ratio:.1f}×".replace("nan×", "-")


def measure_healthy_only(name, task, healthy):
    """Yield the AUC of each unit, over four folds of its healthy cases against all faulty ones."""
    for unit in np.unique(task.groups)[: 1 if TINY else None]:
        in_unit = np.ones(len(task.labels), dtype=bool) if TINY else task.groups == unit
        is_healthy = in_unit & (task.labels == healthy)
        results = []
        for fold in range(1 if TINY else 4):
            mask = is_healthy & (np.cumsum(is_healthy) % 4 != fold)
            model = fs.train(task.select(mask), "healthy-only", rate=task.rate_hz)
            scores = np.array([item.novelty for item in task.diagnose(model, in_unit & ~mask)])
            is_faulty = ~is_healthy[in_unit & ~mask]
            alarms = scores > 1
            auc = roc_auc_score(is_faulty, scores)
            results.append((auc, alarms[is_faulty].mean(), alarms[~is_faulty].mean()))
        yield f"{name}: {unit}", *(f"{value:.3f}" for value in np.mean(results, axis=0))


def main():
    os.environ["FAULTSIFT_CACHE"] = "off"
    patterns = [argument for argument in sys.argv[1:] if not argument.startswith("--")] or [""]
    loaders = {
        name: load for name, load in list_tasks().items() if any(part in name for part in patterns)
    }
    header = ["Task", "auto", "MiniRocket", "QUANT", "Simple peer", "Not ok", "Wrong and ok"]
    print_table(
        [*header, "train, s", "Speed ratio"],
        (
            measure_task(name, load(), "--no-peers" not in sys.argv)
            for name, load in loaders.items()
        ),
    )
    print_table(
        ["healthy-only", "AUC", "Faults detected", "False alarms"],
        (
            row
            for name, load in loaders.items()
            if name.startswith("Simulated sounds" if TINY else "cnc")
            for row in measure_healthy_only(name.split(",")[0], load(), "good")
        ),
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
