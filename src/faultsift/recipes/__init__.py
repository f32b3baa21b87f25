"""Recipes: the chain from raw data to a verdict, as checked TOML."""

from typing import TYPE_CHECKING

from faultsift.lazy import exports

if TYPE_CHECKING:
    from faultsift.recipes.catalog import read_recipe_text, recipe_names
    from faultsift.recipes.loading import Changes, RecipeLike, load_recipe, to_toml
    from faultsift.recipes.schema import Recipe

__all__ = [
    "Changes",
    "Recipe",
    "RecipeLike",
    "load_recipe",
    "recipe_names",
    "recipe_text",
    "to_toml",
]
__getattr__ = exports(
    __name__,
    {
        **dict.fromkeys(["Changes", "RecipeLike", "load_recipe", "to_toml"], "loading"),
        **dict.fromkeys(["recipe_names", "recipe_text"], "shelf"),
        "Recipe": "schema",
    },
)
