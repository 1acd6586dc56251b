"""`Monitor`: all that can be done with one model's scores."""

import dataclasses
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rocmonitor.alerts.rules import RULES
from rocmonitor.config import ALL, Config, MonitorConfig
from rocmonitor.deployment import Deployment, config_file
from rocmonitor.errors import ConfigError, InputError, did_you_mean
from rocmonitor.evaluation.delivery import Sender
from rocmonitor.evaluation.retention import Dropped, drop_kept_rows
from rocmonitor.evaluation.steps import Evaluation, catch_up, open_job, run_pass
from rocmonitor.ingest import spark
from rocmonitor.ingest.batch_names import BatchName
from rocmonitor.ingest.labels import LabelBatch, gather
from rocmonitor.ingest.receipts import Receipt
from rocmonitor.ingest.retraction import retract
from rocmonitor.ingest.scores import ScoreBatch
from rocmonitor.inputs import is_path, read_labels, read_scores
from rocmonitor.periods import Moment
from rocmonitor.queries.snapshot import Snapshot, read_monitor
from rocmonitor.queries.status import Status, read_status
from rocmonitor.queries.tables import (
    ALERT_COLUMNS,
    BATCH_COLUMNS,
    HISTORY_COLUMNS,
    Row,
    read_alerts,
    read_batches,
    read_history,
)
from rocmonitor.stats import Counters, Roc
from rocmonitor.store import monitors, pending, rollups, silences

if TYPE_CHECKING:
    import pandas as pd

Progress = Callable[[float], None]
DEPLOYMENT_KEYS = Config.model_fields.keys() - {"monitors"}


