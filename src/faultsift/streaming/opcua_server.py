"""`OpcUaServer`: a read-only server with the last result of each unit, for a PLC or SCADA."""

import asyncio
import threading
from collections.abc import Coroutine
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from faultsift.errors import InputError, OutputError
from faultsift.extras import import_extra
from faultsift.streaming.batch import ResultBatch
from faultsift.streaming.opcua_values import VARIABLES, convert_result
from faultsift.streaming.state_store import StateStore

NAMESPACE_URI = "urn:faultsift:results"
#: A test stand has a new unit for each part, so only the most recent ones are kept.
MAX_UNITS = 1000
_DEFAULT_HOST, _DEFAULT_PORT = "127.0.0.1", 4840
_LATEST, _UNITS = "Latest", "Units"
_SCOPE = "opcua"


def parse_endpoint(address: object) -> str:
    """Return the URL for ``PORT``, ``HOST:PORT`` or ``opc.tcp://HOST:PORT``.

    >>> parse_endpoint(4841)
    'opc.tcp://127.0.0.1:4841'
    """
    text = str(address).strip().removeprefix("opc.tcp://")
    try:
        parts = urlsplit(f"//:{text}" if text.isdecimal() else f"//{text}")
        host, port = parts.hostname or _DEFAULT_HOST, parts.port or _DEFAULT_PORT
        if not text or "://" in text:
            raise ValueError(text)
    except ValueError:
        raise InputError(
            f"opcua must be a port such as 4840, or HOST:PORT; got {text!r}."
        ) from None
    return f"opc.tcp://{f'[{host}]' if ':' in host else host}:{port}{parts.path}"


class OpcUaServer:
    """Serves from a background thread. Values and counters survive a restart through `store`."""

    def __init__(self, endpoint: str, store: StateStore) -> None:
        self._asyncua = import_extra("asyncua", extra="opcua", purpose="The OPC UA server")
        self._endpoint, self._store = endpoint, store
        #: The values of each object by its node id, least recently updated first.
        self._objects: dict[str, dict[str, Any]] = store.read_values(_SCOPE)
        self._objects.setdefault(_LATEST, {name: value for name, (_, value) in VARIABLES.items()})
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=self._loop.run_forever, name="faultsift-opcua", daemon=True
        )
        self._is_listening = False

    def start(self) -> None:
        self._thread.start()
        try:
            self._run_coroutine(self._start_server())
        except OSError as error:
            raise OutputError(
                f"The OPC UA server cannot listen at {self._endpoint}: {error.strerror or error}. "
                "Give another port, or an address of this computer."
            ) from error

    def close(self) -> None:
        if self._is_listening:
            self._run_coroutine(self._server.stop())
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
        self._loop.close()

    def update_values(self, batch: ResultBatch) -> None:
        """Show the last result of each unit in `batch`, and count them all. This is a sink."""
        updates: dict[str, Any] = {}
        for result, document in zip(batch.results, batch.documents, strict=True):
            values = convert_result(result, document)
            for key in (_get_unit_key(values["Unit"]), _LATEST) if result.unit else (_LATEST,):
                previous = updates.get(key) or self._objects.get(key, {})
                updates[key] = values | {"Counter": (previous.get("Counter", 0) + 1) % 2**32}
        if updates[_LATEST]["Id"] == self._objects[_LATEST]["Id"]:
            return  # The batch was counted before a kill.
        objects = {key: values for key, values in self._objects.items() if key not in updates}
        objects |= updates
        evicted = dict.fromkeys([key for key in objects if key != _LATEST][:-MAX_UNITS])
        self._store.write_values(_SCOPE, updates | evicted)
        self._run_coroutine(self._apply_updates(updates | evicted))
        self._objects = {key: values for key, values in objects.items() if key not in evicted}

    def _run_coroutine(self, coroutine: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start_server(self) -> None:
        ua = self._asyncua.ua
        self._server = server = self._asyncua.Server()
        await server.init()
        server.set_endpoint(self._endpoint)
        server.set_server_name("faultsift")
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        server.set_identity_tokens([ua.AnonymousIdentityToken])
        server.allow_remote_admin(False)  # Otherwise the user name "admin" may write any node.
        self._namespace = await server.register_namespace(NAMESPACE_URI)
        await server.nodes.objects.add_folder_with_id(*self._make_names(_UNITS, _UNITS))
        for key, values in self._objects.items():
            await self._add_object(key, values)
        await server.start()
        self._is_listening = True

    async def _apply_updates(self, updates: dict[str, Any]) -> None:
        ua, now = self._asyncua.ua, datetime.now(UTC)
        for key, values in updates.items():
            if key not in self._objects:
                if values is not None:
                    await self._add_object(key, values)
            elif values is None:
                await self._server.delete_nodes([self._get_node(key)], recursive=True)
            else:
                for name in VARIABLES:
                    value = ua.DataValue(self._make_variant(name, values), SourceTimestamp=now)
                    node_id = self._get_node(_get_variable_key(key, name)).nodeid
                    await self._server.write_attribute_value(node_id, value)

    async def _add_object(self, key: str, values: dict[str, Any]) -> None:
        parent = self._server.nodes.objects if key == _LATEST else self._get_node(_UNITS)
        node = await parent.add_object_with_id(
            *self._make_names(key, _LATEST if key == _LATEST else values["Unit"])
        )
        for name in VARIABLES:
            names = self._make_names(_get_variable_key(key, name), name)
            await node.add_variable_with_id(*names, self._make_variant(name, values))

    def _make_variant(self, name: str, values: dict[str, Any]) -> Any:
        ua = self._asyncua.ua
        return ua.Variant(values[name], ua.VariantType[VARIABLES[name][0]])

    def _make_names(self, key: str, browse_name: str) -> tuple[Any, Any]:
        return self._get_node(key).nodeid, self._asyncua.ua.QualifiedName(
            browse_name, self._namespace
        )

    def _get_node(self, key: str) -> Any:
        return self._server.get_node(self._asyncua.ua.NodeId(key, self._namespace))


def _get_unit_key(unit: str) -> str:
    """Escape ``/``, so that no unit's node id equals that of another unit's variable."""
    return f"{_UNITS}/{unit.replace('%', '%25').replace('/', '%2F')}"


def _get_variable_key(object_key: str, name: str) -> str:
    return f"{object_key}/{name}"
