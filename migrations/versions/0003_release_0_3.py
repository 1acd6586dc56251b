"""What came with release 0.3.0."""

import hashlib
import json
import re
import zlib
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import sqlalchemy as sa
from alembic import op

from rocmonitor.inputs.features import TRUTHS, shown
from rocmonitor.periods import Calendar
from rocmonitor.stats import features
from rocmonitor.stats.features import FeatureCounts, Features
from rocmonitor.stats.label_changes import CHANGE, flips_in
from rocmonitor.store.types import Blob, LongText, Name, Serial, Time

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _add_column("batches", sa.Column("details_fingerprint", sa.BigInteger))
    _add_column("batches", sa.Column("counted_with", Name(64)))
    _note_pruned_labels()
    _mask_messages(_convert_features())
    _add_column("outbox", sa.Column("arrived", sa.JSON))
    _add_column("outbox", sa.Column("retry_at", Time))
    for name in ("clock", "outlook"):
        _add_column("monitors", sa.Column(name, sa.JSON))
    _add_column("monitors", sa.Column("outage", sa.JSON))
    _add_log()
    _add_deliveries()
    _convert_baselines()
    _convert_incidents()
    if "ended" in _columns("rollups"):  # which goes last of all
        _convert_monitors()
        _convert_rollups()


def _add_column(table: str, column: sa.Column[Any]) -> None:
    """MySQL commits each change of a table by itself, so an upgrade that was interrupted may have made this one."""
    if column.name not in _columns(table):
        op.add_column(f"rocmonitor_{table}", column)


def _columns(table: str) -> list[str]:
    return [found["name"] for found in sa.inspect(op.get_bind()).get_columns(f"rocmonitor_{table}")]


def _indexes(table: str) -> set[str | None]:
    return {found["name"] for found in sa.inspect(op.get_bind()).get_indexes(f"rocmonitor_{table}")}


def _table(name: str, **columns: Any) -> sa.TableClause:
    return sa.table(f"rocmonitor_{name}", sa.column("monitor", sa.String), *map(sa.column, columns, columns.values()))


def _add_log() -> None:
    op.create_table(
        "rocmonitor_log",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("monitor", Name(100), nullable=False),
        sa.Column("logged_at", Time, nullable=False),
        sa.Column("kind", Name(64), nullable=False),
        sa.Column("done_by", LongText, nullable=False),
        sa.Column("text", LongText, nullable=False),
        sa.Column("note", LongText),
        *(sa.Column(name, Name(64)) for name in ("message_id", "state", "rule")),
        sa.Column("segment", Name(255)),
        sa.Column("former_name", Name(100)),
        sqlite_autoincrement=True,
        if_not_exists=True,
    )
    if "rocmonitor_log_by_kind" not in _indexes("log"):
        op.create_index("rocmonitor_log_by_kind", "rocmonitor_log", ["monitor", "kind"])
    connection, log = op.get_bind(), _table("log", logged_at=Time, kind=sa.String, done_by=sa.Text, text=sa.Text)
    connection.execute(sa.delete(log))
    first = {"logged_at": datetime.now(UTC), "kind": "upgrade", "done_by": "rocmonitor"}
    text = "The log starts here. Earlier releases kept none."
    for monitor in connection.scalars(sa.select(_table("monitors"))).all():
        connection.execute(sa.insert(log).values(monitor=monitor, text=text, **first))


def _add_deliveries() -> None:
    op.create_table(
        "rocmonitor_deliveries",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("monitor", Name(100), nullable=False),
        sa.Column("kind", Name(64), nullable=False),
        sa.Column("period", sa.BigInteger, nullable=False),
        sa.Column("segment", Name(255), nullable=False),
        sa.Column("received_at", Time, nullable=False),
        sa.Column("is_seen", sa.Boolean, nullable=False),
        sa.Column("changes", Blob),
        sqlite_autoincrement=True,
        if_not_exists=True,
    )
    for columns in (["monitor", "kind", "period"], ["monitor", "is_seen"]):
        if (name := f"rocmonitor_deliveries_by_{columns[-1]}") not in _indexes("deliveries"):
            op.create_index(name, "rocmonitor_deliveries", columns)


