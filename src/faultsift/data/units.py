"""Physical units of channels, and conversion between units of one quantity."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

STANDARD_GRAVITY = 9.80665

_LENGTHS = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "in": 0.0254, "mil": 2.54e-5}
_MOTION_QUANTITIES = ("displacement", "velocity", "acceleration")
_PREFIXES = {"": 1.0, "u": 1e-6, "m": 1e-3, "h": 1e2, "k": 1e3, "M": 1e6}
#: Units that take an SI prefix, by lower-case symbol: the quantity and the size in SI units.
_PREFIXED_UNITS = {
    "g": ("acceleration", STANDARD_GRAVITY),
    "pa": ("pressure", 1.0),
    "bar": ("pressure", 1e5),
    "v": ("voltage", 1.0),
    "a": ("current", 1.0),
    "n": ("force", 1.0),
    "w": ("power", 1.0),
}
_OTHER_UNITS = {
    "psi": ("pressure", 6894.757),
    "rad/s": ("rotational speed", 1 / math.tau),
    **dict.fromkeys(("rpm", "r/min", "rev/min", "1/min", "min-1"), ("rotational speed", 1 / 60)),
    **dict.fromkeys(("gs", "g's", "gn"), ("acceleration", STANDARD_GRAVITY)),
    **dict.fromkeys(("volt", "volts"), ("voltage", 1.0)),
    **dict.fromkeys(("amp", "amps"), ("current", 1.0)),
}


@dataclass(frozen=True)
class PhysicalUnit:
    """A unit of measurement."""

    quantity: str
    #: The size of the unit in SI units. Rotational speed is in revolutions per second.
    scale: float

    @property
    def derivative_order(self) -> int | None:
        """0 for displacement, 1 for velocity, 2 for acceleration, and otherwise ``None``."""
        is_motion = self.quantity in _MOTION_QUANTITIES
        return _MOTION_QUANTITIES.index(self.quantity) if is_motion else None


@lru_cache(maxsize=256)
def parse_physical_unit(text: str | None) -> PhysicalUnit | None:
    """Return the unit that `text` spells, or ``None`` if it is not recognised.

    >>> parse_physical_unit("mm/s²")
    PhysicalUnit(quantity='acceleration', scale=0.001)
    """
    symbol = _normalize_symbol(text or "")
    lower = symbol.lower().replace("sec", "s").replace("ips", "in/s").replace("mils", "mil")
    if lower in _OTHER_UNITS:
        return PhysicalUnit(*_OTHER_UNITS[lower])
    motion = re.fullmatch(r"([a-z]+?)(?:(/s)(2|/s)?|[.·]?s-([12]))?", lower)
    if motion and motion[1] in _LENGTHS:
        derivative_order = int(motion[4] or 0) + bool(motion[2]) + bool(motion[3])
        return PhysicalUnit(_MOTION_QUANTITIES[derivative_order], _LENGTHS[motion[1]])
    for base, (quantity, scale) in _PREFIXED_UNITS.items():
        if lower.endswith(base) and lower != "kg":
            prefix = lower.removesuffix(base)
            # Only pressure and power are measured in mega-units, so "MV" means millivolts.
            if symbol.startswith("M") and prefix == "m" and base in ("pa", "w"):
                prefix = "M"
            if prefix in _PREFIXES:
                return PhysicalUnit(quantity, scale * _PREFIXES[prefix])
    return None


def get_conversion_factor(source: str | None, target: str | None) -> float | None:
    """Return the factor that converts values in `source` to `target`, or ``None`` if none does.

    Unrecognised units convert only to the same spelling.

    >>> get_conversion_factor("g", "m/s^2"), get_conversion_factor("g", "mm/s")
    (9.80665, None)
    """
    if source == target:
        return 1.0
    source_unit, target_unit = parse_physical_unit(source), parse_physical_unit(target)
    if source_unit and target_unit:
        is_compatible = source_unit.quantity == target_unit.quantity
        return source_unit.scale / target_unit.scale if is_compatible else None
    is_same = _normalize_symbol(source or "").lower() == _normalize_symbol(target or "").lower()
    return 1.0 if is_same else None


def _normalize_symbol(text: str) -> str:
    symbol = re.sub(r"[\s^*()\[\]]", "", text)
    return symbol.translate(str.maketrans("²¹⁻µμ", "21-uu"))
