from dataclasses import replace

import numpy as np
import pytest

import faultsift as fs
from faultsift.analysis import analyze_recording, resample_to_constant_speed
from faultsift.data import parse_orders
from faultsift.datasets import simulate_fleet

PARTS = {"outer": "outer-race", "inner": "inner-race", "ball": "rolling-element"}


def simulate(fault, count=1, **options):
    defaults = {"seconds": 4, "severity": (0.6, 1), "rpm": (900, 2100), "bearings": ["6205"]}
    return simulate_fleet(
        faults=[fault], units_per_class=count, recordings_per_unit=1, **defaults | options
    )


def get_confirmed(analysis):
    return {finding.fault for finding in analysis.findings if finding.is_confirmed}


def replace_samples(recording, samples, **fields):
    channel = replace(recording.channels[0], samples=samples, **fields)
    return replace(recording, channels=(channel,))


@pytest.mark.parametrize("fault", PARTS)
@pytest.mark.parametrize(("rate_hz", "rpm"), [(12_000, 1800), (51_200, 600)])
def test_defect_is_confirmed_at_its_order(fault, rate_hz, rpm):
    for recording in simulate(fault, 2, rate_hz=rate_hz, rpm=(rpm, rpm)):
        analysis = analyze_recording(recording)
        expected_order = recording.orders.get_defect_orders()[list(PARTS).index(fault)]
        assert (analysis.status, get_confirmed(analysis)) == ("fault", {PARTS[fault]})
        assert analysis.findings[0].order == pytest.approx(expected_order, rel=0.02)
        assert analysis.format_span(analysis.findings[0]) == ""


def test_healthy_machines_have_no_bearing_finding():
    for recording in simulate("healthy", 20, seconds=2, bearings=["6203", "6205"]):
        assert {finding.fault for finding in analyze_recording(recording).findings} <= {
            "electrical"
        }


@pytest.mark.parametrize("factor", [0.8, 0.9, 1.1, 1.2])
def test_wrong_stated_speed_is_corrected(factor):
    for fault in ("inner", "outer"):
        [recording] = simulate(fault, speed_error=0)
        analysis = analyze_recording(replace(recording, rpm=factor * recording.rpm))
        assert analysis.speed.rpm == pytest.approx(recording.rpm, rel=0.003)
        assert get_confirmed(analysis) == {PARTS[fault]}


@pytest.mark.parametrize("tacho", [False, True])
@pytest.mark.parametrize(
    ("profile", "ratio"), [("drift", 1.05 / 0.95), ("run-up", 1.3 / 0.7), ("hunting", 1.05 / 0.95)]
)
def test_varying_speed_is_tracked(profile, ratio, tacho):
    [recording] = simulate("inner", speed_profile=profile, tacho=tacho)
    analysis = analyze_recording(recording)
    assert get_confirmed(analysis) == {"inner-race"}
    assert analysis.speed.source == ("tacho" if tacho else "vibration")
    assert analysis.speed.max_rpm / analysis.speed.min_rpm == pytest.approx(ratio, rel=0.04)
    assert [channel.name for channel in analysis.channels] == ["vibration"]


def test_resampled_recording_has_constant_speed():
    [recording] = simulate("outer", speed_profile="run-up", tacho=True)
    steady = resample_to_constant_speed(recording, analyze_recording(recording).speed)
    analysis = analyze_recording(steady)
    assert analysis.speed.max_rpm / analysis.speed.min_rpm < 1.005
    assert analysis.speed.rpm == pytest.approx(steady.rpm, rel=0.003)
    samples = steady.channels[0].samples
    np.testing.assert_allclose(samples[1000:1100], samples[:][1000:1100], atol=1e-9)


def test_two_race_defects_are_both_confirmed():
    for recording in simulate("inner+outer", 3):
        assert get_confirmed(analyze_recording(recording)) == {"inner-race", "outer-race"}


@pytest.mark.parametrize("orders", [None, "6203"])
def test_unknown_or_wrong_bearing_gives_no_part(orders):
    analysis = analyze_recording(replace(make_impacts(3.585 * 24.7, size=12), orders=orders))
    assert get_confirmed(analysis) == {"bearing"}
    assert analysis.findings[0].order == pytest.approx(3.585, rel=0.02)
    assert ("bearing-parts" in {item.check for item in analysis.skipped_checks}) == (not orders)


def make_impacts(frequency_hz, size=6.0, seconds=4, rate_hz=16_000, shaft_amplitude=0.5):
    """Return noise with shaft harmonics of 24.7 Hz, and impacts that ring at 4 kHz."""
    times_s = np.arange(seconds * rate_hz) / rate_hz
    ringing = np.exp(-900 * (times_s % (1 / frequency_hz)))
    rng = np.random.default_rng(0)
    samples = size * ringing * np.sin(2 * np.pi * 4000 * times_s + rng.uniform(0, 1, len(times_s)))
    for harmonic in (1, 2, 3):
        samples += shaft_amplitude / harmonic * np.sin(2 * np.pi * harmonic * 24.7 * times_s)
    channel = fs.Channel("x", samples + rng.standard_normal(len(times_s)), rate_hz)
    return fs.Recording([channel], rpm=1480, orders="6205")