def _convert_baselines() -> None:
    """Keep what pages show of each baseline. The first pass learns the rest again."""
    table = _table("baselines", segment=Name(255), era=sa.BigInteger, packed=Blob)
    connection = op.get_bind()
    for monitor, segment, era in connection.execute(sa.select(*table.c["monitor", "segment", "era"])).all():
        key = table.c.monitor == monitor, table.c.segment == segment, table.c.era == era
        line, _, counters = connection.execute(sa.select(table.c.packed).where(*key)).scalar_one().partition(b"\n")
        if line.startswith(b"["):
            if labels := json.loads(line)[1]:
                kept = ("pooled_auc", "positives", "negatives", "spreads", "best_threshold")
                labels = {
                    "auc": labels["auc"][0],
                    "grid": labels["thresholds"][1:],
                    **{key: labels[key] for key in kept},
                }
            header = {"labels": labels, "tails": [], "scores_judged_from": era, "summary_bytes": 0}
            connection.execute(
                sa.update(table).where(*key).values(packed=json.dumps(header).encode() + b"\n" + counters)
            )


def _convert_incidents() -> None:
    """Each incident was an alert, and a trouble of its own under the key by which a pager holds it."""
    _add_column("incidents", sa.Column("level", Name(64)))
    _add_column("incidents", sa.Column("recovery", sa.JSON))
    connection = op.get_bind()
    incidents = _table("incidents", id=sa.BigInteger, level=sa.String, announced=sa.JSON)
    for row in connection.execute(sa.select(incidents).where(incidents.c.level.is_(None))).all():
        announced = row.announced and row.announced | {"trouble": None}
        connection.execute(
            sa.update(incidents).where(incidents.c.id == row.id).values(level="alert", announced=announced)
        )
    outbox = _table("outbox", id=sa.BigInteger, body=sa.JSON)
    for row in connection.execute(sa.select(outbox)).all():
        for event in row.body["events"]:
            identity = repr([event[key] for key in ("monitor", "segment", "rule", "incident")])
            event |= {"level": "alert", "trouble": hashlib.sha256(identity.encode()).hexdigest()}
        connection.execute(sa.update(outbox).where(outbox.c.id == row.id).values(body=row.body))


def _convert_monitors() -> None:
    """Turn what passes had latched into dated deliveries, from which the next pass derives the habits."""
    connection = op.get_bind()
    monitors = _table("monitors", meaning=sa.JSON, alert_memory=sa.JSON, label_habits=sa.JSON, outlook=sa.JSON)
    deliveries = _table(
        "deliveries",
        kind=sa.String,
        period=sa.BigInteger,
        segment=Name(255),
        received_at=Time,
        is_seen=sa.Boolean,
        changes=Blob,
    )
    connection.execute(sa.delete(deliveries))
    for row in connection.execute(sa.select(monitors)).all():
        calendar = Calendar(row.meaning["period"], row.meaning["timezone"])
        shared = {"monitor": row.monitor, "segment": "all", "is_seen": True, "changes": None}
        found = [*_receipts(row.monitor, calendar, row.alert_memory), *_revisions(row.monitor, calendar)]
        if found:
            connection.execute(sa.insert(deliveries), [shared | delivery for delivery in found])
        habits = row.label_habits or {}
        habits["cutoffs"] = [[start, score, score] for start, score, *_ in habits.get("cutoffs", ())]
        memory = row.alert_memory | {"is_upgraded": True}
        values = {"alert_memory": memory, "label_habits": habits, "outlook": _outlook(row.monitor, calendar)}
        connection.execute(sa.update(monitors).where(monitors.c.monitor == row.monitor).values(values))


