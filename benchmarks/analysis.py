"""Analysis without training, beside the bearing check of predictive-maintenance-mcp.

Detection and severity use the public data. No real variable-speed data is available, so real
faults are replayed at a varying rate, and other machines are simulated.

    python benchmarks/analysis.py [detection] [robustness] [simulated] [severity] [time] [long]
"""

import importlib
import importlib.util
import json
import sys
import tempfile
import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from types import ModuleType

import numpy as np
import soundfile
from common import DATA, TINY, measure_best_time, print_table, run_python
from scipy.signal import lfilter
from scipy.stats import spearmanr

import faultsift as fs
from faultsift.analysis import BEARING_FAULTS, analyze_recording
from faultsift.datasets import simulate_fleet
from faultsift.datasets.perturbations import replay_at_speeds
from faultsift.io.inputs import list_sources, parse_read_options
from faultsift.parallel import limit_blas_threads

PARTS = {"outer": "outer-race", "inner": "inner-race", "ball": "rolling-element"}
PEER_LABELS = {"outer": "BPFO", "inner": "BPFI", "ball": "BSF", "cage": "FTF"}
#: Relative speed against the fraction of the duration and the time in seconds.
SPEED_PROFILES = {
    "10% drift": lambda fractions, times_s: 0.95 + 0.1 * fractions,
    "run-up from 0.7 to 1.3": lambda fractions, times_s: 0.7 + 0.6 * fractions,
    "hunting by 5% at 0.5 Hz": lambda fractions, times_s: 1 + 0.05 * np.sin(np.pi * times_s),
}


@cache
def load_peer():
    """Return the peer's check, without running the package's imports of its server."""
    spec = importlib.util.find_spec("predictive_maintenance_mcp")
    if spec is None:
        return None
    for parts in ((), ("diagnostics",), ("signal_processing",)):
        package = ModuleType(".".join((spec.name, *parts)))
        package.__path__ = [str(Path(spec.submodule_search_locations[0], *parts))]
        sys.modules[package.__name__] = package
    return importlib.import_module(f"{spec.name}.diagnostics.bearing_analyzer").check_frequency_set


def run_peer(recording):
    channel, orders = recording.channels[0], recording.orders.get_defect_orders()
    frequencies_hz = np.multiply(orders, recording.rpm / 60).tolist()
    expected = dict(zip(PEER_LABELS.values(), frequencies_hz, strict=True))
    samples = np.asarray(channel.samples[:], np.float64)
    return load_peer()(samples, channel.rate_hz, expected, recording.rpm)["most_likely_fault"]


@cache
def read_manifest(name):
    if TINY:
        fleet = simulate_fleet(faults=["healthy", *PARTS], units_per_class=1, seconds=1)
        return [replace(recording, time=index) for index, recording in enumerate(fleet[::2])]
    return [source.read() for source in list_sources(DATA / name, parse_read_options({}))]


def select_recordings(name, *labels):
    return [recording for recording in read_manifest(name) if recording.label in labels]


def get_confirmed(analysis):
    return {finding.fault for finding in analysis.findings if finding.is_confirmed}


def score_faults(recordings):
    """Return the counts: right part, any bearing fault, a wrong part confirmed, and normal."""
    counts = np.zeros(4, int)
    for recording in recordings:
        analysis = analyze_recording(recording)
        confirmed, part = get_confirmed(analysis), PARTS[recording.label]
        wrong_parts = confirmed & set(BEARING_FAULTS[:4]) - {part}
        is_bearing = bool(confirmed & set(BEARING_FAULTS))
        counts += part in confirmed, is_bearing, bool(wrong_parts), analysis.status == "normal"
    return [len(recordings), *counts.tolist()]


def score_peer(recordings):
    """Return how often the peer names the right part, or for healthy machines any fault."""
    if load_peer() is None or not all(recording.orders for recording in recordings):
        return "-"
    return sum(
        run_peer(item) == PEER_LABELS[item.label] if item.label in PARTS else bool(run_peer(item))
        for item in recordings
    )


FAULT_HEADER = ("Recordings", "Count", "Right part", "Any bearing fault", "Wrong part", "Normal")


def get_race_faults():
    return {
        "CWRU race faults": select_recordings("cwru/bearings.csv", "inner", "outer"),
        "IMS outer race": select_recordings("ims/labelled.csv", "outer"),
    }


def remove_geometry(recordings):
    return [replace(recording, orders=None) for recording in recordings]


