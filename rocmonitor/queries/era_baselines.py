"""The baselines of one segment: that of the first era, and one more for each new normal that was accepted."""

from rocmonitor.alerts.baseline import Baseline
from rocmonitor.alerts.reference import FIRST_ERA
from rocmonitor.periods import Moment
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.store import baselines


class EraBaselines:
    """Finds the baseline that applied at a given time."""

    def __init__(self, snapshot: Snapshot, segment: str) -> None:
        snapshot.check_segment(segment)
        self._calendar = snapshot.calendar
        self._eras = baselines.eras(snapshot.state) if snapshot.state else []
        self._baselines = baselines.of_segment(snapshot.connection, snapshot.name, segment, snapshot.config)

    def era_before(self, end: Moment | None) -> int:
        """Find the era of the last period that starts before `end`. Without an end, it is the newest era."""
        starts = [era.start for era in self._eras]
        if end is not None:
            stop = self._calendar.first_from(self._calendar.moment(end))
            starts = [start for start in starts if start < stop]
        return max(starts, default=FIRST_ERA.start)

    def before(self, end: Moment | None) -> Baseline | None:
        """Give that era's baseline, or None while it is being learnt."""
        return self._baselines.get(self.era_before(end))
