"""Alembic revisions of the fleet database."""
