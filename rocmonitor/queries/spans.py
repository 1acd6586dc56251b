"""A long history in fewer rows, each of which pools the counters of several periods."""

from itertools import groupby

from rocmonitor.evaluation.figures import figures, history_key
from rocmonitor.queries.references import References
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.queries.tables import Row, in_local_time
from rocmonitor.stats import Counters
from rocmonitor.store import rollups


def read_spans(snapshot: Snapshot, segment: str, periods: range, size: int) -> list[Row]:
    """Read a history row for each `size` periods of the range, counted back from its end. The rows do not overlap.

    Unlike a window's row, each has the start of its first period as `period_start`.
    """
    connection, name, config = snapshot.connection, snapshot.name, snapshot.config
    references = References(snapshot, segment)
    settled = {counts.period: counts.settled for counts in rollups.outline(connection, name, segment, periods)}
    stored = rollups.counters(connection, name, segment, list(settled), config)
    rows = []
    for steps_back, group in groupby(stored, lambda pair: (periods[-1] - pair[0]) // size):
        members, stop = dict(group), periods.stop - steps_back * size
        key = history_key(name, segment, range(max(stop - size, periods.start), stop), config)
        counters = Counters.merge(members.values())
        row = key | figures(counters, references.before(key["period_end"]), config)
        row |= {"period_start": key["window_start"], "settled": all(settled[period] for period in members)}
        rows.append(in_local_time(snapshot, row))
    return rows
