"""Gauges in the text format of Prometheus. A value that is undefined is left out, never written as 0 or NaN."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from rocmonitor.alerts.rules import RULES
from rocmonitor.queries.overview import WORST_FIRST, MonitorSummary

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
HELP = {
    "state": "1 for the state that the monitor is in, and 0 for the others.",
    "auc": "The newest AUC that could be judged, as in status and on the pages.",
    "auc_ci_low": "The low end of its 95% interval.",
    "auc_ci_high": "The high end of its 95% interval.",
    "auc_settled": "1 if its periods are settled, and 0 while they are provisional.",
    "auc_period_timestamp_seconds": "When its periods start.",
    "best_threshold": "The threshold of the largest TPR - FPR, in the newest period that has an AUC.",
    "threshold_drift": "That threshold less the reference's best.",
    "threshold_regret": "The TPR - FPR that the threshold in use loses to the best.",
    "reference_auc": "The AUC of the reference.",
    "estimated_auc": "The AUC that the newest period's scores suggest, without its labels.",
    "psi": "The population stability index of the newest period's scores.",
    "flag_rate": "The share of the newest period's scored rows that are past the threshold in use.",
    "alerts_firing": "Incidents that are firing, in any segment.",
    "rule_alerts_firing": "The same for each rule.",
    "undelivered_messages": "Messages that wait for a channel.",
    "last_evaluation_timestamp_seconds": "When the monitor was last evaluated.",
}
_OF_LATEST = ("best_threshold", "threshold_drift", "threshold_regret")
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})

Sample = tuple[str, dict[str, str], float | datetime | None]


def exposition(monitors: Sequence[MonitorSummary]) -> str:
    """Write the body of /metrics, with each gauge's samples together."""
    lines = {
        name: [f"# HELP rocmonitor_{name} {text}", f"# TYPE rocmonitor_{name} gauge"] for name, text in HELP.items()
    }
    for monitor in monitors:
        for name, labels, value in _samples(monitor):
            if value is not None:
                lines[name].append(_line(name, {"monitor": monitor.name, **labels}, value))
    return "".join(f"{line}\n" for family in lines.values() for line in family)


def _line(name: str, labels: dict[str, str], value: float | datetime) -> str:
    pairs = ",".join(f'{key}="{text.translate(_ESCAPES)}"' for key, text in labels.items())
    if isinstance(value, datetime):
        value = value.timestamp()
    return f"rocmonitor_{name}{{{pairs}}} {int(value) if isinstance(value, bool) else value}"


def _samples(monitor: MonitorSummary) -> Iterator[Sample]:
    yield from (("state", {"state": state}, state == monitor.state) for state in WORST_FIRST)
    if (status := monitor.status) is None:
        return
    values = {
        **{name: monitor.latest.get(name) for name in _OF_LATEST},
        **{name: row[name] for row in monitor.recent[-1:] for name in ("estimated_auc", "psi", "flag_rate")},
        "auc": status.latest_auc,
        "auc_ci_low": status.latest_auc_ci_low,
        "auc_ci_high": status.latest_auc_ci_high,
        "auc_settled": status.latest_settled,
        "auc_period_timestamp_seconds": status.latest_period,
        "reference_auc": status.reference_auc,
        "alerts_firing": len(monitor.firing_rules),
        "undelivered_messages": status.undelivered,
        "last_evaluation_timestamp_seconds": status.evaluated_at,
    }
    yield from ((name, {}, value) for name, value in values.items())
    yield from (("rule_alerts_firing", {"rule": rule}, monitor.firing_rules.count(rule)) for rule in RULES)
