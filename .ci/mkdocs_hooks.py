"""Expands ``<!-- exports: MODULE -->`` in the manual into a reference of the module's exports."""

import re
from importlib import import_module


def format_exports(match: re.Match[str]) -> str:
    """Return one mkdocstrings directive for each class and function in ``__all__``."""
    module = import_module(match[1])
    exports = (getattr(module, name) for name in module.__all__)
    return "\n\n".join(
        f"::: {export.__module__}.{export.__name__}"
        for export in exports
        if getattr(export, "__module__", "").startswith("faultsift.")
        and hasattr(export, "__name__")
    )


def on_page_markdown(markdown: str, **_: object) -> str:
    """Expand the markers of one page. MkDocs calls this hook by name."""
    return re.sub(r"<!-- exports: (\S+) -->", format_exports, markdown)
