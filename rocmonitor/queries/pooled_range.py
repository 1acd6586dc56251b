"""Pooling a range of periods, with the young ones kept apart where their labels would mislead."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rocmonitor.alerts.account import Account, are_labels_fair
from rocmonitor.alerts.cutoffs import flags_no_labels
from rocmonitor.alerts.wording import label_words, show_labelled_range, show_version
from rocmonitor.config import MonitorConfig
from rocmonitor.errors import listing
from rocmonitor.periods import Moment
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.queries.unseen import recount_unseen
from rocmonitor.stats import Counters, Point
from rocmonitor.store import pending, rollups


class Pooled(NamedTuple):
    """A range of periods, in two parts. It is of one version of the model, so that its scores have one scale."""

    fair: Counters  # the periods whose labels can be trusted
    young: Counters  # the others, where their labels so far would mislead
    young_periods: list[int]
    cutoff: float | None  # the score from which the last period's rows get no label
    version: str = ""
    other_versions: tuple[str, ...] = ()  # they have rows in the range too, the largest first

    @property
    def whole(self) -> Counters:
        """Both parts together."""
        return Counters.merge([self.fair, self.young]) if self.young_periods else self.fair

    def has_no_labels_at(self, threshold: float | None, higher_is: str) -> bool:
        """Whether all the rows that a threshold flags lie past the cut-off."""
        return flags_no_labels(threshold, self.cutoff, higher_is)

    def threshold_in(self, period: int, config: MonitorConfig) -> float | None:
        """The threshold that the settings give in a period, or that their column gives for most of these rows."""
        return self.whole.threshold if config.threshold_column else config.threshold_in(period)

    def flagging(self, share: float, higher_is: str) -> Point | None:
        """Find the threshold that flags at most this share of all scored rows. Its `tpr` is the share that it flags."""
        return Counters(self.whole.scores).roc(higher_is).threshold_for(flag_rate=share)

    def notes(self, config: MonitorConfig) -> list[str]:
        """The sentences that say what figures from `fair` leave out."""
        notes = [] if self.cutoff is None else [f"{show_labelled_range(self.cutoff, config).capitalize()}."]
        if self.other_versions:
            others = listing([name or show_version(name) for name in self.other_versions])
            notes.append(
                f"This is of {show_version(self.version)} alone, as each version has its own scale. The range also "
                f"holds {others}: choose one with --version, or as the segment {config.segment_of('NAME')}.",
            )
        if self.young_periods:
            span = config.calendar.show_periods(self.young_periods[0], self.young_periods[-1])
            known = f"{self.young.positives.count:,} {label_words(config).positive}s"
            settles = config.calendar.show(config.calendar.end(self.young_periods[0]) + config.labels.wait)
            notes.append(
                f"Young periods are left out, as their labels are still coming: {span}. They have {known} so far, "
                f"which would mislead, and the first of them settles on {settles}."
            )
        return notes


def pool_range(
    snapshot: Snapshot,
    segment: str,
    since: Moment | None,
    until: Moment | None,
    version: str | None = None,
    *,
    with_pending: bool = True,
) -> Pooled:
    """Pool the periods that start from `since` and before `until`: `with_pending`, or as of the last pass.

    Only the rows of one `version` are taken, by default the one with most.

    Raises:
        InputError: The monitor has no such segment or version, or a time cannot be read.
    """
    snapshot.check_segment(segment)
    if version is not None:
        snapshot.check_has_versions()
        snapshot.check_segment(snapshot.config.segment_of(version))
    periods = snapshot.periods(since, until)
    has_pending = with_pending and pending.anything(snapshot.connection, snapshot.name)
    changed = dict(recount_unseen(snapshot, segment)) if has_pending else {}
    recounted = {period: of for period, of in changed.items() if period in periods}
    return pool(snapshot, segment, periods, recounted, None if version is None else str(version))


def pool(
    snapshot: Snapshot, segment: str, periods: range, recounted: Mapping[int, Counters], version: str | None = None
) -> Pooled:
    """Pool the stored `periods`, with the `recounted` counters in place of some."""
    connection, name, config, habits = snapshot.connection, snapshot.name, snapshot.config, snapshot.habits
    stored = [row for row in rollups.outline(connection, name, segment, periods) if row.period not in recounted]
    waiting = [row.period for row in stored if not row.is_complete]
    ready = [rollups.pooled(connection, name, segment, [row.period for row in stored if row.is_complete], config)]
    young = list(rollups.accounts(connection, name, segment, waiting, config, habits))
    for period, counters in recounted.items():
        account = Account.at(snapshot.clock, counters, period, config, habits)
        if account.is_complete or not counters.row_count:
            ready.append(account.shown)
        else:
            young.append(account)
    others: list[str] = []
    if version is None:
        version, *others = _by_size([*ready, *(each.shown for each in young if each.is_fair)], young)
    ready = [each.of_version(version) for each in ready]
    young = [each for each in young if version in each.stored.versions]
    cutoff = habits.cutoff_in(periods[-1], version).score if periods else None
    if cutoff is not None and stored:
        (last,) = rollups.accounts(connection, name, segment, [stored[-1].period], config, habits)
        cutoff = last.cutoffs.get(version) if version in last.stored.versions else cutoff
    young_rows, scale = Counters.merge(each.shown.of_version(version) for each in young), (version, tuple(others))
    # A tilt of the labels can be too slight to show in any one period, so they are tested together too.
    awaited = Counters.merge(each.counted.of_version(version) for each in young)
    if young and not (all(each.is_fair for each in young) and are_labels_fair(awaited, config, habits)):
        return Pooled(Counters.merge(ready), young_rows, sorted(each.period for each in young), cutoff, *scale)
    return Pooled(Counters.merge([*ready, young_rows] if young else ready), Counters(), [], cutoff, *scale)


def _by_size(fair: Sequence[Counters], young: Sequence[Account]) -> list[str]:
    """The versions by their rows, the largest first. Those that have only young rows follow the others."""
    sizes = Counter[str](), Counter[str]()
    for size, many in zip(sizes, (fair, [each.stored for each in young]), strict=True):
        for scale, part in (item for counters in many for item in counters.by_scale.items()):
            size[scale.version] += part.row_count
    return sorted(sizes[0] + sizes[1], key=lambda name: (-sizes[0][name], -sizes[1][name], name)) or [""]
