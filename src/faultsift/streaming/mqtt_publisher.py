"""`MqttPublisher`: at-least-once delivery of results, through an outbox on disk."""

import json
import threading
from queue import SimpleQueue
from typing import Any
from urllib.parse import quote

from faultsift.errors import FaultsiftError, InputError, OutputError
from faultsift.streaming.batch import ResultBatch
from faultsift.streaming.mqtt_connection import MqttConnection, MqttUrl, logger
from faultsift.streaming.state_store import StateStore

#: Messages that the client holds in memory. The rest wait in the outbox.
_MAX_IN_FLIGHT = 20
#: `flush` gives up after this long without an acknowledgement.
_FLUSH_TIMEOUT_SECONDS = 5
_MAX_TOPIC_LEVEL_LENGTH = 1000


class MqttPublisher(MqttConnection):
    """Publishes the outbox of `store` in order. A message leaves it once the broker has it."""

    def __init__(self, url: MqttUrl, store: StateStore) -> None:
        if "+" in url.topic or "#" in url.topic:
            raise InputError(f"The topic of publish, {url.topic!r}, must not contain '+' or '#'.")
        super().__init__(url)
        self._store = store
        #: Acknowledgements as (message id, reason code). ``None`` only wakes the thread.
        self._events: SimpleQueue[tuple[int, Any] | None] = SimpleQueue()
        self._progress = threading.Condition()
        self._is_closing = False
        self._thread = threading.Thread(target=self._run, name="faultsift-publisher", daemon=True)
        self.client.on_publish = lambda _client, _data, message_id, reason, _: self._events.put(
            (message_id, reason)
        )

    def start(self) -> None:
        self._thread.start()
        super().start()

    def enqueue_batch(self, batch: ResultBatch) -> None:
        """Store one message for each result of `batch`. This is a sink."""
        self._store.enqueue_messages(
            (_format_topic_level(document["unit"]), json.dumps(document))
            for document in batch.documents
        )
        self._events.put(None)

    def flush(self) -> None:
        """Wait until the outbox is empty, and warn if the broker does not take it."""
        with self._progress:
            while count := self._store.count_messages():
                self.raise_pending_error()
                if not self._progress.wait(_FLUSH_TIMEOUT_SECONDS):
                    logger.warning(
                        "Warning: verdicts not published yet: %d. They are stored, and the "
                        "next watch with the same results file sends them.",
                        count,
                    )
                    return

    def close(self) -> None:
        self._is_closing = True
        self._events.put(None)
        if self._thread.is_alive():
            self._thread.join()
        super().close()

    def _on_connected(self) -> None:
        self._events.put(None)

    def _run(self) -> None:
        """Publish and handle acknowledgements in one thread, so that the two cannot race."""
        sequences: dict[int, int] = {}  # By message id.
        last_sequence = 0
        try:
            while not self._is_closing:
                events = [self._events.get()]
                events += [self._events.get() for _ in range(self._events.qsize())]
                self._handle_acknowledgements(
                    [
                        (sequences.pop(message_id), reason)
                        for message_id, reason in filter(None, events)
                    ]
                )
                capacity = (_MAX_IN_FLIGHT - len(sequences)) * self.client.is_connected()
                for sequence, unit, payload in self._store.read_messages(last_sequence, capacity):
                    topic = self.url.topic.replace("{unit}", unit)
                    sequences[self.client.publish(topic, payload, qos=1).mid] = sequence
                    last_sequence = sequence
        except FaultsiftError as error:
            with self._progress:
                self.error = error
                self._progress.notify_all()

    def _handle_acknowledgements(self, acknowledgements: list[tuple[int, Any]]) -> None:
        if delivered := [
            sequence for sequence, reason in acknowledgements if not reason.is_failure
        ]:
            with self._progress:
                self._store.remove_messages(delivered)
                self._progress.notify_all()
        for _, reason in acknowledgements:
            if reason.is_failure:
                raise OutputError(
                    f"{self.url.broker} rejected a message for {self.url.topic!r}: {reason}. "
                    "Check its access rules and start again. No verdict is lost."
                )


def _format_topic_level(unit: str | None) -> str:
    """Percent-encode `unit`, so that it is one topic level and never a wildcard.

    >>> _format_topic_level("pump 1/#"), _format_topic_level(None)
    ('pump%201%2F%23', '_')
    """
    return quote(unit or "_", safe="", errors="backslashreplace")[:_MAX_TOPIC_LEVEL_LENGTH]
