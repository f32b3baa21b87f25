"""``faultsift watch``."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from faultsift.cli import options as o
from faultsift.cli.analyze import print_analyses
from faultsift.cli.output import print_json, sanitize_text
from faultsift.cli.results import print_verdicts


@o.add_read_options(exclude=("label", "labels", "layout", "time"))
def command(
    context: Context,
    model: Annotated[
        str | None, Argument(help="A model file. Omit it for analysis without training.")
    ] = None,
    folder: Annotated[str | None, Argument(help="The directory to watch.")] = None,
    out: Annotated[
        Path | None, Option(help="The CSV file to append to. Default: FOLDER-verdicts.csv, here.")
    ] = None,
    once: Annotated[bool, Option("--once", help="Diagnose the existing files, then exit.")] = False,
    settle: Annotated[float, Option(help="Seconds for which a file must stay unchanged.")] = 2.0,
    patience: Annotated[
        float, Option(help="Timeout in seconds for a file that is truncated or unreadable.")
    ] = 20.0,
    fleet: Annotated[
        str | None, Option(metavar="DB", help="Also record each result in this fleet database.")
    ] = None,
    publish: Annotated[
        str | None, Option(metavar="URL", help="Send each result to mqtt://HOST:PORT/TOPIC.")
    ] = None,
    subscribe: Annotated[
        str | None, Option(metavar="URL", help="Take waveforms from mqtt://HOST:PORT/TOPIC.")
    ] = None,
    opcua: Annotated[
        str | None,
        Option(metavar="[HOST:]PORT", help="Serve the last results over OPC UA, as on port 4840."),
    ] = None,
    unit: Annotated[
        str | None, Option(help="The unit of recordings that name none; for tables, its column.")
    ] = None,
    seed: Annotated[int, Option(help="No effect: the model file stores its seed.")] = 0,
    jobs: o.Jobs = None,
    as_json: Annotated[
        bool, Option("--json", help="Print a line of JSON for each verdict; with --once, one list.")
    ] = False,
) -> None:
    """Diagnose each new file or MQTT message once, and pass the verdicts on."""
    from faultsift.analysis.results import Analysis
    from faultsift.parallel import use_jobs
    from faultsift.workflow.watch import resolve_results_path, watch

    if not once and sys.stderr.isatty():
        directory = folder or (model if model and Path(model).is_dir() else None)
        message = f"Watching, and writing {resolve_results_path(directory, out)}. Stop with Ctrl+C."
        print(sanitize_text(message), file=sys.stderr)
    with use_jobs(jobs):
        batches = watch(**o.get_forwarded_arguments(context, "seed", "jobs"))
        if once and as_json:
            print_json([result.to_dict() for results in batches for result in results])
            return
        for results in batches:
            if as_json:
                print(*(json.dumps(result.to_dict()) for result in results), sep="\n")
            elif isinstance(results[0], Analysis):
                print_analyses(results)
            else:
                print_verdicts(results)
            sys.stdout.flush()
