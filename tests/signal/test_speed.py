import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import hilbert

from faultsift.data import Channel, SpeedProfile
from faultsift.errors import InputError, UnusableSignalError
from faultsift.signal import (
    compute_kurtogram,
    compute_synchronous_average,
    estimate_speed,
    resample_by_angle,
)
from faultsift.signal.tachometer import measure_tacho_speed

RATE_HZ = 10_000
TIMES_S = np.arange(6 * RATE_HZ) / RATE_HZ
RPMS = 1000 + 100 * TIMES_S
ANGLES = (1000 * TIMES_S + 50 * TIMES_S**2) / 60


@given(st.lists(st.floats(1, 5000), min_size=2, max_size=8), st.floats(-2, 10))
def test_speed_profile_integrates_and_inverts(rpms, time_s):
    speed = SpeedProfile(np.arange(len(rpms)), rpms)
    grid_s = np.linspace(0, time_s, 20_001)
    expected = np.trapezoid(np.interp(grid_s, np.arange(len(rpms)), rpms), grid_s) / 60
    assert speed.get_revolutions(time_s) == pytest.approx(expected, abs=1e-4)
    assert speed.get_times(speed.get_revolutions(time_s)) == pytest.approx(time_s, abs=1e-6)


def test_run_up_is_tracked_despite_mains_hum():
    samples = sum(np.sin(2 * np.pi * order * ANGLES) for order in (1, 2, 3, 17))
    samples += 3 * np.sin(2 * np.pi * 50 * TIMES_S) + 3 * np.sin(2 * np.pi * 100 * TIMES_S)
    samples += 2 * np.random.default_rng(0).standard_normal(len(TIMES_S))
    speed = estimate_speed(samples, RATE_HZ, rpm=1400)
    assert speed.confirmed
    np.testing.assert_allclose(speed.get_rpm(TIMES_S), RPMS, rtol=0.005)


def test_noise_has_no_measured_speed():
    noise = np.random.default_rng(0).standard_normal(len(TIMES_S))
    assert estimate_speed(noise, RATE_HZ) is None
    speed = estimate_speed(noise, RATE_HZ, rpm=1500)
    assert (speed.rpm, speed.source, speed.confirmed) == (1500, "stated", False)


@pytest.mark.parametrize("pulse_count", [1, 12])
@pytest.mark.parametrize("duty", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("defect", ["none", "dropouts", "bounce", "glitches", "spike"])
def test_tacho_pulses_give_the_speed(pulse_count, duty, defect):
    rng = np.random.default_rng(1)
    numbers, phases = np.divmod(ANGLES * pulse_count, 1)
    is_high = phases < duty
    if defect == "dropouts":
        is_high &= ~np.isin(numbers % 31, [7, 8, 20])
    if defect == "bounce":
        is_near_edge = (phases < 0.025) | (np.abs(phases - duty) < 0.012)
        is_high ^= is_near_edge & (rng.random(len(phases)) < 0.4)
    if defect == "glitches":
        is_high |= (numbers % 17 == 5) & (np.abs(phases - (1 + duty) / 2) < 0.02)
    samples = 5.0 * is_high + 0.2 * rng.standard_normal(len(phases))
    samples[12_345] += 100 * (defect == "spike")
    speed = estimate_speed(samples, RATE_HZ, pulses_per_revolution=pulse_count)
    np.testing.assert_allclose(speed.get_rpm(TIMES_S[3000:-3000]), RPMS[3000:-3000], rtol=0.02)


def test_tacho_values_with_dropouts_give_the_speed():
    values = RPMS[::1000] / 60 * 2 * np.pi
    values[[10, 30]] = 0, np.nan
    speed = measure_tacho_speed(Channel("speed", values, 10, "rad/s"))
    np.testing.assert_allclose(speed.get_rpm(TIMES_S), RPMS, rtol=0.011)


def test_noise_is_no_tacho():
    with pytest.raises(UnusableSignalError, match="no regular pulses"):
        estimate_speed(
            np.random.default_rng(0).standard_normal(9999), RATE_HZ, pulses_per_revolution=1
        )


@pytest.mark.parametrize("count", [None, 64])
def test_resampling_matches_closed_form_without_aliasing(count):
    samples = np.sin(2 * np.pi * 5 * ANGLES) + bool(count) * np.sin(2 * np.pi * 60 * ANGLES)
    speed = SpeedProfile([0, 6], [1000, 1600])
    angles, resampled = resample_by_angle(samples, RATE_HZ, speed, samples_per_revolution=count)
    np.testing.assert_allclose(resampled[9:-9], np.sin(2 * np.pi * 5 * angles[9:-9]), atol=0.01)


def test_synchronous_average_removes_other_orders_and_noise():
    samples = np.sin(2 * np.pi * 3 * ANGLES) + np.sin(2 * np.pi * 3.585 * ANGLES)
    samples += np.random.default_rng(0).standard_normal(len(ANGLES))
    speed = SpeedProfile([0, 6], [1000, 1600])
    average = compute_synchronous_average(samples, RATE_HZ, speed, samples_per_revolution=32)
    np.testing.assert_allclose(average, np.sin(2 * np.pi * 3 * np.arange(32) / 32), atol=0.08)


def test_kurtogram_matches_analytic_signal():
    rng = np.random.default_rng(0)
    samples = rng.standard_normal(2**14) * (1 + 3 * (np.arange(2**14) % 500 // 20 == 12))
    power = np.abs(hilbert(samples - samples.mean())) ** 2
    kurtogram = compute_kurtogram(samples, RATE_HZ)
    assert kurtogram.band_counts[:6] == (1, 2, 3, 4, 6, 8)
    expected = np.mean(power**2) / power.mean() ** 2 - 2
    assert kurtogram.kurtosis[0, 0] == pytest.approx(expected, rel=0.06)
    assert abs(compute_kurtogram(rng.standard_normal(2**14), RATE_HZ).kurtosis[0, 0]) < 0.1
    assert not compute_kurtogram(np.ones(500), RATE_HZ).kurtosis.any()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: estimate_speed(np.ones((2, 500)), 1000), "1-D"),
        (lambda: estimate_speed(np.full(500, np.nan), 1000), "nan"),
        (lambda: resample_by_angle(np.ones(20), 1000, 60), "1 revolution"),
        (lambda: resample_by_angle(np.ones(2000), 1000, -1), "speed"),
        (lambda: SpeedProfile([0, 0], [1, 1]), "increasing"),
    ],
)
def test_invalid_input_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