def test_impacts_at_twice_line_frequency_are_electrical():
    for orders in ("6205", None):
        analysis = analyze_recording(replace(make_impacts(100.0), orders=orders))
        assert [finding.fault for finding in analysis.findings] == ["electrical"]


def test_race_order_at_twice_line_frequency_is_only_suspected():
    analysis = analyze_recording(replace(make_impacts(100.0), orders="bpfo=4.05;bpfi=5.95"))
    assert (analysis.status, analysis.findings[0].fault) == ("suspected", "outer-race")


@pytest.mark.parametrize("orders", ["6203", "6205", None])
def test_impact_once_per_revolution_is_no_bearing_defect(orders):
    analysis = analyze_recording(replace(make_impacts(24.7, size=12), orders=orders))
    assert [finding.fault for finding in analysis.findings] == ["looseness"]


def test_unmeasurable_wrong_speed_names_no_wrong_part():
    outer, inner = 7.09, 8.91
    recording = make_impacts(outer * 24.7, shaft_amplitude=0)
    recording = replace(recording, orders=parse_orders(f"bpfo={outer};bpfi={inner}"))
    analysis = analyze_recording(recording)
    assert get_confirmed(analysis) == {"outer-race"}
    assert (analysis.speed.source, analysis.speed.confirmed) == ("stated", True)
    # At this speed the impacts fall on the inner-race order.
    analysis = analyze_recording(replace(recording, rpm=1482 * outer / inner))
    assert get_confirmed(analysis) == {"bearing"}
    assert not analysis.speed.confirmed


def test_amplitude_is_proportional_to_defect_and_gain():
    small, large = (make_impacts(3.585 * 24.7, size) for size in (20, 80))
    amplified = replace_samples(small, 1000 * small.channels[0].samples)
    analyses = [analyze_recording(recording) for recording in (small, large, amplified)]
    amplitudes = [analysis.findings[0].amplitude for analysis in analyses]
    assert amplitudes[1] / amplitudes[0] == pytest.approx(4, rel=0.25)
    assert amplitudes[2] / amplitudes[0] == pytest.approx(1000, rel=1e-3)
    assert analyses[0].channels[0].amplitudes["outer-race"] == pytest.approx(amplitudes[0])


@pytest.mark.parametrize(("seconds", "start_s"), [(10, 9), (10, 6), (50, 41)])
def test_late_defect_has_its_start_time(seconds, start_s):
    recording, healthy = (make_impacts(3.585 * 24.7, size, seconds) for size in (6, 0))
    recording.channels[0].samples[: start_s * 16_000] = healthy.channels[0].samples[
        : start_s * 16_000
    ]
    [finding] = analyze_recording(recording).findings
    assert (finding.fault, finding.confidence) == ("outer-race", "confirmed")
    assert (finding.start_s, finding.end_s) == pytest.approx((start_s, seconds), abs=0.4)


def test_findings_name_their_channel_and_dead_channels_are_skipped():
    faulty, healthy = (make_impacts(3.585 * 24.7, size).channels[0] for size in (6, 0))
    dead = fs.Channel("dead", np.zeros(64_000), 16_000)
    channels = [replace(healthy, name="good"), dead, replace(faulty, name="bad")]
    analysis = analyze_recording(fs.Recording(channels, rpm=1480, orders="6205"))
    assert [finding.channel for finding in analysis.findings] == ["bad"]
    assert [channel.state for channel in analysis.channels] == ["running", "dead", "running"]
    assert "'dead'" in analysis.skipped_checks[-1].reason


def test_real_race_defects_are_confirmed(real_data):
    cases = {"105": "inner-race", "130": "outer-race", "270": "inner-race", "315": "outer-race"}
    for number, fault in cases.items():
        channel, bearing = ("*_DE_time", "6205") if number < "200" else ("*_FE_time", "6203")
        path = real_data / "cwru" / f"{number}.mat"
        [analysis] = fs.analyze(path, rate=12_000, channel=channel, bearing=bearing)
        assert get_confirmed(analysis) == {fault}
    [analysis] = fs.analyze(real_data / "uestc" / "O_1000_1.wav", rpm=1000)
    assert get_confirmed(analysis) == {"bearing"}
    [analysis] = fs.analyze(real_data / "cwru" / "97.mat", rate=48_000, bearing="6205")
    assert analysis.status == "normal"


def test_sideband_near_shaft_frequency_does_not_change_the_part(real_data):
    """In 25 revolutions, an inner race's sideband at order 0.92 merges with the 1x peak."""
    recording = fs.read(real_data / "uestc" / "I_1200_1.wav", rpm=1200, bearing="6204")
    cropped = replace_samples(recording, recording.channels[0].samples[5000:30_000])
    assert get_confirmed(analyze_recording(cropped)) == {"inner-race"}
