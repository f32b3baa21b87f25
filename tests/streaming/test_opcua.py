"""`watch --opcua` against a real OPC UA client."""

import socket
from contextlib import closing

import psutil
import pytest
from asyncua import ua
from asyncua.sync import Client

import faultsift as fs
from faultsift.errors import InputError, OutputError
from faultsift.streaming import opcua_server


@pytest.fixture
def start_server(tmp_path, inbox, free_port):
    def start_watch(model=None, **options):
        options |= {"out": tmp_path / "results.csv", "settle": 0, "patience": 0}
        return closing(fs.watch(model, inbox, opcua=free_port, pattern="{unit}_*", **options))

    return start_watch


def read_object(port, key):
    with Client(f"opc.tcp://127.0.0.1:{port}") as client:
        variables = client.get_node(ua.NodeId(key, 2)).get_children()
        return {node.read_browse_name().Name: node.read_value() for node in variables}


def test_server_shows_last_result_of_each_unit_across_restart(
    start_server, free_port, write_wav, machines, monkeypatch
):
    write_wav("fan;1_a.wav", machines["healthy"])
    with start_server(rpm=1500, bearing="6205") as batches:
        next(batches)
        values = read_object(free_port, "Units/fan;1")
        assert (values["Label"], values["Severity"], values["Counter"]) == ("normal", 0, 1)
        write_wav("pump_a.wav", machines["healthy"])
        next(batches)
    monkeypatch.setattr(opcua_server, "MAX_UNITS", 2)
    with start_server(rpm=1500, bearing="6205") as batches:
        for name in ("fan;1_b.wav", "mill_a.wav"):
            write_wav(name, machines["outer"])
            next(batches)
        values = read_object(free_port, "Units/fan;1")
        assert (values["Label"], values["Severity"], values["Counter"]) == ("outer-race", 2, 2)
        latest = read_object(free_port, "Latest")
        assert (latest["Unit"], latest["Counter"]) == ("mill", 4)
        assert read_object(free_port, "Units/pump") == {}


def test_server_is_read_only_on_loopback_and_replaces_pass_after_unreadable_file(
    start_server, free_port, inbox, write_wav, tone_files, quick_recipe, make_tones
):
    write_wav("pump_a.wav", make_tones(seed=5)[0])
    with start_server(fs.train(tone_files, quick_recipe, healthy="low")) as batches:
        next(batches)
        with Client(f"opc.tcp://127.0.0.1:{free_port}") as client:
            node = client.get_node_from_string("ns=2;s=Units/pump/Decision")
            with pytest.raises(ua.UaStatusCodeError):
                node.write_value("fail")
            with pytest.raises(ua.UaStatusCodeError):
                client.nodes.objects.add_object(2, "Other")
            assert node.read_value() == "pass"
        administrator = Client(f"opc.tcp://admin:admin@127.0.0.1:{free_port}")
        with pytest.raises(ua.UaError), administrator:
            administrator.get_node_from_string("ns=2;s=Units/pump/Decision").write_value("fail")
        connections = psutil.Process().net_connections()
        assert {item.laddr.ip for item in connections if item.laddr.port == free_port} == {
            "127.0.0.1"
        }
        (inbox / "pump_b.wav").write_bytes(b"junk")
        next(batches)
        values = read_object(free_port, "Units/pump")
        assert (values["DecisionCode"], values["Label"], values["Severity"]) == (3, "refused", -1)


def test_server_rejects_busy_port_and_invalid_address(start_server, free_port, inbox):
    with (
        socket.create_server(("127.0.0.1", free_port)),
        pytest.raises(OutputError, match="another port"),
        start_server() as batches,
    ):
        next(batches)
    with pytest.raises(InputError, match="such as 4840"):
        next(fs.watch(inbox, opcua="127.0.0.1:port"))
