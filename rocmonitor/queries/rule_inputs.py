"""Reading what the rules judge, for a pass and for the pages that give a segment's current AUC."""

import sqlalchemy as sa

from rocmonitor.alerts.account import Habits
from rocmonitor.alerts.judge import History, Memory, first_period_for_ages
from rocmonitor.alerts.reference import learning_periods
from rocmonitor.alerts.summaries import Series
from rocmonitor.alerts.young import LONGEST_LEARNING
from rocmonitor.config import ALL, MonitorConfig
from rocmonitor.periods import EVER
from rocmonitor.store import baselines, summaries
from rocmonitor.store.schema import Record


def read_rule_history(
    connection: sa.Connection, state: Record, config: MonitorConfig, habits: Habits, since: int, open_from: int
) -> History:
    """Read all that is remembered when the periods from `since` on are judged. Those before `open_from` have ended."""
    name, eras = state.monitor, baselines.eras(state)
    memory = Memory.of(baselines.of_segment(connection, name, ALL, config).values(), config)
    since = min(since, open_from - 1)
    ended = range(memory.start(since), open_from)
    series = summaries.series(connection, name, ended)
    whole = summaries.series(connection, name, range(memory.start(since, of_whole=True), open_from + 1), ALL)
    with_open = whole.get(ALL, Series.empty())
    series[ALL] = with_open.within(EVER.start, open_from)
    by_era = {era.start: baselines.of_era(connection, name, era.start, config, only=list(series)) for era in eras}
    tables = {}
    if habits.has_ages:
        length = LONGEST_LEARNING * learning_periods(config)
        openings = [(range(first_period_for_ages(era, config), era.stop), length) for era in eras if era.stop > since]
        tables = summaries.age_tables(connection, name, ended, openings=openings)
    return History(config, eras, by_era, series, with_open.within(open_from, EVER.stop), tables, habits)
