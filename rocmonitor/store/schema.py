"""The tables. A change here needs a revision in `migrations/`, and `REVISION` moved on to it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from rocmonitor.config import MAX_BATCH_NAME
from rocmonitor.store.types import Blob, LongText, Name, Serial, Time

REVISION = "0003"
VERSION_TABLE = "rocmonitor_version"

if TYPE_CHECKING:
    Record = sa.Row[*tuple[Any, ...]]
else:
    Record = sa.Row  # SQLAlchemy 2.0 takes no such subscript

metadata = sa.MetaData()


def _table(name: str, *columns: sa.Column[Any], indexes: Sequence[Sequence[str]] = ()) -> sa.Table:
    table = sa.Table(f"rocmonitor_{name}", metadata, *columns, sqlite_autoincrement=columns[0].name == "id")
    for index in indexes:
        sa.Index(f"rocmonitor_{name}_by_{index[-1]}", *(table.c[column] for column in index))
    return table


def _key(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=kind is Serial)


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


MonitorName, SegmentName, Word = Name(100), Name(255), Name(64)

# Writers lock a monitor's row while they commit, so that they see each other's batches.
monitors = _table(
    "monitors",
    _key("monitor", MonitorName),
    *_required(sa.JSON, "meaning"),  # the settings that give stored counters their meaning
    *_required(sa.JSON, "eras"),  # the periods from which a new normal was accepted
    *_required(sa.JSON, "alert_memory", "source_memory"),  # what rules and sources carry from one pass to the next
    *_required(sa.Boolean, "has_untimed_labels", "reference_changed"),
    *_optional(Word, "settings", "lease_holder"),  # settings: a digest of those that the history was stated under
    *_optional(sa.BigInteger, "judge_from"),  # the earliest period that changed since the rules last ran
    *_optional(Time, "lease_until", "evaluated_at"),
    *_optional(sa.JSON, "channels"),  # the outbox's keys for those that are told
    *_optional(sa.JSON, "stored_settings"),  # the keys that were set, secrets aside
    *_optional(sa.JSON, "label_habits", "clock", "outlook"),  # as the last pass derived them
    *_optional(sa.JSON, "outage"),  # the run of failed passes, while the last one failed
)

batches = _table(
    "batches",
    _key("id", Serial),
    *_required(MonitorName, "monitor"),
    *_required(Name(MAX_BATCH_NAME), "name"),
    *_required(sa.Boolean, "is_reference"),
    *_required(sa.BigInteger, "fingerprint", "row_count", "positives", "negatives", "unlabelled", "unscored"),
    *_required(Time, "first_time", "last_time", "received_at"),
    *_optional(Time, "given_time"),  # the caller's `at`
    *_optional(sa.BigInteger, "scores_fingerprint"),  # of the same rows whatever their labels
    *_optional(Blob, "flush_names"),  # a hash for each of the recorder's batches that were merged into this one
    *_optional(sa.BigInteger, "details_fingerprint"),  # of its labels' dates, and of the rows that get no label
    *_optional(Word, "counted_with"),  # the keys that were set and that apply only to later batches
    indexes=[("monitor", "name"), ("monitor", "fingerprint"), ("monitor", "last_time")],
)

# Every segment that a batch has brought, to hold each column to its limit of values.
segments = _table("segments", _key("monitor", MonitorName), _key("segment", SegmentName))

# What a batch adds to one period and segment, from its rows without an id.
parts = _table(
    "parts",
    _key("id", Serial),
    *_required(MonitorName, "monitor"),
    *_required(sa.BigInteger, "batch_id", "period"),
    *_required(SegmentName, "segment"),
    *_required(sa.Boolean, "is_reference", "folded", "had_ids"),  # had_ids: made from kept rows as they were dropped
    *_optional(sa.BigInteger, "fingerprint"),
    *_required(Blob, "counters"),
    *_optional(sa.BigInteger, "scores_fingerprint"),
    *_optional(sa.JSON, "also_in"),  # other batches that held these kept rows; a retraction hands the part to one
    indexes=[
        ("batch_id",),
        ("monitor", "folded", "period"),
        ("monitor", "period", "fingerprint"),
        ("monitor", "period", "scores_fingerprint"),
    ],
)

# A batch's rows with an id, a chunk of one period at a time.
kept_rows = _table(
    "kept_rows",
    _key("id", Serial),
    *_required(MonitorName, "monitor"),
    *_required(sa.BigInteger, "batch_id", "period", "row_count"),
    *_required(sa.Boolean, "is_indexed"),
    *_required(Blob, "packed"),
    indexes=[("batch_id",), ("monitor", "is_indexed"), ("monitor", "period")],
)

# The features of a batch's rows in one period. A row with no batch is the total of a period that has several.
features = _table(
    "features",
    _key("id", Serial),
    *_required(MonitorName, "monitor"),
    *_optional(sa.BigInteger, "batch_id"),
    *_required(sa.BigInteger, "period"),
    *_required(sa.Boolean, "is_reference", "is_total"),
    *_required(Blob, "packed"),
    indexes=[("batch_id",), ("monitor", "is_total", "period")],
)

# Periods to roll up again from scratch. The evaluation deletes only the marks that it has seen.
stale_periods = _table(
    "stale_periods",
    _key("id", Serial),
    *_required(MonitorName, "monitor"),
    *_required(sa.BigInteger, "period"),
    *_required(sa.Boolean, "is_reference", "lost_ids"),  # lost_ids: its labels must look for their scorings again
    *_optional(sa.BigInteger, "last_chunk"),  # the newest chunk of kept rows when ids were lost
    indexes=[("monitor", "period")],
)

id_runs = _table(
    "id_runs",
    _key("id", Serial),
    *_required(MonitorName, "monitor"),
    *_required(sa.BigInteger, "entry_count", "bucket_bits"),
    indexes=[("monitor",)],
)

id_buckets = _table(
    "id_buckets", _key("run_id", sa.BigInteger), _key("bucket", sa.BigInteger), *_required(Blob, "entries")
)

label_batches = _table(
    "label_batches",
    _key("id", Serial),
    *_required(MonitorName, "monitor"),
    *_required(Name(MAX_BATCH_NAME), "name"),
    *_required(sa.BigInteger, "fingerprint"),
    *_required(Time, "received_at"),
    *_optional(sa.BigInteger, "label_count", "positives", "negatives"),
    *_optional(sa.BigInteger, "input_count"),  # more than label_count where a file grew and only its end was added
    *_optional(sa.BigInteger, "first_pruned", "last_pruned"),  # the span of pruned periods that count its labels
    indexes=[("monitor", "name"), ("monitor", "fingerprint")],
)

labels = _table(
    "labels",
    _key("id", Serial),
    *_required(MonitorName, "monitor"),
    *_required(Word, "place"),
    *_optional(sa.BigInteger, "period"),
    *_required(sa.BigInteger, "label_count"),
    *_required(Blob, "packed"),
    *_optional(sa.BigInteger, "latest_outcome"),  # of the labels whose time was taken for that of their outcome
    indexes=[("monitor", "place", "period")],
)

# All that is known of one period and segment. One with no rows stays only to report labels that matched nothing.
rollups = _table(
    "rollups",
    _key("monitor", MonitorName),
    _key("is_reference", sa.Boolean),
    _key("segment", SegmentName),
    _key("period", sa.BigInteger),
    *_required(sa.BigInteger, "row_count", "positives", "negatives", "unlabelled"),
    *_required(sa.BigInteger, "repeated_rows", "unmatched_labels", "ambiguous_labels"),  # in the segment `all`
    *_required(sa.Boolean, "stale"),
    *_optional(sa.Boolean, "has_new_rows"),  # more than its labels changed since it was last restated
    *_optional(sa.BigInteger, "barred_labels"),  # those of rows that were to get none
    # These are in the segment `all`. Its rows came about when it ended, so a label's time of receipt gives its age;
    # some label came after it; it is a backfill whose labels say when they came; so many negatives turned positive.
    *_optional(sa.Boolean, "is_live", "has_changes", "is_dated"),
    *_optional(sa.BigInteger, "flipped"),
    # The others are a cache of its account. SQLite reads through large columns to reach later ones, so they are last.
    *_optional(sa.SmallInteger, "stage"),
    *_optional(sa.Boolean, "is_fair", "is_complete"),
    *_optional(Blob, "summary", "ages"),
    *_required(Blob, "counters"),
    indexes=[("monitor", "is_reference", "period"), ("monitor", "stale"), ("monitor", "stage")],
)

# When the first rows of each period came, when labels came, and how labels changed in rows that came again.
deliveries = _table(
    "deliveries",
    _key("id", Serial),
    *_required(MonitorName, "monitor"),
    *_required(Word, "kind"),
    *_required(sa.BigInteger, "period"),
    *_required(SegmentName, "segment"),
    *_required(Time, "received_at"),
    *_required(sa.Boolean, "is_seen"),  # by a pass, which in a rehearsal gives it its own time
    *_optional(Blob, "changes"),
    indexes=[("monitor", "kind", "period"), ("monitor", "is_seen")],
)

baselines = _table(
    "baselines",
    _key("monitor", MonitorName),
    _key("segment", SegmentName),
    _key("era", sa.BigInteger),
    *_required(Word, "origin"),  # "batches", "range" or "automatic"
    *_required(sa.JSON, "periods"),
    *_required(sa.Boolean, "complete"),
    *_required(Blob, "packed"),
)

history = _table(
    "history",
    _key("monitor", MonitorName),
    _key("segment", SegmentName),
    _key("window_periods", sa.Integer),
    *_required(Time, "window_start"),
    _key("period_start", Time),
    *_required(Time, "period_end"),
    *_required(sa.Boolean, "settled"),
    *_required(sa.BigInteger, "row_count", "positives", "negatives", "unlabelled", "unscored"),
    *_optional(sa.Double, "auc", "auc_bound_low", "auc_bound_high", "auc_ci_low", "auc_ci_high"),
    *_optional(sa.Double, "gini", "ks", "average_precision", "best_threshold", "best_tpr", "best_fpr"),
    *_optional(sa.Double, "threshold", "threshold_drift", "threshold_regret", "tp", "fp", "tpr", "fpr", "ppv"),
    *_optional(sa.Double, "psi", "estimated_auc", "flag_rate", "positive_rate", "mean_score"),
    *_optional(sa.Double, "projected_auc", "projected_auc_low", "projected_auc_high"),
    *_optional(Name(255), "note"),
)

incidents = _table(
    "incidents",
    _key("id", Serial),
    *_required(MonitorName, "monitor"),
    *_required(SegmentName, "segment"),
    *_required(Word, "rule", "state"),
    *_required(sa.BigInteger, "first_period"),
    *_optional(sa.BigInteger, "last_period"),  # the period that resolved it
    *_required(Time, "started_at", "detected_at"),
    *_optional(Time, "resolved_at"),
    *_optional(Word, "resolution", "level"),
    *_optional(sa.JSON, "recovery"),  # the figures with which it ended
    *_required(LongText, "message"),
    *_required(sa.JSON, "figures", "announced"),  # announced: what people were last told of it
    indexes=[("monitor", "state"), ("monitor", "last_period")],
)

silences = _table(
    "silences",
    _key("monitor", MonitorName),
    _key("rule", Word),  # empty for every rule
    *_required(Time, "ends_at"),
)

outbox = _table(
    "outbox",
    _key("id", Serial),
    *_required(MonitorName, "monitor"),
    *_required(Word, "channel"),  # a digest: the URL is a secret
    *_required(sa.JSON, "body", "addressed_to"),
    *_required(sa.Integer, "attempts"),
    *_required(Time, "created_at"),
    *_optional(Time, "attempted_at", "set_aside_at", "retry_at"),
    *_optional(sa.JSON, "arrived"),  # digests of the recipients and events that a retry leaves out
    *_optional(LongText, "last_error"),
    indexes=[("monitor",)],
)

# Rows are only added. `logged_at` and `done_by` are the `at` and `by` of `Monitor.log`, which SQL reserves.
log = _table(
    "log",
    _key("id", Serial),
    *_required(MonitorName, "monitor"),
    *_required(Time, "logged_at"),
    *_required(Word, "kind"),
    *_required(LongText, "done_by", "text"),
    *_optional(LongText, "note"),
    *_optional(Word, "message_id", "state", "rule"),  # as in a webhook's body. A change of state has its `state`
    *_optional(SegmentName, "segment"),
    *_optional(MonitorName, "former_name"),
    indexes=[("monitor", "kind")],
)

# The files of a folder source that need no second look until they change.
source_files = _table(
    "source_files",
    _key("monitor", MonitorName),
    _key("path_digest", Word),
    *_required(Word, "signature"),
)
