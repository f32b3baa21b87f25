"""The healthy-only recipe, at its default settings, on logs and on vibration recordings.

SKAB's protocol: train on the first 400 rows of each run, diagnose the rest, and pool all the rows.
`--full` uses four times as many simulated logs.
"""

import sys
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd
from common import DATA, TINY, print_table
from scipy.signal import lfilter

import faultsift as fs
from faultsift.datasets import simulate_fleet
from faultsift.io import open_data, read_table

N_TRAIN, N_NEW, N_COLUMNS = 400, 1200, 6
N_LOGS = 1 if TINY else 20 if "--full" in sys.argv else 5


def train_monitor(healthy, **options):
    return fs.train(healthy, recipe="healthy-only", jobs=1, **options)


def compute_alarms(model, data):
    return np.array([verdict.status != "ok" for verdict in fs.diagnose(model, data, jobs=1)])


def measure_skab():
    runs = []
    for path in sorted((DATA / "skab").glob("*/[0-9]*.csv")):
        table = read_table(path).frame
        log = table.drop(columns=["anomaly", "changepoint"])
        flagged = compute_alarms(train_monitor(log[:N_TRAIN]), log[N_TRAIN:])
        runs.append((path.parent.name, flagged, table["anomaly"].to_numpy()[N_TRAIN:] > 0))
    for directories in (["valve1"], ["valve2"], ["other"], ["valve1", "valve2", "other"]):
        selected = [run[1:] for run in runs if run[0] in directories]
        flagged, faulty = map(np.concatenate, zip(*selected, strict=True))
        f1 = 2 * (flagged & faulty).sum() / (flagged.sum() + faulty.sum())
        false_alarm_rate, miss_rate = flagged[~faulty].mean(), 1 - flagged[faulty].mean()
        yield (
            ", ".join(directories),
            len(selected),
            f"{f1:.3f}",
            f"{false_alarm_rate:.1%}",
            f"{miss_rate:.1%}",
        )


def measure_healthy_pump():
    """Train on segments of SKAB's fault-free run, and diagnose the 750 rows after each."""
    log = read_table(DATA / "skab" / "anomaly-free" / "anomaly-free.csv").frame
    for n_train in (N_TRAIN, 2000, 4000):
        alarm_rates = [
            compute_alarms(train_monitor(log[stop - n_train : stop]), log[stop : stop + 750]).mean()
            for stop in range(n_train, len(log) - 750, 750)
        ]
        yield (
            n_train,
            len(alarm_rates),
            f"{np.mean(alarm_rates):.1%}",
            f"{np.median(alarm_rates):.1%}",
        )


def measure_engines():
    """Train on the first 50 cycles of 50 C-MAPSS engines, and diagnose all cycles of the others."""
    table = read_table(DATA / "cmapss" / "train_FD001.txt").frame
    engine, cycle = table["1"], table["2"]
    remaining_cycles = cycle.groupby(engine).transform("max") - cycle
    log = table.drop(columns="2").add_prefix("reading ").rename(columns={"reading 1": "engine"})
    is_test = engine > 50
    flagged = compute_alarms(
        train_monitor(log[~is_test & (cycle <= 50)], unit="engine"), log[is_test]
    )
    for name, rows in (
        ("First 50 cycles", cycle <= 50),
        ("31 to 60 cycles before failure", (remaining_cycles >= 30) & (remaining_cycles < 60)),
        ("Last 30 cycles", remaining_cycles < 30),
    ):
        yield name, f"{flagged[rows[is_test]].mean():.1%}"


def amplify_recording(recording, gain):
    channels = (replace(channel, samples=gain * channel.samples) for channel in recording.channels)
    return replace(recording, channels=tuple(channels))


