"""Vintages: the positive rate and the AUC of each period as they stood at each label age, beside the reference's."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from rocmonitor.alerts.ages import AGES, rows_below
from rocmonitor.alerts.judge import first_period_for_ages
from rocmonitor.alerts.reference import learning_periods
from rocmonitor.alerts.young import LONGEST_LEARNING, reference_by_age
from rocmonitor.queries import Row
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.stats import Counters
from rocmonitor.stats.arrays import Floats, Integers
from rocmonitor.store import baselines, rollups, summaries

EVERY_AGE_UP_TO = 400  # periods. Beyond it, as with hours, only the ends of the age classes are listed
VINTAGE_COLUMNS = {"period_start": datetime, "age": int, "row_count": int, "positives": int} | dict.fromkeys(
    ["positive_rate", "auc", "reference_positive_rate", "reference_auc"], float
)


# The columns of the sums that `_by_age` gives.
ROW_COUNT, POSITIVE_COUNT, ROW_WEIGHT, POSITIVE_WEIGHT, PLACEMENTS = SUMS = range(5)


class AtEqualAge(NamedTuple):
    """The `SUMS` of young rows, beside those of the reference at the same age."""

    age: int | None  # None where periods of several ages are pooled
    own: Floats
    usual: Floats  # scaled to as many rows
    usual_rows: float  # from how many it was measured

    @staticmethod
    def pooled(parts: Sequence["AtEqualAge"]) -> "AtEqualAge":
        """Add up periods, each at its own age."""
        _, own, usual, usual_rows = zip(*parts, strict=True)
        return AtEqualAge(None, np.sum(own, axis=0), np.sum(usual, axis=0), min(usual_rows))


class Vintages(NamedTuple):
    """Some periods by label age. Each has a row of `SUMS` for each age, which is NaN until it has reached that age."""

    ages: Integers
    periods: dict[int, Floats]
    reference: Floats  # the sums of the reference by age, over those of its periods that have reached each age
    reference_periods: list[int]

    @property
    def has_late_positives(self) -> bool:
        """Whether any period gained a positive after it had ended."""
        return any((sums[:, POSITIVE_COUNT] > sums[0, POSITIVE_COUNT]).any() for sums in self.periods.values())

    @property
    def quarters(self) -> list[int]:
        """The places among the `ages` that lie a quarter, half, three quarters and all of the way to the oldest."""
        return sorted({round((len(self.ages) - 1) * quarter / 4) for quarter in range(1, 5)})

    def at_equal_age(self, periods: Sequence[int]) -> dict[int, AtEqualAge]:
        """Each of these periods at the oldest age that the reference has reached too, unless it is part of that."""
        found = {}
        for period in periods:
            if period in self.periods and period not in self.reference_periods:
                both = np.flatnonzero((self.periods[period][:, ROW_COUNT] > 0) & (self.reference[:, ROW_COUNT] > 0))
                if len(both):
                    own, usual = self.periods[period][both[-1]], self.reference[both[-1]]
                    scaled = usual * own[ROW_COUNT] / usual[ROW_COUNT]
                    found[period] = AtEqualAge(int(self.ages[both[-1]]), own, scaled, usual[ROW_COUNT])
        return found


def read_vintages(snapshot: Snapshot, segment: str, periods: range) -> Vintages:
    """Read those of the `periods` whose labels' ages are known, as of the last pass.

    Raises:
        InputError: The monitor has no such segment.
    """
    snapshot.check_segment(segment)
    connection, name, config = snapshot.connection, snapshot.name, snapshot.config
    tables = summaries.age_tables(connection, name, periods, segment).get(segment)
    if not tables or snapshot.state is None:
        return Vintages(np.zeros(0, np.int64), {}, np.zeros((0, len(SUMS))), [])
    chosen = tables.periods.tolist()
    era, length = baselines.era_of(snapshot.state, chosen[-1]), LONGEST_LEARNING * learning_periods(config)
    opening = range(first_period_for_ages(era, config), era.stop), length
    first_tables = summaries.age_tables(connection, name, range(era.stop, era.stop), segment, [opening]).get(segment)
    by_age = reference_by_age(first_tables, config) if first_tables else None
    usual = by_age.periods.tolist() if by_age else []
    accounts = rollups.accounts(connection, name, segment, sorted({*chosen, *usual}), config)
    stored = {each.period: each.awaited_rows for each in accounts}
    oldest = max(int(counters.changes["age"].max(initial=0)) for counters in stored.values())
    oldest = max(oldest, config.labels.wait // config.calendar.length)
    ages = np.arange(oldest + 1) if oldest <= EVERY_AGE_UP_TO else AGES[: AGES.searchsorted(oldest) + 1]
    ended = config.calendar.period_of(min(snapshot.now, snapshot.state.evaluated_at or snapshot.now)) - 1
    sums = {}
    for period, counters in stored.items():
        sums[period] = np.where(ages[:, None] <= ended - period, _by_age(counters, ages, config.higher_is), np.nan)
    reference = np.nansum([np.zeros((len(ages), len(SUMS))), *(sums[period] for period in usual)], axis=0)
    return Vintages(ages, {period: sums[period] for period in chosen}, reference, usual)


def vintage_figures(sums: Floats) -> list[tuple[float | None, float | None]]:
    """The positive rate and the AUC at each age, from the sums of one period or of several."""
    return [
        (positives / weight if weight > 0 else None, min(placed / positives, 1.0) if 0 < positives < weight else None)
        for _, _, weight, positives, placed in sums.tolist()
    ]


def vintage_rows(snapshot: Snapshot, vintages: Vintages) -> list[Row]:
    """List a row for each period and each age that it has reached."""
    rows, reference = [], vintage_figures(vintages.reference)
    for period, sums in vintages.periods.items():
        start = snapshot.local(snapshot.calendar.start(period))
        for age, counts, own, usual in zip(vintages.ages, sums, vintage_figures(sums), reference, strict=True):
            if not np.isnan(counts[ROW_COUNT]):
                values = start, int(age), round(counts[ROW_COUNT]), round(counts[POSITIVE_COUNT]), *own, *usual
                rows.append(dict(zip(VINTAGE_COLUMNS, values, strict=True)))
    return rows


def _by_age(counters: Counters, ages: Integers, higher_is: str) -> Floats:
    """At each age: the rows and the positives, the weight of both, and the positives' weight times their AUC.

    That AUC is against all rows of the same version that are not yet known to be positive.
    """
    if len(versions := counters.versions) > 1:
        return np.asarray(sum(_by_age(own, ages, higher_is) for own in versions.values()))
    rows, positives, bins = counters.scores, counters.positives, counters.positives.bins
    late = counters.late_positives
    is_later = late["age"] > ages[:, None]
    count = positives.count - is_later @ late["count"]
    weight = np.where(count > 0.5, positives.weight - is_later @ late["weight"], 0)
    outscored = bins.mass @ rows_below(rows, bins.middles)
    outscored = outscored - is_later @ (late["weight"] * rows_below(rows, late["score"]))
    placed = np.clip((outscored - weight**2 / 2) / np.maximum(rows.weight - weight, 1e-300), 0, weight)
    placed = placed if higher_is == "positive" else weight - placed
    return np.stack(np.broadcast_arrays(rows.count, count, rows.weight, weight, placed), axis=-1)