def iter_noise(count):
    """Yield white, resonant and heavy-tailed noise at several rates and speeds."""
    rng = np.random.default_rng(0)
    for index in range(count):
        rate_hz, rpm = ((12_000, 1800), (25_600, 2100), (50_000, 600))[index % 3]
        n_samples = int(rate_hz * rng.uniform(1, 5))
        samples = rng.standard_t(4 if index % 4 == 3 else 1000, n_samples)
        samples = lfilter([1], [1, -1.2, 0.8], samples) if index % 2 else samples
        orders = None if index % 5 == 0 else "6205"
        yield fs.Recording([fs.Channel("noise", samples, rate_hz)], rpm=rpm, orders=orders)


def benchmark_detection():
    faults = get_race_faults()
    faults |= {f"{name}, no geometry": remove_geometry(items) for name, items in faults.items()}
    faults["UESTC race faults, no geometry"] = select_recordings(
        "uestc/speeds.csv", "inner", "outer"
    )
    faults["CWRU ball faults"] = select_recordings("cwru/bearings.csv", "ball")
    rows = ([name, *score_faults(items), score_peer(items)] for name, items in faults.items())
    print_table((*FAULT_HEADER, "Peer: right part"), rows)
    healthy = {
        "IMS healthy": select_recordings("ims/labelled.csv", "healthy"),
        "CWRU healthy": select_recordings("cwru/drive-end-with-healthy.csv", "normal"),
        "UESTC healthy, no geometry": select_recordings("uestc/speeds.csv", "normal"),
        "Noise": list(iter_noise(3 if TINY else 300)),
    }
    statuses, rows = ("fault", "suspected", "normal", "refused"), []
    for name, items in healthy.items():
        actual = [analyze_recording(recording).status for recording in items]
        rows.append([name, len(items), *map(actual.count, statuses), score_peer(items)])
    print_table(("Recordings", "Count", *statuses, "Peer: a fault"), rows)


def replay_recording(recording, profile, with_tacho):
    """Return `recording` at a varying speed, with pulses from its measured speed on request."""
    channel = recording.channels[0]
    fractions = np.linspace(0, 1, 200)
    ratios = profile(fractions, fractions * len(channel.samples) / channel.rate_hz)
    replayed = replay_at_speeds(recording, ratios)
    if not with_tacho:
        return replayed
    n_samples = len(replayed.channels[0].samples)
    shaft_hz = analyze_recording(recording).speed.rpm / 60
    speeds = np.interp(np.linspace(0, 1, n_samples), fractions, ratios)
    pulses = (np.cumsum(speeds) * shaft_hz / channel.rate_hz % 1 < 0.1).astype(float)
    tacho = fs.Channel("tacho", pulses, channel.rate_hz)
    return replace(replayed, channels=(*replayed.channels, tacho), tacho="tacho")


def crop_recording(recording, revolution_count):
    channel = recording.channels[0]
    samples = channel.samples[: int(revolution_count * 60 / recording.rpm * channel.rate_hz)]
    return replace(recording, channels=(replace(channel, samples=samples),))


def add_recordings(first, second):
    signals = [np.asarray(item.channels[0].samples[:], np.float64) for item in (first, second)]
    n_samples = min(map(len, signals))
    samples = sum(signal[:n_samples] / signal.std() for signal in signals)
    return replace(first, channels=(replace(first.channels[0], samples=samples),))


def benchmark_robustness():
    """Perturb the race faults whose part is confirmed as they were recorded."""
    faults = [item for items in get_race_faults().values() for item in items]
    faults = [item for item in faults if score_faults([item])[1]]

    def iter_rows():
        for name, profile in SPEED_PROFILES.items():
            for with_tacho in (False, True):
                replayed = [replay_recording(item, profile, with_tacho) for item in faults]
                yield f"{name}{', tachometer' * with_tacho}", *score_faults(replayed)
        for factor in (0.8, 0.9, 1.1, 1.2):
            misstated = [replace(item, rpm=factor * item.rpm) for item in faults]
            yield f"stated speed × {factor}", *score_faults(misstated)
        yield "no speed stated", *score_faults([replace(item, rpm=None) for item in faults])
        for count in (30, 15):
            cropped = [crop_recording(item, count) for item in faults]
            yield f"first {count} revolutions", *score_faults(cropped)

    print_table(FAULT_HEADER, iter_rows())
    # Each inner-race recording with the outer-race one of the same bearing type and nearest speed.
    confirmed = []
    for inner in (item for item in faults if item.label == "inner"):
        outers = [item for item in faults if (item.label, item.orders) == ("outer", inner.orders)]
        if outers:
            outer = min(outers, key=lambda item, rpm=inner.rpm: abs(item.rpm - rpm))
            confirmed.append(get_confirmed(analyze_recording(add_recordings(inner, outer))))
    both_count = sum({"inner-race", "outer-race"} <= faults for faults in confirmed)
    print(
        f"\nInner and outer fault at equal RMS: both confirmed in {both_count} of {len(confirmed)}."
    )


