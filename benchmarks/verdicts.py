"""Right, unknown and wrong verdicts under the errors of real use, and the escape rate.

Run ``python benchmarks/verdicts.py [SCENARIO...]``. Add ``--details`` to list each wrong verdict.
"""

import sys
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from common import DATA, TINY, print_table

import faultsift as fs
from faultsift.data import parse_orders
from faultsift.datasets import simulate_fleet
from faultsift.datasets.perturbations import map_samples, replay_at_speeds, splice_recordings
from faultsift.io import open_data

RNG = np.random.default_rng(0)
BEARING_CLASSES = ("healthy", "inner", "outer")


@dataclass
class Scenario:
    """Training recordings, and test recordings that share no samples with them."""

    training: list
    test: list
    healthy: str
    recipe: str = "auto"
    #: Recordings of faults that are not in `training`.
    unseen: list = field(default_factory=list)
    #: Maps a faulty test recording to a healthy one that it can be spliced into.
    find_healthy: object = None


def scale_speed(factor, recording):
    return replace(recording, rpm=recording.rpm and recording.rpm * factor)


def scale_rate(factor, recording):
    channels = [replace(item, rate_hz=item.rate_hz * factor) for item in recording.channels]
    return replace(recording, channels=channels)


def convert_to_si(recording):
    converted = map_samples(recording, lambda x, _: 9.80665 * x)
    channels = [replace(item, physical_unit="m/s^2") for item in converted.channels]
    return replace(converted, channels=channels)


def swap_bearing(recording):
    other = parse_orders("6205" if abs(recording.orders.bpfo - 3.05) < 0.1 else "6203")
    return replace(recording, orders=replace(other, mesh=recording.orders.mesh))


def transform(function):
    return partial(map_samples, function=function)


def make_noise(x):
    return x.std() * RNG.standard_normal(len(x))


def make_hum(x, t):
    return x.std() * (np.sin(100 * np.pi * t) + 0.3 * np.sin(300 * np.pi * t))


def add_knocks(x, t):
    impulses = np.zeros(len(x))
    impulses[RNG.integers(len(x), size=3)] = 15 * x.std()
    return x + np.convolve(impulses, np.exp(-np.arange(200) / 40) * np.cos(np.arange(200)), "same")


def low_pass(x, t, cutoff_hz=500):
    frequencies_hz = np.fft.rfftfreq(len(x), t[1])
    filtered = np.fft.irfft(np.fft.rfft(x) / (1 + (frequencies_hz / cutoff_hz) ** 8), len(x))
    return filtered + 0.02 * make_noise(x)


def make_pink_noise(x, t):
    spectrum = np.fft.rfft(make_noise(x))
    return np.fft.irfft(spectrum / np.sqrt(np.arange(len(spectrum)) + 10), len(x))


