"""One fault sets off several rules in several segments. People are told of it once."""

from collections.abc import Iterable

from rocmonitor.alerts.incidents import IncidentRecord
from rocmonitor.config import ALL

# For a rule, the others whose message already tells of its trouble. A limit that the user set is always told.
TOLD_BY = {
    "flag_rate": ("auc_drop", "score_shift"),
    "score_shift": ("auc_drop", "flag_rate"),
    "threshold_drift": ("auc_drop", "flag_rate", "score_shift"),
    "calibration": ("auc_drop", "flag_rate", "score_shift"),
    "auc_drop": (),
    "missing_scores": (),
}
SLACK = 7  # the periods by which a smaller segment or a slower rule may misplace the start of a fault


def may_follow(rule: str, segment: str, first_rule: str, first_segment: str) -> bool:
    """Whether one fault, which set off the first rule in the first segment, would explain this one too."""
    if rule not in TOLD_BY or first_segment not in (ALL, segment):
        return False
    return first_rule in TOLD_BY[rule] or (first_rule == rule and first_segment != segment)


def is_already_told(record: IncidentRecord, others: Iterable[IncidentRecord]) -> bool:
    """Whether a new incident began with one of the `others`, of which people have heard."""
    # A later step of the whole monitor's flag rate is a fault of its own, and may be the worse one.
    slack = 0 if (record.rule, record.segment) == ("flag_rate", ALL) else SLACK
    return record.announced is None and any(
        other.announced
        and other.announced.times
        and may_follow(record.rule, record.segment, other.rule, other.segment)
        and other.since <= record.incident.started
        and record.since <= other.incident.findings[-1].period + slack
        and (other.state == "firing" or record.since < (other.incident.resolved or other.since))
        for other in others
    )
