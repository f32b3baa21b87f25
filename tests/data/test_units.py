import pytest

from faultsift.data.units import get_conversion_factor


@pytest.mark.parametrize(
    ("source", "target", "factor"),
    [
        ("g", "m/s^2", 9.80665),
        ("G", "m/s²", 9.80665),
        ("mg", "g", 1e-3),
        ("m s^-2", "mm/s/s", 1000),
        ("ips", "mm/sec", 25.4),
        ("mils", "µm", 25.4),
        ("MPa", "bar", 10),
        ("mPa", "Pa", 1e-3),
        ("mV", "Volts", 1e-3),
        ("counts", "Counts", 1),
        ("g", "mm/s", None),
        ("kg", "g", None),
        ("ms", "m", None),
        ("counts", "g", None),
    ],
)
def test_conversion_factor(source, target, factor):
    assert get_conversion_factor(source, target) == pytest.approx(factor)
