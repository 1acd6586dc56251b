"""The base of the rules that find fault with the reference itself."""

import numpy as np

from rocmonitor.alerts.incidents import Figures
from rocmonitor.alerts.reference import BATCHES
from rocmonitor.alerts.rules.base import Context, PeriodRule, Reading
from rocmonitor.config import ALL
from rocmonitor.stats.arrays import Integers


class ReferenceFlaw(PeriodRule):
    """Fires from the reference's last period until there is another reference, as no later period can mend it.

    A subclass defines `learn`, which gives the figures of the flaw, or nothing if the reference is sound.
    """

    chart = "auc"

    def __init__(self, context: Context) -> None:
        assert context.baseline
        reference = context.baseline.reference
        self.series = context.series if reference.origin == BATCHES else context.series.since(reference.periods[-1])
        self._figures = context.learnt(self.name)

    @classmethod
    def can_run(cls, context: Context) -> bool:
        return context.segment == ALL and bool(context.learnt(cls.name))

    def read(self, starts: Integers, stops: Integers) -> Reading:
        shape = np.broadcast(starts, stops).shape
        return Reading(np.ones(shape), np.zeros(shape), np.ones(shape, bool))

    def figures(self, start: int, stop: int) -> Figures:
        return self._figures
