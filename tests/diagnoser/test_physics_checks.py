"""A verdict on a recording with the status ``ok`` agrees with the recording's analysis."""

from dataclasses import replace

import numpy as np
import pytest

import faultsift as fs
from faultsift.data import Channel, parse_orders
from faultsift.datasets import simulate_fleet
from faultsift.datasets.perturbations import map_samples, replay_at_speeds, splice_recordings
from faultsift.datasets.saving import save_recordings
from faultsift.errors import InputError
from faultsift.io import open_data

from .model_archives import FIXTURE_ROOT

LEVEL_CHANGES = {"features": [{"kind": "statistics"}], "model.kind": "lda"}


def get_outcome(verdict):
    return verdict.label, verdict.status


def set_unit(recording, physical_unit, gain=1.0):
    [channel] = map_samples(recording, lambda x, _: gain * x).channels
    return replace(recording, channels=[replace(channel, physical_unit=physical_unit)])


def make_noise(x):
    return np.random.default_rng(0).standard_normal(len(x))


def apply_low_pass(x, _):
    return np.convolve(x, np.hanning(41), "same") + 0.02 * x.std() * make_noise(x)


@pytest.fixture(scope="module")
def machines(simulate_rig):
    return {item.label: item for item in simulate_rig(("healthy", "inner", "outer", "ball"))}


@pytest.fixture(scope="module", params=["auto", "packet-energies", "format-1"])
def any_model(request, bearing_model, race_fleet):
    if request.param == "format-1":
        return fs.load(FIXTURE_ROOT / "v1" / "pattern.fsm")
    changes = {"features": [{"kind": "packet-energies"}], "model.kind": "lda"}
    return bearing_model if request.param == "auto" else fs.train(race_fleet, changes=changes)


@pytest.mark.parametrize(("label", "decision"), [("healthy", "pass"), ("outer", "fail")])
def test_sound_recording_gets_decision_and_metadata(bearing_model, machines, label, decision):
    verdict = bearing_model.diagnose(replace(machines[label], time=12.5))
    assert (*get_outcome(verdict), verdict.decision) == (label, "ok", decision)
    assert (verdict.unit, verdict.time) == (f"{label}-01", 12.5)
    assert verdict.model_id == bearing_model.model_id != ""
    assert verdict.findings == verdict.analysis.findings
    assert ("Confirmed outer-race" if decision == "fail" else "Checked: bearing") in verdict.reason


def test_unseen_ball_fault_is_unknown_and_named(any_model, machines):
    verdict = any_model.diagnose(machines["ball"])
    assert verdict.status == "unknown"
    assert verdict.reason.startswith("Confirmed rolling-element")


@pytest.mark.parametrize("fault", ["imbalance", "gear"])
def test_shaft_or_gear_fault_is_unknown_to_bearing_model(bearing_model, fault):
    [recording] = simulate_fleet(
        faults=[fault], units_per_class=1, recordings_per_unit=1, severity=(1, 1), seconds=4
    )
    verdict = bearing_model.diagnose(recording)
    assert (verdict.status, verdict.decision) == ("unknown", "review")
    assert verdict.findings[0].fault == fault
    assert verdict.findings[0].description in verdict.reason


@pytest.mark.parametrize("factor", [0.8, 0.9, 1.1, 1.2, None])
@pytest.mark.parametrize("label", ["inner", "outer"])
def test_measured_speed_replaces_wrong_or_missing_one(bearing_model, machines, label, factor):
    verdict = bearing_model.diagnose(replace(machines[label], rpm=factor and 1800 * factor))
    assert get_outcome(verdict) == (label, "ok")
    assert verdict.rpm == pytest.approx(1800, rel=0.01)
    assert "measured from the vibration" in verdict.reason


def test_missing_speed_is_not_assumed_from_training(bearing_model, simulate_rig):
    for recording in simulate_rig(("inner", "outer"), 2, rpm=(1150, 1150)):
        verdict = bearing_model.diagnose(replace(recording, rpm=None))
        assert verdict.status != "ok" or (verdict.label, round(verdict.rpm, -2)) in (
            (recording.label, 1100),
            (recording.label, 1200),
        )
    noise = map_samples(replace(recording, rpm=None), lambda x, _: make_noise(x))
    assert bearing_model.diagnose(noise).status == "refused"


