"""``faultsift evaluate``."""

from typer import Context

import faultsift
from faultsift.cli import options as o
from faultsift.cli.output import print_json, show_progress_bars
from faultsift.cli.results import print_evaluation


@o.add_read_options()
def command(
    context: Context,
    model: o.Model,
    data: o.Data,
    healthy: o.Healthy = None,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    as_json: o.AsJson = False,
) -> None:
    """Score a saved model on labelled data."""
    with show_progress_bars():
        evaluation = faultsift.evaluate(**o.get_forwarded_arguments(context))
    if as_json:
        print_json({"evaluation": evaluation.to_dict(), "warnings": evaluation.warnings})
    else:
        print_evaluation(evaluation)