class Monitor:
    """One model's score, watched under a name. The keywords are the keys of the config file."""

    def __init__(self, name: str, **keys: Any) -> None:
        shared = {key: keys.pop(key) for key in DEPLOYMENT_KEYS & keys.keys()}
        for key in keys.keys() - MonitorConfig.model_fields.keys():
            if did_you_mean(key, DEPLOYMENT_KEYS):
                shared[key] = keys.pop(key)  # so that the error comes from the section that can name the right key
        config = config_file.parse({**shared, "monitors": {name: keys}}, "Monitor")
        self._attach(Deployment(config, Path.cwd()), name)

    @classmethod
    def open(cls, name: str, config: str | os.PathLike[str] | Deployment | None = None) -> Self:
        """A monitor of a config file: by default that in ROCMONITOR_CONFIG, else ./rocmonitor.toml."""
        monitor = cls.__new__(cls)
        monitor._attach(config if isinstance(config, Deployment) else Deployment.load(config), name)
        return monitor

    def _attach(self, deployment: Deployment, name: str) -> None:
        self.name, self.config = name, deployment.settings(name)
        self.deployment, self._store, self._calendar = deployment, deployment.store, self.config.calendar

    def _read(self, now: Moment | None = None) -> AbstractContextManager[Snapshot]:
        return read_monitor(self.deployment, self.name, now)

    def __repr__(self) -> str:
        return f"Monitor({self.name!r}, period={self.config.period!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets the settings, and makes its own connections."""
        if self._store.is_temporary:
            raise ConfigError("A database in memory cannot be shared with another process. Use a file or a server.")
        return self.open, (self.name, dataclasses.replace(self.deployment))

    def ingest(
        self,
        frame_or_path: Any,
        batch: str | None = None,
        replace: bool = False,
        append: bool = False,
        reference: bool = False,
        at: Moment | None = None,
        *,
        progress: Progress | None = None,
    ) -> Receipt:
        """Add scored rows as one batch: whole or not at all, and once however often it is retried."""
        data, now = frame_or_path, self._calendar.now()
        with _storing_nothing_on_error():
            name, moment = BatchName.of(data, batch), None if at is None else self._calendar.moment(at)
            scores = ScoreBatch(self._store, self.name, self.config, name, now, moment, replace, append, reference)
            # A validation set often numbers its rows as production does, so its ids must not attract labels.
            with_ids = not reference
            if spark.is_frame(data):
                return scores.land(spark.draft_of(data, self.config, now, moment, with_ids))
            chunks = read_scores(data, self.config, now, with_ids=with_ids, progress=progress)
            return scores.land(scores.read(chunks, may_have_grown=is_path(data)))

    def sink(self, stream: str | None = None) -> Callable[[Any, int], None]:
        """For `foreachBatch` of Spark Structured Streaming. A micro-batch that is replayed counts once."""

        def store(frame: Any, number: int) -> None:
            self.ingest(frame, f"stream {stream or spark.query_id(frame)} {number}", replace=True)

        return store

    def add_labels(self, frame_or_path: Any, batch: str | None = None, *, progress: Progress | None = None) -> Receipt:
        """Add or correct labels by id, before or after their scores. The next evaluation joins them."""
        if spark.is_frame(frame_or_path):
            raise InputError("Join labels to their scores in Spark, and ingest the result with replace=True.")
        now = self._calendar.now()
        with _storing_nothing_on_error():
            labels = LabelBatch(self._store, self.name, self.config, BatchName.of(frame_or_path, batch), now)
            return labels.land(gather(read_labels(frame_or_path, self.config, now, progress=progress)))

    def retract(self, batch: str | os.PathLike[str]) -> Receipt:
        """Take a batch out again: the latest of that name, or `name#2` as `batches` lists it."""
        return retract(self._store, self.name, self.config, os.fspath(batch) if is_path(batch) else str(batch))

    def evaluate(self, now: Moment | None = None) -> Evaluation:
        """One pass: pull the sources, join labels, restate the history, judge the rules and deliver."""
        return self.evaluate_with(Sender(self.deployment.channels), now)

    def evaluate_with(
        self, sender: Sender, now: Moment | None = None, stop: threading.Event | None = None
    ) -> Evaluation:
        """`evaluate`, as one of many monitors in a pass."""
        with open_job(self._store, self.name, self.config, self._calendar.now(now), stop) as job:
            job.channels = self.deployment.channel_keys(job.state.alert_memory.get("channels", ()))
            return run_pass(job, self.deployment.folder, sender)

    def history(
        self, window: int = 1, segment: str = ALL, since: Moment | None = None, until: Moment | None = None
    ) -> "pd.DataFrame":
        """A row for each period, oldest first, as of the last evaluation. `until` is exclusive."""
        with self._read() as snapshot:
            return self._frame(read_history(snapshot, window, segment, since, until), HISTORY_COLUMNS)

    def roc(self, since: Moment | None = None, until: Moment | None = None, segment: str = ALL) -> Roc:
        """The periods that start in the range, pooled. It includes batches that were not evaluated yet."""
        with self._read() as snapshot:
            is_behind = pending.anything(snapshot.connection, self.name)
        if is_behind:
            with open_job(self._store, self.name, self.config, self._calendar.now()) as job:
                catch_up(job)
        return self.counters(since, until, segment).roc(self.config.higher_is)

    def counters(self, since: Moment | None = None, until: Moment | None = None, segment: str = ALL) -> Counters:
        """What lies behind `roc`, unlabelled rows included, as of the last evaluation."""
        start = rollups.EVER.start if since is None else self._calendar.first_from(self._calendar.moment(since))
        stop = rollups.EVER.stop if until is None else self._calendar.first_from(self._calendar.moment(until))
        with self._read() as snapshot:
            snapshot.check_segment(segment)
            connection = snapshot.connection
            periods = [row.period for row in rollups.outline(connection, self.name, segment, range(start, stop))]
            return rollups.pooled(connection, self.name, segment, periods, self.config)

    def alerts(self) -> "pd.DataFrame":
        """A row for each incident, oldest first."""
        with self._read() as snapshot:
            return self._frame(read_alerts(snapshot), ALERT_COLUMNS)

    def batches(self) -> "pd.DataFrame":
        """A row for each batch of scores, oldest first."""
        with self._read() as snapshot:
            return self._frame(read_batches(snapshot), BATCH_COLUMNS)

    def segments(self) -> list[str]:
        """List what `segment` may be: "all", and then each `column=value` that has been ingested."""
        with self._read() as snapshot:
            return snapshot.segments()

    def status(self, now: Moment | None = None) -> Status:
        """How the monitor stands, and why. `now` stands in for the clock."""
        with self._read(now) as snapshot:
            return read_status(snapshot)

    def report(
        self,
        path: str | os.PathLike[str],
        window: int = 1,
        segment: str = ALL,
        since: Moment | None = None,
        until: Moment | None = None,
    ) -> None:
        """Write one HTML file with the verdict and the charts. It needs the extra `charts`."""
        from rocmonitor.report.html_report import write_report

        write_report(self.deployment, self.name, path, window, segment, since, until)

    def silence(self, until: Moment | None, rule: str | None = None) -> None:
        """Send nothing about one rule, or any, before `until`. Incidents are still recorded. None ends the silence."""
        if rule is not None and rule not in RULES:
            raise InputError(f'There is no rule "{rule}".{did_you_mean(rule, RULES)} The rules: {", ".join(RULES)}.')
        with self._store.write() as connection:
            monitors.lock(connection, self.name, self.config)
            if until is None:
                silences.lift(connection, self.name, rule)
            else:
                silences.put(connection, self.name, rule or silences.EVERY_RULE, self._calendar.moment(until))

    def accept(self, since: Moment | None = None, *, undo: bool = False) -> datetime:
        """Take the periods from `since` on as the new normal, as after a retraining. Returns the first one's start.

        Earlier periods keep their reference and their history. The next evaluation resolves what is firing.
        """
        first = self._calendar.first_from(self._calendar.now(since))
        with open_job(self._store, self.name, self.config, self._calendar.now()) as job, job.write() as connection:
            if undo and first not in job.state.eras:
                accepted = ", ".join(self._calendar.show(self._calendar.start(era)) for era in job.state.eras)
                raise InputError(f"No new normal starts at that time. Accepted so far: {accepted or 'none'}.")
            eras = set(job.state.eras) - {first} if undo else {*job.state.eras, first}
            monitors.update(connection, self.name, eras=sorted(eras))
        return self._calendar.start(first).astimezone(self._calendar.zone)

    def prune(self, before: Moment | None = None) -> Dropped:
        """Drop the kept rows, and so the ids, of the settled periods that ended by `before`. The history stays."""
        now = self._calendar.now()
        with open_job(self._store, self.name, self.config, now) as job:
            catch_up(job)
            return drop_kept_rows(job, now if before is None else self._calendar.moment(before))

    def _frame(self, rows: list[Row], columns: dict[str, type]) -> "pd.DataFrame":
        import pandas as pd

        dtypes: dict[type, Any] = {str: object, datetime: pd.DatetimeTZDtype("us", self._calendar.zone)}
        return pd.DataFrame(
            {name: pd.Series([row[name] for row in rows], dtype=dtypes.get(of, of)) for name, of in columns.items()}
        )


@contextmanager
def _storing_nothing_on_error() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{error} Nothing was stored.") from None
