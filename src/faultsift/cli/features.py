"""``faultsift features``."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

import faultsift
from faultsift.cli import options as o
from faultsift.cli.output import print_json, print_list, print_text, show_progress_bars


@o.add_read_options()
def command(
    context: Context,
    data: o.Data,
    out: Annotated[Path, Option(help="The CSV file to write.")],
    recipe: o.Recipe = "auto",
    changes: o.Changes = None,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    as_json: o.AsJson = False,
) -> None:
    """Write a recipe's features, one row for each window."""
    with show_progress_bars():
        frame = faultsift.extract_features(**o.get_forwarded_arguments(context))
    features, warnings = frame.attrs["features"], frame.attrs["warnings"]
    if as_json:
        sizes = {"rows": len(frame), "columns": len(features)}
        print_json(
            sizes
            | {
                "features": features,
                "out": str(out),
                "warnings": warnings,
                "notes": frame.attrs["notes"],
            }
        )
        return
    print_list("Notes", frame.attrs["notes"])
    print_list("Warnings", warnings)
    print_text(f"Wrote {out}: {len(frame)} rows of {len(features)} features")
