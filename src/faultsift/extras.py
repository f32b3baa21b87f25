"""Import of optional dependencies."""

from importlib import import_module
from types import ModuleType

from faultsift.errors import MissingExtraError


def import_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or raise `MissingExtraError` with the installation command."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs the {extra!r} extra. Repeat the command that installed faultsift "
            f"with [{extra}] added. In a clone, that is: pip install '.[{extra}]'"
        ) from error
