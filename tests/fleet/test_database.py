"""`FleetDatabase` on SQLite and on PostgreSQL."""

import json
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from faultsift import Verdict
from faultsift.errors import InputError, ReadError
from faultsift.fleet import FleetDatabase, Measurement, schema
from faultsift.fleet.connection import Connector

RISING = [1.0] * 10 + [4.0] * 4
VERDICT = {"model_id": "a", "status": "ok", "label": "worn", "decision": "fail", "novelty": 0.5}


def list_outcomes(outcomes):
    return [outcome.outcome for outcome in outcomes]


def describe_unit(fleet, unit):
    """Return the status and the alarms of `unit` without its name and their ids."""
    alarms = [replace(alarm, id=0, unit="") for alarm in fleet.get_alarms(unit)]
    return replace(fleet.get_status(unit)[0], unit=""), sorted(alarms, key=repr)


def test_migrations_create_the_declared_schema(location):
    connector = Connector(location, create=True)
    with connector.read() as connection:
        context = MigrationContext.configure(
            connection, opts={"version_table": schema.VERSION_TABLE}
        )
        assert context.get_current_revision() == schema.HEAD_REVISION
        assert compare_metadata(context, schema.metadata) == []
    connector.close()


def test_database_of_a_newer_release_is_refused(location):
    connector = Connector(location, create=True)
    with connector.write() as connection:
        connection.execute(sa.text(f"UPDATE {schema.VERSION_TABLE} SET version_num = '9999'"))
    connector.close()
    with pytest.raises(ReadError, match="newer release"):
        FleetDatabase(location)


def test_reading_creates_nothing(location):
    for _ in range(2):
        with pytest.raises(ReadError, match="fleet add"):
            FleetDatabase(location, create=False)


def test_duplicates_are_added_once(fleet, make_measurement):
    first = make_measurement(1)
    copy = replace(first, file="copy.wav", unit=" PUMP ")
    others = [replace(first, content_id="other"), make_measurement(2), replace(first, unit="fan")]
    assert list_outcomes(fleet.add([first, copy, *others])) == [
        "added",
        "duplicate",
        *["added"] * 3,
    ]
    assert set(list_outcomes(fleet.add([first, *others]))) == {"duplicate"}
    assert {item.unit: item.measurement_count for item in fleet.get_status()} == {
        "pump": 3,
        "fan": 1,
    }


def test_measurement_needs_a_time_of_its_units_kind(fleet, make_measurement):
    times = [None, 1, "2026-01-01", 2]
    outcomes = fleet.add(map(make_measurement, times))
    assert list_outcomes(outcomes) == ["refused", "added", "refused", "added"]
    assert "--time" in outcomes[0].reason
    assert "are numbers" in outcomes[2].reason
    assert fleet.count_measurements() == 2


def test_dates_keep_their_offset_and_sort_by_instant(fleet, make_measurement):
    texts = ["2026-03-01T12:00:00+05:00", "2026-03-01T08:00:00.250000+00:00"]
    fleet.add(map(make_measurement, reversed(texts)))
    assert [entry.to_dict()["time"] for entry in fleet.get_history("pump")] == texts


def test_usable_analysis_replaces_a_refused_one(fleet, make_measurement):
    assert list_outcomes(fleet.add([make_measurement(1, None, state="unusable")])) == ["refused"]
    assert fleet.get_status()[0].state == "warning"
    assert list_outcomes(fleet.add([make_measurement(1)])) == ["added"]
    fleet.add([make_measurement(1, None, state="unusable"), make_measurement(1, 7.0)])
    assert [entry.indicators["x"]["rms"] for entry in fleet.get_history("pump")] == [1.0]
    assert fleet.get_status()[0].state == "normal"
    fleet.add([make_measurement(1, 7.0)], replace=True)
    assert [entry.indicators["x"]["rms"] for entry in fleet.get_history("pump")] == [7.0]


def test_result_does_not_depend_on_the_order_or_the_batches(fleet, make_measurement):
    rng = np.random.default_rng(0)
    levels = np.repeat([1, 3, 1, 2.3, 6], [8, 4, 6, 4, 3]) * rng.lognormal(0, 0.03, 25)
    history = [
        make_measurement(time, level, finding={"level_db": 25.0} if 9 < time < 14 else None)
        for time, level in enumerate(levels.tolist())
    ]
    fleet.add(replace(item, unit="batch") for item in history)
    for index, shuffled_index in enumerate(rng.permutation(25)):
        fleet.add([replace(history[index], unit="appended")])
        fleet.add([replace(history[shuffled_index], unit="shuffled")])
    expected = describe_unit(fleet, "batch")
    assert expected[0].state == "alarm"
    assert {alarm.cleared is None for alarm in expected[1]} == {True, False}
    assert describe_unit(fleet, "appended") == expected
    assert describe_unit(fleet, "shuffled") == expected


