"""Alembic's scripts for the state database."""
