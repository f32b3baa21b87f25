from dataclasses import astuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from faultsift.data.fault_orders import BEARINGS, FaultOrders, compute_bearing_orders, parse_orders
from faultsift.errors import InputError

PUBLISHED_6205 = (3.5848, 5.4152, 2.3568, 0.3983)


@pytest.mark.parametrize(
    "text",
    [
        "6205",
        6205,
        6205.0,
        "6205-2RS JEM SKF",
        "SKF 6205",
        "skf6205zz/C3",
        "62052RS",
        "balls=9;ball=7.94;pitch=39.04;angle=0",
        "balls = 9, ball = 0.3126, pitch = 1.537",
        "BPFO=3.5848 bpfi=5.4152; bsf=2.3568;ftf=0.3983;",
    ],
)
def test_parse_orders_accepts_equivalent_spellings(text):
    assert astuple(parse_orders(text))[:4] == pytest.approx(PUBLISHED_6205, abs=2e-4)


def test_bearing_table_matches_published_orders():
    assert astuple(parse_orders("6203"))[:4] == pytest.approx(
        (3.0530, 4.9469, 1.9937, 0.3817), abs=2e-4
    )
    # 236 and 297 Hz at 2000 rpm; the contact angle matters here.
    rollers = parse_orders("Rexnord ZA-2115")
    assert (rollers.bpfo * 2000 / 60, rollers.bpfi * 2000 / 60) == pytest.approx((236, 297), abs=1)
    assert all(parse_orders(number).bpfo for number in BEARINGS)


def test_explicit_orders_extend_and_override_table():
    orders = parse_orders("6205;teeth=23;bpfo=3.6")
    assert (orders.mesh, orders.bpfo, orders.bpfi) == (23, 3.6, parse_orders("6205").bpfi)
    assert parse_orders("mesh=19") == FaultOrders(mesh=19)


@given(st.integers(6, 20), st.floats(0.07, 0.15))
def test_orders_round_trip_and_derive_from_race_orders(balls, ratio):
    orders = compute_bearing_orders(balls, ratio, 1.0)
    expected = pytest.approx(astuple(orders)[:4], rel=1e-5)
    assert astuple(parse_orders(str(orders)))[:4] == expected
    assert astuple(FaultOrders(orders.bpfo, orders.bpfi).with_derived_orders())[:4] == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "one bearing"),
        ("6205;6203", "one bearing"),
        ("62205", "not in the table"),
        ("16205", "not in the table"),
        ("bpfx=3", "Did you mean"),
        ("bpfo=three", "must be a number"),
        ("bpfo=nan", "above 0"),
        ("bpfo=-3", "above 0"),
        ("mesh=20;teeth=20", "twice"),
        ("bpfo=107;ftf=11.9", "not frequencies"),
        ("balls=9;ball=7.94", "lacks pitch"),
        ("balls=9.5;ball=7.94;pitch=39", "must be an integer"),
        ("balls=9;ball=7.94;pitch=1.537", "same unit"),
    ],
)
def test_parse_orders_error_names_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_orders(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("bpfo=107.55;bpfi=162.45", "not frequencies in Hz"),
        ("bpfo=35.85;bpfi=54.15", "not frequencies in Hz"),
        ("bpfo=107.55", "not frequencies in Hz"),
        ("bpfo=5.415;bpfi=3.585", "swapped"),
        ("bpfo=3.085;bpfi=5.415", "number of rolling elements"),
        ("bpfo=3.585;bpfi=5.415;ftf=0.3", "imply 0.398"),
        ("bpfo=3.585;bpfi=5.415;bsf=4.714", "twice"),
        ("balls=9;ball=0.3126;pitch=39.04", "same unit"),
        ("6205/6203", "two bearings"),
    ],
)
def test_impossible_bearing_is_rejected(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_orders(text)


@pytest.mark.parametrize(
    "text",
    [
        "bpfo=3.6;bpfi=5.4;bsf=2.4;ftf=0.4",
        "bpfo=3.585;bpfi=5.415;ftf=0.602",  # A rotating outer race.
        "bpfo=7.0921;bpfi=8.9079;bsf=4.1975;ftf=0.4433",
        "bpfo=58.5;bpfi=61.5",  # A slewing ring.
        "bpfo=6;bpfi=6;ftf=0.5",  # A thrust bearing.
        "6205-2RS1/C3",
    ],
)
def test_unusual_bearing_is_accepted(text):
    assert parse_orders(text).bpfo
