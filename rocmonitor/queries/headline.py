"""The one AUC that heads a monitor's page, its report, its status and its gauges."""

from datetime import datetime
from typing import NamedTuple

from rocmonitor.alerts.rules import FEWEST_LABELS
from rocmonitor.config import ALL
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.store import newest, rollups

POOLED_LABELS = 50  # of each kind, which leaves an interval of about ± 0.1
MOST_POOLED_PERIODS = 400


class Headline(NamedTuple):
    """An AUC, its 95% interval, and when its periods start and end."""

    auc: float
    low: float
    high: float
    start: datetime
    end: datetime
    settled: bool


def read_headline(snapshot: Snapshot) -> Headline | None:
    """Read the newest settled AUC, or the newest provisional one while none has settled.

    A period with too few labels to be judged is pooled with those before it, until the figure is steady.
    """
    connection, name, calendar = snapshot.connection, snapshot.name, snapshot.calendar
    row = newest.with_auc(connection, name, settled=True) or newest.with_auc(connection, name)
    if row is None:
        return None
    alone = Headline(row.auc, row.auc_ci_low, row.auc_ci_high, row.period_start, row.period_end, row.settled)
    if min(row.positives, row.negatives) >= FEWEST_LABELS:
        return alone
    periods = _periods_with_enough_labels(snapshot, calendar.period_of(row.period_start), row.settled)
    roc = rollups.pooled(connection, name, ALL, periods, snapshot.config).roc(snapshot.config.higher_is)
    interval = roc.auc_interval()
    if roc.auc is None or interval is None:  # a pass is under way, and has taken those rows out
        return alone
    return Headline(roc.auc, *interval, calendar.start(periods[0]), row.period_end, row.settled)


def read_projection(snapshot: Snapshot) -> Headline | None:
    """Read the AUC that the newest young periods are heading for, over the shortest window of several periods."""
    if not snapshot.habits.has_ages:
        return None
    row = newest.projected(snapshot.connection, snapshot.name, snapshot.config.window_sizes[:2][-1])
    if row is None:
        return None
    return Headline(
        row.projected_auc, row.projected_auc_low, row.projected_auc_high, row.window_start, row.period_end, False
    )


def _periods_with_enough_labels(snapshot: Snapshot, last: int, only_settled: bool) -> list[int]:
    """Go back from the `last` period until there are enough of each label, but not into an earlier era."""
    era_starts = [start for start in (snapshot.state.eras if snapshot.state else ()) if start <= last]
    first = max([last + 1 - MOST_POOLED_PERIODS, *era_starts])
    periods, positives, negatives = [], 0, 0
    for counts in reversed(rollups.outline(snapshot.connection, snapshot.name, ALL, range(first, last + 1))):
        if counts.is_biased or (only_settled and not counts.settled):
            continue
        periods.append(counts.period)
        positives += counts.positives
        negatives += counts.negatives
        if min(positives, negatives) >= POOLED_LABELS:
            break
    return periods[::-1]
