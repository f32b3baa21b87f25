"""``faultsift datasets``."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from faultsift.cli.options import AsJson
from faultsift.cli.output import print_json, print_text, show_progress_bars


def command(
    name: Annotated[
        str | None, Argument(help="The data set to download. Default: list the data sets.")
    ] = None,
    out: Annotated[Path | None, Option(help="The output directory. Default: ./NAME.")] = None,
    mirror: Annotated[
        str | None, Option(help="A base URL to use instead of the publisher's.")
    ] = None,
    verify: Annotated[bool, Option(help="Reject a file with an unexpected checksum.")] = True,
    as_json: AsJson = False,
) -> None:
    """List the public data sets, or download one and write its manifests."""
    from faultsift.datasets.public import PUBLIC_DATASETS, download

    if name is None:
        _print_datasets(as_json)
        return
    with show_progress_bars():
        paths = download(name, out, mirror=mirror, verify=verify)
    dataset = PUBLIC_DATASETS[name]
    if as_json:
        print_json({"name": name, "data": list(map(str, paths)), "credit": dataset.credit})
        return
    print_text(f"This data is by {dataset.credit}. Credit them when you use it. To train on it:")
    for path in paths:
        arguments = f"{shlex.quote(str(path))} --out model.fsm {dataset.train_options}"
        print_text(f"  faultsift train {arguments}".rstrip())


def _print_datasets(as_json: bool) -> None:
    from faultsift.datasets.public import PUBLIC_DATASETS

    if as_json:
        print_json(
            [
                {
                    "name": name,
                    "about": dataset.description,
                    "credit": dataset.credit,
                    "address": dataset.base_url,
                    "megabytes": dataset.megabytes,
                }
                for name, dataset in PUBLIC_DATASETS.items()
            ]
        )
        return
    for name, dataset in PUBLIC_DATASETS.items():
        print_text(f"{name} (about {dataset.megabytes} MB)")
        print_text(f"  {dataset.description}\n  By {dataset.credit}.\n")
    print_text("Download one with: faultsift datasets NAME")