def test_wrong_bearing_is_unknown(bearing_model, machines):
    verdict = bearing_model.diagnose(replace(machines["outer"], orders=parse_orders("6203")))
    assert verdict.status == "unknown"
    assert "check the bearing" in verdict.reason


@pytest.mark.parametrize("speed_ratios", [(0.95, 1.05), (0.7, 1.3)])
def test_varying_speed_is_tracked(bearing_model, machines, speed_ratios):
    for label in ("healthy", "inner", "outer"):
        verdict = bearing_model.diagnose(replay_at_speeds(machines[label], speed_ratios))
        assert get_outcome(verdict) == (label, "ok")


def test_tacho_gives_the_speed_and_is_no_input(race_fleet, machines):
    def add_tacho(recording):
        pulses = 1.0 * (np.arange(32_000) * 30 / 8000 % 1 < 0.2)
        channels = [Channel("key", pulses, 8000), *recording.channels]
        return replace(recording, channels=channels, tacho="key", rpm=None)

    model = fs.train([add_tacho(item) for item in race_fleet if item.label != "inner"])
    verdict = model.diagnose(add_tacho(machines["outer"]))
    assert [spec.name for spec in model.layout.inputs] == ["vibration"]
    assert get_outcome(verdict) == ("outer", "ok")
    assert "1800 rpm, measured by the tacho" in verdict.reason


@pytest.mark.parametrize("start_fraction", [0.6, 0.75, 0.9])
def test_late_fault_is_reported_with_its_start(bearing_model, machines, start_fraction):
    healthy, faulty = (
        map_samples(machines[label], lambda x, _: x / np.median(np.abs(x)))
        for label in ("healthy", "outer")
    )
    verdict = bearing_model.diagnose(splice_recordings(healthy, faulty, start_fraction))
    assert (*get_outcome(verdict), verdict.decision) == ("outer", "ok", "fail"), verdict.reason
    assert verdict.to_dict()["fault_start_s"] == pytest.approx(4 * start_fraction, abs=0.25)
    assert (verdict.timeline[0].label, verdict.timeline[-1].label) == ("healthy", "outer")


@pytest.mark.parametrize(
    ("healthy", "expected"), [("quiet", ("leak", "ok")), (None, ("quiet", "unknown"))]
)
def test_late_fault_without_speed_is_found_by_its_windows(healthy, expected):
    rng = np.random.default_rng(0)

    def make_recording(label, leak_start_s):
        times_s = np.arange(20_000) / 2000
        samples = rng.standard_normal(20_000) + (times_s >= leak_start_s) * np.sin(4400 * times_s)
        return fs.Recording([Channel("sound", samples, 2000)], label=label)

    training = [make_recording(*case) for case in [("quiet", 99), ("leak", 0)] * 4]
    changes = {
        "features": [{"kind": "band-spectrum"}],
        "windows.samples": 1000,
        "model.kind": "lda",
    }
    verdict = fs.train(training, changes=changes, healthy=healthy).diagnose(make_recording("", 8))
    assert get_outcome(verdict) == expected
    assert "8 to 10 s" in verdict.reason


@pytest.mark.parametrize(
    "make_samples",
    [
        lambda x, t: make_noise(x),
        lambda x, t: np.sin(100 * np.pi * t) + 0.05 * make_noise(x),
        lambda x, t: 1e-4 * make_noise(x) + 2e-5 * np.sin(120 * np.pi * t),
    ],
    ids=["white noise", "mains hum", "stopped"],
)
def test_signal_without_a_running_machine_is_never_ok(any_model, machines, make_samples):
    recording = replace(machines["healthy"], rpm=1700)
    verdict = any_model.diagnose(map_samples(recording, make_samples))
    assert verdict.status != "ok"
    assert "running" in verdict.reason


