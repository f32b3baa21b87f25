"""The facts of a unit, such as its bearing, which apply to each recording that lacks them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from faultsift.checks import check_choice, check_positive
from faultsift.data import Recording, parse_orders
from faultsift.data.recording import parse_machine_class
from faultsift.text import normalize_name

FACT_NAMES = (
    *("rpm", "bearing", "machine_class", "physical_unit", "rate"),
    *("tacho", "pulses_per_revolution", "description"),
)
#: These may differ between recordings. Once they have, none of their values is assumed again.
_VARIABLE_FACTS = ("rpm", "rate", "physical_unit")


def check_fact(name: str, value: Any) -> Any:
    """Return a fact's value in its stored form, or raise `InputError`."""
    check_choice("A fact", name, FACT_NAMES)
    if name in ("rpm", "rate", "pulses_per_revolution"):
        with suppress(ValueError):
            value = float(value) if isinstance(value, str) else value
        return check_positive(name, value)
    if name == "machine_class":
        return parse_machine_class(value)
    if name == "bearing":
        parse_orders(value)
    return str(value).strip()


def extract_facts(recording: Recording) -> dict[str, Any]:
    """Return the facts that `recording` states, except its rate, which each file may have."""
    units = {item.physical_unit for item in recording.channels if item.name != recording.tacho}
    facts = {
        "rpm": recording.rpm,
        "bearing": recording.orders and str(recording.orders),
        "machine_class": recording.machine_class,
        "physical_unit": units.pop() if len(units) == 1 else None,
        "tacho": recording.tacho,
        "pulses_per_revolution": recording.tacho and recording.pulses_per_revolution,
    }
    return {name: value for name, value in facts.items() if value}


def remember_facts(remembered: Mapping[str, Any], stated: Mapping[str, Any]) -> dict[str, Any]:
    """Return `remembered` updated with the facts of one more recording.

    >>> remember_facts({"rpm": 1500, "bearing": "6205"}, {"rpm": 900, "bearing": "6206"})
    {'rpm': None, 'bearing': '6206'}
    """
    return dict(remembered) | {
        name: None if name in _VARIABLE_FACTS and remembered.get(name, value) != value else value
        for name, value in stated.items()
    }


def combine_facts(facts: Mapping[str, Any], remembered: Mapping[str, Any]) -> dict[str, Any]:
    """Return the facts in force: those that the user set, and otherwise the remembered ones."""
    return {name: value for name in FACT_NAMES if (value := facts.get(name, remembered.get(name)))}


def apply_facts(recording: Recording, facts: Mapping[str, Any]) -> Recording:
    """Return `recording` with `facts` wherever it has no value of its own."""
    changes: dict[str, Any] = {}
    if recording.tacho is None and "tacho" in facts:
        names = {normalize_name(channel.name): channel.name for channel in recording.channels}
        if tacho := names.get(normalize_name(facts["tacho"])):
            changes = {
                "tacho": tacho,
                "pulses_per_revolution": facts.get("pulses_per_revolution", 1),
            }
    tacho = changes.get("tacho", recording.tacho)
    channels = tuple(
        replace(
            channel,
            rate_hz=channel.rate_hz or facts.get("rate"),
            physical_unit=channel.physical_unit
            or (None if channel.name == tacho else facts.get("physical_unit")),
        )
        for channel in recording.channels
    )
    return replace(
        recording,
        channels=channels,
        rpm=recording.rpm or facts.get("rpm"),
        orders=recording.orders or facts.get("bearing"),
        machine_class=recording.machine_class or facts.get("machine_class"),
        **changes,
    )
