"""``faultsift train``."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

import faultsift
from faultsift.cli import options as o
from faultsift.cli.output import print_json, print_text, show_progress_bars
from faultsift.cli.results import print_model


@o.add_read_options()
def command(
    context: Context,
    data: o.Data,
    out: Annotated[Path, Option(help="The model file to write, such as pump.fsm.")],
    recipe: o.Recipe = "auto",
    report: o.Report = None,
    changes: o.Changes = None,
    healthy: o.Healthy = None,
    max_escape_rate: Annotated[
        float | None,
        Option(metavar="P", help="The fraction of faulty cases that may pass, such as 0.02."),
    ] = None,
    hold_out: o.HoldOut = None,
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="Stop searches early to meet this limit.")
    ] = None,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    as_json: o.AsJson = False,
) -> None:
    """Cross-validate a recipe, fit it to all the data, and save the model."""
    with show_progress_bars():
        model = faultsift.train(**o.get_forwarded_arguments(context))
    if as_json:
        print_json(model.summary() | {"model": str(out), "report": report and str(report)})
        return
    print_model(model)
    print_text(f"Wrote {out}" + (f" and {report}" if report else ""))
