"""Expansion of the `sweep` argument of `compare` into one set of recipe changes per grid point."""

import math
import tomllib
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

from faultsift.errors import InputError
from faultsift.recipes.loading import parse_change

#: The values of each dotted recipe key, or ``KEY=A,B,C`` strings.
type Sweep = Mapping[str, Iterable[Any]] | Iterable[str]

_MAX_GRID_POINTS = 1000
#: The keys that cannot differ among the recipes of a comparison, with the reason.
_FIXED_KEYS = {
    "validation": "it includes the outer folds. Sweep validation.inner_folds instead",
    "validation.folds": "every recipe is scored on the same folds. Change them with --set",
    "baselines": "it does not affect a score",
    "description": "it does not affect a score",
    "name": "it does not affect a score",
}


def expand_sweep(sweep: Sweep | None, *, is_table: bool) -> list[dict[str, Any]]:
    """Return every combination of the swept values. An empty `sweep` gives one empty dict.

    >>> expand_sweep(["model.kernel=rbf,poly", "model.C=2"], is_table=True)
    [{'model.kernel': 'rbf', 'model.C': 2}, {'model.kernel': 'poly', 'model.C': 2}]
    """
    axes: dict[str, list[Any]] = {}
    for key, values in _parse_sweep(sweep):
        if key in axes:
            raise InputError(f"--sweep {key} is given twice. List all its values in one option.")
        if not values:
            raise InputError(f"--sweep {key} has no values. Write it as {key}=A,B,C.")
        if key in _FIXED_KEYS:
            raise InputError(f"--sweep {key} is not supported, because {_FIXED_KEYS[key]}.")
        if is_table and key.partition(".")[0] in ("windows", "features"):
            raise InputError(
                f"--sweep {key} has no effect on a table, whose columns are the features. "
                "Sweep a key of transforms or model."
            )
        axes[key] = values
    if (point_count := math.prod(map(len, axes.values()))) > _MAX_GRID_POINTS:
        raise InputError(
            f"--sweep has {point_count} combinations of values, and the limit is "
            f"{_MAX_GRID_POINTS}. List fewer values."
        )
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def format_settings(settings: Mapping[str, Any]) -> str:
    """Return `settings` as ``key=value`` pairs.

    >>> format_settings({"model.C": 0.5, "features.composite": True})
    'model.C=0.5, features.composite=true'
    """
    return ", ".join(f"{key}={format_value(value)}" for key, value in settings.items())


def format_value(value: Any) -> str:
    """Return a swept value as it is typed on the command line."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _parse_sweep(sweep: Sweep | None) -> list[tuple[str, list[Any]]]:
    if sweep is None:
        return []
    entries = [sweep] if isinstance(sweep, str) or not isinstance(sweep, Iterable) else sweep
    axes = []
    for entry in entries:
        values = sweep[entry] if isinstance(sweep, Mapping) else None
        if isinstance(entry, str) and isinstance(values, str):
            axes.append(_parse_axis(f"{entry}={values}"))
        elif isinstance(entry, str) and isinstance(values, Iterable):
            axes.append((entry, [_to_builtin(value) for value in values]))
        elif isinstance(entry, str) and not isinstance(sweep, Mapping):
            axes.append(_parse_axis(entry))
        else:
            raise InputError(
                "sweep must be a mapping such as {'model.degree': [2, 3]} or a list such as "
                f"['model.degree=2,3'], got {sweep!r:.60}."
            )
    return axes


def _to_builtin(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _parse_axis(text: str) -> tuple[str, list[Any]]:
    key, equals, values = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise InputError(f"--sweep {text}: write it as KEY=A,B,C, such as model.degree=2,3,4.")
    try:  # Values that contain commas, such as lists, are valid only as a TOML array.
        return key, tomllib.loads(f"values = [{values}]")["values"]
    except ValueError, RecursionError:
        return key, [parse_change(f"{key}={item}")[1] for item in values.split(",") if item.strip()]
