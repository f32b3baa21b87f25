"""`watch --publish` and `--subscribe` against a real Mosquitto."""

import base64
import json
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import faultsift as fs
from faultsift.errors import InputError, OutputError
from faultsift.io import ReadOptions
from faultsift.streaming import mqtt_publisher
from faultsift.streaming.mqtt_payload import parse_waveform


def make_payload(recording, **fields):
    [channel] = recording.channels
    samples = base64.b64encode(channel.samples.astype("<f4").tobytes()).decode()
    return json.dumps({"samples": samples, "rate": channel.rate_hz, "rpm": 1500, **fields})


def run_once(tmp_path, *arguments, **options):
    batches = fs.watch(*arguments, out=tmp_path / "results.csv", once=True, settle=0, **options)
    return [result for results in batches for result in results]


@pytest.mark.parametrize("query", ["", "?version=3.1.1"])
def test_publish_sends_verdict_json_under_escaped_unit_topic(
    broker, tmp_path, inbox, write_wav, tone_model, make_tones, wait_until, query
):
    broker.start()
    messages = broker.collect_messages("plant/#")
    write_wav("pump #1+_a.wav", make_tones(seed=5)[0])
    options = {"publish": broker.make_url("plant/{unit}") + query, "pattern": "{unit}_*.wav"}
    [verdict] = run_once(tmp_path, tone_model, inbox, **options)
    [message] = wait_until(lambda: messages)
    assert (message.pop("topic"), len(message.pop("id"))) == ("plant/pump%20%231%2B", 32)
    assert message == json.loads(json.dumps(verdict.to_dict()))
    assert (message["label"], message["unit"]) == ("low", "pump #1+")


def test_publish_loses_nothing_across_broker_outage_and_kill(
    broker, tmp_path, inbox, write_wav, machines, start_watch, wait_until
):
    def write_files(indices):
        for index in indices:
            write_wav(f"{index}.wav", machines["outer"])
        wait_until(lambda: results.exists() and f"\n{indices[-1]}.wav," in results.read_text())

    def wait_for_messages(count):
        expected = {f"{index}.wav" for index in range(count)}
        wait_until(lambda: {message["file"] for message in messages} == expected)

    broker.start()
    messages, results = broker.collect_messages("verdicts"), tmp_path / "inbox-verdicts.csv"
    process = start_watch(inbox, "--publish", broker.make_url("verdicts"))
    write_files(range(5))
    broker.stop()
    write_files(range(5, 35))
    broker.start()
    wait_for_messages(35)
    broker.stop()
    write_files(range(35, 40))
    process.kill()
    process.wait()
    start_watch(inbox, "--publish", broker.make_url("verdicts"))
    write_files(range(40, 42))
    broker.start()
    wait_for_messages(42)
    assert len({message["id"] for message in messages}) == 42
    assert "unreachable" in (tmp_path / "watch.log").read_text()


def test_publish_repeats_id_if_results_row_was_not_written(
    broker, tmp_path, inbox, write_wav, machines, wait_until
):
    broker.start()
    messages = broker.collect_messages("verdicts")
    write_wav("a.wav", machines["outer"])
    for _ in range(2):
        run_once(tmp_path, inbox, publish=broker.make_url("verdicts"))
        (tmp_path / "results.csv").unlink()
    wait_until(lambda: len(messages) == 2)
    assert messages[0] == messages[1]


def test_publish_once_warns_and_keeps_undelivered_verdicts(
    broker, tmp_path, inbox, write_wav, machines, wait_until, caplog, monkeypatch
):
    write_wav("a.wav", machines["outer"])
    with monkeypatch.context() as patch:
        patch.setattr(mqtt_publisher, "_FLUSH_TIMEOUT_SECONDS", 0.1)
        assert len(run_once(tmp_path, inbox, publish=broker.make_url("verdicts"))) == 1
    assert "not published yet: 1" in caplog.text
    broker.start()
    messages = broker.collect_messages("verdicts")
    assert run_once(tmp_path, inbox, publish=broker.make_url("verdicts")) == []
    assert wait_until(lambda: messages)[0]["file"] == "a.wav"


def test_publish_keeps_verdict_that_access_rules_reject(
    broker, tmp_path, inbox, write_wav, machines, wait_until
):
    (tmp_path / "acl").write_text("topic readwrite allowed\n")
    broker.start("allow_anonymous true", f"acl_file {tmp_path / 'acl'}")
    messages = broker.collect_messages("allowed")
    write_wav("a.wav", machines["outer"])
    with pytest.raises(OutputError, match="Not authorized"):
        run_once(tmp_path, inbox, publish=broker.make_url("forbidden"))
    run_once(tmp_path, inbox, publish=broker.make_url("allowed"))
    assert wait_until(lambda: messages)[0]["file"] == "a.wav"


