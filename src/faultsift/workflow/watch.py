"""`watch`: diagnose or analyse each file or message that arrives, exactly once."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from faultsift.analysis.results import Analysis
from faultsift.checks import check_float
from faultsift.diagnoser.batch import resolve_model
from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.errors import InputError, ReadError
from faultsift.files import PathLike, check_output
from faultsift.io.inputs import DataOptions, parse_read_options
from faultsift.io.pattern import match_pattern
from faultsift.streaming.batch import ResultBatch
from faultsift.streaming.mqtt_connection import MqttUrl
from faultsift.streaming.opcua_server import parse_endpoint
from faultsift.streaming.session import WatchSettings, run_session

if TYPE_CHECKING:
    from faultsift.fleet import FleetDatabase


def watch(
    model: Diagnoser | PathLike | None = None,
    folder: PathLike | None = None,
    *,
    out: PathLike | None = None,
    once: bool = False,
    settle: float = 2.0,
    patience: float = 20.0,
    fleet: PathLike | None = None,
    publish: str | None = None,
    subscribe: str | None = None,
    opcua: str | int | None = None,
    **options: Unpack[DataOptions],
) -> Iterator[list[Any]]:
    """Yield the verdicts for each new file or message, after writing them to the results file.

    Parameters
    ----------
    model : Diagnoser or path, optional
        A model, or its file. Without one, each list holds one `Analysis` instead of verdicts.
    folder : path, optional
        The directory to watch, including its subdirectories. It may be the only argument.
    out : path, optional
        The CSV file to append to. Files that it lists are not diagnosed again unless their content
        changes or they were refused. The default is ``FOLDER-verdicts.csv`` in the current
        directory, or ``mqtt-verdicts.csv`` without `folder`.
    once : bool
        Stop after the files that exist at the start, and when no message has come for `settle`
        seconds. A file that is still open for writing, or that keeps changing for longer than
        `patience`, is left for the next run.
    settle : float
        Seconds for which a file must stay unchanged.
    patience : float
        Timeout in seconds for an unchanged file that is truncated or unreadable. After it, the
        file is diagnosed as it is, or refused.
    fleet : path or URL, optional
        A fleet database. It receives every result, and supplies the facts of each unit.
    publish, subscribe : str, optional
        ``mqtt://HOST:PORT/TOPIC``, to send each result to, and to take waveforms from.
    opcua : int or str, optional
        The port on loopback, or ``HOST:PORT``, of a read-only OPC UA server.
    **options
        As for `diagnose`. But `unit` is the name of the unit of recordings that have none.
    """
    if folder is None and isinstance(model, str | Path) and Path(model).is_dir():
        model, folder = None, model
    if folder is None and subscribe is None:
        raise InputError(
            f"{f'{model} is not a directory. ' if isinstance(model, str | Path) else ''}"
            "Give the directory that new files arrive in, or an MQTT topic with --subscribe."
        )
    if folder is not None and not Path(folder).is_dir():
        raise ReadError(
            f"{folder} is not a directory. Give the directory that new files arrive in."
        )
    read_options = parse_read_options(options)
    if read_options.pattern:
        match_pattern(read_options.pattern, [])  # Rejects an invalid pattern before any file does.
    check_output(results_path := resolve_results_path(folder, out))
    settings = WatchSettings(
        model=None if model is None else resolve_model(model),
        directory=None if folder is None else Path(folder),
        results_path=results_path,
        read_options=read_options,
        once=once,
        settle_seconds=check_float("settle", settle),
        timeout_seconds=check_float("patience", patience),
        publish_url=None if publish is None else MqttUrl.parse("publish", publish),
        subscribe_url=None if subscribe is None else MqttUrl.parse("subscribe", subscribe),
        opcua_endpoint=None if opcua is None else parse_endpoint(opcua),
    )
    with ExitStack() as stack:
        batches = run_session(settings)
        if fleet is not None:
            from faultsift.workflow.fleet import open_database

            database = stack.enter_context(open_database(fleet, create=True))
            batches = run_session(
                settings, [partial(_add_to_fleet, database, settings.model)], database.apply_facts
            )
        for batch in stack.enter_context(closing(batches)):
            yield list(batch.results)


def resolve_results_path(directory: PathLike | None, out: PathLike | None) -> Path:
    """Return `out`, or the default results file for `directory`."""
    name = "mqtt" if directory is None else Path(directory).resolve().name
    return Path(f"{name}-verdicts.csv" if out is None else out)


def _add_to_fleet(database: FleetDatabase, model: Diagnoser | None, batch: ResultBatch) -> None:
    """Store `batch`. A result without a time takes that of its file or message."""
    from faultsift.fleet import Measurement

    measurements, time = [], batch.modification_time
    for result in batch.results:
        if isinstance(result, Analysis):
            measurements.append(Measurement.from_results(result, None, batch.recording, time=time))
        elif batch.recording is None:
            measurements.append(Measurement.from_results(None, result, time=time))
        else:
            measurements.append(database.measure(batch.recording, result, model=model, time=time))
    for outcome in database.add(measurements):
        if outcome.measurement_id is None and outcome.outcome == "refused":
            logger = logging.getLogger("faultsift")
            logger.warning(
                "Warning: %r is not in the fleet database. %s", batch.name, outcome.reason
            )
