from dataclasses import replace

import numpy as np
import pytest

import faultsift as fs
from faultsift.analysis import analyze_recording
from faultsift.analysis.severity import get_iso_zone
from faultsift.datasets import simulate_fleet

SHAFT_HZ, RATE_HZ = 24.6, 8000


def make_recording(velocities, unit="m/s^2", seconds=4, **fields):
    """Return tones with the given RMS velocities in mm/s, by order, in weak noise."""
    times_s = np.arange(round(seconds * RATE_HZ)) / RATE_HZ
    scale, power = {
        "m/s^2": (1e-3, 1),
        "g": (1e-3 / 9.80665, 1),
        "in/s": (1 / 25.4, 0),
        "um": (1e3, -1),
    }[unit]
    noise = np.random.default_rng(0).standard_normal(len(times_s))
    samples = 0.05 * scale * (2 * np.pi * 200) ** power * noise
    for order, velocity in velocities.items():
        angular_hz = 2 * np.pi * order * SHAFT_HZ
        samples += (
            np.sqrt(2) * velocity * scale * angular_hz**power * np.sin(angular_hz * times_s + order)
        )
    return fs.Recording([fs.Channel("x", samples, RATE_HZ, unit)], **{"rpm": 1500} | fields)


@pytest.mark.parametrize("unit", ["m/s^2", "g", "in/s", "um"])
def test_velocity_matches_closed_form(unit):
    # 5 Hz and 1230 Hz lie outside the band.
    recording = make_recording({1: 3, 2: 4, 0.2: 5, 50: 5}, unit, machine_class="group1-rigid")
    analysis = analyze_recording(recording)
    assert analysis.velocity_rms_mm_s == pytest.approx(5, rel=0.01)
    assert analysis.iso_zone == "C"


def test_zone_boundaries():
    zones = [get_iso_zone(velocity, "group2-rigid") for velocity in (1.39, 1.4, 2.8, 4.49, 4.5)]
    assert zones == list("ABCCD")


@pytest.mark.parametrize(
    ("velocities", "expected"),
    [
        ({1: 8, 2: 0.5}, ["imbalance"]),
        ({1: 3, 2: 7, 3: 2}, ["misalignment"]),
        ({1: 3, 2: 2, 0.5: 2, 1.5: 2, 2.5: 2, 4: 2, 5: 2}, ["looseness"]),
        ({1: 1, 2: 0.3, 100 / SHAFT_HZ: 6}, ["electrical"]),
        ({1: 1.5, 2: 1, 3: 0.5}, []),
    ],
)
def test_shaft_faults_are_confirmed_by_severity(velocities, expected):
    analysis = analyze_recording(make_recording(velocities))
    assert [finding.fault for finding in analysis.findings] == expected
    assert analysis.status == ("fault" if expected else "normal")


@pytest.mark.parametrize("rpm", [1476, 1250, 1750, None])
def test_single_strong_tone_is_imbalance_at_any_stated_speed(rpm):
    [finding] = analyze_recording(make_recording({1: 8}, rpm=rpm)).findings
    assert (finding.fault, finding.amplitude_unit) == ("imbalance", "mm/s RMS")
    assert (finding.amplitude, finding.frequency_hz) == pytest.approx((8, SHAFT_HZ), rel=0.01)


def test_machine_class_sets_the_limit():
    classes = ("group2-rigid", "group1-rigid", "group1-flexible")
    analyses = [analyze_recording(make_recording({1: 3.5}, machine_class=name)) for name in classes]
    assert [analysis.status for analysis in analyses] == ["fault", "suspected", "normal"]


def test_imbalance_without_unit_is_only_suspected():
    recording = make_recording({1: 80})
    channel = replace(recording.channels[0], physical_unit=None)
    analysis = analyze_recording(replace(recording, channels=(channel,)))
    assert (analysis.status, analysis.findings[0].fault) == ("suspected", "imbalance")
    assert {"velocity", "iso-zone"} <= {skipped.check for skipped in analysis.skipped_checks}


def test_high_velocity_without_cause_is_not_normal():
    analysis = analyze_recording(make_recording({1: 1, 2: 0.5, 7: 9}))
    assert (analysis.status, analysis.findings) == ("suspected", ())


def test_snapshot_gets_levels_and_names_skipped_checks():
    analysis = analyze_recording(make_recording({1: 1, 7: 2}, seconds=0.1, orders="6205"))
    assert analysis.status == "normal"
    assert analysis.velocity_rms_mm_s == pytest.approx(5**0.5, rel=0.1)
    assert {"bearing", "shaft"} <= {skipped.check for skipped in analysis.skipped_checks}
    assert {"x/rms", "x/1x", "x/outer-race", "x/500-1000 Hz"} <= analysis.get_indicators().keys()


def test_damaged_tooth_is_confirmed():
    fleet = simulate_fleet(
        faults=["gear"], units_per_class=3, recordings_per_unit=1, severity=(0.8, 1)
    )
    findings = [analyze_recording(recording).findings[0] for recording in fleet]
    assert [finding.fault for finding in findings] == ["gear"] * 3
    assert findings[0].is_confirmed
    assert findings[0].order == pytest.approx(fleet[0].orders.mesh, abs=0.05)
