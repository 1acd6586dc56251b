"""A long history in fewer rows, each of which pools the counters of several periods."""

from itertools import groupby

from rocmonitor.evaluation.figures import figures, history_key
from rocmonitor.queries.references import References
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.queries.tables import Row, in_local_time
from rocmonitor.store import rollups


def read_spans(snapshot: Snapshot, segment: str, periods: range, size: int) -> list[Row]:
    """Read a history row for each `size` periods of the range, counted back from its end. The rows do not overlap.

    Unlike a window's row, each has the start of its first period as `period_start`.
    """
    connection, name, config = snapshot.connection, snapshot.name, snapshot.config
    references, rows = References(snapshot, segment), []
    outline = rollups.outline(connection, name, segment, periods)
    for steps_back, group in groupby(outline, lambda counts: (periods[-1] - counts.period) // size):
        members, stop = list(group), periods.stop - steps_back * size
        key = history_key(name, segment, range(max(stop - size, periods.start), stop), config)
        counters = rollups.pooled(connection, name, segment, [counts.period for counts in members], config)
        row = key | figures(counters, references.before(key["period_end"]), config)
        row |= {"period_start": key["window_start"], "settled": all(counts.settled for counts in members)}
        rows.append(in_local_time(snapshot, row))
    return rows
