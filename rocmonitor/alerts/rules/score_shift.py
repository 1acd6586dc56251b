"""The scores are spread otherwise than in the reference."""

import numpy as np

from rocmonitor.alerts.incidents import Figures, Finding
from rocmonitor.alerts.means import Sums
from rocmonitor.alerts.rules.base import ROUNDING, Context, PeriodRule, Reading
from rocmonitor.alerts.summaries import psi_beyond_noise, scored_rows
from rocmonitor.alerts.wording import show_span
from rocmonitor.config import MonitorConfig
from rocmonitor.stats.arrays import Floats, Integers, weight_below

FEWEST_SCORES = 100
SHIFTED_PSI, STABLE_PSI = 0.25, 0.1
BRIEF_PSI = 0.6  # in less than a day, as nights differ by more than a small reference can show
CLEAR_MOVE = 0.05  # of the mean rank, which is 0.5 in the reference


class ScoreShift(PeriodRule):
    """Fires when the PSI is large, beyond both sampling and what the reference's own periods reach."""

    name = "score_shift"
    text = "The scores {moved} {when} (PSI {psi:.2f} against the reference; {rows:,} rows)."
    chart = "psi"
    needs_labels = False

    def __init__(self, context: Context) -> None:
        assert context.baseline
        self._baseline = context.baseline.scores
        self.series = context.series[context.series.summaries["effective_rows"] > 0].since(context.first_judged)
        rows = self.series.summaries["effective_rows"].astype(float)
        self._rows, self._bands = Sums(rows), Sums(self.series.summaries["shares"] * rows[:, None])
        self._shifted = float(np.sqrt(SHIFTED_PSI + 2 * self._baseline.usual_psi))
        self.calm = float(np.sqrt(STABLE_PSI + 2 * self._baseline.usual_psi))

    @classmethod
    def can_run(cls, context: Context) -> bool:
        return context.baseline is not None

    def read(self, starts: Integers, stops: Integers) -> Reading:
        psi, error = self._psi(starts, stops)
        excess = np.sqrt(psi)
        is_brief = self.series.periods[stops - 1] - self.series.periods[starts] + 1 < self.series.per_day
        shifted = np.where(is_brief, max(self._shifted, BRIEF_PSI**0.5), self._shifted)
        return Reading(excess, error, excess > shifted + self._bar(error, starts, stops) / 2)

    def figures(self, start: int, stop: int) -> Figures:
        psi, _ = self._psi(np.array([start]), np.array([stop]))
        usual, shares = np.array(self._baseline.shares), self._bands(start, stop) / self._rows(start, stop)
        return {
            "psi": float(psi[0]),
            "mean_rank": float(shares @ weight_below(usual)),  # of these scores among the reference's
            "rows": int(scored_rows(self.series.summaries[start:stop]).sum()),
        }

    @classmethod
    def describe(cls, finding: Finding, config: MonitorConfig) -> str:
        rise = finding.figures.get("mean_rank", 0.5) - 0.5  # the first release stored none
        moved = "rose" if rise > 0 else "fell"
        if abs(rise) < CLEAR_MOVE:
            moved = "changed their spread"
        return cls.text.format(**finding.figures, moved=moved, when=show_span(finding.since, finding.period, config))

    def _psi(self, starts: Integers, stops: Integers) -> tuple[Floats, Floats]:
        rows = self._rows(starts, stops)
        shares = self._bands(starts, stops) / rows[..., None]
        psi, error = psi_beyond_noise(shares, rows, np.array(self._baseline.shares), self._baseline.rows)
        return np.where(np.minimum(rows, self._baseline.rows) > FEWEST_SCORES - ROUNDING, psi, np.nan), error
