"""Gauges in the text format of Prometheus. A value that is undefined is left out, never written as 0 or NaN."""

from collections.abc import Iterator

from rocmonitor.alerts.rules import RULES
from rocmonitor.deployment import Deployment
from rocmonitor.queries.status import WORST_FIRST, Status, read_newest_rows, read_statuses
from rocmonitor.store.schema import Record
from rocmonitor.web.shared_reads import SharedRead

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
HELP = {
    "state": "1 for the state that the monitor is in, and 0 for the others.",
    "current_auc": "The AUC that status and the pages lead with: the projected one, or else the next.",
    "auc": "The newest AUC that could be judged.",
    "auc_ci_low": "The low end of its 95% interval.",
    "auc_ci_high": "The high end of its 95% interval.",
    "auc_settled": "1 if its periods are settled, and 0 while they are young.",
    "auc_period_timestamp_seconds": "When its periods start.",
    "projected_auc": "The AUC that the newest young periods are heading for, allowing for the age of their labels.",
    "projected_auc_low": "The low end of its 95% interval.",
    "projected_auc_high": "The high end of its 95% interval.",
    "best_threshold": "The threshold of the largest TPR - FPR, in the newest period that has an AUC.",
    "threshold_drift": "That threshold less the reference's best.",
    "threshold_regret": "The TPR - FPR that the threshold in use loses to the best.",
    "reference_auc": "The AUC of the reference.",
    "estimated_auc": "The AUC that the newest period's scores suggest, without its labels.",
    "psi": "The population stability index of the newest period's scores.",
    "flag_rate": "The share of the newest period's scored rows that are past the threshold in use.",
    "notices_open": "Incidents that are open and call for no action.",
    "alerts_firing": "Alerts that are firing, in any segment.",
    "rule_alerts_firing": "The same for each rule.",
    "rule_silenced": "1 while the rule or the whole monitor is silenced, and otherwise 0.",
    "undelivered_messages": "Messages that wait for a channel.",
    "last_evaluation_timestamp_seconds": "When the monitor was last evaluated.",
}
_OF_NEWEST = ("estimated_auc", "psi", "flag_rate")
_OF_NEWEST_WITH_AUC = ("best_threshold", "threshold_drift", "threshold_regret")
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})

Sample = tuple[str, str, float | None]  # the gauge, any further label with its comma, and the value


@SharedRead
def exposition(deployment: Deployment) -> str:
    """Write the body of /metrics, with each gauge's samples together."""
    lines = {
        name: [f"# HELP rocmonitor_{name} {text}", f"# TYPE rocmonitor_{name} gauge"] for name, text in HELP.items()
    }
    for status, rows in read_statuses(deployment, read_newest_rows):
        of_monitor = f'monitor="{status.monitor.translate(_ESCAPES)}"'
        for name, label, value in _samples(status, rows):
            if value is not None:
                lines[name].append(f"rocmonitor_{name}{{{of_monitor}{label}}} {value}")
    return "".join(f"{line}\n" for family in lines.values() for line in family)


def _samples(status: Status, rows: tuple[Record | None, Record | None] | None) -> Iterator[Sample]:
    yield from (("state", f',state="{state}"', int(state == status.state)) for state in WORST_FIRST)
    if rows is None:
        return
    newest, newest_with_auc = rows
    values = {
        **{name: getattr(newest_with_auc, name) for name in _OF_NEWEST_WITH_AUC if newest_with_auc},
        **{name: getattr(newest, name) for name in _OF_NEWEST if newest},
        "reference_auc": status.reference_auc,
        "current_auc": status.current_auc,
        "alerts_firing": status.firing,
        "notices_open": status.notices,
        "undelivered_messages": status.undelivered,
        "last_evaluation_timestamp_seconds": status.evaluated_at.timestamp() if status.evaluated_at else None,
    }
    if headline := status.latest:
        values |= {"auc": headline.auc, "auc_ci_low": headline.low, "auc_ci_high": headline.high}
        values |= {"auc_settled": int(headline.settled), "auc_period_timestamp_seconds": headline.start.timestamp()}
    if young := status.projected:
        values |= {"projected_auc": young.auc, "projected_auc_low": young.low, "projected_auc_high": young.high}
    yield from ((name, "", value) for name, value in values.items())
    for rule in RULES:
        yield "rule_alerts_firing", f',rule="{rule}"', status.firing_rules.count(rule)
        yield "rule_silenced", f',rule="{rule}"', int(rule in status.silenced or "all" in status.silenced)
