"""Conversion from TOML and ``--set`` overrides to a validated recipe, and back to TOML."""

import json
import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from faultsift.errors import RecipeError
from faultsift.files import PathLike
from faultsift.recipes.catalog import read_recipe_text
from faultsift.recipes.schema import Recipe
from faultsift.recipes.validation_errors import format_validation_error

RecipeLike = Recipe | PathLike
Changes = Mapping[str, Any] | Iterable[str]

_LENGTH_KEYS = ("samples", "seconds", "revolutions")


def load_recipe(recipe: RecipeLike = "auto", changes: Changes = ()) -> Recipe:
    """Return a built-in recipe or the one in a TOML file, with `changes` applied.

    `changes` maps dotted keys to values, or lists them as ``key=value``. An entry of a list is
    addressed by its kind or its 1-based number, which may be omitted if it is the only entry.

    >>> load_recipe("check-valve", ["model.hidden_nodes=80"]).model.hidden_nodes
    80
    >>> load_recipe("valve-leak", {"features.trials": 20}).features[0].trials
    20
    """
    if isinstance(recipe, Recipe):
        source, document = recipe.name, recipe.model_dump(mode="json", exclude_none=True)
    elif isinstance(recipe, str | os.PathLike):
        source, text = str(recipe), read_recipe_text(recipe)
        try:
            document = {"name": Path(source).stem, **tomllib.loads(text)}
        except (ValueError, RecursionError) as error:
            raise RecipeError(
                f"{source} is not valid TOML: {error}. 'faultsift recipes auto' prints an example."
            ) from error
    else:
        remedy = (
            "A model file cannot store an estimator: score it with compare(data, [estimator]), or "
            "set changes={'model.kind': ...} to train a built-in model."
            if hasattr(recipe, "fit")
            else "To override settings, pass changes=."
        )
        raise RecipeError(
            "recipe must be the name of a built-in recipe, the path of a TOML file or a Recipe, "
            f"got {type(recipe).__name__}. {remedy}"
        )
    for key, value in parse_changes(changes):
        _apply_change(document, key, value)
    try:
        # Strict JSON validation accepts a list for a tuple, but not `true` or "3" for a number.
        return Recipe.model_validate_json(json.dumps(document, default=_to_json_value), strict=True)
    except ValidationError as error:
        raise RecipeError(f"Recipe {source}: {format_validation_error(error)}") from error
    except RecursionError as error:
        raise RecipeError(f"Recipe {source} is nested too deeply.") from error
    except (TypeError, ValueError) as error:  # From json.dumps.
        raise RecipeError(f"Recipe {source}: a value in changes is not valid: {error}.") from error


def to_toml(recipe: Recipe) -> str:
    """Return `recipe` as TOML, including default values."""
    import tomli_w

    return tomli_w.dumps(recipe.model_dump(mode="json", exclude_none=True))


def _to_json_value(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def parse_changes(changes: Changes | None) -> list[tuple[str, Any]]:
    """Return `changes` as (dotted key, value) pairs."""
    if changes is None:
        return []
    # Iterating over a mapping yields its keys, which must be strings too.
    entries = (
        [changes] if isinstance(changes, str) or not isinstance(changes, Iterable) else changes
    )
    pairs = []
    for entry in entries:
        if not isinstance(entry, str):
            raise RecipeError(
                "changes must be a mapping such as {'model.budget': 100} or a list such as "
                f"['model.budget=100'], but contains {entry!r:.60}."
            )
        pairs.append(
            (entry, changes[entry]) if isinstance(changes, Mapping) else parse_change(entry)
        )
    return pairs


def parse_change(change: str) -> tuple[str, Any]:
    """Split ``key=value``, and parse the value as TOML or else as an unquoted string."""
    key, equals, text = (part.strip() for part in change.partition("="))
    if not equals:
        raise RecipeError(f"--set {change}: write it as key=value, such as model.budget=100.")
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except ValueError, RecursionError:
        return key, text  # An unquoted string, as in model.kernel=rbf.


def _apply_change(document: dict[str, Any], key: str, value: Any) -> None:
    *path, leaf = key.split(".")
    node: Any = document
    for part in [*path, None]:
        if isinstance(node, list):
            matches = [
                entry
                for number, entry in enumerate(node, 1)
                if isinstance(entry, dict) and part in (str(number), entry.get("kind"))
            ]
            if len(matches or node) != 1 or (part and not matches):
                raise RecipeError(
                    f"--set {key}: name one entry of {path[0]!r} by its kind or its number from "
                    f"1, as in {path[0]}.1.{leaf}. 'faultsift recipes NAME' shows them."
                )
            node = (matches or node)[0]
        elif part is not None and isinstance(node, dict):
            node = node.setdefault(part, {})
    if not isinstance(node, dict):
        raise RecipeError(f"--set {key}: {'.'.join(path)!r} is a value and has no keys.")
    if path == ["windows"] and leaf in _LENGTH_KEYS[:2]:  # One window length replaces the others.
        for length_key in _LENGTH_KEYS:
            node.pop(length_key, None)
    if path == ["model"] and leaf == "kind" and value != node.get("kind"):
        node.clear()  # The other keys belong to the previous kind.
    node[leaf] = value
