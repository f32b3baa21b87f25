"""The ``fleet add`` command: analyse recordings and store them in a fleet database."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any, Unpack

import faultsift
from faultsift.data import Recording
from faultsift.errors import InputError, MissingExtraError
from faultsift.files import PathLike
from faultsift.fleet.database import FleetDatabase
from faultsift.fleet.facts import apply_facts, extract_facts, remember_facts
from faultsift.fleet.measurement import Measurement, compute_digest, compute_key, measure_recording
from faultsift.fleet.records import AddOutcome
from faultsift.fleet.text import get_unit_key
from faultsift.fleet.times import TimeValue
from faultsift.fleet.writes import NO_TIME_REASON
from faultsift.io.inputs import RecordingSource, list_sources, parse_read_options
from faultsift.io.options import DataOptions, ReadOptions
from faultsift.io.source import check_times
from faultsift.parallel import parallel_map, use_cluster, use_jobs
from faultsift.progress import report_progress
from faultsift.workflow.fleet import Database, open_database

if TYPE_CHECKING:
    from faultsift.diagnoser.diagnoser import Diagnoser
    from faultsift.diagnoser.verdict import Verdict

#: The work for each transaction, which an interrupted command loses. Smaller batches are slower:
#: each may start worker processes, and evaluate whole histories again.
_BATCH_SECONDS, _MIN_BATCH_SIZE, _MAX_BATCH_SIZE = 30.0, 32, 4096
_NO_UNIT_REASON = (
    "It has no unit. Add a 'unit' column to the manifest, or give --unit or a --pattern with "
    "{unit}."
)


@dataclass(frozen=True)
class AddResult:
    """What `add_to_fleet` did with each recording or row, in input order."""

    outcomes: list[AddOutcome]

    @property
    def added(self) -> int:
        return sum(item.outcome == "added" for item in self.outcomes)

    @property
    def duplicates(self) -> int:
        return sum(item.outcome == "duplicate" for item in self.outcomes)

    @property
    def refused(self) -> int:
        return len(self.refusals)

    @property
    def refusals(self) -> list[AddOutcome]:
        return [item for item in self.outcomes if item.outcome == "refused"]

    @property
    def model_refusals(self) -> list[AddOutcome]:
        """Those whose analysis is stored, but which the model refused."""
        return [item for item in self.outcomes if item.outcome != "refused" and item.reason]

    def to_dict(self) -> dict[str, Any]:
        """Return the three counts, and the file and reason of each refusal."""
        counts = {"added": self.added, "duplicates": self.duplicates, "refused": self.refused}
        return {
            **counts,
            "refusals": [item.to_dict() for item in self.refusals],
            "model_refusals": [item.to_dict() for item in self.model_refusals],
        }


@dataclass(frozen=True)
class _Task:
    source: RecordingSource
    unit: str | None
    facts: Mapping[str, Any]
    #: Recordings with these keys are stored already, and need no analysis.
    known_keys: frozenset[str]


def add_to_fleet(
    database: Database,
    inputs: Any,
    *,
    model: faultsift.Diagnoser | PathLike | None = None,
    replace: bool = False,
    jobs: int | None = None,
    cluster: str | None = None,
    **options: Unpack[DataOptions],
) -> AddResult:
    """Analyse recordings, store the results, and update the alarms of their units.

    Parameters
    ----------
    database : path, URL or FleetDatabase
        It is created if it does not exist.
    inputs : path, Recording, or a list of these
        Files, directories and manifests; or tables, for a model that was trained on a table.
    model : Diagnoser or path, optional
        Its verdicts are stored too.
    replace : bool
        Analyse duplicates again and replace their results, as after a wrong bearing was stated.
    jobs, cluster, **options
        As for `train`. But `unit` is no column: it names the unit of inputs that have none.
    """
    read_options = parse_read_options(options)
    inputs = list(inputs) if isinstance(inputs, list | tuple | Iterator) else [inputs]
    if not inputs:
        raise InputError("inputs is empty. Give at least one file, directory or recording.")
    diagnoser = None
    if model is not None:
        from faultsift.diagnoser.batch import resolve_model

        diagnoser = resolve_model(model)
    with use_jobs(jobs), use_cluster(cluster):
        if diagnoser and diagnoser.is_tabular:
            rows = _diagnose_rows(diagnoser, inputs, read_options)
            with open_database(database, create=True) as fleet:
                return AddResult(_store_results(fleet, rows, replace))
        sources = _list_recordings(inputs, read_options)
        with open_database(database, create=True) as fleet:
            skips_known = not (replace or cluster)
            tasks = _plan_tasks(fleet, sources, read_options.unit, diagnoser, skips_known)
            return AddResult(_run_tasks(fleet, tasks, diagnoser, replace))


def _list_recordings(inputs: list[Any], options: ReadOptions) -> list[RecordingSource]:
    sources = list_sources(inputs, replace(options, unit=None))
    check_times(sources)
    return sources


def _plan_tasks(
    fleet: FleetDatabase,
    sources: Sequence[RecordingSource],
    default_unit: str | None,
    model: Diagnoser | None,
    skips_known: bool,
) -> list[_Task]:
    """Pair each source with its unit's facts, including those that other sources state."""
    units = [source.unit or default_unit for source in sources]
    stated: dict[str, dict[str, Any]] = {}
    for source, unit in zip(sources, units, strict=True):
        if unit:
            key = get_unit_key(unit)
            stated[key] = remember_facts(stated.get(key, {}), _get_stated_facts(source))
    facts = {
        key: {name: value for name, value in values.items() if value} | fleet.get_facts(key)
        for key, values in stated.items()
    }
    model_id = model.model_id if model else None
    known_keys = {key: fleet.get_analysed_keys(key, model_id) for key in stated if skips_known}
    return [
        _Task(source, unit, facts.get(key, {}), known_keys.get(key, frozenset()))
        for source, unit in zip(sources, units, strict=True)
        for key in [get_unit_key(unit) if unit else ""]
    ]


