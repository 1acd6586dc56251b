"""Each monitor's settings, and what else came after the first release."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_column("monitors", sa.Column("stored_settings", sa.JSON))


def _add_column(table: str, column: sa.Column[object]) -> None:
    """MySQL commits each change of a table by itself, so an upgrade that was interrupted may have made this one."""
    table = f"rocmonitor_{table}"
    if column.name not in {found["name"] for found in sa.inspect(op.get_bind()).get_columns(table)}:
        op.add_column(table, column)
