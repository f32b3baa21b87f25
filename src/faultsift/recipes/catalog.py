"""The list of built-in recipes, and reading of recipe files."""

from importlib.resources import files
from pathlib import Path

from faultsift.errors import RecipeError
from faultsift.files import PathLike
from faultsift.text import format_suggestion

MAX_BYTES = 2**20

_BUILTIN_DIRECTORY = files(__package__) / "builtin"


def recipe_names() -> list[str]:
    """Return the names of the built-in recipes."""
    return sorted(entry.name.removesuffix(".toml") for entry in _BUILTIN_DIRECTORY.iterdir())


def read_recipe_text(name: PathLike, encoding: str = "utf-8-sig") -> str:
    """Return the TOML of a built-in recipe, or of a file."""
    if str(name).lower() in recipe_names():
        return (_BUILTIN_DIRECTORY / f"{str(name).lower()}.toml").read_text("utf-8")
    path = Path(name)
    try:
        if not path.is_file():
            raise RecipeError(
                f"{name} is neither a recipe file nor one of the built-in recipes "
                f"({', '.join(recipe_names())}).{format_suggestion(name, recipe_names())}"
            )
        if path.stat().st_size > MAX_BYTES:
            raise RecipeError(f"{name} exceeds the 1 MiB limit for recipes. Check the path.")
        return path.read_text(encoding)
    except (OSError, UnicodeError, LookupError) as error:
        raise RecipeError(
            f"{name} cannot be read as {encoding} text: {error}. Save it as UTF-8."
        ) from error