def measure_recordings():
    """Diagnose new recordings of known machines, and of another machine, speed or load."""
    n_train, n_healthy, n_faulty = (5, 7, 1) if TINY else (30, 70, 6)
    healthy = simulate_fleet(
        units_per_class=n_healthy, recordings_per_unit=1, faults=["healthy"], seed=7
    )
    fleet = simulate_fleet(units_per_class=n_faulty, recordings_per_unit=1, seed=8)
    faulty = [recording for recording in fleet if recording.label != "healthy"]
    simulated_split = healthy[:n_train], healthy[n_train:], faulty
    tasks = {f"Simulated fleet, {n_train} other machines": [simulated_split]}
    for unit_count, count in [(2, 3)] if TINY else [(2, 6), (8, 3)]:
        options = {"units_per_class": unit_count, "faults": ["healthy"], "seed": 9}
        recordings = simulate_fleet(recordings_per_unit=count + 2, **options)
        is_new = np.arange(len(recordings)) % (count + 2) >= count
        known, new = (list(compress(recordings, mask)) for mask in (~is_new, is_new))
        name = (
            f"Simulated, {count} recordings of each of the same {unit_count} machines; fault: +6 dB"
        )
        tasks[name] = [(known, new, [amplify_recording(recording, 2) for recording in new])]
    public_datasets = [
        ("UESTC, three other speeds", "uestc/speeds.csv", "rpm"),
        ("Gearbox, three other loads", "gearbox/loads.csv", "load"),
    ]
    for name, manifest, condition in [] if TINY else public_datasets:
        rows = pd.read_csv(DATA / manifest)
        recordings = np.array(
            [source.read() for source in open_data(DATA / manifest)], dtype=object
        )
        is_healthy = rows["label"].isin(["healthy", "normal"])
        tasks[name] = [
            [
                list(recordings[mask])
                for mask in (
                    is_healthy & ~is_held_out,
                    is_healthy & is_held_out,
                    ~is_healthy & is_held_out,
                )
            ]
            for is_held_out in (rows[condition] == value for value in rows[condition].unique())
        ]
    for name, folds in tasks.items():
        fold_alarms = [
            [compute_alarms(model, test_set) for test_set in tests]
            for model, tests in (
                (train_monitor(training_set), tests) for training_set, *tests in folds
            )
        ]
        yield (
            name,
            *(
                f"{flags.sum()} of {len(flags)}"
                for flags in map(np.concatenate, zip(*fold_alarms, strict=True))
            ),
        )


def simulate_log(kind, rng, n_train):
    """Return a healthy log. Columns 0 and 1 are of `kind`; 2 and 3 are strongly correlated."""
    n_rows = n_train + N_NEW
    noise = rng.standard_t(4, (n_rows, N_COLUMNS)) / 2**0.5
    if kind != "heavy tails":
        noise = rng.normal(size=noise.shape)
    autocorrelation = {"independent": 0.0, "long memory": 0.9}.get(kind, 0.5)
    log = lfilter([(1 - autocorrelation**2) ** 0.5], [1, -autocorrelation], noise, axis=0)
    log[:, 3] = 0.98 * log[:, 2] + 0.2 * log[:, 3]
    time = np.arange(n_rows)[:, None] / n_train
    if kind == "slight drift":
        log[:, :2] += time * [1, -0.5]
    if kind == "steep drift":
        log[:, :2] += time * [3, -10]
    if kind == "random walk":
        log[:, :2] += np.cumsum(rng.normal(0, 0.2, (n_rows, 2)), axis=0)
    if kind == "slow cycle":
        log[:, :2] += 3 * np.sin(time * [2, 9] + rng.uniform(0, 6, 2))
    return log


def iter_faulty_logs(healthy_log, rng):
    """Yield the log with each fault in rows 200 to 400."""
    for fault in range(5):
        log = healthy_log.copy()
        segment = log[200:400]
        if fault == 0:
            segment[:, 5] += 3
        elif fault == 1:
            segment[:, 0] += 8
        elif fault == 2:
            segment[:, 5] *= 3
        elif fault == 3:
            segment[:, 5] = segment[0, 5]
        else:
            segment[:, 3] = rng.permutation(segment[:, 3])
        yield log


def to_frame(values):
    times = pd.date_range("2024-01-01", periods=len(values), freq="s")
    return pd.DataFrame(values, times).add_prefix("sensor ")


def measure_simulated_logs():
    kinds = ("independent", "short memory", "long memory", "heavy tails")
    for kind in (*kinds, "slight drift", "steep drift", "random walk", "slow cycle"):
        for n_train in [N_TRAIN] if TINY else [N_TRAIN, 10 * N_TRAIN]:
            alarm_rates = []
            for seed in range(100, 100 + N_LOGS):
                rng = np.random.default_rng(seed)
                healthy, test_log = np.split(simulate_log(kind, rng, n_train), [n_train])
                model = train_monitor(to_frame(healthy))
                detections = [
                    compute_alarms(model, to_frame(log[:400]))[200:]
                    for log in iter_faulty_logs(test_log, rng)
                ]
                alarm_rates.append(
                    [
                        flags.mean()
                        for flags in (compute_alarms(model, to_frame(test_log)), *detections)
                    ]
                )
            yield kind, n_train, *(f"{rate:.1%}" for rate in np.mean(alarm_rates, axis=0))


if __name__ == "__main__":
    if not TINY:
        print_table(["SKAB directories", "Runs", "F1", "False alarms", "Missed"], measure_skab())
        print_table(
            ["Training rows of the healthy pump", "Segments", "False alarms, mean", "Median"],
            measure_healthy_pump(),
        )
        print_table(["C-MAPSS (simulated), unseen engines", "Rows flagged"], measure_engines())
    print_table(
        ["Recordings; trained on", "Healthy flagged", "Faulty flagged"], measure_recordings()
    )
    faults = ["Shift of 3 sd", "Shift of 8 sd, drifting column", "Noise × 3", "Frozen", "Unlinked"]
    print_table(
        ["Simulated log", "Training rows", "False alarms", *faults], measure_simulated_logs()
    )
