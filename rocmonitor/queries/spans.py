"""A long history in fewer rows, each of which pools the counters of several periods."""

import math
from itertools import groupby
from statistics import median

from rocmonitor.alerts.reference import FEWEST_LABELS
from rocmonitor.config import MonitorConfig
from rocmonitor.queries import Row
from rocmonitor.queries.era_baselines import EraBaselines
from rocmonitor.queries.figures import history_rows
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.queries.tables import read_history
from rocmonitor.store import rollups

FEWEST_POINTS, USUAL_POINTS, MOST_POINTS = 25, 100, 200  # on a chart; beyond the last they run together
THIN_SHARE = 0.2  # of the labels that a row usually has
OF_LABELS = ("auc", "auc_ci_low", "auc_ci_high", "best_threshold")
NOISY_FIGURES = (*OF_LABELS, "psi")


def fewest_labels(row: Row) -> int:
    """Count the rarer label of a history row."""
    return int(min(row["positives"], row["negatives"]))


def without_first_labels(rows: list[Row]) -> list[Row]:
    """Blank the rows that have not settled and rest on a handful of labels, as a line would end in a spike of chance.

    Their limit is that of a projection. A history that holds nothing better is left as it is.
    """
    blank = dict.fromkeys(OF_LABELS) | {"note": "too few labels so far"}
    is_thin = [row["auc"] is not None and not row["settled"] and fewest_labels(row) < 2 * FEWEST_LABELS for row in rows]
    steady = [row | blank if thin else row for row, thin in zip(rows, is_thin, strict=True)]
    return steady if any(row["auc"] is not None for row in steady) else rows


def span_size(config: MonitorConfig, periods: range) -> int:
    """Choose how many periods a row pools. A window of the monitor's is best, as its rows are stored already."""
    fitting = (size for size in config.window_sizes[1:] if FEWEST_POINTS <= len(periods) / size <= MOST_POINTS)
    return next(fitting, math.ceil(len(periods) / USUAL_POINTS))


def read_spans(snapshot: Snapshot, segment: str, periods: range, size: int) -> list[Row]:
    """Read a history row for each `size` periods of the range, counted back from its end. The rows do not overlap.

    Unlike a window's row, each has the start of its first period as `period_start`. A nearly empty one, as at the edge
    of a season, would be a spike of pure chance, so it keeps only its counts.
    """
    read = _stored_windows if size in snapshot.config.window_sizes else _pooled_anew
    rows = [row | {"period_start": row["window_start"]} for row in read(snapshot, segment, periods, size)]
    thin = THIN_SHARE * median(map(fewest_labels, rows))
    blank = dict.fromkeys(NOISY_FIGURES) | {"note": "too few labels"}
    return [row | blank if row["auc"] is not None and fewest_labels(row) < thin else row for row in rows]


def _stored_windows(snapshot: Snapshot, segment: str, periods: range, size: int) -> list[Row]:
    since, until = snapshot.calendar.start(periods.start), snapshot.calendar.start(periods.stop)
    rows: list[Row] = []
    for row in reversed(read_history(snapshot, size, segment, since, until)):
        if not rows or row["period_start"] < rows[-1]["window_start"]:
            rows.append(row)
    return rows[::-1]


def _pooled_anew(snapshot: Snapshot, segment: str, periods: range, size: int) -> list[Row]:
    connection, name, config = snapshot.connection, snapshot.name, snapshot.config
    baselines = EraBaselines(snapshot, segment)
    outline = rollups.outline(connection, name, segment, periods)
    stored = {
        of.period: of for of in rollups.accounts(connection, name, segment, [row.period for row in outline], config)
    }
    stops = sorted({periods.stop - (periods[-1] - period) // size * size for period in stored})
    spans = [range(max(stop - size, periods.start), stop) for stop in stops]
    rows = []
    for baseline, of_era in groupby(spans, lambda span: baselines.before(config.calendar.start(span.stop))):
        rows += history_rows(name, segment, stored, list(of_era), baseline)
    return list(map(config.calendar.in_local_time, rows))
