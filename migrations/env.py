"""Alembic's entry point. The store hands over a connection on which it already holds the migration lock."""

from alembic import context

from rocmonitor.store.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
with context.begin_transaction():
    context.run_migrations()