def test_publish_verifies_certificate_and_takes_password_from_environment(
    broker, tmp_path, inbox, write_wav, machines, monkeypatch, caplog
):
    for command in (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem",
        "mosquitto_passwd -b -c passwords stand secret",
    ):
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    files = {"certfile": "cert.pem", "keyfile": "key.pem", "password_file": "passwords"}
    broker.start(*(f"{key} {tmp_path / name}" for key, name in files.items()))
    write_wav("a.wav", machines["outer"])
    url = f"mqtts://stand@127.0.0.1:{broker.port}/verdicts"
    with pytest.raises(InputError, match="FAULTSIFT_MQTT_CA_FILE"):
        run_once(tmp_path, inbox, publish=url)
    monkeypatch.setenv("FAULTSIFT_MQTT_CA_FILE", str(tmp_path / "cert.pem"))
    with pytest.raises(OutputError, match="FAULTSIFT_MQTT_PASSWORD"):
        run_once(tmp_path, inbox, publish=url)
    monkeypatch.setenv("FAULTSIFT_MQTT_PASSWORD", "secret")
    assert len(run_once(tmp_path, inbox, publish=url)) == 1
    assert "not published" not in caplog.text


def test_subscribe_skips_malformed_and_repeated_messages_and_resumes_session(
    broker, tmp_path, machines, caplog
):
    broker.start()
    options = {"subscribe": broker.make_url("raw/#"), "bearing": "6205"}
    assert run_once(tmp_path, **options) == []
    outer = make_payload(machines["outer"], unit="fan", id=7, time="2024-05-01T08:00:00")
    sender = broker.connect_client()
    for payload in (b"\xff", outer, outer, make_payload(machines["healthy"], unit="pump")):
        sender.publish("raw/line1", payload, qos=1).wait_for_publish(10)
    fan, pump = run_once(tmp_path, **options)
    assert (fan.file, fan.unit, fan.time.hour) == ("raw/line1/7", "fan", 8)
    assert (fan.findings[0].fault, pump.status) == ("outer-race", "normal")
    assert run_once(tmp_path, **options) == []
    assert caplog.text.count("malformed message on 'raw/line1'") == 1


def test_subscribe_loses_nothing_across_kill(broker, tmp_path, machines, start_watch, wait_until):
    broker.start()
    run_once(tmp_path, subscribe=broker.make_url("raw"))
    messages, sender = broker.collect_messages("verdicts"), broker.connect_client()
    for index in range(40):
        sender.publish("raw", make_payload(machines["outer"], id=index), qos=1)
    arguments = ("--subscribe", broker.make_url("raw"), "--publish", broker.make_url("verdicts"))
    process = start_watch(*arguments, "--out", "results.csv")
    wait_until(lambda: messages)
    process.kill()
    process.wait()
    start_watch(*arguments, "--out", "results.csv")
    wait_until(lambda: len({message["id"] for message in messages}) == 40)
    assert {message["file"] for message in messages} == {f"raw/{index}" for index in range(40)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"publish": "mqtt://user:hunter2@127.0.0.1/a"}, "FAULTSIFT_MQTT_PASSWORD"),
        ({"publish": "http://127.0.0.1/a"}, "must have the form"),
        ({"publish": "mqtt://127.0.0.1:port/a"}, "must have the form"),
        ({"publish": "mqtt://127.0.0.1"}, "no topic"),
        ({"publish": "mqtt://127.0.0.1/a/#"}, "must not contain"),
        ({"subscribe": "mqtt://127.0.0.1/#/a"}, "whole last level"),
        ({"subscribe": "mqtt://127.0.0.1/#", "publish": "mqtt://127.0.0.1/a"}, "separate topics"),
    ],
)
def test_invalid_url_is_rejected_before_connecting(tmp_path, inbox, options, message):
    with pytest.raises(InputError, match=message) as error:
        run_once(tmp_path, inbox, **options)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        ('{"samples": [1, "2"], "rate": 1}', "valid number"),
        ('{"samples": "AAA=", "rate": 1}', "32-bit floats"),
        ('{"samples": [1], "rate": -1}', "greater than 0"),
        ('{"samples": [1], "rate": 1, "speed": 1500}', "speed"),
        ('{"samples": [1], "rate": 1, "bearing": "none such"}', "bearing"),
        ('{"samples": [1], "rate": 1, "time": "soon"}', "time"),
        ('{"samples": [1]}', "rate"),
        ('{"rate": 1}', "either"),
        pytest.param("[" * 100_000, "JSON", id="nested"),
    ],
)
def test_parse_waveform_names_the_defect(payload, message):
    with pytest.raises(InputError, match=message):
        parse_waveform("raw", payload.encode(), ReadOptions())


@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=1))
def test_parse_waveform_reads_numbers_and_base64_alike(values):
    encoded = base64.b64encode(np.array(values, "<f4").tobytes()).decode()
    payload = json.dumps({"channels": {"x": values, "y": encoded}, "rate": 8000, "rpm": 900})
    recording = parse_waveform("raw", payload.encode(), ReadOptions(rate_hz=1, rpm=1500))
    assert [channel.samples.tolist() for channel in recording.channels] == [values, values]
    assert (recording.channels[0].rate_hz, recording.rpm) == (8000, 900)