def test_units_rank_by_state_then_severity(fleet, make_series):
    for unit, level in (("a", 1), ("b", 2.2), ("c", 4), ("d", 9), ("e", 1.5)):
        fleet.add(make_series([1] * 10 + [level] * 4, unit=unit))
    assert [(item.unit, item.state) for item in fleet.get_status()] == [
        *(("d", "alarm"), ("c", "alarm"), ("b", "warning"), ("e", "normal"), ("a", "normal"))
    ]


def test_transmitted_fault_ranks_after_its_source(fleet, make_series):
    for unit, amplitude, level_db in (("near", 4.0, 21.0), ("far", 1.0, 26.0)):
        finding = {"amplitude": amplitude, "level_db": level_db}
        fleet.add(make_series([1] * 3, unit=unit, finding=finding, file="shaft.wav"))
    source, other = fleet.get_status()
    assert (source.unit, other.state) == ("near", "alarm")
    assert "transmitted from near, where the same frequency is 4.0 times" in other.reason
    assert "transmitted" not in source.reason


def test_acknowledgement_lasts_until_an_escalation(fleet, make_series):
    fleet.add(make_series([1] * 10 + [2.2] * 4))
    (warning,) = fleet.acknowledge_alarms("pump", note="seen")
    assert fleet.acknowledge_alarms("pump") == []
    fleet.add(make_series([1.0], start=-1))  # Evaluates the history again.
    assert fleet.get_alarms() == [warning]
    assert (fleet.get_status()[0].state, fleet.get_status()[0].acknowledged) == ("warning", True)
    fleet.add(make_series([4] * 3, start=14))
    assert (fleet.get_status()[0].state, fleet.get_status()[0].acknowledged) == ("alarm", False)
    with pytest.raises(InputError, match="no alarm 99"):
        fleet.acknowledge_alarms("pump", 99)


def test_repair_starts_a_new_baseline(fleet, make_series):
    fleet.add(make_series(RISING))
    assert fleet.record_repair("pump", note="new bearing").time == 13
    assert fleet.get_status()[0].reason == "Repaired at 13, and not measured since."
    assert {alarm.cleared for alarm in fleet.get_alarms()} == {13}
    fleet.add(make_series([0.2] * 6 + [1.2] * 3, start=14))
    states = [entry.state for entry in fleet.get_history("pump")]
    assert states[13:] == ["alarm", *["normal"] * 6, "warning", "alarm", "alarm"]
    assert len(fleet.get_observations("pump")) == 9


def test_repair_can_be_recorded_late_or_ahead(fleet, make_series):
    fleet.add(make_series(RISING))
    fleet.record_repair("pump", 9.5)
    assert (fleet.get_status()[0].state, fleet.get_alarms()) == ("normal", [])
    fleet.add(make_series(RISING, unit="fan"))
    fleet.record_repair("fan", 100)
    fleet.add(make_series([4.0], start=14, unit="fan"))
    assert fleet.get_status("fan")[0].reason == "Repaired at 100, and not measured since."
    fleet.add(make_series([4.0], start=101, unit="fan"))
    assert fleet.get_status("fan")[0].state == "normal"
    assert [alarm.cleared for alarm in fleet.get_alarms("fan")] == [100, 100]
    assert fleet.record_repair("fan", remove=True).time == 100
    assert fleet.get_status("fan")[0].state == "alarm"


def test_limits_apply_to_the_history_and_give_a_time(fleet, make_series):
    fleet.add(make_series(np.linspace(1, 1.5, 51).tolist()))
    assert fleet.get_status()[0].time_to_limit is None
    fleet.set_limit("pump", "rms", alarm=1.7)
    assert fleet.get_status()[0].time_to_limit["expected"] == pytest.approx(20, rel=0.1)
    fleet.set_limit("pump", "rms", alarm=1.205)
    assert [alarm.raised for alarm in fleet.get_alarms()] == [23]
    assert fleet.get_trends("pump")[0].alarm[-1] == 1.205
    fleet.acknowledge_alarms("pump", note="seen")
    assert fleet.set_limit("pump", "rms").limits == []
    assert fleet.get_status()[0].state == "normal"
    assert [(alarm.note, alarm.cleared) for alarm in fleet.get_alarms()] == [("seen", 23)]


