"""The versions of a monitor's model, each beside the one that it took over from."""

from datetime import datetime

import numpy as np

from rocmonitor.alerts.rollout import Lineup
from rocmonitor.alerts.young import Projector
from rocmonitor.config import ALL
from rocmonitor.periods import EVER
from rocmonitor.queries import Row
from rocmonitor.queries.figures import history_rows
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.stats import Counters
from rocmonitor.stats.versions import mean_auc
from rocmonitor.store import rollups, summaries

VERSION_COLUMNS = (
    {"version": str, "start": datetime, "end": datetime, "row_count": int}
    | dict.fromkeys(["share", "threshold", "flag_rate"], float)
    | {"positives": int, "auc": float, "auc_low": float, "auc_high": float, "is_projected": bool, "predecessor": str}
    | dict.fromkeys(["predecessor_auc", "same_days_auc", "predecessor_same_days_auc"], float)
)


def read_releases(snapshot: Snapshot) -> dict[str, int]:
    """Read the first period of each version, oldest first."""
    config = snapshot.config
    firsts = rollups.first_periods(snapshot.connection, snapshot.name) if config.version else {}
    named = ((first, config.version_of(segment)) for segment, first in firsts.items())
    return {version: first for first, version in sorted((first, version) for first, version in named if version)}


def read_versions(snapshot: Snapshot) -> list[Row]:
    """Read a row for each version, oldest first, as of the last pass.

    Raises:
        InputError: The monitor has no setting `version`.
    """
    snapshot.check_has_versions()
    connection, name, config = snapshot.connection, snapshot.name, snapshot.config
    lineup = Lineup(config, summaries.series(connection, name, EVER), summaries.age_tables(connection, name, EVER))
    all_rows = {row.period: row.row_count for row in rollups.outline(connection, name, ALL)}
    rows: dict[str, Row] = {}
    largest_in: dict[int, tuple[int, str]] = {}  # of the versions so far, by period
    for version, first in read_releases(snapshot).items():
        outline = rollups.outline(connection, name, config.segment_of(version))
        span = range(first, outline[-1].period + 1)
        row: Row = dict.fromkeys(VERSION_COLUMNS)
        row |= _figures(snapshot, lineup, version, [each.period for each in outline])
        row["share"] = row["row_count"] / sum(all_rows.get(period, 0) for period in span)
        if (before := max((period for period in largest_in if period <= first), default=None)) is not None:
            row |= _beside(lineup, version, rows[largest_in[before][1]])
        for each in outline:
            largest_in[each.period] = max(largest_in.get(each.period, (0, "")), (each.row_count, version))
        rows[version] = row
    return list(map(snapshot.calendar.in_local_time, rows.values()))


def _figures(snapshot: Snapshot, lineup: Lineup, version: str, periods: list[int]) -> Row:
    config, calendar, segment = snapshot.config, snapshot.calendar, snapshot.config.segment_of(version)
    accounts = list(rollups.accounts(snapshot.connection, snapshot.name, segment, periods, config, snapshot.habits))
    span = range(periods[0], periods[-1] + 1)
    (pooled,) = history_rows(snapshot.name, segment, {each.period: each for each in accounts}, [span], None)
    projected = None if all(each.is_fair for each in accounts) else _projected(snapshot, lineup, version, span)
    auc = projected or mean_auc(Counters.merge(each.shown for each in accounts if each.is_fair), config.higher_is)
    return {
        "version": version,
        "start": calendar.start(span.start),
        "end": calendar.start(span.stop),
        **{column: pooled[column] for column in ("row_count", "threshold", "flag_rate", "positives")},
        **dict(zip(("auc", "auc_low", "auc_high"), auc or (), strict=False)),
        "is_projected": projected is not None,
    }


def _projected(snapshot: Snapshot, lineup: Lineup, version: str, span: range) -> list[float] | None:
    """What its young periods are heading for. The job's settled periods say how labels come."""
    whole, own = lineup.tables.get(ALL), lineup.tables.get(snapshot.config.segment_of(version))
    if not (whole and own):
        return None
    now = int(whole.periods[-1])
    series, tables = lineup.in_the_job(version, lineup.series[ALL], whole)
    assert tables
    figures = Projector(series, tables, now, snapshot.config).over(np.array([span[0]]), np.array([min(span[-1], now)]))
    return None if np.isnan(figures).any() else figures[:3, 0].tolist()


def _beside(lineup: Lineup, version: str, predecessor: Row) -> Row:
    row = {"predecessor": predecessor["version"], "predecessor_auc": predecessor["auc"]}
    if {version, predecessor["version"]} <= lineup.periods.keys():
        now = lineup.series[ALL].periods[-1]
        shared = lineup.beside(version, lineup.periods[version][0], now, predecessor["version"])
        if shared.has_enough_labels:
            row |= {"same_days_auc": float(shared.auc), "predecessor_same_days_auc": float(shared.other_auc)}
    return row
