"""Association of a file's scalar variables, such as ``fs`` and ``unit``, with its signals."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import takewhile

from faultsift.data.dates import parse_time
from faultsift.data.units import parse_physical_unit
from faultsift.errors import InputError
from faultsift.io import names
from faultsift.io.timing.time_base import Evidence, TimeBase
from faultsift.text import normalize_keyword

#: The names of a variable's enclosing structs, followed by its own name.
type VariablePath = tuple[str, ...]

#: A variable called only ``rate`` with a lower value may be the shaft's rate.
_MIN_PLAIN_RATE_HZ = 500
_QUANTITY = re.compile(r"\s*(\d+(?:\.\d*|,(?!\d{3}\b)\d+)?(?:[eE][-+]?\d+)?)\s*([^\W\d][\w/]*)?\s*")
_RATE_HINT = re.compile(r"fs|sr|sfreq|rate|samp|scan|freq|dt|delta|inc|step|interval|odr")
_UNIT_NAMES = ("unit", "units", "unitstring", "physicalunit", "engineeringunit", "yunit", "yunits")
_SCALE_NAMES = ("yinc", "yincrement", "ymult", "scale", "scaling", "slope", "sensitivity")


class Settings:
    """The numbers and strings among a file's variables.

    A setting applies to the vectors in or below its struct. If its struct has no vector, as with
    ``Header.fs``, it may apply to any. The nearest applicable setting wins.
    """

    def __init__(
        self, scalars: Mapping[VariablePath, float | str], vectors: Sequence[VariablePath]
    ) -> None:
        self._scalars = scalars
        self._vector_scopes = {key[:depth] for key in vectors for depth in range(len(key) + 1)}
        self._rate_keys = [key for key in scalars if _RATE_HINT.search(key[-1].casefold())]
        self._unit_keys = [key for key in scalars if normalize_keyword(key[-1]) in _UNIT_NAMES]
        self._scale_keys = [key for key in scalars if normalize_keyword(key[-1]) in _SCALE_NAMES]

    def find_rates(self, vector: VariablePath) -> list[TimeBase]:
        """Return the rates that are declared for `vector`. Several may contradict each other."""
        own_words = set(names.split_words(" ".join(vector)))
        rates = {key: rate for key in self._rate_keys if (rate := self._parse_rate(key, own_words))}
        explicit = [key for key, rate in rates.items() if rate.evidence is Evidence.EXPLICIT]
        return [
            rates[key]
            for key in self._find_nearest(explicit, vector)
            or self._find_nearest(list(rates), vector)
        ]

    def find_unit(self, vector: VariablePath, *, is_time: bool) -> str | None:
        """Return the time unit, or else the physical unit, that is declared for `vector`."""
        parse: Callable[[str], object] = names.parse_time_unit if is_time else parse_physical_unit
        keys = [
            key
            for key in self._unit_keys
            if isinstance(text := self._scalars[key], str) and (parse(text) or key[:-1] == vector)
        ]
        units = {str(self._scalars[key]) for key in self._find_nearest(keys, vector)}
        return units.pop() if len(units) == 1 else None

    def find_scale_name(self, vector: VariablePath) -> str | None:
        """Return the name of a factor from counts to units for `vector`, such as ``YInc``."""
        keys = [key for key in self._scale_keys if self._scalars[key] != 1]
        return next((".".join(key) for key in self._find_nearest(keys, vector)), None)

    def is_spectrum(self, vector: VariablePath) -> bool:
        """Return whether the nearest increment of `vector` is in a unit of frequency."""
        steps = [key for key in self._rate_keys if key[-1].casefold() == "increment"]
        units = (self._find_axis_unit(key) for key in self._find_nearest(steps, vector))
        return any(unit and names.parse_rate_unit(unit) for unit in units)

    def _find_axis_unit(self, step: VariablePath) -> str | None:
        """Return the unit beside a `step`, as in Simcenter's ``x_values.quantity.label``."""
        unit = self._scalars.get((*step[:-1], "quantity", "label"))
        return unit if isinstance(unit, str) else None

    def find_speed(self) -> float | None:
        """Return the shaft speed in rpm, if the variables state exactly one."""
        speeds = {
            value
            for key, value in self._scalars.items()
            if isinstance(value, float) and names.is_speed_name(key[-1])
        }
        return min(speeds) if len(speeds) == 1 and 0 < min(speeds) < float("inf") else None

    def find_start_time(self) -> datetime | None:
        """Return the first date in a string such as ``start_time``."""
        for key, value in self._scalars.items():
            if isinstance(value, str) and re.fullmatch(
                r"start(time|date)?|t0|timestamp|date(time)?", normalize_keyword(key[-1])
            ):
                with suppress(InputError):
                    if isinstance(time := parse_time(value), datetime):
                        return time
        return None

    def _parse_rate(self, key: VariablePath, own_words: set[str]) -> TimeBase | None:
        value, unit = self._scalars[key], None
        if isinstance(value, str):
            if not (match := _QUANTITY.fullmatch(value)):
                return None
            value, unit = float(match[1].replace(",", ".")), match[2]
        # The name may include the vector's, as ``mic_fs`` does.
        stem = " ".join(word for word in names.split_words(key[-1]) if word not in own_words)
        source = f"the variable {'.'.join(key)!r}"
        for name in (key[-1], stem):
            if rate_hz := names.parse_rate_setting(name, value, unit, self._find_axis_unit(key)):
                # A value of 1 is often a default that was never set.
                evidence = Evidence.ASSUMED if value == rate_hz == 1 else Evidence.EXPLICIT
                return TimeBase(rate_hz, source=source, evidence=evidence)
        if stem not in ("rate", "rate hz") or not 0 < value < float("inf"):
            return None
        if value < _MIN_PLAIN_RATE_HZ:
            source += f" of {value:g}, which may be the shaft's rate"
            return TimeBase(
                None, source=source, evidence=Evidence.PLACEHOLDER, unconfirmed_rate_hz=value
            )
        return TimeBase(
            value, source=f"{source} (taken as the sampling rate)", evidence=Evidence.ASSUMED
        )

    def _find_nearest(self, keys: list[VariablePath], vector: VariablePath) -> list[VariablePath]:
        words = set(_list_words(vector))
        ranks = {
            key: measure_affinity(key, vector)
            for key in keys
            if vector[: len(key) - 1] == key[:-1]
            or (
                key[:-1] not in self._vector_scopes
                and all(word in words for word in _list_words(key) if word.isdecimal())
            )
        }
        best_rank = max(ranks.values(), default=None)
        return [key for key, rank in ranks.items() if rank == best_rank]


def measure_affinity(key: VariablePath, vector: VariablePath) -> tuple[int, int, bool]:
    """Rank how closely `key` belongs to `vector`: by common structs, then by common words."""
    depth = sum(takewhile(bool, map(str.__eq__, key[:-1], vector, strict=False)))
    word_count = len(set(_list_words(key[depth:])) & set(_list_words(vector[depth:])))
    return depth, word_count, depth == len(key) - 1


def _list_words(key: VariablePath) -> list[str]:
    return names.split_words(re.sub(r"(\d+)", r" \1 ", " ".join(key)))