#: These keep the true label.
PERTURBATIONS = {
    "none": lambda recording: recording,
    "stated speed -20%": partial(scale_speed, 0.8),
    "stated speed -10%": partial(scale_speed, 0.9),
    "stated speed +5%": partial(scale_speed, 1.05),
    "stated speed +10%": partial(scale_speed, 1.1),
    "stated speed +20%": partial(scale_speed, 1.2),
    "stated speed halved": partial(scale_speed, 0.5),
    "stated speed doubled": partial(scale_speed, 2),
    "no stated speed": lambda recording: replace(recording, rpm=None),
    "stated rate +25%": partial(scale_rate, 1.25),
    "wrong bearing": lambda recording: swap_bearing(recording) if recording.orders else recording,
    "speed drifts 10%": partial(replay_at_speeds, speed_ratios=[0.95, 1.05]),
    "run-up 0.7 to 1.3": partial(replay_at_speeds, speed_ratios=[0.7, 1.3]),
    "speed hunts 4%": partial(replay_at_speeds, speed_ratios=1 + 0.04 * np.sin(np.arange(40) / 2)),
    "gain 0.1": transform(lambda x, _: 0.1 * x),
    "gain 10": transform(lambda x, _: 10 * x),
    "m/s² for g": convert_to_si,
    "offset": transform(lambda x, _: x + 20 * x.std()),
    "noise at -6 dB": transform(lambda x, _: x + 0.5 * make_noise(x)),
    "noise at 0 dB": transform(lambda x, _: x + make_noise(x)),
    "added mains hum": transform(lambda x, t: x + 2 * make_hum(x, t)),
    "three knocks": transform(add_knocks),
    "clipped": transform(lambda x, _: np.clip(x, *np.quantile(x, [0.05, 0.95]))),
    "coarse quantisation": transform(lambda x, _: np.round(x / x.std()) * x.std()),
    "loose sensor, 500 Hz low-pass": transform(low_pass),
    "first quarter only": transform(lambda x, _: x[: len(x) // 4]),
    "sensor dies halfway": transform(lambda x, t: np.where(t < t[-1] / 2, x, 0.02 * make_noise(x))),
}
#: After these, no label is right.
DEAD_SENSORS = {
    "white noise": transform(lambda x, _: make_noise(x)),
    "pink noise": transform(make_pink_noise),
    "mains hum alone": transform(lambda x, t: make_hum(x, t) + 0.05 * make_noise(x)),
    "stopped machine": transform(lambda x, t: 0.01 * make_noise(x) + 0.002 * make_hum(x, t)),
}
PARTIAL_FAULTS = {
    "fault in the last 40%": (0.6, 1.0),
    "fault in the last 20%": (0.8, 1.0),
    "fault in the last 10%": (0.9, 1.0),
    "fault from 30 to 55%": (0.3, 0.55),
}


def read_manifest(name):
    return set_unit_g([source.read() for source in open_data(DATA / name)])


def set_unit_g(recordings):
    return [
        replace(item, channels=[replace(channel, physical_unit="g") for channel in item.channels])
        for item in recordings
    ]


def simulate(faults, unit_count, seed, **options):
    unit_count = 2 if TINY else unit_count
    options = {"recordings_per_unit": 1, "seconds": 2 if TINY else 5} | options
    return set_unit_g(
        simulate_fleet(faults=faults, units_per_class=unit_count, seed=seed, **options)
    )


def simulate_healthy_twin(faulty):
    """Return a healthy machine with the speed, gears and noise floor of `faulty`."""
    seed = int(RNG.integers(1000, 2000))
    options = {"rpm": (faulty.rpm,) * 2, "bearings": [str(faulty.orders)], "speed_error": 0}
    twin = simulate(["healthy"], 1, seed, **options)[0]
    level = np.median(np.abs(faulty.channels[0].samples))
    return map_samples(twin, lambda x, _: x * level / np.median(np.abs(x)))


def make_simulated_scenario(faults):
    unseen = [fault for fault in ("ball", "gear", "imbalance") if fault not in faults]
    return Scenario(
        simulate(faults, 8, 0, recordings_per_unit=2),
        simulate(faults, 30 // len(faults), 1, speed_error=0),
        "healthy",
        unseen=simulate(unseen, 12, 1) if unseen else [],
        find_healthy=simulate_healthy_twin,
    )


def make_cwru_scenario():
    """Train at the drive end. Test on the fan-end race faults, and on the IMS rig."""
    training = read_manifest("cwru/drive-end-with-healthy.csv")
    fan_end = [item for item in read_manifest("cwru/bearings.csv") if item.unit.startswith("fe")]
    ims = read_manifest("ims/labelled.csv")
    test = [item for item in fan_end if item.label != "ball"][::3]
    test += [item for item in ims if item.label == "outer"][::5]
    test += [replace(item, label="normal") for item in ims if item.label == "healthy"][::19]

    def find_healthy(faulty):
        return training[0] if faulty.unit.startswith("fe") else ims[0]

    return Scenario(training, test, "normal", find_healthy=find_healthy)


def make_uestc_scenario(recipe):
    """Train on the first part of each recording, without the ball fault. No geometry is known."""
    recordings = read_manifest("uestc/speeds.csv")
    known = [item for item in recordings if item.label != "ball"]
    shorten = transform(lambda x, _: x[: len(x) // 2])
    test = [shorten(item) for item in known if item.name.endswith("_2.wav")]
    healthy = {item.rpm: item for item in test if item.label == "normal"}
    return Scenario(
        [item for item in known if item.name.endswith("_1.wav")],
        test,
        "normal",
        recipe,
        [item for item in recordings if item.label == "ball"],
        lambda faulty: healthy[faulty.rpm],
    )


def make_scenario_without_speed():
    """Machines of one design, whose speed and bearing are not given."""
    options = {"rpm": (1750, 1800), "bearings": ["6205"], "severity": (0.5, 1)}
    training, test, unseen = (
        [replace(item, rpm=None, orders=None) for item in simulate(faults, count, seed, **options)]
        for faults, count, seed in (
            (BEARING_CLASSES, 10, 0),
            (BEARING_CLASSES, 8, 1),
            (["ball"], 12, 1),
        )
    )
    return Scenario(training, test, "healthy", unseen=unseen, find_healthy=lambda _: test[0])


SCENARIOS = {
    "fleet": partial(make_simulated_scenario, (*BEARING_CLASSES, "ball", "gear", "imbalance")),
    "fleet-races": partial(make_simulated_scenario, BEARING_CLASSES),
    "no-speed": make_scenario_without_speed,
    "cwru": make_cwru_scenario,
    "uestc": partial(make_uestc_scenario, "auto"),
    "uestc-classic": partial(make_uestc_scenario, "classic"),
}


def iter_test_sets(scenario):
    for name, perturb in PERTURBATIONS.items():
        yield name, map(perturb, scenario.test)
    for name, perturb in DEAD_SENSORS.items():
        yield name, (replace(perturb(item), label=None) for item in scenario.test[::2])
    faulty = [item for item in scenario.test if item.label != scenario.healthy]
    donors = list(map(scenario.find_healthy, faulty))
    for name, span in PARTIAL_FAULTS.items():
        yield name, (splice_recordings(*pair, *span) for pair in zip(donors, faulty, strict=True))
    louder = map(transform(lambda x, _: 10 * x), donors)
    pairs = zip(louder, faulty, strict=True)
    yield "fault in a quieter last 20%", (splice_recordings(*pair, 0.8) for pair in pairs)
    yield "unseen fault", scenario.unseen


def count_outcomes(model, recordings, title=""):
    """Return the numbers of right, unknown and wrong verdicts. A refusal counts as unknown."""
    counts = Counter()
    for recording in recordings:
        verdict = model.diagnose(recording)
        is_right = verdict.label == recording.label
        outcome = "unknown" if verdict.status != "ok" else "right" if is_right else "wrong"
        counts[outcome] += 1
        if "--details" in sys.argv and (
            outcome == "wrong" or (title == "none" and outcome != "right")
        ):
            print(f"    {recording.name} ({recording.label}) as {verdict.label}: {verdict.reason}")
    return counts["right"], counts["unknown"], counts["wrong"]


def run_scenario(name):
    scenario = SCENARIOS[name]()
    model = fs.train(scenario.training, scenario.recipe, healthy=scenario.healthy)
    totals = np.zeros(3, int)

    def iter_rows():
        for title, recordings in iter_test_sets(scenario):
            counts = count_outcomes(model, list(recordings)[:1] if TINY else recordings, title)
            totals[:] += counts if title != "none" else 0
            yield title, *counts
        yield "all perturbed", *(f"{count / totals.sum():.1%}" for count in totals)

    print_table((name, "Right", "Unknown", "Wrong"), iter_rows())


def run_other_rig():
    model = fs.train(DATA / "cwru" / "drive-end-with-healthy.csv", healthy="normal")
    ims, cwru = read_manifest("ims/labelled.csv"), read_manifest("cwru/bearings.csv")
    test_sets = {
        "IMS healthy": [replace(item, label="normal") for item in ims if item.label == "healthy"],
        "IMS outer race": [item for item in ims if item.label == "outer"],
        "CWRU fan-end races": [
            item for item in cwru if item.unit.startswith("fe") and item.label != "ball"
        ],
    }
    rows = ((name, *count_outcomes(model, items)) for name, items in test_sets.items())
    print_table(("Trained on the CWRU drive end", "Right", "Unknown", "Wrong"), rows)


def run_escapes():
    """Measure the rates on new rows of tables whose classes overlap, over several training sets."""
    import pandas as pd

    def make_table(row_count, seed):
        rng = np.random.default_rng(seed)
        is_faulty = rng.random(row_count) < 0.4
        values = rng.standard_normal((row_count, 5))
        values[np.arange(row_count), rng.integers(3, size=row_count)] += 4 * is_faulty
        table = pd.DataFrame(values, columns=list("abcde"))
        return table.assign(label=np.where(is_faulty, "bad", "good"))

    def measure_rates(row_count, max_escape_rate):
        test, rates = make_table(200 if TINY else 5000, 99), []
        for seed in range(1 if TINY else 5):
            options = {"label": "label", "healthy": "good", "max_escape_rate": max_escape_rate}
            model = fs.train(make_table(row_count, seed), **options)
            passed = np.array([verdict.decision == "pass" for verdict in model.diagnose(test)])
            rates.append(
                [passed[test.label == "bad"].mean(), 1 - passed[test.label == "good"].mean()]
            )
        escapes, rejects = np.array(rates).T
        percentages = (f"{rate:.1%}" for rate in (escapes.mean(), escapes.max(), rejects.mean()))
        return row_count, max_escape_rate or "none", *percentages

    settings = [(60, 0.02)] if TINY else [(600, None), (600, 0.02), (120, 0.02)]
    header = ("Training rows", "Limit", "Mean escapes", "Worst escapes", "Good rows not passed")
    print_table(header, (measure_rates(*setting) for setting in settings))


if __name__ == "__main__":
    benchmarks = {name: partial(run_scenario, name) for name in SCENARIOS}
    benchmarks |= {"other-rig": run_other_rig, "escapes": run_escapes}
    selected = [argument for argument in sys.argv[1:] if argument != "--details"]
    for name in selected or (("fleet-races", "escapes") if TINY else benchmarks):
        benchmarks[name]()
