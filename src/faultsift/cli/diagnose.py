"""``faultsift diagnose``."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Exit, Option

import faultsift
from faultsift.cli import options as o
from faultsift.cli.output import print_json, show_progress_bars
from faultsift.cli.results import print_verdicts
from faultsift.errors import InputError


@o.add_read_options()
def command(
    context: Context,
    model: o.Model,
    inputs: Annotated[list[str], Argument(help="Files, directories, manifests or tables.")],
    out: Annotated[Path | None, Option(help="Also write the verdicts to this CSV file.")] = None,
    report: o.Report = None,
    fail_on: Annotated[
        Literal["fail", "review"] | None,
        Option(help="Exit with status 1 on any fail or, with review, unless all pass."),
    ] = None,
    seed: Annotated[int, Option(help="No effect: the model file stores its seed.")] = 0,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    as_json: o.AsJson = False,
) -> None:
    """Diagnose recordings, or the rows of a table, with a saved model."""
    with show_progress_bars():
        verdicts = faultsift.diagnose(**o.get_forwarded_arguments(context, "seed", "fail_on"))
    decisions = {verdict.decision for verdict in verdicts}
    if fail_on and None in decisions:
        raise InputError(
            f"--fail-on needs decisions, but {model} has no healthy class. "
            "Train it with --healthy LABEL."
        )
    if as_json:
        print_json([verdict.to_dict() for verdict in verdicts])
    else:
        print_verdicts(verdicts)
    if fail_on and decisions & {"fail", fail_on}:
        raise Exit(1)