def _receipts(monitor: str, calendar: Calendar, memory: dict[str, Any]) -> list[dict[str, Any]]:
    """When each period's first rows came, and when labels came. Replaced batches and rehearsals left no such time."""
    connection = op.get_bind()
    batches = _table(
        "batches", first_time=Time, last_time=Time, received_at=Time, is_reference=sa.Boolean, positives=sa.BigInteger
    )
    rollups = _table("rollups", period=sa.BigInteger, segment=Name(255), is_reference=sa.Boolean, is_live=sa.Boolean)
    stored = sa.select(rollups.c.period, rollups.c.is_live).filter_by(
        monitor=monitor, segment="all", is_reference=False
    )
    is_live = {row.period: row.is_live for row in connection.execute(stored)}
    delays = memory.get("rows", {}).get("delays") or [0]
    usual_delay = min(timedelta(seconds=max(delays)), timedelta(days=2))
    received: dict[int, Any] = {}
    times: dict[str, list[Any]] = {"labels": []}
    own = sa.select(batches).filter_by(monitor=monitor, is_reference=False).order_by(batches.c.received_at.desc())
    for batch in connection.execute(own):
        span = range(calendar.period_of(batch.first_time), calendar.period_of(batch.last_time) + 1)
        received |= dict.fromkeys(
            span if len(span) < len(is_live) else {span[0], span[-1], *(at for at in is_live if at in span)},
            batch.received_at,
        )
        times["labels"] += [batch.received_at] if batch.positives else []
    if memory.get("rows", {}).get("live") and memory["rows"].get("newest") in is_live:
        is_live[memory["rows"]["newest"]] = is_live[memory["rows"]["newest"]] is not False
    for period in (period for period, live in is_live.items() if live and period in received):
        received[period] = min(received[period], calendar.end(period) + usual_delay)
    label_batches = _table("label_batches", received_at=Time)
    times["late_labels"] = list(
        connection.scalars(sa.select(label_batches.c.received_at).where(label_batches.c.monitor == monitor))
    )
    days = calendar if calendar.within_day else Calendar("day", calendar.zone.key)
    by_kind = {kind: {days.period_of(moment): moment for moment in moments} for kind, moments in times.items()}
    return [
        {"kind": kind, "period": period, "received_at": moment}
        for kind, by_period in (by_kind | {"rows": received}).items()
        for period, moment in by_period.items()
    ]


def _revisions(monitor: str, calendar: Calendar) -> list[dict[str, Any]]:
    """The labels that changed in replaced batches. They were kept only in the roll-ups, as no row can tell of them."""
    connection, found = op.get_bind(), []
    rollups = _table("rollups", period=sa.BigInteger, segment=Name(255), has_changes=sa.Boolean, counters=Blob)
    cells = sa.select(rollups.c.segment, rollups.c.period).filter_by(monitor=monitor, has_changes=True)
    for segment, period in connection.execute(cells).all():
        cell = sa.select(rollups.c.counters).filter_by(
            monitor=monitor, segment=segment, period=period, has_changes=True
        )
        changes = np.concatenate([_changes_in(blob) for blob in connection.scalars(cell)])
        if len(revisions := changes[changes["is_revision"]]):
            last = calendar.end(period + int(revisions["age"].max()))
            values = {"segment": segment, "received_at": last, "changes": revisions.tobytes()}
            found.append({"kind": "revision", "period": period, **values})
    return found


def _changes_in(counters: bytes) -> Any:
    count = int.from_bytes(counters[4:8], "little") if counters.startswith(b"ages") else 0
    return np.frombuffer(counters, CHANGE, count, offset=8)


def _outlook(monitor: str, calendar: Calendar) -> dict[str, Any]:
    """The projection that `status` showed, until the first pass works out its own."""
    figures = dict.fromkeys(["projected_auc", "projected_auc_low", "projected_auc_high"], sa.Double)
    times = dict.fromkeys(["window_start", "period_start"], Time)
    history = _table(
        "history",
        **figures,
        **times,
        positives=sa.BigInteger,
        segment=Name(255),
        auc=sa.Double,
        window_periods=sa.Integer,
    )
    query = (
        sa.select(history)
        .filter_by(monitor=monitor, segment="all", auc=None)
        .where(history.c.projected_auc.is_not(None))
    )
    order = history.c.period_start.desc(), history.c.window_periods == 1, history.c.window_periods
    row = op.get_bind().execute(query.order_by(*order).limit(1)).first()
    if row is None:
        return {}
    first, last = map(calendar.period_of, (row.window_start, row.period_start))
    return {"projected": [*(getattr(row, name) for name in figures), first, last, row.positives], "judged_by_age": last}