def test_verdicts_are_stored_once_for_each_model(fleet, make_measurement):
    for model_id in "aab":
        fleet.add([make_measurement(1, verdict=VERDICT | {"model_id": model_id})])
    (entry,) = fleet.get_history("pump")
    assert [verdict["model_id"] for verdict in entry.verdicts] == ["a", "b"]


def test_correction_overrules_a_verdict(fleet, make_series):
    outcomes = fleet.add(make_series([1] * 3, verdict=VERDICT))
    fleet.record_correction(outcomes[0].measurement_id, "Worn")
    assert fleet.get_status()[0].state == "alarm"
    assert fleet.record_correction(outcomes[2].measurement_id, "healthy").correction == "healthy"
    assert fleet.get_status()[0].state == "normal"
    assert [entry.time for entry in fleet.search_measurements(corrected=True)] == [2, 0]


def test_row_verdicts_without_a_unit_are_searchable(fleet):
    verdicts = [Verdict("log.csv", "ok", "worn", {"worn": 1.0}, "Why.", row) for row in (1, 2)]
    time = datetime(2026, 1, 2)
    rows = [Measurement.from_results(verdict=verdict, time=time) for verdict in verdicts]
    assert list_outcomes(fleet.add(rows * 2)) == ["added"] * 2 + ["duplicate"] * 2
    assert fleet.get_status() == []
    assert [entry.row for entry in fleet.search_measurements(start=time, end=time)] == [2, 1]
    assert fleet.count_measurements(start="2026-01-03") == fleet.count_measurements(start=0) == 0


def test_search_pages_by_unit_and_time(fleet, make_series):
    fleet.add(make_series([1] * 9) + make_series([1] * 9, unit="fan"))
    entries = fleet.search_measurements("pump", start=2, end=7, limit=3, offset=1)
    assert [(entry.unit, entry.time) for entry in entries] == [
        ("pump", 6),
        ("pump", 5),
        ("pump", 4),
    ]
    assert fleet.count_measurements("pump", 2, 7) == 6


def test_removal_updates_the_unit(fleet, make_series):
    ids = [outcome.measurement_id for outcome in fleet.add(make_series(RISING, verdict=None))]
    assert fleet.remove_measurements(ids[10:]) == 4
    assert (fleet.get_status()[0].state, fleet.get_status()[0].measurement_count) == ("normal", 10)
    with pytest.raises(InputError, match="no measurement"):
        fleet.remove_measurements([ids[0], 2**40])
    fleet.remove_measurements(ids[:10])
    assert fleet.get_units() == []


def test_users_text_stays_text(fleet, make_measurement):
    name = "Pömp'); DROP TABLE fleet_units; -- 100%"
    fleet.add([make_measurement(1, unit=name)])
    assert fleet.set_facts(name, description="a\0b\udcff").facts == {"description": "a?b?"}
    assert [status.unit for status in fleet.get_status()] == [name]


def test_waterfall_shows_the_growing_defect(fleet, degrading_recordings):
    recordings = [item for item in degrading_recordings if item.unit == "pump-1"][::4]
    fleet.add(map(fleet.measure, recordings))
    waterfall = fleet.get_waterfall("pump-1", kind="envelope", max_count=3)
    assert (waterfall.times[0], waterfall.times[-1]) == (recordings[0].time, recordings[-1].time)
    defect_bin = np.abs(waterfall.frequencies_hz - 3.585 * 1480 / 60) < 3
    first, _, last = waterfall.levels_db[:, defect_bin].max(axis=1)
    assert last > first + 6
    spectrum = fleet.get_waterfall("pump-1")
    peak_hz = spectrum.frequencies_hz[spectrum.levels_db[0].argmax()]
    assert peak_hz == pytest.approx(1480 / 60, abs=1.5)
    assert spectrum.levels_db[0].max() == pytest.approx(20 * np.log10(0.8), abs=2)
    assert fleet.get_waterfall("pump-1", channel="absent") is None
    records = [waterfall, *fleet.get_trends("pump-1"), *fleet.get_history("pump-1")]
    json.dumps([record.to_dict() for record in records], allow_nan=False)