def test_model_without_speed_rejects_idle_and_changing_signals(race_fleet, machines):
    def remove_speed(recording):
        return replace(recording, rpm=None, orders=None)

    changes = {"features": [{"kind": "modulation"}], "model.kind": "lda"}
    model = fs.train(list(map(remove_speed, race_fleet)), changes=changes, healthy="healthy")
    healthy = remove_speed(race_fleet[0])
    assert model.diagnose(healthy).decision == "pass"
    assert "running" in model.diagnose(map_samples(healthy, lambda x, _: make_noise(x))).reason
    assert model.diagnose(map_samples(healthy, apply_low_pass)).decision == "review"
    late_fault = splice_recordings(healthy, remove_speed(machines["outer"]), 0.85)
    assert model.diagnose(late_fault).decision != "pass"


def test_loose_sensor_does_not_pass(bearing_model, machines):
    assert (
        bearing_model.diagnose(map_samples(machines["outer"], apply_low_pass)).decision == "review"
    )


def test_physical_units_are_converted(race_fleet, machines):
    model = fs.train([set_unit(item, "g") for item in race_fleet], changes=LEVEL_CHANGES)
    expected = model.diagnose(set_unit(machines["outer"], "g"))
    actual = model.diagnose(set_unit(machines["outer"], "m/s²", 9.80665))
    assert actual.probabilities == pytest.approx(expected.probabilities)
    refusal = model.diagnose(set_unit(machines["outer"], "mm/s"))
    assert refusal.status == "refused"
    assert "velocity in mm/s, but the model reads acceleration in g" in refusal.reason


def test_training_converts_units_that_coincide_with_classes(machines):
    original = replace(machines["healthy"], rpm=None)
    recordings = [
        replace(set_unit(original, unit, gain), label=unit)
        for unit, gain in (("g", 1), ("m/s^2", 9.80665))
    ]
    frame = fs.extract_features(recordings, changes=LEVEL_CHANGES)
    in_g, in_si = (frame.loc[frame["label"] == unit, "RMS"].tolist() for unit in ("g", "m/s^2"))
    assert in_si == pytest.approx(in_g)
    with pytest.raises(InputError, match="pressure in Pa"):
        fs.extract_features([*recordings, set_unit(original, "Pa")], changes=LEVEL_CHANGES)


def test_class_names_do_not_change_verdicts(bearing_model, race_fleet, machines):
    names = {"healthy": "a router imbalance", "inner": "controller fault", "outer": "normal"}
    renamed = [replace(item, label=names[item.label]) for item in race_fleet]
    model = fs.train(renamed, healthy=names["healthy"])
    for recording in machines.values():
        expected, actual = bearing_model.diagnose(recording), model.diagnose(recording)
        assert get_outcome(actual) == (names[expected.label], expected.status)


def test_model_of_defects_states_that_it_has_no_healthy_class(race_fleet, machines):
    model = fs.train([item for item in race_fleet if item.label != "healthy"])
    verdict = model.diagnose(machines["healthy"])
    assert (verdict.status, verdict.decision) == ("unknown", None)
    assert "no healthy class" in verdict.reason


def test_held_out_verdicts_pass_through_the_checks(race_fleet):
    dead = replace(map_samples(race_fleet[0], lambda x, _: make_noise(x)), name="dead", unit="dead")
    evaluation = fs.train([*race_fleet, dead], healthy="healthy").evaluation
    index = evaluation.cases.name.index("dead")
    assert (evaluation.cases.predicted[index], evaluation.cases.status[index]) == (
        "healthy",
        "unknown",
    )


def test_mixed_class_is_modelled_by_its_parts():
    def simulate(seed, unit_count):
        options = {"seconds": 3, "rate_hz": 8000, "rpm": (1700, 2400), "severity": (0.6, 1)}
        return simulate_fleet(
            units_per_class=unit_count, recordings_per_unit=1, seed=seed, **options
        )

    training = [
        item if item.label == "healthy" else replace(item, label="bad") for item in simulate(0, 5)
    ]
    model = fs.train(training, healthy="healthy")
    decisions = [
        model.diagnose(item).decision for item in simulate(1, 3) if item.label != "healthy"
    ]
    assert model.classes == ("bad", "healthy")
    assert {"bad (imbalance)", "bad (outer-race)"} < set(model.tuning["subclasses"])
    assert "pass" not in decisions
    assert decisions.count("fail") >= 12


