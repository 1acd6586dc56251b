"""The likely causes of a change, and how stable each feature is."""

from datetime import timedelta

from rocmonitor.alerts.causes.cause import Explanation
from rocmonitor.alerts.causes.features import compare_features, feature_figures
from rocmonitor.alerts.messages import importance
from rocmonitor.config import ALL
from rocmonitor.periods import Moment
from rocmonitor.queries import Row
from rocmonitor.queries.cause_search import EXPLAINED_RULES, CauseSearch
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.store import features, incidents, rollups

CAUSE_COLUMNS = {"kind": str, "name": str, "text": str, "figures": object, "is_likely": bool}
RECENT = timedelta(days=7)


def read_explanation(snapshot: Snapshot, since: Moment | None = None, until: Moment | None = None) -> Explanation:
    """Explain the periods that start from `since` and before `until`.

    Without `since` they start with the change behind the newest incident that fires, or else cover the last week.
    """
    search = _search(snapshot, since, until)
    return search.explain() if search else Explanation(range(0), note="There are no rows to explain.")


def cause_rows(explanation: Explanation) -> list[Row]:
    """The causes as plain rows: the same for DataFrames, the CLI and HTTP."""
    return [{name: getattr(cause, name) for name in CAUSE_COLUMNS} for cause in explanation.causes]


def read_feature_stability(snapshot: Snapshot, since: Moment | None, until: Moment | None) -> list[Row]:
    """Give each feature's missing share, PSI and new values over that range, the highest PSI first."""
    search = _search(snapshot, since, until)
    changes = compare_features(*search.features) if search and search.features else {}
    rows = [{"name": name, **feature_figures(change)} for name, change in changes.items()]
    return sorted(rows, key=lambda row: -row["psi"])


def _search(snapshot: Snapshot, since: Moment | None, until: Moment | None) -> CauseSearch | None:
    connection, name, wanted = snapshot.connection, snapshot.name, snapshot.periods(since, until)
    found = features.periods(connection, name, wanted) if snapshot.config.features else []  # even before a pass
    found += [row.period for row in rollups.outline(connection, name, ALL, wanted)]
    if not found or snapshot.state is None:
        return None
    first, last = min(found), max(found)
    if since is None:
        firing = [each for each in incidents.firing(connection, name) if each.rule in EXPLAINED_RULES]
        firing = sorted((each for each in firing if each.since <= last), key=importance)
        newest = max(firing, key=lambda each: (each.segment == ALL, each.incident.findings[-1].period), default=None)
        week = max(RECENT // snapshot.calendar.length, 1)
        first = newest.incident.findings[-1].since if newest else max(first, last - week + 1)
    return CauseSearch(connection, snapshot.state, snapshot.config, range(first, last + 1), snapshot.now)
