"""The messages that a live monitor would have sent over a history, each on the day that it would have gone.

The rows and labels go through the real ingest and the real pass, in a database that is thrown away. Each is delivered
only when it would have been known, so a replay cannot do better than a live monitor would have.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from rocmonitor.alerts.channels import as_webhook_body
from rocmonitor.alerts.messages import Message
from rocmonitor.config import Config, MonitorConfig
from rocmonitor.deployment import Deployment
from rocmonitor.errors import InputError
from rocmonitor.evaluation.history import restate
from rocmonitor.evaluation.incidents import judge
from rocmonitor.evaluation.job import Job, open_job
from rocmonitor.evaluation.projections import project_young_periods
from rocmonitor.evaluation.steps import catch_up
from rocmonitor.ingest.batch_names import BatchName
from rocmonitor.ingest.candidates import NEVER, Candidates
from rocmonitor.ingest.destination import Destination
from rocmonitor.ingest.hashes import hash_columns
from rocmonitor.ingest.labels import LabelBatch
from rocmonitor.ingest.late_labels import LateLabels, from_input, together
from rocmonitor.ingest.row_sets import concatenate
from rocmonitor.ingest.scores import Options, ScoreBatch
from rocmonitor.ingest.tally import split_by
from rocmonitor.inputs.reader import read_labels, read_scores
from rocmonitor.inputs.rows import NO_TIME, Labels, Rows
from rocmonitor.periods import DAY, Calendar
from rocmonitor.queries import Row
from rocmonitor.stats import NEGATIVE, POSITIVE, UNLABELLED
from rocmonitor.stats.arrays import Integers
from rocmonitor.store import monitors, rollups, settings

REPLAY_COLUMNS = {"at": datetime, "state": str, "rule": str, "segment": str, "text": str}
MOST_PERIODS = 30_000  # over three years of hours, in about ten minutes
UNDATED = (
    "Labels without a date are taken as known at once, which is sooner than they came. "
    "Name the column that dates them with labels.known_at."
)


@dataclass(frozen=True)
class Replay:
    """What a replay found.

    Attributes:
        messages: A row for each, with the `REPLAY_COLUMNS`.
        alerts: How many of them told that something fires.
        start: When the first period started.
        end: When the last pass ran.
        notes: What the user should know of the input.
        deployment: Holds the monitor as it stood at the end, until this is dropped.
    """

    messages: list[Row]
    alerts: int
    start: datetime
    end: datetime
    notes: tuple[str, ...]
    deployment: Deployment

    @property
    def years(self) -> float:
        """The time that was replayed."""
        return (self.end - self.start) / (365.25 * DAY)


def replay(
    name: str,
    config: MonitorConfig,
    scores: Any,
    labels: Any = None,
    *,
    with_history: bool = False,
    progress: Callable[[float], None] | None = None,
) -> Replay:
    """Run a pass at the end of each period that the `scores` span. `with_history` states the history at the end.

    Raises:
        InputError: An input cannot be read, has no times, or spans too many periods.
    """
    config, calendar = MonitorConfig.parse(settings.to_store(config), "The settings"), config.calendar
    present = calendar.now()
    rows, late, notes = _read(config, scores, labels, present)
    assert rows.times is not None
    rows_in = dict(split_by(calendar.periods_of(rows.times)))
    labels_in = dict(split_by(np.maximum(_periods_known(late, rows, calendar), min(rows_in))))
    periods = range(min(rows_in), max(rows_in) + 1)
    if len(periods) > MOST_PERIODS:
        raise InputError(
            f"The rows span {len(periods):,} periods, and a replay takes {MOST_PERIODS:,}. Use a longer period."
        )
    if after_the_end := sum(len(positions) for period, positions in labels_in.items() if period not in periods):
        notes += (f"{after_the_end:,} labels became known after the last rows, where the replay ends.",)
    deployment = Deployment(Config(database="sqlite://", monitors={name: config}), Path.cwd())
    sent: list[tuple[datetime, Message]] = []
    with open_job(deployment, name) as job:
        for done, period in enumerate(periods, start=1):
            job = _at(job, min(calendar.end(period), present))
            _deliver(job, period, rows.take(rows_in.get(period, slice(0))), late[labels_in.get(period, slice(0))])
            sent += ((job.now, message) for message in _run_pass(job))
            if progress:
                progress(done / len(periods))
        if with_history:
            _state_history(job)
        job.lease.release(evaluated_at=job.now)
    alerts = sum(any(event.state == "firing" for event in message.events) for _, message in sent)
    bodies = ({"at": moment, **as_webhook_body(message.to_json())} for moment, message in sent)
    messages = [calendar.in_local_time({column: body[column] for column in REPLAY_COLUMNS}) for body in bodies]
    return Replay(messages, alerts, calendar.start(periods[0]), job.now, notes, deployment)


def _read(config: MonitorConfig, scores: Any, labels: Any, now: datetime) -> tuple[Rows, LateLabels, tuple[str, ...]]:
    """The rows as they stood at the end of their periods, the labels that came apart from them, and notes."""
    chunks = list(read_scores(scores, config, now, labels_may_follow=labels is not None))
    if not chunks:
        raise InputError("There are no rows to replay. Check the file, and `ignore`.")
    shared = set.intersection(*(set(chunk.features) for chunk in chunks))
    rows = concatenate([replace(of, features={name: of.features[name] for name in shared}) for of in chunks])
    if rows.times is None:
        raise InputError(
            f'A replay needs the time of each row. Name its column with the setting time, now "{config.time}".'
        )
    if labels is not None and rows.ids is None:
        raise InputError(
            f'Labels join rows by id, and the rows have no column "{config.id}". Name it with the setting id.'
        )
    is_labelled = np.isin(rows.labels, [POSITIVE, NEGATIVE])
    has_undated = bool((is_labelled if rows.known is None else is_labelled & (rows.known == NO_TIME)).any())
    given = together(from_input(chunk, 0) for chunk in (() if labels is None else read_labels(labels, config, now)))
    has_undated |= not given["is_dated"].all()
    rows, withheld = _without_later_labels(rows, config.calendar)
    return rows, together([withheld, given]), (*rows.notes, *([UNDATED] if has_undated else []))


def _without_later_labels(rows: Rows, calendar: Calendar) -> tuple[Rows, LateLabels]:
    """Take out of the rows the labels that became known after their period. Rows without an id are given one."""
    if rows.known is None or rows.times is None:
        return rows, together([])
    known = np.maximum(rows.known, rows.times + 1) - 1  # a label of midnight sharp is known as the day before ends
    is_late = calendar.periods_of(known) > calendar.periods_of(rows.times)
    is_late &= np.isin(rows.labels, [POSITIVE, NEGATIVE])
    ids = np.zeros((len(rows), 2), np.uint64) if rows.ids is None else rows.ids.copy()
    lacking = ~ids.any(axis=1) & is_late
    ids[lacking] = hash_columns([np.flatnonzero(lacking) + 1])[:, None]
    late = from_input(Labels(ids[is_late], rows.labels[is_late], rows.times[is_late], rows.known[is_late]), 0)
    labels, known = np.where(is_late, np.int8(UNLABELLED), rows.labels), np.where(is_late, NO_TIME, rows.known)
    return replace(rows, ids=ids, labels=labels, known=known), late


def _periods_known(late: LateLabels, rows: Rows, calendar: Calendar) -> Integers:
    """The period by whose end each label was known. One without a date comes with its row, or else at its time."""
    if not len(late):
        return np.zeros(0, np.int64)
    assert rows.ids is not None and rows.times is not None
    scored = Candidates(rows.ids[:, 0], rows.times, rows.times).up_to(late["id"][:, 0], NEVER - 1)
    with_its_row = np.where(scored.counts > 0, scored.targets, rows.times.min())
    undated = np.where(late["time"] == NO_TIME, with_its_row, late["time"])
    return calendar.periods_of(np.where(late["is_dated"], late["known"] - 1, undated))


def _at(job: Job, now: datetime) -> Job:
    with job.read() as connection:
        return replace(job, now=now, state=monitors.find(connection, job.name) or job.state, states_history=False)


def _deliver(job: Job, period: int, rows: Rows, late: LateLabels) -> None:
    destination, name = Destination(job, job.name, job.config, job.now), job.config.calendar.show_period(period)
    if len(rows):
        batch = ScoreBatch(destination, BatchName(name, is_chosen=True), Options(append=True))
        batch.read([rows])
        batch.commit()
    if len(late):
        late["arrival"] = np.arange(len(late))
        label_batch = LabelBatch(destination, BatchName(f"labels of {name}", is_chosen=True))
        label_batch.add(late)
        label_batch.commit()


def _run_pass(job: Job) -> Iterator[Message]:
    catch_up(job)
    restate(job)
    yield from filter(None, [judge(job, source_errors=(), channels=(), pagers=())])


def _state_history(job: Job) -> None:
    job = replace(_at(job, job.now), states_history=True)
    with job.write() as connection:
        rollups.mark_all_stale(connection, job.name)
    restate(job)
    project_young_periods(job)
    judge(job, source_errors=(), channels=(), pagers=())
