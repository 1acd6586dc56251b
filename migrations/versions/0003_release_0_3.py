"""What came with release 0.3.0."""

import json
import re
import zlib
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import sqlalchemy as sa
from alembic import op

from rocmonitor.inputs.features import TRUTHS, shown
from rocmonitor.stats import features
from rocmonitor.stats.features import FeatureCounts, Features
from rocmonitor.store.types import Time

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _add_column("batches", sa.Column("label_dates_fingerprint", sa.BigInteger))
    _note_pruned_labels()
    _mask_messages(_convert_features())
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
