"""``faultsift serve``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from faultsift.cli import options as o
from faultsift.cli.output import print_json, print_text


def command(
    model: Annotated[Path | None, Argument(help="A model file to serve as the default.")] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 selects any free port.")] = 8000,
    host: Annotated[str, Option(help="A non-loopback address requires a token.")] = "127.0.0.1",
    token: Annotated[
        str | None, Option(envvar="FAULTSIFT_TOKEN", help="The token that clients must send.")
    ] = None,
    allowed_hosts: Annotated[
        list[str] | None,
        Option("--allow-host", metavar="NAME", help="An additional host name. Repeatable."),
    ] = None,
    directory: Annotated[
        Path, Option("--dir", help="The directory for projects, models and results.")
    ] = Path("faultsift-projects"),
    fleet: Annotated[
        str | None, Option(metavar="DB", help="The fleet database. Default: fleet.db in --dir.")
    ] = None,
    jobs: o.Jobs = None,
    as_json: o.AsJson = False,
) -> None:
    """Start the web app and its JSON API."""
    from faultsift.service import serve

    def print_url(url: str) -> None:
        if as_json:
            print_json({"url": url, "dir": str(directory)})
        else:
            print_text(
                f"Open {url} in a browser. Projects are stored in {directory}. Stop with Ctrl+C."
            )
        print(end="", flush=True)

    serve(
        model,
        host=host,
        port=port,
        token=token,
        allowed_hosts=allowed_hosts or (),
        directory=directory,
        fleet=fleet,
        jobs=jobs,
        on_ready=print_url,
    )
