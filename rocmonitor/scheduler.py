"""Evaluating every monitor, once or each interval, so that one which fails or is stuck holds up no other."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, as_completed, wait
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.jobstores.memory import MemoryJobStore
from apscheduler.schedulers.background import BackgroundScheduler

from rocmonitor.deployment import Deployment
from rocmonitor.deployment.live_config import ErrorLog, LiveConfig
from rocmonitor.errors import RocMonitorError, in_background
from rocmonitor.evaluation.delivery import Sender
from rocmonitor.evaluation.steps import Evaluation
from rocmonitor.monitor import Monitor
from rocmonitor.store import monitors
from rocmonitor.store.lease import BusyError, StoppedError

# Quick passes are quickest one after another, as threads share one interpreter. So the next pass starts when the last
# has ended or has had this long.
HEAD_START_SECONDS = 1
MOST_AT_ONCE = 64
CONFIG_EVERY = timedelta(seconds=5)

PassResult = Evaluation | RocMonitorError

log = logging.getLogger("rocmonitor")


def evaluate_each(
    deployment: Deployment, names: Sequence[str], now: str | None = None
) -> Iterator[tuple[str, PassResult]]:
    """Evaluate the named monitors as of `now`, and yield each name with its evaluation or error as it ends."""
    sender = Sender(deployment)
    running: dict[Future[PassResult], str] = {}
    for name in names:
        running[_start_pass(name, deployment, sender, now=now)] = name
        ended, _ = wait(running, None if len(running) >= MOST_AT_ONCE else 0, FIRST_COMPLETED)
        for future in ended:
            yield running.pop(future), future.result()
    for future in as_completed(running):
        yield running[future], future.result()


def _start_pass(
    name: str,
    deployment: Deployment,
    sender: Sender,
    now: str | None = None,
    stop: threading.Event | None = None,
    *,
    may_add: bool = True,
) -> Future[PassResult]:
    """Start a monitor's pass in a thread, and return once it has ended or has had its head start."""

    def evaluate() -> PassResult:
        try:
            return Monitor.open(name, deployment).evaluate_with(sender, now, stop, may_add=may_add)
        except RocMonitorError as error:
            return error
        except Exception:
            log.exception("%s: a fault in rocmonitor itself. Please report it.", name)
            return RocMonitorError(f'The evaluation of "{name}" failed.')

    outcome = in_background(evaluate)
    wait([outcome], HEAD_START_SECONDS)
    return outcome


class _Jobs(MemoryJobStore):  # type: ignore[misc]
    """Keeps jobs to their interval when the clock steps back. APScheduler would wait until it had caught up."""

    def get_due_jobs(self, now: datetime) -> Any:
        for job in self.get_all_jobs():
            if job.next_run_time - now > 2 * job.trigger.interval:
                job.next_run_time = now
                self.update_job(job)
        return super().get_due_jobs(now)


class Scheduler:
    """Runs a job for each monitor of the deployment, and one that keeps those jobs in step with its config file."""

    def __init__(self, deployment: Deployment) -> None:
        self.config = LiveConfig(deployment)
        self._stop = threading.Event()
        self._errors = ErrorLog()
        self._starting = threading.Lock()
        self._planned_for: tuple[Deployment, list[str]] | None = None
        self._once_stored: set[tuple[str, str]] = set()  # each monitor's database and name
        self._threads = ThreadPoolExecutor(MOST_AT_ONCE)
        self._timer = BackgroundScheduler(
            timezone=UTC,
            jobstores={"default": _Jobs()},
            executors={"default": self._threads},
            job_defaults={"misfire_grace_time": None, "coalesce": True},  # by default, a run a second late is skipped
        )

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run until the block ends. A pass under way then stops at its next transaction, and the next run ends it."""
        logging.getLogger("apscheduler").setLevel(logging.ERROR)  # it warns whenever a pass outlasts the interval
        self._add_job("config", self._follow_config, min(CONFIG_EVERY, self.config.deployment.config.every))
        self._timer.start()
        try:
            yield
        finally:
            self._stop.set()
            self._timer.shutdown(wait=False)  # it would wait under a lock that the config's job may need
            self._threads.shutdown()

    def _add_job(self, name: str, call: Callable[[], None], every: timedelta) -> None:
        """Run `call` at once and then each interval, in place of any job of that name, but never beside it."""
        timing = {"seconds": every.total_seconds(), "next_run_time": datetime.now(UTC)}
        self._timer.add_job(call, "interval", id=name, replace_existing=True, **timing)

    def _follow_config(self) -> None:
        deployment = self.config.current()
        try:
            names, stored = deployment.names(), deployment.stored_names()
        except RocMonitorError as error:
            self._note("The database", error)
            return
        self._note("The database", None)
        planned = {(deployment.config.database, name) for name in names}
        self._once_stored |= {(deployment.config.database, name) for name in stored}
        self._once_stored &= planned
        if self._planned_for == (deployment, names):
            return
        self._planned_for = deployment, names
        sender = Sender(deployment)
        passes = {f"monitor {name}": partial(self._evaluate, name, deployment, sender) for name in names}
        for job in self._timer.get_jobs():
            if job.id not in ("config", *passes):
                job.remove()
        for job_name, call in passes.items():
            self._add_job(job_name, call, deployment.config.every)

    def _evaluate(self, name: str, deployment: Deployment, sender: Sender) -> None:
        with self._starting:
            if self._stop.is_set() or self._has_left(name, deployment):
                return
            is_new = (deployment.config.database, name) not in self._once_stored
            outcome = _start_pass(name, deployment, sender, stop=self._stop, may_add=is_new)
        result = outcome.result()
        if isinstance(result, RocMonitorError):
            if not isinstance(result, BusyError | StoppedError):
                self._note(name, result)
            return
        self._note(name, None)
        self._once_stored.add((deployment.config.database, name))
        if result.periods:
            log.info("%s", result)

    def _has_left(self, name: str, deployment: Deployment) -> bool:
        """Whether the monitor was renamed or deleted while we ran. A pass would start it afresh."""
        if (deployment.config.database, name) not in self._once_stored:
            return False
        try:
            with deployment.store.read() as connection:
                if monitors.find(connection, name):
                    return False
        except RocMonitorError:
            return False  # the pass says what is wrong
        self._errors.note(name, "It is no longer in the database. It is evaluated again if it gets rows.")
        return True

    def _note(self, subject: str, error: RocMonitorError | None) -> None:
        self._errors.note(subject, f"{error} Each pass tries again." if error else None)
