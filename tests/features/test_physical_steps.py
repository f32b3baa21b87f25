"""Tests of the physical steps, on signals that share no code with the simulators."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from faultsift.data import FaultOrders, parse_orders
from faultsift.features.steps.bands import BandSpectrum, Modulation, Velocity
from faultsift.features.steps.base import StepContext
from faultsift.features.steps.bearings import FaultOrderEvidence
from faultsift.features.steps.rotation import GearMesh, OrderSpectrum, ShaftOrders
from faultsift.signal.window_spectra import WindowBatch

GAIN_INVARIANT_STEPS = [
    FaultOrderEvidence(),
    ShaftOrders(),
    GearMesh(),
    OrderSpectrum(),
    BandSpectrum(),
    Modulation(),
]
STEPS = [*GAIN_INVARIANT_STEPS, Velocity()]
CONTEXT = StepContext(12_000, 1800, parse_orders("6205;teeth=23"), "g")


def parametrize_steps(steps):
    return pytest.mark.parametrize("step", steps, ids=lambda step: step.kind)


def make_shaft_angle(context, speed=1.0, n_revolutions=75):
    increment = context.rpm / 60 / context.rate_hz
    return np.arange(round(n_revolutions / increment)) * increment * speed


def make_noise(angle, n_windows=2):
    return np.random.default_rng(0).standard_normal((n_windows, len(angle)))


def make_tone(angle, order, amplitude=1.0):
    return amplitude * np.sin(2 * np.pi * order * angle)


def make_impacts(angle, order, load_order=0.0, amplitude=4.0):
    """Return a resonance at 0.3 of the sampling rate, excited `order` times per revolution."""
    impulses = np.diff(np.floor(order * angle), prepend=0)
    impulses *= 1 + 0.8 * np.sin(2 * np.pi * load_order * angle)
    impulse_response = np.exp(-np.arange(60) / 8) * np.sin(0.6 * np.pi * np.arange(60))
    return amplitude * np.convolve(impulses, impulse_response)[: len(angle)]


def compute_values(step, windows, context):
    return step.compute(WindowBatch(windows), context)


def compute_columns(step, windows, context):
    assert step.check_applicability(context, windows.shape[1]) is None
    means = compute_values(step, windows, context).mean(axis=0)
    return dict(zip(step.get_feature_names(), means, strict=True))


def find_strongest_component(windows, context):
    """Return the first word of the highest fault-order column, if it reaches 7.5 dB."""
    columns = compute_columns(FaultOrderEvidence(), windows, context)
    name = max(list(columns)[:4], key=columns.get)
    return name.split()[0] if columns[name] >= np.log(7.5 / 5.5) else None


@pytest.mark.parametrize("component", ["outer-race", "inner-race", "ball"])
@pytest.mark.parametrize(
    ("rate_hz", "rpm", "bearing", "speed"),
    [
        (12_000, 1800, "6205", 1.0),
        (25_600, 600, "6203", 0.96),
        (5000, 3000, "6206", 1.04),
        (20_000, 2000, "balls=24;ball=10;pitch=120", 1.01),
    ],
)
def test_fault_orders_identify_component_on_any_rig(component, rate_hz, rpm, bearing, speed):
    context = StepContext(rate_hz, rpm, orders := parse_orders(bearing))
    order, load_order = {
        "outer-race": (orders.bpfo, 0),
        "inner-race": (orders.bpfi, 1),
        "ball": (2 * orders.bsf, orders.ftf),
    }[component]
    angle = make_shaft_angle(context, speed)
    windows = (
        make_noise(angle)
        + make_impacts(angle, order, load_order, amplitude=6)
        + make_tone(angle, 1, 10)
    )
    assert find_strongest_component(windows, context) == component


@pytest.mark.parametrize(
    ("rate_hz", "n_revolutions"), [(2000, 20), (12_000, 75), (96_000, 75), (8000, 600)]
)
def test_fault_orders_give_no_evidence_for_noise(rate_hz, n_revolutions):
    context = StepContext(rate_hz, 1800, CONTEXT.orders)
    windows = make_noise(make_shaft_angle(context, n_revolutions=n_revolutions), 4)
    actual = compute_columns(FaultOrderEvidence(), windows, context).values()
    assert min(actual) > -0.2
    assert max(actual) < 0.1


def test_fault_order_level_matches_closed_form():
    """With one band, modulation of depth d over n bins is n d^2 / 4 above the noise floor."""
    context = StepContext(3600, 1800, CONTEXT.orders)
    angle = make_shaft_angle(context)
    depth = sum(0.25 * np.cos(2 * np.pi * k * context.orders.bpfo * angle) for k in (1, 2, 3))
    windows = make_noise(angle, 8) * np.sqrt(1 + depth)
    level = 5.5 * np.exp(
        compute_columns(FaultOrderEvidence(), windows, context)["outer-race evidence"]
    )
    # Smoothing across adjacent bins loses 2 dB; the taper and scalloping lose 3 dB.
    assert -5 < level - 10 * np.log10(len(angle) / 2 * 0.25**2 / 4) < -2


def test_fault_order_evidence_is_independent_of_window_length():
    actual = []
    for n_revolutions in (75, 450):
        angle = make_shaft_angle(CONTEXT, n_revolutions=n_revolutions)
        windows = make_noise(angle) + make_impacts(angle, CONTEXT.orders.bpfo)
        actual.append(
            compute_columns(FaultOrderEvidence(), windows, CONTEXT)["outer-race evidence"]
        )
    # Without averaging, six times the length would add 7.8 dB.
    assert 5.5 * np.exp(actual[1]) == pytest.approx(5.5 * np.exp(actual[0]), abs=3)


def test_fault_orders_tolerate_strong_tones_and_outlier():
    angle = make_shaft_angle(CONTEXT)
    windows = make_noise(angle) + make_impacts(angle, CONTEXT.orders.bpfo)
    windows += sum(make_tone(angle, order, 30) for order in (23, 46, 92, 115, 138, 184))
    windows[:, 9000] += 150
    assert find_strongest_component(windows, CONTEXT) == "outer-race"


@pytest.mark.parametrize("modulation_hz", [100, 120])
def test_fault_orders_ignore_twice_line_frequency_but_not_coincident_defect(modulation_hz):
    context = StepContext(12_000, modulation_hz * 60 / CONTEXT.orders.bpfo, CONTEXT.orders)
    angle = make_shaft_angle(context)
    modulated = make_noise(angle) * (1 + make_tone(angle, context.orders.bpfo, 0.1))
    assert find_strongest_component(modulated, context) is None
    defect = modulated + make_impacts(angle, context.orders.bpfo)
    assert find_strongest_component(defect, context) == "outer-race"


@pytest.mark.parametrize(("speed", "n_revolutions"), [(1.0, 75), (0.96, 30), (1.05, 300)])
def test_shaft_orders_match_closed_form_despite_speed_error(speed, n_revolutions):
    angle = make_shaft_angle(CONTEXT, speed, n_revolutions)
    actual = compute_columns(
        ShaftOrders(), make_noise(angle, 8) + make_tone(angle, 1, 2) + make_tone(angle, 3), CONTEXT
    )
    # With a Hann window of n samples, a tone of amplitude a is n a^2 / 6 above unit noise.
    expected_db = 10 * np.log10(len(make_shaft_angle(CONTEXT)) / 6)
    assert actual["shaft order 1 (dB)"] == pytest.approx(expected_db + 6, abs=1.5)
    assert actual["shaft order 3 (dB)"] == pytest.approx(expected_db, abs=1.5)
    assert actual["shaft order 2 (dB)"] < 6
    assert actual["share of shaft order 1 (dB)"] == pytest.approx(10 * np.log10(2 / 3.5), abs=0.2)


def test_gear_mesh_separates_near_and_far_sidebands():
    angle = make_shaft_angle(CONTEXT, 0.97)
    base = make_noise(angle) + make_tone(angle, 1, 0.5) + make_tone(angle, 46)
    eccentric = base + make_tone(angle, 23, 2) * (1 + make_tone(angle, 1, 0.3))
    damaged = base + make_tone(angle, 23, 2) * (1 + 3 * (angle % 1 < 0.05))
    actual = compute_columns(GearMesh(), eccentric, CONTEXT)
    assert actual["gear mesh (dB)"] - actual["near mesh sidebands (dB)"] == pytest.approx(
        16.5, abs=2
    )
    assert actual["far mesh sidebands (dB)"] < 10
    assert compute_columns(GearMesh(), damaged, CONTEXT)["far mesh sidebands (dB)"] > 10


@pytest.mark.parametrize("rpm", [700, 2900])
def test_order_spectrum_and_modulation_locate_peaks(rpm):
    context = StepContext(12_000, rpm)
    angle = make_shaft_angle(context)
    windows = make_noise(angle) + make_impacts(angle, 4.2) + make_tone(angle, 30)
    by_order = compute_columns(OrderSpectrum(), windows, context)
    assert max(list(by_order)[:-8], key=by_order.get).endswith("order 4.21")
    assert max(list(by_order)[-8:], key=by_order.get) == "tallest tone of orders 25 to 36 (dB)"
    by_hz = compute_columns(Modulation(), windows, StepContext(12_000))
    # Short impacts are equally strong at harmonics of their rate, so search below the second.
    actual = {float(name.split()[-2]): by_hz[name] for name in list(by_hz)[:-3]}
    peak_hz = max((hz for hz in actual if hz < 7 * rpm / 60), key=actual.get)
    assert peak_hz == pytest.approx(4.2 * rpm / 60, rel=0.06)


def test_impulsiveness_is_zero_for_noise_and_high_for_impacts():
    angle, name = make_shaft_angle(CONTEXT), "impulsiveness of the most impulsive band"
    assert compute_columns(Modulation(), make_noise(angle), CONTEXT)[name] == pytest.approx(
        0, abs=0.1
    )
    assert (
        compute_columns(
            Modulation(), make_noise(angle) + make_impacts(angle, 1, amplitude=20), CONTEXT
        )[name]
        > 1
    )


def test_band_spectrum_matches_filter_response():
    white = make_noise(np.empty(100_001), 1)
    edges = np.pi * np.linspace(0, 1, 7) ** 2
    # The mean of 1.25 + cos(w), the power gain of x[i] + x[i - 1] / 2, over each band.
    expected = 10 * np.log10(1.25 + np.diff(np.sin(edges)) / np.diff(edges))
    actual = compute_values(BandSpectrum(bands=6), white[:, 1:] + white[:, :-1] / 2, CONTEXT)
    assert actual[0] == pytest.approx(expected - expected.mean(), abs=0.3)


@pytest.mark.parametrize(
    ("unit", "mm_per_s"),
    [
        ("g", 9806.65 / (100 * np.pi)),
        ("mg", 9.80665 / (100 * np.pi)),
        ("m/s²", 1000 / (100 * np.pi)),
        ("m s^-2", 1000 / (100 * np.pi)),
        ("mm/s/s", 1 / (100 * np.pi)),
        ("mm/s", 1),
        ("in/sec", 25.4),
        ("IPS", 25.4),
    ],
)
def test_velocity_matches_in_band_tone(unit, mm_per_s):
    seconds = np.arange(10_007)[None] / 5000
    windows = (
        9 + make_tone(seconds, 50, 2**0.5) + make_tone(seconds, 2) + make_tone(seconds, 1500, 5)
    )
    actual = compute_values(Velocity(), windows, StepContext(5000, physical_unit=unit))
    assert actual.item() == pytest.approx(mm_per_s, rel=0.005)


@pytest.mark.parametrize(
    ("step", "context", "n_samples", "remedy"),
    [
        (FaultOrderEvidence(), StepContext(12_000, 1800), 30_000, "--bearing"),
        (FaultOrderEvidence(), StepContext(12_000, 1800, FaultOrders(3.5)), 30_000, "both of bpfo"),
        (FaultOrderEvidence(), StepContext(12_000, None, CONTEXT.orders), 30_000, "--rpm"),
        (FaultOrderEvidence(), CONTEXT, 2000, "at least 0.333 s"),
        (FaultOrderEvidence(), StepContext(500, 1800, CONTEXT.orders), 30_000, "Record at 650 Hz"),
        (GearMesh(), StepContext(12_000, 1800, parse_orders("6205")), 30_000, "teeth"),
        (GearMesh(), StepContext(1200, 1800, CONTEXT.orders), 30_000, "too low"),
        (BandSpectrum(), CONTEXT, 50, "at least 96 samples"),
        (Modulation(), StepContext(200), 30_000, "1000 Hz or more"),
        (Velocity(), StepContext(12_000), 30_000, "not known"),
        (Velocity(), StepContext(12_000, physical_unit="V"), 30_000, "is 'V'"),
        (Velocity(), StepContext(12_000, physical_unit="mm"), 30_000, "is 'mm'"),
    ],
)
def test_check_applicability_gives_remedy(step, context, n_samples, remedy):
    assert remedy in step.check_applicability(context, n_samples)


@parametrize_steps(GAIN_INVARIANT_STEPS)
def test_step_is_invariant_to_gain_offset_and_other_rows(step):
    angle = make_shaft_angle(CONTEXT)
    windows = (
        make_noise(angle, 5)
        + make_impacts(angle, 3.58)
        + make_tone(angle, 1)
        + make_tone(angle, 23)
    )
    gains = np.array([[1e-200], [1e-9], [1], [1e9], [1e200]])
    expected = np.vstack([compute_values(step, row[None], CONTEXT) for row in windows])
    actual = compute_values(step, gains * (windows + 1000), CONTEXT)
    assert actual == pytest.approx(expected, abs=0.01)


@parametrize_steps(STEPS)
@settings(suppress_health_check=[HealthCheck.filter_too_much, HealthCheck.too_slow])
@given(
    rate_hz=st.sampled_from([200, 1000, 2500, 12_000, 48_000]),
    samples_per_revolution=st.floats(20, 600),
    n_samples=st.integers(96, 15_000),
    orders=st.sampled_from(["6203;teeth=1", "ZA2115;teeth=40", "bpfo=14;bpfi=16;mesh=2.5"]),
    shape=st.sampled_from(["noise", "constant", "spike", "square", "half silent"]),
)
def test_applicable_step_gives_finite_columns(
    step, rate_hz, samples_per_revolution, n_samples, orders, shape
):
    context = StepContext(rate_hz, 60 * rate_hz / samples_per_revolution, parse_orders(orders), "g")
    assume(step.check_applicability(context, n_samples) is None)
    index = np.arange(n_samples)
    windows = {
        "noise": make_noise(index, 1),
        "constant": np.full((1, n_samples), 3.0),
        "spike": 1.0 * (index[None] == n_samples // 2),
        "square": 1.0 * (index[None] % 4 < 2),
        "half silent": make_noise(index, 1) * (index < n_samples // 2),
    }[shape]
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        values = compute_values(step, windows, context)
    assert values.shape == (1, len(set(step.get_feature_names())))
    assert values.dtype == np.float64
    assert np.isfinite(values).all()


def test_steps_import_neither_scipy_nor_numba():
    code = """
import sys, numpy as np
from faultsift.data import parse_orders
from faultsift.features.steps import bands, base, bearings, rotation
context = base.StepContext(8000, 1800, parse_orders("6205"))
for step in bearings.FaultOrderEvidence(), rotation.OrderSpectrum(), bands.BandSpectrum():
    step.compute(base.WindowBatch(np.ones((1, 8000))), context)
sys.exit("scipy" in sys.modules or "numba" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
