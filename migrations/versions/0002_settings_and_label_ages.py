"""Each monitor's settings, and what else came after the first release."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from rocmonitor.store.types import Blob, Name, Serial, Time

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_column("outbox", sa.Column("set_aside_at", Time))
    _add_column("monitors", sa.Column("channels", sa.JSON))
    _copy_channels()
    _add_column("monitors", sa.Column("stored_settings", sa.JSON))
    _add_column("parts", sa.Column("also_in", sa.JSON))
    for table, names in {
        "batches": ["scores_fingerprint"],
        "parts": ["scores_fingerprint"],
        "stale_periods": ["last_chunk"],
        "label_batches": ["label_count", "positives", "negatives", "input_count"],
        "labels": ["latest_outcome"],
    }.items():
        for name in names:
            _add_column(table, sa.Column(name, sa.BigInteger))
    _add_column("batches", sa.Column("flush_names", Blob))
    for name in ("is_live", "has_changes", "is_biased", "is_decided"):
        _add_column("rollups", sa.Column(name, sa.Boolean))
    _add_column("rollups", sa.Column("ages", Blob))
    _add_column("monitors", sa.Column("label_habits", sa.JSON))
    for name in (
        "flag_rate",
        "positive_rate",
        "mean_score",
        "projected_auc",
        "projected_auc_low",
        "projected_auc_high",
    ):
        _add_column("history", sa.Column(name, sa.Double))
    _add_index("batches", "monitor", "last_time")
    _add_index("parts", "monitor", "period", "scores_fingerprint")
    _add_features()
    _join_unmatched_labels_again()
    # The rules now keep more of each period and reference, so the first pass works both out again.
    op.execute(sa.table("rocmonitor_rollups", sa.column("stale", sa.Boolean)).update().values(stale=True))


def _add_features() -> None:
    op.create_table(
        "rocmonitor_features",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("monitor", Name(100), nullable=False),
        sa.Column("batch_id", sa.BigInteger),
        sa.Column("period", sa.BigInteger, nullable=False),
        sa.Column("is_reference", sa.Boolean, nullable=False),
        sa.Column("is_total", sa.Boolean, nullable=False),
        sa.Column("packed", Blob, nullable=False),
        sqlite_autoincrement=True,
        if_not_exists=True,
    )
    _add_index("features", "batch_id")
    _add_index("features", "monitor", "is_total", "period")


def _copy_channels() -> None:
    """The first release kept them in `alert_memory`."""
    columns = sa.column("monitor", sa.String), sa.column("alert_memory", sa.JSON), sa.column("channels", sa.JSON)
    monitors, connection = sa.table("rocmonitor_monitors", *columns), op.get_bind()
    for row in connection.execute(sa.select(monitors)).all():
        if channels := row.alert_memory.get("channels"):
            connection.execute(sa.update(monitors).where(monitors.c.monitor == row.monitor).values(channels=channels))


def _add_column(table: str, column: sa.Column[Any]) -> None:
    """MySQL commits each change of a table by itself, so an upgrade that was interrupted may have made this one."""
    table = f"rocmonitor_{table}"
    if column.name not in {found["name"] for found in sa.inspect(op.get_bind()).get_columns(table)}:
        op.add_column(table, column)


def _add_index(table: str, *columns: str) -> None:
    table = f"rocmonitor_{table}"
    name = f"{table}_by_{columns[-1]}"
    if name not in {found["name"] for found in sa.inspect(op.get_bind()).get_indexes(table)}:
        op.create_index(name, table, list(columns))


def _join_unmatched_labels_again() -> None:
    """Labels that match nothing used to wait in a period. The next pass moves them on, or joins them."""
    op.execute(
        "INSERT INTO rocmonitor_stale_periods (monitor, period, is_reference, lost_ids) "
        "SELECT monitor, period, is_reference, is_reference FROM rocmonitor_rollups "
        "WHERE unmatched_labels + ambiguous_labels > 0"
    )
