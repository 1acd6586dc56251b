"""What came with release 0.3.0."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from rocmonitor.store.types import Time

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _add_column("batches", sa.Column("label_dates_fingerprint", sa.BigInteger))
    _note_pruned_labels()
    _add_column("outbox", sa.Column("arrived", sa.JSON))
    _add_column("outbox", sa.Column("retry_at", Time))


def _add_column(table: str, column: sa.Column[Any]) -> None:
    """MySQL commits each change of a table by itself, so an upgrade that was interrupted may have made this one."""
    table = f"rocmonitor_{table}"
    if column.name not in {found["name"] for found in sa.inspect(op.get_bind()).get_columns(table)}:
        op.add_column(table, column)


def _note_pruned_labels() -> None:
    """Which pruned periods took a batch's labels was not kept, so any of its monitor's may have."""
    for name in ("first_pruned", "last_pruned"):
        _add_column("label_batches", sa.Column(name, sa.BigInteger))
    connection = op.get_bind()
    spans = sa.text("SELECT monitor, MIN(period), MAX(period) FROM rocmonitor_parts WHERE had_ids GROUP BY monitor")
    note = sa.text(
        "UPDATE rocmonitor_label_batches SET first_pruned = :first, last_pruned = :last WHERE monitor = :name"
    )
    for name, first, last in connection.execute(spans).all():
        connection.execute(note, {"name": name, "first": first, "last": last})