def _convert_rollups() -> None:
    """Give each roll-up its account, and have the first pass summarise it for the new rules."""
    flags = ("has_new_rows", "is_dated", "is_fair", "is_complete")
    added: dict[str, Any] = dict.fromkeys(flags, sa.Boolean)
    added |= dict.fromkeys(["barred_labels", "flipped"], sa.BigInteger)
    added |= {"stage": sa.SmallInteger, "summary": Blob}
    for name, kind in added.items():
        _add_column("rollups", sa.Column(name, kind))
    op.execute(
        "UPDATE rocmonitor_rollups SET stale = TRUE, has_new_rows = TRUE, ages = NULL, barred_labels = 0, flipped = 0, "
        "stage = CASE WHEN settled THEN 2 WHEN ended THEN 1 ELSE 0 END, is_fair = NOT COALESCE(is_biased, FALSE), "
        "is_complete = (settled OR (ended AND COALESCE(is_decided, FALSE))), is_dated = FALSE"
    )
    connection = op.get_bind()
    rollups = _table(
        "rollups", period=sa.BigInteger, segment=Name(255), counters=Blob, flipped=sa.BigInteger,
        **dict.fromkeys(["is_reference", "has_changes", "is_live", "is_dated"], sa.Boolean),
    )  # fmt: skip
    whole = {"segment": "all", "is_reference": False, "has_changes": True}
    for monitor, period, is_live in connection.execute(
        sa.select(*rollups.c["monitor", "period", "is_live"]).filter_by(**whole)
    ).all():
        key = [rollups.c[name] == value for name, value in (whole | {"monitor": monitor, "period": period}).items()]
        changes = _changes_in(connection.execute(sa.select(rollups.c.counters).where(*key)).scalar_one())
        values = {"flipped": round(flips_in(changes)), "is_dated": not is_live and bool((changes["age"] > 0).any())}
        connection.execute(sa.update(rollups).where(*key).values(values))
    if "rocmonitor_rollups_by_ended" in _indexes("rollups"):
        op.drop_index("rocmonitor_rollups_by_ended", "rocmonitor_rollups")
    if "rocmonitor_rollups_by_stage" not in _indexes("rollups"):
        op.create_index("rocmonitor_rollups_by_stage", "rocmonitor_rollups", ["monitor", "stage"])
    gone = ("awaits_labels", "evidence", "is_biased", "is_decided", "settled", "ended")
    if connection.dialect.name != "sqlite":  # in one statement, so that MySQL does all of it or none
        op.execute(f"ALTER TABLE rocmonitor_rollups {', '.join(f'DROP COLUMN {name}' for name in gone)}")
        return
    large = ("summary", "ages", "counters")
    order = (*(name for name in _columns("rollups") if name not in (*gone, *large)), *large)
    with op.batch_alter_table("rocmonitor_rollups", recreate="always", partial_reordering=[order]) as batch:
        for name in gone:
            batch.drop_column(name)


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


def _convert_features() -> dict[str, set[str]]:
    """Store the features in their new form, without personal values. Return those that each monitor has lost."""
    columns = sa.column("id", sa.BigInteger), sa.column("monitor", sa.String), sa.column("packed", sa.LargeBinary)
    table, connection = sa.table("rocmonitor_features", *columns), op.get_bind()
    rows = connection.execute(sa.select(table.c.id, table.c.monitor)).all()

    def read(row: int) -> Features | None:
        return _old_features(connection.execute(sa.select(table.c.packed).where(table.c.id == row)).scalar_one())

    distinct_less_half = Counter[tuple[str, str]]()
    for row, monitor in rows:
        for name, counts in old.counts.items() if (old := read(row)) else ():
            distinct, count = counts.possible_ids
            if count >= features.FEWEST_TO_JUDGE:
                distinct_less_half[monitor, name] += round(2 * distinct) - count
    personal: dict[str, set[str]] = defaultdict(set)
    for row, monitor in rows:
        if old := read(row):
            new = {}
            for name, counts in old.counts.items():
                is_personal = distinct_less_half[monitor, name] > 0 or features.are_mostly_distinct([counts], 0)
                personal[monitor].update(counts.names.values() if is_personal else ())
                names = {} if is_personal else {key: shown(text) for key, text in counts.names.items()}
                new[name] = replace(counts, names=names)
            packed = replace(old, counts=new).to_bytes()
            connection.execute(sa.update(table).where(table.c.id == row).values(packed=packed))
    return personal


