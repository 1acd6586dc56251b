"""The likely causes of a change, and how stable each feature is."""

from dataclasses import replace
from datetime import timedelta

from rocmonitor.alerts.causes.cause import Cause, Explanation, Question
from rocmonitor.alerts.causes.features import compare_features, feature_figures
from rocmonitor.alerts.incidents import RESTATED, IncidentRecord
from rocmonitor.alerts.messages import importance
from rocmonitor.alerts.reference import learning_periods
from rocmonitor.config import ALL
from rocmonitor.periods import EVER, Moment
from rocmonitor.queries import Row
from rocmonitor.queries.cause_search import EXPLAINED_RULES, OF_A_FALL, CauseSearch
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.store import features, incidents, rollups

CAUSE_COLUMNS = {"kind": str, "name": str, "text": str, "figures": object, "is_likely": bool}
RECENT = timedelta(days=7)


def read_explanation(snapshot: Snapshot, since: Moment | None = None, until: Moment | None = None) -> Explanation:
    """Explain the periods that start from `since` and before `until`.

    Without `since` they are those of the incident that fires, so that the answer is its message's, or the last week.
    """
    if since is None:
        return read_incident_explanation(snapshot, None, until, ALL)
    if not (periods := _with_rows(snapshot, since, until)):
        return Explanation(periods, note="There are no rows to explain.")
    records = _incidents_in(snapshot, periods)
    falls = [each for each in records if each.rule in OF_A_FALL]
    fall = next((each for each in falls if each.segment == ALL), None)
    return _explain(snapshot, periods, Question(fall.rule, ALL, fall.figures) if fall else Question(), falls)


def read_incident_explanation(
    snapshot: Snapshot, since: Moment | None, until: Moment | None, segment: str
) -> Explanation:
    """Explain the foremost incident of some dates, by choice one of this `segment`. Without dates it must be firing."""
    if not (periods := _with_rows(snapshot, since, until)):
        return Explanation(periods, note="There are no rows to explain.")
    records = _incidents_in(snapshot, periods if since else periods[-learning_periods(snapshot.config) :])
    records = [each for each in records if since or until or each.state == "firing"]
    if not (of_segment := [each for each in records if each.segment == segment != ALL] or records):
        return _explain(snapshot, periods if since else _last_week(snapshot, periods), Question(), [])
    record = of_segment[0]
    finding = next((each for each in reversed(record.incident.findings) if each.period < periods.stop), None)
    finding = finding or record.incident.findings[0]
    # Nobody was told of a notice, and one may stay open for a season, so it is followed up to the end.
    stop = record.incident.stretch.stop if record.level == "notice" else finding.period + 1
    question = Question(record.rule, record.segment, finding.figures)
    return _explain(snapshot, range(finding.since, min(stop, periods.stop)), question, records)


def cause_rows(explanation: Explanation) -> list[Row]:
    """The causes as plain rows: the same for DataFrames, the CLI and HTTP."""
    return [{name: getattr(cause, name) for name in CAUSE_COLUMNS} for cause in explanation.causes]


def read_feature_stability(snapshot: Snapshot, since: Moment | None, until: Moment | None) -> list[Row]:
    """Give each feature's missing share, PSI and new values over that range or the last week, the highest PSI first."""
    periods = _with_rows(snapshot, since, until)
    found = _search(snapshot, periods if since else _last_week(snapshot, periods)).features if periods else None
    changes = compare_features(found.before, found.after) if found else {}
    rows = [{"name": name, **feature_figures(change)} for name, change in changes.items()]
    return sorted(rows, key=lambda row: -row["psi"])


def read_feature_courses(
    snapshot: Snapshot, explanation: Explanation, until: Moment | None, most: int
) -> dict[str, dict[int, float]]:
    """Each period's PSI around those of an `explanation`, for so many features: its own, then those that move most."""
    start, periods = explanation.periods.start, _with_rows(snapshot, None, until)
    era_starts = [each for each in (snapshot.state.eras if snapshot.state else ()) if each > explanation.periods[-1]]
    found = _search(snapshot, range(start, min([periods.stop, *era_starts]))).features
    if found is None:
        return {}
    changes = compare_features(found.before, found.after)
    names = [cause.name for cause in explanation.causes if cause.kind == "feature" and cause.name in changes]
    names += sorted(changes.keys() - names, key=lambda name: (-changes[name].psi, name))
    return {name: found.course(name).psi for name in names[:most]}


def _explain(snapshot: Snapshot, periods: range, question: Question, records: list[IncidentRecord]) -> Explanation:
    """Weigh the features and segments, and add those segments that their own `records` single out."""
    found = _search(snapshot, periods).explain(question)
    own = {each.segment: each for each in reversed(records) if each.segment != ALL and each.since < periods.stop}
    causes = [replace(each, began=own[each.name].since) if each.name in own else each for each in found.causes]
    likely, rules_of_all = causes[: len(found.likely)], {each.rule for each in records if each.segment == ALL}
    for name, record in reversed(own.items()):
        is_version = record.rule == "auc_drop" and snapshot.config.version_of(name) is not None
        is_alone = name == question.segment or (record.level == "alert" and record.rule not in rules_of_all)
        if (is_version or is_alone) and name not in {each.name for each in likely}:
            what = "whose AUC has fallen" if record.rule in OF_A_FALL else f"which has its own {record.rule} incident"
            what = "which ranks worse than other versions" if is_version else what
            cause = Cause("segment", name, f"{name}, {what}.", {}, 0, True, "", (), began=record.since)
            likely = [cause, *likely] if is_version else [*likely, cause]
    causes = [*likely, *(each for each in causes if each.name not in {cause.name for cause in likely})]
    return replace(found, question=question, causes=[_with_date(cause, snapshot) for cause in causes])


def _with_date(cause: Cause, snapshot: Snapshot) -> Cause:
    began = None if cause.began is None else snapshot.calendar.show_period(cause.began)
    return replace(cause, figures=cause.figures | {"began": began})


def _incidents_in(snapshot: Snapshot, periods: range) -> list[IncidentRecord]:
    """Those that have causes: alerts first, then the open ones, the whole monitor's, and the newest."""
    connection, name = snapshot.connection, snapshot.name
    records = incidents.firing(connection, name) + incidents.ended_since(connection, name, periods.start)
    found = [
        each
        for each in sorted(records, key=importance)
        if each.rule in EXPLAINED_RULES and each.resolution != RESTATED
        if each.since < periods.stop and each.incident.stretch.stop > periods.start
    ]

    def order(record: IncidentRecord) -> tuple[bool, bool, bool, int]:
        is_over = (record.incident.resolved or EVER.stop) < periods.stop
        return record.level != "alert", is_over, record.segment != ALL, -record.incident.findings[-1].period

    return sorted(found, key=order)


def _with_rows(snapshot: Snapshot, since: Moment | None, until: Moment | None) -> range:
    """From the first to the last of these periods that has rows."""
    connection, name, wanted = snapshot.connection, snapshot.name, snapshot.periods(since, until)
    found = features.periods(connection, name, wanted) if snapshot.config.features else []  # even before a pass
    found += [row.period for row in rollups.outline(connection, name, ALL, wanted)]
    return range(min(found), max(found) + 1) if found and snapshot.state else range(0)


def _last_week(snapshot: Snapshot, periods: range) -> range:
    return periods[-max(RECENT // snapshot.calendar.length, 1) :]


def _search(snapshot: Snapshot, periods: range) -> CauseSearch:
    assert snapshot.state
    return CauseSearch(snapshot.connection, snapshot.state, snapshot.config, periods, snapshot.now)
