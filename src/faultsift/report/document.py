"""`Report`, a self-contained HTML document without scripts, and its template environment."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from faultsift.diagnoser.verdict import describe_details
from faultsift.files import PathLike, check_output, open_atomic
from faultsift.report import formatting
from faultsift.text import format_count
from faultsift.version import __version__

#: Maximum characters per template value, such as a warning that lists names.
_MAX_TEXT_LENGTH = 1500


@dataclass(frozen=True)
class Report:
    """A rendered report. Notebooks display it inline."""

    title: str
    #: One ``<div>`` with scoped styles, for embedding in another page.
    fragment: Markup = field(repr=False)

    @property
    def html(self) -> str:
        """The complete HTML document."""
        return get_template_environment().get_template("page.html").render(report=self)

    def save(self, path: PathLike) -> None:
        """Write the HTML document to `path` atomically."""
        check_output(path)
        with open_atomic(path) as stream:
            stream.write(self.html.encode())

    def _repr_html_(self) -> str:
        return str(self.fragment)


def render_report(template: str, title: str, **context: Any) -> Report:
    """Render `template`, escaping all text in `context`."""
    text = get_template_environment().get_template(template).render(title=title, **context)
    # File names that are not valid Unicode contain surrogates, which cannot be encoded.
    title, text = (value.encode(errors="replace").decode() for value in (title, text))
    return Report(title, Markup(text))


def has_simulated_paths(names: Iterable[str]) -> bool:
    """Return whether all `names` are in directories named like the demo's simulated data."""
    directory_names = {Path(os.path.dirname(name)).name for name in names}  # noqa: PTH120
    return bool(directory_names) and directory_names <= {
        "simulated",
        "simulated-new",
        "simulated-fleet",
    }


@cache
def get_template_environment() -> Environment:
    """Return the autoescaping Jinja environment of the report templates."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_limit_length,
    )
    for function in (
        format_count,
        formatting.format_interval,
        formatting.format_number,
        formatting.format_percent,
        describe_details,
        formatting.get_group_noun,
        formatting.truncate_middle,
    ):
        environment.filters[function.__name__] = function
    environment.globals["version"] = __version__
    return environment


def _limit_length(value: object) -> object:
    return formatting.truncate_middle(value, _MAX_TEXT_LENGTH) if type(value) is str else value
