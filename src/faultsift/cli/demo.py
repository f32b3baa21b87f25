"""``faultsift demo``."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import faultsift
from faultsift.cli import options as o
from faultsift.cli.analyze import print_analyses
from faultsift.cli.fleet import print_statuses
from faultsift.cli.output import print_json, print_text, show_progress_bars
from faultsift.cli.results import print_model, print_verdicts
from faultsift.progress import announce_compilation


def command(
    out: Annotated[Path, Option(help="The output directory.")] = Path("faultsift-demo"),
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    as_json: o.AsJson = False,
) -> None:
    """Analyse, train, diagnose and monitor on simulated machines."""
    if not as_json:
        print_text(
            "All data in this demo is simulated: motors with bearing, gear and balance faults."
        )
    # Redirected output has no progress bars, so announce the first run's compilation as text.
    is_redirected = not as_json and not sys.stderr.isatty()
    with announce_compilation(print_text) if is_redirected else show_progress_bars():
        result = faultsift.demo(out, seed=seed, jobs=jobs)
    if as_json:
        print_json(result.to_dict())
        return
    print_text("\nAnalysis without training. Each simulated machine is named for its true fault:")
    print_analyses(result.analyses, with_skipped_checks=False)
    print_model(result.model)
    print_text("The same machines, diagnosed by the trained model:")
    print_verdicts(result.verdicts)
    print_text("Five other simulated machines, measured weekly and ranked without a model:")
    print_statuses(result.fleet)
    print_text(f"Open the analysis report: {result.analysis_report}")
    print_text(f"Open the training report: {result.report}")
    print_text(f"Open the fleet report: {result.fleet_report}")
    print_text(f"Try: faultsift analyze {result.new_manifest}")
    print_text(f"Try: faultsift diagnose {result.model_file} {result.new_manifest}")
