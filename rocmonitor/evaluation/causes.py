"""Adding the likely cause to the message of an incident."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from rocmonitor.alerts.causes.cause import CAUSE, Explanation
from rocmonitor.alerts.incidents import Finding, IncidentRecord
from rocmonitor.config import ALL
from rocmonitor.evaluation.job import Job
from rocmonitor.queries.cause_search import EXPLAINED_RULES, CauseSearch


def with_causes(
    job: Job, records: Sequence[IncidentRecord], stored: Sequence[IncidentRecord]
) -> Iterator[IncidentRecord]:
    """Yield the `records`, with the cause after the message of those that have one. It is sought once for a finding."""
    known = {record.id: record for record in stored}
    wholes = (each for each in (*records, *stored) if each.segment == ALL and each.rule in EXPLAINED_RULES)
    whole_fires = any(each.state == "firing" for each in wholes)

    @cache
    def explain(periods: range) -> Explanation:
        with job.read() as connection:
            return CauseSearch(connection, job.state, job.config, periods, job.now).explain()

    def cause_of(record: IncidentRecord, finding: Finding) -> str:
        is_whole = record.segment == ALL
        is_alone = record.state == "firing" and not whole_fires and job.config.features
        if not (is_whole or is_alone):
            return ""
        found = explain(range(finding.since, finding.period + 1))
        if not is_whole:  # a feature may have broken in that segment alone
            found = replace(found, causes=[cause for cause in found.causes if cause.kind == "feature"])
        cause, worst = f" {found.verdict}" if found.verdict.startswith(CAUSE) else "", finding.worst_segment
        if worst and worst not in cause and (auc := finding.figures["worst_segment_auc"]) < finding.figures["auc"]:
            cause += f" Worst: {worst}, {auc:.3f}."
        return cause

    for record in records:
        old, finding = known.get(record.id), record.incident.findings[-1]
        if record.rule not in EXPLAINED_RULES:
            yield record
        elif old and old.incident.findings[-1] == finding and old.message.startswith(record.message):
            yield replace(record, message=old.message)
        else:
            yield replace(record, message=record.message + cause_of(record, finding))
