"""The counters of a range of periods, as of the last evaluation."""

from rocmonitor.periods import Moment
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.stats import Counters
from rocmonitor.store import rollups


def read_counters(snapshot: Snapshot, since: Moment | None, until: Moment | None, segment: str) -> Counters:
    """Pool the periods that start in the range. `until` is exclusive.

    Raises:
        InputError: The monitor has no such segment, or a time cannot be read.
    """
    snapshot.check_segment(segment)
    calendar = snapshot.calendar
    start = rollups.EVER.start if since is None else calendar.first_from(calendar.moment(since))
    stop = rollups.EVER.stop if until is None else calendar.first_from(calendar.moment(until))
    periods = [row.period for row in rollups.outline(snapshot.connection, snapshot.name, segment, range(start, stop))]
    return rollups.pooled(snapshot.connection, snapshot.name, segment, periods, snapshot.config)