def test_empty_slow_channel_is_unknown():
    def make_recording(level, seed):
        samples = level + np.random.default_rng(seed).normal(size=100)
        return fs.Recording([Channel("temperature", samples, 1)], label=f"at {level}")

    recordings = [make_recording(40 + 9 * (seed % 2), seed) for seed in range(8)]
    model = fs.train(recordings, changes={"features": [{"kind": "levels"}], "model.kind": "lda"})
    assert model.diagnose(recordings[0]).status == "ok"
    verdict = model.diagnose(map_samples(recordings[0], lambda x, t: np.where(t < 5, x, np.nan)))
    assert verdict.status == "unknown"
    assert verdict.reason.startswith("No value for mean")


def test_reason_gives_bands_in_hz(make_tones):
    tones, changes = make_tones(), {"features": [{"kind": "band-spectrum"}], "model.kind": "lda"}
    reason = fs.train(tones, changes=changes).diagnose(tones[0]).reason
    assert " Hz (dB)" in reason
    assert "bandwidth" not in reason


def test_features_of_one_recording_match_those_of_a_manifest(race_fleet, tmp_path):
    manifest = save_recordings(race_fleet[:10], tmp_path / "all.csv")
    expected = fs.extract_features(manifest)
    actual = fs.extract_features(open_data(manifest)[0].path, rpm=1800, bearing="6205")
    assert actual.attrs["features"] == expected.attrs["features"]
    assert len(actual) == len(expected) / 10


@pytest.fixture(scope="module")
def cwru_model(real_data):
    return fs.train(real_data / "cwru" / "drive-end-with-healthy.csv", healthy="normal")


def test_cwru_model_on_the_ims_rig(cwru_model, real_data):
    for source in open_data(real_data / "ims" / "labelled.csv")[::7]:
        outcome = get_outcome(cwru_model.diagnose(source.read()))
        if source.label == "outer":
            assert outcome == ("outer", "ok")
        else:
            assert outcome[0] == "normal" or outcome[1] == "unknown"


def test_cwru_ball_label_never_cites_a_race(cwru_model, real_data):
    names = {f"{number}.mat" for number in (121, 224, 225, 302, 306)}
    sources = [
        item for item in open_data(real_data / "cwru" / "bearings.csv") if item.name in names
    ]
    assert len(sources) == len(names)
    for source in sources:
        verdict = cwru_model.diagnose(source.read())
        assert get_outcome(verdict) != ("ball", "ok") or "-race" not in verdict.reason


def test_impacts_contradict_a_healthy_label_without_any_speed():
    def simulate_without_speed(**options):
        fleet = simulate_fleet(rpm=(1700, 1800), recordings_per_unit=1, seconds=3, **options)
        return [replace(recording, rpm=None, orders=None) for recording in fleet]

    # The classes differ only by their mean, so this model labels any recording of mean 0 healthy.
    healthy = simulate_without_speed(faults=["healthy"], units_per_class=8)
    shifted = [
        replace(map_samples(item, lambda x, _: x + 50), label="bias") for item in healthy[4:]
    ]
    changes = {"features": [{"kind": "statistics"}], "model.kind": "lda"}
    model = fs.train([*healthy[:4], *shifted], changes=changes, healthy="healthy")
    assert model.diagnose(healthy[0]).decision == "pass"
    [faulty] = simulate_without_speed(faults=["outer"], units_per_class=1, seed=1)
    verdict = model.diagnose(faulty)
    assert (verdict.label, verdict.status) == ("healthy", "unknown")
    assert verdict.findings[0].fault == "bearing"
    assert "does not explain it" in verdict.reason
