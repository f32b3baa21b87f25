"""Options that several commands share."""

import inspect
from collections.abc import Callable, Collection
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, Context, Option

from faultsift.io.options import DataOptions

AsJson = Annotated[bool, Option("--json", help="Print one JSON document instead of tables.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="Seed of every random step.")]
Jobs = Annotated[int | None, Option(min=1, help="Threads to use. Default: every core.")]
Report = Annotated[Path | None, Option(help="Also write an HTML report to this file.")]

Data = Annotated[
    str, Argument(help="A directory with a subdirectory per label, a manifest, or a table.")
]
Model = Annotated[str, Argument(help="A model file from 'faultsift train'.")]
Recipe = Annotated[str, Option(help="A built-in recipe or a TOML file. See 'faultsift recipes'.")]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change one setting of the recipe. Repeatable."),
]
Healthy = Annotated[str | None, Option(help="The class that means no fault.")]
HoldOut = Annotated[
    str | None,
    Option(metavar="CONDITION", help="Hold out each value of this column in turn, such as load."),
]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="The Dask scheduler to run the computation on.")
]


type Command = Callable[..., None]


def add_read_options(
    exclude: Collection[str] = (), only: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Return a decorator that adds each of `DataOptions` that a command does not declare.

    If `only` is not empty, no others are added. The command receives them from
    `get_forwarded_arguments`.
    """

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)

        @wraps(command)
        def run_command(**arguments: Any) -> None:
            command(**{name: arguments[name] for name in signature.parameters})

        parameters = [*signature.parameters.values()]
        for name, annotation in DataOptions.__annotations__.items():
            if (
                name not in signature.parameters
                and name not in exclude
                and name in (only or [name])
            ):
                value_type, help_text = get_args(annotation)
                cli_type = float | None if value_type == float | None else str | None
                option = Annotated[cli_type, Option(help=help_text)]  # type: ignore[valid-type]
                kind = inspect.Parameter.KEYWORD_ONLY
                parameters.append(inspect.Parameter(name, kind, default=None, annotation=option))
        run_command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {item.name: item.annotation for item in parameters}
        return run_command

    return decorate


def get_forwarded_arguments(context: Context, *excluded: str) -> dict[str, Any]:
    """Return the command's arguments for its library function, except `excluded` and ``None``."""
    return {
        name: value
        for name, value in context.params.items()
        if value is not None and name not in ("as_json", *excluded)
    }
