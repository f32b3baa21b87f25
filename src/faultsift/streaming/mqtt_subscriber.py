"""`MqttSubscriber`: a source of waveforms, each acknowledged once its results are stored."""

import hashlib
import re
import secrets
import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

from faultsift.errors import InputError
from faultsift.io import ReadOptions
from faultsift.streaming.batch import ResultBatch
from faultsift.streaming.mqtt_connection import MqttConnection, MqttUrl, logger
from faultsift.streaming.mqtt_payload import parse_waveform
from faultsift.streaming.pipeline import Pipeline
from faultsift.streaming.state_store import StateStore

#: Above this, the network thread stops reading, and further messages wait at the broker.
_MAX_QUEUED_BYTES = 16 * 2**20
#: The memory of a queued message besides its payload.
_MESSAGE_OVERHEAD_BYTES = 2048
_TOPIC_FILTER = re.compile(r"((\+|[^/+#]*)/)*(\+|#|[^/+#]*)")
_SCOPE = "subscriber"


class MqttSubscriber(MqttConnection):
    """Receives with QoS 1 in a persistent session, whose client id is kept in `store`."""

    def __init__(
        self, url: MqttUrl, store: StateStore, pipeline: Pipeline, options: ReadOptions
    ) -> None:
        if not _TOPIC_FILTER.fullmatch(url.topic):
            raise InputError(
                f"The topic of subscribe, {url.topic!r}, is invalid: '+' must be a whole level, "
                "and '#' the whole last level."
            )
        # Each filter has its own session, which would otherwise keep an earlier subscription.
        client_id = store.read_values(_SCOPE).get(url.topic) or f"faultsift{secrets.token_hex(7)}"
        store.write_values(_SCOPE, {url.topic: client_id})
        super().__init__(url, client_id)
        self._pipeline, self._options = pipeline, options
        #: (message, number of the connection that delivered it).
        self._queue: deque[tuple[Any, int]] = deque()
        self._queued_bytes = self._connection_count = 0
        self._is_closing = False
        self._queue_changed = threading.Condition()
        self.client.on_message, self.client.on_subscribe = self._on_message, self._on_subscribe

    def iter_batches(self, timeout_seconds: float) -> Iterator[ResultBatch]:
        """Process the queued messages, waiting up to `timeout_seconds` if there are none."""
        for _ in range(self.wait_for_messages(timeout_seconds)):
            message, connection_number = self._queue[0]
            batch = self._process_message(message.topic, message.payload)
            is_new = batch is not None and self._pipeline.commit_batch(batch)
            # After a reconnection the broker sends the message again, perhaps under another id.
            if connection_number == self._connection_count:
                self.client.ack(message.mid, message.qos)
            with self._queue_changed:
                self._queue.popleft()
                self._queued_bytes -= len(message.payload) + _MESSAGE_OVERHEAD_BYTES
                self._queue_changed.notify_all()
            if batch is not None and is_new:
                yield batch

    def wait_for_messages(self, timeout_seconds: float) -> int:
        """Return the number of queued messages, waiting up to `timeout_seconds` for the first."""
        with self._queue_changed:
            return self._queue_changed.wait_for(lambda: len(self._queue), timeout_seconds)

    def close(self) -> None:
        with self._queue_changed:
            self._is_closing = True
            self._queue_changed.notify_all()
        super().close()

    def _process_message(self, topic: str, payload: bytes) -> ResultBatch | None:
        try:
            recording = parse_waveform(topic, payload, self._options)
        except InputError as error:
            logger.warning("Warning: skipped a malformed message on %r. %s", topic, error)
            return None
        results = self._pipeline.processor.process_source(recording).results
        digest = hashlib.sha256(payload).hexdigest()
        return ResultBatch(
            recording.name, digest, (len(payload), time.time_ns()), results, recording
        )

    def _on_connected(self) -> None:
        self._connection_count += 1
        self.client.subscribe(self.url.topic, qos=1)

    def _on_subscribe(self, _client: Any, _data: Any, _id: int, reasons: Any, _: Any) -> None:
        if reasons[0].is_failure:
            self.error = InputError(
                f"{self.url.broker} refused the subscription to {self.url.topic!r}: {reasons[0]}. "
                "Check its access rules."
            )

    def _on_message(self, _client: Any, _data: Any, message: Any) -> None:
        with self._queue_changed:
            self._queue_changed.wait_for(
                lambda: self._queued_bytes < _MAX_QUEUED_BYTES or self._is_closing
            )
            if not self._is_closing:
                self._queue.append((message, self._connection_count))
                self._queued_bytes += len(message.payload) + _MESSAGE_OVERHEAD_BYTES
                self._queue_changed.notify_all()
