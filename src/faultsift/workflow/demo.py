"""The ``demo`` command: training and diagnosis on a simulated fleet."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from faultsift.analysis.results import Analysis
from faultsift.checks import check_integer
from faultsift.datasets.degradation import simulate_degrading_fleet
from faultsift.datasets.geared_motors import simulate_fleet
from faultsift.datasets.saving import save_recordings
from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.diagnoser.verdict import Verdict
from faultsift.errors import OutputError
from faultsift.files import PathLike
from faultsift.fleet.database import FleetDatabase
from faultsift.fleet.records import UnitStatus
from faultsift.parallel import get_job_count, use_jobs
from faultsift.processes import Worker
from faultsift.progress import report_progress
from faultsift.workflow.analyze import analyze
from faultsift.workflow.diagnose import diagnose
from faultsift.workflow.fleet import get_fleet_status
from faultsift.workflow.fleet_add import add_to_fleet
from faultsift.workflow.train import train

#: The report and the model file show the manifest names, and so state that the data is simulated.
_FILE_NAMES = ("simulated.csv", "simulated-new.csv", "model.fsm", "report.html")
_FLEET_FILE_NAMES = ("simulated-fleet.csv", "simulated-fleet.db", "simulated-fleet.html")

type _Step = Callable[[], Any]


@dataclass(frozen=True)
class DemoResult:
    """The model, verdicts and files that `demo` produced."""

    model: Diagnoser
    #: The verdicts for machines that the model was not trained on.
    verdicts: list[Verdict]
    #: The manifests of the training fleet and of the new machines.
    training_manifest: Path
    new_manifest: Path
    model_file: Path
    report: Path
    #: The status of each machine of the fleet that degrades, worst first.
    fleet: list[UnitStatus]
    fleet_database: Path
    fleet_report: Path
    #: The analyses of the new machines, which need no training, and their report.
    analyses: list[Analysis]
    analysis_report: Path

    def to_dict(self) -> dict[str, Any]:
        """Return the model summary, paths and verdicts as JSON-serialisable values."""
        return self.model.summary() | {
            "data": "simulated",
            "model": str(self.model_file),
            "report": str(self.report),
            "verdicts": [verdict.to_dict() for verdict in self.verdicts],
            "fleet": [status.to_dict() for status in self.fleet],
            "fleet_database": str(self.fleet_database),
            "fleet_report": str(self.fleet_report),
            "analyses": [analysis.to_dict() for analysis in self.analyses],
            "analysis_report": str(self.analysis_report),
        }


def demo(out: PathLike = "faultsift-demo", *, seed: int = 0, jobs: int | None = None) -> DemoResult:
    """Analyse, train, diagnose and monitor on simulated machines, in the directory `out`."""
    seed = check_integer("seed", seed, 0, 2**31 - 1)
    if not isinstance(out, str | os.PathLike):
        raise OutputError(f"out must be the path of a directory, got {out!r:.60}.")
    training_manifest, new_manifest, model_file, report = (Path(out, name) for name in _FILE_NAMES)
    analysis_report = Path(out, "analysis.html")
    for path in (model_file, report, analysis_report):
        if path.exists() and not training_manifest.exists():
            raise OutputError(
                f"{path} was not written by the demo and would be overwritten. "
                "Choose another directory with --out."
            )
    fleet_manifest, database, fleet_report = (Path(out, name) for name in _FLEET_FILE_NAMES)
    report_progress("Simulating", 0, 1)
    save_recordings(simulate_fleet(seed=2 * seed), training_manifest)
    new_machines = simulate_fleet(units_per_class=1, recordings_per_unit=1, seed=2 * seed + 1)
    save_recordings(new_machines, new_manifest)
    report_progress("Simulating", 1, 1)
    steps: list[_Step] = [
        partial(analyze, new_manifest, report=analysis_report),
        partial(_monitor_fleet, fleet_manifest, database, fleet_report, seed),
    ]
    with use_jobs(jobs), _run_in_background(steps) as get_results:
        model = train(
            training_manifest, out=model_file, report=report, healthy="healthy", seed=seed
        )
        verdicts = diagnose(model, new_manifest)
        analyses, statuses = get_results()
    paths = (training_manifest, new_manifest, model_file, report)
    return DemoResult(
        model, verdicts, *paths, statuses, database, fleet_report, analyses, analysis_report
    )


@contextmanager
def _run_in_background(steps: list[_Step]) -> Iterator[Callable[[], list[Any]]]:
    """Yield a function that returns the results of `steps`.

    With several jobs, they run in another process: drawing their reports holds the GIL.
    """
    if get_job_count() == 1:
        yield partial(_run_steps, steps)
        return
    with ThreadPoolExecutor(1) as executor, closing(Worker(_run_steps)) as worker:
        try:
            yield executor.submit(worker, steps).result
        finally:
            steps.clear()  # After an error, closing the worker would run them in this process.


def _run_steps(steps: list[_Step]) -> list[Any]:
    with use_jobs(1):
        return [step() for step in steps]


def _monitor_fleet(manifest: Path, database: Path, report: Path, seed: int) -> list[UnitStatus]:
    save_recordings(simulate_degrading_fleet(seed=seed), manifest)
    with FleetDatabase(database) as fleet:
        # An earlier run may have had another seed. What the user has added since then stays.
        entries = fleet.search_measurements(limit=fleet.count_measurements() + 1)
        fleet.remove_measurements(
            entry.id for entry in entries if entry.file.startswith(f"{manifest.stem}/")
        )
        add_to_fleet(fleet, manifest)
        return get_fleet_status(fleet, report=report)
