"""``faultsift recipes``."""

from typing import Annotated

from typer import Argument

from faultsift.cli import options as o
from faultsift.cli.output import print_json, print_table, print_text


def command(
    name: Annotated[str | None, Argument(help="A built-in recipe, or a file to check.")] = None,
    changes: o.Changes = None,
    as_json: o.AsJson = False,
) -> None:
    """List the built-in recipes, or print one to edit."""
    from faultsift import recipes

    if name is None:
        built_ins = [recipes.load_recipe(name) for name in recipes.recipe_names()]
        rows = [(recipe.name, recipe.description) for recipe in built_ins]
        if as_json:
            print_json([{"name": name, "description": description} for name, description in rows])
        else:
            print_table(("Recipe", "Description"), rows)
        return
    recipe = recipes.load_recipe(name, changes or ())
    if as_json:
        print_json(recipe.model_dump(mode="json"))
    else:
        print_text(
            (recipes.to_toml(recipe) if changes else recipes.read_recipe_text(name)).rstrip()
        )
