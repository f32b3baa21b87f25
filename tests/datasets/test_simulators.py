import numpy as np
import pytest
import scipy.signal

from faultsift.datasets import save_recordings, simulate_fleet, simulate_grinders, simulate_valves
from faultsift.errors import InputError
from faultsift.io import open_data

SMALL_SIMULATORS = {
    "fleet": lambda **options: simulate_fleet(units_per_class=1, seconds=0.2, **options),
    "valves": lambda **options: simulate_valves(valves=2, seconds=0.002, **options),
    "grinders": lambda **options: list(simulate_grinders(units_per_class=1, seconds=2, **options)),
}


def concatenate_samples(recordings):
    return np.concatenate(
        [channel.samples for recording in recordings for channel in recording.channels]
    )


def simulate_machine(fault, **options):
    options = {"units_per_class": 1, "speed_error": 0, "severity": (1, 1)} | options
    return simulate_fleet(faults=[fault], recordings_per_unit=1, **options)[0]


@pytest.mark.parametrize("simulate", SMALL_SIMULATORS.values(), ids=SMALL_SIMULATORS)
def test_simulator_is_deterministic_for_seed(simulate):
    first = concatenate_samples(simulate(seed=3))
    assert np.isfinite(first).all()
    assert np.array_equal(first, concatenate_samples(simulate(seed=3)))
    assert not np.array_equal(first, concatenate_samples(simulate(seed=4)))


@pytest.mark.parametrize("simulate", SMALL_SIMULATORS.values(), ids=SMALL_SIMULATORS)
def test_save_recordings_round_trips(simulate, tmp_path):
    recordings = simulate()
    sources = open_data(save_recordings(recordings, tmp_path / "set.csv"))
    for expected, actual in zip(recordings, (source.read() for source in sources), strict=True):
        assert (actual.label, actual.unit, actual.rpm) == (
            expected.label,
            expected.unit,
            expected.rpm,
        )
        assert str(actual.orders) == str(expected.orders)
        for expected_channel, actual_channel in zip(
            expected.channels, actual.channels, strict=True
        ):
            assert actual_channel.rate_hz == expected_channel.rate_hz
            assert np.array_equal(
                actual_channel.samples[:], expected_channel.samples.astype(np.float32)
            )


@pytest.mark.parametrize("fault", ["outer", "inner", "ball"])
def test_bearing_fault_has_envelope_peak_at_defect_order(fault):
    recording = simulate_machine(fault)
    orders, signal = recording.orders, recording.channels[0].samples
    high_passed = scipy.signal.sosfilt(scipy.signal.butter(4, 0.25, "high", output="sos"), signal)
    hz, power = scipy.signal.welch(
        np.abs(scipy.signal.hilbert(high_passed)), 12_000, nperseg=24_000
    )
    order = hz / recording.rpm * 60
    expected = {"outer": orders.bpfo, "inner": orders.bpfi, "ball": 2 * orders.bsf}[fault]
    assert order[(power * (order > 2.5)).argmax()] == pytest.approx(expected, rel=0.02)


def test_fleet_rms_does_not_separate_classes():
    fleet = simulate_fleet(
        faults=["healthy", "outer"], units_per_class=15, recordings_per_unit=1, seconds=0.1
    )
    healthy, faulty = np.reshape(
        [recording.channels[0].samples.std() for recording in fleet], (2, -1)
    )
    assert healthy.max() > 30 * healthy.min()
    assert 0.3 < (faulty[:, None] > healthy).mean() < 0.75


def test_valve_rms_increases_with_opening():
    levels = [
        recording.channels[0].samples.std() for recording in simulate_valves(valves=1, seconds=0.02)
    ]
    assert levels == sorted(levels)


def test_gear_wear_raises_output_bearing_temperature():
    temperature_rises = {"normal": [], "gear-wear": []}
    for run in simulate_grinders(units_per_class=5, seconds=1):
        assert [channel.rate_hz for channel in run.channels] == [5000] * 3 + [1] * 11
        readings = {channel.name: channel.samples[0] for channel in run.channels}
        rise = (
            readings["temperature_output_rear_bearing"] - readings["temperature_rotor_rear_bearing"]
        )
        temperature_rises.get(run.label, []).append(rise)
    assert np.mean(temperature_rises["gear-wear"]) > np.mean(temperature_rises["normal"]) + 1.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"faults": ["iner"]}, "Did you mean"),
        ({"faults": "inner"}, "list"),
        ({"rpm": (3000, 900)}, "rpm"),
        ({"rpm": 1500}, "rpm"),
        ({"severity": (0, 2)}, "severity"),
        ({"bearings": ["bpfo=3"]}, "bpfi"),
        ({"bearings": "6205"}, "list"),
        ({"seed": -1}, "seed"),
    ],
)
def test_simulate_fleet_rejects_invalid_options(options, message):
    with pytest.raises(InputError, match=message):
        SMALL_SIMULATORS["fleet"](**options)
