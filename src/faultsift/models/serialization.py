"""Conversion between `Fitted` models and JSON values with a list of arrays.

Decoding instantiates only the classes in ``Fitted.kinds``, which validate their fields.
"""

import pkgutil
from importlib import import_module
from typing import Any

import numpy as np

from faultsift.models import fitted
from faultsift.models.fitted.base import Fitted
from faultsift.settings import Settings


class UnknownKindError(LookupError):
    """The encoded model has a ``kind`` that no class declares. The argument is that kind."""


def encode_model(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return `value` as JSON values, appending its arrays to `arrays`."""
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, Fitted):
        return {
            "fitted": value.kind,
            "fields": {name: encode_model(field, arrays) for name, field in value},
        }
    if isinstance(value, Settings):
        raise TypeError(f"{type(value).__name__} must derive from Fitted to be stored in one")
    if isinstance(value, tuple):
        return [encode_model(item, arrays) for item in value]
    return value


def decode_model(value: Any, arrays: list[np.ndarray]) -> Any:
    """Invert `encode_model`. Malformed input raises `ValueError`, `LookupError` or `TypeError`."""
    if isinstance(value, list):
        return tuple(decode_model(item, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    if (kind := value["fitted"]) not in Fitted.kinds:
        for module in pkgutil.iter_modules(fitted.__path__):
            import_module(f"{fitted.__name__}.{module.name}")
    if kind not in Fitted.kinds:
        raise UnknownKindError(kind)
    fields = {name: decode_model(field, arrays) for name, field in dict(value["fields"]).items()}
    return Fitted.kinds[kind](**fields)