def _get_stated_facts(source: RecordingSource) -> dict[str, Any]:
    if isinstance(source, Recording):
        return extract_facts(source)
    options = source.options
    facts = {
        "rpm": source.rpm or options.rpm,
        "rate": options.rate_hz,
        "physical_unit": source.physical_unit or options.physical_unit,
        **{name: getattr(options, name) for name in ("bearing", "machine_class", "tacho")},
        "pulses_per_revolution": options.pulses_per_revolution,
    }
    return {name: value for name, value in facts.items() if value}


def _run_tasks(
    fleet: FleetDatabase, tasks: Sequence[_Task], model: Diagnoser | None, replace: bool
) -> list[AddOutcome]:
    """Process `tasks` by unit and time, so that each batch appends to few histories."""
    unit_ranks: dict[str, int] = {}

    def get_sort_key(index: int) -> tuple[int, float]:
        unit, time = tasks[index].unit, tasks[index].source.time
        rank = unit_ranks.setdefault(get_unit_key(unit) if unit else "", index)
        return rank, 0.0 if time is None else TimeValue.parse(time).number

    order, batch_size = sorted(range(len(tasks)), key=get_sort_key), _MIN_BATCH_SIZE
    outcomes: dict[int, AddOutcome] = {}
    while indices := order[len(outcomes) : len(outcomes) + batch_size]:
        report_progress("Adding", len(outcomes), len(tasks))
        batch, start_s = [tasks[index] for index in indices], perf_counter()
        results = parallel_map(partial(_measure, model), batch, stage="Analysing", picklable=True)
        batch_size = round(_BATCH_SECONDS * len(batch) / (perf_counter() - start_s))
        batch_size = min(max(batch_size, _MIN_BATCH_SIZE), _MAX_BATCH_SIZE)
        outcomes.update(zip(indices, _store_results(fleet, results, replace), strict=True))
    report_progress("Adding", len(tasks), len(tasks))
    return [outcomes[index] for index in range(len(tasks))]


def _measure(model: Diagnoser | None, task: _Task) -> Measurement | AddOutcome:
    """Return the measurement of one recording, or the outcome if there is nothing to store."""
    source = task.source
    if task.unit is None:
        return AddOutcome(source.name, "refused", reason=_NO_UNIT_REASON)
    try:
        recording = source if isinstance(source, Recording) else source.read()
        if recording.time is None:
            raise InputError(NO_TIME_REASON)
        if task.known_keys:
            time = TimeValue.parse(recording.time)
            if compute_key(task.unit, time, compute_digest(recording)) in task.known_keys:
                return AddOutcome(source.name, "duplicate")
        # A healthy-only model selects its baseline by the unit.
        recording = replace(recording, unit=recording.unit or task.unit)
        verdict = _diagnose_recording(model, apply_facts(recording, task.facts)) if model else None
        measurement = measure_recording(recording, task.facts, verdict, model=model)
    except (InputError, MissingExtraError) as error:
        return AddOutcome(source.name, "refused", reason=str(error))
    if rate := _get_stated_facts(source).get("rate"):
        return replace(measurement, facts={**measurement.facts, "rate": rate})
    return measurement


def _diagnose_recording(model: Diagnoser, recording: Recording) -> Verdict:
    """Return the verdict. A recording that does not suit the model still has its analysis."""
    try:
        return model.diagnose(recording, spectra=True)
    except InputError as error:
        return model.make_refusal(recording.name, str(error))


def _diagnose_rows(
    model: Diagnoser, inputs: Sequence[Any], options: ReadOptions
) -> list[Measurement | AddOutcome]:
    from faultsift.diagnoser.batch import open_batch

    measurements = (
        Measurement.from_results(verdict=verdict, unit=options.unit, time=options.time)
        for verdict in open_batch(model, inputs, replace(options, unit=None)).diagnose()
    )
    return [
        item if item.unit else AddOutcome(item.file, "refused", reason=_NO_UNIT_REASON)
        for item in measurements
    ]


def _store_results(
    fleet: FleetDatabase, results: Sequence[Measurement | AddOutcome], replace: bool
) -> list[AddOutcome]:
    measurements = [item for item in results if isinstance(item, Measurement)]
    outcomes = iter(fleet.add(measurements, replace=replace) if measurements else ())
    return [next(outcomes) if isinstance(item, Measurement) else item for item in results]