def benchmark_simulated():
    options = {"recordings_per_unit": 1, "seconds": 1 if TINY else 4, "rpm": (600, 2100), "seed": 7}
    options |= {"units_per_class": 1 if TINY else 25, "rate_hz": 25_600}
    rows = (
        [f"simulated, {profile}{', tachometer' * tacho}", *score_faults(fleet)]
        for profile in ("constant", "drift", "run-up", "hunting")
        for tacho in (False, True)
        if (
            fleet := simulate_fleet(
                faults=["inner", "outer"], speed_profile=profile, tacho=tacho, **options
            )
        )
    )
    print_table(FAULT_HEADER, rows)
    healthy = simulate_fleet(
        faults=["healthy"], **options | {"units_per_class": 1 if TINY else 200}
    )
    fault_count = sum(analyze_recording(recording).status == "fault" for recording in healthy)
    print(f"\nSimulated healthy machines with status fault: {fault_count} of {len(healthy)}.")


def benchmark_severity():
    history = [item for item in read_manifest("ims/history.csv") if TINY or item.unit == "b1"]
    amplitudes = [analyze_recording(item).channels[0].amplitudes["outer-race"] for item in history]
    parts = np.array_split(amplitudes, min(10, len(amplitudes)))
    print("\nIMS bearing 1, median outer-race amplitude in mg for each tenth of its life:")
    print(", ".join(f"{1000 * np.median(part):.1f}" for part in parts))
    late = amplitudes[len(amplitudes) // 2 :]
    print(
        f"Rank correlation with time in the second half: {spearmanr(late, range(len(late)))[0]:.2f}"
    )
    levels = {}
    for recording in read_manifest("unbalance/levels.csv"):
        amplitude = analyze_recording(recording).channels[0].amplitudes["1x"]
        levels.setdefault(recording.label, []).append(amplitude)
    rows = ([label, min(values), max(values)] for label, values in levels.items())
    print_table(("Imbalance level", "Lowest 1× amplitude", "Highest"), rows)


def benchmark_time():
    if load_peer() is None:
        return
    options = {"faults": ["healthy", "outer"], "units_per_class": 2, "recordings_per_unit": 1}
    groups = {
        "CWRU, 10 s at 12 kHz": read_manifest("cwru/bearings.csv")[::8],
        "IMS, 1 s at 20 kHz": read_manifest("ims/labelled.csv")[::20],
        "Simulated, 10 s at 51.2 kHz": simulate_fleet(
            seconds=1 if TINY else 10, rate_hz=51_200, rpm=(600, 2100), **options
        ),
    }
    rows = []
    for name, recordings in groups.items():
        times_s = np.zeros(2)
        for recording in recordings:
            for index, function in enumerate((analyze_recording, run_peer)):
                call = partial(function, recording)
                times_s[index] += measure_best_time(call, 1 if TINY else 3, time.process_time)
        rows.append(
            [name, *(1000 * times_s / len(recordings)).tolist(), float(times_s[1] / times_s[0])]
        )
    print_table(("Recordings", "faultsift, ms", "Peer, ms", "Ratio"), rows)


def benchmark_long():
    rate_hz, block_s = 25_600, 2 if TINY else 60
    options = {
        "units_per_class": 1,
        "recordings_per_unit": 3,
        "rpm": (1500, 1500),
        "speed_error": 0,
    }
    fleet = simulate_fleet(faults=["outer"], seconds=block_s, rate_hz=rate_hz, **options)
    block = np.column_stack([recording.channels[0].samples for recording in fleet])
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "long.wav")
        for block_count in (1, 2) if TINY else (6, 60):
            with soundfile.SoundFile(path, "w", rate_hz, 3, "PCM_16") as stream:
                for _ in range(block_count):
                    stream.write(block / np.abs(block).max() / 2)
            arguments = (path, "--rpm", 1500, "--bearing", fleet[0].orders, "--json")
            seconds, mebibytes, output = run_python("-m", "faultsift", "analyze", *arguments)
            duration_s, status = block_count * block_s, json.loads(output)[0]["status"]
            rows.append(
                [duration_s, seconds, round(duration_s / seconds), round(mebibytes), status]
            )
    print_table(("Three channels, s", "Seconds", "× real time", "MiB", "Status"), rows)


if __name__ == "__main__":
    sections = ("detection", "robustness", "simulated", "severity", "time", "long")
    with limit_blas_threads():
        for section in sys.argv[1:] or sections:
            globals()[f"benchmark_{section}"]()