def _old_features(blob: bytes) -> Features | None:
    """Read the features of revision 0002. None if an upgrade that was interrupted has converted them already."""
    header, _, body = zlib.decompress(blob).partition(b"\n")
    if not header.startswith((b"[true", b"[false")):
        return None
    in_log_odds, moments, layout = json.loads(header)
    cells = np.frombuffer(body, np.uint8).reshape(20, -1).T.copy().view("<i8, <i8, <f4")[:, 0]
    old_keys, text_step = cells["f0"].cumsum(), features.FIRST_TEXT - 2**24
    keys = np.select(
        [old_keys < 2**24, old_keys == 2**31 - 2, old_keys == 2**31 - 1],
        [old_keys << features.FIVE_DIGITS, features.OTHER, features.MISSING],
        old_keys + text_step,
    )
    found, start = {}, 0
    for name, length, shift, names in layout:
        own, start = slice(start, start + length), start + length
        numbers = features.numbers_of(keys[own][keys[own] < features.FIRST_TEXT])
        was_rounded = shift or ((np.abs(numbers) >= 2**16) & (np.abs(numbers) < features.CARD_NUMBER)).any()
        pooled = int(cells["f1"][own][keys[own] == features.OTHER].sum())
        found[name] = FeatureCounts(
            keys[own],
            cells["f1"][own],
            cells["f2"][own].astype(np.float64),
            shift=shift + features.FIVE_DIGITS if was_rounded else 0,
            level=features.HASH_BITS if pooled else 0,  # no sample was kept
            slack=-(-pooled // 128),  # at least so many texts were pooled at a time
            names={key + text_step: text for key, text in names},
            truths={key + text_step: TRUTHS[text.lower()] for key, text in names if text.lower() in TRUTHS},
            is_old=True,
        )
    return Features(found, in_log_odds, tuple(moments))


def _without_cells(message: str) -> str:
    """The errors of a source had its cells in quotes, and a label also in the advice to ignore it."""
    cell = re.compile(r"""(?<=[ \[])(?:".*?"(?=[ ,.?\]]|$)|'.*?')|(?<=ignore = \[)[-.\d]+""")
    return re.sub(r"A source cannot be read\..*", lambda errors: cell.sub("…", errors[0]), message)


def _mask_messages(personal: dict[str, set[str]]) -> None:
    """Take the same values, and a source's cells, out of the incidents and waiting messages. Segments keep theirs."""
    told_values = re.compile(
        r"(?<= of values are )(new: )?(.+?)(?=, against |\.(?: Also| Worst: | It hardly|\n|$))", re.S
    )

    def masked(value: Any, monitor: str) -> Any:
        def mask(found: re.Match[str]) -> str:
            text = found[2]
            for name in sorted(personal.get(monitor, ()), key=len, reverse=True):
                if name in text:
                    text = re.sub(rf"(?:^|(?<=, )){re.escape(name)}(?=$|, | and )", "one value", text)
            return (found[1] or "") + ", ".join(map(shown, text.split(", ")))

        if isinstance(value, dict):
            return {key: masked(item, monitor) for key, item in value.items()}
        if isinstance(value, list):
            return [masked(item, monitor) for item in value]
        return _without_cells(told_values.sub(mask, value)) if isinstance(value, str) else value

    connection = op.get_bind()
    for name, column in (("incidents", sa.column("message", sa.Text)), ("outbox", sa.column("body", sa.JSON))):
        table = sa.table(f"rocmonitor_{name}", sa.column("id"), sa.column("monitor"), column)
        for row, monitor, old in connection.execute(sa.select(table)).all():
            if (new := masked(old, monitor)) != old:
                connection.execute(sa.update(table).where(table.c.id == row).values({column.name: new}))
