"""The tables of a fleet database. Every change needs a revision in ``migrations/versions``.

A `time` column holds POSIX seconds or the user's own number, as `TimeValue` describes. All tables
share a prefix, so that they can live in a database with other content.
"""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

#: The newest revision. A database that has it opens without importing Alembic.
HEAD_REVISION = "0001"
VERSION_TABLE = "fleet_version"

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)

# SQLite generates keys only for columns of the type INTEGER, which has 64 bits there.
_Id = BigInteger().with_variant(Integer, "sqlite")
_Json = JSON(none_as_null=True)

units = Table(
    "fleet_units",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("key", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False),
    # Whether the unit's times are dates. Null until it has a time.
    Column("has_dates", Boolean),
    Column("facts", _Json, nullable=False),
    # Facts from manifests and options. A null value marks one that differed between recordings.
    Column("remembered_facts", _Json, nullable=False),
    Column("limits", _Json, nullable=False),
    # Derived from the measurements at each write, so that reading it takes constant time.
    Column("status", _Json),
)

# Derived too: the state from which the evaluation continues when a later measurement arrives.
monitors = Table(
    "fleet_monitors",
    metadata,
    Column("unit_id", ForeignKey(units.c.id), primary_key=True),
    Column("version", Integer, nullable=False),
    Column("state", Text, nullable=False),
)

measurements = Table(
    "fleet_measurements",
    metadata,
    Column("id", _Id, primary_key=True),
    # The hash of the unit, the time and the content.
    Column("key", Text, nullable=False, unique=True),
    Column("unit_id", ForeignKey(units.c.id)),
    Column("time", Double, nullable=False, index=True),
    # The time in ISO 8601, with its UTC offset if it has one. Null for a number.
    Column("date", Text),
    Column("file", Text, nullable=False),
    Column("row_number", Integer),
    # The status of the analysis. Null where there is only a verdict.
    Column("status", Text),
    Column("reason", Text, nullable=False),
    Column("rpm", Double),
    Column("velocity_rms_mm_s", Double),
    Column("iso_zone", Text),
    # For each channel's name: its state, reason, physical unit and indicators.
    Column("channels", _Json, nullable=False),
    Index(None, "unit_id", "time"),
)

findings = Table(
    "fleet_findings",
    metadata,
    Column("measurement_id", ForeignKey(measurements.c.id), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("fault", Text, nullable=False),
    Column("confidence", Text, nullable=False),
    Column("channel", Text, nullable=False),
    Column("frequency_hz", Double),
    Column("shaft_order", Double),
    Column("level_db", Double),
    Column("amplitude", Double),
    Column("amplitude_unit", Text),
    Column("description", Text, nullable=False),
)

verdicts = Table(
    "fleet_verdicts",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("measurement_id", ForeignKey(measurements.c.id), nullable=False, index=True),
    Column("model_id", Text),
    Column("status", Text, nullable=False),
    Column("label", Text),
    Column("decision", Text),
    Column("novelty", Double),
    Column("document", _Json, nullable=False),
)

corrections = Table(
    "fleet_corrections",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("measurement_id", ForeignKey(measurements.c.id), nullable=False, index=True),
    Column("label", Text, nullable=False),
    Column("note", Text, nullable=False),
    Column("recorded_at", Text, nullable=False),
)

spectra = Table(
    "fleet_spectra",
    metadata,
    Column("measurement_id", ForeignKey(measurements.c.id), primary_key=True),
    Column("channel", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("max_hz", Double, nullable=False),
    Column("physical_unit", Text),
    # Levels in dB as little-endian float16, in equal bins from 0 to `max_hz`.
    Column("levels", LargeBinary, nullable=False),
)

repairs = Table(
    "fleet_repairs",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("unit_id", ForeignKey(units.c.id), nullable=False, index=True),
    Column("time", Double, nullable=False),
    Column("date", Text),
    Column("note", Text, nullable=False),
)

alarms = Table(
    "fleet_alarms",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("unit_id", ForeignKey(units.c.id), nullable=False, index=True),
    Column("level", Text, nullable=False),
    Column("channel", Text, nullable=False),
    Column("indicator", Text, nullable=False),
    Column("basis", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("raised_time", Double, nullable=False),
    Column("raised_date", Text),
    Column("cleared_time", Double),
    Column("cleared_date", Text),
    Column("acknowledged_at", Text),
    Column("note", Text, nullable=False),
)
