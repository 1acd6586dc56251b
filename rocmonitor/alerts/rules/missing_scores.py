"""Rows come without a score."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.incidents import Figures, Finding
from rocmonitor.alerts.means import Sums, arcsine, share_in_mean, variance_between
from rocmonitor.alerts.reference import FIRST_ERA
from rocmonitor.alerts.rules.base import Context, PeriodRule, Reading
from rocmonitor.alerts.summaries import Summaries, scored_rows
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.stats import Counters
from rocmonitor.stats.arrays import Integers

MARGIN = 0.25  # on the arcsine-root scale: from none to 6% of the rows, from 1% to 12%, or from 20% to 43%
NEVER_USUAL = 0.5  # more than this share becomes normal only through `accept`


class MissingScores(PeriodRule):
    """Fires when the share of rows without a score is far over the usual one, or over half while none is known."""

    name = "missing_scores"
    text = "{unscored_share:.0%} of the rows had no score {when} ({rows:,} rows)."
    chart = "row_count"
    needs_labels = False
    summary_fields = (("unscored", "<i8"),)

    def __init__(self, context: Context) -> None:
        self.series, self._usual = context.series, context.learnt(self.name)
        if _is_first_of_whole_monitor(context) and self._usual.get("share", 1) > NEVER_USUAL:
            self._usual = {}
        self._margin = MARGIN if self._usual else float(arcsine(NEVER_USUAL))
        self.calm = self._margin - MARGIN / 2
        unscored = self.series.summaries["unscored"]
        self._unscored, self._rows = Sums(unscored), Sums(unscored + scored_rows(self.series.summaries))

    @classmethod
    def can_run(cls, context: Context) -> bool:
        return bool(context.learnt(cls.name)) or _is_first_of_whole_monitor(context)

    @classmethod
    def summarize(cls, counters: Counters, baseline: Baseline | None, config: MonitorConfig) -> dict[str, Any]:
        return {"unscored": counters.unscored}

    @classmethod
    def learn(cls, baseline: Baseline, periods: Sequence[Counters], summaries: Summaries) -> dict[str, Any]:
        """Learn from the reference's first quarter, so that scores which go missing during it do not become usual."""
        opening = periods[: len(periods) // 4 + 1]
        unscored, rows = np.array([(counters.unscored, counters.row_count) for counters in opening]).T
        return {
            "share": float(unscored.sum() / rows.sum()),
            "rows": int(rows.sum()),
            "between_periods": variance_between(arcsine(unscored / rows), 0.25 / rows),
        }

    def read(self, starts: Integers, stops: Integers) -> Reading:
        rows = self._rows(starts, stops)
        excess = arcsine(self._unscored(starts, stops) / rows) - arcsine(self._usual.get("share", 0))
        variance = 0.25 / rows
        if self._usual:
            between_periods = self._usual["between_periods"] * share_in_mean(1 / (stops - starts))
            variance += 0.25 / self._usual["rows"] + between_periods
        error = np.sqrt(variance)
        return Reading(excess, error, excess > self._margin + self._bar(error, starts, stops))

    def figures(self, start: int, stop: int) -> Figures:
        rows = int(self._rows(start, stop))
        figures = {"unscored_share": float(self._unscored(start, stop)) / rows, "rows": rows}
        return figures | {"reference_unscored_share": self._usual["share"]} if self._usual else figures

    @classmethod
    def describe(cls, finding: Finding, config: MonitorConfig) -> str:
        sentences = [super().describe(finding, config)]
        if (usual := finding.figures.get("reference_unscored_share")) is not None:
            sentences.append(f"The usual share is {usual:.0%}.")
        return " ".join([*sentences, "No figure covers those rows: check the model and what logs its scores."])


def _is_first_of_whole_monitor(context: Context) -> bool:
    return context.segment == ALL and context.era.start == FIRST_ERA.start
