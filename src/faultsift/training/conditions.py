"""Operating conditions: those that the user gives, and those measured from each recording."""

from collections.abc import Sequence
from dataclasses import dataclass

from faultsift.data.rates import RATE_TOLERANCE
from faultsift.features.metadata import RecordingMetadata
from faultsift.io.inputs import RecordingSource
from faultsift.text import normalize_name


@dataclass(frozen=True)
class Quantity:
    """How the audit describes and compares the values of a condition."""

    description: str
    unit: str = ""
    #: Values within this relative tolerance count as equal.
    tolerance: float = 0.0


_MEASURED_QUANTITIES = {
    "rpm": Quantity("speed", "rpm", 0.005),
    "rate": Quantity("rate", "Hz", RATE_TOLERANCE),
    "length": Quantity("length", "s", 0.1),
}


def collect_conditions(
    sources: Sequence[RecordingSource], all_metadata: Sequence[RecordingMetadata]
) -> tuple[dict[str, Sequence[str]], dict[str, Quantity]]:
    """Return each condition's value per recording, and the quantity of each measured condition.

    The user's conditions come first, then ``rpm``, ``rate`` and ``length``. If the user has a
    condition of one of these names, the measured one is prefixed, as in ``recording length``.
    """
    conditions: dict[str, Sequence[str]] = {
        name: [str(source.conditions.get(name, "")) for source in sources]
        for name in dict.fromkeys(name for source in sources for name in source.conditions)
    }
    user_names = set(map(normalize_name, conditions))
    quantities = {}
    measurements = [_measure_conditions(metadata) for metadata in all_metadata]
    for key, quantity in _MEASURED_QUANTITIES.items():
        if any(values := [measurement[key] for measurement in measurements]):
            name = key
            while name in user_names:
                name = f"recording {name}"
            conditions[name], quantities[name] = values, quantity
    return conditions, quantities


def _measure_conditions(metadata: RecordingMetadata) -> dict[str, str]:
    return {
        "rpm": f"{metadata.rpm:g}" if metadata.rpm else "",
        "rate": f"{max(channel.rate_hz for channel in metadata.channels):g}",
        "length": f"{min(channel.seconds for channel in metadata.channels):.3g}",
    }
