"""The command line. Each command parses its arguments, calls one workflow function and prints."""

import io
import os
import sys
from importlib import import_module

from faultsift.errors import FaultsiftError
from faultsift.version import __version__

#: Each name is a module of this package, whose ``command`` imports heavy libraries lazily.
COMMANDS = (
    "demo",
    "inspect",
    "analyze",
    "features",
    "train",
    "diagnose",
    "evaluate",
    "compare",
    "forecast",
    "fleet",
    "rul",
    "optimizers",
    "recipes",
    "datasets",
    "cache",
    "serve",
    "watch",
)
_EXIT_INTERRUPTED = 130


def main(arguments: list[str] | None = None) -> None:
    """Run the command line. The exit status is 0 on success and 2 for invalid input or usage."""
    import typer

    from faultsift.cli.output import sanitize_text

    arguments = sys.argv[1:] if arguments is None else arguments
    # faultsift parallelises with its own threads, and idle BLAS threads slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # The terminal may be unable to encode a label.
        sys.stdout.reconfigure(errors="backslashreplace")
    if arguments == ["--version"]:
        print("faultsift", __version__)
        sys.exit(0)
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_describe_program)
    for name in arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS:
        command = import_module(f"faultsift.cli.{name}").command
        if isinstance(command, typer.Typer):  # A group of subcommands.
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    try:
        app(arguments, prog_name="faultsift")
    except FaultsiftError as error:
        print(f"Error: {sanitize_text(error)}", file=sys.stderr)
        sys.exit(2)
    except SystemExit as exit_request:
        if exit_request.code == _EXIT_INTERRUPTED:  # Exit without joining the worker threads.
            print("Interrupted. No output file is partly written.", file=sys.stderr, flush=True)
            os._exit(_EXIT_INTERRUPTED)
        raise


def _describe_program() -> None:
    """Train fault diagnosers on sensor recordings, and cross-validate them on unseen machines."""
