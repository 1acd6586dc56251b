"""The first tables.

Each step may run twice: MariaDB commits DDL at once, so a process can die half way through.
"""

import sqlalchemy as sa
from alembic import op

from rocmonitor.store.types import Blob, LongText, Name, Serial, Time

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "rocmonitor_monitors",
        sa.Column("monitor", Name(100), primary_key=True),
        sa.Column("meaning", sa.JSON, nullable=False),
        sa.Column("eras", sa.JSON, nullable=False),
        sa.Column("alert_memory", sa.JSON, nullable=False),
        sa.Column("source_memory", sa.JSON, nullable=False),
        sa.Column("has_untimed_labels", sa.Boolean, nullable=False),
        sa.Column("reference_changed", sa.Boolean, nullable=False),
        sa.Column("settings", Name(64)),
        sa.Column("lease_holder", Name(64)),
        sa.Column("judge_from", sa.BigInteger),
        sa.Column("lease_until", Time),
        sa.Column("evaluated_at", Time),
        if_not_exists=True,
    )
    op.create_table(
        "rocmonitor_batches",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("monitor", Name(100), nullable=False),
        sa.Column("name", Name(500), nullable=False),
        sa.Column("is_reference", sa.Boolean, nullable=False),
        sa.Column("fingerprint", sa.BigInteger, nullable=False),
        sa.Column("row_count", sa.BigInteger, nullable=False),
        sa.Column("positives", sa.BigInteger, nullable=False),
        sa.Column("negatives", sa.BigInteger, nullable=False),
        sa.Column("unlabelled", sa.BigInteger, nullable=False),
        sa.Column("unscored", sa.BigInteger, nullable=False),
        sa.Column("first_time", Time, nullable=False),
        sa.Column("last_time", Time, nullable=False),
        sa.Column("received_at", Time, nullable=False),
        sa.Column("given_time", Time),
        sqlite_autoincrement=True,
        if_not_exists=True,
    )
    _index("rocmonitor_batches", "monitor", "fingerprint")
    _index("rocmonitor_batches", "monitor", "name")
    op.create_table(
        "rocmonitor_segments",
        sa.Column("monitor", Name(100), primary_key=True),
        sa.Column("segment", Name(255), primary_key=True),
        if_not_exists=True,
    )
    op.create_table(
        "rocmonitor_parts",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("monitor", Name(100), nullable=False),
        sa.Column("batch_id", sa.BigInteger, nullable=False),
        sa.Column("period", sa.BigInteger, nullable=False),
        sa.Column("segment", Name(255), nullable=False),
        sa.Column("is_reference", sa.Boolean, nullable=False),
        sa.Column("folded", sa.Boolean, nullable=False),
        sa.Column("had_ids", sa.Boolean, nullable=False),
        sa.Column("fingerprint", sa.BigInteger),
        sa.Column("counters", Blob, nullable=False),
        sqlite_autoincrement=True,
        if_not_exists=True,
    )
    _index("rocmonitor_parts", "batch_id")
    _index("rocmonitor_parts", "monitor", "period", "fingerprint")
    _index("rocmonitor_parts", "monitor", "folded", "period")
    op.create_table(
        "rocmonitor_kept_rows",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("monitor", Name(100), nullable=False),
        sa.Column("batch_id", sa.BigInteger, nullable=False),
        sa.Column("period", sa.BigInteger, nullable=False),
        sa.Column("row_count", sa.BigInteger, nullable=False),
        sa.Column("is_indexed", sa.Boolean, nullable=False),
        sa.Column("packed", Blob, nullable=False),
        sqlite_autoincrement=True,
        if_not_exists=True,
    )
    _index("rocmonitor_kept_rows", "batch_id")
    _index("rocmonitor_kept_rows", "monitor", "is_indexed")
    _index("rocmonitor_kept_rows", "monitor", "period")
    op.create_table(
        "rocmonitor_stale_periods",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("monitor", Name(100), nullable=False),
        sa.Column("period", sa.BigInteger, nullable=False),
        sa.Column("is_reference", sa.Boolean, nullable=False),
        sa.Column("lost_ids", sa.Boolean, nullable=False),
        sqlite_autoincrement=True,
        if_not_exists=True,
    )
    _index("rocmonitor_stale_periods", "monitor", "period")
    op.create_table(
        "rocmonitor_id_runs",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("monitor", Name(100), nullable=False),
        sa.Column("entry_count", sa.BigInteger, nullable=False),
        sa.Column("bucket_bits", sa.BigInteger, nullable=False),
        sqlite_autoincrement=True,
        if_not_exists=True,
    )
    _index("rocmonitor_id_runs", "monitor")
    op.create_table(
        "rocmonitor_id_buckets",
        sa.Column("run_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("bucket", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("entries", Blob, nullable=False),
        if_not_exists=True,
    )
    op.create_table(
        "rocmonitor_label_batches",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("monitor", Name(100), nullable=False),
        sa.Column("name", Name(500), nullable=False),
        sa.Column("fingerprint", sa.BigInteger, nullable=False),
        sa.Column("received_at", Time, nullable=False),
        sqlite_autoincrement=True,
        if_not_exists=True,
    )
    _index("rocmonitor_label_batches", "monitor", "fingerprint")
    _index("rocmonitor_label_batches", "monitor", "name")
    op.create_table(
        "rocmonitor_labels",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("monitor", Name(100), nullable=False),
        sa.Column("place", Name(64), nullable=False),
        sa.Column("period", sa.BigInteger),
        sa.Column("label_count", sa.BigInteger, nullable=False),
        sa.Column("packed", Blob, nullable=False),
        sqlite_autoincrement=True,
        if_not_exists=True,
    )
    _index("rocmonitor_labels", "monitor", "place", "period")
    op.create_table(
        "rocmonitor_rollups",
        sa.Column("monitor", Name(100), primary_key=True),
        sa.Column("is_reference", sa.Boolean, primary_key=True),
        sa.Column("segment", Name(255), primary_key=True),
        sa.Column("period", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("row_count", sa.BigInteger, nullable=False),
        sa.Column("positives", sa.BigInteger, nullable=False),
        sa.Column("negatives", sa.BigInteger, nullable=False),
        sa.Column("unlabelled", sa.BigInteger, nullable=False),
        sa.Column("repeated_rows", sa.BigInteger, nullable=False),
        sa.Column("unmatched_labels", sa.BigInteger, nullable=False),
        sa.Column("ambiguous_labels", sa.BigInteger, nullable=False),
        sa.Column("awaits_labels", sa.Boolean, nullable=False),
        sa.Column("ended", sa.Boolean, nullable=False),
        sa.Column("settled", sa.Boolean, nullable=False),
        sa.Column("stale", sa.Boolean, nullable=False),
        sa.Column("evidence", Blob),
        sa.Column("counters", Blob, nullable=False),
        if_not_exists=True,
    )
    _index("rocmonitor_rollups", "monitor", "settled", "ended")
    _index("rocmonitor_rollups", "monitor", "is_reference", "period")
    _index("rocmonitor_rollups", "monitor", "stale")
    op.create_table(
        "rocmonitor_baselines",
        sa.Column("monitor", Name(100), primary_key=True),
        sa.Column("segment", Name(255), primary_key=True),
        sa.Column("era", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("origin", Name(64), nullable=False),
        sa.Column("periods", sa.JSON, nullable=False),
        sa.Column("complete", sa.Boolean, nullable=False),
        sa.Column("packed", Blob, nullable=False),
        if_not_exists=True,
    )
    op.create_table(
        "rocmonitor_history",
        sa.Column("monitor", Name(100), primary_key=True),
        sa.Column("segment", Name(255), primary_key=True),
        sa.Column("window_periods", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("window_start", Time, nullable=False),
        sa.Column("period_start", Time, primary_key=True),
        sa.Column("period_end", Time, nullable=False),
        sa.Column("settled", sa.Boolean, nullable=False),
        sa.Column("row_count", sa.BigInteger, nullable=False),
        sa.Column("positives", sa.BigInteger, nullable=False),
        sa.Column("negatives", sa.BigInteger, nullable=False),
        sa.Column("unlabelled", sa.BigInteger, nullable=False),
        sa.Column("unscored", sa.BigInteger, nullable=False),
        sa.Column("auc", sa.Double),
        sa.Column("auc_bound_low", sa.Double),
        sa.Column("auc_bound_high", sa.Double),
        sa.Column("auc_ci_low", sa.Double),
        sa.Column("auc_ci_high", sa.Double),
        sa.Column("gini", sa.Double),
        sa.Column("ks", sa.Double),
        sa.Column("average_precision", sa.Double),
        sa.Column("best_threshold", sa.Double),
        sa.Column("best_tpr", sa.Double),
        sa.Column("best_fpr", sa.Double),
        sa.Column("threshold", sa.Double),
        sa.Column("threshold_drift", sa.Double),
        sa.Column("threshold_regret", sa.Double),
        sa.Column("tp", sa.Double),
        sa.Column("fp", sa.Double),
        sa.Column("tpr", sa.Double),
        sa.Column("fpr", sa.Double),
        sa.Column("ppv", sa.Double),
        sa.Column("psi", sa.Double),
        sa.Column("estimated_auc", sa.Double),
        sa.Column("note", Name(255)),
        if_not_exists=True,
    )
    op.create_table(
        "rocmonitor_incidents",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("monitor", Name(100), nullable=False),
        sa.Column("segment", Name(255), nullable=False),
        sa.Column("rule", Name(64), nullable=False),
        sa.Column("state", Name(64), nullable=False),
        sa.Column("first_period", sa.BigInteger, nullable=False),
        sa.Column("last_period", sa.BigInteger),
        sa.Column("started_at", Time, nullable=False),
        sa.Column("detected_at", Time, nullable=False),
        sa.Column("resolved_at", Time),
        sa.Column("resolution", Name(64)),
        sa.Column("message", LongText, nullable=False),
        sa.Column("figures", sa.JSON, nullable=False),
        sa.Column("announced", sa.JSON, nullable=False),
        sqlite_autoincrement=True,
        if_not_exists=True,
    )
    _index("rocmonitor_incidents", "monitor", "last_period")
    _index("rocmonitor_incidents", "monitor", "state")
    op.create_table(
        "rocmonitor_silences",
        sa.Column("monitor", Name(100), primary_key=True),
        sa.Column("rule", Name(64), primary_key=True),
        sa.Column("ends_at", Time, nullable=False),
        if_not_exists=True,
    )
    op.create_table(
        "rocmonitor_outbox",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("monitor", Name(100), nullable=False),
        sa.Column("channel", Name(64), nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
        sa.Column("addressed_to", sa.JSON, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("attempted_at", Time),
        sa.Column("last_error", LongText),
        sqlite_autoincrement=True,
        if_not_exists=True,
    )
    _index("rocmonitor_outbox", "monitor")
    op.create_table(
        "rocmonitor_source_files",
        sa.Column("monitor", Name(100), primary_key=True),
        sa.Column("path_digest", Name(64), primary_key=True),
        sa.Column("signature", Name(64), nullable=False),
        if_not_exists=True,
    )


def _index(table: str, *columns: str) -> None:
    name = f"{table}_by_{columns[-1]}"
    if not sa.inspect(op.get_bind()).has_index(table, name):  # MySQL has no CREATE INDEX IF NOT EXISTS
        op.create_index(name, table, list(columns))
