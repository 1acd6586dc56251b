"""Every segment side by side, in one query however many there are."""

from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from rocmonitor.store.schema import Record, history, segments


def mean_aucs(connection: sa.Connection, monitor: str, since: datetime, until: datetime) -> Sequence[Record]:
    """Each segment's labels and the mean of its periods' AUCs, where a period counts by its precision."""
    positives, negatives = (sa.cast(count, sa.Double) for count in history.c["positives", "negatives"])
    precision = positives * negatives / (positives + negatives)
    query = (
        sa.select(
            history.c.segment,
            (sa.func.sum(history.c.auc * precision) / sa.func.sum(precision)).label("auc"),
            sa.func.sum(positives).label("positives"),
            sa.func.sum(negatives).label("negatives"),
        )
        .where(
            history.c.monitor == monitor,
            history.c.segment.in_(sa.select(segments.c.segment).where(segments.c.monitor == monitor)),
            history.c.window_periods == 1,
            history.c.period_start >= since,
            history.c.period_start < until,
            history.c.auc.is_not(None),
        )
        .group_by(history.c.segment)
    )
    return connection.execute(query).all()
