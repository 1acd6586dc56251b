"""Adding the likely cause to what a rule has found."""

from dataclasses import replace
from functools import cache

from rocmonitor.alerts.causes.cause import CAUSE, Explanation
from rocmonitor.alerts.incidents import Finding
from rocmonitor.config import ALL
from rocmonitor.evaluation.job import Job
from rocmonitor.queries.cause_search import EXPLAINED_RULES, CauseSearch


class Causes:
    """Seeks the causes of one pass, once for each range of periods."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._explain = cache(self._search)

    def added_to(self, rule: str, segment: str, finding: Finding) -> Finding:
        """The `finding` of a rule in a segment, with its cause."""
        if rule not in EXPLAINED_RULES or (segment != ALL and not self._job.config.features):
            return finding._replace(cause="")
        found = self._explain(range(finding.since, finding.period + 1))
        if segment != ALL:  # a feature may have broken in that segment alone
            found = replace(found, causes=[cause for cause in found.causes if cause.kind == "feature"])
        cause, worst = found.verdict if found.verdict.startswith(CAUSE) else "", finding.worst_segment
        if (
            worst
            and worst not in cause
            and (auc := finding.figures["worst_segment_auc"]) < finding.figures.get("auc", 0)
        ):
            cause = f"{cause} Worst: {worst}, {auc:.3f}.".lstrip()
        return finding._replace(cause=cause, has_broken_feature=any(each.is_break for each in found.likely))

    def _search(self, periods: range) -> Explanation:
        job = self._job
        with job.read() as connection:
            return CauseSearch(connection, job.state, job.config, periods, job.now).explain()
