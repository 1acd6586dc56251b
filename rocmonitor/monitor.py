"""`Monitor`: all that can be done with one model's scores."""

import dataclasses
import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rocmonitor.config import ALL, Config, MonitorConfig
from rocmonitor.deployment import Deployment, config_file
from rocmonitor.deployment.keywords import keywords_of
from rocmonitor.errors import ConfigError, InputError, did_you_mean
from rocmonitor.evaluation import on_call
from rocmonitor.evaluation.delivery import Sender
from rocmonitor.evaluation.failures import noting_failure
from rocmonitor.evaluation.job import open_job
from rocmonitor.evaluation.retention import Dropped, drop_kept_rows
from rocmonitor.evaluation.steps import Evaluation, catch_up, run_pass
from rocmonitor.ingest import spark
from rocmonitor.ingest.destination import Destination
from rocmonitor.ingest.labels import add_labels
from rocmonitor.ingest.receipts import Receipt
from rocmonitor.ingest.retraction import retract
from rocmonitor.ingest.scores import Options, add_scores
from rocmonitor.inputs.chunks import Progress
from rocmonitor.inputs.reader import is_path
from rocmonitor.periods import Moment
from rocmonitor.queries import Row
from rocmonitor.queries.causes import CAUSE_COLUMNS, cause_rows, read_explanation
from rocmonitor.queries.pooled_range import Pooled, pool_range
from rocmonitor.queries.review import Selection
from rocmonitor.queries.snapshot import Snapshot, read_monitor
from rocmonitor.queries.status import Status, read_status
from rocmonitor.queries.tables import (
    ALERT_COLUMNS,
    BATCH_COLUMNS,
    HISTORY_COLUMNS,
    LOG_COLUMNS,
    read_alerts,
    read_batches,
    read_history,
    read_log,
)
from rocmonitor.queries.versions import VERSION_COLUMNS, read_versions
from rocmonitor.queries.vintages import VINTAGE_COLUMNS, read_vintages, vintage_rows
from rocmonitor.stats import Counters, Roc
from rocmonitor.store.logbook import Author

if TYPE_CHECKING:
    import pandas as pd

DEPLOYMENT_KEYS = Config.model_fields.keys() - {"monitors"}


