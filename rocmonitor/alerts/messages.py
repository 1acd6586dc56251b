"""What people are told."""

import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from rocmonitor.alerts.incidents import Finding
from rocmonitor.alerts.ledger import ACCEPTED, RECOVERED, RESTATED, Entry, State
from rocmonitor.alerts.reference import period_word
from rocmonitor.alerts.rules import RULES
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.errors import escaped

MOST_LINES = 5
_TEXTS = {
    "auc_drop": "AUC fell to {auc:.3f} {when} (reference {reference_auc:.3f}; {positives:,} positives).",
    "auc_floor": "AUC was {auc:.3f} {when}, under min_auc {limit:g} ({positives:,} positives).",
    "fpr_ceiling": "The false-positive rate was {fpr:.3g} {when}, over max_fpr {limit:g} ({negatives:,} negatives).",
    "threshold_drift": "The threshold {threshold} lost {regret:.3f} of TPR − FPR {when} ({positives:,} positives).",
    "score_shift": "The scores shifted {when} (PSI {psi:.2f} against the reference; {rows:,} rows).",
}
_ENDINGS = {
    RECOVERED: "back to normal",
    ACCEPTED: "accepted as the new normal",
    RESTATED: "the data or the settings changed, and it no longer holds",
}


@dataclass(frozen=True)
class Event:
    """One change of one incident."""

    id: str  # the same in every retry and channel
    incident: int
    monitor: str
    segment: str
    rule: str
    state: State
    started_at: datetime
    resolved_at: datetime | None
    text: str
    figures: dict[str, float]

    @staticmethod
    def of(entry: Entry, monitor: str) -> "Event":
        assert entry.id is not None
        identity = _stable_id(monitor, entry.id, entry.detected_at.timestamp(), entry.announced.get("count"))
        text = f"Resolved ({_ENDINGS[entry.resolution]}): {entry.message}" if entry.resolution else entry.message
        about = entry.segment, entry.rule, entry.state, entry.started_at, entry.resolved_at
        return Event(identity, entry.id, monitor, *about, text, entry.incident.findings[-1].figures)

    def to_json(self) -> dict[str, Any]:
        return {key: value.isoformat() if isinstance(value, datetime) else value for key, value in asdict(self).items()}


@dataclass(frozen=True)
class Message:
    """All that one pass has to say of one monitor."""

    id: str
    monitor: str
    title: str
    text: str
    events: tuple[Event, ...]  # the most important first

    @staticmethod
    def of(monitor: str, events: Sequence[Event], notice: str | None, now: datetime) -> "Message":
        """The `notice` tells of a changed reference, which is no incident."""
        events = sorted(events, key=importance)
        lines = [event.text for event in events[:MOST_LINES]]
        if rest := Counter(f"{event.rule} {event.state}" for event in events[MOST_LINES:]):
            lines.append(
                f"And {rest.total():,} more: {', '.join(f'{count:,} {kind}' for kind, count in rest.items())}."
            )
        lines += [notice] if notice else []
        identity = _stable_id(monitor, [event.id for event in events] or now.timestamp())
        return Message(identity, monitor, f"{monitor}: {_title(events)}", f"{monitor}: " + "\n".join(lines), (*events,))

    def to_json(self) -> dict[str, Any]:
        """The body of a webhook."""
        events = [event.to_json() for event in self.events]
        first = events[0] if events else {"segment": ALL, "rule": "reference", "state": "changed", "figures": {}}
        lead = {key: first[key] for key in ("segment", "rule", "state", "figures")}
        return {
            "id": self.id,
            "monitor": self.monitor,
            **lead,
            "title": self.title,
            "text": self.text,
            "events": events,
        }


def importance(event: Event | Entry) -> tuple[bool, bool, int, float]:
    """A key that sorts firing before resolved, the whole monitor before segments, and the larger fall first."""
    figures = event.figures if isinstance(event, Event) else event.incident.findings[-1].figures
    fall = figures.get("reference_auc", 0) - figures.get("auc", 0)
    return event.state != "firing", event.segment != ALL, RULES.index(event.rule), -fall


def describe(segment: str, rule: str, finding: Finding, config: MonitorConfig) -> str:
    """What a rule found. It gives dates, not "the last days", as it is read for as long as the incident lasts."""
    figures = finding.figures
    thresholds = _distinguished({name: value for name, value in figures.items() if name.endswith("threshold")})
    sentences = [_TEXTS[rule].format(**figures | thresholds, when=show_span(finding.since, finding.period, config))]
    if finding.worst_segment:
        sentences.append(f"Worst: {finding.worst_segment}, {figures['worst_segment_auc']:.3f}.")
    if thresholds:
        before, after = thresholds["reference_best_threshold"], thresholds["best_threshold"]
        moved = f"stayed near {before}" if before == after else f"moved from {before} to about {after}"
        sentences.append(f"The best threshold {moved}.")
    return ("" if segment == ALL else f"In {segment}: ") + " ".join(sentences)


def describe_errors(errors: Sequence[str]) -> str:
    more = f" And {len(errors) - MOST_LINES:,} more." if errors[MOST_LINES:] else ""
    return escaped(f"A source cannot be read. {' '.join(errors[:MOST_LINES])}{more}")  # a path is any bytes


def show_period(period: int, config: MonitorConfig) -> str:
    return config.calendar.show(config.calendar.start(period))


def show_span(first: int, last: int, config: MonitorConfig) -> str:
    start, word = show_period(first, config), period_word(config)
    if first < last:
        return f"over the {last - first + 1:,} {word}s from {start}"
    return f"on {start}" if word == "day" else f"in the {word} from {start}"


def _distinguished(scores: dict[str, float]) -> dict[str, str]:
    """With three digits, or as many as tell 0.99991 from 0.99997."""
    for digits in range(3, 17):
        shown = {name: str(float(f"{score:.{digits}g}")).removesuffix(".0") for name, score in scores.items()}
        if len(set(shown.values())) == len(set(scores.values())):
            break
    return shown


def _title(events: Sequence[Event]) -> str:
    if not events:
        return "the reference changed"
    first = events[0]
    where = "" if first.segment == ALL else f" in {first.segment}"
    return f"{first.rule} {first.state}{where}" + (f", and {len(events) - 1:,} more" if events[1:] else "")


def _stable_id(*parts: object) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(parts)))
