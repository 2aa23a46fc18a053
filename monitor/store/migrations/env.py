"""Runs the migrations on the connection, and inside the transaction, that `store.database` hands over."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="catmon_version")
context.run_migrations()
