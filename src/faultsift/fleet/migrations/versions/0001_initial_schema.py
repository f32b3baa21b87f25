"""Create the tables of the fleet database."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "fleet_units",
        sa.Column("id", _ID, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("has_dates", sa.Boolean(), nullable=True),
        sa.Column("facts", sa.JSON(), nullable=False),
        sa.Column("remembered_facts", sa.JSON(), nullable=False),
        sa.Column("limits", sa.JSON(), nullable=False),
        sa.Column("status", sa.JSON(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_fleet_units")),
        sa.UniqueConstraint("key", name=op.f("uq_fleet_units_key")),
    )
    op.create_table(
        "fleet_alarms",
        sa.Column("id", _ID, nullable=False),
        sa.Column("unit_id", _ID, nullable=False),
        sa.Column("level", sa.Text(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("indicator", sa.Text(), nullable=False),
        sa.Column("basis", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("raised_time", sa.Double(), nullable=False),
        sa.Column("raised_date", sa.Text(), nullable=True),
        sa.Column("cleared_time", sa.Double(), nullable=True),
        sa.Column("cleared_date", sa.Text(), nullable=True),
        sa.Column("acknowledged_at", sa.Text(), nullable=True),
        sa.Column("note", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["unit_id"], ["fleet_units.id"], name=op.f("fk_fleet_alarms_unit_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_fleet_alarms")),
    )
    op.create_index(op.f("ix_fleet_alarms_unit_id"), "fleet_alarms", ["unit_id"], unique=False)
    op.create_table(
        "fleet_measurements",
        sa.Column("id", _ID, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("unit_id", _ID, nullable=True),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("date", sa.Text(), nullable=True),
        sa.Column("file", sa.Text(), nullable=False),
        sa.Column("row_number", sa.Integer(), nullable=True),
        sa.Column("status", sa.Text(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("rpm", sa.Double(), nullable=True),
        sa.Column("velocity_rms_mm_s", sa.Double(), nullable=True),
        sa.Column("iso_zone", sa.Text(), nullable=True),
        sa.Column("channels", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["unit_id"], ["fleet_units.id"], name=op.f("fk_fleet_measurements_unit_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_fleet_measurements")),
        sa.UniqueConstraint("key", name=op.f("uq_fleet_measurements_key")),
    )
    op.create_index(
        op.f("ix_fleet_measurements_time"), "fleet_measurements", ["time"], unique=False
    )
    op.create_index(
        op.f("ix_fleet_measurements_unit_id"),
        "fleet_measurements",
        ["unit_id", "time"],
        unique=False,
    )
    op.create_table(
        "fleet_monitors",
        sa.Column("unit_id", _ID, nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["unit_id"], ["fleet_units.id"], name=op.f("fk_fleet_monitors_unit_id")
        ),
        sa.PrimaryKeyConstraint("unit_id", name=op.f("pk_fleet_monitors")),
    )
    op.create_table(
        "fleet_repairs",
        sa.Column("id", _ID, nullable=False),
        sa.Column("unit_id", _ID, nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("date", sa.Text(), nullable=True),
        sa.Column("note", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["unit_id"], ["fleet_units.id"], name=op.f("fk_fleet_repairs_unit_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_fleet_repairs")),
    )
    op.create_index(op.f("ix_fleet_repairs_unit_id"), "fleet_repairs", ["unit_id"], unique=False)
    op.create_table(
        "fleet_corrections",
        sa.Column("id", _ID, nullable=False),
        sa.Column("measurement_id", _ID, nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("recorded_at", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["measurement_id"],
            ["fleet_measurements.id"],
            name=op.f("fk_fleet_corrections_measurement_id"),
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_fleet_corrections")),
    )
    op.create_index(
        op.f("ix_fleet_corrections_measurement_id"),
        "fleet_corrections",
        ["measurement_id"],
        unique=False,
    )
    op.create_table(
        "fleet_findings",
        sa.Column("measurement_id", _ID, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("fault", sa.Text(), nullable=False),
        sa.Column("confidence", sa.Text(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("frequency_hz", sa.Double(), nullable=True),
        sa.Column("shaft_order", sa.Double(), nullable=True),
        sa.Column("level_db", sa.Double(), nullable=True),
        sa.Column("amplitude", sa.Double(), nullable=True),
        sa.Column("amplitude_unit", sa.Text(), nullable=True),
        sa.Column("description", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["measurement_id"],
            ["fleet_measurements.id"],
            name=op.f("fk_fleet_findings_measurement_id"),
        ),
        sa.PrimaryKeyConstraint("measurement_id", "position", name=op.f("pk_fleet_findings")),
    )
    op.create_table(
        "fleet_spectra",
        sa.Column("measurement_id", _ID, nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("max_hz", sa.Double(), nullable=False),
        sa.Column("physical_unit", sa.Text(), nullable=True),
        sa.Column("levels", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["measurement_id"],
            ["fleet_measurements.id"],
            name=op.f("fk_fleet_spectra_measurement_id"),
        ),
        sa.PrimaryKeyConstraint("measurement_id", "channel", "kind", name=op.f("pk_fleet_spectra")),
    )
    op.create_table(
        "fleet_verdicts",
        sa.Column("id", _ID, nullable=False),
        sa.Column("measurement_id", _ID, nullable=False),
        sa.Column("model_id", sa.Text(), nullable=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=True),
        sa.Column("decision", sa.Text(), nullable=True),
        sa.Column("novelty", sa.Double(), nullable=True),
        sa.Column("document", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["measurement_id"],
            ["fleet_measurements.id"],
            name=op.f("fk_fleet_verdicts_measurement_id"),
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_fleet_verdicts")),
    )
    op.create_index(
        op.f("ix_fleet_verdicts_measurement_id"), "fleet_verdicts", ["measurement_id"], unique=False
    )
