from .catalog import read_recipe_text as read_recipe_text
from .catalog import recipe_names as recipe_names
from .loading import Changes as Changes
from .loading import RecipeLike as RecipeLike
from .loading import load_recipe as load_recipe
from .loading import to_toml as to_toml
from .schema import Recipe as Recipe
