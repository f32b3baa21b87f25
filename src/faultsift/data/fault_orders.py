"""Bearing and gear fault orders: fault frequencies as multiples of the shaft frequency."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace

from faultsift.checks import check_choice, check_float, check_integer, check_positive
from faultsift.errors import InputError

#: Rolling elements per row, element diameter (mm), pitch diameter (mm), contact angle (degrees).
#: docs/features.md gives the sources.
BEARINGS: dict[str, tuple[int, float, float, float]] = {
    "6203": (8, 6.7462, 28.4988, 0.0),
    "6204": (8, 7.94, 33.5, 0.0),
    "6205": (9, 7.94, 39.0398, 0.0),
    "6206": (9, 9.53, 46.0, 0.0),
    "6207": (9, 11.112, 53.5, 0.0),
    "6208": (9, 11.906, 60.0, 0.0),
    "ER10K": (8, 7.9375, 33.5026, 0.0),
    "ER16K": (9, 7.94, 38.52, 0.0),
    "UER204": (8, 7.92, 34.55, 0.0),
    "ZA2115": (16, 8.4074, 71.501, 15.17),
}

_ORDER_KEYS = ("bpfo", "bpfi", "bsf", "ftf", "mesh")
_GEOMETRY_KEYS = ("balls", "ball", "pitch", "angle")
#: The figures that describe a bearing.
BEARING_KEYS = (*_ORDER_KEYS[:4], *_GEOMETRY_KEYS)
#: The least fraction of the pitch circle that rolling elements fill. Real bearings exceed 0.25.
_MIN_FILL_FRACTION = 0.12
#: The highest order that is accepted when no second race order allows a consistency check.
_MAX_UNCHECKED_ORDER = 60
_HZ_HINT = "Give multiples of the shaft speed, not frequencies in Hz."
_SYNTAX_HINT = (
    "Give the manufacturer's fault orders, as in 'bpfo=3.585;bpfi=5.415;bsf=2.357;ftf=0.398', "
    "or the geometry, as in 'balls=9;ball=7.94;pitch=39.04;angle=0'."
)


@dataclass(frozen=True)
class FaultOrders:
    """Fault orders of a bearing and a gear. An unknown order is ``None``."""

    bpfo: float | None = None
    bpfi: float | None = None
    #: Ball spin order. A rolling-element defect appears at ``2 * bsf``.
    bsf: float | None = None
    ftf: float | None = None
    #: The gear mesh order: the number of teeth on the measured shaft.
    mesh: float | None = None

    def __str__(self) -> str:
        """Format the orders in the syntax of `parse_orders`."""
        orders = {name: order for name, order in asdict(self).items() if order is not None}
        return ";".join(f"{name}={order:.6g}" for name, order in orders.items())

    def get_defect_orders(self) -> tuple[float, ...]:
        """Return the defect orders of the outer race, inner race, rolling element and cage.

        The result is empty unless all four are set or can be derived from `bpfo` and `bpfi`.
        """
        orders = self.with_derived_orders()
        if orders.bpfo and orders.bpfi and orders.bsf and orders.ftf:
            return orders.bpfo, orders.bpfi, 2 * orders.bsf, orders.ftf
        return ()

    def with_derived_orders(self) -> FaultOrders:
        """Derive a missing `bsf` and `ftf` from `bpfo` and `bpfi`, for a zero contact angle.

        >>> print(FaultOrders(bpfo=3, bpfi=5).with_derived_orders())
        bpfo=3;bpfi=5;bsf=1.875;ftf=0.375
        """
        if self.bpfo is None or self.bpfi is None or self.bpfi <= self.bpfo:
            return self
        if self.bsf and self.ftf:
            return self
        ratio = (self.bpfi - self.bpfo) / (self.bpfi + self.bpfo)
        ball_spin_order = (1 - ratio**2) / (2 * ratio)
        return replace(self, bsf=self.bsf or ball_spin_order, ftf=self.ftf or (1 - ratio) / 2)


def compute_bearing_orders(
    balls: int, ball: float, pitch: float, angle: float = 0.0
) -> FaultOrders:
    """Return the fault orders of a bearing with a rotating inner race and a fixed outer race.

    Parameters
    ----------
    balls : int
        Number of rolling elements per row.
    ball, pitch : float
        Element diameter and pitch diameter, in the same unit.
    angle : float
        Contact angle in degrees.

    Examples
    --------
    >>> print(compute_bearing_orders(8, 5, 20))
    bpfo=3;bpfi=5;bsf=1.875;ftf=0.375
    """
    balls = check_integer("balls", balls, 3, 500)
    ball, pitch = check_positive("ball", ball), check_positive("pitch", pitch)
    if ball > 1.05 * pitch * math.sin(math.pi / balls):
        raise InputError(
            f"{balls} balls of diameter {ball:g} do not fit on a pitch circle of diameter "
            f"{pitch:g}. Give both diameters in the same unit, and count the balls of one row."
        )
    if balls * ball < _MIN_FILL_FRACTION * math.pi * pitch:
        raise InputError(
            f"{balls} balls of diameter {ball:g} fill only {balls * ball / (math.pi * pitch):.0%} "
            f"of a pitch circle of diameter {pitch:g}. Give both diameters in the same unit."
        )
    ratio = ball / pitch * math.cos(math.radians(check_float("angle", angle, 0, 90)))
    return FaultOrders(
        bpfo=balls * (1 - ratio) / 2,
        bpfi=balls * (1 + ratio) / 2,
        bsf=pitch / ball * (1 - ratio**2) / 2,
        ftf=(1 - ratio) / 2,
    )


def parse_orders(text: str | float) -> FaultOrders:
    """Parse a catalogue number, fault orders or bearing geometry, with parts separated by ``;``.

    An explicit order overrides the one computed from the catalogue number or geometry. ``teeth``
    is an alias of ``mesh``.

    Examples
    --------
    >>> print(parse_orders("SKF 6205-2RS; teeth=23"))
    bpfo=3.58478;bpfi=5.41522;bsf=2.35673;ftf=0.398309;mesh=23
    >>> parse_orders("bpfo=3.585;bpfi=5.415").bpfi
    5.415
    """
    try:
        return _parse_specification(str(text))
    except InputError as error:
        raise InputError(f"Cannot use the bearing {str(text)!r}: {error}") from None


def expand_designation(text: str, catalog: Mapping[str, str]) -> str:
    """Replace a designation in `text` by its figures in `catalog`, whose keys are lower-case.

    >>> expand_designation("SKF 22210 E; teeth=23", {"22210": "bpfo=7.7;bpfi=10.3"})
    'bpfo=7.7;bpfi=10.3;teeth=23'
    """
    parts = _split_parts(text)
    designations = [part for part in parts if "=" not in part]
    if len(designations) != 1 or not (number := _find_designation(designations[0], catalog)):
        return text
    overrides = [part for part in parts if "=" in part]
    overridden = {part.partition("=")[0].strip() for part in overrides}
    figures = [
        part for part in _split_parts(catalog[number]) if part.partition("=")[0] not in overridden
    ]
    return ";".join(figures + overrides)


def _split_parts(text: str) -> list[str]:
    parts = re.split(r";|[,\s]+(?=[a-z]+\s*=)", text.lower())
    return [part.strip() for part in parts if part.strip()]


def _parse_specification(text: str) -> FaultOrders:
    parts = _split_parts(text)
    designations = [part for part in parts if "=" not in part]
    assignments = _parse_assignments([part for part in parts if "=" in part])
    geometry = {key: assignments.pop(key) for key in _GEOMETRY_KEYS if key in assignments}
    if not parts or len(designations) + bool(geometry) > 1:
        raise InputError(f"it must describe one bearing. {_SYNTAX_HINT}")
    orders = FaultOrders()
    if designations:
        orders = _look_up_bearing(designations[0])
    elif geometry:
        if missing := [key for key in _GEOMETRY_KEYS[:3] if key not in geometry]:
            raise InputError(f"the geometry lacks {' and '.join(missing)}. {_SYNTAX_HINT}")
        balls = geometry.pop("balls")
        if not balls.is_integer():
            raise InputError(f"balls must be an integer, got {balls:g}.")
        orders = compute_bearing_orders(int(balls), **geometry)
    orders = replace(orders, **{key: check_positive(key, assignments[key]) for key in assignments})
    if assignments.keys() - {"mesh"}:
        _check_consistency(orders)
    return orders


def _check_consistency(orders: FaultOrders) -> None:
    """Raise `InputError` for orders that no bearing can have."""
    bpfo, bpfi, bsf, ftf = orders.bpfo, orders.bpfi, orders.bsf, orders.ftf
    if ftf is not None and ftf >= 1:
        raise InputError(
            f"ftf is {ftf:g}, but must be below 1: a cage rotates slower than its shaft. {_HZ_HINT}"
        )
    if bpfo is None or bpfi is None:
        if (highest := max(bpfo or 0, bpfi or 0, bsf or 0)) > _MAX_UNCHECKED_ORDER:
            raise InputError(f"an order of {highest:g} is too high for a bearing. {_HZ_HINT}")
        return
    if bpfo > bpfi:
        raise InputError(f"bpfo ({bpfo:g}) cannot exceed bpfi ({bpfi:g}). They may be swapped.")
    # The race orders add up to the number of elements, and their difference gives the size.
    count, size_ratio = bpfo + bpfi, (bpfi - bpfo) / (bpfi + bpfo)
    if count < 2.9 or size_ratio > 1.2 * math.sin(math.pi / count):
        raise InputError(
            f"bpfo and bpfi imply {count:.3g} rolling elements of {size_ratio:.0%} of the pitch "
            f"diameter, which no bearing has. {_HZ_HINT}"
        )
    if abs(count - round(count)) > 0.03 * count:
        raise InputError(
            f"bpfo + bpfi is the number of rolling elements, but is {count:.4g}. Check both."
        )
    # The second value is that of a rotating outer race.
    if ftf and min(abs(ftf * count / order - 1) for order in (bpfo, bpfi)) > 0.06:
        raise InputError(f"ftf is {ftf:g}, but bpfo and bpfi imply {bpfo / count:.3g}. Check it.")
    # A contact angle can only lower the spin order.
    if bsf and bsf * 2 * size_ratio > 1.3 * (1 - size_ratio**2):
        raise InputError(
            f"bsf is {bsf:g}, but bpfo and bpfi allow at most "
            f"{(1 - size_ratio**2) / (2 * size_ratio):.3g}. Give the spin order: some catalogues "
            "list the defect order, which is twice that."
        )


def _parse_assignments(parts: list[str]) -> dict[str, float]:
    assignments: dict[str, float] = {}
    for part in parts:
        name, _, value_text = (token.strip() for token in part.partition("="))
        check_choice("a bearing parameter name", name, (*_ORDER_KEYS, "teeth", *_GEOMETRY_KEYS))
        key = "mesh" if name == "teeth" else name
        if key in assignments:
            raise InputError(f"{key} is given twice.")
        try:
            assignments[key] = float(value_text)
        except ValueError:
            raise InputError(
                f"{name} must be a number such as 3.585, got {value_text!r}."
            ) from None
    return assignments


def _look_up_bearing(designation: str) -> FaultOrders:
    if number := _find_designation(designation, BEARINGS):
        return compute_bearing_orders(*BEARINGS[number])
    raise InputError(
        f"it is not in the table, which has {', '.join(BEARINGS)}. {_SYNTAX_HINT} "
        "Or list it in a table of your own, with --bearing-catalog."
    )


def _find_designation(designation: str, numbers: Iterable[str]) -> str | None:
    """Find one of `numbers` in `designation`, ignoring manufacturer, seal and clearance codes."""
    if len(set(re.findall(r"(?<![a-z\d])\d{4,5}(?!\d)", designation))) > 1:
        raise InputError("it names two bearings. Give the one that is nearest to the sensor.")
    for number in sorted(numbers, key=len, reverse=True):
        tokens = re.findall(r"\d+|[^\d\s-]+", number.lower())
        if tokens and tokens[0] in designation:
            pattern = r"[-\s]?".join(map(re.escape, tokens))
            # 62052RS is a sealed 6205, but 62205, 16205 and 62/22 are other bearings.
            if re.search(rf"(?<![\d/]){pattern}(?:2rs|2z|(?!\d))", designation):
                return number
    return None
