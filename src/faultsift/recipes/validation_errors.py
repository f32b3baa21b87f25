"""Formatting of recipe validation errors, with suggestions for misspelt keys."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from faultsift.features.registry import get_step_classes
from faultsift.features.steps.base import Step
from faultsift.recipes.schema import Recipe
from faultsift.text import format_suggestion


def format_validation_error(error: ValidationError) -> str:
    """Describe the first three errors. Unknown keys come first, as they explain missing ones."""
    details = sorted(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    return " ".join(_format_error_detail(dict(detail)) for detail in details[:3])


def _format_error_detail(detail: dict[str, Any]) -> str:
    key, parent_class = _resolve_location(detail["loc"])
    if detail["type"] == "extra_forbidden":
        keys = list(parent_class.model_fields)
        hint = (
            format_suggestion(detail["loc"][-1], keys) or f" The keys here are {', '.join(keys)}."
        )
        return f"{key!r} is not a known key.{hint}"
    if detail["type"] == "union_tag_invalid":
        kinds = detail["ctx"]["expected_tags"].replace("'", "")
        hint = format_suggestion(detail["ctx"]["tag"], kinds.split(", "))
        return f"{key}.kind is {detail['ctx']['tag']!r}, but must be one of {kinds}.{hint}"
    if detail["type"] == "union_tag_not_found":
        return f"{key} needs a 'kind'."
    if detail["type"] == "missing":
        return f"{key!r} is missing."
    message = detail["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    value_text = "" if detail["type"] == "value_error" else f", not {detail['input']!r:.60}"
    punctuation = "" if message.endswith((".", "?")) else "."
    return f"{key}{': ' if key else ''}{message}{value_text}{punctuation}"


def _resolve_location(location: tuple[int | str, ...]) -> tuple[str, type[BaseModel]]:
    """Return the dotted key of `location`, and the class that its last part is a field of."""
    parts: list[str] = []
    choices: list[type[BaseModel]] = [Recipe]
    parent_class: type[BaseModel] = Recipe
    for part in location:
        if isinstance(part, int):
            parts.append(str(part + 1))
        elif len(choices) > 1:  # The part is the tag of a discriminated union.
            choices = [
                choice
                for choice in choices
                if part in get_args(choice.model_fields["kind"].annotation)
            ]
        elif choices:
            parts.append(part)
            parent_class = choices[0]
            field = parent_class.model_fields.get(part)
            choices = list(_iter_model_classes(field.annotation)) if field else []
    return ".".join(parts), parent_class


def _iter_model_classes(annotation: Any) -> Iterator[type[BaseModel]]:
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _iter_model_classes(argument)
    elif annotation is Step:
        yield from get_step_classes().values()
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
