"""The Alembic environment. `faultsift.fleet.connection` passes it a connection in a transaction."""

from alembic import context

from faultsift.fleet.schema import VERSION_TABLE

if hasattr(context, "config"):  # Only while Alembic runs this file, and not on a plain import.
    context.configure(
        connection=context.config.attributes["connection"], version_table=VERSION_TABLE
    )
    context.run_migrations()