class Monitor:
    """One model's score, watched under a name.

    It connects on first use, and may be shared between threads or pickled for another process. Times are datetimes,
    dates or ISO text, in the monitor's time zone unless they have an offset. Every method raises a `RocMonitorError`
    that names the cause and the fix if an argument, a setting or the database is at fault.

    Args:
        name: The monitor's name in the database.
        **keys: The keys of the config file, such as `database`, `score` and `segments`. Settings are stored with the
            monitor: a key that is left out means the stored value, and `None` resets it to its default.

    Example:
        >>> monitor = Monitor("fraud", database="sqlite://")
        >>> receipt = monitor.ingest({"score": [0.1, 0.9], "label": [0, 1]}, at="2026-01-05")
        >>> monitor.roc().auc
        1.0
    """

    def __init__(self, name: str, **keys: Any) -> None:
        shared = {key: keys.pop(key) for key in DEPLOYMENT_KEYS & keys.keys()}
        for key in keys.keys() - MonitorConfig.model_fields.keys():
            if did_you_mean(key, DEPLOYMENT_KEYS):
                shared[key] = keys.pop(key)  # so that the error comes from the section that can name the right key
        config = config_file.parse({**shared, "monitors": {name: keys}}, "Monitor")
        self._attach(Deployment(config, Path.cwd(), keywords=keywords_of(config.monitors[name], keys)), name)

    @classmethod
    def open(cls, name: str, config: str | os.PathLike[str] | Deployment | None = None) -> Self:
        """Open a monitor of a config file.

        Args:
            name: The monitor's name.
            config: The file. By default it is the one that ROCMONITOR_CONFIG names, else ./rocmonitor.toml.
        """
        monitor = cls.__new__(cls)
        monitor._attach(config if isinstance(config, Deployment) else Deployment.load(config), name)
        return monitor

    def _attach(self, deployment: Deployment, name: str) -> None:
        if deployment.config.monitors:
            deployment.check_known(name)
        self.name, self.deployment, self._store = name, deployment, deployment.store

    @property
    def config(self) -> MonitorConfig:
        """All the settings as they are now. Unless a config file states them, this reads the database."""
        return self.deployment.settings(self.name)

    def __repr__(self) -> str:
        return f"Monitor({self.name!r})"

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
        by: str | None = None,
        note: str | None = None,
    ) -> Receipt:
        """Add scored rows as one batch: whole or not at all, and once however often it is retried.

        Args:
            frame_or_path: A file or folder, an `s3://` path, a pandas, Polars, Arrow or Spark frame, a dict of
                columns, or an iterator of frames.
            batch: The batch's name. By default a file is named by its path, and a frame by its content.
            replace: These rows correct the latest batch of that name.
            append: These are further rows, even if they look like stored ones.
            reference: These rows say what is normal, and stand outside the history.
            at: The time of rows that have none. By default it is now.
            progress: Called with the share of the input that has been read.
            by: Who replaced the batch, for the log. By default it is the system's user.
            note: Why, for the log.

        Returns:
            The batch's name and counts, and whether it was added, replaced, extended, unchanged or empty.

        Raises:
            RocMonitorError: A row is bad, or the batch conflicts with a stored one. Nothing was stored.
        """
        with _storing_nothing_on_error():
            options = Options(replace, append, reference, at)
            return add_scores(self._destination(by, note), frame_or_path, batch, options, progress)

    def sink(self, stream: str | None = None) -> Callable[[Any, int], None]:
        """Make a function for `foreachBatch` of Spark Structured Streaming. A replayed micro-batch counts once.

        Args:
            stream: A name for the stream, where the query's id cannot be seen, as under Spark Connect.
        """

        def store(frame: Any, number: int) -> None:
            if stream is None:
                self.ingest(frame, f"stream {spark.query_id(frame)} {number}", replace=True)
            else:  # the name outlives a checkpoint, after which the numbers start again with other rows
                self.ingest(frame, f"stream {stream} {number}", append=True)

        return store

    def add_labels(
        self,
        frame_or_path: Any,
        batch: str | None = None,
        at: Moment | None = None,
        *,
        progress: Progress | None = None,
    ) -> Receipt:
        """Add or correct labels by id, before or after their scores. The next evaluation joins them.

        Args:
            frame_or_path: Anything that `ingest` takes, except a Spark frame, with an id and a label column.
            batch: The batch's name. By default a file is named by its path, and a frame by its content.
            at: When these labels became known. By default it is now.
            progress: Called with the share of the input that has been read.

        Returns:
            The batch's name and counts, and whether it was added, extended, unchanged or empty.

        Raises:
            RocMonitorError: A row is bad. Nothing was stored.
        """
        with _storing_nothing_on_error():
            return add_labels(self._destination(), frame_or_path, batch, at, progress)

    def retract(self, batch: str | os.PathLike[str], *, by: str | None = None, note: str | None = None) -> Receipt:
        """Take a batch of scores or of labels out again, and return its name and counts.

        Args:
            batch: Its name or path, which means the latest of that name, or `name#2` as `batches` lists it.
            by: Who did this, for the log. By default it is the system's user.
            note: Why, for the log.
        """
        return retract(self._destination(by, note), os.fspath(batch) if is_path(batch) else str(batch))

    def evaluate(self, now: Moment | None = None) -> Evaluation:
        """Run one pass: pull the sources, join labels, restate the history, judge the rules and deliver messages.

        It waits if another process is evaluating the monitor. After a pass that fails the monitor is not healthy, and
        after two in a row its channels are told.

        Args:
            now: The time to act on, in place of the clock's.

        Returns:
            How many periods were restated, the changes of incidents that were announced, and any source errors.
        """
        return self.evaluate_with(Sender(self.deployment), now)

    def evaluate_with(
        self, sender: Sender, now: Moment | None = None, stop: threading.Event | None = None, *, may_add: bool = True
    ) -> Evaluation:
        """Run `evaluate` for a scheduler, and return the same.

        Args:
            sender: Delivers the messages. A scheduler shares one between its monitors.
            now: The time to act on, in place of the clock's.
            stop: Ends the pass once it is set. With it, the pass does not wait for another process.
            may_add: Whether a monitor that is not in the database is added to it.
        """
        opening = open_job(self.deployment, self.name, now, stop, may_add=may_add)
        with noting_failure(self.deployment, self.name, now), opening as job:
            return run_pass(job, self.deployment, sender)

    def replay(self, rows: Any, labels: Any = None, *, progress: Progress | None = None) -> "pd.DataFrame":
        """Give the messages that a live monitor with these settings would have sent over a history.

        A pass runs at the end of each period, with only the rows and labels known by then. Nothing is stored or sent.

        Args:
            rows: Scored rows with their times, as anything that `ingest` takes except a Spark frame.
            labels: Late labels, as for `add_labels`. Those that `labels.known_at` does not date are known at once.
            progress: Called with the share of the periods that has been replayed.

        Returns:
            A row for each message: when it would have gone (`at`), and the `state`, `rule`, `segment` and `text` of
            a webhook's body. The frame's `attrs` hold the `alerts_a_year`, and `notes` on the input.
        """
        from rocmonitor.evaluation.replay import REPLAY_COLUMNS, replay

        config = self._settings_without_storing()
        found = replay(self.name, config, rows, labels, progress=progress)
        for note in found.notes:
            logging.getLogger("rocmonitor").info("%s: %s", self.name, note)
        frame = _frame(config, found.messages, REPLAY_COLUMNS)
        frame.attrs |= {"alerts_a_year": found.alerts / found.years, "notes": found.notes}
        return frame

    def _settings_without_storing(self) -> MonitorConfig:
        """Reading the stored settings would make a SQLite file where there is none."""
        return self.config if self._store.exists else self.deployment.config.monitors.get(self.name, MonitorConfig())

    def history(
        self, window: int = 1, segment: str = ALL, since: Moment | None = None, until: Moment | None = None
    ) -> "pd.DataFrame":
        """Give the history as of the last evaluation: a row for each period, oldest first.

        Args:
            window: How many periods each row pools. It must be one of the monitor's `windows`.
            segment: "all", or `column=value`.
            since: The start of the first period.
            until: The start of the first period to leave out.
        """
        with self._read() as snapshot:
            return _frame(snapshot.config, read_history(snapshot, window, segment, since, until), HISTORY_COLUMNS)

    def roc(
        self, since: Moment | None = None, until: Moment | None = None, segment: str = ALL, version: str | None = None
    ) -> Roc:
        """Pool a range of periods into one `Roc`. It includes batches and labels that no pass has seen yet.

        It leaves out young periods whose labels so far would mislead, and rows past a cut-off that get no label.

        Args:
            since: The start of the first period.
            until: The start of the first period to leave out.
            segment: "all", or `column=value`.
            version: Where the monitor has versions, the one to take. By default it is the one with most rows.
        """
        return self.pooled(since, until, segment, version).fair.roc(self.config.higher_is)

    def pooled(
        self, since: Moment | None = None, until: Moment | None = None, segment: str = ALL, version: str | None = None
    ) -> Pooled:
        """Give the histograms behind `roc`, with those of the young periods that it leaves out kept apart.

        Args:
            since: The start of the first period.
            until: The start of the first period to leave out.
            segment: "all", or `column=value`.
            version: Where the monitor has versions, the one to take. By default it is the one with most rows.
        """
        with self._read() as snapshot:
            self.deployment.check_settings_are_known(snapshot.connection, self.name, snapshot.config)
            return pool_range(snapshot, segment, since, until, version)

    def counters(
        self, since: Moment | None = None, until: Moment | None = None, segment: str = ALL, version: str | None = None
    ) -> Counters:
        """Give the histograms of a range of periods, as for `roc`, with the young periods and unlabelled rows too.

        Args:
            since: The start of the first period.
            until: The start of the first period to leave out.
            segment: "all", or `column=value`.
            version: Where the monitor has versions, the one to take. By default it is the one with most rows.
        """
        with self._read() as snapshot:
            return pool_range(snapshot, segment, since, until, version).whole

    def vintages(self, since: Moment | None = None, until: Moment | None = None, segment: str = ALL) -> "pd.DataFrame":
        """List each period as it stood at each label age, as of the last pass.

        Args:
            since: The start of the first period.
            until: The start of the first period to leave out.
            segment: "all", or `column=value`.

        Returns:
            A row for each `period_start` and `age`, which is in periods after the row's own: `row_count`, the
            `positives` known by then, their `positive_rate` among all rows and their `auc` against all other rows,
            with `reference_positive_rate` and `reference_auc` at that age. Periods whose ages are unknown have none.
        """
        with self._read() as snapshot:
            found = read_vintages(snapshot, segment, snapshot.periods(since, until))
            return _frame(snapshot.config, vintage_rows(snapshot, found), VINTAGE_COLUMNS)

    def versions(self) -> "pd.DataFrame":
        """List the versions of the model, oldest first, as of the last pass. It needs the setting `version`.

        Returns:
            A row for each `version`: its `start` and `end`, `row_count`, `share` of the rows in that time, `threshold`,
            `flag_rate`, `positives`, and `auc` with its interval, which `is_projected` while labels are young. Then
            its `predecessor` with `predecessor_auc`, and the AUCs of both on the same days, by the labels so far.
        """
        with self._read() as snapshot:
            return _frame(snapshot.config, read_versions(snapshot), VERSION_COLUMNS)

    def alerts(self) -> "pd.DataFrame":
        """Give a row for each incident, oldest first."""
        with self._read() as snapshot:
            return _frame(snapshot.config, read_alerts(snapshot), ALERT_COLUMNS)

    def log(self, since: Moment | None = None, until: Moment | None = None) -> "pd.DataFrame":
        """Give what the monitor said and what people did to it, oldest first. It is never restated.

        Args:
            since: The first time to include.
            until: The first time to leave out.

        Returns:
            A row for each entry: `at`, `kind`, `by`, `note` and `text`. The kinds are "message", "delivery", "state",
            "accept", "silence", "retract", "replace", "prune", "rename", "settings" and "upgrade".
        """
        with self._read() as snapshot:
            return _frame(snapshot.config, read_log(snapshot, since, until), LOG_COLUMNS)

    def explain(self, since: Moment | None = None, until: Moment | None = None) -> "pd.DataFrame":
        """Name the features and segments that differ from the reference, the likeliest cause first.

        Args:
            since: The start of the first period. By default the periods are those of the foremost incident that
                fires, or else the last week.
            until: The start of the first period to leave out.

        Returns:
            A row for each: its `kind` ("feature" or "segment"), `name`, `text`, `figures` and `is_likely`. Among the
            figures, `began` dates the change. The frame's `attrs["verdict"]` names the likeliest cause, if any.
        """
        with self._read() as snapshot:
            explanation = read_explanation(snapshot, since, until)
        frame = _frame(snapshot.config, cause_rows(explanation), CAUSE_COLUMNS)
        frame.attrs["verdict"] = explanation.verdict
        return frame

    def batches(self) -> "pd.DataFrame":
        """Give a row for each batch of scores, oldest first."""
        with self._read() as snapshot:
            return _frame(snapshot.config, read_batches(snapshot), BATCH_COLUMNS)

    def segments(self) -> list[str]:
        """List what `segment` may be: "all", and then each `column=value` that has been ingested."""
        with self._read() as snapshot:
            return snapshot.segments()

    def status(self, now: Moment | None = None) -> Status:
        """Say how the monitor stands, and why.

        Args:
            now: The time to judge by, in place of the clock's.
        """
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
        """Write one HTML file with the verdict and the charts. It needs the extra `charts`.

        With `since` or `until` it is the validation pack of that range. A path that ends in .xlsx gets the pack's
        tables as a workbook, which needs the extra `excel`.

        Args:
            path: The file to write.
            window: How many periods each point of a chart pools. It must be one of the monitor's `windows`.
            segment: "all", or `column=value`.
            since: The start of the first period.
            until: The start of the first period to leave out.
        """
        if since is not None or until is not None or Path(path).suffix.lower() == ".xlsx":
            from rocmonitor.report.pack.file import write_pack

            write_pack(self.deployment, self.name, Path(path), Selection(window, segment, since, until))
        else:
            from rocmonitor.report.html_report import write_report

            write_report(self.deployment, self.name, path, window, segment)

    def silence(
        self, until: Moment | None, rule: str | None = None, *, by: str | None = None, note: str | None = None
    ) -> None:
        """Send no messages for a while. Incidents are still recorded, and what fires at the end is announced then.

        Args:
            until: When messages resume. None ends the silence now.
            rule: The one rule to silence. By default it is every rule.
            by: Who did this, for the log. By default it is the system's user.
            note: Why, for the log.

        Raises:
            RocMonitorError: There is no such rule, or `until` has passed.
        """
        on_call.silence(self._destination(by, note), until, rule)

    def accept(
        self,
        since: Moment | None = None,
        *,
        reference: Any = None,
        undo: bool = False,
        by: str | None = None,
        note: str | None = None,
    ) -> datetime:
        """Take the periods from some time on as the new normal. With the setting `version`, a release needs none.

        Earlier periods keep their reference and their history. The next evaluation resolves what is firing.

        Args:
            since: When the new normal starts. By default it is the next period.
            reference: The new model's validation set, as anything that `ingest` takes. It is the reference from the
                first period on, where otherwise one would be learnt.
            undo: Take back the new normal that starts then, with its validation set.
            by: Who did this, for the log. By default it is the system's user.
            note: Why, for the log.

        Returns:
            The start of its first period.
        """
        if undo and reference is not None:
            raise InputError("Give a reference or undo, not both.")
        calendar = self.config.calendar
        first = calendar.first_from(calendar.now(since))
        if reference is not None:
            with _storing_nothing_on_error():
                on_call.add_validation_set(self._destination(by, note), first, reference)
        with open_job(self.deployment, self.name) as job:
            if undo:
                on_call.remove_era(job, first, Author.of(by, note))
            else:
                on_call.add_era(job, first, Author.of(by, note), has_validation_set=reference is not None)
        return calendar.start(first).astimezone(calendar.zone)

    def prune(self, before: Moment | None = None, *, by: str | None = None, note: str | None = None) -> Dropped:
        """Drop the kept rows, and so the ids, of settled periods. The history stays.

        Args:
            before: Only periods that ended by this time. By default it is now.
            by: Who did this, for the log. By default it is the system's user.
            note: Why, for the log.

        Returns:
            How many periods, rows and unmatched labels were dropped.
        """
        with open_job(self.deployment, self.name) as job:
            catch_up(job)
            return drop_kept_rows(job, job.config.calendar.now(before), Author.of(by, note))

    def _read(self, now: Moment | None = None) -> AbstractContextManager[Snapshot]:
        return read_monitor(self.deployment, self.name, now)

    def _destination(self, by: str | None = None, note: str | None = None) -> Destination:
        config = self.config
        settings_to_store = partial(self.deployment.settings, self.name)
        return Destination(
            self._store, self.name, config, config.calendar.now(), settings_to_store, Author.of(by, note)
        )


def _frame(config: MonitorConfig, rows: list[Row], columns: dict[str, type]) -> "pd.DataFrame":
    import pandas as pd

    dtypes: dict[type, Any] = {str: object, datetime: pd.DatetimeTZDtype("us", config.calendar.zone)}
    series = {name: pd.Series([row[name] for row in rows], dtype=dtypes.get(of, of)) for name, of in columns.items()}
    return pd.DataFrame(series)


@contextmanager
def _storing_nothing_on_error() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{error} Nothing was stored.") from None
