"""Assembly of a `watch` run from its sources and sinks, and its main loop."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from faultsift.data import Recording
from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.errors import InputError
from faultsift.extras import import_extra
from faultsift.files import hold_lock
from faultsift.io import ReadOptions
from faultsift.streaming.batch import ResultBatch, Sink
from faultsift.streaming.log_tracker import LogTracker
from faultsift.streaming.mqtt_connection import MqttConnection, MqttUrl
from faultsift.streaming.mqtt_publisher import MqttPublisher
from faultsift.streaming.opcua_server import OpcUaServer
from faultsift.streaming.pipeline import Pipeline
from faultsift.streaming.processors import (
    AnalysisProcessor,
    Processor,
    RecordingProcessor,
    TableProcessor,
)
from faultsift.streaming.results_log import ResultsLog
from faultsift.streaming.state_store import StateStore
from faultsift.streaming.watcher import POLL_SECONDS, DirectoryWatcher

#: A single run waits at least this long for the broker to deliver the messages that it holds.
_MIN_IDLE_SECONDS = 0.5


@dataclass(frozen=True, kw_only=True)
class WatchSettings:
    """The validated arguments of `watch`."""

    model: Diagnoser | None
    directory: Path | None
    results_path: Path
    read_options: ReadOptions
    once: bool
    settle_seconds: float
    timeout_seconds: float
    publish_url: MqttUrl | None
    subscribe_url: MqttUrl | None
    opcua_endpoint: str | None


def run_session(
    settings: WatchSettings,
    extra_sinks: Sequence[Sink] = (),
    complete_recording: Callable[[Recording], Recording] | None = None,
) -> Generator[ResultBatch]:
    """Yield each new batch once every sink and the results file have it.

    `complete_recording` fills in metadata before a recording is processed. With `extra_sinks`,
    analyses keep their spectra.
    """
    _check_subscription(settings)
    path, options = settings.results_path.resolve(), settings.read_options
    busy_message = (
        f"Another 'faultsift watch' is writing to {settings.results_path}. Stop it, or name "
        "another with --out."
    )
    with ExitStack() as stack:

        def start_service[Service: MqttConnection | OpcUaServer](service: Service) -> Service:
            stack.enter_context(closing(service)).start()
            return service

        stack.enter_context(hold_lock(path.with_name(f".{path.name}.lock"), busy_message))
        store = stack.enter_context(closing(StateStore(path.with_name(f".{path.name}.state"))))
        sinks, model = list(extra_sinks), settings.model
        processor: Processor
        if model is None:
            processor = AnalysisProcessor(spectra=bool(extra_sinks))
        elif model.is_tabular:
            processor = TableProcessor(model)
        else:
            processor = RecordingProcessor(model, spectra=bool(extra_sinks))
        results_log = ResultsLog(settings.results_path, processor.header)
        if model is not None and model.has_log_state:
            log_tracker = LogTracker(model, store, resume=not results_log.is_empty)
            processor = TableProcessor(model, log_tracker)
            sinks.append(log_tracker.store_checkpoint)
        if complete_recording is not None:
            processor.complete_recording = complete_recording
        publisher = subscriber = watcher = None
        if settings.opcua_endpoint:
            sinks.append(start_service(OpcUaServer(settings.opcua_endpoint, store)).update_values)
        if settings.publish_url:
            publisher = start_service(MqttPublisher(settings.publish_url, store))
            sinks.append(publisher.enqueue_batch)
        pipeline = Pipeline(processor, results_log, sinks)
        if settings.subscribe_url:
            from faultsift.streaming.mqtt_subscriber import MqttSubscriber

            subscriber = start_service(
                MqttSubscriber(settings.subscribe_url, store, pipeline, options)
            )
        if settings.directory:
            timeouts = settings.settle_seconds, settings.timeout_seconds
            watcher = DirectoryWatcher(pipeline, settings.directory, options, *timeouts)

        idle_seconds = max(settings.settle_seconds, _MIN_IDLE_SECONDS)
        if settings.once and watcher:
            yield from watcher.process_existing_files()
        while not settings.once or (subscriber and subscriber.wait_for_messages(idle_seconds)):
            if watcher and not settings.once:
                yield from watcher.poll_directory()
            if subscriber:
                yield from subscriber.iter_batches(POLL_SECONDS)
            else:
                time.sleep(POLL_SECONDS)
            _raise_pending_errors(publisher, subscriber)
        if publisher:
            publisher.flush()
        _raise_pending_errors(publisher, subscriber)


def _raise_pending_errors(*connections: MqttConnection | None) -> None:
    for connection in filter(None, connections):
        connection.raise_pending_error()


def _check_subscription(settings: WatchSettings) -> None:
    source, target = settings.subscribe_url, settings.publish_url
    if source and settings.model and settings.model.is_tabular:
        raise InputError(
            "subscribe takes waveforms, but this model reads the rows of a table. "
            "Watch a directory of tables instead."
        )
    if source and target and (source.host, source.port) == (target.host, target.port):
        matches = import_extra("paho.mqtt.client", extra="mqtt", purpose="MQTT").topic_matches_sub
        if matches(source.topic, target.topic):
            raise InputError(
                f"The subscription {source.topic!r} would receive the verdicts that are published "
                f"to {target.topic!r}. Use separate topics."
            )
