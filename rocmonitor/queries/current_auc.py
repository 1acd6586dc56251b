"""The one AUC that heads a monitor's page, its report, its status and its gauges: the settled one, or a newer one."""

from datetime import datetime
from typing import NamedTuple

from rocmonitor.alerts.outlook import current_auc
from rocmonitor.alerts.reference import FEWEST_LABELS
from rocmonitor.alerts.rules import OF_RANKING
from rocmonitor.alerts.young import Auc
from rocmonitor.config import ALL
from rocmonitor.queries.rule_inputs import read_rule_history
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.stats.versions import mean_auc
from rocmonitor.store import incidents, newest, rollups, summaries

POOLED_LABELS = 50  # of each kind, which leaves an interval of about ± 0.1
MOST_POOLED_PERIODS = 400


class DatedAuc(NamedTuple):
    """An AUC, its 95% interval, and when its periods start and end."""

    auc: float
    low: float
    high: float
    start: datetime
    end: datetime
    settled: bool


def read_latest(snapshot: Snapshot) -> DatedAuc | None:
    """Read the newest settled AUC, or the newest young one while none has settled.

    A period with too few labels to be judged is pooled with those before it, until the figure is steady.
    """
    connection, name, calendar = snapshot.connection, snapshot.name, snapshot.calendar
    row = newest.with_auc(connection, name, settled=True) or newest.with_auc(connection, name)
    if row is None:
        return None
    alone = DatedAuc(row.auc, row.auc_ci_low, row.auc_ci_high, row.period_start, row.period_end, row.settled)
    if min(row.positives, row.negatives) >= FEWEST_LABELS:
        return alone
    periods = _periods_with_enough_labels(snapshot, calendar.period_of(row.period_start), row.settled)
    pooled = mean_auc(rollups.pooled(connection, name, ALL, periods, snapshot.config), snapshot.config.higher_is)
    if pooled is None:  # a pass is under way, and has taken those rows out
        return alone
    return DatedAuc(*pooled, calendar.start(periods[0]), row.period_end, row.settled)


def read_projections(snapshot: Snapshot) -> dict[str, Auc]:
    """Read what each segment's young periods are heading for, as the last pass saw it."""
    connection, state = snapshot.connection, snapshot.state
    last = summaries.newest_with(connection, snapshot.name, "ended") if snapshot.habits.has_ages else None
    if state is None or last is None:
        return {}
    history = read_rule_history(connection, state, snapshot.config, snapshot.habits, last, last + 1)
    falls = [record for record in incidents.firing(connection, snapshot.name) if record.rule in OF_RANKING]
    found = {}
    for segment in history.tables:
        own = [record for record in falls if record.segment == segment] or [e for e in falls if e.segment == ALL]
        if projected := current_auc(history.context(segment, range(last, last + 1)), own):
            found[segment] = projected
    return found


def _periods_with_enough_labels(snapshot: Snapshot, last: int, only_settled: bool) -> list[int]:
    """Go back from the `last` period until there are enough of each label, but not into an earlier era."""
    era_starts = [start for start in (snapshot.state.eras if snapshot.state else ()) if start <= last]
    first = max([last + 1 - MOST_POOLED_PERIODS, *era_starts])
    periods, positives, negatives = [], 0, 0
    for counts in reversed(rollups.outline(snapshot.connection, snapshot.name, ALL, range(first, last + 1))):
        if not counts.is_fair or (only_settled and not counts.settled):
            continue
        periods.append(counts.period)
        positives += counts.positives
        negatives += counts.negatives
        if min(positives, negatives) >= POOLED_LABELS:
            break
    return periods[::-1]
