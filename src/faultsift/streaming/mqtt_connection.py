"""`MqttConnection`: a paho client that reconnects for ever, configured by URL and environment."""

import logging
import os
import socket
import ssl
import threading
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from faultsift.errors import FaultsiftError, InputError, OutputError
from faultsift.extras import import_extra

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEPALIVE_SECONDS = 30
_CONNECT_TIMEOUT_SECONDS = 5
_MAX_RECONNECT_DELAY_SECONDS = 5
#: How long the broker keeps a subscriber's messages while the subscriber is down.
_SESSION_EXPIRY_SECONDS = 7 * 24 * 3600
#: CONNACK reasons for which a later attempt may succeed.
_TRANSIENT_REASONS = ("Server unavailable", "Server busy", "Connection rate exceeded")
_REMEDIES = {"Unsupported protocol version": "Append '?version=3.1.1' to the URL."}
_CREDENTIALS_REMEDY = "Check FAULTSIFT_MQTT_USERNAME and FAULTSIFT_MQTT_PASSWORD."

logger = logging.getLogger("faultsift")


@dataclass(frozen=True)
class MqttUrl:
    """The parts of ``mqtt[s]://[USER@]HOST[:PORT]/TOPIC[?version=3.1.1]``."""

    host: str
    port: int
    topic: str
    username: str | None = None
    uses_tls: bool = False
    is_version_5: bool = True

    @classmethod
    def parse(cls, option: str, url: object) -> Self:
        """Parse the value of `option`. Errors do not repeat `url`, which may hold a password.

        >>> url = MqttUrl.parse("subscribe", "mqtts://broker/line 1/#")
        >>> url.port, url.topic
        (8883, 'line 1/#')
        """
        message = f"{option} must have the form mqtt://HOST:PORT/TOPIC, or mqtts://... for TLS."
        try:
            parts = urlsplit(str(url), allow_fragments=False)
            port, query = parts.port, dict(parse_qsl(parts.query, keep_blank_values=True))
            (parts.hostname or "").encode("idna")
        except ValueError:
            raise InputError(message) from None
        if parts.password is not None:
            raise InputError(
                f"{option} contains a password, which other users can see in the process list. "
                "Remove it, and set FAULTSIFT_MQTT_PASSWORD."
            )
        version, topic = query.pop("version", "5"), unquote(parts.path[1:])
        if parts.scheme not in _DEFAULT_PORTS or not parts.hostname or not topic.isprintable():
            raise InputError(message)
        if not topic:
            raise InputError(
                f"{option} has no topic. Append one, as in mqtt://HOST/line1/verdicts."
            )
        if query or version not in ("5", "3.1.1"):
            raise InputError(f"The only parameter of {option} is '?version=3.1.1' or '?version=5'.")
        return cls(
            parts.hostname,
            port or _DEFAULT_PORTS[parts.scheme],
            topic,
            parts.username and unquote(parts.username),
            parts.scheme == "mqtts",
            version == "5",
        )

    @property
    def broker(self) -> str:
        return f"The MQTT broker {self.host}:{self.port}"


class MqttConnection:
    """Runs a client in a background thread. With `client_id`, the broker keeps its session."""

    def __init__(self, url: MqttUrl, client_id: str = "") -> None:
        mqtt = import_extra("paho.mqtt.client", extra="mqtt", purpose="MQTT")
        self.url, self._has_session = url, bool(client_id)
        #: Set by a background thread, and raised by `raise_pending_error`.
        self.error: FaultsiftError | None = None
        self._has_response, self._is_down = threading.Event(), False
        protocol = (
            {"protocol": mqtt.MQTTv5} if url.is_version_5 else {"clean_session": not client_id}
        )
        self.client = client = mqtt.Client(
            mqtt.CallbackAPIVersion.VERSION2, client_id, manual_ack=True, **protocol
        )
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        # Nagle's algorithm would delay a verdict that follows an acknowledgement by 40 ms.
        client.on_socket_open = lambda _client, _data, connection: connection.setsockopt(
            socket.IPPROTO_TCP, socket.TCP_NODELAY, True
        )
        client.connect_timeout = _CONNECT_TIMEOUT_SECONDS
        client.reconnect_delay_set(1, _MAX_RECONNECT_DELAY_SECONDS)
        if username := url.username or os.environ.get("FAULTSIFT_MQTT_USERNAME"):
            client.username_pw_set(username, os.environ.get("FAULTSIFT_MQTT_PASSWORD"))
        if url.uses_tls:
            client.tls_set_context(_make_tls_context())

    def start(self) -> None:
        """Connect. An unreachable broker is retried; a rejection or bad certificate is raised."""
        self.client.connect_async(
            self.url.host, self.url.port, _KEEPALIVE_SECONDS, **self._get_session_arguments()
        )
        try:
            self.client.reconnect()
        except ssl.SSLError as error:
            raise InputError(
                f"{self.url.broker} failed the TLS handshake: {error}. Check the port, and set "
                "FAULTSIFT_MQTT_CA_FILE to the certificate of the broker's authority."
            ) from error
        except OSError as error:
            self._report_outage(error)
        self.client.loop_start()
        self._has_response.wait(_CONNECT_TIMEOUT_SECONDS)
        self.raise_pending_error()

    def close(self) -> None:
        self._is_down = True
        self.client.disconnect()
        self.client.loop_stop()

    def raise_pending_error(self) -> None:
        """Raise the error that a background thread met, if any."""
        if self.error is not None:
            raise self.error

    def _on_connected(self) -> None:
        """Run in the network thread after each accepted connection."""

    def _get_session_arguments(self) -> dict[str, Any]:
        if not (self._has_session and self.url.is_version_5):
            return {}
        from paho.mqtt.packettypes import PacketTypes
        from paho.mqtt.properties import Properties

        properties = Properties(PacketTypes.CONNECT)
        properties.SessionExpiryInterval = _SESSION_EXPIRY_SECONDS
        return {"clean_start": False, "properties": properties}

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: Any, _: Any) -> None:
        if not reason.is_failure:
            if self._is_down:
                logger.warning("%s is connected.", self.url.broker)
            self._is_down = False
            self._on_connected()
        elif str(reason) not in _TRANSIENT_REASONS:
            remedy = _REMEDIES.get(str(reason), _CREDENTIALS_REMEDY)
            self.error = OutputError(
                f"{self.url.broker} refused the connection: {reason}. {remedy}"
            )
        self._has_response.set()

    def _on_disconnect(self, _client: Any, _data: Any, _flags: Any, reason: Any, _: Any) -> None:
        if self.error is None:
            self._report_outage(reason)

    def _report_outage(self, cause: object) -> None:
        if not self._is_down:
            logger.warning("Warning: %s is unreachable (%s). Retrying.", self.url.broker, cause)
        self._is_down = True
        self._has_response.set()


def _make_tls_context() -> ssl.SSLContext:
    names = [f"FAULTSIFT_MQTT_{part}_FILE" for part in ("CA", "CERT", "KEY")]
    ca_file, cert_file, key_file = (os.environ.get(name) or None for name in names)
    try:
        context = ssl.create_default_context(cafile=ca_file)
        if cert_file:
            context.load_cert_chain(cert_file, key_file)
    except OSError as error:
        variables = ", ".join(name for name in names if os.environ.get(name))
        raise InputError(f"{variables} must name readable PEM files: {error}.") from error
    return context
