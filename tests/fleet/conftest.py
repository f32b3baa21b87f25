import os
import uuid
from dataclasses import replace

import pytest
import sqlalchemy as sa

import faultsift
from faultsift.datasets import save_recordings, simulate_degrading_fleet
from faultsift.fleet import FleetDatabase, Measurement
from faultsift.fleet.connection import parse_location
from faultsift.fleet.times import TimeValue


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    """An empty database of each kind. PostgreSQL gets a schema of its own."""
    if request.param == "sqlite":
        yield str(tmp_path / "fleet.db")
        return
    if not (url := os.environ.get("FAULTSIFT_TEST_POSTGRES")):
        pytest.skip("FAULTSIFT_TEST_POSTGRES names no server; .ci/postgres starts one")
    schema_name = f"test_{uuid.uuid4().hex}"
    engine = sa.create_engine(parse_location(url), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.execute(sa.schema.CreateSchema(schema_name))
        query = {"options": f"-csearch_path={schema_name}"}
        yield sa.make_url(url).update_query_dict(query).render_as_string(hide_password=False)
        connection.execute(sa.schema.DropSchema(schema_name, cascade=True))
    engine.dispose()


@pytest.fixture
def fleet(location):
    with FleetDatabase(location) as database:
        yield database


@pytest.fixture(scope="session")
def make_measurement():
    """Make the measurement of one channel at hour `time`, without a signal."""

    def make(time, rms=1.0, *, unit="pump", state="running", finding=None, indicators=(), **fields):
        physical_unit = fields.pop("physical_unit", "g")
        channel = {
            "state": state,
            "reason": None if state == "running" else f"it is {state}",
            "physical_unit": physical_unit,
            "indicators": {} if rms is None else {"rms": rms, **dict(indicators)},
        }
        findings = ()
        if finding:
            defaults = {"fault": "outer-race", "confidence": "confirmed", "level_db": 12.0}
            defaults |= {"channel": "x", "frequency_hz": 90.0, "shaft_order": 3.6}
            defaults |= {"amplitude": 1.0, "amplitude_unit": physical_unit}
            findings = (defaults | finding | {"description": "impacts at 90 Hz"},)
        measurement = Measurement(
            file=f"{unit}-{time}.wav",
            unit=unit,
            time=None if time is None else TimeValue.parse(time),
            content_id="content",
            status="normal" if state == "running" else "refused",
            reason="" if state == "running" else f"The channel is {state}.",
            rpm=1500.0,
            channels={"x": channel},
            findings=findings,
        )
        return replace(measurement, **fields)

    return make


@pytest.fixture(scope="session")
def make_series(make_measurement):
    """Make consecutive measurements with the RMS `levels`."""

    def make(levels, start=0, **options):
        return [make_measurement(time, rms, **options) for time, rms in enumerate(levels, start)]

    return make


@pytest.fixture(scope="session")
def degrading_recordings():
    return simulate_degrading_fleet()


@pytest.fixture(scope="session")
def degrading_manifest(degrading_recordings, tmp_path_factory):
    path = tmp_path_factory.mktemp("fleet") / "simulated-fleet.csv"
    return save_recordings(degrading_recordings, path)


@pytest.fixture(scope="session")
def degrading_database(degrading_manifest):
    """The path of the simulated fleet's database. Tests leave it unchanged."""
    path = degrading_manifest.with_suffix(".db")
    faultsift.add_to_fleet(path, degrading_manifest)
    return path
